"""Fitting a Gaussian process: the most probable length scales, at a cost linear in the rows.

The likelihood is summed over blocks of neighbouring rows. Neighbours hold nearly all that the data
says about length scales, and a random subset of the same size would be too sparse to show it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_solve, lapack
from scipy.optimize import minimize

from runout.data.examples import NUMBERS, Examples
from runout.models._fit_options import FitOptions, subsample
from runout.models._gaussian_process import (
    GaussianProcess,
    GaussianProcessMember,
    matern,
    pieces,
    squared_distances,
)
from runout.models._members import Scaler
from runout.models._platt import platt_scaling

_MOST_ROWS = 2500
_MOST_ROWS_WHEN_LIGHT = 1500
_MOST_INPUTS = 150
_ROWS_PER_BLOCK = 256
_PIECES = 6
_STEPS = 30
_PILOT_STEPS = 15
# Prior deviations, all of logarithms.
_BETWEEN_RATES = 1.0
_COMMON_RATE = 0.8
_BETWEEN_SLOPES = 0.3
_VARIANCES = 1.5
# Smooth, rough and noise. With few rows, a rough kernel would otherwise pass noise off as signal.
_USUAL_VARIANCES = (1.0, -2.5, -1.5)
_BOUNDS = (-12, 6)


def fit_gaussian_process(
    x: np.ndarray, y: np.ndarray, *, seed: int = 0, steps: int = _STEPS
) -> GaussianProcess:
    """Fit to rows x inputs without missing values. Several columns of ``y`` share one covariance.

    Inputs and outcomes may have any units. The last step is cubic in the rows: give a few
    thousand at most.
    """
    x, level = np.asarray(x, np.float64), np.asarray(y.mean(axis=0), np.float64)
    scale = float(np.sqrt(np.mean((y - level) ** 2))) or 1.0
    knots, slopes = _even_stretch(x)
    basis = pieces(x, knots) * slopes
    middle = basis.mean(axis=0)
    posterior = _Posterior(basis - middle, ((y - level) / scale).reshape(len(y), -1))

    rows, found = np.random.default_rng(seed).permutation(len(x)), posterior.start
    if len(rows) > _ROWS_PER_BLOCK:  # a pilot learns which rows are neighbours
        found = posterior.climb(found, [rows[:_ROWS_PER_BLOCK]], min(steps, _PILOT_STEPS))
    rates, stretch, *_ = posterior.unpack(found)
    points = np.einsum("rip,ip->ri", posterior.basis, stretch) * rates[-1]
    rates, stretch, variances, noise = posterior.unpack(
        posterior.climb(found, _neighbourhoods(points, rows), steps)
    )
    process = GaussianProcess(
        knots=knots,
        slopes=slopes * stretch,
        middle=(middle * stretch).sum(axis=1),
        rates=rates,
        variances=variances * scale**2,
        noise=noise * scale**2,
        centres=np.einsum("rip,ip->ri", posterior.basis, stretch),
        weights=np.zeros(y.shape),
        level=level,
    )
    return replace(process, weights=cho_solve((process.factor(), True), y - level))


def _even_stretch(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Knots at quantiles, and slopes that take each input halfway to its ranks, with spread one."""
    knots = np.quantile(x, np.linspace(0, 1, _PIECES + 1), axis=0).T
    widths, spans = np.diff(knots), np.ptp(knots, axis=1, keepdims=True)
    is_wide = widths > 1e-9 * spans
    slopes = is_wide / np.sqrt(np.where(is_wide, widths, 1))
    stretched = np.einsum("rip,ip->ri", pieces(x, knots), slopes)
    # By its deviation alone, a rare category would lie far from every other row.
    spread = np.maximum(stretched.std(axis=0), np.ptp(stretched, axis=0) / 6)
    return knots, slopes / np.where(spread > 0, spread, 1)[:, None]


