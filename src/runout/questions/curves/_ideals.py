"""Golden units, target curves and limits, on the grids of the sensors they concern."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.roles import ReadOptions
from runout.data.traces import Traces
from runout.data.units import Units
from runout.functional import CurveDecomposition, IdealCurve, Preparation, column_means
from runout.questions.curves._spans import unit_names
from runout.questions.curves.spec import CurvesSpec
from runout.read import Source, read_table

_Line = tuple[np.ndarray, np.ndarray]  # axis and values, without blanks
_SIDES = {
    "lower": ("lower", "low", "min", "lsl"),
    "upper": ("upper", "high", "max", "usl"),
}


def golden_rows(units: Units, ids: Sequence[str]) -> np.ndarray:
    """Where the golden units are. Without an id column, they are given by row number."""
    if not ids:
        return np.empty(0, np.int64)
    names = unit_names(units, np.arange(len(units)))
    rows = {name: row for row, name in enumerate(names)}
    wanted = [name if units.keys.width else f"row {name.removeprefix('row ')}" for name in ids]
    if unknown := [name for name in wanted if name not in rows]:
        raise InputError(
            f"--golden names no unit: {listed(unknown)}. They are {listed(names, 5)}.",
            option="golden",
        )
    return np.array([rows[name] for name in wanted])


class IdealCurves:
    """Reads the files once, and hands out each sensor's part."""

    def __init__(self, spec: CurvesSpec, units: Units, golden: np.ndarray) -> None:
        self._units, self._golden = units, golden
        self._targets: dict[str, _Line] = {}
        self._limits: dict[tuple[str, str], _Line] = {}
        sensors = [name for traces in units.traces for name in traces.sensors]
        axes = [traces.axis for traces in units.traces]
        for source in spec.target_curve:
            self._targets = _targets(*_lines(source, spec.read_options, axes), sensors)
        for source in spec.band:
            self._limits = _limits(*_lines(source, spec.read_options, axes), sensors)

    def of(
        self,
        sensor: str,
        trace_set: int,
        prepared: Traces,  # of this sensor alone
        how: Preparation,
        fit: CurveDecomposition,
    ) -> IdealCurve:
        along = fit.grid.along
        lines = {side: self._limits.get((sensor, side)) for side in _SIDES}
        if sensor in self._targets:
            target = how.apply(self._as_unit(self._units.traces[trace_set])).only([sensor])
            known = ~np.isnan(target.values[0])
            lines["target"] = target.along[known], target.values[0][known]
        drawn = {name: _on_grid(lines.get(name), along) for name in ("target", *_SIDES)}
        for name, line in lines.items():
            if line is not None and np.isnan(drawn[name]).all():
                raise InputError(
                    f"The {name} curve of '{sensor}' has no value from {along[0]:g} to "
                    f"{along[-1]:g}, where the curves lie. Give it on their axis."
                )
        if (drawn["lower"] > drawn["upper"]).any():
            raise InputError(
                f"--band: the lower limit of '{sensor}' is above the upper. Swap them."
            )
        if len(self._golden):
            curves = fit.place(prepared, self._golden)
            seen = ~np.isnan(curves)
            if fit.grid.sparse and seen.any():
                drawn["target"] = fit.latent.expected(curves[seen.any(axis=1)]).mean(axis=0)
            elif seen.any():
                drawn["target"] = np.where(seen.any(axis=0), column_means(curves), np.nan)
        return IdealCurve(**drawn)

    def _as_unit(self, like: Traces) -> Traces:
        """The targets as one more unit, sampled like the others, to be prepared like them."""
        own = [self._targets[name][0] for name in like.sensors if name in self._targets]
        along = np.unique(np.concatenate(own))
        if len(along) < (usual := int(np.median(like.lengths))):
            along = np.linspace(along[0], along[-1], usual)
        values = tuple(_on_grid(self._targets.get(name), along) for name in like.sensors)
        offsets = np.array([0, len(along)])
        return replace(like, values=values, along=along, offsets=offsets, steps=None)


def _on_grid(line: _Line | None, along: np.ndarray) -> np.ndarray:
    if line is None or not len(line[0]):
        return np.full(len(along), np.nan)
    slack = 1e-6 * np.ptp(along)
    reached = (along >= line[0][0] - slack) & (along <= line[0][-1] + slack)
    return np.where(reached, np.interp(along, *line), np.nan)


def _key(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def _lines(
    source: Source, options: ReadOptions, axes: Sequence[str]
) -> tuple[str, dict[str, _Line]]:
    """The file's name and its columns of numbers. The axis is named as the curves', or is first."""
    table = read_table(source, replace(options, sheet=None))
    frame = table.frame.with_columns(pl.col(pl.Datetime).dt.epoch("us") / 1e6)
    numeric = [column.name for column in frame if column.dtype.is_numeric()]
    if len(numeric) < 2 or frame.height < 2:
        raise InputError(
            f"{table.name} needs an axis and a column of numbers, in two rows or more."
        )
    axis = next((name for name in numeric if _key(name) in map(_key, axes)), numeric[0])
    frame = frame.sort(axis, maintain_order=True)
    pairs = {name: frame[[axis, name]].drop_nulls() for name in numeric if name != axis}
    lines = {n: (p[:, 0].to_numpy(), p[:, 1].to_numpy()) for n, p in pairs.items() if p.height}
    return table.name, lines


def _targets(file: str, lines: Mapping[str, _Line], sensors: Sequence[str]) -> dict[str, _Line]:
    if len(sensors) == len(lines) == 1:
        return dict(zip(sensors, lines.values(), strict=True))
    by_key = {_key(name): line for name, line in lines.items()}
    if found := {name: by_key[_key(name)] for name in sensors if _key(name) in by_key}:
        return found
    raise InputError(
        f"{file} has the columns {listed(lines)} beside its axis. For --target-curve, name each "
        f"after its sensor: {listed(sensors)}.",
        option="target_curve",
    )


def _limits(
    file: str, lines: Mapping[str, _Line], sensors: Sequence[str]
) -> dict[tuple[str, str], _Line]:
    meanings = {
        _key(spelling): (sensor, side)
        for sensor in sensors
        for side, words in _SIDES.items()
        for word in words
        for spelling in (sensor + word, word + sensor, *[word] * (len(sensors) == 1))
    }
    if found := {meanings[_key(n)]: line for n, line in lines.items() if _key(n) in meanings}:
        return found
    prefix = f"{sensors[0]}_" * (len(sensors) > 1)
    raise InputError(
        f"{file} has the columns {listed(lines)} beside its axis. For --band, name them like "
        f"'{prefix}lower' and '{prefix}upper'; one side is enough.",
        option="band",
    )
