"""A simulated coating step with three tools that should match."""

import numpy as np
import polars as pl

OFFSETS = {"A": 0.0, "B": 0.0, "C": 2.5}  # nm
_NOISE = np.array([0.6, 0.6, 1.1])
_THICK_SHARE = np.array([0.25, 0.75, 0.5])


def simulate_coating(seed: int = 0, *, lots: int = 90, wafers: int = 8) -> pl.DataFrame:
    """Lots that take turns on three tools, of which one coats thicker and less evenly.

    Tool B gets more of the thicker of two products, so its plain mean misleads.

    Parameters
    ----------
    seed, lots, wafers : int
        ``wafers`` is the number per lot.

    Returns
    -------
    polars.DataFrame
        A row per wafer, with its ``lot``, ``time``, ``tool``, ``product`` and ``thickness_nm``.

    Examples
    --------
    >>> simulate_coating(lots=6).shape
    (48, 5)
    """
    rng, lot = np.random.default_rng(seed), np.arange(lots).repeat(wafers)
    tool = lot % len(OFFSETS)
    is_thick = rng.random(lots)[lot] < _THICK_SHARE[tool]
    level = 120 + np.array([*OFFSETS.values()])[tool] + 4 * is_thick + rng.normal(0, 0.6, lots)[lot]
    return pl.DataFrame(
        {
            "lot": [f"L{number + 1:03}" for number in lot],
            "time": np.datetime64("2026-03-02T06:00", "us") + lot * np.timedelta64(8, "h"),
            "tool": np.array([*OFFSETS])[tool],
            "product": np.where(is_thick, "thick", "thin"),
            "thickness_nm": rng.normal(level, _NOISE[tool]).round(2),
        }
    )
