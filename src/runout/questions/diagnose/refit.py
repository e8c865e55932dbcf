"""Refitting a network that was learned from cases with a known fault."""

from typing import Any

import numpy as np

from runout import bayes
from runout.pipeline.refit.hook import UnitRefit
from runout.questions.diagnose.question import is_given_model
from runout.schema.target import Target


class CasesRefit(UnitRefit):
    noun = "case"

    @classmethod
    def suits(cls, spec: Any) -> bool:
        return bool(spec.target) and not spec.is_of_wear and not is_given_model(spec.table[0])

    @property
    def y(self) -> np.ndarray:
        classes = self.data.cases.classes
        return np.where(classes == bayes.MISSING, np.nan, classes)

    def target_of(self, state: Any) -> Target:
        fault = state.binnings[state.target]
        bad = tuple(fault.states[k] for k in state.bad_states)
        return Target(fault.name, "multiclass", tuple(fault.states), bad)


REFIT = CasesRefit
