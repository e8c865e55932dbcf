"""How features and members are learned from any one set of training rows."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from runout.data.examples import Examples, sample_rows
from runout.features import FeatureCache, FeatureSet, learn_features
from runout.models import (
    FitOptions,
    Member,
    ShiftedMember,
    TreeMember,
    fit_function,
    fit_small_tree,
    rebalance,
    with_pseudo_labels,
)
from runout.models.networks import CELLS

_SPARE_PER_LABELLED = 4


@dataclass(frozen=True)
class Panel:
    """Fitted features and members, before they are weighed."""

    features: FeatureSet
    members: tuple[Member, ...]
    seconds: tuple[float, ...]  # of processor time, to fit each member
    small_tree: TreeMember | None


@dataclass(frozen=True)
class Recipe:
    store: FeatureCache
    y: np.ndarray
    classes: int
    members: tuple[str, ...]
    seed: int
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # by member
    imbalance: str | None = None
    class_costs: np.ndarray | None = None  # of getting each class wrong
    # The rows without an outcome that may help a given set of training rows.
    spare: Callable[[np.ndarray], np.ndarray] | None = None
    self_training: bool = False

    @property
    def has_networks(self) -> bool:
        return any(name in CELLS for name in self.members)

    def warm_up(self, rows: np.ndarray) -> None:
        """Measure the traces and import the members on the caller's thread, before folds start."""
        for name in self.members:
            fit_function(name)
        if not any(step.learns for step in self.store.steps):
            view = self.store.view(self.store.learn_preparations(rows))
            view.layouts(rows, readings=self.has_networks)

    def learn(self, rows: np.ndarray, *, light: bool, with_tree: bool) -> Panel:
        spare = self.spare(rows) if self.spare else rows[:0]
        features, examples = learn_features(
            self.store, rows, self.y, self.classes, spare, readings=self.has_networks
        )
        effort = FitOptions(self.seed, light)
        small_tree = fit_small_tree(examples, effort) if with_tree else None
        if self.self_training and len(spare):
            x = features.matrix(self.store, sample_rows(spare, _SPARE_PER_LABELLED * len(rows)))
            teach = partial(self._fit, effort=replace(effort, light=True))
            examples = with_pseudo_labels(examples, x, lambda part: teach(part)[0], self.seed)
        return Panel(features, *self._fit(examples, effort), small_tree)

    def _fit(
        self, examples: Examples, effort: FitOptions
    ) -> tuple[tuple[Member, ...], tuple[float, ...]]:
        shift = None
        if self.imbalance:
            examples, shift = rebalance(examples, self.imbalance, self.seed, self.class_costs)
        members, seconds = [], []
        for name in self.members:
            start = time.thread_time()
            member = fit_function(name)(examples, effort, **self.settings.get(name, {}))
            seconds.append(time.thread_time() - start)
            members.append(member if shift is None else ShiftedMember(member, shift))
        return tuple(members), tuple(seconds)
