"""Whether a model keeps the promise of its validation."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from runout.data.content import Block, Page, ReportTable, Section
from runout.data.formatting import number
from runout.pipeline.expected import ExpectedMetrics
from runout.report.sections.skill import metric_name, with_interval
from runout.validation.metrics import LOSSES, ratio
from runout.validation.performance import Performance
from runout.validation.resampling import Estimate, estimate

Standing = Literal["worse", "as promised", "better"]

# These do not move with the share of bad units, so they alone decide. The others are shown.
_DECIDING = ("auc", "recall", "false_alarm_rate", "balanced_accuracy", "rmse", "mae", "coverage")
_SHOWN = (*_DECIDING, "accuracy", "macro_f1", "precision", "average_precision", "cost_per_unit")
_WIDER = 1.25  # than 95% intervals, since several metrics are looked at
_MATERIAL = 0.05  # of the promised value
_FEWEST_ROWS, _FEWEST_BAD = 20, 5
_HOW = (
    "Each with its 95% interval. A figure is worse or better only if the gap is clearly more than "
    "both intervals allow, and over 5%. Those marked * also move with the share of bad units, or "
    "the stage of life, and decide nothing."
)


@dataclass(frozen=True)
class Comparison:
    promised: Estimate
    realised: Estimate
    standing: Standing
    decides: bool


@dataclass(frozen=True)
class Kept:
    status: Literal["kept", "broken", "too early"]
    metrics: dict[str, Comparison]
    bad_expected: float | None  # by the model's own probabilities
    bad_found: int | None

    @classmethod
    def of(
        cls, promise: ExpectedMetrics, record: Performance, machines: np.ndarray | None
    ) -> "Kept":
        deciding = set(_DECIDING)
        # Errors in remaining life were promised over whole lives, and are far larger near the end.
        if promise.life_unit and (machines is None or len(np.unique(machines)) == len(machines)):
            deciding -= LOSSES
        realised = record.metrics | _false_alarms(record)
        bad = int(record.bad.sum()) if record.aim.classes else None
        metrics = {}
        for name in filter(promise.metrics.__contains__, _SHOWN):
            stated, found = promise.metrics[name], realised.get(name)
            if found and math.isfinite(found.value) and None not in stated.values():
                cases = bad if name == "recall" and bad else len(record.y)
                standing = _standing(name, promised := Estimate(**stated), found, cases)
                metrics[name] = Comparison(promised, found, standing, name in deciding)
        risk = record.outlook.risk
        expected = float(risk.sum()) if record.is_probability and risk is not None else None
        kept = cls("kept", metrics, expected, bad)
        is_thin = len(record.y) < _FEWEST_ROWS or (bad is not None and bad < _FEWEST_BAD)
        if is_thin or not metrics.keys() & deciding:
            return replace(kept, status="too early")
        return replace(kept, status="broken") if kept.worse else kept

    @property
    def worse(self) -> list[str]:
        return [n for n, one in self.metrics.items() if one.decides and one.standing == "worse"]

    def heading(self, page: Page) -> Page:
        """The page, with the comparison before all else."""
        deciding = [name for name, one in self.metrics.items() if one.decides]
        first = next(iter(self.worse or deciding), None)
        if first is None:
            answer = "The model's validation gave no figure that these outcomes can be set against."
            return replace(page, answer=f"{answer} {page.answer}")
        one = self.metrics[first]
        opening, action = {
            "kept": ("The model keeps its promise", "Keep using it."),
            "broken": (
                "The model does worse than promised",
                "Train it again with the new outcomes. First see whether scoring reported drift "
                "or values out of range: a faulty sensor needs a repair, not a new model.",
            ),
            "too early": (
                "There are too few outcomes to tell whether the model keeps its promise",
                f"Evaluate again with at least {_FEWEST_ROWS} outcomes"
                + f", {_FEWEST_BAD} of them bad" * (self.bad_found is not None)
                + ".",
            ),
        }[self.status]
        answer = (
            f"{opening}: {_in_a_sentence(first)} is {number(one.realised.value)}, against "
            f"{number(one.promised.value)} in validation."
        )
        if self.status == "kept" and page.verdict == "no signal":
            action = page.action
        sections = [Section("Against its promise", self._blocks()), *page.sections]
        return replace(page, answer=answer, action=action, sections=sections)

    def _blocks(self) -> list[Block]:
        rows = [
            [
                metric_name(name) + " *" * (not one.decides),
                with_interval(one.promised),
                with_interval(one.realised),
                one.standing,
            ]
            for name, one in self.metrics.items()
        ]
        worse = [place for place, name in enumerate(self.metrics) if name in self.worse]
        columns = ("Figure", "Promised", "Realised", "Standing")
        blocks: list[Block] = [ReportTable("Promised and realised", _HOW, columns, rows, worse)]
        if self.bad_expected is not None and self.bad_found is not None:
            blocks.append(
                f"By its own probabilities the model expected {number(self.bad_expected)} bad "
                f"rows, and {self.bad_found:,} came."
            )
        return blocks


def _in_a_sentence(name: str) -> str:
    words = "the share inside the 90% interval" if name == "coverage" else metric_name(name)
    return words if words.isupper() else words.lower()


def _false_alarms(record: Performance) -> dict[str, Estimate]:
    if (alarm := record.outlook.alarm) is None:
        return {}

    def card(weights: np.ndarray) -> dict[str, np.ndarray]:
        return {"false_alarm_rate": ratio(weights @ (alarm & ~record.bad), weights @ ~record.bad)}

    return estimate([card], record.clusters, record.seed)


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
