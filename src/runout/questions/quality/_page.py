"""The quality report: its first screen, the work list, and the order of its sections."""

import polars as pl

from runout.data.content import Block, Page, ReportTable, Section
from runout.data.formatting import counted, duration, number, percent
from runout.pipeline.status import CHECK_DATA, STATUS
from runout.pipeline.tables import NEW
from runout.questions.quality._evaluation import QualityEvaluation
from runout.questions.quality._page_category import category_blocks, category_words
from runout.questions.quality._page_compare import comparison_blocks, early_blocks, kind_blocks
from runout.questions.quality._page_deeper import deeper_blocks
from runout.questions.quality._page_inputs import input_blocks
from runout.questions.quality._page_units import lookup_blocks
from runout.questions.quality._page_why import coefficient_blocks, tree_blocks, why_blocks
from runout.report.sections.common import findings_section, table_rows, verdict_note
from runout.report.sections.decision import action_words, decision_blocks
from runout.report.sections.skill import (
    blend_words,
    claim,
    key_figures,
    placed,
    reason_words,
    skill_blocks,
)
from runout.schema.status import OK
from runout.schema.target import NAME_THE_BAD
from runout.validation.verdict import USEFUL_GAIN

_WORK_LIST_ROWS = 15


def build_page(evaluation: QualityEvaluation) -> Page:
    validation = evaluation.validation
    performance, judgement = validation.performance, validation.performance.judgement
    skill = skill_blocks(
        performance, *placed(validation.rows, validation.splitter.time), validation.with_outliers
    )
    costs = decision_blocks(performance, evaluation.decision)
    spectrum = evaluation.spectrum
    sections = [
        Section("What to do", _work_list(evaluation) if evaluation.has_signal else [], "action"),
        Section("Look up a unit", lookup_blocks(evaluation), "action"),
        Section("What it costs", costs if evaluation.has_signal else []),
        Section("Against the baselines", [*skill, *comparison_blocks(evaluation)]),
        Section("Why", why_blocks(evaluation), "why"),
        Section("Simple rules", tree_blocks(evaluation)),
        Section("The spectrum", spectrum.blocks(evaluation.sides) if spectrum else []),
        Section("Within each category", category_blocks(evaluation)),
        Section("Each kind of input", [*kind_blocks(evaluation), *input_blocks(evaluation)]),
        Section("How early", early_blocks(evaluation)),
        Section("Why, in depth", [*deeper_blocks(evaluation), *coefficient_blocks(evaluation)]),
        findings_section(evaluation.findings),
        Section("How it was validated", _validation_blocks(evaluation), "method"),
    ]
    return Page(
        title=f"Quality: {evaluation.target.name}",
        answer=_answer(evaluation) + category_words(evaluation) * evaluation.has_signal,
        verdict_note=verdict_note(validation.splitter, judgement),
        action=_action(evaluation),
        figures=key_figures(performance, "Units tested"),
        sections=sections,
    )


def _answer(evaluation: QualityEvaluation) -> str:
    name, performance = evaluation.target.name, evaluation.validation.performance
    if evaluation.has_signal:
        cause = "".join(
            f" The strongest driver is {d.description}." for d in evaluation.ranking[:1]
        )
        return f"The model {claim(performance)}.{cause}"
    if evaluation.too_few:
        return evaluation.too_few
    if performance.judgement.loss == "cost":
        return f"At these costs, predicting {name} from these inputs shows no sure saving."
    return f"These inputs do not predict {name} better than a guess."


def _action(evaluation: QualityEvaluation) -> str:
    if not evaluation.has_signal:
        return (
            "Do not act on this model. Keep the present practice, and gather other inputs or "
            "more outcomes."
        )
    if evaluation.target.target.is_undecided:
        return f"Use each predicted class with its probability. {NAME_THE_BAD}"
    if evaluation.decision is None:
        return (
            "Use each prediction with its 90% range. To get a decision per unit, say which "
            "values are bad with --bad-below or --bad-above."
        )
    words = action_words(evaluation.validation.performance, evaluation.decision)
    new = evaluation.tables["predictions"].filter(pl.col("fold") == NEW)["action"]
    if len(new):
        pulled = (~new.is_in(["pass", CHECK_DATA])).sum()
        words += f" Pull {pulled:,} of the {counted(len(new), 'new unit')} now."
    if unjudged := int((new == CHECK_DATA).sum()):
        words += f" Hold {unjudged:,} more, and check their data."
    return words


def _work_list(evaluation: QualityEvaluation) -> list[Block]:
    """The new units that need attention; without any, the riskiest of those held out."""
    table = evaluation.tables["predictions"]
    ids = [name for name in evaluation.data.units.roles.id if name in table.columns]
    if not ids:
        ids = ["row" if "row" not in table.columns else "row number"]
        table = table.with_row_index(ids[0], offset=1)
    new = table.filter(pl.col("fold") == NEW)
    if evaluation.decision is None:
        shown, title = new, "Predictions for the new units"
    else:
        held = table.drop_nulls("probability")
        shown = (new if len(new) else held).filter(pl.col("action") != "pass")
        shown = shown.sort("probability", descending=True, maintain_order=True)
        title = "Units to pull now" if len(new) else "The riskiest past units"
    if shown.is_empty():
        return []
    wanted = {"prediction": "Prediction"} if evaluation.target.classes != 2 else {}
    wanted |= {"lower": "From", "upper": "To", "probability": "Risk", "action": "Action"}
    wanted |= {"reason_1": "Main reason", "reason_2": "Second reason"}
    wanted |= {STATUS: "Status"} if (shown[STATUS] != OK).any() else {}
    titles = {name: name for name in ids} | wanted
    columns, rows = table_rows(shown.head(_WORK_LIST_ROWS), titles, {"probability": percent})
    caption = reason_words(evaluation.target)
    if len(shown) > len(rows):
        caption += (
            f" These are the first {len(rows)} of {len(shown):,}; predictions.csv has them all."
        )
    tested = evaluation.validation.performance.predictions.flagged
    if evaluation.decision and new.is_empty() and (count := int(tested.sum())) != len(shown):
        caption += f" The test flagged {count:,}, with thresholds chosen on other units."
    return [ReportTable(title, caption, columns, rows)]


def _validation_blocks(evaluation: QualityEvaluation) -> list[Block]:
    validation, saved = evaluation.validation, evaluation.validation.held_out.saved
    delay = validation.data.dependence.delay
    time = validation.data.units.time
    age = duration(delay) if time is not None and time.dtype.is_temporal() else number(delay)
    waiting = f" Each model knew only outcomes at least {age} old." if delay else ""
    blend = blend_words(validation.learner.members, saved.calibration.blend.weights)
    return [
        f"The metrics come from {counted(len(validation.rows), 'unit')} held out "
        f"{validation.splitter.description}. Features, models, blend weights, calibration and "
        f"thresholds were all learned without the units they are judged on.{waiting}",
        f"The saved model learned {counted(len(saved.features.kept), 'feature')} from "
        f"{counted(len(validation.splitter.final.train), 'unit')}. {blend}",
        "The verdict compares the model with the best trivial baseline. It is no signal if the 95% "
        f"interval of the gain reaches zero, useful if even its low end is {percent(USEFUL_GAIN)} "
        "or more, and weak in between. Intervals resample whole groups or stretches of time where "
        "there are any.",
    ]
