"""The options of ``runout wafers``."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import field_validator, model_validator

from runout.pipeline.options import ClassOptions, DecisionOptions, MapOptions
from runout.pipeline.spec import ArraySources, Column, Columns, Names, flag, option
from runout.pipeline.traits import FormHints, LargeInputs

MODELS = ("boosting", "svm", "cnn", "lasso")
_NEED_A_TARGET = ("models", "split", "positive", "trust", *DecisionOptions.model_fields)


class WafersSpec(ClassOptions, DecisionOptions, MapOptions):
    """The options of ``runout.wafers``.

    Examples
    --------
    >>> import runout
    >>> from runout.simulate.wafers import simulate_sort
    >>> dies = simulate_sort(wafers=20, unlabelled=0).dies
    >>> result = runout.wafers(dies, id="wafer", x="x", y="y", bin="bin")
    >>> 0 < result.summary["yield"] < 1
    True
    """

    question = "wafers"
    positional = "maps"
    large_inputs = LargeInputs("wafer", ("maps",), can_sample=False)
    form_hints = FormHints(target_rules=("outcome_name",), joins="maps", splits_by_lot=True)
    scoring_switches: ClassVar[Mapping[str, str]] = {
        "dies": "Of wafer maps: write a row per failed die, with its part in the call."
    }

    maps: ArraySources = option(
        "STDF, KLARF, die tables or arrays, and any table of labels per wafer or outcomes per die.",
        "inputs",
        (),
    )

    target: Column = option(
        "A wafer's pattern or outcome, or a die's later outcome; blank means not known yet.",
        "roles",
    )
    id: Columns = option("What names a wafer.", "roles", ())
    group: Column = option("Lots, which validation never splits (default: by name).", "roles")
    time: Column = option("When a wafer was made; validation then runs forward in time.", "roles")
    split: Column = option("A given split: train, validation or test.", "roles")
    ignore: Columns = option("Columns to leave out.", "roles", ())
    trust: Columns = option("Columns of dies to keep although they look like leaks.", "roles", ())

    models: Names = option(
        "The members of the blend: boosting, svm, lasso, or cnn (with the extra 'deep').",
        "model",
        (),
    )

    @field_validator("maps")
    @classmethod
    def _grids_are_one_source(cls, sources: tuple[Any, ...]) -> tuple[Any, ...]:
        grids = [each for each in sources if hasattr(each, "__array_interface__")]
        is_many = len(grids) == len(sources) > 1 and all(each.ndim == 2 for each in grids)
        return (grids,) if is_many else sources

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if not self.maps:
            raise ValueError("Name the maps: STDF files, die tables or arrays.")
        if unknown := [name for name in self.models if name.casefold() not in MODELS]:
            raise ValueError(
                f"--models does not know '{unknown[0]}'. Choose from {', '.join(MODELS)}."
            )
        own = [name for name in _NEED_A_TARGET if name not in MapOptions.model_fields]
        if not self.target and (given := [name for name in own if getattr(self, name)]):
            raise ValueError(f"{flag(given[0])} needs --target, the column with the labels.")
        return self


SPEC = WafersSpec
