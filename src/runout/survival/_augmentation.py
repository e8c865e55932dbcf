"""Data augmentation: synthetic run-to-failure histories from a few real ones.

Damage grows from 0 to 1 by an exponential law, and each signal moves in step with it from a
start to an end. A generated life takes its length, bend, starts and ends from the fleet's
spread, and its noise in runs of real readings, as they came in whatever regimes the unit was in.
"""

from dataclasses import dataclass

import numpy as np

from runout.survival._histories import LifeHistories
from runout.survival._lifetimes import Lifetimes, fit_life_law

_BENDS = np.geomspace(0.2, 80, 73)
_NEIGHBOURS = 15
_SMOOTHING = 0.7
_DOUBT = 2.4  # over the root of the number of lives: spread that so few may have failed to show
_LEAST_SPREAD = 0.05  # of the logs of length and bend
_RUNS_PER_LIFE = 25


def damage(share_of_life: np.ndarray, bend: np.ndarray | float) -> np.ndarray:
    """Rises from 0 to 1: evenly for a bend near zero, and ever later for a larger one."""
    return np.expm1(bend * share_of_life) / np.expm1(bend)


@dataclass(frozen=True)
class WearPaths:
    """The damage curve fitted to each failed life, and its residuals."""

    length: np.ndarray
    bend: np.ndarray
    start: np.ndarray  # lives x signals
    end: np.ndarray
    noise: np.ndarray  # readings x signals

    def along(self, directions: np.ndarray) -> "WearPaths":
        """The same paths for combinations of the signals (signals x combinations)."""
        moved = (part @ directions for part in (self.start, self.end, self.noise))
        return WearPaths(self.length, self.bend, *moved)


def fit_wear_paths(lives: LifeHistories) -> WearPaths:
    """Least squares for each failed life, with one bend for all its signals."""
    fits = []
    for life in np.flatnonzero(lives.failed):
        age, y = lives.age[lives.rows(life)], lives.values[lives.rows(life)]
        known = ~np.isnan(y).any(axis=1)
        age, y = (age[known], y[known]) if known.any() else (age, np.zeros_like(y))
        shapes = damage(age / lives.end[life], _BENDS[:, None])
        centred = shapes - shapes.mean(axis=1, keepdims=True)
        # The small ridge keeps a record that stops well before its failure from running wild.
        along, sizes = centred @ y, (centred**2).sum(axis=1) + 1e-3
        best = int(((along**2).sum(axis=1) / sizes).argmax())
        travel = along[best] / sizes[best]
        start = y.mean(axis=0) - shapes[best].mean() * travel
        fits.append(
            (_BENDS[best], start, start + travel, y - start - np.outer(shapes[best], travel))
        )
    bends, starts, ends, noise = zip(*fits, strict=True)
    lengths = lives.end[lives.failed]
    return WearPaths(lengths, np.array(bends), np.array(starts), np.array(ends), np.vstack(noise))


def generate_lives(
    paths: WearPaths, count: int, gap: float, rng: np.random.Generator, stretch: float = 1.0
) -> LifeHistories:
    """Lives read every ``gap``, each drawn near a real one and those with a similar end state.

    Keeping to such neighbours keeps failure modes apart. ``stretch`` lengthens all lives, for a
    fleet whose long-lived units are still running.
    """
    real = np.column_stack([np.log(paths.length), np.log(paths.bend), paths.start, paths.end])
    donors = rng.permutation(np.arange(max(count, len(real))) % len(real))[:count]
    apart = np.linalg.norm(paths.end[donors, None] - paths.end, axis=2)
    near = real[np.argsort(apart, axis=1, kind="stable")[:, :_NEIGHBOURS]]
    middle, freedom = near.mean(axis=1), max(near.shape[1] - 1, 1)
    offsets = (near - middle[:, None]) / np.sqrt(freedom)
    spread = np.linalg.norm(offsets, axis=1)
    spread[:, :2] = np.maximum(spread[:, :2], _LEAST_SPREAD)
    drawn = middle + np.sqrt(1 - _SMOOTHING**2) * (real[donors] - middle)
    drawn += _SMOOTHING * np.einsum("lnp,ln->lp", offsets, rng.normal(size=near.shape[:2]))
    drawn += _DOUBT / np.sqrt(len(real)) * spread * rng.normal(size=drawn.shape)

    length = np.clip(np.exp(drawn[:, 0]), paths.length.min() / 3, 3 * paths.length.max()) * stretch
    readings = np.maximum(length // gap, 2).astype(np.int64)
    first, owner = np.r_[0, readings.cumsum()], np.repeat(np.arange(count), readings)
    age = (np.arange(len(owner)) - first[owner] + 1) * gap
    bend = np.exp(drawn[:, 1]).clip(_BENDS[0], _BENDS[-1])
    worn = damage(age / (readings * gap)[owner], bend[owner])[:, None]
    start, end = np.split(drawn[:, 2:], 2, axis=1)
    run = max(len(paths.noise) // len(real) // _RUNS_PER_LIFE, 1)
    picks = rng.integers(0, len(paths.noise), len(age) // run + 1)[:, None] + np.arange(run)
    noise = paths.noise[picks.ravel()[: len(age)] % len(paths.noise)]
    values = start[owner] + worn * (end - start)[owner] + noise
    return LifeHistories(
        first, age, values, np.zeros((len(age), 0)), readings * gap, np.ones(count, bool)
    )


def generate_like(lives: LifeHistories, paths: WearPaths, rows: int, seed: int) -> LifeHistories:
    """About ``rows`` readings of lives as long as the fleet's, its running ones counted."""
    law = fit_life_law(Lifetimes.of_histories(lives), "lognormal", steady=True)
    stretch = float(np.clip(law.scale / np.exp(np.log(paths.length).mean()), 1, 2))
    gap = max(lives.gap, paths.length.mean() / 20_000)
    count = int(np.clip(rows * gap / paths.length.mean(), 40, 500))
    return generate_lives(paths, count, gap, np.random.default_rng(seed), stretch)
