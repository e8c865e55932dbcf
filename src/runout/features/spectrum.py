"""The columns of a feature matrix that hold a spectrum, point by point."""

import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from runout.data.examples import FeatureKind, sample_rows
from runout.features._feature_set import FeatureCache, FeatureSet
from runout.features._sources import SourceRegion

_NUMBERED = re.compile(r"(\D*)(\d+(?:\.\d+)?)(\D*)")
_FEWEST_POINTS = 16
_SMOOTH = 0.9  # the usual correlation of neighbouring columns
_ROWS = 200


@dataclass(frozen=True)
class Spectrum:
    place: SourceRegion  # its source and axis
    positions: np.ndarray  # rising
    columns: np.ndarray  # of the feature matrix
    origins: np.ndarray  # were subtracted from those
    names: tuple[str, ...] = ()  # of the table's columns, unless it is a trace


def find_spectrum(features: FeatureSet, cache: FeatureCache, rows: np.ndarray) -> Spectrum | None:
    """A unit's only curve if its readings are features, or numbered columns that vary smoothly."""
    if len(features.traces) == 1 and (coder := features.traces[0]).layout.is_spectrum:
        if not features.course:
            return None
        columns = features.course.readings[:, 0]
        positions = coder.start + np.linspace(0, coder.duration, len(columns))
        place = SourceRegion(coder.layout.sensors[0], coder.axis, coder.axis_unit)
        return Spectrum(place, positions, columns, np.full(len(columns), coder.layout.origins[0]))
    table, families = features.table, defaultdict(list)
    for column, index in enumerate(features.kept[features.kept < len(table.numbers)]):
        if parts := _NUMBERED.fullmatch(table.numbers[index]):
            families[parts[1], parts[3]].append((float(parts[2]), column, index))
    (_, unit), family = max(families.items(), key=lambda each: len(each[1]), default=(("", ""), []))
    if len(family) < _FEWEST_POINTS:
        return None
    positions, columns, indices = map(np.array, zip(*sorted(family), strict=True))
    names, rows = tuple(table.numbers[index] for index in indices), sample_rows(rows, _ROWS)
    values = np.array([cache.columns.numbers[name][rows] for name in names])
    z = np.nan_to_num(values - table.origins[indices, None]).clip(-1e100, 1e100)
    z -= z.mean(axis=1, keepdims=True)
    z /= np.maximum(np.linalg.norm(z, axis=1, keepdims=True), 1e-300)
    if np.median((z[1:] * z[:-1]).sum(axis=1)) < _SMOOTH:
        return None
    place = SourceRegion("spectrum", "position", unit.strip(" _"))
    return Spectrum(place, positions, columns, table.origins[indices], names)


def spectrum_settings(
    features: FeatureSet, cache: FeatureCache, rows: np.ndarray
) -> dict[str, np.ndarray]:
    """For ``pls``: the columns of the spectrum, and the table's other plain ones."""
    if (spectrum := find_spectrum(features, cache, rows)) is None:
        return {}
    kinds = np.array(features.table.kinds, np.int8)
    plain = np.flatnonzero(kinds[features.kept[features.kept < len(kinds)]] == FeatureKind.NUMBER)
    return {"spectrum": spectrum.columns, "beside": np.setdiff1d(plain, spectrum.columns)}
