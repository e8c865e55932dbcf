"""A study for each component that the failure log names."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from runout.data.content import Page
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
_FORECASTS = {
    "useful": "The life left can be forecast for",
    "weak": "The forecast is weak for",
    "no signal": "A forecast is no better than a simple rule for",
}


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
    return Segments(column, "failures", parts, findings, partial(_reword, survey.failures))


def _reword(failures: Mapping[str, int], page: Page, results: Mapping[str, "Result"]) -> Page:
    """The overview leads with what fails most, and says for which a forecast can be trusted."""
    worst = max(failures, key=failures.__getitem__)
    answer = (
        f"Of {counted(len(failures), 'component')} in the log, {worst} fails most: "
        f"{failures[worst]:,} of their {counted(sum(failures.values()), 'failure')}."
    )
    for verdict, words in _FORECASTS.items():
        if names := [name for name, one in results.items() if one.verdict == verdict]:
            answer += f" {words} {listed(names)}."
    actions = {name: one.tables["predictions"]["action"] for name, one in results.items()}
    counts = {name: int((own == REPLACE_NOW).sum()) for name, own in actions.items()}
    action = "No component with a forecast is due for replacement now."
    if due := [f"{name} in {counted(count, 'machine')}" for name, count in counts.items() if count]:
        action = f"Replace now: {', '.join(due)}. predictions.csv names them."
    if blind := [name for name, one in results.items() if one.verdict == "no signal"]:
        action = f"{action} " * (len(blind) < len(results))
        action += f"Do not act on the forecasts for {listed(blind)}."
    return replace(page, answer=answer, action=action)
