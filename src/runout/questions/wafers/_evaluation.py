"""The held-out predictions for wafers or dies, and what they show."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from runout.data.examples import sample_rows
from runout.data.parallel import parallel_map
from runout.decide import Predictions, decode_outcomes
from runout.explain import Attribution, Driver, rank_drivers
from runout.pipeline.tables import predictions_table, with_outcome
from runout.questions.wafers._data import WaferData
from runout.questions.wafers._predictor import MapMembers, MapPredictor
from runout.questions.wafers._scored import score_table
from runout.validation import metrics
from runout.validation.cross_validation import OutOfFold
from runout.validation.performance import Performance
from runout.validation.resampling import Estimate, estimate
from runout.validation.splitter import Splitter

_EXPLAINED = 400  # rows, for the drivers


@dataclass(frozen=True)
class WaferValidation:
    data: WaferData
    held_out: OutOfFold[MapMembers, np.ndarray]

    @property
    def splitter(self) -> Splitter:
        return self.held_out.splitter

    @property
    def rows(self) -> np.ndarray:
        return self.splitter.test_rows

    @cached_property
    def performance(self) -> Performance:
        data, parts = self.data, [model.predict(own) for _, model, own in self.held_out.by_fold]
        joined = Predictions.joined(parts)
        return Performance.of_folds(data.target, data.y, self.splitter, joined, data.seed)

    @cached_property
    def _true_and_predicted(self) -> tuple[np.ndarray, np.ndarray]:
        """Each is held-out rows x patterns."""
        targets = self.data.patterns.targets
        return targets(self.performance.y), targets(self.performance.predictions.prediction)

    @cached_property
    def by_pattern(self) -> dict[str, dict[str, float]]:
        """How well each pattern is found, alone or in a mixture."""
        if not self.data.target.classes:
            return {}
        (true, predicted), found = self._true_and_predicted, {}
        for k, name in enumerate(self.data.patterns.names):
            values = metrics.values_of(
                metrics.alarms(true[:, k] > 0, predicted[:, k] > 0), len(true)
            )
            shown = {metric: values[metric] for metric in ("precision", "recall", "f1")}
            found[name] = {"count": int(true[:, k].sum()), **shown}
        return found

    @cached_property
    def metrics(self) -> dict[str, Estimate]:
        """Those of ``performance``, and for mixtures the mean F1 of their patterns."""
        performance = self.performance
        if not self.data.patterns.is_mixed:
            return performance.metrics
        true, predicted = self._true_and_predicted

        def card(weights: np.ndarray) -> dict[str, np.ndarray]:
            each = metrics.ratio(weights @ (2 * true * predicted), weights @ (true + predicted))
            mean = metrics.ratio(np.nansum(each, axis=1), np.isfinite(each).sum(axis=1))
            return {"pattern_f1": mean}

        return performance.metrics | estimate([card], performance.clusters, performance.seed)

    @cached_property
    def drivers(self) -> list[Driver]:
        """From a sample of the held-out rows: those with a call, if there are enough."""
        folds = self.splitter.folds

        def explained(index: int) -> Attribution:
            fold, predictor, outputs = self.held_out.by_fold[index]
            called = np.flatnonzero(predictor.has_call(predictor.predict(outputs)))
            own = called if len(called) >= 10 else np.arange(len(outputs))
            own = sample_rows(own, _EXPLAINED // len(folds), self.data.seed)
            return predictor.attribution(self.data.examples.take(fold.test[own]), outputs[own])

        return rank_drivers(parallel_map(explained, range(len(folds))), ())

    @cached_property
    def model_of_row(self) -> np.ndarray:
        """Per row, the predictor that scores it without having learned from it, or -1."""
        index = np.full(len(self.data.y), len(self.held_out.models) - 1)
        index[self.splitter.final.train] = -1
        for place, fold in enumerate(self.splitter.folds):
            index[fold.test] = place
        return index

    @cached_property
    def predictions(self) -> pl.DataFrame:
        """A row per example: held out where it has an outcome, else by the saved model."""
        data, saved = self.data, self.held_out.saved

        def score_new(rows: np.ndarray) -> pl.DataFrame:
            return score_table(saved, data.examples.take(rows))

        def as_stated(model: MapPredictor) -> MapPredictor:
            """With the saved policy. The metrics keep the fold's own."""
            policy = saved.calibration.policy
            return replace(model, calibration=replace(model.calibration, policy=policy))

        frames = [
            score_table(as_stated(model), data.examples.take(fold.test), outputs)
            for fold, model, outputs in self.held_out.by_fold
        ]
        learned = self.splitter.final.train
        table = predictions_table(self.splitter, frames, score_new, learned, len(data.y))
        return with_outcome(table, decode_outcomes(data.target, data.y).alias(data.target.name))
