"""Diagnosis with a network that is learned from past cases."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from runout import bayes
from runout.bayes import MISSING, BayesianNetwork
from runout.data.content import Page, Section
from runout.data.errors import listed
from runout.data.extras import require
from runout.data.findings import Finding
from runout.data.fleet import whole_times_as_int
from runout.data.formatting import percent
from runout.data.parallel import report_progress
from runout.data.units import prepend_keys
from runout.pipeline.model import Model
from runout.pipeline.result import Result
from runout.questions.diagnose._cases import Cases, read_cases
from runout.questions.diagnose._page_learning import arc_blocks, with_trial
from runout.questions.diagnose._page_query import query_page
from runout.questions.diagnose._query import Query, as_asked
from runout.questions.diagnose._scorers import CaseModel
from runout.questions.diagnose._trial import Trial, run_trial
from runout.questions.diagnose.spec import DiagnoseSpec
from runout.schema.drift.reference import DriftReference
from runout.schema.drift.sample import InputSample
from runout.store.files import plain

_HALVES, _HALVES_WHEN_LARGE, _LARGE = 20, 10, 200_000  # cells of the table
_NOT_CAUSAL = (
    "Arcs learned from data alone need not be causal: one may point the wrong way, or stand for a "
    "common cause that was not recorded."
)


def from_cases(spec: DiagnoseSpec, name: str) -> Result:
    require("pyagrum", "bayes", "Learning a network")
    cases = read_cases(spec)
    rows = np.arange(len(cases.units))
    codings, frame, codes = cases.coded(rows)
    # A mistyped option is refused before any time is spent.
    Query.of(spec, as_asked(spec, CaseModel(bayes.DiagnosticModel(frame), codings, cases.target)))
    trial = None if cases.target is None else run_trial(cases)
    if trial and len(trial.scheme.learning) < len(rows):
        codings, frame, codes = cases.coded(rows := trial.scheme.learning)
    report_progress("Learning")
    learner = bayes.NetworkLearner(frame, cases.knowledge, trial.root if trial else None, spec.seed)
    network = learner.fit(codes[rows])
    halves = _HALVES if codes[rows].size < _LARGE else _HALVES_WHEN_LARGE
    stability = learner.stability(network, codes[rows], halves)

    verdict = trial.judgement.verdict if trial else None
    reading = cases.reading.without(set(cases.reading.facts) - set(network.names)).to_dict()
    is_ordered = sum(map(len, cases.knowledge.order)) == len(cases.columns)
    diagnosis = bayes.DiagnosticModel(network, directed=is_ordered)
    keys = (*cases.units.keys.columns, *(column.name for column in cases.left_out["id_like"]))
    model = as_asked(
        spec, CaseModel(diagnosis, codings, cases.target, None, keys, reading, verdict)
    )
    query = Query.of(spec, model)
    arcs = _arcs(network, stability, cases.knowledge)
    findings = [*cases.findings, *_findings(spec, codes, codings), *query.findings]
    drivers = query.drivers() or _drivers(network, codes[rows], cases.target)

    page = query_page(query, name, spec.command(), stability)
    arcs_section = Section(
        "How stable the arcs are", arc_blocks(arcs, halves, learner, _NOT_CAUSAL)
    )
    page = replace(page, sections=[*page.sections, arcs_section])
    page = with_trial(page, trial, network, is_asked=bool(query.known)) if trial else page
    summary = query.summary() | {"cases": len(rows), "arcs": arcs}
    summary["bins"] = {coding.name: coding.edges for coding in codings if coding.edges}
    summary["residuals"] = {
        c.name: {"weights": dict(c.terms), "offset": c.offset} for c in codings if c.terms
    }
    figures = {"metrics": trial.metrics, "baselines": trial.baselines} if trial else {}
    inputs = pl.DataFrame(cases.columns[cases.target is not None :])
    return Result(
        spec,
        _with_findings(page, findings),
        decision=plain(query.decision()),
        drivers=drivers,
        findings=findings,
        summary=plain(summary | ({"verdict": trial.judgement} if trial else {})),
        tables={"predictions": _predictions(cases, trial, model)} if trial else {},
        model=Model(spec.question, model, DriftReference.learn(InputSample.of_table(inputs))),
        **plain(figures),
    )


def _with_findings(page: Page, findings: list[Finding]) -> Page:
    return replace(page, sections=[*page.sections, Section("Found in the data", findings)])


def _arcs(
    network: BayesianNetwork, stability: np.ndarray, knowledge: bayes.ArcConstraints
) -> list[dict[str, Any]]:
    arcs = [
        {
            "from": network.names[a],
            "to": network.names[b],
            "stability": stability[a, b] + stability[b, a],
            "same_direction": stability[a, b],
            "required": (a, b) in knowledge.required,
        }
        for a, b in network.arcs
    ]
    return sorted(arcs, key=lambda arc: (-arc["stability"], -arc["same_direction"]))


def _findings(
    spec: DiagnoseSpec, codes: np.ndarray, codings: tuple[bayes.ColumnBinning, ...]
) -> list[Finding]:
    advice = " The effect of --do holds only if they are right." * bool(spec.do)
    advice += " Give --order, --require and --forbid for what you know." * (not spec.order)
    findings = [Finding("not_causal", _NOT_CAUSAL + advice)]
    if share := (codes == MISSING).mean():
        names = tuple(
            c.name for c, gap in zip(codings, (codes == MISSING).any(axis=0), strict=True) if gap
        )
        message = (
            f"{percent(share)} of the cells are blank. Their cases still count, on the assumption "
            "that being blank says nothing of the hidden value."
        )
        findings.append(Finding("missing_values", message, names))
    if residuals := tuple(coding.name for coding in codings if coding.terms):
        message = (
            f"Added {listed(residuals)}: how far a column is from what a few others imply. Each "
            "tells of the fault, and is known wherever those are."
        )
        findings.append(Finding("residuals", message, residuals))
    for coding in (coding for coding in codings if bayes.OTHER in coding.states):
        message = f"The rarest values of '{coding.name}' share the state '{bayes.OTHER}'."
        findings.append(Finding("rare_labels", message, (coding.name,)))
    return findings


def _drivers(
    network: BayesianNetwork, codes: np.ndarray, target: int | None
) -> list[dict[str, Any]]:
    if target is None:
        return []
    shares = bayes.uncertainty_coefficients(network, target, codes)
    return [
        {
            "source": network.names[v],
            "importance": float(shares[v]),
            "description": f"{network.names[v]}: {percent(shares[v])} of the uncertainty",
        }
        for v in np.argsort(-shares, kind="stable")
        if v != target
    ]


def _predictions(cases: Cases, trial: Trial, model: CaseModel) -> pl.DataFrame:
    """Held out where a case was judged; by the saved model where its fault is not known."""
    coding, classes = cases.classes
    probabilities = np.full((len(classes), len(coding.states)), np.nan)
    probabilities[trial.rows] = trial.probabilities
    if len(unknown := np.flatnonzero(classes == MISSING)):
        codes = bayes.encode_cases(model.codings, cases.table[unknown])
        probabilities[unknown] = bayes.marginal(model.diagnosis.network, codes, 0)
    states, first = pl.Series([*coding.states, None]), np.nan_to_num(probabilities).argmax(axis=1)
    shown = first if model.positive is None else model.positive
    columns = {
        "prediction": states.gather(np.where(np.isnan(probabilities[:, 0]), -1, first)),
        "probability": probabilities[np.arange(len(first)), shown],
        **{f"probability_{state}": probabilities[:, k] for k, state in enumerate(coding.states)},
        "actual": states.gather(classes),
    }
    keys = pl.DataFrame([whole_times_as_int(column) for column in cases.units.keys])
    return prepend_keys(keys, pl.DataFrame(columns, nan_to_null=True))
