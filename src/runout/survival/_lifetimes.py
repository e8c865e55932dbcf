"""Weibull and lognormal lifetimes with censoring, counts, late entry and covariates.

The log of a life is ``location + spread * noise``. In terms of ``1 / spread`` and ``location /
spread`` the likelihood is concave (but for late entry), so a few Newton steps maximise it.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_ndtr, ndtri_exp

from runout.data.errors import InputError
from runout.data.tags import saved
from runout.survival._histories import LEVELS, MASSES, LifeHistories

Family = Literal["weibull", "lognormal"]
FAMILIES: tuple[Family, ...] = ("weibull", "lognormal")

_HALF_CHI2_95 = 1.920729410347062
_RIDGE = 0.01  # keeps a covariate finite when all failures lie on one side of it
_USUAL_SHAPE = 4.0
_MOST_SHAPE = 1e4
_LOG_ROOT_2PI = 0.9189385332046727


@dataclass(frozen=True)
class Lifetimes:
    """Lifetimes with censoring and late entry. Build them with ``Lifetimes.of``.

    Attributes
    ----------
    age, failed, count, entry, covariates : array
        A row per unit, or per ``count`` identical units.
    """

    age: NDArray[np.float64]
    failed: NDArray[np.bool_]
    count: NDArray[np.float64]
    entry: NDArray[np.float64]
    covariates: NDArray[np.float64]

    @classmethod
    def of(
        cls,
        age: ArrayLike,
        failed: ArrayLike = True,
        count: ArrayLike = 1.0,
        entry: ArrayLike = 0.0,
        covariates: ArrayLike | None = None,
    ) -> "Lifetimes":
        """Lifetimes from arrays. A single value applies to every row.

        Parameters
        ----------
        age : array
            The age at failure, or at the end of observation.
        failed : array of bool
            False for a unit that is still running.
        count : array
            The number of units that the row stands for.
        entry : array
            The age at which observation began.
        covariates : array of shape (n_rows, n_covariates), optional

        Returns
        -------
        Lifetimes
        """
        ages = np.asarray(age, np.float64)
        flags, counts, entries = (np.broadcast_to(a, ages.shape) for a in (failed, count, entry))
        if not np.all((entries >= 0) & (ages > entries) & np.isfinite(ages) & (counts >= 0)):
            raise InputError("Each age must be above its entry, and no entry or count below zero.")
        x = np.zeros((len(ages), 0)) if covariates is None else np.asarray(covariates, np.float64)
        x = x[:, None] if x.ndim == 1 else x
        return cls(ages, flags.astype(bool), counts * 1.0, entries * 1.0, x)

    @classmethod
    def of_histories(cls, lives: LifeHistories) -> "Lifetimes":
        """The lifetimes of the histories that last beyond age zero."""
        seen = lives.end > 0
        return cls.of(lives.end[seen], lives.failed[seen])

    def only(self, rows: np.ndarray) -> "Lifetimes":
        return Lifetimes(*(part[rows] for part in vars(self).values()))

    @property
    def pooled(self) -> "Lifetimes":
        """Without the covariates."""
        return replace(self, covariates=self.covariates[:, :0])


@saved("survival.lifetime_distribution")
@dataclass(frozen=True)
class LifeDistribution:
    """A fitted distribution of lives. Covariates stretch or shrink a life by a factor."""

    family: Family
    coefficients: NDArray[np.float64]  # of the log of life: the intercept, then the covariates
    spread: float
    covariance: NDArray[np.float64]  # of the coefficients, then the log of the spread
    log_likelihood: float

    @property
    def shape(self) -> float:
        return 1 / self.spread

    @property
    def scale(self) -> float:
        """The Weibull scale or the lognormal median, with every covariate at zero."""
        return float(np.exp(self.coefficients[0]))

    def stretch(self, covariates: np.ndarray) -> NDArray[np.float64]:
        """Each unit's life as a multiple of the life with all covariates zero."""
        return np.exp(np.clip(covariates @ self.coefficients[1:], -50, 50))

    def log_survival(self, age: ArrayLike) -> NDArray[np.float64]:
        with np.errstate(divide="ignore", over="ignore"):
            z = (np.log(age) - self.coefficients[0]) / self.spread
            return -np.exp(z) if self.family == "weibull" else log_ndtr(-z)

    def remaining(self, age: ArrayLike, levels: ArrayLike = LEVELS) -> NDArray[np.float64]:
        """Ages x levels: quantiles of the life that is left to units that reached these ages."""
        ages = np.atleast_1d(np.asarray(age, np.float64))[:, None]
        left = np.maximum(self.log_survival(ages), -1e300) + np.log1p(-np.asarray(levels))
        return np.maximum(
            self.scale * np.exp(self.spread * standard_quantile(self.family, left)) - ages, 0
        )

    def mean_remaining(self, age: ArrayLike, cap: float = np.inf) -> NDArray[np.float64]:
        """The mean of the life that is left, counting no more than ``cap`` of it."""
        distinct, which = np.unique(age, return_inverse=True)
        return (np.minimum(self.remaining(distinct), cap) @ MASSES)[which]

    def log_losses(self, data: Lifetimes, edges: np.ndarray) -> NDArray[np.float64]:
        """The log loss of each row. A failure is known only to lie between two of the ``edges``."""
        after = np.searchsorted(edges, data.age)
        since = np.where(data.failed, np.maximum(edges[after - 1], data.entry), data.age)
        stretch = self.stretch(data.covariates)
        entry, start, stop = (
            self.log_survival(age / stretch) for age in (data.entry, since, edges[after])
        )
        within = np.log(np.maximum(-np.expm1(stop - start), 1e-12))
        return np.minimum(entry - start - data.failed * within, 30)

    def b_life(self, share: float) -> float:
        """The age by which this share has failed: 0.1 gives B10."""
        return float(self.remaining(0.0, [share])[0, 0])


