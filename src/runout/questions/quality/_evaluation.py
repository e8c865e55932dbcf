"""Everything that a quality study has computed, as its report and summary need it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from runout.decide import TargetSpec
from runout.explain import Driver
from runout.pipeline.question import Evaluation
from runout.questions.quality._data import QualityData
from runout.questions.quality._probes import Probes
from runout.questions.quality._rules import TreeRule
from runout.questions.quality._validation import BlendValidation


@dataclass(frozen=True, kw_only=True)
class QualityEvaluation(Evaluation):
    run: BlendValidation
    deciding: BlendValidation  # the same, unless a stricter split gives the verdict
    is_self_trained: bool
    ranking: list[Driver]
    probes: Probes | None  # where there is a signal to explain
    rules: list[TreeRule]
    gain_kept: float | None  # by those rules
    coefficients: dict[str, list[dict[str, Any]]]
    comparisons: dict[str, list[dict[str, Any]]]  # leaderboard, imbalance, how_early, kinds

    @property
    def data(self) -> QualityData:
        return self.run.data

    @property
    def aim(self) -> TargetSpec:
        return self.data.target

    @property
    def sides(self) -> tuple[tuple[str, np.ndarray], tuple[str, np.ndarray]]:
        """The held-out units to contrast, each side with its name."""
        aim, rows, y = self.aim, self.run.rows, self.run.performance.y
        if aim.has_bad_units:
            return ("Good units", rows[~aim.is_bad(y)]), ("Bad units", rows[aim.is_bad(y)])
        low, high = np.quantile(y, [0.2, 0.8])
        return ("Highest fifth", rows[y >= high]), ("Lowest fifth", rows[y <= low])
