"""The road of ``runout wafers``: a survey of the maps and, given a target, a validated model."""

from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from runout.data.codes import group_codes
from runout.data.findings import Finding
from runout.data.maps import MapRoles, Wafers
from runout.data.parallel import report_progress, single_threaded_blas
from runout.data.units import prepend_keys
from runout.pipeline.model import Model
from runout.pipeline.result import Result
from runout.questions.wafers._case import open_case
from runout.questions.wafers._page import model_page, survey_page
from runout.questions.wafers._scheme import scheme_of
from runout.questions.wafers._scored import with_die_keys
from runout.questions.wafers._subjects import Subjects
from runout.questions.wafers._survey import Survey
from runout.questions.wafers._trial import Trial
from runout.questions.wafers.model import WafersModel, without_blank_maps
from runout.questions.wafers.spec import WafersSpec
from runout.schema.drift.reference import DriftReference
from runout.schema.maps import read_wafers
from runout.spatial import WaferNeighbours
from runout.store.files import plain


def answer(spec: WafersSpec) -> Result:
    """Survey the maps, and learn the target if there is one."""
    roles = MapRoles(**{name: getattr(spec, name) for name in MapRoles.__dataclass_fields__})
    wafers = read_wafers(spec.maps, roles, spec.read_options)
    with single_threaded_blas():
        report_progress("Measuring the maps")
        subjects = Subjects.of(wafers)
        survey = Survey(wafers, subjects.measures)
        return (
            _modelled(spec, survey, subjects) if spec.target else _surveyed(spec, survey, subjects)
        )


def _tables(survey: Survey) -> dict[str, pl.DataFrame]:
    if not survey.has_bins:
        return {}
    tests = survey.tests
    return {"wafers": survey.table} | (
        {"tests": pl.DataFrame(tests, infer_schema_length=None)} if tests else {}
    )


def _surveyed(spec: WafersSpec, survey: Survey, subjects: Subjects) -> Result:
    wafers, model = survey.wafers, None
    if len(survey.mapped):
        groups = np.arange(len(wafers)) if survey.lots is None else group_codes(survey.lots)
        library = WaferNeighbours.learn(
            survey.measures, survey.mapped, wafers.names.to_numpy(), groups
        )
        state = WafersModel(wafers.roles, spec.read_options, library=library)
        model = Model(spec.question, state, DriftReference.learn(subjects.sample(None)))
    return Result(
        spec=spec,
        page=survey_page(survey, spec.command()),
        findings=wafers.findings,
        summary=plain(survey.summary),
        tables=_tables(survey),
        model=model,
    )


def _modelled(spec: WafersSpec, survey: Survey, subjects: Subjects) -> Result:
    wafers = survey.wafers
    case = open_case(spec, wafers, subjects)
    trial = Trial.run(case, scheme_of(case, spec.group is not None))
    findings = [*wafers.findings, *trial.scheme.findings, *case.findings]
    report_progress("Finding reasons")
    predictions = _keyed(wafers, trial, findings)
    record, saved = trial.record, trial.saved
    decision = record.decision(saved.tuning.policy)
    state = WafersModel(
        wafers.roles, spec.read_options, saved, None, case.die_inputs, record.judgement.verdict
    )
    return Result(
        spec=spec,
        page=model_page(survey, trial, decision, findings, spec.command()),
        metrics=plain(trial.metrics),
        baselines=plain(record.baselines),
        decision=plain(decision),
        drivers=[
            {name: getattr(each, name) for name in ("source", "description", "importance", "share")}
            for each in trial.drivers
        ],
        findings=findings,
        summary=plain(survey.summary | _summary(trial)),
        tables={"predictions": predictions} | _tables(survey),
        model=Model(
            spec.question, state, DriftReference.learn(case.subjects.sample(case.die_inputs))
        ),
    )


def _keyed(wafers: Wafers, trial: Trial, findings: list[Finding]) -> pl.DataFrame:
    if trial.case.die_inputs:
        return with_die_keys(wafers, trial.predictions)
    scores = without_blank_maps(trial.predictions[:, :-1], wafers, trial.case.subjects, findings)
    return prepend_keys(wafers.keys, scores.hstack(trial.predictions[:, -1:]))


def _summary(trial: Trial) -> dict[str, Any]:
    case, scheme = trial.case, trial.scheme
    return {
        "target": case.aim.target,
        "level": case.noun,
        "held_out": len(trial.rows),
        "patterns": trial.by_pattern,
        "blend": dict(zip(case.members, trial.saved.tuning.blend.weights, strict=True)),
        "validation": {"kind": scheme.plan.kind, "description": scheme.words},
        "verdict": asdict(trial.record.judgement),
    }
