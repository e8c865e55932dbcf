"""More maps of rare and mixed patterns, made from the training wafers alone."""

from collections.abc import Callable
from functools import cache

import numpy as np

from runout.bayes.field import systematic_failures
from runout.data.maps import FAILED, NO_DIE, PASSED, Maps
from runout.schema.patterns import Patterns
from runout.spatial import MapFeatureMatrix, crop_to_dies, rotate_onto

_ENOUGH = 500  # wafers of a class
_MOST_COPIES = 3
_MIXTURES_PER_WAFER, _MOST_MIXTURES = 0.4, 2000
_WIDESPREAD = 0.4  # a pattern that fails more of the wafer than this hides any other
_FEWEST_DIES = 5
_ALIKE_IN_SIZE = 0.05  # of the hosts: those nearest in size are chosen from


def free_to_turn(measures: MapFeatureMatrix, rows: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Per row: false where its class favours a side or an axis, as ``notch side`` would."""
    sides = np.nan_to_num(measures.x[np.ix_(rows, measures.columns("place"))])
    turns = np.arange(sides.shape[1]) * 2j * np.pi / sides.shape[1]
    leanings, free = sides @ np.exp(np.outer(turns, (1, 2))), np.ones(len(rows), bool)
    for code in np.unique(y):
        own = leanings[y == code]
        agreement = np.abs(own.sum(axis=0)).max() / (np.abs(own).sum(axis=0).max() + 1e-9)
        # By Rayleigh's test, few wafers agree by chance.
        free[y == code] = agreement < 0.5 or len(own) * agreement**2 < 4
    return free


def synthesise(
    maps: Maps,
    measures: MapFeatureMatrix,
    rows: np.ndarray,
    y: np.ndarray,
    patterns: Patterns,
    seed: int,
    *,
    mix: bool,
) -> tuple[Maps, np.ndarray, np.ndarray]:
    """New maps, their targets, and for each the place in ``rows`` of the wafer behind it.

    Rare classes are turned and flipped, and moved onto clean wafers. With ``mix``, mixtures are
    simulated by laying one wafer's systematic failures on a wafer of another pattern.
    """
    rng, targets = np.random.default_rng(seed), patterns.targets(y)
    free, dies = free_to_turn(measures, rows, y), measures["dies"][rows]
    is_clean = y == patterns.clean
    is_local = ~is_clean & (measures["failed share"][rows] < _WIDESPREAD) & patterns.are_shapes
    made: list[tuple[np.ndarray, np.ndarray, int]] = []

    def grid(place: int) -> np.ndarray:
        return crop_to_dies(maps.grid(rows[place]))

    @cache
    def pattern_of(place: int) -> np.ndarray:
        own = grid(place)
        return np.where(systematic_failures(own) > 0.5, FAILED, np.minimum(own, PASSED))

    def lay(place: int, failures: np.ndarray, onto: np.ndarray, target: np.ndarray) -> None:
        moves = (rng.uniform(0, 2 * np.pi), rng.random() < 0.5) if free[place] else (0.0, False)
        failed = rotate_onto(failures, onto, *moves)
        if (failed & (onto != FAILED)).sum() >= min(_FEWEST_DIES, (grid(place) == FAILED).sum()):
            made.append((np.where(failed, FAILED, onto), target, place))

    clean_host, local_host = (
        _chooser(np.flatnonzero(each), dies, rng) for each in (is_clean, is_local)
    )
    sizes = np.bincount(y.astype(np.int64))
    for code in np.flatnonzero(sizes):
        wanted = min(min(_ENOUGH, sizes.max()) - sizes[code], _MOST_COPIES * sizes[code])
        for place in rng.choice(np.flatnonzero(y == code), max(wanted, 0)):
            if is_local[place] and is_clean.any() and rng.random() < 0.5:
                lay(place, pattern_of(place), grid(clean_host(place)), targets[place])
            elif free[place]:
                lay(place, grid(place), np.where(grid(place), PASSED, NO_DIE), targets[place])
    mixtures = min(int(_MIXTURES_PER_WAFER * len(rows)), _MOST_MIXTURES) * (mix and is_local.any())
    rarity = is_local / np.sqrt(sizes[y.astype(np.int64)])
    for place in rng.choice(len(rows), mixtures, p=rarity / rarity.sum()) if mixtures else ():
        host = local_host(place)
        if not targets[place] @ targets[host]:
            lay(place, pattern_of(place), grid(host), targets[place] + targets[host])
    new_targets = np.array([target for _, target, _ in made]).reshape(-1, targets.shape[1])
    return Maps.of([each for each, _, _ in made]), new_targets, np.array([p for *_, p in made], int)


def _chooser(hosts: np.ndarray, dies: np.ndarray, rng: np.random.Generator) -> Callable[[int], int]:
    """Picks a host with about as many dies as a given wafer, so that a thin line stays one."""
    hosts = rng.permutation(hosts)
    hosts = hosts[np.argsort(dies[hosts], kind="stable")]
    sizes, reach = dies[hosts], int(_ALIKE_IN_SIZE * len(hosts)) + 1

    def choose(place: int) -> int:
        low, high = (np.searchsorted(sizes, dies[place], side) for side in ("left", "right"))
        return int(hosts[rng.integers(max(low - reach, 0), min(high + reach, len(hosts)))])

    return choose
