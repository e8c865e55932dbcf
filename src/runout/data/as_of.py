"""Look up the entries of a machine's log that come before or after each of its moments."""

import numpy as np
from numpy.typing import NDArray

from runout.data.fleet import Timeline
from runout.data.kernels import kernel, read_only


def entries_up_to(entries: Timeline, at: Timeline) -> NDArray[np.int64]:
    """Per moment, the index after its machine's last entry at or before it."""
    places = np.empty(len(at), np.int64)
    _advance(*kernel_arrays(entries), *kernel_arrays(at), places)
    return places


def window_counts(entries: Timeline, at: Timeline, width: float) -> NDArray[np.int64]:
    """How many entries lie in ``(t - width, t]``."""
    return entries_up_to(entries, at) - entries_up_to(entries, at.shifted(-width))


def last_entry(entries: Timeline, at: Timeline) -> NDArray[np.int64]:
    """Per moment, its machine's last entry at or before it; -1 where there is none."""
    places = entries_up_to(entries, at)
    return np.where(places > entries.offsets[at.machines], places - 1, -1)


def next_entry(entries: Timeline, at: Timeline) -> NDArray[np.int64]:
    """Per moment, its machine's first entry after it; -1 where there is none."""
    places = entries_up_to(entries, at)
    return np.where(places < entries.offsets[at.machines + 1], places, -1)


def values_at(values: np.ndarray, places: np.ndarray) -> NDArray[np.float64]:
    """The values at the indices from ``last_entry`` or ``next_entry``; NaN for -1."""
    return np.where(places < 0, np.nan, values[places]) if len(values) else places * np.nan


def time_since(entries: Timeline, at: Timeline) -> NDArray[np.float64]:
    """Per moment, how long ago its machine's last entry was; NaN where there is none."""
    return at.times - values_at(entries.times, last_entry(entries, at))


def just_before(moments: Timeline) -> Timeline:
    """The moments at which an entry with the same stamp is still to come."""
    return Timeline(np.nextafter(moments.times, -np.inf), moments.offsets)


def kernel_arrays(timeline: Timeline) -> tuple[np.ndarray, np.ndarray]:
    """The times and the offsets, as compiled code takes them."""
    return read_only(timeline.times, np.float64), read_only(timeline.offsets, np.int64)


@kernel
def _advance(
    times: np.ndarray, offsets: np.ndarray, at: np.ndarray, starts: np.ndarray, places: np.ndarray
) -> None:
    for machine in range(len(starts) - 1):
        place = offsets[machine]
        for moment in range(starts[machine], starts[machine + 1]):
            while place < offsets[machine + 1] and times[place] <= at[moment]:
                place += 1
            places[moment] = place
