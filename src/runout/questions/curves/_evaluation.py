"""Everything that was found about the curves, from which the report and the JSON are worded."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from runout.data.units import Units
from runout.functional import OUTLIER_THRESHOLD
from runout.pipeline.question import Evaluation
from runout.questions.curves._experiment import Experiment
from runout.questions.curves._groups import Departure, Grouping
from runout.questions.curves._sensors import FittedSensor
from runout.questions.curves._spans import unit_names
from runout.questions.curves.model import CurvesModel


@dataclass(frozen=True, kw_only=True)
class CurvesEvaluation(Evaluation):
    advice = ("settings",)

    units: Units
    model: CurvesModel
    sensors: Sequence[FittedSensor]
    overall: np.ndarray  # the scores that stand for a whole unit
    columns: list[Grouping]  # the most telling first
    colours: list[Grouping]
    oddness: np.ndarray  # per unit
    oddest: list[Departure]
    experiment: Experiment | None

    @cached_property
    def clusters(self) -> Grouping | None:
        if (clusters := self.model.clusters) is None:
            return None
        codes = np.nan_to_num(clusters.assign(self.overall)).astype(np.int64) - 1
        labels = tuple(f"cluster {k + 1}" for k in range(len(clusters.centres)))
        return Grouping("cluster", labels, codes)

    @property
    def scored(self) -> int:
        return int((~np.isnan(self.overall[:, 0])).sum())

    @property
    def standing_out(self) -> int:
        return int((self.oddness > OUTLIER_THRESHOLD).sum())

    @property
    def colourings(self) -> Sequence[Grouping | None]:
        """What to colour by, best first. None draws all units alike."""
        return self.colours if self.colours else (self.clusters,)

    def name_of(self, row: int) -> str:
        return unit_names(self.units, np.array([row]))[0]

    def shares(self, sensor: int) -> np.ndarray:
        """The share of a sensor's variance that each reported component explains."""
        if self.model.joint and self.model.reports_joint:
            return self.model.joint.shares_of(sensor)
        return self.sensors[sensor].fit.shares

    def summary(self) -> dict[str, Any]:
        summary = {
            "units": len(self.units),
            "units_scored": self.scored,
            "roles": self.units.roles,
            "explained_variance": {s.name: self.shares(i) for i, s in enumerate(self.sensors)},
            "sensors": {sensor.name: self._sensor_entry(sensor) for sensor in self.sensors},
            "cluster_sizes": self.clusters and np.bincount(self.clusters.codes + 1)[1:],
            "units_standing_out": self.standing_out,
            "oddest": [
                {
                    "unit": self.name_of(odd.row),
                    "oddness": odd.size,
                    "sensor": odd.sensor.name,
                    "start": odd.sensor.fit.grid.along[odd.first],
                    "end": odd.sensor.fit.grid.along[odd.last],
                    "by": odd.by,
                }
                for odd in self.oddest
            ],
        }
        if self.model.joint and self.model.reports_joint:
            summary["joint_explained_variance"] = self.model.joint.shares
        if self.experiment:
            summary["runs"] = len(self.experiment.runs)
            summary["verdict"] = self.experiment.judgement
            summary["best_settings"] = self.experiment.best_by_name or None
        return summary

    def _sensor_entry(self, sensor: FittedSensor) -> dict[str, Any]:
        fit, stages = sensor.fit, self.model.preparations[sensor.model.trace_set].stages
        return {
            "curves": sensor.measures.scored.sum(),
            "steps": [str(stage.step) for stage in stages],
            "axis": sensor.traces.axis,
            "grid": {"start": fit.grid.start, "end": fit.grid.stop, "points": fit.grid.size},
            "method": sensor.selection.words,
            **sensor.selection.settings,
            "components": fit.count,
            "fit": sensor.grade,
            "variance_reproduced": sensor.reproduced,
            "residual_correlation": sensor.pattern,
        }
