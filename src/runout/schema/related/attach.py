"""Joining the related tables to the units, the same way in training and in scoring."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.data.units import LotInputs, RelatedInputs
from runout.read.cells.labels import id_text
from runout.read.table import Table
from runout.schema.input_schema import require_columns
from runout.schema.join import OWN, look_up, match_rows
from runout.schema.related.keys import lot_columns
from runout.schema.related.link import Link
from runout.schema.related.spread import UNMATCHED, VISITS, RowsByKey, at_step

_LOT = OWN + "lot "  # starts the name of a key, as the table that describes it spells it
_ROW, _SHARE = OWN + "unit", OWN + "share"
_SHARED = 0.9  # with more distinct keys per unit, they name the units themselves

Lots = dict[str, tuple[str, ...]]  # by key, the columns that have one value for each of its values


@dataclass
class RelatedTables:
    """``tables`` has one for each link, or None. In training, ``attach`` completes the links."""

    links: list[Link]
    tables: Sequence[Table | None]
    is_training: bool
    findings: list[Finding] = field(default_factory=list)
    lots: Lots = field(default_factory=dict)
    routes: list[tuple[tuple[str, ...], ...]] = field(default_factory=list)

    def attach(self, units: Table) -> Table:
        """The units with the columns of every table. Their rows stay as they are."""
        tables = list({id(table): table for table in self.tables if table}.values())
        if not tables:
            return units
        frame, self.lots = self._joined(units.frame, None, "units")
        types = {
            link.renamed.get(name, name): kind
            for link, table in zip(self.links, self.tables, strict=True)
            for name, kind in (table.form.types.items() if table else ())
        }
        types = {name: kind for name, kind in types.items() if name in frame.columns}
        form = replace(units.form, types={**types, **units.form.types})
        noted = (*units.findings, *(f for table in tables for f in table.findings), *self.findings)
        limits = {n: ends for table in (*tables, units) for n, ends in table.limits.items()}
        return replace(units, frame=frame, findings=noted, form=form, limits=limits)

    def inputs(self, frame: pl.DataFrame) -> RelatedInputs:
        """What is known of the joined columns, for any selection of the joined rows."""
        lots = [
            LotInputs(frame[_LOT + key].alias(key), tuple(n for n in names if n in frame))
            for key, names in self.lots.items()
            if self.is_training and _LOT + key in frame
            if frame[_LOT + key].n_unique() < _SHARED * len(frame)
        ]
        # The last status of a row stands, and that should be the first break in a chain.
        names = frame.columns if self.links else []
        masks = [frame[name] for name in names if name.startswith(UNMATCHED)][::-1]
        unmatched = {m.name.removeprefix(UNMATCHED): m.fill_null(False).to_numpy() for m in masks}
        return RelatedInputs(tuple(lots), tuple(self.routes), unmatched)

    def _joined(
        self, frame: pl.DataFrame, parent: int | None, noun: str
    ) -> tuple[pl.DataFrame, Lots]:
        lots: Lots = {}
        for place, table in enumerate(self.tables):
            if table is None or (link := self.links[place]).parent != parent:
                continue
            before, inner = set(frame.columns), Lots()
            table = replace(table, frame=table.frame.rename(link.renamed, strict=False))
            if link.kind == "shares":
                frame, inner = self._by_shares(frame, link, table)
            else:
                require_columns(f"The table of {noun}", link.ours, frame.columns)
                if link.kind != "lookup":
                    table, inner = self._spread(frame, place, table)
                frame, own = self._looked_up(frame, link, table, noun)
                key = ", ".join(link.ours)
                lots[key] = (*lots.get(key, ()), *own)
            lots |= inner
            adds = tuple(n for n in frame.columns if n not in before and not n.startswith(OWN))
            self.links[place] = replace(self.links[place], adds=adds)
        return frame, lots

    def _looked_up(
        self, frame: pl.DataFrame, link: Link, table: Table, noun: str
    ) -> tuple[pl.DataFrame, list[str]]:
        ours = frame.select(link.ours)
        found = look_up(ours, table, link.theirs, noun, self.findings, is_training=self.is_training)
        theirs = [found[name] for name in link.theirs]
        # Each key gets the table's spelling, so that one lot or tool has one name.
        spelled = [
            b.fill_null(id_text(a)).alias(a.name) if b.has_nulls() else b.alias(a.name)
            for a, b in zip(ours, theirs, strict=True)
        ]
        key, added = ", ".join(link.ours), found.drop(link.theirs)
        frame = frame.with_columns(
            *(new for new, old in zip(spelled, ours, strict=True) if old.dtype == pl.String),
            *added,
            pl.concat_str(spelled, separator=" / ").alias(_LOT + key),
            theirs[0].is_null().alias(f"{UNMATCHED}{key} has no match in {link.name}"),
        )
        return frame, [name for name in added.columns if not name.startswith(OWN)]

    def _spread(self, frame: pl.DataFrame, place: int, table: Table) -> tuple[Table, Lots]:
        """A history or a blend as a table with a row for each of our keys that it has."""
        link = _as_renamed(self.links[place])
        keys = pl.DataFrame(map(id_text, frame.select(link.ours)))
        keys = keys.drop_nulls().unique(maintain_order=True)
        keys.columns = list(link.theirs)
        own, owners = table.frame, match_rows(table.frame.select(link.theirs), keys)
        if spare := owners.null_count():
            message = f"{table.name}: no unit has {spare:,} of its {counted(len(own), 'row')}."
            self.findings += [Finding("unmatched_rows", message, link.theirs)] * self.is_training
            own, owners = own.filter(owners.is_not_null()), owners.drop_nulls()
        own, lots = self._joined(own, place, f"rows of {link.name}")
        rows = RowsByKey.of(link, own, owners, keys.height)
        if self.is_training and link.step:
            link = replace(link, steps=rows.route())
            rows, self.links[place] = (
                replace(rows, link=link),
                replace(self.links[place], steps=link.steps),
            )
        steps = rows.by_step()
        spread = pl.DataFrame([*keys, *rows.carried(), *rows.unmatched(), *chain(*steps)])
        spread = spread.filter(rows.are_present())
        if self.is_training:
            self.findings.append(_shape_finding(table.name, link))
            # A step without a tool, or that every unit visits once, has nothing to tell there.
            spread = spread.drop(c.name for c in chain(*steps) if _is_empty(spread[c.name]))
            if link.kind == "history":
                self.routes.append(
                    tuple(tuple(c.name for c in own if c.name in spread) for own in steps)
                )
        by_step = {
            at_step(key, link, step): tuple(at_step(name, link, step) for name in names)
            for key, names in lots.items()
            for step in link.steps or [None]
        }
        return replace(table, frame=spread), by_step

    def _by_shares(
        self, frame: pl.DataFrame, link: Link, table: Table
    ) -> tuple[pl.DataFrame, Lots]:
        """Weighted properties in place of the columns that hold each lot's share."""
        numbers = [c.name for c in frame if c.dtype.is_numeric() and not c.name.startswith(OWN)]
        if not (names := lot_columns(numbers, table.frame[link.theirs[0]], link.patterns)):
            raise InputError(
                f"No table has a column for any lot of {table.name}, such as "
                f"{listed(table.frame[link.theirs[0]], 2)}. Give each unit's shares of them too."
            )
        shares = frame[names].with_row_index(_ROW)
        shares = shares.unpivot(index=_ROW, variable_name=link.ours[0], value_name=_SHARE)
        shares, own = self._looked_up(shares.filter(pl.col(_SHARE) > 0), link, table, "shares")
        rows = RowsByKey.of(
            replace(link, theirs=(_ROW,), weight=_SHARE), shares, shares[_ROW], len(frame)
        )
        (columns,), (unmatched,) = rows.by_step(), rows.unmatched()
        columns = [column for column in columns if column.count() or not self.is_training]
        if self.is_training:
            message = f"{table.name}: weighted by each unit's shares of {len(names):,} lots."
            self.findings.append(Finding("blend", message))
        frame = frame.drop(names).with_columns(*columns, unmatched | ~rows.are_present())
        return frame, {link.ours[0]: tuple(own)}


def needed_links(links: Sequence[Link], columns: Collection[str]) -> set[int]:
    """The places of the links that these columns come from, with the links that lead to them."""
    wanted, needed = set(columns), set()
    for place, link in reversed(list(enumerate(links))):
        if link.parent is None and wanted.intersection(link.adds):
            wanted.update(link.ours)
            needed.add(place)
    for place, link in enumerate(links):
        if link.parent in needed:
            needed.add(place)
    return needed


def _as_renamed(link: Link) -> Link:
    def new(name: str | None) -> str | None:
        return link.renamed.get(name or "", name)

    times, carried = (
        tuple(link.renamed.get(n, n) for n in own) for own in (link.times, link.carried)
    )
    return replace(link, step=new(link.step), weight=new(link.weight), times=times, carried=carried)


def _is_empty(column: pl.Series) -> bool:
    return column.n_unique() == 1 if column.name.startswith(VISITS) else not column.count()


def _shape_finding(name: str, link: Link) -> Finding:
    if link.weight:
        return Finding("blend", f"{name}: read as a blend, weighted by '{link.weight}'.")
    message = f"{name}: read as a history of {len(link.steps):,} steps by '{link.step}'"
    return Finding("history", f"{message}: {listed(link.steps, 4)}.")
