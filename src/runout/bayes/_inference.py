"""Posteriors and explanations: exact where that fits in memory, and marked where it is not."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from runout.bayes._elimination import EliminationPlan, plan_elimination
from runout.bayes._loopy import loopy_beliefs
from runout.bayes._network import MISSING, BayesianNetwork, Evidence
from runout.data.errors import InputError, listed
from runout.data.parallel import parallel_map, slices

CELLS_AT_ONCE = 2_000_000
_CELLS_PER_PLAN = 10_000  # summed in the time that planning takes for one variable


@dataclass(frozen=True)
class Beliefs:
    """A row per case. An impossible case has NaN throughout."""

    values: np.ndarray  # cases x the states of all variables
    log_evidence: np.ndarray  # NaN where approximated
    exact: np.ndarray

    @property
    def impossible(self) -> np.ndarray:
        return np.isnan(self.values[:, 0])


def infer(network: BayesianNetwork, allowed: np.ndarray) -> Beliefs:
    """The posteriors of every case. ``allowed`` marks the states that its evidence permits."""
    count = len(allowed)
    values, logs, exact = np.empty(allowed.shape), np.full(count, np.nan), np.zeros(count, bool)
    for rows, tape in _groups(network, _observed(network, allowed)):
        parts = [rows[part] for part in slices(len(rows), CELLS_AT_ONCE // (tape.cells + 1) + 1)]
        outcomes = parallel_map(tape.beliefs, [allowed[part] for part in parts])
        for part, outcome in zip(parts, outcomes, strict=True):
            values[part], logs[part] = outcome
        exact[rows] = True
    rest, widest = np.flatnonzero(~exact), max(table.size for table in network.tables)
    parts = [rest[part] for part in slices(len(rest), min(CELLS_AT_ONCE // widest + 1, 1000))]
    approximated = parallel_map(partial(loopy_beliefs, network), [allowed[part] for part in parts])
    for part, beliefs in zip(parts, approximated, strict=True):
        values[part] = beliefs
    return Beliefs(values, logs, exact)


def _observed(network: BayesianNetwork, allowed: np.ndarray) -> np.ndarray:
    return np.add.reduceat(allowed, network.offsets[:-1], axis=1, dtype=np.int32) == 1


def _groups(
    network: BayesianNetwork, observed: np.ndarray
) -> list[tuple[np.ndarray, EliminationPlan]]:
    """One plan for all cases, unless one for each pattern of missing values is less work."""
    every = np.arange(len(observed))
    shared = plan_elimination(network, set(np.flatnonzero(observed.all(axis=0)).tolist()))
    overhead = _CELLS_PER_PLAN * len(network)
    if shared and shared.cells * 10 < overhead:
        return [(every, shared)]
    patterns, group, sizes = np.unique(observed, axis=0, return_inverse=True, return_counts=True)
    if shared and (len(patterns) == 1 or shared.cells * len(every) < overhead * len(patterns)):
        return [(every, shared)]
    members = np.split(group.ravel().argsort(kind="stable"), sizes.cumsum()[:-1])
    tapes = (
        plan_elimination(network, set(np.flatnonzero(pattern).tolist())) or shared
        for pattern in patterns
    )
    return [(rows, tape) for rows, tape in zip(members, tapes, strict=True) if tape]


def marginal(network: BayesianNetwork, codes: np.ndarray, variable: int) -> np.ndarray:
    """Cases x states of one variable, from all the others. Memory does not grow with the rest."""
    codes = np.where(np.arange(len(network)) == variable, MISSING, codes)
    beliefs = np.empty((len(codes), network.sizes[variable]))
    for part in slices(len(codes), CELLS_AT_ONCE // network.offsets[-1] + 1):
        beliefs[part] = infer(network, network.allowed(codes[part])).values[
            :, network.columns(variable)
        ]
    return beliefs


def infer_case(network: BayesianNetwork, codes: np.ndarray) -> Beliefs:
    """As ``infer`` for one case, but impossible evidence is refused by name."""
    beliefs = infer(network, network.allowed(codes))
    if beliefs.impossible[0]:
        names = conflicting_evidence(network, codes)
        how = "cannot occur together" if len(names) > 1 else "cannot occur"
        raise InputError(
            f"The evidence is impossible: {listed(names)} {how} in this network. Check the "
            "observations, or replace the zeros in its tables with small probabilities."
        )
    return beliefs


def conflicting_evidence(network: BayesianNetwork, codes: np.ndarray) -> list[str]:
    """A minimal set of an impossible case's observations that cannot occur together."""
    codes = codes.copy()
    for variable in np.flatnonzero(codes != MISSING):
        code, codes[variable] = codes[variable], MISSING
        if not infer(network, network.allowed(codes)).impossible[0]:
            codes[variable] = code
    return [network.labels[network.offsets[v] + codes[v]] for v in np.flatnonzero(codes != MISSING)]


def posteriors(
    network: BayesianNetwork, evidence: Evidence | None = None, *, do: Evidence | None = None
) -> dict[str, dict[str, float]]:
    """The probability of every state of every variable, given the evidence.

    Parameters
    ----------
    network : BayesianNetwork
    evidence, do : dict, optional
        By variable, the states that were observed, and those that are set by intervention.

    Returns
    -------
    dict
        Probabilities by variable and then by state.

    Examples
    --------
    >>> leak = (["yes", "no"], [], [0.1, 0.9])  # states, parents, table
    >>> drip = (["yes", "no"], ["leak"], [[0.9, 0.1], [0.1, 0.9]])
    >>> network = BayesianNetwork.of({"leak": leak, "drip": drip})
    >>> round(posteriors(network, {"drip": "yes"})["leak"]["yes"], 2)
    0.5
    """
    changed = network.intervened(do)
    return network.named(infer_case(changed, network.codes(evidence)).values[0])


def most_probable_explanation(
    network: BayesianNetwork, evidence: Evidence | None = None
) -> tuple[dict[str, str], float | None]:
    """The most probable joint state of the variables that were not observed.

    Parameters
    ----------
    network : BayesianNetwork
    evidence : dict, optional
        The observed state of each variable.

    Returns
    -------
    states : dict
    probability : float or None
        None if the network is too large; each variable then takes its own most probable state.
    """
    codes = network.codes(evidence)
    beliefs, probability = infer_case(network, codes), None
    if tape := plan_elimination(network, set(np.flatnonzero(codes != MISSING).tolist())):
        best, log = tape.likeliest(network.allowed(codes)[0])
        probability = float(np.exp(log - beliefs.log_evidence[0]))
    else:
        best = np.array([beliefs.values[0, network.columns(i)].argmax() for i in range(len(codes))])
    hidden = np.flatnonzero(codes == MISSING)
    return {network.names[v]: network.states[v][best[v]] for v in hidden}, probability
