"""Whether a model keeps the promise of its validation."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from runout.pipeline.expected import ExpectedMetrics
from runout.validation.metrics import LOSSES, ratio
from runout.validation.performance import Performance
from runout.validation.resampling import Estimate, estimate

Standing = Literal["worse", "as promised", "better"]

# These do not move with the share of bad units, so they alone decide. The others are shown.
_DECIDING = ("auc", "recall", "false_alarm_rate", "balanced_accuracy", "rmse", "mae", "coverage")
_SHOWN = (*_DECIDING, "accuracy", "macro_f1", "precision", "average_precision", "cost_per_unit")
_WIDER = 1.25  # than 95% intervals, since several metrics are looked at
_MATERIAL = 0.05  # of the promised value
FEWEST_ROWS, FEWEST_BAD = 20, 5


@dataclass(frozen=True)
class MetricComparison:
    promised: Estimate
    realised: Estimate
    standing: Standing
    decides: bool


@dataclass(frozen=True)
class PromiseCheck:
    status: Literal["kept", "broken", "too early"]
    metrics: dict[str, MetricComparison]
    bad_expected: float | None  # by the model's own probabilities
    bad_found: int | None

    @classmethod
    def of(cls, promise: ExpectedMetrics, performance: Performance, has_histories: bool) -> Self:
        deciding = set(_DECIDING)
        # Errors in remaining life were promised over whole lives, and are far larger near the end.
        if promise.life_unit and not has_histories:
            deciding -= LOSSES
        realised = performance.metrics | _false_alarms(performance)
        bad = int(performance.bad.sum()) if performance.target.has_bad_units else None
        metrics = {}
        for name in filter(promise.metrics.__contains__, _SHOWN):
            stated, found = promise.metrics[name], realised.get(name)
            if found and math.isfinite(found.value) and None not in stated.values():
                cases = bad if name == "recall" and bad else len(performance.y)
                standing = _standing(name, promised := Estimate(**stated), found, cases)
                metrics[name] = MetricComparison(promised, found, standing, name in deciding)
        risk = performance.predictions.risk
        expected = float(risk.sum()) if performance.is_probability and risk is not None else None
        check = cls("kept", metrics, expected, bad)
        is_thin = len(performance.y) < FEWEST_ROWS or (bad is not None and bad < FEWEST_BAD)
        if is_thin or not metrics.keys() & deciding:
            return replace(check, status="too early")
        return replace(check, status="broken") if check.worse else check

    @property
    def worse(self) -> list[str]:
        return [n for n, one in self.metrics.items() if one.decides and one.standing == "worse"]


def _false_alarms(performance: Performance) -> dict[str, Estimate]:
    if (alarm := performance.predictions.alarm) is None:
        return {}

    def card(weights: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "false_alarm_rate": ratio(
                weights @ (alarm & ~performance.bad), weights @ ~performance.bad
            )
        }

    return estimate([card], performance.clusters, performance.seed)


def _standing(name: str, promised: Estimate, realised: Estimate, cases: int) -> Standing:
    low, high = sorted((promised, realised), key=lambda each: each.value)
    doubt = math.hypot(low.high - low.value, high.value - high.low)
    if name not in LOSSES:
        # Resampling claims certainty where all or none of a few cases went one way.
        doubt = max(doubt, 2 * math.sqrt(promised.value * (1 - promised.value) / cases), 1 / cases)
    if not high.value - low.value > max(_WIDER * doubt, _MATERIAL * promised.value):
        return "as promised"
    lower_is_better = name in LOSSES or name == "false_alarm_rate"
    return "better" if (low is realised) == lower_is_better else "worse"
