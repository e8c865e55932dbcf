"""Drift in inputs that arrive a few rows at a time."""

import threading

import numpy as np

from runout.data.findings import Finding
from runout.schema.drift.reference import DriftReference
from runout.schema.drift.sample import InputSample

WINDOW = 1000  # rows
_CHECK_EVERY = 100


class RecentInputs:
    """The latest rows that a model has scored. Its memory and its cost per row are constant."""

    def __init__(self, reference: DriftReference) -> None:
        self._reference = reference
        self._values = np.empty((WINDOW, len(reference.names)))
        self._machines = np.zeros(WINDOW, np.int64)
        self._rows = self._checked_at = 0
        self._lock = threading.Lock()
        self.drift: list[Finding] = []  # as of the last check

    def add(self, sample: InputSample) -> list[Finding]:
        """Take in new rows, oldest first. Return those out of range, and what drifts now."""
        values = self._reference.coder.matrix(sample)
        with self._lock:
            self._rows += len(values)
            slots = np.arange(self._rows - min(len(values), WINDOW), self._rows) % WINDOW
            self._values[slots] = values[-WINDOW:]
            if sample.machines is not None:
                self._machines[slots] = sample.machines[-WINDOW:]
            if self._rows - self._checked_at >= _CHECK_EVERY:
                self._checked_at, held = self._rows, min(self._rows, WINDOW)
                machines = None if sample.machines is None else self._machines[:held]
                self.drift = self._reference.drift(
                    self._values[:held], machines, held, "latest rows"
                )
        return [*self._reference.outside(self._reference.spill(values)), *self.drift]
