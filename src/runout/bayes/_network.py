"""A discrete Bayesian network as plain arrays."""

import difflib
import math
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.tags import saved

MOST_VARIABLES = 2000
MISSING = -1
_ROUNDING = 0.011  # a row of a table may miss 1 by this much, as 0.33, 0.33, 0.33 does
_SYNONYMS = (
    ("yes", "true", "1", "y", "present"),
    ("no", "false", "0", "n", "absent"),
)

Evidence = Mapping[str, object]


@saved("bayes.network")
@dataclass(frozen=True)
class BayesianNetwork:
    """Variable ``i`` has the table ``tables[i]``, with an axis per parent and its own axis last.

    Beliefs and evidence are matrices of cases x the states of all variables, side by side.
    """

    names: tuple[str, ...]
    states: tuple[tuple[str, ...], ...]
    parents: tuple[tuple[int, ...], ...]
    tables: tuple[np.ndarray, ...]

    @classmethod
    def of(
        cls, variables: Mapping[str, tuple[Sequence[str], Sequence[str], object]]
    ) -> "BayesianNetwork":
        """Build and check a network from each name's states, parents and table."""
        if not 0 < len(variables) <= MOST_VARIABLES:
            raise InputError(
                f"A network has 1 to {MOST_VARIABLES:,} variables, and this has {len(variables):,}."
            )
        names = tuple(variables)
        states = tuple(tuple(map(str, own)) for own, _, _ in variables.values())
        parents, tables = [], []
        for name, own, (_, given, table) in zip(names, states, variables.values(), strict=True):
            if not own or len(set(own)) < len(own):
                raise InputError(f"'{name}' needs states, each with a name of its own.")
            parents.append(parent_indices(given, names, name))
            shape = (*(len(states[parent]) for parent in parents[-1]), len(own))
            tables.append(_as_probabilities(name, table, shape))
        network = cls(names, states, tuple(parents), tuple(tables))
        network.order  # noqa: B018  (refuses a cycle)
        return network

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def sizes(self) -> list[int]:
        return [len(own) for own in self.states]

    @cached_property
    def offsets(self) -> np.ndarray:
        return np.r_[0, np.cumsum(self.sizes)]

    @cached_property
    def owners(self) -> np.ndarray:
        """The variable of each column of beliefs."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @cached_property
    def labels(self) -> list[str]:
        """``variable=state`` for each column of beliefs."""
        return [f"{n}={s}" for n, own in zip(self.names, self.states, strict=True) for s in own]

    @property
    def arcs(self) -> list[tuple[int, int]]:
        return [(parent, child) for child, own in enumerate(self.parents) for parent in own]

    @cached_property
    def order(self) -> tuple[int, ...]:
        """Parents before their children."""
        return topological_order(self.names, self.parents)

    @cached_property
    def ancestry(self) -> np.ndarray:
        """``ancestry[i, j]`` says whether a path of arcs leads from j to i."""
        above = np.zeros((len(self), len(self)), bool)
        for child in self.order:
            for parent in self.parents[child]:
                above[child] |= above[parent]
                above[child, parent] = True
        return above

    def columns(self, variable: int) -> slice:
        return slice(self.offsets[variable], self.offsets[variable + 1])

    def variable(self, name: str) -> int:
        """The index of a variable, whatever its letter case."""
        return index_of(name, self.names, "The network has no variable")

    def state(self, variable: int, state: object) -> int:
        """The index of one of a variable's states."""
        found = match_choice(str(state), self.states[variable])
        if found is None:
            raise InputError(
                f"'{self.names[variable]}' has no state '{state}'. "
                f"Its states are {listed(self.states[variable], 25)}.",
                column=self.names[variable],
            )
        return found

    def codes(self, evidence: Evidence | None) -> np.ndarray:
        """One case: the state of each variable, or ``MISSING``."""
        codes = np.full(len(self), MISSING)
        for name, state in (evidence or {}).items():
            variable = self.variable(name)
            code = self.state(variable, state)
            if codes[variable] not in (MISSING, code):
                raise InputError(f"'{name}' is given two different states. Keep one.")
            codes[variable] = code
        return codes

    def allowed(self, codes: np.ndarray) -> np.ndarray:
        """From cases x variables of codes to a mask of the states that each case permits."""
        own = np.atleast_2d(codes)[:, self.owners]
        return (own == MISSING) | (own == np.arange(self.offsets[-1]) - self.offsets[self.owners])

    def named(self, beliefs: np.ndarray) -> dict[str, dict[str, float]]:
        """One row of beliefs by variable and state."""
        return {
            name: dict(zip(self.states[i], beliefs[self.columns(i)].tolist(), strict=True))
            for i, name in enumerate(self.names)
        }

    def intervened(self, settings: Evidence | None) -> "BayesianNetwork":
        """The network in which these variables are set by hand, and so lose their causes."""
        parents, tables = list(self.parents), list(self.tables)
        for variable, code in enumerate(self.codes(settings)):
            if code != MISSING:
                parents[variable], tables[variable] = (), np.eye(self.sizes[variable])[code]
        return replace(self, parents=tuple(parents), tables=tuple(tables))

    def sample(self, count: int, seed: int = 0) -> pl.DataFrame:
        """Simulated cases, with a column per variable."""
        rng, codes = np.random.default_rng(seed), np.zeros((len(self), count), np.int64)
        for variable in self.order:
            rows = self.tables[variable][tuple(codes[list(self.parents[variable])])]
            codes[variable] = sample_categorical(
                np.broadcast_to(rows, (count, self.sizes[variable])), rng
            )
        parts = zip(self.names, self.states, codes, strict=True)
        return pl.DataFrame([pl.Series(name, own).gather(drawn) for name, own, drawn in parts])


