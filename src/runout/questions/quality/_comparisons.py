"""Cross-validations for comparison: other splits, members, class weights, and fewer inputs."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import polars as pl

from runout.data.findings import Finding
from runout.data.formatting import percent
from runout.data.parallel import parallel_map
from runout.data.units import Units
from runout.decide import constant_policy_costs
from runout.features import FeatureCache
from runout.pipeline.attachments.units import embedding_kind
from runout.questions.quality._data import QualityData
from runout.questions.quality._evaluation import BlendValidation
from runout.questions.quality._splits import random_split
from runout.questions.quality.spec import IMBALANCE
from runout.validation.performance import Performance
from runout.validation.resampling import Estimate
from runout.validation.splitter import Splitter
from runout.validation.verdict import judge

_CLEAR_DROP = 0.05  # of the baseline's loss
_SHORTER = "Trying shorter traces"
_SHARES_SEEN = (0.25, 0.5, 0.75, 1.0)
_COMPARED = ("auc", "average_precision", "f1", "accuracy", "rmse", "r2", "cost_per_unit")


def random_validation(validation: BlendValidation) -> BlendValidation | None:
    """The same learner in plain random folds, where the main split follows time or groups."""
    splitter = random_split(validation.data, validation.learner.seed)
    return (
        validation.again("Trying a random split", splitter, dependence=None) if splitter else None
    )


def compare_splits(validation: BlendValidation, shuffled: BlendValidation | None) -> list[Finding]:
    """A finding where random folds would have claimed clearly more."""
    if shuffled is None:
        return []
    claimed, shown = shuffled.performance.judgement, validation.performance.judgement
    # The main split may also train on less, so a small drop says nothing.
    drop = claimed.gain.value - max(shown.gain.value, 0)
    is_clear = (
        drop > min(_CLEAR_DROP, 1 - claimed.gain.value) and claimed.gain.value > shown.gain.high
    )
    if not (is_clear or (drop > 0 and shown.verdict == "no signal" != claimed.verdict)):
        return []
    message = (
        "A split that mixes periods or lots flatters the model. Validated "
        f"{shuffled.splitter.description}, it removes {percent(claimed.gain.value)} of the "
        f"baseline's {claimed.loss}; {validation.splitter.description}, "
        f"{percent(shown.gain.value)}. Every figure here comes from the second."
    )
    return [Finding("random_split_flatters", message)]


def _figures(performance: Performance) -> dict[str, Estimate]:
    wanted = [name for name in _COMPARED if name != "accuracy" or performance.target.classes > 2]
    metrics = {name: performance.metrics[name] for name in wanted if name in performance.metrics}
    return {"gain": performance.skill.gain} | metrics


def _gain_over(new: Performance, old: Performance) -> tuple[Estimate, str]:
    """The share of the old loss that is removed, and what that comes to."""
    gain = judge("loss", new.losses, {"old": old.losses}, new.clusters, new.seed).gain
    return gain, "helps" if gain.low > 0 else "hurts" if gain.high < 0 else "no clear change"


def leaderboard(validation: BlendValidation) -> list[dict[str, Any]]:
    """The blend and each member alone, on the same folds, best first."""
    seconds = np.mean([fit.fitted.seconds for fit in validation.held_out.fits[:-1]], axis=0)
    rows = [{"model": "blend", **_figures(validation.performance), "seconds": float(seconds.sum())}]
    for index, name in enumerate(validation.learner.members):
        figures = _figures(validation.performance_of(index))
        rows.append({"model": name, **figures, "seconds": float(seconds[index])})
    return sorted(rows, key=lambda row: -row["gain"].value)


def compare_imbalance(validation: BlendValidation) -> list[dict[str, Any]]:
    """Each way of favouring rare classes, on the same folds and against doing nothing."""
    by_name = {}
    for name in (None, *IMBALANCE):
        if name != "costs" or validation.data.target.costs:
            label = name or "none"
            again = validation.again(f"Imbalance: {label}", validation.splitter, imbalance=name)
            by_name[label] = again.performance
    plain, rows = by_name["none"], []
    for name, performance in by_name.items():
        effect = None if performance is plain else _gain_over(performance, plain)[1]
        rows.append({"imbalance": name, **_figures(performance), "effect": effect})
    return rows


@dataclass(frozen=True)
class QuickComparison:
    """Light models on a sample of the units, all on the same folds."""

    validation: BlendValidation
    splitter: Splitter

    @cached_property
    def rows(self) -> np.ndarray:
        return np.unique(np.concatenate([np.r_[f.train, f.test] for f in self.splitter.folds]))

    @cached_property
    def units(self) -> Units:
        """Without the traces of units outside the sample, which need no measuring."""
        units = self.validation.data.units
        wanted = np.isin(np.arange(len(units)), self.rows)
        return replace(units, traces=tuple(traces.of_units(wanted) for traces in units.traces))

    @cached_property
    def whole(self) -> Performance:
        return self.validate(self.units, "Trying a quick model")

    def validate(self, units: Units, purpose: str) -> Performance:
        data, learner = self.validation.data, self.validation.learner
        features = FeatureCache(
            units, len(self.rows), learner.cache.steps, quick=True, texts=data.texts
        )
        members = ["boosting"] if data.target.classes else ["lasso", "boosting"]
        members += ["ridge"] * any(not each.labels for each in units.embeddings)
        changes = {"members": (*members,), "settings": {"boosting": {"coarse": True}}}
        return self.validation.again(purpose, self.splitter, cache=features, **changes).performance


def how_early(quick: QuickComparison) -> list[dict[str, Any]]:
    """What a quick model achieves from the first part of each trace."""
    data, kept = quick.validation.data, quick.units.traces
    durations = [float(np.nanmedian(traces.durations)) for traces in kept]
    if not kept or not all(duration > 0 for duration in durations):
        return []

    def up_to(share: float) -> Units:
        seen = (each.up_to(share * usual) for each, usual in zip(kept, durations, strict=True))
        return replace(quick.units, traces=(*seen,))

    def figures_at(share: float) -> dict[str, Any]:
        performance = quick.whole if share == 1 else quick.validate(up_to(share), _SHORTER)
        row = {"share": share, "up_to": share * durations[0], **_figures(performance)}
        if costs := data.target.costs:
            policies = constant_policy_costs(costs, performance.bad)
            cheapest = min(each.mean() for each in policies.values())
            row["saving_per_unit"] = float(cheapest - performance.metrics["cost_per_unit"].value)
        return row

    return parallel_map(figures_at, _SHARES_SEEN[::-1], _SHORTER)[::-1]


def _column_kinds(data: QualityData) -> dict[str, str]:
    """The kind of each column."""
    figures, given = set(data.attached.plans.figures), set(data.inputs.selected.facts)
    has_table = bool(given - figures)
    return {
        name: "signals" if name in figures else "table" if has_table else "earlier outcomes"
        for name in data.units.facts.columns
    }


def kinds_of(data: QualityData) -> list[str]:
    units = data.units
    embedded = map(embedding_kind, units.embeddings)
    present = {*_column_kinds(data).values(), *["traces"] * bool(units.traces), *embedded}
    order = ("table", "earlier outcomes", "traces", "maps", "images", "signals")
    return [kind for kind in order if kind in present]


def _only(data: QualityData, units: Units, kinds: Collection[str]) -> Units:
    kind_of = _column_kinds(data)
    return replace(
        units,
        facts=pl.DataFrame([column for column in units.facts if kind_of[column.name] in kinds]),
        traces=units.traces if "traces" in kinds else (),
        embeddings=tuple(e for e in units.embeddings if embedding_kind(e) in kinds),
    )


def compare_kinds(quick: QuickComparison) -> list[dict[str, Any]]:
    """A quick model of each kind alone and of all but it, on the same folds as one of them all."""
    data = quick.validation.data
    kinds = kinds_of(data)
    if len(set(kinds) - {"earlier outcomes"}) < 2:
        return []

    @cache
    def with_only(chosen: frozenset[str]) -> Performance:
        return quick.validate(_only(data, quick.units, chosen), "Trying each kind of input")

    every = frozenset(kinds)
    wanted = dict.fromkeys(part for k in kinds for part in (frozenset([k]), every - {k}))
    parallel_map(with_only, list(wanted), "Trying each kind of input")
    whole, rows = quick.whole, []
    for kind in kinds:
        adds, effect = _gain_over(whole, with_only(every - {kind}))
        alone = _figures(with_only(frozenset([kind])))
        rows.append({"inputs": kind, **alone, "adds": adds, "effect": effect})
    return [*rows, {"inputs": "all", **_figures(whole), "adds": None, "effect": None}]
