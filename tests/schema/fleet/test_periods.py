"""Months, quarters and weeks as the time of a fleet."""

from datetime import datetime

import polars as pl
import pytest

from runout.data.roles import ReadOptions, Roles
from runout.schema.fleet import read_fleet, reread_fleet

MONTHS = [datetime(2023, 11, 1), datetime(2023, 12, 1), datetime(2024, 1, 1)]
QUARTERS = [datetime(2023, 7, 1), datetime(2023, 10, 1), datetime(2024, 1, 1)]
WEEKS = [datetime(2020, 12, 21), datetime(2020, 12, 28), datetime(2021, 1, 4)]


@pytest.mark.parametrize(
    ("cells", "starts"),
    [
        ("2023-11,2023-12,2024-01", MONTHS),
        ("11/2023,12/2023,1/2024", MONTHS),
        ("November 2023,December 2023,January 2024", MONTHS),
        ("Nov-23,Dec-23,Jan-24", MONTHS),
        ("2023M11,2023M12,2024M01", MONTHS),
        ("202311,202312,202401", MONTHS),
        ("2023Q3,2023Q4,2024Q1", QUARTERS),
        ("Q3 2023,Q4\xa02023,Q1 2024", QUARTERS),
        ("2020-W52,2020-W53,2021-W01", WEEKS),
    ],
)
def test_a_period_is_read_as_its_first_day(tmp_path, cells, starts):
    pl.DataFrame({"when": cells.split(","), "y": 1.5}).write_csv(file := tmp_path / "scrap.csv")
    fleet, _ = read_fleet([file], Roles(time="when"), ReadOptions())
    assert fleet.time.to_list() == starts


@pytest.mark.parametrize(
    ("parts", "starts"),
    [
        ({"Month": [11, 12, 1]}, MONTHS),
        ({"Month": ["Nov", "Dec", "Jan"], "Day": 1}, MONTHS),
        ({"Quarter": ["Q3", "Q4", "Q1"]}, QUARTERS),
    ],
)
def test_a_year_and_its_parts_are_one_time_in_training_and_in_scoring(parts, starts):
    table = pl.DataFrame({"Year": [2023, 2023, 2024], **parts, "y": 1.5})
    fleet, reading = read_fleet([table], Roles(), ReadOptions())
    assert fleet.time.to_list() == starts and fleet.traces.sensors == ("y",)
    assert reread_fleet([table], reading).time.to_list() == starts


def test_named_months_below_comments_are_not_split_at_their_spaces(tmp_path):
    rows = "Nov 2023,4.9%\nDec 2023,5.6%\nJan 2024,5.9%\n"
    (file := tmp_path / "scrap.csv").write_text(f"# Source: line 2\nMonth,Scrap %\n{rows}")
    assert read_fleet([file], Roles(), ReadOptions())[0].time.to_list() == MONTHS
