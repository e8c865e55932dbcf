"""Simulated sensor streams: pumps with planted faults, and a plain stationary process."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import polars as pl
from scipy.signal import lfilter

_READINGS_A_DAY = 144
_START = datetime(2026, 3, 2)
_WARM_UP = 200


@dataclass(frozen=True)
class Pumps:
    healthy: pl.DataFrame
    later: pl.DataFrame
    faults: pl.DataFrame  # a row per planted fault


def ar1_paths(rng: np.random.Generator, rows: int, columns: int, memory: float) -> np.ndarray:
    """First-order autoregressions of unit variance."""
    noise = rng.normal(size=(rows + _WARM_UP, columns))
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise, axis=0)[_WARM_UP:]


def simulate_stationary(
    rows: int, sensors: int = 6, memory: float = 0.8, seed: int = 0
) -> pl.DataFrame:
    """A column ``t`` and correlated sensors, whose neighbouring rows correlate by ``memory``."""
    rng = np.random.default_rng(seed)
    loadings = rng.normal(size=(2, sensors))
    values = ar1_paths(rng, rows, 2, memory) @ loadings + 0.5 * ar1_paths(
        rng, rows, sensors, memory
    )
    return pl.DataFrame({"t": np.arange(rows)} | {f"s{k + 1}": v for k, v in enumerate(values.T)})


def simulate_pumps(healthy_days: int = 42, later_days: int = 14, seed: int = 0) -> Pumps:
    """Three pumps that idle from midnight to five. Each has one fault in the later days."""
    rng = np.random.default_rng(seed)
    healthy, later = healthy_days * _READINGS_A_DAY, later_days * _READINGS_A_DAY
    row = np.arange(healthy + later)
    step = timedelta(days=1) / _READINGS_A_DAY
    time = pl.datetime_range(_START, _START + step * int(row[-1]), step, eager=True)
    runs = row % _READINGS_A_DAY >= 30
    morning = healthy + 45
    plans = {
        "P1": ("hot bearing", morning + later_days * 6 // 10 * _READINGS_A_DAY, len(row)),
        "P2": ("leak", morning + later_days // 4 * _READINGS_A_DAY, 70),
        "P3": ("stuck sensor", morning + later_days // 2 * _READINGS_A_DAY, 60),
    }
    frames, faults = [], []
    for pump, (fault, start, length) in plans.items():
        load, noise = ar1_paths(rng, len(row), 1, 0.9)[:, 0], ar1_paths(rng, len(row), 5, 0.3).T
        own = rng.normal(size=3)
        readings = {
            "flow_m3h": runs * (120 + 2 * own[0] + 4 * load + 0.8 * noise[0]),
            "pressure_bar": 1 + runs * (5.2 - 0.15 * load) + 0.03 * noise[1],
            "current_a": runs * (41 + own[1] + 1.1 * load + 0.3 * noise[2]),
            "bearing_c": 24 + runs * (37 + 1.5 * own[2] + 0.8 * load) + 0.4 * noise[3],
            "vibration_mm_s": 0.2 + runs * (2.1 + 0.08 * noise[4]) + 0.02 * noise[4],
        }
        during = (row >= start) & (row < start + length)
        if fault == "hot bearing":
            readings["bearing_c"] += during * (1 + 6 * (row - start) / (len(row) - start))
        elif fault == "leak":
            readings["flow_m3h"] -= during * 5.0
        else:
            readings["pressure_bar"][during] = readings["pressure_bar"][start]
        readings["run_hours"] = 8000 + np.cumsum(runs) / 6
        columns = {name: values.round(3) + 0.0 for name, values in readings.items()}
        frames.append(pl.DataFrame({"pump": pump, "time": time, **columns}))
        faults.append((pump, time[start], time[int(row[during][-1])], fault))
    whole = pl.concat(frames).sort("time", "pump")
    is_healthy = whole["time"] < time[healthy]
    table = pl.DataFrame(faults, schema=["pump", "start", "end", "fault"], orient="row")
    return Pumps(whole.filter(is_healthy), whole.filter(~is_healthy), table)
