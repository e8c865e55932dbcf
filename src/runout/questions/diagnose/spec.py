"""The options of ``runout diagnose``."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, model_validator

from runout.data.address import Address, is_address
from runout.data.errors import InputError
from runout.data.roles import Roles
from runout.pipeline.options import CORRECTIVE, Corrective
from runout.pipeline.spec import (
    Accepts,
    Classes,
    Column,
    Columns,
    Number,
    Placeholder,
    Sources,
    Spec,
    as_names,
    flag,
    option,
)
from runout.pipeline.traits import FormHints

Approach = Literal["cases", "network", "diagram", "wear", "pomdp"]

_QUERY = ("evidence", "do", "target", "positive", "causes", "check_costs", "repair_costs", "id")
_LEARNING = ("time", "group", "split", "ignore", "trust", "require", "forbid", "order", "bins")
_UPKEEP = ("cost_miss", "cost_replace", "cost_repair", "cost_inspect", "cost_run")
_ENDS = ("failed", "censored", "failures", "all_failed")
_WEAR = ("id", "time", "ignore", "maintenance", "settings", "stages", "discount", *_ENDS, *_UPKEEP)
_USES: dict[Approach, tuple[str, tuple[str, ...]]] = {
    "cases": ("a table of cases", (*_QUERY, *_LEARNING)),
    "network": ("a given network", _QUERY),
    "diagram": ("an influence diagram", ("evidence",)),
    "wear": ("histories of wear", (*_WEAR, "corrective", "repair_effect", "inspect_accuracy")),
    "pomdp": ("a .POMDP file", ("belief", "discount")),
}


def _as_pairs(value: Any) -> Any:
    """``a=1,b=2`` or a mapping. Other commas belong to the first name, or to a value."""
    if isinstance(value, Mapping):
        return tuple(f"{name}={item}" for name, item in value.items() if item is not None)
    pairs: list[str] = []
    pieces = value or ()
    if isinstance(value, str):
        name, mark, rest = value.strip(" ,").partition("=")
        first, *others = rest.split(",")
        pieces = [name + mark + first, *others]
    for piece in pieces:
        if "=" in str(piece):
            pairs.append(str(piece).strip())
        elif pairs and isinstance(value, str):
            pairs[-1] += f",{piece}"
        elif piece:
            raise ValueError("write NAME=VALUE, such as pressure=low")
    return tuple(pairs)


def _as_amounts(value: Any) -> Any:
    for pair in (pairs := _as_pairs(value)):
        try:
            is_sound = 0 <= float(pair.rpartition("=")[2]) < math.inf
        except ValueError:
            is_sound = False
        if not is_sound:
            raise ValueError("write NAME=X with a number of zero or more, such as seal=400")
    return pairs


def _as_joined(sign: str) -> BeforeValidator:
    def joined(value: Any) -> Any:
        items = as_names(value)
        if not isinstance(items, list | tuple):
            return items
        return tuple(sign.join(item) if isinstance(item, list | tuple) else item for item in items)

    return BeforeValidator(joined)


_JOINED = Accepts("str | Sequence[str | Sequence[str]] | None")
States = Annotated[
    tuple[str, ...],
    BeforeValidator(_as_pairs),
    Placeholder("NAME=STATE"),
    Accepts("str | Sequence[str] | Mapping[str, Any] | None"),
]
Amounts = Annotated[
    tuple[str, ...],
    BeforeValidator(_as_amounts),
    Placeholder("NAME=X,..."),
    Accepts("str | Sequence[str] | Mapping[str, float] | None"),
]
Arcs = Annotated[tuple[str, ...], _as_joined(":"), Placeholder("FROM:TO,..."), _JOINED]


def amounts(pairs: tuple[str, ...]) -> dict[str, float]:
    return {name.strip(): float(x) for name, _, x in (pair.rpartition("=") for pair in pairs)}


class DiagnoseSpec(Spec):
    """The options of ``runout.diagnose``.

    Examples
    --------
    >>> import runout
    >>> from runout.simulate.callouts import simulate_callouts
    >>> callouts = simulate_callouts(count=300)
    >>> result = runout.diagnose(callouts, id="callout", target="fault", evidence={"casing_c": 62})
    >>> print(result.verdict)
    useful
    """

    question = "diagnose"
    positional = "table"
    form_hints = FormHints(target_rules=("outcome_name",))
    scoring_switches: ClassVar = {"next_check": "Also name the best next check for each case."}

    table: Sources = option(
        "Past cases, a model (.bif, .xmlbif, .toml or .POMDP), or machines' readings.", "inputs", ()
    )
    failures: Sources = option("For wear: a log of the failures.", "inputs", ())
    maintenance: Sources = option("For wear: a log of renewals without a failure.", "inputs", ())

    target: Column = option("The column or variable that names the fault.", "roles")
    positive: Classes = option("The bad classes (default: of two, by meaning).", "roles", ())
    id: Columns = option("What names a case or a machine.", "roles", ())
    time: Column = option("When; validation then runs forward in time.", "roles")
    group: Column = option("Lots or the like, which validation never splits.", "roles")
    split: Column = option("A given split into train and test.", "roles")
    ignore: Columns = option("Columns to leave out.", "roles", ())
    trust: Columns = option("Keep these although they look like an id or a leak.", "roles", ())
    failed: Column = option("For wear: the column that marks a failure.", "roles")
    censored: Column = option("For wear: a status whose 1 means not failed.", "roles")
    corrective: Corrective = option(CORRECTIVE, "roles")
    all_failed: bool = option("For wear: every record ends in failure.", "roles", False)
    settings: Columns = option("For wear: operating settings, which are taken out.", "roles", ())

    evidence: States = option("What was observed; may be repeated.", "decision", ())
    do: States = option("What is set by hand, which says nothing of its causes.", "decision", ())
    causes: Annotated[
        tuple[str, ...], _as_joined("="), Placeholder("NAME[=STATE],..."), _JOINED
    ] = option("The suspects (default: all that lies upstream of the evidence).", "decision", ())
    check_costs: Amounts = option("What can be checked, and at what cost.", "decision", ())
    repair_costs: Amounts = option("The cost of repairing each fault.", "decision", ())
    belief: Amounts = option("For a POMDP: each state's present probability.", "decision", ())
    cost_miss: Number = option("For wear: a failure, with its replacement.", "decision", gt=0)
    cost_replace: Number = option("For wear: a planned replacement.", "decision", gt=0)
    cost_repair: Number = option("For wear: a repair (default: none is offered).", "decision", gt=0)
    cost_inspect: Number = option("For wear: an inspection (default: none).", "decision", gt=0)
    cost_run: Number = option("For wear: running one step when most worn.", "decision", ge=0)
    repair_effect: Number = option(
        "The share of the wear that a repair takes back (default 0.5).", "decision", gt=0, le=1
    )
    inspect_accuracy: Number = option(
        "How often an inspection finds the true stage (default 0.95).", "decision", gt=0, le=1
    )
    discount: Number = option("What a cost one step later counts for.", "decision", gt=0, lt=1)

    require: Arcs = option("Arcs that the learned network must have.", "model", ())
    forbid: Arcs = option("Arcs that it must not have.", "model", ())
    order: Annotated[tuple[str, ...], _as_joined("+"), Placeholder("A+B,C,..."), _JOINED] = option(
        "The stages of the process: no arc points to an earlier one.", "model", ()
    )
    bins: Annotated[int | None, Placeholder("N")] = option(
        "The most bins for a column of numbers.", "model", ge=2, le=30
    )
    stages: Annotated[int | None, Placeholder("N")] = option(
        "For wear: the number of stages (default: chosen by BIC).", "model", ge=2, le=20
    )

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if not self.table:
            raise ValueError(
                "Name a table of cases, a network, a .POMDP file or a fleet's readings."
            )
        if self.positive and not self.target:
            raise ValueError("--positive needs --target.")
        if any(getattr(self, name) for name in _UPKEEP) and not (
            self.cost_miss and self.cost_replace
        ):
            raise ValueError(
                "The costs of wear start with --cost-miss and --cost-replace. Give both."
            )
        for name, needed in (
            ("repair_effect", "cost_repair"),
            ("inspect_accuracy", "cost_inspect"),
        ):
            if getattr(self, name) and not getattr(self, needed):
                raise ValueError(f"{flag(name)} needs {flag(needed)}.")
        return self

    @property
    def is_of_wear(self) -> bool:
        return any(getattr(self, name) for name in _ENDS)

    @property
    def input_name(self) -> str:
        source = self.table[0]
        if isinstance(source, str) and is_address(source):
            return Address(source).short_name or "the query"
        return Path(source).name if isinstance(source, str) else "the input"

    def check_suits(self, approach: Approach) -> None:
        """Refuse an option that this kind of input would not use."""
        kind, used = _USES[approach]
        for name in self.given():
            if name not in (*used, self.positional, *Spec.model_fields):
                home = next(words for words, names in _USES.values() if name in names)
                how = " Say what failed with --failed, --failures or --all-failed."
                remedy = how if approach == "cases" and name in _USES["wear"][1] else " Drop it."
                raise InputError(
                    f"{flag(name)} is for {home}, and this is {kind}.{remedy}", option=name
                )

    @property
    def roles(self) -> Roles:
        named = {name: getattr(self, name) for name in ("target", "time", "group", "split")}
        return Roles(id=self.id, ignore=self.ignore, **named)


SPEC = DiagnoseSpec
