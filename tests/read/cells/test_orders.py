"""Times with the hour alone or a stated format, and ordered ids in the place of times."""

from datetime import datetime

import polars as pl
import pytest

from runout.data.errors import InputError
from runout.data.roles import ReadOptions, Roles
from runout.pipeline.spec import Spec
from runout.read import read_table
from runout.schema.units import read_units, reread_units
from runout.validation.splits import split_parts


def times(cells, **options):
    table = read_table(pl.DataFrame({"t": cells}), ReadOptions(**options), time_columns=["t"])
    return table.frame["t"].to_list()


def test_a_time_may_give_the_hour_alone():
    assert times(["06/01/14 00", "13/01/14 7"]) == [datetime(2014, 1, 6), datetime(2014, 1, 13, 7)]
    assert times(["2014-01-06T23"]) == [datetime(2014, 1, 6, 23)]
    addresses = pl.DataFrame({"host": ["10.10.12.13", "10.10.12.14"]})
    assert read_table(addresses).frame.equals(addresses)


def test_a_stated_format_is_saved_and_leaves_other_numbers_alone():
    assert times(["2026/032 07h", "?", "2026/033 08h"], time_format="%Y/%j %Hh")[:2] == [
        datetime(2026, 2, 1, 7),
        None,
    ]
    table = pl.DataFrame({"day": ["010226", "020226"], "count": ["110226", "120226"]})
    units, schema = read_units([table], (), Roles(time="day"), ReadOptions(time_format="%d%m%y"))
    assert units.time.to_list() == [datetime(2026, 2, 1), datetime(2026, 2, 2)]
    assert units.facts["count"].to_list() == [110226, 120226]
    assert reread_units([table], (), schema).time.equals(units.time)
    for form in ("dd/mm/yy", "%Y %Q", "%Y %d %d"):
        with pytest.raises(InputError, match="--time-format cannot be"):
            Spec.checked({"time_format": form})


def test_an_ordered_id_is_a_time_and_keeps_its_spelling():
    lots = pl.DataFrame({"lot": ["L-100", "L-009", "L-1000"], "x": [1.0, 2, 3]})
    units, schema = read_units([lots], (), Roles(time="lot", group="lot"), ReadOptions())
    assert units.time.to_list() == [100, 9, 1000]
    assert units.keys["lot"].to_list() == units.group.to_list() == lots["lot"].to_list()
    later = reread_units([lots.with_columns(lot=pl.Series(["L-2000", "M-1", None]))], (), schema)
    assert later.time.to_list() == [2000, None, None]
    with pytest.raises(InputError, match="neither times nor numbers"):
        times(["A1", "B2"])


@pytest.mark.parametrize(
    ("name", "trains"), [("part", "0"), ("is_train", "1"), ("Validation", "0"), ("fold", "1")]
)
def test_a_split_of_zeros_and_ones(name, trains):
    cells = ["1", "1", "1", "0"] if name in ("fold", "Validation") else ["0", "0", "0", "1"]
    parts = split_parts(pl.Series(name, [*cells, None]))
    assert parts["train"].tolist() == [*(cell == trains for cell in cells), False]
    assert parts["test"].tolist() == [*(cell != trains for cell in cells), False]


def test_each_file_may_be_a_group(tmp_path):
    for day in ("monday", "tuesday"):
        (tmp_path / f"{day}.csv").write_text("x,y\n1,2\n3,4\n")
    units, schema = read_units([tmp_path], (), Roles(target="y", group="file"), ReadOptions())
    assert units.group.to_list() == ["monday", "monday", "tuesday", "tuesday"]
    assert reread_units([tmp_path / "monday.csv"], (), schema).facts.columns == ["x"]
