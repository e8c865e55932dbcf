"""Checks of a time column, each within one machine or unit."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from runout.data.formatting import counted, number, percent
from runout.survey.remarks import Remark
from runout.survey.table import Codes, Floats, SurveyTable

_UNITS = {"d": 86400, "h": 3600, "min": 60, "s": 1, "ms": 1e-3}
_FEWEST_ROWS = 30
_FEWEST_ROWS_EACH = 10


def timing_remarks(table: SurveyTable) -> Iterator[Remark]:
    """Sampling rate, gaps, repeated stamps, disorder and short history."""
    assert table.clock is not None
    steps = np.diff(table.clock)
    follows = (np.diff(table.series) == 0) & ~np.isnan(steps)
    each = f" of one {', '.join(table.id)}" if table.has_histories else ""
    moves = np.flatnonzero(follows & (steps > 0))
    usual = _median_steps(steps[moves], table.series[moves])
    regular = is_sampled(table)
    readings = regular or (table.has_histories and not is_event_log(table))

    if repeats := int((follows & (steps == 0)).sum()):
        text = f"{counted(repeats, 'row')} with the same stamp as another row{each}"
        # Events and units can well share a time; two readings of one sensor cannot.
        yield Remark("repeated_stamps", text, "fair" if readings else "good")
    if late := int((follows & (steps > 0) & (np.diff(table.rows) < 0)).sum()):
        yield Remark("unsorted", f"out of time order in {counted(late, 'place')}", "good")
    if regular:
        yield _rate(table, usual)
    elif len(moves):
        typical = _length(table, float(np.median(steps[moves])))
        yield Remark(
            "sampling_rate", f"no fixed rate: rows{each} are about {typical} apart", "good"
        )
    if readings and len(moves):
        yield from _gaps(table, moves, steps[moves], usual, regular)
    yield from _history(table, readings)


def is_event_log(table: SurveyTable) -> bool:
    """Whether the rows are events: irregular in time, and mostly not numbers."""
    others = table.frame.drop(*table.id, table.time or "", strict=False)
    numbers = sum(dtype.is_numeric() for dtype in others.dtypes)
    return table.time is not None and 2 * numbers <= others.width and not is_sampled(table)


def is_sampled(table: SurveyTable) -> bool:
    """Whether rows come at a fixed rate, as readings do and events do not."""
    measured = table.frame.drop(*table.id, table.time or "", strict=False).dtypes
    if table.clock is None or not any(dtype.is_numeric() for dtype in measured):
        return False
    steps = np.diff(table.clock)
    moves = (np.diff(table.series) == 0) & (steps > 0)
    # With few rows to a machine, its usual step is whatever step it happened to take.
    if moves.sum() < 3 * len(table.starts):
        return False
    usual = _median_steps(steps[moves], table.series[1:][moves])
    return bool((np.abs(steps[moves] / usual - 1) < 0.25).mean() > 0.7)


def _median_steps(steps: Floats, series: Codes) -> Floats:
    """For each step, the median step of its series."""
    frame = pl.DataFrame({"step": steps, "series": series})
    return frame.select(pl.col("step").median().over("series")).to_series().to_numpy()


def _length(table: SurveyTable, step: float) -> str:
    if not table.is_dated:
        return number(step)
    suits = (unit for unit, size in _UNITS.items() if step >= 2 * size or step == size)
    unit = next(suits, "ms")
    return f"{number(step / _UNITS[unit])} {unit}"


def _rate(table: SurveyTable, usual: Floats) -> Remark:
    if usual.max() < 1.4 * usual.min():
        step = _length(table, float(np.median(usual)))
        return Remark("sampling_rate", f"a reading every {step}", "good")
    fastest, slowest = _length(table, usual.min()), _length(table, usual.max())
    text = f"the rate differs by {', '.join(table.id)}, from every {fastest} to every {slowest}"
    return Remark("sampling_rate", text)


def _gaps(
    table: SurveyTable, rows: Codes, steps: Floats, usual: Floats, regular: bool
) -> Iterator[Remark]:
    ratio = steps / usual
    # The steadier the rate, the shorter the pause that counts as a gap.
    strict = (np.abs(ratio - 1) < 0.01).mean() > 0.98
    gaps = ratio > (1.5 if strict else 2.5 if regular else 50)
    if gaps.any():
        worst = int(np.where(gaps, steps, 0).argmax())
        lost = (steps - usual)[gaps].sum() / steps.sum()
        owner = f" ({table.owner(rows[worst])})" if table.has_histories else ""
        yield Remark(
            "gaps",
            f"{counted(int(gaps.sum()), 'gap')} over {percent(lost)} of the time; the longest is "
            f"{_length(table, steps[worst])}, after {table.place(rows[worst])}{owner}",
        )


def _history(table: SurveyTable, readings: bool) -> Iterator[Remark]:
    if len(table) < _FEWEST_ROWS:
        yield Remark("short_history", f"short history: only {counted(len(table), 'row')}")
    elif readings and table.has_histories:
        lengths = np.diff(table.starts, append=len(table))
        enough = max(_FEWEST_ROWS_EACH, int(np.median(lengths) / 5))
        if short := int((lengths < enough).sum()):
            yield Remark(
                "short_history",
                f"short history: under {enough:,} rows for {short:,} of {len(lengths):,} ids, "
                f"such as {table.owner(table.starts[lengths.argmin()])}",
            )
