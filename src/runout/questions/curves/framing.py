"""The road of ``runout curves``: prepare, decompose, compare, and model from the factors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.parallel import single_threaded_blas
from runout.data.units import Units, prepend_keys
from runout.functional import fit_joint_components
from runout.pipeline.model import Model
from runout.pipeline.result import Result
from runout.questions.curves._evidence import Evidence
from runout.questions.curves._experiment import Experiment, run_experiment
from runout.questions.curves._groups import Grouping, find_clusters, groupings, oddest
from runout.questions.curves._intake import fit_options, read_curves
from runout.questions.curves._page import build_page
from runout.questions.curves._sensors import Fitted, Sensor, fit_sensors
from runout.questions.curves.model import CurvesModel, score_columns
from runout.questions.curves.spec import CurvesSpec
from runout.read import find_column
from runout.schema.drift.reference import DriftReference
from runout.schema.input_schema import InputSchema
from runout.store.files import plain

_COLOURS_UNASKED = 3


def answer(spec: CurvesSpec) -> Result:
    """Find how the curves differ, and what shapes them."""
    # Most products here are small, and the library's own threads would only wait for each other.
    with single_threaded_blas():
        return _explore(spec, *read_curves(spec))


def _explore(spec: CurvesSpec, units: Units, reading: InputSchema) -> Result:
    factors = _supplementary(units, spec.factors, "--factors")
    colours = _supplementary(units, spec.colour, "--colour")
    fitted = fit_sensors(spec, units)
    sensors, measures = fitted.sensors, [sensor.measures for sensor in fitted.sensors]
    model = _model(spec, fitted, reading)
    overall = model.overall(measures)
    model = replace(model, clusters=find_clusters(overall, spec.clusters, spec.seed))
    experiment = None
    if factors:
        experiment = run_experiment(units, factors, sensors, fit_options(spec), spec.seed)

    explained = model.joint.shares if model.joint else sensors[0].model.fit.shares
    columns = groupings(units.facts, overall, explained.sum())
    asked = [column for name in colours for column in columns if column.name == name]
    oddness, cautions = model.oddness(measures), model.cautions(units, measures)
    evidence = Evidence(
        units=units,
        model=model,
        sensors=sensors,
        overall=overall,
        columns=columns,
        colours=asked or _unasked(columns),
        clusters=_cluster_grouping(model, overall),
        oddness=np.fmax.reduce(oddness),
        oddest=oddest(sensors, oddness),
        experiment=experiment,
        findings=(
            *(experiment.findings if experiment else ()),
            *_advice(spec, sensors),
            *fitted.findings,
            *cautions,
            *units.findings,
        ),
    )
    ours = model.table(measures)
    summaries = prepend_keys(units.keys, ours)
    theirs = prepend_keys(units.facts, summaries)[:, : units.facts.width]
    tables = {"summaries": pl.DataFrame([*summaries, *theirs])}
    if experiment:
        tables["predictions"] = prepend_keys(units.keys, _predictions(experiment))
    metrics, baselines = evidence.held_out_figures()
    return Result(
        spec=spec,
        page=build_page(evidence, spec.command()),
        metrics=plain(metrics),
        baselines=plain(baselines),
        decision=evidence.decision(),
        drivers=evidence.drivers(),
        findings=evidence.findings,
        summary=plain(evidence.summary()),
        tables=tables,
        model=Model(spec.question, model, DriftReference.learn(model.sample(units))),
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
                "one value per unit, from the same file or from --table."
            )
    return list(dict.fromkeys(found))


def _model(spec: CurvesSpec, fitted: Fitted, reading: InputSchema) -> CurvesModel:
    sensors, joint = fitted.sensors, None
    if len(sensors) > 1:
        components = [sensor.model.fit.components for sensor in sensors]
        scores = [sensor.measures.scores for sensor in sensors]
        joint = fit_joint_components(components, scores, spec.components if spec.joint else None)
    # New curves come without their supplementary table, which alone may have held the ids.
    ids_in_traces = any(
        plan.layout != "rows" or plan.id_column or set(reading.roles.id) & set(plan.form.types)
        for plan in reading.traces
    )
    reading = replace(reading.without(reading.facts), tables=(), apart=())
    return CurvesModel(
        reading=replace(reading, needs_id=reading.needs_id and ids_in_traces).to_dict(),
        preparations=fitted.preparations,
        sensors=tuple(sensor.model for sensor in sensors),
        joint=joint,
        reports_joint=spec.joint and joint is not None,
        clusters=None,
    )


def _unasked(columns: Sequence[Grouping]) -> list[Grouping]:
    """The columns worth a colour. Mostly unique labels, such as names, are not."""
    plain_enough = [c for c in columns if "others" not in c.labels[-1:] or c.is_clear]
    clear = [column for column in plain_enough if column.is_clear]
    return clear[:_COLOURS_UNASKED] or plain_enough[:1]


def _cluster_grouping(model: CurvesModel, overall: np.ndarray) -> Grouping | None:
    if model.clusters is None:
        return None
    codes = np.nan_to_num(model.clusters.assign(overall)).astype(np.int64) - 1
    labels = tuple(f"cluster {k + 1}" for k in range(len(model.clusters.centres)))
    return Grouping("cluster", labels, codes)


def _advice(spec: CurvesSpec, sensors: Sequence[Sensor]) -> list[Finding]:
    is_aligned = any(s.name.startswith("align:") and s.name != "align:start" for s in spec.steps)
    spans = [s.measures.figures["end"] - s.measures.figures["start"] for s in sensors]
    quartiles = np.array([np.nanquantile(span, [0.25, 0.75]) for span in spans])
    is_dense = [not sensor.model.fit.grid.sparse for sensor in sensors]
    if is_aligned or not ((quartiles[:, 1] > 1.015 * quartiles[:, 0]) & is_dense).any():
        return []
    how = "align:step" if spec.step else "align:dtw or align:unit"
    message = (
        "The curves differ in length. If they are one process run faster or slower, compare "
        f"their shapes with --prepare {how}."
    )
    return [Finding("unequal_lengths", message)]


def _predictions(experiment: Experiment) -> pl.DataFrame:
    """Each run's held-out scores, and the error of its held-out curve."""
    columns: dict[str, np.ndarray] = {}
    for sensor, held in zip(experiment.sensors, experiment.held_out, strict=True):
        columns |= {f"{n}_predicted": v for n, v in score_columns(sensor.name, held.scores).items()}
        columns[f"{sensor.name}_error"] = held.error
        columns[f"{sensor.name}_baseline_error"] = held.baseline_error
    columns["fold"] = experiment.folds
    return pl.DataFrame(columns, nan_to_null=True).cast({"fold": pl.Int64})
