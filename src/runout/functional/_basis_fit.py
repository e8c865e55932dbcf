"""Least squares in a basis, chosen for all curves together, and FPCA on the coefficients.

The curves share their points, so a fit is one small eigenproblem and one matrix product, and that
eigenproblem evaluates every penalty at once.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from runout.data.examples import sample_rows
from runout.data.formatting import counted, number
from runout.functional._bases import bsplines, fourier, roughness, strongest_wavelets
from runout.functional._components import Components, direct_fpca
from runout.functional._projection import Basis
from runout.functional._selection import FPCAOptions, ModelCandidate, ModelSelection

BASES = ("bspline", "pspline", "fourier", "wavelet")
_SIZES = (0, 1, 2, 3, 4, 6, 8, 11, 15, 20, 27, 36, 48, 64, 90, 128)
_PSPLINE_KNOTS = (10, 20, 40, 80)
_PENALTIES = np.geomspace(1e-4, 1e6, 31)
_CURVES_TO_CHOOSE_FROM = 1000
_CELLS_TO_CHOOSE_FROM = 500_000
_CURVES_FOR_CRITERION = 32
_PATIENCE = 4  # larger bases tried after the best of a family
_DEGREES = {0: "step", 1: "linear", 2: "quadratic", 3: "cubic"}


@dataclass(frozen=True)
class _CandidateBasis:
    family: str
    knots: int
    degree: int | None
    matrix: np.ndarray  # points x functions


class _Solver:
    """A basis in the coordinates that make both its Gram matrix and its penalty diagonal."""

    def __init__(self, matrix: np.ndarray, *, penalised: bool) -> None:
        gram, size = matrix.T @ matrix, matrix.shape[1]
        squares, vectors = np.linalg.eigh(gram + roughness(size) if penalised else gram)
        kept = squares > 1e-11 * squares[-1]
        self.turn, self.shares = vectors[:, kept] / np.sqrt(squares[kept]), np.ones(kept.sum())
        if penalised:
            shares, vectors = np.linalg.eigh(self.turn.T @ gram @ self.turn)
            self.turn, self.shares = self.turn @ vectors[:, shares > 1e-11], shares[shares > 1e-11]
        self.turned = matrix @ self.turn

    def gains(self, penalties: np.ndarray) -> np.ndarray:
        """Penalties x coordinates."""
        return 1 / (self.shares + penalties[:, None] * np.maximum(1 - self.shares, 0))

    def mixer(self, penalty: float) -> np.ndarray:
        """The inverse of the penalised Gram matrix."""
        return (self.turn * self.gains(np.array([penalty]))) @ self.turn.T

    def projector(self, penalty: float) -> np.ndarray:
        return (self.turned * self.gains(np.array([penalty]))) @ self.turn.T


def fit_basis(
    curves: np.ndarray, along: np.ndarray, options: FPCAOptions, anchors: np.ndarray | None = None
) -> tuple[Basis, ModelSelection]:
    """Fit a basis, choosing the options that are None. Only columns ``anchors`` are readings."""
    fitted = slice(None) if anchors is None or len(anchors) == len(along) else anchors
    is_penalised = options.method == "pspline"
    penalties = np.array([options.penalty or 0.0])
    if is_penalised and options.penalty is None:
        penalties = _PENALTIES
    most = max(min(_CURVES_TO_CHOOSE_FROM, _CELLS_TO_CHOOSE_FROM // len(along)), 1)
    if is_fully_specified(options):
        curves = criterion_sample(curves)
    sample = curves if len(curves) <= most else curves[sample_rows(np.arange(len(curves)), most)]
    # Every basis holds a constant, and without it the sums of squares keep their digits.
    sample = sample - sample.mean(axis=1, keepdims=True)
    readings = sample[:, fitted]
    total = float(np.vdot(readings, readings))

    path: list[ModelCandidate] = []
    best: tuple[ModelCandidate, _CandidateBasis, _Solver, float] | None = None
    for family in _families(sample, along, readings.shape[1], options):
        lowest, since = np.inf, 0
        for design in family:
            solver = _Solver(design.matrix[fitted], penalised=is_penalised)
            gains, energy = solver.gains(penalties), ((readings @ solver.turned) ** 2).sum(axis=0)
            squares = total - (gains * (2 - gains * solver.shares)) @ energy
            freedom = gains @ solver.shares
            scores = _scores(
                np.maximum(squares, 1e-12 * total + 1e-300), freedom, readings, options
            )
            sizes = np.log10(penalties) if len(penalties) > 1 else [design.knots]
            tried = [
                ModelCandidate(design.family, *map(float, t))
                for t in zip(sizes, scores, strict=True)
            ]
            path += tried
            if best is None or scores.min() < best[0].score:
                best = tried[scores.argmin()], design, solver, float(penalties[scores.argmin()])
            lowest, since = min(lowest, scores.min()), 0 if scores.min() < lowest else since + 1
            # Few functions may all miss a narrow feature alike, so a poor fit goes on trying.
            if since >= _PATIENCE and design.knots > 40:
                break
    assert best is not None
    chosen, design, solver, penalty = best
    projector = np.zeros(design.matrix.shape)
    projector[fitted] = solver.projector(penalty)
    selection = _selection(design, penalty, options, tuple(path), chosen)
    is_banded = options.method in ("bspline", "pspline") and isinstance(fitted, slice)
    mixer = solver.mixer(penalty) if is_banded else None
    return Basis(np.ascontiguousarray(design.matrix.T), projector, mixer), selection


def criterion_sample(curves: np.ndarray) -> np.ndarray:
    """A few curves on which to report the criterion, when no option has to be chosen."""
    return curves[:: (len(curves) - 1) // _CURVES_FOR_CRITERION + 1]


def is_fully_specified(options: FPCAOptions) -> bool:
    """Whether the options fix the basis. For wavelets it always depends on the curves."""
    needed = {"bspline": options.degree, "pspline": options.penalty, "fourier": 0}
    return options.knots is not None and needed.get(str(options.method)) is not None


def _scores(
    squares: np.ndarray, freedom: np.ndarray, readings: np.ndarray, options: FPCAOptions
) -> np.ndarray:
    """The criterion of the average curve, each curve having coefficients of its own."""
    points, variance = readings.shape[1], squares / readings.size
    if options.criterion == "gcv":
        scores = variance / np.maximum(1 - freedom / points, 1e-9) ** 2
    else:
        scores = points * np.log(variance) + freedom * np.log(points)
    # Both criteria favour interpolating every point, so the degrees of freedom are limited.
    allowed = (freedom <= 0.6 * points) | (freedom == freedom.min())
    return np.where(allowed, scores, np.inf)


def _families(
    curves: np.ndarray, along: np.ndarray, points: int, options: FPCAOptions
) -> Iterator[Iterator[_CandidateBasis]]:
    """The bases to try, in families of rising size. Each is built only when it is reached."""

    def sizes(usual: tuple[int, ...], most: float) -> list[int]:
        given = [] if options.knots is None else [options.knots]
        return given or [size for size in usual if size <= most] or [usual[0]]

    degree = 3 if options.degree is None else options.degree
    if options.method == "fourier":
        period = options.period or along[-1] - along[0]
        pairs = sizes(_SIZES[1:], 0.3 * points - 0.5)
        yield (_CandidateBasis("Fourier", n, None, fourier(along, n, period)) for n in pairs)
    elif options.method == "pspline":
        yield (
            _CandidateBasis(
                counted(n, "knot"), n, degree, bsplines(along, n, degree, clamped=False)
            )
            for n in sizes(_PSPLINE_KNOTS, points)
        )
    elif options.method == "wavelet":
        counts = sizes((*_SIZES[1:], 180, 256), 0.6 * points - 1)
        for degree in (0, 1, 3) if options.degree is None else (options.degree,):
            name = f"Daubechies {degree + 1}" if degree else "Haar"
            matrix = strongest_wavelets(curves, degree, max(counts) + 1)
            yield (_CandidateBasis(name, n, degree, matrix[:, : n + 1]) for n in counts)
    else:
        usual = [degree for degree in (1, 2, 3) if degree + 1 <= max(0.6 * points, 2)]
        for degree in usual if options.degree is None else (options.degree,):
            name = _DEGREES.get(degree, f"degree {degree}")
            counts = sizes(_SIZES, 0.6 * points - degree - 1)
            yield (_CandidateBasis(name, n, degree, bsplines(along, n, degree)) for n in counts)


def _selection(
    design: _CandidateBasis,
    penalty: float,
    options: FPCAOptions,
    path: tuple[ModelCandidate, ...],
    chosen: ModelCandidate,
) -> ModelSelection:
    settings: dict[str, float] = {"knots": design.knots}
    if design.degree is not None:
        settings["degree"] = design.degree
    knots, label = counted(design.knots, "knot"), "inner knots"
    if options.method == "fourier":
        words, label = f"Fourier series of {counted(design.knots, 'pair')}", "sine and cosine pairs"
    elif options.method == "wavelet":
        words, label = counted(design.knots, f"{design.family} wavelet"), "wavelets kept"
    elif options.method == "pspline":
        words = f"P-splines of degree {design.degree} with {knots} and penalty {number(penalty, 2)}"
        label = "log10 of the penalty" if options.penalty is None else label
        settings["penalty"] = penalty
    else:
        words = f"{design.family} B-splines with {knots}"
    return ModelSelection(words, options.criterion.upper(), label, path, chosen, settings)


def basis_fpca(
    curves: np.ndarray, basis: Basis, count: int | None, weights: np.ndarray
) -> tuple[Components, np.ndarray]:
    """The components of the fitted curves, and the matrix that turns centred curves to scores.

    An integral is a sum times ``weights``, one per point.
    """
    squares, vectors = np.linalg.eigh((basis.functions * weights) @ basis.functions.T)
    kept = squares > 1e-11 * squares[-1]
    # In these coordinates the basis is orthonormal, so plain PCA is functional PCA.
    to_coordinates = basis.projector @ (vectors[:, kept] * np.sqrt(squares[kept]))
    orthonormal = (vectors[:, kept] / np.sqrt(squares[kept])).T @ basis.functions
    plain = direct_fpca(curves @ to_coordinates, count, smoothing=0)
    functions = plain.functions @ orthonormal
    signs = np.sign(functions[np.arange(len(functions)), np.abs(functions).argmax(axis=1)])
    components = replace(
        plain,
        mean=plain.mean @ orthonormal,
        functions=functions * signs[:, None],
        spacing=float(np.median(weights)),
    )
    return components, to_coordinates @ plain.functions.T * signs
