"""What the report's charts over time share."""

from collections.abc import Sequence

import numpy as np

from runout.data.content import Chart, Series, Values
from runout.questions.forecast._evaluation import ForecastResults
from runout.schema.steps.history import SeriesHistory


def times(results: ForecastResults, history: SeriesHistory, first: int, count: int) -> Values:
    """Consecutive slots of a series for the axis of a chart."""
    stamps = results.grid.stamps(first + np.arange(count), history.phase)
    if results.grid.is_dated:
        return stamps.dt.to_string("%FT%T%.f").to_list()
    return stamps.to_numpy()


def titled(title: str, history: SeriesHistory) -> str:
    return f"{title}: {history.name}" if history.key else title


def time_chart(
    results: ForecastResults, title: str, caption: str, lines: Sequence[Series], y_label: str = ""
) -> Chart:
    y_label = y_label or results.schema.target_words
    return Chart(title, caption, results.grid.name, y_label, lines, wide=True)
