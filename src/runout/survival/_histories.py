"""Life histories with their readings, and the quantile levels of every forecast."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from runout.series.filter_state import NO_STATE, FilterState
from runout.series.monitoring import forward_fill

# A forecast is its quantiles at these levels. The low tail is where costly failures are avoided.
LEVELS = np.r_[1e-4, 1e-3, 3e-3, np.arange(1, 100) / 100]
MASSES = np.diff(np.r_[0, (LEVELS[1:] + LEVELS[:-1]) / 2, 1])
LOWER, MEDIAN, UPPER = (int(np.abs(LEVELS - level).argmin()) for level in (0.05, 0.5, 0.95))


@dataclass(frozen=True)
class LifeHistories:
    """Life ``i`` owns rows ``offsets[i]:offsets[i + 1]``, at least one, in order of age."""

    offsets: NDArray[np.int64]
    age: NDArray[np.float64]
    values: NDArray[np.float64]  # rows x sensors; NaN is missing
    conditions: NDArray[np.float64]  # rows x settings or stresses
    end: NDArray[np.float64]  # per life: its age when it failed, or was last seen working
    failed: NDArray[np.bool_]
    memory: FilterState = NO_STATE  # of a live stream, in which a life may begin with one old row

    def __len__(self) -> int:
        return len(self.end)

    @cached_property
    def owner(self) -> NDArray[np.int64]:
        """The life of each row."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    @property
    def last(self) -> NDArray[np.int64]:
        """The last row of each life."""
        return self.offsets[1:] - 1

    @property
    def remaining(self) -> NDArray[np.float64]:
        """Per row, the time to the end: only a lower bound where the life has not failed."""
        return self.end[self.owner] - self.age

    @property
    def is_before_failure(self) -> NDArray[np.bool_]:
        """Per row, whether a known failure is still to come."""
        return self.failed[self.owner] & (self.remaining > 0)

    @property
    def gap(self) -> float:
        """The usual time from one reading to the next."""
        gaps = np.diff(self.age)[np.diff(self.owner) == 0]
        return float(np.median(gaps[gaps > 0])) if (gaps > 0).any() else 1.0

    def rows(self, life: int | np.integer) -> slice:
        return slice(self.offsets[life], self.offsets[life + 1])

    def spaced(self, life: int, most: int) -> NDArray[np.int64]:
        """At most so many of a life's rows, evenly spread, with its last."""
        first, last = int(self.offsets[life]), int(self.last[life])
        return np.arange(last, first - 1, -((last - first) // most + 1))[::-1]

    def thinned(self, most: int) -> "LifeHistories":
        """The first reading of each life, and its checkpoints."""
        return self.where(
            np.isin(np.arange(len(self.age)), np.r_[self.offsets[:-1], self.checkpoints(most)])
        )

    def where(self, wanted: np.ndarray) -> "LifeHistories":
        """The rows under a mask. Lives that are left with none are gone."""
        counts = np.bincount(self.owner[wanted], minlength=len(self))
        kept = counts > 0
        parts = (self.age[wanted], self.values[wanted], self.conditions[wanted])
        ends = (self.end[kept], self.failed[kept])
        return LifeHistories(
            np.r_[0, counts[kept].cumsum()], *parts, *ends, self.memory.only(wanted)
        )

    def only(self, wanted: np.ndarray) -> "LifeHistories":
        """The lives under a mask."""
        return self.where(wanted[self.owner])

    def showing(self, values: np.ndarray) -> "LifeHistories":
        """The same lives with other readings."""
        return replace(self, values=values)

    def noted_as(self, name: str) -> "LifeHistories":
        """The same lives with a separate filter state, for one of several models."""
        return replace(self, memory=self.memory[name]) if self.memory else self

    def checkpoints(self, most: int) -> NDArray[np.int64]:
        """Rows spread evenly over each life, with its last: about ``most`` in all."""
        stride = -(-len(self.age) // most)
        strides = np.clip(np.diff(self.offsets) // 8, 1, stride)[self.owner]
        return np.flatnonzero((self.last[self.owner] - np.arange(len(self.age))) % strides == 0)

    def filled(self) -> NDArray[np.float64]:
        """The readings, each missing one replaced by the life's latest before it."""
        return forward_fill(
            self.values, np.diff(self.owner, prepend=-1) != 0, self.memory["filled"]
        )


@dataclass(frozen=True)
class LifeForecast:
    """For some rows: the prediction, and the quantiles of the whole, uncapped remaining life."""

    point: np.ndarray
    quantiles: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "LifeForecast":
        return LifeForecast(self.point[rows], self.quantiles[rows])

    @property
    def lower(self) -> np.ndarray:
        return np.minimum(self.quantiles[:, LOWER], self.point)

    @property
    def median(self) -> np.ndarray:
        return self.quantiles[:, MEDIAN]

    @property
    def upper(self) -> np.ndarray:
        return np.maximum(self.quantiles[:, UPPER], self.point)

    def covers(self, true: np.ndarray) -> np.ndarray:
        """Whether each true remaining life lies in the 90% interval."""
        return (self.lower <= true) & (true <= self.upper)


def failure_probability(quantiles: np.ndarray, horizon: float) -> NDArray[np.float64]:
    """Per forecast, the probability of failing within the horizon."""
    return np.minimum((quantiles <= horizon) @ MASSES, 1.0)
