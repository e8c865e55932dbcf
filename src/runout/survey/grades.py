"""A grade for each column, with its reasons."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from runout.data.errors import listed
from runout.data.examples import sample_rows
from runout.data.findings import Finding
from runout.data.formatting import counted, number, percent
from runout.data.parallel import parallel_map
from runout.schema.free_text import is_free_text
from runout.schema.hints import counter_resets, is_id_like
from runout.schema.table_roles import id_keys
from runout.schema.target import as_labels
from runout.survey.modes import find_valleys
from runout.survey.remarks import GRADES, Grade, Remark
from runout.survey.table import Codes, Floats, SurveyTable, to_floats
from runout.survey.timing import timing_remarks

_FEWEST_LEVELS = 10  # with fewer, a number is a state or a code rather than a measurement
_FEWEST_VALUES = 30
_SHORTEST_STUCK = 10
_SAMPLE = 20_000


@dataclass(frozen=True)
class ColumnGrade:
    """A column's grade: ``poor`` is unusable, and ``fair`` is usable despite its remarks."""

    name: str
    holds: str  # a role, or "number", "text" or "date"
    grade: Grade
    remarks: tuple[Remark, ...]
    missing: float  # as a share
    distinct: int
    low: float | None = None
    median: float | None = None
    high: float | None = None

    def has(self, *kinds: str) -> bool:
        return any(remark.kind in kinds for remark in self.remarks)

    def with_remark(self, remark: Remark | None) -> "ColumnGrade":
        if remark is None:
            return self
        grade = max(self.grade, remark.grade, key=GRADES.index)
        return replace(self, grade=grade, remarks=(remark, *self.remarks))

    @property
    def is_measurement(self) -> bool:
        """Whether it is a number that varies freely, and so can be charted and clustered."""
        varies = self.distinct >= _FEWEST_LEVELS and not self.has("counter", "label")
        return self.holds == "number" and self.grade != "poor" and varies


def grade_columns(table: SurveyTable, roles: Mapping[str, str]) -> list[ColumnGrade]:
    """Grade every column; ``roles`` gives the role of those that have one."""
    roles = {**roles, **dict.fromkeys(table.id, "id"), table.time or "": "time"}
    return parallel_map(
        lambda column: _grade(table, column, roles.get(column.name)),
        table.frame.get_columns(),
        "Grading columns",
    )


def grade_findings(table: SurveyTable, grades: Sequence[ColumnGrade]) -> list[Finding]:
    """The remarks that lower a grade, as one finding for each kind."""
    by_kind: dict[str, dict[str, str]] = {}
    for grade in sorted(grades, key=lambda grade: grade.grade != "poor"):
        for remark in grade.remarks:
            # The reader has already reported the cells that it could not read.
            reported = remark.kind == "invalid" and grade.name in table.invalid
            if remark.grade != "good" and not reported:
                by_kind.setdefault(remark.kind, {})[grade.name] = remark.text
    findings = []
    for kind, texts in by_kind.items():
        (name, text), *rest = texts.items()
        alike = f" Likewise {listed((other for other, _ in rest), 3)}." if rest else ""
        findings.append(
            Finding(kind, f"{table.name}, column '{name}': {text}.{alike}", tuple(texts))
        )
    return findings


def _grade(table: SurveyTable, column: pl.Series, role: str | None) -> ColumnGrade:
    known = column.drop_nulls()
    distinct = known.n_unique()
    remarks = list(_missing_remarks(column, table.invalid.get(column.name, 0), role))
    if role == "time" and distinct:
        remarks += timing_remarks(table)
    elif role == "id":
        remarks += _duplicate_ids(table)
    elif distinct == 1:
        remarks.append(Remark("constant", f"always {as_labels(known.head(1))[0]}", "poor"))
    elif role is None and distinct:
        remarks += _value_remarks(table, column, distinct)
    numeric = column.dtype.is_numeric() and role not in ("id", "group") and distinct
    low, median, high = np.quantile(to_floats(known), [0, 0.5, 1]) if numeric else [None] * 3
    kind = "date" if column.dtype.is_temporal() else "number" if numeric else "text"
    return ColumnGrade(
        name=column.name,
        holds=role or kind,
        grade=GRADES[max((GRADES.index(remark.grade) for remark in remarks), default=0)],
        remarks=tuple(remarks),
        missing=column.null_count() / len(column),
        distinct=distinct,
        low=low,
        median=median,
        high=high,
    )


