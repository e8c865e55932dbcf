"""scikit-learn-style classes over the functions of this package."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, clone
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_array, check_is_fitted

from runout.data.parallel import single_threaded_blas
from runout.data.traces import Traces
from runout.functional._basis_fit import (
    BASES,
    basis_fpca,
    criterion_sample,
    fit_basis,
    is_fully_specified,
)
from runout.functional._common_grid import sparse_grid
from runout.functional._components import Components, direct_fpca
from runout.functional._grid import to_grid
from runout.functional._latent import components_from_latent, fit_partial, fit_sparse
from runout.functional._ragged import from_matrix
from runout.functional._selection import FPCAOptions
from runout.functional._transformers import CurveTransformer

_COUNT = [Interval(Integral, 1, None, closed="left"), None]
_WHOLE = [Interval(Integral, 0, None, closed="left"), None]


class _FPCA(ClassNamePrefixFeaturesOutMixin, CurveTransformer):
    def _keep(self, fitted: Components) -> Self:
        self.state_ = fitted
        self.mean_, self.components_ = fitted.mean, fitted.functions
        self.n_components_ = self._n_features_out = len(fitted.functions)
        self.explained_variance_ = fitted.variances
        self.explained_variance_ratio_ = fitted.variances / (fitted.total_variance or 1.0)
        return self

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The curves, on ``grid_``, that have these scores."""
        check_is_fitted(self)
        return self.state_.reconstruct(check_array(X))


class DirectFPCA(_FPCA):
    """Functional PCA that smooths the eigenfunctions, not the curves.

    ``X`` has a row per curve. Missing readings are interpolated along their curve.

    Parameters
    ----------
    n_components : int, optional
        By default, the components that stand above the noise (at most 20).
    smoothing : float, optional
        The roughness penalty. By default GCV chooses one per component; 0 gives plain PCA.
    grid : array of shape (n_points,), optional
        Where the columns lie, rising; by default 0, 1, 2 and so on. Curves on an uneven grid are
        resampled to an even one of the same size.

    Attributes
    ----------
    grid_, mean_ : array of shape (n_points,)
    components_ : array of shape (n_components, n_points)
        The eigenfunctions, orthonormal under integration over ``grid_``.
    explained_variance_, explained_variance_ratio_, smoothing_ : array of shape (n_components,)

    Examples
    --------
    >>> curves = np.outer([1, 2, 3, 4], np.sin(np.linspace(0, 3, 50)))
    >>> fpca = DirectFPCA(1).fit(curves)
    >>> fpca.transform(curves).shape, fpca.explained_variance_ratio_.round(2).tolist()
    ((4, 1), [1.0])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_components": _COUNT,
        "smoothing": [Interval(Real, 0, None, closed="left"), None],
        "grid": ["array-like", None],
    }

    def __init__(
        self, n_components: int | None = None, *, smoothing: float | None = None, grid: Any = None
    ) -> None:
        self.n_components = n_components
        self.smoothing = smoothing
        self.grid = grid

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the mean and the eigenfunctions."""
        self._validate_params()
        curves = self._regular(X, reset=True)
        if self.n_components is not None and self.n_components > min(curves.shape):
            raise ValueError(
                f"n_components={self.n_components} exceeds n_samples={curves.shape[0]} "
                f"or n_features={curves.shape[1]}."
            )
        spacing = float(self.grid_[1] - self.grid_[0]) if len(self.grid_) > 1 else 1.0
        fitted = direct_fpca(curves, self.n_components, spacing=spacing, smoothing=self.smoothing)
        self.smoothing_ = fitted.strengths
        return self._keep(fitted)

    def transform(self, X: Any) -> np.ndarray:
        """The scores of curves: curves x components."""
        check_is_fitted(self)
        return self.state_.scores(self._regular(X, reset=False))

    def _regular(self, X: Any, *, reset: bool) -> np.ndarray:
        curves, given = self._curves(
            X, reset=reset, dtype=[np.float64, np.float32], ensure_all_finite=False
        )
        n, points = curves.shape
        if reset:
            self.grid_ = np.linspace(given[0], given[-1], points)
        is_even = np.allclose(given, self.grid_, rtol=0, atol=1e-9 * np.ptp(given))
        if _is_complete(curves) and is_even:
            return curves
        return to_grid(np.tile(given, n), curves.ravel(), np.arange(n + 1) * points, points)