def _neighbourhoods(points: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """Blocks of rows, by halving them along their widest direction."""
    if len(rows) <= _ROWS_PER_BLOCK:
        return [rows]
    centred = points[rows] - points[rows].mean(axis=0)
    widest = np.linalg.eigh(centred.T @ centred)[1][:, -1]
    halves = np.array_split(rows[np.argsort(centred @ widest, kind="stable")], 2)
    return [block for half in halves for block in _neighbourhoods(points, half)]


@dataclass(frozen=True)
class _Posterior:
    """Over the logarithms of the rates, the pieces' slopes, the two variances and the noise."""

    basis: np.ndarray  # rows x inputs x pieces
    y: np.ndarray  # rows x outputs, standardised

    @property
    def start(self) -> np.ndarray:
        inputs = self.basis.shape[1]
        rates = np.repeat([0, 1.2], inputs) - np.log(inputs) / 2
        return np.r_[rates, np.zeros(inputs * _PIECES), 0, -2, -2]

    def _split(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rates, slopes, variances = np.split(vector, [2 * self.basis.shape[1], -3])
        return rates.reshape(2, -1), slopes.reshape(-1, _PIECES), variances

    def unpack(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        rates, slopes, variances = self._split(vector)
        variances = np.exp(variances)
        # The floor keeps the covariance of repeated or noiseless rows invertible.
        noise = variances[2] + 1e-6 + 1e-8 * variances[:2].sum()
        return np.exp(rates), np.exp(_BETWEEN_SLOPES * slopes), variances[:2], float(noise)

    def climb(self, start: np.ndarray, blocks: list[np.ndarray], steps: int) -> np.ndarray:
        size = np.sqrt(sum(map(len, blocks)))

        def objective(vector: np.ndarray) -> tuple[float, np.ndarray]:
            terms = [self._prior(vector), *(self._likelihood(vector, rows) for rows in blocks)]
            losses, gradients = zip(*terms, strict=True)
            return sum(losses) / size, np.sum(gradients, axis=0) / size

        until = {"maxfun": steps, "ftol": 1e-5}
        bounds = [_BOUNDS] * len(start)
        return minimize(
            objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=until
        ).x

    def _prior(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        """Inputs are taken to matter alike, and to need no stretching, until the data disagrees."""
        rates, slopes, variances = self._split(vector)
        inputs = rates.shape[1]
        rates, variances = rates + np.log(inputs) / 2, variances - _USUAL_VARIANCES
        common = rates.mean(axis=1, keepdims=True)
        on_rates = (rates - common) / _BETWEEN_RATES**2 + common / inputs / _COMMON_RATE**2
        gradient = np.r_[on_rates.ravel(), slopes.ravel(), variances / _VARIANCES**2]
        return np.r_[rates.ravel(), slopes.ravel(), variances] @ gradient / 2, gradient

    def _likelihood(self, vector: np.ndarray, rows: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative log-likelihood of one block per output, and its gradient."""
        rates, slopes, variances, noise = self.unpack(vector)
        basis, y = self.basis[rows], self.y[rows] / np.sqrt(self.y.shape[1])
        points = np.einsum("rip,ip->ri", basis, slopes) * rates[:, None]
        kernels = [matern(squared_distances(z, z), k) for k, z in enumerate(points)]
        covariance = variances[0] * kernels[0][0] + variances[1] * kernels[1][0]
        covariance.flat[:: len(rows) + 1] += noise
        factor = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)[0]
        weights = lapack.dpotrs(factor, y, lower=True)[0]
        loss = np.log(factor.diagonal()).sum() + np.vdot(weights, y) / 2
        half = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        pull = half + half.T  # becomes twice the loss's slope in each covariance
        pull.flat[:: len(rows) + 1] /= 2
        pull -= weights @ weights.T

        gradient = np.zeros_like(vector)
        on_rates, on_slopes, on_variances = self._split(gradient)
        on_variances[2] = pull.trace() * np.exp(vector[-1]) / 2
        on_stretched = np.zeros(points.shape[1:])
        for k, (z, (values, falls)) in enumerate(zip(points, kernels, strict=True)):
            on_variances[k] = variances[k] * np.vdot(pull, values) / 2
            springs = pull * falls
            on_points = variances[k] * (springs @ z - springs.sum(axis=1)[:, None] * z)
            on_rates[k] = np.einsum("ri,ri->i", on_points, z)
            on_stretched += on_points * rates[k]
        on_slopes[:] = _BETWEEN_SLOPES * slopes * np.einsum("ri,rip->ip", on_stretched, basis)
        return loss, gradient


def fit_process_member(examples: Examples, options: FitOptions) -> GaussianProcessMember:
    """A Gaussian process on the numbers, or on class indicators with Platt's scaling."""
    columns = examples.columns(*NUMBERS)
    most = _MOST_ROWS_WHEN_LIGHT if options.light else _MOST_ROWS
    sample = subsample(examples, columns, options.rows(most), options.seed)
    scaler = Scaler.learn(sample.x)
    z, targets = scaler.apply(sample.x), sample.targets
    used = _most_related(z, targets)
    steps = _STEPS // 2 if options.light else _STEPS
    process = fit_gaussian_process(z[:, used], targets, seed=options.seed, steps=steps)
    if sample.classes:
        left_out = targets - process.weights / (process.whitener**2).sum(axis=0)[:, None]
        slope, level = platt_scaling(left_out - process.level, sample)
        process = replace(process, weights=process.weights * slope, level=level)
    return GaussianProcessMember(columns[used], scaler.only(used), process)


def _most_related(z: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Of too many inputs, those whose value or magnitude correlates most with an outcome."""
    centred = (targets - targets.mean(axis=0)).astype(z.dtype)
    strength = ((z.T @ centred) ** 2 + (np.abs(z).T @ centred) ** 2).max(axis=1)
    return np.sort(np.argsort(-strength, kind="stable")[:_MOST_INPUTS])
