"""Alarms against labels, row by row with no point adjustment and event by event."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from runout.data.codes import group_codes
from runout.decide import Costs
from runout.questions.anomaly._case import Labelled
from runout.questions.anomaly._events import episodes
from runout.questions.anomaly._sheet import Sheet
from runout.validation.events import count_events, runs
from runout.validation.metrics import Scorecard, alarms, means, ranking, ratio, values_of
from runout.validation.resampling import Estimate, estimate
from runout.validation.verdict import Judgement, judge

_BLOCKS = 30


@dataclass(frozen=True)
class Marks:
    """How the alarms did."""

    metrics: dict[str, Estimate]
    events: dict[str, Any]  # of a stream
    baselines: dict[str, dict[str, Any]]
    judgement: Judgement | None  # None without both normal and abnormal rows


def clusters(sheet: Sheet) -> np.ndarray:
    """The rows that err together: lots, machines or blocks of time."""
    if sheet.shape == "stream":
        ranks, sizes = sheet.ranks
        blocks = max(_BLOCKS // len(sheet.firsts), 1)
        return sheet.machines * blocks + ranks * blocks // sizes
    if "group" in sheet.marks.columns:
        return group_codes(sheet.marks["group"])
    return np.arange(len(sheet))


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


def _by_event(sheet: Sheet, labels: np.ndarray, alarm: np.ndarray) -> dict[str, Any]:
    if sheet.shape != "stream":
        return {}
    bad = labels == 1
    counts = count_events(sheet.machines, sheet.along, bad, alarm)
    firsts, lasts = runs(bad, sheet.machines)
    delays = sheet.along[lasts] - sheet.along[firsts] - counts.lead_times
    spans = zip(*episodes(sheet, alarm), strict=True)
    return {
        "events": len(firsts),
        "events_caught": counts.caught,
        "median_delay": float(np.nanmedian(delays)) if counts.caught else None,
        "false_alarm_events": sum(not np.any(labels[a : b + 1] != 0) for a, b in spans),
    }


def mark(case: Labelled, score: np.ndarray, costs: Costs | None, seed: int) -> Marks:
    """A row without a score counts as one without an alarm."""
    known = ~np.isnan(case.labels)
    bad, alarm, groups = case.labels[known] == 1, score[known] > 1, clusters(case.sheet)[known]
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
        | _by_event(case.sheet, case.labels, rival)
        for name, rival in rivals.items()
    }
    judgement = None
    if has_both:
        weights = costs or Costs(0.5 / bad.mean(), 0.5 / (1 - bad.mean()), None)
        shares = {"never alarming": 0.0, "always alarming": 1.0} if costs else {"guessing": 0.5}
        trivial = {n: _losses(bad, np.full(len(bad), s), weights) for n, s in shares.items()}
        name = "cost" if costs else "balanced error"
        judgement = judge(name, _losses(bad, alarm, weights), trivial, groups, seed)
    events = _by_event(case.sheet, case.labels, score > 1)
    return Marks(estimate(cards, groups, seed), events, baselines, judgement)
