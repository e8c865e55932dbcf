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


def timing_remarks(sheet: SurveyTable) -> Iterator[Remark]:
    """Sampling rate, gaps, repeated stamps, disorder and short history."""
    assert sheet.clock is not None
    steps = np.diff(sheet.clock)
    follows = (np.diff(sheet.series) == 0) & ~np.isnan(steps)
    each = f" of one {', '.join(sheet.id)}" if sheet.has_histories else ""
    moves = np.flatnonzero(follows & (steps > 0))
    usual = _median_steps(steps[moves], sheet.series[moves])
    regular = is_sampled(sheet)
    readings = regular or (sheet.has_histories and not is_event_log(sheet))

    if repeats := int((follows & (steps == 0)).sum()):
        text = f"{counted(repeats, 'row')} with the same stamp as another row{each}"
        # Events and units can well share a time; two readings of one sensor cannot.
        yield Remark("repeated_stamps", text, "fair" if readings else "good")
    if late := int((follows & (steps > 0) & (np.diff(sheet.rows) < 0)).sum()):
        yield Remark("unsorted", f"out of time order in {counted(late, 'place')}", "good")
    if regular:
        yield _rate(sheet, usual)
    elif len(moves):
        typical = _length(sheet, float(np.median(steps[moves])))
        yield Remark(
            "sampling_rate", f"no fixed rate: rows{each} are about {typical} apart", "good"
        )
    if readings and len(moves):
        yield from _gaps(sheet, moves, steps[moves], usual, regular)
    yield from _history(sheet, readings)


def is_event_log(sheet: SurveyTable) -> bool:
    """Whether the rows are events: irregular in time, and mostly not numbers."""
    others = sheet.frame.drop(*sheet.id, sheet.time or "", strict=False)
    numbers = sum(dtype.is_numeric() for dtype in others.dtypes)
    return sheet.time is not None and 2 * numbers <= others.width and not is_sampled(sheet)


def is_sampled(sheet: SurveyTable) -> bool:
    """Whether rows come at a fixed rate, as readings do and events do not."""
    measured = sheet.frame.drop(*sheet.id, sheet.time or "", strict=False).dtypes
    if sheet.clock is None or not any(dtype.is_numeric() for dtype in measured):
        return False
    steps = np.diff(sheet.clock)
    moves = (np.diff(sheet.series) == 0) & (steps > 0)
    # With few rows to a machine, its usual step is whatever step it happened to take.
    if moves.sum() < 3 * len(sheet.starts):
        return False
    usual = _median_steps(steps[moves], sheet.series[1:][moves])
    return bool((np.abs(steps[moves] / usual - 1) < 0.25).mean() > 0.7)


def _median_steps(steps: Floats, series: Codes) -> Floats:
    """For each step, the median step of its series."""
    frame = pl.DataFrame({"step": steps, "series": series})
    return frame.select(pl.col("step").median().over("series")).to_series().to_numpy()


def _length(sheet: SurveyTable, step: float) -> str:
    if not sheet.is_dated:
        return number(step)
    suits = (unit for unit, size in _UNITS.items() if step >= 2 * size or step == size)
    unit = next(suits, "ms")
    return f"{number(step / _UNITS[unit])} {unit}"


def _rate(sheet: SurveyTable, usual: Floats) -> Remark:
    if usual.max() < 1.4 * usual.min():
        step = _length(sheet, float(np.median(usual)))
        return Remark("sampling_rate", f"a reading every {step}", "good")
    fastest, slowest = _length(sheet, usual.min()), _length(sheet, usual.max())
    text = f"the rate differs by {', '.join(sheet.id)}, from every {fastest} to every {slowest}"
    return Remark("sampling_rate", text)


def _gaps(
    sheet: SurveyTable, rows: Codes, steps: Floats, usual: Floats, regular: bool
) -> Iterator[Remark]:
    ratio = steps / usual
    # The steadier the rate, the shorter the pause that counts as a gap.
    strict = (np.abs(ratio - 1) < 0.01).mean() > 0.98
    gaps = ratio > (1.5 if strict else 2.5 if regular else 50)
    if gaps.any():
        worst = int(np.where(gaps, steps, 0).argmax())
        lost = (steps - usual)[gaps].sum() / steps.sum()
        owner = f" ({sheet.owner(rows[worst])})" if sheet.has_histories else ""
        yield Remark(
            "gaps",
            f"{counted(int(gaps.sum()), 'gap')} over {percent(lost)} of the time; the longest is "
            f"{_length(sheet, steps[worst])}, after {sheet.place(rows[worst])}{owner}",
        )


def _history(sheet: SurveyTable, readings: bool) -> Iterator[Remark]:
    if len(sheet) < _FEWEST_ROWS:
        yield Remark("short_history", f"short history: only {counted(len(sheet), 'row')}")
    elif readings and sheet.has_histories:
        lengths = np.diff(sheet.starts, append=len(sheet))
        enough = max(_FEWEST_ROWS_EACH, int(np.median(lengths) / 5))
        if short := int((lengths < enough).sum()):
            yield Remark(
                "short_history",
                f"short history: under {enough:,} rows for {short:,} of {len(lengths):,} ids, "
                f"such as {sheet.owner(sheet.starts[lengths.argmin()])}",
            )
