"""The roles of a die table's columns: as given, or as their names suggest."""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.maps import MapRoles
from runout.read.names import find_column, match_names
from runout.schema.maps.dies import wafer_codes
from runout.schema.roles import inferred_role

_PLACE_WORDS = r"(die|chip|site|wafer|pos|position|coord|coordinate|index|idx|loc|location)*"
FAIL_FLAG = r"(is|die|test|sort)?(fail(ed|ure)?|bad|reject(ed)?|defect(ive)?)(flag)?"
_NAME_PATTERNS = {
    "id": (
        r"(wafer|wfr|waf|substrate)(id|name|serial|scribe)?",
        r"(wafer|wfr)(no|nr|num|number|index|idx)",
        r"id|map(id)?|slot(id|no)?",
    ),
    "x": (rf"{_PLACE_WORDS}x{_PLACE_WORDS}(mm|um)?", rf"{_PLACE_WORDS}col(umn)?{_PLACE_WORDS}"),
    "y": (rf"{_PLACE_WORDS}y{_PLACE_WORDS}(mm|um)?", rf"{_PLACE_WORDS}row{_PLACE_WORDS}"),
    "bin": (
        r"(die)?bin(no|nr|num|number|code)?",
        r"h(ard|w)?bin(no|num|code)?",
        r"s(oft|w)?bin(no|num|code)?",
    ),
    "flag": (r"(is|die|test|sort)?(pass(ed)?|passfail|pf|result)(flag)?", FAIL_FLAG),
    "group": (r"(lot|batch)(id|name|no|nr|num|number)?",),
}


def bare_name(name: str) -> str:
    """A column's name without case, separators and unit."""
    return re.sub(r"[\[(].*[\])]|[\W_]", "", name.casefold())


def suggested_column(role: str, columns: Sequence[str]) -> str | None:
    """The one column whose name says that it has this role."""
    for pattern in _NAME_PATTERNS[role]:
        if found := [name for name in columns if re.fullmatch(pattern, bare_name(name))]:
            return found[0] if len(found) == 1 else None
    return None


def matching_column(name: str | None, columns: Sequence[str]) -> str | None:
    """The column of this name, however it is spelled."""
    return match_names([name], columns).get(name) if name else None


def has_coordinates(roles: MapRoles, columns: Sequence[str]) -> bool:
    """Whether a table says where on a wafer each row lies."""
    return all(
        matching_column(getattr(roles, role), columns) or suggested_column(role, columns)
        for role in ("x", "y")
    )


def infer_map_roles(
    roles: MapRoles, columns: Sequence[str], where: str, findings: list[Finding], *, scoring: bool
) -> MapRoles:
    """Find the id, x, y, bin and value columns. In scoring, all but value may be renamed."""

    def find(name: str | None, role: str) -> str | None:
        if scoring or not name:
            return matching_column(name, columns)
        return find_column(name, columns, where=where, option=f"--{role}")

    ids = tuple(dict.fromkeys(filter(None, (find(name, "id") for name in roles.id))))
    found = {role: find(getattr(roles, role), role) for role in ("x", "y", "bin")}
    values = [_value_column(name, columns, where) for name in roles.value]
    taken = [*ids, *filter(None, found.values()), *values, matching_column(roles.target, columns)]
    if twice := next((name for name in taken if name and taken.count(name) > 1), None):
        raise InputError(f"Column '{twice}' is given two roles. Drop one.")
    free = [name for name in columns if name not in taken]
    guessed = {role: suggested_column(role, free) for role, name in found.items() if not name}
    if not (found["bin"] or guessed["bin"]) and (roles.bin or not scoring):
        ignored = [matching_column(name, columns) for name in roles.ignore]
        guessed["bin"] = suggested_column("flag", [name for name in free if name not in ignored])
    if len(ids) < len(roles.id) or not ids:
        guessed = {"id": suggested_column("id", free)} | guessed
    guessed = {
        role: name for role, name in guessed.items() if name and not (role == "bin" and values)
    }
    if guessed:
        (first, name), *others = guessed.items()
        words = "".join([str(name), *(f" --{role} {column}" for role, column in others)])
        finding = inferred_role(where, f"--{first}", [words], "going by the names")
        findings.append(replace(finding, columns=tuple(map(str, guessed.values()))))
    ids += (str(guessed.pop("id")),) if "id" in guessed else ()
    found |= guessed
    if not (found["x"] and found["y"]):
        raise InputError(
            f"{where} does not say where each die lies. Name two of its columns with --x and "
            f"--y: they are {listed(columns, 20)}.",
            option="y" if found["x"] else "x",
        )
    return replace(roles, id=ids, value=tuple(values), x=found["x"], y=found["y"], bin=found["bin"])


def _value_column(name: str, columns: Sequence[str], where: str) -> str:
    """A measurement by its name, or an STDF test by its number."""
    numbered = [column for column in columns if name.isdecimal() and column.split()[0] == name]
    if len(numbered) == 1:
        return numbered[0]
    return find_column(name, columns, where=where, option="--value")


def with_lot_in_id(
    frame: pl.DataFrame, roles: MapRoles, name: str, findings: list[Finding]
) -> MapRoles:
    """Add the lot to the id if wafer numbers, such as 1 to 25, repeat across lots."""
    free = [column for column in frame.columns if column not in roles.id]
    lot = suggested_column("group", free) or matching_column(roles.group, free)
    if lot is None:
        return roles
    pairs = wafer_codes(frame.select(lot, *roles.id).drop_nulls(), [lot, *roles.id])[1]
    if not pairs.height or pairs.select(roles.id).n_unique() == pairs.height:
        return roles
    message = f"{name}: {listed(roles.id)} repeats in each '{lot}', so both together name a wafer."
    findings.append(Finding("inferred_role", message, (lot, *roles.id)))
    return replace(roles, id=(lot, *roles.id))
