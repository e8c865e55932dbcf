"""Inputs that give a failure away, because they were written once it was known."""

from collections.abc import Collection

import numpy as np
import polars as pl

from runout.data.as_of import last_entry, time_since
from runout.data.codes import rank_codes
from runout.data.errors import listed
from runout.data.examples import sample_rows
from runout.data.findings import Finding
from runout.data.fleet import Plant
from runout.schema.fleet.failures import FailureLabels
from runout.schema.leaks import flag_marks_outcome, number_leak

_MOST_ROWS = 50_000
_USUAL_SHARE = 0.8
_STRAY_SHARE = 0.02


def leaking_columns(
    plant: Plant,
    labels: FailureLabels,
    y: np.ndarray,
    interval: float,
    trust: Collection[str],
) -> tuple[list[str], list[Finding]]:
    """Columns of the readings that flag a failure or count down to it."""
    # A row that is stamped just after a failure may still carry that failure's label.
    is_clear = ~(time_since(labels.failures.timeline, labels.at) <= interval)
    rows = sample_rows(np.flatnonzero(~np.isnan(y) & is_clear), _MOST_ROWS)
    samples = last_entry(plant.fleet.readings, labels.at.only(rows))
    pairs = zip(plant.fleet.traces.sensors, plant.fleet.traces.values, strict=True)
    columns = [pl.Series(name, values[samples], nan_to_null=True) for name, values in pairs]
    columns += [column.gather(samples) for column in plant.conditions.states]
    fails, wait = y[rows] == 1, labels.wait[rows]
    ahead = np.isfinite(wait)
    reasons = {}
    for column in columns:
        if column.name in trust:
            continue
        codes = rank_codes(column)
        is_usual = codes == np.bincount(codes).argmax()
        is_flag = is_usual.mean() > _USUAL_SHARE and flag_marks_outcome(
            ~is_usual, fails, len(columns)
        )
        if is_flag or _labels_a_window(~is_usual, wait, len(columns)):
            reasons[column.name] = "leaves its usual value almost only before a failure"
        elif column.dtype != pl.String and number_leak(column.filter(ahead), wait[ahead]):
            reasons[column.name] = "counts down to the next failure"
    findings = []
    for reason in dict.fromkeys(reasons.values()):
        names = tuple(name for name in reasons if reasons[name] == reason)
        message = (
            f"Left out {listed(names)}: each {reason}, as if it was written afterwards. "
            "--trust keeps one that really is known beforehand."
        )
        findings.append(Finding("leak", message, names))
    return list(reasons), findings


def _labels_a_window(flag: np.ndarray, wait: np.ndarray, tests: int) -> bool:
    """Whether a flag is set for one fixed time before every failure: a label of another horizon."""
    if not flag.any():
        return False
    window = np.quantile(wait[flag], 1 - _STRAY_SHARE, method="higher")
    inside = wait <= window
    return bool((flag != inside).sum() <= _STRAY_SHARE * flag.sum()) and flag_marks_outcome(
        flag, inside, tests
    )
