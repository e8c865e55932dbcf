"""Recurrent networks as forecasters: one of each kind for all series, with an output per lead.

A network reads what is left of a series once its fixed seasons and the straight-line effects of
known inputs are taken out, beside the past of every input and sensor. The inputs over the horizon
and the point in each season join its last state.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from runout.data.parallel import cluster_map
from runout.data.tags import saved
from runout.data.traces import hold_last_value
from runout.schema.steps.history import Floats, SeriesHistory
from runout.series.forecaster import ArimaForecaster
from runout.validation.origins import ahead, spaced_origins

if TYPE_CHECKING:
    from runout.models.networks import NetworkEnsemble, Sequences

FEWEST_EXAMPLES = 50
_MOST_EXAMPLES, _MOST_CELLS = 30_000, 30_000_000
_PLANNED_STRETCHES = 24  # a longer horizon's inputs are averaged over this many
_HELD_SHARE = 0.15
_STEPS = 800


@dataclass(frozen=True)
class WindowExamples:
    """Examples of one series, and what turns a network's outputs back into its readings."""

    readings: np.ndarray  # origins x window x (target, known inputs, watched sensors)
    static: np.ndarray  # origins x (planned stretches x known inputs, seasons)
    offsets: Floats  # origins x leads, on the model's scale
    scale: float

    @property
    def sequences(self) -> "Sequences":
        from runout.models.networks import Sequences

        return Sequences.padded(self.readings, static=self.static)


@saved("forecast.window_layout")
@dataclass(frozen=True)
class WindowLayout:
    window: int
    horizon: int
    periods: tuple[float, ...]  # of the calendar

    def windows(
        self, forecaster: ArimaForecaster, clean: SeriesHistory, origins: np.ndarray
    ) -> WindowExamples:
        arima, count, width = forecaster.arima, len(clean.y), clean.known.shape[1]
        steps = max(origins[-1] + self.horizon, count)
        seasons, effects = forecaster.regression(clean, steps)
        explained = forecaster.level + seasons + effects.sum(axis=1)
        scale = float(np.sqrt(arima.variance * (arima.shock_response(self.horizon) ** 2).mean()))
        rest = (arima.on_scale(clean.y) - explained[:count]) / (scale or 1)
        scales = np.where(np.array(forecaster.scales) > 0, forecaster.scales, np.inf)
        beside = np.column_stack([clean.known[:count], clean.watched]) - forecaster.centres
        rows = hold_last_value(np.column_stack([rest, beside / scales])).astype(np.float32)
        readings = rows[np.maximum(origins[:, None] + np.arange(-self.window, 0), 0)]
        # A series that wanders is read relative to where it now stands.
        anchors = np.nan_to_num(readings[:, -1, :1]) * bool(arima.shape.used_up)
        readings[:, :, 0] -= anchors

        leads = origins[:, None] + np.arange(self.horizon)
        plan = clean.known[np.minimum(leads, len(clean.known) - 1)]
        plan = (plan - forecaster.centres[:width]) / scales[:width]
        parts = np.array_split(plan, min(self.horizon, _PLANNED_STRETCHES), axis=1)
        angles = 2 * np.pi * ((clean.first + origins[:, None]) / np.array(self.periods) % 1)
        static = np.hstack([*(part.mean(axis=1) for part in parts), np.sin(angles), np.cos(angles)])
        offsets = explained[leads] + scale * anchors
        return WindowExamples(readings, static.astype(np.float32), offsets, scale)


@saved("forecast.networks")
@dataclass(frozen=True)
class NetworkForecaster:
    layout: WindowLayout
    cells: tuple[str, ...]
    networks: tuple["NetworkEnsemble", ...]

    def forecasts(
        self, forecaster: ArimaForecaster, clean: SeriesHistory, origins: np.ndarray
    ) -> list[Floats]:
        """Origins x leads for each network."""
        if not forecaster.arima.variance:  # nothing is left for them to forecast
            exact = forecaster.forecasts(clean, origins, self.layout.horizon).prediction
            return [exact] * len(self.networks)
        own = self.layout.windows(forecaster, clean, origins)
        outputs = np.array([network.output(own.sequences) for network in self.networks])
        return list(forecaster.arima.from_scale(own.offsets + own.scale * outputs))

    def reasons(
        self, place: int, forecaster: ArimaForecaster, clean: SeriesHistory, origins: np.ndarray
    ) -> tuple[Floats, Floats]:
        """On the model's scale: origins x leads x (inputs, sensors, season), and the mean size
        of what each step of the window adds, as window x (target, inputs, sensors)."""
        own, width = self.layout.windows(forecaster, clean, origins), clean.known.shape[1]
        parts = self.networks[place].contributions(own.sequences)
        planned = own.static.shape[1] - 2 * len(self.layout.periods)
        beside = parts.readings.sum(axis=1)[:, 1:]
        for column in range(width):
            beside[:, column] += parts.static[:, column:planned:width].sum(axis=1)
        every = np.concatenate([beside, parts.static[:, planned:].sum(axis=1, keepdims=True)], 1)
        return own.scale * every.swapaxes(1, 2), np.abs(parts.readings).mean(axis=(0, 3))


def fit_networks(
    cells: tuple[str, ...],
    layout: WindowLayout,
    fitted: Sequence[tuple[ArimaForecaster, SeriesHistory]],
    seed: int,
    stage: str,
) -> NetworkForecaster | None:
    """Train on windows of all series, stopping by the latest of each. None if there are too few."""
    from runout.models.networks import NetworkOptions, Sequences, fit_network

    size = layout.window * (1 + len(fitted[0][0].centres)) + 4 * layout.horizon if fitted else 1
    most = max(min(_MOST_EXAMPLES, _MOST_CELLS // size) // max(len(fitted), 1), 2)
    windows, targets, held = [], [], []
    for forecaster, history in fitted:
        clean, count = forecaster.cleaned(history), len(history.y)
        origins = spaced_origins(clean.y, max(min(layout.window, count // 4), 1), count, most)
        if not len(origins) or not forecaster.arima.variance:
            continue
        own, cut = layout.windows(forecaster, clean, origins), count * (1 - _HELD_SHARE)
        following = ahead(forecaster.arima.on_scale(clean.y), origins, layout.horizon)
        # What training learns from must end before the steps that stop it.
        overlaps = (origins[:, None] < cut) & (origins[:, None] + np.arange(layout.horizon) >= cut)
        windows.append(own)
        targets.append(np.where(overlaps, np.nan, (following - own.offsets) / own.scale))
        held.append(origins >= cut)
    if sum(map(len, held)) < FEWEST_EXAMPLES:
        return None
    readings = np.concatenate([own.readings for own in windows])
    sequences = Sequences.padded(readings, static=np.concatenate([own.static for own in windows]))
    y = np.concatenate(targets)

    def fit(cell: str) -> "NetworkEnsemble":
        plan = NetworkOptions(steps=_STEPS)
        return fit_network(sequences, y, cell, seed=seed, held=np.concatenate(held), plan=plan)

    return NetworkForecaster(layout, cells, tuple(cluster_map(fit, cells, stage)))
