"""The training lives of a study from readings, and their folds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from runout.pipeline.attachments.fleet import read_recorded_fleet
from runout.pipeline.lives import FleetLives, LifeSchema, read_lives
from runout.questions.life.spec import LifeSpec
from runout.survival import LifeHistories
from runout.validation.splits import assign_folds
from runout.validation.splitter import Fold

FEWEST_FAILURES = 3
_FOLDS = 5


def read_training_lives(spec: LifeSpec) -> tuple[LifeSchema, FleetLives]:
    fleet, schema, signals = read_recorded_fleet(spec, spec.readings, spec.roles)
    return read_lives(
        fleet,
        schema,
        spec.read_options,
        signals=signals,
        failures=spec.failures,
        maintenance=spec.maintenance,
        all_failed=spec.all_failed,
        settings=spec.settings,
        temperature=spec.temperature,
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
    cap: float = np.inf  # on predictions
    sees_to: float = np.inf  # scores say nothing of longer lives
    judged_to: float = np.inf  # longer forecasts are cut to this when errors are measured
    can_validate: bool = True  # enough lives have failed

    @property
    def lives(self) -> LifeHistories:
        return self.records.lives

    @cached_property
    def groups(self) -> np.ndarray:
        """Per life, what validation keeps whole: its machine, unless too few machines failed."""
        machines = self.records.machines
        is_enough = len(np.unique(machines[self.lives.failed])) >= FEWEST_FAILURES
        return machines if is_enough else np.arange(len(machines))

    @cached_property
    def fold_of(self) -> np.ndarray:
        """Per life. Failures are dealt out evenly, so every fold has some."""
        lives, groups = self.lives, self.groups
        has_failed = np.isin(groups, groups[lives.failed])
        count = min(_FOLDS, len(np.unique(groups[has_failed])))
        fold_of = np.zeros(len(lives), np.int64)
        for part in (has_failed, ~has_failed):
            if part.any():
                fold_of[part] = assign_folds(lives.end[part], groups[part], count, self.seed)
        return fold_of

    def folds(self, rows: np.ndarray) -> tuple[Fold, ...]:
        """Folds that test ``rows``. A training set is named by the fold that it leaves out."""
        own = self.fold_of[self.lives.owner[rows]]
        return tuple(Fold(k, rows[own == k]) for k in range(self.fold_of.max() + 1))
