"""How a model of units takes its inputs: the same in training and in scoring."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from runout.data.tags import saved
from runout.data.units import Units
from runout.schema.error_codes import Codes, units_without_codes
from runout.schema.input_schema import InputSchema
from runout.schema.screening import SelectedInputs


@saved("schema.model_inputs")
@dataclass(frozen=True)
class ModelInputs:
    reading: dict[str, Any]  # an ``InputSchema``
    selected: SelectedInputs
    error_codes: Codes

    @cached_property
    def schema(self) -> InputSchema:
        return InputSchema.from_dict(self.reading)

    def apply(self, units: Units) -> Units:
        """Only the inputs that the model uses, with their error codes as missing."""
        return units_without_codes(self.selected.narrow(units), self.error_codes)
