"""From the held-out outputs to the verdict, the settings, the window and what they gain."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Assumption, Finding
from runout.data.parallel import parallel_map
from runout.data.units import prepend_keys
from runout.doe import Effects, ProcessWindow, estimate_effects
from runout.pipeline.question import Evaluation
from runout.questions.optimize._choice import SettingsSearch, allowed_settings, meets_all
from runout.questions.optimize._data import ProcessData
from runout.questions.optimize._gain import estimate_changes
from runout.questions.optimize._process import ProcessModel
from runout.questions.optimize._suggest import run_sheet, suggest_runs
from runout.questions.optimize._validation import calibrated, held_out_forecast, judge_outcomes
from runout.questions.optimize.model import SettingsModel
from runout.questions.optimize.spec import OptimizeSpec
from runout.schema.drift.sample import InputSample
from runout.validation import metrics
from runout.validation.cross_validation import OutOfFold
from runout.validation.performance import Performance
from runout.validation.resampling import Estimate, estimate, with_exact_interval
from runout.validation.splitter import Splitter
from runout.validation.verdict import Judgement, SampleSize

_RANKS = ("no signal", "weak", "useful")
_FALSE_ALARMS = 0.025  # of the test of a design's effects, as of the verdict's one-sided interval
_CONTEXTS = 16
_FEW_RUNS = 16
_FEWEST_RUNS, _RUNS_PER_FACTOR = 8, 4


@dataclass(frozen=True)
class Recommendation:
    """The lists have an entry per goal, and the intervals are of 90%."""

    best: np.ndarray
    window: ProcessWindow | None  # none where most parts would be bad
    today: list[float]
    expected: list[Estimate]
    gains: list[Estimate]  # in the goal's worth, so more is better
    lead: int  # the first goal that the factors affect
    chance: Estimate | None  # of meeting all specifications, at the best settings
    chance_today: float | None
    window_chance: float | None
    held_out_share: Estimate | None  # of good parts in a window of parts, with a 95% interval
    confirming_runs: int  # at the best settings, and as many at today's


@dataclass(frozen=True, kw_only=True)
class OptimizeEvaluation(Evaluation):
    advice = (
        *("settings", "window", "expected", "gain", "gains"),
        *("probability", "window_probability", "confirming_runs"),
    )

    data: ProcessData
    process: ProcessModel
    splitter: Splitter
    performances: Sequence[Performance]
    effects: Sequence[Effects | None]
    by_effects: bool  # the verdict rests on the test of the effects, and not on held-out runs
    importances: np.ndarray
    recommendation: Recommendation | None


def evaluate_process(data: ProcessData, held_out: OutOfFold, spec: OptimizeSpec) -> Evaluation:
    performances, held = judge_outcomes(data, held_out, spec.seed)
    effects = [_effects(data, y) for y in data.y.T]
    judgements = [_with_effects(data, *pair) for pair in zip(held, effects, strict=True)]
    top = max(range(len(held)), key=lambda k: _RANKS.index(judgements[k].verdict))
    weights = np.array([each.verdict != "no signal" for each in judgements], np.float64)
    process = calibrated(data, held_out, performances)
    allowed = allowed_settings(data.factors, spec.limits, beyond=False)
    rows, options = np.arange(len(data.y)), (allowed, weights, spec.probability, spec.seed)
    search = SettingsSearch(data, process, rows, *options)
    found = _recommend(search, held_out, performances) if weights.any() else None

    process = process.in_contexts(data.x, len(data.factors), _CONTEXTS)
    window, verdict = found.window if found else None, judgements[top].verdict
    model = SettingsModel(data.inputs, process, data.region, window, verdict)
    findings = [*data.findings, *held_out.splitter.findings, *_cautions(data, weights, effects)]
    tables = {"predictions": _predictions(data, held_out)}
    if any(effects):
        tables["effects"] = _effects_table(data, effects)
    if found and len(data.goals) > 1:
        tables["tradeoffs"] = _tradeoffs(search, model, found.best)
    if spec.suggest:
        tables["suggestions"], noticed = suggest_runs(data, _without_context(search), spec)
        findings += noticed
    importances, names = _importances(search), [goal.name for goal in data.goals]
    by_name = dict(zip(names, performances, strict=True))
    return OptimizeEvaluation(
        judgement=judgements[top],
        sample_size=SampleSize(
            len(rows), "run", max(_FEWEST_RUNS, _RUNS_PER_FACTOR * len(data.factors))
        ),
        metrics=_per_target({name: each.metrics for name, each in by_name.items()}),
        baselines=_per_target({name: each.baselines for name, each in by_name.items()}),
        decision=_decision(data, found),
        drivers=[
            {"source": data.factors[place].name, "share": importances[place]}
            for place in np.argsort(-importances, kind="stable")
        ],
        findings=findings,
        tables=tables,
        model=model,
        training_inputs=InputSample.of_table(data.facts),
        data=data,
        process=search.process,
        splitter=held_out.splitter,
        performances=performances,
        effects=effects,
        by_effects=judgements[top].verdict != held[top].verdict,
        importances=importances,
        recommendation=found,
    )


def _per_target(figures: dict[str, Any]) -> dict[str, Any]:
    return figures if len(figures) > 1 else next(iter(figures.values()))


def _effects(data: ProcessData, y: np.ndarray) -> Effects | None:
    if not data.is_design:
        return None
    context = zip(data.context, data.x[:, len(data.factors) :].T, strict=True)
    blocks = [np.ones(len(y)), *(factor.coded(own)[:, factor.effects] for factor, own in context)]
    return estimate_effects(data.factors, data.settings, y, np.column_stack(blocks))


def _with_effects(data: ProcessData, judgement: Judgement, effects: Effects | None) -> Judgement:
    """A small design has no run to spare, but its effects can be tested if runs are independent.

    That test also overrules a few held-out runs, which are often predicted well by luck.
    """
    if effects is None or data.dependence.group_name:
        return judgement
    if judgement.verdict == "no signal" and effects.overall_p < _FALSE_ALARMS / len(data.goals):
        return replace(judgement, verdict="weak")
    if len(data.y) <= _FEW_RUNS and effects.overall_p > 2 * _FALSE_ALARMS:
        return replace(judgement, verdict="no signal")
    return judgement


def _recommend(
    search: SettingsSearch, held_out: OutOfFold, performances: Sequence[Performance]
) -> Recommendation:
    data, process = search.data, search.process
    folds = [
        replace(search, process=fit.process, rows=f.train, rounds=8)
        for f, fit, _ in held_out.by_fold
    ]
    *chosen, (best, window) = parallel_map(SettingsSearch.choose, [*folds, search], "Searching")
    if data.region.remoteness(best[None])[0] > 1 + 1e-9:
        raise InputError(
            "No settings within --bounds are near any that were tried. Widen them.", option="bounds"
        )
    clusters, share = [each.clusters for each in performances], None
    if window is None:
        window, window_chance = search.window(best)
    else:
        share = _held_out_share(folds, [own for _, own in chosen], held_out.splitter, clusters[0])
        window_chance = share.value if share else None
    tried = [own for own, _ in chosen]
    changes, gains, shares = estimate_changes(data, held_out, tried, best, clusters)

    today, expected = data.y[data.today], []
    for k, (goal, y) in enumerate(zip(data.goals, today.T, strict=True)):
        if goal.is_specification:  # a share cannot pass 100%
            met = goal.worth(y).mean()
            gains[k] = _clipped(gains[k], -met, 1 - met)
        if data.y[:, k].min() >= 0:  # nor an amount go below zero
            changes[k] = _clipped(changes[k], -y.mean(), np.inf)
            gains[k] = _clipped(gains[k], -np.inf, y.mean() if goal.kind == "min" else np.inf)
        if np.sum(y == (top := data.y[:, k].max())) > max(len(y) / 10, 4):
            # Many parts at the top show a ceiling, such as a yield of 100%.
            changes[k] = _clipped(changes[k], -np.inf, room := top - y.mean())
            gains[k] = _clipped(gains[k], -np.inf, room if goal.kind == "max" else np.inf)
        change = gains[k] if goal.labels else changes[k]
        expected.append(Estimate(*(float(y.mean() + own) for own in vars(change).values())))
    chance = chance_today = None
    if process.has_specification:
        # The model's own share assumes a bell curve, and so cannot stand beside a measured one.
        chance_today = float(meets_all(data, data.today).mean())
        limited = [k for k, goal in enumerate(data.goals) if goal.is_specification]
        hardest = min(limited, key=lambda k: data.goals[k].worth(today[:, k]).mean())
        chance = _clipped(Estimate(*np.add(astuple(shares[hardest]), chance_today)), 0, 1)
        if share is None and window_chance is not None:
            window_chance = min(window_chance, chance.high)
    lead = int(search.weights.argmax())
    goal = data.goals[lead]
    noise = 0.25 if goal.is_specification else process.outcomes[lead].noise
    # Lehr's rule: a two-sided test at 5% then finds the gain four times in five.
    runs = int(np.clip(np.ceil(16 * noise / max(gains[lead].value ** 2, 1e-300)), 3, 1000))
    return Recommendation(
        best,
        None if window_chance is not None and window_chance < 0.5 else window,
        today.mean(axis=0).tolist(),
        expected,
        gains,
        lead,
        chance,
        chance_today,
        window_chance,
        share,
        runs,
    )


def _clipped(found: Estimate, low: float, high: float) -> Estimate:
    """The interval moves with the value, so that an overshoot does not look like certainty."""
    shift = np.clip(found.value, low, high) - found.value
    return Estimate(
        *(shift + np.array([found.value, found.low, found.high])).clip(low, high).tolist()
    )


def _held_out_share(
    folds: Sequence[SettingsSearch],
    windows: Sequence[Any],
    splitter: Splitter,
    clusters: np.ndarray,
) -> Estimate | None:
    """Of good parts, among the held-out parts in the window of their fold."""
    inside, good = [], []
    for search, window, fold in zip(folds, windows, splitter.folds, strict=True):
        inside.append(window.holds(search.data.settings[fold.test]))
        if inside[-1].any():
            good.append(search.adjusted_outcomes(fold.test[inside[-1]])[0])
    if not good:
        return None
    met, held = np.concatenate(good), clusters[np.concatenate(inside)]
    share = estimate([metrics.means(share=met)], held, folds[0].seed)["share"]
    share = _clipped(share, 0, 1)
    return with_exact_interval(share, round(share.value * len(met)), len(met))


def _decision(data: ProcessData, found: Recommendation | None) -> dict[str, Any]:
    decision: dict[str, Any] = {"goals": {goal.name: goal.words for goal in data.goals}}
    if found is None:
        return decision | {"settings": {}, "window": {}}
    names, window = [goal.name for goal in data.goals], {}
    for factor, own in zip(
        data.factors, found.window.choices if found.window else (), strict=False
    ):
        values = [*map(factor.value, own)]
        ends = {"low": values[0], "high": values[-1]}
        window[factor.name] = {"labels": values} if factor.levels else ends
    return decision | {
        "settings": run_sheet(data.factors, found.best[None]).row(0, named=True),
        "window": window,
        "window_probability": found.window_chance,
        "probability": found.chance and found.chance.value,
        "today": dict(zip(names, found.today, strict=True)),
        "expected": dict(zip(names, found.expected, strict=True)),
        "gain": found.gains[found.lead],
        "gains": dict(zip(names, found.gains, strict=True)),
        "confirming_runs": found.confirming_runs,
    }


def _cautions(
    data: ProcessData, weights: np.ndarray, effects: Sequence[Effects | None]
) -> list[Finding]:
    findings, names = [], {factor.name for factor in data.factors}
    if weights.any() and not weights.all():
        idle = tuple(goal.name for goal, on in zip(data.goals, weights, strict=True) if not on)
        message = f"The factors show no effect on {listed(idle)}. Expect no gain there."
        findings.append(Finding("no_effect", message, idle))
    if data.is_design and (flat := [f.name for f in data.factors if not f.levels and not f.curved]):
        message = (
            f"Tried at two values only, so a curve between them would not show: {listed(flat)}."
        )
        findings.append(Finding("two_levels", message, tuple(flat)))
    if own := effects[0]:
        if mixed := [t for t, a in zip(own.terms, own.aliases, strict=True) if names & {*a}]:
            message = f"The runs cannot tell {listed(mixed)} from another factor: see the aliases."
            findings.append(Assumption("aliased_terms", message))
        if group := data.dependence.group_name:
            message = f"The effects' intervals take the runs of one '{group}' as independent."
            findings.append(Finding("dependent_rows", message, (group,)))
    return findings


def _without_context(search: SettingsSearch) -> np.ndarray:
    """The outcomes that the runs would have had in the usual context."""
    data, process = search.data, search.process
    if not data.context:
        return data.y
    usual = process.over_context(data.settings, doubts=False)
    return data.y + usual.average(usual.mean) - process.predict(data.x, doubts=False).mean


def _importances(search: SettingsSearch) -> np.ndarray:
    """Each factor's share of the change in the outcomes when it takes another run's setting."""
    process, rng = search.process, np.random.default_rng(0)
    x = search.data.x[rng.choice(search.rows, 400)]
    before, sizes = process.predict(x, doubts=False).mean, []
    for place in range(len(search.data.factors)):
        moved = x.copy()
        moved[:, place] = rng.permutation(x[:, place])
        change = process.predict(moved, doubts=False).mean - before
        sizes.append(np.mean((change / [each.spread for each in process.outcomes]) ** 2))
    return np.array(sizes) / (sum(sizes) or 1)


def _predictions(data: ProcessData, held_out: OutOfFold) -> pl.DataFrame:
    rows, folds = held_out.splitter.test_rows, held_out.splitter.folds
    columns: dict[str, Any] = {}
    for goal, y, own in zip(data.goals, data.y.T, held_out_forecast(held_out).mean.T, strict=True):
        prefix, own = (
            f"{goal.name}_" * (len(data.goals) > 1),
            own.clip(0, 1) if goal.labels else own,
        )
        columns |= {f"{prefix}actual": y[rows], f"{prefix}prediction": own}
    columns["fold"] = np.repeat(held_out.splitter.fold_names, [len(fold.test) for fold in folds])
    return prepend_keys(data.keys[rows], pl.DataFrame(columns))[np.argsort(rows, kind="stable")]


def _effects_table(data: ProcessData, effects: Sequence[Effects | None]) -> pl.DataFrame:
    return pl.concat(
        pl.DataFrame(
            {
                "target": goal.name,
                "term": own.terms,
                "effect": own.values,
                "low": own.values - own.margins,
                "high": own.values + own.margins,
                "p_value": own.p_values,
                "significant": own.are_clear.astype(np.int8),
                "aliases": [", ".join(each) for each in own.aliases],
            }
        )[np.argsort(own.p_values, kind="stable")]
        for goal, own in zip(data.goals, effects, strict=True)
        if own
    )


def _tradeoffs(search: SettingsSearch, model: SettingsModel, best: np.ndarray) -> pl.DataFrame:
    """The best settings, and those for each goal alone, with what the model predicts for each."""
    process, settings, names = search.process, [best], ["all goals"]
    for k in np.flatnonzero(search.weights):
        alone = replace(process, goals=(process.goals[k],), outcomes=(process.outcomes[k],))
        settings.append(replace(search, process=alone, weights=np.ones(1)).best())
        names.append(process.goals[k].words)
    predicted = model.predictions(np.array(settings)).select(pl.exclude("^.*_(lower|upper)$"))
    sheet = run_sheet(search.data.factors, np.array(settings))
    table = prepend_keys(sheet, predicted.insert_column(0, pl.Series("best for", names)))
    return table.select("best for", pl.exclude("best for"))
