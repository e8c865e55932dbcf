"""``runout describe``: from files to a survey, and from the survey to a result."""

from dataclasses import asdict
from typing import Any

from runout.data.content import Page, Section
from runout.pipeline.result import Result
from runout.questions.describe import _data_sections as data
from runout.questions.describe import _headline as headline
from runout.questions.describe import _outcome_sections as outcome
from runout.questions.describe import _process_sections as process
from runout.questions.describe._survey import Survey, survey_of
from runout.questions.describe.spec import DescribeSpec
from runout.survey.inputs import read_inputs
from runout.survey.table import SurveyTable

_MOST_ALERTS = 1_000  # in result.json


def answer(spec: DescribeSpec) -> Result:
    """Describe the files that the spec names."""
    survey = survey_of(read_inputs(spec.file, spec.roles, spec.read_options, spec.bounds), spec)
    sections = [
        Section(
            "What the bad units share" if _is_binary(survey) else "Causes", outcome.causes(survey)
        ),
        Section("What happened", outcome.history(survey)),
        Section("Capability", process.capability(survey)),
        Section("Files", data.files(survey)),
        Section("Columns", data.columns(survey)),
        Section("Control charts", process.control(survey)),
        Section("Clusters", data.clusters(survey)),
        Section("Findings", survey.findings),
    ]
    page = Page(
        title=headline.title(survey),
        answer=headline.answer(survey),
        action=headline.action(survey),
        figures=headline.figures(survey),
        sections=[section for section in sections if section.blocks],
        command=spec.command(),
    )
    return Result(
        spec, page, drivers=_drivers(survey), findings=survey.findings, summary=_summary(survey)
    )


def _is_binary(survey: Survey) -> bool:
    return survey.outcomes is not None and survey.outcomes.binary


def _drivers(survey: Survey) -> list[dict[str, Any]]:
    if not survey.drill or not survey.outcomes:
        return []
    return [
        {
            "source": " and ".join(column for column, _ in cause.where),
            "description": f"{cause.name}: {outcome.contrast(cause, survey.outcomes)}",
            **asdict(cause),
            "where": [{"column": column, "value": value} for column, value in cause.where],
        }
        for cause in survey.drill.causes
    ]


def _summary(survey: Survey) -> dict[str, Any]:
    summary: dict[str, Any] = {
        "files": [_file(sheet, survey) for sheet in survey.sheets],
        "links": survey.links,
        "event_logs": survey.logs,
        "pareto": survey.paretos,
        "alert_count": len(survey.alerts),
        "alerts": survey.alerts[:_MOST_ALERTS],
        "capability": [
            {"column": fit.column, "low": fit.low, "high": fit.high, **asdict(fit.capability)}
            for fit in survey.fits
        ],
        "clusters": survey.clustering.clusters if survey.clustering else None,
    }
    if (outcomes := survey.outcomes) and survey.drill:
        summary["target"] = {
            "name": outcomes.target.name,
            "kind": outcomes.target.kind,
            "bad_classes": outcomes.target.bad,
            "units": len(outcomes.values),
            "bad_units": outcomes.bad,
            "mean": float(outcomes.values.mean()),
            "lot": outcomes.lot.name if outcomes.lot else None,
        }
        summary["drilldown"] = {
            "tried": survey.drill.tried,
            "causes": [cause.name for cause in survey.drill.causes],
            "cleared": [suspect.name for suspect in survey.drill.cleared],
        }
    if trend := survey.trend:
        summary["over_time"] = {
            "period": trend.period,
            "starts": process.positions(trend.starts),
            "units": trend.sizes.astype(int).tolist(),
            "values": trend.chart.values.tolist(),
        }
    return summary


def _file(sheet: SurveyTable, survey: Survey) -> dict[str, Any]:
    return {
        "name": sheet.name,
        "rows": len(sheet),
        "id": sheet.id,
        "time": sheet.time,
        "columns": survey.grades[sheet.name],
    }
