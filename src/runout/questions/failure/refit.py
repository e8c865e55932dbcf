"""Refitting a failure model: both models' risks at the held-out moments."""

import numpy as np

from runout.pipeline.model import Model
from runout.pipeline.refit.hook import NothingToCompare, Refit, matched
from runout.pipeline.refit.losses import PairedLosses, class_losses
from runout.pipeline.refit.record import RowKeys


class FailureRefit(Refit):
    not_repeated = ("test_from",)

    def learned(self) -> RowKeys:
        fleet = self.data.fleet
        return RowKeys.of_fleet(
            fleet, np.arange(len(fleet)), fleet.traces.along[fleet.readings.lasts]
        )

    def compare(self, old: Model) -> PairedLosses:
        data, held = self.data, self.splitter.test_rows
        machines, times, y = data.at.machines[held], data.at.times[held], data.y[held]
        keys = RowKeys.of_fleet(data.fleet, machines, times)
        rows = self.fresh(old, keys, ~np.isnan(y), "moment")
        if not y[rows].any():
            raise NothingToCompare(
                "No failure is logged after the old model's data, so the models cannot be "
                "compared yet. Give the newest --failures."
            )
        moments = data.fleet.keys(machines[rows], times[rows])
        tables = self.scored_by(old, all_rows=True)[0], self.evaluation.tables["predictions"]
        was, new = (matched(moments, table, "probability") for table in tables)
        truth, was, new = (np.column_stack([1 - risk, risk]) for risk in (y[rows], was, new))
        # The moments before one failure err together, and so do a machine's between two failures.
        spells = np.unique([machines, data.labels.next[held]], axis=1, return_inverse=True)[1]
        return class_losses(truth, was, new, spells.ravel()[rows], "moment")


REFIT = FailureRefit
