"""Refitting a model of wafers or of dies."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from runout.pipeline.refit.hook import UnitRefit
from runout.pipeline.refit.record import RowKeys, digests
from runout.schema.target import Target


class WafersRefit(UnitRefit):
    @classmethod
    def suits(cls, spec: Any) -> bool:
        return spec.target is not None

    @property
    def noun(self) -> str:  # type: ignore[override]
        return self.data.noun

    def keys(self, rows: np.ndarray) -> RowKeys:
        wafers, lots, own = self.data.wafers, self.data.survey.lots, self.data.wafer[rows]
        time = wafers.column(wafers.roles.time)
        names, lots = digests(wafers.keys), digests([] if lots is None else [lots])
        return RowKeys(
            None if time is None else time[own],
            None if time is not None or names is None or not wafers.roles.id else names[own],
            None if lots is None else lots[own],
        )

    def labels(self, target: Target, y: np.ndarray) -> tuple[Sequence[str], np.ndarray]:
        patterns = self.data.patterns
        return (
            (patterns.names, patterns.targets(y))
            if patterns.is_mixed
            else super().labels(target, y)
        )

    def target_of(self, state: Any) -> Target:
        return state.predictor.target.target


REFIT = WafersRefit
