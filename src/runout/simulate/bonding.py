"""A simulated line that bonds glass to wafers anodically, with three planted causes of failure."""

from dataclasses import dataclass

import numpy as np
import polars as pl

# The sensor that shows each cause, and when, in seconds from the start of the run.
PLANTED_CAUSES = {"piston_force": (12.0, 15.0), "vacuum": (25.0, 35.0), "glass_bow_um": None}

_SECONDS = 40.0
_INTERVAL = 0.5


@dataclass(frozen=True)
class Bonding:
    wafers: pl.DataFrame  # a row per wafer; the newest have no outcome yet
    traces: pl.DataFrame  # stacked


def simulate_bonding(wafers: int = 1000, pending: int = 40, seed: int = 0) -> Bonding:
    """A bonding line that destroys about a tenth of its wafers.

    The piston sometimes sticks and overshoots, the chamber sometimes leaks while the voltage is
    high, and strongly bowed glass cracks. Everything else varies without doing harm.

    Parameters
    ----------
    wafers, pending : int
        The number of wafers, and how many of the newest have no outcome yet.
    seed : int

    Returns
    -------
    Bonding
        The frames ``wafers`` and ``traces``.
    """
    rng = np.random.default_rng(seed)
    time = np.arange(0, _SECONDS + _INTERVAL, _INTERVAL)

    def each(spread: float) -> np.ndarray:
        return rng.normal(0, spread, (wafers, 1))

    def noise(spread: float) -> np.ndarray:
        return rng.normal(0, spread, (wafers, len(time)))

    def rise(at: float | np.ndarray, width: float) -> np.ndarray:
        return 1 / (1 + np.exp(-(time - at) / width))

    def fault(share: float) -> np.ndarray:
        return (rng.random((wafers, 1)) < share) * rng.uniform(0.25, 1.0, (wafers, 1))

    sticking, leak, bow = fault(0.07), fault(0.06), rng.lognormal(np.log(20), 0.3, wafers)
    switched_on = rise(19 + each(0.3), 0.6) * (1 - rise(37, 0.4))
    current = switched_on * np.exp(-np.maximum(time - 19, 0) / (7 + each(0.6)))
    overshoot = 170 * sticking * np.exp(-(((time - 13.5 - each(0.3)) / 0.9) ** 2))
    sensors = {
        "charge": (1 + each(0.06)) * 12 * np.cumsum(current, axis=1) * _INTERVAL + noise(0.6),
        "flow": (40 + each(2)) * (1 - rise(6, 0.8)) + 5 + 18 * rise(36, 0.6) + noise(0.7),
        "piston_force": (800 + each(22)) * rise(9 + each(0.25), 0.7) + overshoot + noise(9),
        "vacuum": -3.2 * rise(4, 1.3) * (1 + each(0.03))
        + 0.7 * leak * rise(26, 0.7) * (1 - rise(34, 0.7))
        + noise(0.04),
        "voltage": (600 + each(10)) * switched_on + noise(4),
    }
    log_odds = -5.2 + 11 * (sticking + leak).ravel() + 0.9 * np.maximum(bow - 28, 0)
    outcome = np.where(rng.logistic(size=wafers) < log_odds, "destroyed", "good").tolist()

    names = pl.Series("wafer", [f"W{index + 1:05}" for index in range(wafers)])
    table = pl.DataFrame(
        {
            "wafer": names,
            "bonder": rng.choice(["B1", "B2", "B3"], wafers),
            "glass_supplier": rng.choice(["north", "south"], wafers),
            "glass_bow_um": bow.round(1),
            "glass_thickness_um": rng.normal(500, 6, wafers).round(1),
            "humidity_pct": rng.normal(42, 4, wafers).round(1),
            "outcome": [*outcome[: wafers - pending], *[None] * pending],
        }
    )
    stacked = {
        "wafer": names.gather(np.repeat(np.arange(wafers), len(time))),
        "time_s": np.tile(time, wafers),
    }
    stacked |= {name: values.ravel().round(3) for name, values in sensors.items()}
    return Bonding(table, pl.DataFrame(stacked))
