"""Each curve in numbers: its scores, its summaries and its distance from an ideal curve."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from runout.data.parallel import parallel_map
from runout.data.tags import saved
from runout.data.traces import Traces
from runout.functional._decomposition import CurveDecomposition
from runout.functional._ragged import take_units, unit_blocks
from runout.functional._summaries import summarise


@saved("curves.target_curve")
@dataclass(frozen=True)
class IdealCurve:
    """What a sensor's curves should do at each point of its grid. NaN asks nothing."""

    target: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    @property
    def has_target(self) -> bool:
        return not np.isnan(self.target).all()

    @property
    def limited(self) -> np.ndarray:
        return ~np.isnan(self.lower) | ~np.isnan(self.upper)

    def compare(self, curves: np.ndarray) -> dict[str, np.ndarray]:
        """Each curve's distance from the target and share inside the limits, where observed."""
        figures = {}
        if self.has_target:
            figures["distance"] = root_mean_square(curves - self.target)
        if self.limited.any():
            outside = ((curves < self.lower) | (curves > self.upper)).sum(axis=1)
            with np.errstate(invalid="ignore"):
                figures["inside"] = 1 - outside / (self.limited & ~np.isnan(curves)).sum(axis=1)
        return figures


def root_mean_square(curves: np.ndarray) -> np.ndarray:
    """Of each row's known values; NaN for a row with none."""
    result = np.einsum("ij,ij->i", curves, curves) / curves.shape[1]
    holed = curves[np.isnan(result)]
    known = ~np.isnan(holed)
    with np.errstate(invalid="ignore"):
        result[np.isnan(result)] = (np.where(known, holed, 0) ** 2).sum(axis=1) / known.sum(axis=1)
    return np.sqrt(result)


@dataclass(frozen=True)
class CurveMeasures:
    """One sensor's curves in numbers, with an entry per unit. It is never saved."""

    scores: np.ndarray  # on every component, reported or not
    covered: np.ndarray  # the share of the grid that was observed; 1 for sparse curves
    figures: Mapping[str, np.ndarray]

    @property
    def scored(self) -> np.ndarray:
        return ~np.isnan(self.scores[:, 0])


def measure_curves(
    traces: Traces, sensor: str, fit: CurveDecomposition, ideal: IdealCurve
) -> CurveMeasures:
    """Scores, summaries, the residual and what the ideal asks for."""
    traces = traces.only([sensor])

    def block(units: slice) -> dict[str, np.ndarray]:
        part = take_units(traces, units)
        figures, observed = summarise(part, part.values[0]), fit.grid.place(part, part.values[0])
        observed[~(figures["end"] > figures["start"])] = np.nan  # one point is no curve
        scores = fit.scores(observed)
        residual = root_mean_square(observed - fit.fitted(scores))
        covered = np.ones(len(part)) if fit.grid.sparse else 1 - np.isnan(observed).mean(axis=1)
        figures |= {"residual": residual, **ideal.compare(observed)}
        return {"scores": scores, "covered": covered, **figures}

    parts = parallel_map(block, unit_blocks(traces), "Scoring")
    figures = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return CurveMeasures(figures.pop("scores"), figures.pop("covered"), figures)