def sample_categorical(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A column number for each row of probabilities."""
    running = probabilities.cumsum(axis=1)
    return (running <= rng.random((len(running), 1)) * running[:, -1:]).sum(axis=1)


def topological_order(names: Sequence[str], parents: Sequence[Sequence[int]]) -> tuple[int, ...]:
    try:
        return tuple(TopologicalSorter(dict(enumerate(parents))).static_order())
    except CycleError as error:
        cycle = " -> ".join(names[variable] for variable in error.args[1])
        raise InputError(f"The arcs form a cycle: {cycle}. Remove one of them.") from None


def match_choice(text: str, choices: Sequence[str]) -> int | None:
    """The index of the one choice that matches: exactly, in other letter case, or as a synonym."""
    if text in choices:
        return choices.index(text)
    wanted, keys = _key(text), [_key(choice) for choice in choices]
    synonyms = next((words for words in _SYNONYMS if wanted in words and len(keys) == 2), ())
    found = [k for k, key in enumerate(keys) if key == wanted]
    found = found or [k for k, key in enumerate(keys) if key in synonyms]
    return found[0] if len(found) == 1 else None


def _key(text: str) -> str:
    try:
        return f"{float(text):.15g}"
    except ValueError:
        return " ".join(unicodedata.normalize("NFKC", text).replace("_", " ").casefold().split())


def index_of(name: str, names: Sequence[str], refusal: str) -> int:
    found = match_choice(name, names)
    if found is None:
        near = difflib.get_close_matches(name, names)
        hint = f"Did you mean {listed(near)}?" if near else f"There are {listed(names, 20)}."
        raise InputError(f"{refusal} '{name}'. {hint}", column=name)
    return found


def parent_indices(given: Sequence[str], names: Sequence[str], owner: str) -> tuple[int, ...]:
    """The indices of the variables on which ``owner`` depends."""
    places = tuple(index_of(name, names, f"'{owner}' depends on the unknown") for name in given)
    if len(set(places)) < len(places):
        raise InputError(f"'{owner}' names one of {listed(given)} twice.")
    return places


def reshape_table(name: str, table: object, shape: tuple[int, ...]) -> np.ndarray:
    """A table of finite numbers, however its rows were nested."""
    try:
        values = np.asarray(table, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"The table of '{name}' must be numbers, in rows of one length.") from None
    if values.size != math.prod(shape):
        raise InputError(
            f"The table of '{name}' has {values.size:,} numbers and needs {math.prod(shape):,}: "
            "one for each combination of states."
        )
    if not np.isfinite(values).all():
        raise InputError(f"The table of '{name}' has gaps. Give every combination of states.")
    return values.reshape(shape)


def _as_probabilities(name: str, table: object, shape: tuple[int, ...]) -> np.ndarray:
    values = reshape_table(name, table, shape)
    sums = values.sum(axis=-1, keepdims=True)
    if (values < 0).any():
        raise InputError(f"The table of '{name}' holds a negative probability.")
    if len(wrong := np.flatnonzero(np.abs(sums - 1) > _ROUNDING)):
        raise InputError(
            f"Row {wrong[0] + 1} of the table of '{name}' adds up to {sums.flat[wrong[0]]:g}, "
            "and not to 1. Correct it."
        )
    return values / sums
