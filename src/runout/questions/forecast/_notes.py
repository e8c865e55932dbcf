"""What is noted of each series' model and forecast, and how it is worded."""

from collections.abc import Iterator

import numpy as np

from runout.schema.steps.history import SeriesHistory
from runout.series.forecaster import ArimaForecaster
from runout.validation.origins import FEWEST_READINGS

_LATEST = 30  # one-step errors that show whether the model still fits
_FAR_INPUT = 6.0  # standard deviations

# As `SeriesNotes` fills them in.
MODEL_MESSAGES = {
    "outliers": (
        "Set aside {n} outlier{s}{where} that jumped far from their course. Forecasts are judged "
        "on them all the same, and those that recur count in the chance of crossing a limit."
    ),
    "latest_outlier": (
        "The latest reading{where} is far from what was expected, and was set aside as an "
        "outlier. If it is the start of a change, the forecast misses it: score again after the "
        "next readings."
    ),
    "short_history": "There are too few readings{where} for a dependable forecast.",
    "constant_series": "The readings never change{where}, so the interval has no width.",
    "inputs_unused": "There are too few readings{where} to learn what the known inputs do.",
    "order_unused": "There are too few readings{where} for --order, so smaller orders were chosen.",
    "season_unused": "The --season was not found{where}: it must show, and repeat at least twice.",
    "ends_early": "The readings end long before the others{where}, and so does the forecast.",
    "new_series": (
        "The model has not met {names}. Each was fitted now, from its own readings and without "
        "a backtest."
    ),
    "refitted": (
        "The readings{where} do what their model ruled out: they had no noise, stayed above 0, "
        "or grew smoothly. They were fitted anew, without a backtest."
    ),
    "poor_fit": (
        "The latest readings{where} are much further from their one-step forecasts than in "
        "fitting. The process may have changed: run forecast again."
    ),
    "inputs_out_of_range": (
        "A known input goes well beyond its fitted range over the horizon{where}. Its effect is "
        "extrapolated along a straight line."
    ),
    "residual_autocorrelation": (
        "One-step errors are autocorrelated{where} (Ljung-Box): some pattern is not modelled."
    ),
    "accelerating": "The readings move ever faster{where}, and the forecast carries that on.",
    "changing_variance": (
        "The size of the errors changes over time{where}, so intervals follow their recent size."
    ),
}


def cautions(
    forecaster: ArimaForecaster, history: SeriesHistory, clean: SeriesHistory
) -> Iterator[str]:
    """The kinds of finding that bear on the forecast of one series."""
    if np.isnan(forecaster.arima.on_scale(clean.y[-1:])[0]):
        yield "latest_outlier"
    if history.readings < max(FEWEST_READINGS, forecaster.arima.shape.used_up + 1):
        yield "short_history"
    squares = forecaster.squared_errors(history)[-_LATEST:]
    squares = squares[~np.isnan(squares)]
    if len(squares) >= 8 and np.median(squares) > 4 and not forecaster.follows_size:
        yield "poor_fit"
    width = history.known.shape[1]
    centres, scales = (np.array(each[:width]) for each in (forecaster.centres, forecaster.scales))
    reach = _FAR_INPUT * scales + 1e-9 * abs(centres)
    is_far = np.abs(history.known[len(history.y) :] - centres) > reach
    is_flag = np.isin(history.known, (0, 1)).all(axis=0) & (scales > 0)  # rare ones lie far out
    if (is_far & ~is_flag).any():
        yield "inputs_out_of_range"
