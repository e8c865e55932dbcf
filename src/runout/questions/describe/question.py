"""``runout describe``: grades, links, control charts and causes. It learns no model."""

from typing import Any

from runout.data.content import Page
from runout.pipeline.question import Question
from runout.questions.describe._evaluation import Survey, run_survey
from runout.questions.describe._page import build_page
from runout.questions.describe.spec import DescribeSpec
from runout.report.sections.control import positions
from runout.survey.inputs import SurveyInputs, read_inputs
from runout.validation.cross_validation import OutOfFold

_MOST_ALERTS = 1_000  # in result.json, unless more are clear


class Describe(Question[DescribeSpec, SurveyInputs]):
    def prepare(self) -> SurveyInputs:
        spec = self.spec
        return read_inputs(
            spec.file, spec.roles, spec.read_options, spec.bounds, spec.trust, spec.limits_file
        )

    def evaluate(self, data: SurveyInputs, held_out: OutOfFold) -> Survey:
        return run_survey(data, self.spec)

    def summary(self, survey: Survey) -> dict[str, Any]:
        summary: dict[str, Any] = {
            "files": [
                {
                    "name": table.name,
                    "rows": len(table),
                    "id": table.id,
                    "time": table.time,
                    "columns": survey.grades[table.name],
                }
                for table in survey.files
            ],
            "links": survey.links,
            "event_logs": survey.logs,
            "pareto": survey.paretos,
            "alert_count": len(survey.alerts),
            "alerts": [one for k, one in enumerate(survey.alerts) if one.clear or k < _MOST_ALERTS],
            "incidents": survey.incidents,
            "capability": [
                {"column": fit.column, "low": fit.low, "high": fit.high, **vars(fit.capability)}
                | {"groups": [{"group": name, **vars(own)} for name, own in fit.groups.items()]}
                for fit in survey.fits
            ],
            "clusters": survey.clustering.clusters if survey.clustering else None,
        }
        if outcomes := survey.outcomes:
            summary["target"] = {
                "name": outcomes.target.name,
                "kind": outcomes.target.kind,
                "bad_classes": outcomes.target.bad,
                "units": len(outcomes.values),
                "bad_units": outcomes.bad,
                "mean": None if outcomes.target.is_undecided else float(outcomes.values.mean()),
                "lot": outcomes.lot.name if outcomes.lot else None,
            }
        if survey.drill:
            summary["drilldown"] = {
                "tried": survey.drill.tried,
                "causes": [cause.name for cause in survey.drill.causes],
                "cleared": [suspect.name for suspect in survey.drill.cleared],
            }
        if trend := survey.trend:
            summary["over_time"] = {
                "period": trend.period,
                "starts": positions(trend.starts),
                "units": trend.sizes.astype(int).tolist(),
                "values": trend.chart.values.tolist(),
            }
        return summary

    def report(self, survey: Survey) -> Page:
        return build_page(survey)


QUESTION = Describe
