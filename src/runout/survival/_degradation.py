"""Degradation to a threshold: a Kalman filter of each unit's damage and its rate.

Damage is a Wiener process whose drift differs between units and may itself wander. The law's
parameters and the fleet's spread are uncertain too: forecasts mix draws from their posterior,
so that one unit, or a short record, gives a wide answer and not a wrong one.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from runout.data.kernels import kernel, read_only
from runout.data.parallel import slices
from runout.data.tags import saved
from runout.survival._histories import LEVELS, LifeHistories
from runout.survival._laws import LAWS, DegradationScale, learn_degradation_scale

Priors = Mapping[str, tuple[float, float]]  # a mean and a deviation; zero fixes the value

_POSTERIOR_DRAWS = 32
_STEPS_APART = 8
_RELINEARISATIONS = 6
FUTURES = 1024
_ROWS_AT_ONCE = 256
# Logs, on the scale where damage runs from 0 to 1 and the longest record takes a time of 1.
_NOISE_PRIORS = {
    "rate": (0.0, 2.5),
    "rate_spread": (np.log(0.25), 0.7),
    "start_spread": (np.log(0.03), 1.5),
    "diffusion": (np.log(0.03), 1.5),
    "wander": (np.log(0.02), 1.5),
    "noise": (np.log(0.01), 2.0),
}


@saved("survival.degradation")
@dataclass(frozen=True)
class DegradationModel:
    course: DegradationScale
    names: tuple[str, ...]
    best: NDArray[np.float64]  # the most probable parameters
    worlds: NDArray[np.float64]  # draws x parameters

    def parameters(self) -> dict[str, tuple[float, float]]:
        """The law's own parameters and the typical life, each with its deviation."""
        draws = np.vstack([self.best, self.worlds])
        values = {name: draws[:, k] for k, name in enumerate(self.names)}
        powers = [self.course.clock_power(self._own(draw)) for draw in draws]
        begun = np.power(self.course.origin / self.course.span, powers)
        clock = np.logaddexp(-values["rate"], np.log(begun + 1e-300))
        life = self.course.span * np.exp(np.minimum(clock / powers, 50))
        shown = {name: own for name, own in values.items() if name not in _NOISE_PRIORS}
        return {n: (float(v[0]), float(v[1:].std())) for n, v in (shown | {"life": life}).items()}

    def _own(self, draw: np.ndarray) -> dict[str, float]:
        return dict(zip(self.names, draw.tolist(), strict=True))

    def pace(self, lives: LifeHistories, rows: np.ndarray) -> NDArray[np.float64]:
        """Each row's rate of damage, as a multiple of the fleet's typical one."""
        own = self._own(self.best)
        states = _filtered(self.course, own, lives.noted_as("best"))[1]
        return states[rows, 1] / np.exp(own["rate"])

    def quantiles(self, lives: LifeHistories, rows: np.ndarray) -> NDArray[np.float64]:
        """Rows x levels of remaining life; infinite where the threshold is never reached."""
        worlds = [self._own(draw) for draw in self.worlds]
        course, states = self.course, []
        for world, own in enumerate(worlds):
            state = _filtered(course, own, lives.noted_as(f"world {world}"))[1]
            states.append(np.column_stack([state, course.coming_pace(lives, own)])[rows])
        chance = fixed_uniforms(5).reshape(5, len(worlds), -1)
        result = np.empty((len(rows), len(LEVELS)))
        for part in slices(len(rows), _ROWS_AT_ONCE):
            futures = [
                self._sample_lives(own, states[k][part], chance[:, k])
                for k, own in enumerate(worlds)
            ]
            result[part] = sample_quantiles(np.hstack(futures))
        return result

    def _sample_lives(
        self, own: dict[str, float], state: np.ndarray, chance: np.ndarray
    ) -> np.ndarray:
        level, rate, of_level, shared, of_rate, clock, pace = state.T[:, :, None]
        z, deviation = ndtri(chance), np.sqrt(np.maximum(of_level, 1e-300))
        left = 1 - level - deviation * z[0]
        alone = np.sqrt(np.maximum(of_rate - (shared / deviation) ** 2, 0))
        rate = rate + shared / deviation * z[0] + alone * z[1]
        # A wandering rate is off, on average over the time ahead, by a third of its variance.
        ahead = np.clip(left / np.maximum(np.abs(rate), 1e-12), 0, 10)
        rate = rate + np.exp(own["wander"]) * np.sqrt(ahead / 3) * z[2]
        passage = _first_passage(left, rate, np.exp(2 * own["diffusion"]), z[3], chance[4])
        undo = 1 / self.course.clock_power(own)
        with np.errstate(over="ignore"):
            return self.course.span * ((clock + passage) ** undo - clock**undo) / pace


