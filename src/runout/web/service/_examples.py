"""A made-up request for a model, from the middle of its training data."""

from datetime import datetime, timedelta
from typing import Any

from runout.pipeline.model import Model
from runout.pipeline.needs import InputColumn, InputTable
from runout.pipeline.segments.model import SegmentedModel
from runout.web.service._request import RequestSchema, Rows

_START = datetime(2025, 1, 1)
_ROWS = {"log": 0, "units": 1, "series": 3}


def example_body(model: Model, form: RequestSchema) -> dict[str, Any]:
    """JSON with the required columns of each required input."""
    if isinstance(state := model.state, SegmentedModel):
        first = state.models[0]
        example = example_body(first, RequestSchema.of(first))
        given = example.get(state.source, [])
        for row in given if isinstance(given, list) else next(iter(given.values())):
            row[state.column] = state.labels[0]
        return example
    typical: dict[str, Any] = {}
    if usual := model.drift_reference:
        middles = zip(usual.sources[::-1], usual.deciles[4, ::-1].tolist(), strict=True)
        typical = {name: float(f"{middle:.6g}") for name, middle in middles if middle == middle}
        typical |= {
            name: own[0] for name, own in zip(usual.names, usual.labels, strict=True) if own
        }
    # By name, so that tables agree on their ids.
    columns = [column for needs in form.needs.values() for need in needs for column in need.columns]
    typical |= {column.name: column.labels[0] for column in columns if column.labels}
    body: dict[str, Any] = {}
    for option, needs in form.needs.items():
        if any(need.required for need in needs):
            tables = {need.name: _rows(need, typical) for need in needs}
            body[option] = tables if len(needs) > 1 else tables[needs[0].name]
    return state.complete_example(body)


def _rows(need: InputTable, typical: dict[str, Any]) -> Rows:
    def cell(column: InputColumn, row: int) -> Any:
        if column.kind == "time":
            return (_START + timedelta(hours=row)).isoformat()
        if column.kind == "text":
            return str(typical.get(column.name, 1))
        return typical.get(column.name, row + 1)

    # A time may be optional in the table, and yet be needed to look up earlier outcomes.
    has_required = any(column.required for column in need.columns)
    columns = [c for c in need.columns if c.required or c.kind == "time" or not has_required]
    return [{c.name: cell(c, row) for c in columns} for row in range(_ROWS[need.shape])]
