"""Columns as arrays, and labels as whole numbers."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import compress, filterfalse, repeat
from operator import is_
from typing import Any

import numpy as np
import polars as pl

# Up to this many cells, plain Python is faster than starting a polars query.
FEW_CELLS = 200


def only_columns(table: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """These columns, in this order. In a wide table that is far quicker than taking each."""
    if not names:
        return pl.DataFrame()
    return table if table.columns == list(names) else table[list(names)]


def columns_of_type(table: pl.DataFrame, kind: type[pl.DataType]) -> list[str]:
    return [*compress(table.columns, map(is_, map(type, table.dtypes), repeat(kind)))]


class TableArrays(Mapping[str, Any]):
    """Each column by name: an array if it holds floats, and otherwise the series.

    A short table's floats are converted as one block, since there the cost is in the number of
    calls. A long table's are converted when they are asked for, mostly without a copy.
    """

    def __init__(self, table: pl.DataFrame) -> None:
        self._table, self._names = table, tuple(table.columns)
        self._floats = tuple(columns_of_type(table, pl.Float64))
        self._places = _places(self._floats)
        self._arrays: dict[str, np.ndarray] = {}
        self._block = None
        if self._floats and table.height <= FEW_CELLS:
            own = only_columns(table, self._floats)
            self._block = (np.array(own.rows(), float) if len(own) == 1 else own.to_numpy()).T

    def __getitem__(self, name: str) -> Any:
        if name not in self._places:
            if name not in self:
                raise KeyError(name)
            return self._table[name]
        if self._block is not None:
            return self._block[self._places[name]]
        if name not in self._arrays:
            self._arrays[name] = self._table[name].to_numpy()
        return self._arrays[name]

    def __contains__(self, name: object) -> bool:
        return name in self._places or name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    @cached_property
    def others(self) -> list[pl.Series]:
        """The columns that hold no floats."""
        return [self._table[name] for name in filterfalse(self._places.__contains__, self._names)]

    def block(self, names: tuple[str, ...]) -> np.ndarray | None:
        """Names x rows in one step, with NaN for other types. None if the table is long."""
        if self._block is None:
            return None
        places = _places_of(names, self._floats)
        return np.where(places[:, None] < 0, np.nan, self._block[places])


@lru_cache(16)
def _places(names: tuple[str, ...]) -> dict[str, int]:
    """Cached, as a model meets the same columns with every row that it scores."""
    return {name: place for place, name in enumerate(names)}


@lru_cache(64)
def _places_of(wanted: tuple[str, ...], names: tuple[str, ...]) -> np.ndarray:
    places = _places(names)
    return np.array([places.get(name, -1) for name in wanted], np.int64)


def rank_codes(column: pl.Series) -> np.ndarray:
    """The rank of each value among the distinct ones, from 1; zero where it is missing."""
    return column.rank("dense").fill_null(0).cast(pl.Int64).to_numpy()


def group_codes(column: pl.Series) -> np.ndarray:
    """Equal codes for equal labels; a row without a label stands alone."""
    codes = rank_codes(column)
    return np.where(codes > 0, codes, codes.max() + 1 + np.arange(len(codes)))


def encode_labels(text: pl.Series) -> tuple[list[str], np.ndarray]:
    """The distinct labels in order, and each cell's place among them; -1 for a blank."""
    if len(text) > FEW_CELLS:
        codes = text.rank("dense").cast(pl.Int64).fill_null(0).to_numpy() - 1
        return text.drop_nulls().unique().sort().to_list(), codes
    cells = text.to_list()
    labels = sorted(set(cells) - {None})
    places = {label: place for place, label in enumerate(labels)}
    return labels, np.array([places.get(cell, -1) for cell in cells], np.int64)
