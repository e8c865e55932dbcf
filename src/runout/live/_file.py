"""Readings from text files that a logger appends to, and rotates or starts anew each day."""

import glob
import re
import time
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

from runout.data.errors import InputError, listed
from runout.live._scorer import StreamScorer
from runout.live._source import BYTES_PER_READING, Notify, SourceBatch, Trouble
from runout.live._state import WatchState
from runout.live._tags import TagColumns, TagNames, TagRows, as_batch
from runout.read import Source
from runout.read.files.listing import date_in
from runout.read.names import natural_order
from runout.schema.fleet import FleetSchema
from runout.schema.fleet.lines import HEAD_ROWS, LineFormat, TextRows

_MARK_BYTES = 512
_HEAD_LINES = 10  # of readings, saved with the header to show the dialect
_FINISHED_AFTER = 1.0  # seconds without a write, after which a last line needs no line end
_LOG_NAME = re.compile(r"(?i)(?![.~]).*\.(csv|tsv|txt|dat|log|jsonl?|ndjson)")


@dataclass(frozen=True)
class _FilePosition:
    """An offset with a checksum of the content before it, since names and inodes are reused."""

    offset: int = 0
    line: int = 0
    mark: int = 0

    @classmethod
    def of(cls, saved: dict[str, Any]) -> "_FilePosition":
        return cls(*(saved.get(name, 0) for name in ("offset", "line", "mark")))


@dataclass(frozen=True)
class _Layout:
    path: Path
    ids: tuple[str, ...]  # of the machine, where the file's name is that
    form: LineFormat
    schema: FleetSchema  # of the lines
    tags: TagColumns | None
    head: str  # the lines that showed all this, a character per byte


def _mark(stream: BinaryIO, offset: int) -> int:
    stream.seek(0)
    head = stream.read(min(offset, _MARK_BYTES))
    stream.seek(max(offset - _MARK_BYTES, 0))
    return zlib.crc32(head + stream.read(min(offset, _MARK_BYTES)))


