"""The ways to split rows: nested folds, forward in time, or as the user's column says."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.examples import sample_rows
from runout.data.findings import Assumption, Finding
from runout.data.formatting import counted
from runout.data.roles import SPLIT_WORDS
from runout.validation.splitter import NO_ROWS, Fold, Split, Splitter

_FOLDS = 5
_FOLDS_WHEN_LARGE = 3
_LARGE = 20_000
_MOST_ROWS_TO_TUNE = 15_000
_FEWEST_TO_TRAIN = 8
# Shares of the history. The first two stretches only tune the first judged one.
_TIME_CUTS = (0.2, 0.3, 0.4, 0.52, 0.64, 0.76, 0.88)
_TIME_CUTS_WHEN_LARGE = (0.2, 0.3, 0.4, 0.6, 0.8)
_WARM_UP = 2
_WIDEST_GAP = 0.05  # of all rows, on each side of a stretch that is held out
_LONG_RUN = 20  # rows, on average
_PART_WORDS = [word for spellings in SPLIT_WORDS.values() for word in spellings]


def assign_folds(strata: np.ndarray, groups: np.ndarray, count: int, seed: int) -> np.ndarray:
    """A fold number per row. Whole groups are dealt out in the order of their mean stratum."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    chance = np.random.default_rng(seed).random(len(sizes))
    order = np.lexsort((chance, sizes, np.bincount(group, strata) / sizes))
    # Each round of neighbours is dealt in an order of its own, so no fold always gets the lowest.
    rounds = np.arange(len(sizes)) // count
    fold = np.empty(len(sizes), np.int64)
    fold[order[np.lexsort((chance[order], rounds))]] = np.arange(len(sizes)) % count
    return fold[group]


def leave_fold_out(rows: np.ndarray, fold_of: np.ndarray) -> tuple[Split, ...]:
    """Each fold held out in turn."""
    return tuple((rows[fold_of != k], rows[fold_of == k]) for k in np.unique(fold_of))


def plain_folds(rows: np.ndarray, fold_of: np.ndarray) -> tuple[Fold, ...]:
    """The same as folds, for a model that needs no tuning."""
    return tuple(Fold(*split) for split in leave_fold_out(rows, fold_of))


def folds_within_runs(labels: np.ndarray, count: int) -> Splitter | None:
    """Where labels come in long runs, folds that each hold out one stretch of every run.

    Neighbouring rows of a run are alike, so random folds would flatter a model.
    """
    rows, run = np.arange(len(labels)), np.cumsum(np.diff(labels, prepend=labels[0]) != 0)
    sizes = np.bincount(run)
    if len(rows) < _LONG_RUN * len(sizes) or (sizes[run] > 1).mean() <= 0.99:
        return None
    stretch = (rows - (sizes.cumsum() - sizes)[run]) * count // sizes[run]
    folds = plain_folds(rows, (stretch + run) % count)
    return Splitter("consecutive", folds, groups=run * count + stretch)


def nested_folds(
    rows: np.ndarray, strata: np.ndarray, groups: np.ndarray, seed: int, count: int | None = None
) -> Splitter:
    """Nested K-fold. Folds i and j share the model that saw neither, which halves the fitting."""
    group_count = len(np.unique(groups[rows]))
    if group_count < 2:
        raise InputError("Validation keeps groups whole, and all units belong to one group.")
    count = min(count or (_FOLDS if len(rows) <= _LARGE else _FOLDS_WHEN_LARGE), group_count)
    fold_of = assign_folds(strata[rows], groups[rows], count, seed)
    outer = leave_fold_out(rows, fold_of)
    folds = []
    for k, (train, test) in enumerate(outer):
        # Two groups leave only one to train on, which must then be split for tuning.
        inner = fold_of[fold_of != k] if count > 2 else assign_folds(strata[train], train, 3, seed)
        tuning = tuple(
            (sample_rows(a, _MOST_ROWS_TO_TUNE), sample_rows(b, _MOST_ROWS_TO_TUNE))
            for a, b in leave_fold_out(train, inner)
        )
        folds.append(Fold(train, test, tuning))
    kind = "stratified" if group_count == len(rows) else "grouped"
    return Splitter(kind, tuple(folds), (Fold(rows, NO_ROWS, outer),), groups=groups)


def blocked_folds(
    rows: np.ndarray, order: np.ndarray, groups: np.ndarray, reach: float, count: int | None = None
) -> Splitter:
    """Nested folds of long stretches. Rows within ``reach`` of a stretch do not train its model."""
    count = count or (_FOLDS if len(rows) <= _LARGE else _FOLDS_WHEN_LARGE)
    _, group = np.unique(groups[rows], return_inverse=True)
    middle = (np.bincount(group, order[rows]) / np.bincount(group))[group]
    ordered = np.sort(middle)
    share = (ordered.searchsorted(middle) + ordered.searchsorted(middle, "right")) / (2 * len(rows))
    fold_of, gap = (share * count).astype(np.int64), min(reach, _WIDEST_GAP)
    clear = {k: np.abs(share - (k + 0.5) / count) > 0.5 / count + gap for k in np.unique(fold_of)}
    clear = {k: own & (fold_of != k) for k, own in clear.items()}
    outer = tuple((rows[own], rows[fold_of == k]) for k, own in clear.items())
    folds = []
    for (train, test), own in zip(outer, clear.values(), strict=True):
        inner = ((rows[own & other], rows[own & (fold_of == k)]) for k, other in clear.items())
        tuning = tuple(
            (sample_rows(a, _MOST_ROWS_TO_TUNE), sample_rows(b, _MOST_ROWS_TO_TUNE))
            for a, b in inner
            if len(a) >= _FEWEST_TO_TRAIN and len(b)
        )
        folds.append(Fold(train, test, tuning or _in_thirds(train)))
    refit = Fold(rows, NO_ROWS, outer)
    return Splitter("blocked", tuple(folds), (refit,), groups=groups, order=order)


