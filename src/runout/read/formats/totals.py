"""Telling by arithmetic whether a row is a total or another statistic of other rows."""

import numpy as np

_FEWEST_VALUES = 4  # a column with fewer is a setting, and the centre of a design is its mean


def chance_of_statistic(row: np.ndarray, parts: np.ndarray, *, labelled: bool) -> float | None:
    """The chance that a real part fits a statistic of ``parts`` as well as ``row`` does.

    None if the row is no statistic of them. A part often repeats an extreme, so for a row that
    is not ``labelled`` only sums and means are evidence. Blanks are NaN.
    """
    chances, stated = [], np.isfinite(row).sum()
    for value, column in zip(row, parts.T, strict=True):
        known = column[np.isfinite(column)]
        if np.isfinite(value) and len(known):
            with np.errstate(over="ignore", invalid="ignore"):
                chances.append(_chance_in_column(value, known, labelled))
        if chances.count(None) > 0.2 * stated:
            return None
    fits = [chance for chance in chances if chance is not None]
    return float(np.prod(fits)) if len(fits) > 0.8 * len(chances) else None


def _chance_in_column(value: float, known: np.ndarray, labelled: bool) -> float | None:
    count, low, high = len(known), known.min(), known.max()
    step = min(map(_last_digit, known[:20]))
    rounding = _last_digit(value) / 2 + 1e-9 * abs(value)
    # A spreadsheet adds up digits that its export rounds away.
    hidden = step if step < 1 else 0.0
    if (miss := abs(value - known.sum())) <= rounding + hidden * count**0.5:
        if abs(value) > 1.5 * max(-low, high):  # a part is seldom so far out, and there exactly
            return float(min(max(2 * miss, step) / abs(value) / count, 1))
        misses = [miss]
    else:
        misses = []
    statistics = [known.mean()]
    if labelled:
        statistics += [low, high, high - low, np.median(known), count, known.std()]
        statistics += [known.std(ddof=1)] if count > 1 else []
    misses += [miss for own in statistics if (miss := abs(value - own)) <= rounding + hidden / 2]
    if not misses:
        return 1.0 if low <= value <= high and low == high else None
    if len(np.unique(known[:1000])) < _FEWEST_VALUES:
        return 1.0
    # Of several statistics, one fits by chance more often than the mean alone does.
    tries = 1 if abs(value - statistics[0]) == min(misses) else len(statistics)
    ties = max(int(np.sum(known == value)) - labelled, 0)
    return float(
        min(max(ties / count, tries * max(2 * min(misses), step) / (2.5 * known.std())), 1)
    )


def _last_digit(value: float) -> float:
    """The size of a number's last decimal: 0.01 for 12.25, and 1 for whole numbers."""
    decimals = np.format_float_positional(value, precision=12, fractional=False).partition(".")[2]
    return 10.0 ** -len(decimals.rstrip("0"))
