"""Known abnormal periods: a table of starts and ends, and the rows that lie inside them."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.fleet import time_as_numbers
from runout.data.formatting import counted
from runout.data.roles import ReadOptions
from runout.read import Source, read_table

Periods = tuple[str, pl.DataFrame]  # the file's name; its start, end and any id columns


def read_periods(
    source: Source, options: ReadOptions, keys: Sequence[str], kind: pl.DataType, needs_ids: bool
) -> Periods:
    """``keys`` are the id columns of the readings, and ``kind`` is the type of their time."""
    table = read_table(source, options, text_columns=keys)
    ids = [name for name in keys if name in table.frame.columns]
    times = [c for c in table.frame if c.dtype == kind and c.name not in ids]
    if len(times) > 2:
        words = ("start", "begin", "from", "end", "stop", "to", "until")
        times = [column for column in times if column.name.lower().startswith(words)]
    if len(times) != 2:
        raise InputError(
            f"{table.name} needs two columns, start and end, with times written as in the "
            f"readings; it has {listed(table.frame.columns)}. Unclear dates need --date-order.",
            file=table.name,
        )
    if needs_ids and len(ids) < len(keys):
        raise InputError(
            f"{table.name} does not say which machine. Add {listed(keys)} to it.", file=table.name
        )
    if (times[0] > times[1]).all():
        times.reverse()
    return table.name, pl.DataFrame([*times, *(table.frame[name] for name in ids)])


def label_periods(
    periods: Sequence[Periods], readings: Sequence[tuple[pl.DataFrame, np.ndarray]]
) -> tuple[list[np.ndarray], list[Finding]]:
    """For each pair of id columns and times: 1 for the rows inside a period, and else 0."""
    labels, findings = [np.zeros(len(times)) for _, times in readings], []
    for name, frame in periods:
        unused = 0
        for row, (start, end) in enumerate(zip(*map(time_as_numbers, frame[:, :2]), strict=True)):
            hits = 0
            for (keys, times), own in zip(readings, labels, strict=True):
                inside = (times >= start) & ~(times > end)  # no end: not over yet
                for column in frame.columns[2:]:
                    wanted = (frame[column][row] or "").casefold().lstrip("0")
                    spelled = keys[column].str.to_lowercase().str.strip_chars_start("0")
                    inside &= (spelled == wanted).to_numpy()
                own[inside] = 1
                hits += inside.sum()
            unused += not hits
        if unused:
            message = f"{name}: no row lies in {counted(unused, 'period')}. Check times and ids."
            findings.append(Finding("unused_periods", message))
    return labels, findings
