"""Learning the arcs of a network by hill climbing, restarted around one variable at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import lgamma, log2

import numpy as np

from runout.bayes._network import topological_order
from runout.data.errors import InputError
from runout.data.kernels import kernel

MOST_PARENTS = 4
_RESTARTS, _QUICK_RESTARTS = 3.0, 0.5  # per variable
_MOST_CELLS, _TOO_LARGE = 100_000, -1e15  # of a table, and the score of a larger one
_LEAST_GAIN = 1e-6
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
    """The parents of each variable, from complete cases, by the BDeu score.

    With ``augment`` the required arcs are the frame, a variable gains one more parent at most, and
    the score is the AIC. A ``quick`` search has fewer restarts.
    """
    count = codes.shape[1]
    required, banned = (
        _as_matrix(own, count) for own in (knowledge.required, sorted(knowledge.ruled_out))
    )
    is_constant = np.ptp(codes, axis=0) == 0
    banned |= np.eye(count, dtype=bool) | is_constant | is_constant[:, None]
    free = ~banned & ~required
    most = max(required.sum(axis=0).max(), 2 if augment else MOST_PARENTS)
    climber = HillClimber(codes, most, by_aic=augment)
    arcs, scores = climber.climb(required, free)
    rng = np.random.default_rng([seed, int(codes.sum())])
    restarts = 0 if augment else round(count * (_QUICK_RESTARTS if quick else _RESTARTS))
    for _ in range(restarts + 1 if restarts else 0):
        # Some arcs are banned for one climb, so that it cannot return the way it came.
        dropped = _arcs_around(arcs & free, rng)
        detour, _ = climber.climb(arcs & ~dropped, free & ~dropped)
        rival, rival_scores = climber.climb(detour, free)
        if (rival_scores - scores).sum() > -_LEAST_GAIN:
            arcs = rival
        # This also leaves to chance the direction of any arc that the data cannot orient.
        draws = rng.random(5 * arcs.sum() + rng.integers(2))
        _reverse_covered(arcs, np.argwhere(arcs & free & free.T).copy(), draws)
        arcs, scores = climber.climb(arcs, free)
    return tuple(tuple(np.flatnonzero(own).tolist()) for own in arcs.T)


def _as_matrix(arcs: Sequence[Arc], count: int) -> np.ndarray:
    """Parents x children."""
    matrix = np.zeros((count, count), bool)
    matrix[tuple(np.array(arcs, int).reshape(-1, 2).T)] = True
    return matrix


def _arcs_around(arcs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The arcs into a variable and its neighbours. Crowded ones, often wrong, are preferred."""
    crowding = (arcs.sum(axis=0) ** 2 + arcs.sum(axis=1)) + 1e-9
    chosen = rng.choice(len(arcs), p=crowding / crowding.sum())
    near = (arcs[chosen] | arcs[:, chosen]) & (rng.random(len(arcs)) < 0.5)
    near[chosen] = True
    return arcs & near


