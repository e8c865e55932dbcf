"""Tables from and to PostgreSQL and SQLite. Reading changes nothing, and writing only adds."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from typing import Protocol

import polars as pl

from runout.data.address import Address
from runout.data.errors import InputError, listed

SCORED_AT = "scored_at"


class DatabaseSession(Protocol):
    """One transaction, about the table or query of an address."""

    def tables(self) -> list[str]: ...

    def columns(self) -> list[str] | None:
        """Of the table; None if there is none."""

    def fetch(self) -> list[pl.Series]: ...

    def create(self, schema: pl.Schema) -> None: ...

    def insert(self, rows: pl.DataFrame, names: Sequence[str]) -> None:
        """Add rows, whose columns the table calls ``names``."""


def _session(address: Address, *, writes: bool) -> AbstractContextManager[DatabaseSession]:
    address.check()
    if address.scheme == "sqlite":
        from runout.store._sqlite import session
    else:
        from runout.store._postgres import session  # type: ignore[assignment]
    return session(address, writes=writes)


def fetch(address: Address) -> list[pl.Series]:
    """The columns of a table or query. Their names may repeat."""
    with _session(address, writes=False) as session:
        if not address.query and (not address.table or session.columns() is None):
            fault = f"has no table '{address.table}'" if address.table else "is a whole database"
            raise InputError(
                f"{address.database} {fault}. End the address with ?table=NAME or "
                f"?query=SELECT ...; its tables are {listed(session.tables(), 20) or 'none'}."
            )
        return session.fetch()


@contextmanager
def _adding_to(address: Address) -> Iterator[DatabaseSession]:
    address.check()
    if not address.table:
        raise InputError(f"--out {address.database} needs a table for the scores: ?table=NAME.")
    with _session(address, writes=True) as session:
        yield session


def check_destination(address: Address, inputs: Iterable[Address]) -> None:
    """Refuse a table that cannot take scores, before any time is spent on them."""
    for source in inputs:
        same = source.place == address.place and source.table.lower() == address.table.lower()
        if same and address.table:
            raise InputError(f"{address.label} is an input. Choose another table for --out.")
    with _adding_to(address):
        pass


def append(blocks: Iterable[pl.DataFrame], address: Address) -> None:
    """Add all the rows to a table, or none. A table that is missing is created."""
    stamp = pl.lit(datetime.now(UTC)).alias(SCORED_AT)
    with _adding_to(address) as session:
        held = session.columns()
        for block in blocks:
            if SCORED_AT not in block.columns and (held is None or SCORED_AT in held):
                block = block.with_columns(stamp)
            if held is None:
                session.create(block.schema)
                held = block.columns
            session.insert(block, _as_held(block.columns, held, address))


def _as_held(names: Sequence[str], held: Sequence[str], address: Address) -> list[str]:
    """The table's own spelling of each name: SQL folds their case, and PostgreSQL cuts them."""
    spellings = {name.lower(): name for name in held} | {name: name for name in held}
    found = {
        name: spellings.get(name) or spellings.get(name.lower()) or spellings.get(_cut(name))
        for name in names
    }
    if missing := [name for name in names if not found[name]]:
        raise InputError(
            f"Nothing was written: {address.label} exists and lacks {listed(missing)}. "
            "Add those columns, or name a new table."
        )
    return [str(name) for name in found.values()]


def _cut(name: str) -> str:
    return name.encode()[:63].decode(errors="ignore")
