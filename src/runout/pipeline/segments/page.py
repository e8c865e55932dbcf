"""The overview that sets the segments side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from runout.data.content import Cell, KeyFigure, Page, ReportTable, Section
from runout.data.errors import listed
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.pipeline.result import Result, segment_names
from runout.pipeline.segments.merge import led_by
from runout.report.sections.common import findings_section

_NO_ANSWER = "no answer"
_MOST_ON_FIRST_SCREEN, _MOST_FIGURES = 12, 8


@dataclass(frozen=True)
class SegmentResult:
    label: str
    rows: int
    result: Result | None
    refusal: str = ""

    @property
    def page(self) -> Page:
        return self.result.page if self.result else Page("", self.refusal)

    @property
    def verdict(self) -> str | None:
        return self.result.verdict if self.result else _NO_ANSWER


def overview_table(column: str, segments: Sequence[SegmentResult]) -> pl.DataFrame:
    """A row per segment, with the value of each metric."""
    rows = []
    for each in segments:
        metrics = each.result.metrics if each.result else {}
        values = {k: one.get("value") for k, one in metrics.items() if isinstance(one, Mapping)}
        words = {"verdict": each.verdict, "answer": each.page.answer, "advice": each.page.action}
        rows.append({"rows": each.rows, **words, **values})
    table = pl.DataFrame(rows, infer_schema_length=None).drop(column, strict=False)
    return table.insert_column(0, pl.Series(column, [each.label for each in segments]))


def overview_page(
    column: str, segments: Sequence[SegmentResult], findings: Sequence[Finding]
) -> Page:
    pages = {each.label: each.page for each in segments if each.result}
    verdicts, names = {page.verdict for page in pages.values()}, segment_names(pages)
    largest = sorted(segments, key=lambda each: -each.rows)[:_MOST_ON_FIRST_SCREEN]
    assumed: dict[str, list[str]] = {}
    for label, page in pages.items():
        for sentence in page.assumptions:
            assumed.setdefault(sentence, []).append(label)
    return Page(
        title=f"{next(iter(pages.values())).title}, by {column}",
        answer=_answer(column, segments),
        verdict=next(iter(verdicts)) if len(verdicts) == 1 else None,
        verdict_note=f"Each {column} is judged on its own rows." * (verdicts != {None}),
        figures=[
            KeyFigure(
                f"{column} {each.label}",
                each.verdict or counted(each.rows, "row"),
                each.page.answer,
            )
            for each in segments
            if any(each is one for one in largest)
        ],
        assumptions=[led_by(column, own, list(pages), text) for text, own in assumed.items()],
        sections=[
            Section(
                "Side by side",
                [_figures(column, segments), _actions(column, pages, names)],
                "answer",
            ),
            *([findings_section(findings)] if findings else []),
        ],
    )


def _answer(column: str, segments: Sequence[SegmentResult]) -> str:
    alike: dict[str, list[str]] = {}
    for each in segments:
        if each.verdict:
            alike.setdefault(each.verdict, []).append(each.label)
    order = [verdict for verdict in ("useful", "weak", "no signal", _NO_ANSWER) if verdict in alike]
    parts = "".join(f" {verdict.capitalize()}: {listed(alike[verdict])}." for verdict in order)
    return f"One study for each of the {counted(len(segments), 'value')} of {column}.{parts}"


def _figures(column: str, segments: Sequence[SegmentResult]) -> ReportTable:
    each_own: list[dict[str, Cell]] = [
        {
            "Rows": each.rows,
            "Verdict": each.verdict,
            **{f.label: f.value for f in each.page.figures},
        }
        for each in segments
    ]
    shown = list(dict.fromkeys(name for own in each_own for name in own if own[name]))
    shown = shown[:_MOST_FIGURES]
    rows: list[list[Cell]] = [
        [each.label, *map(own.get, shown)] for each, own in zip(segments, each_own, strict=True)
    ]
    caption = "Among many, one can seem to differ by chance. Its own report gives the intervals."
    return ReportTable("Figures", caption, [column, *shown], rows)


def _actions(column: str, pages: Mapping[str, Page], names: Mapping[str, str]) -> ReportTable:
    rows = [
        [label, page.answer, page.action, f"report_{names[label]}.html"]
        for label, page in pages.items()
    ]
    caption = "The whole reports are in the same folder as this one."
    return ReportTable("Answers", caption, [column, "Answer", "What to do", "Report"], rows)
