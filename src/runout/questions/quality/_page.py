"""The quality report: its first screen, the work list, and the order of its sections."""

import polars as pl

from runout.data.content import Block, Page, ReportTable, Section
from runout.data.formatting import counted, duration, percent
from runout.questions.quality._evidence import Evidence
from runout.questions.quality._page_compare import comparison_blocks, early_blocks, kind_blocks
from runout.questions.quality._page_deeper import deeper_blocks
from runout.questions.quality._page_inputs import input_blocks
from runout.questions.quality._page_rules import coefficient_blocks, tree_blocks
from runout.questions.quality._page_why import why_blocks
from runout.report.sections.decision import action_words, decision_blocks
from runout.report.sections.skill import (
    blend_words,
    claim,
    gain_words,
    key_figures,
    placed,
    skill_blocks,
)
from runout.validation.verdict import USEFUL_GAIN

_WORK_LIST_ROWS = 15
_CHOSEN = "That is the saved model's; each fold chose its own without the units counted here."


def build_page(evidence: Evidence, command: str) -> Page:
    trial, deciding = evidence.trial, evidence.deciding
    record, judgement = trial.record, deciding.record.judgement
    skill = skill_blocks(record, *placed(trial.rows, trial.scheme.time), trial.record_with_absurd)
    sections = [
        Section(
            "What to do",
            [*_work_list(evidence), *decision_blocks(record, evidence.decision, _CHOSEN)],
        ),
        Section("Against the baselines", [*skill, *comparison_blocks(evidence)]),
        Section("Why", [*why_blocks(evidence), *tree_blocks(evidence)]),
        Section("Each kind of input", [*kind_blocks(evidence), *input_blocks(evidence)]),
        Section("How early", early_blocks(evidence)),
        Section("Why, in depth", [*deeper_blocks(evidence), *coefficient_blocks(evidence)]),
        Section("Found in the data", evidence.findings or ["Nothing was left out or repaired."]),
        Section("How it was validated", _validation_blocks(evidence)),
    ]
    return Page(
        title=f"Quality: {evidence.aim.target.name}",
        answer=_answer(evidence),
        verdict=judgement.verdict,
        verdict_note=f"Validated {deciding.scheme.words}, it {gain_words(judgement)}.",
        action=_action(evidence),
        figures=key_figures(
            record,
            f"Units held out {trial.scheme.words}" if deciding is not trial else "Held-out units",
        ),
        sections=[section for section in sections if section.blocks],
        command=command,
    )


def _answer(evidence: Evidence) -> str:
    name, deciding = evidence.aim.target.name, evidence.deciding
    if evidence.has_signal:
        cause = (
            f" The strongest driver is {evidence.drivers[0].description}."
            if evidence.drivers
            else ""
        )
        # The first screen must not promise more than the split behind the verdict showed.
        opening = "The" if deciding is evidence.trial else "Under the stricter split, the"
        return f"{opening} model {claim(deciding.record)}.{cause}"
    if deciding.record.judgement.loss == "cost":
        return f"At these costs, predicting {name} from these inputs shows no sure saving."
    return f"These inputs do not predict {name} better than a guess."


def _action(evidence: Evidence) -> str:
    if not evidence.has_signal:
        return (
            "Do not act on this model. Keep the present practice, and gather other inputs or "
            "more outcomes."
        )
    if evidence.decision is None:
        return (
            "Use each prediction with its 90% interval. To get a decision per unit, say which "
            "values are bad with --bad-below or --bad-above."
        )
    words = action_words(evidence.trial.record, evidence.decision)
    new = evidence.predictions.filter(pl.col("fold") == "new")["action"]
    if len(new):
        words += f" Pull {(new != 'pass').sum():,} of the {counted(len(new), 'new unit')} now."
    return words


def _work_list(evidence: Evidence) -> list[Block]:
    """The new units that need attention; without any, the riskiest of those held out."""
    if not evidence.has_signal:
        return []
    table = evidence.predictions
    ids = [name for name in evidence.trial.case.units.roles.id if name in table.columns]
    if not ids:
        ids = ["row" if "row" not in table.columns else "row number"]
        table = table.with_row_index(ids[0], offset=1)
    new = table.filter(pl.col("fold") == "new")
    if evidence.decision is None:
        shown, title = new, "Predictions for the new units"
    else:
        shown = (new if len(new) else table).filter(pl.col("action") != "pass")
        shown = shown.sort("probability", descending=True, maintain_order=True)
        title = "Units to pull now" if len(new) else "The riskiest held-out units"
    if shown.is_empty():
        return []
    wanted = {"prediction": "Prediction"} if evidence.aim.classes != 2 else {}
    wanted |= {"lower": "From", "upper": "To", "probability": "Risk", "action": "Action"}
    wanted |= {"reason_1": "Main reason", "reason_2": "Second reason"}
    wanted = {name: name for name in ids} | {k: v for k, v in wanted.items() if k in shown.columns}
    rows = [
        [percent(cell) if name == "probability" else cell for name, cell in row.items()]
        for row in shown.head(_WORK_LIST_ROWS).select(*wanted).iter_rows(named=True)
    ]
    caption = f"The figures in brackets are in {evidence.aim.reason_unit}."
    if len(shown) > len(rows):
        caption += (
            f" These are the first {len(rows)} of {len(shown):,}; predictions.csv has them all."
        )
    return [ReportTable(title, caption, list(wanted.values()), rows)]


def _validation_blocks(evidence: Evidence) -> list[Block]:
    trial, saved = evidence.trial, evidence.trial.predictors[-1]
    delay = trial.case.delay
    waiting = f" Each model knew only outcomes at least {duration(delay)} old." if delay else ""
    blend = blend_words(trial.recipe.members, saved.tuning.blend.weights)
    return [
        f"The metrics come from {counted(len(trial.rows), 'unit')} held out {trial.scheme.words}. "
        "Features, models, blend weights, calibration and thresholds were all learned without the "
        f"units they are judged on.{waiting}",
        f"The saved model learned {counted(len(saved.features.kept), 'feature')} from "
        f"{counted(len(trial.scheme.plan.final.train), 'unit')}. {blend}",
        "The verdict compares the model with the best trivial baseline. It is no signal if the 95% "
        f"interval of the gain reaches zero, useful if even its low end is {percent(USEFUL_GAIN)} "
        "or more, and weak in between. Intervals resample whole groups or stretches of time where "
        "there are any.",
    ]
