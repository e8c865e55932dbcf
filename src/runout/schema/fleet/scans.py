"""Joining a historian's rows, which have stamps of their own or record only changes, into readings.

A scan begins with a machine's next row. Later rows join it until it has every tag or its time is
up. It gets the stamp of its last row, so that it holds nothing from the future. A tag without a
row keeps its last value. ``live._tags.TagRows`` does the same a row at a time.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from runout.data.fleet import time_as_numbers
from runout.data.kernels import kernel
from runout.data.roles import ReadOptions, Roles
from runout.read.cells.columns import ColumnType
from runout.read.cells.times import holds_whole_days
from runout.read.names import match_names
from runout.read.raw import RawTable
from runout.schema.tables import type_by_roles
from runout.schema.traces.reshape import SCAN_TIME, name_tags

SCAN = 0.8  # usual steps from the first row of a scan to its last, at most
_REGULAR, _FEWEST_GAPS = 0.8, 5


def _stamp_times(
    raw: RawTable, time: str, options: ReadOptions, types: Mapping[str, ColumnType]
) -> pl.Series | None:
    """The rows' times as numbers. None for days and cycles, which no historian stamps."""
    stamps = raw.frame[time]
    stamps = stamps.cast(pl.String) if stamps.dtype == pl.Categorical else stamps
    distinct = stamps.unique(maintain_order=True)
    alone = RawTable(raw.name, distinct.to_frame(), decimal=raw.decimal)
    table = type_by_roles(alone, Roles(time=time), options, learned=types)
    times = table.frame[time]
    is_dated = times.dtype == pl.Datetime
    is_coarse = holds_whole_days(times) if is_dated else (times % 1 == 0).all()
    if (is_coarse and not types) or table.form.types[time].kind == "clock":
        return None
    return stamps.replace_strict(distinct, time_as_numbers(times)).fill_nan(np.inf)


def join_scans(
    raw: RawTable,
    roles: Roles,
    pair: Sequence[str],
    options: ReadOptions,
    types: Mapping[str, ColumnType],
    scan: float | None = None,
    tags: Sequence[str] = (),
    outcomes: Sequence[str] = (),
) -> tuple[float, tuple[str, ...]]:
    """Give the rows of a scan one stamp. Without ``scan``, learn it and the tags to hold."""
    tag, value = pair
    name_tags(raw, tag, tags)
    if tags and (is_known := raw.frame[tag].is_in(tags)).any():
        raw.frame = raw.frame.filter(is_known)
    times = _stamp_times(raw, roles.time, options, types) if roles.time and len(raw.frame) else None
    if times is None:
        return 0.0, ()
    machine = pl.struct(roles.id).rank("dense") if roles.id else pl.lit(0)
    rows = raw.frame.select(machine=machine, tag=pl.col(tag).rank("dense"), time=times)
    rows = rows.with_row_index("row").sort("machine", "time", maintain_order=True)
    time, is_training = pl.col("time"), scan is None
    if scan is None:
        gaps = rows.select(time.diff().over("machine", "tag")).to_series()
        scan = SCAN * (gaps.filter((gaps > 0) & gaps.is_finite()).quantile(0.25) or 0.0)
    keys = [*rows["machine", "tag"].cast(pl.Int64).to_numpy().T, rows["time"].to_numpy()]
    count = len(tags) or rows["tag"].n_unique()
    stamps, scans = _number_scans(*keys, count, 0.0), _number_scans(*keys, count, scan)
    is_latest = time == time.max().over("scan", "tag")
    kept, joined = rows.with_columns(scan=scans).filter(is_latest), stamps[-1] - scans[-1]
    if is_training and 0 < joined <= rows.height - kept.height:  # common stamps, at uneven steps
        kept, joined, scan = rows.with_columns(scan=stamps), 0, 0.0
    kept = kept.with_columns(pl.col("row", "time").last().over("scan").name.prefix("last_"))
    held = _held_tags(raw, kept, tag, value, outcomes) if is_training else ()
    kept = kept.sort("row")
    last = raw.frame[str(roles.time)].gather(kept["last_row"])
    raw.frame = raw.frame[kept["row"]].with_columns(last, kept["last_time"].alias(SCAN_TIME))
    if joined:
        message = f"joined the rows of {stamps[-1] + 1:,} stamps into {scans[-1] + 1:,} readings."
        raw.note("joined_tags", f"{message} Each has the latest value of each tag.")
    return scan, held


def _held_tags(
    raw: RawTable, rows: pl.DataFrame, tag: str, value: str, outcomes: Sequence[str]
) -> tuple[str, ...]:
    """All but the outcomes, and the tags that are logged on a schedule and miss readings."""
    scan, gap, cell = pl.col("scan"), pl.col("gap"), pl.col("value")
    rows = rows.with_columns(tag=raw.frame[tag][rows["row"]], value=raw.frame[value][rows["row"]])
    following = scan.shift(-1).over("machine", "tag").fill_null(scan.max().over("machine") + 1)
    each = rows.with_columns(gap=following - scan, same=cell == cell.shift().over("machine", "tag"))
    is_regular = (gap == gap.median()).sum() >= pl.max_horizontal(_REGULAR * pl.len(), _FEWEST_GAPS)
    # On a schedule, a value that recurs so often would now and then come twice running.
    before = cell.filter(gap > 1)
    recurs = (2 * cell.n_unique() < pl.len()) | (before.n_unique() < 0.6 * before.len())
    each = each.group_by("tag").agg(
        holds=(gap.max() <= 1) | ~is_regular, changes=~pl.col("same").any(), recurs=recurs
    )
    by_exception = (pl.col("changes") & pl.col("recurs")).any()
    names = each.filter(pl.col("holds") | (pl.col("changes") & by_exception))["tag"].to_list()
    return tuple(sorted({*names} - {*match_names(outcomes, names).values()}))


@kernel
def _number_scans(
    machine: np.ndarray, tag: np.ndarray, time: np.ndarray, tags: int, scan: float
) -> np.ndarray:
    numbers, seen_in = np.empty(len(time), np.int64), np.full(tag.max() + 1, -1)
    number, first, seen = 0, 0, 0
    for row in range(len(time)):
        is_open = seen < tags and time[row] - time[first] < scan
        if row and (machine[row] != machine[first] or not (is_open or time[row] == time[row - 1])):
            number, first, seen = number + 1, row, 0
        seen += seen_in[tag[row]] != number
        numbers[row] = seen_in[tag[row]] = number
    return numbers
