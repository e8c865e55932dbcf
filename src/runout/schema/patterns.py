"""What wafer labels mean: patterns, mixtures of them, and the label for none."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.maps import Wafers
from runout.data.tags import saved
from runout.schema.meaning import Meaning, meaning_of
from runout.schema.target import (
    MOST_CLASSES,
    Target,
    as_labels,
    clean_labels,
    interpret_target,
    named_classes,
)

_FEWEST_DIES = 20  # with one label, to show that the label is that of their wafer
_RANDOM_Z = 2.0
_JOINS = re.compile(r"\s*[+,;|&]\s*")
_MOST_PATTERNS_TO_PAIR = 12
_MOST_MIXTURES = 300


@saved("wafers.patterns")
@dataclass(frozen=True)
class Patterns:
    """Models give a log-odds for each of ``names``. A class scores the sum of its patterns'."""

    names: tuple[str, ...]
    membership: NDArray[np.float64]  # classes x names; no rows for a numeric target
    clean: int = -1  # the class of wafers without a pattern, if there is one

    @property
    def is_mixed(self) -> bool:
        return bool((self.membership.sum(axis=1) > 1).any())

    @property
    def are_shapes(self) -> bool:
        """Whether the labels name several things that a wafer may or may not show."""
        return self.is_mixed or (self.clean >= 0 and len(self.membership) > 2)

    def targets(self, y: np.ndarray) -> np.ndarray:
        """Rows x ``names``."""
        return self.membership[y.astype(np.int64)] if len(self.membership) else y[:, None]

    def to_classes(self, outputs: np.ndarray) -> np.ndarray:
        """Turns a last axis of ``names`` into one of a blend's outputs."""
        return outputs if len(self.names) == 1 else outputs @ self.membership.T


def interpret_patterns(
    column: pl.Series,
    positive: Sequence[str],
    kind: Literal["classes", "number"] | None,
    failures: pl.DataFrame | None,
    findings: list[Finding],
) -> tuple[Target, Patterns, pl.Series]:
    """The meaning of a target, and the column with one spelling for each mixture.

    Where each row is a map of dies, ``failures`` has its "failed share" and "clustering z".
    """
    column, noticed = clean_labels(column)
    if failures is not None and (mixed := _mixed_patterns(column)):
        target, patterns, column = mixed
        if positive:
            wanted = np.isin(patterns.names, named_classes(positive, patterns.names, column.name))
            holds = patterns.membership[:, wanted].any(axis=1)
            target = replace(target, bad=tuple(np.array(target.classes)[holds].tolist()))
    else:
        target = interpret_target(column, positive, kind)
        target, patterns = _plain_patterns(target, _clean_class(target, column, failures))
    findings += [*noticed, *target.assumptions(column, positive, kind)]
    return target, patterns, column


def _clean_class(target: Target, column: pl.Series, failures: pl.DataFrame | None) -> str | None:
    """The class of wafers without a pattern, against which the others are explained."""
    good = [label for label in target.classes if label not in target.bad]
    if len(good) < 2:
        return good[0] if good else None
    clean = _clean_label(good)
    if clean is None and failures is not None:
        clean = _plainest(as_labels(column), failures)
    return clean if clean in good else None


def _plainest(labels: pl.Series, failures: pl.DataFrame) -> str | None:
    """The label with the fewest failures, if those look random."""
    frame = failures.with_columns(label=labels).drop_nans().drop_nulls()
    typical = frame.group_by("label").median().sort("failed share", "label")
    is_plainest = typical.height > 0 and typical["clustering z"][0] < _RANDOM_Z
    return typical["label"][0] if is_plainest else None


def _clean_label(labels: list[str]) -> str | None:
    return next((each for each in labels if meaning_of(each) == Meaning.GOOD), None)


def _plain_patterns(target: Target, clean: str | None) -> tuple[Target, Patterns]:
    """Of a target without mixtures. The ``clean`` class comes first."""
    if target.kind == "numeric":
        return target, Patterns((target.name,), np.zeros((0, 1)))
    if clean is not None:
        target = replace(target, classes=tuple(sorted(target.classes, key=clean.__ne__)))
    if target.kind == "binary":
        return target, Patterns(target.bad, np.array([[0.0], [1.0]]), 0)
    return target, Patterns(target.classes, np.eye(len(target.classes)), -(clean is None))


def _mixed_patterns(column: pl.Series) -> tuple[Target, Patterns, pl.Series] | None:
    """Where labels such as ``centre+scratch`` occur: their meaning, and one spelling of each."""
    labels = as_labels(column).drop_nulls().unique().sort().to_list()
    parts = {label: [part for part in _JOINS.split(label) if part] for label in labels}
    parts = {label: own if len(own) > 1 else [label] for label, own in parts.items()}
    if column.dtype != pl.String or len(labels) < 3 or max(map(len, parts.values())) < 2:
        return None
    spelled = {
        part.casefold(): part for own in sorted(parts.values(), key=len)[::-1] for part in own
    }
    clean = _clean_label(labels)
    names = sorted(name for key, name in spelled.items() if key != str(clean).casefold())
    sets = {
        label: tuple(name for name in names if name.casefold() in map(str.casefold, own))
        for label, own in parts.items()
    }
    classes = {own: label for label, own in reversed(sets.items())}
    if len(names) > MOST_CLASSES or len(classes) > _MOST_MIXTURES:
        raise InputError(
            f"The target '{column.name}' has {len(names):,} patterns in {len(classes):,} mixtures; "
            f"the limits are {MOST_CLASSES} and {_MOST_MIXTURES}. Merge the rare ones."
        )
    # A pair that no label has shown yet can still be called.
    for size in (1, 2) if len(names) <= _MOST_PATTERNS_TO_PAIR else (1,):
        classes = {own: "+".join(own) for own in combinations(names, size)} | classes
    ordered = sorted(classes, key=lambda own: (len(own), own))
    membership = np.array([[name in own for name in names] for own in ordered], np.float64)
    every, bad = (tuple(classes[own] for own in ordered if own or kept) for kept in (True, False))
    patterns = Patterns(tuple(names), membership, -(clean is None))
    respelled = column.replace({label: classes[own] for label, own in sets.items()})
    return Target(column.name, "multiclass", every, bad if clean else ()), patterns, respelled


def check_is_per_die(wafers: Wafers, column: pl.Series) -> None:
    """A slip in a wafer's label must not turn the question into one about dies."""
    assert wafers.dies
    known = pl.DataFrame({"wafer": wafers.dies.wafer, "value": column}).drop_nulls()
    each = known.group_by("wafer").agg(pl.col("value").unique().sort(), pl.len()).sort("wafer")
    varying = each.filter(pl.col("value").list.len() > 1)
    steady = each.filter(pl.col("value").list.len() == 1, pl.col("len") >= _FEWEST_DIES)
    unusual = steady["value"].value_counts(sort=True)["count"][1:].sum()
    if unusual > varying.height > 0:
        wafer, values, _ = varying.row(0)
        raise InputError(
            f"Most wafers have one '{column.name}' for all their dies, but "
            f"'{wafers.names[wafer]}' has {listed(values, 3)}. Give each wafer one label; join "
            "several patterns with +."
        )
