"""Recurrent autoencoders among the detectors: of a stream's latest rows, or of a unit's traces."""

from dataclasses import dataclass

import numpy as np

from runout.data.examples import sample_rows
from runout.data.parallel import parallel_map, slices
from runout.data.tags import saved
from runout.models.detectors import AutoencoderDetector
from runout.questions.anomaly._fronts import SEQUENCE, WINDOW, Seen

_CELLS_TO_LEARN_FROM = 10_000_000
_ROWS_AT_ONCE = 1024
_FEWEST_WINDOWS = 20


@saved("anomaly.sequence_detector")
@dataclass(frozen=True)
class Retold:
    name: str
    autoencoder: AutoencoderDetector
    is_stream: bool
    view = SEQUENCE

    @classmethod
    def learn(
        cls, cell: str, seen: Seen, rows: np.ndarray, seed: int, *, is_stream: bool
    ) -> "Retold":
        assert seen.sequences
        if is_stream:  # a window must not reach back into rows that are held out or abnormal
            whole = rows[WINDOW - 1 :][rows[WINDOW - 1 :] - rows[: 1 - WINDOW] == WINDOW - 1]
            rows = whole if len(whole) >= _FEWEST_WINDOWS else rows
        rows = sample_rows(rows, _CELLS_TO_LEARN_FROM // seen.sequences(rows[:1]).size, seed)
        return cls(cell, AutoencoderDetector.learn(seen.sequences(rows), cell, seed), is_stream)

    def score(self, seen: Seen, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        sequences, parts = seen.sequences, slices(len(rows), _ROWS_AT_ONCE) or [slice(0)]
        assert sequences
        return np.concatenate(
            parallel_map(lambda part: self.autoencoder.score(sequences(rows[part])), parts)
        )

    def blame(self, seen: Seen, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Rows x (steps x inputs); of a stream, summed over the steps."""
        assert seen.sequences
        blames = []
        for part in slices(len(rows), _ROWS_AT_ONCE):
            own = self.autoencoder.blame(seen.sequences(rows[part]))
            blames.append(own.sum(axis=1) if self.is_stream else own.reshape(len(own), -1))
        return np.concatenate(blames)
