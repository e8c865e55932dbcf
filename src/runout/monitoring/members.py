"""The detectors that users name, each applied to one view of the preprocessed data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from runout.data.errors import InputError, listed
from runout.data.examples import sample_rows
from runout.data.parallel import parallel_map, slices
from runout.data.tags import saved
from runout.models.detectors import DETECTORS, AutoencoderDetector, Detector
from runout.models.networks import CELLS, require_torch
from runout.monitoring.baselines import SMOOTHING
from runout.monitoring.preprocessors import ROWS_TO_LEARN_FROM, SEQUENCE, WINDOW, DetectorInputs
from runout.monitoring.sensor_data import Shape
from runout.series.monitoring import ewma_filter

# What users name, and its members: a view with a detector each.
EXPECTED = "expected"  # the normal-behaviour model, which is no member
_COMMON = {
    "isolation": (("all", "isolation"),),
    "pca": (("all", "t2"), ("all", "q")),
    "robust": (("all", "robust"),),
    "neighbours": (("all", "neighbours"),),
    "svm": (("all", "svm"),),
    "single": (("all", "single"),),
}
CATALOGUE: dict[Shape, dict[str, tuple[tuple[str, str], ...]]] = {
    "rows": _COMMON,
    "images": {"patches": (("all", "highest"),)},
    "stream": _COMMON
    | {
        EXPECTED: (),
        "dynamic-pca": (("lagged", "t2"), ("lagged", "q")),
        "residuals": (("smoothed residuals", "distance"),),
        "levels": (("smoothed", "distance"),),
        "single": (("smoothed", "single"),),
        "creep": (("creep", "distance"),),
        "noise": (("residuals", "distance"),),
    },
    "traces": _COMMON
    | {
        "fpca": (("scores", "distance"),),
        "residuals": (("residuals", "distance"),),
        "summaries": (("summaries", "distance"),),
    },
}
DEFAULTS: dict[Shape, tuple[str, ...]] = {
    "rows": ("robust", "neighbours", "single", "isolation"),
    "stream": (EXPECTED, "residuals", "levels", "single", "noise", "creep"),
    "images": ("patches",),
    "traces": ("fpca", "residuals", "summaries"),
}
_MOST_ENERGY = 8.0  # times the usual, past which the smoothed noise is forgotten at once
_CELLS_TO_LEARN_FROM = 10_000_000
_ROWS_AT_ONCE = 1024
_FEWEST_WINDOWS = 20


def choose_detectors(shape: Shape, asked: Sequence[str]) -> tuple[str, ...]:
    known, cells = CATALOGUE[shape], CELLS * (shape in ("stream", "traces"))
    if unknown := [name for name in asked if name not in (*known, *cells, "all")]:
        raise InputError(
            f"--models has no {listed(unknown)} for this shape of data. "
            f"Choose among {listed([*known, *cells, 'all'], 20)}.",
            option="models",
        )
    if networks := [name for name in cells if name in asked]:
        require_torch(f"--models {networks[0]}")
    return (*known, *networks) if "all" in asked else tuple(dict.fromkeys(asked)) or DEFAULTS[shape]


@saved("anomaly.detector")
@dataclass(frozen=True)
class ViewDetector:
    name: str
    view: str
    detector: Detector
    usual_energy: float | None = None  # set where the squared score is smoothed over time

    def score(self, inputs: DetectorInputs, rows: np.ndarray) -> np.ndarray:
        view = inputs.views[self.view]()
        if self.usual_energy is None:
            return self.detector.score(view[rows])
        excess = (self.detector.score(view) ** 2 / self.usual_energy - 1) * inputs.is_ready
        past = inputs.memory[self.name]
        smoothed = ewma_filter(excess[:, None], inputs.starts, SMOOTHING, _MOST_ENERGY, past)
        return np.sqrt(1 + smoothed[rows, 0])

    def blame(self, inputs: DetectorInputs, rows: np.ndarray) -> np.ndarray:
        view = inputs.views[self.view]()
        if self.usual_energy is None:
            return self.detector.blame(view[rows])
        past = inputs.memory[self.name]["blame"]
        return ewma_filter(self.detector.blame(view), inputs.starts, SMOOTHING, past=past)[rows]


@saved("anomaly.sequence_detector")
@dataclass(frozen=True)
class SequenceDetector:
    """A recurrent autoencoder of a stream's latest rows, or of a unit's traces."""

    name: str
    autoencoder: AutoencoderDetector
    is_stream: bool
    view = SEQUENCE

    @classmethod
    def learn(
        cls, cell: str, inputs: DetectorInputs, rows: np.ndarray, seed: int, shape: Shape
    ) -> Self:
        assert inputs.sequences
        is_stream = shape == "stream"
        if is_stream:  # a window must not reach back into rows that are held out or abnormal
            whole = rows[WINDOW - 1 :][rows[WINDOW - 1 :] - rows[: 1 - WINDOW] == WINDOW - 1]
            rows = whole if len(whole) >= _FEWEST_WINDOWS else rows
        rows = sample_rows(rows, _CELLS_TO_LEARN_FROM // inputs.sequences(rows[:1]).size, seed)
        return cls(cell, AutoencoderDetector.learn(inputs.sequences(rows), cell, seed), is_stream)

    def score(self, inputs: DetectorInputs, rows: np.ndarray) -> np.ndarray:
        sequences, batches = inputs.sequences, slices(len(rows), _ROWS_AT_ONCE) or [slice(0)]
        assert sequences
        return np.concatenate(
            parallel_map(lambda batch: self.autoencoder.score(sequences(rows[batch])), batches)
        )

    def blame(self, inputs: DetectorInputs, rows: np.ndarray) -> np.ndarray:
        """Rows x (steps x inputs); of a stream, summed over the steps."""
        assert inputs.sequences
        blames = []
        for batch in slices(len(rows), _ROWS_AT_ONCE):
            own = self.autoencoder.blame(inputs.sequences(rows[batch]))
            blames.append(own.sum(axis=1) if self.is_stream else own.reshape(len(own), -1))
        return np.concatenate(blames)


Detectors = tuple[ViewDetector | SequenceDetector, ...]


def learn_members(
    shape: Shape, names: Sequence[str], inputs: DetectorInputs, rows: np.ndarray, seed: int
) -> Detectors:
    ready = rows[inputs.is_ready[rows]]
    ready = ready if len(ready) > 5 else rows
    rows = sample_rows(ready, ROWS_TO_LEARN_FROM, seed)
    members: list[ViewDetector | SequenceDetector] = []
    for name in names:
        if name in CELLS:
            members.append(SequenceDetector.learn(name, inputs, ready, seed, shape))
            continue
        for view, kind in CATALOGUE[shape][name]:
            # Residuals are white, so a slow mean of them has their correlations, which the few
            # independent values of that mean could not show.
            x = inputs.views["residuals" if view == "creep" else view]()[rows]
            detector = DETECTORS[kind](x, seed)
            energy = float(np.mean(detector.score(x) ** 2)) + 1e-12 if name == "noise" else None
            members.append(ViewDetector(name, view, detector, energy))
    return tuple(members)
