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
from runout.explain.rules import linear_coefficients
from runout.features import FeatureCache
from runout.models import Calibration, choose_members
from runout.pipeline.attachments.charts import fault_counts
from runout.pipeline.blend import BlendLearner, with_self_training
from runout.pipeline.predictor import BlendPredictor
from runout.pipeline.question import Question
from runout.pipeline.tables import checked_predictions, predictions_table, with_outcome
from runout.questions.quality._comparisons import (
    QuickComparison,
    compare_imbalance,
    compare_kinds,
    compare_splits,
    how_early,
    kinds_of,
    leaderboard,
    random_validation,
)
from runout.questions.quality._data import QualityData, read_data
from runout.questions.quality._drivers import driver_effects, driver_entry, joined_drivers
from runout.questions.quality._evaluation import BlendValidation, QualityEvaluation
from runout.questions.quality._page import build_page
from runout.questions.quality._spectra import SpectrumStudy
from runout.questions.quality._splits import main_split, quick_split, unlabelled_rows
from runout.questions.quality.model import QualityModel, input_sample
from runout.questions.quality.spec import QualitySpec
from runout.schema.drift.sample import InputSample
from runout.schema.status import Evidence, InputChecks
from runout.validation.cross_validation import OutOfFold
from runout.validation.splitter import Splitter


