"""Data that came over a connection: it is only ever content, never the name of anything."""

from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class ReceivedData:
    """A table's cells, or the bytes of a text file. ``name`` is what messages call it."""

    name: str
    content: pl.DataFrame | bytes
