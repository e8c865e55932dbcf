"""Which rows depend on each other: as the roles say, and as the data shows."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import bdtrc, chdtrc

from runout.data.codes import group_codes
from runout.data.errors import InputError
from runout.data.examples import sample_rows
from runout.data.findings import Finding
from runout.schema.duplicates import connected_groups
from runout.schema.relations import Relations, near_duplicates
from runout.validation.hidden_groups import input_clusters, mixed_lines, places_in_blocks
from runout.validation.resemblance import (
    FEWEST_GROUPS,
    MATERIAL,
    correlation_length,
    group_means,
    resemblance,
    resemblance_along,
    residuals,
)
from runout.validation.splits import forward_folds

_MOST_ROWS = 20_000
_MOST_SORT_KEYS = 4
_MOST_SORTED_PARTS = 3
_MOST_LEVELS = 12
_COMPLETE = 0.9  # of a design's runs; a few may be lost


@dataclass(frozen=True)
class Dependence:
    """What ties rows together. The arrays have an entry per row."""

    groups: np.ndarray  # equal for repeats of one unit, and for the units of one lot
    group_name: str | None = None
    time: np.ndarray | None = None  # seconds for dates
    time_name: str | None = None
    delay: float = 0.0  # from a row's time until its outcome is known
    order: np.ndarray | None = None  # without a time: places in an order whose neighbours are alike
    order_name: str | None = None
    reach: float = 0.0  # how far along that order they are alike, as a share of all rows
    lines: np.ndarray | None = None  # equal for the rows of one line, where several share the order
    findings: tuple[Finding, ...] = ()  # of what was given no role

    @property
    def timeless(self) -> "Dependence":
        return replace(self, time=None, time_name=None)

    @property
    def places(self) -> np.ndarray | None:
        """In the time or the order, line after line, so that neighbours are those most alike."""
        if self.time is not None or self.order is None:
            return self.time
        return self.order if self.lines is None else self.order + self.lines * len(self.order)


def find_dependence(
    given: Dependence, relations: Relations, rows: np.ndarray, outcome: np.ndarray
) -> Dependence:
    """Add to ``given`` the groups, time or order in which ``rows`` resemble each other.

    ``outcome`` has a row for each of ``rows``, as ``outcome_columns`` gives it.
    """
    sample = sample_rows(np.arange(len(rows)), _MOST_ROWS)
    search = _DependenceSearch(given, rows[sample], outcome[sample], relations.ranks(rows[sample]))
    if search.inputs.shape[1]:
        search.find_groups(relations)
        if len(sample) == len(rows):
            search.find_near_duplicates()
        if given.time is None and not search.find_time(relations):
            search.find_order(relations)
        found = search.found
        if len(sample) == len(rows) and found.places is None and found.group_name is None:
            search.find_clusters()
    return search.found


@dataclass
class _DependenceSearch:
    """Each candidate is tested on the means of the groups that are known so far."""

    found: Dependence
    rows: np.ndarray
    outcome: np.ndarray
    inputs: np.ndarray

    def _codes(self, groups: np.ndarray) -> np.ndarray:
        return np.unique(groups[self.rows], return_inverse=True)[1]

    def _means(self, *values: np.ndarray) -> list[np.ndarray]:
        codes = self._codes(self.found.groups)
        return [group_means(each.reshape(len(codes), -1), codes) for each in values]

    def _note(self, units: str, **changes: object) -> None:
        message = (
            f"{units} are alike in both outcome and inputs, so random folds would flatter the "
            "model. Validation keeps them together."
        )
        findings = (*self.found.findings, Finding("dependent_rows", message))
        self.found = replace(self.found, findings=findings, **changes)  # type: ignore[arg-type]

    def _merged(self, codes: np.ndarray) -> np.ndarray | None:
        """The groups with these as well, if enough are left to hold any out."""
        groups = connected_groups(len(codes), [self.found.groups, codes])
        sizes = np.bincount(self._codes(groups))
        return groups if len(sizes) >= FEWEST_GROUPS and sizes.max() <= sizes.sum() / 2 else None

    def find_groups(self, relations: Relations) -> None:
        counted = ((each.gather(self.rows).n_unique(), each) for each in relations.labels())
        shared = [pair for pair in counted if FEWEST_GROUPS <= pair[0] < len(self.rows)]
        for _, labels in sorted(shared, key=lambda pair: -pair[0]):  # wafers before their lots
            codes = group_codes(labels)
            if self._is_an_input(codes) or (groups := self._merged(codes)) is None:
                continue
            outcome, inputs, merged = self._means(self.outcome, self.inputs, groups[self.rows])
            if resemblance(outcome, inputs, merged[:, 0].round()):
                self._note(f"Units of one '{labels.name}'", groups=groups, group_name=labels.name)

    def _is_an_input(self, labels: np.ndarray) -> bool:
        """Whether the labels only repeat a few large categories of an input, such as products."""
        codes = self._codes(labels)
        same = self.inputs[:, np.ptp(self.inputs, axis=0) == codes.max()]
        is_large = codes.max() < min(_MOST_LEVELS, len(codes) / 30)
        return is_large and any(
            np.allclose(np.bincount(codes, c)[codes] / np.bincount(codes)[codes], c) for c in same.T
        )

    def find_near_duplicates(self) -> None:
        """They count if their outcomes agree more often than those of the next nearest rows."""
        codes, (own, twin, other) = near_duplicates(self.inputs)
        near, far = (np.abs(self.outcome[own] - self.outcome[k]).sum(axis=1) for k in (twin, other))
        known = self._codes(self.found.groups)
        is_new = known[own] != known[twin]
        closer, farther = np.sum(is_new & (near < far)), np.sum(is_new & (near > far))
        if closer and bdtrc(closer - 1, closer + farther, 0.5) < 0.001:
            every = np.arange(len(self.found.groups))
            every[self.rows] = self.rows[codes]
            if (groups := self._merged(every)) is not None:
                name = self.found.group_name or "set of near-duplicates"
                self._note("Near-duplicate units", groups=groups, group_name=name)

    def find_clusters(self) -> None:
        if (codes := input_clusters(self.outcome, self.inputs)) is not None:
            every = np.arange(len(self.found.groups)) + len(codes)
            every[self.rows] = codes
            if (groups := self._merged(every)) is not None:
                name = "cluster of inputs"
                self._note(f"Units of one {name}, as of a lot,", groups=groups, group_name=name)

    def find_time(self, relations: Relations) -> bool:
        for column in relations.times:
            time = column.to_numpy()
            dated = np.nan_to_num(time[self.rows], nan=np.nanmin(time))
            outcome, inputs, when = self._means(self.outcome, self.inputs, dated)
            if resemblance_along(outcome, inputs, when[:, 0]):
                with suppress(InputError):  # the column cannot carry a split after all
                    forward_folds(self.rows, time, self.found.groups)
                    self._note(f"Units close in '{column.name}'", time=time, time_name=column.name)
                    return True
        return False

    def find_order(self, relations: Relations) -> None:
        best, strongest = None, MATERIAL
        # A model is meant to learn from the factors of a design, so they flatter no model.
        others = self.inputs[:, ~_design_factors(self.inputs)]
        if not others.shape[1]:
            return
        for name, places in relations.orders(len(self.found.groups)):
            own = places[self.rows]
            order = np.argsort(own, kind="stable")
            if _is_sorted_by_outcome(self.outcome[order]):
                continue
            terms = _sort_terms(self.inputs[order])
            left = residuals(self.outcome, terms[order.argsort()])
            outcome, inputs, where = self._means(left, others, own)
            if (share := resemblance_along(outcome, inputs, where[:, 0])) > strongest:
                best, strongest = (name, places, correlation_length(left[order])), share
            elif best is None and not terms.size:  # the factors of a design take turns too
                share, length = _resemblance_in_turns(outcome, inputs, where[:, 0])
                if share > strongest:
                    best, strongest = (name, places, length * len(own) / len(where)), share
        if best:
            name, places, length = best
            order = np.argsort(places[self.rows], kind="stable")
            lines = None
            if blocks := places_in_blocks(self.outcome[order], self.inputs[order]):
                after = places[self.rows[order]].searchsorted(places).clip(max=len(order) - 1)
                places, length = blocks[0][after], length * blocks[1]
                name = f"{name}, in each of {blocks[1]} blocks"
            elif (turn := mixed_lines(self.outcome[order], self.inputs[order])) is not None:
                lines = np.zeros(len(places))
                lines[self.rows[order]] = turn
            units = "Neighbouring rows" if name.startswith("rows") else f"Neighbours by {name}"
            reach = length / len(self.rows)
            self._note(units, order=places, order_name=name, reach=reach, lines=lines)


def _resemblance_in_turns(
    outcome: np.ndarray, inputs: np.ndarray, places: np.ndarray
) -> tuple[float, float]:
    """The resemblance and correlation length where lines share a file, each with its own drift."""
    order = np.argsort(places, kind="stable")
    outcome, inputs = outcome[order], inputs[order]
    if (turn := mixed_lines(outcome, inputs)) is None:
        return 0.0, 0.0
    by_turn = np.argsort(turn, kind="stable")
    # A lasting difference between the lines is no drift.
    outcome, inputs = (
        (each - group_means(each, turn)[turn])[by_turn] for each in (outcome, inputs)
    )
    share = resemblance_along(outcome, inputs, np.arange(len(order)))
    return share, (turn.max() + 1) * correlation_length(outcome)


def _is_sorted_by_outcome(outcome: np.ndarray) -> bool:
    """Whether a number only rises or falls, or each class comes in one run.

    Classes may also be sorted in each of a few stacked parts, such as a training and a test part.
    """
    steps = np.diff(outcome, axis=0)
    if outcome.shape[1] == 1:
        return bool((steps >= 0).all() or (steps <= 0).all())
    starts, classes = np.r_[0, np.flatnonzero(steps.any(axis=1)) + 1], outcome.shape[1]
    if len(starts) <= classes:
        return True
    if len(starts) % classes or len(starts) > _MOST_SORTED_PARTS * classes:
        return False
    turns = outcome[starts].argmax(axis=1).reshape(-1, classes)
    counts = np.diff(starts, append=len(outcome)).reshape(-1, classes)
    # Parts of one population have like shares of each class. Spells of a fault do not.
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(outcome)
    chance = chdtrc((len(counts) - 1) * (classes - 1), ((counts - expected) ** 2 / expected).sum())
    return bool((turns == turns[0]).all() and chance > 0.05)


def _design_factors(ranks: np.ndarray) -> np.ndarray:
    """A mask of the inputs of a full factorial design with one row per run, if the rows are one."""
    is_factor, cells, planned = np.zeros(ranks.shape[1], bool), np.zeros(len(ranks), int), 1
    for place, column in enumerate(ranks.T):
        levels, codes = np.unique(column, return_inverse=True)
        if 1 < len(levels) <= _MOST_LEVELS:
            runs, crossed = np.unique(cells * len(levels) + codes, return_inverse=True)
            if len(runs) >= _COMPLETE * planned * len(levels):
                is_factor[place], cells, planned = True, crossed, planned * len(levels)
    return is_factor & (cells.max() + 1 == len(ranks))


def _sort_terms(ranks: np.ndarray) -> np.ndarray:
    """Smooth terms of the inputs by which rows are sorted, as in the standard order of a design.

    Neighbours are then alike through those inputs, which is no dependence.
    """
    steps, terms = np.diff(ranks, axis=0), [ranks[:, :0]]
    is_tied = np.ones(len(steps), bool)
    for _ in range(_MOST_SORT_KEYS):
        rises, falls = (steps[is_tied] > 0).any(axis=0), (steps[is_tied] < 0).any(axis=0)
        if is_tied.mean() < 0.25 or not len(keys := np.flatnonzero(rises != falls)):
            break
        cell = np.r_[0, np.cumsum(~is_tied)]  # of the earlier keys; each may have its own shape
        cells = np.eye(cell[-1] + 1)[cell] if cell[-1] < _MOST_LEVELS else np.ones((len(cell), 1))
        is_tied &= steps[:, keys[0]] == 0
        levels = np.unique(key := ranks[:, keys[0]])
        knots = levels if len(levels) <= _MOST_LEVELS else np.quantile(key, np.arange(8) / 8)
        terms += [own[:, None] * np.maximum(key[:, None] - knots, 0) for own in cells.T]
    return np.hstack(terms)
