"""Detection of machines that have stopped reporting, by the computer's clock or the fleet's."""

import time
from collections.abc import Iterator, Mapping
from statistics import median_high

from runout.live._machine import MachineState
from runout.pipeline.stream import Follower

_STEPS = 5  # readings that may fail to come
_SHORTEST = 60.0  # seconds
_SHORTEST_UNDATED = 3600.0  # a counter does not show the expected interval
_GRACE = 30.0  # after a start, while a broker may still deliver old messages
_FADING = 0.9  # of a long wait, with each later reading


class SilenceDetector:
    def __init__(self, follower: Follower, limit: float | None) -> None:
        self._follower, self._limit, self._started = follower, limit, time.time()

    def hear(self, machine: MachineState, *, was_silent: bool) -> None:
        """Record that a new reading of the machine was accepted."""
        now = time.time()
        if machine.heard and not was_silent:
            machine.pace = max(now - max(machine.heard, self._started), _FADING * machine.pace)
        machine.heard = now

    def overdue(self, machines: Mapping[str, MachineState]) -> Iterator[tuple[str, float]]:
        """The machines whose next reading is overdue, each with the length of its silence."""
        follower, now, is_dated = self._follower, time.time(), self._follower.is_dated
        expected = {
            n: m for n, m in machines.items() if m.scores.get("action") not in follower.ended
        }
        # The median, so that one clock that jumps ahead does not leave all the others behind.
        fleet_time = median_high([machine.latest or 0.0 for machine in expected.values()] or [0.0])
        steps = _STEPS * follower.step
        least = max(steps, _SHORTEST) if is_dated else _SHORTEST_UNDATED
        for name, machine in expected.items():
            limit = self._limit or max(least, _STEPS * machine.pace)
            waited, missed = now - (machine.heard or now), fleet_time - machine.fleet_time
            if is_dated and missed > max(limit, steps):
                yield name, missed
            elif waited > limit and now - self._started > min(limit, _GRACE):
                yield name, waited
