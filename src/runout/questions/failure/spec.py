"""The options of ``runout failure``."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, model_validator

from runout.data.durations import as_length, size_of
from runout.data.errors import InputError
from runout.data.roles import Roles
from runout.pipeline.options import CORRECTIVE, Corrective, CostOptions, Moment
from runout.pipeline.spec import (
    Accepts,
    Column,
    Columns,
    Length,
    Names,
    Number,
    Placeholder,
    Sources,
    as_list,
    option,
)
from runout.pipeline.traits import FormHints, LargeInputs


def _as_lengths(value: Any) -> tuple[str | None, ...]:
    lengths = tuple(map(as_length, as_list(value)))
    if not all(size_of(length or "0") > 0 for length in lengths):
        raise ValueError("it must be longer than zero")
    return lengths


Lengths = Annotated[
    tuple[str, ...],
    BeforeValidator(_as_lengths),
    Placeholder("DURATION,..."),
    Accepts("str | float | timedelta | Sequence[str | float | timedelta]"),
]


class FailureSpec(CostOptions):
    """The options of ``runout.failure``.

    Examples
    --------
    >>> import runout
    >>> from runout.simulate.fleet import simulate_fleet
    >>> fleet = simulate_fleet(machines=8, days=240, every=24)
    >>> readings, failures = fleet.readings, fleet.failures
    >>> result = runout.failure(readings, failures=failures, horizon="3d", models="boosting")
    >>> "work_list" in result.tables
    True
    """

    question = "failure"
    positional = "readings"
    sure_files = ("model.runout", "predictions.csv", "work_list.csv")
    large_inputs = LargeInputs(
        "machine",
        ("readings",),
        beside=("failures", "maintenance", "events", "attributes"),
        bytes_per_cell=200,
    )
    form_hints = FormHints(
        joins="fleet", main_is_largest=True, skips_side_tables=True, timeless_tables="attributes"
    )
    scoring_switches: ClassVar = {
        "all_rows": "Score every reading, and not only each machine's latest."
    }

    readings: Sources = option("Sensors and operating conditions, a row per reading.", "inputs", ())
    failures: Sources = option("The failure log: machine, time and any component.", "inputs", ())
    maintenance: Sources = option("The log of repairs and replacements.", "inputs", ())
    events: Sources = option("Other logs: errors, warnings, operators' shifts.", "inputs", ())
    attributes: Sources = option("Tables with a row per machine or per operator.", "inputs", ())

    id: Columns = option("What names a machine.", "roles", ())
    time: Column = option("When: dates, or a running number such as cycles.", "roles")
    component: Column = option("The failure log's column that says what failed.", "roles")
    corrective: Corrective = option(CORRECTIVE, "roles")
    ignore: Columns = option("Columns to leave out, of any input.", "roles", ())
    trust: Columns = option("Inputs to keep although they look like leaks or ids.", "roles", ())
    known_after: Length = option(
        "How long after its stamp a reading is known, such as 1d for daily means.", "roles"
    )

    horizon: Lengths = option(
        "How far ahead to warn, such as 24h. Of several, such as 1d,7d,30d, the first sets the "
        "alarm and each gets a probability.",
        "prediction",
        (),
    )
    lead: Length = option("The least warning that is of use, such as 4h.", "prediction")
    downtime: Length = option(
        "How long a failed machine stands (default: until its logged repair).", "prediction"
    )
    test_from: Moment = option("Learn before this time, and judge from it on.", "validation")
    new_machines: bool = option(
        "Judge on machines that the model has not seen, as well as later.", "validation", False
    )

    recall: Number = option(
        "Set the threshold to catch this share of the failures.", "decision", gt=0, le=1
    )
    false_alarms: Number = option(
        "Set the threshold for at most this many needless visits per machine-year.",
        "decision",
        ge=0,
    )

    windows: Lengths = option("The windows of the features (default: chosen).", "model", ())
    models: Names = option(
        "The members of the blend, as for quality, with the networks rnn, lstm and gru (default: "
        "boosting,extra-trees). Several give a leaderboard.",
        "model",
        (),
    )

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if not self.failures:
            raise ValueError(
                "Give --failures, a log of which machine failed when. With no failures on "
                "record, 'runout anomaly' finds abnormal behaviour instead."
            )
        if not self.horizon:
            raise InputError(
                "Give --horizon, how far ahead to warn, such as 24h.", option="horizon"
            )
        if len(set(map(size_of, self.horizon))) < len(self.horizon):
            raise ValueError("--horizon names one length twice. Drop one.")
        if self.lead and size_of(self.lead) >= min(map(size_of, self.horizon)):
            raise ValueError("--lead must be shorter than --horizon.")
        if self.recall is not None and self.false_alarms is not None:
            raise ValueError("--recall and --false-alarms each set the threshold. Give one.")
        return self

    @property
    def roles(self) -> Roles:
        return Roles(id=self.id, time=self.time)


SPEC = FailureSpec
