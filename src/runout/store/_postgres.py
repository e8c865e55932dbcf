"""A transaction in PostgreSQL. Rows travel as CSV by ``COPY``, which polars reads and writes."""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from typing import Any

import polars as pl

from runout.data.address import Address
from runout.data.errors import InputError
from runout.data.extras import require

psycopg = require("psycopg", "sql", "PostgreSQL")
Identifier = psycopg.sql.Identifier

_SECONDS_TO_CONNECT = 10
_BYTES_AT_ONCE = 2**25
_ROWS_AT_ONCE = 50_000
# These only settle how values are written out, and that a scan starts at a table's first row.
_SETTINGS = (
    "SET LOCAL DateStyle = ISO; SET LOCAL extra_float_digits = 3; "
    "SET LOCAL synchronize_seqscans = off"
)
# By type: how to ask for a column, and what arrives. Any other is text, and is read as in a file.
_FORMS: dict[str, tuple[str, Any]] = {
    **dict.fromkeys(("int2", "int4", "int8"), ("{}", pl.Int64)),
    **dict.fromkeys(("float4", "float8"), ("{}", pl.Float64)),
    **dict.fromkeys(("bool", "bpchar"), ("{}::text", pl.String)),
    "money": ("{}::numeric", pl.Float64),
    "interval": ("extract(epoch FROM {})", pl.Float64),
    "timestamptz": ("({} AT TIME ZONE 'UTC') || 'Z'", pl.String),
}
_NESTED = ("bytea", "json", "jsonb")
_TABLES = """
    SELECT CASE WHEN pg_table_is_visible(c.oid) THEN relname ELSE nspname || '.' || relname END
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition
        AND nspname !~ '^pg_' AND nspname <> 'information_schema'
    ORDER BY 1"""
