"""Tags: which machine's sensor each one is, and readings from rows of tag, time and value."""

import math
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import polars as pl

from runout.data.errors import InputError, listed
from runout.data.fleet import time_as_numbers
from runout.live._readings import LONE_MACHINE
from runout.live._scorer import StreamScorer
from runout.live._source import SourceBatch
from runout.read import Source, read_table
from runout.read.cells.columns import ColumnReader
from runout.read.names import match_names, names_a_tag, names_a_value, names_an_axis
from runout.schema.fleet import FleetSchema
from runout.schema.fleet.lines import HEAD_ROWS, TextRows, needed_columns
from runout.schema.fleet.scans import SCAN
from runout.schema.input_schema import with_training_options
from runout.schema.roles import key_columns

Machine = tuple[str, ...]  # the parts of its id
Reading = tuple[Machine, str, dict[str, Any]]  # with its time, and its values by column
WAIT_FOR_VALUES = 5.0  # seconds that a reading waits for a sensor's value
_MOST_WAITING = 20_000  # readings
_LEVEL = re.compile(r"[./\\:]")


def machine_name(machine: Machine) -> str:
    return ", ".join(machine) or LONE_MACHINE


class TagNames:
    """Finds a tag's machine and column: in a table, or else in its name, as in ``P1.flow``."""

    def __init__(self, schema: FleetSchema, table: Source | None = None) -> None:
        self._schema, keys = schema, key_columns(schema.roles)
        self.columns = [name for name in (*schema.sensors, *schema.columns) if name not in keys]
        self.listed = {} if table is None else self._read(table)
        self._known: dict[tuple[str, Machine], tuple[Machine, str] | None] = {}

    def _read(self, source: Source) -> dict[str, tuple[Machine, str]]:
        ids = self._schema.roles.id
        table = read_table(source, text_columns=["tag", "node", "machine", "sensor", *ids])
        found = match_names([*ids, "tag", "node", "machine", "sensor"], table.frame.columns)
        found.setdefault("tag", found.get("node", ""))
        if len(ids) == 1:
            found.setdefault(ids[0], found.get("machine", ""))
        if not all(found.get(name) for name in ("tag", *ids, "sensor")):
            raise InputError(f"{table.name} needs the columns {listed(['tag', *ids, 'sensor'])}.")
        frame = table.frame.select(
            pl.col(found[name]).cast(pl.String).alias(str(place))
            for place, name in enumerate(("tag", "sensor", *ids))
        )
        if any(column.has_nulls() for column in frame):
            raise InputError(f"{table.name} has an empty cell. Fill it in, or delete its row.")
        tags: dict[str, tuple[Machine, str]] = {}
        taken = set()
        for tag, sensor, *machine in frame.unique(maintain_order=True).rows():
            if column := self._column(sensor):
                if tag in tags or (*machine, column) in taken:
                    raise InputError(f"{table.name}: '{tag}' or its sensor is listed twice.")
                tags[tag] = tuple(machine), column
                taken.add((*machine, column))
        if lacking := set(self._schema.sensors) - {column for _, column in tags.values()}:
            raise InputError(f"{table.name} has no tag for {listed(sorted(lacking))}. Add them.")
        return tags

    def _column(self, name: str) -> str | None:
        return next(iter(match_names([name], self.columns).values()), None)

    def locate(self, tag: str, machine: Machine = ()) -> tuple[Machine, str] | None:
        """``machine`` is the one that the row names, if any. None: the model has no use for it."""
        if self.listed:
            found = self.listed.get(tag)
            return found and (machine or found[0], found[1])
        if (tag, machine) not in self._known:
            self._known[tag, machine] = self._by_name(tag, machine)
        return self._known[tag, machine]

    def _by_name(self, tag: str, machine: Machine) -> tuple[Machine, str] | None:
        count, levels = len(self._schema.roles.id), _LEVEL.split(tag)
        for depth, start in enumerate([0, *(mark.end() for mark in _LEVEL.finditer(tag))]):
            if column := self._column(tag[start:]):
                return machine or tuple(levels[max(depth - count, 0) : depth]), column
        return None


