"""Runs a scheme and gathers its held-out predictions."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from runout.decide import Predictions
from runout.models import Calibration, probabilities
from runout.pipeline.blend import Recipe
from runout.pipeline.crossfit import FoldFit, cross_fit
from runout.questions.quality._case import Case
from runout.questions.quality._plans import Scheme, spare_rows
from runout.questions.quality.model import Predictor
from runout.validation.baselines import guesses
from runout.validation.metrics import log_losses
from runout.validation.resampling import clusters_of
from runout.validation.scores import Record

_CLEAR_GAIN = 1.0  # standard errors


@dataclass(frozen=True)
class Trial:
    case: Case
    scheme: Scheme
    recipe: Recipe
    fits: list[FoldFit]  # per fold, then the saved model's if it was fitted
    self_trained: list[bool]  # likewise

    @classmethod
    def run(cls, case: Case, scheme: Scheme, recipe: Recipe, comparing: str = "") -> "Trial":
        """``comparing`` names the purpose of a light run, which saves no model."""
        plan, recipe = scheme.plan, replace(recipe, spare=spare_rows(case, scheme))
        folds = plan.folds if comparing else (*plan.folds, plan.final)
        fits = cross_fit(
            recipe, folds, comparing or "Fitting and validating", light=bool(comparing)
        )
        chosen = [False] * len(fits)
        if recipe.spare and not comparing:
            taught = cross_fit(replace(recipe, self_training=True), folds, "Self-training")
            chosen = [_is_clearly_better(case, *pair) for pair in zip(taught, fits, strict=True)]
            fits = [a if use else b for a, b, use in zip(taught, fits, chosen, strict=True)]
        return cls(case, scheme, recipe, fits, chosen)

    @cached_property
    def predictors(self) -> list[Predictor]:
        return [
            Predictor(fit.panel.features, fit.panel.members, self._tuned(fit)) for fit in self.fits
        ]

    def _tuned(self, fit: FoldFit, members: slice = slice(None)) -> Calibration:
        return Calibration.learn(
            self.case.aim, fit.tuning_outputs[:, members], self.case.y[fit.tuning_rows]
        )

    @property
    def fold_fits(self) -> list[FoldFit]:
        return self.fits[: len(self.scheme.plan.folds)]

    @cached_property
    def fold_outlooks(self) -> list[Predictions]:
        pairs = zip(self.predictors, self.fold_fits, strict=False)
        return [each.tuning.outlook(self.case.aim, fit.test_outputs) for each, fit in pairs]

    @cached_property
    def every_row(self) -> np.ndarray:
        return np.concatenate([fold.test for fold in self.scheme.plan.folds])

    @cached_property
    def counts(self) -> np.ndarray:
        """Which of ``every_row`` count towards the results: those without an absurd target."""
        return ~self.case.absurd[self.every_row]

    @cached_property
    def rows(self) -> np.ndarray:
        return self.every_row[self.counts]

    @cached_property
    def record(self) -> Record:
        case, scheme = self.case, self.scheme
        splits = [(fold.train, fold.test[~case.absurd[fold.test]]) for fold in scheme.plan.folds]
        trivial = guesses(case.y, case.aim.classes, splits, scheme.time, case.delay)
        return self._record(
            self.rows, Predictions.joined(self.fold_outlooks).only(self.counts), trivial
        )

    @cached_property
    def record_with_absurd(self) -> Record | None:
        if self.counts.all():
            return None
        return self._record(self.every_row, Predictions.joined(self.fold_outlooks), {})

    def _record(
        self, rows: np.ndarray, outlook: Predictions, trivial: dict[str, np.ndarray]
    ) -> Record:
        time = self.scheme.time
        clusters = clusters_of(self.scheme.groups[rows], None if time is None else time[rows])
        return Record(
            self.case.aim, self.case.y[rows], outlook, trivial, clusters, self.recipe.seed
        )

    def record_of(self, member: int) -> Record:
        """The results of one member alone, calibrated and given a threshold as the blend is."""
        own, aim = slice(member, member + 1), self.case.aim
        parts = [
            self._tuned(fit, own).outlook(aim, fit.test_outputs[:, own]) for fit in self.fold_fits
        ]
        return replace(self.record, outlook=Predictions.joined(parts).only(self.counts))


def row_losses(output: np.ndarray, y: np.ndarray, classes: int) -> np.ndarray:
    """The log loss or squared error of each row of a model's output."""
    return log_losses(y, probabilities(output)) if classes else (y - output[:, 0]) ** 2


def _is_clearly_better(case: Case, challenger: FoldFit, holder: FoldFit) -> bool:
    """Judged on the tuning rows, so that the fold's own test rows have no say."""
    y, classes = case.y[holder.tuning_rows], case.aim.classes
    new, old = (
        row_losses(
            Calibration.learn(case.aim, fit.tuning_outputs, y).blend.output(fit.tuning_outputs),
            y,
            classes,
        )
        for fit in (challenger, holder)
    )
    return bool(np.mean(old - new) > _CLEAR_GAIN * np.std(old - new) / np.sqrt(len(y)))
