"""Everything that was found about the curves, from which the report and the JSON are worded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from runout.data.findings import Finding
from runout.data.formatting import percent
from runout.data.units import Units
from runout.questions.curves._experiment import BASELINE, Experiment
from runout.questions.curves._groups import Departure, Grouping
from runout.questions.curves._oddness import STANDS_OUT
from runout.questions.curves._sensors import Sensor
from runout.questions.curves._spans import unit_names
from runout.questions.curves.model import CurvesModel


@dataclass(frozen=True)
class Evidence:
    units: Units
    model: CurvesModel
    sensors: tuple[Sensor, ...]
    overall: np.ndarray  # the scores that stand for a whole unit
    columns: list[Grouping]  # the most telling first
    colours: list[Grouping]
    clusters: Grouping | None
    oddness: np.ndarray  # per unit
    oddest: list[Departure]
    experiment: Experiment | None
    findings: tuple[Finding, ...]

    @property
    def scored(self) -> int:
        return int((~np.isnan(self.overall[:, 0])).sum())

    @property
    def standing_out(self) -> int:
        return int((self.oddness > STANDS_OUT).sum())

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
        return self.sensors[sensor].model.fit.shares

    def drivers(self) -> list[dict[str, Any]]:
        """The factors or, without any, the columns that clearly go with the curves."""
        shares = [(column.name, column.share) for column in self.columns if column.is_clear]
        verb = "goes with"
        if self.experiment:
            names = [factor.name for factor in self.experiment.design.factors]
            shares, verb = list(zip(names, self.experiment.importances, strict=True)), "moves"
        return [
            {
                "source": name,
                "description": f"{name} {verb} {percent(share)} of the curves' variance",
                "share": float(share),
            }
            for name, share in sorted(shares, key=lambda pair: -pair[1])
        ]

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
                    "start": odd.sensor.model.fit.grid.along[odd.first],
                    "end": odd.sensor.model.fit.grid.along[odd.last],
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

    def _sensor_entry(self, sensor: Sensor) -> dict[str, Any]:
        fit, stages = sensor.model.fit, self.model.preparations[sensor.model.trace_set].stages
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

    def held_out_figures(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The metrics of the experiment, and those of its baseline."""
        if not (experiment := self.experiment):
            return {}, {}
        each = list(zip(experiment.sensors, experiment.held_out, strict=True))
        metrics = {
            "r2": experiment.judgement.gain,
            "rmse": {s.name: np.sqrt(np.nanmean(one.error**2)) for s, one in each},
            "band_coverage": {s.name: np.nanmean(one.coverage) for s, one in each},
        }
        errors = {s.name: np.sqrt(np.nanmean(one.baseline_error**2)) for s, one in each}
        return metrics, {BASELINE: {"rmse": errors}}

    def decision(self) -> dict[str, Any] | None:
        """The best settings, with how near to the ideal their predicted curves come."""
        if not (experiment := self.experiment) or experiment.best is None:
            return None
        decision: dict[str, Any] = {"settings": experiment.best_by_name}
        for place, sensor in enumerate(experiment.sensors):
            curve = experiment.predicted(experiment.best, place)
            for name, value in sensor.model.ideal.compare(curve).items():
                decision.setdefault(name, {})[sensor.name] = float(value[0])
        return decision
