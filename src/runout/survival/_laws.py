"""Degradation laws. Each transforms the path so that damage grows linearly from 0 to 1.

A law transforms either the indicator (growth that depends on the damage, as in a crack) or the age
(growth that depends on age, as in battery fade). Heat and covariates set the pace of ageing
under any law.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from runout.data.tags import saved
from runout.survival._histories import LifeHistories

BOLTZMANN = 8.617333262e-5  # eV per kelvin
_PROGRESS = np.linspace(-1, 3, 801)
_KNOTS = np.r_[0, expit(np.linspace(-14, 14, 400)), 1]  # of progress; laws bend most at the ends

# Each law's own parameters, with the mean and deviation of their priors.
LAWS: Mapping[str, Mapping[str, tuple[float, float]]] = {
    # The rate goes as a power of the level. The steepness moves the level's zero, and the offset
    # its start, in deviations of a reading: that is how far off the first readings can be.
    "learned": {"exponent": (0.0, 2.0), "steepness": (0.0, 0.5), "offset": (0.0, 0.5)},
    "linear": {},
    "exponential": {},
    "power": {"exponent": (1.0, 0.7)},  # damage goes as age to this power
    "paris": {"exponent": (3.0, 1.5)},  # da/dN goes as the stress intensity to this power
    "tool-wear": {"run_in": (3.0, 3.0), "run_out": (3.0, 3.0)},  # extra rates, new and worn out
    "battery-fade": {"exponent": (0.5, 0.3)},  # a growing passive layer gives the root of age
}


@saved("survival.degradation_path")
@dataclass(frozen=True)
class DegradationScale:
    """The scale from new to failed: ``progress`` is 0 at ``start`` and 1 at the threshold."""

    law: str
    start: float
    threshold: float
    growth: float  # the level at the threshold is 1 + growth times that at the start
    span: float  # the age that counts as 1 on the clock
    reference_kelvin: float
    origin: float = 0.0  # the age at which units are at ``start``
    effects: tuple[str, ...] = ()  # the parameters of the last conditions: logs of a life's factor

    def progress(self, indicator: np.ndarray) -> np.ndarray:
        return (indicator - self.start) / (self.threshold - self.start)

    def curve(self, own: Mapping[str, float]) -> np.ndarray:
        """The law as a table from new to failed: rows of progress, damage and slope."""
        return np.array([_KNOTS, *self.damage(_KNOTS, own)])

    def damage(self, progress: np.ndarray, own: Mapping[str, float]) -> tuple[np.ndarray, ...]:
        """The linearised progress, and its derivative by the plain progress."""
        if self.law == "tool-wear":
            worn = _PROGRESS.clip(0)
            rate = 1 + abs(own["run_in"]) * np.exp(-worn / 0.1) + abs(own["run_out"]) * worn**4
            total = np.cumsum(1 / rate) * (_PROGRESS[1] - _PROGRESS[0])
            zero, one = np.interp([0, 1], _PROGRESS, total)
            damage, slope = (np.interp(progress, _PROGRESS, y) for y in (total - zero, 1 / rate))
            return damage / (one - zero), slope / (one - zero)
        exponent = own.get("exponent", 1.0)
        power = {"learned": exponent, "exponential": 1.0, "paris": exponent / 2}.get(self.law)
        if power is None:
            return progress, np.ones(len(progress))
        # Box and Cox's transform, which integrates a rate that is a power of the level.
        # The steepness changes the shape, but not how many times faster wear is at the end.
        steep = np.exp(own.get("steepness", 0.0))
        in_all, power = np.clip(np.log1p(self.growth) * steep, -20, 20), power / steep
        growth, bend = np.expm1(in_all), (1 - power) or 1e-9
        logs = np.log(np.maximum(1 + growth * progress, 0.02 * min(1, 1 + growth)))
        whole = np.expm1(bend * in_all)
        return np.expm1(bend * logs) / whole, bend * growth * np.exp(-power * logs) / whole

    def clock_power(self, own: Mapping[str, float]) -> float:
        return max(own["exponent"], 0.05) if self.law in ("power", "battery-fade") else 1.0

    def aged(self, lives: LifeHistories, own: Mapping[str, float]) -> np.ndarray:
        """Each row's age as it would be at the reference temperature, with covariates of zero.

        By Arrhenius' law, heat multiplies the pace by ``exp(E / k * (1 / T0 - 1 / T))``.
        """
        if not lives.conditions.shape[1]:
            return lives.age
        logs = -self.life_effects(lives, own).sum(axis=1)
        if "activation_energy" in own:
            kelvin = lives.showing(lives.conditions[:, :1]).filled()[:, 0]
            colder = np.nan_to_num(1 / self.reference_kelvin - 1 / kelvin)
            logs += own["activation_energy"] / BOLTZMANN * colder
        pace = np.exp(np.clip(logs, -30, 30))
        first, steps = lives.offsets[:-1], np.diff(lives.age, prepend=0)
        steps[first] = lives.age[first]
        return np.concatenate([part.cumsum() for part in np.split(steps * pace, first[1:])])

    def life_effects(self, lives: LifeHistories, own: Mapping[str, float]) -> np.ndarray:
        """Rows x effects, on the log of life. A blank covariate keeps its last known value."""
        terms = lives.conditions[:, lives.conditions.shape[1] - len(self.effects) :]
        if np.isnan(terms).any():
            terms = np.nan_to_num(lives.showing(terms).filled())
        return terms * [own[name] for name in self.effects]

    def coming_pace(self, lives: LifeHistories, own: Mapping[str, float]) -> np.ndarray:
        """Per row, the future rate of ageing: that of the last quarter of the life so far."""
        pace = np.ones(len(lives.age))
        if lives.conditions.shape[1]:
            # Counting the first reading as lasting an instant gives a new unit its present heat.
            ages = lives.age + 1e-9 * self.span
            aged = self.aged(replace(lives, age=ages), own)
            for rows in map(lives.rows, range(len(lives))):
                age = ages[rows]
                earlier = np.interp(0.75 * age, np.r_[0, age], np.r_[0, aged[rows]])
                pace[rows] = (aged[rows] - earlier) / (0.25 * age)
        return pace


def learn_degradation_scale(
    lives: LifeHistories, law: str, threshold: float, effects: tuple[str, ...] = ()
) -> DegradationScale:
    """Learn the scale. The first readings show whether the indicator rises or falls."""
    values = lives.values[:, 0]
    start = float(np.median(first_readings(lives)))
    # Powers of the level need a true zero. Without one, the level is taken to double in a life.
    has_zero = bool(np.nanmin(values) > 0 and threshold > 0)
    growth = threshold / start - 1 if has_zero else 20.0 if law == "exponential" else 1.0
    kelvin = lives.conditions[:, : lives.conditions.shape[1] - len(effects)]
    kelvin = kelvin[~np.isnan(kelvin)]
    reference = float(np.median(kelvin)) if len(kelvin) else 298.15
    span, origin = float(lives.age.max()) or 1.0, float(np.median(lives.age[lives.offsets[:-1]]))
    return DegradationScale(law, start, threshold, growth, span, reference, origin, effects)


def rough_noise(course: DegradationScale, lives: LifeHistories) -> float:
    """The noise level from second differences, which a smooth path hardly affects."""
    bends = np.diff(course.progress(lives.values[:, 0]), 2)[lives.owner[2:] == lives.owner[:-2]]
    bends = np.abs(bends[~np.isnan(bends)])
    return max(float(np.median(bends)) * 1.4826 / np.sqrt(6), 2e-3) if len(bends) > 2 else 0.03


def first_readings(lives: LifeHistories) -> np.ndarray:
    """The first value of the indicator in each life that has any."""
    known = np.flatnonzero(~np.isnan(lives.values[:, 0]))
    return lives.values[known[np.unique(lives.owner[known], return_index=True)[1]], 0]


def ended_at_threshold(
    lives: LifeHistories, start: float, threshold: float
) -> tuple[LifeHistories, np.ndarray]:
    """Lives that fail where the indicator first crosses; also the mask of the rows kept."""
    progress = (lives.values[:, 0] - start) / (threshold - start)
    end, failed, kept = lives.end.copy(), lives.failed.copy(), np.ones(len(progress), bool)
    for life in np.unique(lives.owner[progress >= 1]):
        rows = np.arange(lives.offsets[life], lives.offsets[life + 1])
        crossing = rows[np.argmax(progress[rows] >= 1)]
        pair = [*rows[(rows < crossing) & ~np.isnan(progress[rows])][-1:], crossing]
        end[life], failed[life] = np.interp(1, progress[pair], lives.age[pair]), True
        kept[rows[rows > crossing]] = False
    ended = replace(lives, end=end, failed=failed)
    return ended.where(kept), kept
