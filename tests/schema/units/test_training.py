"""Tables and traces to units."""

from datetime import datetime

import polars as pl
import pytest
from unit_views import content, curves, kinds, train

from runout.data.errors import InputError
from runout.read import read_table
from runout.schema.join import join_tables
from runout.schema.units import reread_units

STACKED = pl.DataFrame(
    {
        "wafer": ["w1"] * 3 + ["w2"] * 3 + ["w3"] * 2,
        "t": [0, 1, 2, 0, 1, 2, 0, 1],
        "force": [1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 7.5, 8.5],
        "flow": [9.0, 8.0, 7.0, 6.0, 5.0, 4.0, 3.0, 2.0],
    }
)
TABLE = pl.DataFrame({"wafer": ["w1", "w2", "w3"], "tool": ["a", "b", "a"], "y": [0, 1, None]})
EXPECTED = {
    (wafer,): {
        "tool": tool,
        **{s: STACKED.filter(wafer=wafer)["t", s].rows() for s in ("force", "flow")},
    }
    for wafer, tool in TABLE["wafer", "tool"].rows()
}
LONG = STACKED.unpivot(index=["wafer", "t"], variable_name="tag")
ROWS = LONG.pivot("t", index=["wafer", "tag"], values="value")


def by_sensor(sensor):
    return ROWS.filter(tag=sensor).drop("tag")


def by_unit(sensor):
    return STACKED.pivot("wafer", index="t", values=sensor)


