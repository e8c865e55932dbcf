"""How often a learned network names the right fault in cases that it has not seen."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from runout.bayes import (
    MISSING,
    ArcConstraints,
    BayesianNetwork,
    CaseTable,
    NetworkLearner,
    marginal,
)
from runout.data.codes import group_codes
from runout.data.errors import InputError
from runout.data.examples import sample_rows
from runout.data.fleet import time_as_numbers
from runout.questions.diagnose._case_data import CaseData
from runout.schema.duplicates import connected_groups, duplicate_codes
from runout.schema.hints import lots_in_id
from runout.schema.relations import Relations
from runout.validation import splits
from runout.validation.baselines import baseline_predictions
from runout.validation.cross_validation import Learner, OutOfFold
from runout.validation.dependence import Dependence, find_dependence
from runout.validation.metrics import Scorecard, log_losses, means, values_of
from runout.validation.plan import plan_validation
from runout.validation.resampling import Estimate, clusters_of, estimate
from runout.validation.resemblance import outcome_columns
from runout.validation.splitter import Fold, Splitter
from runout.validation.verdict import Judgement, judge

_FOLDS, _FOLDS_WHEN_LARGE, _LARGE = 5, 3, 200_000  # cells of the table
_MOST_ROWS = 30_000
_CLEARLY = 0.98  # the rooted network must lose less than this share of what the free one does
_FEWEST_TO_TRAIN = 20
_MOST_UNSEEN = 0.1  # of the cases, whose fault no training case of their fold has

NetworkFits = tuple[np.ndarray, list[BayesianNetwork]]  # every case in the fold's bins; per root


@dataclass(frozen=True)
class CaseLearner(Learner[NetworkFits, np.ndarray]):
    """Bins, arcs and tables are learned afresh for each fold, in a shape for each of ``roots``."""

    cases: CaseTable
    constraints: ArcConstraints
    roots: tuple[int | None, ...]
    seed: int

    def fit(self, train: np.ndarray) -> NetworkFits:
        train = sample_rows(train, _MOST_ROWS)
        _, frame, codes = self.cases.binned(train)
        learners = (NetworkLearner(frame, self.constraints, root, self.seed) for root in self.roots)
        return codes, [learner.fit(codes[train]) for learner in learners]

    def predict(self, fitted: NetworkFits, rows: np.ndarray) -> np.ndarray:
        """Roots x rows x faults of probabilities."""
        codes, networks = fitted
        return np.array([marginal(network, codes[rows], 0) for network in networks])


def plan_cases(data: CaseData, seed: int, *, chooses_shape: bool) -> Splitter:
    """Folds that judge the cases with a known fault. ``groups`` are resampled together."""
    splitter, classes = _strictest_split(data, seed), data.cases.classes
    folds = [Fold(fold.train, _known(fold.test, classes)) for fold in splitter.folds]
    if chooses_shape and len(folds) == 1:
        # No other fold can choose its shape, so a third of its own training cases does.
        rows = folds[0].train
        inner = splits.plain_folds(rows, splits.assign_folds(classes[rows], rows, 3, seed))[0]
        folds = [replace(folds[0], tuning=((inner.train, _known(inner.test, classes)),))]
    return replace(splitter, folds=tuple(folds))


def learning_rows(splitter: Splitter, count: int) -> np.ndarray:
    """The cases of the saved model. It is no refit of the plan, as the folds choose its shape."""
    return splitter.folds[0].train if splitter.kind == "given" else np.arange(count)


def _known(rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return rows[classes[rows] != MISSING]


def _strictest_split(data: CaseData, seed: int) -> Splitter:
    """The split that the roles, or columns that look like them, call for."""
    units, classes, rows = data.units, data.cases.classes, np.arange(len(data.units))
    lots = [*data.left_out["lot_like"], *lots_in_id(units)]
    lot = units.group if units.group is not None else next(iter(lots), None)
    twins = duplicate_codes(units)
    groups = connected_groups(len(rows), twins + ([] if lot is None else [group_codes(lot)]))
    if units.split is not None:
        return replace(_given_split(units.split, classes), groups=groups)
    time = units.time if units.time is not None else next(iter(data.left_out["time_like"]), None)
    if time is not None:
        with suppress(*[InputError] * (units.time is None)):
            folds = splits.forward_folds(rows, time_as_numbers(time), groups).folds
            if any(len(_known(fold.test, classes)) for fold in folds):
                blocks = clusters_of(groups, np.nan_to_num(time_as_numbers(time)))
                return Splitter("forward", folds, (), f"forward in '{time.name}'", blocks)
    count = _FOLDS if len(rows) * data.cases.table.width < _LARGE else _FOLDS_WHEN_LARGE
    if lot is None and (splitter := splits.folds_within_runs(classes, count)):
        words = f"in {count} folds of consecutive rows, as each fault comes in long runs"
        return replace(splitter, description=words)
    given = Dependence(groups, None if lot is None else lot.name)
    if splitter := _found_split(data, given, count, seed):
        return splitter
    if len(np.unique(groups)) < 2:
        raise InputError("Validation keeps groups whole, and all cases belong to one group.")
    words = f"in {count} folds" + ("" if lot is None else f" that keep each '{lot.name}' whole")
    folds = splits.plain_folds(rows, splits.assign_folds(classes, groups, count, seed))
    return Splitter("grouped", folds, (), words, groups)


def _found_split(data: CaseData, given: Dependence, count: int, seed: int) -> Splitter | None:
    """Folds by a dependence that the data shows, if they leave the main faults to learn from."""
    classes, rows = data.cases.classes, np.arange(len(data.units))
    known = _known(rows, classes)
    relations = replace(Relations.of(data.units, data.cases.table.get_columns()[1:]), times=())
    outcome = outcome_columns(classes[known], classes.max() + 1)
    found = find_dependence(given, relations, known, outcome)
    if not found.findings:
        return None
    splitter = plan_validation(rows, classes, found, seed, folds=count)
    unseen = sum(
        np.isin(classes[_known(fold.test, classes)], classes[fold.train], invert=True).sum()
        for fold in splitter.folds
    )
    return replace(splitter, refits=()) if unseen <= _MOST_UNSEEN * len(known) else None


def _given_split(split: pl.Series, classes: np.ndarray) -> Splitter:
    train, tuning, test = map(np.flatnonzero, splits.split_parts(split).values())
    fold = Fold(np.union1d(train, tuning), test) if len(test) else Fold(train, tuning)
    if len(_known(fold.train, classes)) < _FEWEST_TO_TRAIN or not len(_known(fold.test, classes)):
        raise InputError(
            f"--split '{split.name}' needs cases with a known fault in train and in test."
        )
    return Splitter("given", (fold,), description=f"on the test part of '{split.name}'")


@dataclass(frozen=True)
class CasePerformance:
    """The held-out probabilities of the faults. The arrays have a row for each of ``rows``."""

    description: str  # of the split
    rows: np.ndarray
    truth: np.ndarray
    probabilities: np.ndarray
    root: int | None  # of the shape of network that did best
    judgement: Judgement
    metrics: dict[str, Estimate]
    base_rate: dict[str, float]  # the metrics of the rates among each fold's training cases

    @classmethod
    def of(cls, held_out: OutOfFold[NetworkFits, np.ndarray]) -> Self:
        splitter, learner = held_out.splitter, held_out.learner
        classes, rows = learner.cases.classes, np.sort(splitter.test_rows)
        best, parts = _choose_shapes(held_out, classes)
        probabilities, truth = held_out.in_row_order(parts), classes[rows]
        known = [(_known(fold.train, classes), fold.test) for fold in splitter.folds]
        guesses = baseline_predictions(classes, probabilities.shape[1], known)
        rates = held_out.in_row_order([guesses["base_rate"]])
        clusters = splitter.clusters(rows, np.eye(rates.shape[1])[truth] - probabilities)
        losses, trivial = _brier(probabilities, truth), {"base_rate": _brier(rates, truth)}
        return cls(
            splitter.description,
            rows,
            truth,
            probabilities,
            learner.roots[best],
            judge("Brier score", losses, trivial, clusters, learner.seed),
            estimate([_scorecard(probabilities, truth)], clusters, learner.seed),
            values_of(_scorecard(rates, truth), len(rows)),
        )


def _choose_shapes(held_out: OutOfFold, classes: np.ndarray) -> tuple[int, list[np.ndarray]]:
    """The best shape, and each fold's probabilities in a shape that was chosen without it."""

    def losses(shapes: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.array([_brier(each, classes[rows]).sum() for each in shapes])

    def better(totals: np.ndarray) -> int:
        return int(totals[-1] < _CLEARLY * totals[0])

    if (first := held_out.fits[0]).tuning_outputs:
        best = better(losses(first.tuning_outputs[0], first.tuning_rows))
        return best, [held_out.outputs[0][best]]
    by_fold = np.array([losses(shapes, fold.test) for fold, _, shapes in held_out.by_fold])
    total, outputs = by_fold.sum(axis=0), zip(held_out.outputs, by_fold, strict=True)
    return better(total), [shapes[better(total - own)] for shapes, own in outputs]


def _scorecard(probabilities: np.ndarray, truth: np.ndarray) -> Scorecard:
    order = np.argsort(-probabilities, axis=1, kind="stable")
    rank = (order == truth[:, None]).argmax(axis=1)
    return means(
        accuracy=rank == 0,
        **({"top_3_accuracy": rank < 3} if probabilities.shape[1] > 3 else {}),
        brier=_brier(probabilities, truth),
        log_loss=log_losses(truth, probabilities),
    )


def _brier(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return ((probabilities - np.eye(probabilities.shape[1])[truth]) ** 2).sum(axis=1) / 2
