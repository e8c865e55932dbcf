"""``runout quality``: which units will be bad, by a validated blend of models."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from runout.data.content import Page
from runout.data.errors import listed
from runout.data.findings import Finding
from runout.data.parallel import parallel_map
from runout.data.units import prepend_keys
from runout.decide import decode_outcomes
from runout.explain import Attribution, rank_agreement, rank_drivers
from runout.features import FeatureCache
from runout.models import Calibration, choose_members
from runout.pipeline.attachments.charts import fault_counts
from runout.pipeline.blend import BlendLearner
from runout.pipeline.predictor import BlendPredictor
from runout.pipeline.question import Question
from runout.pipeline.tables import predictions_table, with_outcome
from runout.questions.quality._comparisons import (
    QuickComparison,
    compare_imbalance,
    compare_splits,
    how_early,
    leaderboard,
    random_run,
)
from runout.questions.quality._data import QualityData, read_data
from runout.questions.quality._evaluation import QualityEvaluation
from runout.questions.quality._kinds import compare_kinds, kinds_of
from runout.questions.quality._page import build_page
from runout.questions.quality._probes import Probes
from runout.questions.quality._rules import coefficients, small_tree
from runout.questions.quality._splits import main_split, quick_split, spare_rows
from runout.questions.quality._validation import BlendValidation, with_self_training
from runout.questions.quality.model import QualityModel
from runout.questions.quality.spec import QualitySpec
from runout.schema.drift.sample import InputSample
from runout.validation.cross_validation import OutOfFold
from runout.validation.splitter import Splitter

_DRIVER_FIELDS = ("description", "importance", "share", "stretch", "rank_by_fold")


class Quality(Question[QualitySpec, QualityData]):
    def prepare(self) -> QualityData:
        choose_members(self.spec.models, 0, True, True, 2)  # refuses a wrong name before reading
        return read_data(self.spec)

    def plan(self, data: QualityData) -> Splitter:
        return main_split(data, self.spec.seed)

    def learner(self, data: QualityData, splitter: Splitter) -> BlendLearner:
        spec, rows, target = self.spec, data.learning, data.target
        store = FeatureCache(data.units, len(rows), spec.steps)
        preparations = store.learn_preparations(rows)
        has_textures = any(layout.filters for layout in store.view(preparations).layouts(rows))
        store.forget(preparations)
        has_traces = bool(store.traces)
        members = choose_members(spec.models, len(rows), has_textures, has_traces, target.classes)
        if not spec.models and any(not each.labels for each in data.units.embeddings):
            members = tuple(dict.fromkeys([*members, "ridge"]))  # it alone reads a whole embedding
        kernel = {"kernel": spec.kernel}
        return BlendLearner(
            store,
            data.y,
            target,
            members,
            spec.seed,
            settings={"cart": {"criterion": spec.criterion}, "svm": kernel, "efsvm": kernel},
            imbalance=None if spec.imbalance == "compare" else spec.imbalance,
            spare=spare_rows(data, splitter),
            # A lone fold is the saved model, whose weights deserve members of full strength.
            tunes_lightly=splitter.kind != "given",
        )

    def evaluate(self, data: QualityData, held_out: OutOfFold) -> QualityEvaluation:
        held_out, is_self_trained = with_self_training(held_out)
        run = BlendValidation(data, held_out)
        mixed = random_run(run)
        saved = _saved_predictor(run, mixed)
        deciding, cautions = compare_splits(run, mixed)
        judgement = deciding.performance.judgement
        has_signal = judgement.verdict != "no signal"
        attributions, predictions = _predictions(run, saved)
        ranking = rank_drivers(attributions, saved.features.sources.places)
        rules, gain_kept = small_tree(run) if kinds_of(data) != ["images"] else ([], None)
        signals = {"signals": data.attached.signals.listed()} if data.attached.signals else {}
        inputs = InputSample.of_units(data.inputs.selected.narrow(data.units))
        plans, notes = (
            data.attached.plans,
            [*_unused_steps(run), *_few_labels(run, is_self_trained)],
        )
        return QualityEvaluation(
            judgement=judgement,
            metrics=run.performance.metrics,
            baselines=run.performance.baselines,
            decision=run.performance.decision(saved.tuning.policy),
            drivers=[driver.entry(*_DRIVER_FIELDS) for driver in ranking],
            findings=(*cautions, *data.findings, *notes),
            tables={"predictions": predictions, **signals},
            model=QualityModel(
                data.inputs, data.target, saved, judgement.verdict, data.history, plans
            ),
            training_inputs=inputs.only(data.learning),
            run=run,
            deciding=deciding,
            is_self_trained=is_self_trained,
            ranking=ranking,
            probes=Probes(run, attributions, ranking) if has_signal and ranking else None,
            rules=rules,
            gain_kept=gain_kept,
            coefficients=coefficients(run),
            comparisons=self._comparisons(run, has_signal),
        )

    def _comparisons(self, run: BlendValidation, has_signal: bool) -> dict[str, Any]:
        spec, found = self.spec, {}
        if spec.models and len(run.learner.members) > 1:
            found["leaderboard"] = leaderboard(run)
        if spec.imbalance == "compare":
            found["imbalance"] = compare_imbalance(run)
        if has_signal and (splitter := quick_split(run.data, spec.seed)):
            quick = QuickComparison(run, splitter)
            found |= {"how_early": how_early(quick), "kinds": compare_kinds(quick)}
        return {name: rows for name, rows in found.items() if rows}

    def summary(self, evaluation: QualityEvaluation) -> dict[str, Any]:
        run, data, deciding = evaluation.run, evaluation.data, evaluation.deciding
        saved, selected = run.held_out.saved, data.inputs.selected
        sensors = [name for each in selected.sensors for name in each]
        summary = {
            "target": data.target.target,
            "units": len(data.y),
            "units_with_outcome": int(np.sum(~np.isnan(data.y))),
            "units_held_out": len(run.rows),
            "bad_units": int(data.target.is_bad(data.y).sum())
            if data.target.has_bad_units
            else None,
            "roles": data.units.roles,
            "inputs": {"columns": selected.facts, "sensors": sensors},
            "features": len(saved.features.kept),
            "blend": dict(zip(run.learner.members, saved.tuning.blend.weights, strict=True)),
            "self_training": evaluation.is_self_trained,
            "reason_unit": data.target.reason_unit,
            "validation": run.splitter.summary,
            "verdict": {
                "validation": deciding.splitter.description,
                **vars(deciding.performance.judgement),
            },
            "tree": {"rules": evaluation.rules, "gain_kept": evaluation.gain_kept},
            "coefficients": evaluation.coefficients,
            "rank_agreement": rank_agreement(evaluation.ranking),
            **evaluation.comparisons,
        }
        if (signals := data.attached.signals) and signals.plan.bearing:
            summary["bearing_faults"] = fault_counts(signals)
        if image_set := data.attached.image_set:
            summary["backbone"] = image_set.plan.backbone.name
        if (probes := evaluation.probes) and probes.driver_values:
            summary["permutation"] = [
                {"sources": group, "loss_rise": rise} for group, rise in probes.permutation
            ]
            names, arcs = probes.network
            summary["dependencies"] = [
                {"from": names[a], "to": names[b], "strength": s} for a, b, s in arcs
            ]
        if both := run.with_outliers:
            summary["metrics_with_absurd_targets"] = both.metrics
        return summary

    def report(self, evaluation: QualityEvaluation) -> Page:
        return build_page(evaluation)


def _saved_predictor(run: BlendValidation, mixed: BlendValidation | None) -> BlendPredictor:
    data, saved, time = run.data, run.held_out.saved, run.data.dependence.time
    if mixed is None or time is None:
        return saved
    outputs = np.concatenate([each.members for each in mixed.held_out.outputs])[mixed.counts]
    within = Calibration.learn(data.target, outputs, data.y[mixed.rows])
    return replace(saved, within=within, until=float(np.nanmax(time[data.learning])))


def _predictions(
    run: BlendValidation, saved: BlendPredictor
) -> tuple[list[Attribution], pl.DataFrame]:
    """A row per unit: held out where it has an outcome, else by the saved model."""
    data, target, store = run.data, run.data.target, run.learner.store

    def explain(place: int) -> tuple[Attribution, pl.DataFrame]:
        fold, predictor, _ = run.held_out.by_fold[place]
        return predictor.explained(target, store, fold.test, run.by_fold[place])

    def score_new(rows: np.ndarray) -> pl.DataFrame:
        return saved.scored(target, store, rows, data.dependence.time)[1]

    explained = parallel_map(explain, range(len(run.by_fold)), "Finding reasons")
    attributions, frames = zip(*explained, strict=True)
    table = predictions_table(run.splitter, frames, score_new, data.learning, len(data.y))
    table = table.drop("fold").with_columns(*data.attached.plans.lacking(data.units), table["fold"])
    table = with_outcome(table, decode_outcomes(target, data.y).alias(target.name))
    return list(attributions), prepend_keys(data.units.keys, table)


def _few_labels(run: BlendValidation, is_self_trained: bool) -> list[Finding]:
    if run.learner.spare is None:
        return []
    message = "Only a sample of the units is measured. "
    if run.data.units.traces:
        message += "The unmeasured ones helped to learn the traces' components. "
    if is_self_trained:
        return [Finding("few_labels", f"{message}Self-training showed a gain and is used.")]
    return [Finding("few_labels", f"{message}Self-training showed no clear gain and is not used.")]


def _unused_steps(run: BlendValidation) -> list[Finding]:
    findings = []
    for index, traces in enumerate(run.data.units.traces):
        used = {c.segment.step for c in run.held_out.saved.features.traces if c.trace_set == index}
        if unused := [name for name in traces.step_names if name not in used]:
            why = (
                "too many or all too rare, so each trace is read as one"
                if None in used
                else "too rare to learn from"
            )
            findings.append(Finding("unused_steps", f"These steps are {why}: {listed(unused)}."))
    return findings


QUESTION = Quality
