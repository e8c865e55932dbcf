"""Refitting a life model: on lives that ended in failure, or on a table of lifetimes."""

from dataclasses import replace
from typing import Any

import numpy as np

from runout.data.formatting import number
from runout.pipeline.model import Model
from runout.pipeline.refit.hook import NothingToCompare, Refit, matched
from runout.pipeline.refit.losses import PairedLosses, number_losses
from runout.pipeline.refit.record import RowKeys, digests
from runout.schema.drift.sample import InputSample
from runout.survival import Lifetimes, fit_life_law
from runout.validation.splits import assign_folds

_OTHER_UNIT = 3  # times as long or as short
_FOLDS = 5


class LifeRefit(Refit):
    @property
    def _is_table(self) -> bool:
        return self.spec.approach in ("lifetimes", "logs")

    def learned(self) -> RowKeys:
        return self._units() if self._is_table else self._readings(self.data.lives.last)

    def compare(self, old: Model) -> PairedLosses:
        return self._by_lifetimes(old) if self._is_table else self._by_readings(old)

    def _readings(self, rows: np.ndarray) -> RowKeys:
        """A life is known by its machine and its start."""
        records, lives = self.data.records, self.data.lives
        fleet, samples = records.fleet, records.samples
        machines, along = fleet.machines[samples[rows]], fleet.traces.along
        starts = fleet.stamps(along[samples[lives.offsets[:-1]]])[lives.owner[rows]]
        lots = digests([*(column[machines] for column in fleet.ids), starts])
        return replace(RowKeys.of_fleet(fleet, machines, along[samples[rows]]), lots=lots)

    def _by_readings(self, old: Model) -> PairedLosses:
        before: Any = old.state
        if (backtest := self.evaluation.backtest) is None:
            raise NothingToCompare("Too few lives have ended in failure to compare the models.")
        held = backtest.rows
        rows = self.fresh(old, self._readings(held), np.ones(len(held), bool), "reading")
        scores, keys = self.scored_by(old, all_rows=True)[0], self.data.records.keys(held[rows])
        # Neither is asked about lives longer than one of them predicts. A blank is such a life.
        caps = np.minimum(backtest.caps[rows], (old.expected and old.expected.cap) or np.inf)
        was = np.nan_to_num(matched(keys, scores, "prediction"), nan=before.terms.sees_to)
        y, was, new = np.minimum([backtest.true[rows], was, backtest.forecast.point[rows]], caps)
        losses = number_losses(y, was, new, backtest.clusters[rows], "reading")
        return _checked(losses, self.evaluation.model.terms.gap / before.terms.gap, "readings")

    def _units(self) -> RowKeys:
        data = self.data
        if self.spec.approach == "logs":  # a machine has many lives, each known by its length
            return RowKeys(names=digests([*data.schema.keys(data.frame), data.age]))
        sample = data.schema.matrix(data.frame)
        columns = {"age": data.age} | {str(k): own for k, own in enumerate(sample.T)}
        return RowKeys(names=digests(data.schema.keys(data.frame)), sample=InputSample(columns))

    def _by_lifetimes(self, old: Model) -> PairedLosses:
        """The study validates only covariates, so the folds are made here."""
        before: Any = old.state
        data, law = self.data, self.evaluation.model.law
        rows = self.fresh(old, self._units(), data.used, "unit")
        if not data.failed[rows].any():
            raise NothingToCompare("None of the units that are new to the old model has failed.")
        was, now = (
            Lifetimes(data.age, data.failed, data.count, data.entry, own.matrix(data.frame))
            for own in (before.intake, data.schema)
        )
        ages = data.age[data.used & data.failed]
        edges = np.unique(np.r_[0, np.quantile(ages, np.arange(1, 10) / 10), np.nanmax(data.age)])
        fold_of, new = assign_folds(data.failed[rows] * 1.0, rows, _FOLDS, 0), np.zeros(len(rows))
        for fold in np.unique(fold_of):
            held = rows[fold_of == fold]
            fitted = fit_life_law(
                now.only(np.setdiff1d(np.flatnonzero(data.used), held)), law.family, steady=True
            )
            new[fold_of == fold] = fitted.log_losses(now.only(held), edges)
        own, weights = now.only(rows), data.count[rows] / data.count[rows].mean()
        scale = own.count @ (own.age - own.entry) / (own.count @ own.failed)
        level = np.r_[np.log(scale), 0 * law.coefficients[1:]]
        trivial = replace(law, family="weibull", coefficients=level, spread=1.0)
        old_losses = weights * before.law.log_losses(was.only(rows), edges)
        baselines = {"constant failure rate": weights * trivial.log_losses(own, edges)}
        losses = PairedLosses("log loss", "unit", old_losses, weights * new, baselines, rows)
        stretches = law.stretch(own.covariates) / before.law.stretch(was.covariates[rows])
        return _checked(
            losses, float(np.median(stretches)) * law.scale / before.law.scale, "failures"
        )


def _checked(losses: PairedLosses, ratio: float, events: str) -> PairedLosses:
    if 1 / _OTHER_UNIT < ratio < _OTHER_UNIT:
        return losses
    doubt = f"the {events} are {number(ratio)} times as far apart as before. Check the unit of time"
    return replace(losses, doubt=doubt)


REFIT = LifeRefit
