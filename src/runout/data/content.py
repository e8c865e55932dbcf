"""The content of a report as plain data, without any rendering."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from runout.data.findings import Finding

if TYPE_CHECKING:
    from numpy.typing import NDArray

Verdict = Literal["useful", "weak", "no signal"]
# A colour by meaning; "auto" takes the next colour of the palette.
Tone = Literal["auto", "model", "baseline", "good", "bad", "caution", "ink", "faint"]
# The parts of a report, in order. The last two are folded until the reader opens them.
ReportPart = Literal["answer", "action", "why", "evidence", "method"]
Cell = str | int | float | None
Array: TypeAlias = "NDArray[Any]"
Numbers: TypeAlias = "Sequence[float] | Array"
Values: TypeAlias = "Numbers | Sequence[str]"  # numbers, category names or ISO times
# A rising function, such as a logarithm, from values to their places along an axis.
AxisScale: TypeAlias = "Callable[[Array], Array]"


@dataclass(frozen=True)
class Series:
    """One run of data in a chart. For ``hbars``, ``x`` holds the labels, top first."""

    name: str
    x: Values
    y: Numbers
    kind: Literal["line", "dashed", "points", "bars", "hbars"] = "line"
    tone: Tone = "auto"
    lower: "Numbers | None" = None  # with `upper`: a band round a line, else error bars
    upper: "Numbers | None" = None


@dataclass(frozen=True)
class Mark:
    """A labelled line across a chart, or with ``end`` a shaded stretch."""

    axis: Literal["x", "y"]
    start: float | str
    end: float | str | None = None
    label: str = ""


@dataclass(frozen=True)
class Chart:
    """A chart with one line on how to read it.

    Series and marks hold true values, also on a scaled axis, so that its ticks show true values.
    """

    title: str
    caption: str
    x_label: str  # the horizontal axis, whatever the kind of series
    y_label: str
    series: Sequence[Series]
    marks: Sequence[Mark] = ()
    wide: bool = False  # takes a whole row, where neighbouring charts would stand two abreast
    x_scale: "AxisScale | None" = None
    y_scale: "AxisScale | None" = None


@dataclass(frozen=True)
class ReportTable:
    """A table; ``emphasis`` lists the rows that stand out."""

    title: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    emphasis: Sequence[int] = ()


@dataclass(frozen=True)
class SwarmRow:
    """``shades`` colour the points from low (0) to high (1); NaN is grey."""

    label: str
    values: Numbers
    shades: "Numbers | None" = None


@dataclass(frozen=True)
class Beeswarm:
    """A row of points per label, thick where many share a value."""

    title: str
    caption: str
    x_label: str
    rows: Sequence[SwarmRow]


@dataclass(frozen=True)
class Waterfall:
    """Named steps from a base to their total. ``force`` draws them as one strip."""

    title: str
    caption: str
    x_label: str
    base: float
    steps: Sequence[tuple[str, float]]
    style: Literal["waterfall", "force"] = "waterfall"


@dataclass(frozen=True)
class Slider:
    """A slider with a worded value at each position."""

    name: str
    labels: Sequence[str]
    start: int
    numbers: "Numbers | None" = None  # where the labels are amounts, which are drawn to scale


@dataclass(frozen=True)
class WhatIf:
    """A prediction for every combination of the sliders: ``values`` has an axis per slider."""

    title: str
    caption: str
    y_label: str
    inputs: Sequence[Slider]
    values: Array
    others: Sequence[tuple[str, Array]] = ()  # more predictions that follow the same sliders


@dataclass(frozen=True)
class UnitDetail:
    """One unit's reasons, as in a ``Waterfall``, and its prediction as single inputs change."""

    name: str
    words: str
    base: float = 0.0
    steps: Sequence[tuple[str, float]] = ()
    value: float = 0.0
    # The place of an input, the unit's own value of it, and the prediction at each position.
    changes: Sequence[tuple[int, Cell, Sequence[float]]] = ()


