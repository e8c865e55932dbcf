import json
from datetime import datetime

import numpy as np
import polars as pl
import pytest

from runout import InputError
from runout.data.roles import ReadOptions, Roles
from runout.schema.fleet import FleetSchema, read_fleet, read_log, reread_fleet

READINGS = """machine,stamp,force,mode
M2,2024-03-01 02:00,5,idle
M1,2024-03-01 01:00,2,run
M2,2024-03-01 01:00,4,run
M1,,9,run
M1,2024-03-01 00:00,1,run
"""


@pytest.fixture
def write(tmp_path):
    def saved(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        return str(tmp_path / name)

    return saved


def fleet_of(*sources, **roles):
    fleet, reading = read_fleet(sources, Roles(**roles), ReadOptions())
    restored = FleetSchema.from_dict(json.loads(json.dumps(reading.to_dict())))
    again = reread_fleet(sources, restored)
    assert again.ids.equals(fleet.ids)
    np.testing.assert_array_equal(again.traces.values, fleet.traces.values)
    np.testing.assert_array_equal(again.traces.along, fleet.traces.along)
    return fleet, restored


def test_samples_are_sorted_and_remember_their_rows(write):
    fleet, _ = fleet_of(write("a.csv", READINGS))
    assert (fleet.roles.id, fleet.roles.time, fleet.names) == (("machine",), "stamp", ["M2", "M1"])
    assert fleet.traces.values[0].tolist() == [4, 5, 1, 2]
    assert fleet.columns["mode"].to_list() == ["run", "idle", "run", "run"]
    scored = fleet.in_input_order(pl.DataFrame({"force": fleet.traces.values[0]}))
    assert scored["force"].to_list() == [5, 2, 4, 1]
    assert {"missing_stamps", "unsorted_samples"} <= {each.kind for each in fleet.findings}


def test_a_file_without_a_header_has_its_unit_and_cycle_found(write):
    rows = [
        f"{unit} {cycle} {cycle * 0.37 % 1:.2f} 7.5" for unit in (1, 2) for cycle in range(1, 6)
    ]
    fleet, _ = fleet_of(write("a.txt", "\n".join(rows)))
    assert (fleet.roles.id, fleet.roles.time) == (("column_1",), "column_2")
    assert fleet.traces.sensors == ("column_3", "column_4")


def test_without_id_or_time_the_rows_are_one_machine_in_order():
    fleet, _ = fleet_of(pl.DataFrame({"force": [3.5, 1.5, 2.5, 0.5]}))
    assert (len(fleet), fleet.time, fleet.traces.along.tolist()) == (1, None, [0, 1, 2, 3])


@pytest.mark.parametrize(("second_day", "machines"), [(1, 2), (2, 1)])
def test_files_are_machines_only_if_they_overlap_in_time(write, tmp_path, second_day, machines):
    for name, day in (("a", 1), ("b", second_day)):
        write(f"in/{name}.csv", f"time,force\n2024-03-0{day} 01:00,1\n2024-03-0{day} 09:00,2\n")
    assert len(fleet_of(str(tmp_path / "in"))[0]) == machines
    assert fleet_of(str(tmp_path / "in"), id=("file",))[0].names == ["a", "b"]


def test_a_historian_export_gives_a_sensor_per_tag(write):
    rows = [
        f"{machine},{tag},2024-03-01 0{hour}:00,{hour + (tag == 'flow') / 2}"
        for machine in "AB"
        for tag in ("flow", "heat")
        for hour in (1, 2)
    ]
    fleet, _ = fleet_of(write("a.csv", "\n".join(["asset,tag,time,value", *rows])))
    assert (fleet.names, fleet.traces.sensors) == (["A", "B"], ("flow", "heat"))
    assert fleet.traces.values[0].tolist() == [1.5, 2.5, 1.5, 2.5]


def test_a_date_and_a_time_of_day_make_one_stamp(write):
    fleet, _ = fleet_of(write("a.csv", "date,time,force\n2024-03-01,23:30,1\n2024-03-02,00:30,2\n"))
    assert fleet.time.to_list() == [datetime(2024, 3, 1, 23, 30), datetime(2024, 3, 2, 0, 30)]
    assert fleet.traces.sensors == ("force",)


def test_other_tables_join_by_machine_and_time_and_never_from_the_future(write):
    load = write("b.csv", "machine,stamp,load\nm1,2024-03-01 00:30,70\n")
    weather = write("c.csv", "stamp,outside\n2024-03-01 00:10,8\n2024-03-01 01:10,9\n")
    fleet, _ = fleet_of(write("a.csv", READINGS), load, weather)
    expected = [[4, 5, 1, np.nan, 2], [np.nan, np.nan, np.nan, 70, np.nan], [8, 9, np.nan, 8, 8]]
    np.testing.assert_array_equal(fleet.traces.values, expected)


def test_a_log_is_matched_under_other_names_and_spellings(write):
    fleet, reading = fleet_of(write("a.csv", READINGS))
    text = "equipment,when,what\nm1,2024-03-02,seal\nM9,2024-03-01,belt\nm2,2024-03-03,belt\n"
    log, _ = read_log(write("log.csv", text), fleet, reading, ReadOptions())
    assert (log.machines.tolist(), log.columns.columns) == ([-1, 1, 0], ["what"])
    assert log.times[0] == fleet.traces.along.min()
    assert not len(read_log(write("none.csv", "machine,stamp\n"), fleet, reading, ReadOptions())[0])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("machine,stamp\nM1,2024-03-01T00:00:00+02:00\n", "--timezone"),
        ("machine,stamp\nM1,17\n", "running numbers"),
        ("stamp,what\n2024-03-01,seal\n", "which machine"),
        ("machine,what\nM1,seal\n", "no column of times"),
    ],
)
def test_a_log_that_cannot_be_placed_is_refused(write, text, words):
    fleet, reading = fleet_of(write("a.csv", READINGS))
    with pytest.raises(InputError, match=words):
        read_log(write("log.csv", text), fleet, reading, ReadOptions())


def test_scoring_names_a_missing_sensor(write):
    _, reading = fleet_of(write("a.csv", READINGS))
    with pytest.raises(InputError, match="lacks 'force'"):
        reread_fleet([write("b.csv", "machine,stamp\nM1,2024-03-01\n")], reading)


def test_numbered_units_in_rows_sorted_by_cycle_are_not_taken_for_the_time():
    rows = [(unit, cycle, cycle / (unit + 2)) for cycle in range(1, 41) for unit in range(12)]
    table = pl.DataFrame(rows, schema=["unit", "cycle", "wear"], orient="row")
    fleet, _ = read_fleet([table], Roles(), ReadOptions())
    assert (fleet.roles.id, fleet.roles.time) == (("unit",), "cycle")


def test_a_table_without_machine_or_time_is_refused_with_a_remedy_that_works(write):
    files = [write("a.csv", READINGS), write("modes.csv", "mode,load\nrun,1.5\nidle,0.5\n")]
    with pytest.raises(InputError, match="neither the machine nor the time"):
        read_fleet(files, Roles(id=("machine",), time="stamp"), ReadOptions())
