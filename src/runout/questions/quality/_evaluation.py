"""A cross-validation of the blend, and everything that a quality study computes from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from runout.data.codes import rank_codes
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.decide import Predictions, TargetSpec
from runout.explain import Attribution, Driver, rank_drivers
from runout.explain.effects import Effect
from runout.explain.probes import Probes
from runout.explain.rules import TreeRule, tree_rules
from runout.models import row_losses
from runout.pipeline.blend import BlendLearner, HeldOut
from runout.pipeline.predictor import BlendPredictor
from runout.pipeline.question import Evaluation
from runout.questions.quality._data import QualityData
from runout.questions.quality._spectra import SpectrumStudy
from runout.questions.quality._splits import unlabelled_rows
from runout.schema.input_limits import MAIN_SHARE, SELDOM
from runout.validation.categories import CategoryBaseline, leading_category
from runout.validation.cross_validation import cross_validate
from runout.validation.performance import Performance
from runout.validation.splitter import Splitter


@dataclass(frozen=True)
class BlendValidation:
    """One cross-validation, and the performance that it shows."""

    data: QualityData
    held_out: HeldOut

    @property
    def learner(self) -> BlendLearner:
        return self.held_out.learner

    @property
    def splitter(self) -> Splitter:
        return self.held_out.splitter

    def again(self, stage: str, splitter: Splitter, **changes: Any) -> "BlendValidation":
        """A light repeat for comparison, with ``changes`` to the learner. It saves no model."""
        unlabelled = unlabelled_rows(self.data, splitter)
        learner = replace(self.learner, unlabelled=unlabelled, light=True, stage=stage, **changes)
        return BlendValidation(self.data, cross_validate(learner, replace(splitter, refits=())))

    def without_blanks_in(self, drivers: list[Driver]) -> tuple["BlendValidation", list[Finding]]:
        """For a number, leave out the few units whose status says that they lack the main input.

        Their errors are so large that they would say more about the gaps than about the model.
        """
        data, main = self.data, [each.source for each in drivers if each.share > MAIN_SHARE]
        if data.target.classes or not main or main[0] not in data.units.facts:
            return self, []
        is_blank = data.units.facts[name := main[0]].is_null().to_numpy()
        count = int(is_blank[self.rows].sum())
        if not count or max(is_blank[data.learning].mean(), count / len(self.rows)) > SELDOM:
            return self, []
        message = (
            f"'{name}' has no reading for {counted(count, 'held-out unit')}, as their status "
            "says. The metrics are given without and with them."
        )
        others = replace(data, outliers=data.outliers | is_blank)
        return replace(self, data=others), [Finding("check_data", message, (name,))]

    @cached_property
    def by_fold(self) -> list[Predictions]:
        """Held-out risks with the actions of the saved policy, which is the one that is stated."""
        policy = self.held_out.saved.calibration.policy
        return [each.decided(self.data.target, policy) for each in self._judged]

    @cached_property
    def _judged(self) -> list[Predictions]:
        """The same with each fold's own policy, which has not seen the units that it judges."""
        target = self.data.target
        return [m.calibration.predict(target, own.members) for _, m, own in self.held_out.by_fold]

    @cached_property
    def is_judged(self) -> np.ndarray:
        """Which of the test rows count towards the results: those whose target is no outlier."""
        return ~self.data.outliers[self.splitter.test_rows]

    @cached_property
    def rows(self) -> np.ndarray:
        return self.splitter.test_rows[self.is_judged]

    @cached_property
    def performance(self) -> Performance:
        data, predictions = self.data, Predictions.joined(self._judged).only(self.is_judged)
        counted = self.splitter.mapped(lambda rows: rows, lambda rows: rows[~data.outliers[rows]])
        seed, delay = self.learner.seed, data.history.delay if data.history else None
        return Performance.of_folds(data.target, data.y, counted, predictions, seed, delay)

    @cached_property
    def with_outliers(self) -> Performance | None:
        if self.is_judged.all():
            return None
        data, rows = self.data, self.splitter.test_rows
        predictions = Predictions.joined(self._judged)
        clusters = self.splitter.clusters(rows)
        return Performance(data.target, data.y[rows], predictions, {}, clusters, self.learner.seed)

    @cached_property
    def category(self) -> CategoryBaseline | None:
        data = self.data
        splits = [(f.train, f.test[~data.outliers[f.test]]) for f in self.splitter.folds]
        facts = [data.units.facts[name] for name in data.inputs.selected.facts]
        return leading_category(facts, data.y, splits, self.performance)

    def drivers_within_category(self, attributions: list[Attribution]) -> list[Driver]:
        if self.category is None:
            return []
        codes = rank_codes(self.data.units.facts[name := self.category.name])
        places = self.held_out.saved.features.sources.places
        ranking = rank_drivers([each.within(codes) for each in attributions], places)
        return [each for each in ranking if each.source != name and each.importance > 1e-9]

    @property
    def tree_gain_kept(self) -> float | None:
        """The share of the blend's held-out gain that one small tree keeps."""
        performance = self.performance
        outputs = np.concatenate([each.small_tree for each in self.held_out.outputs])
        loss = row_losses(outputs[self.is_judged], performance.y, performance.target.classes).mean()
        baseline = min(
            performance.losses_of(guess).mean() for guess in performance.guesses.values()
        )
        gain = baseline - performance.losses.mean()
        return float((baseline - loss) / gain) if gain > 0 else None

    def tree_rules(self) -> list[TreeRule]:
        """Of the saved model's small tree."""
        fitted, train = self.held_out.fits[-1].fitted, self.splitter.final.train
        cache, y, target = self.learner.cache, self.data.y, self.data.target
        assert fitted.small_tree
        return tree_rules(fitted.small_tree, fitted.features, cache, train, y, target)

    def probes(self, attributions: list[Attribution], drivers: list[Driver]) -> Probes:
        *by_fold, saved = self.held_out.models
        cache, y = self.learner.cache, self.data.y
        return Probes(saved, by_fold, attributions, drivers, cache, y, self.rows, self.performance)

    def performance_of(self, member: int) -> Performance:
        """Of one member alone, calibrated and given a threshold as the blend is."""
        own, target = slice(member, member + 1), self.data.target
        parts = [
            self.learner.calibrate(fit, own).calibration.predict(target, outputs.members[:, own])
            for fit, outputs in zip(self.held_out.fits, self.held_out.outputs, strict=False)
        ]
        return replace(self.performance, predictions=Predictions.joined(parts).only(self.is_judged))


