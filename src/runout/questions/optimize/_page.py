"""The report: what to set, what that gains, and the evidence."""

from collections.abc import Callable
from dataclasses import astuple, replace

import numpy as np
import polars as pl

from runout.data.content import Block, Cell, KeyFigure, Page, ReportTable, Section
from runout.data.errors import listed
from runout.data.formatting import counted, number, percent
from runout.questions.optimize._charts import effect_blocks, profilers, window_chart
from runout.questions.optimize._choice import KEPT_GAIN
from runout.questions.optimize._evaluation import OptimizeEvaluation, Recommendation
from runout.questions.optimize._goals import OutcomeGoal
from runout.report.sections.common import findings_section, gain_note, ranking_chart, verdict_note
from runout.report.sections.skill import against_baselines, skill_blocks, with_interval

_NAMED_SETTINGS = 4
_HOPELESS = 0.05  # the chance of a good part


def design_page(sheet: pl.DataFrame) -> Page:
    caption = "A Latin hypercube: each factor's range is covered evenly. The order is random."
    return Page(
        title="A first design",
        answer=f"Start with the {counted(len(sheet), 'run')} of suggestions.csv.",
        action=(
            "Make them in this order and add their outcomes to the file. Then give it to runout "
            "optimize with --suggest, for the next runs."
        ),
        sections=[Section("Run sheet", [_table("Runs", caption, sheet)], "action")],
    )


def process_page(evaluation: OptimizeEvaluation, promise: float) -> Page:
    data, found, judgement = evaluation.data, evaluation.recommendation, evaluation.judgement
    assert judgement is not None
    names = " and ".join(goal.name for goal in data.goals)
    note = verdict_note(evaluation.splitter, judgement)
    if evaluation.by_effects:
        test = "Some effects stand" if found else "No effect stands"
        opening = f"{test} out from the noise. But on new runs ({evaluation.splitter.description})"
        note = gain_note(opening, judgement)
    suggestions = evaluation.tables.get("suggestions")
    next_runs = (
        ""
        if suggestions is None
        else f"Next, make the {counted(len(suggestions), 'run')} of suggestions.csv."
    )
    sections = [
        Section(
            "What to set", _setup_blocks(evaluation, found, promise) if found else [], "action"
        ),
        Section("Next runs", [] if suggestions is None else [_suggestions(suggestions)], "action"),
        Section("Effects", effect_blocks(data, evaluation.effects)),
        Section("What the factors do", _factor_blocks(evaluation, found) if found else [], "why"),
        Section("How well it predicts", _skill_blocks(evaluation)),
        findings_section(evaluation.findings),
    ]
    if found is None:
        answer = f"The data shows no effect of the factors on {names}, so no settings are advised."
        if held := [n for each in data.findings if each.kind == "confounder" for n in each.columns]:
            answer += (
                f" That is at equal {listed(held, 3)}. If the settings move it, their effect is "
                "hidden: see --ignore."
            )
        action = next_runs or "Keep today's settings. To learn more, ask for runs with --suggest."
        figures = []
    else:
        answer, action = _answer(evaluation, found), f"{_action(evaluation, found)} {next_runs}"
        figures = _figures(evaluation, found, promise)
    return Page(
        title=f"Settings for {', '.join(goal.words for goal in data.goals)}",
        answer=evaluation.too_few or answer,
        verdict_note=note,
        action=action.strip(),
        figures=figures,
        sections=sections,
    )


def _outcome_words(goal: OutcomeGoal, spread: float) -> Callable[[float], str]:
    """With the digits that show a hundredth of the outcome's spread."""
    decimals = 2 - int(np.floor(np.log10(spread * 3)))
    return percent if goal.labels else lambda value: number(round(value, decimals) + 0.0, 12)


def _gain_words(goal: OutcomeGoal) -> tuple[str, Callable[[float], str]]:
    if goal.is_specification:
        return f"points more parts with {goal.words}", lambda share: number(100 * share, 2)
    direction = {"max": "more", "min": "less", "value": "nearer to the goal in"}[goal.kind]
    return f"{direction} {goal.name}", number


