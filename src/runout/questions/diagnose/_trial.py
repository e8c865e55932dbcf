"""How often a learned network names the right fault in cases that it has not seen."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from runout import bayes
from runout.bayes import MISSING
from runout.data.codes import group_codes
from runout.data.errors import InputError
from runout.data.examples import sample_rows
from runout.data.fleet import time_as_numbers
from runout.data.parallel import report_progress
from runout.questions.diagnose._cases import Cases
from runout.schema.duplicates import connected_groups, duplicate_codes
from runout.schema.hints import lots_in_id
from runout.validation.metrics import Scorecard, log_losses, means, values_of
from runout.validation.resampling import Estimate, clusters_of, estimate
from runout.validation.splits import assign_folds, forward_folds, leave_fold_out, parts_of
from runout.validation.splitter import Split
from runout.validation.verdict import Judgement, judge

_FOLDS, _FOLDS_WHEN_LARGE, _LARGE = 5, 3, 200_000  # cells of the table
_MOST_ROWS = 30_000
_CLEARLY = 0.98  # the rooted network must lose less than this share of what the free one does
_LONG_RUN = 20


@dataclass(frozen=True)
class Scheme:
    splits: tuple[Split, ...]
    clusters: np.ndarray
    words: str
    learning: np.ndarray  # the rows of the saved model


@dataclass(frozen=True)
class Trial:
    scheme: Scheme
    rows: np.ndarray
    truth: np.ndarray
    probabilities: np.ndarray
    base_rates: np.ndarray  # of each row's training cases
    root: int | None  # of the shape of network that did best
    seed: int

    @cached_property
    def judgement(self) -> Judgement:
        losses, trivial = (_brier(p, self.truth) for p in (self.probabilities, self.base_rates))
        clusters = self.scheme.clusters[self.rows]
        return judge("Brier score", losses, {"base_rate": trivial}, clusters, self.seed)

    @cached_property
    def metrics(self) -> dict[str, Estimate]:
        card = self._card(self.probabilities)
        return estimate([card], self.scheme.clusters[self.rows], self.seed)

    @property
    def baselines(self) -> dict[str, dict[str, float]]:
        return {"base_rate": values_of(self._card(self.base_rates), len(self.rows))}

    def _card(self, probabilities: np.ndarray) -> Scorecard:
        order = np.argsort(-probabilities, axis=1, kind="stable")
        rank = (order == self.truth[:, None]).argmax(axis=1)
        return means(
            accuracy=rank == 0,
            **({"top_3_accuracy": rank < 3} if probabilities.shape[1] > 3 else {}),
            brier=_brier(probabilities, self.truth),
            log_loss=log_losses(self.truth, probabilities),
        )


def _brier(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return ((probabilities - np.eye(probabilities.shape[1])[truth]) ** 2).sum(axis=1) / 2


def run_trial(cases: Cases) -> Trial:
    """Bins, arcs and tables are learned afresh for each fold, in a free and in a rooted shape."""
    spec, (coding, classes), scheme = cases.spec, cases.classes, _scheme(cases)
    # Arcs that are drawn out of the fault to help prediction would mislead an intervention.
    roots = (None,) if spec.do else (None, 0)
    held, rates, outcomes = [], [], []
    for number, (train, test) in enumerate(scheme.splits):
        report_progress("Validating", number, len(scheme.splits))
        test = test[classes[test] != MISSING]
        outcomes.append(_predictions(cases, train, test, roots))
        counts = np.bincount(classes[train] + 1, minlength=len(coding.states) + 1)[1:] + 0.5
        rates.append(np.tile(counts / counts.sum(), (len(test), 1)))
        held.append(test)
    losses = np.array(
        [
            [_brier(p, classes[t]).sum() for p in each]
            for each, t in zip(outcomes, held, strict=True)
        ]
    )
    if len(held) == 1:
        best = _inner_choice(cases, scheme.learning) if len(roots) > 1 else 0
        chosen = [outcomes[0][best]]
    else:
        # Each fold is judged on the shape that the other folds prefer.
        best = _better(losses.sum(axis=0))
        chosen = [
            each[_better(losses.sum(axis=0) - own)]
            for each, own in zip(outcomes, losses, strict=True)
        ]
    rows = np.concatenate(held)
    order = rows.argsort()
    parts = (np.vstack(chosen)[order], np.vstack(rates)[order])
    return Trial(scheme, rows[order], classes[rows[order]], *parts, roots[best], spec.seed)


def _better(losses: np.ndarray) -> int:
    return int(losses[-1] < _CLEARLY * losses[0])


def _inner_choice(cases: Cases, rows: np.ndarray) -> int:
    classes, seed = cases.classes[1], cases.spec.seed
    train, test = leave_fold_out(rows, assign_folds(classes[rows], rows, 3, seed))[0]
    test = test[classes[test] != MISSING]
    each = _predictions(cases, train, test, (None, 0))
    return _better(np.array([_brier(p, classes[test]).sum() for p in each]))


def _predictions(
    cases: Cases, train: np.ndarray, test: np.ndarray, roots: tuple[int | None, ...]
) -> list[np.ndarray]:
    train = sample_rows(train, _MOST_ROWS)
    _, frame, codes = cases.coded(train)
    learners = (
        bayes.NetworkLearner(frame, cases.knowledge, root, cases.spec.seed) for root in roots
    )
    return [bayes.marginal(one.fit(codes[train]), codes[test], 0) for one in learners]


def _scheme(cases: Cases) -> Scheme:
    """The strictest split that the roles, or columns that look like them, call for."""
    units, classes, rows = cases.units, cases.classes[1], np.arange(len(cases.units))
    lots = [*cases.left_out["lot_like"], *lots_in_id(units)]
    lot = units.group if units.group is not None else next(iter(lots), None)
    twins = duplicate_codes(units)
    groups = connected_groups(len(rows), twins + ([] if lot is None else [group_codes(lot)]))
    if units.split is not None:
        return _given(cases, groups)
    time = units.time if units.time is not None else next(iter(cases.left_out["time_like"]), None)
    if time is not None:
        with suppress(*[InputError] * (units.time is None)):
            plan = forward_folds(rows, time_as_numbers(time), groups)
            splits = tuple((fold.train, fold.test) for fold in plan.folds)
            if any((classes[test] != MISSING).any() for _, test in splits):
                clusters = clusters_of(groups, np.nan_to_num(time_as_numbers(time)))
                return Scheme(splits, clusters, f"forward in '{time.name}'", rows)
    count = _FOLDS if len(rows) * len(cases.columns) < _LARGE else _FOLDS_WHEN_LARGE
    run = np.cumsum(np.diff(classes, prepend=classes[0]) != 0)
    if (
        lot is None
        and len(rows) >= _LONG_RUN * (run[-1] + 1)
        and (np.bincount(run)[run] > 1).mean() > 0.99
    ):
        # Neighbouring rows of one episode are alike, so they are held out as a stretch.
        sizes = np.bincount(run)
        stretch = (rows - (sizes.cumsum() - sizes)[run]) * count // sizes[run]
        words = f"in {count} folds of consecutive rows, as each fault comes in long runs"
        return Scheme(
            leave_fold_out(rows, (stretch + run) % count), run * count + stretch, words, rows
        )
    if len(np.unique(groups)) < 2:
        raise InputError("Validation keeps groups whole, and all cases belong to one group.")
    words = f"in {count} folds" + ("" if lot is None else f" that keep each '{lot.name}' whole")
    return Scheme(
        leave_fold_out(rows, assign_folds(classes, groups, count, cases.spec.seed)),
        groups,
        words,
        rows,
    )


def _given(cases: Cases, groups: np.ndarray) -> Scheme:
    split = cases.units.split
    assert split is not None
    train, tuning, test = parts_of(split).values()
    train, test = (train | tuning, test) if test.any() else (train, tuning)
    is_known = cases.classes[1] != MISSING
    if (train & is_known).sum() < _LONG_RUN or not (test & is_known).any():
        raise InputError(
            f"--split '{split.name}' needs cases with a known fault in train and in test."
        )
    parts = np.flatnonzero(train), np.flatnonzero(test)
    return Scheme((parts,), groups, f"on the test part of '{split.name}'", parts[0])
