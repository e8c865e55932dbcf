"""What the columns of the inputs mean, and how the files are to be read."""

from dataclasses import dataclass
from typing import Literal

from runout.data.tags import saved

Layout = Literal["stacked", "rows", "columns"]
DateOrder = Literal["day-first", "month-first"]
DecimalMark = Literal["point", "comma"]
Bounds = tuple[float | None, float | None]  # the low and the high limit of a column

SPLIT_WORDS = {
    "train": ("train", "training", "tr", "learn", "fit"),
    "validation": ("validation", "validate", "valid", "val", "dev", "tune"),
    "test": ("test", "testing", "te", "holdout"),
}


@saved("schema.roles")
@dataclass(frozen=True)
class Roles:
    """Column names by role. An empty role is inferred where only one reading is sensible."""

    id: tuple[str, ...] = ()
    target: str | None = None
    time: str | None = None
    along: str | None = None
    step: str | None = None
    group: str | None = None
    split: str | None = None
    ignore: tuple[str, ...] = ()
    layout: Layout | None = None

    @property
    def target_option(self) -> str:
        """The option by which the user named the target."""
        return "--target"


@saved("read.options")
@dataclass(frozen=True)
class ReadOptions:
    """Settings for reading files, where they cannot be inferred."""

    sheet: str | None = None
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    timezone: str | None = None
    link: str | None = None  # columns that mean the same, as COL=COL,COL=COL
    encoding: str | None = None  # of text that is not Unicode
    time_format: str | None = None  # as strptime takes it

    @property
    def linked_names(self) -> list[tuple[str, str]]:
        pairs = (pair.partition("=") for pair in (self.link or "").split(",") if pair)
        return [(first.strip(), second.strip()) for first, _, second in pairs]


class LifeRoles(Roles):
    """Roles in which the target is the status: failed or not."""

    target_option = "--failed"


class CensoringRoles(Roles):
    """Roles in which the target is the status the other way round: 1 has not failed."""

    target_option = "--censored"


class TruthRoles(Roles):
    """Roles in which the target is the outcome that another model's predictions are judged by."""

    target_option = "--truth"