def fixed_uniforms(count: int) -> np.ndarray:
    """Rows of stratified uniform numbers. They are fixed, so a forecast depends only on its row."""
    even = np.tile((np.arange(FUTURES) + 0.5) / FUTURES, (count, 1))
    return np.random.default_rng(0).permuted(even, axis=1)


def sample_quantiles(futures: np.ndarray) -> np.ndarray:
    return np.sort(futures, axis=1)[:, (LEVELS * futures.shape[1]).astype(np.int64)]


def _first_passage(
    left: np.ndarray, rate: np.ndarray, variance: float, z: np.ndarray, chance: np.ndarray
) -> np.ndarray:
    """Inverse Gaussian draws (Michael, Schucany and Haas); maybe infinite for a negative drift."""
    distance, speed = np.maximum(left, 1e-12), np.maximum(np.abs(rate), 1e-12)
    mean, half = distance / speed, z * z * variance / (2 * distance * speed)
    factor = 1 + half + np.sqrt(half * (half + 2))
    arrives = np.exp(np.maximum(np.minimum(2 * rate * distance / variance, 0), -600))
    time = np.where(chance <= arrives * factor / (1 + factor), mean / factor, mean * factor)
    return np.where(left <= 0, 0, np.where(chance <= arrives, time, np.inf))


def _filtered(
    course: DegradationScale, own: Mapping[str, float], lives: LifeHistories
) -> tuple[float, np.ndarray]:
    """The log-likelihood; per row, damage, rate, their covariances, and the clock."""
    damage, slope = course.damage(course.progress(lives.values[:, 0]), own)
    clock = (course.aged(lives, own) / course.span) ** course.clock_power(own)
    rate, *spreads, noise = np.exp([own[name] for name in _NOISE_PRIORS]).tolist()
    variances = np.square([spreads[0] * rate, *spreads[1:]])
    states = lives.memory.recall(np.empty((len(clock), 6)))
    states[:, 5] = clock
    arrays = [read_only(part, np.float64) for part in (clock, damage, (noise * slope) ** 2)]
    begun = float((course.origin / course.span) ** course.clock_power(own))
    arrays += [
        read_only(lives.memory.is_old(len(clock)), np.bool_),
        read_only(lives.offsets, np.int64),
    ]
    value = _filter(*arrays, begun, rate, *course.bending(own), variances, states)
    # Without the transform's slope, a law could look good by squeezing the readings together.
    return value + float(np.log(slope[~np.isnan(damage)]).sum()), lives.memory.keep(states)


@kernel
def _filter(
    clock: np.ndarray,
    damage: np.ndarray,
    noise: np.ndarray,
    is_old: np.ndarray,
    offsets: np.ndarray,
    begun: float,
    fleet_rate: float,
    bend: float,
    log_growth: float,
    variances: np.ndarray,
    states: np.ndarray,
) -> float:
    between, start, diffusion, wander = variances[0], variances[1], variances[2], variances[3]
    total, growth, whole = 0.0, np.expm1(log_growth), np.expm1(bend * log_growth)
    for life in range(len(offsets) - 1):
        level, rate, of_level, shared, of_rate, then = 0.0, fleet_rate, start, 0.0, between, begun
        for row in range(offsets[life], offsets[life + 1]):
            step, then = clock[row] - then, clock[row]
            if is_old[row]:
                level, rate = states[row, 0], states[row, 1]
                of_level, shared, of_rate = states[row, 2], states[row, 3], states[row, 4]
                continue
            level += rate * step
            size = abs(step)  # a unit may be read before the fleet's usual first reading
            of_level += step * (2 * shared + step * of_rate)
            of_level += size * (diffusion + wander * step * step / 3)
            shared += step * (of_rate + wander * size / 2)
            of_rate += wander * size
            if damage[row] == damage[row]:
                surprise, variance = damage[row] - level, of_level + noise[row] + 1e-14
                at, slope = min(max(level, 0.0), 1.0), 1.0
                for _ in range(
                    _RELINEARISATIONS if log_growth else 0
                ):  # an iterated extended filter
                    inner = max(1 + whole * at, 1e-12)
                    grown = inner ** (1 / bend)
                    slope = bend * growth * inner / (whole * grown)
                    surprise = at + slope * (damage[row] - (grown - 1) / growth) - level
                    variance = of_level + noise[row] * slope * slope + 1e-14
                    before, at = at, min(max(level + of_level / variance * surprise, 0.0), 1.0)
                    if abs(at - before) < 0.005:
                        break
                total -= (np.log(variance / (slope * slope)) + surprise * surprise / variance) / 2
                level += of_level / variance * surprise
                rate += shared / variance * surprise
                of_rate = max(of_rate - shared * shared / variance, 0.0)
                shared *= 1 - of_level / variance
                of_level *= 1 - of_level / variance
            states[row, 0], states[row, 1] = level, rate
            states[row, 2], states[row, 3], states[row, 4] = of_level, shared, of_rate
    return total


