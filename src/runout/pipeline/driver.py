"""The pipeline of every question: prepare, plan, cross-validate, evaluate and report."""

import os
from dataclasses import replace
from pathlib import Path

from runout.data.findings import Assumption
from runout.data.parallel import limit_threads, report_progress, single_threaded_blas, use_cluster
from runout.pipeline.large.learning import prepare_within_memory
from runout.pipeline.model import Model
from runout.pipeline.question import Evaluation, Question
from runout.pipeline.result import Result
from runout.pipeline.spec import Spec
from runout.pipeline.study_file import read_study
from runout.report.sections.first_screen import with_leaks
from runout.schema.drift.reference import DriftReference
from runout.schema.status import InputChecks
from runout.store.files import plain
from runout.validation.cross_validation import cross_validate

# The entries of a decision that say what to do, and not what was measured.
_ADVICE = ("actions", "bands", "work_list", "settings", "next_check", "repair_order", "skip_test")


def run_study(spec: Spec, cluster: str | None = None) -> Result:
    """Answer the question that a spec describes, with its folds on a Dask ``cluster`` if given."""
    with limit_threads(spec.threads), use_cluster(cluster):
        return report_study(*fit_study(spec))


def fit_study(spec: Spec) -> tuple[Question, Evaluation]:
    """Fit and validate, with no report. The fitted state is the evaluation's ``model``."""
    report_progress("Reading")
    with single_threaded_blas():
        question, data = prepare_within_memory(spec)
        splitter = question.plan(data)
        held_out = cross_validate(question.learner(data, splitter), splitter)
        return question, question.evaluate(data, held_out)


def report_study(question: Question, evaluation: Evaluation) -> Result:
    """Word an evaluation, and turn its figures into plain data."""
    spec, state, inputs = question.spec, evaluation.model, evaluation.training_inputs
    with single_threaded_blas():
        page, summary = question.report(evaluation), plain(question.summary(evaluation))
    sections = [section for section in page.sections if section.blocks]
    decision, model = plain(evaluation.decision), None
    if state is not None:
        reference = None if inputs is None else DriftReference.learn(inputs)
        expected = state.expected_metrics(spec, plain(evaluation.metrics), decision or {}, summary)
        checks = evaluation.input_checks or (InputChecks.learn(inputs) if inputs else None)
        model = Model(spec.question, state, reference, expected, input_checks=checks)
    if decision and not evaluation.has_signal:
        decision |= {name: _emptied(decision[name]) for name in _ADVICE if name in decision}
    if evaluation.too_few not in page.answer:
        page = replace(page, verdict_note=f"{page.verdict_note} {evaluation.too_few}")
    if "trust" in type(spec).model_fields:
        page = with_leaks(page, evaluation.findings, evaluation.has_signal)
    assumed = (each.message for each in evaluation.findings if isinstance(each, Assumption))
    page = replace(page, assumptions=tuple(dict.fromkeys([*page.assumptions, *assumed])))
    return Result(
        spec=spec,
        page=replace(page, verdict=evaluation.verdict, sections=sections, command=spec.command()),
        metrics=plain(evaluation.metrics),
        baselines=plain(evaluation.baselines),
        decision=decision,
        drivers=plain(evaluation.drivers),
        findings=tuple(evaluation.findings),
        summary=summary,
        tables=evaluation.tables,
        model=model,
    )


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
