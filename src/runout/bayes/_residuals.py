"""Residuals of columns given other columns, as variables. Bins are too coarse to show them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from runout.bayes._binning import ColumnBinning, learn_binning, mutual_information
from runout.bayes._network import MISSING

_MOST_TERMS = 6
_MOST_LEFT = 0.5  # of a column's variance within the faults, once the others are known
_LEAST_GAIN = 0.1  # of what is left, for another term
_TELLING = 1 / 3  # of its own column's information about the classes
_CASES_PER_COLUMN = 10


def residual_binnings(
    codings: Sequence[ColumnBinning],
    table: pl.DataFrame,
    classes: np.ndarray,
    bins: int | None = None,
) -> list[ColumnBinning]:
    """Variables for the residuals that are informative about the classes."""
    binned = [coding for coding in codings if coding.edges]
    table, classes = table.filter(classes != MISSING), classes[classes != MISSING]
    if not 2 <= len(binned) <= len(table) / _CASES_PER_COLUMN:
        return []
    values = table.select(coding.name for coding in binned).cast(pl.Float64).to_numpy()
    found = []
    for column, others in _relations(_pooled_covariance(values, classes)):
        own = values[:, [column, *others]]
        whole = ~np.isnan(own).any(axis=1)
        if whole.sum() < _CASES_PER_COLUMN * own.shape[1]:
            continue
        covariance = _pooled_covariance(own[whole], classes[whole])
        weights = np.r_[1, -np.linalg.lstsq(covariance[1:, 1:], covariance[1:, 0])[0]]
        terms = tuple(
            (binned[k].name, float(w)) for k, w in zip([column, *others], weights, strict=True)
        )
        name, offset = f"{binned[column].name} residual", -float(np.median(own[whole] @ weights))
        residual = ColumnBinning(name, (), terms=terms, offset=offset).column(table)
        coding = replace(learn_binning(residual, classes, bins), terms=terms, offset=offset)
        is_exact = np.nanstd(residual.to_numpy()) < 1e-9 * np.nanstd(own[:, 0])
        if coding.edges and name not in table.columns and not is_exact:
            told, alone = (
                _penalised_information(one, table, classes) for one in (coding, binned[column])
            )
            if told > _TELLING * alone:
                found.append(coding)
    return found


def _penalised_information(
    coding: ColumnBinning, table: pl.DataFrame, classes: np.ndarray
) -> float:
    """The mutual information with the classes, minus the BIC penalty."""
    counts = np.zeros((len(coding.states) + 1, classes.max() + 1))
    np.add.at(counts, (coding.codes(coding.column(table))[0], classes), 1)
    charge = len(coding.edges) * classes.max() * np.log(len(classes)) / 2
    return max(mutual_information(counts[:MISSING]) - charge, 0)


def _pooled_covariance(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The covariance pooled within classes, with less weight on those that scatter most."""
    parts, sizes = [], []
    for own in (values[classes == k] for k in np.unique(classes)):
        known = ~np.isnan(own)
        apart = np.nan_to_num(own - np.nansum(own, axis=0) / np.maximum(known.sum(axis=0), 1))
        parts.append(apart.T @ apart / len(own))
        sizes.append(len(own) - 1)
    variances = np.array([part.diagonal() for part in parts])
    usual = np.median(variances, axis=0) + 1e-9 * variances.mean(axis=0) + 1e-300
    weights = sizes / np.maximum((variances / usual).mean(axis=1), 1) ** 2
    return np.tensordot(weights, parts, 1) / (weights.sum() or 1)


def _relations(covariance: np.ndarray) -> Iterator[tuple[int, list[int]]]:
    """The best explained column and those that explain it; then the same among the rest."""
    spreads = np.sqrt(covariance.diagonal()) + 1e-150
    correlation, free = covariance / np.outer(spreads, spreads), covariance.diagonal() > 0
    fits = {k: _explained(correlation, k, free) for k in np.flatnonzero(free).tolist()}
    while fits and fits[best := min(fits, key=fits.__getitem__)][0] < _MOST_LEFT:
        yield best, fits.pop(best)[1]
        free[best] = False
        fits |= {
            k: _explained(correlation, k, free) for k, (_, used) in fits.items() if best in used
        }


def _explained(correlation: np.ndarray, column: int, free: np.ndarray) -> tuple[float, list[int]]:
    """Forward selection: the share of the variance that is left, and the columns chosen."""
    left, chosen = correlation, []
    for _ in range(_MOST_TERMS):
        usable = free & (left.diagonal() > 1e-9) & (np.arange(len(free)) != column)
        gains = usable * left[column] ** 2 / np.maximum(left.diagonal(), 1e-9)
        if gains[best := int(gains.argmax())] <= _LEAST_GAIN * max(left[column, column], 1e-9):
            break
        chosen.append(best)
        left = left - np.outer(left[best], left[best]) / left[best, best]
    return float(left[column, column]), chosen
