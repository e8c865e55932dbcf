"""Which rows train, which tune and which judge, so that nothing is judged on what it learned."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.examples import sample_rows
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.data.roles import SPLIT_WORDS

Split = tuple[np.ndarray, np.ndarray]  # rows to train on, rows held out

_FOLDS = 5
_FOLDS_WHEN_LARGE = 3
_LARGE = 20_000
_MOST_ROWS_TO_TUNE = 15_000
_FEWEST_TO_TRAIN = 8
# Shares of the history. The first two stretches only tune the first judged one.
_TIME_CUTS = (0.2, 0.3, 0.4, 0.52, 0.64, 0.76, 0.88)
_TIME_CUTS_WHEN_LARGE = (0.2, 0.3, 0.4, 0.6, 0.8)
_WARM_UP = 2
_PART_WORDS = [word for spellings in SPLIT_WORDS.values() for word in spellings]


@dataclass(frozen=True)
class Fold:
    """Members learn from ``train``; weights, calibration and thresholds from ``tuning``."""

    train: np.ndarray
    test: np.ndarray
    tuning: tuple[Split, ...]


@dataclass(frozen=True)
class Plan:
    kind: Literal["stratified", "grouped", "forward", "given"]
    folds: tuple[Fold, ...]
    final: Fold  # the model that is saved

    def training_only_on(self, allowed: np.ndarray) -> "Plan":
        """The same plan, with the rows outside a mask still judged but never learned from."""

        def narrowed(fold: Fold) -> Fold:
            tuning = tuple((a[allowed[a]], b[allowed[b]]) for a, b in fold.tuning)
            return Fold(fold.train[allowed[fold.train]], fold.test, tuning)

        return replace(self, folds=tuple(map(narrowed, self.folds)), final=narrowed(self.final))


def dealt(strata: np.ndarray, groups: np.ndarray, count: int, seed: int) -> np.ndarray:
    """A fold number per row. Whole groups are dealt out in the order of their mean stratum."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    chance = np.random.default_rng(seed).random(len(sizes))
    order = np.lexsort((chance, sizes, np.bincount(group, strata) / sizes))
    # Each round of neighbours is dealt in an order of its own, so no fold always gets the lowest.
    rounds = np.arange(len(sizes)) // count
    fold = np.empty(len(sizes), np.int64)
    fold[order[np.lexsort((chance[order], rounds))]] = np.arange(len(sizes)) % count
    return fold[group]


def splits_of(rows: np.ndarray, fold_of: np.ndarray) -> tuple[Split, ...]:
    """Each fold held out in turn."""
    return tuple((rows[fold_of != k], rows[fold_of == k]) for k in np.unique(fold_of))


def crossed(
    rows: np.ndarray, strata: np.ndarray, groups: np.ndarray, seed: int, count: int | None = None
) -> Plan:
    """Nested K-fold. Folds i and j share the model that saw neither, which halves the fitting."""
    group_count = len(np.unique(groups[rows]))
    if group_count < 2:
        raise InputError("Validation keeps groups whole, and all units belong to one group.")
    count = min(count or (_FOLDS if len(rows) <= _LARGE else _FOLDS_WHEN_LARGE), group_count)
    fold_of = dealt(strata[rows], groups[rows], count, seed)
    outer = splits_of(rows, fold_of)
    folds = []
    for k, (train, test) in enumerate(outer):
        # Two groups leave only one to train on, which must then be split for tuning.
        inner = fold_of[fold_of != k] if count > 2 else dealt(strata[train], train, 3, seed)
        tuning = tuple(
            (sample_rows(a, _MOST_ROWS_TO_TUNE), sample_rows(b, _MOST_ROWS_TO_TUNE))
            for a, b in splits_of(train, inner)
        )
        folds.append(Fold(train, test, tuning))
    kind: Literal["stratified", "grouped"] = "stratified" if group_count == len(rows) else "grouped"
    return Plan(kind, tuple(folds), Fold(rows, rows[:0], outer))


def forward(rows: np.ndarray, time: np.ndarray, groups: np.ndarray, delay: float = 0.0) -> Plan:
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
            folds.append(
                Fold(
                    train, test, tuning or splits_of(train, np.arange(len(train)) * 3 // len(train))
                )
            )
    if not folds:
        raise InputError(
            "The history is too short to validate forward in time: no later unit has "
            f"{_FEWEST_TO_TRAIN} outcomes known before it. Check --time"
            + (" and --known-after." if delay else ", which needs several different values.")
        )
    return Plan("forward", tuple(folds), Fold(rows, rows[:0], tuple(splits)))


def given(train: np.ndarray, test: np.ndarray, tuning: tuple[Split, ...]) -> Plan:
    """One fold, whose model is also the one that is saved: it never sees the test rows."""
    fold = Fold(train, test, tuning)
    return Plan("given", (fold,), fold)


def parts_of(split: pl.Series) -> dict[str, np.ndarray]:
    """Which rows a ``--split`` column puts in train, validation and test, by their first word."""
    cells = split.str.to_lowercase()
    first = cells.str.extract(r"^([a-z]+)")
    words = first.zip_with(first.is_in(_PART_WORDS).fill_null(False), cells)
    if len(odd := words.filter(~words.is_in(_PART_WORDS)).unique().sort()):
        raise InputError(
            f"--split '{split.name}' holds {listed(odd)}. Use train, validation and test."
        )
    return {part: words.is_in(own).fill_null(False).to_numpy() for part, own in SPLIT_WORDS.items()}


def given_parts(
    split: pl.Series, labelled: np.ndarray, findings: list[Finding]
) -> dict[str, np.ndarray]:
    """The rows of each part of a given split. A blank is in none."""
    words = split.gather(labelled)
    parts = {part: labelled[inside] for part, inside in parts_of(words).items()}
    if blank := words.null_count():
        message = (
            f"{counted(blank, 'unit')} with a blank '{split.name}' neither train nor judge the "
            "model."
        )
        findings.append(Finding("blank_split", message, (split.name,)))
    if not len(parts["test"]):
        parts["test"], parts["validation"] = parts["validation"], parts["test"]
    if not len(parts["train"]) or not len(parts["test"]):
        raise InputError(
            f"--split '{split.name}' needs units with a known outcome in both train and test. "
            "Without --split, they are cross-validated and those with a blank target are scored."
        )
    return parts
