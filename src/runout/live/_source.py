"""The interface between a watch and its source of readings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from runout.live._state import WatchState
from runout.schema.fleet import FleetSchema
from runout.schema.fleet.lines import TextRows

Notify = Callable[[str], None]
BYTES_PER_READING = 160  # wider readings come in batches of fewer


@dataclass(frozen=True)
class SourceBatch:
    cells: TextRows
    contents: list[str]  # the lines or messages
    where: Callable[[int], str]  # names the place of one
    position: Callable[[list[int]], Any]  # what to go on from, given the places left for later
    is_last: bool  # nothing more is waiting
    may_wait: list[bool] | None = None  # per message, where messages may overtake one another


class ReadingSource(Protocol):
    name: str  # for people, without any password
    is_finite: bool  # there is a moment at which all of it has been read

    def attach(self, state: WatchState, reading: FleetSchema, notify: Notify) -> None: ...

    def start(self) -> None: ...

    def fetch(self, position: Any, most: int, *, is_final: bool) -> SourceBatch | None:
        """Up to ``most`` lines or messages after ``position``. ``is_final``: no more will come."""

    def stop(self) -> None: ...
