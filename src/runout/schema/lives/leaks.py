"""Columns that were worked out from the failure, as prepared data sets often have them."""

from collections.abc import Mapping

import numpy as np

from runout.data.errors import listed
from runout.data.findings import Finding

_FEWEST_LIVES = 3
_ROUNDING = 0.0051  # of a share that is written to two places
_WOBBLE = 1.05  # how far a column may travel, as a multiple of its range


def leaking_sensors(
    columns: Mapping[str, np.ndarray], age: np.ndarray, ends: np.ndarray, gap: float
) -> tuple[list[str], list[Finding]]:
    """Sensors that state the remaining life, a label cut from it, the whole life or its share.

    The arrays have a row per reading of a life that failed, and ``ends`` is the age at failure.
    """
    if len(np.unique(ends)) < _FEWEST_LIVES:
        return [], []
    by_remaining, spent = np.argsort(ends - age, kind="stable"), age / ends
    stated = [(ends, gap)]
    stated += [(n * share, n * _ROUNDING) for share in (spent, 1 - spent) for n in (1, 100)]
    names = [
        name
        for name, values in columns.items()
        if _is_one_way(values[by_remaining])
        or any(np.all(np.abs(values - truth) <= slack) for truth, slack in stated)
    ]
    message = (
        f"Left out {listed(names)}: each follows exactly from when the unit failed, as if it was "
        "written afterwards. --trust keeps one that really is known beforehand."
    )
    return names, [Finding("leak", message, tuple(names))] if names else []


def _is_one_way(values: np.ndarray) -> bool:
    known = values[~np.isnan(values)]
    if len(known) < len(values) / 2 or np.ptp(known) == 0:
        return False
    return bool(np.abs(np.diff(known)).sum() <= _WOBBLE * np.ptp(known))
