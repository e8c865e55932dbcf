"""Error codes and dropouts in the normal data. None is saved: in new data they raise an alarm."""

from dataclasses import replace

import numpy as np
import polars as pl

from runout.data.findings import Finding
from runout.data.roles import Roles
from runout.data.traces import Traces
from runout.data.units import Units
from runout.monitoring.sensor_data import SensorData, data_of_units
from runout.questions.anomaly.spec import AnomalySpec
from runout.schema.error_codes import Named, Place, codes_in, sample_place, without_codes


def without_codes_in_normal(data: SensorData, normal: np.ndarray, spec: AnomalySpec) -> SensorData:
    """Learned as normal, a few readings of -9999 would blind the detectors to that sensor."""
    findings: list[Finding] = []

    def blanked(named: Named, mask: np.ndarray, offsets: np.ndarray | None, place: Place) -> Named:
        rows = np.flatnonzero(mask)
        own = {name: values if mask.all() else values[rows] for name, values in named.items()}
        codes = codes_in(own, spec.trust, None if offsets is None else rows.searchsorted(offsets))
        own = without_codes(own, codes, findings, lambda row: place(int(rows[row])))
        changed = {name: named[name].copy() for name in codes}
        for name, values in changed.items():
            values[rows] = own[name]
        return {**named, **changed}

    def blanked_traces(traces: Traces) -> Traces:
        mask, place = np.repeat(normal, traces.lengths), sample_place(units, traces)
        named = blanked(traces.by_sensor, mask, traces.offsets, place)
        return replace(traces, values=tuple(named.values()))

    facts = len(data.names) - data.highs.shape[1]
    named = blanked(
        dict(zip(data.names[:facts], data.values.T, strict=False)),
        normal,
        np.r_[data.firsts, len(data)] if data.is_stream else None,
        lambda row: f"row {data.rows[row] + 1:,}",
    )
    if data.store:
        ids = tuple(column.name for column in data.keys if column.dtype == pl.String)
        table = pl.DataFrame([pl.Series(n, own, nan_to_null=True) for n, own in named.items()])
        units = Units(len(data), Roles(id=ids), data.keys, table)
        units = replace(units, traces=tuple(map(blanked_traces, data.store.traces)))
        if findings:
            anew = data_of_units(units, data.names, None, spec.steps)
            data = replace(data, values=anew.values, highs=anew.highs, store=anew.store)
    elif findings:
        data = replace(data, values=np.column_stack([*named.values()]))
    later = " In new data it raises an alarm."
    return data.with_findings([replace(each, message=each.message + later) for each in findings])
