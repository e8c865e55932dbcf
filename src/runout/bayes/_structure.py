"""Learning the arcs of a network with pyAgrum: MIIC proposes, and hill climbing corrects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from runout.bayes._network import topological_order
from runout.data.errors import InputError
from runout.data.examples import sample_rows
from runout.data.extras import require

MOST_PARENTS = 4
_RESTARTS, _QUICK_RESTARTS = 4, 1
_QUICK_ROWS = 1500  # for MIIC, which costs as much as a dozen climbs and only gives them a start
_MOST_STATES_FOR_MIIC = 170  # with more it takes minutes, and hill climbing starts from no arcs
Arc = tuple[int, int]
Parents = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class ArcConstraints:
    """Prior knowledge of the arcs, by the indices of the variables."""

    required: tuple[Arc, ...] = ()
    forbidden: tuple[Arc, ...] = ()
    order: tuple[tuple[int, ...], ...] = ()  # stages; no arc points to an earlier one

    @property
    def ruled_out(self) -> set[Arc]:
        stage = {v: k for k, members in enumerate(self.order) for v in members}
        return {*self.forbidden, *((a, b) for a in stage for b in stage if stage[a] > stage[b])}

    def check(self, names: Sequence[str]) -> None:
        for start, end in self.ruled_out.intersection(self.required):
            raise InputError(
                f"The arc {names[start]} -> {names[end]} is required, but it is also forbidden "
                "or runs against the order. Drop one."
            )
        topological_order(names, parents_of(self.required, len(names)))

    def from_root(self, root: int, children: Sequence[int], count: int) -> "ArcConstraints":
        """Also require arcs from ``root`` to ``children``, as far as what is known allows."""
        above, parents = {root}, parents_of(self.required, count)
        for _ in range(count):
            above |= {parent for variable in above for parent in parents[variable]}
        wanted = {(root, child) for child in children if child not in above} - self.ruled_out
        return replace(self, required=tuple(sorted(wanted.union(self.required))))


def parents_of(arcs: Sequence[Arc], count: int) -> Parents:
    return tuple(tuple(sorted({a for a, b in arcs if b == child})) for child in range(count))


def search_structure(
    codes: np.ndarray,
    knowledge: ArcConstraints,
    seed: int,
    *,
    augment: bool = False,
    quick: bool = False,
) -> Parents:
    """The parents of each variable, from complete cases.

    With ``augment`` the required arcs are the frame, and a variable gains one more parent at most.
    A ``quick`` search finds the same links nearly as often, at a quarter of the cost.
    """
    gum = require("pyagrum", "bayes", "Learning a network")
    count = codes.shape[1]
    # A column with a single value is independent of all, and pyAgrum takes none.
    kept = np.flatnonzero(np.ptp(codes, axis=0) > 0).tolist()
    if len(kept) < 2:
        return parents_of(knowledge.required, count)
    node = {variable: place for place, variable in enumerate(kept)}
    required, forbidden = (
        [(node[a], node[b]) for a, b in sorted(arcs) if a in node and b in node]
        for arcs in (knowledge.required, knowledge.ruled_out)
    )
    most = max(map(len, parents_of(required, len(kept))))
    limit = max(most, 2 if augment else MOST_PARENTS)
    proposed: set[Arc] = set()
    if not augment and (codes.max(axis=0) + 1).sum() <= _MOST_STATES_FOR_MIIC:
        some = codes[sample_rows(np.arange(len(codes)), _QUICK_ROWS, seed)] if quick else codes
        proposed = _proposal(gum, some[:, kept], limit)
    learner = _learner(gum, codes[:, kept], limit)
    for arc in required:
        learner.addMandatoryArc(*arc)
    for arc in forbidden:
        learner.addForbiddenArc(*arc)
    learner.useGreedyHillClimbing()
    (learner.useScoreAIC if augment else learner.useScoreBDeu)()

    def climbed(start: set[Arc]) -> tuple[float, set[Arc]]:
        learner.setInitialDAG(_initial_graph(gum, start, required, forbidden, len(kept)))
        arcs, names = learner.learnDAG().arcs(), learner.names()
        families = zip(names, parents_of(sorted(arcs), len(kept)), strict=True)
        return sum(learner.score(name, [names[k] for k in own]) for name, own in families), arcs

    (score, arcs), fixed = climbed(proposed), {*required, *((b, a) for a, b in forbidden)}
    rng = np.random.default_rng([seed, int(codes.sum())])
    for _ in range(0 if augment else _QUICK_RESTARTS if quick else _RESTARTS):
        rival_score, rival = climbed(_perturb_arcs(arcs, rng))
        score, arcs = (rival_score, rival) if rival_score > score else (score, arcs)
        # This also leaves to chance the direction of any arc that the data cannot orient.
        arcs = _equivalent(arcs, fixed, len(kept), rng)
    return parents_of([*((kept[a], kept[b]) for a, b in arcs), *knowledge.required], count)


def _learner(gum: Any, codes: np.ndarray, most_parents: int) -> Any:
    with TemporaryDirectory() as folder:
        file = Path(folder) / "cases.csv"
        pl.DataFrame(codes, orient="row").write_csv(file)
        learner = gum.BNLearner(str(file))
    learner.setNumberOfThreads(1)  # more cost several times the work that they save
    learner.setMaxIndegree(most_parents)
    return learner


def _proposal(gum: Any, codes: np.ndarray, most_parents: int) -> set[Arc]:
    """MIIC's arcs, without the engineer's constraints, some pairs of which make it fail."""
    varied = np.flatnonzero(np.ptp(codes, axis=0) > 0).tolist()
    if len(varied) < 2:
        return set()
    learner = _learner(gum, codes[:, varied], most_parents)
    learner.useMIIC()
    return {(varied[start], varied[end]) for start, end in learner.learnDAG().arcs()}


def _perturb_arcs(arcs: set[Arc], rng: np.random.Generator) -> set[Arc]:
    """The arcs without those into a few variables with many parents, to leave a local optimum."""
    crowding = np.bincount([end for _, end in arcs], minlength=1) ** 3
    chosen = np.argsort(rng.exponential(size=len(crowding)) / (crowding + 1e-9))[:3]
    return {(start, end) for start, end in arcs if end not in chosen}


def _equivalent(arcs: set[Arc], fixed: set[Arc], count: int, rng: np.random.Generator) -> set[Arc]:
    """Reverse, at random, arcs whose ends share all other parents (Chickering 1995)."""
    parents = [set(own) for own in parents_of(sorted(arcs), count)]
    links = [list(arc) for arc in sorted(arcs - fixed)]
    for place in rng.integers(0, len(links) or 1, 20 * len(links) + rng.integers(2) * bool(links)):
        start, end = links[place]
        if parents[end] - {start} == parents[start]:
            parents[end].remove(start)
            parents[start].add(end)
            links[place].reverse()
    return {(start, end) for end, own in enumerate(parents) for start in own}


def _initial_graph(
    gum: Any, proposed: set[Arc], required: list[Arc], banned: list[Arc], count: int
) -> Any:
    """The proposed arcs, turned round or left out where they break a constraint."""
    graph = gum.DAG()
    graph.addNodes(count)
    for start, end in required:
        graph.addArc(start, end)
    turned = {(end, start) for start, end in proposed.intersection(banned)}
    for start, end in sorted((proposed | turned).difference(banned)):
        if len(graph.parents(end)) < MOST_PARENTS and not graph.hasDirectedPath(end, start):
            graph.addArc(start, end)
    return graph
