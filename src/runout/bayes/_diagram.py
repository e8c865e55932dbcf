"""Influence diagrams: the policy of least expected cost, and the value of information."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from runout.bayes._elimination import plan_elimination
from runout.bayes._inference import infer_case
from runout.bayes._network import (
    MISSING,
    BayesianNetwork,
    Evidence,
    parent_indices,
    reshape_table,
    topological_order,
)
from runout.data.errors import InputError

MOST_SITUATIONS = 2_000_000  # of one decision, times its options
_TIE = 1e-11  # as a share of the range of the costs


@dataclass(frozen=True)
class CostNode:
    name: str
    parents: tuple[int, ...]
    table: np.ndarray  # an axis per parent


@dataclass(frozen=True)
class InfluenceDiagram:
    """A network with decisions and costs. A decision's parents are all that is known by then."""

    network: BayesianNetwork
    decisions: tuple[int, ...]  # in the order in which they are made
    costs: tuple[CostNode, ...]
    tests: tuple[tuple[int, int, float], ...] = ()  # the decision to test, its result and its price


@dataclass
class DiagramDefinition:
    """The parts of a diagram by name. Decisions come in the order of their arcs, else as listed."""

    chance: dict[str, tuple[Sequence[str], Sequence[str], object]] = field(default_factory=dict)
    decisions: dict[str, tuple[Sequence[str], Sequence[str]]] = field(default_factory=dict)
    costs: dict[str, tuple[Sequence[str], object]] = field(default_factory=dict)

    def diagram(self) -> InfluenceDiagram:
        """Check the parts, and let each decision remember what was known and decided before."""
        if not self.decisions or not self.costs:
            raise InputError("An influence diagram needs at least one decision and one cost.")
        names = [*self.chance, *self.decisions]
        parts = [*(part[:2] for part in self.chance.values()), *self.decisions.values()]
        sizes, given = [len(states) for states, _ in parts], [own for _, own in parts]
        parents = [parent_indices(own, names, name) for name, own in zip(names, given, strict=True)]
        topological_order(names, parents)
        order = list(
            dict.fromkeys(_temporal_order(range(len(self.chance), len(names)), parents, set()))
        )
        decisions = tuple(variable for variable in order if variable >= len(self.chance))
        variables, known = self.chance | dict.fromkeys(self.decisions, ((), (), None)), []
        for decision in decisions:
            known += [variable for variable in parents[decision] if variable not in known]
            shape = [sizes[variable] for variable in (*known, decision)]
            if math.prod(shape) > MOST_SITUATIONS:
                raise InputError(
                    f"'{names[decision]}' would need a rule for more than {MOST_SITUATIONS:,} "
                    "situations. Let it know fewer variables, or ones with fewer states."
                )
            options, even = self.decisions[names[decision]][0], np.ones(shape) / (shape[-1] or 1)
            variables[names[decision]] = (options, [names[v] for v in known], even)
            known.append(decision)
        costs = []
        for name, (depends_on, table) in self.costs.items():
            places = parent_indices(depends_on, names, name)
            costs.append(
                CostNode(name, places, reshape_table(name, table, tuple(sizes[v] for v in places)))
            )
        return InfluenceDiagram(BayesianNetwork.of(variables), decisions, tuple(costs))


def _temporal_order(
    wanted: Sequence[int], parents: list[tuple[int, ...]], seen: set[int]
) -> Iterator[int]:
    for variable in wanted:
        if variable not in seen:
            seen.add(variable)
            yield from _temporal_order(sorted(parents[variable]), parents, seen)
            yield variable


@dataclass(frozen=True)
class DecisionRule:
    """What to choose in one situation, and how often that situation arises."""

    decision: str
    when: dict[str, str]
    choose: str
    probability: float


@dataclass(frozen=True)
class Strategy:
    network: BayesianNetwork  # with each decision's table set to its rule
    expected_cost: float
    rules: tuple[DecisionRule, ...]


def best_strategy(diagram: InfluenceDiagram, evidence: Evidence | None = None) -> Strategy:
    """The policy of least expected cost, by backward induction.

    Parameters
    ----------
    diagram : InfluenceDiagram
    evidence : dict, optional
        By variable, the states that are known before the first decision.

    Returns
    -------
    Strategy
        Its ``expected_cost``, and ``rules`` that say what to choose in each situation.
    """
    codes = _checked(diagram, evidence)
    network, cost = _solved(diagram, codes)
    reach = _counts(network, codes)
    rules = [rule for d in diagram.decisions for rule in _rules(network, d, reach[d])]
    return Strategy(network, cost, tuple(rules))


def _checked(diagram: InfluenceDiagram, evidence: Evidence | None) -> np.ndarray:
    network, decisions = diagram.network, list(diagram.decisions)
    codes = network.codes(evidence)
    for variable in np.flatnonzero(codes != MISSING):
        if variable in decisions or network.ancestry[variable, decisions].any():
            raise InputError(
                f"'{network.names[variable]}' is a decision or follows from one, so it cannot be "
                "known beforehand. Leave it out, and read its case in the policy."
            )
    infer_case(network, codes)
    return codes


def _counts(network: BayesianNetwork, codes: np.ndarray) -> list[np.ndarray]:
    if not (tape := plan_elimination(network)):
        raise InputError("The diagram is too tangled to solve. Give its variables fewer parents.")
    return tape.counts(network.allowed(codes))