def _usual(evaluation: OptimizeEvaluation) -> str:
    return "the mean of the runs" if evaluation.data.is_design else "today's settings"


def _answer(evaluation: OptimizeEvaluation, found: Recommendation) -> str:
    factors, gain = evaluation.data.factors, found.gains[found.lead]
    strongest = np.sort(np.argsort(-evaluation.importances, kind="stable")[:_NAMED_SETTINGS])
    settings = ", ".join(
        f"{factors[k].name} to {factors[k].words(found.best[k])}" for k in strongest
    )
    if rest := len(factors) - len(strongest):
        settings += f", and {rest} more as listed"
    what, word = _gain_words(evaluation.data.goals[found.lead])
    interval = f"90% sure: {word(gain.low)} to {word(gain.high)}"
    if found.chance is not None and found.chance.high < _HOPELESS:
        return f"No settings near the data meet the specification. The nearest are {settings}."
    if _is_better(found):
        expected = f"expect {word(gain.value)} {what} ({interval})"
        return f"Set {settings}. Against {_usual(evaluation)}, {expected}.{_but(evaluation, found)}"
    answer = f"No settings are shown to beat {_usual(evaluation)}."
    likeliest = f" The likeliest to do so: {settings}, with {word(gain.value)} {what} ({interval})."
    return answer + likeliest * (gain.value > 0)


def _is_better(found: Recommendation) -> bool:
    return any(gain.low > 0 for gain in found.gains)


def _but(evaluation: OptimizeEvaluation, found: Recommendation) -> str:
    """What the gain costs, and what it rests on."""
    data, text = evaluation.data, ""
    each = enumerate(zip(data.goals, found.gains, strict=True))
    if worse := [goal.name for k, (goal, gain) in each if gain.high < 0 and k != found.lead]:
        text += f" The price is a worse {listed(worse)}."
    if data.mediators:
        text += (
            f" This holds only if the settings move {listed(data.mediators, 3)}. If it is the "
            "other way round, the advice may be wrong: see --trust."
        )
    return text


def _action(evaluation: OptimizeEvaluation, found: Recommendation) -> str:
    runs = f"{counted(found.confirming_runs, 'run')} at these settings and as many at today's"
    confirm = f"Confirm it first: make {runs}, in random order."
    if not _is_better(found):
        return "Change nothing on this evidence. To learn more, make new runs: see --suggest."
    if evaluation.data.is_design:
        return confirm
    return f"Past data can mislead, unless its settings were chosen at random. {confirm}"


def _figures(
    evaluation: OptimizeEvaluation, found: Recommendation, promise: float
) -> list[KeyFigure]:
    figures, data = [], evaluation.data
    usual = "over all runs" if data.is_design else "today"
    for goal, y, today, own in zip(data.goals, data.y.T, found.today, found.expected, strict=True):
        word = _outcome_words(goal, y.std())
        note = f"{word(own.low)} to {word(own.high)}; {word(today)} {usual}"
        label = f"Parts with {goal.words}" if goal.labels else f"Expected {goal.name}"
        figures.append(KeyFigure(label, word(own.value), note))
    is_one_class = len(data.goals) == 1 and data.goals[0].labels
    if found.chance is not None and found.chance_today is not None and not is_one_class:
        value, low, high = map(_share, astuple(found.chance))
        note = f"{percent(found.chance_today)} {usual}"
        if value == high != low:  # an estimate that was cut off at 100% is no certainty
            value = f"{low} to 100%"
        else:
            note = f"{low} to {high}; {note}"
        figures.append(KeyFigure("Expected parts in specification", value, note))
    if found.window and found.window_chance is not None:
        note = f"{percent(promise)} was asked for" + ", and is not reached" * (
            found.window_chance < promise
        )
        figures.append(KeyFigure("Good parts in the window", _share(found.window_chance), note))
    return figures


def _share(chance: float) -> str:
    """No model of this kind knows the far tails."""
    return "over 99.9%" if chance > 0.999 else percent(round(chance, 3))


