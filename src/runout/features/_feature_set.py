"""All features of a study, learned from some units and then computed for any."""

import copy
import threading
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runout.data.examples import Examples, FeatureKind, SequenceColumns
from runout.data.parallel import slices
from runout.data.steps import PreparationStep
from runout.data.tags import saved
from runout.data.units import Units
from runout.features._embedding import EmbeddingEncoder
from runout.features._sources import Feature, SourceRegion, SourceShares
from runout.features._table import ColumnArrays, TableEncoder
from runout.features._text import TextColumn, TextEncoder
from runout.features._trace_encoder import TraceEncoder
from runout.features._trace_layout import (
    DetailLevel,
    Segment,
    TraceLayout,
    learn_layout,
    with_every_reading,
    with_readings,
)
from runout.features._trace_measures import SegmentMeasures, measure_segment
from runout.functional import Preparation, learn_preparation

_ROWS_PER_BLOCK = 2048
_LARGEST = 1e30  # leaves float32 room for sums


class FeatureCache:
    """Per-unit measurements, computed once and shared by every fold.

    ``size``, the number of units to learn from, and ``quick`` set how finely traces are measured.
    Without ``filters``, the random ones and the fine measures are left out. ``texts`` names the
    columns to learn as free text.
    """

    def __init__(
        self,
        units: Units,
        size: int = 0,
        steps: tuple[PreparationStep, ...] = (),
        *,
        quick: bool = False,
        filters: bool = True,
        texts: Collection[str] = (),
    ) -> None:
        self.facts, self.traces, self.steps = units.facts, units.traces, steps
        self.columns = ColumnArrays(units.arrays)
        self.texts = {name: TextColumn(self.facts[name]) for name in texts if name in self.facts}
        self.embeddings = {each.name: each for each in units.embeddings}
        self._size, self._quick, self._filters = size or len(units), quick, filters
        self._measured: dict[tuple[object, ...], SegmentMeasures] = {}
        self._views: dict[int, tuple[tuple[Preparation, ...], FeatureCache]] = {}
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        """Drop the lock and the views keyed by object id, which are invalid in another process."""
        shared = {key: view for key, view in self._views.items() if not key}
        return {**vars(self), "_views": shared, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def learn_preparations(self, rows: np.ndarray) -> tuple[Preparation, ...]:
        """How to prepare each set of traces; nothing where no steps were asked for."""
        return tuple(
            learn_preparation(traces, rows, self.steps) for traces in self.traces if self.steps
        )

    def view(self, preparations: tuple[Preparation, ...]) -> "FeatureCache":
        """The cache of the same units with their traces prepared."""
        if not preparations:
            return self
        key = id(preparations) if any(each.learns for each in preparations) else 0
        if key not in self._views:
            view = copy.copy(self)
            view.traces = tuple(
                each.apply(own) for each, own in zip(preparations, self.traces, strict=True)
            )
            view._measured, view._views = {}, self._views
            self._views[key] = preparations, view  # holding them keeps their id from being reused
        return self._views[key][1]

    def forget(self, preparations: tuple[Preparation, ...]) -> None:
        """Free the view of preparations that were learned for one fold."""
        self._views.pop(id(preparations), None)

    def measured(self, trace_set: int, layout: TraceLayout, segment: Segment) -> SegmentMeasures:
        key = (trace_set, layout.sensors, layout.origins, layout.detail, layout.filters, segment)
        with self._lock:
            if key not in self._measured:
                self._measured[key] = measure_segment(self.traces[trace_set], layout, segment)
            return self._measured[key]

    def layouts(
        self, rows: np.ndarray, *, readings: bool = False, spectrum: bool = False
    ) -> list[TraceLayout]:
        """Learn a layout per set of traces from these units, and measure all units by it."""
        sensors = sum(len(traces.sensors) for traces in self.traces)
        filters = self._filters and not self._quick
        layouts = [
            learn_layout(each, rows, sensors, self._size, filters=filters) for each in self.traces
        ]
        if self._quick:
            layouts = [
                replace(each, detail=min(each.detail, DetailLevel.COARSE)) for each in layouts
            ]
        if spectrum and len(layouts) == 1 and layouts[0].is_spectrum:
            layouts = [with_every_reading(layouts[0], self.traces[0], rows, self._size)]
        elif readings:
            layouts = [with_readings(each, sensors, self._size) for each in layouts]
        for trace_set, layout in enumerate(layouts):
            for segment in layout.segments:
                self.measured(trace_set, layout, segment)
        return layouts


@saved("features.feature_set")
@dataclass(frozen=True)
class FeatureSet:
    table: TableEncoder
    traces: tuple[TraceEncoder, ...]
    kept: NDArray[np.int64]  # the encoders' features that varied in training
    preparations: tuple[Preparation, ...] = ()  # per set of traces
    embeddings: tuple[EmbeddingEncoder, ...] = ()
    texts: tuple[TextEncoder, ...] = ()

    @property
    def coders(self) -> tuple[TableEncoder | TraceEncoder | EmbeddingEncoder | TextEncoder, ...]:
        return (self.table, *self.traces, *self.embeddings, *self.texts)

    def prepare(self, store: FeatureCache) -> list[SegmentMeasures]:
        """Measure the cache's traces as this set needs them."""
        view = store.view(self.preparations)
        return [view.measured(c.trace_set, c.layout, c.segment) for c in self.traces]

    def matrix(self, store: FeatureCache, rows: np.ndarray) -> NDArray[np.float32]:
        """Rows x features. Each row depends on its own unit alone."""
        matrix = np.empty((len(rows), len(self.kept)), np.float32)
        for part in slices(len(rows), _ROWS_PER_BLOCK):
            matrix[part] = self._unpruned(store, rows[part]).take(self.kept, axis=1)
        return matrix

    def steps_used(self, trace_set: int) -> set[str | None]:
        """The recipe steps that have features. None stands for the whole trace."""
        return {each.segment.step for each in self.traces if each.trace_set == trace_set}

    def blocks(self, store: FeatureCache, rows: np.ndarray) -> Iterator[np.ndarray]:
        """The matrix a few rows at a time."""
        return (self.matrix(store, rows[part]) for part in slices(len(rows), _ROWS_PER_BLOCK))

    def _unpruned(self, store: FeatureCache, rows: np.ndarray) -> np.ndarray:
        table = self.table.blocks(store.columns, rows)
        blocks = [np.hstack(table).clip(-_LARGEST, _LARGEST)]
        for coder, measured in zip(self.traces, self.prepare(store), strict=True):
            blocks += coder.blocks(measured, rows)
        for each in self.embeddings:
            blocks += each.blocks(store.embeddings[each.name], rows)
        blocks += [text.scores(store.texts[text.name], rows) for text in self.texts]
        return np.concatenate(blocks, axis=1, dtype=np.float32, casting="unsafe")

    @cached_property
    def features(self) -> list[Feature]:
        every = [feature for coder in self.coders for feature in coder.features]
        return [every[index] for index in self.kept]

    @property
    def text_columns(self) -> np.ndarray:
        """Texts x outputs: the column of each score, or -1 where it was not kept."""
        sizes = [len(coder.kinds) for coder in self.coders]
        places = np.full(sum(sizes), -1)
        places[self.kept] = np.arange(len(self.kept))
        return places[sum(sizes[: -len(self.texts)]) :].reshape(len(self.texts), -1)

    @cached_property
    def course(self) -> SequenceColumns | None:
        """For recurrent networks: the columns of each sensor's sequence, and the static columns."""
        if not any(coder.segment.readings for coder in self.traces):
            return None
        runs: dict[int, list[np.ndarray]] = {}
        static, stop = [], 0
        for coder in self.coders:
            kinds = np.array(coder.kinds, np.int8)
            own, stop = stop + np.arange(len(kinds)), stop + len(kinds)
            if isinstance(coder, TraceEncoder):
                readings = own[kinds == FeatureKind.READING].reshape(len(coder.layout.sensors), -1)
                runs.setdefault(coder.trace_set, []).append(self.kept.searchsorted(readings.T))
                static.append(own[:1])  # its duration
            else:
                static.append(own[np.isin(kinds, (FeatureKind.NUMBER, FeatureKind.SHAPE))])
        sets = [np.vstack(each) for each in runs.values()]
        longest = max(map(len, sets))
        sets = [np.pad(s, ((longest - len(s), 0), (0, 0)), constant_values=-1) for s in sets]
        return SequenceColumns(
            np.hstack(sets), np.flatnonzero(np.isin(self.kept, np.concatenate(static)))
        )

    @cached_property
    def sources(self) -> SourceShares:
        by_source: dict[str, list[SourceRegion]] = {}
        for coder in self.coders:
            for place in coder.places:
                by_source.setdefault(place.source, []).append(place)
        return SourceShares.of(
            self.features, [place for own in by_source.values() for place in own]
        )


def learn_features(
    store: FeatureCache,
    rows: np.ndarray,
    y: np.ndarray,
    classes: int,
    spare: np.ndarray,
    *,
    readings: bool = False,
    spectrum: bool = False,
    without: Collection[str] = (),
) -> tuple[FeatureSet, Examples]:
    """Learn features from ``rows``, and return them with those rows' examples.

    Unsupervised steps also learn from the ``spare`` rows. With ``readings``, the traces
    themselves are among the features, for recurrent networks; with ``spectrum``, every point of a
    unit's only curve is. No feature comes from the columns in ``without``.
    """
    seen = np.union1d(rows, spare)
    preparations = store.learn_preparations(seen)
    view = store.view(preparations)
    coders = [
        TraceEncoder.learn(
            index, view.traces[index], layout, segment, view.measured(index, layout, segment), seen
        )
        for index, layout in enumerate(view.layouts(seen, readings=readings, spectrum=spectrum))
        for segment in layout.segments
    ]
    table = TableEncoder.learn(store.columns, rows, y, classes)
    table = replace(
        table, categories=tuple(c for c in table.categories if c.name not in store.texts)
    )
    numbers = [values for name, values in store.columns.numbers.items() if name not in without]
    texts = [TextEncoder.learn(each, numbers, rows, y, classes) for each in store.texts.values()]
    embeddings = tuple(EmbeddingEncoder.learn(each, seen) for each in store.embeddings.values())
    every = FeatureSet(
        table, tuple(coders), rows[:0], preparations, embeddings, tuple(t for t, _ in texts)
    )
    kinds = np.array([kind for coder in every.coders for kind in coder.kinds], np.int8)
    every = replace(every, kept=np.arange(len(kinds)))
    matrix = every.matrix(store, rows)
    if texts:
        held_out = np.hstack([scores for _, scores in texts])
        matrix[:, -held_out.shape[1] :] = held_out
    for index, feature in enumerate(table.features if without else ()):
        if any(place.source in without for place in feature.places):
            matrix[:, index] = 0  # what never varies is not kept
    kept = np.union1d(_varying(matrix), np.flatnonzero(kinds == FeatureKind.READING))
    # Packed to the left in place: a second matrix of this size may not fit in memory.
    for part in slices(len(rows), _ROWS_PER_BLOCK):
        matrix[part, : len(kept)] = matrix[part].take(kept, axis=1)
    features, x = replace(every, kept=kept), matrix[:, : len(kept)]
    return features, Examples(x, y[rows], classes, kinds[kept], course=features.course)


def _varying(matrix: np.ndarray) -> np.ndarray:
    """Indices of the features that vary and are not duplicates. There is always at least one."""
    low, high = np.fmin.reduce(matrix, axis=0), np.fmax.reduce(matrix, axis=0)
    fingerprint = np.zeros(matrix.shape[1])
    weights = np.random.default_rng(0).normal(size=len(matrix))
    for part in slices(len(matrix), _ROWS_PER_BLOCK):
        known = np.where(np.isnan(matrix[part]), 0, matrix[part])
        fingerprint += np.einsum("ij,i->j", known, weights[part])
    varying = np.flatnonzero(high > low)
    distinct = np.sort(varying[np.unique(fingerprint[varying], return_index=True)[1]])
    return distinct if len(distinct) else np.zeros(1, np.int64)
