"""The work of a job. It runs inside the study's folder, so every path is relative to that."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

from runout.data.parallel import report_progress
from runout.pipeline.driver import run_study
from runout.pipeline.model import MODEL_FILE, load
from runout.pipeline.registry import module_of
from runout.pipeline.result import Result
from runout.pipeline.spec import as_list
from runout.store.files import staged, write_table
from runout.web.app._jobs import Outcome
from runout.web.app._wording import Wording

SCORES_FILE = "scores.csv"
_SHOWN_COLUMNS, _LONGEST_CELL = 40, 120


def answer(question: str, options: dict[str, Any]) -> Outcome:
    return saved_answer(run_study(module_of(question, "spec").SPEC.checked(options)), options)


def saved_answer(result: Result, options: dict[str, Any]) -> Outcome:
    """Write the result, and give what the study's card is to hold of it."""
    result = _reworded(result)
    report_progress("Writing")
    result.save(Path.cwd())
    scoring: dict[str, list[str]] = {}  # the inputs that scoring takes, with their columns
    for need in result.model.needs if result.model else ():
        if options.get(need.option) or need.option == "future":  # a plan is new each time
            scoring.setdefault(need.option, []).extend(column.name for column in need.columns)
    scoring = {
        option: [*dict.fromkeys(names)][:_SHOWN_COLUMNS] for option, names in scoring.items()
    }
    model = {"scoring": scoring, "can_refit": bool(result.model and result.model.record)}
    return {"answer": result.page.answer, "verdict": result.verdict, **model}


def _reworded(result: Result) -> Result:
    """The result with reports whose advice names the form's fields."""
    own = [
        *(item for value in result.spec.given().values() for item in as_list(value)),
        *(driver.get("source") for driver in result.drivers),
        *(name for finding in result.findings for name in finding.columns),
        *(name for table in result.tables.values() for name in table.columns),
        *result.segments,
    ]
    page = Wording(result.question, result.spec.sources, own).report(result.page)
    segments = {label: _reworded(segment) for label, segment in result.segments.items()}
    return replace(result, page=page, segments=segments)


def score(inputs: dict[str, Any], destination: Path) -> Outcome:
    report_progress("Scoring")
    scores, findings = load(MODEL_FILE).score_with_findings(**inputs)
    with staged(destination) as staging:
        write_table(scores, staging / SCORES_FILE)
    return {"sample": first_rows(scores, 12), "findings": [one.message for one in findings]}


def first_rows(frame: pl.DataFrame, count: int) -> dict[str, Any]:
    """The first rows and columns of a table as text, with the size of the whole."""
    corner = frame[:count, :_SHOWN_COLUMNS]
    return {
        "columns": corner.columns,
        "numeric": [dtype.is_numeric() for dtype in corner.dtypes],
        "rows": [[_as_text(cell) for cell in row] for row in corner.iter_rows()],
        "height": frame.height,
        "width": frame.width,
    }


def _as_text(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.0f}" if 1e6 <= abs(cell) < 1e18 else f"{cell:.6g}"
    if isinstance(cell, datetime):
        return str(cell).removesuffix(" 00:00:00")
    return "" if cell is None else str(cell)[:_LONGEST_CELL]
