"""Fitted members of a blend: plain arrays that score and explain rows.

A member's output is in the target's own unit, or in log-odds for classes, and its contributions
add up to that output exactly.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from runout.data.tags import saved
from runout.trees import Forest, tree_shap

VOTE_FLOOR = 0.01
_RANGE_MARGIN = 0.15
_MOST_DEVIATIONS = 6.0


class Member(Protocol):
    @property
    def columns(self) -> NDArray[np.int64]:
        """The features that the member reads."""

    def output(self, x: np.ndarray) -> np.ndarray:
        """Rows x outputs."""

    def contributions(self, x: np.ndarray) -> np.ndarray:
        """Rows x ``columns`` x outputs: how each feature moves the output from ``base``."""

    @property
    def base(self) -> np.ndarray:
        """Per output."""


@saved("models.trees")
@dataclass(frozen=True)
class TreeMember:
    columns: NDArray[np.int64]
    forest: Forest
    # Set where the trees give class shares: added to both sides before the log-odds are taken.
    vote_floor: float | None = None

    def _link(self, raw: np.ndarray) -> np.ndarray:
        if self.vote_floor is None:
            return raw
        return np.log((raw + self.vote_floor) / (1 - raw + self.vote_floor))

    def output(self, x: np.ndarray) -> np.ndarray:
        return self._link(self.forest.predict(x.take(self.columns, axis=1)))

    @property
    def base(self) -> np.ndarray:
        return self._link(self.forest.expected)

    def contributions(self, x: np.ndarray) -> np.ndarray:
        values = tree_shap(self.forest, x.take(self.columns, axis=1))
        if self.vote_floor is None:
            return values
        # The link's mean slope between the base and each row's output.
        start = self.forest.expected
        moved = values.sum(axis=1)
        moved = np.where(np.abs(moved) < 1e-9, 1e-9, moved)
        values *= ((self._link(start + moved) - self._link(start)) / moved)[:, None]
        return values


@saved("models.scaler")
@dataclass(frozen=True)
class Scaler:
    """Centres and scales. Missing values become the mean, and outliers are clipped."""

    mean: NDArray[np.floating]
    scale: NDArray[np.floating]
    low: NDArray[np.floating]  # in deviations
    high: NDArray[np.floating]

    @classmethod
    def learn(cls, x: np.ndarray, *, clip: bool = True) -> "Scaler":
        is_blank, centred = np.isnan(x), x.copy()
        count = np.maximum(len(x) - is_blank.sum(axis=0, dtype=np.int32), 1)
        centred[is_blank] = 0
        mean = (centred.sum(axis=0, dtype=np.float64) / count).astype(x.dtype)
        centred -= mean
        centred[is_blank] = 0
        deviation = np.sqrt(np.einsum("ij,ij->j", centred, centred, dtype=np.float64) / count)
        # A feature that varies only by rounding gets an infinite scale, which makes it zero.
        rounding = 8 * np.finfo(x.dtype).eps * np.abs(mean) + 1e-30
        scale = np.where(deviation > rounding, deviation, np.inf)
        low, high = centred.min(axis=0) / scale, centred.max(axis=0) / scale
        margin, most = (
            (_RANGE_MARGIN * (high - low), _MOST_DEVIATIONS) if clip else (np.inf, np.inf)
        )
        limits = np.clip([low - margin, high + margin], -most, most)
        return cls(mean, scale.astype(x.dtype), *limits.astype(x.dtype))

    def apply(self, x: np.ndarray) -> np.ndarray:
        z = (x - self.mean) / self.scale
        z[np.isnan(z)] = 0
        return z.clip(self.low, self.high, out=z)

    def only(self, columns: np.ndarray) -> "Scaler":
        return Scaler(
            self.mean[columns], self.scale[columns], self.low[columns], self.high[columns]
        )


@saved("models.linear")
@dataclass(frozen=True)
class LinearMember:
    """Linear in the scaled features and in products of two of them."""

    columns: NDArray[np.int64]
    scaler: Scaler
    base: NDArray[np.float64]
    coefficients: NDArray[np.float64]  # columns x outputs
    pairs: NDArray[np.int64]  # products x 2, as places in `columns`
    pair_means: NDArray[np.float64]
    pair_coefficients: NDArray[np.float64]  # products x outputs
    standard_errors: NDArray[np.float64] | None = None  # of unpenalised coefficients
    p_values: NDArray[np.float64] | None = None

    @classmethod
    def plain(
        cls, columns: np.ndarray, scaler: Scaler, base: np.ndarray, coefficients: np.ndarray
    ) -> "LinearMember":
        """A member without products."""
        no_pairs = (np.zeros((0, 2), np.int64), np.zeros(0), np.zeros((0, len(base))))
        return cls(columns, scaler, base, np.array(coefficients, np.float64), *no_pairs)

    def _terms(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        z = self.scaler.apply(x.take(self.columns, axis=1)).astype(np.float64)
        return z, z[:, self.pairs[:, 0]] * z[:, self.pairs[:, 1]] - self.pair_means

    def output(self, x: np.ndarray) -> np.ndarray:
        z, products = self._terms(x)
        return self.base + z @ self.coefficients + products @ self.pair_coefficients

    def contributions(self, x: np.ndarray) -> np.ndarray:
        z, products = self._terms(x)
        values = z[:, :, None] * self.coefficients
        halves = products[:, :, None] * self.pair_coefficients / 2
        for index, (first, second) in enumerate(self.pairs):
            values[:, first] += halves[:, index]
            values[:, second] += halves[:, index]
        return values


@saved("models.prior_shift")
@dataclass(frozen=True)
class ShiftedMember:
    """A member fitted on rebalanced classes, with its log-odds shifted back to the true rate."""

    inner: Member
    shift: NDArray[np.float64]

    @property
    def columns(self) -> NDArray[np.int64]:
        return self.inner.columns

    @property
    def base(self) -> np.ndarray:
        return self.inner.base + self.shift

    def output(self, x: np.ndarray) -> np.ndarray:
        return self.inner.output(x) + self.shift

    def contributions(self, x: np.ndarray) -> np.ndarray:
        return self.inner.contributions(x)
