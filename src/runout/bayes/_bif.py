"""The interchange formats BIF and XMLBIF.

pyAgrum's readers keep single precision and refuse states such as ``<5`` or ``Asy/Patch``, which
published networks use.
"""

import math
import re
from xml.etree import ElementTree

import numpy as np

from runout.bayes._diagram import DiagramDefinition, InfluenceDiagram
from runout.bayes._elimination import MOST_CELLS
from runout.bayes._network import BayesianNetwork, index_of, reshape_table
from runout.data.errors import InputError, listed

_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?(?:\*/|\Z)', re.S)
_PROPERTY = re.compile(r'(?<=[{;])\s*property\s(?:"[^"\n]*"|[^;{}"])*;')
_BLOCK = re.compile(
    r"\s*(network|variable|probability)\b([^{}]*)\{((?:[^{}]|\{[^{}]*\})*+)\}\s*;?", re.I
)
_ENTRY = re.compile(r"(?:(table|default)\b|\((.*)\))([^()]*)", re.S | re.I)


def parse_bif(text: str) -> BayesianNetwork:
    """A network in the Bayesian Interchange Format."""
    # Line breaks stay, so that a message can name the line.
    text = _COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
    text = _PROPERTY.sub(lambda found: "\n" * found[0].count("\n"), text).rstrip()
    states: dict[str, list[str]] = {}
    bodies: dict[str, tuple[list[str], str]] = {}
    place = 0
    while place < len(text):
        if not (block := _BLOCK.match(text, place)):
            start = len(text) - len(text[place:].lstrip())
            raise InputError(
                f"Line {text.count(chr(10), 0, start) + 1} does not start a whole network, "
                "variable or probability block. Check its braces, and that the file is complete."
            )
        kind, head, body, place = block[1].lower(), block[2].strip(), block[3], block.end()
        if kind == "variable":
            _add(states, head.strip('"'), _states(head, body))
        elif kind == "probability":
            name, *parents = _words(head.removeprefix("(").removesuffix(")")) or [""]
            _add(bodies, name, (parents, body))
    _check_pairs(states, bodies)
    return BayesianNetwork.of(
        {
            name: (own, bodies[name][0], _table(name, *bodies[name], states))
            for name, own in states.items()
        }
    )


def _add(found: dict, name: str, value: object) -> None:
    if name in found:
        raise InputError(f"'{name}' is defined twice. Remove one definition.")
    found[name] = value


def _check_pairs(variables: dict, tables: dict) -> None:
    if strange := [name for name in tables if name not in variables]:
        raise InputError(f"There is a table but no variable for {listed(strange)}. Declare it.")
    if bare := [name for name in variables if name not in tables]:
        raise InputError(f"There is no table for {listed(bare)}. Check that the file is complete.")


def _words(text: str) -> list[str]:
    return [word.strip('"') for word in re.findall(r'"[^"]*"|[^\s,|]+', text)]


def _state_names(text: str) -> list[str]:
    """Where commas part the states, a state may hold spaces."""
    is_plain = "," in text and '"' not in text
    return [word.strip() for word in text.split(",") if word.strip()] if is_plain else _words(text)


def _states(name: str, body: str) -> list[str]:
    if not (found := re.search(r"discrete\s*\[\s*(\d+)\s*\]\s*\{([^{}]*)\}", body, re.I)):
        raise InputError(f"'{name}' must be declared as: type discrete [ 2 ] {{ yes, no }};")
    if len(states := _state_names(found[2])) != int(found[1]):
        raise InputError(f"'{name}' declares {found[1]} states and names {len(states)}.")
    return states


def _table(name: str, parents: list[str], body: str, states: dict[str, list[str]]) -> np.ndarray:
    names = list(states)
    given = [states[names[index_of(p, names, f"'{name}' depends on the unknown")]] for p in parents]
    shape, size = tuple(map(len, given)), len(states[name])
    if math.prod(shape) * size > MOST_CELLS:
        raise InputError(f"The table of '{name}' would pass the limit of {MOST_CELLS:,} numbers.")
    table, default = np.full((*shape, size), np.nan), np.full(size, np.nan)
    for statement in filter(None, map(str.strip, body.split(";"))):
        if not (entry := _ENTRY.fullmatch(statement)):
            raise InputError(f"The table of '{name}' holds '{statement[:40]}', which is no row.")
        kind, numbers = (entry[1] or "").lower(), entry[3].replace(",", " ").split()
        if kind == "table":  # here the variable's own state changes slowest
            table = np.moveaxis(reshape_table(name, numbers, (size, *shape)), 0, -1)
        elif kind == "default":
            default = reshape_table(name, numbers, (size,))
        else:
            row = [entry[2].strip().strip('"')] if len(given) == 1 else _state_names(entry[2])
            if len(row) != len(given):
                raise InputError(f"The row ({entry[2]}) of '{name}' needs a state per parent.")
            refusal = f"A row of '{name}' names the unknown state"
            index = tuple(index_of(*pair, refusal) for pair in zip(row, given, strict=True))
            table[index] = reshape_table(f"{name} ({entry[2]})", numbers, (size,))
    return np.where(np.isnan(table), default, table)


def parse_xmlbif(text: str) -> BayesianNetwork | InfluenceDiagram:
    """A network in XMLBIF 0.3, or an influence diagram if it has decisions and utilities."""
    if "<!ENTITY" in text:
        raise InputError("It declares XML entities, which XMLBIF does not use. Remove them.")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise InputError(f"It is not whole XML ({error}). Export it again.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].upper()

    def texts(element: ElementTree.Element, *tags: str) -> list[str]:
        return [(child.text or "").strip() for child in element if child.tag in tags]

    variables: dict[str, tuple[str, list[str]]] = {}
    tables: dict[str, tuple[list[str], list[str]]] = {}
    for element in root.iter():
        if element.tag == "VARIABLE":
            kind = (element.get("TYPE") or element.get("type") or "nature").lower()
            _add(variables, "".join(texts(element, "NAME")), (kind, texts(element, "OUTCOME")))
        elif element.tag in ("DEFINITION", "PROBABILITY"):
            numbers = " ".join(texts(element, "TABLE")).replace(",", " ").split()
            _add(tables, "".join(texts(element, "FOR")), (texts(element, "GIVEN"), numbers))
    if not variables:
        raise InputError("It holds no VARIABLE elements. Save the network as XMLBIF 0.3.")
    for name in (name for name, (kind, _) in variables.items() if kind == "decision"):
        tables.setdefault(name, ([], []))
    _check_pairs(variables, tables)
    parts = DiagramDefinition()
    for name, (kind, states) in variables.items():
        given, numbers = tables[name]
        if kind == "decision":
            parts.decisions[name] = (states, given)
        elif kind == "utility":
            parts.costs[name] = (given, -reshape_table(name, numbers, (len(numbers),)))
        else:
            parts.chance[name] = (states, given, numbers)
    return parts.diagram() if parts.decisions or parts.costs else BayesianNetwork.of(parts.chance)
