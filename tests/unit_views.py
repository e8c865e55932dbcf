"""Units as plain values, for comparing."""

import json
import math
from itertools import pairwise

from runout.data.roles import ReadOptions, Roles
from runout.schema.input_schema import InputSchema
from runout.schema.units import read_units


def train(tables=(), traces=(), options=None, **roles):
    """Read units, and pass what was learned through JSON as a saved model does."""
    units, reading = read_units(tables, traces, Roles(**roles), options or ReadOptions())
    restored = InputSchema.from_dict(json.loads(json.dumps(reading.to_dict(), sort_keys=True)))
    assert restored == reading
    return units, restored


def kinds(result):
    return {finding.kind for finding in result.findings}


def curves(units):
    """For each unit, each sensor's (position, reading) pairs."""
    found = [{} for _ in range(units.count)]
    for traces in units.traces:
        assert len(traces) == units.count
        for sensor, values in zip(traces.sensors, traces.values, strict=True):
            assert values.flags.c_contiguous
            readings = [None if math.isnan(value) else value for value in values]
            for unit, (start, end) in zip(found, pairwise(traces.offsets), strict=True):
                unit[sensor] = list(zip(traces.along[start:end], readings[start:end], strict=True))
    return found


def content(units):
    """Each unit's facts and curves, by its keys or its position."""
    keys = units.keys.rows() or range(units.count)
    facts = units.facts.rows(named=True) or [{}] * units.count
    return {k: {**f, **c} for k, f, c in zip(keys, facts, curves(units), strict=True)}