_COLUMNS = """
    SELECT attname FROM pg_attribute
    WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
_NUMBERED_KEY = """
    SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
    WHERE indrelid = to_regclass(%s) AND indisprimary AND indnatts = 1
        AND atttypid IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype)"""


@contextmanager
def session(address: Address, *, writes: bool) -> Iterator["PostgresSession"]:
    with closing(_connect(address)) as connection:
        try:
            connection.read_only = not writes
            connection.execute(_SETTINGS)
            yield PostgresSession(connection, address)
            if writes:
                connection.commit()
        except psycopg.Error as error:
            failed = "Nothing was written to" if writes else "Cannot read"
            remedy = " A query must be one SELECT that changes nothing." * (
                error.sqlstate in ("42601", "25006", "0A000") and not writes
            )
            raise InputError(f"{failed} {address.label}: {_cause(error)}.{remedy}") from None


def _connect(address: Address) -> Any:
    settings = {
        "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", _SECONDS_TO_CONNECT),
        "fallback_application_name": "runout",
        "user": address.user or None,
        **address.settings,
        "client_encoding": "UTF8",
    }
    try:
        server = psycopg.conninfo.make_conninfo(f"postgresql://{address.place}", **settings)
        return psycopg.connect(server)
    except psycopg.Error as error:
        remedy = (
            "Give the password in PGPASSWORD, in ~/.pgpass or as USER:PASSWORD@ in the address."
            if "password" in str(error)
            else "Check the address, and that the server runs."
        )
        raise InputError(
            f"Cannot connect to {address.database}: {_cause(error)}. {remedy}"
        ) from None


def _cause(error: Any) -> str:
    return " ".join((error.diag.message_primary or str(error).partition("\n")[0]).split())


class PostgresSession:
    def __init__(self, connection: Any, address: Address) -> None:
        self._connection, self._address = connection, address

    def _values(self, query: str, *values: str) -> list[Any]:
        return [row[0] for row in self._connection.execute(query, values or None)]

    @cached_property
    def _table(self) -> str:
        """Quoted: as it is spelled, or else as SQL would fold it."""
        given = self._address.table.replace('"', "")
        names = [Identifier(*name.split(".", 1)).as_string() for name in (given, given.lower())]
        return next((name for name in names if self._values(_COLUMNS, name)), names[0])

    def tables(self) -> list[str]:
        return self._values(_TABLES)

    def columns(self) -> list[str] | None:
        return self._values(_COLUMNS, self._table) or None

    def fetch(self) -> list[pl.Series]:
        query = self._address.query or self._whole_table()
        # Declaring a cursor runs nothing, and succeeds only for one SELECT.
        with self._connection.cursor("runout") as cursor:
            cursor.execute(query)
            names = [column.name for column in cursor.description]
            kinds = [self._kind(column.type_code) for column in cursor.description]
        places = [f"c{place}" for place in range(len(names))]
        forms = [
            ("NULL", pl.String) if kind in _NESTED else _FORMS.get(kind, ("{}", pl.String))
            for kind in kinds
        ]
        asked = ", ".join(form.format(c) for c, (form, _) in zip(places, forms, strict=True))
        # The closing 1 keeps a row of one blank from being an empty line.
        copy = f"COPY (SELECT {asked}, 1 FROM ({query}\n) q ({', '.join(places)})) TO STDOUT CSV"
        schema = {c: dtype for c, (_, dtype) in zip(places, forms, strict=True)} | {"end": pl.Int8}
        frames = [pl.DataFrame(schema=schema)]
        frames += (pl.read_csv(text, has_header=False, schema=schema) for text in self._out(copy))
        return [
            _finished(column, kind).alias(name)
            for column, kind, name in zip(pl.concat(frames), kinds, names, strict=False)
        ]

    def _whole_table(self) -> str:
        # Updates move rows about. A serial key keeps the order in which they came.
        keys = self._values(_NUMBERED_KEY, self._table)
        if not keys:
            self._connection.execute("SET LOCAL max_parallel_workers_per_gather = 0")
        order = "".join(f" ORDER BY {Identifier(key).as_string()}" for key in keys)
        return f"SELECT * FROM {self._table}{order}"

    def _kind(self, code: int) -> str:
        known = self._connection.adapters.types.get(code)
        return "text" if not known else _NESTED[0] if known.array_oid == code else known.name

    def _out(self, statement: str) -> Iterator[bytes]:
        """Whole rows, many at a time."""
        text = bytearray()
        with self._connection.cursor().copy(statement) as rows:
            for row in rows:
                text += row
                if len(text) > _BYTES_AT_ONCE:
                    yield bytes(text)
                    text.clear()
        if text:
            yield bytes(text)

    def create(self, schema: pl.Schema) -> None:
        columns = (f"{Identifier(name).as_string()} {_declared(t)}" for name, t in schema.items())
        self._connection.execute(f"CREATE TABLE {self._table} ({', '.join(columns)})")

    def insert(self, rows: pl.DataFrame, names: Sequence[str]) -> None:
        columns = ", ".join(Identifier(name).as_string() for name in names)
        statement = f"COPY {self._table} ({columns}) FROM STDIN CSV"
        with self._connection.cursor().copy(statement) as copy:
            for part in rows.iter_slices(_ROWS_AT_ONCE):
                part.write_csv(text := io.BytesIO(), include_header=False)
                copy.write(text.getvalue())


def _finished(column: pl.Series, kind: str) -> pl.Series:
    if kind in _NESTED:
        return column.cast(pl.Binary)
    if kind == "numeric":  # long whole numbers are ids, which a float would damage
        return column if column.str.contains(r"^-?\d{16,}$").any() else column.cast(pl.Float64)
    if kind in ("date", "timestamp", "timestamptz"):
        form = "%Y-%m-%d" if kind == "date" else "%Y-%m-%d %H:%M:%S%.f"
        times = column.str.strip_suffix("Z").str.to_datetime(form, time_unit="us", strict=False)
        if times.null_count() == column.null_count():  # else the reader reports 'infinity'
            return times.dt.replace_time_zone("UTC" if kind == "timestamptz" else None)
    return column


def _declared(dtype: pl.DataType) -> str:
    if isinstance(dtype, pl.Datetime):
        return "timestamptz" if dtype.time_zone else "timestamp"
    return "double precision" if dtype.is_float() else "bigint" if dtype.is_integer() else "text"