def _solved(
    diagram: InfluenceDiagram, codes: np.ndarray, fixed: Sequence[int] = ()
) -> tuple[BayesianNetwork, float]:
    network = diagram.network
    scale = sum(np.ptp(cost.table) for cost in diagram.costs)
    for decision in reversed([d for d in diagram.decisions if d not in fixed]):
        costs = _costs_by_cell(network, diagram.costs, codes, decision)
        reach = _counts(network, codes)[decision]
        is_best = costs <= costs.min(axis=-1, keepdims=True) + _TIE * scale * reach
        rule = np.eye(network.sizes[decision])[is_best.argmax(axis=-1)]
        network = _with_table(network, decision, rule)
    total = _costs_by_cell(network, diagram.costs, codes, 0).sum()
    return network, float(total + sum(cost.table.min() for cost in diagram.costs))


def _costs_by_cell(
    network: BayesianNetwork, costs: Sequence[CostNode], codes: np.ndarray, variable: int
) -> np.ndarray:
    """The expected cost, above its least, that falls on each cell of a variable's table.

    A cost is made the probability of an extra variable, which is then observed (Cooper 1988).
    """
    total = np.zeros(network.tables[variable].shape)
    for cost in costs:
        share = (cost.table - cost.table.min()) / (np.ptp(cost.table) or 1)
        extended = BayesianNetwork(
            (*network.names, cost.name),
            (*network.states, ("paid", "not paid")),
            (*network.parents, cost.parents),
            (*network.tables, np.stack([share, 1 - share], axis=-1)),
        )
        if paid := _counts(extended, np.r_[codes, MISSING])[-1][..., 0].sum():
            total += np.ptp(cost.table) * paid * _counts(extended, np.r_[codes, 0])[variable]
    return total


def _with_table(network: BayesianNetwork, variable: int, table: np.ndarray) -> BayesianNetwork:
    tables = (*network.tables[:variable], table, *network.tables[variable + 1 :])
    return replace(network, tables=tables)


def _rules(network: BayesianNetwork, decision: int, reach: np.ndarray) -> Iterator[DecisionRule]:
    """The situations that can arise, without the variables that make no difference."""
    parents = list(network.parents[decision])
    for axis in range(len(parents)):
        merged = reach.sum(axis=axis, keepdims=True)
        reach = merged if ((merged > 0).sum(axis=-1) <= 1).all() else reach
    for *situation, option in np.argwhere(reach > 0):
        when = {
            network.names[parent]: network.states[parent][state]
            for parent, state, size in zip(parents, situation, reach.shape, strict=False)
            if size > 1
        }
        probability = float(reach[(*situation, option)])
        yield DecisionRule(
            network.names[decision], when, network.states[decision][option], probability
        )


def fixed_choice_costs(
    diagram: InfluenceDiagram, evidence: Evidence | None = None
) -> dict[str, float]:
    """The expected cost of always taking one option of the last decision, with no tests."""
    codes, last = _checked(diagram, evidence), diagram.decisions[-1]
    untested = {decision: 0 for decision, _, _ in diagram.tests}
    return {
        option: _cost_when(diagram, codes, untested | {last: choice})
        for choice, option in enumerate(diagram.network.states[last])
    }


def _cost_when(diagram: InfluenceDiagram, codes: np.ndarray, choices: dict[int, int]) -> float:
    network = diagram.network
    for decision, choice in choices.items():
        table = np.zeros(network.tables[decision].shape)
        table[..., choice] = 1
        network = _with_table(network, decision, table)
    return _solved(replace(diagram, network=network), codes, list(choices))[1]


@dataclass(frozen=True)
class InformationValue:
    """By how much knowing a variable lowers the expected cost, before its price."""

    name: str
    kind: str  # "test", "observed", or "perfect knowledge" of what cannot be seen
    value: float
    price: float | None = None


def values_of_information(
    diagram: InfluenceDiagram, evidence: Evidence | None = None
) -> list[InformationValue]:
    """The value of each test and observation, and of perfect knowledge in place of all tests.

    Parameters
    ----------
    diagram, evidence
        As for ``best_strategy``.

    Returns
    -------
    list of InformationValue
        Each has a ``name``, a ``kind``, and a ``value`` before its ``price``.
    """
    codes, network, decisions = _checked(diagram, evidence), diagram.network, diagram.decisions
    best, worths = _solved(diagram, codes)[1], []
    for decision, result, price in diagram.tests:
        without, always = (_cost_when(diagram, codes, {decision: choice}) for choice in (0, 1))
        worths.append(
            InformationValue(network.names[result], "test", without - always + price, price)
        )
    untested = {decision: 0 for decision, _, _ in diagram.tests}
    unaided = _cost_when(diagram, codes, untested)
    settled = {*decisions, *(result for _, result, _ in diagram.tests)}
    for variable in (v for v in range(len(network)) if codes[v] == MISSING and v not in settled):
        if variable in network.parents[decisions[-1]]:
            cost = _solved(_with_information(diagram, variable, knows=False), codes)[1]
            worths.append(InformationValue(network.names[variable], "observed", cost - best))
        elif not network.ancestry[variable, list(decisions)].any():
            cost = _cost_when(_with_information(diagram, variable, knows=True), codes, untested)
            worths.append(
                InformationValue(network.names[variable], "perfect knowledge", unaided - cost)
            )
    return [replace(worth, value=max(round(worth.value, 9), 0.0)) for worth in worths]


def _with_information(diagram: InfluenceDiagram, variable: int, *, knows: bool) -> InfluenceDiagram:
    network = diagram.network
    parents, tables = list(network.parents), list(network.tables)
    for decision in diagram.decisions:
        others = tuple(parent for parent in parents[decision] if parent != variable)
        parents[decision] = (*others, variable) if knows else others
        shape = [network.sizes[v] for v in (*parents[decision], decision)]
        tables[decision] = np.ones(shape) / shape[-1]
    return replace(diagram, network=replace(network, parents=tuple(parents), tables=tuple(tables)))
