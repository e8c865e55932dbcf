"""Which columns are sensors, and whether the rows of a table are the readings of a stream."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.roles import ReadOptions
from runout.read import Source, names_a_tag, read_table
from runout.read.names import hints_at_axis
from runout.schema.axes import crosses
from runout.schema.hints import counter_resets, is_id_like, is_lot_like, is_time_like

_ROWS_TO_JUDGE_BY = 20_000
_ALIKE = 0.5  # the correlation of neighbouring rows from which they are not independent
_LEFT_OUT = {
    "empty": "Left out because they hold no value",
    "not_numbers": "Left out because they hold text or dates (see --mode, --target and --time)",
    "id_like": "Left out because they name or date rows rather than measure (keep with --trust)",
    "counter": "Left out because they only count up (keep with --trust)",
}


def read_transposed(source: Source, options: ReadOptions, sensors: int = 0) -> pl.DataFrame:
    """A table with a row per sensor, turned. Later files may also stand upright already."""
    frame = read_table(source, options).frame
    if sensors and (frame.height != sensors or frame.width == sensors):
        return frame
    is_named = frame.dtypes[0] == pl.String
    names = frame[:, 0].to_list() if is_named else [f"column_{k + 1}" for k in range(len(frame))]
    frame = frame[:, int(is_named) :]
    if len(set(names) - {None}) < len(names) or not all(t.is_numeric() for t in frame.dtypes):
        raise InputError(
            "--layout rows needs a row of numbers per sensor, with at most a name of its own in "
            "front. If the sensors are columns, give --stream instead."
        )
    return frame.transpose(column_names=names)


def rows_follow_on(table: pl.DataFrame) -> bool:
    """Whether several columns, and not just one that the table is sorted by, move smoothly."""
    numbers = [
        c.drop_nulls().to_numpy() for c in table.head(_ROWS_TO_JUDGE_BY) if c.dtype.is_numeric()
    ]
    live = [v for v in numbers if len(v) > 30 and (np.diff(v) < 0).any() and (np.diff(v) > 0).any()]
    smooth = sum(np.mean(np.diff(v) ** 2) < 2 * (1 - _ALIKE) * v.var() for v in live)
    return smooth > 0 and smooth >= len(live) / 4


def looks_like_stream(facts: pl.DataFrame) -> bool:
    """Whether dated rows are readings of tags, or follow on once each machine's are in order."""
    stamps = [column.name for column in facts if column.dtype == pl.Datetime]
    stamps = stamps or [column.name for column in facts if is_time_like(column)]
    if not (stamps := stamps or [column.name for column in facts if _is_a_clock(column)]):
        return False
    head, stamp = facts.head(_ROWS_TO_JUDGE_BY), stamps[0]
    if head[stamp].n_unique() <= head.height / 1.5:
        if any(names_a_tag(column.name) and column.dtype == pl.String for column in head):
            return True
        if machine := next((column.name for column in head if crosses(column, head[stamp])), None):
            return rows_follow_on(head.sort(machine, stamp).drop(machine))
    return rows_follow_on(head) or rows_follow_on(head.sort(stamp, maintain_order=True))


def _is_a_clock(column: pl.Series) -> bool:
    """Whether a column holds an instrument's seconds. Whole numbers may only count parts."""
    if not (column.dtype.is_float() and hints_at_axis(column.name)):
        return False
    return bool((column.diff() > 0).all() and (column % 1 != 0).any())


def select_sensors(
    columns: Sequence[pl.Series], machines: np.ndarray, trust: Sequence[str]
) -> tuple[list[str], list[Finding]]:
    """The columns that hold measurements, and why the others are left out."""
    sensors: list[str] = []
    left_out: dict[str, list[str]] = {kind: [] for kind in _LEFT_OUT}
    for column in columns:
        if not column.count():
            left_out["empty"].append(column.name)
        elif not column.dtype.is_numeric():
            left_out["not_numbers"].append(column.name)
        elif column.name in trust:
            sensors.append(column.name)
        elif is_id_like(column) or is_lot_like(column) or is_time_like(column):
            left_out["id_like"].append(column.name)
        elif counter_resets(column.to_numpy(), machines) is not None:
            left_out["counter"].append(column.name)
        else:
            sensors.append(column.name)
    findings = [
        Finding(kind, f"{_LEFT_OUT[kind]}: {listed(names)}.", tuple(names))
        for kind, names in left_out.items()
        if names
    ]
    return sensors, findings


def require_sensors(sensors: Sequence[str], left_out: Sequence[Finding]) -> None:
    if not sensors:
        reasons = " ".join(finding.message for finding in left_out)
        raise InputError(f"No column holds measurements to watch. {reasons}".strip())
