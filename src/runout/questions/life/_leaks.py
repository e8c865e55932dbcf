"""Columns that were worked out from the failure, as prepared data sets often have them."""

from collections.abc import Collection, Sequence

import numpy as np

from runout.data.errors import listed
from runout.data.findings import Finding
from runout.survival import LifeHistories

_FEWEST_LIVES = 3
_ROUNDING = 0.0051  # of a share that is written to two places
_WOBBLE = 1.05  # how far a column may travel, as a multiple of its range


def leaking_sensors(
    lives: LifeHistories, sensors: Sequence[str], trusted: Collection[str]
) -> tuple[list[str], list[Finding]]:
    """Sensors that state the remaining life, a label cut from it, the whole life or its share."""
    ended = lives.only(lives.failed)
    if len(np.unique(ended.end)) < _FEWEST_LIVES:
        return [], []
    ends, gap = ended.end[ended.owner], ended.gap
    by_remaining, spent = np.argsort(ended.remaining, kind="stable"), ended.age / ends
    stated = [(ends, gap)]
    stated += [(n * share, n * _ROUNDING) for share in (spent, 1 - spent) for n in (1, 100)]
    names = [
        name
        for name, values in zip(sensors, ended.values.T, strict=False)
        if name not in trusted
        and (
            _is_one_way(values[by_remaining])
            or any(np.all(np.abs(values - truth) <= slack) for truth, slack in stated)
        )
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
