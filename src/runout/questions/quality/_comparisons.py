"""Runs to set beside the main one: other splits, members, class weights and shorter traces."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from runout.data.findings import Finding
from runout.data.formatting import percent
from runout.data.parallel import parallel_map
from runout.data.units import Units
from runout.decide import constant_policy_costs
from runout.features import FeatureCache
from runout.questions.quality._splits import random_split, stricter_split
from runout.questions.quality._validation import BlendValidation
from runout.questions.quality.spec import IMBALANCE
from runout.validation.performance import Performance
from runout.validation.resampling import Estimate
from runout.validation.splitter import Splitter
from runout.validation.verdict import judge

_FLATTERY = 0.05  # of the baseline's loss
_SHARES_SEEN = (0.25, 0.5, 0.75, 1.0)
_COMPARED = ("auc", "average_precision", "f1", "accuracy", "rmse", "r2", "cost_per_unit")


def random_run(run: BlendValidation) -> BlendValidation | None:
    """The same learner in plain random folds, where the main split follows time or groups."""
    splitter = random_split(run.data, run.learner.seed)
    return run.again("Trying a random split", splitter) if splitter else None


def compare_splits(
    run: BlendValidation, mixed: BlendValidation | None
) -> tuple[BlendValidation, list[Finding]]:
    """The run that decides the verdict, and what another split says."""
    loose, strict, columns = mixed or run, run, tuple[str, ...]()
    if found := stricter_split(run.data, run.learner.seed):
        strict, columns = run.again("Trying a stricter split", found[0]), found[1]
    if loose is strict:
        return run, []
    claimed, shown = loose.performance.judgement, strict.performance.judgement
    message = (
        f"Validated {loose.splitter.description}, the model removes "
        f"{percent(claimed.gain.value)} of the baseline's {claimed.loss}; "
        f"{strict.splitter.description}, {percent(shown.gain.value)}. "
        "The verdict comes from the second."
    )
    if strict is not run:
        message += " Name the column with --time or --group to get every figure that way."
    # The stricter split also trains on less, so a small drop says nothing.
    drop = claimed.gain.value - max(shown.gain.value, 0)
    is_clear = (
        drop > min(_FLATTERY, 1 - claimed.gain.value) and claimed.gain.value > shown.gain.high
    )
    if is_clear or (drop > 0 and shown.verdict == "no signal" != claimed.verdict):
        message = f"A split that mixes periods or lots flatters the model. {message}"
        return strict, [Finding("random_split_flatters", message, columns)]
    return strict, [] if strict is run else [Finding("stricter_split", message, columns)]


def figures_of(record: Performance) -> dict[str, Estimate]:
    wanted = [name for name in _COMPARED if name != "accuracy" or record.aim.classes > 2]
    return {"gain": record.skill.gain} | {
        n: record.metrics[n] for n in wanted if n in record.metrics
    }


def gain_over(new: Performance, old: Performance) -> tuple[Estimate, str]:
    """The share of the old loss that is removed, and what that comes to."""
    gain = judge("loss", new.losses, {"old": old.losses}, new.clusters, new.seed).gain
    return gain, "helps" if gain.low > 0 else "hurts" if gain.high < 0 else "no clear change"


def leaderboard(run: BlendValidation) -> list[dict[str, Any]]:
    """The blend and each member alone, on the same folds, best first."""
    seconds = np.mean([fit.fitted.seconds for fit in run.held_out.fits[:-1]], axis=0)
    rows = [{"model": "blend", **figures_of(run.performance), "seconds": float(seconds.sum())}]
    for index, name in enumerate(run.learner.members):
        rows.append(
            {
                "model": name,
                **figures_of(run.performance_of(index)),
                "seconds": float(seconds[index]),
            }
        )
    return sorted(rows, key=lambda row: -row["gain"].value)


def compare_imbalance(run: BlendValidation) -> list[dict[str, Any]]:
    """Each way of favouring rare classes, on the same folds and against doing nothing."""
    records = {}
    for name in (None, *IMBALANCE):
        if name != "costs" or run.data.target.costs:
            label = name or "none"
            again = run.again(f"Imbalance: {label}", run.splitter, imbalance=name)
            records[label] = again.performance
    plain, rows = records["none"], []
    for name, record in records.items():
        effect = gain_over(record, plain)[1]
        rows.append(
            {"imbalance": name, **figures_of(record), "effect": None if record is plain else effect}
        )
    return rows


@dataclass(frozen=True)
class QuickComparison:
    """Light models on a sample of the units, all on the same folds."""

    run: BlendValidation
    splitter: Splitter

    @cached_property
    def rows(self) -> np.ndarray:
        return np.unique(np.concatenate([np.r_[f.train, f.test] for f in self.splitter.folds]))

    @cached_property
    def units(self) -> Units:
        """Without the traces of units outside the sample, which need no measuring."""
        units = self.run.data.units
        wanted = np.isin(np.arange(len(units)), self.rows)
        return replace(units, traces=tuple(traces.of_units(wanted) for traces in units.traces))

    @cached_property
    def whole(self) -> Performance:
        return self.record(self.units, "Trying a quick model")

    def record(self, units: Units, purpose: str) -> Performance:
        data, learner = self.run.data, self.run.learner
        store = FeatureCache(units, len(self.rows), learner.store.steps, quick=True)
        members = ["boosting"] if data.target.classes else ["lasso", "boosting"]
        members += ["ridge"] * any(not each.labels for each in units.embeddings)
        return self.run.again(purpose, self.splitter, store=store, members=(*members,)).performance


def how_early(quick: QuickComparison) -> list[dict[str, Any]]:
    """What a quick model achieves from the first part of each trace."""
    data, kept = quick.run.data, quick.units.traces
    durations = [float(np.nanmedian(traces.durations)) for traces in kept]
    if not kept or not all(duration > 0 for duration in durations):
        return []

    def figures_at(share: float) -> dict[str, Any]:
        if share < 1:
            seen = (each.up_to(share * usual) for each, usual in zip(kept, durations, strict=True))
            record = quick.record(replace(quick.units, traces=(*seen,)), "Trying shorter traces")
        else:
            record = quick.whole
        row: dict[str, Any] = {"share": share, "up_to": share * durations[0], **figures_of(record)}
        if costs := data.target.costs:
            cheapest = min(
                each.mean() for each in constant_policy_costs(costs, record.bad).values()
            )
            row["saving_per_unit"] = float(cheapest - record.metrics["cost_per_unit"].value)
        return row

    return parallel_map(figures_at, _SHARES_SEEN[::-1], "Trying shorter traces")[::-1]
