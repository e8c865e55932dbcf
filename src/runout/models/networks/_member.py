"""A recurrent network as a member of a blend: it reads its sequence from the feature matrix."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runout.data.examples import Examples, FeatureKind, SequenceColumns
from runout.data.tags import saved
from runout.models._fit_options import FitOptions
from runout.models._members import Scaler
from runout.models.networks._fit import NetworkOptions, fit_network
from runout.models.networks._network import NetworkEnsemble
from runout.models.networks._sequences import Sequences

_PASSES = 40
_FEWEST_UPDATES, _MOST_UPDATES = 200, 800


@saved("recurrent.sequence_builder")
@dataclass(frozen=True)
class SequenceBuilder:
    """Builds sequences from a matrix's columns.

    Each column is scaled separately, so a network sees a row's deviation from the mean sequence.
    """

    columns: NDArray[np.int64]  # the readings, then the static inputs
    scaler: Scaler  # of the readings
    places: NDArray[np.int64]  # steps x inputs: a place among the readings, or -1 before the first

    @classmethod
    def learn(cls, x: np.ndarray, course: SequenceColumns) -> "SequenceBuilder":
        is_read = course.steps >= 0
        places = np.where(is_read, is_read.cumsum().reshape(is_read.shape) - 1, -1)
        readings = course.steps[is_read]
        return cls(np.r_[readings, course.static], Scaler.learn(x[:, readings]), places)

    def wound(self, x: np.ndarray) -> np.ndarray:
        """Rows x steps x inputs; NaN is missing."""
        own = x[:, self.columns[: len(self.scaler.mean)]]
        scaled = np.where(np.isnan(own), np.nan, self.scaler.apply(own))
        return np.where(self.places >= 0, scaled[:, self.places], np.nan)

    def sequences(self, x: np.ndarray) -> Sequences:
        return Sequences.padded(self.wound(x), static=x[:, self.columns[len(self.scaler.mean) :]])


@saved("recurrent.model")
@dataclass(frozen=True)
class NetworkMember:
    reel: SequenceBuilder
    network: NetworkEnsemble

    @classmethod
    def learn(
        cls, x: np.ndarray, y: np.ndarray, course: SequenceColumns, cell: str, **settings: Any
    ) -> "NetworkMember":
        """``settings`` are those of ``fit_network``."""
        reel = SequenceBuilder.learn(x, course)
        return cls(reel, fit_network(reel.sequences(x), y, cell, **settings))

    @property
    def columns(self) -> NDArray[np.int64]:
        return self.reel.columns

    @property
    def base(self) -> np.ndarray:
        return self.network.base

    def output(self, x: np.ndarray) -> np.ndarray:
        return self.network.output(self.reel.sequences(x))

    def contributions(self, x: np.ndarray) -> np.ndarray:
        parts, is_read = self.network.contributions(self.reel.sequences(x)), self.reel.places >= 0
        return np.concatenate([parts.readings[:, is_read], parts.static], axis=1)


def fit_network_member(
    examples: Examples, options: FitOptions, *, cell: str, groups: np.ndarray | None = None
) -> NetworkMember:
    """Fit a network. Early stopping holds out whole ``groups``, by default copies of a row."""
    course, plan = examples.course, NetworkOptions(nets=1 if options.light else 2)
    assert course, "the features were made without readings"
    updates = np.clip(_PASSES * len(examples.y) // plan.batch, _FEWEST_UPDATES, _MOST_UPDATES)
    if groups is None:
        groups = np.nan_to_num(examples.x[:, examples.columns(FeatureKind.READING)]).sum(
            1, np.float64
        )
    return NetworkMember.learn(
        examples.x,
        examples.y,
        course,
        cell,
        plan=replace(plan, steps=int(updates)),
        classes=examples.classes,
        seed=options.seed,
        groups=groups,
        weights=examples.weights,
    )
