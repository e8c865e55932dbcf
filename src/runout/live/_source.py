"""The interface between a watch and its source of readings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from runout.live._scorer import StreamScorer
from runout.live._state import WatchState
from runout.schema.fleet import FleetSchema
from runout.schema.fleet.lines import TextRows

Notify = Callable[[str], None]
BYTES_PER_READING = 160  # wider readings come in batches of fewer


@dataclass(frozen=True)
class Gap:
    """Readings of a machine that the source cannot give."""

    machine: str
    readings: int
    text: str


@dataclass(frozen=True)
class SourceBatch:
    cells: TextRows
    contents: list[str]  # the lines or messages
    where: Callable[[int], str]  # names the place of one
    position: Callable[[list[int]], Any]  # what to go on from, given the places left for later
    is_last: bool  # nothing more is waiting
    may_wait: list[bool] | None = None  # per message, where messages may overtake one another
    waiting: frozenset[str] = frozenset()  # machines with a reading that the source holds back
    gaps: tuple[Gap, ...] = ()


class ReadingSource(Protocol):
    name: str  # for people, without any password
    kind: str  # each kind of source has a position of its own in the state
    is_finite: bool  # there is a moment at which all of it has been read

    def attach(
        self, state: WatchState, reading: FleetSchema, scorer: StreamScorer, notify: Notify
    ) -> None: ...

    def start(self) -> None: ...

    def fetch(self, position: Any, most: int, *, is_final: bool) -> SourceBatch | None:
        """Up to ``most`` lines or messages after ``position``. ``is_final``: no more will come."""

    def stop(self) -> None: ...


class Trouble:
    """What is wrong with a source. It is printed when it changes, and shown on the fleet page."""

    def __init__(self, state: WatchState, notify: Notify) -> None:
        self._state, self._notify, self._text = state, notify, ""

    def report(self, text: str) -> None:
        if text != self._text:
            self._text = text
            self._state.set(trouble=text)
            self._notify(text)

    def clear(self, text: str) -> None:
        if self._text:
            self._text = ""
            self._state.set(trouble=None)
            self._notify(text)
