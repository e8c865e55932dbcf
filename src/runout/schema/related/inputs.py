"""Setting the related tables apart from those of the units, in training and in scoring."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

import polars as pl

from runout.data.errors import InputError, listed
from runout.data.roles import ReadOptions, Roles
from runout.read.cells.columns import ColumnType, Demand
from runout.read.names import find_columns, match_names
from runout.read.raw import RawTable
from runout.read.table import Table, TableSchema
from runout.schema.input_schema import InputSchema, require_columns
from runout.schema.related.attach import RelatedTables, needed_links
from runout.schema.related.find import plan_join
from runout.schema.related.keys import Candidate, lot_columns, resemblance
from runout.schema.related.link import Link, with_our_key
from runout.schema.related.twins import share_out, unstack_twins
from runout.schema.roles import resolve_roles, unit_columns
from runout.schema.selection import current_selector
from runout.schema.tables import as_text, type_by_roles

_SAMPLE = 10_000


def learn_related(
    raws: Sequence[RawTable], traces: Sequence[RawTable], given: Roles, options: ReadOptions
) -> tuple[list[RawTable], RelatedTables, Roles, list[str]]:
    """The tables of the units, the related ones, and the roles as the files spell them.

    Last come the patterns of ``--ignore`` that only a column which the join makes can match.
    """
    raws = unstack_twins(raws, options.linked_names)
    columns = [name for raw in (*raws, *traces) for name in raw.frame.columns]
    later = [name for name in given.ignore if len(raws) > 1 and not _matches(name, columns)]
    step = given.step if len(raws) > 1 and not traces else None  # then it is a history's
    roles = replace(given, ignore=tuple(name for name in given.ignore if name not in later))
    roles = resolve_roles(replace(roles, step=None) if step else roles, raws, traces)
    tables = [Candidate(raw.name, raw.frame, raw.header) for raw in raws]
    plan = plan_join(tables, replace(roles, step=step), options.linked_names)
    if step and not match_names([step], [link.step for link in plan.links if link.step]):
        raise InputError(f"--step '{step}' names the steps of no history or traces. Check it.")
    del tables  # typing frees each column as it goes
    typed: dict[int, Table] = {}
    for link, place in zip(plan.links, plan.places, strict=True):
        if link.kind == "units":
            raws[place].frame = with_our_key(raws[place].frame, link)
        elif place not in typed:
            typed[place] = _typed(raws[place], link, plan.links, roles, options, None)
    own = [raw for place, raw in enumerate(raws) if place not in typed]
    for raw in own[:1]:
        raw.findings += plan.findings
    found = [typed.get(place) for place in plan.places]
    links = [
        completed(link, table, roles, [raw.frame.columns for raw in own]) if table else link
        for link, table in zip(plan.links, found, strict=True)
    ]
    for link in links:
        if link.step and link.parent is None and not roles.id:
            holder = next((raw for raw in own if set(link.ours) <= set(raw.frame.columns)), None)
            if holder and Candidate("", holder.frame).has_row_per(link.ours):
                roles = replace(roles, id=link.ours)
    return own, RelatedTables(links, found, is_training=True), roles, later


def _matches(pattern: str, columns: Sequence[str]) -> bool:
    with suppress(InputError):
        return bool(find_columns([pattern], columns, where="", option=""))
    return False


def require_roles(joined: Table, roles: Roles) -> None:
    """Refuse a role whose column has no single value for each unit."""
    for name in unit_columns(roles):
        if name not in joined.frame.columns:
            raise InputError(
                f"'{name}' has several values for a unit, in a history or in several lookups. "
                "Give its role a column with one value per unit."
            )


def completed(link: Link, table: Table, roles: Roles, held: Sequence[Collection[str]]) -> Link:
    """The link with what only a typed table shows. ``held`` are the columns of the units."""
    frame = table.frame
    times = [name for name in link.times if name in frame and frame[name].dtype.is_temporal()]
    if len(times) > 1 and (frame[times[1]] < frame[times[0]]).mean() > 0.5:  # type: ignore[operator]
        times.reverse()
    carried = [name for name in link.carried if name in frame]
    if roles.time in times and not any(roles.time in own for own in held):
        carried.append(str(roles.time))  # a unit without a time takes that of its first step
    return replace(link, form=table.form, times=tuple(times), carried=tuple(carried))


def assign_related(
    raws: Sequence[RawTable],
    schema: InputSchema,
    options: ReadOptions,
    wanted: Collection[str],
) -> tuple[list[RawTable], RelatedTables, list[str]]:
    """For scoring: the tables of the units, the related ones, and the columns that link them."""
    links, forms, roles = schema.links, schema.tables, schema.roles
    if not links:
        return list(raws), RelatedTables([], [], is_training=False), []
    own, given = [], dict[int, RawTable]()
    for raw in raws:
        fits = [resemblance(raw, link.form) * _may_be(raw, link) for link in links]
        if max(fits, default=0) > max((resemblance(raw, form) for form in forms), default=0):
            given |= share_out(raw, {k: links[k] for k, fit in enumerate(fits) if fit == max(fits)})
        else:
            own.append(raw)
    if given and not own:  # the table with the outcome was all that training had of the units
        by_id = [k for k in given if links[k].kind != "units" and links[k].ours == roles.id]
        if by_id:
            own = [_units_in(given[by_id[0]], links[by_id[0]])]
        else:
            own, given = list(raws), {}
    for raw in own:
        for link in links:
            if link.kind == "units":
                raw.frame = with_our_key(raw.frame, link)

    # Columns that were joined beforehand need no table.
    held = match_names(wanted, [name for raw in own for name in raw.frame.columns])
    selection = current_selector().selection  # a condition that cannot be checked is passed over
    optional = {roles.target, roles.split, roles.time, roles.group}
    optional |= set(selection.columns) - set(selection.sources_of(schema.facts))
    used = needed_links(links, [name for name in wanted if name not in held])
    needed = needed_links(links, [name for name in wanted if name not in {*held, *optional}])
    if lacking := [links[place] for place in sorted(needed - given.keys())]:
        raise InputError(
            f"The model also needs the table {listed(link.name for link in lacking)}, which it was "
            f"trained with. Give it too; the first has {listed(lacking[0].form.types, 4)}."
        )
    typed: dict[int, Table] = {}
    tables: list[Table | None] = [None] * len(links)
    keys: list[str] = []
    for place in sorted(used & given.keys()):
        link, raw = links[place], given[place]
        if id(raw) not in typed:
            raw.spell_as(list(link.form.types))
            shape = [*link.theirs, *link.times, *filter(None, (link.step, link.weight))]
            require_columns(raw.name, shape, raw.frame.columns)
            raw.frame = raw.frame.select(n for n in link.form.types if n in raw.frame.columns)
            typed[id(raw)] = _typed(raw, link, links, roles, options, link.form)
        tables[place] = table = typed[id(raw)]
        if link.kind == "shares":
            names = [name for raw in own for name in raw.frame.columns]
            keys += lot_columns(names, table.frame[link.theirs[0]], link.patterns)
        elif link.parent is None:
            keys += link.ours
    repeated = [
        replace(link, carried=tuple(n for n in link.carried if table and n in table.frame))
        for link, table in zip(links, tables, strict=True)
    ]
    return own, RelatedTables(repeated, tables, is_training=False), keys


def _units_in(raw: RawTable, link: Link) -> RawTable:
    """The units that a history or a blend names."""
    raw.spell_as(link.theirs)
    ids = raw.frame.select(link.theirs).drop_nulls().unique(maintain_order=True)
    return RawTable(raw.name, with_our_key(ids, link))


def key_demands(links: Sequence[Link], roles: Roles) -> dict[str, Demand]:
    """Keys are read as ids, which keeps their leading zeros."""
    return {name: "id" for link in links for name in link.ours if name != roles.time}


def _may_be(raw: RawTable, link: Link) -> bool:
    """Whether a file has the table's key, and more of that table than the key."""
    found = match_names(link.form.types, raw.frame.columns)
    return found.keys() > set(link.theirs)


