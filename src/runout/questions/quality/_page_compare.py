"""The report's comparisons: of members, of ways to favour rare classes, and of shorter traces."""

from typing import Any

from runout.data.content import Block, Cell, Chart, ReportTable, Series
from runout.data.formatting import number
from runout.questions.quality._evaluation import QualityEvaluation
from runout.report.sections.common import estimate_series
from runout.report.sections.skill import headline_metrics, metric_name, with_interval
from runout.validation.resampling import Estimate

_GAIN = "Gain is the share of the best baseline's log loss or squared error that is removed."


def _table(title: str, caption: str, rows: list[dict[str, Any]]) -> ReportTable:
    cells: list[list[Cell]] = [
        [with_interval(cell) if isinstance(cell, Estimate) else cell for cell in row.values()]
        for row in rows
    ]
    return ReportTable(title, f"{caption} {_GAIN}", [metric_name(name) for name in rows[0]], cells)


def comparison_blocks(evaluation: QualityEvaluation) -> list[Block]:
    blocks: list[Block] = []
    if rows := evaluation.comparisons.get("leaderboard"):
        caption = (
            "Each model on the same folds, with 95% intervals and the processor seconds of one fit."
        )
        blocks.append(_table("Leaderboard", caption, rows))
    if rows := evaluation.comparisons.get("imbalance"):
        caption = (
            "Lighter models on the same folds, their probabilities corrected to the true rate. The "
            "saved model uses none of these; name one that helps with --imbalance."
        )
        blocks.append(_table("Favouring the rare class", caption, rows))
    return blocks


def kind_blocks(evaluation: QualityEvaluation) -> list[Block]:
    rows = evaluation.comparisons.get("kinds")
    if not rows:
        return []
    names = [*(f"{row['inputs']} alone" for row in rows[:-1]), "all together"]
    bars = estimate_series("Gain", names, [row["gain"] for row in rows], "hbars", 100)
    caption = "Quick models on the same folds, so they compare with each other only."
    adds = (
        "The figures are those of each kind alone. Adds is the share of the loss that it removes "
        "from a model of all the others; a kind that adds nothing need not be collected."
    )
    return [
        Chart("Alone and together", caption, "Gain over the baseline (%)", "", [bars], wide=True),
        _table("What each kind adds", adds, rows),
    ]


def early_blocks(evaluation: QualityEvaluation) -> list[Block]:
    rows = evaluation.comparisons.get("how_early")
    if not rows:
        return []
    traces, name = (
        evaluation.data.units.traces[0],
        headline_metrics(evaluation.validation.performance)[0],
    )
    seen = [row["up_to"] for row in rows]
    axis = f"Seen from the start ({traces.unit or traces.axis})"
    line = estimate_series(metric_name(name), seen, [row[name] for row in rows], "line")
    caption = "Where the line levels off, the rest of the trace adds little."
    blocks: list[Block] = [
        "A quick model was given only the first part of each trace, so its figures compare with "
        "each other and not with those above. To train the full model for such a point, add for "
        f"example --up-to {number(seen[1]).replace(',', '')}.",
        Chart("Accuracy by how much is seen", caption, axis, metric_name(name), [line]),
    ]
    if "saving_per_unit" in rows[0]:
        savings = Series("Saving", seen, [row["saving_per_unit"] for row in rows], tone="model")
        caption = "Against the cheapest policy that treats all units alike."
        blocks.append(
            Chart("Saving by how much is seen", caption, axis, "Saving per unit", [savings])
        )
    return blocks