def prior_names(law: str, has_temperature: bool) -> list[str]:
    """The parameters of a law that can be given a prior."""
    return ["life", "noise", *LAWS[law], *["activation_energy"] * has_temperature]


def fit_degradation(
    lives: LifeHistories, threshold: float, law: str = "learned", priors: Priors | None = None
) -> DegradationModel:
    """Learn from the paths of an indicator, whether or not any has reached the threshold.

    ``lives.conditions`` may hold a temperature in kelvin. ``priors`` are the engineer's: ``life``
    is the mean and deviation of lives, and ``noise`` the deviation of a reading.
    """
    course, given = learn_degradation_scale(lives, law, threshold), dict(priors or {})
    life, noise = given.pop("life", None), given.pop("noise", None)
    heat = {"activation_energy": (0.6, 0.3)} if lives.conditions.shape[1] else {}
    beliefs = {**LAWS[law], **heat, **given, **_NOISE_PRIORS}
    if noise:
        beliefs["noise"] = (np.log(noise[0] / abs(threshold - course.start)), noise[1] / noise[0])
    if life:
        course = replace(course, span=max(float(lives.age.max()), life[0]))
        share = life[1] / life[0] or 0.25
        beliefs["rate"] = (np.log(course.span / life[0]), share / 2)
        beliefs["rate_spread"] = (np.log(share), 0.3)
    names, (means, deviations) = tuple(beliefs), np.array(list(beliefs.values())).T
    free, rate = deviations > 0, names.index("rate")

    def parameters(z: np.ndarray) -> np.ndarray:
        values = means.copy()
        values[free] += deviations[free] * z
        if life:  # the rate that gives such a life depends on how the clock is bent
            power = course.clock_power(dict(zip(names, values, strict=True)))
            begun = min((course.origin / life[0]) ** power, 0.99)
            values[rate] = power * values[rate] - np.log1p(-begun)
        return values

    def loss(z: np.ndarray) -> float:
        with np.errstate(all="ignore"):
            value = _filtered(course, dict(zip(names, parameters(z), strict=True)), lives)[0]
        return float(z @ z / 2 - value) if np.isfinite(value) else 1e30

    best, worlds = _posterior(loss, int(free.sum()))
    return DegradationModel(course, names, parameters(best), np.array([*map(parameters, worlds)]))


def _posterior(loss: Callable[[np.ndarray], float], size: int) -> tuple[np.ndarray, np.ndarray]:
    """The mode, and draws from the Laplace approximation corrected by Metropolis steps."""
    from scipy.optimize import minimize

    def softened(z: np.ndarray) -> float:  # limits the first steps when the start fits very badly
        return float(np.arcsinh(loss(z) / 100) * 100)

    options = {"ftol": 1e-8, "maxiter": 150}
    bounds = [(-5, 5)] * size
    best = minimize(softened, np.zeros(size), method="L-BFGS-B", bounds=bounds, options=options).x
    steps, least = 0.01 * np.eye(size), loss(best)
    bend = np.zeros((size, size))
    for i, j in zip(*np.tril_indices(size), strict=True):
        a, b = steps[i] + steps[j], steps[i] - steps[j]
        rise = loss(best + a) + loss(best - a) - loss(best + b) - loss(best - b)
        bend[i, j] = bend[j, i] = rise / 4e-4
    sizes, axes = np.linalg.eigh(bend)
    root = axes / np.sqrt(sizes.clip(1, 1e12))
    rng, z, worlds = np.random.default_rng(0), np.zeros(size), []
    for step in range(_POSTERIOR_DRAWS * _STEPS_APART):
        # Crank and Nicolson's step leaves that normal as it is, so only the difference counts.
        moved = 0.8 * z + 0.6 * rng.standard_normal(size)
        value = loss(best + root @ moved)
        if np.log(rng.random()) < least - value + (moved @ moved - z @ z) / 2:
            z, least = moved, value
        if (step + 1) % _STEPS_APART == 0:
            worlds.append(best + root @ z)
    return best, np.array(worlds)
