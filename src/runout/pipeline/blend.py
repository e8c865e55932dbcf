"""The default learner for units: features, several models, and their calibrated blend."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from runout.data.examples import Examples, sample_rows
from runout.decide import TargetSpec
from runout.features import FeatureCache, FeatureSet, learn_features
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
    with_pseudo_labels,
)
from runout.models.networks import CELLS
from runout.pipeline.predictor import BlendPredictor
from runout.validation.cross_validation import FoldFit, Learner

_SPARE_PER_LABELLED = 4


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


@dataclass(frozen=True)
class BlendLearner(Learner[FittedMembers, MemberOutputs]):
    store: FeatureCache
    y: np.ndarray
    target: TargetSpec
    members: tuple[str, ...]
    seed: int
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # by member
    imbalance: str | None = None
    # The rows without an outcome that may help a given set of training rows.
    spare: Callable[[np.ndarray], np.ndarray] | None = None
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
        if not any(step.learns for step in self.store.steps):
            view = self.store.view(self.store.learn_preparations(train))
            view.layouts(train, readings=self.has_networks)

    def fit(self, train: np.ndarray) -> FittedMembers:
        return self._learn(train, light=self.light, with_tree=not self.light)

    def fit_for_tuning(self, train: np.ndarray) -> FittedMembers:
        return self._learn(train, light=self.light or self.tunes_lightly, with_tree=False)

    def release(self, fitted: FittedMembers) -> None:
        self.store.forget(fitted.features.preparations)

    def predict(self, fitted: FittedMembers, rows: np.ndarray) -> MemberOutputs:
        empty = np.zeros((0, len(fitted.members), len(fitted.members[0].base)))
        outputs, by_tree = [empty], [empty[:, 0]]
        for x in fitted.features.blocks(self.store, rows):
            outputs.append(member_outputs(fitted.members, x))
            by_tree += [fitted.small_tree.output(x)] if fitted.small_tree else []
        return MemberOutputs(np.concatenate(outputs), np.concatenate(by_tree))

    def calibrate(self, fit: FoldFit, members: slice = slice(None)) -> BlendPredictor:
        outputs, y = tuning_outputs(fit)[:, members], self.y[fit.tuning_rows]
        calibration = Calibration.learn(self.target, outputs, y)
        return BlendPredictor(fit.fitted.features, fit.fitted.members[members], calibration)

    def _learn(self, rows: np.ndarray, *, light: bool, with_tree: bool) -> FittedMembers:
        spare = self.spare(rows) if self.spare else rows[:0]
        features, examples = learn_features(
            self.store, rows, self.y, self.target.classes, spare, readings=self.has_networks
        )
        effort = FitOptions(self.seed, light)
        small_tree = fit_small_tree(examples, effort) if with_tree else None
        if self.self_training and len(spare):
            x = features.matrix(self.store, sample_rows(spare, _SPARE_PER_LABELLED * len(rows)))
            teach = partial(self._fit, effort=replace(effort, light=True))
            examples = with_pseudo_labels(examples, x, lambda part: teach(part)[0], self.seed)
        return FittedMembers(features, *self._fit(examples, effort), small_tree)

    @property
    def _class_costs(self) -> np.ndarray | None:
        """Of getting each class wrong."""
        if (costs := self.target.costs) is None:
            return None
        is_bad = self.target.is_bad(np.arange(self.target.classes))
        return np.where(is_bad, costs.miss, costs.false_alarm)

    def _fit(
        self, examples: Examples, effort: FitOptions
    ) -> tuple[tuple[Member, ...], tuple[float, ...]]:
        shift = None
        if self.imbalance:
            examples, shift = rebalance(examples, self.imbalance, self.seed, self._class_costs)
        members, seconds = [], []
        for name in self.members:
            start = time.thread_time()
            member = fit_function(name)(examples, effort, **self.settings.get(name, {}))
            seconds.append(time.thread_time() - start)
            members.append(member if shift is None else ShiftedMember(member, shift))
        return tuple(members), tuple(seconds)


def tuning_outputs(fit: FoldFit[FittedMembers, MemberOutputs]) -> np.ndarray:
    return np.concatenate([each.members for each in fit.tuning_outputs])
