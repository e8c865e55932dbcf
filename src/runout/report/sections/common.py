"""The parts that most reports have: the verdict in words, the findings and the work list."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import polars as pl

from runout.data.content import Block, Cell, Chart, ChartGallery, Numbers, Section, Series, Values
from runout.data.findings import Finding, rank_findings
from runout.report.sections.skill import gain_words
from runout.validation.performance import NO_CHANGE
from runout.validation.resampling import Estimate
from runout.validation.splitter import Splitter
from runout.validation.verdict import Judgement


def verdict_note(splitter: Splitter, judgement: Judgement) -> str:
    misses_level = judgement.baseline == NO_CHANGE and judgement.verdict == "weak"
    caveat = "the level moves for reasons that these inputs do not show" if misses_level else ""
    return gain_note(f"Tested on unseen data ({splitter.description})", judgement, caveat)


def gain_note(opening: str, judgement: Judgement, caveat: str = "") -> str:
    """The gain in a sentence. A ``caveat`` says why the verdict is lower than the gain."""
    return f"{opening}, it {gain_words(judgement)}" + (f", but {caveat}." if caveat else ".")


def findings_section(findings: Sequence[Finding]) -> Section:
    return Section(
        "Found in the data", rank_findings(findings) or ["Nothing was left out or repaired."]
    )


def table_rows(
    frame: pl.DataFrame, titles: Mapping[str, str], wording: Mapping[str, Callable[[Any], Cell]]
) -> tuple[list[str], list[list[Cell]]]:
    """The titles and cells of those of the ``titles`` columns that the frame has."""
    names = [name for name in titles if name in frame.columns]
    rows = [
        [wording[name](cell) if name in wording else cell for name, cell in row.items()]
        for row in frame.select(names).iter_rows(named=True)
    ]
    return [titles[name] for name in names], rows


def gallery(label: str, charts: Sequence[Chart]) -> list[Block]:
    """Charts of which one is shown at a time. A single chart needs no chooser."""
    return [ChartGallery(label, charts)] if len(charts) > 1 else [*charts]


def ranking_chart(
    title: str,
    caption: str,
    axis: str,
    name: str,
    labels: Sequence[str],
    values: Numbers,
    wide: bool = False,
) -> Chart:
    """A horizontal bar per label, the first at the top. ``name`` is that of the values."""
    bars = Series(name, labels, values, "hbars", "model")
    return Chart(title, caption, axis, "", [bars], wide=wide)


def estimate_series(
    name: str,
    x: Values,
    estimates: Sequence[Estimate],
    kind: Literal["line", "hbars"],
    scale: float = 1,
) -> Series:
    """Values with their intervals, as a band round a line or as error bars."""
    value, low, high = scale * np.array([[each.value, each.low, each.high] for each in estimates]).T
    return Series(name, x, value, kind, "model", low, high)


def check_data_words(names: Sequence[str], statuses: pl.Series) -> str:
    """A sentence for the first screen on the machines that cannot be judged, if there are any."""
    each = [f"{name} ({status})" for name, status in zip(names[:3], statuses, strict=False)]
    more = f" and {len(names) - len(each):,} more" * (len(names) > len(each))
    return f" Check the data of {', '.join(each)}{more}." if each else ""
