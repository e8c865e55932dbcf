"""Reading the column that says whether a unit failed."""

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.schema.meaning import Meaning, flag_value, is_negated, is_not_known, meaning_of, tokens
from runout.schema.target import as_labels

# Beginnings of words. "Scrapped" is neither: a unit may be scrapped without having failed.
_FAILED = ("fail", "event", "dead", "death", "died", "uncensor")
_NOT_FAILED = ("censor", "suspen", "running", "alive", "surviv", "working", "unfail", "zensiert")


def failed_flags(column: pl.Series, is_censoring: bool = False) -> np.ndarray:
    """1 for failed, 0 for not and NaN for not known. Any word that says neither is refused.

    Where the column ``is_censoring``, its 1, true and yes mean not failed.
    """
    labels, failed = column.cast(pl.String).str.strip_suffix(".0"), {}
    for label in labels.drop_nulls().unique(maintain_order=True):
        if not is_not_known(label):
            flag = None if label.strip() == "-1" else flag_value(label)
            failed[label] = _says_failed(label) if flag is None else flag != is_censoring
    if others := [label for label, value in failed.items() if value is None]:
        marks = ["'1', 'true', 'yes'", "'0', 'false', 'no'"][:: -1 if is_censoring else 1]
        raise InputError(
            f"{_option(is_censoring)} column '{column.name}' holds {listed(others, 5)}. Write "
            f"{marks[0]} or 'failed' for a failure, and {marks[1]}, 'censored', 'suspended' or "
            "'running' otherwise."
        )
    codes = {label: float(bool(value)) for label, value in failed.items()}
    return labels.replace_strict(codes, default=None, return_dtype=pl.Float64).to_numpy()


def check_status_name(column: pl.Series, is_censoring: bool) -> None:
    """Refuse a column of 0 and 1, or the like, whose name says the opposite of its option."""
    says_failed = _says_failed(column.name)
    if says_failed is None:
        says_failed = {Meaning.BAD: True, Meaning.GOOD: False}.get(meaning_of(column.name))
    has_flags = any(flag_value(v) is not None for v in as_labels(column.drop_nulls().unique()))
    if has_flags and says_failed == is_censoring:
        units = "failed" if is_censoring else "have not failed"
        raise InputError(
            f"{_option(is_censoring)} '{column.name}': by its name, this column marks the units "
            f"that {units}. Give it as {_option(not is_censoring)}, or rename it if it does not."
        )


def _option(is_censoring: bool) -> str:
    return "--censored" if is_censoring else "--failed"


def _says_failed(text: str) -> bool | None:
    """Whether a label or a name speaks of failure or of survival; None for neither, or both."""
    words = tokens(text)
    failed, alive = (any(w.startswith(stems) for w in words) for stems in (_FAILED, _NOT_FAILED))
    return None if failed == alive else failed != is_negated(words)
