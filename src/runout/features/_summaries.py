"""The plain measures of traces by name, for questions that fit no model."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from runout.data.traces import Traces
from runout.features._sources import STRETCHES
from runout.features._trace_layout import DetailLevel, learn_layout
from runout.features._trace_measures import measure_segment, trace_measures


def summarise_traces(traces: Traces) -> Iterator[tuple[str, str, np.ndarray]]:
    """The sensor, name and values of each measure of each step: whole, and the mean by quarter."""
    count = len(traces)
    layout = learn_layout(traces, np.arange(count), len(traces.sensors), count, filters=False)
    layout = replace(layout, detail=DetailLevel.COARSE)
    for segment in layout.segments:
        found = measure_segment(traces, layout, segment).measures
        step = "" if segment.step is None else f", step {segment.step}"
        for place, measure in enumerate(trace_measures(layout.detail, 0, segment)):
            name = measure.name
            if len(measure.stretches) == STRETCHES // 4:
                if name != "mean":
                    continue
                name = f"mean of quarter {4 * measure.stretches.start // STRETCHES + 1}"
            for index, sensor in enumerate(layout.sensors):
                yield sensor, f"{sensor}{step}: {name}", found[:, index, place].astype(float)
