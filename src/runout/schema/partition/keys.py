"""Counting the rows of each machine or unit, and assigning each to a partition."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from runout.read.cells.labels import id_text, label_key
from runout.read.formats.frames import narrow_dtype
from runout.read.streams import TableStream
from runout.schema.join import OWN

KEY, ROW, GROUP = OWN + "key", OWN + "row", OWN + "group"
_IDS_AT_ONCE = 2**21


class CannotPartition(Exception):
    """The inputs can only be read whole. The message completes "because ..."."""


def keys_of(ids: pl.DataFrame) -> pl.Series:
    """A key per row that is the same for all spellings of an id; empty for a blank id."""
    distinct = ids.unique()
    parts = pl.DataFrame([label_key(id_text(narrow_dtype(column))) for column in distinct])
    keys = parts.select(pl.concat_str(pl.all(), separator=", ").fill_null("").alias(KEY))
    known = distinct.with_columns(keys[KEY])
    return ids.join(known, ids.columns, "left", nulls_equal=True, maintain_order="left")[KEY]


def numbered_pieces(
    stream: TableStream, size: int, columns: Sequence[str] = ()
) -> Iterator[pl.DataFrame]:
    """A stream's pieces, each row with its number."""
    start = stream.start
    for piece in stream.pieces(size, columns):
        yield piece.with_columns(pl.int_range(start, start + piece.height).alias(ROW))
        start += piece.height


def _sum_counts(counts: Sequence[pl.DataFrame], *more: pl.Expr) -> pl.DataFrame:
    totals = (pl.col("rows").sum(), pl.col("first").min(), pl.col("last").max())
    return pl.concat(counts).group_by(KEY).agg(*totals, *more)


def count_keys(stream: TableStream, ids: Sequence[str]) -> pl.DataFrame:
    """Per key: its rows, and the numbers of the first and the last."""
    counts = [pl.DataFrame(schema={KEY: pl.String, "rows": int, "first": int, "last": int})]
    names, row = [f"id {place}" for place in range(len(ids))], pl.col(ROW)
    for piece in numbered_pieces(stream, _IDS_AT_ONCE, ids):
        piece.columns = [*names, ROW]
        own = piece.group_by(names).agg(
            rows=pl.len().cast(pl.Int64), first=row.min(), last=row.max()
        )
        counts.append(own.select(keys_of(own[names]), "rows", "first", "last"))
        # Where every file has every machine, the list would grow with the files.
        if sum(map(len, counts[1:])) > max(len(counts[0]), _IDS_AT_ONCE):
            counts = [_sum_counts(counts)]
    return _sum_counts(counts)


def count_blocks(stream: TableStream, size: int) -> pl.DataFrame:
    """As ``count_keys``, for independent rows. The key is the number of a block of rows."""
    start, stop = stream.start, stream.start + stream.rows
    block = pl.int_range(start // size, -(-stop // size))
    first, end = (block * size).clip(start), ((block + 1) * size).clip(upper_bound=stop)
    return pl.select(block.cast(pl.String).alias(KEY), rows=end - first, first=first, last=end - 1)


def assign_partitions(
    stacks: Sequence[Sequence[tuple[TableStream, pl.DataFrame]]], cells: float, seed: int | None
) -> pl.DataFrame:
    """Assign keys to partitions of about ``cells`` cells: in row order, or seeded at random."""
    each = [
        counts.with_columns(rows=pl.col("rows") * stream.width, stack=place)
        for place, stack in enumerate(stacks)
        for stream, counts in stack
    ]
    is_whole = (pl.col("stack").n_unique() == len(stacks)).alias("whole")
    keys = _sum_counts(each, is_whole).sort("first")
    if seed is not None:
        keys = keys[np.random.default_rng(seed).permutation(keys.height)]
    whole = (keys["whole"] & (keys[KEY] != "")).to_numpy()
    if not whole.any():
        raise CannotPartition("the inputs have no id in common")
    sizes = keys["rows"].to_numpy()
    own = sizes[whole] * (sizes.sum() / sizes[whole].sum())
    groups = np.empty(keys.height, np.int64)
    groups[whole] = np.unique((np.cumsum(own) - own / 2) // cells, return_inverse=True)[1]
    # The reader refuses inputs that share no id, so ids that some lack go along with the others.
    groups[~whole] = np.arange(np.sum(~whole)) % (groups[whole].max() + 1)
    return keys.select(KEY, pl.Series(GROUP, groups))
