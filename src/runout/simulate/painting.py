"""The history of a paint line, with a known best setting, a confounder and a consequence."""

import numpy as np
import polars as pl


def true_adhesion(oven: np.ndarray, speed: np.ndarray, is_steel: np.ndarray) -> np.ndarray:
    """In MPa. It is highest with the oven at 185 and a speed of 4."""
    heat, pace = (oven - 185) / 12, (speed - 4) / 1.5
    return 9 - heat**2 - 0.8 * pace**2 + 0.6 * heat * pace + 3 * is_steel


def true_thickness(speed: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """In micrometres."""
    return 60 + 0.5 * (flow - 120) - 4 * (speed - 4)


def simulate_painting(parts: int = 600, seed: int = 0) -> pl.DataFrame:
    """A row per part. Steel is run hotter than aluminium, and both faster than is best.

    Parameters
    ----------
    parts, seed : int
        The number of parts, and the seed of the random numbers.

    Returns
    -------
    polars.DataFrame
        The settings, the conditions, and each part's ``adhesion`` and ``thickness``.
    """
    rng = np.random.default_rng(seed)
    is_steel = rng.random(parts) < 0.4
    oven = rng.normal(174 + 10 * is_steel, 7).round(1)
    speed, flow = rng.normal(5, 0.8, parts).round(2), rng.normal(122, 9, parts).round(1)
    adhesion = true_adhesion(oven, speed, is_steel) + rng.normal(0, 0.5, parts)
    return pl.DataFrame(
        {
            "part": [f"P{number:05d}" for number in range(1, parts + 1)],
            "substrate": np.where(is_steel, "steel", "aluminium"),
            "oven": oven,
            "speed": speed,
            "flow": flow,
            "surface_temperature": (oven - 4 * speed + rng.normal(0, 1, parts)).round(1),
            "humidity": rng.normal(50, 8, parts).round(1),
            "adhesion": adhesion.round(2),
            "thickness": (true_thickness(speed, flow) + rng.normal(0, 1.2, parts)).round(1),
        }
    )
