"""Runs a scheme and gathers its held-out predictions."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import polars as pl

from runout.data.examples import sample_rows
from runout.data.parallel import cluster_map, parallel_map
from runout.data.units import prepend_keys
from runout.decide import Predictions, decode_outcomes
from runout.explain import Attribution, Driver, rank_drivers
from runout.models import Calibration, fit_blend
from runout.questions.wafers._case import Case
from runout.questions.wafers._learning import fit_panel, fit_spotters, warm_up
from runout.questions.wafers._predictor import Panel, Predictor, answers_of
from runout.questions.wafers._scheme import Scheme
from runout.questions.wafers._scored import has_call, scored
from runout.spatial import WaferNeighbours
from runout.validation import metrics
from runout.validation.baselines import guesses
from runout.validation.resampling import Estimate, clusters_of, estimate
from runout.validation.scores import Record
from runout.validation.splits import Fold

_EXPLAINED = 400  # rows, for the drivers


@dataclass
class _Job:
    rows: np.ndarray
    light: bool
    held: dict[bytes, np.ndarray]


def _run(case: Case, job: _Job) -> tuple[Panel, dict[bytes, np.ndarray]]:
    panel = fit_panel(case, job.rows, job.light)
    return panel, {
        key: answers_of(panel, case.subjects.take(rows)) for key, rows in job.held.items()
    }


@dataclass(frozen=True)
class Trial:
    case: Case
    scheme: Scheme
    predictors: list[Predictor]  # per fold, then the saved model
    answers: list[np.ndarray]  # per fold, for its test rows

    @classmethod
    def run(cls, case: Case, scheme: Scheme) -> "Trial":
        """Each distinct training set is fitted once; lightly if it only tunes a blend."""
        plan = scheme.plan
        jobs: dict[bytes, _Job] = {}
        folds = plan.folds if plan.kind == "given" else (*plan.folds, plan.final)
        for fold in folds:
            for train, held in ((fold.train, fold.test), *fold.tuning):
                job = jobs.setdefault(train.tobytes(), _Job(train, True, {}))
                job.held[held.tobytes()] = held
            jobs[fold.train.tobytes()].light = False
        warm_up(case)
        keys = sorted(jobs, key=lambda key: (jobs[key].light, -len(key)))
        ran = cluster_map(
            partial(_run, case), [jobs[key] for key in keys], "Fitting and validating"
        )
        done = dict(zip(keys, ran, strict=True))

        def tuned(fold: Fold) -> Predictor:
            answers = np.concatenate([done[a.tobytes()][1][b.tobytes()] for a, b in fold.tuning])
            y = case.y[np.concatenate([held for _, held in fold.tuning])]
            tuning = _tuning(case, case.patterns.outputs(answers), y)
            library = None if case.die_inputs else _library(case, scheme, fold.train)
            panel, spotters = done[fold.train.tobytes()][0], fit_spotters(case, fold.train)
            return Predictor(case.aim, case.patterns, panel, tuning, library, spotters)

        on_test = [done[fold.train.tobytes()][1][fold.test.tobytes()] for fold in plan.folds]
        return cls(case, scheme, parallel_map(tuned, folds), on_test)

    @property
    def saved(self) -> Predictor:
        return self.predictors[-1]

    @cached_property
    def rows(self) -> np.ndarray:
        return np.concatenate([fold.test for fold in self.scheme.plan.folds])

    @cached_property
    def record(self) -> Record:
        case, scheme = self.case, self.scheme
        outlooks = [
            each.outlook(own) for each, own in zip(self.predictors, self.answers, strict=False)
        ]
        splits = [(fold.train, fold.test) for fold in scheme.plan.folds]
        wafer = case.wafer[self.rows]
        clusters = clusters_of(
            scheme.groups[wafer], None if scheme.time is None else scheme.time[wafer]
        )
        time = None if scheme.time is None or case.die_inputs else scheme.time
        trivial = guesses(case.y, case.aim.classes, splits, time)
        return Record(
            case.aim, case.y[self.rows], Predictions.joined(outlooks), trivial, clusters, case.seed
        )

    @cached_property
    def by_pattern(self) -> dict[str, dict[str, float]]:
        """How well each pattern is found, alone or in a mixture."""
        patterns, record = self.case.patterns, self.record
        if not record.aim.classes:
            return {}
        true, said = (patterns.targets(each) > 0 for each in (record.y, record.outlook.prediction))
        found = {}
        for name, is_true, is_said in zip(patterns.names, true.T, said.T, strict=True):
            values = metrics.values_of(metrics.alarms(is_true, is_said), len(is_true))
            found[name] = {"count": int(is_true.sum())} | {
                k: values[k] for k in ("precision", "recall", "f1")
            }
        return found

    @cached_property
    def metrics(self) -> dict[str, Estimate]:
        """The record's, and for mixtures the mean F1 of the patterns that they are made of."""
        patterns, record = self.case.patterns, self.record
        if not patterns.is_mixed:
            return record.metrics
        true, said = (patterns.targets(each) for each in (record.y, record.outlook.prediction))

        def card(weights: np.ndarray) -> dict[str, np.ndarray]:
            each = metrics.ratio(weights @ (2 * true * said), weights @ (true + said))
            return {
                "pattern_f1": metrics.ratio(np.nansum(each, axis=1), np.isfinite(each).sum(axis=1))
            }

        return record.metrics | estimate([card], record.clusters, record.seed)

    @cached_property
    def drivers(self) -> list[Driver]:
        """From a sample of the held-out rows: those with a call, if there are enough."""
        folds = self.scheme.plan.folds

        def explained(index: int) -> Attribution:
            predictor, answers = self.predictors[index], self.answers[index]
            called = np.flatnonzero(has_call(predictor, predictor.outlook(answers)))
            own = called if len(called) >= 10 else np.arange(len(answers))
            own = sample_rows(own, _EXPLAINED // len(folds), self.case.seed)
            return predictor.attribution(
                self.case.subjects.take(folds[index].test[own]), answers[own]
            )

        return rank_drivers(parallel_map(explained, range(len(folds))), ())

    @cached_property
    def scorers(self) -> np.ndarray:
        """Per row, the predictor that scores it without having learned from it, or -1."""
        plan = self.scheme.plan
        index = np.full(len(self.case.y), len(self.predictors) - 1)
        index[plan.final.train] = -1
        for place, fold in enumerate(plan.folds):
            index[fold.test] = place
        return index

    @cached_property
    def predictions(self) -> pl.DataFrame:
        """A row per subject: held out where it has an outcome, else by the saved model."""
        case, plan = self.case, self.scheme.plan
        parts = [
            (predictor, fold.test, answers, "test" if plan.kind == "given" else f"fold {k + 1}")
            for k, (predictor, fold, answers) in enumerate(
                zip(self.predictors, plan.folds, self.answers, strict=False)
            )
        ]
        if len(new := np.setdiff1d(np.flatnonzero(self.scorers >= 0), self.rows)):
            parts.append(
                (self.saved, new, answers_of(self.saved.panel, case.subjects.take(new)), "new")
            )
        frames = [
            scored(predictor, case.subjects.take(rows), answers).with_columns(fold=pl.lit(name))
            for predictor, rows, answers, name in parts
        ]
        place = np.full(len(case.y), np.nan)
        place[np.r_[self.rows, new]] = np.arange(len(self.rows) + len(new))
        table = pl.concat(frames, how="diagonal")[pl.Series(place, nan_to_null=True).cast(pl.Int64)]
        table = table.with_columns(pl.col("fold").fill_null("training"))
        outcome = decode_outcomes(case.aim, case.y).alias(case.aim.target.name).to_frame()
        return prepend_keys(outcome, table).select(pl.nth(range(1, table.width + 1)), pl.nth(0))


def _tuning(case: Case, outputs: np.ndarray, y: np.ndarray) -> Calibration:
    aim = case.aim
    if aim.classes and len(aim.target.bad) == aim.classes:
        return Calibration(fit_blend(outputs, y, aim.classes))
    return Calibration.learn(aim, outputs, y)


def _library(case: Case, scheme: Scheme, rows: np.ndarray) -> WaferNeighbours:
    return WaferNeighbours.learn(
        case.subjects.measures, rows, case.wafers.names.to_numpy(), scheme.groups
    )
