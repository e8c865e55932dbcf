"""What the user asks of a network, and all that it answers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from runout import bayes
from runout.bayes import MISSING, BayesianNetwork, ColumnBinning, DiagnosticModel
from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.questions.diagnose._scorers import CaseModel
from runout.questions.diagnose.spec import DiagnoseSpec, amounts

_MOST_FINDINGS_WEIGHED = 60


def states_of(
    pairs: tuple[str, ...], network: BayesianNetwork, codings: tuple[ColumnBinning, ...] = ()
) -> dict[str, str]:
    """``NAME=STATE`` as the network spells both. A number names the bin that it falls in."""
    states: dict[str, str] = {}
    for pair in pairs:
        name, state = _named_state(pair, network, codings)
        if states.setdefault(name, state) != state:
            raise InputError(f"'{name}' is given as '{states[name]}' and as '{state}'. Keep one.")
    return states


def _parted(pair: str, network: BayesianNetwork) -> tuple[int, str]:
    """A name or a state may itself hold an equals sign."""
    whole = (name for name in network.names if pair.startswith(f"{name}="))
    name = max(whole, key=len, default=pair.partition("=")[0])
    return network.variable(name.strip()), pair[len(name) + 1 :].strip()


def _named_state(
    pair: str, network: BayesianNetwork, codings: tuple[ColumnBinning, ...]
) -> tuple[str, str]:
    variable, text = _parted(pair, network)
    code = codings[variable].code(text) if codings else None
    code = network.state(variable, text) if code is None else code
    return network.names[variable], network.states[variable][code]


def _residuals(
    pairs: tuple[str, ...], network: BayesianNetwork, codings: tuple[ColumnBinning, ...]
) -> dict[str, str]:
    """The residuals that follow from the numbers among the evidence."""
    parts = (_parted(pair, network) for pair in pairs)
    case = pl.DataFrame({network.names[variable]: [text] for variable, text in parts})
    found = ((one, one.codes(one.column(case))[0]) for one in codings if one.terms and pairs)
    return {one.name: one.states[code] for one, (code,) in found if code != MISSING}


def as_asked(spec: DiagnoseSpec, model: CaseModel) -> CaseModel:
    """The model with the causes and costs of the options, which override those of its file."""
    diagnosis, network = model.diagnosis, model.diagnosis.network

    def column(pair: str) -> int:
        return network.labels.index("=".join(_named_state(pair, network, model.codings)))

    if spec.causes:
        faults = tuple(column(pair) for pair in spec.causes if "=" in pair)
        causes = tuple(network.variable(name) for name in spec.causes if "=" not in name)
        diagnosis = replace(diagnosis, faults=faults, causes=causes)
    elif model.target is not None:
        states = np.flatnonzero(network.owners == model.target)
        diagnosis = replace(diagnosis, faults=tuple(states.tolist()))
    checks = {network.names[network.variable(n)]: x for n, x in amounts(spec.check_costs).items()}
    repairs = {
        network.labels[column(name) if "=" in name else _fault(name, model.target, diagnosis)]: cost
        for name, cost in amounts(spec.repair_costs).items()
    }
    if repairs and not diagnosis.named:
        diagnosis = replace(diagnosis, faults=tuple(map(network.labels.index, repairs)))
    checks, repairs = diagnosis.check_costs | checks, diagnosis.repair_costs | repairs
    derived = tuple(place for place, coding in enumerate(model.codings) if coding.terms)
    diagnosis = replace(diagnosis, check_costs=checks, repair_costs=repairs, derived=derived)
    positive = None
    if model.target is not None and spec.positive:
        if network.sizes[model.target] != 2:
            raise InputError(f"--positive is for two classes, and '{spec.target}' has more.")
        positive = network.state(model.target, spec.positive)
    elif model.target is not None and network.sizes[model.target] == 2:
        positive = int(diagnosis.prior[network.columns(model.target)].argmin())
    return replace(model, diagnosis=diagnosis, positive=positive)


def _fault(name: str, target: int | None, diagnosis: DiagnosticModel) -> int:
    """A bare name is a state of the target, or a variable whose bad state is plain."""
    network = diagnosis.network
    if target is not None and name not in network.names:
        return int(network.offsets[target] + network.state(target, name))
    variable = network.variable(name)
    named = [column for column in diagnosis.faults if network.owners[column] == variable]
    if len(named) == 1:
        return named[0]
    if network.sizes[variable] != 2:
        raise InputError(
            f"Say which of {listed(network.states[variable])} is the fault of '{name}': write "
            f"--repair-costs {name}=STATE=X."
        )
    return int(network.offsets[variable] + diagnosis.prior[network.columns(variable)].argmin())


@dataclass(frozen=True)
class Query:
    """One case. ``diagnosis`` is the network after ``do``, and ``untouched`` the one before."""

    diagnosis: DiagnosticModel
    untouched: BayesianNetwork
    evidence: dict[str, str]
    do: dict[str, str]

    @classmethod
    def of(cls, spec: DiagnoseSpec, model: CaseModel) -> "Query":
        diagnosis, network = model.diagnosis, model.diagnosis.network
        evidence, do = (
            states_of(pairs, network, model.codings) for pairs in (spec.evidence, spec.do)
        )
        evidence = _residuals(spec.evidence, network, model.codings) | evidence
        if both := sorted(evidence.keys() & do.keys()):
            raise InputError(f"{listed(both)} is given to --evidence and to --do. Keep one.")
        # With the outcome known, the question is what led to it.
        if model.target is not None and network.names[model.target] in evidence and not spec.causes:
            diagnosis = replace(diagnosis, faults=())
        return cls(replace(diagnosis, network=network.intervened(do)), network, evidence, do)

    @property
    def network(self) -> BayesianNetwork:
        return self.diagnosis.network

    @property
    def known(self) -> dict[str, str]:
        return self.evidence | self.do

    @cached_property
    def beliefs(self) -> bayes.Beliefs:
        return bayes.infer_case(self.network, self.network.codes(self.known))

    @cached_property
    def suspects(self) -> list[bayes.RankedCause]:
        return self.diagnosis.suspects(self.known)

    @cached_property
    def checks(self) -> list[bayes.NextCheck]:
        return self.diagnosis.next_checks(self.known)

    @cached_property
    def explanation(self) -> tuple[dict[str, str], float | None]:
        return bayes.most_probable_explanation(self.network, self.known)

    @cached_property
    def repairs(self) -> bayes.RepairOrder | None:
        return bayes.repair_order(self.diagnosis, self.known)

    @cached_property
    def before_setting(self) -> np.ndarray:
        """The beliefs with nothing set by hand."""
        return bayes.infer(
            self.untouched, self.untouched.allowed(self.untouched.codes(self.evidence))
        ).values[0]

    @cached_property
    def if_seen(self) -> np.ndarray:
        """The beliefs had the settings merely been observed; NaN if that cannot happen."""
        return bayes.infer(
            self.untouched, self.untouched.allowed(self.untouched.codes(self.known))
        ).values[0]

    @cached_property
    def steps(self) -> list[tuple[str, float]]:
        """How far each finding moved the belief in the leading suspect, the strongest first."""
        if not self.suspects or not 0 < len(self.evidence) <= _MOST_FINDINGS_WEIGHED:
            return []
        network, leading = self.network, self.suspects[0]
        column = network.labels.index(f"{leading.variable}={leading.state}")
        codes = network.codes(self.evidence)
        parts = bayes.evidence_contributions(network, codes[None], np.array([column]))[0]
        steps = [(network.names[v], float(parts[v])) for v in np.flatnonzero(codes != MISSING)]
        return sorted(steps, key=lambda step: -abs(step[1]))

    @property
    def findings(self) -> list[Finding]:
        findings = []
        if not self.beliefs.exact[0]:
            message = (
                "The network is too large for exact inference, so the beliefs are approximated by "
                "loopy belief propagation. They can be well off where causes share many symptoms."
            )
            findings.append(Finding("approximate", message))
        if self.repairs and self.evidence and self.repairs.explained < 0.5:
            message = "Probably none of the faults that have a repair cost is present."
            findings.append(Finding("unexplained", message))
        return findings

    def summary(self) -> dict[str, Any]:
        states, probability = self.explanation
        summary = {
            "posteriors": self.network.named(self.beliefs.values[0]),
            "evidence": self.evidence,
            "do": self.do,
            "exact": self.beliefs.exact[0],
            "evidence_probability": np.exp(self.beliefs.log_evidence[0]),
            "causes": self.suspects,
            "most_probable_explanation": {"states": states, "probability": probability},
            "checks": self.checks,
        }
        if self.do:
            summary["posteriors_if_observed"] = self.network.named(self.if_seen)
        return summary

    def decision(self) -> dict[str, Any]:
        next_check = self.checks[0].variable if self.checks else None
        return {"next_check": next_check, "repair_order": self.repairs}

    def drivers(self) -> list[dict[str, Any]]:
        return [
            {
                "source": name,
                "effect": effect,
                "description": f"{name}={self.evidence[name]}: {100 * effect:+.1f} points",
            }
            for name, effect in self.steps
        ]
