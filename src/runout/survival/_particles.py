"""A user-defined degradation law, tracked by a particle filter.

Each particle is a draw of the law's parameters, kept as the path that it gives. The model is
therefore plain arrays: it is saved and scored without the function that made it. What the law
misses is a random walk around the path, which a Kalman filter follows for every particle.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp, ndtri

from runout.data.errors import InputError
from runout.data.tags import saved
from runout.survival._degradation import FUTURES, Priors, fixed_uniforms, sample_quantiles
from runout.survival._histories import LEVELS, LifeHistories
from runout.survival._laws import DegradationScale, learn_degradation_scale, rough_noise

_PARTICLES = 4096
_AGES = 240
_MOST_READINGS = 1500  # to learn the fleet's prior from
_PRIOR_LIVES = 2.0  # what the engineer's prior counts for, against the fleet's lives
_DIFFUSIONS = (0.01, 0.04, 0.15)


@saved("survival.particle_filter")
@dataclass(frozen=True)
class ParticleFilterModel:
    course: DegradationScale
    names: tuple[str, ...]
    draws: NDArray[np.float64]  # particles x parameters
    ages: NDArray[np.float64]
    paths: NDArray[np.float32]  # ages x particles, as progress
    noise: float
    diffusion: float

    def parameters(self) -> dict[str, tuple[float, float]]:
        """The fleet's mean and deviation of each parameter."""
        moments = zip(
            self.draws.mean(axis=0).tolist(), self.draws.std(axis=0).tolist(), strict=True
        )
        return dict(zip(self.names, moments, strict=True))

    def _path_at(self, age: float) -> np.ndarray:
        place = np.interp(age, self.ages, np.arange(_AGES))
        below = min(int(place), _AGES - 2)
        return self.paths[below] + (place - below) * (self.paths[below + 1] - self.paths[below])

    def track(
        self, lives: LifeHistories, life: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
        """After each reading: the particles' log weights, offsets, and the offsets' variance."""
        first, last = (
            lives.memory["particles"].only(np.array([row]))
            for row in (lives.offsets[life], lives.offsets[life + 1] - 1)
        )
        state = first.recall(np.r_[self.noise**2, 0.0, np.zeros(2 * len(self.draws))][None])[0]
        (variance, then), (logs, offsets) = state[:2], state[2:].reshape(2, -1)
        progress = self.course.progress(lives.values[lives.rows(life), 0])
        progress[:1][first.is_old(1)] = np.nan  # it is in the state already
        for age, seen in zip(lives.age[lives.rows(life)], progress, strict=True):
            variance, then = variance + self.diffusion**2 * (age - then) / self.course.span, age
            if not np.isnan(seen):
                surprise, total = seen - self._path_at(age) - offsets, variance + self.noise**2
                logs = logs - (surprise**2 / total + np.log(total)) / 2
                offsets = offsets + variance / total * surprise
                variance *= 1 - variance / total
            yield logs, offsets, variance
        last.keep(np.r_[variance, then, logs, offsets][None])

    def quantiles(self, lives: LifeHistories, rows: np.ndarray) -> NDArray[np.float64]:
        """Rows x levels of remaining life; infinite beyond the last of ``ages``."""
        result, places = np.empty((len(rows), len(LEVELS))), {r: k for k, r in enumerate(rows)}
        z = ndtri(fixed_uniforms(1)[0])
        for life in np.unique(lives.owner[rows]):
            for row, state in enumerate(self.track(lives, life), int(lives.offsets[life])):
                if row in places:
                    result[places[row]] = sample_quantiles(
                        self._sample_lives(lives.age[row], *state, z)
                    )
        return result

    def _sample_lives(
        self, age: float, logs: np.ndarray, offsets: np.ndarray, variance: float, z: np.ndarray
    ) -> np.ndarray:
        mass = np.cumsum(np.exp(logs - logs.max()))
        chosen = np.searchsorted(mass, (np.arange(FUTURES) + 0.5) / FUTURES * mass[-1])
        ahead = np.r_[0, self.ages[self.ages > age] - age]
        paths = np.vstack([self._path_at(age)[chosen], self.paths[self.ages > age][:, chosen]])
        doubt = np.sqrt(variance + self.diffusion**2 * ahead / self.course.span)
        levels = paths + offsets[chosen] + doubt[:, None] * z
        after, each = (levels >= 1).argmax(axis=0), np.arange(FUTURES)
        before = np.maximum(after - 1, 0)
        low, high = levels[before, each], levels[after, each]
        time = ahead[before] + (1 - low) / np.maximum(high - low, 1e-12) * (
            ahead[after] - ahead[before]
        )
        return np.where(high >= 1, time, np.inf)[None]


def fit_custom_law(
    lives: LifeHistories,
    threshold: float,
    law: Callable[..., np.ndarray],
    priors: Priors,
    horizon: float,
) -> ParticleFilterModel:
    """``law(age, **parameters)`` gives the indicator. ``priors`` has a normal for each parameter.

    With several lives, the prior moves to what they showed. ``noise`` may be among the priors.
    """
    course, priors = learn_degradation_scale(lives, "own", threshold), dict(priors)
    stated = priors.pop("noise", None)
    noise = stated[0] / abs(threshold - course.start) if stated else rough_noise(course, lives)
    far = np.geomspace(2 * course.span, 3 * course.span + 2 * horizon, _AGES // 3)
    ages = np.r_[np.linspace(0, 2 * course.span, _AGES - len(far), endpoint=False), far]
    z = np.random.default_rng(0).standard_normal((_PARTICLES, len(priors)))
    means, deviations = np.array(list(priors.values())).T

    def drawn(mean: np.ndarray, root: np.ndarray, diffusion: float) -> ParticleFilterModel:
        draws = means + deviations * (mean + z @ root.T)
        paths = course.progress(_paths(law, ages, dict(zip(priors, draws.T, strict=True))))
        paths = np.nan_to_num(paths, nan=-1e3).clip(-1e3, 1e3).astype(np.float32)
        return ParticleFilterModel(course, tuple(priors), draws, ages, paths, noise, diffusion)

    few = lives.thinned(_MOST_READINGS)
    options = [drawn(0 * means, np.eye(len(means)), _DIFFUSIONS[0])]
    options += [replace(options[0], diffusion=value) for value in _DIFFUSIONS[1:]]
    logs = np.array(
        [[_final_log_weights(one, few, life) for life in range(len(few))] for one in options]
    )
    best = int(logsumexp(logs, axis=2).sum(axis=1).argmax())
    if len(lives) == 1:
        return options[best]
    weights = np.exp(logs[best] - logsumexp(logs[best], axis=1, keepdims=True)).sum(axis=0)
    weights = (weights + _PRIOR_LIVES / _PARTICLES) / (len(few) + _PRIOR_LIVES)
    mean = weights @ z
    spread = (z - mean).T * weights @ (z - mean) + 1e-9 * np.eye(len(mean))
    return drawn(mean, np.linalg.cholesky(spread), _DIFFUSIONS[best])


def _final_log_weights(model: ParticleFilterModel, lives: LifeHistories, life: int) -> np.ndarray:
    logs = np.zeros(0)
    for state in model.track(lives, life):
        logs = state[0]
    return logs


def _paths(law: Callable[..., np.ndarray], ages: np.ndarray, draws: dict) -> np.ndarray:
    try:
        with np.errstate(all="ignore"):
            paths = np.asarray(law(ages[:, None], **draws), np.float64)
        paths = np.broadcast_to(paths, (len(ages), _PARTICLES))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The law cannot be used ({error}). It must take the age and then, by name, each "
            "parameter of the prior, all as NumPy arrays, and return the indicator."
        ) from error
    if np.isnan(paths[1]).mean() > 0.5:
        raise InputError("The law is undefined for most values of its priors. Check --prior.")
    return paths