def as_batch(
    readings: Sequence[Reading], schema: FleetSchema, like: TextRows | None = None, **more: Any
) -> SourceBatch:
    """Readings as a source's batch. They come behind the lines that ``like`` has refused."""
    keys = key_columns(schema.roles)
    columns = [name for name in needed_columns(schema) if name not in keys]
    cells = TextRows([*schema.roles.id, schema.roles.time or "", *columns])
    contents, where = [*more.pop("contents", ())], more.pop("where", None)
    first = len(contents)
    if like:
        cells.decimal, cells.refused = like.decimal, like.refused
    for machine, stamp, values in readings:
        blank = [None] * (len(schema.roles.id) - len(machine))
        cells.values += [*blank, *machine, stamp, *map(values.get, columns)]
        cells.places.append(len(contents))
        contents.append(str(values))

    def place(k: int) -> str:
        if k < first:
            return where(k)
        return f"{machine_name(readings[k - first][0])} at {readings[k - first][1]}"

    return SourceBatch(cells, contents, place, **more)


@dataclass(frozen=True)
class TagColumns:
    """The header of a file with a row per tag and time."""

    tag: str
    value: str
    time: str
    others: tuple[str, ...]  # columns of the model that stand beside them, such as a mode

    @classmethod
    def of(cls, start: bytes, schema: FleetSchema) -> "TagColumns | None":
        own = needed_columns(schema)
        for line in start.decode("utf-8-sig", "replace").split("\n", HEAD_ROWS)[:HEAD_ROWS]:
            for marks in (r'[,;|\t"{}:]', r'[\s"]'):
                words = [word.strip() for word in re.split(marks, line)]
                found = match_names([*own, *schema.tag_and_value], words)
                if not schema.roles.time or set(schema.sensors) <= set(found):
                    return None
                free = [word for word in words if word not in found.values()]
                learned = [found.get(name) for name in schema.tag_and_value] or [None, None]
                tag = learned[0] or next(filter(names_a_tag, free), None)
                value = learned[1] or next(filter(names_a_value, free), None)
                stamp = found.get(schema.roles.time) or next(filter(names_an_axis, free), None)
                if tag and value and stamp:
                    keys = key_columns(schema.roles)
                    return cls(tag, value, stamp, tuple(n for n in found if n in {*own} - {*keys}))
        return None

    def schema(self, wide: FleetSchema) -> FleetSchema:
        """By which the lines are split. They need not name the machine."""
        types = {name: kind for name, kind in wide.form.types.items() if name != wide.roles.time}
        return replace(
            wide,
            roles=replace(wide.roles, time=self.time),
            form=replace(wide.form, types=types | {self.time: wide.form.types[wide.roles.time]}),  # type: ignore[index]
            sensors=(self.value,),
            columns=(self.tag, *self.others),
            id_from_files=True,
        )


