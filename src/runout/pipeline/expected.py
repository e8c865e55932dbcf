"""A model's held-out metrics, and how ``runout evaluate`` measures later scores against them."""

from dataclasses import dataclass, field
from typing import Any

from runout.data.tags import saved
from runout.schema.target import Target


@saved("study.expected_metrics")
@dataclass(frozen=True)
class ExpectedMetrics:
    metrics: dict[str, Any]  # by name: value, low and high
    options: dict[str, Any] = field(default_factory=dict)  # defaults for `runout evaluate`
    target: Target | None = None
    # Where the outcome is the wait for a machine's next failure, in units of its time column:
    window: tuple[float, ...] = ()  # the least and the most warning that count
    life_unit: float | None = None  # the length of one unit of life
    cap: float | None = None  # in units of life
