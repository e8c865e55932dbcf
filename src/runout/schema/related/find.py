"""Finding how tables relate: which ones hold the units, and what each other one is to them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.roles import Roles
from runout.read.names import unused_name
from runout.schema.join import loose_keys
from runout.schema.related.keys import (
    Candidate,
    Key,
    given_keys,
    is_used_up,
    keys_by_value,
    lot_columns,
    named_key,
    names_a_lot,
    pattern_of,
)
from runout.schema.related.link import Link, with_our_key
from runout.schema.related.shapes import are_shares, as_blend, as_history, whole_keys
from runout.schema.roles import inferred_role

_FIRST_ROWS = 2000

Pairs = Sequence[tuple[str, str]]


@dataclass(frozen=True)
class JoinPlan:
    """Each link with the place of its table. A link follows those that bring its key."""

    links: tuple[Link, ...] = ()
    places: tuple[int, ...] = ()
    findings: tuple[Finding, ...] = ()
    unlinked: tuple[int, ...] = ()  # the tables that no key ties to the units

    @property
    def related(self) -> dict[int, Link]:
        """By their places, the tables whose rows are not the units."""
        pairs = zip(self.places, self.links, strict=True)
        return {place: link for place, link in pairs if link.kind != "units"}


def plan_join(
    tables: Sequence[Candidate],
    roles: Roles,
    pairs: Pairs,
    root: int | None = None,
    *,
    is_lenient: bool = False,
) -> JoinPlan:
    """Relate the tables to the one of the units: ``root``, or the one that the others serve.

    A lenient plan leaves a table unlinked that the join would refuse or match by position, and so
    too the log of a machine, which is no history of the units that it made.
    """
    for pair in pairs:
        _check_pair(tables, pair)
    if len(tables) < 2:
        return JoinPlan()
    searches = []
    for first in map(tables.index, _roots(tables, roles)) if root is None else [root]:
        own = [replace(table) for table in tables]  # a search renames ids
        searches.append(search := _LinkSearch(own, roles, pairs, is_lenient, [own[first]]))
        search.run()
        if not search.unlinked:
            break
    return min(searches, key=lambda each: len(each.unlinked)).plan()


def _check_pair(tables: Sequence[Candidate], pair: tuple[str, str]) -> None:
    where = " or ".join(table.name for table in tables)
    for name in pair:
        if not any(table.column(name) for table in tables):
            raise InputError(
                f"{where} has no column '{name}' for --link. Check the name.", option="link"
            )
    if not any(given_keys(a, b, [pair]) for a in tables for b in tables if a is not b):
        raise InputError(
            f"--link {'='.join(pair)} joins nothing: no two tables have a value in common there. "
            "Check that the files belong together.",
            option="link",
        )


def _roots(tables: Sequence[Candidate], roles: Roles) -> Iterator[Candidate]:
    """The tables that may hold the units, the likeliest first."""
    named = [t for t in tables if roles.id and set(roles.id) <= set(t.frame.columns)]
    judged = [table for table in named or tables if roles.target in table.frame.columns]
    likeliest = sorted(
        judged or named, key=lambda table: -table.distinct(roles.id or table.frame.columns[:1])
    )
    yield from likeliest[:1]
    for table in [] if named else tables:
        # Without an id of its own, a table with many rows for each outcome may hold samples.
        if table not in likeliest[:1] and (not judged or table.has_own_id(table.frame.columns)):
            yield table


@dataclass
class _LinkSearch:
    tables: Sequence[Candidate]
    roles: Roles
    pairs: Pairs
    is_lenient: bool
    units: list[Candidate]
    # Each link with its table, and the table in which `ours` is spelled.
    found: list[tuple[Link, Candidate, Candidate]] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    # Tables with several rows per key, in no known shape.
    misfits: list[Candidate] = field(default_factory=list)

    @property
    def pending(self) -> list[Candidate]:
        done = [*self.units, *self.misfits, *(table for _, table, _ in self.found)]
        return [table for table in self.tables if table not in done]

    @property
    def unlinked(self) -> list[Candidate]:
        return [*self.misfits, *self.pending]

    def run(self) -> None:
        """Surer evidence is used up before weaker, so the order of the files does not matter."""
        ways = (self._as_given, self._by_name, self._by_shares, self._by_value, self._by_position)
        while any(way(table) for way in ways for table in self.pending):
            pass

    def _parents(self) -> list[Candidate]:
        related = (table for link, table, _ in self.found if link.kind != "shares")
        return list(dict.fromkeys([*self.units, *related]))

    def _as_given(self, table: Candidate) -> bool:
        for parent in self._parents():
            keys = given_keys(parent, table, self.pairs)
            rivals = [
                t
                for t in self.pending
                if len(keys) > 1 and given_keys(parent, t, self.pairs) == keys
            ]
            if len(rivals) > 1:
                (ours,), (theirs,) = keys[0]
                raise InputError(
                    f"{listed(t.name for t in rivals)} each fit {listed(k[0][0] for k in keys)}. "
                    f"Name the table too, as in --link {ours}={table.label}.{theirs}."
                )
            if [key for key in keys if self._add(parent, table, key)]:
                return True
        return False

    def _by_name(self, table: Candidate) -> bool:
        for parent in self._parents():
            ids = self.roles.id if parent in self.units else ()
            key = named_key(parent, table, ids, [self.roles.target])
            if key and self._add(parent, table, key):
                return True
        return False

    def _by_value(self, table: Candidate) -> bool:
        for parent in self._parents():
            keys = list(keys_by_value(parent, table, [self.roles.target]))
            keys = [key for key in keys if self._shaped(parent, table, key)]
            own = [key for key in keys if table.has_row_per(key[1])] or keys
            if len(own) > 1:
                options = " or ".join(f"--link {a[0]}={b[0]}" for a, b in own[:4])
                raise InputError(
                    f"{table.name} fits {parent.name} in several ways. Give {options}, or both."
                )
            if own:
                pair = "=".join(side[0] for side in own[0])
                self.findings.append(
                    inferred_role(table.name, "--link", [pair], "whose values match")
                )
                return self._add(parent, table, own[0])
        return False

    def _by_position(self, table: Candidate) -> bool:
        is_beside = not self.is_lenient and table.frame.height == self.units[0].frame.height
        self.units += [table] * is_beside
        return is_beside

    def _by_shares(self, table: Candidate) -> bool:
        """A table of lots, each of which has a column among the units."""
        key, before = table.frame.columns[0], len(self.found)
        for parent in self.units if table.has_header and table.has_row_per([key]) else ():
            names = pl.Series(parent.frame.columns)
            known = names.filter(loose_keys(names).is_in(table.keys(key).implode()))
            patterns = tuple(sorted({p for p in map(pattern_of, known) if "#" in p}))
            lots = lot_columns(parent.frame.columns, table.frame[key], patterns)
            if len(known) > 1 and are_shares(parent.frame[lots]):
                ours = f"main lot in {(table if parent is self.units[0] else parent).label}"
                link = Link(table.label, "shares", (ours,), (key,), patterns=patterns)
                if all(link.patterns != other.patterns for other, _, _ in self.found[before:]):
                    self.found.append((link, table, parent))
        return len(self.found) > before

    def _names_units(self, parent: Candidate, ours: Sequence[str]) -> bool:
        if parent not in self.units:
            return False
        if self.roles.id:
            return set(ours) >= set(self.roles.id)
        # Where each unit happens to have a lot of its own, an id before that column stays the id.
        before = parent.frame.columns[: parent.frame.get_column_index(ours[0])]
        if len(ours) == 1 and names_a_lot(ours[0]) and parent.has_own_id(before):
            return False
        first = whole_keys(parent.frame.head(_FIRST_ROWS), ours)  # without exact repeats
        return parent.has_row_per(ours) or first.n_unique(ours) == first.height

    def _shaped(self, parent: Candidate, table: Candidate, key: Key) -> Link | None:
        """What the table is by that key; None where it has several rows in no known shape."""
        link, rows = Link(table.label, "lookup", *key), whole_keys(table.frame, key[1])
        if rows.n_unique(key[1]) == rows.height:
            return replace(link, kind="units") if self._names_units(parent, key[0]) else link
        lots = self._described_columns(table, rows.drop(key[1]))
        blends = filter(None, (as_blend(link, rows, lot) for lot in lots))
        return next(blends, None) or as_history(link, rows, self.roles.step)

    def _described_columns(self, table: Candidate, rows: pl.DataFrame) -> Iterator[str]:
        """The columns of a table's rows for which another table is a lookup."""
        own = Candidate(table.name, rows)
        for other in (other for other in self.pending if other is not table):
            named = filter(None, [named_key(own, other, (), [])])
            keys = chain(given_keys(own, other, self.pairs), named, keys_by_value(own, other, []))
            yield from (ours[0] for ours, theirs in keys if other.has_row_per(theirs))

    def _add(self, parent: Candidate, table: Candidate, key: Key) -> bool:
        link = self._shaped(parent, table, key)
        of_units = self._names_units(parent, key[0])
        if self.is_lenient and (link is None or _is_a_log(link, parent, of_units)):
            return False
        if link is None and of_units:
            self.misfits.append(table)  # joined by its id, which refuses or keeps its rows
            link = Link(table.label, "units", *key)
        elif link is None:
            if table.frame.height == parent.frame.height or table.distinct(key[1]) < 1 / 3:
                return False
            link = Link(table.label, "lookup", *key)  # the join names the keys that repeat
        if link.kind == "units":
            self.units.append(table)
            table.frame = with_our_key(table.frame, link)
        if link.kind != "units" or link.ours != link.theirs:
            self.found.append((link, table, parent))
        return True

    def _clashes(self, link: Link, table: Candidate) -> list[str]:
        """The columns whose name another table has too. A step's name sets apart a history's."""
        others = [
            (each, own) for each, own, _ in self.found if each is not link and each.kind != "units"
        ]
        routes = {name for each, own in others if each.step for name in own.frame.columns}
        held = {n for each, own in others for n in own.frame.columns if n not in each.theirs}
        held.update(name for own in (*self.units, *self.unlinked) for name in own.frame.columns)
        return [
            name
            for name in table.frame.columns
            if link.kind != "units" and name not in link.theirs
            if name in (routes if link.step and name not in link.carried else held)
        ]

    def plan(self) -> JoinPlan:
        """Give each column a name of its own, and each key the name that it then has."""
        links: list[Link] = []
        tables = [table for _, table, _ in self.found]
        for link, table, parent in self.found:
            clashes = self._clashes(link, table)
            if parent in tables and link.kind != "shares":
                above = links[place := tables.index(parent)]
                names = dict(zip(above.theirs, above.ours, strict=True)) | dict(above.renamed)
                is_inside = above.kind in ("history", "blend") and link.ours[0] not in above.carried
                link = replace(
                    link,
                    ours=tuple(names.get(name, name) for name in link.ours),
                    parent=place if is_inside else above.parent,
                )
            name = unused_name(
                link.ours[0] if tables.count(table) > 1 else link.name,
                {"units", *(each.name for each in links)},
            )
            renamed = {n: f"{n} ({name})" for n in clashes}
            links.append(replace(link, name=name, table=table.label, renamed=renamed))
        places, unlinked = (tuple(map(self.tables.index, each)) for each in (tables, self.unlinked))
        return JoinPlan(tuple(links), places, tuple(self.findings), unlinked)


def _is_a_log(link: Link, parent: Candidate, of_units: bool) -> bool:
    """Whether a table goes by the time, or lists the events of a machine."""
    key = parent.frame.select(link.ours)
    is_timed = any(kind.is_temporal() for kind in key.dtypes)
    return is_timed or bool(link.step and not of_units and not is_used_up(key[:, 0]))
