"""What a question supplies so that its model can follow a live stream.

A follower runs the question's batch code on the new readings, preceded by the few old ones that
it asked to keep. See ``series.filter_state``.
"""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Generic, TypeVar

import numpy as np
import polars as pl

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.fleet import Fleet
from runout.data.traces import Traces
from runout.pipeline.new_normal import NewNormal
from runout.read import Source, read_table
from runout.schema.fleet import FleetSchema
from runout.schema.status import Evidence
from runout.series.filter_state import FilterState

Content = TypeVar("Content")
QUIET_READINGS = 10  # without an alarm, after which an episode is over
_MOST_ANCHORS = 64
_REFRESH_SECONDS = 60  # of a log that is no plain file


@dataclass(frozen=True)
class ScoredBatch:
    """A batch's result. ``scores`` and the next three arrays have a row per scored reading."""

    scores: pl.DataFrame
    samples: np.ndarray  # their rising places in the fleet
    alarm: np.ndarray
    is_renewed: np.ndarray  # it is down or newly replaced, so any episode is over
    kept: np.ndarray  # per sample of the fleet: the next batch needs it
    cautions: Callable[[], list[Finding]]  # too slow to ask of every batch
    evidence: Evidence | None = None  # its sample has a row per sample of the fleet
    # By sensor, scored readings x (the reading, and the low and high end of its expected band).
    curves: Mapping[str, np.ndarray] = field(default_factory=dict)


@dataclass
class Follower:
    """Scores a live stream batch by batch. A subclass is built from ``(model, inputs, notice)``."""

    takes_notice: ClassVar[bool] = False  # the user may say how early to alarm
    needs_whole_past: ClassVar[bool] = False  # another model cannot go on from the kept readings
    alarms_on_drift: ClassVar[bool] = False  # so drifted inputs need no alert of their own

    reading: FleetSchema
    step: float  # the usual time between readings; like the next two, on the fleet's axis
    calm: float  # so long without an alarm ends an episode
    headline: str  # the column that says how a machine is
    meaning: str  # of that column, in words
    falls_with_risk: bool = False
    delay: float = 0.0  # from a reading's stamp to that of its score
    labels: tuple[str, ...] = ()  # the columns that name a reading which stands alone
    restarts: bool = False  # time is a counter that starts again with a new life
    ended: tuple[str, ...] = ()  # the actions after which no more readings are expected
    limit: float | None = None  # of the headline; without one, the scores have `lower` and `upper`
    normal_shape: tuple[int, ...] | None = None  # of a NewNormal, if the model can take one up
    normals: dict[str, NewNormal] = field(default_factory=dict)  # by machine

    @property
    def is_dated(self) -> bool:
        """Whether the axis is in seconds."""
        time = self.reading.roles.time
        return time is not None and self.reading.form.types[time].kind != "number"

    def check(self, fleet: Fleet) -> None:
        """Refuse readings that ``advance`` would not take."""

    def advance(self, fleet: Fleet, memory: FilterState, wanted: np.ndarray) -> ScoredBatch:
        """Score the new rows, with reasons where an alarm begins and for the ``wanted`` samples."""
        raise NotImplementedError

    def words(self, scores: dict) -> str:
        """What an alarm with these scores means, to follow the machine's name."""
        raise NotImplementedError


def last_row_per_label(machines: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A mask of each machine's last row with each label, for the labels seen most recently."""
    backwards = (machines * (labels.max() - labels.min() + 1) + labels)[::-1]
    rows = np.sort(len(labels) - 1 - np.unique(backwards, return_index=True)[1])
    later = np.searchsorted(machines[rows], machines[rows], "right") - np.arange(len(rows))
    mask = np.zeros(len(labels), dtype=bool)
    mask[rows[later <= _MOST_ANCHORS]] = True
    return mask


class ReloadingLogs(Generic[Content]):
    """Inputs beside the stream. They are read again when they change, or a new machine reports."""

    def __init__(self, sources: Sequence[Source], read: Callable[[Fleet], Content]) -> None:
        for source in sources:  # a missing file is refused now, and not at the first reading
            read_table(source)
        self._sources, self._read = sources, read
        self._ids: pl.DataFrame | None = None
        self._state: object = None
        self._content: Content | None = None
        self.trouble: list[Finding] = []

    def as_of_now(self, fleet: Fleet) -> Content:
        """The result of ``read`` for all machines seen so far, including those of ``fleet``."""
        ids = fleet.ids if self._ids is None else pl.concat([self._ids, fleet.ids])
        self._ids = ids.unique(maintain_order=True) if ids.width else ids
        state = self._ids.height, [_version(source) for source in self._sources]
        if state != self._state:
            try:
                self._content, self.trouble = self._read(_empty_fleet(fleet, self._ids)), []
            except InputError as error:
                if self._content is None:
                    raise
                message = f"{error} Until then, it counts as it was last read."
                self.trouble = [Finding("unreadable_log", message)]
            self._state = state
        assert self._content is not None
        return self._content


def _version(source: Source) -> object:
    if not isinstance(source, str | os.PathLike):
        return None
    if not os.path.isfile(source):  # noqa: PTH113 (a long query is no valid Path)
        return time.monotonic() // _REFRESH_SECONDS
    status = os.stat(source)  # noqa: PTH116
    return status.st_mtime_ns, status.st_size


def _empty_fleet(fleet: Fleet, ids: pl.DataFrame) -> Fleet:
    """A fleet of these machines without readings, to match logs against."""
    count, traces = max(ids.height, 1), fleet.traces
    along = np.full(count, traces.along[0])
    blank = Traces((), (), along, np.arange(count + 1), traces.axis, traces.axis_unit)
    time = None if fleet.time is None else fleet.stamps(along)
    return replace(fleet, ids=ids, traces=blank, time=time, columns=pl.DataFrame())
