"""Fit and calibrate a model per horizon and per component, and set the threshold of the alarm."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from runout.data.examples import Examples, sample_rows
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
from runout.questions.failure._data import FailureData
from runout.questions.failure._predictor import CalibratedBlend, FailurePredictor, outputs_of
from runout.validation.as_of import AsOf
from runout.validation.cross_validation import FoldFit, Learner
from runout.validation.splitter import NO_ROWS
from runout.validation.visits import LOWEST_COST

_FEWEST_FAILURES = 3  # with fewer, a model only knows the rate
_ROWS_PER_FAILURE = 8  # more would let a tree learn each failure by heart
_MOST_FAILING, _MOST_HEALTHY = 12_000, 30_000
_MOST_CELLS = 2e7
_MOST_TO_CALIBRATE = 100_000
_ROWS_FOR_NORMS = 20_000
_SMALL = {"n_estimators": 50, "learning_rate": 0.12, "max_leaf_nodes": 6}


@dataclass(frozen=True)
class BinaryTask:
    """A yes-or-no question about each moment."""

    y: np.ndarray  # NaN where it is not known or does not arise
    horizon: float
    members: tuple[str, ...] = ()  # without any, a small boosted model
    columns: np.ndarray | None = None  # the only features that it may use


@dataclass(frozen=True)
class TaskFits:
    """The members that one training set gave; an entry per task."""

    norms: PeerBaselines
    members: list[tuple[Member, ...]]
    has_learned: list[bool]


TaskOutputs = tuple[list[np.ndarray], list[bool]]  # per task: the outputs, and ``has_learned``


class FailureLearner(Learner[TaskFits, TaskOutputs]):
    """The tasks are the horizons, then the components, then the first horizon from age alone."""

    def __init__(self, data: FailureData, seed: int) -> None:
        self.data, self.seed = data, seed
        labels, (horizon, *others) = data.labels, data.target.horizons
        ages = np.flatnonzero([measure.form == "age" for measure in data.matrix.measures])
        self.tasks = [
            BinaryTask(data.y, horizon, data.members),
            *(BinaryTask(labels.within(other), other, ("boosting",)) for other in others),
            *(BinaryTask(y, horizon) for y in labels.of_components(horizon).T),
            BinaryTask(data.y, horizon, ("lasso", "boosting"), ages),
        ]

    def warm_up(self, train: AsOf) -> None:
        for name in ("lasso", "boosting", *self.data.members):
            fit_function(name)

    def fit(self, train: AsOf) -> TaskFits:
        matrix, seen = (
            self.data.matrix,
            sample_rows(np.flatnonzero(train.knows(0)), _ROWS_FOR_NORMS),
        )
        norms = PeerBaselines.learn(matrix.x[seen], matrix.measures)
        members, has_learned = zip(
            *(self._fit(task, train, norms) for task in self.tasks), strict=True
        )
        return TaskFits(norms, list(members), list(has_learned))

    def predict(self, fitted: TaskFits, rows: np.ndarray) -> TaskOutputs:
        outputs = outputs_of(fitted.norms, fitted.members, self.data.matrix.x, rows)
        return outputs, fitted.has_learned

    def calibrate(self, fit: FoldFit, members: slice = slice(None)) -> FailurePredictor:
        """``members`` picks among those of the first horizon."""
        alarm = self.calibrate_task(fit, 0, members)
        others = (self._blend(fit, place)[0] for place in range(1, len(self.tasks) - 1))
        return replace(alarm, heads=(*alarm.heads, *others))

    def calibrate_task(
        self, fit: FoldFit, place: int, members: slice = slice(None)
    ) -> FailurePredictor:
        """The blend of one task, and the threshold at which it raises an alarm."""
        data, (head, rows, outputs) = self.data, self._blend(fit, place, members)
        judged, costs = data.judged(rows), data.goal.costs
        watch = data.watch(judged)
        threshold = break_even = float(np.log(costs.false_alarm / costs.miss)) if costs else 0.0
        if len(watch.chances) >= _FEWEST_FAILURES:
            score = head.blend.output(outputs[np.searchsorted(rows, judged)])[:, 0]
            threshold = data.goal.threshold(watch, score)
        if data.goal.rule == LOWEST_COST:  # no visit that is expected to lose money
            threshold = max(threshold, break_even)
        return FailurePredictor(fit.fitted.norms, (head,), threshold)

    def _blend(
        self, fit: FoldFit, place: int, members: slice = slice(None)
    ) -> tuple[CalibratedBlend, np.ndarray, np.ndarray]:
        """Also the rows that tuned it, rising, and their held-out outputs."""
        task, own = self.tasks[place], fit.fitted.members[place][members]
        parts = [(NO_ROWS, np.zeros((0, len(own), 1)))]
        for (_, held), (each, has_learned) in zip(fit.fold.tuning, fit.tuning_outputs, strict=True):
            if has_learned[place]:
                known = fit.fold.train.knows(task.horizon, held)
                parts.append((held[known], each[place][known, members]))
        rows, outputs = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(rows, kind="stable")
        rows, outputs, y = rows[order], outputs[order], task.y[rows[order]]
        if len(np.unique(self.data.labels.next[rows[y == 1]])) < _FEWEST_FAILURES:
            blend = Blend(np.full(len(own), 1 / len(own)), np.zeros(1))
        else:
            some = sample_rows(np.flatnonzero(~np.isnan(y)), _MOST_TO_CALIBRATE)
            blend = fit_blend(outputs[some], y[some].astype(np.float64), 2)
        return CalibratedBlend(own, blend), rows, outputs

    def _fit(
        self, task: BinaryTask, train: AsOf, norms: PeerBaselines
    ) -> tuple[tuple[Member, ...], bool]:
        data, matrix, known = self.data, self.data.matrix, train.knows(task.horizon)
        yes, no = (np.flatnonzero(known & (task.y == answer)) for answer in (1, 0))
        failures = len(np.unique(data.labels.next[yes]))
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
        x = norms.applied(matrix.x[rows])
        kinds = np.array([measure.kind for measure in matrix.measures], np.int8)
        if task.columns is not None:
            kinds[np.setdiff1d(np.arange(len(kinds)), task.columns)] = -1  # no member takes these
        examples = Examples(x, task.y[rows].astype(np.float64), 2, kinds, course=matrix.course)
        options = FitOptions(self.seed, light=True)
        # A network stops early by whole failures, whose moments are near copies of each other.
        episodes = np.where(examples.y == 1, data.labels.next[rows], -1 - rows)
        members = [
            fit_function(name)(examples, options, **_settings(name, failures, episodes))
            for name in task.members
        ]
        members = members or [fit_function("boosting")(examples, options, **_SMALL)]
        return tuple(ShiftedMember(member, shift) for member in members), True


def _settings(member: str, failures: int, episodes: np.ndarray) -> dict[str, Any]:
    """It is the failures, and not the rows, that say how much boosting can learn."""
    if member in CELLS:
        return {"groups": episodes}
    if member != "boosting":
        return {}
    rounds, leaves = np.clip([40 + failures // 4, 4 + failures // 40], [60, 4], [200, 15]).tolist()
    return {"n_estimators": rounds, "learning_rate": 0.05, "max_leaf_nodes": leaves}
