"""Partitioning the rows of all inputs. Each file is read twice: its ids, then all columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import polars as pl

from runout.data.errors import listed
from runout.data.findings import Finding
from runout.data.roles import ReadOptions
from runout.read.sources.files import Source
from runout.read.sources.parts import SourceChunk, SourcePart
from runout.read.streams import TableStream, can_be_read_again, open_streams, stacks_of
from runout.read.table import TableSchema, hints_from
from runout.schema.partition import logs
from runout.schema.partition.keys import (
    GROUP,
    KEY,
    ROW,
    CannotPartition,
    assign_partitions,
    count_blocks,
    count_keys,
    keys_of,
    numbered_pieces,
)
from runout.schema.roles import FILE_ID
from runout.store.spool import Spool

CELLS_PER_GROUP = 6_000_000
_CELLS_PER_PIECE = 4_000_000
_BLOCKS_PER_SAMPLE = 1000


@dataclass(frozen=True)
class PartitionSpec:
    """Which inputs of a question are partitioned, and by which id."""

    noun: str  # machine or unit
    ids: tuple[str, ...]  # without any, rows are independent
    main: tuple[str, ...]  # the options whose every table has the id
    beside: tuple[str, ...] = ()  # logs and attributes, which may be about all machines
    shared: tuple[str, ...] = ()  # every group gets these whole
    time: str | None = None
    forms: tuple[TableSchema, ...] = ()  # of the main inputs in training
    options: ReadOptions = field(default_factory=ReadOptions)
    id_from_files: bool = False  # a file that lacks the id is named after it
    other_names: tuple[str, ...] = ()  # of the id

    @property
    def inputs(self) -> tuple[str, ...]:
        return (*self.main, *self.beside, *self.shared)


@dataclass(frozen=True)
class Partition:
    """The rows of all inputs for one group of machines or units."""

    name: str  # of its first machine, unit or row
    sources: dict[str, tuple[SourcePart, ...]]
    rows: pl.DataFrame  # per row of the main inputs: its number, its id and any time


class Partitioner:
    """Assigns every id to a partition. With a ``seed``, each partition is a random sample."""

    def __init__(
        self,
        spec: PartitionSpec,
        sources: Mapping[str, Sequence[Source]],
        cells: int,
        seed: int | None = None,
    ) -> None:
        self.spec, self._sources, self._ids = spec, sources, list(spec.ids)
        self._keys = [*self._ids, *filter(None, [spec.time])]
        stacks = stacks_of(self._open(spec.main, spec.forms))
        self._main = [stream for stack in stacks for stream in stack]
        self.rows, self.is_joined = 0, len(stacks) > 1
        for stream in self._main:
            stream.start, self.rows = self.rows, self.rows + stream.rows
        if not stacks or not all(any(stream.rows for stream in stack) for stack in stacks):
            raise CannotPartition("an input has no rows")
        if not self._ids and self.is_joined:
            raise CannotPartition("its tables are joined without --id")
        rows = cells // max(stream.width for stream in self._main)
        self._block = max(rows if seed is None else rows // _BLOCKS_PER_SAMPLE, 1)
        self._counts = {stream: self._count(stream) for stream in self._main}
        counted = [[(stream, self._counts[stream]) for stream in stack] for stack in stacks]
        self._groups = assign_partitions(counted, cells, seed)
        self._beside = self._open((*spec.beside, *spec.shared), ())
        for log in self._beside:
            if log.option in spec.beside:
                self._index_log(log)

    def __len__(self) -> int:
        return self._groups[GROUP].n_unique()

    @property
    def sizes(self) -> list[int]:
        """How many machines or units each group has."""
        return self._groups[GROUP].sort().unique_counts().to_list()

    @property
    def findings(self) -> list[Finding]:
        return [finding for stream in (*self._main, *self._beside) for finding in stream.findings]

    def _open(self, options: Sequence[str], forms: Sequence[TableSchema]) -> list[TableStream]:
        hints, streams = hints_from(forms, named=self._keys, text=self._ids), []
        for option in options:
            for place, source in enumerate(self._sources[option]):
                if not can_be_read_again(source):
                    raise CannotPartition("a pipe can be read only once")
                own = open_streams(option, place, source, self.spec.options, hints)
                if own is None:
                    raise CannotPartition(f"an input of --{option} has no header")
                streams += own
        for stream in streams:
            stream.spell_as(self._keys)
        return streams

    def _count(self, stream: TableStream) -> pl.DataFrame:
        if not self._ids:
            return count_blocks(stream, self._block)
        for name in self.spec.other_names:
            if not stream.has(self._ids) and stream.has([name]):
                stream.rename({name: self._ids[0]})
        by_file = self.spec.id_from_files or self._ids == [FILE_ID]
        if by_file and not stream.has(self._ids):
            if len(self._sources[stream.option]) > 1 and len(stream.shards) > 1:
                raise CannotPartition("its ids are the names of files in several folders")
            stream.add_labels(self._ids[0])
        if not stream.has(self._ids):
            raise CannotPartition(f"{stream.name} has no {listed(self._ids)}")
        return count_keys(stream, self._ids)

    def _index_log(self, log: TableStream) -> None:
        """Count a log's rows by id. A log without ids goes to every partition whole."""
        if not log.has(self._ids) and len(self._ids) == 1:
            logs.name_machines(log, self._groups[KEY].alias(self._ids[0]))
        if not log.has(self._ids):
            return
        logs.read_dates(log, self._ids, self.spec.options)
        self._counts[log] = count_keys(log, self._ids)
        unmatched = self._counts[log].join(self._groups, KEY, "anti").sort("first")
        if unmatched.height and log.option != "attributes":
            message = (
                f"{log.name}: left out {unmatched['rows'].sum():,} of {log.rows:,} entries, "
                f"about machines without readings: {listed(unmatched[KEY], 3)}."
            )
            log.findings.append(Finding("unmatched_ids", message, self.spec.ids))

    def groups(self, spool: Spool, most: int | None = None) -> Iterator[Partition]:
        """Each group as soon as its last row has been read; or only the first ``most``."""
        count = most or len(self)
        feeds = {stream: self._rows_by_partition(stream, count, spool) for stream in self._counts}
        for _ in range(count):
            yield self._build_partition({stream: next(feed) for stream, feed in feeds.items()})

    def _rows_by_partition(
        self, stream: TableStream, count: int, spool: Spool
    ) -> Iterator[list[pl.DataFrame]]:
        """One stream's rows for each of the first groups in turn."""
        wanted = self._counts[stream].join(self._groups.filter(pl.col(GROUP) < count), KEY)
        lasts = dict(wanted.group_by(GROUP).agg(pl.col("last").max()).iter_rows())
        pieces = numbered_pieces(stream, max(_CELLS_PER_PIECE // stream.width, 1))
        reached = -1
        for group in range(count):
            while reached < lasts.get(group, -1):
                piece = next(pieces)
                reached = piece[ROW][-1]
                own = keys_of(piece[self._ids]) if self._ids else piece[ROW] // self._block
                keys = own.cast(pl.String).alias(KEY).to_frame()
                places = keys.join(wanted[KEY, GROUP], KEY, "left", maintain_order="left")
                piece = piece.with_columns(places[GROUP]).drop_nulls(GROUP)
                for (to,), rows in piece.partition_by(GROUP, as_dict=True).items():
                    spool.add((stream, to), rows.drop(GROUP))
            runs = groupby(spool.take((stream, group)), lambda frame: frame.schema)
            yield [pl.concat(frames) for _, frames in runs]

    def _build_partition(self, rows_of: Mapping[TableStream, list[pl.DataFrame]]) -> Partition:
        chunks: dict[tuple[str, int], list[SourceChunk]] = {}
        for stream in (*self._main, *self._beside):
            if stream not in rows_of:
                frames = [shard.scan.collect() for shard in stream.shards]
            else:
                frames = [frame.drop(ROW) for frame in rows_of[stream]]
            if not frames and stream in self._beside:
                frames = [stream.shards[0].scan.clear().collect()]
            own = chunks.setdefault((stream.option, stream.place), [])
            own += [SourceChunk(stream.name, frame, stream.decimal) for frame in frames]
        sources = {
            option: tuple(
                SourcePart.of(
                    source if isinstance(source, str) else "", tuple(chunks[option, place])
                )
                for place, source in enumerate(self._sources[option])
            )
            for option in self.spec.inputs
        }
        frames = [frame for stream in self._main for frame in rows_of[stream]]
        each = (frame[[key for key in (ROW, *self._keys) if key in frame]] for frame in frames)
        rows = pl.concat(each, how="diagonal_relaxed")
        name = f"row {rows[ROW][0] + 1:,}"
        if self._ids:
            first = rows[self._ids].drop_nulls().row(0)
            name = f"{self.spec.noun} '{', '.join(map(str, first))}'"
        return Partition(name, sources, rows)
