"""State that lets a causal filter continue a stream from one batch to the next.

Each machine's new rows are preceded by a few old ones. A filter with a fixed window reads its past
from those. A recursive filter saves its value at each row (its "notes") and gets the values of the
old rows back. With ``NO_STATE`` it does neither, so the same code scores a whole file and a stream.
"""

from dataclasses import dataclass, field, replace

import numpy as np

Notes = dict[str, np.ndarray]  # each rows x its own width


@dataclass(frozen=True)
class FilterState:
    """One filter's view of a batch's saved values: ``state["name"]`` and ``only`` narrow it."""

    rows: np.ndarray | None = None  # per row in view, its place in the batch
    places: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # in `notes`, or -1
    notes: Notes = field(default_factory=dict)
    written: list[tuple[str, np.ndarray, np.ndarray]] = field(default_factory=list)
    name: str = ""

    @classmethod
    def of(cls, is_old: np.ndarray, notes: Notes) -> "FilterState":
        """``notes`` have a row for each old row, in order."""
        return cls(np.arange(len(is_old)), np.where(is_old, is_old.cumsum() - 1, -1), notes)

    def __bool__(self) -> bool:
        return self.rows is not None

    def __getitem__(self, name: str) -> "FilterState":
        return replace(self, name=f"{self.name}{name}/") if self else self

    def only(self, rows: np.ndarray) -> "FilterState":
        return self if self.rows is None else replace(self, rows=self.rows[rows])

    def afresh(self, forgotten: np.ndarray) -> "FilterState":
        """This state with the rows under a mask treated as new."""
        assert self.rows is not None
        places = self.places.copy()
        places[self.rows[forgotten]] = -1
        return replace(self, places=places)

    def is_old(self, count: int) -> np.ndarray:
        return np.zeros(count, bool) if self.rows is None else self.places[self.rows] >= 0

    def recall(self, values: np.ndarray) -> np.ndarray:
        """Overwrite the old rows of ``values`` with their saved values."""
        if self.rows is not None and (notes := self.notes.get(self._key(values))) is not None:
            places = self.places[self.rows]
            own = notes[places[places >= 0]]
            values[places >= 0] = own.reshape(len(own), *values.shape[1:])
        return values

    def keep(self, values: np.ndarray) -> np.ndarray:
        """Save ``values``, which must not be changed afterwards."""
        if self.rows is not None:
            self.written.append((self._key(values), self.rows, values))
        return values

    def notes_on(self, kept: np.ndarray) -> Notes:
        """The saved values of the rows under a mask, for use as old rows in the next batch."""
        count, target, notes = int(kept.sum()), kept.cumsum() - 1, {}
        old = np.flatnonzero(kept & (self.places >= 0))
        for key, values in self.notes.items():
            notes[key] = np.zeros((count, values.shape[1]))
            notes[key][target[old]] = values[self.places[old]]
        for key, rows, values in self.written:
            own, width = kept[rows], _width(values)
            if key not in notes:
                notes[key] = np.zeros((count, width))
            notes[key][target[rows[own]]] = values[own].reshape(int(own.sum()), width)
        return notes

    def _key(self, values: np.ndarray) -> str:
        # Views that share no row, such as operating modes, share notes of the same name and width.
        return f"{self.name}{_width(values)}"


def _width(values: np.ndarray) -> int:
    return int(np.prod(values.shape[1:]))


NO_STATE = FilterState()
