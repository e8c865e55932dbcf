"""Columns as arrays, and labels as whole numbers."""

from collections.abc import Sequence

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
    return [n for n, own in zip(table.columns, table.dtypes, strict=True) if type(own) is kind]


def with_arrays(table: pl.DataFrame) -> dict[str, np.ndarray | pl.Series]:
    """Each column by name: an array if it holds floats, and otherwise as it is."""
    floats = columns_of_type(table, pl.Float64)
    # Long columns are not copied; of short ones, the cost is in the number of calls.
    if floats and table.height <= FEW_CELLS:
        arrays = dict(zip(floats, only_columns(table, floats).to_numpy().T, strict=True))
    else:
        arrays = {name: table[name].to_numpy() for name in floats}
    return {name: arrays[name] if name in arrays else table[name] for name in table.columns}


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