def _setup_blocks(
    evaluation: OptimizeEvaluation, found: Recommendation, promise: float
) -> list[Block]:
    data, rows = evaluation.data, list[list[Cell]]()
    today = data.settings[data.today]
    for k, factor in enumerate(data.factors):
        own = found.window.choices[k] if found.window else ()
        usual = (
            np.bincount(today[:, k].astype(int)).argmax()
            if factor.levels
            else np.median(today[:, k])
        )
        window = (", " if factor.levels else " to ").join(map(factor.words, own)) or "none"
        tried = (
            ", ".join(factor.levels) or f"{factor.words(factor.low)} to {factor.words(factor.high)}"
        )
        rows.append(
            [factor.name, factor.words(found.best[k]), window, factor.words(float(usual)), tried]
        )
    if found.window is None:
        caption = "In no window can the model promise that even half of the parts are good."
    elif share := found.held_out_share:
        caption = (
            f"Of the unseen parts made inside such a window, {with_interval(share, percent)} met "
            "every goal. Keep to the combinations in use: its corners may be untried."
        )
    elif found.window_chance is not None:
        caption = (
            f"Of parts made throughout the window, {_share(found.window_chance)} meet every "
            "specification, allowing for the model's own doubt. Its corners do less well."
        )
    elif evaluation.process.has_specification:
        caption = "No held-out part lay in the window, so nothing is promised for it."
    else:
        caption = (
            f"In the window, the model keeps about {percent(KEPT_GAIN)} of the gain or more. For "
            "a window with a probability, give limits as the goal."
        )
    if found.window and found.window_chance is not None and found.window_chance < promise:
        caption = f"No window reaches {percent(promise)}. {caption}"
    if not _is_better(found):
        caption = f"Only for a trial: these are not shown to beat {_usual(evaluation)}. {caption}"
    columns = ["factor", "set to", "window", "middle" if data.is_design else "today", "tried"]
    blocks: list[Block] = [ReportTable("Setup sheet", caption, columns, rows)]
    if (tradeoffs := evaluation.tables.get("tradeoffs")) is not None:
        caption = (
            "What the model predicts where all goals count, and where only one does. The figures "
            "at the top of the report are also corrected by the test, so they can differ."
        )
        tradeoffs = tradeoffs.with_columns(
            pl.col("^(.*_prediction|probability)$").round_sig_figs(4).round(6)
        )
        titles = {f"{goal.name}_prediction": f"predicted {goal.name}" for goal in data.goals}
        tradeoffs = tradeoffs.rename(titles, strict=False)
        blocks.append(_table("Trade-offs", caption, tradeoffs))
    return [*blocks, *window_chart(evaluation, found)]


def _suggestions(table: pl.DataFrame) -> ReportTable:
    caption = "They are promising or little known, and not yet advice. Make them in random order."
    return _table("Suggested runs", caption, table)


def _table(title: str, caption: str, table: pl.DataFrame) -> ReportTable:
    rows = [[number(c, 6) if isinstance(c, float) else c for c in row] for row in table.rows()]
    return ReportTable(title, caption, table.columns, rows)


def _factor_blocks(evaluation: OptimizeEvaluation, found: Recommendation) -> list[Block]:
    names, shares = zip(*((d["source"], 100 * d["share"]) for d in evaluation.drivers), strict=True)
    caption = "How much the outcomes change when this factor alone does, interactions included."
    chart = ranking_chart("Factors", caption, "% of the change", "share", names, shares)
    return [*profilers(evaluation, found), chart]


def _skill_blocks(evaluation: OptimizeEvaluation) -> list[Block]:
    data, rows, blocks = evaluation.data, evaluation.splitter.test_rows, list[Block]()
    if data.context:
        blocks.append(
            f"Adjusted for {listed((column.name for column in data.context), 10)}. The settings "
            "are those that do best over this context as it occurs."
        )
    for goal, own in zip(data.goals, evaluation.performances, strict=True):
        table = replace(against_baselines(own, None), title=f"Held-out {goal.name}")
        blocks += [table] if goal.labels else [table, *skill_blocks(own, rows + 1, "Row")[:2]]
    return blocks
