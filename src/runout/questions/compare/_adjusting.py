"""The columns that are held equal, and whether the groups overlap in them."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.special import fdtrc

from runout.data.codes import rank_codes
from runout.data.errors import InputError
from runout.data.fleet import time_as_numbers
from runout.questions.compare._drift import recoded
from runout.questions.compare._regression import orthonormal
from runout.validation.resemblance import residuals

_MOST_LABELS, _FEW_VALUES = 200, 50
_ROWS_PER_TERM = 10


def _indicators(codes: np.ndarray) -> np.ndarray:
    return np.eye(codes.max() + 1)[codes]


def _terms(column: pl.Series) -> np.ndarray:
    """An indicator per label, where a blank is a label; or the number in standard deviations."""
    if column.dtype != pl.String:
        values = time_as_numbers(column)
        return ((values - values.mean()) / (values.std() or 1))[:, None]
    if (count := column.n_unique()) > _MOST_LABELS:
        raise InputError(
            f"--adjust '{column.name}' has {count:,} labels, and the limit is {_MOST_LABELS}. "
            "If they are lots, give the column as --group.",
            option="adjust",
        )
    return _indicators(recoded(rank_codes(column)))


def adjusted_design(y: np.ndarray, groups: np.ndarray, columns: Sequence[pl.Series]) -> np.ndarray:
    """An indicator per group, then centred terms. A number bends only where ``y`` shows it."""
    terms = [_terms(column) for column in columns]
    design = np.hstack([groups, *(each - each.mean(axis=0) for each in terms)])
    for x in (each for each in terms if each.shape[1] == 1):
        levels = np.unique(x)
        # A few values may be codes, each with an effect of its own.
        is_few = len(levels) <= np.clip(len(y) // (2 * _ROWS_PER_TERM), 6, _FEW_VALUES)
        knots = levels[1:-1] if is_few else np.quantile(x, [0.2, 0.4, 0.6, 0.8])
        bends = np.maximum(x - knots, 0)
        bent = np.c_[design, bends - bends.mean(axis=0)]
        if len(knots) and len(y) >= _ROWS_PER_TERM * len(knots) + bent.shape[1]:
            straight, curved = (np.sum(residuals(y, each) ** 2) + 1e-300 for each in (design, bent))
            freedom = len(y) - bent.shape[1]
            if fdtrc(len(knots), freedom, (straight / curved - 1) * freedom / len(knots)) < 0.05:
                design = bent
    return design


def overlap(column: pl.Series, groups: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Per pair of groups, the share of their rows with a like in the other, for the better off.

    Labels may also be linked through a third group, which counts as a little overlap.
    """
    is_label = column.dtype == pl.String
    values = rank_codes(column) if is_label else time_as_numbers(column)

    def inside(own: np.ndarray, other: np.ndarray) -> float:
        among = np.isin(own, other) if is_label else (own >= other.min()) & (own <= other.max())
        return float(among.mean())

    each = [values[groups == code] for code in range(groups.max() + 1)]
    shares = np.array([max(inside(each[a], each[b]), inside(each[b], each[a])) for a, b in pairs])
    if not is_label:
        return shares
    design = np.c_[_indicators(groups), _terms(column)]
    unit = np.eye(design.shape[1])
    is_linked = ~np.isnan(orthonormal(design, unit[pairs[:, 1]] - unit[pairs[:, 0]])[1][:, 0])
    return np.where(is_linked, np.maximum(shares, 0.1), 0)
