"""The options of ``runout optimize``."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from runout.data.bounds import parse_bounds
from runout.data.roles import Bounds
from runout.pipeline.calls import as_word
from runout.pipeline.spec import (
    Accepts,
    Column,
    Columns,
    Placeholder,
    Sources,
    Spec,
    as_texts,
    option,
)
from runout.pipeline.traits import FormHints

_MOST_FACTORS = 20


def _as_entries(value: Any) -> tuple[str, ...]:
    """The command line's text, or a mapping whose values are words, pairs or lists of labels."""

    def word(entry: Any) -> str:
        if not isinstance(entry, list | tuple):
            return as_word(entry)
        mark = "|" if any(isinstance(each, str) for each in entry) else ":"
        return mark.join("" if each is None else as_word(each) for each in entry)

    if isinstance(value, Mapping):
        return tuple(f"{name}={word(entry)}" for name, entry in value.items())
    return as_texts(value)


Entries = Annotated[tuple[str, ...], BeforeValidator(_as_entries)]
_ENTRIES = Accepts("str | float | Sequence[str] | Mapping[str, Any] | None")


class OptimizeSpec(Spec):
    """The options of ``runout.optimize``.

    Examples
    --------
    >>> import runout
    >>> from runout.simulate.painting import simulate_painting
    >>> history = simulate_painting(parts=200)
    >>> result = runout.optimize(history, target="adhesion", factors="oven,speed", goal="max")
    >>> sorted(result.decision["settings"])
    ['oven', 'speed']
    """

    question = "optimize"
    positional = "table"
    form_hints = FormHints(
        ("outcome_name",), splits_by_lot=True, main_is_largest=True, main_is_of_units=True
    )

    table: Sources = option("A row per part or run. Without it: a first design.", "inputs", ())
    candidates: Sources = option("The runs that are possible, to suggest from.", "inputs", ())

    target: Columns = option("The outcomes.", "roles", ())
    factors: Columns = option("What can be set: numbers or labels.", "roles", ())
    id: Columns = option("What names a part or run.", "roles", ())
    time: Column = option("When it was made. The latest settings count as today's.", "roles")
    group: Column = option("Lots or the like, which validation never splits.", "roles")
    ignore: Columns = option("Columns to leave out.", "roles", ())
    trust: Columns = option("Columns that the factors do not affect: adjust for them.", "roles", ())

    goal: Annotated[Entries, Placeholder("[COL=]GOAL,..."), _ENTRIES] = option(
        "For each outcome: max, min, a value, LOW:HIGH or a class.", "decision", ()
    )
    bounds: Annotated[Entries, Placeholder("COL=LOW:HIGH,..."), _ENTRIES] = option(
        "What a factor may be set to. For labels, write COL=A|B.", "decision", ()
    )
    probability: Annotated[float, Placeholder("P")] = option(
        "The share of parts in the window that must meet all goals.", "decision", 0.95, gt=0.5, lt=1
    )
    suggest: Annotated[int | None, Placeholder("N")] = option(
        "Propose this many runs to make next.", "decision", ge=1, le=200
    )

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        limited = self.limits
        if not self.table:
            if not (self.suggest and limited):
                raise ValueError(
                    "Name a table. Or, for a first design, give --suggest N and --bounds for "
                    "each factor, as in --bounds oven=160:200,speed=2:6."
                )
            if self.candidates:
                raise ValueError("--candidates needs a table of the runs made so far.")
            return self
        for name in ("target", "factors", "goal"):
            if not getattr(self, name):
                raise ValueError(f"--{name} is required.")
        if len({*self.target, *self.factors}) < len(self.target) + len(self.factors):
            raise ValueError("--factors and --target must name each column only once.")
        if len(self.factors) > _MOST_FACTORS:
            raise ValueError(f"--factors takes at most {_MOST_FACTORS} columns.")
        if self.candidates and not self.suggest:
            raise ValueError("--candidates needs --suggest, the number of runs to choose.")
        return self

    @property
    def limits(self) -> dict[str, Bounds | list[str]]:
        """By factor, its low and high, or its labels."""
        limits: dict[str, Bounds | list[str]] = {}
        for entry in self.bounds:
            name, _, text = entry.rpartition("=")
            try:
                if name and ("|" in text or ":" not in text):
                    limits[name.strip()] = [label.strip() for label in text.split("|")]
                else:
                    limits.update(parse_bounds(entry))
            except ValueError as error:
                raise ValueError(f"--bounds cannot be '{entry}': {error}.") from None
        return limits


SPEC = OptimizeSpec
