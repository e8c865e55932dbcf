"""The road of ``runout quality``: a case, its validated blend, a decision and the reasons."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from runout.data.errors import listed
from runout.data.findings import Finding
from runout.data.parallel import parallel_map, single_threaded_blas
from runout.data.units import prepend_keys
from runout.decide import decode_outcomes
from runout.explain import Attribution, Driver, rank_agreement, rank_drivers
from runout.features import FeatureCache
from runout.models import Calibration, choose_members
from runout.pipeline.attachments.charts import fault_counts
from runout.pipeline.blend import Recipe
from runout.pipeline.model import Model
from runout.pipeline.result import Result
from runout.questions.quality._case import Case, open_case
from runout.questions.quality._comparisons import (
    QuickTrials,
    compare_imbalance,
    compare_splits,
    how_early,
    leaderboard,
    random_trial,
)
from runout.questions.quality._evidence import Evidence
from runout.questions.quality._kinds import compare_kinds, kinds_of
from runout.questions.quality._page import build_page
from runout.questions.quality._plans import main_scheme
from runout.questions.quality._probes import Probes
from runout.questions.quality._readable import coefficients, small_tree
from runout.questions.quality._trial import Trial
from runout.questions.quality.model import Predictor, QualityModel
from runout.questions.quality.spec import QualitySpec
from runout.schema.drift.reference import DriftReference
from runout.schema.drift.sample import InputSample
from runout.store.files import plain


def answer(spec: QualitySpec) -> Result:
    """Learn which units will be bad, and judge how well."""
    with single_threaded_blas():
        return _answer(spec)


def _answer(spec: QualitySpec) -> Result:
    choose_members(spec.models, 0, True, True, 2)  # refuses a wrong name before any file is read
    case = open_case(spec)
    trial = Trial.run(case, main_scheme(case, spec.seed), _recipe(spec, case))
    mixed = random_trial(trial)
    saved = _saved(trial, mixed)
    evidence = _gather(spec, trial, mixed, saved)
    verdict = evidence.deciding.record.judgement.verdict
    state = QualityModel(
        *(case.reading.to_dict(), case.screening.admission, case.aim, saved, verdict),
        *(case.history, case.attached.plans, case.error_codes),
    )
    given = InputSample.of_units(case.screening.admission.narrow(case.units))
    signals = {"signals": case.attached.signals.listed()} if case.attached.signals else {}
    return Result(
        spec=spec,
        page=build_page(evidence, spec.command()),
        metrics=plain(trial.record.metrics),
        baselines=plain(trial.record.baselines),
        decision=plain(evidence.decision),
        drivers=[_driver_entry(driver) for driver in evidence.drivers],
        findings=evidence.findings,
        summary=plain(_summary(evidence)),
        tables={"predictions": evidence.predictions, **signals},
        model=Model(spec.question, state, DriftReference.learn(given.only(case.learning))),
    )


def _recipe(spec: QualitySpec, case: Case) -> Recipe:
    aim, rows = case.aim, case.learning
    store = FeatureCache(case.units, len(rows), spec.steps)
    preparations = store.learn_preparations(rows)
    has_textures = any(layout.filters for layout in store.view(preparations).layouts(rows))
    store.forget(preparations)
    members = choose_members(spec.models, len(rows), has_textures, bool(store.traces), aim.classes)
    if not spec.models and any(not each.labels for each in case.units.embeddings):
        members = tuple(dict.fromkeys([*members, "ridge"]))  # it alone reads the whole embedding
    kernel = {"kernel": spec.kernel}
    settings: dict[str, Any] = {
        "cart": {"criterion": spec.criterion},
        "svm": kernel,
        "efsvm": kernel,
    }
    class_costs = None
    if aim.costs:
        is_bad = aim.is_bad(np.arange(aim.classes))
        class_costs = np.where(is_bad, aim.costs.miss, aim.costs.false_alarm)
    imbalance = None if spec.imbalance == "compare" else spec.imbalance
    return Recipe(store, case.y, aim.classes, members, spec.seed, settings, imbalance, class_costs)


def _saved(trial: Trial, mixed: Trial | None) -> Predictor:
    case, saved = trial.case, trial.predictors[-1]
    if mixed is None or case.time is None:
        return saved
    outputs = np.concatenate([fit.test_outputs for fit in mixed.fits])[mixed.counts]
    within = Calibration.learn(case.aim, outputs, case.y[mixed.rows])
    return replace(saved, within=within, until=float(np.nanmax(case.time[case.learning])))


def _gather(spec: QualitySpec, trial: Trial, mixed: Trial | None, saved: Predictor) -> Evidence:
    deciding, cautions = compare_splits(trial, mixed)
    attributions, predictions = _predictions(trial, saved)
    drivers = rank_drivers(attributions, saved.features.sources.places)
    has_signal = deciding.record.judgement.verdict != "no signal"
    quick = QuickTrials.of(trial) if has_signal else None
    comparisons = {
        "leaderboard": leaderboard(trial) if spec.models and len(trial.recipe.members) > 1 else [],
        "imbalance": compare_imbalance(trial) if spec.imbalance == "compare" else [],
        "how_early": how_early(quick) if quick else [],
        "kinds": compare_kinds(quick) if quick else [],
    }
    rules, gain_kept = small_tree(trial) if kinds_of(trial.case) != ["images"] else ([], None)
    return Evidence(
        trial=trial,
        deciding=deciding,
        decision=trial.record.decision(saved.tuning.policy),
        drivers=drivers,
        probes=Probes(trial, attributions, drivers) if has_signal and drivers else None,
        rules=rules,
        gain_kept=gain_kept,
        coefficients=coefficients(trial),
        comparisons={name: rows for name, rows in comparisons.items() if rows},
        predictions=predictions,
        findings=(*cautions, *trial.case.findings, *_unused_steps(trial), *_few_labels(trial)),
    )


def _few_labels(trial: Trial) -> list[Finding]:
    if trial.recipe.spare is None:
        return []
    outcome = (
        "showed a gain and is used"
        if trial.self_trained[-1]
        else "showed no clear gain and is not used"
    )
    helped = "The unmeasured ones helped to learn the traces' components. " * bool(
        trial.case.units.traces
    )
    return [
        Finding(
            "few_labels",
            f"Only a sample of the units is measured. {helped}Self-training {outcome}.",
        )
    ]


def _predictions(trial: Trial, saved: Predictor) -> tuple[list[Attribution], pl.DataFrame]:
    """A row per unit: held out where it has an outcome, else by the saved model."""
    case, plan, store = trial.case, trial.scheme.plan, trial.recipe.store
    folds = list(zip(trial.predictors, plan.folds, trial.fold_outlooks, strict=False))
    explained = parallel_map(
        lambda own: own[0].explained(case.aim, store, own[1].test, own[2]), folds, "Finding reasons"
    )
    names = ["test"] if plan.kind == "given" else [f"fold {k + 1}" for k in range(len(folds))]
    attributions = [attribution for attribution, _ in explained]
    frames = [
        frame.with_columns(fold=pl.lit(name))
        for (_, frame), name in zip(explained, names, strict=True)
    ]
    unseen = np.setdiff1d(np.arange(len(case.y)), np.r_[case.learning, trial.every_row])
    if len(unseen):
        frames.append(
            saved.scored(case.aim, store, unseen, case.time)[1].with_columns(fold=pl.lit("new"))
        )
    place = np.full(len(case.y), np.nan)
    scored = np.r_[trial.every_row, unseen]
    place[scored] = np.arange(len(scored))
    table = pl.concat(frames).select(
        pl.all().gather(pl.Series(place, nan_to_null=True).cast(pl.Int64))
    )
    folds_named, lacks = (
        table["fold"].fill_null("training"),
        case.attached.plans.lacking(case.units),
    )
    table = table.drop("fold").with_columns(*lacks, folds_named)
    outcome = decode_outcomes(case.aim, case.y).alias(case.aim.target.name).to_frame()
    ordered = prepend_keys(outcome, table).select(pl.nth(range(1, table.width + 1)), pl.nth(0))
    return attributions, prepend_keys(case.units.keys, ordered)


def _unused_steps(trial: Trial) -> list[Finding]:
    findings = []
    for index, traces in enumerate(trial.case.units.traces):
        used = {
            c.segment.step for c in trial.predictors[-1].features.traces if c.trace_set == index
        }
        if unused := [name for name in traces.step_names if name not in used]:
            why = (
                "too many or all too rare, so each trace is read as one"
                if None in used
                else "too rare to learn from"
            )
            findings.append(Finding("unused_steps", f"These steps are {why}: {listed(unused)}."))
    return findings


def _driver_entry(driver: Driver) -> dict[str, Any]:
    place = driver.stretch
    return {
        "source": driver.source,
        "description": driver.description,
        "importance": driver.importance,
        "share": driver.share,
        "stretch": place
        and {"axis": place.axis, "step": place.step, "start": place.start, "end": place.stop},
        "rank_by_fold": list(driver.ranks),
    }


def _summary(evidence: Evidence) -> dict[str, Any]:
    trial, case, deciding = evidence.trial, evidence.trial.case, evidence.deciding
    saved, admission = trial.predictors[-1], case.screening.admission
    sensors = [name for each in admission.sensors for name in each]
    summary = {
        "target": case.aim.target,
        "units": len(case.y),
        "units_with_outcome": int(np.sum(~np.isnan(case.y))),
        "units_held_out": len(trial.rows),
        "bad_units": int(case.aim.is_bad(case.y).sum()) if case.aim.has_bad_units else None,
        "roles": case.units.roles,
        "inputs": {"columns": admission.facts, "sensors": sensors},
        "features": len(saved.features.kept),
        "blend": dict(zip(trial.recipe.members, saved.tuning.blend.weights, strict=True)),
        "self_training": trial.self_trained[-1],
        "reason_unit": case.aim.reason_unit,
        "validation": {"kind": trial.scheme.plan.kind, "description": trial.scheme.words},
        "verdict": {"validation": deciding.scheme.words, **vars(deciding.record.judgement)},
        "tree": {"rules": evidence.rules, "gain_kept": evidence.gain_kept},
        "coefficients": evidence.coefficients,
        "rank_agreement": rank_agreement(evidence.drivers),
        **evidence.comparisons,
    }
    if (signals := case.attached.signals) and signals.plan.bearing:
        summary["bearing_faults"] = fault_counts(signals)
    if image_set := case.attached.image_set:
        summary["backbone"] = image_set.plan.backbone.name
    if (probes := evidence.probes) and probes.faces:
        summary["permutation"] = [
            {"sources": group, "loss_rise": rise} for group, rise in probes.permutation
        ]
        names, arcs = probes.network
        summary["dependencies"] = [
            {"from": names[a], "to": names[b], "strength": s} for a, b, s in arcs
        ]
    if both := trial.record_with_absurd:
        summary["metrics_with_absurd_targets"] = both.metrics
    return summary