class Quality(Question[QualitySpec, QualityData]):
    def prepare(self) -> QualityData:
        choose_members(self.spec.models, 0, True, True, 2)  # refuses a wrong name before reading
        return read_data(self.spec)

    def plan(self, data: QualityData) -> Splitter:
        return main_split(data, self.spec.seed)

    def learner(self, data: QualityData, splitter: Splitter) -> BlendLearner:
        spec, rows, target = self.spec, data.learning, data.target
        cache = FeatureCache(data.units, len(rows), spec.steps, texts=data.texts)
        preparations = cache.learn_preparations(rows)
        has_textures = any(layout.filters for layout in cache.view(preparations).layouts(rows))
        cache.forget(preparations)
        has_traces = bool(cache.traces)
        members = choose_members(spec.models, len(rows), has_textures, has_traces, target.classes)
        if not spec.models and any(not each.labels for each in data.units.embeddings):
            members = tuple(dict.fromkeys([*members, "ridge"]))  # it alone reads a whole embedding
        if not spec.models and data.texts and target.classes > 2:
            members = (*members, "text")
        kernel = {"kernel": spec.kernel}
        return BlendLearner(
            cache,
            data.y,
            target,
            members,
            spec.seed,
            settings={"cart": {"criterion": spec.criterion}, "svm": kernel, "efsvm": kernel},
            imbalance=None if spec.imbalance == "compare" else spec.imbalance,
            unlabelled=unlabelled_rows(data, splitter),
            dependence=None if data.given or data.history else data.dependence,
            # A lone fold is the saved model, whose weights deserve members of full strength.
            tunes_lightly=splitter.kind != "given",
        )

    def evaluate(self, data: QualityData, held_out: OutOfFold) -> QualityEvaluation:
        held_out, is_self_trained = with_self_training(held_out)
        validation = BlendValidation(data, held_out)
        shuffled = random_validation(validation)
        saved = _saved_predictor(validation, shuffled)
        cautions = compare_splits(validation, shuffled)
        attributions, new, table = _predictions(validation, saved)
        explained = [*attributions, *new]
        ranking = rank_drivers(attributions, saved.features.sources.places)
        has_tree = kinds_of(data) != ["images"]
        members = dict(zip(validation.learner.members, saved.members, strict=True))
        signals = {"signals": data.attached.signals.listed()} if data.attached.signals else {}
        inputs = input_sample(
            data.inputs.selected.narrow(data.units), saved, validation.learner.cache
        )
        learned = inputs.only(data.learning)
        unmeasured = np.flatnonzero(np.isnan(data.y[: data.learning.max()]))
        made = inputs.only(np.union1d(data.learning, unmeasured)) if len(unmeasured) else None
        checks = InputChecks.learn(learned, {d.source: d.share for d in ranking}, made=made)
        spectrum = SpectrumStudy.of(held_out, attributions)
        pls = spectrum.tables(data.units.keys) if spectrum else {}
        far = spectrum.far if spectrum else {}
        predictions = _with_status_and_outcome(data, table, checks, inputs, far)
        validation, notes = validation.without_blanks_in(ranking)
        notes += [*_unused_steps(validation), *_few_labels(validation, is_self_trained)]
        judgement = validation.performance.judgement
        verdict, plans = judgement.verdict, data.attached.plans
        has_signal = verdict != "no signal"
        attributions, ranking = joined_drivers(validation, attributions, ranking, spectrum)
        probes = validation.probes(attributions, ranking) if has_signal and ranking else None
        effects = driver_effects(probes, spectrum) if probes else {}
        return QualityEvaluation(
            judgement=judgement,
            sample_size=data.sample_size,
            metrics=validation.performance.metrics,
            baselines=validation.performance.baselines,
            decision=validation.performance.decision(saved.calibration.policy),
            drivers=[driver_entry(data.target, each, effects.get(each.source)) for each in ranking],
            findings=(*cautions, *data.findings, *notes),
            tables={"predictions": predictions, **signals, **pls},
            model=QualityModel(data.inputs, data.target, saved, verdict, data.history, plans),
            training_inputs=learned,
            input_checks=checks,
            validation=validation,
            is_self_trained=is_self_trained,
            predictor=saved,
            attributions=explained,
            ranking=ranking,
            within_category=validation.drivers_within_category(attributions),
            probes=probes,
            effects=effects,
            spectrum=spectrum,
            rules=validation.tree_rules() if has_tree else [],
            gain_kept=validation.tree_gain_kept if has_tree else None,
            coefficients=linear_coefficients(members, saved.features, data.target.target.classes),
            comparisons=self._comparisons(validation, has_signal),
        )

    def _comparisons(self, validation: BlendValidation, has_signal: bool) -> dict[str, Any]:
        spec, found = self.spec, {}
        if spec.models and len(validation.learner.members) > 1:
            found["leaderboard"] = leaderboard(validation)
        if spec.imbalance == "compare":
            found["imbalance"] = compare_imbalance(validation)
        if has_signal and (splitter := quick_split(validation.data, spec.seed)):
            quick = QuickComparison(validation, splitter)
            found |= {"how_early": how_early(quick), "kinds": compare_kinds(quick)}
        return {name: rows for name, rows in found.items() if rows}

    def summary(self, evaluation: QualityEvaluation) -> dict[str, Any]:
        validation, data = evaluation.validation, evaluation.data
        saved, selected = validation.held_out.saved, data.inputs.selected
        sensors = [name for each in selected.sensors for name in each]
        bad = int(data.target.is_bad(data.y).sum()) if data.target.has_bad_units else None
        summary = {
            "target": data.target.target,
            "units": len(data.y),
            "units_with_outcome": int(np.sum(~np.isnan(data.y))),
            "units_held_out": len(validation.rows),
            "bad_units": bad,
            "roles": data.units.roles,
            "inputs": {"columns": selected.facts, "sensors": sensors},
            "features": len(saved.features.kept),
            "blend": dict(
                zip(validation.learner.members, saved.calibration.blend.weights, strict=True)
            ),
            "self_training": evaluation.is_self_trained,
            "reason_unit": data.target.reason_unit,
            "validation": validation.splitter.summary,
            "verdict": {
                "validation": validation.splitter.description,
                **vars(validation.performance.judgement),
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
        if category := validation.category:
            within = [driver_entry(data.target, each, None) for each in evaluation.within_category]
            summary["category"] = vars(category) | {"drivers": within}
        if both := validation.with_outliers:
            summary["metrics_with_absurd_targets"] = both.metrics
        return summary

    def report(self, evaluation: QualityEvaluation) -> Page:
        return build_page(evaluation)


def _saved_predictor(
    validation: BlendValidation, shuffled: BlendValidation | None
) -> BlendPredictor:
    """With a time, it gets a second calibration for units inside the training period."""
    data, saved, time = validation.data, validation.held_out.saved, validation.data.dependence.time
    if shuffled is None or time is None:
        return saved
    outputs = np.concatenate([each.members for each in shuffled.held_out.outputs])
    within = Calibration.learn(data.target, outputs[shuffled.is_judged], data.y[shuffled.rows])
    within = replace(within, policy=saved.calibration.policy)  # one rule for all units
    return replace(saved, within=within, until=float(np.nanmax(time[data.learning])))


def _predictions(
    validation: BlendValidation, saved: BlendPredictor
) -> tuple[list[Attribution], list[Attribution], pl.DataFrame]:
    """The reasons of the folds and of the new units, and a row per unit, held out if it can be."""
    new: list[Attribution] = []
    data, target, cache = validation.data, validation.data.target, validation.learner.cache

    def explain(place: int) -> tuple[Attribution, pl.DataFrame]:
        fold, predictor, _ = validation.held_out.by_fold[place]
        return predictor.explained(target, cache, fold.test, validation.by_fold[place])

    def score_new(rows: np.ndarray) -> pl.DataFrame:
        attribution, scores = saved.scored(target, cache, rows, data.dependence.time)
        new.append(attribution)
        return scores

    explained = parallel_map(explain, range(len(validation.by_fold)), "Finding reasons")
    attributions, frames = zip(*explained, strict=True)
    table = predictions_table(validation.splitter, frames, score_new, data.learning, len(data.y))
    table = table.drop("fold").with_columns(*data.attached.plans.lacking(data.units), table["fold"])
    return list(attributions), new, table


def _with_status_and_outcome(
    data: QualityData,
    table: pl.DataFrame,
    checks: InputChecks | None,
    inputs: InputSample,
    far: dict[str, np.ndarray],
) -> pl.DataFrame:
    lacks = {**data.attached.plans.lacking_needed(data.units), **data.units.related.unmatched}
    evidence = Evidence(inputs, codes=data.coded, lacks=far | lacks)
    table = checked_predictions(table, checks, evidence)
    table = with_outcome(table, decode_outcomes(data.target, data.y).alias(data.target.name))
    return prepend_keys(data.units.keys, table)


def _few_labels(validation: BlendValidation, is_self_trained: bool) -> list[Finding]:
    if validation.learner.unlabelled is None:
        return []
    message = "Only a sample of the units is measured. "
    if validation.data.units.traces:
        message += "The unmeasured ones helped to learn the traces' components. "
    if is_self_trained:
        return [Finding("few_labels", f"{message}Self-training showed a gain and is used.")]
    return [Finding("few_labels", f"{message}Self-training showed no clear gain and is not used.")]


def _unused_steps(validation: BlendValidation) -> list[Finding]:
    findings = []
    for index, traces in enumerate(validation.data.units.traces):
        used = validation.held_out.saved.features.steps_used(index)
        if unused := [name for name in traces.step_names if name not in used]:
            why = (
                "too many or all too rare, so each trace is read as one"
                if None in used
                else "too rare to learn from"
            )
            findings.append(Finding("unused_steps", f"These steps are {why}: {listed(unused)}."))
    return findings


QUESTION = Quality
