"""Tests for leaks: inputs that reveal the outcome because they were recorded after it.

A strong cause must not be mistaken for a leak, so each test looks for what physics rarely gives:
a flag that only bad units have, or a single column that almost equals the outcome. A real cause can
give the latter too, and then only the user can tell.
"""

import re
from collections.abc import Sequence
from itertools import combinations
from math import lgamma, log

import numpy as np
import polars as pl

from runout.data.codes import rank_codes
from runout.schema.hints import EQUIPMENT

_FEWEST_FLAGGED = 5
_FEWEST_ROWS = 15
_LEAST_SURPRISE = 12.0  # minus the log of the chance of a coincidence, over all columns
_COPY_CORRELATION = 0.998
_MOST_GRADES = 12
_MOST_CODES = 40  # with more values, repeated units or whole bad lots would explain the match
_MOST_COUNTS, _MOST_ROWS = 30, 2000
_FEWEST_PEERS, _FEWEST_FLAWLESS_PEERS = 3, 5
_LOAD_RATIO = 2.5  # between a tool's number of units and that of the median tool
_MOST_BLANK = 0.1

_AS_FLAG = "it leaves its usual value almost only for units of one outcome"
_BY_VALUE = "each of its values goes with one outcome"
_BY_LIMIT = "a limit on it alone reproduces the outcome"
_COPY = "it is all but a copy of the target"
# A bad tool, a process limit or a physical law would look the same.
LIKE_A_CAUSE = (_BY_VALUE, _BY_LIMIT, _COPY)


def flag_marks_outcome(
    flag: np.ndarray, outcome: np.ndarray, tests: int, purity: float = 0.98
) -> bool:
    """Whether a flag is set almost only on units with an outcome, or on nearly all of them."""
    flagged, hits, total = int(flag.sum()), int((flag & outcome).sum()), int(outcome.sum())
    if hits < _FEWEST_FLAGGED or total == len(outcome):
        return False
    surprise = _log_choose(len(outcome), flagged) - _log_choose(total, hits)
    surprise -= _log_choose(len(outcome) - total, flagged - hits)
    is_pure = hits >= purity * flagged and total <= 0.75 * len(outcome)
    is_whole = (
        hits >= 0.95 * total
        and hits >= 0.8 * flagged
        and flagged - hits <= 0.1 * (len(outcome) - total)
    )
    return (is_pure or is_whole) and surprise > _LEAST_SURPRISE + log(tests)


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


def class_leak(column: pl.Series, outcomes: list[np.ndarray], tests: int) -> str | None:
    """In words, how a column reveals one of the outcomes (a mask per class); else None."""
    codes = rank_codes(column)
    sizes = np.bincount(codes)
    for outcome in outcomes:
        hits = np.bincount(codes, outcome, len(sizes))
        others = sizes - hits
        if flag_marks_outcome(codes == 0, outcome, tests) or flag_marks_outcome(
            codes > 0, outcome, tests
        ):
            return "whether it is blank follows the outcome"
        usual = others.argmax()
        if others[usual] >= 0.9 * others.sum() and flag_marks_outcome(
            codes != usual, outcome, tests
        ):
            return None if has_sound_peers(column, outcomes) else _AS_FLAG
        # Each unit is judged by the others with its value, or rare values would always match.
        called = hits[codes] - outcome > (sizes[codes] - 1) / 2
        if (
            len(sizes) <= _MOST_CODES
            and _agree(called, outcome, 0.95)
            and flag_marks_outcome(called, outcome, tests)
        ):
            return None if has_sound_peers(column, outcomes) else _BY_VALUE
        if column.dtype != pl.String and _separates(codes, outcome, tests):
            return None if has_sound_peers(column, outcomes) else _BY_LIMIT
    return None


def has_sound_peers(column: pl.Series, outcomes: list[np.ndarray]) -> bool:
    """Whether a column names like tools, of which most make the usual outcome.

    Tools get their share of the units whatever comes of them, and are named alike. A code that is
    written afterwards has one value or a few for the usual outcome, and its counts follow no plan.
    """
    codes = rank_codes(column)
    if not _FEWEST_PEERS < codes.max() <= _MOST_CODES or np.mean(codes == 0) > _MOST_BLANK:
        return False
    rest = ~np.any(outcomes, axis=0)
    counts = np.array([np.bincount(codes, outcome)[1:] for outcome in (*outcomes, rest)])
    sizes, usual = counts.sum(axis=0), counts.sum(axis=1).argmax()
    peers = counts.argmax(axis=0) == usual
    # A few values with no bad unit at all may well be the grades of good units.
    is_flawless = counts[usual, peers].sum() == sizes[peers].sum()
    fewest = _FEWEST_FLAWLESS_PEERS if is_flawless else _FEWEST_PEERS
    if peers.sum() < max(fewest, 2 * np.sum(~peers)):
        return False
    labels = column.drop_nulls().unique().cast(pl.String)
    stems = {re.sub(r"\d+|(?<![^\W\d_])[^\W\d_]$", "#", label) for label in labels}
    loads = sizes / np.median(sizes)
    return len(stems) == 1 and bool(np.all((loads <= _LOAD_RATIO) & (loads >= 1 / _LOAD_RATIO)))


