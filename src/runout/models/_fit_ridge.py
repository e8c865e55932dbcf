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
_NARROW, _WIDE = 0.8, 2  # features per row
_WELL_CONDITIONED = 3e-6  # the least eigenvalue over the greatest
_GAMMAS = (0.02, 0.1, 0.5)  # over the total variance


@dataclass(frozen=True)
class _Solution:
    error: float
    weights: np.ndarray  # rows x outputs
    intercept: np.ndarray


def _linear_spectrum(
    z: np.ndarray, roots: np.ndarray, constant: float
) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues and eigenvectors of the rows' weighted Gram matrix, by the cheapest way."""
    if z.shape[1] < _NARROW * len(z):  # the features' own matrix is smaller
        design = roots * np.column_stack([z, np.full(len(z), np.sqrt(constant))])
        values, vectors = np.linalg.eigh(design.T @ design)
        kept = values > 1e-10 * values[-1]
        return values[kept], design @ (vectors[:, kept] / np.sqrt(values[kept]))
    gram = roots * ((z @ z.T).astype(np.float64) + constant) * roots.T
    if z.shape[1] > _WIDE * len(z):
        # Single precision is twice as fast, and enough where no eigenvalue is near its rounding.
        values, vectors = eigh(gram.astype(np.float32), driver="evd", check_finite=False)
        if values[0] > _WELL_CONDITIONED * values[-1]:
            return values.astype(np.float64), vectors.astype(np.float64)
    return np.linalg.eigh(gram)


def _solve(values: np.ndarray, vectors: np.ndarray, constant: float, sample: Examples) -> _Solution:
    """The ridge solution at the penalty with the least leave-one-out error.

    The Gram matrix comes decomposed, with a ``constant`` added, which stands in for an intercept
    that is refitted without each row. Eigenvalues of zero may be left out.
    """
    roots, targets = np.sqrt(sample.shares)[:, None], sample.targets
    level, ridges = sample.shares @ targets / len(targets), constant * _RIDGES
    centred = roots * (targets - level)
    outside = (len(values) < len(vectors)) / ridges  # the inverse along what was left out
    inverse = 1 / (np.maximum(values, 0)[:, None] + ridges) - outside
    rotated = vectors.T @ centred
    every = np.stack([vectors @ (inverse * column[:, None]) for column in rotated.T], axis=2)
    every += centred[:, None] * outside[:, None]
    misses = every / (vectors**2 @ inverse + outside)[:, :, None]
    errors = (misses**2).mean(axis=(0, 2))
    best = int(errors.argmin())
    weights = roots * every[:, best]
    if sample.classes:
        slope, level = platt_scaling(targets - level - misses[:, best] / roots, sample)
        weights = weights * slope
    return _Solution(float(errors[best]), weights, level + constant * weights.sum(axis=0))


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
    constant = float(np.einsum("ij,ij->i", z, z).mean(dtype=np.float64)) or 1.0
    spectrum = _linear_spectrum(z, np.sqrt(sample.shares)[:, None], constant)
    solution = _solve(*spectrum, constant, sample)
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
    scales, tried = np.sqrt(np.outer(sample.shares, sample.shares)), {}
    for gamma in gammas:
        values, vectors = np.linalg.eigh(scales * (np.exp(-gamma * distances) + 1))
        tried[gamma] = _solve(values, vectors, 1.0, sample)
    gamma = min(tried, key=lambda gamma: tried[gamma].error)
    return KernelMember(columns, scaler, z, tried[gamma].weights, tried[gamma].intercept, gamma)
