"""A simulated wafer fab: lots pass through tools, chambers, operators and shifts."""

from collections.abc import Mapping
from datetime import datetime

import numpy as np
import polars as pl
from scipy.special import expit, logit

_STEPS = ("litho", "etch", "depo")
_CHAMBERED = ("etch", "depo")
_TOOLS, _CHAMBERS, _CREW = 4, "ABC", 3
_SHIFTS = ("early", "late", "night")
_HABIT = 0.6  # how often a lot goes on to the tool that stands next to its last one
_LOTS_PER_SHIFT = 2
_START = datetime(2026, 1, 5, 6)


def simulate_fab(
    seed: int = 0,
    *,
    lots: int = 200,
    wafers: int = 25,
    bad_rate: float = 0.05,
    lot_spread: float = 0.7,
    cause: Mapping[str, str] | None = None,
    odds_ratio: float = 4.0,
) -> pl.DataFrame:
    """A wafer fab, with a planted cause of failure or without any.

    A lot uses one tool at each step, and its wafers take turns in that tool's chambers. Routes are
    correlated and operators keep to their shifts, so other factors correlate with a cause.

    Parameters
    ----------
    seed, lots, wafers : int
        ``wafers`` is the number per lot.
    bad_rate : float
        The failure rate of a typical lot without the cause.
    lot_spread : float
        The standard deviation of the lots' random effect, in log-odds.
    cause : dict, optional
        Wafers that match every entry fail more often and have a lower yield.
    odds_ratio : float
        The factor on those wafers' odds of failing.

    Returns
    -------
    polars.DataFrame
        A row per wafer, with its route, a film thickness, a ``result`` and a ``yield``.

    Examples
    --------
    >>> simulate_fab(lots=40, cause={"etch_chamber": "ETCH-2B"}).height
    1000
    """
    rng = np.random.default_rng(seed)
    lot, slot = np.divmod(np.arange(lots * wafers), wafers)
    minutes = (lot + slot / wafers) * 8 * 60 / _LOTS_PER_SHIFT
    shift = np.arange(lots) // _LOTS_PER_SHIFT % len(_SHIFTS)
    operator = shift * _CREW + rng.integers(_CREW, size=lots)
    columns = {
        "wafer": [f"L{i + 1:04}-{j + 1:02}" for i, j in zip(lot, slot, strict=True)],
        "lot": [f"L{i + 1:04}" for i in lot],
        "time": np.datetime64(_START, "ms") + minutes.astype("timedelta64[m]"),
        "shift": np.array(_SHIFTS)[shift[lot]],
        "operator": [f"OP-{i + 1}" for i in operator[lot]],
    }
    tool = rng.integers(_TOOLS, size=lots)
    for step in _STEPS:
        tool = np.where(rng.random(lots) < _HABIT, tool, rng.integers(_TOOLS, size=lots))
        names = np.array([f"{step.upper()}-{i + 1}" for i in range(_TOOLS)])[tool[lot]]
        columns[f"{step}_tool"] = names
        if step in _CHAMBERED:
            turn = (slot + rng.integers(len(_CHAMBERS), size=lots)[lot]) % len(_CHAMBERS)
            columns[f"{step}_chamber"] = np.char.add(names, np.array(list(_CHAMBERS))[turn])
    fab = pl.DataFrame(columns)

    harm = rng.normal(0, lot_spread, lots)[lot]
    if cause:
        hit = np.logical_and.reduce([(fab[name] == level) for name, level in cause.items()])
        if not hit.any():
            raise ValueError(f"No simulated wafer matches the cause {dict(cause)}.")
        harm += np.log(odds_ratio) * hit
    failed = rng.random(len(fab)) < expit(logit(bad_rate) + harm)
    return fab.with_columns(
        pl.Series("thickness_nm", rng.normal(120, 1.5, len(fab)).round(2)),
        pl.Series("result", np.where(failed, "fail", "pass")),
        pl.Series("yield", (100 * expit(2.5 - 0.3 * rng.normal(harm, 1.5))).round(2)),
    )
