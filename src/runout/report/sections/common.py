"""The parts that most reports have: the verdict in words, the findings and the work list."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl

from runout.data.content import Cell, Section
from runout.data.findings import Finding
from runout.report.sections.skill import gain_words
from runout.validation.splitter import Splitter
from runout.validation.verdict import Judgement


def verdict_note(splitter: Splitter, judgement: Judgement) -> str:
    return f"Validated {splitter.description}, it {gain_words(judgement)}."


def findings_section(findings: Sequence[Finding]) -> Section:
    return Section("Found in the data", findings or ["Nothing was left out or repaired."])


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
