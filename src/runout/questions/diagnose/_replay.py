"""The policy, tried on the recorded lives of machines that it was not learned from."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from runout import bayes
from runout.bayes import MaintenanceCosts, Pomdp, WearHistories, WearModel
from runout.data.examples import sample_rows
from runout.data.parallel import report_progress
from runout.pipeline.lives import FleetLives
from runout.questions.diagnose._wear_model import Gauge
from runout.questions.diagnose.spec import DiagnoseSpec
from runout.survival import LifeHistories
from runout.validation.splits import assign_folds, leave_fold_out
from runout.validation.verdict import Judgement, judge

_FOLDS = 3
_MOST_LIVES = 400  # of each kind, failed and not, to learn the stages from


@dataclass(frozen=True)
class Fit:
    gauge: Gauge
    wear: WearModel
    looks: np.ndarray

    @classmethod
    def of(cls, lives: LifeHistories, chosen: np.ndarray, step: float, stages: int | None) -> "Fit":
        """Learned from the chosen lives, or from a sample that keeps their share of failures."""
        share = min(_MOST_LIVES / lives.failed[chosen].sum(), 10 * _MOST_LIVES / len(chosen))
        kinds = (chosen[lives.failed[chosen]], chosen[~lives.failed[chosen]])
        chosen = np.concatenate([sample_rows(own, int(np.ceil(share * len(own)))) for own in kinds])
        own = lives.where(np.isin(lives.owner, chosen))
        gauge = Gauge.learn(own, step)
        histories = gauge.histories(own)
        wear = bayes.fit_wear_model(histories, stages)
        return cls(gauge, wear, bayes.stage_confusion(wear, histories))

    def solved(
        self, upkeep: MaintenanceCosts, spec: DiagnoseSpec
    ) -> tuple[Pomdp, bayes.PomdpPolicy]:
        pomdp = bayes.maintenance_pomdp(self.wear, self.looks, upkeep, spec.discount)
        return pomdp, bayes.maintenance_policy(pomdp, self.wear, spec.seed)


@dataclass(frozen=True)
class Replay:
    """For each failed life, the step at which each rule would have replaced it."""

    upkeep: MaintenanceCosts
    lengths: np.ndarray
    stops: dict[str, np.ndarray]
    machines: np.ndarray
    seed: int

    def failures(self, rule: str) -> int:
        return int((self.stops[rule] >= self.lengths).sum())

    def served(self, rule: str) -> np.ndarray:
        return np.minimum(self.stops[rule], self.lengths)

    def rate(self, rule: str) -> float:
        """The cost per step."""
        return float(self._losses(rule).mean())

    def _losses(self, rule: str) -> np.ndarray:
        """Per life, terms whose mean is the cost per step and which vary as that ratio does."""
        costs = np.where(self.stops[rule] < self.lengths, self.upkeep.replace, self.upkeep.failure)
        served = np.maximum(self.served(rule), 1)
        rate = costs.sum() / served.sum()
        return rate + (costs - rate * served) / served.mean()

    @cached_property
    def judgement(self) -> Judgement:
        trivial = {rule: self._losses(rule) for rule in self.stops if rule != "policy"}
        return judge("cost", self._losses("policy"), trivial, self.machines, self.seed)


def replay(
    records: FleetLives, step: float, upkeep: MaintenanceCosts, spec: DiagnoseSpec
) -> Replay:
    """Records cannot show what a repair or an inspection would have done, so neither is used."""
    lives, plain = records.lives, replace(upkeep, repair=None, inspect=None, run=0.0)
    every, machines = np.arange(len(lives)), records.machines
    groups = machines if len(np.unique(machines[lives.failed])) >= _FOLDS else every
    fold = assign_folds(lives.failed * 1.0, groups, _FOLDS, spec.seed)
    by_policy, by_interval = np.zeros((2, len(lives)))
    for number, (train, test) in enumerate(leave_fold_out(every, fold)):
        report_progress("Validating", number, _FOLDS)
        fit = Fit.of(lives, train, step, spec.stages)
        histories = fit.gauge.histories(lives)
        lengths = np.diff(histories.offsets)
        by_policy[test] = _first_stops(fit, fit.solved(plain, spec)[1], histories.only(test))
        by_interval[test] = _best_interval(lengths[train[lives.failed[train]]], plain)
    stops = {"policy": by_policy, "fixed_interval": by_interval, "run_to_failure": lengths}
    failed = lives.failed
    return Replay(
        plain,
        lengths[failed],
        {k: own[failed] for k, own in stops.items()},
        groups[failed],
        spec.seed,
    )


def _first_stops(fit: Fit, policy: bayes.PomdpPolicy, histories: WearHistories) -> np.ndarray:
    starts = histories.offsets[:-1]
    acts = policy.action(fit.wear.beliefs(histories)) > 0
    return np.minimum.reduceat(np.where(acts, np.arange(len(acts)), np.inf), starts) - starts


def _best_interval(lengths: np.ndarray, upkeep: MaintenanceCosts) -> float:
    ordered, ages = np.sort(lengths), np.arange(1, lengths.max() + 1)
    failures = np.searchsorted(ordered, ages, side="right")
    survivors = len(ordered) - failures
    served = np.r_[0, ordered.cumsum()][failures] + survivors * ages
    best = ages[((failures * upkeep.failure + survivors * upkeep.replace) / served).argmin()]
    return np.inf if best == ages[-1] else float(best)
