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
from runout.questions.quality._plans import Scheme, quick_scheme, random_scheme, stricter_scheme
from runout.questions.quality._trial import Trial
from runout.questions.quality.spec import IMBALANCE
from runout.validation.resampling import Estimate
from runout.validation.scores import Record
from runout.validation.verdict import judge

_FLATTERY = 0.05  # of the baseline's loss
_SHARES_SEEN = (0.25, 0.5, 0.75, 1.0)
_COMPARED = ("auc", "average_precision", "f1", "accuracy", "rmse", "r2", "cost_per_unit")


def random_trial(trial: Trial) -> Trial | None:
    """The same recipe in plain random folds, where the main split follows time or groups."""
    scheme = random_scheme(trial.case, trial.recipe.seed)
    return Trial.run(trial.case, scheme, trial.recipe, "Trying a random split") if scheme else None


def compare_splits(trial: Trial, mixed: Trial | None) -> tuple[Trial, list[Finding]]:
    """The trial that decides the verdict, and what another split says."""
    loose, strict = mixed or trial, trial
    if scheme := stricter_scheme(trial.case, trial.recipe.seed):
        strict = Trial.run(trial.case, scheme, trial.recipe, "Trying a stricter split")
    if loose is strict:
        return trial, []
    columns = strict.scheme.columns
    claimed, shown = loose.record.judgement, strict.record.judgement
    message = (
        f"Validated {loose.scheme.words}, the model removes {percent(claimed.gain.value)} of the "
        f"baseline's {claimed.loss}; {strict.scheme.words}, {percent(shown.gain.value)}. "
        "The verdict comes from the second."
    )
    if strict is not trial:
        message += " Name the column with --time or --group to get every figure that way."
    # The stricter split also trains on less, so a small drop says nothing.
    drop = claimed.gain.value - max(shown.gain.value, 0)
    is_clear = (
        drop > min(_FLATTERY, 1 - claimed.gain.value) and claimed.gain.value > shown.gain.high
    )
    if is_clear or (drop > 0 and shown.verdict == "no signal" != claimed.verdict):
        message = f"A split that mixes periods or lots flatters the model. {message}"
        return strict, [Finding("random_split_flatters", message, columns)]
    return strict, [] if strict is trial else [Finding("stricter_split", message, columns)]


def figures_of(record: Record) -> dict[str, Estimate]:
    wanted = [name for name in _COMPARED if name != "accuracy" or record.aim.classes > 2]
    return {"gain": record.skill.gain} | {
        n: record.metrics[n] for n in wanted if n in record.metrics
    }


def leaderboard(trial: Trial) -> list[dict[str, Any]]:
    """The blend and each member alone, on the same folds, best first."""
    seconds = np.mean([fit.panel.seconds for fit in trial.fold_fits], axis=0)
    rows = [{"model": "blend", **figures_of(trial.record), "seconds": float(seconds.sum())}]
    for index, name in enumerate(trial.recipe.members):
        rows.append(
            {"model": name, **figures_of(trial.record_of(index)), "seconds": float(seconds[index])}
        )
    return sorted(rows, key=lambda row: -row["gain"].value)


def compare_imbalance(trial: Trial) -> list[dict[str, Any]]:
    """Each way of favouring rare classes, on the same folds and against doing nothing."""
    records = {}
    for name in (None, *IMBALANCE):
        if name != "costs" or trial.case.aim.costs:
            recipe = replace(trial.recipe, imbalance=name)
            records[name or "none"] = Trial.run(
                trial.case, trial.scheme, recipe, f"Imbalance: {name or 'none'}"
            ).record
    plain, rows = records["none"], []
    for name, record in records.items():
        change = judge(
            "log loss", record.losses, {"none": plain.losses}, plain.clusters, plain.seed
        ).gain
        effect = "helps" if change.low > 0 else "hurts" if change.high < 0 else "no clear change"
        rows.append(
            {"imbalance": name, **figures_of(record), "effect": None if record is plain else effect}
        )
    return rows


@dataclass(frozen=True)
class QuickTrials:
    """Light models on a sample of the units, all on the same folds."""

    trial: Trial
    scheme: Scheme

    @classmethod
    def of(cls, trial: Trial) -> "QuickTrials | None":
        scheme = quick_scheme(trial.case, trial.scheme, trial.recipe.seed)
        return cls(trial, scheme) if scheme else None

    @cached_property
    def rows(self) -> np.ndarray:
        return np.unique(np.concatenate([np.r_[f.train, f.test] for f in self.scheme.plan.folds]))

    @cached_property
    def units(self) -> Units:
        """Without the traces of units outside the sample, which need no measuring."""
        units = self.trial.case.units
        wanted = np.isin(np.arange(len(units)), self.rows)
        return replace(units, traces=tuple(traces.of_units(wanted) for traces in units.traces))

    @cached_property
    def whole(self) -> Record:
        return self.record(self.units, "Trying a quick model")

    def record(self, units: Units, purpose: str) -> Record:
        case, recipe = self.trial.case, self.trial.recipe
        store = FeatureCache(units, len(self.rows), recipe.store.steps, quick=True)
        members = ["boosting"] if case.aim.classes else ["lasso", "boosting"]
        members += ["ridge"] * any(not each.labels for each in units.embeddings)
        quick = replace(recipe, store=store, members=tuple(members))
        return Trial.run(case, self.scheme, quick, purpose).record


def how_early(quick: QuickTrials) -> list[dict[str, Any]]:
    """What a quick model achieves from the first part of each trace."""
    case, kept = quick.trial.case, quick.units.traces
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
        if costs := case.aim.costs:
            cheapest = min(
                each.mean() for each in constant_policy_costs(costs, record.bad).values()
            )
            row["saving_per_unit"] = float(cheapest - record.metrics["cost_per_unit"].value)
        return row

    return parallel_map(figures_at, _SHARES_SEEN[::-1], "Trying shorter traces")[::-1]
