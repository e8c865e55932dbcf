"""Platt's scaling: the line that turns a held-out score into log-odds."""

import numpy as np

from runout.data.examples import Examples
from runout.models._fit_options import prior_log_odds
from runout.models._lasso_path import sigmoid


def platt_scaling(scores: np.ndarray, examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """A slope and an intercept per output. A negative slope is replaced by zero."""
    targets, shares = examples.targets, examples.shares
    levels = prior_log_odds(targets, shares)
    lines = [_line(*each, shares) for each in zip(scores.T, targets.T, levels, strict=True)]
    slopes, intercepts = np.array(lines).T
    return slopes, intercepts


def _line(score: np.ndarray, hit: np.ndarray, level: float, shares: np.ndarray) -> np.ndarray:
    hits = hit.sum()
    soft = np.where(hit > 0, (hits + 1) / (hits + 2), 1 / (len(hit) - hits + 2))
    design, line = np.column_stack([score, np.ones(len(score))]), np.array([0.0, level])
    for _ in range(40):
        p = sigmoid(design @ line)
        curvature = (design.T * (shares * p * (1 - p))) @ design + 1e-3 * np.eye(2)
        step = np.linalg.solve(curvature, design.T @ (shares * (soft - p)))
        reach = np.abs(design @ step).max()
        line += step / max(reach / 3, 1)  # full Newton steps can overshoot far
        if reach < 1e-6:
            break
    return line if line[0] > 0 else np.array([0.0, level])
