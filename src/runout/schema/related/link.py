"""The saved record of how one table relates to the units."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import polars as pl

from runout.data.tags import saved
from runout.read.names import match_names
from runout.read.table import TableSchema

# `units` is a further table of the units themselves, which only names their id differently.
# `blend` has a row per unit and lot. With `shares`, the units have a column per lot of the table.
LinkKind = Literal["units", "lookup", "history", "blend", "shares"]


@saved("schema.link")
@dataclass(frozen=True)
class Link:
    """``ours`` names the key among the units' columns, and all other fields as the table does."""

    name: str
    kind: LinkKind
    ours: tuple[str, ...]
    theirs: tuple[str, ...]
    parent: int | None = None  # the history or blend that has ``ours`` in place of the units
    table: str = ""  # what the file was called; several links may share one
    form: TableSchema = field(default_factory=TableSchema)
    renamed: Mapping[str, str] = field(default_factory=dict)  # names that other tables have too
    step: str | None = None
    steps: tuple[str, ...] = ()  # in the order of the route
    times: tuple[str, ...] = ()  # of a step's start, and perhaps of its end
    carried: tuple[str, ...] = ()  # columns with one value per unit
    weight: str | None = None
    patterns: tuple[str, ...] = ()  # of the names of the lots that have columns, such as `A#`
    adds: tuple[str, ...] = ()  # the columns that the units get

    def to_dict(self) -> dict[str, Any]:
        plain = {k: list(v) if isinstance(v, tuple) else v for k, v in vars(self).items()}
        return plain | {"form": self.form.to_dict()}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Link":
        held: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in data.items()}
        held["form"] = TableSchema.from_dict(data["form"])
        return cls(**held)


def with_our_key(frame: pl.DataFrame, link: Link) -> pl.DataFrame:
    """A further table of the units, with the id under its usual name."""
    found = match_names(link.theirs, frame.columns)
    names = zip(link.theirs, link.ours, strict=True)
    return frame.rename({found[a]: b for a, b in names if a in found and b not in frame.columns})
