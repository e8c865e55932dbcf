"""Names that look like patterns, text that is no table, and the short cuts for large inputs."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from runout.data.errors import InputError
from runout.data.roles import ReadOptions, Roles
from runout.read import read_table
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
@pytest.mark.parametrize("form", ["csv", "parquet", "ndjson", "frame"])
def test_a_column_may_look_like_a_pattern(tmp_path, name, form):
    source = pl.DataFrame({name: ["x", "x", "y", "y"], "t": [0, 1, 0, 1], "a": [1.5, 2, 3, 4]})
    if form != "frame":
        getattr(source, f"write_{form}")(source := tmp_path / "data")
    units, _ = units_of(source, id=(name,))
    assert units.keys.to_dict(as_series=False) == {f"[{name}]": ["x", "y"]}


@PATTERNS
def test_a_tag_may_look_like_a_pattern(save, name):
    rows = [f"{u},{t},{tag},{t + 0.5}" for u in "xy" for t in range(3) for tag in (name, "ab")]
    units, _ = units_of(save("\n".join(["unit,t,tag,value", *rows])))
    assert set(units.traces[0].sensors) == {f"[{name}]", "ab"}


@pytest.mark.parametrize(
    "text",
    [
        "network pump {\n}\nvariable leak {\n  type discrete [ 2 ] { yes, no };\n}\n",
        "discount: 0.95\nvalues: reward\nstates: 2\nT: 0 : 0 : 0 1.0\nT: 0 : 1 : 0 0.3\n",
        "# Files\n\n| name | rows |\n|---|---|\n| a.csv | 12 |\n| b.csv | 40 |\n",
        "# Line 4\n\nThese files came from the press in March.\nAsk Ann before using them.\n"
        "The units are, as far as we know, metric.\nContact: the night shift\n",
    ],
)
def test_text_without_columns_is_refused(save, text):
    with pytest.raises(InputError, match="is not a table"):
        read_table(save(text))


@pytest.mark.parametrize(
    "text",
    [
        "part no,remark\nA1,Seal was worn.\nA2,Shaft bent at the far end.\nA3,No fault found.\n",
        "defect class\nedge ring\nscratch near the centre\nno pattern\n",
    ],
)
def test_a_table_of_words_is_read(save, text):
    assert read_table(save(text)).frame.height == 3


def test_leading_zeros_far_down_a_large_file_are_kept(save, monkeypatch):
    monkeypatch.setattr("runout.read.load.TYPED_FROM", 0)
    rows = [f"{100 + n % 900},{10 + n % 90},{n}.5" for n in range(500)]
    rows[300] = "007,40,1.5"
    frame = read_table(save("\n".join(["code,count,x", *rows]))).frame
    assert (frame[300, "code"], frame[0, "code"], frame[300, "count"]) == ("007", "100", 40.0)


def test_a_fraction_of_a_second_and_a_stray_space_far_down_are_seen(monkeypatch):
    monkeypatch.setattr("runout.read.cells.labels._MANY", 10)
    monkeypatch.setattr("runout.read.cells.columns._MANY", 10)
    cells = {"at": ["2026-03-01 10:00:05"] * 50 + ["2026-03-01 10:00:05.25"]}
    frame = read_table(pl.DataFrame(cells | {"tool": ["ab"] * 50 + ["ab "]})).frame
    assert (frame[-1, "at"].microsecond, frame[-1, "tool"]) == (250_000, "ab")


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
