"""The order of repairs that gets a machine running at the least expected cost."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from runout.bayes._diagnosis import DiagnosticModel
from runout.bayes._inference import infer, infer_case
from runout.bayes._network import MISSING, Evidence

MOST_EXACT = 12  # faults whose every subset is searched
_Open = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class RepairStep:
    fault: str
    probability: float  # that this fault is present
    cost: float
    inspect_first: bool  # looking costs less than replacing unseen
    running_after: float  # the probability that no fault is left


@dataclass(frozen=True)
class RepairOrder:
    """The best order. All figures assume that at least one of the faults is present."""

    steps: tuple[RepairStep, ...]
    expected_cost: float
    likeliest_first: float  # the expected cost of that order
    cheapest_first: float
    explained: float  # the probability that any of the faults is present
    exact: bool


def repair_order(
    diagnosis: DiagnosticModel, evidence: Evidence | None = None
) -> RepairOrder | None:
    """The order of repairs with the least expected cost.

    Work goes on until no fault is left. The machine is tried, at no cost, after each step.

    Parameters
    ----------
    diagnosis : DiagnosticModel
        A network with repair costs, as ``read_model`` returns it.
    evidence : dict, optional
        The observed state of each variable.

    Returns
    -------
    RepairOrder or None
        The ``steps`` and their ``expected_cost``; None if no fault with a repair cost is possible.
    """
    network, codes = diagnosis.network, diagnosis.network.codes(evidence)
    case = infer_case(network, codes)
    columns = np.array([network.labels.index(label) for label in diagnosis.repair_costs], int)
    columns = columns[(case.values[0, columns] > 0) & _possible_causes(diagnosis, codes)[columns]]
    if not len(columns):
        return None
    present, owners = case.values[0, columns], network.owners[columns]

    def any_left(done: np.ndarray) -> np.ndarray:
        """For each row of faults that were dealt with, the probability that another is present."""
        if not case.exact[0]:
            absent = [1 - (~done * present)[:, owners == v].sum(axis=1) for v in set(owners)]
            return 1 - np.prod(absent, axis=0)
        allowed = np.repeat(network.allowed(codes), len(done), axis=0)
        allowed[:, columns] &= done
        is_void = ~np.logical_or.reduceat(allowed, network.offsets[:-1], axis=1).all(axis=1)
        logs = np.full(len(done), -np.inf)
        if not is_void.all():
            logs[~is_void] = infer(network, allowed[~is_void]).log_evidence
        return np.maximum(-np.expm1(logs - case.log_evidence[0]), 0)

    labels = [network.labels[column] for column in columns]
    repair = np.array([diagnosis.repair_costs[label] for label in labels])
    look = np.array([diagnosis.check_costs.get(network.names[v], np.inf) for v in owners])
    job = _RepairProblem(any_left, present, repair, look)
    explained = float(any_left(np.zeros((1, len(columns)), bool))[0])
    order = job.best_order() if len(columns) <= MOST_EXACT else job.greedy_order()
    left, costs = job.follow(order)
    steps = tuple(
        RepairStep(
            labels[k],
            float(min(present[k] / explained, 1)),
            float(repair[k]),
            bool(costs[place] < left[place] * repair[k]),
            float(1 - left[place + 1] / explained),
        )
        for place, k in enumerate(order)
    )
    rivals = (np.argsort(key, kind="stable").tolist() for key in (-present, repair))
    best, likeliest, cheapest = (
        float(job.follow(o)[1].sum() / explained) for o in (order, *rivals)
    )
    is_exact = bool(case.exact[0]) and len(columns) <= MOST_EXACT
    return RepairOrder(steps, best, likeliest, cheapest, explained, is_exact)


def _possible_causes(diagnosis: DiagnosticModel, codes: np.ndarray) -> np.ndarray:
    """Per column of beliefs: whether it can have caused an unusual observation."""
    network = diagnosis.network
    usual = [diagnosis.prior[network.columns(v)].argmax() for v in range(len(network))]
    unusual = (codes != MISSING) & (codes != usual)
    upstream = unusual | network.ancestry[unusual].any(axis=0)
    return upstream[network.owners] | (not diagnosis.directed or not unusual.any())


@dataclass(frozen=True)
class _RepairProblem:
    any_left: _Open
    present: np.ndarray
    repair: np.ndarray
    look: np.ndarray

    def step_costs(self, left: np.ndarray) -> np.ndarray:
        """Situations x faults: replace unseen, or look and replace only if it is faulty."""
        reached = np.maximum(left[:, None], 1e-300)
        return np.minimum(
            left[:, None] * self.repair, reached * self.look + self.present * self.repair
        )

    def follow(self, order: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """The probability that work is left before and after each step, and each step's cost."""
        left = self.any_left(np.argsort(order) < np.arange(len(order) + 1)[:, None])
        return left, self.step_costs(left)[np.arange(len(order)), list(order)]

    def best_order(self) -> list[int]:
        """Dynamic programming over the sets of faults that were dealt with."""
        count = len(self.present)
        bits = 1 << np.arange(count)
        done = np.arange(2**count)[:, None] & bits > 0
        costs = np.where(done, np.inf, self.step_costs(self.any_left(done)))
        to_go = np.zeros(2**count)
        for subset in range(2**count - 2, -1, -1):
            costs[subset] += to_go[subset | bits]
            to_go[subset] = costs[subset].min()
        order: list[int] = []
        for _ in range(count):
            order.append(int(costs[bits[order].sum()].argmin()))
        return order

    def greedy_order(self) -> list[int]:
        """By probability for cost, which is the best order where there is a single fault."""
        ratio = self.present / np.maximum(np.minimum(self.repair, self.look), 1e-300)
        return np.argsort(-ratio, kind="stable").tolist()
