"""The terms of statistics that a report uses, explained at its end."""

import re
from collections.abc import Iterator

from runout.data.content import Block, ChartGallery, Page, ReportTable, Section
from runout.data.formatting import percent
from runout.report.sections.skill import rival_words, with_interval
from runout.validation.verdict import Judgement

_TERMS = {
    "AUC": "How often a bad unit gets a higher risk than a good one. 0.5 is a guess, 1 is perfect.",
    "Average precision": "The share of flags that are right, averaged over all thresholds.",
    "Baseline": "A simple rule without a model, which the model has to beat.",
    "Brier": "The squared gap between the stated chance and what happened. Lower is better.",
    "Deviance": "How far counts lie from their forecast, allowing for their size. Lower is better.",
    "EWMA": "A moving average in which the latest readings weigh most.",
    "F1": "Precision and recall in one figure, from 0 to 1.",
    "Fold": "A part of the data that is hidden from a model, and then used to test it.",
    "Held-out": "Hidden from the model while it learned, so a fair test.",
    "Interval": "A 95% interval is a range that holds the true value 95 times in 100.",
    "Kappa": "How often the model is right beyond luck. 0 is a guess, 1 is perfect.",
    "Log loss": "An error of stated chances that is largest when sure and wrong. Lower is better.",
    "Log-odds": "The scale on which the weights of reasons add up. +1 nearly triples a small risk.",
    "MAE": "The mean size of an error, in the unit of the outcome.",
    "MASE": "The mean error, divided by that of a simple rule. Under 1 is better than the rule.",
    "Precision": "The share of flagged units that are really bad.",
    "R squared": "The share of the variation that the model explains. 1 is perfect.",
    "Recall": "The share of bad units that are flagged.",
    "RMSE": "The typical error, in the unit of the outcome. Large errors count extra.",
    "SHAP": "A way to divide a prediction among the inputs, so that the parts add up.",
    "Sigma": "The standard deviation: the usual distance of a reading from the mean.",
}


def terms_section(page: Page, judgement: Judgement | None) -> Section:
    """The exact gain behind the verdict, and the meaning of each term that the page has."""
    blocks: list[Block] = []
    if judgement:
        blocks.append(
            f"The verdict rests on the gain: the share of the {judgement.loss} of "
            f"{rival_words(judgement)} that the model avoids. With its 95% interval, that is "
            f"{with_interval(judgement.gain, percent)}. Below zero, the model does worse."
        )
    shown = [*blocks, *(block for section in page.sections for block in section.blocks)]
    text = " ".join(words for block in shown for words in _words(block))
    rows = [row for row in _TERMS.items() if re.search(rf"(?i)\b{row[0]}s?\b", text)]
    blocks += [ReportTable("", "", ["Term", "Meaning"], rows)] * bool(rows)
    return Section("What the terms mean", blocks, "method")


def _words(block: Block) -> Iterator[str]:
    if isinstance(block, str):
        yield block
    elif isinstance(block, ChartGallery):
        yield from (words for chart in block.charts[:1] for words in _words(chart))
    else:
        yield from (value for value in vars(block).values() if isinstance(value, str))
    if isinstance(block, ReportTable):
        yield from (*block.columns, *(str(row[0]) for row in block.rows if row))