class FileSource:
    """A growing file of CSV or JSON Lines, or the files of a folder or pattern.

    ``tags`` is a table that gives each tag's machine and sensor, for rows of tag, time and value.
    """

    kind, is_finite = "file", True

    def __init__(self, path: str | Path, tags: Source | None = None) -> None:
        self._path, self.name, self._table = Path(path), str(path), tags
        self._is_single = self._path.is_file()
        self._layout: _Layout | None = None
        self._unfit: dict[Path, int] = {}  # files that are no log of these readings, by size
        self._has_failed = self._has_told_tags = False
        if not (self._is_single or self._path.is_dir() or self._files()):
            raise InputError(f"There is no file at '{path}'. Give the file that the logger writes.")

    def attach(
        self, state: WatchState, reading: FleetSchema, scorer: StreamScorer, notify: Notify
    ) -> None:
        self._reading, self._notify, self._trouble = reading, notify, Trouble(state, notify)
        self._names, self._scorer, self._state = TagNames(reading, self._table), scorer, state

    def start(self) -> None:
        """Nothing to do: a file is open only during a read, so that the logger can rename it."""

    stop = start

    def fetch(self, position: Any, most: int, *, is_final: bool) -> SourceBatch | None:
        """A position holds the place in each file, the last header, and what tags have said."""
        saved = dict(position or {})
        earlier = {} if "held" in saved else {"held": self._state.get("held", ())}
        rows = TagRows(self._reading, self._names, self._scorer, earlier | saved)
        try:
            follow = self._follow_file if self._is_single else self._follow_files
            batch = follow(saved, most, is_final)
        except OSError as error:
            if is_final:
                raise InputError(f"Cannot read '{self._path}': {error.strerror}.") from None
            if self._has_failed:  # once is usual, while the logger writes or rotates the file
                self._trouble.report(self._cause(error))
            self._has_failed = True
            return None
        self._has_failed = False
        self._trouble.clear(f"{self.name} can be read again.")
        layout = self._layout
        if batch and layout and layout.tags:
            self._tell(rows.add(batch.cells, layout.tags, layout.ids))
        elif batch:
            return batch
        is_last = not batch or batch.is_last
        readings = rows.finished(is_last=is_last, is_final=is_final)
        if not (batch or readings):
            return None
        saved |= rows.saved()
        return as_batch(
            readings,
            self._reading,
            batch.cells if batch else TextRows([], saved.get("decimal", "point")),
            **({"contents": batch.contents, "where": batch.where} if batch else {}),
            position=lambda _: saved,
            is_last=is_last,
            waiting=rows.delayed,
        )

    def _cause(self, error: OSError) -> str:
        name = error.filename or self.name
        if isinstance(error, FileNotFoundError):
            return f"{name} has disappeared. Waiting for it to come back."
        hint = " The logger may have locked it." * isinstance(error, PermissionError)
        return f"Cannot read {name}: {error.strerror}.{hint} Trying on."

    def _tell(self, unknown: set[str]) -> None:
        if unknown and not self._has_told_tags:
            self._has_told_tags = True
            self._notify(
                f"Passing over tags that are no sensor of the model: {listed(sorted(unknown))}. "
                "If they are, say so with --tags."
            )

    def _follow_file(self, saved: dict, most: int, is_final: bool) -> SourceBatch | None:
        places = saved.pop("files", {}).values()  # if a folder was followed before
        place = _furthest(self._path, places) if places else _FilePosition.of(saved)
        if _continues(self._path, place):
            return self._read(self._path, place, saved, most, is_final)
        self._layout = None
        others = (p for p in self._path.parent.iterdir() if p.name.startswith(self._path.stem))
        for rotated in (path for path in others if place.offset and _continues(path, place)):
            if batch := self._read(rotated, place, saved, most, self._path.exists()):
                return replace(batch, is_last=False)
        if batch := self._read(self._path, _FilePosition(), saved, most, is_final):
            self._notify(f"{self.name} was replaced or cut short, and is read from its start.")
        return batch

    def _files(self) -> list[Path]:
        """Oldest first: by the date in their names, or else by their last change."""
        if self._path.is_dir():
            found: Iterator[Path] = (p for p in self._path.iterdir() if _LOG_NAME.fullmatch(p.name))
        else:
            found = map(Path, glob.iglob(self.name))  # noqa: PTH207 (it may be absolute)
        paths = sorted(filter(Path.is_file, found), key=lambda path: natural_order(str(path)))
        dates = {path: date_in(path.name) or date_in(path.parent.name) for path in paths}
        if all(dates.values()):
            return sorted(paths, key=dates.__getitem__)  # type: ignore[arg-type]
        return sorted(paths, key=lambda path: path.stat().st_mtime)

    def _follow_files(self, saved: dict, most: int, is_final: bool) -> SourceBatch | None:
        if not (paths := self._files()) and saved:
            raise FileNotFoundError(2, "there are no files")
        known, places, unread = saved.get("files") or {"": saved}, {}, {}
        for path in paths:
            name, size = str(path.absolute()), path.stat().st_size
            place = _FilePosition.of(known.get(name, {}))
            if name not in known or (size != place.offset and not _continues(path, place)):
                # A file that was renamed is known by its content.
                place, self._layout = _furthest(path, known.values()), None
            places[name] = asdict(place)
            if size > place.offset and self._unfit.get(path) != size:
                unread[path] = place
        saved["files"] = places
        for number, (path, place) in enumerate(unread.items(), 1):
            later = list(unread.values())[number:]
            is_over = is_final or any(not other.offset for other in later)
            try:
                batch = self._read(path, place, saved, most, is_over)
            except InputError as error:
                if is_final:
                    raise
                if path not in self._unfit:
                    self._notify(f"{error} That file is passed over.")
                self._unfit[path] = path.stat().st_size
                continue
            if batch:
                return replace(batch, is_last=batch.is_last and not later)
        return None

    def _read(
        self, path: Path, place: _FilePosition, saved: dict, most: int, is_final: bool
    ) -> SourceBatch | None:
        """The lines after ``place``. If there are any, ``saved`` is moved past them."""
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
            if place.line < HEAD_ROWS or self._layout is None or self._layout.path != path:
                stream.seek(0)
                start = stream.read(min(end, size))
                self._layout = self._layout_of(path, start, saved.get("head", ""))
            if (layout := self._layout) is None:
                return None
            after = asdict(_FilePosition(end, place.line + len(lines), _mark(stream, end)))
        top = max(layout.form.top - place.line, 0)
        contents = layout.form.lines(b"\n".join(lines))[top:]
        cells = layout.form.cells(contents, layout.schema, () if layout.tags else layout.ids)
        saved |= {"head": layout.head, "decimal": cells.decimal}
        (saved if self._is_single else saved["files"][str(path.absolute())]).update(after)
        first, name = place.line + top + 1, "" if self._is_single else f" of {path.name}"
        return SourceBatch(
            cells, contents, lambda k: f"line {first + k:,}{name}", lambda _: saved, is_last
        )

    def _layout_of(self, path: Path, start: bytes, earlier: str = "") -> _Layout | None:
        """A file that starts without a header has the ``earlier`` one."""
        last = self._layout_of(path, earlier.encode("latin-1")) if earlier else None
        if last and last.form.goes_on_in(start, last.schema):
            return replace(last, form=replace(last.form, top=0))
        tags = TagColumns.of(start, self._reading)
        schema = tags.schema(self._reading) if tags else self._reading
        if not (form := LineFormat.of(str(path), start, schema)):
            return None
        head = start.split(b"\n", HEAD_ROWS)[: form.top + _HEAD_LINES] * bool(form.header)
        ids = ((self._path if self._is_single else path).stem,) * self._reading.id_from_files
        return _Layout(path, ids, form, schema, tags, b"\n".join(head).decode("latin-1"))


def _rests(path: Path, size: int) -> bool:
    time.sleep(min(max(path.stat().st_mtime + _FINISHED_AFTER - time.time(), 0), _FINISHED_AFTER))
    return path.stat().st_size == size


def _continues(path: Path, place: _FilePosition) -> bool:
    if not path.is_file() or path.stat().st_size < place.offset:
        return False
    with path.open("rb") as stream:
        return _mark(stream, place.offset) == place.mark


def _furthest(path: Path, saved: Any) -> _FilePosition:
    """The last of the saved places that lies in this file, or else its start."""
    places = sorted(map(_FilePosition.of, saved), key=lambda place: -place.offset)
    return next((p for p in places if p.offset and _continues(path, p)), _FilePosition())
