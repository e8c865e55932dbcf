"""What a spec declares about its question, for large inputs and for the workbench."""

from dataclasses import dataclass
from typing import Literal

TargetRule = Literal[
    "outcome_name",  # the column whose name is like "result" or "yield"
    "anomaly_label",  # the column of two values whose name is like "abnormal"
    "only_measurement",  # the only measurement that is not also known for the future
    "outcome_file",  # the only free column of the file whose name is like "labels"
]


@dataclass(frozen=True)
class LargeInputs:
    """Which options may name inputs too large to hold. Any other input prevents division."""

    noun: str  # what is kept whole in a group: machine, unit or wafer
    main: tuple[str, ...]  # may be large; each of their tables has the id
    beside: tuple[str, ...] = ()  # logs and attributes, divided in the same way
    shared: tuple[str, ...] = ()  # every group gets these whole
    not_learned_from: tuple[str, ...] = ()  # left as they are
    can_sample: bool = True  # learning may use a random sample
    bytes_per_cell: int | None = None  # the peak memory of learning, if it is unusual


@dataclass(frozen=True)
class FormHints:
    """How the workbench fills a form. Without hints it only places files and names id and time."""

    target_rules: tuple[TargetRule, ...] = ()  # tried in order
    joins: Literal["units", "fleet", "maps", "survey", None] = "units"  # how its tables are read
    splits_by_lot: bool = False  # a column of lots becomes the group
    main_is_largest: bool = False  # the largest table is the main input, whatever its name
    main_is_of_units: bool = False  # so a table with many rows per id holds traces
    skips_side_tables: bool = False  # logs and lists beside the readings are no main input
    takes_lifetimes: bool = False  # a table without a time has ages, entries and counts
    reads_work_orders: bool = False  # the roles are those of a maintenance log
    unit_tables: str | None = None  # the option for a smaller table with one row per id
    timeless_tables: str | None = None  # the option for a smaller table without a time
