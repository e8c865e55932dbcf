"""The option that prepares traces, for every question that reads them."""

from typing import Annotated, Self

from pydantic import BeforeValidator, model_validator

from runout.data.steps import Step, as_steps
from runout.pipeline.spec import Placeholder, Spec, as_names, option

Steps = Annotated[tuple[str, ...], BeforeValidator(as_names), Placeholder("STEP,...")]


class PrepareOptions(Spec):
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
    def steps(self) -> tuple[Step, ...]:
        return as_steps(self.prepare)
