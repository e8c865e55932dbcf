"""Columns as arrays, and labels as whole numbers."""

import numpy as np
import polars as pl

# Up to this many cells, plain Python is faster than starting a polars query.
FEW_CELLS = 200


def with_arrays(table: pl.DataFrame) -> dict[str, np.ndarray | pl.Series]:
    """Each column by name: an array if it holds floats, and otherwise as it is."""
    names = table.columns
    floats = [n for n, kind in zip(names, table.dtypes, strict=True) if type(kind) is pl.Float64]
    # Long columns are not copied; of short ones, the cost is in the number of calls.
    is_short = floats and table.height <= FEW_CELLS
    each = table[floats].to_numpy().T if is_short else [table[name].to_numpy() for name in floats]
    arrays = dict(zip(floats, each, strict=True))
    return {name: arrays[name] if name in arrays else table[name] for name in names}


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
