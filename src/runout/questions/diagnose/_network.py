"""What the options ask of a network, and diagnosis with one that was given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from runout import bayes
from runout.bayes import MISSING, BayesianNetwork, CaseQuery, ColumnBinning, DiagnosticModel
from runout.data.content import Page, Section
from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.pipeline.question import DataT, Evaluation, Question
from runout.questions.diagnose._page_network import query_page
from runout.questions.diagnose.model import NetworkModel
from runout.questions.diagnose.spec import DiagnoseSpec, amounts
from runout.schema.target import bad_classes, taken_as_bad
from runout.validation.cross_validation import OutOfFold


class FromGivenModel(Question[DiagnoseSpec, DataT]):
    """The input is a model, so nothing is learned or validated."""

    def __init__(self, spec: DiagnoseSpec, given: DataT) -> None:
        super().__init__(spec)
        self.given = given

    def prepare(self) -> DataT:
        return self.given


@dataclass(frozen=True, kw_only=True)
class NetworkEvaluation(Evaluation):
    advice = ("next_check", "repair_order")

    query: CaseQuery


class FromNetwork(FromGivenModel[DiagnosticModel]):
    def evaluate(self, data: DiagnosticModel, held_out: OutOfFold) -> NetworkEvaluation:
        spec, network = self.spec, data.network
        binnings = tuple(map(ColumnBinning, network.names, network.states))
        target = network.variable(spec.target) if spec.target else None
        model = as_asked(spec, NetworkModel(data, binnings, target, keys=spec.id))
        return evaluate_query(spec, model)

    def summary(self, evaluation: NetworkEvaluation) -> dict[str, Any]:
        return query_summary(evaluation.query)

    def report(self, evaluation: NetworkEvaluation) -> Page:
        cautions = Section("Cautions", evaluation.findings, "answer")
        return query_page(evaluation.query, self.spec.input_name, [cautions])


def evaluate_query(spec: DiagnoseSpec, model: NetworkModel) -> NetworkEvaluation:
    """What the model advises for the case that the options describe."""
    query = query_of(spec, model)
    findings = []
    if model.target is not None and model.bad_states and not spec.positive:
        own = model.binnings[model.target]
        findings.append(taken_as_bad(own.name, own.states, [own.states[model.bad_states[0]]]))
    if not query.beliefs.exact[0]:
        message = (
            "The network is too large for exact inference, so the beliefs are approximated by "
            "loopy belief propagation. They can be well off where causes share many symptoms."
        )
        findings.append(Finding("approximate", message))
    if query.repairs and query.evidence and query.repairs.explained < 0.5:
        message = "Probably none of the faults that have a repair cost is present."
        findings.append(Finding("unexplained", message))
    drivers = [
        {
            "source": name,
            "effect": effect,
            "description": f"{name}={query.evidence[name]}: {100 * effect:+.1f} points",
        }
        for name, effect in query.contributions
    ]
    next_check = query.checks[0].variable if query.checks else None
    decision = {"next_check": next_check, "repair_order": query.repairs}
    return NetworkEvaluation(
        decision=decision, drivers=drivers, findings=findings, model=model, query=query
    )


def query_summary(query: CaseQuery) -> dict[str, Any]:
    states, probability = query.explanation
    summary = {
        "posteriors": query.network.named(query.beliefs.values[0]),
        "evidence": query.evidence,
        "do": query.do,
        "exact": query.beliefs.exact[0],
        "evidence_probability": np.exp(query.beliefs.log_evidence[0]),
        "causes": query.suspects,
        "most_probable_explanation": {"states": states, "probability": probability},
        "checks": query.checks,
    }
    if query.do:
        summary["posteriors_if_observed"] = query.network.named(query.if_seen)
    return summary


def states_of(
    pairs: tuple[str, ...], network: BayesianNetwork, binnings: tuple[ColumnBinning, ...] = ()
) -> dict[str, str]:
    """``NAME=STATE`` as the network spells both. A number names the bin that it falls in."""
    states: dict[str, str] = {}
    for pair in pairs:
        name, state = _named_state(pair, network, binnings)
        if states.setdefault(name, state) != state:
            raise InputError(f"'{name}' is given as '{states[name]}' and as '{state}'. Keep one.")
    return states


def _parted(pair: str, network: BayesianNetwork) -> tuple[int, str]:
    """A name or a state may itself hold an equals sign."""
    whole = (name for name in network.names if pair.startswith(f"{name}="))
    name = max(whole, key=len, default=pair.partition("=")[0])
    return network.variable(name.strip()), pair[len(name) + 1 :].strip()


def _named_state(
    pair: str, network: BayesianNetwork, binnings: tuple[ColumnBinning, ...]
) -> tuple[str, str]:
    variable, text = _parted(pair, network)
    code = binnings[variable].code(text) if binnings else None
    code = network.state(variable, text) if code is None else code
    return network.names[variable], network.states[variable][code]


def written_evidence(pairs: tuple[str, ...], network: BayesianNetwork) -> pl.DataFrame:
    """The evidence as one row of text."""
    parts = (_parted(pair, network) for pair in pairs)
    return pl.DataFrame({network.names[variable]: [text] for variable, text in parts})


def _residuals(
    pairs: tuple[str, ...], network: BayesianNetwork, binnings: tuple[ColumnBinning, ...]
) -> dict[str, str]:
    """The residuals that follow from the numbers among the evidence."""
    case = written_evidence(pairs, network)
    found = ((one, one.codes(one.column(case))[0]) for one in binnings if one.terms and pairs)
    return {one.name: one.states[code] for one, (code,) in found if code != MISSING}


def as_asked(spec: DiagnoseSpec, model: NetworkModel) -> NetworkModel:
    """The model with the causes and costs of the options, which override those of its file."""
    diagnosis, network = model.diagnosis, model.diagnosis.network

    def column(pair: str) -> int:
        return network.labels.index("=".join(_named_state(pair, network, model.binnings)))

    if spec.causes:
        faults = tuple(column(pair) for pair in spec.causes if "=" in pair)
        causes = tuple(network.variable(name) for name in spec.causes if "=" not in name)
        diagnosis = replace(diagnosis, faults=faults, causes=causes)
    elif model.target is not None:
        diagnosis = diagnosis.with_target(model.target)
    checks = {network.names[network.variable(n)]: x for n, x in amounts(spec.check_costs).items()}
    repairs = {
        network.labels[column(name) if "=" in name else _fault(name, model.target, diagnosis)]: cost
        for name, cost in amounts(spec.repair_costs).items()
    }
    if repairs and not diagnosis.named:
        diagnosis = replace(diagnosis, faults=tuple(map(network.labels.index, repairs)))
    checks, repairs = diagnosis.check_costs | checks, diagnosis.repair_costs | repairs
    derived = tuple(place for place, binning in enumerate(model.binnings) if binning.terms)
    diagnosis = replace(diagnosis, check_costs=checks, repair_costs=repairs, derived=derived)
    if model.target is not None and (spec.positive or network.sizes[model.target] == 2):
        model = replace(model, bad_states=_bad_states(diagnosis, model.target, spec.positive))
    return replace(model, diagnosis=diagnosis)


def _bad_states(
    diagnosis: DiagnosticModel, variable: int, positive: Sequence[str] = ()
) -> tuple[int, ...]:
    network = diagnosis.network
    states, prior = network.states[variable], diagnosis.prior[network.columns(variable)]
    bad = bad_classes(network.names[variable], dict(zip(states, prior, strict=True)), positive)
    return tuple(map(states.index, bad))


def _fault(name: str, target: int | None, diagnosis: DiagnosticModel) -> int:
    """A bare name is a state of the target, or a variable whose bad state is plain."""
    network = diagnosis.network
    if target is not None and name not in network.names:
        try:
            return int(network.offsets[target] + network.state(target, name))
        except InputError as error:
            raise InputError(str(error), option="repair_costs") from None
    variable = network.variable(name)
    named = [column for column in diagnosis.faults if network.owners[column] == variable]
    if len(named) == 1:
        return named[0]
    if network.sizes[variable] != 2 or not (bad := _bad_states(diagnosis, variable)):
        raise InputError(
            f"Say which of {listed(network.states[variable])} is the fault of '{name}': write "
            f"--repair-costs {name}=STATE=X."
        )
    return int(network.offsets[variable] + bad[0])


def query_of(spec: DiagnoseSpec, model: NetworkModel) -> bayes.CaseQuery:
    """The case that --evidence and --do describe."""
    diagnosis, network = model.diagnosis, model.diagnosis.network
    evidence, do = (states_of(pairs, network, model.binnings) for pairs in (spec.evidence, spec.do))
    evidence = _residuals(spec.evidence, network, model.binnings) | evidence
    if both := sorted(evidence.keys() & do.keys()):
        raise InputError(f"{listed(both)} is given to --evidence and to --do. Keep one.")
    # With the outcome known, the question is what led to it.
    if model.target is not None and network.names[model.target] in evidence and not spec.causes:
        diagnosis = replace(diagnosis, faults=())
    return bayes.CaseQuery(diagnosis, evidence, do)
