"""Fits a scheme's models, once for each split, and gathers their held-out forecasts."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from runout.data.examples import Examples, sample_rows
from runout.data.parallel import cluster_map, parallel_map, single_threaded_blas
from runout.features.fleet import PeerBaselines
from runout.models import (
    Blend,
    FitOptions,
    LinearMember,
    Member,
    Scaler,
    ShiftedMember,
    fit_blend,
    fit_function,
)
from runout.models.networks import CELLS
from runout.questions.failure._case import Case
from runout.questions.failure._outlook import Forecast, Head, Predictor, outputs_of
from runout.questions.failure._plans import Fold, Scheme, Split

_FEWEST_FAILURES = 3  # with fewer, a model only knows the rate
_ROWS_PER_FAILURE = 8  # more would let a tree learn each failure by heart
_MOST_FAILING, _MOST_HEALTHY = 12_000, 30_000
_MOST_CELLS = 2e7
_MOST_TO_CALIBRATE = 100_000
_ROWS_FOR_NORMS = 20_000
_SMALL = {"n_estimators": 50, "learning_rate": 0.12, "max_leaf_nodes": 6}


@dataclass(frozen=True)
class Task:
    """A yes-or-no question about each moment."""

    y: np.ndarray  # NaN where it is not known or does not arise
    horizon: float
    members: tuple[str, ...] = ()  # without any, a small boosted model
    columns: np.ndarray | None = None  # the only features that it may use


@dataclass(frozen=True)
class Fit:
    """The members that one split learned, and their outputs on its held rows; an entry per task."""

    norms: PeerBaselines
    panels: list[tuple[Member, ...]]
    has_learned: list[bool]
    outputs: list[np.ndarray]


class Trial:
    """The tasks are the horizons, then the components, then the first horizon from age alone."""

    def __init__(self, case: Case, scheme: Scheme, members: tuple[str, ...], seed: int) -> None:
        self.case, self.scheme, self.members, self.seed = case, scheme, members, seed
        outcomes, horizon = case.outcomes, case.horizons[0]
        ages = np.flatnonzero([measure.form == "age" for measure in case.matrix.measures])
        self.tasks = [
            Task(case.y, horizon, members),
            *(Task(outcomes.within(other), other, ("boosting",)) for other in case.horizons[1:]),
            *(Task(y, horizon) for y in outcomes.of_components(horizon).T),
            Task(case.y, horizon, ("lasso", "boosting"), ages),
        ]
        folds = (*scheme.folds, scheme.final)
        splits = list(dict.fromkeys(split for fold in folds for split in (*fold.tuning, fold.own)))
        splits.sort(key=lambda split: -split.cut)  # the longest first
        for name in ("lasso", "boosting", *members):
            fit_function(name)  # imported on this thread
        with single_threaded_blas():
            fits = cluster_map(self._fit, splits, "Fitting and validating")
        self.fits = dict(zip(splits, fits, strict=True))

    def alone(self, member: int) -> "Trial":
        """The trial of one member, calibrated and given a threshold as the blend is."""
        own, trial = slice(member, member + 1), copy.copy(self)
        for derived in ("predictors", "fold_forecasts", "forecast"):
            vars(trial).pop(derived, None)
        trial.members = self.members[own]
        trial.fits = {
            split: replace(
                fit,
                panels=[fit.panels[0][own], *fit.panels[1:]],
                outputs=[fit.outputs[0][:, own], *fit.outputs[1:]],
            )
            for split, fit in self.fits.items()
        }
        return trial

    def _fit(self, split: Split) -> Fit:
        case, matrix = self.case, self.case.matrix
        seen = sample_rows(np.flatnonzero(split.knows(case, slice(None), 0)), _ROWS_FOR_NORMS)
        norms = PeerBaselines.learn(matrix.x[seen], matrix.measures)
        learned = [self._learn(task, split, norms) for task in self.tasks]
        panels = [members for members, _ in learned]
        outputs = outputs_of(norms, panels, matrix.x, split.held)
        return Fit(norms, panels, [has_learned for _, has_learned in learned], outputs)

    def _learn(
        self, task: Task, split: Split, norms: PeerBaselines
    ) -> tuple[tuple[Member, ...], bool]:
        case, matrix = self.case, self.case.matrix
        known = split.knows(case, slice(None), task.horizon)
        yes, no = (np.flatnonzero(known & (task.y == answer)) for answer in (1, 0))
        failures = len(np.unique(case.outcomes.next[yes]))
        if failures < _FEWEST_FAILURES or len(no) < 10:
            rate = np.log([(len(yes) + 0.5) / (len(no) + 0.5)])
            nothing = np.zeros(0, np.int64), Scaler.learn(np.zeros((1, 0)))
            guess = LinearMember.plain(*nothing, rate, np.zeros((0, 1)))
            return (guess,) * max(len(task.members), 1), False

        room = min(_MOST_CELLS / (_MOST_FAILING + _MOST_HEALTHY) / len(matrix.measures), 1)
        most = min(_ROWS_PER_FAILURE * failures, int(room * _MOST_FAILING))
        some_yes = sample_rows(yes, most, self.seed)
        some_no = sample_rows(no, int(room * _MOST_HEALTHY), self.seed)
        shift = np.log([len(yes) / len(some_yes) * len(some_no) / len(no)])
        rows = np.sort(np.r_[some_yes, some_no])
        x, kinds = (
            norms.applied(matrix.x[rows]),
            np.array([m.kind for m in matrix.measures], np.int8),
        )
        if task.columns is not None:
            kinds[np.setdiff1d(np.arange(len(kinds)), task.columns)] = -1  # no member takes these
        examples = Examples(x, task.y[rows].astype(np.float64), 2, kinds, course=matrix.course)
        effort = FitOptions(self.seed, light=True)
        # A network stops early by whole failures, whose moments are near copies of each other.
        episodes = np.where(examples.y == 1, case.outcomes.next[rows], -1 - rows)
        members = [
            fit_function(name)(examples, effort, **_settings(name, failures, episodes))
            for name in task.members
        ]
        members = members or [fit_function("boosting")(examples, effort, **_SMALL)]
        return tuple(ShiftedMember(member, shift) for member in members), True

    def _tuning(self, fold: Fold, place: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows that tune a fold's answer to one task, rising, with their held-out outputs."""
        own = self.fits[fold.own]
        rows, outputs = [np.zeros(0, np.int64)], [own.outputs[place][:0]]
        for split in fold.tuning:
            if self.fits[split].has_learned[place]:
                known = fold.own.knows(self.case, split.held, self.tasks[place].horizon)
                rows.append(split.held[known])
                outputs.append(self.fits[split].outputs[place][known])
        order = np.argsort(np.concatenate(rows), kind="stable")
        return np.concatenate(rows)[order], np.concatenate(outputs)[order]

    def _head(self, fold: Fold, place: int) -> Head:
        members = self.fits[fold.own].panels[place]
        rows, outputs = self._tuning(fold, place)
        y = self.tasks[place].y[rows]
        if len(np.unique(self.case.outcomes.next[rows[y == 1]])) < _FEWEST_FAILURES:
            return Head(members, Blend(np.full(len(members), 1 / len(members)), np.zeros(1)))
        some = sample_rows(np.flatnonzero(~np.isnan(y)), _MOST_TO_CALIBRATE)
        return Head(members, fit_blend(outputs[some], y[some].astype(np.float64), 2))

    def _threshold(self, fold: Fold, place: int, head: Head) -> float:
        case = self.case
        rows, outputs = self._tuning(fold, place)
        judged = case.judged(rows)
        watch = case.watch(judged)
        if len(watch.chances) < _FEWEST_FAILURES:
            costs = case.goal.costs
            return float(np.log(costs.false_alarm / costs.miss)) if costs else 0.0
        score = head.blend.output(outputs[np.searchsorted(rows, judged)])[:, 0]
        return case.goal.threshold(watch, score)

    def _predictor(self, fold: Fold, places: range) -> Predictor:
        heads = tuple(self._head(fold, place) for place in places)
        threshold = self._threshold(fold, places[0], heads[0])
        return Predictor(self.fits[fold.own].norms, heads, threshold)

    @cached_property
    def predictors(self) -> list[Predictor]:
        """Per fold, then the saved one."""
        folds, places = (*self.scheme.folds, self.scheme.final), range(len(self.tasks) - 1)
        return parallel_map(lambda fold: self._predictor(fold, places), folds, "Setting thresholds")

    @cached_property
    def fold_forecasts(self) -> list[Forecast]:
        return [
            predictor.concluded(self.case.brief, self.fits[fold.own].outputs[:-1])
            for fold, predictor in zip(self.scheme.folds, self.predictors, strict=False)
        ]

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(np.concatenate([fold.own.held for fold in self.scheme.folds]))

    def in_order(self, parts: list[np.ndarray]) -> np.ndarray:
        """Values for the held rows of each fold, as one array in the order of ``rows``."""
        return np.concatenate(parts)[self._order]

    @cached_property
    def rows(self) -> np.ndarray:
        """The held-out moments, rising."""
        return self.in_order([fold.own.held for fold in self.scheme.folds])

    @cached_property
    def forecast(self) -> Forecast:
        return Forecast.joined(self.fold_forecasts).only(self._order)

    @cached_property
    def by_age(self) -> tuple[np.ndarray, np.ndarray]:
        """The log-odds and the alarms of a model that knows only how long ago each part was new."""
        last, scores, alarms = len(self.tasks) - 1, [], []
        for fold in self.scheme.folds:
            predictor = self._predictor(fold, range(last, last + 1))
            scores.append(predictor.heads[0].blend.output(self.fits[fold.own].outputs[last])[:, 0])
            alarms.append(scores[-1] >= predictor.threshold)
        return self.in_order(scores), self.in_order(alarms)

    def rates(self) -> np.ndarray:
        """Per held-out moment, how often its fold had seen a failure follow."""
        task, parts = self.tasks[0], []
        for fold in self.scheme.folds:
            y = task.y[fold.own.knows(self.case, slice(None), task.horizon)]
            rate = (np.sum(y == 1) + 0.5) / (np.sum(~np.isnan(y)) + 1)
            parts.append(np.full(len(fold.own.held), rate))
        return self.in_order(parts)


def _settings(member: str, failures: int, episodes: np.ndarray) -> dict[str, Any]:
    """It is the failures, and not the rows, that say how much boosting can learn."""
    if member in CELLS:
        return {"groups": episodes}
    if member != "boosting":
        return {}
    rounds, leaves = np.clip([40 + failures // 4, 4 + failures // 40], [60, 4], [200, 15]).tolist()
    return {"n_estimators": rounds, "learning_rate": 0.05, "max_leaf_nodes": leaves}
