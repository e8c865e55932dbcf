"""Readings from a text file that a logger appends to and sometimes rotates."""

import time
import zlib
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

from runout.data.errors import InputError
from runout.live._source import BYTES_PER_READING, Notify, SourceBatch
from runout.live._state import WatchState
from runout.schema.fleet import FleetSchema
from runout.schema.fleet.lines import HEAD_ROWS, LineFormat

_MARK_BYTES = 512
_FINISHED_AFTER = 1.0  # seconds without a write, after which a last line needs no line end


@dataclass(frozen=True)
class _FilePosition:
    """An offset with a checksum of the content before it, since names and inodes are reused."""

    offset: int = 0
    line: int = 0
    mark: int = 0


def _mark(stream: BinaryIO, offset: int) -> int:
    stream.seek(0)
    head = stream.read(min(offset, _MARK_BYTES))
    stream.seek(max(offset - _MARK_BYTES, 0))
    return zlib.crc32(head + stream.read(min(offset, _MARK_BYTES)))


class FileSource:
    """A growing file of CSV, in any dialect that Runout reads, or of JSON Lines."""

    is_finite = True

    def __init__(self, path: str | Path) -> None:
        self._path, self.name = Path(path), str(path)
        self._form: LineFormat | None = None
        if not self._path.is_file():
            raise InputError(f"There is no file at '{path}'. Give the file that the logger writes.")

    def attach(self, state: WatchState, reading: FleetSchema, notify: Notify) -> None:
        self._reading, self._notify = reading, notify

    def start(self) -> None:
        """Nothing to do: the file is open only during a read, so that the logger can rename it."""

    stop = start

    def fetch(self, position: Any, most: int, *, is_final: bool) -> SourceBatch | None:
        place = _FilePosition(**position) if isinstance(position, dict) else _FilePosition()
        try:
            if _continues(self._path, place):
                return self._read(self._path, place, most, is_final=is_final)
            self._form = None
            others = (p for p in self._path.parent.iterdir() if p.name.startswith(self._path.stem))
            for rotated in (path for path in others if _continues(path, place)):
                if batch := self._read(rotated, place, most, is_final=self._path.exists()):
                    return replace(batch, is_last=False)
            self._form = None
            if batch := self._read(self._path, _FilePosition(), most, is_final=is_final):
                self._notify(f"{self.name} was replaced or cut short, and is read from its start.")
            return batch
        except FileNotFoundError:  # it is being rotated
            return None
        except OSError as error:
            raise InputError(f"Cannot read '{self._path}': {error.strerror}.") from None

    def _read(
        self, path: Path, place: _FilePosition, most: int, *, is_final: bool
    ) -> SourceBatch | None:
        size = most * BYTES_PER_READING
        with path.open("rb") as stream:
            stream.seek(place.offset)
            if not (data := stream.read(size)):
                return None
            *lines, rest = data.split(b"\n", most)
            is_last = len(data) < size and len(lines) < most
            is_final = bool(
                is_final and rest and is_last and _rests(path, place.offset + len(data))
            )
            # A line without an end is still being written, unless it fills the whole read.
            if rest and (is_final if is_last else not lines):
                lines, rest = [*lines, rest], b""
            if not lines:
                return None
            end = place.offset + len(data) - len(rest)
            if place.line < HEAD_ROWS or self._form is None:
                stream.seek(0)
                head = stream.read(min(end, size))
                self._form = LineFormat.of(self.name, head, self._reading)
            if self._form is None:
                return None
            after = _FilePosition(end, place.line + len(lines), _mark(stream, end))
        top = max(self._form.top - place.line, 0)
        contents = self._form.lines(b"\n".join(lines))[top:]
        ids = [self._path.stem] * self._reading.id_from_files
        cells = self._form.cells(contents, self._reading, ids)
        first = place.line + top + 1
        return SourceBatch(
            cells, contents, lambda k: f"line {first + k:,}", lambda _: asdict(after), is_last
        )


def _rests(path: Path, size: int) -> bool:
    time.sleep(min(max(path.stat().st_mtime + _FINISHED_AFTER - time.time(), 0), _FINISHED_AFTER))
    return path.stat().st_size == size


def _continues(path: Path, place: _FilePosition) -> bool:
    if not path.is_file() or path.stat().st_size < place.offset:
        return False
    with path.open("rb") as stream:
        return _mark(stream, place.offset) == place.mark
