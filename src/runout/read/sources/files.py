"""Finding and unpacking the files behind a path, folder, glob or archive."""

import glob
import gzip
import io
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, TypeAlias, Union

import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.read.limits import check_unpacked
from runout.read.names import natural_order

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = Union[str, os.PathLike[str], pl.DataFrame, pl.LazyFrame, "pd.DataFrame"]

_TABLE = r"\.(csv|tsv|tab|psv|txt|dat|data|asc|prn|log|xls[xmb]?|ods|parquet|pq|jsonl?|ndjson)"
INSTRUMENT_ENDINGS = "tdms|lvm|mf4|mdf|uff(58b?)?|unv|df[qdx]|klarf|klf|krf"
_DATA_FILE = re.compile(rf"(({_TABLE}|\.({INSTRUMENT_ENDINGS}))(\.gz)?|\.gz|\.zip)$", re.IGNORECASE)
_NOTES = re.compile(r"(readme|licen[cs]e|notes?)\b", re.IGNORECASE)
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
HIDDEN = re.compile(r"(^|/)(\.[^./]|~\$|__MACOSX)")
_MAX_NESTING = 3
DAMAGED = (OSError, EOFError, zlib.error, zipfile.BadZipFile, RuntimeError, NotImplementedError)


@dataclass(frozen=True)
class FileKind:
    """Which files of a folder or archive are wanted, by their names."""

    pattern: re.Pattern[str]
    plural: str
    # First bytes of the formats whose reader can use the start of a truncated file.
    usable_if_cut: tuple[bytes, ...] = ()


TABLES = FileKind(_DATA_FILE, "tables")


@dataclass(frozen=True)
class File:
    """One unpacked file. A file on disk stays there, so that polars can map it."""

    name: str
    content: Path | bytes
    is_workbook: bool = False

    @property
    def size(self) -> int:
        return self.content.stat().st_size if isinstance(self.content, Path) else len(self.content)

    def read(self, count: int = -1, start: int = 0) -> bytes:
        with self.open() as stream:
            stream.seek(start)
            return stream.read(count)

    def open(self) -> io.BufferedIOBase:
        if isinstance(self.content, Path):
            return self.content.open("rb")
        return io.BytesIO(self.content)


def files_in(
    source: str | os.PathLike[str], findings: list[Finding], kind: FileKind = TABLES
) -> Iterator[File]:
    """Yield the files behind a path, folder, glob or ``-``, unpacking one at a time."""
    name = os.fspath(source)
    path = Path(name).expanduser()
    if name == "-":
        yield from _unpack(File("standard input", sys.stdin.buffer.read()), findings, kind)
        return
    if name and path.is_dir():
        inside = [item.relative_to(path).as_posix() for item in path.rglob("*") if item.is_file()]
        paths = [path / item for item in _data_files(name, inside, findings, kind)]
    elif name and path.exists():
        paths = [path]
    else:
        matches = glob.glob(str(path), recursive=True) if name else []  # noqa: PTH207
        paths = [Path(item) for item in sorted(matches, key=natural_order) if Path(item).is_file()]
    if not paths:
        raise InputError(f"There is no file '{name}'. Check the path.")
    for item in paths:
        # A pipe can be read only once.
        file = File(str(item), item if item.is_file() else item.read_bytes())
        yield from _unpack(file, findings, kind)


def stem(name: str) -> str:
    """A file's name without its folder and its format endings."""
    return _DATA_FILE.sub("", PurePosixPath(name.replace("\\", "/")).name)


def _data_files(
    holder: str, names: list[str], findings: list[Finding], kind: FileKind
) -> list[str]:
    """Choose the data files of a folder or archive, without hidden and system files."""
    visible = [name for name in names if not HIDDEN.search(name)]
    data = [name for name in visible if not _NOTES.match(stem(name))]
    wanted = list(filter(kind.pattern.search, data)) or data
    if not wanted:
        raise InputError(f"{holder} holds no data files. Check the path.")
    if skipped := sorted(set(visible) - set(wanted)):
        message = f"{holder}: passed over {listed(skipped)}, which are not named as {kind.plural}."
        findings.append(Finding("skipped_files", message))
    return sorted(wanted, key=natural_order)


def _unpack(file: File, findings: list[Finding], kind: FileKind, depth: int = 0) -> Iterator[File]:
    try:
        magic = file.read(4)
    except OSError as error:
        raise InputError(f"{file.name} cannot be opened: {error.strerror}.") from None
    if not magic.startswith((b"\x1f\x8b", b"PK\x03\x04", b"PK\x05\x06")):
        yield File(file.name, file.content, is_workbook=magic == b"\xd0\xcf\x11\xe0")
        return
    if depth >= _MAX_NESTING:
        raise InputError(f"{file.name} is packed more than {_MAX_NESTING} deep. Unpack it first.")
    try:
        with file.open() as stream:
            if magic.startswith(b"\x1f\x8b"):
                plain = File(file.name, _gunzip(file, stream, kind))
                yield from _unpack(plain, findings, kind, depth + 1)
                return
            archive = zipfile.ZipFile(stream)
            check_unpacked(file.name, sum(item.file_size for item in archive.infolist()), file.size)
            names = [name for name in archive.namelist() if not name.endswith("/")]
            if _WORKBOOK_MEMBERS.intersection(names):
                yield File(file.name, file.content, is_workbook=True)
                return
            for name in _data_files(file.name, names, findings, kind):
                member = File(f"{file.name}/{name}", archive.read(name))
                yield from _unpack(member, findings, kind, depth + 1)
    except DAMAGED as error:
        raise InputError(
            f"{file.name} cannot be unpacked ({error}). Copy it again, or unpack it yourself."
        ) from None


def _gunzip(file: File, stream: io.BufferedIOBase, kind: FileKind) -> bytes:
    unpacked = io.BytesIO()
    with gzip.GzipFile(fileobj=stream, mode="rb") as packed:
        try:
            while block := packed.read1(2**24):
                unpacked.write(block)
                check_unpacked(file.name, unpacked.tell(), stream.tell())
        except EOFError:
            if not unpacked.getvalue().startswith(kind.usable_if_cut):
                raise
    return unpacked.getvalue()
