"""The default learner for units: features, several models, and their calibrated blend."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from runout.data.examples import Examples, sample_rows
from runout.decide import TargetSpec
from runout.features import FeatureCache, FeatureSet, learn_features
from runout.features.spectrum import spectrum_settings
from runout.models import (
    Calibration,
    FitOptions,
    Member,
    ShiftedMember,
    TreeMember,
    fit_function,
    fit_small_tree,
    member_outputs,
    rebalance,
    row_losses,
    usual_weights,
    with_pseudo_labels,
)
from runout.models.networks import CELLS
from runout.pipeline.predictor import BlendPredictor
from runout.validation.cross_validation import FoldFit, Learner, OutOfFold, cross_validate
from runout.validation.dependence import Dependence
from runout.validation.resemblance import outcome_columns, unproven_inputs, without_drift

_MOST_ROWS_TO_PROVE = 50_000
_CLEAR_GAIN = 1.0  # standard errors
_UNLABELLED_PER_LABELLED = 4


@dataclass(frozen=True)
class FittedMembers:
    """Fitted features and members, before they are weighed."""

    features: FeatureSet
    members: tuple[Member, ...]
    seconds: tuple[float, ...]  # of processor time, to fit each member
    small_tree: TreeMember | None


@dataclass(frozen=True)
class MemberOutputs:
    members: np.ndarray  # rows x members x outputs
    small_tree: np.ndarray  # rows x outputs; no rows from a light fit


HeldOut = OutOfFold[FittedMembers, MemberOutputs]


@dataclass(frozen=True)
class BlendLearner(Learner[FittedMembers, MemberOutputs]):
    cache: FeatureCache
    y: np.ndarray
    target: TargetSpec
    members: tuple[str, ...]
    seed: int
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # by member
    imbalance: str | None = None
    # The rows without an outcome that may help a given set of training rows.
    unlabelled: Callable[[np.ndarray], np.ndarray] | None = None
    dependence: Dependence | None = None  # guards the fit against lots and drifts
    self_training: bool = False
    light: bool = False  # cheaper members throughout, for a comparison
    tunes_lightly: bool = True  # cheaper members where they only tune the blend
    stage: str = Learner.stage

    @property
    def has_networks(self) -> bool:
        return any(name in CELLS for name in self.members)

    def warm_up(self, train: np.ndarray) -> None:
        for name in self.members:
            fit_function(name)
        if not any(step.learns for step in self.cache.steps):
            view = self.cache.view(self.cache.learn_preparations(train))
            view.layouts(train, readings=self.has_networks, spectrum="pls" in self.members)

    def fit(self, train: np.ndarray) -> FittedMembers:
        return self._learn(train, light=self.light, with_tree=not self.light)

    def fit_for_tuning(self, train: np.ndarray) -> FittedMembers:
        return self._learn(train, light=self.light or self.tunes_lightly, with_tree=False)

    def release(self, fitted: FittedMembers) -> None:
        self.cache.forget(fitted.features.preparations)

    def predict(self, fitted: FittedMembers, rows: np.ndarray) -> MemberOutputs:
        empty = np.zeros((0, len(fitted.members), len(fitted.members[0].base)))
        outputs, by_tree = [empty], [empty[:, 0]]
        for x in fitted.features.blocks(self.cache, rows):
            outputs.append(member_outputs(fitted.members, x))
            by_tree += [fitted.small_tree.output(x)] if fitted.small_tree else []
        return MemberOutputs(np.concatenate(outputs), np.concatenate(by_tree))

    def calibrate(self, fit: FoldFit, members: slice = slice(None)) -> BlendPredictor:
        outputs, y = _tuning_outputs(fit)[:, members], self.y[fit.tuning_rows]
        transform = None
        if (places := self._places) is not None and not self.target.classes:
            sizes = [len(held) for _, held in fit.fold.tuning]
            errors, parts = y - outputs.mean(axis=(1, 2)), np.repeat(np.arange(len(sizes)), sizes)
            transform = without_drift(errors, places[fit.tuning_rows], parts)
        usual = usual_weights(self.members[members])
        calibration = Calibration.learn(self.target, outputs, y, transform, usual)
        return BlendPredictor(fit.fitted.features, fit.fitted.members[members], calibration)

    def _learn(self, rows: np.ndarray, *, light: bool, with_tree: bool) -> FittedMembers:
        unlabelled = self.unlabelled(rows) if self.unlabelled else rows[:0]
        features, examples = learn_features(
            self.cache,
            rows,
            self.y,
            self.target.classes,
            unlabelled,
            readings=self.has_networks,
            spectrum="pls" in self.members,
            without=self._unproven(rows),
        )
        options, settings = FitOptions(self.seed, light), dict(self.settings)
        if "pls" in self.members:
            settings["pls"] = spectrum_settings(features, self.cache, rows)
        if "text" in self.members:
            settings["text"] = {"columns": features.text_columns}
        small_tree = fit_small_tree(examples, options) if with_tree else None
        if self.self_training and len(unlabelled):
            x = features.matrix(
                self.cache, sample_rows(unlabelled, _UNLABELLED_PER_LABELLED * len(rows))
            )
            fit_lightly = partial(
                self._fit, options=replace(options, light=True), settings=settings
            )
            examples = with_pseudo_labels(examples, x, lambda part: fit_lightly(part)[0], self.seed)
        elif self._places is not None:
            examples = replace(examples, places=self._places[rows])
        return FittedMembers(features, *self._fit(examples, options, settings), small_tree)

    @property
    def _places(self) -> np.ndarray | None:
        return self.dependence.places if self.dependence else None

    def _unproven(self, rows: np.ndarray) -> set[str]:
        numbers, dependence, places = self.cache.columns.numbers, self.dependence, self._places
        if not (numbers and dependence and (places is not None or dependence.group_name)):
            return set()
        rows = rows[:_MOST_ROWS_TO_PROVE]
        inputs = np.hstack([outcome_columns(own[rows], 0) for own in numbers.values()])
        outcome = outcome_columns(self.y[rows], self.target.classes)
        is_unproven = unproven_inputs(
            outcome, inputs, dependence.groups[rows], None if places is None else places[rows]
        )
        return set(compress(numbers, is_unproven))

    @property
    def _class_costs(self) -> np.ndarray | None:
        """Of getting each class wrong."""
        if (costs := self.target.costs) is None:
            return None
        is_bad = self.target.is_bad(np.arange(self.target.classes))
        return np.where(is_bad, costs.miss, costs.false_alarm)

    def _fit(
        self, examples: Examples, options: FitOptions, settings: Mapping[str, Mapping[str, Any]]
    ) -> tuple[tuple[Member, ...], tuple[float, ...]]:
        shift = None
        if self.imbalance:
            examples, shift = rebalance(examples, self.imbalance, self.seed, self._class_costs)
        members, seconds = [], []
        for name in self.members:
            start = time.thread_time()
            member = fit_function(name)(examples, options, **settings.get(name, {}))
            seconds.append(time.thread_time() - start)
            members.append(member if shift is None else ShiftedMember(member, shift))
        return tuple(members), tuple(seconds)


def _tuning_outputs(fit: FoldFit[FittedMembers, MemberOutputs]) -> np.ndarray:
    return np.concatenate([each.members for each in fit.tuning_outputs])


def with_self_training(held_out: HeldOut) -> tuple[HeldOut, bool]:
    """Take each fold from self-training where that is clearly better; say if the saved one is."""
    if held_out.learner.unlabelled is None:
        return held_out, False
    learner = replace(held_out.learner, self_training=True, stage="Self-training")
    self_trained: HeldOut = cross_validate(learner, held_out.splitter)
    gains = [
        _tuning_losses(held_out, k) - _tuning_losses(self_trained, k)
        for k in range(len(self_trained.fits))
    ]
    is_better = [gain.mean() > _CLEAR_GAIN * gain.std() / np.sqrt(len(gain)) for gain in gains]
    chosen = [self_trained if use else held_out for use in is_better]
    merged = replace(
        held_out,
        fits=[each.fits[k] for k, each in enumerate(chosen)],
        models=[each.models[k] for k, each in enumerate(chosen)],
        outputs=[chosen[k].outputs[k] for k in range(len(self_trained.outputs))],
    )
    return merged, bool(is_better[-1])


def _tuning_losses(held_out: HeldOut, fold: int) -> np.ndarray:
    """On the tuning rows, so that the fold's own test rows do not influence the choice."""
    learner, fit = held_out.learner, held_out.fits[fold]
    output = held_out.models[fold].calibration.blend.output(_tuning_outputs(fit))
    return row_losses(output, learner.y[fit.tuning_rows], learner.target.classes)
