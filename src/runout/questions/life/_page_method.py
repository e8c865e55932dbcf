"""The part of the report that shows how each approach to readings reached its answer."""

import numpy as np

from runout.data.content import Block, Chart, Mark, ReportTable, Series
from runout.data.examples import sample_rows
from runout.data.formatting import counted, number, percent
from runout.questions.life._evaluation import LifeEvaluation
from runout.report.sections.common import ranking_chart
from runout.series.trends import weighted_lines
from runout.survival import LifeHistories

_MOST_PATHS = 24
_POINTS_PER_PATH = 120
_MOST_SOURCES = 12
_MEASURES = ("monotonicity", "trendability", "prognosability", "overall")
_LAWS = {
    "learned": "The rate of wear goes as a power of the level, learned here: 0 is a straight "
    "line, 1 is exponential.",
    "linear": "The indicator moves along a straight line.",
    "exponential": "The indicator's rate is in proportion to its level.",
    "power": "Wear goes as a power of the age.",
    "paris": "By Paris' law, a crack grows as its length to half the exponent.",
    "tool-wear": "A tool wears fast while it runs in, steadily, and fast again when it runs out.",
    "battery-fade": "Capacity fades as a power of the age; one half points to a passive layer.",
}


def _paths(lives: LifeHistories, values: np.ndarray) -> tuple[np.ndarray, list[Series]]:
    shown, series = sample_rows(np.arange(len(lives)), _MOST_PATHS), []
    for life in shown:
        rows = lives.spaced(life, _POINTS_PER_PATH)
        line = (lives.age[rows], values[rows])
        if lives.failed[life]:
            series.append(Series("Failed", *line, "line", "baseline"))
        else:
            series.append(Series("Not failed", *line, "line", "model"))
    return shown, series


def history_blocks(evaluation: LifeEvaluation, wear: np.ndarray, onsets: np.ndarray) -> list[Block]:
    lives, summary, unit = evaluation.data.lives, evaluation.summary, evaluation.unit
    span = float(np.median(lives.end)) / 25 or 1.0
    smooth = weighted_lines(lives.age, wear[:, None], lives.offsets, span)[2][:, 0]
    shown, series = _paths(lives, smooth)
    began = shown[~np.isnan(onsets[shown])]
    levels = [np.interp(onsets[k], lives.age[lives.rows(k)], smooth[lives.rows(k)]) for k in began]
    series.append(Series("Wear began", onsets[began], levels, "points", "bad"))
    drivers = evaluation.drivers[:_MOST_SOURCES]
    is_capped = bool(evaluation.backtest and evaluation.backtest.cap)
    blocks: list[Block] = [
        Chart(
            "Health indicator",
            f"{evaluation.data.schema.indicator or 'The sensors fused into one number'}, smoothed "
            "and scaled from 0 when new to 1 at failure.",
            f"Age ({unit})",
            "Wear",
            series,
            [Mark("y", 1, label="typical failure")],
        ),
        ranking_chart(
            "What moves the forecasts",
            "How far each source moves a prediction, on average.",
            f"Mean effect ({unit})",
            "Effect",
            [driver["source"] for driver in drivers],
            [driver["importance"] for driver in drivers],
        ),
        ReportTable(
            "Which readings follow wear",
            "From 0 to 1: whether it keeps moving one way, takes the same shape in every life, "
            "and ends every life at the same value.",
            ["Source", *(name.capitalize() for name in _MEASURES)],
            [
                [row["source"], *(f"{row[name]:.2f}" for name in _MEASURES)]
                for row in summary["indicators"][:_MOST_SOURCES]
            ],
        ),
        ReportTable(
            "The models",
            _generation_words(summary["generation"]),
            ["Model", "Held-out RMSE" + ", capped" * is_capped, "Weight"],
            [
                [row["name"], number(row["rmse"]), percent(round(row["weight"], 3))]
                for row in summary["members"]
            ],
        ),
    ]
    if evaluation.data.schema.conditions:
        blocks.append(
            f"The settings show {counted(summary['regimes'], 'operating regime')}. Each reading "
            "is compared with what is usual at its own settings."
        )
    return blocks


def _generation_words(generation: dict[str, bool]) -> str:
    words = "Each is weighed by its error on units that it never saw."
    if not generation["tried"]:
        return words
    outcome = (
        "lowered that error and are used" if generation["used"] else "did not help and are not used"
    )
    return f"{words} Histories generated from the training units' wear {outcome}."


def degradation_blocks(evaluation: LifeEvaluation) -> list[Block]:
    lives, summary = evaluation.data.lives, evaluation.summary
    caption = _LAWS.get(summary["law"], f"The law is your own, {summary['law']}.")
    if "reference_kelvin" in summary:
        caption += (
            " Heat speeds it up by Arrhenius' law, with the activation energy in eV; the life is "
            f"that at {number(summary['reference_kelvin'] - 273.15)} degrees Celsius."
        )
    if evaluation.data.schema.covariates:
        caption += (
            " A log life factor of 0.7 doubles the life and one of -0.7 halves it: per unit of a "
            "number, or against the commonest label."
        )
    rows = [
        [name, number(own["value"]), number(own["deviation"], 2)]
        for name, own in summary["parameters"].items()
    ]
    return [
        Chart(
            f"The way to failure: {summary['indicator']}",
            "A line for each unit. Its forecast starts from the fleet's rate and follows its own.",
            f"Age ({evaluation.unit})",
            summary["indicator"],
            _paths(lives, lives.values[:, 0])[1],
            [Mark("y", summary["fails_at"], label="fails")],
            wide=True,
        ),
        ReportTable("The law", caption, ["Parameter", "Value", "Deviation"], rows),
    ]