def _agree(called: np.ndarray, outcome: np.ndarray, share: float) -> bool:
    return np.sum(called != outcome) <= (1 - share) * min(outcome.sum(), (~outcome).sum())


def _separates(codes: np.ndarray, outcome: np.ndarray, tests: int) -> bool:
    known = codes > 0
    if known.mean() < 0.5:
        return False
    codes, outcome = codes[known], outcome[known]
    # The run of values in which the other units most outnumber these: a specification window.
    lead = np.r_[0, np.cumsum(np.bincount(codes, 1.0 - 2 * outcome))]
    stop = int((lead - np.minimum.accumulate(lead)).argmax())
    outside = (codes < lead[: stop + 1].argmin()) | (codes >= stop)
    return _agree(outside, outcome, 0.98) and flag_marks_outcome(outside, outcome, tests)


def number_leak(column: pl.Series, y: np.ndarray) -> str | None:
    """In words, how a column reveals a numeric target; else None."""
    codes = rank_codes(column)
    known = codes > 0
    if known.sum() < _FEWEST_ROWS or np.ptp(codes[known]) == 0 or np.ptp(y[known]) == 0:
        return None
    codes, y = codes[known], y[known]
    if column.dtype != pl.String:
        values = column.drop_nulls()
        pairs = ((values.to_numpy(), y), (values.rank().to_numpy(), pl.Series(y).rank().to_numpy()))
        if max(abs(np.corrcoef(*pair)[0, 1]) for pair in pairs) >= _COPY_CORRELATION:
            return _COPY
    # Grades cut from the target touch without overlapping. A real cause overlaps or leaves a gap.
    order = np.argsort(y, kind="stable")
    changes = np.flatnonzero(np.diff(codes[order]))
    if codes.max() <= _MOST_GRADES and len(changes) == codes.max() - 1:
        inner = changes[(changes >= _FEWEST_FLAGGED - 1) & (changes < len(y) - _FEWEST_FLAGGED)]
        ordered = y[order]
        around = ordered[inner + _FEWEST_FLAGGED] - ordered[inner + 1 - _FEWEST_FLAGGED]
        if len(inner) and np.median(np.diff(ordered)[inner] / np.maximum(around, 1e-300)) < 0.35:
            return "its values are ranges of the target"
    return None


def ratio_leaks(columns: Sequence[pl.Series], y: np.ndarray) -> list[str]:
    """Counts, such as good and tested dies, of which a numeric target is the ratio."""
    rows = slice(None, None, len(y) // _MOST_ROWS + 1)
    numbers = {c.name: c.cast(pl.Float64).to_numpy()[rows] for c in columns if c.dtype.is_numeric()}
    counts = [
        name
        for name, values in numbers.items()
        if np.all(np.nan_to_num(values) == np.abs(np.nan_to_num(values)).round())
        and len(np.unique(values)) > _MOST_GRADES
    ]
    y, found = y[rows], set[str]()
    for pair in combinations(counts[:_MOST_COUNTS], 2):
        angle = np.arctan2(numbers[pair[0]], numbers[pair[1]])  # a ratio that may have a zero below
        known = ~np.isnan(angle)
        if known.sum() >= _FEWEST_ROWS and np.ptp(angle[known]) > 0 and np.ptp(y[known]) > 0:
            ranks = [pl.Series(each[known]).rank().to_numpy() for each in (angle, y)]
            if abs(np.corrcoef(ranks)[0, 1]) >= _COPY_CORRELATION:
                found.update(pair)
    return [name for name in counts if name in found]


def truncated_trace_leak(
    durations: np.ndarray, outcomes: list[np.ndarray], tests: int
) -> np.ndarray | None:
    """The units whose trace ends early, if that happens almost only with one outcome."""
    for outcome in outcomes:
        others = durations[~outcome & ~np.isnan(durations)]
        if len(others):
            usual = np.quantile(others, 0.02, method="lower")
            for short in (durations < usual, durations < 0.9 * usual):
                if flag_marks_outcome(short, outcome, tests, purity=0.9):
                    return short
    return None


def records_failure(name: str, codes: np.ndarray, bad: np.ndarray) -> bool:
    """Whether a column records the failure itself, as a defect code or a failure flag does.

    Good units then all share one value, or are all blank, and most other values are bad units'.
    A blank has the code -1.
    """
    if EQUIPMENT.search(name):
        return False
    plain = np.bincount(codes[bad == 0] + 1).argmax() - 1
    marked = codes != plain
    return bool(marked.sum() >= 3 and bad[marked].mean() >= 0.98)
