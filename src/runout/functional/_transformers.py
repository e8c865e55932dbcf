"""The preparation steps as scikit-learn transformers."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from runout.data.steps import as_steps, check_sensors
from runout.data.traces import Traces
from runout.functional._grid import observed_grid
from runout.functional._preparation import learn_preparation
from runout.functional._ragged import from_matrix, unit_of_samples


class CurveTransformer(TransformerMixin, BaseEstimator):
    """Takes a row per curve, with NaN for missing readings; ``grid`` says where the columns lie."""

    grid: Any

    def _curves(self, X: Any, *, reset: bool, **checks: Any) -> tuple[np.ndarray, np.ndarray]:
        """The checked curves, and the position of each column."""
        checks = {"dtype": np.float64, "ensure_all_finite": "allow-nan"} | checks
        curves = validate_data(self, X, reset=reset, **checks)
        points = curves.shape[1]
        given = np.arange(points, dtype=float) if self.grid is None else np.array(self.grid, float)
        if given.shape != (points,) or not np.all(np.diff(given) > 0):
            raise ValueError(f"grid must hold {points} rising values, one per column of X.")
        return curves, given

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class _Steps(CurveTransformer):
    """``Traces`` come back as ``Traces``. A matrix comes back as one, with columns at ``grid_``."""

    _template: ClassVar[str]  # the step as text, with the parameters in braces

    def __init__(self, *, grid: Any = None) -> None:
        self.grid = grid

    def _steps(self) -> Any:
        words = {name: "" if value is None else value for name, value in vars(self).items()}
        return [self._template.format(**words)]

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn what the steps need."""
        traces = X
        if not isinstance(X, Traces):
            traces = from_matrix(*self._curves(X, reset=True, ensure_min_features=2))
        steps = as_steps(self._steps())
        check_sensors(steps, traces.sensors)
        self.preparation_ = learn_preparation(traces, None, steps)
        if not isinstance(X, Traces):
            prepared = self.preparation_.apply(traces)
            places, longest = np.unique(prepared.along), prepared.lengths.max()
            even = len(places) > 2 * longest
            self.grid_ = np.linspace(places[0], places[-1], 2 * longest) if even else places
        return self

    def transform(self, X: Any) -> Any:
        """The prepared curves."""
        check_is_fitted(self)
        if isinstance(X, Traces):
            return self.preparation_.apply(X)
        check_is_fitted(self, "grid_", msg="%(name)s was fitted to Traces, so give it Traces.")
        return _on_axis(
            self.preparation_.apply(from_matrix(*self._curves(X, reset=False))), self.grid_
        )


def _on_axis(traces: Traces, axis: np.ndarray) -> np.ndarray:
    """Curves whose samples lie on the axis keep them; others are interpolated."""
    curves = np.full((len(traces), len(axis)), np.nan)
    if not len(axis):
        return curves
    places = np.minimum(np.searchsorted(axis, traces.along), len(axis) - 1)
    exact = axis[places] == traces.along
    curves[unit_of_samples(traces)[exact], places[exact]] = traces.values[0][exact]
    off_axis = traces.per_unit(np.add, 1.0 - exact) > 0
    if off_axis.any() and len(axis) > 1:
        counted = replace(traces, along=_columns_at(traces.along, axis))
        bounds = (0.0, len(axis) - 1.0)
        grid = observed_grid(counted.along, traces.values[0], traces.offsets, len(axis), bounds)
        curves[off_axis] = grid[off_axis]
    return curves


def _columns_at(along: np.ndarray, axis: np.ndarray) -> np.ndarray:
    """Positions as fractional column numbers, which run on past both ends."""
    beyond = (along - np.clip(along, axis[0], axis[-1])) / np.diff(axis).mean()
    return np.interp(along, axis, np.arange(len(axis))) + beyond


class Prepare(_Steps):
    """Several preparation steps in order.

    Like every step, it takes a row per curve and returns one, with columns at ``grid_``. It also
    takes and returns ``Traces``.

    Parameters
    ----------
    steps : str or list of str
        Written as for ``--prepare``, such as ``"snv,savgol:11:2:1"``.
    grid : array of shape (n_points,), optional
        Where the columns lie on the axis, rising; by default 0, 1, 2 and so on.

    Examples
    --------
    >>> Prepare("centre,thin:2").fit_transform([[1, 2, 3, 4, 5]]).tolist()
    [[-2.0, 0.0, 2.0]]
    """

    def __init__(self, steps: Any = "", *, grid: Any = None) -> None:
        self.steps, self.grid = steps, grid

    def _steps(self) -> Any:
        return self.steps


