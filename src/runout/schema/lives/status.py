"""Reading the column that says whether a unit failed."""

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.schema.meaning import Meaning, flag_value, is_negated, is_not_known, meaning_of, tokens
from runout.schema.target import as_labels

# Beginnings of words. "Scrapped" is neither: a unit may be scrapped without having failed.
_FAILED = ("fail", "event", "dead", "death", "died", "uncensor")
_NOT_FAILED = ("censor", "suspen", "running", "alive", "surviv", "working", "unfail", "zensiert")
_MOST_UNREADABLE = 0.1  # of the rows


def failed_flags(column: pl.Series, is_censoring: bool = False) -> np.ndarray:
    """1 for failed, 0 for not, and NaN for not known or for a word that says neither.

    Where the column ``is_censoring``, its 1, true and yes mean not failed.
    """
    labels, failed = _read(column, is_censoring)
    codes = {label: float(value) for label, value in failed.items() if value is not None}
    return labels.replace_strict(codes, default=None, return_dtype=pl.Float64).to_numpy()


def unreadable_statuses(column: pl.Series) -> list[Finding]:
    """A finding, if any status says neither failed nor running."""
    if (others := _unreadable(column)).is_empty():
        return []
    message = (
        f"'{column.name}' says neither failed nor running in {counted(len(others), 'row')} "
        f"({listed(others.unique(maintain_order=True), 5)}). Those statuses are left out."
    )
    return [Finding("unreadable_status", message, (column.name,))]


def check_status(column: pl.Series, is_censoring: bool) -> None:
    """Refuse to learn from a status that may be misunderstood.

    A few unreadable cells are damage. A word that is nearly as common as the failures may be
    another word for them, and leaving it out would teach long lives.
    """
    _check_name(column, is_censoring)
    if (others := _unreadable(column)).is_empty():
        return
    failures = (failed_flags(column, is_censoring) == 1).sum()
    is_common = 2 * others.unique_counts().to_numpy().max() >= failures
    if is_common or len(others) > _MOST_UNREADABLE * len(column):
        marks = ["'1', 'true', 'yes'", "'0', 'false', 'no'"][:: -1 if is_censoring else 1]
        raise InputError(
            f"{_option(is_censoring)} column '{column.name}' holds "
            f"{listed(others.unique(maintain_order=True), 5)}. Write {marks[0]} or 'failed' for a "
            f"failure, and {marks[1]}, 'censored', 'suspended' or 'running' otherwise.",
            column=column.name,
        )


def _read(column: pl.Series, is_censoring: bool) -> tuple[pl.Series, dict[str, bool | None]]:
    """The labels, and whether each says failed. Those that stand for a blank are not listed."""
    labels, failed = column.cast(pl.String).str.strip_suffix(".0"), {}
    for label in labels.drop_nulls().unique(maintain_order=True):
        if not is_not_known(label):
            flag = None if label.strip() == "-1" else flag_value(label)
            failed[label] = _says_failed(label) if flag is None else flag != is_censoring
    return labels, failed


def is_unreadable(column: pl.Series) -> pl.Series:
    labels, failed = _read(column, False)
    return labels.is_in([label for label in failed if failed[label] is None]).fill_null(False)


def _unreadable(column: pl.Series) -> pl.Series:
    return column.cast(pl.String).str.strip_suffix(".0").filter(is_unreadable(column))


def _check_name(column: pl.Series, is_censoring: bool) -> None:
    """Refuse a column of 0 and 1, or the like, whose name says the opposite of its option."""
    says_failed = _says_failed(column.name)
    if says_failed is None:
        says_failed = {Meaning.BAD: True, Meaning.GOOD: False}.get(meaning_of(column.name))
    has_flags = any(flag_value(v) is not None for v in as_labels(column.drop_nulls().unique()))
    if has_flags and says_failed == is_censoring:
        units = "failed" if is_censoring else "have not failed"
        raise InputError(
            f"{_option(is_censoring)} '{column.name}': by its name, this column marks the units "
            f"that {units}. Give it as {_option(not is_censoring)}, or rename it if it does not.",
            column=column.name,
        )


def _option(is_censoring: bool) -> str:
    return "--censored" if is_censoring else "--failed"


def _says_failed(text: str) -> bool | None:
    """Whether a label or a name speaks of failure or of survival; None for neither, or both."""
    words = tokens(text)
    failed, alive = (any(w.startswith(stems) for w in words) for stems in (_FAILED, _NOT_FAILED))
    return None if failed == alive else failed != is_negated(words)
