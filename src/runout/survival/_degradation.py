"""Degradation to a threshold: a Kalman filter of each unit's damage and its rate.

Damage is a Wiener process whose drift differs between units and may itself wander. The law's
parameters and the fleet's spread are uncertain too: forecasts mix draws from their posterior,
so that one unit, or a short record, gives a wide answer and not a wrong one.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from runout.data.kernels import kernel, read_only
from runout.data.parallel import slices
from runout.data.tags import saved
from runout.survival._histories import LEVELS, LifeHistories
from runout.survival._laws import LAWS, DegradationScale, learn_degradation_scale, rough_noise
from runout.survival._pooling import FEWEST_TO_POOL, LifePool, learn_pool

Priors = Mapping[str, tuple[float, float]]  # a mean and a deviation; zero fixes the value

_POSTERIOR_DRAWS = 32
_STEPS_APART = 8
_RELINEARISATIONS = 6
_LEAST_NOISE = 0.25  # of the rough estimate
_ROWS_TO_POOL = 400
_EFFECT = "log life factor of "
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
    pool: LifePool | None = None  # where enough lives have failed
    relinearisations: int = _RELINEARISATIONS  # see `_filter`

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
        states = _filtered(self.course, own, lives.noted_as("best"), self.relinearisations)[1]
        return states[rows, 1] / np.exp(own["rate"])

    def life_factors(self, lives: LifeHistories, rows: np.ndarray) -> dict[str, np.ndarray]:
        """By term of the covariates, what it multiplies each row's life by."""
        logs = self.course.life_effects(lives, self._own(self.best))[rows]
        terms = (name.removeprefix(_EFFECT) for name in self.course.effects)
        return dict(zip(terms, np.exp(logs.T), strict=True))

    def quantiles(self, lives: LifeHistories, rows: np.ndarray) -> NDArray[np.float64]:
        """Rows x levels of remaining life; infinite where the threshold is never reached."""
        quantiles, doubt = self._by_law(lives, rows)
        if self.pool is None:
            return quantiles
        alike, pace = self._at_reference(lives)
        pace = pace[rows, None]
        return self.pool.pooled(quantiles * pace, alike.age[rows], doubt) / pace

    def with_pool(self, lives: LifeHistories) -> "DegradationModel":
        """The model that also goes by how long these lives lasted, if enough of them failed."""
        rows = lives.checkpoints(_ROWS_TO_POOL)
        rows = rows[lives.remaining[rows] > 0]
        if lives.failed[np.unique(lives.owner[rows])].sum() < FEWEST_TO_POOL:
            return self
        (quantiles, doubt), (alike, pace) = self._by_law(lives, rows), self._at_reference(lives)
        stretch = _held_out_stretch(alike, len(self.course.effects))
        alike = replace(alike, age=alike.age * stretch[alike.owner], end=alike.end * stretch)
        pace = pace * stretch[alike.owner]
        return replace(self, pool=learn_pool(alike, rows, quantiles * pace[rows, None], doubt))

    def _at_reference(self, lives: LifeHistories) -> tuple[LifeHistories, np.ndarray]:
        """The lives as they would be under the reference conditions, and each row's coming pace."""
        own, last = self._own(self.best), lives.last
        age, pace = self.course.aged(lives, own), self.course.coming_pace(lives, own)
        end = age[last] + lives.remaining[last] * pace[last]
        return replace(lives, age=age, end=end), pace

    def _by_law(self, lives: LifeHistories, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The quantiles by the law alone, and the deviation of the log of the coming pace."""
        worlds = [self._own(draw) for draw in self.worlds]
        course, states = self.course, []
        for world, own in enumerate(worlds):
            state = _filtered(course, own, lives.noted_as(f"world {world}"), self.relinearisations)[
                1
            ]
            states.append(np.column_stack([state, course.coming_pace(lives, own)])[rows])
        chance = fixed_uniforms(5).reshape(5, len(worlds), -1)
        result = np.empty((len(rows), len(LEVELS)))
        for part in slices(len(rows), _ROWS_AT_ONCE):
            futures = [
                self._sample_lives(own, states[k][part], chance[:, k])
                for k, own in enumerate(worlds)
            ]
            result[part] = sample_quantiles(np.hstack(futures))
        return result, np.log([state[:, -1] for state in states]).std(axis=0)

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


def _held_out_stretch(lives: LifeHistories, terms: int) -> np.ndarray:
    """Per life, a factor that spreads the lives as new ones would be.

    The covariates' effects were fitted to these lives, which makes them seem too alike. A residual
    of a regression is smaller than its held-out error by the share of the freedom that is left.
    """
    logs, count = np.log(lives.end[lives.failed]), lives.failed.sum()
    widening = terms / max(count - 1 - terms, terms, 1)  # at most double: priors hold many terms
    return np.where(lives.failed, lives.end / np.exp(logs.mean()), 1.0) ** widening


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
    course: DegradationScale, own: Mapping[str, float], lives: LifeHistories, relinearisations: int
) -> tuple[float, np.ndarray]:
    """The log-likelihood; per row, damage, rate, their covariances, and the clock."""
    clock = (course.aged(lives, own) / course.span) ** course.clock_power(own)
    rate, *spreads, noise = np.exp([own[name] for name in _NOISE_PRIORS]).tolist()
    stretch = np.exp(own.get("offset", 0.0) * noise)
    progress = 1 - stretch * (1 - course.progress(lives.values[:, 0]))
    readings = np.array([progress, *course.damage(progress, own)])
    variances = np.square([spreads[0] * rate, *spreads[1:], noise])
    states = lives.memory.recall(np.empty((len(clock), 6)))
    states[:, 5] = clock
    arrays = [read_only(part, np.float64) for part in (clock, readings, course.curve(own))]
    begun = float((course.origin / course.span) ** course.clock_power(own))
    arrays += [
        read_only(lives.memory.is_old(len(clock)), np.bool_),
        read_only(lives.offsets, np.int64),
    ]
    value = _filter(*arrays, begun, rate, relinearisations, variances, states)
    return value + np.log(stretch) * np.sum(~np.isnan(progress)), lives.memory.keep(states)


@kernel
def _filter(
    clock: np.ndarray,
    readings: np.ndarray,
    curve: np.ndarray,
    is_old: np.ndarray,
    offsets: np.ndarray,
    begun: float,
    fleet_rate: float,
    relinearisations: int,
    variances: np.ndarray,
    states: np.ndarray,
) -> float:
    """An iterated extended Kalman filter. ``readings`` and ``curve`` are points on the law.

    A reading is turned into damage along a tangent of the law. The tangent at the reading itself
    would blow up the noise where wear starts flat, so it is moved to the estimate of the damage.
    """
    between, start, diffusion, wander, noise = variances
    total = 0.0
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
            if readings[0, row] == readings[0, row]:
                surprise, slope, at = readings[1, row] - level, readings[2, row], level
                for _ in range(relinearisations):
                    damage = min(max(at, 0.0), 1.0)
                    k = min(max(np.searchsorted(curve[1], damage), 1), curve.shape[1] - 1)
                    part = (curve[1, k] - damage) / max(curve[1, k] - curve[1, k - 1], 1e-300)
                    progress = curve[0, k] + part * (curve[0, k - 1] - curve[0, k])
                    slope = curve[2, k] + part * (curve[2, k - 1] - curve[2, k])
                    surprise = damage + slope * (readings[0, row] - progress) - level
                    gain = of_level / (of_level + noise * slope * slope + 1e-14)
                    before, at = at, level + gain * surprise
                    if abs(at - before) < 0.005:
                        break
                variance = of_level + noise * slope * slope + 1e-14
                # Without the slope, a law could look good by squeezing the readings together.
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
    lives: LifeHistories,
    threshold: float,
    law: str = "learned",
    priors: Priors | None = None,
    terms: Sequence[str] = (),
) -> DegradationModel:
    """Learn from the paths of an indicator, whether or not any has reached the threshold.

    ``lives.conditions`` may hold a temperature in kelvin, and then a column for each of the
    covariates' ``terms``. ``priors`` are the engineer's: ``life`` is the mean and deviation of
    lives, and ``noise`` the deviation of a reading.
    """
    effects = tuple(_EFFECT + term for term in terms)
    course, given = learn_degradation_scale(lives, law, threshold, effects), dict(priors or {})
    life, noise = given.pop("life", None), given.pop("noise", None)
    first_term = lives.conditions.shape[1] - len(terms)
    paces = {"activation_energy": (0.6, 0.3)} if first_term else {}
    # Over its range, a covariate may well change a life by a factor of e.
    ranges = np.ptp(np.nan_to_num(lives.conditions[:, first_term:]), axis=0)
    paces |= {name: (0.0, size and 1 / size) for name, size in zip(effects, ranges, strict=True)}
    beliefs = {**LAWS[law], **paces, **given, **_NOISE_PRIORS}
    if noise:
        beliefs["noise"] = (np.log(noise[0] / abs(threshold - course.start)), noise[1] / noise[0])
    if life:
        course = replace(course, span=max(float(lives.age.max()), life[0]))
        share = life[1] / life[0] or 0.25
        beliefs["rate"] = (np.log(course.span / life[0]), share / 2)
        beliefs["rate_spread"] = (np.log(share), 0.3)
    names, (means, deviations) = tuple(beliefs), np.array(list(beliefs.values())).T
    free, rate, of_noise = deviations > 0, names.index("rate"), names.index("noise")
    # Readings that repeat exactly, as at a gauge's zero, would make no noise infinitely likely.
    quietest = -np.inf if noise else np.log(_LEAST_NOISE * rough_noise(course, lives))

    def parameters(z: np.ndarray) -> np.ndarray:
        values = means.copy()
        values[free] += deviations[free] * z
        values[of_noise] = np.logaddexp(2 * values[of_noise], 2 * quietest) / 2
        if life:  # the rate that gives such a life depends on how the clock is bent
            power = course.clock_power(dict(zip(names, values, strict=True)))
            begun = min((course.origin / life[0]) ** power, 0.99)
            values[rate] = power * values[rate] - np.log1p(-begun)
        return values

    def loss(z: np.ndarray) -> float:
        with np.errstate(all="ignore"):
            own = dict(zip(names, parameters(z), strict=True))
            value = _filtered(course, own, lives, _RELINEARISATIONS)[0]
        return float(z @ z / 2 - value) if np.isfinite(value) else 1e30

    best, worlds = _posterior(loss, int(free.sum()))
    draws = np.array([*map(parameters, worlds)])
    return DegradationModel(course, names, parameters(best), draws).with_pool(lives)


def _posterior(loss: Callable[[np.ndarray], float], size: int) -> tuple[np.ndarray, np.ndarray]:
    """The mode, and draws from the Laplace approximation corrected by Metropolis steps."""
    from scipy.optimize import minimize

    def softened(z: np.ndarray) -> float:  # limits the first steps when the start fits very badly
        return float(np.arcsinh(loss(z) / 100) * 100)

    options = {"ftol": 1e-8, "maxiter": 150}
    bounds = [(-10, 10)] * size
    best = minimize(softened, np.zeros(size), method="L-BFGS-B", bounds=bounds, options=options).x
    steps, least = 0.01 * np.eye(size), loss(best)
    bend = np.zeros((size, size))
    for i, j in zip(*np.tril_indices(size), strict=True):
        a, b = steps[i] + steps[j], steps[i] - steps[j]
        rise = loss(best + a) + loss(best - a) - loss(best + b) - loss(best - b)
        bend[i, j] = bend[j, i] = rise / 4e-4
    sizes, axes = np.linalg.eigh(bend)
    root = axes / np.sqrt(sizes.clip(1, 1e12))
    pushes = np.random.default_rng(0).standard_normal((_POSTERIOR_DRAWS // 2 * _STEPS_APART, size))
    chances, worlds = np.log(fixed_uniforms(1)[0, : len(pushes)]), []
    for way in (1, -1):  # two chains that mirror each other, so that their errors mostly cancel
        z, now = np.zeros(size), least
        for step, (push, chance) in enumerate(zip(way * pushes, chances, strict=True), 1):
            # Crank and Nicolson's step leaves that normal as it is, so only the difference counts.
            moved = 0.8 * z + 0.6 * push
            value = loss(best + root @ moved)
            if chance < now - value + (moved @ moved - z @ z) / 2:
                z, now = moved, value
            if step % _STEPS_APART == 0:
                worlds.append(best + root @ z)
    return best, np.array(worlds)
