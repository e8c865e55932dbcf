"""The options that describe wafer maps, for every question that reads them."""

from typing import Annotated, Self

from pydantic import BeforeValidator, model_validator

from runout.pipeline.spec import Column, Columns, Placeholder, Spec, as_texts, option

Bins = Annotated[tuple[str, ...], BeforeValidator(as_texts), Placeholder("BIN,...")]


class MapOptions(Spec):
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
