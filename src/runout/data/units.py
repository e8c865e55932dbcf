"""Units of production with everything that is known about each."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from runout.data.codes import TableArrays
from runout.data.findings import Finding
from runout.data.roles import Roles
from runout.data.traces import Traces


@dataclass(frozen=True)
class Embedding:
    """Each unit's picture or map as a vector."""

    name: str
    values: NDArray[np.float32]  # units x dimensions; NaN for a unit without one
    # Per dimension, its source and its name. Those of a network have no meaning one by one.
    labels: tuple[tuple[str, str], ...] = ()

    @property
    def present(self) -> NDArray[np.bool_]:
        return np.asarray(~np.isnan(self.values).all(axis=1))


@dataclass(frozen=True)
class LotInputs:
    """Columns that describe a lot, a tool or the like, which several units share."""

    key: pl.Series  # text
    columns: tuple[str, ...]


@dataclass(frozen=True)
class RelatedInputs:
    """What lookups, histories and blends gave the units."""

    lots: tuple[LotInputs, ...] = ()
    routes: tuple[tuple[tuple[str, ...], ...], ...] = ()  # per history, each step's columns in turn
    unmatched: Mapping[str, np.ndarray] = field(default_factory=dict)  # by their status, a mask


@dataclass(frozen=True)
class Units:
    """A row per unit, in the input's order; every part has one entry per unit."""

    count: int
    roles: Roles  # as given or inferred, spelled as in the files
    keys: pl.DataFrame  # the id columns as text, then the time column; no columns without either
    facts: pl.DataFrame  # every column without a role: Float64, String or Datetime
    traces: tuple[Traces, ...] = ()  # one entry per set of sensors with an axis of its own
    target: pl.Series | None = None  # Float64 or String; null where not known yet
    time: pl.Series | None = None  # Datetime, or Float64 for a plain running number
    group: pl.Series | None = None  # String
    split: pl.Series | None = None  # String
    findings: tuple[Finding, ...] = ()
    embeddings: tuple[Embedding, ...] = ()
    file: pl.Series | None = None  # in training, where the first table was stacked from several
    related: RelatedInputs = RelatedInputs()

    def __len__(self) -> int:
        return self.count

    @cached_property
    def arrays(self) -> TableArrays:
        """The facts, converted once for all that read them."""
        return TableArrays(self.facts)

    @property
    def input_names(self) -> list[str]:
        return [*self.facts.columns, *(name for each in self.traces for name in each.sensors)]

    def label(self, row: int) -> str:
        """What a report calls a unit."""
        return (
            " ".join(str(self.keys[name][int(row)]) for name in self.roles.id) or f"row {row + 1}"
        )


def prepend_keys(keys: pl.DataFrame, scores: pl.DataFrame) -> pl.DataFrame:
    """Put the user's columns before ours, renaming any of theirs that clash."""
    renamed = [c.alias(f"{c.name} (input)") if c.name in scores.columns else c for c in keys]
    return pl.DataFrame([*renamed, *scores])
