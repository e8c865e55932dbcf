"""Causes, symptoms and decisions as an engineer writes them in TOML."""

import tomllib
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from runout.bayes._diagnosis import DiagnosticModel, fault_columns
from runout.bayes._diagram import DiagramDefinition, InfluenceDiagram
from runout.bayes._network import BayesianNetwork, match_choice, parent_indices, reshape_table
from runout.data.errors import InputError, listed

MOST_CAUSES = 20  # of one symptom
_YES_NO = ("yes", "no")
_Probability = Annotated[float, Field(ge=0, le=1)]
_Price = Annotated[float, Field(ge=0)]


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class _Cause(_Entry):
    prior: _Probability
    repair: _Price | None = None
    check: _Price | None = None

    @model_validator(mode="before")
    @classmethod
    def _bare_prior(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"prior": value}


class _Symptom(_Entry):
    causes: dict[str, _Probability] = Field(max_length=MOST_CAUSES)
    leak: _Probability = 0.0
    check: _Price | None = None

    def table(self) -> np.ndarray:
        """The noisy-OR table: the symptom is absent only if no present cause produces it."""
        absent = np.array(1 - self.leak)
        for strength in self.causes.values():
            absent = np.multiply.outer(absent, [1 - strength, 1])
        return np.stack([1 - absent, absent], axis=-1)


class _Cost(_Entry):
    given: list[str] = []
    table: Any


class _Chance(_Cost):
    states: list[str] = list(_YES_NO)


class _Test(_Chance):
    cost: _Price


class _Decision(_Entry):
    options: list[str] = Field(min_length=1)
    knows: list[str] = []


class _File(_Entry):
    causes: dict[str, _Cause] = {}
    symptoms: dict[str, _Symptom] = {}
    chance: dict[str, _Chance] = {}
    tests: dict[str, _Test] = {}
    decisions: dict[str, _Decision] = {}
    costs: dict[str, _Cost] = {}

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        names = [*self.causes, *self.symptoms, *self.chance, *self.tests, *self.decisions]
        if twice := {name for name in names if names.count(name) > 1}:
            raise ValueError(f"{listed(sorted(twice))} is defined in two sections")
        return self


def parse_toml(text: str) -> DiagnosticModel | InfluenceDiagram:
    """Causes and symptoms, or an influence diagram if there are decisions."""
    file = _validated(text)
    parts = DiagramDefinition()
    for name, cause in file.causes.items():
        parts.chance[name] = (_YES_NO, (), [cause.prior, 1 - cause.prior])
    for name, symptom in file.symptoms.items():
        for parent in symptom.causes:
            if parent in file.chance and file.chance[parent].states != list(_YES_NO):
                raise InputError(f"'{parent}' causes '{name}', so its states must be yes and no.")
        parts.chance[name] = (_YES_NO, list(symptom.causes), symptom.table())
    parts.chance |= {name: (c.states, c.given, c.table) for name, c in file.chance.items()}
    if file.decisions or file.costs or file.tests:
        return _diagram(file, parts)
    network = BayesianNetwork.of(parts.chance)
    checked: Mapping[str, _Cause | _Symptom] = {**file.causes, **file.symptoms}
    return DiagnosticModel(
        network,
        fault_columns(network, dict.fromkeys(file.causes, "yes")),
        check_costs={name: own.check for name, own in checked.items() if own.check is not None},
        repair_costs={f"{n}=yes": c.repair for n, c in file.causes.items() if c.repair is not None},
    )


def _validated(text: str) -> _File:
    try:
        content = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"It is not valid TOML: {error}.") from None
    if "question" in content:
        raise InputError("It is a study, and not a network. Repeat it with 'runout run'.")
    try:
        return _File.model_validate(content)
    except ValidationError as error:
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        place, cause = fault["loc"], fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            keys = (_File if len(place) == 1 else _ENTRIES[str(place[0])]).model_fields
            cause = f"the keys here are {listed(keys)}"
        raise InputError(f"{'.'.join(map(str, place)) or 'Names'}: {cause}.") from None


_ENTRIES: dict[str, type[_Entry]] = {
    "causes": _Cause,
    "symptoms": _Symptom,
    "chance": _Chance,
    "tests": _Test,
    "decisions": _Decision,
    "costs": _Cost,
}


def _diagram(file: _File, parts: DiagramDefinition) -> InfluenceDiagram:
    """A test becomes a decision, a result that is 'not tested' without it, and a cost."""
    if not file.decisions:
        raise InputError("Tests and costs need a decision. Add one under [decisions].")
    states = {name: own[0] for name, own in parts.chance.items()}
    states |= {name: decision.options for name, decision in file.decisions.items()}
    states |= {name: [*test.states, "not tested"] for name, test in file.tests.items()}
    sizes, waiting = [len(own) for own in states.values()], dict(file.tests)
    awaited = [name for decision in file.decisions.values() for name in decision.knows]
    unclaimed = [
        name for name in file.tests if match_choice(name, list(dict.fromkeys(awaited))) is None
    ]
    earlier: list[str] = []
    for name, decision in file.decisions.items():
        knows = [list(states)[k] for k in parent_indices(decision.knows, list(states), name)]
        earlier += [known for known in knows if known not in file.tests and known not in earlier]
        for test in [test for test in waiting if test in (*knows, *unclaimed)]:
            own, choice = waiting.pop(test), f"do {test}"
            shape = tuple(sizes[k] for k in parent_indices(own.given, list(states), test))
            table = np.zeros((2, *shape, len(own.states) + 1))
            table[0, ..., -1] = 1
            table[1, ..., :-1] = reshape_table(test, own.table, (*shape, len(own.states)))
            parts.decisions[choice] = (("no", "yes"), list(earlier))
            parts.chance[test] = (states[test], [choice, *own.given], table)
            parts.costs[f"price of {test}"] = ([choice], [0, own.cost])
            earlier += [choice, test]
        parts.decisions[name] = (decision.options, list(earlier))
        earlier.append(name)
    parts.costs |= {name: (cost.given, cost.table) for name, cost in file.costs.items()}
    diagram = parts.diagram()
    place = diagram.network.variable
    tests = tuple((place(f"do {name}"), place(name), t.cost) for name, t in file.tests.items())
    return replace(diagram, tests=tests)
