"""A transaction in an SQLite file."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import polars as pl

from runout.data.address import Address
from runout.data.errors import InputError

_CELLS_AT_ONCE = 500_000
_SECONDS_FOR_A_LOCK = 30
# A file that is opened read-only could still attach and write another.
_READING = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
    sqlite3.SQLITE_UPDATE,  # json_each asks for this; a real one fails on the read-only file
}
_TYPES = {int: pl.Int64, float: pl.Float64, str: pl.String, bytes: pl.Binary}


@contextmanager
def session(address: Address, *, writes: bool) -> Iterator["SqliteSession"]:
    file = Path(address.place).expanduser().absolute()
    if not (file.parent.is_dir() if writes else file.is_file()):
        raise InputError(
            f"There is no {'folder for' if writes else 'database'} '{file}'. Write sqlite:///FILE "
            "for a relative path, and sqlite:////FILE for an absolute one."
        )
    # With its slashes escaped, the server of a network share is not taken for the URI's host.
    uri = f"file:{quote(bytes(file), safe='')}?mode={'rwc' if writes else 'ro'}"
    try:
        with closing(sqlite3.connect(uri, _SECONDS_FOR_A_LOCK, uri=True)) as connection, connection:
            connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            yield SqliteSession(connection, address)
    except sqlite3.Error as error:
        failed = "Nothing was written to" if writes else "Cannot read"
        is_refused = "authoriz" in str(error) or "one statement" in str(error)
        cause = "a query must be one SELECT" if is_refused else error
        raise InputError(f"{failed} {address.label}: {cause}.") from None


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class SqliteSession:
    def __init__(self, connection: sqlite3.Connection, address: Address) -> None:
        self._connection, self._address = connection, address
        self._table = _quoted(address.table)

    def tables(self) -> list[str]:
        query = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY name"
        return [name for (name,) in self._connection.execute(query)]

    def columns(self) -> list[str] | None:
        query = "SELECT name FROM pragma_table_info(?)"
        return [name for (name,) in self._connection.execute(query, [self._address.table])] or None

    def fetch(self) -> list[pl.Series]:
        if self._address.query:
            self._connection.set_authorizer(
                lambda action, *_: sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY
            )
        try:
            cursor = self._connection.execute(self._address.query or f"SELECT * FROM {self._table}")
            names = [column[0] for column in cursor.description or ()]
            pieces: list[list[pl.Series]] = [[] for _ in names]
            while rows := cursor.fetchmany(_CELLS_AT_ONCE // max(len(names), 1)):
                for own, cells in zip(pieces, zip(*rows, strict=True), strict=True):
                    own.append(_series(cells))
        finally:
            self._connection.set_authorizer(None)
        return [_joined(own).alias(name) for name, own in zip(names, pieces, strict=True)]

    def create(self, schema: pl.Schema) -> None:
        def kind(dtype: pl.DataType) -> str:
            return "REAL" if dtype.is_float() else "INTEGER" if dtype.is_integer() else "TEXT"

        columns = ", ".join(f"{_quoted(name)} {kind(dtype)}" for name, dtype in schema.items())
        self._connection.execute(f"CREATE TABLE {self._table} ({columns})")

    def insert(self, rows: pl.DataFrame, names: Sequence[str]) -> None:
        columns, marks = ", ".join(map(_quoted, names)), ", ".join("?" * len(names))
        times = (column.dt.to_string("iso") for column in rows if column.dtype.is_temporal())
        # A table's own rule for conflicts could replace rows that are there.
        self._connection.executemany(
            f"INSERT OR ABORT INTO {self._table} ({columns}) VALUES ({marks})",
            rows.with_columns(times).iter_rows(),
        )


def _series(cells: Sequence[Any]) -> pl.Series:
    """Any cell may be of any type. A mixture becomes text, to be read as a file's cells are."""
    kinds = set(map(type, cells)) - {type(None)}
    if len(kinds) > 1 and kinds != {int, float}:
        return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)
    return pl.Series(cells, dtype=_TYPES[float if len(kinds) > 1 else next(iter(kinds), int)])


def _joined(pieces: list[pl.Series]) -> pl.Series:
    kinds = {piece.dtype for piece in pieces if piece.count()}
    if pl.Binary() in kinds:
        kind: Any = pl.Binary
    else:
        kind = next((k for k in (pl.String, pl.Float64, pl.Int64) if k() in kinds), pl.String)
    return pl.concat([piece.cast(kind) for piece in pieces] or [pl.Series([], dtype=kind)])
