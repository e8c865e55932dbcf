"""The state of one machine in a stream, and the rules that accept or reject its readings."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

ACCEPTED, REPEATED, LATE, AHEAD, HELD, STRAY, TOO_MANY = range(7)
REMEMBERED = 256  # digests kept to detect repeats; an older repeat counts as late
_DAY = 86_400.0


@dataclass(frozen=True)
class TimeLimits:
    """Limits on timestamps. One wrong time in the future would make all later readings late."""

    ahead_of: float  # a later time is accepted only within a day of the last
    leap: float  # a reading after a longer gap is held until the next one confirms it
    may_restart: bool


@dataclass
class RecentReadings:
    """The past readings that a machine's next batch needs, with the filters' state at each."""

    numbers: np.ndarray
    texts: np.ndarray
    notes: np.ndarray
    new: int = 0  # rows at its end that came with the last batch


@dataclass
class MachineState:
    ids: list[str]
    count: int = 0  # accepted readings
    first: float | None = None  # times, on the fleet's axis
    latest: float | None = None
    heard: float | None = None  # by the computer's clock
    fleet_time: float = 0.0  # the furthest time of any machine's readings up to its latest
    pace: float = 0.0  # the longest recent wait between its readings, likewise
    late: int = 0  # late readings since the last accepted one
    held: list[list] | None = None  # the numbers and texts of a reading that leapt ahead
    scores: dict[str, Any] = field(default_factory=dict)  # the latest
    trail: list[float | None] = field(default_factory=list)  # the last headline figures
    digests: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    tail: RecentReadings | None = None

    def admit(
        self, times: np.ndarray, digests: np.ndarray, gate: TimeLimits
    ) -> tuple[np.ndarray, np.ndarray]:
        """Per reading, its status (``ACCEPTED`` and so on) and the counter restarts so far."""
        fates, restarts = np.full(len(times), ACCEPTED), np.zeros(len(times), np.int64)
        latest = times[0] - gate.leap / 2 if self.latest is None else self.latest
        steps = times - np.concatenate([[latest], times[:-1]])
        if steps.min() > 0 and steps.max() <= gate.leap and times[-1] <= gate.ahead_of:
            self.first = float(times[0]) if self.first is None else self.first
            self.latest = float(times[-1])
        else:
            self._admit_singly(times.tolist(), digests.tolist(), gate, fates, restarts)
        self.late = 0 if (fates == ACCEPTED).any() else self.late + int((fates == LATE).sum())
        self._remember(digests[fates == ACCEPTED])
        return fates, restarts

    def _admit_singly(
        self,
        times: list[float],
        digests: list[int],
        gate: TimeLimits,
        fates: np.ndarray,
        restarts: np.ndarray,
    ) -> None:
        seen, held = set(self.digests.tolist()), None
        for row, (time, digest) in enumerate(zip(times, digests, strict=True)):
            latest = -np.inf if self.latest is None else self.latest
            starts_again = gate.may_restart and self.starts_again(time, latest)
            if digest in seen:
                fates[row] = REPEATED
            elif time > max(gate.ahead_of, latest + _DAY):
                fates[row] = AHEAD
            elif time < latest and not starts_again:
                fates[row] = LATE
            else:
                seen.add(digest)
                if held is not None:
                    is_borne_out = time >= times[held]
                    fates[held] = ACCEPTED if is_borne_out else STRAY
                    latest, held = times[held] if is_borne_out else latest, None
                if starts_again or self.latest is None:
                    restarts[row:] += starts_again
                    self.first = self.latest = time
                elif time - latest > gate.leap:
                    fates[row], held, self.latest = HELD, row, latest
                else:
                    self.latest = time

    def starts_again(self, time: Any, latest: Any) -> Any:
        """Whether a counter has restarted. It takes numbers or arrays."""
        return (time <= max(self.first or 0.0, 1.0)) & (4 * time < latest)

    def count_in(self, digests: np.ndarray, *, is_named: bool) -> np.ndarray:
        """The status of readings without a time. Equal ones are repeats only if they have ids."""
        fates = np.full(len(digests), REPEATED if is_named else ACCEPTED)
        if is_named:
            firsts = np.unique(digests, return_index=True)[1]
            fates[firsts[~np.isin(digests[firsts], self.digests)]] = ACCEPTED
        self._remember(digests[fates == ACCEPTED])
        return fates

    def _remember(self, digests: np.ndarray) -> None:
        self.digests = np.concatenate([self.digests, digests])[-REMEMBERED:]
        self.count += len(digests)
