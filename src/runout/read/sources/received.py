"""Data received over a connection. It is always content, and never used as a path."""

from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class ReceivedData:
    """A table's cells, or the bytes of a text file. ``name`` is for messages."""

    name: str
    content: pl.DataFrame | bytes
