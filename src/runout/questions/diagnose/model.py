"""The saved models of ``diagnose``. Scoring them needs no extra."""

from runout.questions.diagnose._scorers import BeliefModel, CaseModel
from runout.questions.diagnose._wear_model import UpkeepModel

__all__ = ["BeliefModel", "CaseModel", "UpkeepModel"]
