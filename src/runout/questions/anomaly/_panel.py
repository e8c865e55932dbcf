"""A panel of detectors on the views of one front, and their names."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from runout.data.errors import InputError, listed
from runout.data.examples import sample_rows
from runout.data.tags import saved
from runout.models.detectors import DETECTORS, Detector
from runout.models.networks import CELLS, require_torch
from runout.questions.anomaly._baselines import SMOOTHING
from runout.questions.anomaly._fronts import ROWS_TO_LEARN_FROM, Seen
from runout.questions.anomaly._retold import Retold
from runout.questions.anomaly._sheet import Shape
from runout.series.monitoring import ewma_filter

# What users name, and its parts: a view with a detector each.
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
    "stream": ("residuals", "levels", "single", "noise", "creep"),
    "images": ("patches",),
    "traces": ("fpca", "residuals", "summaries"),
}
_MOST_ENERGY = 8.0  # times the usual, past which the smoothed noise is forgotten at once


def choose_detectors(shape: Shape, asked: Sequence[str]) -> tuple[str, ...]:
    known, cells = CATALOGUE[shape], CELLS * (shape in ("stream", "traces"))
    if unknown := [name for name in asked if name not in (*known, *cells, "all")]:
        raise InputError(
            f"--models has no {listed(unknown)} for this shape of data. "
            f"Choose among {listed([*known, *cells, 'all'], 20)}."
        )
    if networks := [name for name in cells if name in asked]:
        require_torch(f"--models {networks[0]}")
    return (*known, *networks) if "all" in asked else tuple(dict.fromkeys(asked)) or DEFAULTS[shape]


@saved("anomaly.detector")
@dataclass(frozen=True)
class Part:
    name: str
    view: str
    detector: Detector
    usual_energy: float | None = None  # set where the squared score is smoothed over time

    def score(self, seen: Seen, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        view = seen.views[self.view]()
        if self.usual_energy is None:
            return self.detector.score(view[rows])
        excess = (self.detector.score(view) ** 2 / self.usual_energy - 1) * seen.is_ready
        past = seen.memory[self.name]
        return np.sqrt(
            1 + ewma_filter(excess[:, None], starts, SMOOTHING, _MOST_ENERGY, past)[rows, 0]
        )

    def blame(self, seen: Seen, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        view = seen.views[self.view]()
        if self.usual_energy is None:
            return self.detector.blame(view[rows])
        past = seen.memory[self.name]["blame"]
        return ewma_filter(self.detector.blame(view), starts, SMOOTHING, past=past)[rows]


def learn_parts(
    shape: Shape, names: Sequence[str], seen: Seen, rows: np.ndarray, seed: int
) -> tuple[Part | Retold, ...]:
    ready = rows[seen.is_ready[rows]]
    ready = ready if len(ready) > 5 else rows
    rows = sample_rows(ready, ROWS_TO_LEARN_FROM, seed)
    parts: list[Part | Retold] = []
    for name in names:
        if name in CELLS:
            parts.append(Retold.learn(name, seen, ready, seed, is_stream=shape == "stream"))
            continue
        for view, kind in CATALOGUE[shape][name]:
            # Residuals are white, so a slow mean of them has their correlations, which the few
            # independent values of that mean could not show.
            x = seen.views["residuals" if view == "creep" else view]()[rows]
            detector = DETECTORS[kind](x, seed)
            energy = float(np.mean(detector.score(x) ** 2)) + 1e-12 if name == "noise" else None
            parts.append(Part(name, view, detector, energy))
    return tuple(parts)
