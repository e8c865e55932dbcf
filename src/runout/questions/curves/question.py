"""``runout curves``: prepare, decompose, compare, and model from the factors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from runout.data.content import Page
from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.formatting import percent
from runout.data.units import Units, prepend_keys
from runout.functional import Preparation, fit_joint_components
from runout.pipeline.question import Question
from runout.pipeline.status import STATUS, with_status
from runout.questions.curves._data import fit_options, read_curves
from runout.questions.curves._evaluation import CurvesEvaluation
from runout.questions.curves._experiment import Experiment, Runs, evaluate_experiment, select_runs
from runout.questions.curves._groups import Grouping, find_clusters, groupings, oddest
from runout.questions.curves._page import build_page
from runout.questions.curves._sensors import FittedSensor, fit_sensors
from runout.questions.curves._validation import ResponseLearner, SensorRuns, split_runs
from runout.questions.curves.model import CurvesModel
from runout.questions.curves.spec import CurvesSpec
from runout.read import find_column
from runout.schema.error_codes import blanked_inputs, codes_in_units, units_without_codes
from runout.schema.input_schema import InputSchema
from runout.schema.status import Evidence, InputChecks
from runout.validation.cross_validation import Learner, OutOfFold
from runout.validation.splitter import Splitter
from runout.validation.verdict import SampleSize

_COLOURS_UNASKED = 3


@dataclass(frozen=True)
class CurvesData:
    """The units with their decomposed curves, which tell the runs that can be validated."""

    units: Units
    model: CurvesModel
    sensors: Sequence[FittedSensor]
    overall: np.ndarray  # the scores that stand for a whole unit
    colours: list[str]
    runs: Runs | None
    findings: list[Finding]
    evidence: Evidence


class Curves(Question[CurvesSpec, CurvesData]):
    def prepare(self) -> CurvesData:
        spec = self.spec
        units, schema = read_curves(spec)
        names, where = units.input_names, "The input"
        trusted = [find_column(n, names, where=where, option="--trust") for n in spec.trust]
        codes = codes_in_units(units, trusted)
        given, units = units, units_without_codes(units, codes)
        factors = _supplementary(units, spec.factors, "--factors")
        colours = _supplementary(units, spec.colour, "--colour")
        sensors, preparations, findings = fit_sensors(spec, units)
        model = replace(_model(spec, sensors, preparations, schema), error_codes=codes)
        overall = model.overall([sensor.measures for sensor in sensors])
        model = replace(model, clusters=find_clusters(overall, spec.clusters, spec.seed))
        runs = select_runs(units, factors, sensors) if factors else None
        evidence = Evidence(model.sample(units), codes=blanked_inputs(given, units))
        return CurvesData(units, model, sensors, overall, colours, runs, findings, evidence)

    def plan(self, data: CurvesData) -> Splitter:
        if not (runs := data.runs):
            return Splitter()
        return split_runs(
            data.units, runs.design, runs.settings, runs.runs, data.overall, self.spec.seed
        )

    def learner(self, data: CurvesData, splitter: Splitter) -> Learner:
        if not (runs := data.runs):
            return Learner()
        rows, options = np.sort(splitter.test_rows), fit_options(self.spec)
        terms = runs.design.matrix(runs.settings[rows])
        return ResponseLearner([SensorRuns(one, rows, terms, options) for one in runs.sensors])

    def evaluate(self, data: CurvesData, held_out: OutOfFold) -> CurvesEvaluation:
        units, model, measures = data.units, data.model, [s.measures for s in data.sensors]
        experiment = evaluate_experiment(data.runs, held_out, self.spec.seed) if data.runs else None
        columns = groupings(units.facts, data.overall, model.overall_shares.sum())
        asked = [column for name in data.colours for column in columns if column.name == name]
        oddness = model.oddness(measures)
        summaries = prepend_keys(units.keys, model.table(measures))
        checks = InputChecks.learn(data.evidence.sample)
        summaries = with_status(summaries, model.status_rule, checks, data.evidence)
        theirs = prepend_keys(units.facts, summaries)[:, : units.facts.width]
        evaluation = CurvesEvaluation(
            drivers=_drivers(columns, experiment),
            findings=[*data.findings, *model.span_findings(units, measures), *units.findings],
            tables={"summaries": pl.DataFrame([*summaries, *theirs])},
            model=model,
            training_inputs=data.evidence.sample,
            input_checks=checks,
            units=units,
            sensors=data.sensors,
            overall=data.overall,
            columns=columns,
            colours=asked or _unasked(columns),
            oddness=np.fmax.reduce(oddness),
            oddest=oddest(data.sensors, oddness),
            experiment=experiment,
        )
        return _with_experiment(evaluation, experiment) if experiment else evaluation

    def summary(self, evaluation: CurvesEvaluation) -> dict[str, Any]:
        return evaluation.summary()

    def report(self, evaluation: CurvesEvaluation) -> Page:
        return build_page(evaluation)


def _with_experiment(evaluation: CurvesEvaluation, experiment: Experiment) -> CurvesEvaluation:
    metrics, baselines = experiment.metrics()
    status = evaluation.tables["summaries"][STATUS]
    predictions = prepend_keys(evaluation.units.keys, experiment.predictions().with_columns(status))
    return replace(
        evaluation,
        judgement=experiment.judgement,
        sample_size=SampleSize(len(experiment.runs), "run"),
        metrics=metrics,
        baselines=baselines,
        decision=experiment.decision(),
        findings=[*experiment.findings, *evaluation.findings],
        tables={**evaluation.tables, "predictions": predictions},
    )


def _supplementary(units: Units, names: Sequence[str], option: str) -> list[str]:
    """The columns that the user means, which must have one value per unit."""
    sensors = [name for traces in units.traces for name in traces.sensors]
    found = [
        find_column(name, [*units.facts.columns, *sensors], where="The input", option=option)
        for name in names
    ]
    for name in found:
        if name in sensors:
            raise InputError(
                f"'{name}' varies within a unit, so it is a curve. {option} takes columns with "
                "one value per unit, from the same file or from --table.",
                option=option,
            )
    return list(dict.fromkeys(found))


def _model(
    spec: CurvesSpec,
    sensors: Sequence[FittedSensor],
    preparations: Sequence[Preparation],
    schema: InputSchema,
) -> CurvesModel:
    joint = None
    if len(sensors) > 1:
        components = [sensor.fit.components for sensor in sensors]
        scores = [sensor.measures.scores for sensor in sensors]
        joint = fit_joint_components(components, scores, spec.components if spec.joint else None)
    # New curves come without their supplementary table, which alone may have held the ids.
    ids_in_traces = any(
        plan.layout != "rows" or plan.id_column or set(schema.roles.id) & set(plan.form.types)
        for plan in schema.traces
    )
    schema = replace(schema.without(schema.facts), tables=(), apart=())
    return CurvesModel(
        reading=replace(schema, needs_id=schema.needs_id and ids_in_traces).to_dict(),
        preparations=tuple(preparations),
        sensors=tuple(sensor.model for sensor in sensors),
        joint=joint,
        reports_joint=spec.joint and joint is not None,
        clusters=None,
    )


def _unasked(columns: Sequence[Grouping]) -> list[Grouping]:
    """The columns worth a colour. Mostly unique labels, such as names, are not."""
    plain_enough = [c for c in columns if "others" not in c.levels[-1:] or c.is_clear]
    clear = [column for column in plain_enough if column.is_clear]
    return clear[:_COLOURS_UNASKED] or plain_enough[:1]


def _drivers(columns: Sequence[Grouping], experiment: Experiment | None) -> list[dict[str, Any]]:
    """The factors or, without any, the columns that clearly go with the curves."""
    shares = [(column.name, column.share) for column in columns if column.is_clear]
    verb = "goes with"
    if experiment:
        names = [factor.name for factor in experiment.design.factors]
        shares, verb = list(zip(names, experiment.importances, strict=True)), "moves"
    return [
        {
            "source": name,
            "description": f"{name} {verb} {percent(share)} of the curves' variance",
            "share": float(share),
        }
        for name, share in sorted(shares, key=lambda pair: -pair[1])
    ]


QUESTION = Curves
