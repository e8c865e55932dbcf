"""WAV, MAT and text files as recordings."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.recording import FEWEST_SAMPLES, Recording
from runout.data.roles import ReadOptions
from runout.read.cells.labels import id_text
from runout.read.cells.measures import in_unit
from runout.read.files.channels import MOST_CHANNELS, recording_of
from runout.read.files.instruments import instrument_recordings
from runout.read.files.listing import FileListing, named_items
from runout.read.files.wav_mat import is_binary, read_binary
from runout.read.formats.frames import read_frame
from runout.read.instruments import holds_channels
from runout.read.load import read_file
from runout.read.names import match_names, names_an_id
from runout.read.sources.files import INSTRUMENT_ENDINGS, File, FileKind
from runout.read.table import Table, hints_from, type_columns

_RECORDINGS = FileKind(
    re.compile(
        rf"\.(wav|mat|csv|tsv|txt|dat|asc|xlsx?|parquet|gz|zip|{INSTRUMENT_ENDINGS}|\d+)$",
        re.IGNORECASE,
    ),
    "recordings",
)
_DEFAULTS = ReadOptions()
_TYPED_FROM = 2**16  # bytes


def read_signals(source: Any, options: ReadOptions = _DEFAULTS) -> list[Recording]:
    """Every recording in a file, folder, zip, glob or data frame."""
    listing = list_recordings([source], options)
    named = zip(listing.items, listing.labels, strict=True)
    return [read_recording(item, name, options) for item, name in named]


def list_recordings(
    sources: Sequence[Any], options: ReadOptions, keys: Sequence[str] = ()
) -> FileListing:
    """List recordings unread. A table of several is read, and split by ``keys`` or an id."""
    findings: list[Finding] = []
    named: dict[str, Any] = {}
    may_stack = True  # judged by the first table, as reading each twice would double the time
    for path, item in named_items(sources, _RECORDINGS, findings):
        is_table = not is_binary(item) if isinstance(item, File) else hasattr(item, "columns")
        parts = dict(_split_recordings(item, options, keys)) if is_table and may_stack else {}
        may_stack &= bool(parts) or not is_table
        if isinstance(item, np.ndarray) and item.ndim == 2 and min(item.shape) > MOST_CHANNELS:
            parts = {str(k): row for k, row in enumerate(item, 1)}
        if parts:
            named |= {f"{path}/{key}".removeprefix("/"): part for key, part in parts.items()}
        else:
            named[path or f"recording {len(named) + 1}"] = item
    return FileListing.of("recording", named, findings)


def read_recording(item: Any, name: str, options: ReadOptions = _DEFAULTS) -> Recording:
    """Read one entry of a listing."""
    if isinstance(item, Recording):
        own = recording_of(name, dict(item.channels))
        return replace(own, rate=item.rate, rpm=item.rpm, findings=(*item.findings, *own.findings))
    if isinstance(item, File) and is_binary(item):
        return read_binary(item, name)
    if isinstance(item, File) and holds_channels(item):
        first, *others = instrument_recordings(item, name, options).values()
        if others:
            raise InputError(f"{name} holds several recordings. Name one with --sheet.")
        return first
    if not (isinstance(item, File | Table) or hasattr(item, "columns")):
        return recording_of(name, {"channel": np.asarray(item)})
    table = item if isinstance(item, Table) else _read_table(item, options)
    variables = dict(_variable(c, table) for c in table.frame if c.dtype != pl.String)
    recording = recording_of(name, variables)
    findings = (*table.findings, *recording.findings)
    return replace(recording, rate=recording.rate or table.rate, findings=findings)


def _variable(column: pl.Series, table: Table) -> tuple[str, np.ndarray]:
    """A column as a named array. One that rises, in a unit of time, is the clock in seconds."""
    seconds = in_unit(1.0, table.units.get(column.name, ""), "s")
    if seconds and column.dtype == pl.Float64 and column.drop_nulls().is_sorted():
        return "time", column.to_numpy() * seconds
    return re.sub(r"^column(?=_\d+$)", "channel", column.name), column.to_numpy()


def _read_table(item: Any, options: ReadOptions, keys: Sequence[str] = ()) -> Table:
    hints = replace(hints_from([], named=keys), curves=True)
    if isinstance(item, File):
        typed = item.size > _TYPED_FROM and options.decimal != "comma"
        return type_columns(read_file(item, options, hints, typed), options, {}, {})
    return type_columns(read_frame(item, hints), options, {}, {})


def _split_recordings(
    item: Any, options: ReadOptions, keys: Sequence[str]
) -> Iterator[tuple[str, Any]]:
    """The recordings of a table that holds one in each row, or several below each other."""
    try:
        if isinstance(item, File) and holds_channels(item):
            runs = instrument_recordings(item, item.name, options)
            yield from runs.items() if len(runs) > 1 else ()
            return
        table = _read_table(item, options, keys)
    except InputError:
        return  # it is reported when it is read
    frame = table.frame
    ids = list(match_names(keys, frame.columns).values())
    ids = ids or [name for name in frame.columns if names_an_id(name)]
    if frame.width >= FEWEST_SAMPLES:
        ids = ids or [column.name for column in frame if column.dtype == pl.String][:1]
        samples = frame.drop(ids).select(pl.col(pl.Float64)).to_numpy()
        names = _keys(frame, ids) if ids else pl.Series(range(1, len(frame) + 1)).cast(pl.String)
        if names.is_duplicated().any():
            raise InputError(
                f"{table.name} has a recording in each row, and {listed(ids)} repeats. Give each "
                "its own name."
            )
        yield from zip(names, samples, strict=True)
        return
    ids = [name for name in ids if frame.height >= FEWEST_SAMPLES * frame[name].n_unique()]
    if ids and (names := _keys(frame, ids)).n_unique() > 1:
        findings = table.findings
        for (name,), part in frame.drop(ids).group_by(names.alias("\n"), maintain_order=True):
            yield str(name), replace(table, frame=part, findings=findings)
            findings = ()


def _keys(frame: pl.DataFrame, ids: Sequence[str]) -> pl.Series:
    texts = pl.DataFrame([id_text(frame[name]).fill_null("") for name in ids])
    return texts.select(pl.concat_str(pl.all(), separator="/")).to_series()
