"""Direct functional PCA, which smooths the eigenfunctions instead of each curve."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from runout.data.parallel import parallel_map, single_threaded_blas, slices, thread_count
from runout.data.tags import saved
from runout.functional._smooth import smooth

MOST_AUTOMATIC = 20
_LEAST_SHARE = 1e-4
_SPARE_DIRECTIONS = 10
_LARGEST_EXACT = 400  # grid points or curves, whichever is fewer
_CELLS_PER_BLOCK = 2**17  # stays in cache while it is centred and multiplied


@saved("functional.components")
@dataclass(frozen=True)
class Components:
    """Curve = mean + sum of score x eigenfunction, on a regular grid.

    An integral is a sum times ``spacing``, and the eigenfunctions are orthonormal under it.
    """

    mean: NDArray[np.float64]
    functions: NDArray[np.float64]  # components x grid points
    spacing: float
    variances: NDArray[np.float64]  # of the training scores
    total_variance: float
    strengths: NDArray[np.float64]  # the roughness penalty of each eigenfunction

    def scores(self, curves: np.ndarray) -> NDArray[np.float64]:
        """The integral of each centred curve times each eigenfunction."""
        return _centred_product(curves, self.mean, self.functions.T * self.spacing)

    def reconstruct(self, scores: np.ndarray) -> NDArray[np.float64]:
        """The curves that have these scores."""
        return self.mean + scores @ self.functions


def direct_fpca(
    curves: np.ndarray,
    count: int | None = None,
    *,
    spacing: float = 1.0,
    smoothing: float | None = None,
) -> Components:
    """Fit ``count`` components to complete curves on one grid.

    Without a count, those above the noise are kept. Without ``smoothing``, each eigenfunction's
    penalty is chosen by GCV; zero gives plain PCA.
    """
    n, points = curves.shape
    mean = curves.mean(axis=0, dtype=np.float64)
    wanted = min(count or MOST_AUTOMATIC, n, points)
    leading, total = _leading_rows(curves, mean, wanted + _SPARE_DIRECTIONS, exact=smoothing == 0)
    if count is None:
        wanted = min(wanted, _count_above_noise((leading**2).sum(axis=1), total, n, points))

    functions, strengths = np.zeros((wanted, points)), np.zeros(wanted)
    rest = leading
    for k in range(wanted):
        raw = np.linalg.eigh(rest @ rest.T)[1][:, -1] @ rest
        smoothed, strengths[k] = smooth(raw, smoothing)
        functions[k] = _orthonormal(smoothed, functions[:k])
        # Deflating by the raw direction too keeps its noise from coming back as a component.
        for direction in (functions[k], _orthonormal(raw, functions[:k])):
            rest = rest - np.outer(rest @ direction, direction)
    explained = ((leading @ functions.T) ** 2).sum(axis=0)
    order = np.argsort(-explained, kind="stable")
    per_curve = spacing / max(n - 1, 1)
    return Components(
        mean=mean,
        functions=functions[order] / np.sqrt(spacing),
        spacing=spacing,
        variances=explained[order] * per_curve,
        total_variance=total * per_curve,
        strengths=strengths[order],
    )


def _blocks(curves: np.ndarray) -> list[slice]:
    return slices(len(curves), max(_CELLS_PER_BLOCK // curves.shape[1], 64))


def _centred_product(curves: np.ndarray, mean: np.ndarray, right: np.ndarray) -> np.ndarray:
    product = np.empty((len(curves), right.shape[1]))
    for rows in _blocks(curves):
        product[rows] = (curves[rows] - mean) @ right
    return product


def _leading_rows(
    curves: np.ndarray, mean: np.ndarray, rank: int, *, exact: bool
) -> tuple[np.ndarray, float]:
    """The leading right singular vectors times their values, and the total sum of squares."""
    n, points = curves.shape
    if not exact and min(n, points) > max(_LARGEST_EXACT, 4 * rank):
        return _sketched_rows(curves, mean, rank)
    if n < points:
        centred = curves - mean
        gram = centred @ centred.T
        return np.linalg.eigh(gram)[1][:, : -rank - 1 : -1].T @ centred, float(gram.trace())
    scatter = np.zeros((points, points))
    for rows in _blocks(curves):
        centred = curves[rows] - mean
        scatter += centred.T @ centred
    squares, vectors = np.linalg.eigh(scatter)
    scaled = vectors * np.sqrt(np.maximum(squares, 0))
    return scaled[:, : -rank - 1 : -1].T, float(scatter.trace())


def _sketched_rows(curves: np.ndarray, mean: np.ndarray, rank: int) -> tuple[np.ndarray, float]:
    """As ``_leading_rows``, by subspace iteration: three passes over the curves."""
    basis = np.random.default_rng(0).standard_normal((curves.shape[1], rank))
    # The cuts do not depend on the number of threads, so neither does the result.
    shares = [curves[rows] for rows in slices(len(curves), max(len(curves) // 16 + 1, 1024))]
    for _ in range(3):
        basis = np.linalg.qr(basis)[0]
        # Our threads and those of the linear algebra library would block each other.
        with single_threaded_blas() if min(len(shares), thread_count()) > 1 else nullcontext():
            parts = parallel_map(partial(_scatter_product, mean=mean, basis=basis), shares)
        image, total = np.sum([part for part, _ in parts], axis=0), sum(t for _, t in parts)
        probed, basis = basis, image
    # The Nystrom step turns the last image into singular vectors without another pass.
    squares, vectors = np.linalg.eigh(probed.T @ image)
    kept = squares > 1e-14 * squares[-1]
    root = image @ (vectors * kept / np.sqrt(np.where(kept, squares, 1.0)))
    directions, lengths, _ = np.linalg.svd(root, full_matrices=False)
    return (directions * lengths).T, total


def _scatter_product(
    curves: np.ndarray, mean: np.ndarray, basis: np.ndarray
) -> tuple[np.ndarray, float]:
    """The scatter matrix times the basis, and its trace."""
    image, total = np.zeros_like(basis), 0.0
    for rows in _blocks(curves):
        centred = curves[rows] - mean
        image += centred.T @ (centred @ basis)
        total += float(np.vdot(centred, centred))
    return image, total


def _count_above_noise(squares: np.ndarray, total: float, n: int, points: int) -> int:
    """Count components until one is no larger than white noise would give by chance."""
    for k, square in enumerate(squares):
        rows, columns = n - 1 - k, points - k
        if min(rows, columns) < 1 or square <= _LEAST_SHARE * total:
            return max(k, 1)
        noise = (total - squares[:k].sum()) / (rows * columns)
        # The Marchenko-Pastur edge, plus about three Tracy-Widom deviations.
        edge = np.sqrt(rows) + np.sqrt(columns)
        if square < noise * (edge**2 + 3 * edge * (rows**-0.5 + columns**-0.5) ** (1 / 3)):
            return max(k, 1)
    return len(squares)


def _orthonormal(vector: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """``vector`` made orthogonal to ``earlier`` and of unit length, with a positive peak."""
    new = vector - (earlier @ vector) @ earlier
    if new @ new <= 1e-16 * (vector @ vector):
        # The data has no direction left, so any unused one completes the set.
        new = np.zeros_like(vector)
        new[(earlier**2).sum(axis=0).argmin()] = 1.0
    new = new - (earlier @ new) @ earlier
    return new / np.copysign(np.sqrt(new @ new), new[np.abs(new).argmax()])
