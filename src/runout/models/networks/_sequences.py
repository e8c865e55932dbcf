"""The input of a recurrent network: sequences of varying length, with static inputs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Sequences:
    """Example ``i`` is ``values[starts[i]:stops[i]]``. Windows may overlap, at no cost."""

    values: NDArray[np.floating]  # readings x variables; NaN is missing
    starts: NDArray[np.int64]
    stops: NDArray[np.int64]
    static: NDArray[np.floating] | None = None  # examples x inputs

    @classmethod
    def padded(
        cls, array: np.ndarray, lengths: np.ndarray | None = None, static: np.ndarray | None = None
    ) -> "Sequences":
        """From examples x time x variables, of which the first ``lengths`` readings count."""
        count, longest, variables = array.shape
        starts = np.arange(count) * longest
        stops = starts + (longest if lengths is None else lengths)
        return cls(array.reshape(-1, variables), starts, stops, static)

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def lengths(self) -> NDArray[np.int64]:
        return self.stops - self.starts

    @property
    def beside(self) -> np.ndarray:
        """The static inputs, with no columns where there are none."""
        return np.zeros((len(self), 0)) if self.static is None else self.static

    @property
    def readings(self) -> np.ndarray:
        """The rows of ``values`` that some example holds."""
        size = len(self.values) + 1
        edges = np.bincount(self.starts, minlength=size) - np.bincount(self.stops, minlength=size)
        return self.values[edges.cumsum()[:-1] > 0]

    def only(self, rows: np.ndarray | slice) -> "Sequences":
        return Sequences(self.values, self.starts[rows], self.stops[rows], self.beside[rows])

    def by_time(self) -> np.ndarray:
        """Time x examples x variables. A gap takes the example's last value before it, if any."""
        times = np.arange(max(self.lengths.max(initial=0), 1))[:, None]
        block = self.values[np.minimum(self.starts + times, self.stops - 1)]
        if not (missing := np.isnan(block)).any():
            return block
        latest = np.maximum.accumulate(np.where(missing, 0, times[:, :, None]), axis=0)
        return np.take_along_axis(block, latest, axis=0)
