"""Outliers of a numeric target that are recording errors and not real excursions."""

import numpy as np

_MOST_SHARE = 0.01
_RUN = 3  # this many far values close together are a real event, not an error
_RUN_REACH = 5
_IMPOSSIBLE_FACTOR = 8


def target_outliers(
    y: np.ndarray, learn: np.ndarray, order: np.ndarray, groups: np.ndarray | None
) -> np.ndarray:
    """A mask of the few values that lie far from all others and come alone.

    The limits are set by the rows in ``learn``; ``order`` lists the labelled rows as they were
    made. Values many times the size of any other are absurd even side by side.
    """
    ordered = np.sort(y[learn])
    most = max(int(_MOST_SHARE * len(ordered)), min(len(ordered) // 25, 4), 1)
    core = ordered[-most - 1] - ordered[most]
    absurd = np.zeros(len(y), dtype=bool)
    if core == 0:
        return absurd
    # Walk out from the core until a gap wider than twice all that lies inside it.
    low, high = ordered[most], ordered[-most - 1]
    for value in ordered[-most:]:
        high = value if value - high <= 2 * (high - low) else high
    for value in ordered[most - 1 :: -1]:
        low = value if low - value <= 2 * (high - low) else low
    values = y[order]
    far = np.flatnonzero((values > high + 2 * (high - low)) | (values < low - 2 * (high - low)))
    neighbours = np.searchsorted(far, far + _RUN_REACH, "right") - np.searchsorted(
        far, far - _RUN_REACH
    )
    in_run = neighbours >= _RUN
    if groups is not None:
        own = groups[order[far]]
        in_run |= np.bincount(own)[own] >= _RUN
    is_impossible = np.abs(values[far]) > _IMPOSSIBLE_FACTOR * max(abs(low), abs(high))
    # A run shows that such values do occur, so lone ones within its reach are real too.
    real = values[far][in_run & ~is_impossible]
    reach = (real.min(initial=low) - core, real.max(initial=high) + core)
    absurd[order[far]] = (values[far] < reach[0]) | (values[far] > reach[1])
    return absurd
