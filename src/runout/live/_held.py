"""Readings at even steps from values that are sent only when they change.

A value holds until the next one, but only while the source is known to have been running: a step
without any value of its machine gives a reading only if a change would have been seen.
Times are microseconds since 1970, and a step is named by its number since then.
"""

import math
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from runout.data.formatting import counted, duration
from runout.live._source import Gap
from runout.live._tags import WAIT_FOR_VALUES, Machine, Reading, machine_name

UNKNOWN = "\0"  # in place of a value: what the sensor did from then on was not kept
Value = tuple[str, int, str | None]  # a column, the source's time, and None for a bad value
_WAIT = round(WAIT_FOR_VALUES * 1e6)
_DAY = 86_400 * 10**6


def as_datetime(stamp: int) -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=stamp)


@dataclass(frozen=True)
class Update:
    """Values from a server, each column's in order."""

    values: dict[Machine, list[Value]]
    now: int  # by the server's clock; while catching up, when the subscription began
    run: str  # changes when the server restarts
    through: float  # the server has no further value of these machines until then
    is_live: bool = False


@dataclass
class _Held:
    latest: dict[str, int] = field(default_factory=dict)  # the time of each column's last value
    values: dict[str, str | None] = field(default_factory=dict)  # just before the step `due`
    changes: dict[int, dict[str, str | None]] = field(default_factory=dict)  # by step
    due: int | None = None  # the next step to give
    finished: int = 0  # the last step that has all its values
    seen_from: float = math.inf  # the step from which a change would have been seen
    offset: int = 0  # of the machine's clock from the server's
    missed: int = 0  # steps just before `due`


class HeldValues:
    """Each machine's values. ``saved`` gives all as plain data, from which it can go on."""

    def __init__(self, step: float, saved: dict[str, Any] | None = None) -> None:
        self._step, self._joined = max(round(step * 1e3), 1) * 1000, 0
        saved = saved or {}
        self._run: str = saved.get("run", "")
        self._machines = {
            tuple(machine): _Held(**{**own, "changes": dict(own["changes"])})
            for machine, own in saved.get("machines", ())
        }
        if (earlier := saved.get("step", self._step)) != self._step:  # of another model
            for own in self._machines.values():
                changes, own.changes = sorted(own.changes.items()), {}
                for number, cells in changes:
                    own.changes.setdefault(-(-number * earlier // self._step), {}).update(cells)
                own.due = own.due and -(-own.due * earlier // self._step)
                own.finished, own.seen_from = 0, math.inf

    def saved(self) -> dict[str, Any]:
        machines = [
            (machine, {**vars(own), "changes": list(own.changes.items())})
            for machine, own in self._machines.items()
        ]
        return {"step": self._step, "run": self._run, "machines": machines}

    def latest(self) -> dict[tuple[Machine, str], int]:
        machines = self._machines.items()
        return {(m, name): stamp for m, own in machines for name, stamp in own.latest.items()}

    def keep(self, sensors: set[tuple[Machine, str]]) -> None:
        """Forget the others, whose last values would be held for ever."""
        for machine, name in self.latest().keys() - sensors:
            own = self._machines[machine]
            for values in (own.latest, own.values, *own.changes.values()):
                values.pop(name, None)  # type: ignore[attr-defined]
        self._machines = {machine: own for machine, own in self._machines.items() if own.latest}

    def add(self, update: Update) -> list[Gap]:
        """Take values. Return notes on machines whose clock has gone back."""
        if update.run != self._run:
            self._run = update.run
            for own in self._machines.values():
                own.seen_from = math.inf
        notes, step, now = [], self._step, update.now
        self._joined = self._joined if update.is_live else now
        for machine, values in update.values.items():
            own = self._machines.setdefault(machine, _Held())
            ahead = max(now + own.offset, *own.latest.values(), 0) + _DAY
            stamps = [t for _, t, cell in values if cell is not None and t <= ahead]
            if update.is_live and stamps and (back := self._set_clock(own, stamps, now)):
                text = f"its clock went back by {duration(back / 1e6)}, so its readings pause"
                notes.append(Gap(machine_name(machine), 0, text))
            # A bad value may be stamped by the server, and a wrong date would end all readings.
            most = max([now + own.offset, *stamps])
            for name, stamp, cell in values:
                if own.due is not None and (cell is None or stamp > ahead):
                    stamp = min(stamp, max(most, own.latest.get(name, 0)) + 1)
                own.latest[name], number = stamp, -(-stamp // step)
                if own.due is not None and number >= own.due:
                    own.changes.setdefault(number, {})[name] = cell
                else:
                    _apply(own.values, {name: cell})
        for machine in self._machines if update.is_live else update.values:
            own = self._machines[machine]
            if own.due is None and now - self._joined > step + _WAIT:
                self._begin(own, self._joined)
            if update.is_live and own.seen_from == math.inf:
                own.seen_from = -(-max(now + own.offset, *own.latest.values()) // step)
            waited = int(min(now + own.offset - _WAIT, update.through))
            own.finished = max(min(own.latest.values()), waited) // step
        return notes

    def _set_clock(self, own: _Held, stamps: list[int], now: int) -> int:
        """Note where the machine's clock stands. Return how far it went back, if that matters."""
        leap, own.offset = max(stamps) - now - own.offset, max(stamps) - now
        if own.due is None:
            self._begin(own, min(stamps) - (now - self._joined))
        elif leap > _WAIT:  # that time has not passed, so nothing was seen in it
            own.seen_from = -(-min(stamps) // self._step)
        elif -leap > _WAIT and max(stamps) < (own.due - 2) * self._step:
            return -leap
        return 0

    def _begin(self, own: _Held, stamp: int) -> None:
        before = stamp // self._step
        own.seen_from = own.due = before + (max(own.latest.values()) > before * self._step)

    def finished(self, most: int) -> tuple[list[Reading], list[Gap]]:
        """Remove and return up to ``most`` readings, with the gaps that they end."""
        readings: list[Reading] = []
        gaps = []
        for machine, own in self._machines.items():
            while own.due is not None and own.due <= own.finished and len(readings) < most:
                changes = own.changes.pop(own.due, {})
                _apply(own.values, changes)
                is_known, steps = UNKNOWN not in own.values.values(), 1
                if is_known and (changes or own.due >= own.seen_from):
                    if own.missed:
                        gaps.append(self._gap(machine, own.due - own.missed, own.missed))
                    readings.append((machine, self._time(own.due), dict(own.values)))
                    own.missed = 0
                else:
                    if own.due + 1 not in own.changes:
                        ends = [own.finished + 1, *own.changes, *[own.seen_from] * is_known]
                        steps = int(min(ends)) - own.due
                    own.missed += steps
                own.due += steps
        return readings, gaps

    def _time(self, number: int) -> str:
        return as_datetime(number * self._step).isoformat(timespec="milliseconds")

    def _gap(self, machine: Machine, first: int, count: int) -> Gap:
        start, length = as_datetime(first * self._step), duration(count * self._step / 1e6)
        text = (
            f"the server has no values for the {length} from {start:%Y-%m-%d %H:%M:%S} UTC, "
            f"which makes {counted(count, 'reading')}"
        )
        return Gap(machine_name(machine), count, text)


def _apply(values: dict[str, str | None], changes: dict[str, str | None]) -> None:
    for name, cell in changes.items():
        # A sensor that was missing anyway leaves no gap in the readings of the others.
        values[name] = None if cell == UNKNOWN and values.get(name, "") is None else cell
