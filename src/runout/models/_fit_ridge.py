"""Ridge and kernel ridge regression, tuned by their exact leave-one-out error."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from runout.data.examples import NUMBERS, Examples, FeatureKind
from runout.models._fit_options import FitOptions, subsample
from runout.models._kernel import KernelMember
from runout.models._members import LinearMember, Scaler
from runout.models._platt import platt_scaling

_MOST_ROWS = 1000
_MOST_ROWS_WHEN_LIGHT = 400
_RIDGES = np.geomspace(1e-5, 100, 22)  # times the mean eigenvalue
_WORST_CONDITION = 1e5  # for single precision
_GAMMAS = (0.02, 0.1, 0.5)  # over the total variance


@dataclass(frozen=True)
class _Solution:
    error: float
    weights: np.ndarray  # rows x outputs
    intercept: np.ndarray
    condition: float  # of the penalised Gram matrix


def _solve(gram: np.ndarray, sample: Examples, precision: type = np.float64) -> _Solution:
    """The ridge solution at the penalty with the least leave-one-out error."""
    roots, targets = np.sqrt(sample.shares)[:, None], sample.targets
    level = sample.shares @ targets / len(targets)
    # The added constant stands in for an intercept that is refitted without each row.
    constant = gram.trace() / len(gram) or 1.0
    weighted = (roots * (gram + constant) * roots.T).astype(precision)
    values, vectors = (np.asarray(each, np.float64) for each in eigh(weighted, driver="evd"))
    inverse = 1 / (np.maximum(values, 0)[:, None] + constant * _RIDGES)
    rotated = vectors.T @ (roots * (targets - level))
    every = np.stack([vectors @ (inverse * column[:, None]) for column in rotated.T], axis=2)
    misses = every / (vectors**2 @ inverse)[:, :, None]
    errors = (misses**2).mean(axis=(0, 2))
    best = int(errors.argmin())
    weights = roots * every[:, best]
    if sample.classes:
        slope, level = platt_scaling(targets - level - misses[:, best] / roots, sample)
        weights = weights * slope
    intercept, condition = level + constant * weights.sum(axis=0), values[-1] * inverse[0, best]
    return _Solution(float(errors[best]), weights, intercept, condition)


def _prepared(
    examples: Examples, options: FitOptions, columns: np.ndarray
) -> tuple[Examples, Scaler]:
    most = _MOST_ROWS_WHEN_LIGHT if options.light else _MOST_ROWS
    sample = subsample(examples, columns, options.rows(most), options.seed)
    return sample, Scaler.learn(sample.x)


def fit_ridge(examples: Examples, options: FitOptions) -> LinearMember:
    """Ridge regression on every feature, the random filters of traces among them."""
    kinds = (*NUMBERS, FeatureKind.FILTER, FeatureKind.QUANTILE)
    return _ridge_on(examples, options, examples.columns(*kinds))


def fit_texture(examples: Examples, options: FitOptions) -> LinearMember:
    """Ridge regression on texture features alone, which do not depend on where a pattern occurs."""
    return _ridge_on(examples, options, examples.columns(FeatureKind.TEXTURE))


def _ridge_on(examples: Examples, options: FitOptions, columns: np.ndarray) -> LinearMember:
    sample, scaler = _prepared(examples, options, columns)
    z = scaler.apply(sample.x)
    gram = (z @ z.T).astype(np.float64)
    solution = _solve(gram, sample, np.float32)  # twice as fast, and as a rule precise enough
    if solution.condition > _WORST_CONDITION:
        solution = _solve(gram, sample)
    return LinearMember.plain(columns, scaler, solution.intercept, z.T @ solution.weights)


def fit_kernel_ridge(examples: Examples, options: FitOptions) -> KernelMember:
    """Ridge regression with a Gaussian kernel."""
    columns = examples.columns(*NUMBERS)
    sample, scaler = _prepared(examples, options, columns)
    z = scaler.apply(sample.x)
    precise = z.astype(np.float64)
    lengths = (precise**2).sum(axis=1)
    distances = np.maximum(lengths[:, None] + lengths - 2 * precise @ precise.T, 0)
    gammas = [float(gamma / (lengths.mean() or 1)) for gamma in _GAMMAS]
    tried = {gamma: _solve(np.exp(-gamma * distances), sample) for gamma in gammas}
    gamma = min(tried, key=lambda gamma: tried[gamma].error)
    return KernelMember(columns, scaler, z, tried[gamma].weights, tried[gamma].intercept, gamma)
