"""Partly observed curves, completed by conditional expectation.

A curve is a mean plus a few loadings times standard normal scores, plus noise. That model is
fitted by EM to the observed readings alone, and gives each curve's expected values given them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from runout.data.examples import sample_rows
from runout.data.formatting import counted
from runout.data.tags import saved
from runout.functional._bases import bsplines, roughness
from runout.functional._components import Components
from runout.functional._selection import FPCAOptions, ModelCandidate, ModelSelection
from runout.functional._step_state import column_means, level_and_scale

_MOST_LOADINGS = 10
_CELLS_TO_LEARN_FROM = 250_000
_SPARSE_CURVES_TO_CHOOSE_FROM, _SPARSE_CURVES_TO_LEARN_FROM = 800, 10_000
_SPARSE_KNOTS = (1, 2, 4, 7, 11, 16)
_RIDGE_RAISES = 8
_FIRST_KNOTS = 4
_LEAST_NOISE = 1e-7  # of the variance of all readings
# Takes each point's normal equations and the present model; gives points x (1 + loadings).
_Refit = Callable[[np.ndarray, np.ndarray, "LatentCurveModel"], np.ndarray]


@saved("functional.latent_model")
@dataclass(frozen=True)
class LatentCurveModel:
    mean: np.ndarray
    loadings: np.ndarray  # scores x points
    noise: float  # the variance of a reading round its curve
    reach: tuple[float, float] = (-np.inf, np.inf)  # a little past the training readings

    def expected(self, curves: np.ndarray) -> np.ndarray:
        """Each curve's conditional expectation; NaN marks what was not observed."""
        known = ~np.isnan(curves)
        precision, pull = self._evidence(known * 1.0, np.where(known, curves - self.mean, 0.0))
        return self.mean + np.linalg.solve(precision, pull[..., None])[..., 0] @ self.loadings

    def completed(self, curves: np.ndarray) -> np.ndarray:
        """The curves with their gaps filled by conditional expectation."""
        partial = np.flatnonzero(np.isnan(curves).any(axis=1))
        if not len(partial):
            return curves
        whole, some = curves.copy(), curves[partial]
        # A short, unusual start must not be carried on to values that no curve ever had.
        low = np.fmin.reduce(some, axis=1, initial=self.reach[0], keepdims=True)
        high = np.fmax.reduce(some, axis=1, initial=self.reach[1], keepdims=True)
        whole[partial] = np.where(np.isnan(some), np.clip(self.expected(some), low, high), some)
        return whole

    def _evidence(self, known: np.ndarray, centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The precision of each curve's scores, and that times their expectation."""
        rank, scaled = len(self.loadings), self.loadings / self.noise
        outer = (self.loadings[:, None] * scaled).reshape(rank * rank, -1)
        return (known @ outer.T).reshape(-1, rank, rank) + np.eye(rank), centred @ scaled.T


def _independent_noise(residuals: np.ndarray, floor: float) -> float:
    """The variance of white noise that is equivalent to these autocorrelated residuals."""
    readings = int(np.count_nonzero(~np.isnan(residuals))) or 1
    residuals = np.nan_to_num(residuals)
    squares = float(np.vdot(residuals, residuals)) + 1e-300
    likeness = np.clip((residuals[:, 1:] * residuals[:, :-1]).sum() / squares, 0, 0.999)
    span = min((1 + likeness) / (1 - likeness), max(residuals.shape[1] / 5, 1))
    return max(squares / readings * span, floor)


def _value_range(curves: np.ndarray) -> tuple[float, float]:
    low, high = float(np.nanmin(curves)), float(np.nanmax(curves))
    return low - (high - low) / 10, high + (high - low) / 10


def latent_from_components(components: Components, curves: np.ndarray) -> LatentCurveModel:
    """The model that components of complete curves imply, for partial curves that come later."""
    some = curves[sample_rows(np.arange(len(curves)), _CELLS_TO_LEARN_FROM // curves.shape[1])]
    functions = components.functions[:_MOST_LOADINGS]
    centred = some - components.mean
    residuals = centred - centred @ functions.T @ functions * components.spacing
    noise = _independent_noise(residuals, _LEAST_NOISE * centred.var() + 1e-300)
    loadings = functions * np.sqrt(components.variances[:_MOST_LOADINGS, None])
    return LatentCurveModel(components.mean, loadings, noise, _value_range(some))


def fit_partial(curves: np.ndarray) -> LatentCurveModel:
    """Learn from dense curves, of which some start late, stop early or have gaps."""
    most = max(_CELLS_TO_LEARN_FROM // curves.shape[1], 300)
    some = curves[sample_rows(np.arange(len(curves)), most)]
    mean = column_means(some)
    scale = level_and_scale((some - mean).ravel())[1]
    standard = (some - mean) / scale
    cover = (~np.isnan(some)).sum(axis=0)
    rank = int(np.clip(min(len(some) // 3, some.shape[1] // 3), 1, _MOST_LOADINGS))
    widest = 2 * np.nansum(standard**2, axis=0) / np.maximum(cover - 1, 1) + 0.01

    def refit(grams: np.ndarray, pulls: np.ndarray, model: LatentCurveModel) -> np.ndarray:
        # Where few curves reach, a loading shrinks by how weak it is against the noise.
        ridge = np.r_[1e-9, model.noise / ((model.loadings**2).mean(axis=1) + 1e-12)]
        new, loose = np.empty_like(pulls), np.arange(len(pulls))
        # Those few may be alike, and a fit to them would swing wildly for all the others. So the
        # ridge grows until the model varies not much more than the readings at that point do.
        for _ in range(_RIDGE_RAISES):
            new[loose] = np.linalg.solve(grams[loose] + np.diag(ridge), pulls[loose, :, None])[
                ..., 0
            ]
            if not len(loose := loose[(new[loose] ** 2).sum(axis=1) > widest[loose]]):
                break
            ridge[1:] = np.maximum(4 * ridge[1:], 0.01)
        return new

    model, _ = _run_em(standard, _initial_model(standard, rank), refit, 30, 1e-3)
    noise = _independent_noise(standard - model.expected(standard), model.noise)
    bridged = [
        column_means(np.where(cover, row, np.nan)[None]) for row in (model.mean, *model.loadings)
    ]
    loadings = scale * np.array(bridged[1:])
    return LatentCurveModel(
        mean + scale * bridged[0], loadings, noise * scale**2, _value_range(some)
    )


def _initial_model(centred: np.ndarray, rank: int) -> LatentCurveModel:
    """A starting model: PCA, with gaps imputed from a growing number of components.

    With gaps filled by zero, a component would fit the gaps, and EM corrects that slowly.
    """
    missing, filled = np.isnan(centred), np.nan_to_num(centred)
    directions = np.random.default_rng(0).standard_normal((len(centred), rank))
    for used in np.repeat([1, 2, 3, 5], 4 if missing.mean() > 0.002 else 1):
        mean = filled.mean(axis=0)
        rest = filled - mean
        directions = np.linalg.qr(rest @ (rest.T @ directions))[0]
        loadings = directions.T @ rest
        np.copyto(filled, mean + directions[:, :used] @ loadings[:used], where=missing)
    noise = max(float(np.mean((rest - directions @ loadings) ** 2)), 1e-3)
    return LatentCurveModel(mean, loadings / np.sqrt(len(centred)), noise)


def fit_sparse(
    curves: np.ndarray, along: np.ndarray, options: FPCAOptions
) -> tuple[LatentCurveModel, ModelSelection]:
    """Learn from a few readings a curve. Mean and loadings are cubic splines; BIC sizes both."""
    level, scale = level_and_scale(curves.ravel())
    rows = np.arange(len(curves))
    some = (curves[sample_rows(rows, _SPARSE_CURVES_TO_CHOOSE_FROM)] - level) / scale
    fits: dict[tuple[int, int], tuple[float, LatentCurveModel]] = {}

    def bic(knots: int, rank: int) -> float:
        if (knots, rank) not in fits:
            model, deviance = _fit_splines(some, bsplines(along, knots, 3), rank)
            unknowns = (knots + 4) * (rank + 1) - rank * (rank - 1) / 2
            fits[knots, rank] = deviance + unknowns * np.log(len(some)), model
        return fits[knots, rank][0]

    def best_rank(knots: int) -> int:
        rank, most = 1, min(knots + 4, _MOST_LOADINGS)
        while not options.components and rank < most and bic(knots, rank + 1) < bic(knots, rank):
            rank += 1
        return min(options.components or rank, knots + 4)

    knots = _FIRST_KNOTS if options.knots is None else options.knots
    rank = best_rank(knots)
    if options.knots is None:
        knots = min((n for n in _SPARSE_KNOTS if n + 4 >= rank), key=lambda n: bic(n, rank))
        rank = best_rank(knots)
    chosen = ModelCandidate(counted(rank, "component"), knots, bic(knots, rank))
    model = fits[knots, rank][1]
    if len(curves) > len(some):
        more = (curves[sample_rows(rows, _SPARSE_CURVES_TO_LEARN_FROM)] - level) / scale
        model, _ = _fit_splines(more, bsplines(along, knots, 3), rank, model)
    path = [ModelCandidate(counted(r, "component"), n, fits[n, r][0]) for n, r in sorted(fits)]
    words = f"conditional expectation, on cubic splines with {counted(knots, 'knot')}"
    selection = ModelSelection(words, "BIC", "inner knots", tuple(path), chosen, {"knots": knots})
    return LatentCurveModel(
        level + scale * model.mean, scale * model.loadings, model.noise * scale**2
    ), selection


def _fit_splines(
    curves: np.ndarray, basis: np.ndarray, rank: int, start: LatentCurveModel | None = None
) -> tuple[LatentCurveModel, float]:
    size = basis.shape[1]
    pairs = (basis[:, :, None] * basis[:, None]).reshape(len(basis), -1)

    def refit(grams: np.ndarray, pulls: np.ndarray, model: LatentCurveModel) -> np.ndarray:
        rows = pulls.shape[1]
        gram = (grams.reshape(len(basis), -1).T @ pairs).reshape(rows, rows, size, size)
        gram = gram.transpose(0, 2, 1, 3).reshape(rows * size, -1)
        # A light penalty bridges the stretches in which no curve has a reading.
        gram += np.kron(np.eye(rows), 0.1 * model.noise * roughness(size) + 1e-8 * np.eye(size))
        return basis @ np.linalg.solve(gram, (pulls.T @ basis).ravel()).reshape(rows, size).T

    if start is None:
        counts, sums = (~np.isnan(curves)).sum(axis=0), np.nansum(curves, axis=0)
        start = LatentCurveModel(sums * 0, np.zeros((0, len(basis))), 1.0)
        mean = refit(counts[:, None, None], sums[:, None], start)[:, 0]
        variance = max(float(np.nanmean((curves - mean) ** 2)), _LEAST_NOISE)
        waves = np.cos(np.pi * np.outer(np.arange(rank), np.linspace(0, 1, len(basis))))
        start = LatentCurveModel(mean, waves * np.sqrt(variance / rank), variance / 5)
    return _run_em(curves, start, refit, 80, 2e-5)


def _run_em(
    curves: np.ndarray, model: LatentCurveModel, refit: _Refit, rounds: int, tolerance: float
) -> tuple[LatentCurveModel, float]:
    """Run EM until it gains under ``tolerance`` per reading. Also returns -2 log-likelihood."""
    known, readings = 1.0 - np.isnan(curves), np.nan_to_num(curves)
    counts, sums, squares = known.sum(axis=0), readings.sum(axis=0), np.vdot(readings, readings)
    total, rank, deviance = counts.sum(), len(model.loadings), np.inf
    for _ in range(rounds):
        precision, pull = model._evidence(known, readings)
        pull -= known @ (model.loadings * model.mean / model.noise).T
        doubt = np.linalg.inv(precision)
        scores = np.einsum("ijk,ik->ij", doubt, pull)
        apart = squares - 2 * sums @ model.mean + counts @ model.mean**2
        earlier, deviance = deviance, apart / model.noise - np.vdot(scores, pull)
        deviance += total * np.log(model.noise) + np.linalg.slogdet(precision)[1].sum()
        if abs(earlier - deviance) < tolerance * total:
            break
        terms = np.column_stack([np.ones(len(scores)), scores])
        moments = terms[:, :, None] * terms[:, None]
        moments[:, 1:, 1:] += doubt
        grams = (known.T @ moments.reshape(len(terms), -1)).reshape(-1, rank + 1, rank + 1)
        pulls = readings.T @ terms
        new = refit(grams, pulls, model)
        left = squares - 2 * np.vdot(new, pulls) + np.einsum("pi,pij,pj->", new, grams, new)
        # Giving the scores mean zero and unit spread again makes EM many times faster.
        centre = scores.mean(axis=0)
        spread = moments[:, 1:, 1:].mean(axis=0) - np.outer(centre, centre)
        loadings = np.linalg.cholesky(spread).T @ new[:, 1:].T
        loadings = np.linalg.eigh(loadings @ loadings.T)[1][:, ::-1].T @ loadings
        model = replace(
            model,
            mean=new[:, 0] + new[:, 1:] @ centre,
            loadings=loadings,
            noise=max(float(left / total), _LEAST_NOISE),
        )
    return model, float(deviance)


def components_from_latent(model: LatentCurveModel, spacing: float) -> Components:
    """The eigenfunctions of the model's covariance, without its noise."""
    _, lengths, directions = np.linalg.svd(model.loadings, full_matrices=False)
    signs = np.sign(directions[np.arange(len(lengths)), np.abs(directions).argmax(axis=1)])
    functions, variances = directions * signs[:, None] / np.sqrt(spacing), lengths**2 * spacing
    return Components(model.mean, functions, spacing, variances, variances.sum(), lengths * 0)
