"""Reweighting and resampling for rare classes, and the shift that restores their true rate."""

from dataclasses import replace

import numpy as np

from runout.data.examples import NUMBERS, Examples, sample_rows
from runout.models._fit_options import prior_log_odds
from runout.models._members import Scaler

_MOST_ROWS_PER_CLASS = 20_000
_FEWEST_AFTER_UNDERSAMPLING = 20
_NEIGHBOURS = 5


def rebalance(
    examples: Examples, strategy: str, seed: int, class_costs: np.ndarray | None = None
) -> tuple[Examples, np.ndarray]:
    """The rebalanced examples, and the correction to add to the fitted log-odds."""
    codes, rng = examples.y.astype(np.int64), np.random.default_rng(seed)
    each = [rows for code in range(examples.classes) if len(rows := np.flatnonzero(codes == code))]
    if strategy == "weights":
        changed = replace(examples, weights=examples.shares / np.bincount(codes)[codes])
    elif strategy == "costs":
        assert class_costs is not None
        changed = replace(examples, weights=examples.shares * class_costs[codes])
    elif strategy == "undersample":
        size = max(min(map(len, each)), _FEWEST_AFTER_UNDERSAMPLING)
        changed = examples.only(
            np.sort(np.concatenate([sample_rows(own, size, seed) for own in each]))
        )
    else:
        size = min(max(map(len, each)), _MOST_ROWS_PER_CLASS)
        added = [rng.choice(own, max(size - len(own), 0)) for own in each]
        changed = examples.only(np.concatenate([np.arange(len(codes)), *added]))
        if strategy == "smote":
            start = len(codes)
            for own, copies in zip(each, added, strict=True):
                _move_to_neighbours(
                    examples, own, copies, changed.x[start : start + len(copies)], rng
                )
                start += len(copies)
    before, after = (prior_log_odds(part.targets, part.shares) for part in (examples, changed))
    return changed, before - after


def _move_to_neighbours(
    examples: Examples, own: np.ndarray, copies: np.ndarray, x: np.ndarray, rng: np.random.Generator
) -> None:
    """SMOTE: move each copy in ``x`` part of the way to a near neighbour of its class.

    Categories, flags and missing values are not interpolated.
    """
    from sklearn.neighbors import NearestNeighbors

    if len(own) < 2 or not len(copies):
        return
    numbers = examples.columns(*NUMBERS)
    values = examples.x[:, numbers]
    z = Scaler.learn(values).apply(values[own])
    near = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(own) - 1)).fit(z).kneighbors()[1]
    partners = own[near[np.searchsorted(own, copies), rng.integers(0, near.shape[1], len(copies))]]
    is_flag = np.all(
        (values == np.fmin.reduce(values)) | (values == np.fmax.reduce(values)) | np.isnan(values),
        axis=0,
    )
    gap = np.nan_to_num(values[partners] - values[copies]) * ~is_flag
    x[:, numbers] += rng.random((len(copies), 1)) * gap
