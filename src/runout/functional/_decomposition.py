"""FPCA of one sensor's curves by any of the methods, and joint FPCA of several sensors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from runout.data.examples import sample_rows
from runout.data.parallel import parallel_map, slices
from runout.data.tags import saved
from runout.data.traces import Traces
from runout.functional._basis_fit import BASES, basis_fpca, fit_basis
from runout.functional._common_grid import CommonGrid, learn_grid
from runout.functional._components import Components, direct_fpca
from runout.functional._latent import (
    LatentCurveModel,
    components_from_latent,
    fit_partial,
    fit_sparse,
    latent_from_components,
)
from runout.functional._ragged import take_units, unit_blocks
from runout.functional._selection import FPCAOptions, ModelCandidate, ModelSelection

_MOST_KEPT = 10
_LEAST_SHARE_KEPT = 1e-3
_MOST_SMOOTHED_AWAY = 0.2  # of the variance
_CELLS_TO_LEARN_FROM = 25_000_000
_CURVES_FOR_THE_GRID = 1000
_ROWS_PER_BLOCK = 512


@saved("functional.decomposition")
@dataclass(frozen=True)
class CurveDecomposition:
    """One sensor's FPCA. ``components`` may hold more than the ``count`` that are reported."""

    grid: CommonGrid
    components: Components
    count: int
    centre: np.ndarray  # scores = (curve - centre) @ weights
    weights: np.ndarray
    latent: LatentCurveModel
    curves: int  # how many it learned from

    @property
    def shares(self) -> np.ndarray:
        """The share of the variance that each reported component explains."""
        return self.components.variances[: self.count] / (self.components.total_variance or 1.0)

    @property
    def variation(self) -> float:
        """The standard deviation of the curves round their mean, over the whole axis."""
        return float(np.sqrt(self.components.total_variance / self.grid.size / self.grid.spacing))

    def place(self, traces: Traces, rows: np.ndarray) -> np.ndarray:
        """The units ``rows`` of this sensor's traces, on the grid."""
        part = take_units(traces, rows)
        return self.grid.place(part, part.values[0])

    def scores(self, observed: np.ndarray) -> np.ndarray:
        """On every component, for curves on the grid. One with no reading there has NaN."""
        scores = (observed - self.centre) @ self.weights
        if len(rows := np.flatnonzero(np.isnan(scores[:, 0]) | self.grid.sparse)):
            complete = self.latent.expected if self.grid.sparse else self.latent.completed
            scores[rows] = (complete(observed[rows]) - self.centre) @ self.weights
            scores[rows[np.isnan(observed[rows]).all(axis=1)]] = np.nan
        return scores

    def fitted(self, scores: np.ndarray) -> np.ndarray:
        """The curves reconstructed from the reported components."""
        functions = self.components.functions[: self.count]
        return self.components.mean + scores[..., : self.count] @ functions


def decompose_curves(
    traces: Traces, sensor: str, rows: np.ndarray, options: FPCAOptions
) -> tuple[CurveDecomposition, ModelSelection]:
    """Learn from the units ``rows``, each of which has two readings or more of the sensor."""
    grid, curves = _training_curves(traces.only([sensor]), rows, options)
    return decompose_gridded(grid, curves, options)


def decompose_and_score(
    traces: Traces, sensor: str, rows: np.ndarray, options: FPCAOptions
) -> tuple[CurveDecomposition, np.ndarray]:
    """As ``decompose_curves``, with the scores of every unit: NaN outside ``rows``."""
    traces = traces.only([sensor])
    grid, curves = _training_curves(traces, rows, options)
    fit, _ = decompose_gridded(grid, curves, options)
    scores = np.full((len(traces), fit.weights.shape[1]), np.nan)

    def score(some: slice) -> None:
        if len(curves) == len(rows):  # they are all on the grid already
            scores[rows[some]] = fit.scores(curves[some])
        else:
            scores[rows[some]] = fit.scores(fit.place(traces, rows[some]))

    parallel_map(score, slices(len(rows), _ROWS_PER_BLOCK))
    return fit, scores


def _has_gaps(curves: np.ndarray) -> np.ndarray:
    """Which rows have NaN. A product finds them much faster than a test of each cell."""
    return np.isnan(curves @ np.ones(curves.shape[1]))


