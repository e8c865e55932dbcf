"""One cross-validation of the blend, and the performance that it shows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from runout.decide import Predictions
from runout.models import probabilities
from runout.pipeline.blend import BlendLearner, FittedMembers, MemberOutputs, tuning_outputs
from runout.questions.quality._data import QualityData
from runout.questions.quality._splits import spare_rows
from runout.validation.cross_validation import OutOfFold, cross_validate
from runout.validation.metrics import log_losses
from runout.validation.performance import Performance
from runout.validation.splitter import Splitter

_CLEAR_GAIN = 1.0  # standard errors
HeldOut = OutOfFold[FittedMembers, MemberOutputs]


@dataclass(frozen=True)
class BlendValidation:
    data: QualityData
    held_out: HeldOut

    @property
    def learner(self) -> BlendLearner:
        return self.held_out.learner

    @property
    def splitter(self) -> Splitter:
        return self.held_out.splitter

    def again(self, stage: str, splitter: Splitter, **changes: Any) -> "BlendValidation":
        """A light run for comparison, with ``changes`` to the learner. It saves no model."""
        spare = spare_rows(self.data, splitter)
        learner = replace(self.learner, spare=spare, light=True, stage=stage, **changes)
        return BlendValidation(self.data, cross_validate(learner, replace(splitter, refits=())))

    @cached_property
    def by_fold(self) -> list[Predictions]:
        target = self.data.target
        return [m.tuning.outlook(target, own.members) for _, m, own in self.held_out.by_fold]

    @cached_property
    def counts(self) -> np.ndarray:
        """Which of the test rows count towards the results: those whose target is no outlier."""
        return ~self.data.outliers[self.splitter.test_rows]

    @cached_property
    def rows(self) -> np.ndarray:
        return self.splitter.test_rows[self.counts]

    @cached_property
    def performance(self) -> Performance:
        data, predictions = self.data, Predictions.joined(self.by_fold).only(self.counts)
        counted = self.splitter.mapped(lambda rows: rows, lambda rows: rows[~data.outliers[rows]])
        seed, delay = self.learner.seed, data.dependence.delay
        return Performance.of_folds(data.target, data.y, counted, predictions, seed, delay)

    @cached_property
    def with_outliers(self) -> Performance | None:
        if self.counts.all():
            return None
        data, rows, predictions = (
            self.data,
            self.splitter.test_rows,
            Predictions.joined(self.by_fold),
        )
        clusters = self.splitter.clusters(rows)
        return Performance(data.target, data.y[rows], predictions, {}, clusters, self.learner.seed)

    def performance_of(self, member: int) -> Performance:
        """Of one member alone, calibrated and given a threshold as the blend is."""
        own, target = slice(member, member + 1), self.data.target
        parts = [
            self.learner.calibrate(fit, own).tuning.outlook(target, outputs.members[:, own])
            for fit, outputs in zip(self.held_out.fits, self.held_out.outputs, strict=False)
        ]
        return replace(self.performance, outlook=Predictions.joined(parts).only(self.counts))


def with_self_training(held_out: HeldOut) -> tuple[HeldOut, bool]:
    """Take each fold from self-training where that is clearly better; say if the saved one is."""
    if held_out.learner.spare is None:
        return held_out, False
    learner = replace(held_out.learner, self_training=True, stage="Self-training")
    taught: HeldOut = cross_validate(learner, held_out.splitter)
    gains = [
        _tuning_losses(held_out, k) - _tuning_losses(taught, k) for k in range(len(taught.fits))
    ]
    is_better = [gain.mean() > _CLEAR_GAIN * gain.std() / np.sqrt(len(gain)) for gain in gains]
    chosen = [taught if use else held_out for use in is_better]
    merged = replace(
        held_out,
        fits=[each.fits[k] for k, each in enumerate(chosen)],
        models=[each.models[k] for k, each in enumerate(chosen)],
        outputs=[chosen[k].outputs[k] for k in range(len(taught.outputs))],
    )
    return merged, bool(is_better[-1])


def _tuning_losses(held_out: HeldOut, fold: int) -> np.ndarray:
    """On the tuning rows, so that the fold's own test rows have no say."""
    learner, fit = held_out.learner, held_out.fits[fold]
    output = held_out.models[fold].tuning.blend.output(tuning_outputs(fit))
    return row_losses(output, learner.y[fit.tuning_rows], learner.target.classes)


def row_losses(output: np.ndarray, y: np.ndarray, classes: int) -> np.ndarray:
    """The log loss or squared error of each row of a model's output."""
    return log_losses(y, probabilities(output)) if classes else (y - output[:, 0]) ** 2