def _is_complete(curves: np.ndarray) -> bool:
    """Whether no reading is missing. Infinity and curves without any reading are refused."""
    # One product finds NaN and infinity alike, far faster than looking at each cell.
    with np.errstate(invalid="ignore"):
        if np.isfinite(curves @ np.ones(curves.shape[1], curves.dtype)).all():
            return True
    if np.isinf(curves).any():
        raise ValueError("X contains infinity.")
    if len(empty := np.flatnonzero(np.isnan(curves).all(axis=1))):
        raise ValueError(f"Curve {empty[0]} has no readings: every value is NaN.")
    return False


def _trapezoids(grid: np.ndarray) -> np.ndarray:
    """The weights that turn a sum over the grid into an integral."""
    gaps = np.diff(grid, prepend=grid[0], append=grid[-1])
    return (gaps[1:] + gaps[:-1]) / 2


class BasisFit(ClassNamePrefixFeaturesOutMixin, CurveTransformer):
    """Curves to their coefficients in a basis that suits them all.

    ``X`` has a row per curve, with NaN for missing readings. Whatever is None is chosen.

    Parameters
    ----------
    basis : {"bspline", "pspline", "fourier", "wavelet"}
    knots : int, optional
        Inner knots of a spline, sine and cosine pairs, or wavelets kept.
    degree : int, optional
        Of the spline, or of the polynomials that the Daubechies wavelets reproduce (0 is Haar).
    penalty : float, optional
        On the squared second differences of P-spline coefficients.
    criterion : {"bic", "gcv"}
    period : float, optional
        Of the Fourier series; by default the span of the grid.
    grid : array of shape (n_points,), optional
        Where the columns lie, rising and not necessarily evenly.

    Attributes
    ----------
    basis_ : array of shape (n_functions, n_points)
    selection_ : Selection
        The ``path`` of the bases that were tried, and the ``settings`` of the best.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "basis": [StrOptions(set(BASES))],
        "knots": _WHOLE,
        "degree": [Interval(Integral, 0, 9, closed="both"), None],
        "penalty": [Interval(Real, 0, None, closed="left"), None],
        "criterion": [StrOptions({"bic", "gcv"})],
        "period": [Interval(Real, 0, None, closed="neither"), None],
        "grid": ["array-like", None],
    }

    def __init__(
        self,
        basis: str = "bspline",
        *,
        knots: int | None = None,
        degree: int | None = None,
        penalty: float | None = None,
        criterion: str = "bic",
        period: float | None = None,
        grid: Any = None,
    ) -> None:
        self.basis, self.knots, self.degree, self.penalty = basis, knots, degree, penalty
        self.criterion, self.period, self.grid = criterion, period, grid

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the basis."""
        self._fit(*self._given(X))
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """As ``fit`` and then ``transform``, with one check of the curves for both."""
        curves, options = self._given(X)
        # A hole shows in the coefficients, which saves a pass over the curves to look for one.
        if is_fully_specified(options) and np.isfinite(few := criterion_sample(curves)).all():
            self._fit(few, options)
            coefficients = self.state_.coefficients(curves)
            if np.isfinite(coefficients[:, 0]).all():
                return coefficients
        curves = self._fit(curves, options)
        return self.state_.coefficients(curves)

    def _given(self, X: Any) -> tuple[np.ndarray, FPCAOptions]:
        self._validate_params()
        curves, self.grid_ = self._curves(
            X, reset=True, ensure_all_finite=False, ensure_min_features=2
        )
        settings = {n: getattr(self, n) for n in self._parameter_constraints if n != "grid"}
        return curves, FPCAOptions(method=settings.pop("basis"), **settings)

    def _fit(self, curves: np.ndarray, options: FPCAOptions) -> np.ndarray:
        self.latent_ = None if _is_complete(curves) else fit_partial(curves)
        curves = self.latent_.completed(curves) if self.latent_ else curves
        with single_threaded_blas():  # the products are too small to share
            self.state_, self.selection_ = fit_basis(curves, self.grid_, options)
        self.basis_, self._n_features_out = self.state_.functions, len(self.state_.functions)
        return curves

    def transform(self, X: Any) -> np.ndarray:
        """The coefficients of curves: curves x functions."""
        check_is_fitted(self)
        curves = self._curves(X, reset=False, ensure_all_finite=False)[0]
        coefficients = self.state_.coefficients(curves)
        is_whole = np.isfinite(coefficients[:, 0]).all()
        return coefficients if is_whole else self.state_.coefficients(self._fill_gaps(curves))

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The fitted curves that have these coefficients."""
        check_is_fitted(self)
        return check_array(X) @ self.basis_

    def _fill_gaps(self, curves: np.ndarray) -> np.ndarray:
        """Fill gaps with their expected values, or interpolate if training had no gaps."""
        if _is_complete(curves):
            return curves
        if self.latent_:
            return self.latent_.completed(curves)
        known = ~np.isnan(curves)
        rows = zip(curves, known, strict=True)
        return np.array([np.interp(self.grid_, self.grid_[seen], y[seen]) for y, seen in rows])


class BasisFPCA(_FPCA):
    """Functional PCA of curves that are first fitted in a basis. Integrals are by trapezoids.

    Its attributes are those of ``DirectFPCA``, and ``basis_fit_``.

    Parameters
    ----------
    n_components : int, optional
        By default, the components that stand above the noise (at most 20).
    basis_fit : BasisFit, optional
        The basis and the positions of the columns; by default B-splines.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_components": _COUNT,
        "basis_fit": [BasisFit, None],
    }
    grid = None  # the basis fit has the positions

    def __init__(
        self, n_components: int | None = None, *, basis_fit: BasisFit | None = None
    ) -> None:
        self.n_components, self.basis_fit = n_components, basis_fit

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the basis, then learn the mean and the eigenfunctions."""
        self._validate_params()
        curves = self._curves(X, reset=True)[0]
        self.basis_fit_ = fit = clone(self.basis_fit or BasisFit()).fit(curves)
        curves, self.grid_ = fit._fill_gaps(curves), fit.grid_
        fitted, self.weights_ = basis_fpca(
            curves, fit.state_, self.n_components, _trapezoids(fit.grid_)
        )
        self.centre_ = curves.mean(axis=0)
        return self._keep(fitted)

    def transform(self, X: Any) -> np.ndarray:
        """The scores of curves: curves x components."""
        check_is_fitted(self)
        curves = self.basis_fit_._fill_gaps(self._curves(X, reset=False)[0])
        return (curves - self.centre_) @ self.weights_


class SparseFPCA(_FPCA):
    """Functional PCA of curves with a few readings each; scores are conditional expectations.

    ``X`` is ``Traces`` of one sensor, or a row per curve that is mostly NaN. Its attributes are
    those of ``DirectFPCA``, with ``noise_variance_`` and ``selection_``.

    Parameters
    ----------
    n_components, knots : int, optional
        The number of components, and of inner knots of the cubic splines. By default BIC chooses.
    grid : array of shape (n_points,), optional
        Where the columns lie, rising.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_components": _COUNT,
        "knots": _WHOLE,
        "grid": ["array-like", None],
    }

    def __init__(
        self, n_components: int | None = None, *, knots: int | None = None, grid: Any = None
    ) -> None:
        self.n_components, self.knots, self.grid = n_components, knots, grid

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the mean, the eigenfunctions and the noise."""
        self._validate_params()
        traces = self._traces(X, reset=True)
        self.common_grid_ = grid = sparse_grid(traces.along.min(), traces.along.max())
        options = FPCAOptions(components=self.n_components, knots=self.knots)
        curves, self.grid_ = grid.place(traces, traces.values[0]), grid.along
        self.latent_, self.selection_ = fit_sparse(curves, grid.along, options)
        self.noise_variance_ = self.latent_.noise
        return self._keep(components_from_latent(self.latent_, grid.spacing))

    def transform(self, X: Any) -> np.ndarray:
        """The expected scores of curves, given their readings."""
        check_is_fitted(self)
        traces = self._traces(X, reset=False)
        return self.state_.scores(
            self.latent_.expected(self.common_grid_.place(traces, traces.values[0]))
        )

    def _traces(self, X: Any, *, reset: bool) -> Traces:
        if not isinstance(X, Traces):
            return from_matrix(*self._curves(X, reset=reset, ensure_min_features=1 + reset))
        if len(X.sensors) != 1:
            raise ValueError(f"X has the sensors {X.sensors}. Choose one with X.only([name]).")
        return X
