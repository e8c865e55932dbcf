"""Each outcome as a function of factors and context: a response surface and a Gaussian process.

The surface is the better one for few runs and smooth effects, and the process for anything else.
Where they disagree, that counts as doubt.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from runout import models
from runout.data.examples import sample_rows
from runout.data.tags import saved
from runout.doe import Design, ResponseSurface, fit_response_surface, indicators
from runout.questions.optimize._goals import OutcomeGoal

Z_90 = 1.645
_STEPS = 15
_EVEN_BLEND_ROWS = 10  # the blend leans to halves, by the weight of this many rows


@saved("optimize.response")
@dataclass(frozen=True)
class OutcomeModel:
    surface: ResponseSurface
    process: models.GaussianProcess
    weight: float  # of the process
    noise: float  # the variance of one part
    spread: float  # the outcome's standard deviation, by which goals are weighed
    widening: float = 1.0  # of the variance of the mean
    scatter: np.ndarray | None = None  # per term: how the noise's deviation changes, as a ratio

    @classmethod
    def fit(cls, design: Design, x: np.ndarray, y: np.ndarray, centres: int) -> Self:
        """The weight is that which predicts best when each row is left out."""
        terms, rows = design.matrix(x), sample_rows(np.arange(len(y)), centres)
        surface = fit_response_surface(terms, y[:, None])
        columns = indicators(design.factors, x[rows])
        process = models.fit_gaussian_process(columns, y[rows], steps=_STEPS)
        terms, scatter = terms[rows], surface.scatter[0]
        leverages = ((terms @ surface.covariances[0]) * terms).sum(axis=1) / scatter
        smooth = (y[rows] - terms @ surface.coefficients[:, 0]) / (1 - leverages).clip(0.02)
        gap = smooth - process.weights / (process.whitener**2).sum(axis=0)
        weight = np.clip(smooth @ gap / (gap @ gap + 1e-300), 0, 1)
        weight = float(len(y) * weight + _EVEN_BLEND_ROWS / 2) / (len(y) + _EVEN_BLEND_ROWS)
        noise = weight * process.noise + (1 - weight) * scatter
        return cls(surface, process, weight, float(noise), float(y.std()) or 1.0)

    def predict(self, terms: np.ndarray, columns: np.ndarray, doubts: bool) -> np.ndarray:
        """The mean, its variance if there are ``doubts``, and the noise of one part."""
        process, weight = self.process, self.weight
        covariance = process.covariance(process.stretched(columns))
        smooth = terms @ self.surface.coefficients[:, 0]
        gap = process.level + covariance @ process.weights - smooth
        doubt = np.zeros(len(terms))
        if doubts:
            local = process.variances.sum() - ((covariance @ process.whitener.T) ** 2).sum(axis=1)
            overall = ((terms @ self.surface.covariances[0]) * terms).sum(axis=1)
            doubt = weight * local.clip(0) + (1 - weight) * (overall + weight * gap**2)
        # Less noise than on average is never counted on, since a search would seek out its errors.
        ratio = 1 if self.scatter is None else np.maximum(terms @ self.scatter, 1) ** 2
        noise = np.broadcast_to(self.noise * ratio, len(terms))
        return np.array([smooth + weight * gap, self.widening * doubt, noise])


@dataclass(frozen=True)
class OutcomeForecast:
    """Arrays of rows x goals; with ``shares``, of contexts x rows x goals."""

    mean: np.ndarray
    doubt: np.ndarray  # the variance of the mean
    noise: np.ndarray
    shares: np.ndarray | None = None

    def average(self, values: np.ndarray) -> np.ndarray:
        """Over the contexts."""
        return values if self.shares is None else np.tensordot(self.shares, values, 1)


@saved("optimize.process")
@dataclass(frozen=True)
class ProcessModel:
    design: Design  # of the factors, then the context
    goals: tuple[OutcomeGoal, ...]
    outcomes: tuple[OutcomeModel, ...]
    contexts: np.ndarray  # a few rows of context that stand for all
    shares: np.ndarray

    @classmethod
    def fit(
        cls,
        design: Design,
        goals: Sequence[OutcomeGoal],
        x: np.ndarray,
        y: np.ndarray,
        centres: int,
    ) -> Self:
        outcomes = tuple(OutcomeModel.fit(design, x, own, centres) for own in y.T)
        return cls(design, tuple(goals), outcomes, np.zeros((1, 0)), np.ones(1))

    def in_contexts(self, x: np.ndarray, factors: int, most: int) -> Self:
        """With the distinct contexts of ``x``, or else quantiles of their effect."""
        contexts, counts = np.unique(x[:, factors:], axis=0, return_counts=True)
        if len(contexts) > most:
            x = sample_rows(x, 1000).copy()
            x[:, :factors] = np.median(x[:, :factors], axis=0)
            means = self.predict(x, doubts=False).mean / [each.spread for each in self.outcomes]
            order = np.argsort(means[:, means.std(axis=0).argmax()], kind="stable")
            middles = order[((np.arange(most) + 0.5) * len(order) / most).astype(int)]
            contexts, counts = x[middles, factors:], np.ones(most, np.int64)
        return replace(self, contexts=contexts, shares=counts / counts.sum())

    @property
    def has_specification(self) -> bool:
        return any(goal.is_specification for goal in self.goals)

    def predict(self, x: np.ndarray, doubts: bool = True) -> OutcomeForecast:
        """For rows of factors and context."""
        terms, columns = self.design.matrix(x), indicators(self.design.factors, x)
        found = [outcome.predict(terms, columns, doubts) for outcome in self.outcomes]
        return OutcomeForecast(*np.stack(found, axis=-1))

    def over_context(self, settings: np.ndarray, doubts: bool = True) -> OutcomeForecast:
        """For settings in each of the contexts."""
        each = (
            self.predict(np.hstack([settings, np.tile(own, (len(settings), 1))]), doubts)
            for own in self.contexts
        )
        arrays = np.array([(one.mean, one.doubt, one.noise) for one in each]).swapaxes(0, 1)
        return OutcomeForecast(arrays[0], arrays[1], arrays[2], self.shares)

    def worth(self, found: OutcomeForecast) -> np.ndarray:
        """Of each goal, on the last axis."""
        deviations = np.sqrt(found.doubt + found.noise)
        each = (g.worth(found.mean[..., k], deviations[..., k]) for k, g in enumerate(self.goals))
        return np.stack([*each], axis=-1)

    def miss(self, found: OutcomeForecast, caution: float = 0.0) -> np.ndarray:
        """The chance that a part misses any specification, with the outcomes' noise independent.

        With ``caution``, each mean is off by that many deviations, in the worse direction.
        """
        missed = np.zeros(found.mean.shape[:-1])
        for k, goal in enumerate(self.goals):
            if goal.is_specification:
                mean = found.mean[..., k].clip(0, 1) if goal.labels else found.mean[..., k]
                shift = caution * np.sqrt(found.doubt[..., k])
                deviation = np.sqrt(found.doubt[..., k] + found.noise[..., k])
                own = np.maximum(*(goal.miss(mean + s, deviation) for s in (shift, -shift)))
                missed += own * (1 - missed)
        return missed
