"""The series of a study, and the options that depend on them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.questions.forecast._networks import WindowLayout
from runout.questions.forecast.spec import ForecastSpec
from runout.schema.steps.history import SeriesHistory
from runout.schema.steps.reader import SeriesData, SeriesOptions, read_series
from runout.series.crossing import CrossingLimit
from runout.series.forecaster_fitting import ForecastOptions

_WINDOWS = (48, 128)


@dataclass(frozen=True)
class ForecastData(SeriesData):
    options: ForecastOptions
    layout: WindowLayout
    limit: CrossingLimit | None


def forecast_data(spec: ForecastSpec) -> ForecastData:
    wanted = SeriesOptions(
        spec.horizon or "",
        spec.target,
        spec.known,
        spec.every,
        bool(spec.cells),
        spec.keep_outliers,
    )
    data = read_series(spec.series, spec.future, spec.roles, spec.read_options, wanted)
    limit = _limit(spec, data.histories)
    if limit and len(spec.limit) == 1 and not spec.side:
        message = f"Took the limit as crossed by going {limit.words}. --side says otherwise."
        data.findings.append(Finding("inferred_role", message, data.schema.targets))
    options, layout = _fit_options(spec, data), _layout(spec, data)
    return ForecastData(**vars(data), options=options, layout=layout, limit=limit)


def _fit_options(spec: ForecastSpec, data: SeriesData) -> ForecastOptions:
    grid, histories = data.schema.grid, data.histories
    periods = tuple(float(grid.steps_in(length, "--season")) for length in spec.seasons)
    for length, period in zip(spec.seasons, periods, strict=True):
        if period < 2:
            raise InputError(
                f"--season {length} is under two steps of {grid.step_words}.", option="season"
            )
    if spec.seasonal_order and abs(periods[0] - round(periods[0])) > 1e-6:
        raise InputError(f"--seasonal-order needs a season of whole steps, not {periods[0]:g}.")
    for history in histories if spec.transform == "log" else ():
        if (least := np.nanmin(history.y)) <= 0:
            raise InputError(
                f"--transform log needs readings above zero, and {history.quoted} has {least:g}.",
                option="transform",
            )
    options = ForecastOptions(
        data.schema.horizon,
        grid.hints,
        periods if spec.season else None,
        spec.order,
        spec.seasonal_order,
        spec.transform == "log" if spec.transform else None,
        not spec.keep_outliers,
        spec.linear,
    )
    if spec.order and not any(map(options.has_order_for, histories)):
        raise InputError(
            "No series has enough readings for these orders. Give lower ones, or none."
        )
    return options


def _layout(spec: ForecastSpec, data: SeriesData) -> WindowLayout:
    """A window holds two horizons and two of the shortest season; more where sensors may lead."""
    schema, longest = data.schema, max(len(history.y) for history in data.histories)
    periods = tuple(period for period in schema.grid.hints if period <= longest / 4)
    wanted = _WINDOWS[1] if schema.watched else 2 * max(schema.horizon, min(periods, default=0))
    return WindowLayout(spec.window or int(np.clip(wanted, *_WINDOWS)), schema.horizon, periods)


def _limit(spec: ForecastSpec, histories: Sequence[SeriesHistory]) -> CrossingLimit | None:
    if len(spec.limit) != 1:
        return CrossingLimit(*sorted(spec.limit)) if spec.limit else None
    began = np.median([np.nanmedian(h.y[: len(h.y) // 3 + 1]) for h in histories])
    is_upper = spec.side == "above" if spec.side else spec.limit[0] >= began
    return CrossingLimit(high=spec.limit[0]) if is_upper else CrossingLimit(low=spec.limit[0])