def standard_quantile(family: Family, log_survival: ArrayLike) -> NDArray[np.float64]:
    """The standardised log life at this log survival: the axis of a probability plot."""
    logs = np.asarray(log_survival)
    return np.log(-logs) if family == "weibull" else -ndtri_exp(logs)


class _Likelihood:
    """The log-likelihood in ``z = offset + parameters @ design``; the shape comes last."""

    def __init__(self, data: Lifetimes, family: Family, rows: np.ndarray, centre: float) -> None:
        # Left truncation: a late entry counts as a survivor with a negative count.
        late = np.flatnonzero(data.entry > 0)
        self.family, self.offset, self.steadiness = family, 0.0, 0.0
        self.design = np.vstack([-rows, np.log(data.age) - centre])
        self.count, self.failures = data.count, data.count * data.failed
        if len(late):
            entries = np.vstack([-rows[:, late], np.log(data.entry[late]) - centre])
            self.design = np.hstack([self.design, entries])
            self.count = np.r_[self.count, -data.count[late]]
            self.failures = np.r_[self.failures, np.zeros(len(late))]
        self.total = float(self.failures.sum())
        self.ridge = np.r_[0.0, np.full(len(rows), _RIDGE)][: len(rows) + 1]
        self.ridge[-1] = 0

    def at(self, parameters: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The value, its gradient and minus its Hessian."""
        z, failures = parameters @ self.design + self.offset, self.failures
        if self.family == "weibull":
            bend = self.count * np.exp(np.minimum(z, 300))
            value, slope = failures @ z - bend.sum(), failures - bend
        else:
            living, log_left = self.count - failures, log_ndtr(-z)
            log_density = -z * z / 2 - _LOG_ROOT_2PI
            hazard = np.exp(log_density - log_left)
            value = failures @ log_density + living @ log_left
            slope, bend = -failures * z - living * hazard, failures + living * hazard * (hazard - z)
        shape, events = parameters[-1], self.total + self.steadiness
        value += events * np.log(shape) - self.steadiness * shape / _USUAL_SHAPE
        gradient = self.design @ slope - self.ridge * parameters
        gradient[-1] += events / shape - self.steadiness / _USUAL_SHAPE
        information = (self.design * bend) @ self.design.T + np.diag(self.ridge)
        information[-1, -1] += events / shape**2
        return float(value - self.ridge @ parameters**2 / 2), gradient, information

    def top(self, start: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        parameters, (value, gradient, information) = start, self.at(start)
        for _ in range(200):
            sizes, axes = np.linalg.eigh(information)
            step = axes @ (gradient @ axes / np.maximum(np.abs(sizes), 1e-12))
            if gradient @ step < 1e-11 or parameters[-1] > _MOST_SHAPE:
                break
            for share in 0.5 ** np.arange(50):
                trial = parameters + share * step
                if trial[-1] > 0 and (found := self.at(trial))[0] >= value:
                    break
            else:
                break
            parameters, (value, gradient, information) = trial, found
        return parameters, value, information


def fit_life_law(
    data: Lifetimes, family: Family = "weibull", *, steady: bool = False
) -> LifeDistribution:
    """Fit a life distribution by maximum likelihood.

    Parameters
    ----------
    data : Lifetimes
    family : {"weibull", "lognormal"}
    steady : bool
        Add a weak prior on the shape, for data with only one or two failures.

    Returns
    -------
    LifeDistribution
        With ``shape``, ``scale``, ``b_life(share)`` and ``remaining(age)``.

    Examples
    --------
    >>> data = Lifetimes.of([410, 760, 900, 1200], failed=[1, 1, 1, 0], count=[1, 2, 1, 30])
    >>> law = fit_life_law(data)
    >>> round(law.shape, 1), round(law.b_life(0.1))
    (1.8, 1086)
    """
    failures = data.count * data.failed
    if not failures.sum():
        raise InputError("No unit has failed, so nothing shows how long a life is.")
    x = data.covariates
    mean, scale = x.mean(axis=0), np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1.0)
    # Starting from a constant hazard, whose mean life is known in closed form.
    centre = float(np.log(data.count @ (data.age - data.entry) / failures.sum()))
    rows = np.vstack([np.ones(len(x)), ((x - mean) / scale).T])
    likelihood = _Likelihood(data, family, rows, centre)
    likelihood.steadiness = float(steady)
    best, value, information = likelihood.top(np.r_[np.zeros(len(rows)), 1.0])
    shape = best[-1]
    if not 1 / _MOST_SHAPE < shape < _MOST_SHAPE:
        raise InputError(
            "The failures cannot show how lives vary: they all came at the greatest age seen, or "
            "right at entry. Add more failures, or units that outlived them."
        )
    unscale = np.diag(np.r_[1, 1 / scale])
    unscale[0, 1:] = -mean / scale
    coefficients = unscale @ best[:-1] / shape
    slopes = np.block([[unscale, -coefficients[:, None]], [np.zeros(len(rows)), -1]]) / shape
    coefficients[0] += centre
    value += likelihood.ridge @ best**2 / 2 - failures @ np.log(data.age)
    covariance = slopes @ np.linalg.pinv(information) @ slopes.T
    return LifeDistribution(family, coefficients, float(1 / shape), covariance, float(value))


def b_life_bounds(
    data: Lifetimes, law: LifeDistribution, share: float = 0.1
) -> tuple[float, float]:
    """95% likelihood-ratio bounds of a B-life, which suit few failures better than Wald's.

    Parameters
    ----------
    data : Lifetimes
    law : LifeDistribution
        Fitted to ``data``, without covariates.
    share : float
        The share failed: 0.1 gives B10.

    Returns
    -------
    (lower, upper) : float
    """
    from scipy.optimize import brentq

    middle = np.log(law.b_life(share))
    likelihood = _Likelihood(data, law.family, np.zeros((0, len(data.age))), middle)
    likelihood.offset = float(standard_quantile(law.family, np.log1p(-share)))
    logs, start = likelihood.design, np.array([law.shape])
    floor = likelihood.top(start)[1] - _HALF_CHI2_95
    slopes = np.array([1, likelihood.offset * law.spread])
    error = np.sqrt(max(slopes @ law.covariance @ slopes, 1e-12))

    def excess(shift: float) -> float:
        likelihood.design = logs - shift
        return likelihood.top(start / (1 + abs(shift) * law.shape))[1] - floor

    def bound(side: int) -> float:
        for reach in side * error * 2.5 ** np.arange(1, 7):
            if abs(reach) < 100 and excess(reach) < 0:
                return float(np.exp(middle + brentq(excess, 0, reach, xtol=1e-5 * error)))
        return np.inf if side > 0 else 0.0

    return bound(-1), bound(1)


def best_life_distribution(data: Lifetimes) -> LifeDistribution:
    """The family that fits better, with a weak prior so that one failure is enough."""
    laws = (fit_life_law(data, family, steady=True) for family in FAMILIES)
    return max(laws, key=lambda law: law.log_likelihood)


@dataclass(frozen=True)
class KaplanMeier:
    """The share that survives each age at which something failed, with 95% bounds."""

    ages: NDArray[np.float64]
    survival: NDArray[np.float64]
    lower: NDArray[np.float64]
    upper: NDArray[np.float64]

    @property
    def positions(self) -> NDArray[np.float64]:
        """The share failed at the middle of each step, which probability plots use."""
        return 1 - (self.survival + np.r_[1, self.survival[:-1]]) / 2


def kaplan_meier(data: Lifetimes) -> KaplanMeier:
    """The product-limit estimate; the bounds are Greenwood's, on the log-log scale."""
    failed = data.failed & (data.count > 0)
    ages, which = np.unique(data.age[failed], return_inverse=True)
    deaths = np.bincount(which, data.count[failed], len(ages))

    def reaching(values: np.ndarray) -> np.ndarray:
        passed = np.bincount(np.searchsorted(ages, values, "right"), data.count, len(ages) + 1)
        return passed[::-1].cumsum()[::-1][1:]

    at_risk = reaching(data.age) - reaching(data.entry)
    survival = np.cumprod(np.maximum(1 - deaths / at_risk, 0))
    with np.errstate(divide="ignore", invalid="ignore"):
        error = np.sqrt(np.cumsum(deaths / at_risk / (at_risk - deaths))) / -np.log(survival)
    power = np.exp(1.959963984540054 * np.where(survival > 0, error, 0))
    return KaplanMeier(ages, survival, survival**power, survival ** (1 / power))
