"""Runs every part of the survey on the inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from runout.data.formatting import number, percent
from runout.data.parallel import report_progress
from runout.pipeline.question import Evaluation
from runout.questions.describe.spec import DescribeSpec
from runout.read import Table
from runout.schema.hints import is_categorical
from runout.schema.related.attach import RelatedTables
from runout.schema.work_orders import OrderColumns
from runout.survey.capability import ColumnCapability, column_capability
from runout.survey.clusters import Clustering, find_clusters
from runout.survey.control import ColumnChart, ControlAlert, chart_columns
from runout.survey.drilldown import DrillDown, Suspect
from runout.survey.grades import ColumnGrade, grade_columns, grade_findings
from runout.survey.incidents import Incident, merge_alerts
from runout.survey.inputs import SurveyInputs
from runout.survey.links import EventLogCoverage, FileLink, event_logs, link_files, link_findings
from runout.survey.maintenance import MaintenanceTotals, maintenance_totals
from runout.survey.outcomes import UnitOutcomes, find_causes, gather_outcomes
from runout.survey.rates import Pareto, Trend, event_paretos, outcome_paretos, outcome_trend
from runout.survey.table import SurveyTable
from runout.survey.timing import is_event_log


@dataclass(frozen=True, kw_only=True)
class Survey(Evaluation):
    """Everything that was found."""

    files: Sequence[SurveyTable]  # the main one first
    grades: Mapping[str, Sequence[ColumnGrade]]  # by table
    links: Sequence[FileLink]
    logs: Sequence[EventLogCoverage]
    outcomes: UnitOutcomes | None
    drill: DrillDown | None
    trend: Trend | None
    paretos: list[Pareto]
    charts: list[ColumnChart]
    alerts: list[ControlAlert]  # the clear ones first, then the strongest
    incidents: list[Incident]
    fits: Sequence[ColumnCapability]
    clustering: Clustering | None
    maintenance: MaintenanceTotals | None  # if the main table is a maintenance log

    @property
    def columns(self) -> list[ColumnGrade]:
        return [grade for grades in self.grades.values() for grade in grades]


def run_survey(inputs: SurveyInputs, spec: DescribeSpec) -> Survey:
    """Grade, link, chart, and either drill down or cluster."""
    main, tables = inputs.tables[0], inputs.tables
    roles = {inputs.group or "": "group", inputs.target or "": "target"}
    grades = {table.name: grade_columns(table, roles) for table in tables}
    measured = {name: [g.name for g in own if g.is_measurement] for name, own in grades.items()}
    plan, logs = inputs.plan, event_logs(tables, main)
    links = [link_files(table, tables, plan.related.get(k)) for k, table in enumerate(tables) if k]
    fits = [
        column_capability(
            next(t for t in tables if name in t.frame.columns), name, *bounds, inputs.group
        )
        for name, bounds in inputs.bounds.items()
    ]
    findings, paretos = [*inputs.findings], []
    outcomes = drill = trend = clustering = maintenance = None
    if inputs.target:
        report_progress("Drilling down")
        joined = [
            Table(tables[k].name, tables[k].frame) if k in plan.related else None
            for k in plan.places
        ]
        outcomes = gather_outcomes(
            main,
            [table for place, table in enumerate(tables) if place and place not in plan.related],
            inputs.target,
            group=inputs.group,
            positive=spec.positive,
            kind=spec.target_kind,
            related=RelatedTables(list(plan.links), joined, is_training=True),
            trust=spec.trust,
        )
        paretos = outcome_paretos(outcomes)
        findings += outcomes.findings
        if not outcomes.target.is_undecided:
            drill, noted = find_causes(outcomes, spec.seed)
            trend = outcome_trend(outcomes, main.name)
            findings += noted
    else:
        if maintenance := maintenance_totals(main, OrderColumns(spec.id, spec.time)):
            # The costs of unlike jobs are no process to chart, and no clusters to find.
            measured[main.name] = [
                n for n in measured[main.name] if n not in maintenance.columns.names
            ]
        report_progress("Clustering")
        clustering = find_clusters(main, measured[main.name], spec.seed)
        for log in filter(is_event_log, tables):
            labels = [c.name for c in log.frame if c.name != log.time and is_categorical(c)]
            paretos += event_paretos(log, sorted(labels, key=log.id.__contains__))
    findings += link_findings(links, logs, main)
    for table in tables:
        findings += grade_findings(table, grades[table.name])
        if outcomes:  # whose leaks have findings of their own
            own = grades[table.name]
            grades[table.name] = [one.with_remark(outcomes.leaks.get(one.name)) for one in own]

    charts: list[ColumnChart] = []
    alerts = [*trend.alerts] if trend else []
    for done, table in enumerate(tables):
        report_progress("Charting", done, len(tables))
        columns = [c.name for c in table.frame if c.name in inputs.bounds and c.dtype.is_numeric()]
        if table is main and outcomes and not outcomes.binary:
            columns.append(outcomes.target.name)
        # A side table without a time, such as a list of machines, has no order to chart.
        if table.time or table is main:
            columns += measured[table.name]
        charted = chart_columns(table, list(dict.fromkeys(columns)))
        charts += charted.charts
        alerts += charted.alerts
        findings += charted.findings
    return Survey(
        drivers=[_driver(cause, outcomes) for cause in drill.causes] if drill and outcomes else [],
        findings=findings,
        files=tables,
        grades=grades,
        links=links,
        logs=logs,
        outcomes=outcomes,
        drill=drill,
        trend=trend,
        paretos=paretos,
        charts=sorted(charts, key=lambda one: (one.column not in inputs.bounds, -one.strength)),
        alerts=sorted(
            alerts, key=lambda one: (not one.clear, one.column != inputs.target, -one.strength)
        ),
        incidents=merge_alerts(alerts, inputs.target),
        fits=fits,
        clustering=clustering,
        maintenance=maintenance,
    )


def contrast(suspect: Suspect, outcomes: UnitOutcomes) -> str:
    """A suspect's units against the rest, in words."""
    if outcomes.binary:
        return f"{percent(suspect.inside)} bad against {percent(suspect.outside)} elsewhere"
    return f"median {number(suspect.inside, 4)} against {number(suspect.outside, 4)} elsewhere"


def _driver(cause: Suspect, outcomes: UnitOutcomes) -> dict[str, Any]:
    return {
        "source": " and ".join(column for column, _ in cause.where),
        "description": f"{cause.name}: {contrast(cause, outcomes)}",
        **vars(cause),
        "where": [{"column": column, "value": value} for column, value in cause.where],
    }
