"""One series on a time grid, and the latest part of many that a model remembers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from runout.data.tags import saved

Floats = NDArray[np.float64]
Key = tuple[str, ...]  # the id, then the target where there are several
LONE = "the series"  # the name of one without a key


@dataclass(frozen=True)
class SeriesHistory:
    """``y`` ends with a reading. ``known`` goes on over the horizon."""

    key: Key
    phase: float
    first: int  # the slot of y[0]
    y: Floats  # NaN in gaps
    known: Floats  # steps x columns of known inputs
    watched: Floats  # steps x other sensors, whose past only networks read

    @property
    def name(self) -> str:
        return ", ".join(self.key) or LONE

    @property
    def quoted(self) -> str:
        """The name as it stands in a sentence."""
        return f"'{self.name}'" if self.key else self.name

    @property
    def end(self) -> int:
        """The slot of the first forecast."""
        return self.first + len(self.y)

    @property
    def readings(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.y)))

    @property
    def unknown_ahead(self) -> np.ndarray:
        """Leads x columns of known inputs: which are blank over the horizon."""
        return np.isnan(self.known[len(self.y) :])

    def latest(self, steps: int) -> Self:
        cut = max(len(self.y) - steps, 0)
        cut += int(np.isnan(self.y[cut:]).argmin())
        parts = {name: getattr(self, name)[cut:] for name in ("y", "known", "watched")}
        return replace(self, first=self.first + cut, **parts)

    def before(self, step: int) -> Self:
        """As it was known then."""
        return replace(self, y=self.y[:step], watched=self.watched[:step])


@saved("forecast.recent_history")
@dataclass(frozen=True)
class RecentHistory:
    """The steps that each forecast starts from, so that newer readings can follow on."""

    keys: tuple[Key, ...]
    phases: Floats
    firsts: NDArray[np.int64]
    offsets: NDArray[np.int64]
    rows: Floats  # steps x (target, known inputs, watched sensors)

    @classmethod
    def of(cls, histories: Sequence[SeriesHistory]) -> Self:
        rows = [np.column_stack([h.y, h.known[: len(h.y)], h.watched]) for h in histories]
        return cls(
            tuple(history.key for history in histories),
            np.array([history.phase for history in histories]),
            np.array([history.first for history in histories]),
            np.cumsum([0, *map(len, rows)]),
            np.vstack(rows),
        )

    def recall(self, place: int) -> tuple[float, np.ndarray, Floats]:
        """The phase, slots and rows of one series."""
        rows = self.rows[self.offsets[place] : self.offsets[place + 1]]
        return float(self.phases[place]), self.firsts[place] + np.arange(len(rows)), rows
