"""Inferring a log's id column and date order from the whole log, before it is partitioned."""

from dataclasses import replace

import polars as pl

from runout.data.roles import ReadOptions
from runout.read.cells.columns import ColumnReader
from runout.read.raw import RawTable
from runout.read.streams import TableStream
from runout.schema.fleet.logs import find_ids
from runout.schema.fleet.roles import holds_times
from runout.schema.ids import PATTERN_ROWS

_ROWS_FOR_TIMES = 1000


def name_machines(log: TableStream, known: pl.Series) -> None:
    """Rename the column that holds the ``known`` ids, if there is one, to their name."""
    head = RawTable(log.name, log.shards[0].scan.head(PATTERN_ROWS).collect())
    names = head.frame.columns
    if find_ids(head, known.to_frame()):
        log.findings += head.findings
        log.rename(dict(zip(names, head.frame.columns, strict=True)))


def read_dates(log: TableStream, ids: list[str], options: ReadOptions) -> None:
    """Turn dates in text to times, since one entry can settle the order of day and month."""
    for place, shard in enumerate(log.shards):
        scan = shard.scan
        for column in scan.head(_ROWS_FOR_TIMES).collect():
            if column.dtype == pl.String and column.name not in ids and holds_times(column):
                reader, frame = ColumnReader(log.name, column.name, options), scan.collect()
                times, form = reader.read(frame[column.name])
                if form.kind == "time":
                    scan = frame.with_columns(times.alias(column.name)).lazy()
                    log.findings += reader.findings
        log.shards[place] = replace(shard, scan=scan)
