"""What wafer labels mean: patterns, mixtures of them, and the label for none."""

import re
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import polars as pl
from numpy.typing import NDArray

from runout.data.errors import InputError
from runout.data.tags import saved
from runout.schema.target import MOST_CLASSES, Target, as_labels

_JOINS = re.compile(r"\s*[+,;|&]\s*")
_CLEAN = re.compile(
    r"none|normal|no ?(pattern|defect|fault)s?|nothing|clean|good|ok|pass(ed)?|healthy"
)
_MOST_PATTERNS_TO_PAIR = 12
_MOST_MIXTURES = 300


@saved("wafers.patterns")
@dataclass(frozen=True)
class Patterns:
    """Models answer yes or no for each of ``names``. A class scores the sum of its answers."""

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

    def outputs(self, answers: np.ndarray) -> np.ndarray:
        """Turns a last axis of ``names`` into one of a blend's outputs."""
        return answers if len(self.names) == 1 else answers @ self.membership.T


def clean_label(labels: list[str]) -> str | None:
    return next(
        (each for each in labels if _CLEAN.fullmatch(re.sub("[_-]", " ", each.casefold()))), None
    )


def plain_patterns(target: Target, clean: str | None) -> tuple[Target, Patterns]:
    """Of a target without mixtures. Every class but ``clean`` becomes a bad one."""
    if target.kind == "numeric":
        return target, Patterns((target.name,), np.zeros((0, 1)))
    if clean is not None:
        bad = tuple(label for label in target.classes if label != clean)
        target = replace(target, bad=bad, classes=(clean, *bad))
    if target.kind == "binary":
        return target, Patterns(target.bad, np.array([[0.0], [1.0]]), 0)
    return target, Patterns(target.classes, np.eye(len(target.classes)), -(clean is None))


def mixed_patterns(column: pl.Series) -> tuple[Target, Patterns, pl.Series] | None:
    """Where labels such as ``centre+scratch`` occur: their meaning, and one spelling of each."""
    labels = as_labels(column).drop_nulls().unique().sort().to_list()
    parts = {label: [part for part in _JOINS.split(label) if part] for label in labels}
    parts = {label: own if len(own) > 1 else [label] for label, own in parts.items()}
    if column.dtype != pl.String or len(labels) < 3 or max(map(len, parts.values())) < 2:
        return None
    spelled = {
        part.casefold(): part for own in sorted(parts.values(), key=len)[::-1] for part in own
    }
    clean = clean_label(labels)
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
    return Target(column.name, "multiclass", every, bad), patterns, respelled
