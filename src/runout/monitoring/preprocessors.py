"""What the detectors see of each shape of data: named views, each a centred and scaled matrix."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np

from runout.data.examples import FeatureKind, sample_rows
from runout.data.tags import saved
from runout.explain import strongest_interval
from runout.features import FeatureSet, SourceRegion, learn_features
from runout.models.detectors import Autoregression, GaussianImputer
from runout.monitoring.baselines import BOUND, SMOOTHING, DriftBands, SensorBaselines
from runout.monitoring.sensor_data import SensorData
from runout.series.filter_state import NO_STATE, FilterState
from runout.series.monitoring import ewma_filter, lag_rows, local_level, positions_in_run

ROWS_TO_LEARN_FROM = 20_000
SEQUENCE, WINDOW = "sequence", 16  # what autoencoders see, and how many rows of a stream

Views = Mapping[str, Callable[[], np.ndarray]]

_LAGS = 2
_CREEP = 0.04  # the weight of a filter that is slow enough to show a very small shift
_SMALL = 1.5  # standard deviations of the residuals
_LARGEST = 1e9
_SHARED_SCALE = 0.5


@dataclass(frozen=True)
class DetectorInputs:
    """The output of a preprocessor. Views are made on first use."""

    views: Views
    starts: np.ndarray
    is_ready: np.ndarray  # False for a row with too little history
    drift: np.ndarray  # rows x bands: the level as a multiple of the band
    memory: FilterState = NO_STATE
    sequences: Callable[[np.ndarray], np.ndarray] | None = None  # of rows: rows x steps x inputs


def _moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    counts = np.maximum((~np.isnan(values)).sum(axis=0), 1)
    centre = np.nansum(values, axis=0) / counts
    scale = np.sqrt(np.nansum((values - centre) ** 2, axis=0) / counts)
    return centre, np.where(scale > 0, scale, np.maximum(1e-3 * np.abs(centre), 1e-12))


def _standalone(views: Views, data: SensorData) -> DetectorInputs:
    return DetectorInputs(views, data.starts, np.ones(len(data), bool), np.zeros((len(data), 0)))


@dataclass(frozen=True)
class _ColumnPreprocessor:
    """Each view has a column per live sensor, or one per sensor and lag."""

    live: np.ndarray

    def places(self, names: tuple[str, ...]) -> list[SourceRegion]:
        return [SourceRegion(names[column]) for column in self.live]

    def by_place(self, view: str, blame: np.ndarray) -> np.ndarray:
        return blame.reshape(len(blame), -1, len(self.live)).sum(axis=1)


@saved("anomaly.row_preprocessor")
@dataclass(frozen=True)
class RowPreprocessor(_ColumnPreprocessor):
    centre: np.ndarray
    scale: np.ndarray
    completion: GaussianImputer

    @classmethod
    def learn(cls, data: SensorData, rows: np.ndarray, live: np.ndarray) -> Self:
        values = data.values[np.ix_(sample_rows(rows, ROWS_TO_LEARN_FROM), live)]
        centre, scale = _moments(values)
        return cls(live, centre, scale, GaussianImputer.learn((values - centre) / scale))

    def transform(self, data: SensorData) -> DetectorInputs:
        scaled = ((data.values[:, self.live] - self.centre) / self.scale).clip(-_LARGEST, _LARGEST)
        filled = self.completion.filled(scaled)
        return _standalone({"all": lambda: filled}, data)


@saved("anomaly.stream_preprocessor")
@dataclass(frozen=True)
class StreamPreprocessor(_ColumnPreprocessor):
    baselines: SensorBaselines
    drift: DriftBands
    centre: np.ndarray
    scale: np.ndarray
    autoregression: Autoregression
    residual_scale: np.ndarray

    @classmethod
    def learn(cls, data: SensorData, rows: np.ndarray, live: np.ndarray, drift: DriftBands) -> Self:
        baselines = SensorBaselines.learn(data, rows, live)
        steady = _steadied(baselines.standardised(data, live)[0], data.starts, drift)
        rows = sample_rows(rows, ROWS_TO_LEARN_FROM)
        centre, scale = _moments(steady[rows])
        lagged = _lagged((steady - centre) / scale, data.starts, rows)
        present, past = np.split(lagged, [len(live)], axis=1)
        is_whole = positions_in_run(data.starts)[rows] >= _LAGS
        autoregression = Autoregression.learn(past[is_whole], present[is_whole])
        residual_scale = np.maximum(autoregression.residuals(past, present).std(axis=0), 1e-6)
        return cls(live, baselines, drift, centre, scale, autoregression, residual_scale)

    def transform(self, data: SensorData) -> DetectorInputs:
        scaled, is_settling = self.baselines.standardised(data, self.live)
        # A level that is still being set depends on later rows, so the filters start after it.
        starts = data.starts | is_settling | np.r_[False, is_settling[:-1]]
        past = data.memory
        levels = (_steadied(scaled, starts, self.drift, past["level"]) - self.centre) / self.scale
        age = positions_in_run(starts)
        is_ready = age >= _LAGS

        def lagged() -> np.ndarray:
            return _lagged(levels, starts, np.arange(len(levels)))

        @cache
        def residuals() -> np.ndarray:
            errors = self.autoregression.residuals(lagged()[:, len(self.live) :], levels)
            return errors / self.residual_scale * is_ready[:, None]

        @cache
        def smoothed_residuals() -> np.ndarray:
            return ewma_filter(residuals(), starts, SMOOTHING, BOUND, past["residuals"])

        @cache
        def creep() -> np.ndarray:
            # A large fault is left to the quick filters: in this one it would linger for long.
            is_small = np.abs(smoothed_residuals()).max(axis=1, keepdims=True) < _SMALL
            return ewma_filter(residuals() * is_small, starts, _CREEP, past=past["creep"])

        def windows(rows: np.ndarray) -> np.ndarray:
            lags = np.arange(WINDOW)[::-1]
            own = levels[np.maximum(rows[:, None] - lags, 0)]
            return np.where((lags <= age[rows, None])[:, :, None], own, np.nan)

        views: Views = {
            "all": lambda: levels,
            "lagged": lagged,
            "residuals": residuals,
            "creep": creep,
            "smoothed": cache(
                lambda: ewma_filter(levels, starts, SMOOTHING, BOUND, past["levels"])
            ),
            "smoothed residuals": smoothed_residuals,
        }
        excess = self.drift.excess(replace(data, starts=starts), scaled)
        return DetectorInputs(views, data.starts, is_ready, excess, past, windows)


def _steadied(
    scaled: np.ndarray, starts: np.ndarray, drift: DriftBands, past: FilterState = NO_STATE
) -> np.ndarray:
    """Drifting sensors less their recent level."""
    if not len(drift.sensors):
        return scaled
    steady = scaled.copy()
    steady[:, drift.sensors] -= local_level(scaled[:, drift.sensors], starts, SMOOTHING, past)
    return steady


def _lagged(levels: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
    index = np.arange(len(levels))
    sources = np.column_stack([lag_rows(index, starts, lag)[rows] for lag in range(_LAGS + 1)])
    return levels[sources].reshape(len(rows), -1)


@saved("anomaly.trace_preprocessor")
@dataclass(frozen=True)
class TracePreprocessor:
    features: FeatureSet
    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def learn(cls, data: SensorData, rows: np.ndarray, readings: bool) -> Self:
        assert data.store is not None
        units, nothing = data.rows[rows], np.zeros(data.rows.max() + 1)
        features, examples = learn_features(
            data.store, units, nothing, 0, units[:0], readings=readings
        )
        centre, scale = _moments(examples.x.astype(np.float64))
        # A point at which a sensor hardly varied must not magnify its least step without bound.
        for own in features.course.readings.T if features.course else ():
            own = own[own >= 0]
            scale[own] = np.hypot(scale[own], _SHARED_SCALE * np.sqrt(np.mean(scale[own] ** 2)))
        return cls(features, centre, scale)

    @cached_property
    def _columns(self) -> dict[str, np.ndarray]:
        features = self.features.features
        kinds = np.array([feature.kind for feature in features])
        is_summary, is_measure = kinds != FeatureKind.SHAPE, kinds != FeatureKind.READING
        is_score = np.array([feature.name.startswith("component") for feature in features])
        masks = {"summaries": is_summary, "scores": is_score & ~is_summary}
        masks |= {"residuals": ~is_score & ~is_summary, "all": is_summary | True}
        # Very short or very many curves have no components; their summaries stand in.
        masks = {view: mask & is_measure for view, mask in masks.items()}
        columns = {v: np.flatnonzero(m if m.any() else is_measure) for v, m in masks.items()}
        return columns | ({SEQUENCE: course.steps} if (course := self.features.course) else {})

    def transform(self, data: SensorData) -> DetectorInputs:
        assert data.store is not None
        matrix = (self.features.matrix(data.store, data.rows) - self.centre) / self.scale
        matrix = np.nan_to_num(matrix).clip(-_LARGEST, _LARGEST)
        columns = self._columns
        views = {view: (lambda view=view: matrix[:, columns[view]]) for view in columns}

        def sequences(rows: np.ndarray) -> np.ndarray:
            return np.where(columns[SEQUENCE] >= 0, matrix[rows][:, columns[SEQUENCE]], np.nan)

        return replace(_standalone(views, data), sequences=sequences)

    def places(self, names: tuple[str, ...]) -> list[SourceRegion]:
        return list(self.features.sources.places)

    def by_place(self, view: str, blame: np.ndarray) -> np.ndarray:
        whole = np.zeros((len(blame), len(self.centre)))
        columns = self._columns[view].ravel()
        whole[:, columns[columns >= 0]] = blame[:, columns >= 0]
        return self.features.sources.by_place(whole)


Preprocessor = RowPreprocessor | StreamPreprocessor | TracePreprocessor


def learn_preprocessor(
    data: SensorData, rows: np.ndarray, live: np.ndarray, *, readings: bool = False
) -> Preprocessor:
    """For rows that are judged alone; with ``readings``, traces are also kept as sequences."""
    if data.store:
        return TracePreprocessor.learn(data, rows, readings)
    return RowPreprocessor.learn(data, rows, live)


def by_source(
    places: list[SourceRegion], blame: np.ndarray
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Per source: each row's blame, and for a trace the stretch that carries most of it."""
    columns: dict[str, list[int]] = {}
    for column, place in enumerate(places):
        columns.setdefault(place.source, []).append(column)
    result = {}
    for source, own in columns.items():
        stretches = np.full(len(blame), None)
        if places[own[0]].axis:
            ends = zip(*strongest_interval(blame[:, own]), strict=True)
            stretches[:] = [replace(places[own[a]], stop=places[own[b]].stop) for a, b in ends]
        result[source] = blame[:, own].sum(axis=1), stretches
    return result
