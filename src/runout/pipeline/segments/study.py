"""Runs a study for each segment, and joins their results."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.pipeline.calls import as_command, as_word
from runout.pipeline.model import Model
from runout.pipeline.refit.hook import record_of
from runout.pipeline.result import Result
from runout.pipeline.segments.merge import merged_findings, stacked
from runout.pipeline.segments.model import SegmentedModel
from runout.pipeline.segments.page import SegmentResult, overview_page, overview_table
from runout.pipeline.selection import narrowed, selected_values
from runout.pipeline.spec import Segments, Spec
from runout.report.sections.first_screen import with_assumptions, with_leading_findings
from runout.schema.selection import Selector
from runout.schema.selection.inputs import InputChoice

MOST_SEGMENTS = 100


def segments_of(spec: Spec) -> Segments | None:
    """The question's own, or else those of ``--by``."""
    with Selector.for_training(spec.where, spec.derive, spec.valid, InputChoice()).active():
        own = spec.own_segments()
    if own or not spec.by:
        return own
    source, values = selected_values(spec, spec.by, "--by")
    column, counts = values.name, values.drop_nulls().value_counts(name="\nrows").sort(values.name)
    if not 0 < len(counts) <= MOST_SEGMENTS:
        raise InputError(
            f"--by '{column}' has {counted(len(counts), 'value')}, and takes 1 to {MOST_SEGMENTS}. "
            "Name a product, line or component. For lots, use --group.",
            option="by",
        )
    one = spec.model_copy(update={"by": None})
    parts = {as_word(v): (rows, narrowed(one, column, v)) for v, rows in counts.iter_rows()}
    message = f"Left out {counted(values.null_count(), 'row')} in which '{column}' is blank."
    findings = [Finding("no_segment", message, (column,))] * values.has_nulls()
    return Segments(column, source, parts, findings)


def run_segments(spec: Spec, divided: Segments, run: Callable[[Spec], Result]) -> Result:
    """A segment that cannot be answered is listed with the reason, and the others go on."""
    column, source = divided.column, divided.source
    segments = [_answered(label, *part, run) for label, part in divided.parts.items()]
    results = {each.label: each.result for each in segments if each.result}
    if not results:
        largest = max(segments, key=lambda each: each.rows)
        raise InputError(f"No {column} can be answered. '{largest.label}': {largest.refusal}")
    models = {label: result.model for label, result in results.items() if result.model}
    _check_outcomes_agree(column, models)
    findings = [
        *_left_out(column, segments),
        *divided.findings,
        *merged_findings(column, list(results), [one.findings for one in results.values()]),
    ]
    state = SegmentedModel(column, tuple(models), tuple(models.values()), source, bool(spec.where))
    page = divided.reword(overview_page(column, segments, findings), results)
    page = with_leading_findings(with_assumptions(page, divided.findings), findings)
    record = record_of(spec) if all(model.record for model in models.values()) else None
    return Result(
        spec=spec,
        page=replace(page, command=as_command(spec)),
        findings=tuple(findings),
        summary={"by": column, "segments": {k: one.to_dict() for k, one in results.items()}},
        tables={"segments": overview_table(column, segments), **_tables(column, results)},
        model=Model(spec.question, state, record=record) if models else None,
        segments=results,
    )


def _answered(label: str, rows: int, spec: Spec, run: Callable[[Spec], Result]) -> SegmentResult:
    try:
        return SegmentResult(label, rows, run(spec))
    except InputError as error:
        return SegmentResult(label, rows, None, str(error))


def _check_outcomes_agree(column: str, models: Mapping[str, Model]) -> None:
    """Where labels have no known meaning, each segment takes its own rarer class as bad."""
    targets = {k: m.expected.target for k, m in models.items() if m.expected and m.expected.target}
    bad: dict[Any, str] = {name: label for label, one in targets.items() for name in one.bad}
    for label, target in targets.items():
        for name in target.classes:
            if target.bad and name in bad and name not in target.bad:
                raise InputError(
                    f"'{name}' would be taken as bad for {column} '{bad[name]}', and as good for "
                    f"'{label}'. Name the bad class of '{target.name}' with --positive."
                )


def _left_out(column: str, segments: list[SegmentResult]) -> list[Finding]:
    return [
        Finding("no_answer", f"{column} {listed([each.label])} has no answer. {each.refusal}")
        for each in segments
        if each.result is None
    ]


def _tables(column: str, results: Mapping[str, Result]) -> dict[str, pl.DataFrame]:
    alike: dict[str, dict[str, pl.DataFrame]] = {}
    for label, result in results.items():
        for name, table in result.tables.items():
            alike.setdefault(name, {})[label] = table
    return {name: stacked(column, list(own), list(own.values())) for name, own in alike.items()}
