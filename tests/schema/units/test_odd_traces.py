"""Traces with odd names, and long ones."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from runout.data.roles import ReadOptions, Roles
from runout.schema.units import read_units, reread_units

PATTERNS = pytest.mark.parametrize("name", ["*", "^a.*$"])


def units_of(source, **roles):
    return read_units([], [source], Roles(**roles), ReadOptions())


@PATTERNS
def test_the_id_of_curves_in_columns_may_look_like_a_pattern(save, name):
    path = save("t,a1,a2\n0,1.5,2\n1,2.5,4\n2,3.5,1\n")
    units, reading = units_of(path, id=(name,), layout="columns")
    assert units.keys.to_dict(as_series=False) == {f"[{name}]": ["a1", "a2"]}
    assert_frame_equal(reread_units([], [path], reading).keys, units.keys)


@PATTERNS
def test_a_tag_may_look_like_a_pattern(save, name):
    rows = [f"{u},{t},{tag},{t + 0.5}" for u in "xy" for t in range(3) for tag in (name, "ab")]
    units, _ = units_of(save("\n".join(["unit,t,tag,value", *rows])))
    assert set(units.traces[0].sensors) == {f"[{name}]", "ab"}


@pytest.mark.parametrize("first", [7, 2**60])
@pytest.mark.parametrize("as_file", [False, True])
def test_long_traces_come_out_as_short_ones_do(tmp_path, monkeypatch, first, as_file):
    frame = source = pl.DataFrame(
        {
            "unit": np.repeat(first + np.array([2, 0, 1]), 10),
            "lot": np.repeat([5, 5, 6], 10),
            "tool": np.repeat(["a", "b", "a"], 10),
            "t": np.tile([0, 0, *range(1, 9)], 3).astype(float),
            "y": -np.arange(30.0),
            "count": [None, *range(29)],
        }
    )
    before, (plain, _) = frame["y"].to_list(), units_of(frame)
    monkeypatch.setattr("runout.read.formats.frames._PIECE", 8)
    monkeypatch.setattr("runout.read.formats.frames._RUNS_FROM", 0)
    if as_file:
        frame.write_parquet(source := tmp_path / "long.parquet", row_group_size=7)
    units, _ = units_of(source)
    assert units.keys["unit"].to_list() == [str(first + n) for n in (2, 0, 1)]
    assert_frame_equal(units.facts, plain.facts)
    np.testing.assert_array_equal(units.traces[0].values, plain.traces[0].values)
    assert units.traces[0].values[0][:2].tolist() == [-1, 0]
    assert frame["y"].to_list() == before
