"""Alarms as a crew meets them: each episode is one visit, which is needless unless a failure nears.

An episode ends after one horizon or at a failure, so an alarm that never stops is not free.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from runout.data.kernels import kernel, read_only
from runout.decide import Costs

LOWEST_COST = "lowest cost"
_THRESHOLDS = 120
_BLUR = 3.0  # thresholds; a lone lucky one is passed over for the middle of a good stretch
_MISS_WEIGHT = 4.0  # without costs; this makes the aim the F2 score


@dataclass(frozen=True)
class Watch:
    """Moments whose outcome is known, sorted by machine and time."""

    times: np.ndarray
    life: np.ndarray  # changes with the machine, and at each of its failures
    warns: np.ndarray  # an alarm here catches the failure that ends the life
    excused: np.ndarray  # an alarm here is not needless, though it may come too late
    exposure: np.ndarray  # the time that each moment stands for
    horizon: float

    @cached_property
    def _warning(self) -> tuple[np.ndarray, np.ndarray]:
        """The moments that can warn, and where those of each failure begin among them."""
        moments = np.flatnonzero(self.warns)
        return moments, np.flatnonzero(np.diff(self.life[moments], prepend=-1))

    @property
    def chances(self) -> np.ndarray:
        """Per failure, the first moment that could have warned of it."""
        moments, starts = self._warning
        return moments[starts]

    def first_alarms(self, alarm: np.ndarray) -> np.ndarray:
        """Per failure, the first moment that warned of it; -1 where it was missed."""
        moments, starts = self._warning
        never = len(self.times)
        first = np.minimum.reduceat(np.where(alarm[moments], moments, never), starts)
        return np.where(first < never, first, -1)

    def needless(self, alarm: np.ndarray) -> np.ndarray:
        """The moments at which needless episodes begin."""
        return needless_episodes(self.times, self.life, self.excused, alarm, self.horizon)

    def sweep(self, score: np.ndarray, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Per threshold: the failures caught, and the needless episodes."""
        moments, starts = self._warning
        peaks = np.maximum.reduceat(score[moments], starts)
        caught = (peaks >= thresholds[:, None]).sum(axis=1)
        return caught, np.array([len(self.needless(score >= each)) for each in thresholds])


@dataclass(frozen=True)
class Goal:
    """What a threshold is set for. At most one of the two demands is given."""

    costs: Costs | None = None
    recall: float | None = None
    false_alarms: float | None = None  # per machine and unit of time

    @property
    def rule(self) -> str:
        if self.recall is not None:
            return "required share of failures caught"
        if self.false_alarms is not None:
            return "false-alarm limit"
        return LOWEST_COST if self.costs else "best F2 score per failure"

    def loss(
        self, caught: np.ndarray, failures: float | np.ndarray, needless: np.ndarray
    ) -> np.ndarray:
        missed = failures - caught
        if self.costs:
            return missed * self.costs.miss + needless * self.costs.false_alarm
        errors = _MISS_WEIGHT * missed + needless
        return errors / np.maximum(errors + (1 + _MISS_WEIGHT) * caught, 1e-300)

    def threshold(self, watch: Watch, score: np.ndarray) -> float:
        """The score from which to raise an alarm; infinite if none pays."""
        failures = len(watch.chances)
        thresholds = thresholds_over(score)
        caught, needless = watch.sweep(score, thresholds)
        if self.recall is not None:
            return float(thresholds[caught >= self.recall * failures - 1e-9][-1])
        if self.false_alarms is not None:
            allowed = needless <= self.false_alarms * watch.exposure.sum()
            if not allowed.any():
                return np.inf
            return float(thresholds[allowed & (caught == caught[allowed].max())][-1])
        losses = self.loss(caught, failures, needless)
        if not self.costs:  # where there is little to go by, F2 would alarm all the time
            losses[needless > _MISS_WEIGHT * failures] = 1
        places = np.arange(len(thresholds))
        blur = np.exp(-0.5 * ((places[:, None] - places) / _BLUR) ** 2)
        best = (blur @ losses / blur.sum(axis=1)).argmin()
        silence = self.loss(np.zeros(1), failures, np.zeros(1))[0]
        return float(thresholds[best]) if losses[best] < silence else np.inf


def thresholds_over(score: np.ndarray) -> np.ndarray:
    """Even steps over the range of some log-odds."""
    return np.linspace(score.min(), score.max(), _THRESHOLDS)


def needless_episodes(
    times: np.ndarray, life: np.ndarray, excused: np.ndarray, alarm: np.ndarray, horizon: float
) -> np.ndarray:
    """The first moment of each episode that has no excused alarm. See ``Watch`` for the arrays."""
    moments = np.flatnonzero(alarm)
    opens = np.zeros(len(moments), bool)
    kinds = ((times, np.float64), (life, np.int64), (excused, np.bool_))
    _open_episodes(*(read_only(each[moments], kind) for each, kind in kinds), float(horizon), opens)
    return moments[opens]


@kernel
def _open_episodes(
    times: np.ndarray, life: np.ndarray, excused: np.ndarray, horizon: float, opens: np.ndarray
) -> None:
    start = 0
    for alarm in range(len(times)):
        if alarm == 0 or life[alarm] != life[start] or times[alarm] - times[start] >= horizon:
            start = alarm
            opens[start] = True
        if excused[alarm]:
            opens[start] = False
