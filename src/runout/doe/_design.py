"""The factors of an experiment, and a penalised response surface from them to scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
import polars as pl

from runout.data.errors import InputError
from runout.data.formatting import number
from runout.data.tags import saved
from runout.schema.target import as_labels

MOST_TERMS = 150
_MOST_LEVELS = 12
_ROUNDS = 40
_PRIOR_WEIGHT = 0.1  # keeps a term's penalty finite, so the band includes its uncertainty


@saved("doe.factor")
@dataclass(frozen=True)
class DesignFactor:
    """A number between ``low`` and ``high``, or with ``levels`` a label, set by its index."""

    name: str
    low: float
    high: float
    levels: tuple[str, ...] = ()
    curved: bool = False  # it was tried at three values or more

    @classmethod
    def of(cls, column: pl.Series, most_levels: int = _MOST_LEVELS) -> "DesignFactor":
        """The range or the labels that a column holds."""
        levels = column.drop_nulls().unique().sort()
        if len(levels) < 2:
            raise InputError(
                f"The factor '{column.name}' never changes. Take it out of --factors.",
                option="factors",
            )
        if column.dtype.is_numeric():
            return cls(column.name, float(levels[0]), float(levels[-1]), curved=len(levels) > 2)
        if len(levels) > most_levels:
            raise InputError(
                f"The factor '{column.name}' has {len(levels):,} different labels, and at most "
                f"{most_levels} can be modelled. Group them, or take it out of --factors.",
                option="factors",
            )
        return cls(column.name, 0, len(levels) - 1, tuple(as_labels(levels)))

    def settings(self, column: pl.Series) -> np.ndarray:
        """The numbers, or each label's index; NaN for a blank or an unknown label."""
        if self.levels:
            places = {label: place for place, label in enumerate(self.levels)}
            column = as_labels(column).replace_strict(places, default=None, return_dtype=pl.Int64)
        return column.cast(pl.Float64).to_numpy()

    @property
    def decimals(self) -> int:
        """Enough to show a few thousandths of the range."""
        return 2 - int(np.floor(np.log10(self.high - self.low)))

    def value(self, setting: float) -> float | str:
        return self.levels[int(setting)] if self.levels else float(setting)

    def words(self, setting: float) -> str:
        if self.levels:
            return self.levels[int(setting)]
        return number(round(setting, self.decimals) + 0.0, 12)

    @property
    def effects(self) -> range:
        """The columns of ``coded`` that are main effects."""
        return range(1, len(self.levels) or 2)

    def coded(self, settings: np.ndarray) -> np.ndarray:
        """A column of ones; then -1 to 1 and its square, or each later level against the first."""
        if self.levels:
            contrasts = np.eye(len(self.levels))
            contrasts[0], contrasts[:, 0] = -1, 1
            return contrasts[settings.astype(int)]
        unit = 2 * (settings - self.low) / (self.high - self.low) - 1
        return np.column_stack([np.ones(len(unit)), unit, unit**2])


def indicators(factors: Sequence[DesignFactor], settings: np.ndarray) -> np.ndarray:
    """The settings with a column of 0 and 1 for each label, so that distances have a meaning."""
    columns = (
        own[:, None] == np.arange(len(factor.levels)) if factor.levels else own
        for factor, own in zip(factors, settings.T, strict=True)
    )
    return np.column_stack([*columns]).astype(np.float64)


@saved("doe.design")
@dataclass(frozen=True)
class Design:
    """A term is a product of one coded column of each factor. The first term is the constant."""

    factors: tuple[DesignFactor, ...]
    terms: np.ndarray  # terms x factors

    @classmethod
    def of(cls, factors: Sequence[DesignFactor], context: Sequence[DesignFactor] = ()) -> "Design":
        """Main effects, quadratics and, unless they are too many, interactions of two.

        Interactions with the ``context`` are the first to go.
        """
        numbered, own = list(enumerate([*factors, *context])), len(factors)
        singles = [{i: column} for i, factor in numbered for column in factor.effects]
        singles += [{i: 2} for i, factor in numbered if factor.curved]
        pairs = [
            {i: a, j: b}
            for (i, first), (j, second) in combinations(numbered, 2)
            for a, b in product(first.effects, second.effects)
            if i < own
        ]
        choices = (pairs, [pair for pair in pairs if max(pair) < own])
        pairs = next((each for each in choices if len(singles) + len(each) < MOST_TERMS), [])
        terms = [[term.get(i, 0) for i, _ in numbered] for term in [{}, *singles, *pairs]]
        return cls((*factors, *context), np.array(terms))

    @property
    def has_interactions(self) -> bool:
        return bool((np.count_nonzero(self.terms, axis=1) > 1).any())

    @property
    def names(self) -> list[str]:
        def worded(factor: DesignFactor, column: int) -> str:
            if factor.levels:
                return f"{factor.name} = {factor.levels[column]}"
            return factor.name if column == 1 else f"{factor.name} squared"

        return [
            " x ".join(worded(f, c) for f, c in zip(self.factors, term, strict=True) if c)
            for term in self.terms.tolist()
        ]

    def parts(self, factor: int, settings: np.ndarray) -> np.ndarray:
        """Settings x terms: one factor's part in each product."""
        return self.factors[factor].coded(settings)[:, self.terms[:, factor]]

    def matrix(self, settings: np.ndarray) -> np.ndarray:
        """Runs x terms, from runs x factors."""
        matrix = self.parts(0, settings[:, 0])
        for factor in range(1, len(self.factors)):
            matrix *= self.parts(factor, settings[:, factor])
        return matrix


@saved("doe.response_surface")
@dataclass(frozen=True)
class ResponseSurface:
    """Scores = terms @ coefficients."""

    coefficients: np.ndarray  # terms x scores
    covariances: np.ndarray  # scores x terms x terms
    scatter: np.ndarray  # the variance of each score round the surface
    freedom: float  # the residual degrees of freedom of the first score


def fit_response_surface(terms: np.ndarray, scores: np.ndarray) -> ResponseSurface:
    """Ridge regression in which each term of each score has its own penalty.

    The penalties maximise the marginal likelihood, so clear effects are hardly shrunk and other
    terms go to zero. That also works with more terms than runs.
    """
    runs, size = terms.shape
    spreads = np.where(scores.std(axis=0) > 0, scores.std(axis=0), 1.0)
    scores = scores / spreads
    gram, pulls = terms.T @ terms, scores.T @ terms
    is_free = np.arange(size) > 0
    penalties, scatter = np.tile(1.0 * is_free, (len(pulls), 1)), np.ones(len(pulls))
    for _ in range(_ROUNDS):
        inverses = np.linalg.inv(gram + penalties[:, None] * np.eye(size))
        coefficients = np.einsum("kij,kj->ki", inverses, pulls)
        used = np.clip(1 - penalties * np.einsum("kii->ki", inverses), 0, 1)
        freedom = np.maximum(runs - used.sum(axis=1), 1)
        scatter = np.maximum(((scores - terms @ coefficients.T) ** 2).sum(axis=0) / freedom, 1e-9)
        strengths = coefficients**2 / scatter[:, None] + _PRIOR_WEIGHT / runs
        penalties = is_free * (used + _PRIOR_WEIGHT) / strengths
    scatter = scatter * spreads**2
    covariances = inverses * scatter[:, None, None]
    return ResponseSurface(coefficients.T * spreads, covariances, scatter, float(freedom[0]))
