"""Reordering of messages, which can arrive out of order when their senders reconnect."""

from collections.abc import Mapping

import numpy as np

from runout.live._machine import MachineState
from runout.live._readings import ReadingBatch
from runout.pipeline.stream import Follower

_GAP = 1.5  # usual steps, from which a reading may be missing


def put_in_order(
    readings: ReadingBatch,
    may_wait: np.ndarray,
    machines: Mapping[str, MachineState],
    follower: Follower,
) -> tuple[ReadingBatch, np.ndarray]:
    """Each machine's readings by time, and a mask of those that wait for a gap to be filled."""
    times, order = readings.numbers[:, 0], np.arange(len(readings))
    waits = np.zeros(len(readings), dtype=bool)
    for name, rows in readings.rows_by_machine().items() if follower.reading.roles.time else ():
        machine = machines.get(name) or MachineState([])
        latest = -np.inf if machine.latest is None else machine.latest
        furthest = np.maximum.accumulate(np.maximum(times[rows], latest))
        if follower.restarts and machine.starts_again(times[rows], furthest).any():
            continue
        order[rows] = rows[np.argsort(times[rows], kind="stable")]
        steps = np.diff(np.maximum(times[order[rows]], latest), prepend=latest)
        is_open = (steps > _GAP * follower.step) & may_wait[order[rows]]
        waits[rows] = np.logical_or.accumulate(is_open)
    return readings.only(order), waits