@dataclass(frozen=True)
class UnitLookup:
    """Many units, shown one at a time: the reader types a name."""

    title: str
    caption: str
    reason_label: str
    value_label: str
    inputs: Sequence[Slider]
    units: Sequence[UnitDetail]
    is_risk: bool = False  # then its charts start at zero, so that 99.9% does not look like a cure


@dataclass(frozen=True)
class ProfilerBand:
    """With terms t, the half-width is sqrt(floor + sum over k of t'C[k]t * weights[k])."""

    name: str
    floor: Array  # points
    covariances: Array  # C: parts x terms x terms
    weights: Array  # parts x points


@dataclass(frozen=True)
class ProfilerCurve:
    """One curve of a profiler: the sum of each term times its shape."""

    x_label: str
    y_label: str
    name: str
    x: Numbers
    shapes: Array  # terms x points
    band: ProfilerBand | None = None
    references: Sequence[Series] = ()  # stand still behind the curve


@dataclass(frozen=True)
class Profiler:
    """Curves that redraw as sliders move.

    ``factors`` has an array of positions x terms per slider. A term is the product of its entries
    at the sliders' positions, which covers scores, main effects, interactions and powers alike.
    """

    title: str
    caption: str
    inputs: Sequence[Slider]
    factors: Sequence[Array]
    panels: Sequence[ProfilerCurve]
    presets: Sequence[tuple[str, Sequence[int]]] = ()  # buttons that set every slider


@dataclass(frozen=True)
class NodeProbabilities:
    """The probabilities of a node's states."""

    states: Sequence[str]
    shares: Numbers
    role: Literal["", "seen", "set"] = ""


@dataclass(frozen=True)
class NetworkDiagram:
    """A directed graph. An arc is (from, to, strength from 0 to 1).

    With a belief for each node it has no cycles, and is drawn from the causes downward.
    """

    title: str
    caption: str
    nodes: Sequence[str]
    arcs: Sequence[tuple[int, int, float]]
    beliefs: Sequence[NodeProbabilities] = ()


@dataclass(frozen=True)
class ChartGallery:
    """Many like charts, shown one at a time: the reader picks by title."""

    label: str
    charts: Sequence[Chart]


@dataclass(frozen=True)
class Picture:
    """``pixels`` are rows x columns x RGB bytes, or a number per pixel where NaN is left clear."""

    label: str
    pixels: Array
    note: str = ""


@dataclass(frozen=True)
class ColourScale:
    """Colours numbers from ``low`` to ``high``; with ``bands``, in steps that draw contours."""

    label: str
    low: float
    high: float
    bands: int = 0


@dataclass(frozen=True)
class PictureGrid:
    """Small pictures side by side. Numbers are coloured by ``scale``, or else index ``key``."""

    title: str
    caption: str
    pictures: Sequence[Picture]
    key: Sequence[tuple[str, Tone]] = ()
    scale: ColourScale | None = None
    square: bool = False  # stretch each to a square, as the oblong dies of a round wafer need


Drawing = Chart | Beeswarm | Waterfall | WhatIf | UnitLookup | Profiler | NetworkDiagram
# A plain string is a paragraph.
Block = str | Drawing | ChartGallery | PictureGrid | ReportTable | Finding


@dataclass(frozen=True)
class Section:
    """Sections are shown in the order of their parts, and within a part as they are listed."""

    title: str
    blocks: Sequence[Block]
    part: ReportPart = "evidence"


@dataclass(frozen=True)
class KeyFigure:
    """A number for the first screen, already worded."""

    label: str
    value: str
    note: str = ""


@dataclass(frozen=True)
class Page:
    """A whole report. All but its ``sections`` and its ``command`` is its first screen."""

    title: str
    answer: str
    verdict: Verdict | None = None
    verdict_note: str = ""
    action: str = ""
    figures: Sequence[KeyFigure] = ()
    sections: Sequence[Section] = ()
    command: str = ""  # repeats the run
    assumptions: Sequence[str] = ()  # sentences that the first screen shows under the action
