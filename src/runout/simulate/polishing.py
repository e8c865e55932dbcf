"""A simulated polishing line whose defect takes both a trace and a wafer map to see."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from runout.simulate.wafers import die_table, draw_map

_PATTERNS = ((), ("edge-ring",), ("centre",), ("scratch",))
_SHARES = (0.35, 0.35, 0.15, 0.15)
_SURGING = 0.35


@dataclass(frozen=True)
class Polishing:
    wafers: pl.DataFrame
    traces: pl.DataFrame  # stacked
    dies: pl.DataFrame  # from the wafer sort before polishing


def simulate_polishing(wafers: int = 800, unmapped: float = 0.0, seed: int = 0) -> Polishing:
    """A polishing line where a wafer cracks if a pressure surge at 18 to 22 s meets a weak edge.

    The edge shows as a ring of failed dies. Neither does harm alone, and each affects about a third
    of the wafers.

    Parameters
    ----------
    wafers, seed : int
    unmapped : float
        The share of wafers that have no map.

    Returns
    -------
    Polishing
        The frames ``wafers``, ``traces`` and ``dies``.
    """
    rng, time = np.random.default_rng(seed), np.arange(0, 40.5, 1.0)
    names = pl.Series("wafer", [f"W{index + 1:04}" for index in range(wafers)])
    patterns = [_PATTERNS[k] for k in rng.choice(len(_PATTERNS), wafers, p=_SHARES)]
    grids = [draw_map(rng, own, 20, rng.uniform(0.02, 0.2)) for own in patterns]
    surge = (rng.random(wafers) < _SURGING) * rng.uniform(0.5, 1.0, wafers)
    is_weak = np.array([own == ("edge-ring",) for own in patterns])
    cracks = rng.random(wafers) < np.where(is_weak & (surge > 0), 0.9, 0.01)

    def sensor(level: float, spread: float) -> np.ndarray:
        own = level * rng.normal(1, 0.03, (wafers, 1)) * (1 - np.exp(-time / 2))
        return own + rng.normal(0, spread, own.shape)

    sensors = {
        "head_pressure": sensor(28, 0.4) + 4 * surge[:, None] * np.exp(-(((time - 20) / 1.5) ** 2)),
        "slurry_flow": sensor(200, 3),
    }
    table = {
        "wafer": names,
        "polisher": rng.choice(["P1", "P2"], wafers),
        "pad_hours": rng.uniform(0, 30, wafers).round(1),
        "outcome": np.where(cracks, "cracked", "good"),
    }
    stacked = {
        "wafer": names.gather(np.repeat(np.arange(wafers), len(time))),
        "time_s": np.tile(time, wafers),
        **{name: values.ravel().round(2) for name, values in sensors.items()},
    }
    mapped = np.flatnonzero(rng.random(wafers) >= unmapped)
    dies = die_table([grids[k] for k in mapped], names.gather(mapped).to_list())
    return Polishing(pl.DataFrame(table), pl.DataFrame(stacked), dies)
