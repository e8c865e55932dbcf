"""What a failure study found, beyond what every evaluation has."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from runout.explain import Driver
from runout.features.fleet import FleetFeature
from runout.pipeline.question import Evaluation
from runout.questions.failure._validation import FailureValidation


@dataclass(frozen=True, kw_only=True)
class FailureEvaluation(Evaluation):
    run: FailureValidation
    ranking: list[Driver]
    chief_features: dict[str, FleetFeature]  # by source: the one that carries the most
    visits: pl.DataFrame  # the rows of the work list that call for one
    leaderboard: list[dict[str, Any]]  # where several members were asked for
