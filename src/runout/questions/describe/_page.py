"""The report of ``runout describe``: its first screen and the order of its sections."""

from collections import Counter

import numpy as np

from runout.data.content import Block, KeyFigure, Page, Section
from runout.data.errors import listed
from runout.data.formatting import counted, number, percent, verb
from runout.questions.describe import _page_data, _page_outcome, _page_process
from runout.questions.describe._evaluation import Survey, contrast
from runout.report.sections.common import findings_section, ranking_chart
from runout.survey.capability import CAPABLE
from runout.survey.outcomes import UnitOutcomes

_TOO_FEW, _ENOUGH = 20, 100  # bad units or failures, as a rule of thumb


def build_page(survey: Survey) -> Page:
    main, *others = survey.files
    more = f" and {counted(len(others), 'more file')}" if others else ""
    causes = "What the bad units share" if survey.outcomes and survey.outcomes.binary else "Causes"
    return Page(
        title=f"Description of {main.name}{more}",
        answer=_answer(survey),
        action=_action(survey),
        figures=_figures(survey),
        sections=[
            Section(causes, _page_outcome.causes(survey), "why"),
            Section(
                "What happened", [*_bad_actors(survey), *_page_outcome.history(survey)], "answer"
            ),
            Section("Incidents", _page_process.incidents(survey), "action"),
            Section("Incidents, continued", _page_process.incidents(survey, rest=True)),
            Section("Capability", _page_process.capability(survey)),
            Section("Files", _page_data.files(survey)),
            Section("Columns", _page_data.columns(survey)),
            Section("Control charts", _page_process.control(survey)),
            Section("Clusters", _page_data.clusters(survey)),
            findings_section(survey.findings),
        ],
    )


def _bad_actors(survey: Survey) -> list[Block]:
    if not (log := survey.maintenance):
        return []
    top, size = log.totals.head(12), log.size.capitalize()
    bars = top["machine"].to_list(), top["total"].to_numpy()
    return [ranking_chart(f"{size} by machine", "Over the whole log.", size, size, *bars)]


def _answer(survey: Survey) -> str:
    """What happened and where; without a target, what the data is and how sound."""
    if survey.outcomes and survey.outcomes.target.is_undecided:
        return _class_shares(survey.outcomes)
    if survey.outcomes:
        return f"{_what_happened(survey.outcomes)} {_where(survey, survey.outcomes)}"
    main, total = survey.files[0], len(survey.columns)
    usable = sum(grade.grade != "poor" for grade in survey.columns)
    owners = f" in {len(main.starts):,} series, one per {', '.join(main.id)}" * main.has_histories
    share = f"{usable:,} of {counted(total, 'column')} {verb(usable, 'are')}"
    share = "every column is" if usable == total else share
    sentences = [f"{counted(len(main), 'row')}{owners}; {share} usable."]
    if log := survey.maintenance:
        (name, most), whole = log.totals.row(0), log.totals["total"].sum()
        claim = "is the costliest machine" if log.size == "cost" else "stood still longest"
        sentences.append(
            f"It is a maintenance log. {name} {claim}, with {percent(most / whole)} of the total."
        )
    elif (examples := _examples(survey)) is not None:
        sentences.append(f"The data holds {counted(examples, 'failure')} to learn from.")
    elif survey.clustering and survey.clustering.clusters:
        sentences.append(f"The rows fall into {survey.clustering.count} clusters.")
    if survey.charts:
        sentences.append(_stability(survey))
    return " ".join(sentences)


def _class_shares(outcomes: UnitOutcomes) -> str:
    labels = outcomes.labels.alias("label")
    label, count = max(labels.value_counts().sort("label").iter_rows(), key=lambda row: row[1])
    return (
        f"{outcomes.target.name} has {len(outcomes.target.classes)} classes over "
        f"{counted(len(labels), outcomes.noun)}; the commonest is '{label}', with "
        f"{percent(count / len(labels))}."
    )


def _what_happened(outcomes: UnitOutcomes) -> str:
    units, target = counted(len(outcomes.values), outcomes.noun), outcomes.target
    if outcomes.bad is None:
        low, middle, high = (number(q, 4) for q in np.quantile(outcomes.values, [0.05, 0.5, 0.95]))
        return f"{target.name} has a median of {middle} over {units}, 90% from {low} to {high}."
    rate = percent(outcomes.values.mean())
    return f"{outcomes.bad:,} of {units} ({rate}) {verb(outcomes.bad, 'are')} bad."


def _where(survey: Survey, outcomes: UnitOutcomes) -> str:
    if outcomes.modes and not (survey.drill and survey.drill.causes):
        names = listed(dict.fromkeys(mode.name for mode in outcomes.modes), 3)
        return (
            f"Only bad {outcomes.noun}s are marked in {names}. Is that known before the outcome? "
            "If so, it is the suspect; if it records the failure, nothing else stood out."
        )
    if not survey.drill or not survey.drill.tried:
        return "No tool, chamber, operator or shift could be compared."
    if not survey.drill.causes:
        return "No tool, shift or other category stood out beyond chance."
    first, *more = survey.drill.causes
    also = f" {counted(len(more), 'more suspect')} did too." if more else ""
    return f"{first.name} stood out: {contrast(first, outcomes)}.{also}"


