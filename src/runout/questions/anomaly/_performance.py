"""Alarms against labels, row by row with no point adjustment and event by event."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from runout.data.codes import group_codes
from runout.decide import Costs
from runout.monitoring.sensor_data import SensorData
from runout.questions.anomaly._events import episodes
from runout.questions.anomaly.spec import AnomalySpec
from runout.validation.events import count_events, runs
from runout.validation.metrics import Scorecard, alarms, means, ranking, ratio, values_of
from runout.validation.resampling import Estimate, estimate
from runout.validation.verdict import Judgement, judge

_BLOCKS = 30


@dataclass(frozen=True)
class AlarmPerformance:
    """How the alarms did."""

    metrics: dict[str, Estimate]
    events: dict[str, Any]  # of a stream
    baselines: dict[str, dict[str, Any]]
    judgement: Judgement | None  # None without both normal and abnormal rows


def costs_of(spec: AnomalySpec) -> Costs | None:
    miss, false_alarm = spec.cost_miss, spec.cost_false_alarm
    return Costs(miss, false_alarm) if miss and false_alarm else None


def clusters(data: SensorData) -> np.ndarray:
    """The rows that err together: lots, machines or blocks of time."""
    if data.is_stream:
        ranks, sizes = data.ranks
        blocks = max(_BLOCKS // len(data.firsts), 1)
        return data.machines * blocks + ranks * blocks // sizes
    if "group" in data.roles:
        return group_codes(data.roles["group"])
    return np.arange(len(data))


def _pointwise(bad: np.ndarray, alarm: np.ndarray, costs: Costs | None) -> Scorecard:
    def card(weights: np.ndarray) -> dict[str, np.ndarray]:
        figures = {"false_alarm_rate": ratio(weights @ (alarm & ~bad), weights @ ~bad)}
        if bad.any():
            called = alarms(bad, alarm)(weights)
            figures |= {name: called[name] for name in ("recall", "precision", "f1")}
        if costs:
            figures |= means(cost_per_unit=_losses(bad, alarm, costs))(weights)
        return figures

    return card


def _losses(bad: np.ndarray, alarm: np.ndarray, costs: Costs) -> np.ndarray:
    return np.where(bad, costs.miss * (1 - 1.0 * alarm), costs.false_alarm * 1.0 * alarm)


def _by_event(data: SensorData, alarm: np.ndarray) -> dict[str, Any]:
    if not data.is_stream:
        return {}
    bad = data.labels == 1
    counts = count_events(data.machines, data.along, bad, alarm)
    firsts, lasts = runs(bad, data.machines)
    delays = data.along[lasts] - data.along[firsts] - counts.lead_times
    spans = zip(*episodes(data, alarm), strict=True)
    return {
        "events": len(firsts),
        "events_caught": counts.caught,
        "median_delay": float(np.nanmedian(delays)) if counts.caught else None,
        "false_alarm_events": sum(not np.any(data.labels[a : b + 1] != 0) for a, b in spans),
    }


def alarm_performance(
    data: SensorData, score: np.ndarray, costs: Costs | None, seed: int
) -> AlarmPerformance:
    """A row without a score counts as one without an alarm."""
    known = ~np.isnan(data.labels)
    bad, alarm, groups = data.labels[known] == 1, score[known] > 1, clusters(data)[known]
    has_both = bad.any() and not bad.all()
    cards = [_pointwise(bad, alarm, costs)]
    cards += [ranking(bad, np.nan_to_num(score[known]))] * int(has_both)
    rivals = {
        "always_alarm": np.ones(len(score), dtype=bool),
        "random_alarms": np.random.default_rng(seed).permutation(score > 1),
    }
    chance = {"auc": 0.5, "average_precision": float(bad.mean())} if has_both else {}
    baselines = {
        name: values_of(_pointwise(bad, rival[known], costs), len(bad))
        | chance
        | _by_event(data, rival)
        for name, rival in rivals.items()
    }
    judgement = None
    if has_both:
        weights = costs or Costs(0.5 / bad.mean(), 0.5 / (1 - bad.mean()))
        shares = {"never alarming": 0.0, "always alarming": 1.0} if costs else {"guessing": 0.5}
        trivial = {n: _losses(bad, np.full(len(bad), s), weights) for n, s in shares.items()}
        name = "cost" if costs else "balanced error"
        judgement = judge(name, _losses(bad, alarm, weights), trivial, groups, seed)
    events = _by_event(data, score > 1)
    return AlarmPerformance(estimate(cards, groups, seed), events, baselines, judgement)
