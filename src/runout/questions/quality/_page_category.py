"""What the model adds to the one category that gives most of its gain, and the drivers within."""

from runout.data.content import Block
from runout.data.formatting import number, percent
from runout.questions.quality._evaluation import QualityEvaluation
from runout.report.sections.common import ranking_chart
from runout.report.sections.skill import with_interval

_DRIVERS_LISTED = 12


def category_words(evaluation: QualityEvaluation) -> str:
    """For the answer; nothing where no category leads."""
    if (category := evaluation.validation.category) is None:
        return ""
    name, added = category.name, category.added
    if evaluation.target.classes:
        alone = f"The rate per {name} alone removes {percent(category.gain)} of the log loss"
    else:
        alone = f"The mean per {name} alone gets {number(category.metrics['rmse'])}"
    gain = with_interval(added.gain, percent)
    if added.verdict == "no signal":
        return f" {alone}, and the model adds nothing sure to that: {gain} of what is left."
    within = "".join(
        f" Within each {name}, the strongest driver is {driver.description}."
        for driver in evaluation.within_category[:1]
    )
    return f" {alone}, and the model removes {gain} of the {added.loss} that is left.{within}"


def category_blocks(evaluation: QualityEvaluation) -> list[Block]:
    category, listed = evaluation.validation.category, evaluation.within_category[:_DRIVERS_LISTED]
    if category is None or not listed:
        return []
    caption = (
        f"How far each input moves a prediction among units of the same {category.name}. Inputs "
        f"that only differ from one {category.name} to another drop out."
    )
    if category.added.verdict == "no signal":
        caption += " Together they add nothing sure, so take them as leads to test."
    chart = ranking_chart(
        f"Drivers within each {category.name}",
        caption,
        f"Mean contribution ({evaluation.contribution_unit})",
        "Importance",
        [driver.description for driver in listed],
        [driver.importance for driver in listed],
        wide=True,
    )
    return [chart]
