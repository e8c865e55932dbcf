"""What a target column holds: two classes, several, or a number."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.data.tags import saved
from runout.schema.hints import is_whole

TargetKind = Literal["binary", "multiclass", "numeric"]

MOST_CLASSES = 50
# Whole numbers with no more values than this are read as class codes, such as bins.
_MOST_CODES = 10
_FEWEST_UNITS_PER_CODE = 5
_GOOD = {"0", "false", "no", "normal", "ok", "good", "pass"}
_MARKS = {"1", "true", "yes"}
_PENDING = ("?", "pending", "tbd", "untested", "not tested", "not inspected", "not measured")


@saved("schema.target")
@dataclass(frozen=True)
class Target:
    """The meaning of a target. A binary one lists the good class first."""

    name: str
    kind: TargetKind
    classes: tuple[str, ...] = ()
    bad: tuple[str, ...] = ()

    @property
    def bad_codes(self) -> list[int]:
        """Where the bad classes stand in ``classes``."""
        return [self.classes.index(label) for label in self.bad]

    @property
    def finding(self) -> Finding:
        """Says which class was taken as bad."""
        message = (
            f"In '{self.name}', {listed(self.bad)} is taken as bad. Change that with --positive."
        )
        return Finding("inferred_role", message, (self.name,))

    def encode(self, column: pl.Series) -> NDArray[np.float64]:
        """The numbers themselves, or each unit's place in ``classes``; NaN where not known."""
        if self.kind != "numeric":
            codes = {label: float(code) for code, label in enumerate(self.classes)}
            column = as_labels(column).replace_strict(codes, default=None, return_dtype=pl.Float64)
        return column.cast(pl.Float64).to_numpy().copy()


def as_labels(column: pl.Series) -> pl.Series:
    """A column as text, with whole numbers spelled without a decimal point."""
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def pending_as_blank(column: pl.Series) -> tuple[pl.Series, list[Finding]]:
    """Blank a target's words for "not known yet", so that they are not taken as a class."""
    if column.dtype not in (pl.String, pl.Categorical):
        return column, []
    labels = column.cast(pl.String)
    is_pending = labels.str.to_lowercase().is_in(_PENDING).fill_null(False)
    if not is_pending.any():
        return column, []
    message = (
        f"In '{column.name}', {listed(labels.filter(is_pending).unique().sort())} is taken as "
        f"not known yet, like a blank: {counted(int(is_pending.sum()), 'row')}."
    )
    return labels.set(is_pending, None), [Finding("pending_target", message, (column.name,))]


def interpret_target(
    column: pl.Series, positive: str | None = None, kind: Literal["classes", "number"] | None = None
) -> Target:
    """Decide the kind of a target and which of its classes are bad.

    Unless ``positive`` names the bad class, every class but the commonest is bad.
    """
    name, known = column.name, column.drop_nulls()
    if known.is_empty():
        raise InputError(f"The target '{name}' is blank for every unit: there is nothing to learn.")
    if known.n_unique() == 1:
        raise InputError(
            f"The target '{name}' has only one class or value, '{as_labels(known)[0]}'. "
            "Add units with another outcome."
        )
    if kind == "number" and not known.dtype.is_numeric():
        raise InputError(f"The target '{name}' holds text such as '{known[0]}', not numbers.")
    if kind == "number" or (kind is None and _is_measurement(known)):
        if positive is not None:
            raise InputError(
                f"--positive names a class, but the target '{name}' is read as a number. "
                "Leave it out, or add --target-kind classes."
            )
        return Target(name, "numeric")

    counts = dict(as_labels(known.sort()).value_counts(name=f"{name} count").iter_rows())
    if len(counts) > MOST_CLASSES:
        raise InputError(
            f"The target '{name}' has {len(counts):,} different labels and the limit is "
            f"{MOST_CLASSES}. Is it an id or a remark? Otherwise merge the rare labels."
        )
    classes = as_labels(known.unique().sort()).to_list()
    if positive is None:
        good = max(classes, key=lambda label: (counts[label], _sounds_good(label)))
        bad = [label for label in classes if label != good]
    else:
        bad = [_named_class(positive, classes, name)]
    if len(classes) == 2:
        return Target(name, "binary", tuple(sorted(classes, key=bad.__contains__)), tuple(bad))
    return Target(name, "multiclass", tuple(classes), tuple(bad))


def abnormal_labels(column: pl.Series, positive: str | None) -> tuple[list[str], list[Finding]]:
    """Which labels of a text column mark abnormal rows. It may have one class, or none."""
    classes, bad = column.drop_nulls().unique().sort().to_list(), []
    folded = {label.casefold() for label in classes}
    if len(classes) == 1:
        # A single label among blanks marks the abnormal rows; one on every row, the normal.
        is_mark = folded <= _MARKS or (column.has_nulls() and not folded <= _GOOD)
        bad = classes * (folded == {positive.casefold()} if positive else is_mark)
    elif positive is None and len(folded & _GOOD) == 1:
        bad = [label for label in classes if label.casefold() not in _GOOD]
    elif classes:
        bad = list(interpret_target(column, positive, "classes").bad)
    if not bad or positive is not None:
        return bad, []
    message = f"In '{column.name}', {listed(bad)} is taken as abnormal. See --positive."
    return bad, [Finding("inferred_role", message, (column.name,))]


def _is_measurement(known: pl.Series) -> bool:
    distinct = known.n_unique()
    if not known.dtype.is_numeric() or distinct == 2:
        return False
    return not is_whole(known) or distinct > min(_MOST_CODES, len(known) // _FEWEST_UNITS_PER_CODE)


def _sounds_good(label: str) -> bool:
    """Breaks a tie between classes of equal size."""
    return label.casefold() in {*_GOOD, "passed"}


def _named_class(wanted: str, classes: list[str], column: str) -> str:
    key = wanted.strip().casefold()
    for spelling in (key, key.removesuffix(".0")):
        for label in classes:
            if label.casefold() == spelling:
                return label
    raise InputError(
        f"--positive '{wanted}' is not a class of '{column}', which has {listed(classes)}."
    )