def _missing_remarks(column: pl.Series, invalid: int, role: str | None) -> Iterator[Remark]:
    share = column.null_count() / len(column)
    if invalid:
        yield Remark("invalid", f"{counted(invalid, 'invalid cell')}, read as missing")
    if share == 1:
        yield Remark("missing", "empty", "poor")
    elif share > 0.5 and role is None:
        yield Remark("missing", f"{percent(share)} missing", "poor")
    elif share > 0.05 or (share and role in ("id", "time")):
        yield Remark("missing", f"{percent(share)} missing")


def _duplicate_ids(table: SurveyTable) -> Iterator[Remark]:
    if not table.has_histories:
        keys = id_keys(table.frame, table.id).drop_nulls()
        if 1 < keys.n_unique() < len(keys):
            doubles = counted(len(keys) - keys.n_unique(), "row")
            yield Remark("duplicate_ids", f"{doubles} with the id of an earlier row")


def _value_remarks(table: SurveyTable, column: pl.Series, distinct: int) -> Iterator[Remark]:
    count = len(column) - column.null_count()
    if count < _FEWEST_VALUES:
        yield Remark("short_history", f"short history: only {counted(count, 'value')}")
    if is_free_text(column):
        yield Remark("free_text", "free text, whose words `quality` can learn from", "good")
    elif distinct > count / 2 and is_id_like(column):
        yield Remark("label", "names or numbers the rows, so it is no input")
    elif column.dtype.is_numeric() and distinct >= _FEWEST_LEVELS:
        rows = np.flatnonzero(column.is_not_null().to_numpy())
        values, series = to_floats(column.drop_nulls()), table.series[rows]
        if (resets := counter_resets(values, series)) is not None:
            text = f"rises like a counter, with {counted(resets, 'reset')}"
            yield Remark("counter", text if resets else "only rises, like a counter")
            return
        yield from _stuck(table, values, series, rows)
        yield from _modes(sample_rows(values, _SAMPLE))


def _stuck(table: SurveyTable, values: Floats, series: Codes, rows: Codes) -> Iterator[Remark]:
    """Remarks on runs of one value that are far longer than the column's repeat rate explains."""
    starts = np.flatnonzero(np.append(True, (np.diff(values) != 0) | (np.diff(series) != 0)))
    lengths = np.diff(starts, append=len(values))
    repeats = (lengths > 1).mean()
    if not 0 < repeats < 0.5:  # a set point, or a value copied to each unit of its lot
        return
    by_chance = math.log(1e-6 / len(starts)) / math.log(repeats)
    long = np.flatnonzero(lengths >= max(_SHORTEST_STUCK, by_chance))
    # A level that the machine keeps returning to, such as zero when idle, is a state.
    holds = pl.DataFrame({"level": values[starts], "length": lengths}).with_row_index()
    length, often = pl.col("length"), max(5, len(table.starts) / 50)
    is_state = ((pl.len() >= often) & (length < 50 * length.median())).over("level")
    long = np.intersect1d(long, holds.filter(length > 2).filter(~is_state)["index"].to_numpy())
    if len(long):
        worst = long[lengths[long].argmax()]
        row, share = rows[starts[worst]], lengths[long].sum() / len(values)
        text = (
            f"stuck at {number(values[starts[worst]], 6)} for {lengths[worst]:,} rows "
            f"from {table.place(row)}"
        )
        text += f" ({table.owner(row)})" if table.has_histories else ""
        text += f", and {counted(len(long) - 1, 'more time')}" if len(long) > 1 else ""
        yield Remark("stuck", text, "poor" if share > 0.5 else "fair")


def _modes(values: Floats) -> Iterator[Remark]:
    if cuts := [valley.at for valley in find_valleys(values)]:
        heap = np.searchsorted(cuts, values)
        centres = ", ".join(number(float(np.median(values[heap == i])), 4) for i in np.unique(heap))
        yield Remark("operating_modes", f"{len(cuts) + 1} operating modes, near {centres}")
