"""A copy of the input without its anomalies."""

import numpy as np
import polars as pl

from runout.data.traces import Traces
from runout.data.units import prepend_keys
from runout.questions.anomaly._sheet import Sheet
from runout.questions.anomaly.spec import AnomalySpec
from runout.read import read_table


def cleaned_tables(
    spec: AnomalySpec, sheet: Sheet, abnormal: np.ndarray
) -> dict[str, pl.DataFrame]:
    """A lone table keeps all its columns. Anything else is written as it was understood."""
    order = np.argsort(sheet.rows, kind="stable")
    kept = order[~abnormal[order]]
    lone = spec.normal[0] if len(spec.normal) == 1 and spec.layout != "rows" else None
    columns = len(sheet.names) - sheet.highs.shape[1]
    facts = pl.DataFrame(sheet.values[:, :columns], list(sheet.names[:columns]), orient="row")
    marks = [c.alias(getattr(spec, c.name)) for c in sheet.marks if c.name != "time"]
    table = pl.DataFrame([*sheet.keys, *marks, *facts.fill_nan(None)])[kept]
    if lone is not None and not (isinstance(lone, str) and lone == "-") and not spec.traces:
        whole = read_table(lone, spec.read_options, text_columns=spec.id).frame
        if len(whole) == sheet.rows.max() + 1 and set(sheet.names) <= set(whole.columns):
            table = whole[sheet.rows[kept]]
    if not sheet.store:
        return {"cleaned": table}
    tables = {"cleaned-units": table} if spec.normal else {}
    ids = pl.DataFrame([column for column in sheet.keys if column.dtype == pl.String])
    ids = ids if ids.width else pl.DataFrame({"unit": sheet.rows + 1})
    for index, traces in enumerate(sheet.store.traces):
        name = f"cleaned-{index + 1}" if index else "cleaned"
        tables[name] = _stacked(traces.of_units(~abnormal), ids, spec.step)
    return tables


def _stacked(traces: Traces, ids: pl.DataFrame, step: str | None) -> pl.DataFrame:
    columns = {traces.axis: pl.Series(traces.along)}
    if traces.axis_unit and traces.along.min(initial=np.inf) > 1e8:
        columns[traces.axis] = pl.Series(traces.along * 1e6).round().cast(int).cast(pl.Datetime)
    if step and traces.steps is not None:
        columns[step] = pl.Series(traces.step_names).gather(traces.steps)
    for name, values in zip(traces.sensors, traces.values, strict=True):
        columns[name] = pl.Series(values, nan_to_null=True)
    return prepend_keys(
        ids[np.repeat(np.arange(len(traces)), traces.lengths)], pl.DataFrame(columns)
    )
