"""What lets a causal filter take up a stream where it left off.

A batch of new rows is led, machine by machine, by a few old ones. A filter that looks a fixed way
back finds its past in those. One that carries a value from row to row notes that value, and is
handed its notes on the old rows again. Without a memory it does neither, so the same code scores
a whole file and a stream.
"""

from dataclasses import dataclass, field, replace

import numpy as np

Notes = dict[str, np.ndarray]  # each rows x its own width


@dataclass(frozen=True)
class FilterState:
    """One filter's view of a batch's notes: ``memory["name"]`` and ``only`` narrow it."""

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
        """The same, but the rows under a mask count as new."""
        assert self.rows is not None
        places = self.places.copy()
        places[self.rows[forgotten]] = -1
        return replace(self, places=places)

    def is_old(self, count: int) -> np.ndarray:
        return np.zeros(count, bool) if self.rows is None else self.places[self.rows] >= 0

    def recall(self, values: np.ndarray) -> np.ndarray:
        """Overwrite the old rows of ``values`` with their notes."""
        if self.rows is not None and (notes := self.notes.get(self._key(values))) is not None:
            places = self.places[self.rows]
            own = notes[places[places >= 0]]
            values[places >= 0] = own.reshape(len(own), *values.shape[1:])
        return values

    def keep(self, values: np.ndarray) -> np.ndarray:
        """Note ``values``, which must not be changed afterwards."""
        if self.rows is not None:
            self.written.append((self._key(values), self.rows, values))
        return values

    def notes_on(self, kept: np.ndarray) -> Notes:
        """The notes of the batch's rows under a mask, for when those come again as old rows."""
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
