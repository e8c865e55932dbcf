"""Simulated gearboxes under one weather, whose temperatures follow the load with a lag."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
from scipy.signal import lfilter

from runout.simulate.pumps import ar1_paths

_START, _STEP = datetime(2026, 1, 1), timedelta(minutes=10)
_WARM_UP = 200


def simulate_gearboxes(
    rows: int, machines: int = 3, extra_sensors: int = 0, seed: int = 0
) -> pl.DataFrame:
    """``rows`` readings each. The conditions are ``load_kw``, ``speed_rpm`` and ``ambient_c``."""
    rng, count = np.random.default_rng(seed), rows + _WARM_UP
    wind, weather = ar1_paths(rng, count, 2, 0.97).T
    ambient = 15 + 3 * weather + 4 * np.sin(np.arange(count) * 2 * np.pi / 144)
    time = pl.datetime_range(_START, _START + _STEP * (rows - 1), _STEP, eager=True)
    # Per sensor: its rise with the load and with its square, its lag in readings, and its noise.
    plans = {
        "bearing_c": (18, 14, 4, 0.5),
        "oil_c": (15, 6, 12, 0.4),
        "winding_c": (10, 45, 7, 0.8),
    }
    plans |= {
        f"sensor_{k + 1}": tuple(rng.uniform([0, 0, 1, 0.3], [30, 30, 15, 1.0]))
        for k in range(extra_sensors)
    }
    frames = []
    for machine in range(machines):
        load = 1 / (1 + np.exp(-1.3 * wind - 0.6 * ar1_paths(rng, count, 1, 0.8)[:, 0]))
        noise = ar1_paths(rng, count, len(plans) + 3, 0.3).T
        readings = {
            "load_kw": 2000 * load,
            "speed_rpm": 900 + 700 * np.sqrt(load) + 15 * noise[-1],
            "ambient_c": ambient + 0.2 * noise[-2],
            "vibration_mm_s": 1 + 2 * load + 0.1 * noise[-3],
        }
        for (name, (linear, square, lag, size)), own in zip(plans.items(), noise, strict=False):
            kept, heat = np.exp(-1 / lag), ambient + linear * load + square * load**2
            readings[name] = rng.normal(20, 2) + lfilter([1 - kept], [1, -kept], heat) + size * own
        columns = {name: values[_WARM_UP:].round(3) for name, values in readings.items()}
        frames.append(pl.DataFrame({"machine": f"G{machine + 1}", "time": time, **columns}))
    return pl.concat(frames)