class HillClimber:
    """Adds, removes or reverses the best arc until none helps. No family is scored twice."""

    def __init__(self, codes: np.ndarray, most_parents: int, *, by_aic: bool) -> None:
        seen = [np.unique(column, return_inverse=True)[1] for column in codes.T]
        self._columns = np.array(seen, np.uint32)
        self._sizes = self._columns.max(axis=1).astype(np.int64) + 1
        self._most_parents, self._by_aic = int(most_parents), by_aic
        self._known: dict[tuple[int, bytes], np.ndarray] = {}

    def climb(self, start: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The arcs at the top, and each variable's score. Only ``free`` arcs come and go."""
        arcs = start.copy()
        scores = np.column_stack([self._scores(arcs, child) for child in range(len(arcs))])
        while changed := [child for child in _take_best_step(arcs, free, scores) if child >= 0]:
            for child in changed:
                scores[:, child] = self._scores(arcs, child)
        return arcs, scores.diagonal()

    def _scores(self, arcs: np.ndarray, child: int) -> np.ndarray:
        key = child, arcs[:, child].tobytes()
        if key not in self._known:
            parents = arcs[:, child].copy()
            self._known[key] = _neighbour_scores(
                self._columns, self._sizes, child, parents, self._most_parents, self._by_aic
            )
        return self._known[key]


@kernel
def _neighbour_scores(
    columns: np.ndarray, sizes: np.ndarray, child: int, parents: np.ndarray, most: int, by_aic: bool
) -> np.ndarray:
    """The child's score with each variable added to its parents or removed; at its own place, with
    the parents as they are."""
    scores = np.full(len(sizes), _TOO_LARGE)
    cells, size = _cells(columns, sizes, child, parents, child)
    for other in range(len(sizes)):
        if other == child or parents[other]:
            fewer, smaller = _cells(columns, sizes, child, parents, other)
            if smaller <= _MOST_CELLS:
                scores[other] = _score(fewer, fewer, 0, smaller, sizes[child], by_aic)
        elif parents.sum() < most and size * sizes[other] <= _MOST_CELLS:
            larger = size * sizes[other]
            scores[other] = _score(cells, columns[other], size, larger, sizes[child], by_aic)
    return scores


@kernel
def _cells(
    columns: np.ndarray, sizes: np.ndarray, child: int, parents: np.ndarray, without: int
) -> tuple[np.ndarray, int]:
    """Each case's cell in the table of a family, and the number of cells."""
    cells, size = columns[child].copy(), sizes[child]
    for parent in range(len(sizes)):
        if parents[parent] and parent != without and size <= _MOST_CELLS:
            for case in range(len(cells)):
                cells[case] += np.uint32(size) * columns[parent, case]
            size *= sizes[parent]
    return cells, size


@kernel
def _score(
    cells: np.ndarray, added: np.ndarray, stride: int, size: int, states: int, by_aic: bool
) -> float:
    """Of the table that counts ``cells + stride * added``: the AIC in bits, or BDeu with a prior
    of one case."""
    counts = np.zeros(size, np.int32)
    for case in range(len(cells)):
        counts[cells[case] + np.uint32(stride) * added[case]] += 1
    score = -(size - size / states) if by_aic else 0.0
    of_cell, of_row = lgamma(1 / size), lgamma(states / size)
    for start in range(0, size, states):
        total = 0
        for count in counts[start : start + states]:
            if count:
                total += count
                score += count * log2(count) if by_aic else lgamma(count + 1 / size) - of_cell
        if total:
            score -= total * log2(total) if by_aic else lgamma(total + states / size) - of_row
    return score


@kernel
def _take_best_step(arcs: np.ndarray, free: np.ndarray, scores: np.ndarray) -> tuple[int, int]:
    """Change one arc without closing a cycle. Returns the variables with new parents, or -1."""
    count, reaches = len(arcs), arcs.copy()
    for via in range(count):
        for start in range(count):
            if reaches[start, via]:
                for end in range(count):
                    reaches[start, end] |= reaches[via, end]
    best, parent, child, reverses = 0.0, -1, -1, False
    for start in range(count):
        for end in range(count):
            if not free[start, end]:
                continue
            gain = scores[start, end] - scores[end, end]
            if gain > best + _LEAST_GAIN and not reaches[end, start]:
                best, parent, child, reverses = gain, start, end, False
            if arcs[start, end] and free[end, start]:
                gain += scores[end, start] - scores[start, start]
                if gain > best + _LEAST_GAIN and not (arcs[start] & reaches[:, end]).any():
                    best, parent, child, reverses = gain, start, end, True
    if child >= 0:
        arcs[parent, child], arcs[child, parent] = not arcs[parent, child], reverses
    return child, parent if reverses else -1


@kernel
def _reverse_covered(arcs: np.ndarray, links: np.ndarray, draws: np.ndarray) -> None:
    """Reverse, at random, arcs whose ends share all other parents (Chickering 1995)."""
    for draw in draws[: len(draws) if len(links) else 0]:
        first, second = links[int(draw * len(links))]
        differing = 0
        for parent in range(len(arcs)):
            differing += arcs[parent, first] != arcs[parent, second]
        if differing == 1:
            arcs[first, second], arcs[second, first] = arcs[second, first], arcs[first, second]
