"""Loading any source as untyped tables."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import polars as pl

from runout.data.address import Address, is_address
from runout.data.errors import InputError, without_passwords
from runout.data.findings import Finding
from runout.data.roles import ReadOptions
from runout.read.cells.times import check_timezone
from runout.read.formats.batches import FileBatch, batch_files
from runout.read.formats.delimited import read_delimited
from runout.read.formats.encoding import UTF_8, check_encoding, decode, read_head
from runout.read.formats.frames import read_database, read_frame, read_json, read_parquet, read_part
from runout.read.formats.prose import check_is_table, no_table_error
from runout.read.formats.workbook import read_workbook
from runout.read.instruments import instrument_format, read_instrument
from runout.read.names import name_key
from runout.read.raw import RawTable, ReadHints
from runout.read.sources.files import File, Source, files_in
from runout.read.sources.pairs import with_descriptions, without_descriptions
from runout.read.sources.parts import SourcePart
from runout.read.sources.received import ReceivedData
from runout.read.sources.sheets import split_sheet

# Below this many bytes every cell is read as text first, so that no guess rests on a sample.
TYPED_FROM = 2**21
_CONTROL = re.compile(r"[\x00-\x08]")


def load(source: Source, options: ReadOptions, hints: ReadHints) -> list[RawTable]:
    """The tables of one source. Files with nothing in them are left out, with a finding."""
    check_timezone(options.timezone)
    check_encoding(options.encoding)

    if isinstance(source, SourcePart):
        return read_part(source, hints)
    findings: list[Finding] = []
    raws: list[RawTable] = []
    if isinstance(source, ReceivedData):
        raws.append(_read_received(source, options, hints))
    elif isinstance(source, str | os.PathLike) and is_address(source):
        raws.append(read_database(Address(os.fspath(source)), hints))
    elif isinstance(source, str | os.PathLike):
        size, (path, sheet) = 0, split_sheet(source)
        options = replace(options, sheet=sheet or options.sheet)
        for batch in batch_files(with_descriptions(files_in(path, findings))):
            size += batch.size
            typed = size > TYPED_FROM and options.decimal != "comma" and not hints.commas
            whole = _read_batch(batch, options, hints, typed)
            for file in batch.files if whole is None else ():
                raws.append(read_file(file, options, hints, typed))
                if len(raws) == 1 and raws[0].header:
                    names = map(name_key, raws[0].frame.columns)
                    hints = replace(hints, names=hints.names.union(names))
            raws += [whole] if whole else []
        for raw in raws:
            raw.source = os.fspath(source)
            if sheet:
                raw.name += f"#{sheet}"
                raw.files = [(raw.name, raw.frame.height)]
            raw.name = raw.source if len(raw.files) > 1 else raw.name
    else:
        raws.append(read_frame(source, hints))
    if not any(raw.frame.width for raw in raws):
        raise InputError(f"{raws[0].name} is empty. Export it again.")
    findings += [Finding("empty_files", f"{r.name} is empty.") for r in raws if not r.frame.width]
    raws = [raw for raw in raws if raw.frame.width]
    raws[0].findings += findings
    return raws


def _read_received(source: ReceivedData, options: ReadOptions, hints: ReadHints) -> RawTable:
    """Read received data. It is never unpacked, so a request's size bounds its cost."""
    if isinstance(source.content, pl.DataFrame):
        return read_frame(source.content, hints, source.name)
    file = File(source.name, source.content)
    if file.read(4) == b"PAR1":
        raise no_table_error(file)
    return read_file(file, options, hints, typed=False)


def _read_batch(
    batch: FileBatch, options: ReadOptions, hints: ReadHints, typed: bool
) -> RawTable | None:
    """Read several files as one. None if there is a finding, which needs its file's name."""
    if len(batch.files) == 1 or not any(batch.rows) or instrument_format(batch.files[0]):
        return None
    try:
        raw = read_file(batch.merged(), options, hints, typed)
    except InputError:
        return None
    if raw.findings or not raw.header or raw.frame.height != sum(batch.rows):
        return None
    counts = [(file.name, rows) for file, rows in zip(batch.files, batch.rows, strict=True)]
    raw.files = [file for file in counts if file[1]]
    raw.note_empty([name for name, rows in counts if not rows])
    return raw


def read_file(file: File, options: ReadOptions, hints: ReadHints, typed: bool) -> RawTable:
    if file.is_workbook:
        return read_workbook(file, options.sheet, hints)
    if file.read(4) == b"PAR1":
        return read_parquet(file, hints)
    if instrument := read_instrument(file, options):
        return instrument
    if file.read(16) == b"SQLite format 3\0":
        raise InputError(
            f"{file.name} is an SQLite database. Name one of its tables, in quotes: "
            f"'sqlite:///{file.name}?table=NAME'."
        )
    head, encoding = read_head(file, options.encoding)
    # polars maps UTF-8 as it lies. Anything else, old Mac line ends too, is rewritten for it.
    tail = file.read(start=max(file.size - 1, 0))
    is_plain = encoding == UTF_8 and not re.search(r"\r[^\n]|[\x00\ufffd]", head)
    if is_plain and tail not in (b"\0", b"\x1a"):
        with suppress(UnicodeDecodeError):  # the first accent may come far below the head
            return _read_utf8(file, head, hints, typed)
    text, encoding = decode(file.read(), options.encoding) if encoding else ("", "")
    text = text.rstrip("\x00\x1a")  # what DOS, or a logger that lost power, leaves at the end
    if not encoding or len(_CONTROL.findall(text, 0, 10_000)) > 50:
        raise no_table_error(file)
    if encoding != UTF_8 or options.encoding:
        _check_decoded(file.name, text, encoding)
    file = File(file.name, re.sub(r"\r+\n|\r", "\n", text).replace("\x00", "").encode())
    raw = _read_utf8(file, read_head(file)[0], hints, typed)
    if not encoding.startswith("utf") and not options.encoding:
        raw.note("encoding", f"read as {encoding}. If letters look wrong, give --encoding.")
    return raw


def _check_decoded(name: str, text: str, encoding: str) -> None:
    if (place := text.find("\ufffd")) >= 0:
        line = text.count("\n", 0, place) + 1
        raise InputError(
            f"{name}, line {line:,}: this is no {encoding} text. Give the file's --encoding."
        )


def _read_utf8(file: File, head: str, hints: ReadHints, typed: bool) -> RawTable:
    if not head.strip():
        return RawTable(file.name, pl.DataFrame())
    if re.match(r'\s*(\[\s*)?\{\s*"', head) or file.name.endswith((".jsonl", ".ndjson", ".json")):
        return read_json(file, hints)
    check_is_table(file, head)
    return read_delimited(file, head, hints, typed=typed)


def load_all(sources: Sequence[Source], options: ReadOptions, hints: ReadHints) -> list[RawTable]:
    raws: list[RawTable] = []
    for source in without_descriptions(sources):
        try:
            raws += load(source, options, hints)
        except InputError as error:
            if isinstance(source, str | os.PathLike):
                error.file = without_passwords(os.fspath(source))
            raise
    return raws
