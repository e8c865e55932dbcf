"""Exact inference on many cases at once.

Variables are summed out by products of two factors at a time, each with the cases as its last
axis. Running those steps backwards gives the derivative of the evidence's probability with respect
to every input, and so all posteriors in one pass (Darwiche 2003).
"""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from runout.bayes._network import BayesianNetwork

MOST_CELLS = 30_000_000  # of all factors of one case
Scope = tuple[int, ...]
_CASES = 51  # the last label that einsum has


@dataclass(frozen=True)
class _EliminationStep:
    left: int
    right: int
    union: Scope
    summed: int | None  # the variable that this product eliminates


@dataclass(frozen=True)
class EliminationPlan:
    """The products to compute. Factors are the tables, the evidence, then each step's product."""

    network: BayesianNetwork
    known: frozenset[int]  # observed in every case, and so looked up and not summed over
    scopes: list[Scope]
    steps: list[_EliminationStep]
    cells: int

    def beliefs(self, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Posteriors, and the log probability of each case's evidence."""
        factors, scales, logs = self._forward(allowed)
        slopes = self._backward(factors, scales, tables=False)
        beliefs, count = allowed.T.astype(float), len(self.network)
        for variable in set(range(count)) - self.known:
            beliefs[self.network.columns(variable)] *= slopes[count + variable]
        return np.where(np.isfinite(logs), beliefs, np.nan).T, logs

    def counts(self, allowed: np.ndarray) -> list[np.ndarray]:
        """How often each cell of each table is expected to have occurred. Nothing is ``known``."""
        factors, scales, _ = self._forward(allowed)
        slopes = self._backward(factors, scales, tables=True)
        return [table * slopes[i] for i, table in enumerate(self.network.tables)]

    def likeliest(self, allowed: np.ndarray) -> tuple[np.ndarray, float]:
        """For one case, the most probable state of all variables, and its log probability."""
        factors, logs = self._inputs(allowed[None])
        choices = []
        for step in self.steps:
            product = self._contract(factors, step.left, step.right, step.union)[..., 0]
            if step.summed is not None:
                axis = step.union.index(step.summed)
                choices.append((step, product.argmax(axis)))
                product = product.max(axis)
            logs += np.log(product.max())
            factors.append((product / product.max())[..., None])
        network = self.network
        codes = np.array([allowed[network.columns(i)].argmax() for i in range(len(network))])
        for step, best in reversed(choices):
            codes[step.summed] = best[tuple(codes[v] for v in step.union if v != step.summed)]
        return codes, float(logs[0])

    def _inputs(self, allowed: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        network, logs = self.network, np.zeros(len(allowed))
        weights = np.ascontiguousarray(allowed.T, dtype=float)
        evidence = [weights[network.columns(i)] for i in range(len(network))]
        codes = {variable: evidence[variable].argmax(axis=0) for variable in self.known}
        factors = []
        for variable, table in enumerate(network.tables):
            family = (*network.parents[variable], variable)
            axes = [axis for axis, member in enumerate(family) if member in codes]
            moved = np.moveaxis(table, axes, range(-len(axes), 0))
            factors.append(moved[(..., *([codes[family[axis]] for axis in axes] or [None]))])
            if len(axes) == len(family):
                with np.errstate(divide="ignore"):
                    logs += np.log(factors[-1])
        return [*factors, *evidence], logs

    def _forward(
        self, allowed: np.ndarray
    ) -> tuple[list[np.ndarray], list[np.ndarray], np.ndarray]:
        factors, logs = self._inputs(allowed)
        scales = []
        for step in self.steps:
            product = self._contract(factors, step.left, step.right, self.scopes[len(factors)])
            # Scaled at every step, since hundreds of findings would underflow.
            total = product.reshape(-1, product.shape[-1]).sum(axis=0)
            scales.append(np.where(total > 0, total, 1.0))
            logs += np.where(total > 0, np.log(scales[-1]), -np.inf)
            product /= scales[-1]
            factors.append(product)
        return factors, scales, logs

    def _backward(
        self, factors: list[np.ndarray], scales: list[np.ndarray], *, tables: bool
    ) -> dict[int, np.ndarray]:
        count = len(self.network)
        slopes: dict[int, np.ndarray] = {}
        for number, step in reversed(list(enumerate(self.steps))):
            made = 2 * count + number
            factors[made] = slopes.pop(made, 1.0) / scales[number]
            for own, other in ((step.left, step.right), (step.right, step.left)):
                if own >= count or tables:
                    slopes[own] = self._slope(factors, made, other, own)
        return slopes

    def _slope(self, factors: list[np.ndarray], made: int, other: int, own: int) -> np.ndarray:
        is_table = own < len(self.network)
        return self._contract(factors, made, other, self.scopes[own], per_case=not is_table)

    def _contract(
        self, factors: list[np.ndarray], left: int, right: int, out: Scope, per_case: bool = True
    ) -> np.ndarray:
        label = {v: k for k, v in enumerate({*self.scopes[left], *self.scopes[right]})}
        first, second = ([*(label[v] for v in self.scopes[k]), _CASES] for k in (left, right))
        kept = [label[v] for v in out] + [_CASES] * per_case
        return np.einsum(factors[left], first, factors[right], second, kept)


def plan_elimination(
    network: BayesianNetwork, known: Collection[int] = ()
) -> EliminationPlan | None:
    """The plan that sums out all but the known variables; None if it would be too large."""
    count, sizes = len(network), network.sizes
    families = [(*network.parents[i], i) for i in range(count)] + [(i,) for i in range(count)]
    scopes = [tuple(v for v in family if v not in known) for family in families]
    holders: dict[int, set[int]] = {v: set() for v in range(count) if v not in known}
    for factor, scope in enumerate(scopes):
        for variable in scope:
            holders[variable].add(factor)
    if (order := _elimination_order(scopes, holders, sizes)) is None:
        return None

    def size(factor: int) -> tuple[int, int]:
        return math.prod(sizes[v] for v in scopes[factor]), factor

    steps, cells = [], sum(size(factor)[0] for factor in range(count) if scopes[factor])
    for variable in order:
        left, *others = bucket = sorted(holders[variable], key=size)
        for right in others:
            union = tuple(dict.fromkeys((*scopes[left], *scopes[right])))
            summed = variable if right == others[-1] else None
            steps.append(_EliminationStep(left, right, union, summed))
            cells += math.prod(sizes[v] for v in union)
            left = len(scopes)
            scopes.append(tuple(v for v in union if v != summed))
        for member in scopes[left]:
            holders[member] = holders[member].difference(bucket) | {left}
    return (
        EliminationPlan(network, frozenset(known), scopes, steps, cells)
        if cells <= MOST_CELLS
        else None
    )


def _elimination_order(
    scopes: list[Scope], holders: dict[int, set[int]], sizes: list[int]
) -> list[int] | None:
    """A greedy order by weighted min-fill; None if a factor would be too large."""
    near = {v: {u for factor in own for u in scopes[factor]} - {v} for v, own in holders.items()}

    def cost(variable: int) -> tuple[float, int]:
        around = near[variable]
        if len(around) > 30 or (cells := math.prod(sizes[v] for v in around)) > MOST_CELLS:
            return math.inf, 0
        return sum(sizes[u] * sizes[v] for u in around for v in around - near[u] if u < v), cells

    costs, order = {variable: cost(variable) for variable in near}, []
    while costs:
        order.append(best := min(costs, key=costs.__getitem__))
        if costs.pop(best)[0] == math.inf:
            return None
        for neighbour in near[best]:
            near[neighbour] = (near[neighbour] | near[best]) - {neighbour, best}
        costs |= {neighbour: cost(neighbour) for neighbour in near[best]}
    return order
