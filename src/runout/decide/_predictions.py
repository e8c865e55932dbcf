"""Each unit's prediction, risk and action, in validation and in scoring."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from runout.data.tags import saved
from runout.decide._policy import ACTIONS, PASS, Costs, PolicyConstraints, ThresholdPolicy
from runout.schema.target import Target


@saved("decision.target_spec")
@dataclass(frozen=True)
class TargetSpec:
    """What is predicted, and what makes a unit bad."""

    target: Target
    bad_below: float | None = None
    bad_above: float | None = None
    costs: Costs | None = None
    demands: PolicyConstraints = field(default_factory=PolicyConstraints)

    @property
    def name(self) -> str:
        return self.target.name

    @property
    def classes(self) -> int:
        return len(self.target.classes)

    @property
    def has_bad_units(self) -> bool:
        if self.classes:
            return not self.target.is_undecided
        return self.bad_below is not None or self.bad_above is not None

    @property
    def charted_codes(self) -> list[int]:
        """The classes whose share a chart follows: the bad ones, or without any the first."""
        return self.target.bad_codes or [0]

    @property
    def charted_name(self) -> str:
        return (
            "Bad units" if self.target.bad else f"Units with {self.name} {self.target.classes[0]}"
        )

    def is_bad(self, y: np.ndarray) -> np.ndarray:
        if self.classes:
            return np.isin(y, self.target.bad_codes)
        low = -np.inf if self.bad_below is None else self.bad_below
        return (y < low) | (y > (np.inf if self.bad_above is None else self.bad_above))

    @property
    def reason_unit(self) -> str:
        """The unit in which a unit's reasons add up."""
        if self.classes and not self.target.bad:
            return "log-odds of the likeliest class against the next"
        if self.target.kind == "multiclass":
            return "log-odds of the likeliest bad class against the likeliest good one"
        return (
            f"log-odds of {self.target.name} = {self.target.bad[0]}"
            if self.classes
            else f"units of {self.target.name}"
        )


@dataclass(frozen=True)
class Predictions:
    """An entry per unit. A field is None where it does not apply to the target."""

    output: np.ndarray  # units x outputs
    prediction: np.ndarray  # the number, or a class code
    probabilities: np.ndarray | None = None
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None
    risk: np.ndarray | None = None
    alarm: np.ndarray | None = None
    action: np.ndarray | None = None
    skip: np.ndarray | None = None

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        present = [f.name for f in fields(cls) if getattr(parts[0], f.name) is not None]
        return cls(
            **{name: np.concatenate([getattr(part, name) for part in parts]) for name in present}
        )

    def only(self, rows: np.ndarray) -> "Predictions":
        return Predictions(
            **{name: each[rows] for name, each in vars(self).items() if each is not None}
        )

    def decided(self, target: TargetSpec, policy: ThresholdPolicy | None) -> "Predictions":
        """These predictions with the policy's alarm and action for each risk."""
        if policy is None or self.risk is None:
            return self
        alarm = self.risk >= policy.threshold
        return replace(
            self,
            prediction=alarm * 1 if target.classes == 2 else self.prediction,
            alarm=alarm,
            action=policy.action(self.risk),
            skip=None if policy.skip_below is None else self.risk < policy.skip_below,
        )

    @property
    def flagged(self) -> np.ndarray:
        return np.zeros(len(self.output), bool) if self.action is None else self.action != PASS

    def contrast(self, target: TargetSpec) -> np.ndarray:
        """Units x outputs: the weights that turn the outputs into the one that reasons explain."""
        if self.output.shape[1] == 1:
            return np.ones_like(self.output)
        is_bad = target.is_bad(np.arange(target.classes))
        if not is_bad.any():
            is_bad = np.arange(target.classes) == self.output.argmax(axis=1, keepdims=True)
        bad, good = (
            np.where(side, self.output, -np.inf).argmax(axis=1) for side in (is_bad, ~is_bad)
        )
        return np.eye(target.classes)[bad] - np.eye(target.classes)[good]

    def frame(self, target: TargetSpec, reasons: np.ndarray) -> pl.DataFrame:
        """The columns of a scored file."""
        columns: dict[str, Any] = {
            "prediction": decode_outcomes(target, self.prediction),
            "probability": self.risk,
        }
        if self.probabilities is not None and target.classes > 2:
            names = (f"probability_{label}" for label in target.target.classes)
            columns |= dict(zip(names, self.probabilities.T, strict=True))
        columns |= {"lower": self.lower, "upper": self.upper}
        columns["action"] = None if self.action is None else _taken(pl.Series(ACTIONS), self.action)
        columns["skip_test"] = None if self.skip is None else self.skip.astype(np.int8)
        for rank, texts in enumerate(reasons.T, start=1):
            columns[f"reason_{rank}"] = pl.Series(texts.tolist(), dtype=pl.String)
        return pl.DataFrame({name: each for name, each in columns.items() if each is not None})


def decode_outcomes(target: TargetSpec, values: np.ndarray) -> pl.Series:
    """Class codes as their labels (integers if all labels are); numbers unchanged."""
    numbers = np.asarray(values, np.float64)
    if not target.classes:
        return pl.Series(numbers, nan_to_null=True)
    codes = np.where(np.isnan(numbers), target.classes, numbers).astype(np.int64)
    return _taken(_labels(tuple(target.target.classes)), codes)


@lru_cache(16)
def _labels(classes: tuple[str, ...]) -> pl.Series:
    labels = pl.Series([*classes, None])
    whole = labels.cast(pl.Int64, strict=False)
    return whole if whole.cast(pl.String).equals(labels) else labels


def _taken(labels: pl.Series, codes: np.ndarray) -> pl.Series:
    return labels.slice(int(codes[0]), 1) if len(codes) == 1 else labels[codes]
