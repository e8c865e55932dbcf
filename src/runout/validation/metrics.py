"""Metrics as functions of row weights, so that one definition serves value and resampling.

Each scorecard takes weights of shape (resamples, rows) and returns an array per metric.
"""

from collections.abc import Callable

import numpy as np

Scorecard = Callable[[np.ndarray], dict[str, np.ndarray]]

LOSSES = frozenset({"brier", "cost_per_unit", "errors", "log_loss", "mae", "mse", "rmse"})
_LEAST_PROBABILITY = 1e-6


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """A quotient that is NaN where it is undefined."""
    return np.divide(top, bottom, out=np.full(np.shape(top), np.nan), where=bottom != 0)


def log_losses(y: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Per row, minus the log of the probability given to its true class."""
    given = probabilities[np.arange(len(y)), y.astype(np.int64)]
    return -np.log(np.maximum(given, _LEAST_PROBABILITY))


def values_of(card: Scorecard, rows: int) -> dict[str, float]:
    """A scorecard's metrics with every row counted once."""
    return {name: float(value) for name, (value,) in card(np.ones((1, rows))).items()}


def means(**per_row: np.ndarray) -> Scorecard:
    """Metrics that are plain averages."""
    return lambda weights: {
        name: weights @ values / weights.sum(axis=1) for name, values in per_row.items()
    }


def median(name: str, values: np.ndarray) -> Scorecard:
    order = np.argsort(values)

    def score(weights: np.ndarray) -> dict[str, np.ndarray]:
        running = weights[:, order].cumsum(axis=1)
        return {name: values[order][(running < running[:, -1:] / 2).sum(axis=1)]}

    return score


def ranking(bad: np.ndarray, risk: np.ndarray) -> Scorecard:
    """The area under the ROC curve and average precision; tied rows move together."""
    order = np.argsort(-risk, kind="stable")
    _, level = np.unique(-risk[order], return_inverse=True)
    # Both metrics change only at the risks of bad rows.
    levels = np.unique(level[bad[order] > 0])
    first, stop = level.searchsorted(levels), level.searchsorted(levels, side="right")
    bad_rows = np.flatnonzero(bad[order])

    def totals(weights: np.ndarray) -> np.ndarray:
        running = np.zeros((len(weights), weights.shape[1] + 1))
        np.cumsum(weights, axis=1, out=running[:, 1:])
        return running

    def score(weights: np.ndarray) -> dict[str, np.ndarray]:
        rows, bads = (totals(weights.take(own, axis=1)) for own in (order, order[bad_rows]))
        before, caught = bads[:, bad_rows.searchsorted(first)], bads[:, bad_rows.searchsorted(stop)]
        hits, flagged = caught - before, rows[:, stop]
        positives, negatives = bads[:, -1], rows[:, -1] - bads[:, -1]
        below = negatives[:, None] - (rows[:, first] - before + flagged - caught) / 2
        return {
            "auc": ratio((hits * below).sum(axis=1), positives * negatives),
            "average_precision": ratio(
                (hits * caught / np.maximum(flagged, 1e-300)).sum(axis=1), positives
            ),
        }

    return score


def alarms(bad: np.ndarray, alarm: np.ndarray) -> Scorecard:
    """Metrics of a yes-or-no call."""
    cells = np.array([bad & alarm, ~bad & alarm, bad & ~alarm, ~bad & ~alarm], dtype=np.float64)

    def score(weights: np.ndarray) -> dict[str, np.ndarray]:
        tp, fp, fn, tn = cells @ weights.T
        return {
            "accuracy": (tp + tn) / (tp + fp + fn + tn),
            "balanced_accuracy": (ratio(tp, tp + fn) + ratio(tn, tn + fp)) / 2,
            "precision": ratio(tp, tp + fp),
            "recall": ratio(tp, tp + fn),
            "f1": ratio(2 * tp, 2 * tp + fp + fn),
            "kappa": ratio(2 * (tp * tn - fp * fn), (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)),
            "errors": fp + fn,
        }

    return score


def confusion(
    y: np.ndarray, called: np.ndarray, classes: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Counts with a row per true class and a column per predicted one."""
    cell = y.astype(np.int64) * classes + called.astype(np.int64)
    return np.bincount(cell, weights, classes**2).reshape(classes, classes)


def labels(y: np.ndarray, called: np.ndarray, classes: int) -> Scorecard:
    """Metrics of a choice among classes."""

    def score(weights: np.ndarray) -> dict[str, np.ndarray]:
        tables = np.array([confusion(y, called, classes, row) for row in weights])
        hits, true, said = np.einsum("rkk->rk", tables), tables.sum(axis=2), tables.sum(axis=1)
        total = true.sum(axis=1)
        accuracy, chance = hits.sum(axis=1) / total, (true * said).sum(axis=1) / total**2
        return {
            "accuracy": accuracy,
            "balanced_accuracy": np.nanmean(ratio(hits, true), axis=1),
            "macro_f1": np.nanmean(ratio(2 * hits, true + said), axis=1),
            "kappa": ratio(accuracy - chance, 1 - chance),
            "errors": total - hits.sum(axis=1),
        }

    return score


def numbers(y: np.ndarray, predicted: np.ndarray) -> Scorecard:
    """Metrics of a numeric prediction."""
    centred = y - y.mean()
    averages = means(mse=(y - predicted) ** 2, mae=np.abs(y - predicted), y=centred, y2=centred**2)

    def score(weights: np.ndarray) -> dict[str, np.ndarray]:
        mean = averages(weights)
        r2 = 1 - ratio(mean["mse"], mean["y2"] - mean["y"] ** 2)
        return {"rmse": np.sqrt(mean["mse"]), "mse": mean["mse"], "mae": mean["mae"], "r2": r2}

    return score