def _stability(survey: Survey) -> str:
    """Counted over every machine's alerts, and not only those of the charts that are drawn."""
    charted = {(chart.table.name, chart.column) for chart in survey.charts}
    unstable = charted & {(one.file, one.column) for one in survey.alerts if one.clear}
    restless = charted & {(one.file, one.column) for one in survey.alerts if one.routine}
    if unstable:
        verb = "goes" if len(unstable) == 1 else "go"
        words = (
            f"{len(unstable):,} of {counted(len(charted), 'measurement')} {verb} out of control, "
            f"in {counted(len(survey.incidents), 'incident')}."
        )
        more = len(restless - unstable)
        return words + f" Jumps or drifts are usual in {more:,} more." * bool(more)
    if restless:
        many = counted(len(restless), "measurement")
        return f"No incident stands out, but jumps or drifts are usual in {many}."
    partly = any(finding.kind == "not_charted" for finding in survey.findings)
    return f"No measurement is clearly out of control{' in the part charted' * partly}."


def _examples(survey: Survey) -> int | None:
    """How many bad units, or failures with readings, a model could learn from."""
    if survey.outcomes:
        return survey.outcomes.bad
    logs = [log for log in survey.logs if log.is_failures]
    counts = [log.events if log.covered is None else log.covered for log in logs]
    return sum(counts) if logs else None


def _action(survey: Survey) -> str:
    """The next steps, most pressing first."""
    steps = []
    if log := survey.maintenance:
        return (
            f"Start with {log.totals['machine'][0]}. For what fails, which machines are getting "
            "worse and the repairs to plan for, run runout repairs on this log."
        )
    if survey.outcomes and survey.outcomes.target.is_undecided:
        steps.append("Name the bad classes with --positive to see what those units share.")
    if survey.drill and survey.drill.causes:
        names = "; then ".join(cause.name for cause in survey.drill.causes[:2])
        steps.append(f"Look into {names}. Confirm with a trial before changing the process.")
    if unfit := [fit.column for fit in survey.fits if fit.index < CAPABLE]:
        steps.append(f"Centre or tighten {listed(unfit, 3)}: capability is under {CAPABLE}.")
    steps += [
        f"'{fit.column}' is capable in all, but not in {listed(fit.unfit_groups, 3)}."
        for fit in survey.fits
        if fit.index >= CAPABLE and fit.unfit_groups
    ][:2]
    if not steps and survey.incidents:
        alert = survey.incidents[0].lead
        owner = f" ({alert.scope})" if alert.scope else ""
        when = f"{'from' if alert.points > 1 else 'at'} {alert.start}"
        steps.append(f"Find out why '{alert.column}'{owner} ran {alert.side} {when}.")
    if poor := sum(grade.grade == "poor" for grade in survey.columns):
        steps.append(f"Repair or leave out {counted(poor, 'poor column')}.")
    examples = _examples(survey)
    if examples is not None and examples < _TOO_FEW:
        steps.append(f"Gather more failures before modelling: {examples} will not support a model.")
    elif survey.outcomes and survey.outcomes.noun == "unit":
        steps.append("To see whether the outcome can be predicted, try runout quality.")
    elif not survey.outcomes:
        steps.append("Name an outcome with --target to see what the bad units share.")
    return " ".join(steps)


def _figures(survey: Survey) -> list[KeyFigure]:
    main = survey.files[0]
    span = ""
    if main.is_dated and (stamps := main.frame[main.time or ""].drop_nulls()).len():
        days = stamps.dt.date()
        span = " to ".join(dict.fromkeys(map(str, (days.min(), days.max()))))
    grades = Counter(grade.grade for grade in survey.columns)
    shown = [
        KeyFigure("Rows", f"{len(main):,}", span),
        KeyFigure(
            "Good columns",
            f"{grades['good']:,} of {grades.total():,}",
            f"{grades['fair']:,} fair, {grades['poor']:,} poor",
        ),
    ]
    if (examples := _examples(survey)) is not None:
        label = f"Bad {survey.outcomes.noun}s" if survey.outcomes else "Failures to learn from"
        shown.append(KeyFigure(label, f"{examples:,}", _sufficiency(survey, examples)))
    if survey.charts or survey.alerts:
        note = "upsets too large for chance"
        shown.append(KeyFigure("Incidents", f"{len(survey.incidents):,}", note))
    if fits := [fit for fit in survey.fits if np.isfinite(fit.capability.cpk)]:
        worst = min(fits, key=lambda fit: fit.capability.cpk)
        note = worst.column + f"; Ppk is only {worst.capability.ppk:.2f}" * worst.wanders
        label = "Lowest Cpk" if len(fits) > 1 else "Cpk"
        shown.append(KeyFigure(label, f"{worst.capability.cpk:.2f}", note))
    return shown


def _sufficiency(survey: Survey, examples: int) -> str:
    prefix = ""
    if survey.outcomes and survey.outcomes.noun == "row":
        # Neighbouring bad readings of one machine are one event, and teach as one.
        examples = survey.outcomes.bad_runs
        prefix = f"in {counted(examples, 'run')}: "
    if examples < _TOO_FEW:
        return prefix + "too few for a model"
    return prefix + ("enough for a simple model" if examples < _ENOUGH else "enough to try a model")
