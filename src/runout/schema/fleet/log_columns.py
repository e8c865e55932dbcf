"""What the columns of a log are: codes of what happened, states that last, or of no use."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.fleet import FleetLog
from runout.data.tags import saved
from runout.read import find_column, id_text, names_an_id

_REMARK = re.compile(r"(?i)remark|comment|note|memo|bemerkung|kommentar|free.?text")
_PROSE = re.compile(r"(?i)descr|message|text|detail")
_CODE = re.compile(
    r"(?i)code|err|alarm|warn|fault|event|type|kind|comp|part|cause|mode(?!l)|failure"
)
_COMPONENT = re.compile(r"(?i)comp(?!any|let)|part|failure|cause|mode(?!l)|fault")
_STATE = re.compile(r"(?i)operator|shift|crew|team|mode(?!l)|state|status|product|recipe|program")
_TROUBLE = re.compile(r"(?i)err|alarm|warn|fault|fail")
_END = re.compile(r"(?i)end|until|^to$|repair|restor|resum|back|fixed|closed|finish")
_AFTERWARDS = re.compile(r"(?i)durat|downtime|cost|repair|resol|clear")
_PERSON = re.compile(r"(?i)operator|technician|mechanic|shift|crew|by$|name$")
_MOST_WORDS = 3.5
_MOST_NUMBERED_CODES = 200


@saved("failure.log_schema")
@dataclass(frozen=True)
class LogSchema:
    """How a log is read, and which of its columns are used."""

    name: str
    form: dict[str, Any]
    codes: tuple[str, ...] = ()
    states: tuple[str, ...] = ()
    end: str | None = None  # of a failure: when the machine ran again
    by_day: bool = False  # it has dates without a time of day, where other inputs have one


def is_remark(column: pl.Series, *, alone: bool = False) -> bool:
    """Whether text was written freely. A log's only column may be a controller's fixed messages."""
    known = column.drop_nulls()
    if column.dtype != pl.String or _REMARK.search(column.name):
        return bool(_REMARK.search(column.name))
    distinct = known.unique()
    if alone and len(distinct) <= len(known) / 10:
        return False
    words = distinct.head(10_000).str.count_matches(r"\S+").to_numpy()
    is_varied = len(known) >= 20 and len(distinct) > len(known) / 2
    is_wordy = len(words) > 0 and words.mean() > _MOST_WORDS
    return bool(_PROSE.search(column.name)) or is_varied or is_wordy


def _is_code(column: pl.Series, *, alone: bool) -> bool:
    known = column.drop_nulls()
    if column.dtype == pl.String or known.is_empty():
        return not known.is_empty()
    if column.dtype == pl.Datetime or _AFTERWARDS.search(column.name):
        return False
    named = _CODE.search(column.name) or _STATE.search(column.name) or names_an_id(column.name)
    few = known.n_unique() <= min(_MOST_NUMBERED_CODES, max(len(known) / 2, 10))
    return few and bool((known == known.floor()).all()) and (bool(named) or alone)


def usable_codes(
    table: pl.DataFrame, name: str, findings: list[Finding], *, is_log: bool = True
) -> list[str]:
    """The columns of labels, or of numbers that stand for labels."""
    texts = [column for column in table if column.dtype == pl.String]
    remarks = [c.name for c in texts if is_remark(c, alone=is_log and table.width == 1)]
    if remarks:
        message = f"{name}: free text is never a feature, so {listed(remarks)} is left out."
        findings.append(Finding("text_remarks", message, tuple(remarks)))
    rest = [column for column in table if column.name not in remarks]
    return [column.name for column in rest if _is_code(column, alone=len(rest) == 1)]


def component_column(
    log: FleetLog, given: str | None, components: Collection[str] | None, findings: list[Finding]
) -> tuple[str, ...]:
    """The column, if any, that says what failed; given the ``components``, what was repaired."""
    codes = usable_codes(log.columns, log.name, findings)
    if given:
        return (find_column(given, log.columns.columns, where=log.name, option="--component"),)
    known = [label.casefold() for label in components or ()]

    def fit(name: str) -> tuple[int, bool]:
        shared = id_text(log.columns[name]).str.to_lowercase().is_in(known).sum()
        return int(shared), bool(_COMPONENT.search(name))

    codes = [name for name in codes if _COMPONENT.search(name) or not _PERSON.search(name)]
    if not codes:
        return ()
    name = max(codes, key=fit)
    if known and not any(fit(name)):  # such as planned and unplanned: every entry renews it all
        return ()
    if len(codes) > 1 and components is None:
        message = f"{log.name}: took --component {name}, among {listed(codes)}."
        findings.append(Finding("inferred_role", message, (name,)))
    return (name,)


def end_column(log: FleetLog) -> str | None:
    """A second column of times in a failure log, which says when the machine ran again."""
    ends = [c.name for c in log.columns if c.dtype == pl.Datetime and _END.search(c.name)]
    return ends[0] if ends else None


def event_columns(
    log: FleetLog, keys: Collection[str], joined: Collection[str], findings: list[Finding]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The codes to count and the states to carry forward. ``keys`` only lead to ``joined``."""
    own = log.columns.drop(*keys, *joined, strict=False)
    labels = usable_codes(own, log.name, findings)
    codes = [name for name in labels if _TROUBLE.search(name) or not _STATE.search(name)]
    numbers = [c.name for c in own if c.dtype.is_numeric() and c.count() and c.name not in labels]
    late = [name for name in numbers if _AFTERWARDS.search(name) or names_an_id(name)]
    if late:
        message = f"{log.name}: left out {listed(late)}, as ids or as known only afterwards."
        findings.append(Finding("unused_columns", message, tuple(late)))
    states = [name for name in (*labels, *numbers) if name not in (*codes, *late)]
    return tuple(codes), (*states, *(name for name in joined if name in log.columns))


def require_trained_columns(where: str, table: pl.DataFrame, names: Sequence[str]) -> None:
    if missing := [name for name in names if name not in table.columns]:
        raise InputError(
            f"{where} lacks {listed(missing)}, which the model was trained with. "
            "Give the same inputs as in training, under the same options."
        )