def _training_curves(
    traces: Traces, rows: np.ndarray, options: FPCAOptions
) -> tuple[CommonGrid, np.ndarray]:
    """The grid, and the units ``rows`` on it; a sample of them if they are very many."""
    some = take_units(traces, sample_rows(rows, _CURVES_FOR_THE_GRID))
    sparse = None if options.method is None else options.method == "sparse"
    grid = learn_grid(some, some.values[0], sparse)
    rows = sample_rows(rows, _CELLS_TO_LEARN_FROM // grid.size)
    curves = np.empty((len(rows), grid.size))

    def place(units: slice) -> None:
        part, first = take_units(traces, units), np.searchsorted(rows, units.start)
        own = rows[first : np.searchsorted(rows, units.stop)] - units.start
        part = take_units(part, own)
        curves[first : first + len(own)] = grid.place(part, part.values[0])

    parallel_map(place, unit_blocks(traces))
    return grid, curves


def decompose_gridded(
    grid: CommonGrid, curves: np.ndarray, options: FPCAOptions
) -> tuple[CurveDecomposition, ModelSelection]:
    """As ``decompose_curves``, for curves that lie on the grid. It overwrites their NaN."""
    holed = np.flatnonzero(_has_gaps(curves))
    if len(absent := holed[np.isnan(curves).all(axis=1)[holed]] if len(holed) else holed):
        curves = np.delete(curves, absent, axis=0)
    latent, selection, weights = None, None, None
    if grid.sparse:
        latent, selection = fit_sparse(curves, grid.along, options)
        components = components_from_latent(latent, grid.spacing)
    else:
        if len(holed) > len(absent):
            latent = partial = fit_partial(curves)
            parallel_map(
                lambda rows: np.copyto(curves[rows], partial.completed(curves[rows])),
                slices(len(curves), _ROWS_PER_BLOCK),
            )
        count = options.components and min(options.components, max(len(curves) - 1, 1))
        if options.method in BASES:
            basis, selection = fit_basis(curves, grid.along, options, grid.anchors)
            components, weights = basis_fpca(curves, basis, count, np.full(grid.size, grid.spacing))
        else:
            components = _direct(curves, count, grid.spacing, options.penalty)
    shares = components.variances / (components.total_variance or 1.0)
    count = len(shares) if options.components else _reported_count(shares)
    decomposition = CurveDecomposition(
        grid=grid,
        components=components,
        count=count,
        centre=components.mean if weights is None else curves.mean(axis=0),
        weights=components.functions.T * grid.spacing if weights is None else weights,
        latent=latent or latent_from_components(components, curves),
        curves=len(curves),
    )
    return decomposition, selection or _direct_selection(shares, count)


def _direct(
    curves: np.ndarray, count: int | None, spacing: float, penalty: float | None
) -> Components:
    """Direct FPCA, smoothed unless the curves differ in sharp steps, which GCV takes for noise."""
    smoothed = direct_fpca(curves, count, spacing=spacing, smoothing=penalty)
    kept, total = smoothed.variances.sum(), smoothed.total_variance
    if penalty is not None or kept >= (1 - _MOST_SMOOTHED_AWAY) * total:
        return smoothed
    plain = direct_fpca(curves, len(smoothed.variances), spacing=spacing, smoothing=0)
    lost = plain.variances.sum() - kept
    return plain if lost > max(_MOST_SMOOTHED_AWAY * total, kept / 2) else smoothed


def _reported_count(shares: np.ndarray) -> int:
    return int(np.clip((shares >= _LEAST_SHARE_KEPT).sum(), 1, _MOST_KEPT))


def _direct_selection(shares: np.ndarray, count: int) -> ModelSelection:
    left = 100 * np.maximum(1 - np.cumsum(np.r_[0, shares]), 0)
    path = tuple(ModelCandidate("direct", k, float(share)) for k, share in enumerate(left))
    return ModelSelection("direct FPCA", "% unexplained", "components", path, path[count], {})


@saved("functional.joint_components")
@dataclass(frozen=True)
class JointComponents:
    """Components of several sensors at once: a PCA of their scores, each sensor counting alike."""

    scales: np.ndarray  # per sensor, the root of its total variance
    loadings: tuple[np.ndarray, ...]  # per sensor, joint components x its own
    variances: np.ndarray

    @property
    def shares(self) -> np.ndarray:
        return self.variances / len(self.scales)

    def shares_of(self, sensor: int) -> np.ndarray:
        """The share of one sensor's variance that each joint component explains."""
        return self.variances * (self.loadings[sensor] ** 2).sum(axis=1)

    def scores(self, each: Sequence[np.ndarray]) -> np.ndarray:
        """From each sensor's scores. A sensor that a unit lacks counts as its mean curve."""
        joint = _side_by_side(each, self.scales) @ np.hstack(self.loadings).T
        joint[np.all([np.isnan(scores[:, 0]) for scores in each], axis=0)] = np.nan
        return joint

    def functions_of(self, sensor: int, components: Components) -> np.ndarray:
        """What a joint score of one adds to this sensor's curve: components x points."""
        return self.scales[sensor] * self.loadings[sensor] @ components.functions


def fit_joint_components(
    sensors: Sequence[Components], each: Sequence[np.ndarray], count: int | None = None
) -> JointComponents:
    """Fit the joint PCA. ``each`` holds the training units' scores on every sensor."""
    scales = np.sqrt([components.total_variance for components in sensors])
    scores = _side_by_side(each, scales)
    units = max(int(scores.any(axis=1).sum()) - 1, 1)
    variances, vectors = (part[..., ::-1] for part in np.linalg.eigh(scores.T @ scores / units))
    count = min(count or _reported_count(variances / len(scales)), units, len(variances))
    vectors = vectors[:, :count]
    vectors = vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(count)])
    edges = np.cumsum([part.shape[1] for part in each])[:-1]
    return JointComponents(
        scales, tuple(np.split(vectors.T, edges, axis=1)), np.maximum(variances[:count], 0)
    )


def _side_by_side(each: Sequence[np.ndarray], scales: np.ndarray) -> np.ndarray:
    return np.nan_to_num(np.hstack([part / s for part, s in zip(each, scales, strict=True)]))