def _in_thirds(rows: np.ndarray) -> tuple[Split, ...]:
    return leave_fold_out(rows, np.arange(len(rows)) * 3 // len(rows))


def forward_folds(
    rows: np.ndarray, time: np.ndarray, groups: np.ndarray, delay: float = 0.0
) -> Splitter:
    """Judge each later stretch by a model of the outcomes that were known when it began."""
    dated = rows[~np.isnan(time[rows])]
    when = time[dated]
    _, group = np.unique(groups[dated], return_inverse=True)
    first, last = np.full(len(dated), np.inf), np.full(len(dated), -np.inf)
    np.minimum.at(first, group, when)
    np.maximum.at(last, group, when)
    # Lots move as a whole. Groups that last throughout, such as tools, take turns instead.
    lasting = len(dated) > 0 and np.median((last - first)[group]) > np.ptp(when) / 4
    start = when if lasting else first[group]
    shares = _TIME_CUTS if len(rows) <= _LARGE else _TIME_CUTS_WHEN_LARGE
    cuts = np.unique(np.quantile(start, shares, method="lower")) if len(dated) else start
    turns = min(group.max(initial=0) + 1, len(shares) - _WARM_UP)
    splits = []
    for k, (low, high) in enumerate(pairwise([*cuts, np.inf])):
        held = (start >= low) & (start < high) & (group % turns == k % turns if lasting else True)
        known = (when < low) & (when + delay <= low) & ~np.isin(group, group[held])
        if held.any() and known.sum() >= _FEWEST_TO_TRAIN:
            splits.append((dated[known], dated[held]))

    folds = []
    for k, (train, test) in enumerate(splits):
        earlier = [(a[np.isin(a, train)], b[np.isin(b, train)]) for a, b in splits[:k]]
        tuning = tuple((a, b) for a, b in earlier if len(a) >= _FEWEST_TO_TRAIN and len(b))
        if k >= min(_WARM_UP, len(splits) - 1):
            folds.append(Fold(train, test, tuning or _in_thirds(train)))
    if not folds:
        raise InputError(
            "The history is too short to validate forward in time: no later unit has "
            f"{_FEWEST_TO_TRAIN} outcomes known before it. Check --time"
            + (" and --known-after." if delay else ", which needs several different values.")
        )
    refit = Fold(rows, NO_ROWS, tuple(splits))
    return Splitter("forward", tuple(folds), (refit,), groups=groups, time=time)


def _training_flag(split: pl.Series) -> str | None:
    """Of a column of 0 and 1, the value that trains: as its name says, or else the commoner."""
    flags = split.drop_nulls().str.to_lowercase()
    values = sorted(flags.unique())
    if values not in (["0", "1"], ["false", "true"]):
        return None
    says = re.search(r"(train)|test|valid|hold", split.name.lower())
    ones_train = bool(says[1]) if says else (flags == values[1]).sum() > len(flags) / 2
    return str(values[int(ones_train)])


def split_parts(split: pl.Series) -> dict[str, np.ndarray]:
    """Which rows a ``--split`` column puts in train, validation and test, by their first word."""
    cells = split.str.to_lowercase()
    if flag := _training_flag(split):
        cells = (cells == flag).replace_strict({True: "train", False: "test"})
    first = cells.str.extract(r"^([a-z]+)")
    words = first.zip_with(first.is_in(_PART_WORDS).fill_null(False), cells)
    if len(odd := words.filter(~words.is_in(_PART_WORDS)).unique().sort()):
        raise InputError(
            f"--split '{split.name}' holds {listed(odd)}. Use train, validation and test, "
            "or 0 and 1.",
            option="split",
        )
    return {part: words.is_in(own).fill_null(False).to_numpy() for part, own in SPLIT_WORDS.items()}


@dataclass(frozen=True)
class GivenSplit:
    """The rows of each part of the column ``name``. A blank is in none."""

    name: str
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    @classmethod
    def of(cls, split: pl.Series, labelled: np.ndarray, findings: list[Finding]) -> Self:
        words = split.gather(labelled)
        train, validation, test = (labelled[inside] for inside in split_parts(words).values())
        if flag := _training_flag(words):
            message = f"In '{split.name}', {flag} marks the units to train on, and the rest test."
            findings.append(Assumption("inferred_role", message, (split.name,)))
        if blank := words.null_count():
            message = (
                f"{counted(blank, 'unit')} with a blank '{split.name}' neither train nor judge "
                "the model."
            )
            findings.append(Finding("blank_split", message, (split.name,)))
        if not len(test):
            test, validation = validation, test
        if not len(train) or not len(test):
            raise InputError(
                f"--split '{split.name}' needs units with a known outcome in both train and test. "
                "Without --split, they are cross-validated and those with a blank target are "
                "scored.",
                option="split",
            )
        return cls(split.name, train, validation, test)

    @property
    def learning(self) -> np.ndarray:
        return np.union1d(self.train, self.validation)

    def only(self, allowed: np.ndarray) -> Self:
        """Without the rows outside a mask."""
        parts = (rows[allowed[rows]] for rows in (self.train, self.validation, self.test))
        return type(self)(self.name, *parts)
