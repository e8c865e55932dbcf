"""Groups of options that several questions share."""

from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import BeforeValidator, model_validator

from runout.data.errors import InputError
from runout.data.steps import PreparationStep, as_steps
from runout.pipeline.spec import (
    LABELS,
    NAMES,
    Accepts,
    Classes,
    Column,
    Columns,
    Number,
    Placeholder,
    Spec,
    as_names,
    as_texts,
    flag,
    option,
)

if TYPE_CHECKING:
    from runout.decide import Costs, PolicyConstraints

_RULES = ("recall", "false_alarm_rate", "capacity")

CORRECTIVE = (
    "The log's work types that are breakdowns, such as type=PM01,PM03; or all (default: by their "
    "words)."
)
Corrective = Annotated[str | None, Placeholder("COL=A,B")]
Bins = Annotated[tuple[str, ...], BeforeValidator(as_texts), Placeholder("BIN,..."), LABELS]
Steps = Annotated[tuple[str, ...], BeforeValidator(as_names), Placeholder("STEP,..."), NAMES]
Moment = Annotated[
    str | None,
    BeforeValidator(lambda value: value if value is None else str(value)),
    Placeholder("DATE"),
    Accepts("str | float | date | None"),
]


class ClassOptions(Spec):
    positive: Classes = option("The bad classes (default: by meaning, such as FAIL).", "roles", ())
    target_kind: Literal["classes", "number"] | None = option(
        "Settles an outcome of a few whole numbers (default: a count is a number).", "roles"
    )


class CostOptions(Spec):
    cost_miss: Number = option("The cost of a missed bad unit or failure.", "decision", gt=0)
    cost_false_alarm: Number = option("The cost of a false alarm.", "decision", gt=0)

    @model_validator(mode="after")
    def _costs_come_together(self) -> Self:
        if (self.cost_miss is None) != (self.cost_false_alarm is None):
            blank = "cost_miss" if self.cost_miss is None else "cost_false_alarm"
            raise InputError("Give --cost-miss and --cost-false-alarm together.", option=blank)
        return self

    @property
    def costs(self) -> "Costs | None":
        from runout.decide import Costs

        if self.cost_miss is None or self.cost_false_alarm is None:
            return None
        return Costs(self.cost_miss, self.cost_false_alarm, getattr(self, "cost_inspect", None))


class DecisionOptions(CostOptions):
    cost_inspect: Number = option("The cost of an inspection.", "decision", ge=0)
    recall: Number = option(
        "Set the threshold to catch this share of the bad.", "decision", gt=0, le=1
    )
    false_alarm_rate: Number = option(
        "Set the threshold to flag at most this share of the good.", "decision", ge=0, lt=1
    )
    capacity: Number = option(
        "Set the threshold to flag at most this share of all.", "decision", gt=0, lt=1
    )

    @model_validator(mode="after")
    def _decision_is_clear(self) -> Self:
        if self.cost_inspect is not None and self.cost_miss is None:
            raise ValueError("--cost-inspect needs --cost-miss and --cost-false-alarm.")
        if len(rules := [flag(name) for name in _RULES if getattr(self, name) is not None]) > 1:
            raise ValueError(f"{' and '.join(rules)} each set the threshold. Give one of them.")
        return self

    @property
    def demands(self) -> "PolicyConstraints":
        from runout.decide import PolicyConstraints

        return PolicyConstraints(
            **{name: getattr(self, name, None) for name in PolicyConstraints.__dataclass_fields__}
        )


class MapOptions(Spec):
    """The options that describe wafer maps."""

    x: Column = option("A die's or a site's place across.", "maps")
    y: Column = option("Its place upward.", "maps")
    bin: Column = option("A die's bin.", "maps")
    pass_bin: Bins = option("The bins that pass (default: 1, or as STDF states).", "maps", ())
    value: Columns = option(
        "Measurements per site, such as thickness, in place of bins.", "maps", ()
    )

    @model_validator(mode="after")
    def _bins_or_values(self) -> Self:
        if self.value and self.pass_bin:
            raise ValueError("--value reads measurements, which have no --pass-bin. Drop one.")
        return self


class PrepareOptions(Spec):
    """The option that prepares traces."""

    prepare: Steps = option(
        "Steps applied to each curve, in order. Filter: axis:LOW:HIGH, values:LOW:HIGH. "
        "Reduce: grid:N, bin:WIDTH, thin:N. Rescale: centre, scale, minmax, standardise, log, "
        "sqrt, square, exp, logit, negate. Align: align:start, :max, :min, :unit, :step, :dtw, "
        ":dtw-open. Spectra: snv, msc, savgol:WINDOW:ORDER:DERIVATIVE, detrend:DEGREE, baseline. "
        "STEP@SENSOR changes only that sensor, or aligns by it.",
        "inputs",
        (),
    )

    @model_validator(mode="after")
    def _steps_can_be_read(self) -> Self:
        as_steps(self.prepare)
        return self

    @property
    def steps(self) -> tuple[PreparationStep, ...]:
        return as_steps(self.prepare)


def failure_option(spec: Spec) -> str | None:
    """The option that says which lives end in failure. More than one is refused."""
    names = ("failed", "censored", "failures", "all_failed")
    given = [flag(name) for name in names if name in spec.given()]
    if len(given) > 1:
        raise InputError(f"{' and '.join(given)} each say what failed. Give one of them.")
    return given[0] if given else None
