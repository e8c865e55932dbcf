"""Diagnosis with a network that is learned from past cases."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from runout import bayes
from runout.bayes import MISSING, BayesianNetwork
from runout.data.content import Page
from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.formatting import distinct_numbers, percent
from runout.data.parallel import report_progress
from runout.data.units import prepend_keys
from runout.pipeline.question import Question
from runout.questions.diagnose._case_data import CaseData, arc_constraints, read_cases
from runout.questions.diagnose._case_validation import (
    CaseLearner,
    CasePerformance,
    learning_rows,
    plan_cases,
)
from runout.questions.diagnose._network import (
    NetworkEvaluation,
    as_asked,
    evaluate_query,
    query_of,
    query_summary,
    written_evidence,
)
from runout.questions.diagnose._page_cases import NOT_CAUSAL, arc_section, with_performance
from runout.questions.diagnose._page_network import query_page
from runout.questions.diagnose.model import NetworkModel, key_table, picked
from runout.questions.diagnose.spec import DiagnoseSpec
from runout.report.sections.common import findings_section
from runout.schema.drift.sample import InputSample
from runout.schema.status import InputChecks
from runout.validation.cross_validation import OutOfFold
from runout.validation.splitter import Splitter
from runout.validation.verdict import SampleSize

_HALVES, _HALVES_WHEN_LARGE, _LARGE = 20, 10, 200_000  # cells of the table


@dataclass(frozen=True, kw_only=True)
class CaseEvaluation(NetworkEvaluation):
    model: NetworkModel
    performance: CasePerformance | None  # None without a target
    cases: int
    halves: int  # on which the search for arcs was repeated
    stability: np.ndarray
    arcs: list[dict[str, Any]]


class FromCases(Question[DiagnoseSpec, CaseData]):
    @property
    def roots(self) -> tuple[int | None, ...]:
        # Arcs that are drawn out of the fault to help prediction would mislead an intervention.
        return (None,) if self.spec.do else (None, 0)

    def prepare(self) -> CaseData:
        data = read_cases(self.spec)
        binnings, frame, _ = data.binned
        # A mistyped option is refused before any time is spent.
        blank = NetworkModel(bayes.DiagnosticModel(frame), binnings, data.target)
        query_of(self.spec, as_asked(self.spec, blank))
        _check_readings(written_evidence(self.spec.evidence, frame), data)
        return data

    def plan(self, data: CaseData) -> Splitter:
        if data.target is None:
            return Splitter()
        return plan_cases(data, self.spec.seed, chooses_shape=len(self.roots) > 1)

    def learner(self, data: CaseData, splitter: Splitter) -> CaseLearner:
        return CaseLearner(data.cases, arc_constraints(self.spec, data), self.roots, self.spec.seed)

    def evaluate(self, data: CaseData, held_out: OutOfFold) -> CaseEvaluation:
        spec, table, constraints = self.spec, data.cases.table, held_out.learner.constraints
        performance = None if data.target is None else CasePerformance.of(held_out)
        rows = learning_rows(held_out.splitter, len(table))
        binnings, frame, codes = data.cases.binned(rows) if len(rows) < len(table) else data.binned
        report_progress("Learning")
        root = performance.root if performance else None
        learner = bayes.NetworkLearner(frame, constraints, root, spec.seed)
        network = learner.fit(codes[rows])
        halves = _HALVES if codes[rows].size < _LARGE else _HALVES_WHEN_LARGE
        stability = learner.stability(network, codes[rows], halves)

        is_ordered = sum(map(len, constraints.order)) == table.width
        model = NetworkModel(
            bayes.DiagnosticModel(network, directed=is_ordered),
            binnings,
            data.target,
            keys=(*data.units.keys.columns, *(column.name for column in data.left_out["id_like"])),
            reading=data.schema.without(set(data.schema.facts) - set(network.names)).to_dict(),
            verdict=performance.judgement.verdict if performance else None,
            error_codes=data.error_codes,
        )
        model = as_asked(spec, model)
        asked = evaluate_query(spec, model)
        return CaseEvaluation(
            judgement=performance.judgement if performance else None,
            sample_size=SampleSize.of_units(len(table), "case", None),
            metrics=performance.metrics if performance else {},
            baselines={"base_rate": performance.base_rate} if performance else {},
            decision=asked.decision,
            drivers=asked.drivers or (_drivers(network, codes[rows]) if performance else []),
            findings=[*data.findings, *_findings(spec, codes, binnings), *asked.findings],
            tables={"predictions": _predictions(data, performance, model)} if performance else {},
            model=model,
            training_inputs=InputSample.of_table(table[:, 1:] if performance else table),
            query=asked.query,
            performance=performance,
            cases=len(rows),
            halves=halves,
            stability=stability,
            arcs=_arcs(network, stability, constraints),
        )

    def summary(self, evaluation: CaseEvaluation) -> dict[str, Any]:
        binnings = evaluation.model.binnings
        summary = query_summary(evaluation.query) | {
            "cases": evaluation.cases,
            "arcs": evaluation.arcs,
            "bins": {one.name: one.edges for one in binnings if one.edges},
            "residuals": {
                b.name: {"weights": dict(b.terms), "offset": b.offset} for b in binnings if b.terms
            },
        }
        return summary | ({"verdict": evaluation.judgement} if evaluation.judgement else {})

    def report(self, evaluation: CaseEvaluation) -> Page:
        query, performance = evaluation.query, evaluation.performance
        root = query.network.names[0] if performance and performance.root is not None else None
        arcs = arc_section(evaluation.arcs, evaluation.halves, root)
        page = query_page(query, self.spec.input_name, [arcs], evaluation.stability)
        page = with_performance(page, performance, query) if performance else page
        return replace(page, sections=[*page.sections, findings_section(evaluation.findings)])


def _check_readings(evidence: pl.DataFrame, data: CaseData) -> None:
    """Refuse a number that is no plausible reading. Its bin would hide that."""
    for given in evidence:
        name, value = given.name, given.cast(pl.Float64, strict=False)[0]
        past = data.cases.table.select(
            pl.selectors.numeric() & pl.selectors.by_name(name, require_all=False)
        )
        checks = InputChecks.learn(InputSample.of_table(past))
        if value is None or checks is None:
            continue
        low, high = checks.wild[:, 0]
        if value < low or value > high or value in data.error_codes.get(name, ()):
            raise InputError(
                f"--evidence {name}={given[0]} looks like no reading: the past cases have "
                f"{' to '.join(distinct_numbers(checks.bounds[:, 0]))}. Leave it out, or if it is "
                f"true, give {name}=low or {name}=high.",
                option="evidence",
            )


def _arcs(
    network: BayesianNetwork, stability: np.ndarray, constraints: bayes.ArcConstraints
) -> list[dict[str, Any]]:
    arcs = [
        {
            "from": network.names[a],
            "to": network.names[b],
            "stability": stability[a, b] + stability[b, a],
            "same_direction": stability[a, b],
            "required": (a, b) in constraints.required,
        }
        for a, b in network.arcs
    ]
    return sorted(arcs, key=lambda arc: (-arc["stability"], -arc["same_direction"]))


def _findings(
    spec: DiagnoseSpec, codes: np.ndarray, binnings: tuple[bayes.ColumnBinning, ...]
) -> list[Finding]:
    advice = " The effect of --do holds only if they are right." * bool(spec.do)
    advice += " Give --order, --require and --forbid for what you know." * (not spec.order)
    findings = [Finding("not_causal", NOT_CAUSAL + advice)]
    if share := (codes == MISSING).mean():
        names = tuple(binnings[k].name for k in np.flatnonzero((codes == MISSING).any(axis=0)))
        message = (
            f"{percent(share)} of the cells are blank. Their cases still count, on the assumption "
            "that being blank says nothing of the hidden value."
        )
        findings.append(Finding("missing_values", message, names))
    if residuals := tuple(binning.name for binning in binnings if binning.terms):
        message = (
            f"Added {listed(residuals)}: how far a column is from what a few others imply. Each "
            "tells of the fault, and is known wherever those are."
        )
        findings.append(Finding("residuals", message, residuals))
    for binning in (binning for binning in binnings if bayes.OTHER in binning.states):
        message = f"The rarest values of '{binning.name}' share the state '{bayes.OTHER}'."
        findings.append(Finding("rare_labels", message, (binning.name,)))
    return findings


def _drivers(network: BayesianNetwork, codes: np.ndarray) -> list[dict[str, Any]]:
    shares = bayes.uncertainty_coefficients(network, 0, codes)
    return [
        {
            "source": network.names[v],
            "importance": float(shares[v]),
            "description": f"{network.names[v]}: {percent(shares[v])} of the uncertainty",
        }
        for v in np.argsort(-shares, kind="stable")
        if v != 0
    ]


def _predictions(data: CaseData, performance: CasePerformance, model: NetworkModel) -> pl.DataFrame:
    """Held out where a case was judged; by the saved model where its fault is not known."""
    states, classes = model.binnings[0].states, data.cases.classes
    probabilities = np.full((len(classes), len(states)), np.nan)
    probabilities[performance.rows] = performance.probabilities
    if len(unknown := np.flatnonzero(classes == MISSING)):
        codes = bayes.encode_cases(model.binnings, data.cases.table[unknown])
        probabilities[unknown] = bayes.marginal(model.diagnosis.network, codes, 0)
    first = np.nan_to_num(probabilities).argmax(axis=1)
    bad = probabilities[:, list(model.bad_states)]
    columns = {
        "prediction": picked(states, first, ~np.isnan(probabilities[:, 0])),
        "probability": bad.sum(axis=1) if model.bad_states else probabilities.max(axis=1),
        **{f"probability_{state}": probabilities[:, k] for k, state in enumerate(states)},
        "actual": picked(states, classes, classes != MISSING),
    }
    return prepend_keys(key_table(data.units.keys), pl.DataFrame(columns, nan_to_null=True))
