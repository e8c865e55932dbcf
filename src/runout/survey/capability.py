"""Process capability of measurements against their specification limits."""

from dataclasses import dataclass, field

import numpy as np

from runout import spc
from runout.data.errors import InputError
from runout.read import id_text
from runout.survey.table import Floats, SurveyTable, to_floats

CAPABLE = 1.33  # the customary least Cpk
_BINS = 40
_FEWEST_IN_GROUP = 5


@dataclass(frozen=True)
class ColumnCapability:
    """A column's capability, and its histogram."""

    column: str
    low: float | None
    high: float | None
    capability: spc.Capability
    centres: Floats
    counts: Floats
    groups: dict[str, spc.Capability] = field(default_factory=dict)  # the least capable first

    @property
    def index(self) -> float:
        return index_of(self.capability)

    @property
    def unfit_groups(self) -> list[str]:
        """Those that are not capable even at the upper end of their interval."""
        return [label for label, own in self.groups.items() if own.cpk_interval[1] < CAPABLE]

    @property
    def wanders(self) -> bool:
        return abs(self.capability.cpk) > spc.WANDERS * abs(self.capability.ppk)


def index_of(capability: spc.Capability) -> float:
    """The lower of Cpk and Ppk, since Cpk alone overrates a drifting process."""
    return float(np.fmin(capability.cpk, capability.ppk))


def column_capability(
    table: SurveyTable, name: str, low: float | None, high: float | None, group: str | None = None
) -> ColumnCapability:
    """The capability and histogram of one column, and the capability in each ``group``."""
    column = table.frame[name]
    if not column.dtype.is_numeric() or column.count() < 2:
        raise InputError(
            f"--limits needs two or more numbers in '{name}', and '{table.name}' has "
            f"{column.count() if column.dtype.is_numeric() else 'none'}. Name a measurement.",
            option="limits",
        )
    values = to_floats(column.drop_nulls())
    series = _unbroken(table.series, column.is_not_null().to_numpy())
    # Far outliers join the outermost bars rather than squeeze the rest into one.
    first, last = np.quantile(values, [0.01, 0.99])
    shown = np.clip(values, 2 * first - last, 2 * last - first) if last > first else values
    levels, counts = np.unique(shown, return_counts=True)
    if len(levels) > _BINS:
        counts, edges = np.histogram(shown, np.linspace(levels[0], levels[-1], _BINS + 1))
        levels = (edges[1:] + edges[:-1]) / 2
    found = spc.capability(values, low, high, series=series)
    groups = []
    if group in table.frame.columns:
        labels = id_text(table.frame[str(group)]).filter(column.is_not_null())
        rows = labels.to_frame("label").with_row_index().drop_nulls().group_by("label").all()
        groups = [
            (label, spc.capability(values[own], low, high, series=series[own]))
            for label, own in rows.sort("label").rows()
            if len(own) >= _FEWEST_IN_GROUP
        ]
    groups.sort(key=lambda pair: np.nan_to_num(index_of(pair[1]), nan=np.inf))
    return ColumnCapability(name, low, high, found, levels, counts.astype(np.float64), dict(groups))


def _unbroken(series: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """A number for each run of known readings, so that no moving range spans a gap.

    Where gaps are the rule, as when every fifth part is measured, each series is one run.
    """
    runs = np.cumsum(~is_known | np.r_[False, series[1:] != series[:-1]])[is_known]
    return runs if np.mean(np.diff(runs) == 0) > 0.5 else series[is_known]