class TagRows:
    """Joins the rows of one machine and scan into a reading, in which a value holds until the next.

    The rule is that of ``schema.fleet.scans``. A reading is finished once every sensor has a value
    in it or in a later one. ``saved`` gives the others and the held values as plain data, which is
    kept with the place in the file.
    """

    def __init__(
        self, schema: FleetSchema, names: TagNames, scorer: StreamScorer, saved: dict[str, Any]
    ) -> None:
        self._schema, self._names, self._scorer = schema, names, scorer
        self._held = {tuple(machine): values for machine, values in saved.get("held", ())}
        self._open: dict[Machine, dict[tuple[str, int], tuple[float, dict[str, Any]]]] = {}
        for machine, stamp, repeat, since, values in saved.get("waiting", ()):
            self._open.setdefault(tuple(machine), {})[stamp, repeat] = since, dict(values)
        self._sparse = {*schema.tags} - {*schema.held_tags}

    def saved(self) -> dict[str, list]:
        waiting = [[m, *key, *rest] for m, own in self._open.items() for key, rest in own.items()]
        return {"waiting": waiting, "held": [*self._held.items()]}

    @property
    def delayed(self) -> frozenset[str]:
        return frozenset(machine_name(m) for m, own in self._open.items() if len(own) > 1)

    def add(self, cells: TextRows, header: TagColumns, spare: Machine) -> set[str]:
        """Take rows, and return the tags that are none of the model's.

        ``spare`` is the machine of rows that name none.
        """
        ids, now, unknown = self._schema.roles.id, time.time(), set()
        given = {name: cells.values[k :: len(cells.names)] for k, name in enumerate(cells.names)}
        names = (header.tag, header.time, header.value, *ids, *header.others)
        columns = (given.get(name, [None] * len(cells.places)) for name in names)
        schema, clock = self._schema, self._schema.roles.time or ""
        scan = schema.scan if schema.tags else SCAN * self._scorer.follower.step
        needed, decimal = {*schema.sensors}, self._scorer.options.decimal or cells.decimal
        for held in self._held.values() if decimal == "comma" else ():  # those of a history
            held |= {n: str(v).replace(".", ",") for n, v in held.items() if isinstance(v, float)}
        ends = ((k[0], v.get(clock)) for o in self._open.values() for k, (_, v) in o.items())
        times = self._times([*given[header.time], *chain.from_iterable(ends)])
        for tag, stamp, value, *rest in zip(*columns, strict=True):
            named = tuple(str(part) for part in rest[: len(ids)] if part)
            if not (found := self._names.locate(str(tag), named)):
                unknown.add(str(tag))
                continue
            own, repeat = self._open.setdefault(found[0] or spare, {}), 0
            (began, _), (_, values) = next(reversed(own.items()), (("", 0), (now, {})))
            is_near = abs(times.get(str(stamp), math.nan) - times.get(str(began), math.nan)) < scan
            is_open = is_near and not needed <= values.keys()
            is_open |= stamp == values.get(clock) and found[1] not in values
            if (stamp, 0) in own or not is_open:
                while found[1] in (values := own.setdefault((stamp, repeat), (now, {}))[1]):
                    repeat += 1
            values[found[1]] = value
            if not times.get(str(stamp), math.nan) < times.get(str(values.get(clock)), math.nan):
                values[clock] = stamp
            for name, cell in zip(header.others, rest[len(ids) :], strict=True):
                values[name] = values.get(name) or cell
        return unknown

    def _times(self, stamps: list) -> dict[str, float]:
        """A stamp that cannot be read is left for the scorer to refuse."""
        name, text = (
            self._schema.roles.time or "",
            pl.Series(stamps, dtype=pl.String, strict=False).unique(),
        )
        options = with_training_options(self._scorer.options, self._schema.options)
        try:
            times = ColumnReader("", name, options, "time", self._schema.form.types[name]).read(
                text
            )
        except InputError:
            return {}
        return dict(zip(text, time_as_numbers(times[0]).tolist(), strict=True))

    def finished(self, *, is_last: bool, is_final: bool) -> list[Reading]:
        """Remove and return them. ``is_last``: no more rows are there. ``is_final``: nor come."""
        is_full = sum(map(len, self._open.values())) > _MOST_WAITING
        overdue, readings = time.time() - WAIT_FOR_VALUES, []
        for machine, own in self._open.items():
            reached = {name: k + 1 for k, (_, values) in enumerate(own.values()) for name in values}
            count = min((reached.get(name, 0) for name in self._schema.sensors), default=0)
            if is_last and is_final:
                count = len(own)
            elif is_last or is_full:
                # The logger may be in the middle of the latest, however long ago it began it.
                old = sum(is_full or since <= overdue for since, _ in own.values())
                count = max(count, min(old, len(own) - 1))
            for key in list(own)[:count]:
                held = {
                    n: v for n, v in self._held.get(machine, {}).items() if n not in self._sparse
                }
                self._held[machine] = held | own.pop(key)[1]
                stamp = self._held[machine].pop(self._schema.roles.time, key[0])
                readings.append((machine, stamp, self._held[machine]))
        return readings
