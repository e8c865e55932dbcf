"""The training lives of a study from readings, and their folds."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from runout.pipeline.attachments.fleet import read_recorded_fleet
from runout.pipeline.lives import FleetLives, LifeSchema, read_lives
from runout.questions.life._components import survey_of
from runout.questions.life.spec import LifeSpec
from runout.survival import LifeHistories
from runout.survival.backtest import LifeFolds


def read_training_lives(spec: LifeSpec) -> tuple[LifeSchema, FleetLives]:
    fleet, schema, signals = read_recorded_fleet(spec, spec.readings, spec.roles)
    survey = survey_of(spec)
    return read_lives(
        replace(fleet, findings=(*fleet.findings, *survey.findings)),
        schema,
        spec.read_options,
        signals=signals,
        failures=spec.failures,
        maintenance=spec.maintenance,
        log_rule=survey.rule_for(spec.component) if spec.failures else None,
        all_failed=spec.all_failed,
        settings=spec.settings,
        temperature=spec.temperature,
        covariates=spec.covariates,
        indicator=spec.indicator,
        indicator_only=spec.approach == "degradation",
        trust=spec.trust,
    )


@dataclass(frozen=True)
class LifeData:
    schema: LifeSchema
    records: FleetLives
    rows: np.ndarray  # the readings to forecast: spread over every life, with the last of each
    seed: int
    horizon: float | None
    cap: float = np.inf  # on the saved model's predictions
    fold_caps: tuple[float, ...] = ()  # where each fold learned its own
    sees_to: float = np.inf  # scores say nothing of longer lives
    judged_to: float = np.inf  # longer forecasts are cut to this when errors are measured
    can_validate: bool = True  # enough lives have failed

    @property
    def lives(self) -> LifeHistories:
        return self.records.lives

    @cached_property
    def folds(self) -> LifeFolds:
        return LifeFolds(self.lives, self.records.machines, self.seed)

    def cap_of(self, train: int) -> float:
        """The cap of the model that leaves out this fold; a refit leaves out none."""
        return self.fold_caps[train] if train < len(self.fold_caps) else self.cap

    @cached_property
    def caps(self) -> np.ndarray:
        """Per life, the cap on its held-out predictions."""
        return np.array([self.cap_of(fold) for fold in self.folds.fold_of])