@dataclass(frozen=True, kw_only=True)
class QualityEvaluation(Evaluation):
    validation: BlendValidation
    is_self_trained: bool
    predictor: BlendPredictor
    attributions: list[Attribution]  # of the rows of the predictions, by their own sources
    ranking: list[Driver]
    effects: dict[str, Effect]  # by source
    spectrum: SpectrumStudy | None
    within_category: list[Driver]  # where one category gives most of the gain
    probes: Probes | None  # where there is a signal to explain
    rules: list[TreeRule]
    gain_kept: float | None  # by those rules
    coefficients: dict[str, list[dict[str, Any]]]
    comparisons: dict[str, list[dict[str, Any]]]  # leaderboard, imbalance, how_early, kinds

    @property
    def data(self) -> QualityData:
        return self.validation.data

    @property
    def target(self) -> TargetSpec:
        return self.data.target

    @property
    def sides(self) -> tuple[tuple[str, np.ndarray], tuple[str, np.ndarray]]:
        """The held-out units to contrast, each side with its name."""
        target, rows, y = self.target, self.validation.rows, self.validation.performance.y
        if target.has_bad_units:
            return ("Good units", rows[~target.is_bad(y)]), ("Bad units", rows[target.is_bad(y)])
        if target.classes:
            return ("Other units", rows[y != 0]), (target.charted_name, rows[y == 0])
        low, high = np.quantile(y, [0.2, 0.8])
        return ("Highest fifth", rows[y >= high]), ("Lowest fifth", rows[y <= low])

    @property
    def contribution_unit(self) -> str:
        return self.target.reason_unit if self.target.classes <= 2 else "log-odds"

    def explained_by(self, sources: list[str]) -> np.ndarray:
        """Per unit, how much these sources add to its risk, or move its number either way."""
        total = np.zeros(len(self.data.y))
        if self.probes:
            total[self.validation.rows] = sum(map(self.probes.contributions, sources))
        return total if self.target.classes else np.abs(total)
