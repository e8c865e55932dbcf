"""All that a network says of one case."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from runout.bayes._diagnosis import DiagnosticModel, NextCheck, RankedCause, evidence_contributions
from runout.bayes._inference import Beliefs, infer, infer_case, most_probable_explanation
from runout.bayes._network import MISSING, BayesianNetwork
from runout.bayes._repair import RepairOrder, repair_order

_MOST_FINDINGS_WEIGHED = 60
_RAISED = 0.1  # the rise in probability from which a root counts as a cause


@dataclass(frozen=True)
class CaseQuery:
    """``evidence`` was observed and ``do`` is set by hand. ``original`` has nothing set."""

    original: DiagnosticModel
    evidence: dict[str, str]
    do: dict[str, str]

    @cached_property
    def diagnosis(self) -> DiagnosticModel:
        return replace(self.original, network=self.original.network.intervened(self.do))

    @property
    def network(self) -> BayesianNetwork:
        return self.diagnosis.network

    @property
    def known(self) -> dict[str, str]:
        return self.evidence | self.do

    @cached_property
    def beliefs(self) -> Beliefs:
        return infer_case(self.network, self.network.codes(self.known))

    @cached_property
    def suspects(self) -> list[RankedCause]:
        return self.diagnosis.suspects(self.known)

    @cached_property
    def checks(self) -> list[NextCheck]:
        return self.diagnosis.next_checks(self.known)

    @cached_property
    def explanation(self) -> tuple[dict[str, str], float | None]:
        return most_probable_explanation(self.network, self.known)

    @cached_property
    def repairs(self) -> RepairOrder | None:
        return repair_order(self.diagnosis, self.known)

    @cached_property
    def before_setting(self) -> np.ndarray:
        """The beliefs with nothing set by hand."""
        return self._observing(self.evidence)

    @cached_property
    def if_seen(self) -> np.ndarray:
        """The beliefs had the settings merely been observed; NaN if that cannot happen."""
        return self._observing(self.known)

    def _observing(self, states: dict[str, str]) -> np.ndarray:
        network = self.original.network
        return infer(network, network.allowed(network.codes(states))).values[0]

    @cached_property
    def contributions(self) -> list[tuple[str, float]]:
        """How far each finding moved the belief in the leading suspect, the strongest first."""
        if not self.suspects or not 0 < len(self.evidence) <= _MOST_FINDINGS_WEIGHED:
            return []
        network, leading = self.network, self.suspects[0]
        column = network.labels.index(f"{leading.variable}={leading.state}")
        codes = network.codes(self.evidence)
        parts = evidence_contributions(network, codes[None], np.array([column]))[0]
        steps = [(network.names[v], float(parts[v])) for v in np.flatnonzero(codes != MISSING)]
        return sorted(steps, key=lambda step: -abs(step[1]))

    @property
    def root_cause(self) -> RankedCause | None:
        """Where the leading suspect may only pass a fault on, the raised root above it."""
        if self.diagnosis.named or not self.diagnosis.directed:
            return None
        network, first = self.network, self.network.variable(self.suspects[0].variable)
        for one in self.suspects[1:]:
            variable = network.variable(one.variable)
            is_root = network.ancestry[first, variable] and not network.parents[variable]
            if is_root and one.probability - one.prior > _RAISED:
                return one
        return None

    def most_raised(self, change: np.ndarray) -> list[int]:
        """For each variable that is not known, the column that rose most; the largest first."""
        network, change = self.network, np.nan_to_num(change)
        hidden = [v for v, name in enumerate(network.names) if name not in self.known]
        columns = [network.offsets[v] + change[network.columns(v)].argmax() for v in hidden]
        return sorted((k for k in columns if change[k] > 1e-9), key=lambda k: -change[k])