def _typed(
    raw: RawTable,
    link: Link,
    links: Sequence[Link],
    roles: Roles,
    options: ReadOptions,
    learned: TableSchema | None,
) -> Table:
    asked: list[tuple[str | None, Demand]] = [(link.step, "label"), (link.weight, "number")]
    asked += [(name, "id") for name in link.theirs]
    demands = key_demands(links, roles) | {name: demand for name, demand in asked if name}
    demands.pop(roles.time or "", None)
    roles = replace(roles, ignore=tuple(name for name in roles.ignore if name not in demands))
    types = learned.types if learned else None
    if not link.step:
        return as_text(
            type_by_roles(raw, roles, options, demands=demands, learned=types, is_joined_later=True)
        )
    # A history is long. Its labels are read once each, and its keys only where they do not match.
    keys = raw.frame.select(link.theirs)
    raw.frame = pl.DataFrame(map(_compact, raw.frame.drop(link.theirs)))
    table = type_by_roles(raw, roles, options, demands=demands, learned=types)
    form = TableSchema(dict.fromkeys(link.theirs, ColumnType("text")) | dict(table.form.types))
    return replace(table, frame=keys.hstack(table.frame), form=form)


def _compact(column: pl.Series) -> pl.Series:
    sample = column.gather_every(len(column) // _SAMPLE + 1)
    is_labels = column.dtype == pl.String and sample.n_unique() < len(sample) / 4
    return column.cast(pl.Categorical) if is_labels else column
