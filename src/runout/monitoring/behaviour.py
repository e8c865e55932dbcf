"""A normal-behaviour model: each sensor's expected value, and a limit in its own units.

Each sensor has two regressions. The wide view uses only the settings, or without them the sensors
that do not move as one with it, so it shows a fault that several sensors share. The close view
uses all other sensors too, and so shows a smaller fault in one.
"""

from dataclasses import dataclass

import numpy as np

from runout.data.kernels import read_only
from runout.data.tags import saved
from runout.monitoring.baselines import places_among
from runout.monitoring.basis import BehaviourTerms
from runout.monitoring.behaviour_filter import FilterModel, FilterRows, first_states, judge_rows
from runout.monitoring.resolution import Precision
from runout.monitoring.sensor_data import SensorData


@dataclass(frozen=True)
class Deviations:
    """Rows x the model's columns, in their own units."""

    expected: np.ndarray
    band: np.ndarray  # the limit of a lasting rise above it
    ratios: np.ndarray  # the deviation, at once or lasting, over its limit; NaN while settling
    is_wild: np.ndarray  # so far out that it is an alarm if it lasts
    charts: np.ndarray  # rows x (at once, lasting) x regressions, in standard deviations
    wide: np.ndarray  # what the wide view expects; it has columns only in a live stream


@saved("anomaly.regressions")
@dataclass(frozen=True)
class Regressions:
    """Of scaled columns. The last axis has every column in the wide view, then in the close one."""

    weights: np.ndarray  # terms x regressions
    campaigns: tuple[str, ...]  # or machines
    offsets: np.ndarray  # per campaign, and last the usual one
    reach: np.ndarray  # how far from the usual a new campaign's offset may be
    settling: int  # readings that set it


@saved("anomaly.noise_model")
@dataclass(frozen=True)
class NoiseModel:
    """The standard deviation of each regression, by the conditions and the machine."""

    weights: np.ndarray  # curves x regressions
    level: np.ndarray
    lowest: np.ndarray
    machines: tuple[str, ...]
    factors: np.ndarray  # per machine, and last for any other
    lag_sizes: np.ndarray  # how far off each lag may be after a gap


@saved("anomaly.sensor_limits")
@dataclass(frozen=True)
class SensorLimits:
    """The last axis has the regressions."""

    charts: np.ndarray  # at once and lasting, in standard deviations
    spreads: np.ndarray  # the standard deviation of the lasting chart
    tolerances: np.ndarray  # the fall and the rise of a scaled column that are never an alarm


@saved("anomaly.behaviour")
@dataclass(frozen=True)
class BehaviourModel:
    columns: np.ndarray  # of the data: the sensors and settings that vary
    is_setting: np.ndarray
    step: float  # the usual time between readings
    precision: Precision
    basis: BehaviourTerms
    regressions: Regressions
    noise: NoiseModel
    limits: SensorLimits

    @property
    def watched(self) -> np.ndarray:
        return self.columns[~self.is_setting]

    def judge(
        self, data: SensorData, steps: np.ndarray | None = None, *, all_charts: bool = False
    ) -> Deviations:
        """``steps`` are those of ``Precision``. By default there is one chart, the wide view's."""
        basis, fitted, past = self.basis, self.regressions, data.memory["behaviour"]
        values = basis.scaled(data.values[:, self.columns])
        steps = np.zeros(values.shape) if steps is None else steps[:, self.columns] / basis.scale
        campaigns, names = data.campaigns
        known = places_among(names, fitted.campaigns)
        rows = FilterRows(
            values,
            np.ascontiguousarray(steps),
            read_only(data.along, np.float64),
            read_only(data.starts, np.bool_),
            read_only(campaigns, np.int64),
            places_among(data.machine_names, self.noise.machines)[data.machines],
            read_only(past.is_old(len(data)), np.bool_),
        )
        seen = (known >= 0) * fitted.settling
        states = first_states(fitted.offsets[known], seen, len(basis.lagged))
        notes = past.recall(np.zeros((len(data) * bool(past), states.shape[1])))
        expected, band, ratios = (np.zeros(values.shape) for _ in range(3))
        charts = np.zeros((len(data), 1 + all_charts, len(self.columns) << all_charts), np.float32)
        wide = np.zeros((len(data), len(self.columns) * bool(past)))
        out = (expected, band, ratios, np.zeros(values.shape, dtype=bool), charts, wide)
        judge_rows(rows, self._arrays(), basis.arrays, states, notes, out)
        past.keep(notes)
        expected *= basis.scale
        expected += basis.centre
        band *= basis.scale
        if past:
            wide[:] = wide * basis.scale + basis.centre
        return Deviations(*out)

    def _arrays(self) -> FilterModel:
        fitted, noise, limits = self.regressions, self.noise, self.limits
        arrays = {
            "weights": fitted.weights,
            "usual_offsets": fitted.offsets[-1],
            "reach": fitted.reach,
            "noise_weights": noise.weights,
            "noise": noise.level,
            "lowest_noise": noise.lowest,
            "noise_factors": noise.factors,
            "lag_sizes": noise.lag_sizes,
            "limits": limits.charts,
            "spreads": limits.spreads,
            "tolerances": limits.tolerances,
            "floors": self.precision.floors[self.columns] / self.basis.scale,
        }
        return FilterModel(
            **{name: read_only(array, np.float64) for name, array in arrays.items()},
            is_setting=read_only(self.is_setting, np.bool_),
            step=float(self.step),
            settling=int(fitted.settling),
        )