class _Filter(_Steps):
    def __init__(
        self, low: float | None = None, high: float | None = None, *, grid: Any = None
    ) -> None:
        self.low, self.high, self.grid = low, high, grid

    def _steps(self) -> Any:
        return [] if self.low is None and self.high is None else super()._steps()


class FilterAxis(_Filter):
    """Keep one stretch of the axis.

    Parameters
    ----------
    low, high : float, optional
        Its ends, both included.
    grid : array of shape (n_points,), optional
    """

    _template = "axis:{low}:{high}"


class FilterValues(_Filter):
    """Make the readings outside a range missing.

    Parameters
    ----------
    low, high : float, optional
        Its ends, both included.
    grid : array of shape (n_points,), optional
    """

    _template = "values:{low}:{high}"


class Regrid(_Steps):
    """Resample each curve evenly over its own span.

    Parameters
    ----------
    points : int
        The number of samples.
    grid : array of shape (n_points,), optional
    """

    _template = "grid:{points}"

    def __init__(self, points: int = 100, *, grid: Any = None) -> None:
        self.points, self.grid = points, grid


class Bin(_Steps):
    """Average the samples in equal bins of the axis.

    Parameters
    ----------
    width : float
        The width of a bin, in units of the axis.
    grid : array of shape (n_points,), optional
    """

    _template = "bin:{width}"

    def __init__(self, width: float = 2.0, *, grid: Any = None) -> None:
        self.width, self.grid = width, grid


class Thin(_Steps):
    """Keep every n-th sample, starting with the first.

    Parameters
    ----------
    every : int
    grid : array of shape (n_points,), optional
    """

    _template = "thin:{every}"

    def __init__(self, every: int = 2, *, grid: Any = None) -> None:
        self.every, self.grid = every, grid


class Rescale(_Steps):
    """Transform the readings.

    Parameters
    ----------
    how : str
        One of centre, scale, minmax, standardise, log, sqrt, square, exp, logit and negate.
    grid : array of shape (n_points,), optional
    """

    _template = "{how}"

    def __init__(self, how: str = "centre", *, grid: Any = None) -> None:
        self.how, self.grid = how, grid


class Align(_Steps):
    """Align curves on their axis.

    Parameters
    ----------
    by : {"start", "max", "min", "unit", "step", "dtw", "dtw-open"}
        "unit" maps each run to 0 to 1, and "dtw-open" lets a curve end before the reference.
    sensor : str, optional
        The sensor to align by.
    window : float, optional
        How far time warping may stray from the diagonal, as a share of the run.
    grid : array of shape (n_points,), optional
    """

    def __init__(
        self,
        by: str = "dtw",
        *,
        sensor: str | None = None,
        window: float | None = None,
        grid: Any = None,
    ) -> None:
        self.by, self.sensor, self.window, self.grid = by, sensor, window, grid

    def _steps(self) -> Any:
        window = "" if self.window is None else f":{self.window}"
        return [f"align:{self.by}{window}@{self.sensor or ''}"]


class SNV(_Steps):
    """Standard normal variate: each curve to mean 0 and SD 1. Parameters as for ``Prepare``."""

    _template = "snv"


class MSC(_Steps):
    """Multiplicative scatter correction to the mean spectrum. Parameters as for ``Prepare``."""

    _template = "msc"


class SavitzkyGolay(_Steps):
    """Smooth or differentiate by local polynomials.

    Parameters
    ----------
    window, order : int
        The number of samples in each fit, and the degree of its polynomial.
    derivative : int
        0 smooths; higher ones are per unit of the axis.
    grid : array of shape (n_points,), optional
    """

    _template = "savgol:{window}:{order}:{derivative}"

    def __init__(
        self, window: int = 11, order: int = 2, derivative: int = 0, *, grid: Any = None
    ) -> None:
        self.window, self.order, self.derivative, self.grid = window, order, derivative, grid


class Detrend(_Steps):
    """Subtract each curve's least-squares polynomial.

    Parameters
    ----------
    degree : int
    grid : array of shape (n_points,), optional
    """

    _template = "detrend:{degree}"

    def __init__(self, degree: int = 1, *, grid: Any = None) -> None:
        self.degree, self.grid = degree, grid


class RemoveBaseline(_Steps):
    """Subtract a baseline under the peaks, fitted by asymmetric least squares.

    Parameters
    ----------
    stiffness : float
        About the share of the axis over which the baseline can bend.
    grid : array of shape (n_points,), optional
    """

    _template = "baseline:{stiffness}"

    def __init__(self, stiffness: float = 0.05, *, grid: Any = None) -> None:
        self.stiffness, self.grid = stiffness, grid
