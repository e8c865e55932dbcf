"""Duplicate units and maps, which must stay on the same side of a split."""

import numpy as np
import polars as pl

from runout.data.codes import rank_codes
from runout.data.findings import Finding
from runout.data.formatting import counted, verb
from runout.data.units import Units

_MOST_REPEATS = 20


def input_figures(units: Units) -> list[pl.Series]:
    """The columns, and a few figures of each trace and embedding."""
    inputs = [*units.facts]
    for traces in units.traces:
        for values in traces.values:
            # A few figures of the curve stand in for all its values.
            filled = np.nan_to_num(values) if np.isnan(values).any() else values
            figures = [traces.per_unit(pick, filled) for pick in (np.add, np.maximum, np.minimum)]
            middle = (traces.offsets[:-1] + traces.lengths // 2).clip(0, len(filled) - 1)
            figures.append(np.where(traces.lengths > 0, filled[middle], np.nan))
            inputs += [pl.Series(figure, nan_to_null=True) for figure in figures]
    for embedding in units.embeddings:
        # Sums over interleaved dimensions stand in for the whole.
        sums = (embedding.values[:, k::4].sum(axis=1, dtype=float) for k in range(4))
        inputs += [pl.Series(each, nan_to_null=True) for each in sums]
    return inputs


def duplicate_codes(units: Units) -> list[np.ndarray]:
    """Arrays of codes that are equal for duplicates: one by id, one by identical inputs."""
    codes, inputs = [], input_figures(units)
    if units.roles.id:
        codes.append(_row_codes(units.keys.select(units.roles.id)))
    equal = _row_codes(pl.DataFrame({str(k): column for k, column in enumerate(inputs)}))
    # Coarse columns give equal rows by chance: skip large groups, and counts that chance explains.
    sizes = np.bincount(equal)[equal]
    is_duplicate = (sizes > 1) & (sizes <= _MOST_REPEATS)
    by_chance = len(units) ** 2 * np.exp(-sum(np.log(column.n_unique()) for column in inputs))
    if is_duplicate.sum() > 10 * by_chance:
        codes.append(np.where(is_duplicate, equal, equal.max() + 1 + np.arange(len(units))))
    return codes


def duplicate_map_codes(features: np.ndarray, findings: list[Finding]) -> np.ndarray:
    """Equal codes for wafers with the same map, unless so many are that it is chance."""
    x = np.ascontiguousarray(features)
    first: dict[bytes, int] = {}
    codes = np.array([first.setdefault(row.tobytes(), index) for index, row in enumerate(x)])
    codes = np.where(np.bincount(codes)[codes] <= _MOST_REPEATS, codes, np.arange(len(codes)))
    if repeats := len(codes) - len(np.unique(codes)):
        message = f"{counted(repeats, 'map')} {verb(repeats, 'repeat')} another. "
        message += "Folds keep repeats on one side."
        findings.append(Finding("duplicate_maps", message))
    return codes


def _row_codes(frame: pl.DataFrame) -> np.ndarray:
    """Equal codes for equal rows. Rows that are wholly blank are equal to none."""
    codes = rank_codes(frame.to_struct())
    blank = frame.select(pl.all_horizontal(pl.all().is_null())).to_series().to_numpy()
    return np.where(blank, len(codes) + 1 + np.arange(len(codes)), codes)


def connected_groups(count: int, codes: list[np.ndarray]) -> np.ndarray:
    """Label each unit with the first unit that any chain of shared codes connects it to."""
    label = np.arange(count)
    while True:
        before = label
        for code in codes:
            first = np.full(code.max() + 1, count)
            np.minimum.at(first, code, label)
            label = first[code]
        if np.array_equal(label := label[label], before):
            return label
