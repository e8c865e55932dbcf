"""Ranking the causes of a case, and choosing what to check next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from runout.bayes._inference import infer, infer_case
from runout.bayes._network import MISSING, BayesianNetwork, Evidence
from runout.data.tags import saved

_FOCUS = 3  # suspects that a check is to tell apart, where no causes are named
_ORDINARY = 0.8  # a state that is commoner than this explains nothing
_NOTHING, _FEWEST_BITS = 1e-9, 1e-5


@dataclass(frozen=True)
class RankedCause:
    variable: str
    state: str
    probability: float
    prior: float


@dataclass(frozen=True)
class NextCheck:
    variable: str
    bits: float  # the expected fall in the summed entropy of the causes
    cost: float | None

    @property
    def bits_per_cost(self) -> float:
        return self.bits / max(1.0 if self.cost is None else self.cost, 1e-12)


@saved("bayes.fault_network")
@dataclass(frozen=True)
class DiagnosticModel:
    """A network, and which of its states are faults.

    Named ``faults`` (columns of beliefs) are ranked by probability. Otherwise each variable among
    ``causes``, or else upstream of the evidence, is ranked by the state whose probability rose
    most.
    """

    network: BayesianNetwork
    faults: tuple[int, ...] = ()
    causes: tuple[int, ...] = ()
    directed: bool = True  # False where the data alone chose the direction of the arcs
    check_costs: dict[str, float] = field(default_factory=dict)  # by variable
    repair_costs: dict[str, float] = field(default_factory=dict)  # by variable=state
    derived: tuple[int, ...] = ()  # computed from others, and so nothing to go and check

    @cached_property
    def prior(self) -> np.ndarray:
        return infer(self.network, self.network.allowed(self.network.codes(None))).values[0]

    @cached_property
    def named(self) -> list[int]:
        """The variables that were named as causes."""
        return sorted({*self.causes, *self.network.owners[list(self.faults)].tolist()})

    def suspicion(self, codes: np.ndarray, beliefs: np.ndarray) -> np.ndarray:
        """Cases x columns of beliefs: the figure to rank by, and -inf for what is no suspect."""
        network, hidden = self.network, codes == MISSING
        columns = np.isin(np.arange(network.offsets[-1]), self.faults)
        if self.faults and not self.causes:
            return np.where(columns & hidden[:, network.owners], np.nan_to_num(beliefs), -np.inf)
        if self.named:
            columns |= np.isin(network.owners, self.causes)
        else:
            columns, hidden = ~columns, self._upstream(hidden)
        rise = np.nan_to_num(beliefs - self.prior) * (self.prior <= _ORDINARY)
        return np.where(columns & hidden[:, network.owners] & (rise > _NOTHING), rise, -np.inf)

    def _upstream(self, hidden: np.ndarray) -> np.ndarray:
        """The hidden ancestors of the evidence, without deterministic ones such as 'A or B'."""
        if not self.directed:
            return hidden
        network = self.network
        is_cause = [table.ndim == 1 or not np.isin(table, (0, 1)).all() for table in network.tables]
        return hidden & is_cause & (~hidden @ network.ancestry.astype(np.float32) > 0)

    def ranking(self, codes: np.ndarray, beliefs: np.ndarray) -> list[int]:
        """For one case, the suspected columns of beliefs, the strongest first."""
        scores = self.suspicion(codes[None], beliefs[None])[0]
        order = [int(k) for k in np.argsort(-scores, kind="stable") if np.isfinite(scores[k])]
        if self.faults and not self.causes:
            return order
        return sorted({self.network.owners[k]: k for k in order[::-1]}.values(), key=order.index)

    def suspects(self, evidence: Evidence | None = None) -> list[RankedCause]:
        """The causes that were not observed, the strongest first."""
        network, codes = self.network, self.network.codes(evidence)
        beliefs, suspects = infer_case(network, codes).values[0], []
        for column in self.ranking(codes, beliefs):
            owner = network.owners[column]
            state = network.states[owner][column - network.offsets[owner]]
            figures = float(beliefs[column]), float(self.prior[column])
            suspects.append(RankedCause(network.names[owner], state, *figures))
        return suspects

    def lifts(self, codes: np.ndarray, causes: np.ndarray) -> np.ndarray:
        """Cases x variables: how many times likelier the case's cause makes each finding, or 0."""
        network = self.network
        distinct, which = np.unique(causes, return_inverse=True)
        given = network.owners != network.owners[distinct, None]
        given[np.arange(len(distinct)), distinct] = True
        lifts = infer(network, given).values / np.maximum(self.prior, 1e-300)
        found = lifts[which[:, None], network.offsets[:-1] + codes.clip(0)]
        return np.nan_to_num(np.where(codes != MISSING, found, 0))

    def with_target(self, variable: int) -> "DiagnosticModel":
        """The same, with every state of one variable as a fault."""
        return replace(self, faults=tuple(np.flatnonzero(self.network.owners == variable).tolist()))

    def next_checks(self, evidence: Evidence | None = None) -> list[NextCheck]:
        """What can still be observed, by information about the causes for its cost."""
        codes = self.network.codes(evidence)
        return self.checks_of(codes, infer_case(self.network, codes).values[0])

    def checks_of(self, codes: np.ndarray, beliefs: np.ndarray) -> list[NextCheck]:
        network, hidden = self.network, codes == MISSING
        suspected = network.owners[self.ranking(codes, beliefs)].tolist()
        focus = self.named or suspected[:_FOCUS]
        costs = {network.variable(name): cost for name, cost in self.check_costs.items()}
        candidates = [v for v in costs or self._observable(hidden, focus) if hidden[v]]
        if not candidates or not hidden[focus].any():
            return []
        # Information is mutual, so one case per state of a cause values every check at once.
        is_open = np.isin(network.owners, focus) & hidden[network.owners] & (beliefs > 0)
        columns = np.flatnonzero(is_open)
        owners, cases = network.owners[columns], np.tile(codes, (len(columns), 1))
        cases[np.arange(len(columns)), owners] = columns - network.offsets[owners]
        after = infer(network, network.allowed(cases)).values
        logs = np.log2(np.maximum(after, 1e-300) / np.maximum(beliefs, 1e-300))
        bits = np.bincount(network.owners, beliefs[columns] @ np.nan_to_num(after * logs))
        checks = [NextCheck(network.names[v], float(bits[v]), costs.get(v)) for v in candidates]
        return sorted((c for c in checks if c.bits > _FEWEST_BITS), key=lambda c: -c.bits_per_cost)

    def _observable(self, hidden: np.ndarray, focus: Sequence[int]) -> list[int]:
        """The variables that can be checked. Those between a cause and its symptoms cannot."""
        others = [v for v in np.flatnonzero(hidden).tolist() if v not in (*focus, *self.derived)]
        inner = self.network.ancestry[~hidden].any(axis=0) & self.directed & (not self.named)
        return [v for v in others if not inner[v]] or others


def evidence_contributions(
    network: BayesianNetwork, codes: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Cases x variables: how far each finding moved the belief in the case's column.

    Findings are added one at a time, in two fixed orders and their reverses, so the parts add up
    to the posterior less the prior.
    """
    parts, rows = np.zeros(codes.shape), np.arange(len(codes))
    prior = infer(network, network.allowed(network.codes(None))).values[0, columns]
    forward = np.random.default_rng(0).permuted(np.tile(np.arange(len(network)), (2, 1)), axis=1)
    for order in (*forward, *forward[:, ::-1]):
        shown, before = np.full(codes.shape, MISSING), prior
        for variable in order[(codes != MISSING).any(axis=0)[order]]:
            shown[:, variable] = codes[:, variable]
            after = infer(network, network.allowed(shown)).values[rows, columns]
            parts[:, variable] += (after - before) / 4
            before = after
    return parts


def fault_columns(network: BayesianNetwork, faults: Mapping[str, object]) -> tuple[int, ...]:
    """The columns of beliefs for ``{variable: state}``."""
    codes = network.codes(faults)
    return tuple((network.offsets[:-1] + codes)[codes != MISSING].tolist())
