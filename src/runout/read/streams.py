"""Reading a large source piece by piece, any number of times."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import polars as pl

from runout.data.address import is_address
from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.parallel import slices
from runout.data.roles import DecimalMark, ReadOptions
from runout.read.cells.numbers import decimal_mark
from runout.read.formats.frames import as_parquet, scan_parquet
from runout.read.load import load
from runout.read.names import match_names
from runout.read.raw import RawTable, ReadHints, group_alike
from runout.read.sources.files import File, Source, files_in


@dataclass(frozen=True)
class Shard:
    """A Parquet file, which stays on disk, or any other table, which has been read whole."""

    name: str
    scan: pl.LazyFrame
    rows: int
    label: str = ""  # what names the machine or unit, where each has a file of its own

    @cached_property
    def columns(self) -> list[str]:
        return self.scan.collect_schema().names()


@dataclass(eq=False)
class TableStream:
    """The tables of one source that would be stacked."""

    option: str
    place: int  # of the source among those of its option
    name: str
    shards: list[Shard]
    decimal: DecimalMark | None = None
    findings: list[Finding] = field(default_factory=list)
    start: int = 0  # the number of its first row among those of all streams

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)

    @property
    def width(self) -> int:
        return max(len(shard.columns) for shard in self.shards)

    def has(self, names: Sequence[str]) -> bool:
        return all(name in shard.columns for shard in self.shards for name in names)

    def spell_as(self, names: Sequence[str]) -> None:
        for place, shard in enumerate(self.shards):
            found = match_names(names, shard.columns)
            if changes := {column: name for name, column in found.items() if column != name}:
                self.shards[place] = replace(shard, scan=shard.scan.rename(changes))

    def rename(self, changes: dict[str, str]) -> None:
        self.shards = [replace(s, scan=s.scan.rename(changes, strict=False)) for s in self.shards]

    def add_labels(self, name: str) -> None:
        """A column that names each row's file."""
        self.shards = [
            replace(shard, scan=shard.scan.with_columns(pl.lit(shard.label).alias(name)))
            for shard in self.shards
        ]

    def pieces(self, size: int, columns: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
        """At most ``size`` rows at a time; small files are put together."""
        held: list[pl.DataFrame] = []
        count = 0
        for shard in self.shards:
            scan = shard.scan.select(columns) if columns else shard.scan
            for rows in slices(shard.rows, size):
                with as_parquet(shard.name):
                    piece = scan.slice(rows.start, size).collect()
                if held and (piece.schema != held[0].schema or count + piece.height > size):
                    yield pl.concat(held)
                    held, count = [], 0
                held.append(piece)
                count += piece.height
        if held:
            yield pl.concat(held)


def can_be_read_again(source: Source) -> bool:
    if not isinstance(source, str) or is_address(source):
        return True
    path = Path(source).expanduser()
    return source != "-" and (path.is_file() or path.is_dir() or not path.exists())


def _parquet_files(source: Source, findings: list[Finding]) -> list[File]:
    """All of a source's files if they are Parquet on disk, and otherwise none."""
    if not isinstance(source, str) or is_address(source) or not can_be_read_again(source):
        return []
    if source.lower().endswith((".gz", ".zip", ".npz")):
        return []
    files = []
    try:
        for file in files_in(source, findings):
            if not isinstance(file.content, Path) or file.read(4) != b"PAR1":
                return []
            files.append(file)
    except InputError:  # the question's own reader refuses it, or can use a part
        return []
    return files


def _shard(file: File) -> Shard:
    with as_parquet(file.name):
        scan = scan_parquet(file)
        return Shard(file.name, scan, scan.select(pl.len()).collect().item())


def parquet_size(sources: Sequence[Source]) -> tuple[int, int]:
    """The rows and the cells of the sources that are Parquet, from the files' footers."""
    shards = [_shard(file) for source in sources for file in _parquet_files(source, [])]
    return sum(s.rows for s in shards), sum(s.rows * len(s.columns) for s in shards)


def open_streams(
    option: str, place: int, source: Source, options: ReadOptions, hints: ReadHints
) -> list[TableStream] | None:
    """Open a source as streams. None if a file has no header, and so must be read whole."""
    findings: list[Finding] = []
    if files := _parquet_files(source, findings):
        shards = [_shard(file) for file in files]
        raws = [RawTable(shard.name, pl.DataFrame(schema=shard.columns)) for shard in shards]
    else:
        loaded = load(source, options, hints)
        raws = [each for raw in loaded for each in _files_of(raw)]
        if not all(raw.header for raw in raws):
            return None
        findings = [finding for raw in loaded for finding in raw.findings]
        shards = [Shard(raw.name, raw.frame.lazy(), raw.frame.height) for raw in raws]
    shard_of = {id(raw): shard for raw, shard in zip(raws, shards, strict=True)}
    streams = []
    for alike in group_alike(raws):
        labels = RawTable("", pl.DataFrame(), files=[(raw.name, 0) for raw in alike]).file_labels()
        own = [replace(shard_of[id(r)], label=n) for r, n in zip(alike, labels, strict=True)]
        name = alike[0].name if len(alike) == 1 else str(source)
        streams.append(TableStream(option, place, name, own, alike[0].decimal))
    streams[0].findings = findings
    return streams


def _files_of(raw: RawTable) -> Iterator[RawTable]:
    decimal = raw.decimal or decimal_mark(raw.frame)
    return (replace(each, decimal=decimal) for each in raw.split())


def stacks_of(streams: Sequence[TableStream]) -> list[list[TableStream]]:
    """The streams of each option that would be stacked, across its sources."""
    heads = [RawTable(s.option, pl.DataFrame(schema=s.shards[0].columns)) for s in streams]
    stream_of = {id(head): stream for head, stream in zip(heads, streams, strict=True)}
    return [
        [stream_of[id(head)] for head in alike]
        for option in dict.fromkeys(stream.option for stream in streams)
        for alike in group_alike([head for head in heads if head.name == option])
    ]
