"""The roles that the user gave, checked against the columns that are there."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.roles import Roles
from runout.read.cells.columns import Demand
from runout.read.names import find_column, match_names
from runout.read.raw import RawTable
from runout.schema.selection import current_selector

_SINGLE = ("target", "time", "along", "step", "group", "split")
FILE_ID = "file"  # the id's name where file names are the ids and no table names it


def role_columns(roles: Roles) -> list[str]:
    """Every column that has a role."""
    singles = (getattr(roles, role) for role in _SINGLE)
    return [*roles.id, *(name for name in singles if name), *roles.ignore]


def unit_columns(roles: Roles) -> list[str]:
    """The columns, besides the id, whose role gives each unit one value."""
    return [name for name in (roles.target, roles.time, roles.group, roles.split) if name]


def key_columns(roles: Roles) -> list[str]:
    """The id columns, then the time column if there is one."""
    return [*roles.id, *filter(None, [roles.time])]


def text_columns(roles: Roles) -> list[str]:
    """The columns whose role keeps them from being parsed as numbers."""
    return [name for name in (*roles.id, roles.group, roles.split, *roles.ignore) if name]


def required_types(roles: Roles) -> dict[str, Demand]:
    """What each role requires of its column's type."""
    asked: list[tuple[str | None, Demand]] = [
        (roles.step, "label"),
        (roles.group, "label"),
        (roles.split, "label"),
        *((name, "id") for name in roles.id),
        (roles.along, "axis"),
        (roles.time, "time"),
    ]
    return {name: demand for name, demand in asked if name}


def inferred_role(source: str, option: str, value: Sequence[str], reason: str) -> Finding:
    """The finding that says that an option's value was inferred, and why."""
    message = f"{source}: took {option} {','.join(value)}, {reason}."
    return Finding("inferred_role", message, () if option == "--layout" else tuple(value))


def resolve_roles(roles: Roles, tables: Sequence[RawTable], traces: Sequence[RawTable]) -> Roles:
    """Spell each role as the files do, and make all files spell it alike."""
    raws = [*tables, *traces]
    if roles.group == FILE_ID and not any(match_names([FILE_ID], r.frame.columns) for r in raws):
        for raw in [raw for raw in raws if len(raw.files) > 1][:1]:
            raw.add_file_labels(FILE_ID)

    def columns_of(among: Sequence[RawTable]) -> tuple[list[str], str]:
        columns = list(dict.fromkeys(column for raw in among for column in raw.frame.columns))
        where = " or ".join(dict.fromkeys(raw.name for raw in among))
        where += "" if any(raw.header for raw in among) else " (which seems to have no header)"
        return columns, where

    def find(name: str, role: str) -> str:
        among = traces if role in ("along", "step") else raws
        if not among:
            raise InputError(
                f"--{role} describes traces, and none were given. Give --traces.", option=role
            )
        if role == "id" and name == FILE_ID and any(len(raw.files) > 1 for raw in traces):
            return name
        columns, where = columns_of(among)
        option = roles.target_option if role == "target" else f"--{role}"
        return find_column(name, columns, where=where, option=option)

    given = {role: getattr(roles, role) for role in _SINGLE}
    found: dict[str, Any] = {role: find(name, role) for role, name in given.items() if name}
    ids = tuple(dict.fromkeys(find(name, "id") for name in roles.id))
    ignore = tuple(current_selector().ignored(roles.ignore, *columns_of(raws), found.values()))
    for role, names in [("id", ids), ("ignore", ignore), *((r, (n,)) for r, n in found.items())]:
        if role != "target" and found.get("target") in names:
            raise InputError(
                f"Column '{found['target']}' is given as both {roles.target_option} and --{role}. "
                "Drop one."
            )
    for role in ("along", "step"):
        if found.get(role) in ids:
            raise InputError(
                f"Column '{found[role]}' is given as both --id and --{role}. Drop one."
            )
    # No role is ever a feature, so a column that has one needs no ignoring.
    ignore = tuple(name for name in ignore if name not in (*ids, *found.values()))
    roles = replace(roles, id=ids, ignore=ignore, **found)
    for raw in raws:
        raw.spell_as(role_columns(roles))
    return roles
