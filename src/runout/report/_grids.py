"""Words the cells of a table."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real

from runout.data.content import ReportTable
from runout.report._limits import Limits, cut_note

BLANK = "\N{EN DASH}"
_WORDED_NUMBER = re.compile(r"[-+<>]? ?\d[\d,]*(\.\d+)?(e[-+]?\d+)? ?[%x]?( \(.*\))?")
_PROSE_LENGTH = 28  # longer cells wrap; shorter ones stay on one line


@dataclass(frozen=True)
class GridView:
    title: str
    caption: str
    columns: list[str]
    styles: list[str]  # per column: "number", "prose" or "label"
    rows: list[tuple[str, ...]]
    emphasis: frozenset[int]
    notes: list[str]


def grid_view(grid: ReportTable, limits: Limits) -> GridView:
    """The grid as text, cut to the limits."""
    names, rows = grid.columns[: limits.columns], grid.rows[: limits.rows]
    cells = [[row[i] if i < len(row) else None for row in rows] for i in range(len(names))]
    worded = [[limits.clip(text) for text in _word_column(column)] for column in cells]
    return GridView(
        title=limits.clip(grid.title),
        caption=limits.clip(grid.caption),
        columns=[limits.clip(name) for name in names],
        styles=[_style(column) for column in worded],
        rows=list(zip(*worded, strict=True)),
        emphasis=frozenset(grid.emphasis),
        notes=cut_note(len(rows), len(grid.rows), "rows")
        + cut_note(len(names), len(grid.columns), "columns"),
    )


def _word_column(cells: Sequence[object]) -> list[str]:
    """Numbers of like size share their decimals, so that their points line up."""
    sizes = [abs(float(c)) for c in cells if isinstance(c, Real) and c and math.isfinite(c)]
    decimals = None
    if all(size.is_integer() for size in sizes):
        decimals = 0
    elif min(sizes) >= 1e-3 and max(sizes) <= 100 * min(sizes):
        decimals = _decimals(max(sizes))
    return [_word(cell, decimals) for cell in cells]


def _decimals(size: float) -> int:
    """Three decimals for a share, and four significant digits from one upward."""
    magnitude = math.floor(math.log10(size))
    return max(3 - magnitude, 0) if size >= 1 else 2 - magnitude


def _word(cell: object, decimals: int | None) -> str:
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, Integral):
        return f"{int(cell):,}"
    if not isinstance(cell, Real):
        return BLANK if cell is None else str(cell)
    value = float(cell) + 0.0  # no negative zero
    if math.isnan(value):
        return BLANK
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if value and not 1e-4 <= abs(value) < 1e12:
        return f"{value:.2e}"
    if decimals is None:
        decimals = 0 if value.is_integer() else _decimals(abs(value))
    return f"{value:,.{decimals}f}"


def _style(column: Sequence[str]) -> str:
    filled = [text for text in column if text not in ("", BLANK, "∞", "-∞")]
    if not filled:
        return "number" if any(column) else "label"
    if all(_WORDED_NUMBER.fullmatch(text) for text in filled):
        return "number"
    return "prose" if max(map(len, filled)) > _PROSE_LENGTH else "label"
