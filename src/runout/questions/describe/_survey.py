"""Runs every part of the survey on the inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from runout.data.findings import Finding
from runout.data.parallel import report_progress
from runout.questions.describe.spec import DescribeSpec
from runout.survey.capability import ColumnCapability, column_capability
from runout.survey.clusters import Clustering, find_clusters
from runout.survey.control import ColumnChart, ControlAlert, chart_columns
from runout.survey.drilldown import DrillDown
from runout.survey.factors import is_categorical
from runout.survey.grades import ColumnGrade, grade_columns, grade_findings
from runout.survey.inputs import SurveyInputs
from runout.survey.links import EventLogCoverage, FileLink, event_logs, link_files, link_findings
from runout.survey.outcomes import UnitOutcomes, find_causes, gather_outcomes
from runout.survey.rates import Pareto, Trend, event_paretos, outcome_paretos, outcome_trend
from runout.survey.table import SurveyTable
from runout.survey.timing import is_event_log


@dataclass
class Survey:
    """Everything that was found. The first sheet is the main one."""

    sheets: Sequence[SurveyTable]
    grades: Mapping[str, Sequence[ColumnGrade]]  # by sheet
    findings: list[Finding]
    links: Sequence[FileLink] = ()
    logs: Sequence[EventLogCoverage] = ()
    outcomes: UnitOutcomes | None = None
    drill: DrillDown | None = None
    trend: Trend | None = None
    paretos: list[Pareto] = field(default_factory=list)
    charts: list[ColumnChart] = field(default_factory=list)
    alerts: list[ControlAlert] = field(default_factory=list)  # strongest first
    fits: Sequence[ColumnCapability] = ()
    clustering: Clustering | None = None

    @cached_property
    def columns(self) -> list[ColumnGrade]:
        return [grade for grades in self.grades.values() for grade in grades]

    def measurements(self, sheet: SurveyTable) -> list[str]:
        return [grade.name for grade in self.grades[sheet.name] if grade.is_measurement]


def survey_of(inputs: SurveyInputs, spec: DescribeSpec) -> Survey:
    """Grade, link, chart, and either drill down or cluster."""
    main, *others = sheets = inputs.sheets
    roles = {inputs.group or "": "group", inputs.target or "": "target"}
    survey = Survey(
        sheets=sheets,
        grades={sheet.name: grade_columns(sheet, roles) for sheet in sheets},
        findings=[],
        links=[link_files(sheet, main) for sheet in others],
        logs=event_logs(sheets, main),
        fits=[
            column_capability(
                next(one for one in sheets if name in one.frame.columns), name, *bounds
            )
            for name, bounds in inputs.bounds.items()
        ],
    )
    if inputs.target:
        report_progress("Drilling down")
        survey.outcomes = outcomes = gather_outcomes(
            main,
            others,
            inputs.target,
            group=inputs.group,
            positive=spec.positive,
            kind=spec.target_kind,
        )
        survey.drill, noted = find_causes(outcomes, spec.seed)
        survey.trend = outcome_trend(outcomes, main.name)
        survey.alerts += survey.trend.alerts if survey.trend else ()
        survey.paretos += outcome_paretos(outcomes)
        survey.findings += [*outcomes.findings, *noted]
    else:
        report_progress("Clustering")
        survey.clustering = find_clusters(main, survey.measurements(main), spec.seed)
        for log in filter(is_event_log, sheets):
            labels = [c.name for c in log.frame if c.name != log.time and is_categorical(c)]
            survey.paretos += event_paretos(log, sorted(labels, key=log.id.__contains__))

    survey.findings += link_findings(survey.links, survey.logs, main)
    for sheet in sheets:
        survey.findings += grade_findings(sheet, survey.grades[sheet.name])
    _chart(survey, inputs)
    survey.findings = [*inputs.findings, *survey.findings]
    return survey


def _chart(survey: Survey, inputs: SurveyInputs) -> None:
    for done, sheet in enumerate(survey.sheets):
        report_progress("Charting", done, len(survey.sheets))
        columns = [c.name for c in sheet.frame if c.name in inputs.bounds and c.dtype.is_numeric()]
        if not done and survey.outcomes and not survey.outcomes.binary:
            columns.append(survey.outcomes.target.name)
        # A side table without a time, such as a list of machines, has no order to chart.
        if sheet.time or not done:
            columns += survey.measurements(sheet)
        watched = chart_columns(sheet, list(dict.fromkeys(columns)))
        survey.charts += watched.charts
        survey.alerts += watched.alerts
        survey.findings += watched.findings
    survey.charts.sort(key=lambda one: (one.column not in inputs.bounds, -one.strength))
    survey.alerts.sort(key=lambda alert: (alert.column != inputs.target, -alert.strength))
