"""Simulated wafer sort and metrology: die maps with patterns, test values and thickness maps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from runout.data.maps import FAILED, NO_DIE, PASSED

PATTERNS = ("centre", "donut", "edge-arc", "edge-ring", "spot", "scratch")
_SHARES = (0.1, 0.04, 0.1, 0.11, 0.09, 0.06)
_MIXED = 0.22  # of the wafers with a pattern
_WAFERS_PER_LOT = 20
_RANDOM_BINS = (2, 3, 4, 5)


def _disc(size: int) -> tuple[np.ndarray, np.ndarray]:
    steps = (2 * np.arange(size) + 1 - size) / size
    x, y = np.meshgrid(steps, -steps)
    return x, y


def _damage(rng: np.random.Generator, pattern: str, size: int) -> np.ndarray:
    """Which cells a pattern covers."""
    x, y = _disc(size)
    radius, turn = np.hypot(x, y), rng.uniform(0, 2 * np.pi)
    along, across = x * np.cos(turn) + y * np.sin(turn), y * np.cos(turn) - x * np.sin(turn)
    if pattern == "centre":
        return np.hypot(along - rng.uniform(0, 0.06), across) < rng.uniform(0.16, 0.34)
    if pattern == "donut":
        return np.abs(radius - rng.uniform(0.4, 0.55)) < rng.uniform(0.08, 0.14)
    if pattern == "edge-ring":
        return radius > 1 - rng.uniform(2.2, 4) / size
    if pattern == "edge-arc":
        is_near = np.abs(np.arctan2(across, along)) < rng.uniform(0.3, 0.9)
        return is_near & (radius > rng.uniform(0.7, 0.84))
    if pattern == "spot":
        return np.hypot(along - rng.uniform(0.4, 0.6), across) < rng.uniform(0.15, 0.26)
    if pattern == "scratch":
        path = rng.uniform(-0.45, 0.45) + rng.uniform(-0.35, 0.35) * along**2
        return (np.abs(across - path) < 1.1 / size) & (np.abs(along) < rng.uniform(0.5, 0.85))
    raise ValueError(f"The patterns are {', '.join(PATTERNS)}; got {pattern!r}.")


def draw_map(
    rng: np.random.Generator, patterns: Sequence[str] = (), size: int = 26, noise: float = 0.05
) -> np.ndarray:
    """A round wafer of 0 (no die), 1 (pass) and 2 (fail); ``noise`` fail at random."""
    failed = rng.random((size, size)) < noise
    for pattern in patterns:
        failed |= _damage(rng, pattern, size) & (rng.random((size, size)) < rng.uniform(0.72, 0.97))
    on_wafer = np.hypot(*_disc(size)) <= 1
    return np.where(on_wafer, np.where(failed, FAILED, PASSED), NO_DIE).astype(np.uint8)


def die_table(grids: Sequence[np.ndarray], ids: Sequence[str]) -> pl.DataFrame:
    """A row per die with ``wafer``, ``x``, ``y`` and ``bin``; y points up."""
    found = [np.nonzero(grid) for grid in grids]
    columns = {
        "wafer": pl.Series(ids).gather(np.repeat(np.arange(len(ids)), [len(r) for r, _ in found])),
        "x": np.concatenate([columns + 1 for _, columns in found]),
        "y": np.concatenate([len(grid) - at[0] for grid, at in zip(grids, found, strict=True)]),
        "bin": np.concatenate([grid[at] for grid, at in zip(grids, found, strict=True)]),
    }
    return pl.DataFrame(columns)


def _names(count: int) -> pl.DataFrame:
    lots, slots = np.divmod(np.arange(count), _WAFERS_PER_LOT)
    names = [f"L{lot + 1:02}-{slot + 1:02}" for lot, slot in zip(lots, slots, strict=True)]
    return pl.DataFrame({"lot": [f"L{lot + 1:02}" for lot in lots], "wafer": names})


@dataclass(frozen=True)
class WaferSort:
    dies: pl.DataFrame  # lot, wafer, x, y, bin
    labels: pl.DataFrame  # wafer, pattern


def simulate_sort(wafers: int = 600, *, unlabelled: int = 20, seed: int = 0) -> WaferSort:
    """Lots of two products, each lot prone to one pattern. A probe card spoils the last."""
    rng, names = np.random.default_rng(seed), _names(wafers)
    shares = np.array(_SHARES) / sum(_SHARES)
    grids, labels = [], []
    for index in range(wafers):
        if index % _WAFERS_PER_LOT == 0:
            size, noise = rng.choice([26, 32]), rng.uniform(0.02, 0.08)
            habit = rng.choice(PATTERNS, p=shares)
        own = [habit if rng.random() < 0.3 else rng.choice(PATTERNS, p=shares)]
        own += [rng.choice(PATTERNS, p=shares)] * (rng.random() < _MIXED)
        # A ring hides an arc.
        own = sorted({*own} - {"edge-arc"} if "edge-ring" in own else {*own})
        own = own if rng.random() < sum(_SHARES) else []
        grids.append(draw_map(rng, own, size, noise))
        labels.append("+".join(own) or "none" if index < wafers - unlabelled else None)
    if unlabelled:
        grids[-1] = draw_map(rng, (), size, noise)
        grids[-1][:, ::4] = np.where(grids[-1][:, ::4], FAILED, NO_DIE)
    dies = die_table(grids, names["wafer"].to_list())
    codes = rng.choice(_RANDOM_BINS, dies.height, p=(0.5, 0.3, 0.15, 0.05))
    dies = dies.with_columns(bin=np.where(dies["bin"] == PASSED, 1, codes))
    dies = dies.join(names, on="wafer", maintain_order="left").select("lot", pl.exclude("lot"))
    return WaferSort(dies, names.select("wafer", pattern=pl.Series(labels)))


def simulate_modules(wafers: int = 200, *, size: int = 32, seed: int = 0) -> pl.DataFrame:
    """Dies with three test values. Of those that pass, about 1 in 1,000 fails in its module.

    The risk rises with leakage above that of the neighbours, and with failed neighbours.
    """
    from scipy.ndimage import gaussian_filter, uniform_filter

    rng, names = np.random.default_rng(seed), _names(wafers)
    grids, values = [], []
    for _ in range(wafers):
        grid = draw_map(rng, [*rng.choice(PATTERNS, int(rng.random() < 0.5))], size, 0.03)
        smooth = gaussian_filter(rng.normal(size=(3, size, size)), (0, 4, 4)) * 25
        own = rng.normal(size=(3, size, size))
        tests = rng.normal(size=(3, 1, 1)) * 2 + smooth + own
        log_odds = -10.8 + 2.5 * own[0] + 9 * uniform_filter((grid == FAILED) * 1.0, 3)
        fails = rng.random(grid.shape) < 1 / (1 + np.exp(-log_odds))
        grids.append(grid)
        values.append(np.vstack([tests, fails[None]])[:, grid > 0])
    leakage, threshold, speed, fails = np.hstack(values)
    dies = die_table(grids, names["wafer"].to_list()).join(names, on="wafer", maintain_order="left")
    outcome = pl.Series(np.where(fails > 0, "fail", "pass"))
    return dies.with_columns(
        leakage_na=(50 + 2 * leakage).round(2),
        threshold_mv=(420 + 3 * threshold).round(1),
        ring_mhz=(900 + 8 * speed).round(1),
        module=pl.when(pl.col("bin") == PASSED).then(outcome),
    )


def simulate_thickness(wafers: int = 200, *, seed: int = 0) -> pl.DataFrame:
    """A film at 49 sites. A worn tool leaves the edge thin, or one side thick."""
    rng = np.random.default_rng(seed)
    rings = ((0, 1), (49, 8), (98, 16), (147, 24))
    radius, angle = np.array([(r, 2 * np.pi * k / n) for r, n in rings for k in range(n)]).T
    x, y, r = radius * np.cos(angle), radius * np.sin(angle), radius / 147
    is_worn = rng.random((wafers, 1)) < 0.25
    is_thin = rng.random((wafers, 1)) < 0.5
    level, bowl, tilt = rng.normal(size=(3, wafers, 1))
    wear = np.where(is_thin, -(r**6), np.exp(-((x - 110) ** 2 + y**2) / 70**2))
    film = 500 + 4 * level + bowl * r**2 + 0.7 * tilt * y / 147 + rng.normal(size=wear.shape)
    film += is_worn * rng.uniform(2, 6, (wafers, 1)) * wear
    each = _names(wafers).with_columns(tool=pl.Series(np.where(is_worn[:, 0], "worn", "healthy")))
    return each[np.repeat(np.arange(wafers), len(x))].with_columns(
        x=np.tile(x.round(1), wafers),
        y=np.tile(y.round(1), wafers),
        thickness=film.ravel().round(2),
    )
