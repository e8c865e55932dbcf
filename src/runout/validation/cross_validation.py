"""The fold loop: fit each distinct training set once, and gather the held-out outputs."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np

from runout.data.parallel import cluster_map, parallel_map, single_threaded_blas
from runout.validation.splitter import Fold, Splitter, TrainingSet

Fitted = TypeVar("Fitted")
Output = TypeVar("Output")


@dataclass(frozen=True)
class FoldFit(Generic[Fitted, Output]):
    fold: Fold
    fitted: Fitted
    tuning_outputs: list[Output]  # for each of the fold's tuning splits

    @property
    def tuning_rows(self) -> np.ndarray:
        return np.concatenate([held for _, held in self.fold.tuning])


class Learner(Generic[Fitted, Output]):
    """How a question fits and predicts. On a cluster, ``fit`` and ``predict`` run on a copy."""

    stage = "Fitting and validating"  # for the progress bar

    def fit(self, train: TrainingSet) -> Fitted:
        raise NotImplementedError

    def predict(self, fitted: Fitted, rows: np.ndarray) -> Output:
        raise NotImplementedError

    def fit_for_tuning(self, train: TrainingSet) -> Fitted:
        """A fit whose outputs only tune other fits, and which may therefore be cheaper."""
        return self.fit(train)

    def calibrate(self, fit: FoldFit[Fitted, Output]) -> Any:
        """The finished model of a fold, with whatever is learned from its tuning outputs."""
        return fit.fitted

    def warm_up(self, train: TrainingSet) -> None:
        """Import and cache on the caller's thread what several threads would otherwise race for."""

    def release(self, fitted: Fitted) -> None:
        """Free what was cached for a fit that only tuned."""


@dataclass(frozen=True)
class OutOfFold(Generic[Fitted, Output]):
    """``fits`` and ``models`` have an entry per fold and then per refit; ``outputs``, per fold."""

    learner: Any
    splitter: Splitter
    fits: list[FoldFit[Fitted, Output]] = field(default_factory=list)
    models: list[Any] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)

    @property
    def saved(self) -> Any:
        """The model of the last refit."""
        return self.models[-1]

    @property
    def by_fold(self) -> list[tuple[Fold, Any, Output]]:
        """Each fold, its model, and that model's output for the fold's test rows."""
        return list(zip(self.splitter.folds, self.models, self.outputs, strict=False))

    def in_row_order(self, parts: list[np.ndarray]) -> np.ndarray:
        """Values for the test rows of each fold, as one array in which the rows rise."""
        return np.concatenate(parts)[np.argsort(self.splitter.test_rows, kind="stable")]


@dataclass(frozen=True)
class _Job:
    train: TrainingSet
    is_kept: bool  # its model is wanted, and not only its outputs
    held: dict[Hashable, np.ndarray] = field(default_factory=dict)  # sets of rows to predict
    fitted: Any = None
    outputs: dict[Hashable, Any] = field(default_factory=dict)


def cross_validate(
    learner: Learner[Fitted, Output], splitter: Splitter
) -> OutOfFold[Fitted, Output]:
    """Fit the folds, their tuning splits and the refits, on threads or on the cluster."""
    folds = (*splitter.folds, *splitter.refits)
    if not folds:
        return OutOfFold(learner, splitter)
    jobs = {_key(fold.train): _Job(fold.train, True) for fold in folds}
    tests = [(fold.train, fold.test) for fold in splitter.folds]
    for train, held in (*tests, *(split for fold in folds for split in fold.tuning)):
        jobs.setdefault(_key(train), _Job(train, False)).held[_key(held)] = held
    longest_first = sorted(jobs, key=lambda key: (not jobs[key].is_kept, -_size(jobs[key].train)))
    learner.warm_up(jobs[longest_first[0]].train)
    with single_threaded_blas():
        # A lone job stays here, so that any folds inside it can use the cluster.
        run_all = cluster_map if len(jobs) > 1 else parallel_map
        ran = run_all(partial(_run, learner), [jobs[k] for k in longest_first], learner.stage)
        done = dict(zip(longest_first, ran, strict=True))

        def output(train: TrainingSet, held: np.ndarray) -> Output:
            return done[_key(train)].outputs[_key(held)]

        fits = [
            FoldFit(fold, done[_key(fold.train)].fitted, [output(*split) for split in fold.tuning])
            for fold in folds
        ]
        models = parallel_map(learner.calibrate, fits)
    return OutOfFold(learner, splitter, fits, models, [output(*split) for split in tests])


def _run(learner: Learner, job: _Job) -> _Job:
    fitted = learner.fit(job.train) if job.is_kept else learner.fit_for_tuning(job.train)
    outputs = {key: learner.predict(fitted, rows) for key, rows in job.held.items()}
    if not job.is_kept:
        learner.release(fitted)
    return replace(job, held={}, fitted=fitted if job.is_kept else None, outputs=outputs)


def _key(rows: TrainingSet) -> Hashable:
    return rows.tobytes() if isinstance(rows, np.ndarray) else rows


def _size(train: TrainingSet) -> int:
    return len(train) if hasattr(train, "__len__") else 0
