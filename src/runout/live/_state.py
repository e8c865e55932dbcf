"""The SQLite file of a watch: machine states, the position in the source, and the logs.

The results of a batch and the new position are written in one transaction. After a crash, the file
therefore holds the state after some whole batch.
"""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from runout.data.errors import InputError
from runout.live._machine import MachineState, RecentReadings
from runout.store.files import check_writable

FORMAT_VERSION = 1
SCORES_KEPT = 1_000_000
_REFUSALS_KEPT = 10_000
_APPLICATION = 0x52756E57  # marks the file as a watch's
_SCHEMA = f"""
BEGIN;
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE machines (name TEXT PRIMARY KEY, facts TEXT, digests BLOB);
CREATE TABLE tails (machine TEXT, numbers BLOB, texts TEXT, notes BLOB);
CREATE INDEX tails_by_machine ON tails (machine);
CREATE TABLE scores (machine TEXT, time);
CREATE TABLE alerts (
    number INTEGER PRIMARY KEY, id TEXT UNIQUE, kind TEXT, machine TEXT, input TEXT, time,
    logged_at TEXT, closed_at TEXT, text TEXT, reasons TEXT, scores TEXT, last_seen REAL
);
CREATE INDEX open_alerts ON alerts (number) WHERE closed_at IS NULL;
CREATE TABLE deliveries (
    alert INTEGER REFERENCES alerts, destination TEXT, tries INTEGER DEFAULT 0, error TEXT,
    delivered_at TEXT, PRIMARY KEY (alert, destination)
);
CREATE INDEX undelivered ON deliveries (destination, tries) WHERE delivered_at IS NULL;
CREATE TABLE inbox (number INTEGER PRIMARY KEY, topic TEXT, packet INTEGER, payload BLOB);
CREATE INDEX inbox_by_packet ON inbox (packet);
CREATE TABLE refused (logged_at TEXT, place TEXT, cause TEXT, content TEXT);
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


def connect(path: Path) -> sqlite3.Connection:
    """A connection for one thread. What it commits survives a power cut."""
    database = sqlite3.connect(path, timeout=60, isolation_level=None)
    database.execute("PRAGMA synchronous = FULL")
    return database


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    database.execute("BEGIN IMMEDIATE")
    with database:
        yield


def write_settings(database: sqlite3.Connection, **settings: Any) -> None:
    rows = [(name, json.dumps(value)) for name, value in settings.items()]
    database.executemany("REPLACE INTO settings VALUES (?, ?)", rows)


def utc_timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class WatchState:
    """The state file, locked for writing by one process."""

    def __init__(self, path: str | Path, *, scores_kept: int = SCORES_KEPT) -> None:
        self.path, self._scores_kept = Path(path), scores_kept
        self._appended: dict[str, int] = {}  # rows added to a saved tail since it was written whole
        check_writable(self.path.parent)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as opened, self.failures_explained():
            self.database = opened.enter_context(closing(connect(self.path)))
            self._check_format()
            opened.enter_context(closing(self._locked()))
            if not self._pragma("application_id"):
                self.database.execute("PRAGMA journal_mode = WAL")
                self.database.executescript(_SCHEMA)
            self.close = opened.pop_all().close

    def _pragma(self, name: str) -> int:
        return self.database.execute(f"PRAGMA {name}").fetchone()[0]

    def _check_format(self) -> None:
        if self._pragma("application_id") != _APPLICATION and self._pragma("schema_version"):
            raise InputError(f"'{self.path}' is some other database. Choose another --state.")
        if (version := self._pragma("user_version")) > FORMAT_VERSION:
            raise InputError(
                f"'{self.path}' has format version {version}, and this Runout reads up to "
                f"{FORMAT_VERSION}. Upgrade Runout to go on with it."
            )

    def _locked(self) -> sqlite3.Connection:
        """Take an SQLite lock, which works on every system and ends with the process."""
        lock = sqlite3.connect(f"{self.path}-lock", timeout=0, isolation_level=None)
        try:
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            lock.close()
            raise InputError(
                f"Another runout watch is using '{self.path}'. Stop it, or choose another --state."
            ) from None
        return lock

    @contextmanager
    def failures_explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise InputError(
                f"Cannot use '{self.path}' as the state of a watch ({error}). Check the file and "
                "its disk, or choose another --state."
            ) from None

    def get(self, name: str, default: Any = None) -> Any:
        row = self.database.execute("SELECT value FROM settings WHERE name = ?", [name]).fetchone()
        return json.loads(row[0]) if row else default

    def set(self, **values: Any) -> None:
        write_settings(self.database, **values)

    def machines(self) -> dict[str, MachineState]:
        machines = {
            name: MachineState(**json.loads(facts), digests=np.frombuffer(digests, "<u8"))
            for name, facts, digests in self.database.execute("SELECT * FROM machines")
        }
        for name, machine in machines.items():
            query = "SELECT numbers, texts, notes FROM tails WHERE machine = ? ORDER BY rowid"
            if pieces := [_unpacked(*row) for row in self.database.execute(query, [name])]:
                numbers, texts, notes = map(np.concatenate, zip(*pieces, strict=True))
                machine.tail = RecentReadings(numbers, texts, notes)
                self._appended[name] = len(machine.tail.numbers) - len(pieces[0][0])
        return machines

    def save_machine(self, name: str, machine: MachineState, *, has_moved: bool) -> None:
        """``has_moved``: a batch has changed its tail."""
        facts = {key: v for key, v in vars(machine).items() if key not in ("digests", "tail")}
        row = (name, json.dumps(facts), machine.digests.astype("<u8").tobytes())
        self.database.execute("REPLACE INTO machines VALUES (?, ?, ?)", row)
        if not has_moved or not (tail := machine.tail):
            return
        # Without filter state, new rows can simply be appended: extra old rows do no harm.
        added = tail.new
        self._appended[name] = self._appended.get(name, len(tail.numbers)) + added
        if tail.notes.size or 4 * self._appended[name] > len(tail.numbers):
            self.database.execute("DELETE FROM tails WHERE machine = ?", [name])
            self._appended[name], added = 0, len(tail.numbers)
        if added:
            numbers, notes = (
                a[-added:].astype("<f8").tobytes() for a in (tail.numbers, tail.notes)
            )
            piece = (name, numbers, json.dumps(tail.texts[-added:].tolist()), notes)
            self.database.execute("INSERT INTO tails VALUES (?, ?, ?, ?)", piece)

    def forget_machines(self) -> None:
        self.database.execute("DELETE FROM machines")
        self.database.execute("DELETE FROM tails")
        self._appended.clear()

    def add_scores(self, table: pl.DataFrame) -> None:
        if not self._scores_kept:
            return
        known = {row[1].lower() for row in self.database.execute("PRAGMA table_info(scores)")}
        quoted = ['"' + name.replace('"', '""') + '"' for name in table.columns]
        for name, column in zip(table.columns, quoted, strict=True):
            if name.lower() not in known:
                self.database.execute(f"ALTER TABLE scores ADD COLUMN {column}")
        marks = ", ".join("?" * table.width)
        statement = f"INSERT INTO scores ({', '.join(quoted)}) VALUES ({marks})"
        self.database.executemany(statement, table.rows())
        self._trim("scores", self._scores_kept)

    def add_refusals(self, refusals: Sequence[tuple[str, str, str]]) -> None:
        """Each is a place, a cause and the content."""
        when = utc_timestamp()
        rows = [(when, *refusal) for refusal in refusals[-_REFUSALS_KEPT:]]
        self.database.executemany("INSERT INTO refused VALUES (?, ?, ?, ?)", rows)
        self._trim("refused", _REFUSALS_KEPT)

    def _trim(self, table: str, rows: int) -> None:
        last = f"SELECT max(rowid) FROM {table}"
        self.database.execute(f"DELETE FROM {table} WHERE rowid <= ({last}) - ?", [rows])


def _unpacked(numbers: bytes, texts: str, notes: bytes) -> tuple[np.ndarray, ...]:
    words = np.array(json.loads(texts), object)
    values, noted = (
        np.frombuffer(each, "<f8").reshape(len(words), -1) for each in (numbers, notes)
    )
    return values, words, noted
