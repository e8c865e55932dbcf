"""Which settings are near those that were tried, jointly and not only one by one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from runout.data.examples import sample_rows
from runout.data.tags import saved
from runout.doe._design import DesignFactor, indicators

_MOST_ROWS = 1000
_MOST_NEIGHBOURS, _ROWS_PER_NEIGHBOUR = 5, 50
_USUAL = 0.95  # of the tried settings have their neighbours within the radius
_FLAT = 1e-4  # a direction with less of the variance never varied, as the sum of a mixture
_MARGIN = 1.1


@saved("doe.tried_region")
@dataclass(frozen=True)
class TriedRegion:
    """Distances are Mahalanobis distances, so factors that moved together must stay together."""

    factors: tuple[DesignFactor, ...]
    decimals: np.ndarray  # per factor, of a setting that can be made
    middle: np.ndarray
    whitener: np.ndarray
    tried: np.ndarray  # distinct settings, whitened
    neighbours: int  # several are asked for, so that a stray row supports nothing
    radius: float
    extent: float  # from the middle
    projector: np.ndarray  # of the numeric factors, onto the directions in which they varied

    @classmethod
    def learn(cls, factors: Sequence[DesignFactor], settings: np.ndarray, is_design: bool) -> Self:
        """The runs of a design are meant to speak for all the room between them."""
        distinct = np.unique(settings, axis=0)
        is_whole = (distinct == distinct.round()).all(axis=0)
        # A design's few whole levels have room between them, but off and on do not.
        decimals = [
            0 if (whole and len({*own}) > 3) or {*own} == {0, 1} else max(factor.decimals, 0)
            for factor, whole, own in zip(factors, is_whole, distinct.T, strict=True)
        ]
        columns = indicators(factors, distinct)
        middle, (spread, variances, axes) = columns.mean(axis=0), _principal_axes(columns)
        whitener = axes / np.sqrt(np.maximum(variances, _FLAT)) / spread[:, None]
        tried = (sample_rows(columns, _MOST_ROWS) - middle) @ whitener
        neighbours = min(len(tried) // _ROWS_PER_NEIGHBOUR + 1, _MOST_NEIGHBOURS)
        radius = np.quantile(_distance_to(tried, tried, neighbours + 1), _USUAL)
        radius, extent = np.array([radius, _MARGIN * np.linalg.norm(tried, axis=1).max()])
        reach = 2 if is_design else 1

        numbers = distinct[:, [not factor.levels for factor in factors]]
        projector = np.eye(numbers.shape[1])
        if len(numbers) > numbers.shape[1] > 1:
            spread, variances, axes = _principal_axes(numbers)
            flat = axes[:, variances < _FLAT]
            projector -= (flat / spread[:, None]) @ (flat.T * spread)
        reaches = float(reach * radius), float(reach * extent)
        known = tuple(factors), np.array(decimals), middle, whitener
        return cls(*known, tried, neighbours, *reaches, projector)

    def remoteness(self, settings: np.ndarray) -> np.ndarray:
        """At most 1 for settings that are no further from the data than its own rows are."""
        points = (indicators(self.factors, settings) - self.middle) @ self.whitener
        nearest = _distance_to(points, self.tried, self.neighbours)
        return np.maximum(nearest / self.radius, np.linalg.norm(points, axis=1) / self.extent)

    def tied(self, settings: np.ndarray) -> np.ndarray:
        """The nearest settings that keep any exact tie between factors, as a mixture's sum."""
        is_number = np.array([not factor.levels for factor in self.factors])
        middle = self.middle[np.repeat(is_number, [len(f.levels) or 1 for f in self.factors])]
        tied = settings.copy()
        tied[:, is_number] = middle + (settings[:, is_number] - middle) @ self.projector
        return tied

    def rounded(self, settings: np.ndarray) -> np.ndarray:
        scale = 10.0**self.decimals
        return (settings * scale).round() / scale + 0.0


def _principal_axes(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's spread, and the variances and axes of the standardised columns."""
    spread = columns.std(axis=0)
    standard = (columns - columns.mean(axis=0)) / spread
    return spread, *np.linalg.eigh(standard.T @ standard / len(columns))


def _distance_to(points: np.ndarray, tried: np.ndarray, rank: int) -> np.ndarray:
    """From each point to the tried one that is the ``rank``-th nearest."""
    squares = (tried**2).sum(axis=1) - 2 * points @ tried.T
    nearest = np.partition(squares, rank - 1, axis=1)[:, rank - 1] + (points**2).sum(axis=1)
    return np.sqrt(np.maximum(nearest, 0))
