"""A study for each component that the failure log names."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from runout.data.errors import listed
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.pipeline.spec import Segments
from runout.questions.life._scores import REPLACE_NOW
from runout.schema.lives.log_rule import LogSurvey, survey_logs

if TYPE_CHECKING:
    from runout.pipeline.result import Result
    from runout.questions.life.spec import LifeSpec

_MOST_COMPONENTS = 30


def survey_of(spec: "LifeSpec") -> LogSurvey:
    options = {"component": spec.component, "corrective": spec.corrective}
    return survey_logs(spec.failures, spec.maintenance, spec.read_options, spec.id, **options)


def component_studies(spec: "LifeSpec") -> Segments | None:
    """Unlike with ``--by``, each reads the whole log, which shows which machines were running."""
    if "=" in (spec.component or "") or spec.approach == "degradation":
        return None
    survey = survey_of(spec)
    column, every = survey.rule.failed_in, list(survey.failures.items())
    if not column or len(every) < 2 or (spec.by or column).casefold() != column.casefold():
        return None
    parts = {
        name: (count, spec.model_copy(update={"by": None, "component": f"{column}={name}"}))
        for name, count in sorted(every[:_MOST_COMPONENTS])
    }
    findings = [one for one in survey.findings if one.kind == "components"]
    if rare := [name for name, _ in every[_MOST_COMPONENTS:]]:
        message = f"Left out the components that fail least: {listed(rare)}."
        findings.append(Finding("rare_components", message))
    return Segments(column, "failures", parts, findings, _action)


def _action(results: Mapping[str, "Result"]) -> str:
    actions = {name: one.tables["predictions"]["action"] for name, one in results.items()}
    counts = {name: int((own == REPLACE_NOW).sum()) for name, own in actions.items()}
    due = [f"{name} in {counted(count, 'machine')}" for name, count in counts.items() if count]
    if not due:
        return "No component with a forecast is due for replacement now."
    return f"Replace now: {', '.join(due)}. predictions.csv names them."
