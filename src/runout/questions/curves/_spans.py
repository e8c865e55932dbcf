"""Findings about curves that do not cover the common axis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from runout.data.errors import listed
from runout.data.findings import Finding
from runout.data.formatting import counted, number
from runout.data.units import Units
from runout.functional import CommonGrid


@dataclass(frozen=True)
class Spans:
    """Where each unit's curve of one sensor was observed, and whether it has scores."""

    sensor: str
    grid: CommonGrid
    starts: np.ndarray
    ends: np.ndarray
    scored: np.ndarray


def span_findings(units: Units, spans: Sequence[Spans]) -> list[Finding]:
    """Sensors with the same remark share a finding."""
    noted: dict[tuple[str, str], list[str]] = {}
    for one in spans:
        for remark in _remarks(one, units):
            noted.setdefault(remark, []).append(one.sensor)
    return [
        Finding(kind, f"{listed(names, 3)}: {message}", tuple(names))
        for (kind, message), names in noted.items()
    ]


def _remarks(spans: Spans, units: Units) -> list[tuple[str, str]]:
    grid, starts, ends = spans.grid, spans.starts, spans.ends
    axis = f"{number(grid.start, 5)} to {number(grid.stop, 5)}"
    slack = max(0.02 * (grid.stop - grid.start), grid.spacing / 2)
    short = (starts > grid.start + slack) | (ends < grid.stop - slack)
    long = (starts < grid.start - slack) | (ends > grid.stop + slack)
    cases = {
        "one_point_curves": (starts == ends, "left out {} with only one point"),
        "empty_curves": (np.isnan(starts), "left out {} with no readings"),
        "off_the_axis": ((ends > starts) & ~spans.scored, f"left out {{}} not within {axis}"),
        "partial_curves": (
            short & spans.scored & (not grid.sparse),
            f"scored {{}} on the observed part alone, for covering only some of {axis}",
        ),
        "beyond_the_axis": (
            long & spans.scored,
            f"scored {{}} without the readings outside {axis}, where too few curves reach",
        ),
    }
    return [
        (kind, f"{text.format(counted(len(rows), 'curve'))}: {_named(units, rows, kind)}.")
        for kind, (chosen, text) in cases.items()
        if len(rows := np.flatnonzero(chosen))
    ]


def _named(units: Units, rows: np.ndarray, kind: str) -> str:
    most = 40 if kind == "one_point_curves" else 4
    return listed([*unit_names(units, rows[:most]), *[""] * (len(rows) - most)], most)


def unit_names(units: Units, rows: np.ndarray) -> list[str]:
    """Their ids or, without any, their row numbers."""
    if not units.keys.width:
        return [f"row {row + 1}" for row in rows]
    return [" ".join(map(str, key)) for key in units.keys[rows].iter_rows()]
