"""Reading ``Wafers`` from any source of maps."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.formatting import counted, percent
from runout.data.maps import MapRoles, Wafers
from runout.data.roles import ReadOptions
from runout.read.cells.columns import Demand
from runout.read.maps import stdf
from runout.read.maps.sources import MapSources, classify_sources
from runout.read.names import find_column, natural_order, unused_name
from runout.read.raw import RawTable, stack_alike
from runout.read.table import hints_from
from runout.schema.maps.defects import inspected_wafers
from runout.schema.maps.dies import measured_wafers, tested_wafers
from runout.schema.maps.from_arrays import as_stack, from_arrays, is_grid
from runout.schema.maps.insertions import last_readings, name_tests_by_insertion, wafers_of_parts
from runout.schema.maps.join import join_map_table, type_map_table
from runout.schema.maps.roles import (
    FAIL_FLAG,
    bare_name,
    has_coordinates,
    infer_map_roles,
    matching_column,
    suggested_column,
    with_lot_in_id,
)
from runout.schema.selection import current_selector

_PASS_WORDS = ("pass", "passed", "p", "good", "ok")
_YES, _NO = ("1", "true", "yes", "y"), ("0", "false", "no", "n")
_DEFAULTS = ReadOptions()


def read_wafers(
    sources: Sequence[Any],
    roles: MapRoles = MapRoles(),  # noqa: B008
    options: ReadOptions = _DEFAULTS,
    *,
    scoring: bool = False,
) -> Wafers:
    """Read die tables, STDF, KLARF or arrays, and tables of more columns per wafer or per die.

    With ``scoring`` the roles are those of an earlier reading, and outcomes may be absent.
    """
    if not sources:
        raise InputError("Name the maps: die tables, STDF or KLARF files, or arrays.")
    named = [roles.x, roles.y, roles.bin, roles.target, roles.group, roles.time, roles.split]
    hints = hints_from([], named=[*roles.id, *roles.value, *filter(None, named)], text=roles.id)
    inputs = classify_sources(sources, options, replace(hints, compact=True))
    grids = [raw for raw in inputs.tables if is_grid(raw, roles)]
    inputs.stacks += [as_stack(each) for raw in grids for each in raw.split()]
    tables = stack_alike([raw for raw in inputs.tables if not is_grid(raw, roles)])
    selector = current_selector()
    kinds = {"STDF": inputs.tested, "KLARF": inputs.inspected, "arrays": inputs.stacks}
    given = [kind for kind, own in kinds.items() if own]
    if not given:
        tables.sort(key=lambda raw: _die_table_rank(raw, roles), reverse=True)
    tables = selector.before_join(tables, options, others=True)
    if len(given) > 1:
        raise InputError(
            f"The maps are partly {' and partly '.join(given)}. Give one kind at a time."
        )
    if inputs.tested:
        wafers = _from_stdf(inputs, roles, scoring)
    elif inputs.inspected:
        wafers = inspected_wafers(inputs.inspected, roles)
    elif inputs.stacks:
        wafers = from_arrays(inputs.stacks, tables, roles, options, scoring)
    elif tables:
        selector.select_now(tables[0], options)
        wafers = _from_table(tables.pop(0), roles, options, scoring)
    else:
        raise InputError(f"{sources[0]} is empty. Export it again.")
    for raw in tables:
        wafers = join_map_table(wafers, raw, options, scoring=scoring)
    wafers = replace(wafers, findings=(*inputs.findings, *wafers.findings))
    return _with_other_roles(wafers, scoring)


def _die_table_rank(raw: RawTable, roles: MapRoles) -> tuple[bool, bool, int]:
    """A sort key that is highest for the table that holds the dies."""
    columns = raw.frame.columns
    content = matching_column(next(iter(roles.value), roles.bin), columns) or suggested_column(
        "bin", columns
    )
    return has_coordinates(roles, columns), bool(content), raw.frame.height


def _from_table(raw: RawTable, roles: MapRoles, options: ReadOptions, scoring: bool) -> Wafers:
    findings: list[Finding] = []
    roles = infer_map_roles(roles, raw.frame.columns, raw.name, findings, scoring=scoring)
    if not (
        roles.bin or roles.value or matching_column(roles.target, raw.frame.columns) or scoring
    ):
        raise InputError(
            f"{raw.name} has no column named like a bin. Name one with --bin, or a measurement "
            f"with --value: the columns are {listed(raw.frame.columns, 20)}.",
            option="bin",
        )
    raw.require_rows()
    is_unnamed = not roles.id
    if is_unnamed:
        roles = replace(roles, id=(unused_name("wafer", raw.frame.columns),))
        raw.add_file_labels(roles.id[0])
    demands: dict[str, Demand] = dict.fromkeys((str(roles.x), str(roles.y), *roles.value), "number")
    table = type_map_table(
        raw, roles, options, demands | ({roles.bin: "label"} if roles.bin else {})
    )
    frame = table.frame.drop_nulls(roles.id)
    if frame.is_empty():
        raise InputError(f"{raw.name}: {listed(roles.id)} is blank in every row. Check --id.")
    if blank := table.frame.height - frame.height:
        message = f"{raw.name}: left out {counted(blank, 'row')} without {listed(roles.id)}."
        findings.append(Finding("blank_ids", message, roles.id))
    roles = with_lot_in_id(frame, roles, raw.name, findings)
    if roles.value:
        wafers = measured_wafers(raw.name, frame, roles)
    else:
        bins = ["1"]
        if roles.bin:
            bins = frame[roles.bin].drop_nulls().unique().cast(pl.String).to_list()
        passing = _passing_bins(
            roles, bins, _default_pass_bins(roles, bins), raw.name, findings, scoring
        )
        wafers = tested_wafers(raw.name, frame, roles, passing if roles.bin else bins)
        if roles.bin and not roles.pass_bin and "0" not in passing:
            findings += _warn_of_bin_zero(frame[roles.bin], raw.name)
    places = frame.select(roles.x, roles.y, *roles.id).n_unique() if is_unnamed else frame.height
    if places <= frame.height / 2:
        raise InputError(
            f"{raw.name} repeats most positions, so it holds several wafers. Name what tells them "
            f"apart with --id: the columns are {listed(frame.drop(roles.id).columns, 20)}.",
            option="id",
        )
    return replace(wafers, findings=(*findings, *table.findings, *wafers.findings))


def _default_pass_bins(roles: MapRoles, bins: Sequence[str]) -> tuple[str, ...]:
    """Bin 1; or for a column of yes and no, whichever passes according to its name."""
    if not {code.casefold() for code in bins} <= {*_YES, *_NO}:
        return ("1",)
    return _NO if re.fullmatch(FAIL_FLAG, bare_name(roles.bin or "")) else _YES


def _warn_of_bin_zero(bins: pl.Series, name: str) -> list[Finding]:
    share = int((bins.cast(pl.String) == "0").sum()) / len(bins)
    message = (
        f"{name}: {percent(share)} of the dies are in bin 0, which is taken to fail. If it is the "
        "passing bin, give --pass-bin 0."
    )
    return [Finding("doubtful_pass_bin", message, (bins.name,))] * (share > 0.5)


def _passing_bins(
    roles: MapRoles,
    bins: Sequence[str],
    usual: Sequence[str],
    name: str,
    findings: list[Finding],
    scoring: bool,
) -> list[str]:
    """The bins that pass, as the files spell them."""

    def among(wanted: Sequence[str]) -> list[str]:
        keys = {re.sub(r"^0+(?=\d)", "", code.casefold()) for code in wanted}
        found = (code for code in bins if re.sub(r"^0+(?=\d)", "", code.casefold()) in keys)
        return sorted(found, key=natural_order)

    passing = among(roles.pass_bin) if roles.pass_bin else among(usual) or among(_PASS_WORDS)
    if not passing and not scoring and roles.bin:
        raise InputError(
            f"{name}: no die is in bin {listed(roles.pass_bin or usual[:1])}. Name the passing "
            f"ones with --pass-bin: the bins are {listed(sorted(bins, key=natural_order), 20)}.",
            option="pass_bin",
        )
    if not passing and scoring:
        message = f"{name}: no die is in a passing bin. Are the bins numbered as in training?"
        findings.append(Finding("no_passing_dies", message))
    elif not roles.pass_bin and [code.lstrip("0") for code in passing] != ["1"]:
        message = f"{name}: bins {listed(passing)} are taken to pass. Change that with --pass-bin."
        findings.append(Finding("inferred_role", message))
    return passing


def _from_stdf(inputs: MapSources, roles: MapRoles, scoring: bool) -> Wafers:
    tested = stdf.join_tester_logs(inputs.tested)
    name = "The STDF file" + "s" * (len(inputs.tested) > 1)
    columns, findings = [c for c in tested.parts.columns if c[0] != "\0"], list(tested.findings)
    bin_column = matching_column(roles.bin, columns) if scoring else roles.bin
    own = replace(roles, id=(stdf.LOT, stdf.WAFER), x="x", y="y", bin=bin_column or stdf.HARD_BIN)
    parts, limits = name_tests_by_insertion(tested)
    columns += [test for test in limits if test not in tested.limits]
    own = infer_map_roles(own, columns, name, findings, scoring=False)
    if own.value:
        wafers = measured_wafers(name, last_readings(parts, own), own)
        return replace(wafers, findings=(*findings, *wafers.findings))
    stated = tested.bins.filter(pl.col("column") == own.bin).group_by("bin")
    verdicts = stated.agg(pl.col("name", "passes").last(ignore_nulls=True))
    usual = verdicts.filter("passes")["bin"].to_list()
    usual += ["1"] if not usual or "1" not in verdicts.drop_nulls("passes")["bin"] else []
    bins = tested.parts[str(own.bin)].cast(pl.String).drop_nulls().unique().to_list()
    # An STDF file in which all parts fail is valid, so it is not refused.
    passing = _passing_bins(own, bins, usual, name, findings, scoring or not roles.pass_bin)
    parts = parts.drop({stdf.HARD_BIN, stdf.SOFT_BIN} - {str(own.bin)})
    wafers = wafers_of_parts(name, parts, limits, own, passing)
    assert wafers.bins is not None
    named = wafers.bins.join(verdicts.drop("passes"), on="bin", how="left")
    return replace(wafers, bins=named, findings=(*findings, *wafers.findings))


def _with_other_roles(wafers: Wafers, scoring: bool) -> Wafers:
    """Spell the roles that any of the tables may hold, and take a lot for the group."""
    per_wafer = [*wafers.keys.columns, *wafers.facts.columns]
    per_die = wafers.dies.columns.columns if wafers.dies else []
    roles = wafers.roles

    def find(name: str | None, role: str) -> str | None:
        if scoring or not name:
            return matching_column(name, per_wafer + per_die)
        column = find_column(name, per_wafer + per_die, where="The input", option=f"--{role}")
        if column in per_die and role != "target":
            raise InputError(
                f"--{role} '{column}' differs within a wafer, which is never split.", option=role
            )
        return column

    found: dict[str, Any] = {
        role: find(getattr(roles, role), role) for role in ("target", "group", "time", "split")
    }
    ignore = tuple(filter(None, (matching_column(n, per_wafer + per_die) for n in roles.ignore)))
    if not scoring:
        selector = current_selector()
        ignore = tuple(selector.ignored(roles.ignore, per_wafer + per_die, "The input"))
        ignore += tuple(selector.unused(per_die, found["target"]))
    free = [name for name in per_wafer if name not in (*ignore, found["target"])]
    if not found["group"] and (lot := suggested_column("group", free)):
        found["group"] = lot
    return replace(wafers, roles=replace(roles, ignore=ignore, **found))
