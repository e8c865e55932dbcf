"""The options of ``runout evaluate``."""

import os
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from runout.data.roles import Roles, TruthRoles
from runout.pipeline.options import CORRECTIVE, ClassOptions, Corrective, DecisionOptions
from runout.pipeline.spec import (
    Accepts,
    Column,
    Columns,
    Duration,
    Number,
    Placeholder,
    Sources,
    option,
)
from runout.pipeline.traits import FormHints


def _as_absolute(path: Any) -> Any:
    """So that a saved study finds the model from anywhere."""
    return str(Path(path).expanduser().absolute()) if isinstance(path, str | os.PathLike) else path


class EvaluateSpec(ClassOptions, DecisionOptions):
    """The options of ``runout.evaluate``.

    Examples
    --------
    >>> import runout
    >>> import polars as pl
    >>> units = pl.DataFrame({"failed": [0, 0, 0, 1] * 25, "risk": [0.1, 0.2, 0.3, 0.8] * 25})
    >>> result = runout.evaluate(units, truth="failed", score="risk", threshold=0.5)
    >>> print(result.verdict)
    useful
    """

    question = "evaluate"
    positional = "file"
    form_hints = FormHints(splits_by_lot=True)

    file: Sources = option("Predictions and outcomes; several files join on --id.", "inputs", ())
    model: Annotated[
        str | None, BeforeValidator(_as_absolute), Placeholder("MODEL"), Accepts("Location | None")
    ] = option(
        "The Runout model that made the scores, to compare them with what its validation "
        "promised. It knows the roles, the threshold and the costs.",
        "inputs",
    )
    failures: Sources = option("A log of failures: a row per machine and time.", "inputs", ())

    truth: Column = option("What really happened; blank rows are left out.", "roles")
    score: Columns = option(
        "The prediction: a probability, any score that is higher for the bad class, a class or a "
        "number. For several classes, also a probability column for each.",
        "roles",
        (),
    )
    id: Columns = option("What names a unit or machine.", "roles", ())
    corrective: Corrective = option(CORRECTIVE, "roles")
    time: Column = option("When; with --id, failures caught and lead times are counted.", "roles")
    horizon: Duration = option(
        "Where --truth marks the failure itself: how long before it an alarm counts.", "roles"
    )
    group: Column = option("Lots or the like, whose rows err together.", "roles")
    trust: Columns = option("Columns whose zeros and far-off codes are real.", "roles", ())

    threshold: Number = option("Call a row bad from this score (default: the best).", "decision")

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if not self.file:
            raise ValueError("Name the file that holds the predictions.")
        if self.failures and (self.truth or not self.model):
            raise ValueError("--failures goes with --model, and takes the place of --truth.")
        if not self.model and (self.truth is None or not self.score):
            raise ValueError("Name the outcome with --truth and the prediction with --score.")
        if self.horizon and not (self.model or (self.id and self.time)):
            raise ValueError("--horizon needs --id and --time.")
        others = (self.recall, self.false_alarm_rate, self.capacity)
        if self.threshold is not None and any(other is not None for other in others):
            raise ValueError("--threshold cannot go with another option that sets the threshold.")
        return self

    @property
    def roles(self) -> Roles:
        return TruthRoles(id=self.id, target=self.truth, time=self.time, group=self.group)


SPEC = EvaluateSpec
