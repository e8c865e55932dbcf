"""The pipeline of every question: prepare, plan, cross-validate, evaluate and report."""

import os
from dataclasses import replace
from pathlib import Path

from runout.data.content import Page
from runout.data.parallel import limit_threads, report_progress, single_threaded_blas, use_cluster
from runout.pipeline.calls import as_command
from runout.pipeline.large.learning import prepare_within_memory
from runout.pipeline.model import Model
from runout.pipeline.question import Evaluation, Question
from runout.pipeline.refit.hook import record_of, refit_class
from runout.pipeline.result import Result
from runout.pipeline.segments.study import run_segments, segments_of
from runout.pipeline.selection import selecting
from runout.pipeline.spec import Spec
from runout.pipeline.status import StatusRule, without_advice
from runout.pipeline.study_file import read_study
from runout.report.sections.first_screen import (
    with_assumptions,
    with_file_names,
    with_leading_findings,
    with_leaks,
    with_too_few,
)
from runout.report.sections.terms import terms_section
from runout.schema.drift.reference import DriftReference
from runout.schema.status import InputChecks
from runout.store.files import plain
from runout.validation.cross_validation import cross_validate


def run_study(spec: Spec, cluster: str | None = None) -> Result:
    """Answer the question that a spec describes, with its folds on a Dask ``cluster`` if given."""
    with limit_threads(spec.threads), use_cluster(cluster):
        segments = segments_of(spec)
        return run_segments(spec, segments, _answer) if segments else _answer(spec)


def _answer(spec: Spec) -> Result:
    return report_study(*fit_study(spec))


def fit_study(spec: Spec) -> tuple[Question, Evaluation]:
    """Fit and validate, with no report. The fitted state is the evaluation's ``model``."""
    report_progress("Reading")
    with single_threaded_blas():
        with selecting(spec) as selector:
            question, data = prepare_within_memory(spec)
        splitter = question.plan(data)
        held_out = cross_validate(question.learner(data, splitter), splitter)
        evaluation = question.evaluate(data, held_out)
    findings = tuple(dict.fromkeys([*selector.noticed, *evaluation.findings]))
    if selector.noticed or selector.selection:
        evaluation = replace(evaluation, findings=findings, selection=selector.learned())
    if (hook := refit_class(spec.question)) and evaluation.model and hook.suits(spec):
        evaluation = replace(evaluation, refit=hook(question.spec, data, splitter, evaluation))
    return question, evaluation


def report_study(question: Question, evaluation: Evaluation) -> Result:
    """Word an evaluation, and turn its figures into plain data."""
    spec = question.spec
    with single_threaded_blas():
        page, summary = question.report(evaluation), plain(question.summary(evaluation))
    result = Result(
        spec=spec,
        page=_finished(page, spec, evaluation),
        metrics=plain(evaluation.metrics),
        baselines=plain(evaluation.baselines),
        decision=plain(evaluation.decision),
        drivers=plain(evaluation.drivers),
        findings=tuple(evaluation.findings),
        summary=summary,
        tables=evaluation.tables,
    )
    result = replace(result, model=_model(result, evaluation))
    return result if evaluation.has_signal else _without_advice(result, evaluation)


def _finished(page: Page, spec: Spec, evaluation: Evaluation) -> Page:
    """A question's page, with what every first screen says."""
    page = with_too_few(page, evaluation.too_few)
    if "trust" in spec.options():  # else there is no way to answer the question about a leak
        page = with_leaks(page, evaluation.findings, evaluation.has_signal)
    page = with_leading_findings(with_assumptions(page, evaluation.findings), evaluation.findings)
    sections = [*page.sections, terms_section(page, evaluation.judgement)]
    return replace(
        with_file_names(page, spec.sources),
        verdict=evaluation.verdict,
        sections=[section for section in sections if section.blocks],
        command=as_command(spec),
    )


def _model(result: Result, evaluation: Evaluation) -> Model | None:
    """The fitted state, with what it has seen and what it promises."""
    state, inputs, refit = evaluation.model, evaluation.training_inputs, evaluation.refit
    if state is None:
        return None
    promised = dict(result.metrics), result.decision or {}, result.summary
    return Model(
        result.question,
        state,
        None if inputs is None else DriftReference.learn(inputs),
        state.expected_metrics(result.spec, *promised),
        input_checks=evaluation.input_checks or (InputChecks.learn(inputs) if inputs else None),
        gives_advice=evaluation.has_signal,
        selection=evaluation.selection,
        record=record_of(result.spec, refit.learned(), vars(result)) if refit else None,
    )


def _without_advice(result: Result, evaluation: Evaluation) -> Result:
    decision = result.decision and {
        name: _emptied(entry) if name in evaluation.advice else entry
        for name, entry in result.decision.items()
    }
    rule = evaluation.model.status_rule if evaluation.model else StatusRule()
    tables = {name: without_advice(table, rule) for name, table in result.tables.items()}
    return replace(result, decision=decision, tables=tables)


def _emptied(advice: object) -> object:
    return type(advice)() if isinstance(advice, list | dict) else None


def run(study: str | os.PathLike[str], *, cluster: str | None = None) -> Result:
    """Repeat a saved study.

    Parameters
    ----------
    study : path
        A ``study.toml`` file, or the folder that holds one.
    cluster : str
        The address of a Dask scheduler, whose workers run the validation folds.

    Returns
    -------
    Result
        The answer to the study's question, from its input files as they are at present.

    Examples
    --------
    >>> import runout
    >>> from runout.simulate.fab import simulate_fab
    >>> simulate_fab(lots=10).write_csv("fab.csv")
    >>> folder = runout.describe("fab.csv", target="result").save("described")
    >>> runout.run(folder).question
    'describe'
    """
    return run_study(read_study(Path(study)), cluster)