LAYOUTS = {
    "stacked": {"a": STACKED},
    "shuffled": {"a": STACKED.sample(fraction=1, shuffle=True, seed=1)},
    "continued in another file": {"a": STACKED[:4], "b": STACKED.clear(), "c": STACKED[4:]},
    "a file per unit": {w: part.drop("wafer") for (w,), part in STACKED.group_by("wafer")},
    "a file per sensor": {"a": STACKED.drop("flow"), "b": STACKED.drop("force")},
    "id under another name": {"a": STACKED.rename({"wafer": "serial"})},
    "ids in another case": {"a": STACKED.with_columns(pl.col("wafer").str.to_uppercase())},
    "id on the first row only": {
        "a": STACKED.with_columns(pl.when(pl.col("t") == 0).then("wafer"))
    },
    "historian": {"a": LONG},
    "historian with quality": {"a": LONG.with_columns(quality=pl.col("tag").str.head(2))},
    "rows with a sensor column": {"a": ROWS},
    "rows with a file per sensor": {"force": by_sensor("force"), "flow": by_sensor("flow")},
    "families of columns": {"a": STACKED.pivot("t", index="wafer")},
    "columns": {"force": by_unit("force"), "flow": by_unit("flow")},
}


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("ids", [(), ("Wafer",)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_units(save, tmp_path, layout, ids):
    for name, frame in LAYOUTS[layout].items():
        save(frame.write_csv(), f"traces/{name}.csv")
    sources = [save(TABLE.write_csv())], [tmp_path / "traces"]
    units, reading = train(*sources, target="Y", id=ids)
    assert content(units) == EXPECTED
    assert units.target.to_list() == [0, 1, None]
    assert (units.roles.id, units.roles.target) == (("wafer",), "y")
    assert content(reread_units(*sources, reading)) == EXPECTED


@pytest.mark.usefixtures("either_path")
def test_traces_carry_the_target_and_facts(save):
    carrying = STACKED.join(TABLE, on="wafer", maintain_order="left").with_columns(
        pl.when(pl.col("t") == 1).then("y"), lot=pl.lit(7), note="n" + pl.col("t").cast(str)
    )
    units, _ = train([], [save(carrying.write_csv())], target="y", group="lot")
    assert content(units) == EXPECTED
    assert (units.target.to_list(), units.group.to_list()) == ([0, 1, None], ["7"] * 3)
    assert (units.roles.along, units.roles.layout) == ("t", "stacked")
    assert kinds(units) == {"inferred_role", "unused_columns"}


def test_without_an_axis_the_rows_keep_their_order():
    units, _ = train([], [STACKED.drop("t")])
    assert units.traces[0].axis == "sample"
    assert curves(units)[2]["flow"] == [(0, 3), (1, 2)]


def test_a_varying_time_is_the_axis_and_gives_the_first_stamp():
    stamps = pl.lit(datetime(2024, 5, 1)) + pl.duration(seconds=10 - pl.col("t"))
    units, _ = train([], [STACKED.with_columns(t=stamps).rename({"t": "at"})], time="at")
    assert [time.second for time in units.time] == [8, 8, 9]
    assert units.keys.columns == ["wafer", "at"]
    assert (units.traces[0].axis, units.traces[0].axis_unit) == ("at", "s")
    assert units.traces[0].along[0] == 1714521608


def test_a_run_through_midnight_stays_in_order():
    clock = pl.col("t").replace_strict({0: "23:59:59", 1: "00:00:00", 2: "00:00:01"})
    units, _ = train([], [STACKED.with_columns(t=clock)])
    assert curves(units)[2]["force"] == [(86399, 7.5), (86400, 8.5)]


def test_a_date_beside_a_time_of_day_makes_one_axis(save):
    path = save(
        "run,date,time,x\na,1970-01-03,08:00,3\na,1970-01-01,09:00,1\nb,1970-01-01,01:00,2\nb,1970-01-01,02:00,2\n"
    )
    units, reading = train([], [path])
    assert curves(units)[0] == {"x": [(9 * 3600, 1), (56 * 3600, 3)]}
    assert curves(reread_units([], [path], reading)) == curves(units)


def test_a_temperature_named_t_is_no_axis():
    units, _ = train([], [STACKED.drop("t").rename({"flow": "T"})])
    assert (units.traces[0].axis, units.traces[0].sensors) == ("sample", ("force", "T"))


def test_a_lot_with_several_outcomes_is_no_unit(save):
    units, _ = train(
        [], [save("lot,y,x0,x1,x2\nA,0,1,2,3\nA,1,2,3,4\nB,1,1,2,3\nB,0,4,4,4\n")], target="y"
    )
    assert (units.count, units.roles.layout, units.facts.columns) == (4, "rows", ["lot"])


def test_tables_without_a_header_join_on_an_id_in_the_same_place(save):
    tables = [save("7,1.5,2\n8,2.5,3\n9,3.5,1\n", "a.csv"), save("9,1\n7,0\n8,0\n")]
    units, reading = train(tables, id=("column_1",), target="column_4")
    assert units.target.to_list() == reread_units(tables, [], reading).target.to_list() == [0, 0, 1]


def test_steps_are_named_and_sorted():
    step = pl.col("t").replace_strict({0: 10.0, 1: 2.0, 2: None})
    traces = train([], [STACKED.with_columns(chamber=step)], step="chamber")[0].traces[0]
    assert traces.step_names == ("2", "10", "(none)")
    assert traces.steps.tolist() == [1, 0, 2, 1, 0, 2, 1, 0]


def test_composite_ids_are_inferred_from_what_is_shared():
    def staged(frame):
        wafer = pl.col("wafer")
        return frame.with_columns(wafer.replace("w3", "w1"), stage=(wafer == "w3").cast(int))

    units, _ = train([staged(TABLE)], [staged(STACKED)], target="y")
    assert units.keys.rows() == [("w1", "0"), ("w2", "0"), ("w1", "1")]
    assert units.traces[0].lengths.tolist() == [3, 3, 2]


def test_a_partial_match_keeps_every_unit():
    table = pl.DataFrame({"wafer": ["w9", "w3", "w1", "w3"], "y": [1, 0, 1, 0]})
    units, _ = train([table], [STACKED], target="y")
    assert units.keys["wafer"].to_list() == ["w9", "w3", "w1", "w3", "w2"]
    assert units.target.to_list() == [1, 0, 1, 0, None]
    assert [unit["force"][:1] for unit in curves(units)] == [
        [],
        *([(0, first)] for first in (7.5, 1.5, 7.5, 4.5)),
    ]
    assert sum(finding.kind == "unmatched_ids" for finding in units.findings) == 2


def test_curves_without_a_header(save):
    units, _ = train([], [save("1,5,6,7\n-1,8,,9\n1,3,2\n")], target="column_1")
    assert [unit["curve"] for unit in curves(units)] == [
        [(0, 5), (1, 6), (2, 7)],
        [(0, 8), (1, None), (2, 9)],
        [(0, 3), (1, 2)],
    ]


def test_sensor_files_without_ids_follow_the_table_by_position(save):
    sources = [save("0\n1\n", "y.txt")], [save("1 5 3\n4 2 6\n", f"{n}.txt") for n in ("p", "q")]
    units, reading = train(*sources, target="column_1")
    assert units.target.to_list() == [0, 1]
    assert curves(units)[1] == {name: [(0, 4), (1, 2), (2, 6)] for name in "pq"}
    assert curves(reread_units([], sources[1], reading)) == curves(units)


def test_numeric_headers_are_the_axis(save):
    units, _ = train([], [save("fat,water,854,852.5,850\n1,2,3,4,5\n6,7,8,9,1\n")], target="fat")
    assert content(units)[0] == {"water": 2, "curve": [(850, 5), (852.5, 4), (854, 3)]}


def test_sensors_are_named_apart_from_facts():
    sources = [TABLE.with_columns(force=pl.Series([0.5, 0.7, 0.9]))], [STACKED]
    units, reading = train(*sources, target="y")
    assert (units.facts.columns, units.traces[0].sensors) == (
        ["tool", "force"],
        ("force (2)", "flow"),
    )
    assert content(reread_units(*sources, reading)) == content(units)


def test_a_lone_table_has_an_id_only_if_a_name_says_so():
    assert train([TABLE], target="y")[0].roles.id == ("wafer",)
    units, _ = train([TABLE.rename({"wafer": "colour"})], target="y")
    assert (units.roles.id, units.keys.width, units.facts.columns) == ((), 0, ["colour", "tool"])


def test_the_time_may_be_part_of_the_id():
    table = pl.DataFrame({"line": [1, 1], "day": ["13.02.2024", "14.02.2024"], "x": [1, 2]})
    units, _ = train([table], id=("line", "day"), time="day")
    assert units.keys.row(0) == ("1", "2024-02-13")
    assert units.time[0] == datetime(2024, 2, 13)


def test_ambiguous_dates_without_a_role_are_left_out():
    units, _ = train([TABLE.with_columns(day=pl.lit("01/02/2024"))], target="y")
    assert units.facts.columns == ["tool"]
    assert "unclear_dates" in kinds(units)


def test_tables_stack_or_join():
    labels = TABLE["wafer", "y"].reverse()
    for tables in ([TABLE[:1], TABLE[1:]], [TABLE.drop("y"), pl.concat([labels, labels])]):
        units, _ = train(tables, target="y")
        assert (units.facts["tool"].to_list(), units.target.to_list()) == (
            ["a", "b", "a"],
            [0, 1, None],
        )


def test_tables_without_a_header_number_on(save):
    readings, labels = save("1 2 3\n4 5 7\n", "a.txt"), save('-1 "19/07/2008"\n1 "20/07/2008"\n')
    units, _ = train([readings, labels], target="column_4", time="column_5")
    assert (units.facts.row(1), units.target[1], units.time[1].day) == ((4, 5, 7), 1, 20)


def test_ids_match_across_numbers_and_text_without_merging():
    def joined(ours, theirs):
        other = pl.DataFrame({"ID": theirs, "n": range(len(theirs))})
        return join_tables([read_table(pl.DataFrame({"id": ours})), read_table(other)], ["id"])

    assert joined(["007", "010"], [10.0, 7.0]).frame.rows() == [("007", 1), ("010", 0)]
    assert joined(["007", "07", "1"], [7, 1]).frame["n"].to_list() == [None, None, 1, 0]


def test_a_table_may_join_on_part_of_the_id():
    wafers = pl.DataFrame({"lot": ["a", "a", "b"], "slot": [1, 2, 1]})
    lots = pl.DataFrame({"lot": ["c", "b", "a"], "supplier": ["x", "y", "z"]})
    units, _ = train([wafers, lots], id=("lot", "slot"))
    assert units.facts["supplier"].to_list() == ["z", "z", "y"]


@pytest.mark.parametrize(
    ("tables", "traces", "roles", "message"),
    [
        ([], [], {}, "nothing to read"),
        ([TABLE.clear()], [], {}, "no rows"),
        ([TABLE], [], {"target": "tol"}, "no column 'tol' for --target. Did you mean 'tool'"),
        ([TABLE], [], {"target": "y", "ignore": ("y",)}, "both --target and --ignore"),
        ([TABLE], [], {"step": "tool"}, "Give --traces"),
        ([], [STACKED], {"target": "flow"}, r"'flow' has several values \('9.0'.* unit 'w1'"),
        ([], [STACKED["wafer", "t"]], {}, "no column of numbers varies"),
        ([], [STACKED["force", "flow"]], {}, "not clear which rows make one unit.*--id"),
        ([], [STACKED.with_columns(tool_id=pl.col("t") % 2)], {}, "might be 'wafer', 'tool_id'"),
        ([], [STACKED], {"layout": "rows"}, "no curves in its rows"),
        (
            [],
            [STACKED.with_columns(t=pl.format("0{}/05/2024", pl.col("t") + 1))],
            {},
            "--date-order",
        ),
        (
            [TABLE.with_columns(wafer=pl.Series([1, 2, 3]))],
            [STACKED],
            {},
            "has '1', .* second 'w1'",
        ),
        ([TABLE, STACKED], [], {"id": ("wafer",)}, "differing rows for one 'wafer'.*--traces"),
        ([TABLE, pl.DataFrame({"z": [1, 2]})], [], {}, "has 3 units and .* has 2"),
        ([TABLE, pl.DataFrame({"serial": [3, 1, 2]})], [], {}, "by 'wafer' and .* by 'serial'"),
        ([TABLE], [STACKED.with_columns(y=1)], {"target": "y"}, "'y' is '0' in row 1"),
    ],
)
def test_refusals(tables, traces, roles, message):
    with pytest.raises(InputError, match=message):
        train(tables, traces, **roles)
