"""A machine's new normal: by how much each of its sensors has moved from what the model learned.

The shifts are taken off the readings before the model sees them, so the model stays as it is.
They change only after whole blocks of readings, so that no score depends on its batch.
"""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

LEARNING = "learning the new normal"  # the note on a reading that is not judged yet
LEARNED_FROM = 1000  # readings, after which the shifts stand
_BLOCK = 20
_UNJUDGED = 40  # readings in a mode: a block to find its shifts, and one for the filters to forget


@dataclass
class NewNormal:
    """The arrays are operating modes x sensors."""

    shifts: np.ndarray
    sums: np.ndarray
    counts: np.ndarray
    is_settled: np.ndarray  # per mode
    seen: int = 0

    @classmethod
    def starting_from(cls, shifts: np.ndarray) -> Self:
        """A mode that does not occur while it learns keeps these shifts."""
        sums, counts = np.zeros((2, *shifts.shape))
        return cls(shifts.copy(), sums, counts, np.zeros(len(shifts), bool))

    @classmethod
    def from_dict(cls, facts: dict[str, Any]) -> Self:
        return cls(*(np.array(facts[f.name]) for f in fields(cls)[:-1]), seen=facts["seen"])

    @property
    def is_learning(self) -> bool:
        return self.seen < LEARNED_FROM

    @property
    def room(self) -> int | None:
        """The most readings that the next batch may have."""
        return _BLOCK - self.seen % _BLOCK if self.is_learning else None

    def is_unjudged(self, modes: np.ndarray) -> np.ndarray:
        return ~self.is_settled[modes] & (modes >= 0) & self.is_learning

    def learn(self, modes: np.ndarray, deviations: np.ndarray) -> None:
        """Take in the next readings less their old normal, with NaN for what must not count."""
        if not self.is_learning:
            return
        np.add.at(self.sums, modes[modes >= 0], np.nan_to_num(deviations[modes >= 0]))
        np.add.at(self.counts, modes[modes >= 0], ~np.isnan(deviations[modes >= 0]))
        self.seen += len(modes)
        if self.seen % _BLOCK == 0:
            self.shifts = np.where(self.counts > 0, self.sums / self.counts.clip(1), self.shifts)
            self.is_settled = self.counts.max(axis=1) >= _UNJUDGED
