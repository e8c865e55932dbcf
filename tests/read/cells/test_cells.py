"""What the cells of one column become."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from unit_views import kinds

from runout.data.errors import InputError
from runout.data.roles import ReadOptions
from runout.read import find_column, id_text, read_table


def read(cells, time=False, learned=None, **options):
    frame = pl.DataFrame({"x": cells})
    return read_table(frame, ReadOptions(**options), time_columns=["x"] * time, learned=learned)


def values(cells, **options):
    return read(cells, **options).frame["x"].to_list()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "1.234"], [1.5, 1234]),
        (["1.5", "1,234"], [1.5, 1234]),
        (["0,125", "1,234"], [0.125, 1.234]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1,234,567", "12,34,567"], [1234567, 1234567]),
        (["1'234.5", "1 234.5"], [1234.5, 1234.5]),
        (["12.5%", "7 %"], [12.5, 7]),
        (["$5.50", "-$1.25", "(3.00)", "4-"], [5.5, -1.25, -3, -4]),
        (["\u22121.5", "+2", "1E3", "\uff11\uff12"], [-1.5, 2, 1000, 12]),
        (["1.5 mm", "2 mm"], [1.5, 2]),
        (["1.5 mm", "2 in", "3 mm"], [1.5, 50.8, 3]),
        (["20 °C", "212°F", "30 °C", "300 K"], [20, 100, 30, 26.85]),
        (["93.83", "9.333.333.333", "100"], [93.83, None, 100]),
        (["1.234.567", "2.000.000"], [1234567, 2000000]),
        (["1,5", "1.234.567"], [1.5, 1234567]),
        (["<=2", "≥ 14", "3"], [2, 14, 3]),
        (["1", "Bad", "I/O Timeout", "#N/A", "NaN", "inf", " "], [1, *[None] * 6]),
        (["1.5", "2.5", "sensor off"], [1.5, 2.5, None]),
        ([1.0, float("nan"), float("-inf")], [1, None, None]),
        (["0", "1", "None"], [0, 1, None]),
        (["00.5", "01"], [0.5, 1]),
    ],
)
def test_numbers(cells, expected):
    assert values(cells) == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "010"],
        ["9007199254740993", "9007199254740992"],
        ["1", "2", "3", "3A"],
        ["1", "2", "scrap"],
        ["1", "2", "None"],
        ["Good", "Bad"],
        ["None", "NA"],
        ["1.2.10", "1.2.11"],
        ["1 box", "2 pcs"],
        ["5MG", "10MG"],
        ["<5", "5-12", ">12"],
    ],
)
def test_what_only_looks_like_numbers_stays_text(cells):
    assert values(cells) == cells


def test_a_bound_is_a_number_just_past_it():
    low, high, _ = values(["<0.012", "> 14", "3"])
    assert low < 0.012 == pytest.approx(low)
    assert high > 14 == pytest.approx(high)
    assert values(["<0.012"] * 9 + ["0.02"])[0] == low
    assert values(["<0,012"], learned=read(["0,5"]).form) == [low]


def test_a_column_that_a_spreadsheet_damaged_throughout_is_named():
    table = read_table(pl.DataFrame({"x": ["1.926.183.442", "156.625.248"], "y": ["0.5", "0.25"]}))
    assert table.invalid == {"x": 2}
    assert "'1.926.183.442', '156.625.248' (first in data row 1)" in table.findings[0].message


def test_later_files_are_converted_to_the_unit_of_training():
    assert values(["520 kPa", "5.1 bar", "510kPa"], learned=read(["5 bar"]).form) == [5.2, 5.1, 5.1]
    plain = read_table(pl.DataFrame({"p [bar]": [5.0]})).form
    assert read_table(pl.DataFrame({"p [bar]": ["520 kPa"]}), learned=plain).frame.item() == 5.2


def test_units_that_cannot_be_converted_are_refused_by_name():
    with pytest.raises(InputError, match=r"'x' mixes the units 'bar' and 'kg' .*data row 21"):
        read([*(f"5.{k} bar" for k in range(20)), "2.5 kg"])
    with pytest.raises(InputError, match="'bar' and 'kg'"):
        read(["2.5 kg"], learned=read(["5 bar"]).form)
    with pytest.raises(InputError, match="'bar', 'kPa', and training named none"):
        read(["5 bar", "500 kPa"], learned=read(["5"]).form)


def test_large_whole_numbers_of_a_frame_stay_exact():
    assert values([2**53 + 1, 5]) == ["9007199254740993", "5"]


@pytest.mark.usefixtures("either_path")
def test_late_cells_change_a_column(save):
    rows = "".join(f"{row},{row}.5\n" for row in range(300))
    assert read_table(save(f"id,v\n{rows}9007199254740993,1\n")).frame[-1, "id"].endswith("993")
    assert read_table(save(f"id,v\n{rows}5,Bad\n")).invalid == {"v": 1}


def test_lost_cells_are_counted_and_shown():
    table = read(["1.5", "Bad", "Bad", "inf", "", "NaN"])
    assert table.invalid == {"x": 3}
    assert "'Bad', 'inf' (first in data row 2)" in table.findings[0].message


def test_an_ambiguous_comma_needs_evidence_or_the_option():
    with pytest.raises(InputError, match=r"column 'x', data row 2: '1,234'.*--decimal"):
        read(["7", "1,234"])
    with pytest.raises(InputError, match=r"'1\.204'.*--decimal"):
        read(["987", *["1.204"] * 5])
    assert values(["1,234"], decimal="comma") == [1.234]
    assert values(["1,234"], decimal="point") == [1234]
    assert read_table(pl.DataFrame({"x": ["1.234"], "y": ["2,5"]})).frame.row(0) == (1234, 2.5)
    assert values(["1.234"], learned=read(["1,5"]).form) == [1234]


def test_labels_take_their_commonest_spelling():
    table = read([" Good", "good ", "good", "BAD", "", "#N/A"])
    assert table.frame["x"].to_list() == ["good", "good", "good", "BAD", None, None]
    assert kinds(table) == {"label_spellings", "invalid_values"}
    assert values(["GOOD", "new"], learned=table.form) == ["good", "new"]
    assert values([True, False]) == values(["TRUE", "False"]) == ["true", "false"]
    assert values([7], learned=read(["007", "A1"]).form) == ["007"]


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-13 14:05:00",
        "2024-03-13T14:05",
        "2024/3/13 14:05:00.000",
        "13/03/2024 14:05",
        "3/13/24 2:05 PM",
        "13.03.2024 14:05:00,0",
        "13-Mar-24 14:05:00",
        "Wed, March 13, 2024 2:05:00 pm",
        "2024.03.13.14.05.00",
        "20240313T140500",
        "45364.586805556",
        "1710338700",
        "1710338700000",
        "1710338700000000000",
        "20240313140500",
    ],
)
def test_times(cell):
    assert values([cell, None], time=True) == [datetime(2024, 3, 13, 14, 5), None]


def test_a_running_number_is_no_date():
    assert values(["1", "2", "40000"], time=True) == [1, 2, 40000]
    with pytest.raises(InputError, match="neither times nor numbers"):
        read(["early", "late"], time=True)


def test_the_whole_column_settles_day_and_month():
    assert values(["01/02/2024"] * 500 + ["13/02/2024"])[0] == datetime(2024, 2, 1)
    assert values(["01/02/2024"] * 500 + ["02/13/2024"])[0] == datetime(2024, 1, 2)
    assert values(["01.02.2024"]) == values(["01/02/2024"], date_order="day-first")
    learned = read(["02/13/2024"]).form
    assert values(["01/02/2024"], learned=learned) == [datetime(2024, 1, 2)]


def test_ambiguous_dates_are_refused_only_as_the_time():
    assert read(["01/02/2024"]).unclear_dates == ("x",)
    with pytest.raises(InputError, match="--date-order day-first or --date-order month-first"):
        read(["01/02/2024"], time=True)
    with pytest.raises(InputError, match="some dates have the day first"):
        read(["13/02/2024", "02/13/2024"], time=True)


def test_mixed_offsets_are_one_instant():
    cells = ["2024-03-13T12:00:00Z", "2024-03-13 13:00:00+01:00", "2024-03-13 06:30:00 -0530"]
    assert values(cells) == [datetime(2024, 3, 13, 12, tzinfo=UTC)] * 3
    with pytest.raises(InputError, match="--timezone"):
        read([*cells, "2024-03-13 13:00:00"], time=True)
    assert len(set(values([*cells, "2024-03-13 13:00:00"], timezone="Europe/Berlin"))) == 1


@pytest.mark.parametrize(
    ("clocks", "minutes"),
    [
        (["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"], 30),
        (["01:00", "02:00", "02:00", "03:00"], 60),
        (["03:00", "02:30", "02:00", "02:30", "02:00", "01:30"], -30),
    ],
)
def test_the_repeated_hour_keeps_its_order(clocks, minutes):
    times = read([f"2024-10-27 {clock}" for clock in clocks], timezone="Europe/Berlin").frame["x"]
    assert set(times.diff().drop_nulls()) == {timedelta(minutes=minutes)}


def test_the_missing_hour_keeps_its_rows():
    times = read(["2024-03-31 01:30", "2024-03-31 02:30"], timezone="Europe/Berlin").frame["x"]
    assert times.diff()[1] == timedelta(hours=1)
    with pytest.raises(InputError, match="--timezone 'Berlin' is not known"):
        read(["1"], timezone="Berlin")


def test_times_of_day_are_seconds():
    assert values(["00:01:02.5", "1:00 PM"]) == [62.5, 13 * 3600]


def test_ids_have_one_text():
    assert id_text(pl.Series([7.0, 7.5, None])).to_list() == ["7", "7.5", None]
    assert id_text(pl.Series([" 7", "7.0", "007", '="007"'])).to_list() == ["7", "7", "007", "007"]


def test_columns_are_found_as_people_type_them():
    columns = ["Wafer ID", "T", "t", "Yield"]
    assert [find_column(n, columns, where="f") for n in (" wafer_id", "t")] == ["Wafer ID", "t"]
    with pytest.raises(InputError, match=r"f has no column 'yeild' for --target.*mean 'Yield'"):
        find_column("yeild", columns, where="f", option="--target")
