"""Names that look like patterns, text that is no table, and the short cuts for large inputs."""

import polars as pl
import pytest

from runout.data.errors import InputError
from runout.data.roles import ReadOptions, Roles
from runout.read import read_table
from runout.schema.units import read_units

PATTERNS = pytest.mark.parametrize("name", ["*", "^a.*$"])


def units_of(source, **roles):
    return read_units([], [source], Roles(**roles), ReadOptions())


@PATTERNS
@pytest.mark.parametrize("form", ["csv", "parquet", "ndjson", "frame"])
def test_a_column_may_look_like_a_pattern(tmp_path, name, form):
    source = pl.DataFrame({name: ["x", "x", "y", "y"], "t": [0, 1, 0, 1], "a": [1.5, 2, 3, 4]})
    if form != "frame":
        getattr(source, f"write_{form}")(source := tmp_path / "data")
    units, _ = units_of(source, id=(name,))
    assert units.keys.to_dict(as_series=False) == {f"[{name}]": ["x", "y"]}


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
