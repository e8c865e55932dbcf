"""Cassandra's ``.POMDP`` file format."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from runout.bayes._pomdp import Pomdp
from runout.data.errors import InputError, listed

MOST_STATES, MOST_CHOICES, MOST_CELLS = 2000, 1000, 50_000_000
_KEYWORD = re.compile(
    r"(?<!\S)(discount|values|states|actions|observations|start(?:\s+(?:in|ex)clude)?|[TOR])\s*:"
)
_AXES = {
    "T": ("actions", "states", "states"),
    "O": ("actions", "states", "observations"),
    "R": ("actions", "states", "states", "observations"),
}
_Index = tuple[int | slice, ...]


@dataclass(frozen=True)
class _Statement:
    line: int
    keyword: str
    body: str

    def refusal(self, cause: str) -> InputError:
        return InputError(f"Line {self.line}, '{self.keyword}:' {cause}.")

    def numbers(self, words: list[str], shape: tuple[int, ...]) -> np.ndarray:
        try:
            values = np.array(words, dtype=float)
        except ValueError as error:
            raise self.refusal(f"needs numbers, and {error}") from None
        if values.size != np.prod(shape) or not np.isfinite(values).all():
            raise self.refusal(f"has {values.size} values and needs {np.prod(shape):.0f} numbers")
        return values.reshape(shape)

    def place(self, word: str, names: dict[str, int]) -> int | slice:
        if word == "*":
            return slice(None)
        if word not in names and not (word.isdecimal() and int(word) < len(names)):
            raise self.refusal(f"names '{word}', which is not one of {listed(names)}")
        return names[word] if word in names else int(word)


def parse_pomdp(text: str) -> Pomdp:
    """The model in a file. Later statements override earlier ones, as the format says."""
    statements = list(_statements(text))
    head = {one.keyword: one for one in statements if one.keyword not in _AXES}
    if absent := [
        key for key in ("discount", "states", "actions", "observations") if key not in head
    ]:
        raise InputError(f"It has no line for {listed(absent)}, which a .POMDP file begins with.")
    names = {key: _names(head[key]) for key in ("states", "actions", "observations")}
    states, actions, observations = map(len, names.values())
    if actions * states * max(states, observations) > MOST_CELLS:
        raise InputError(f"Its tables would pass the limit of {MOST_CELLS:,} numbers.")
    kind = head["values"].body.strip().lower() if "values" in head else "reward"
    if kind not in ("reward", "cost"):
        raise head["values"].refusal("must be reward or cost")
    discount = float(head["discount"].numbers(head["discount"].body.split(), ()))
    if not 0 <= discount <= 1:
        raise head["discount"].refusal("must lie between 0 and 1")
    start = _start(head, names["states"])
    tables = {key: np.zeros([len(names[axis]) for axis in _AXES[key]]) for key in "TO"}
    payments = []
    for statement in (one for one in statements if one.keyword in _AXES):
        index, values = _entry(statement, names, start)
        if statement.keyword == "R":
            payments.append((index, values))
        else:
            tables[statement.keyword][index] = values
    transitions, emissions = (_as_rows(key, tables[key], names) for key in "TO")
    rewards = _expected_rewards(payments, transitions, emissions) * (-1 if kind == "cost" else 1)
    labels = (tuple(names["states"]), tuple(names["actions"]), tuple(names["observations"]))
    return Pomdp(*labels, transitions, emissions, rewards, discount, start, kind == "cost")


def _statements(text: str) -> Iterator[_Statement]:
    text = re.sub(r"#.*", "", text)
    # After a colon, T, O or R is the name of a state or an action.
    found = [m for m in _KEYWORD.finditer(text) if not _follows_colon(text, m.start())]
    line, place = 1, 0
    for match, end in zip(found, [*(m.start() for m in found[1:]), len(text)], strict=False):
        line, place = line + text.count("\n", place, match.start()), match.start()
        yield _Statement(line, " ".join(match[1].split()), text[match.end() : end])


def _follows_colon(text: str, place: int) -> bool:
    return text[max(place - 20, 0) : place].rstrip(" \t").endswith(":")


def _names(statement: _Statement) -> dict[str, int]:
    words, most = (
        statement.body.split(),
        MOST_STATES if statement.keyword == "states" else MOST_CHOICES,
    )
    is_count = len(words) == 1 and words[0].isdecimal()
    count = int(words[0][:12]) if is_count else len(words)
    if not 0 < count <= most:
        raise statement.refusal(f"has {count:,} entries, and 1 to {most:,} can be solved")
    if len(set(words)) < len(words):
        raise statement.refusal("repeats a name")
    return {str(name): place for place, name in enumerate(range(count) if is_count else words)}


def _start(head: dict[str, _Statement], states: dict[str, int]) -> np.ndarray:
    statement = next((one for key, one in head.items() if key.startswith("start")), None)
    words = statement.body.split() if statement else []
    if not statement or words == ["uniform"]:
        return np.full(len(states), 1 / len(states))
    is_numbers = all(re.match(r"[-+.\d]", word) for word in words)
    if statement.keyword == "start" and is_numbers and (len(words) > 1 or len(states) == 1):
        start = statement.numbers(words, (len(states),))
        if (start < 0).any() or abs(start.sum() - 1) > 0.011:
            raise statement.refusal(f"adds up to {start.sum():g}, and not to 1")
        return start / start.sum()
    chosen = np.zeros(len(states), bool)
    for word in words:
        chosen[statement.place(word, states)] = True
    if not (chosen := chosen ^ statement.keyword.endswith("exclude")).any():
        raise statement.refusal("leaves no state to start in")
    return chosen / chosen.sum()


def _entry(
    statement: _Statement, names: dict[str, dict[str, int]], start: np.ndarray
) -> tuple[_Index, np.ndarray]:
    axes = [names[axis] for axis in _AXES[statement.keyword]]
    *fields, last = statement.body.split(":")
    final, *words = last.split() or [""]
    fields = [*map(str.strip, fields), final]
    if not 1 + (statement.keyword == "R") <= len(fields) <= len(axes):
        raise statement.refusal(f"has {len(fields)} fields between its colons")
    index = tuple(statement.place(word, axis) for word, axis in zip(fields, axes, strict=False))
    shape = tuple(map(len, axes[len(fields) :]))
    if words == ["uniform"] and shape:
        return index, np.full(shape, 1 / shape[-1])
    if words == ["identity"] and len(shape) == 2:
        return index, np.eye(*shape)
    if words == ["reset"] and shape[-1:] == start.shape:
        return index, start
    return index, statement.numbers(words, shape)


def _as_rows(key: str, table: np.ndarray, names: dict[str, dict[str, int]]) -> np.ndarray:
    sums = table.sum(axis=2)
    for action, state in np.argwhere((np.abs(sums - 1) > 0.011) | (table < 0).any(axis=2)):
        raise InputError(
            f"The row '{key}: {list(names['actions'])[action]} : {list(names['states'])[state]}' "
            f"must be probabilities that add up to 1, and they give {sums[action, state]:g}."
        )
    return table / sums[..., None]


def _expected_rewards(
    payments: list[tuple[_Index, np.ndarray]], transitions: np.ndarray, emissions: np.ndarray
) -> np.ndarray:
    """Expected rewards as actions x states, without building the full table of four axes."""
    rewards = np.zeros(transitions.shape[:2])
    applying: dict[tuple[int, int], list[tuple[_Index, np.ndarray]]] = {}
    for index, values in payments:
        covers_all = all(isinstance(place, slice) for place in index[2:])
        for pair in product(_covered(index[0], len(rewards)), _covered(index[1], len(rewards.T))):
            if covers_all or pair not in applying:
                applying[pair] = []
            applying[pair].append((index[2:], values))
    for (action, state), entries in applying.items():
        table = np.zeros(emissions.shape[1:])
        for index, values in entries:
            table[index] = values
        rewards[action, state] = transitions[action, state] @ (table * emissions[action]).sum(
            axis=1
        )
    return rewards


def _covered(place: int | slice, count: int) -> range:
    return range(count) if isinstance(place, slice) else range(place, place + 1)
