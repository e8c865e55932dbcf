"""New files are read as the training files were."""

import json
from datetime import datetime

import polars as pl
import pytest
from unit_views import content, curves, kinds, train

from runout.data.errors import InputError
from runout.data.roles import ReadOptions
from runout.schema.units import reread_units

TABLE = """part;made;lot;code;force;tool;note;result
p1;13/02/2024;1;007;1.234,5;Etch;x;good
p2;01/03/2024;1;A12;2,5;Etch;y;bad
p3;02/03/2024;2;008;1.500;Bond;z;good
"""
ROLES = {"id": ("part",), "target": "result", "time": "made", "group": "lot", "ignore": ("note",)}
TRACES = "part,t,a,b\np1,0,1,5\np1,1,2,6\np2,0,3,7\np2,1,4,9\n"


def test_one_row_is_read_as_in_training(save):
    units, reading = train([save(TABLE)], **ROLES)
    row = save("TOOL\textra\tforce\tcode\tMade\tpart\nBOND\t?\t1.500\t8\t02/03/2024\tp3\n")
    scored = reread_units([row], [], reading)
    key = ("p3", datetime(2024, 3, 2))
    assert content(scored) == {key: content(units)[key]}
    assert (scored.target, scored.group) == (None, None)


def test_a_new_file_may_prove_another_decimal_mark(save):
    _, reading = train([save(TABLE)], **ROLES)
    row = save("part,code,force,tool,other\np3,8,1.500,Bond,0.5\n")
    assert reread_units([row], [], reading).facts[0, "force"] == 1.5


def test_a_row_of_words_and_blanks_keeps_the_types(save):
    units, reading = train([save(TABLE)], **ROLES)
    scored = reread_units([save("part,made,code,force,tool\n5,,,Bad,\n")], [], reading)
    assert (scored.facts.schema, scored.keys.schema) == (units.facts.schema, units.keys.schema)
    assert scored.facts.row(0) == (None, None, None)


def test_dates_that_training_did_not_settle_need_the_option():
    _, reading = train([pl.DataFrame({"at": ["2024-01-05"], "x": [1]})], time="at")
    new = [pl.DataFrame({"at": ["01/02/2024"], "x": [1]})]
    with pytest.raises(InputError, match="--date-order"):
        reread_units(new, [], reading)
    assert reread_units(new, [], reading, ReadOptions(date_order="day-first")).time[0].month == 2


def test_what_is_needed_is_refused_by_name_until_dropped(save):
    _, reading = train([save(TABLE)], [save(TRACES, "t.csv")], **ROLES)
    table, traces = save("part,force,tool\np1,2,Etch\n"), save("part,t,a\np1,0,1\n", "t.csv")
    with pytest.raises(InputError, match=r"t\.csv lacks 'b'"):
        reread_units([table], [traces], reading)
    with pytest.raises(InputError, match="lacks 'code'"):
        reread_units([table], [traces], reading.without(["b"]))
    with pytest.raises(InputError, match="needs traces of 'a', 'b'"):
        reread_units([table], [], reading)
    scored = reread_units([table], [traces], reading.without(["b", "code"]))
    assert content(scored) == {("p1",): {"force": 2, "tool": "Etch", "a": [(0, 1)]}}
    assert reread_units([table], [], reading.without(["a", "b", "code"])).traces == ()


def test_a_table_of_only_the_target_is_not_needed(save):
    _, reading = train([save("part,y\np1,1\np2,0\n")], [save(TRACES, "t.csv")], target="y")
    scored = reread_units([], [save("B,part,a,t\n5,p7,5,0\n5,p7,5,1\n")], reading)
    assert content(scored) == {("p7",): {"a": [(0, 5), (1, 5)], "b": [(0, 5), (1, 5)]}}


def test_without_a_header_the_count_shows_that_the_target_is_absent(save):
    path = save("1,5,6,7\n0,8,2,9\n")
    _, as_table = train([path], target="column_1")
    _, as_curves = train([], [path], target="column_1")
    assert reread_units([save("1,,3\n")], [], as_table).facts.row(0) == (1, None, 3)
    assert reread_units([save("1,2,3,\n")], [], as_table).facts.row(0) == (2, 3, None)
    assert curves(reread_units([], [save("1,2,3\n")], as_curves)) == [
        {"curve": [(0, 1), (1, 2), (2, 3)]}
    ]
    with pytest.raises(InputError, match="no header and 2 columns, but training had 4"):
        reread_units([save("1,2\n")], [], as_table)


def test_ragged_curves_may_be_longer_or_shorter(save):
    _, reading = train([], [save("y,f_1,f_2,f_3\n1,5,6,7\n0,8,2,\n")], target="y")
    for text, length in (("f_1,f_2,f_3,f_4\n1,2,3,4\n", 4), ("F_1,F_2\n1,2\n", 2)):
        assert reread_units([], [save(text)], reading).traces[0].lengths.tolist() == [length]


def test_one_file_of_a_folder_is_one_unit(save, tmp_path):
    for name in ("w1", "w2"):
        save("t,a\n0,1\n1,2\n", f"in/{name}.csv")
    _, reading = train([], [tmp_path / "in"])
    assert list(content(reread_units([], [save("t,a\n0,1\n", "w7.csv")], reading))) == [("w7",)]


def test_a_tag_that_one_unit_lacks_is_missing_as_in_a_batch(save):
    text = "part,time,tag,value\np1,0,a,1\np1,0,b,2\np1,1,a,3\np1,1,b,4\n"
    units, reading = train([], [save(text + "p2,0,a,5\np2,1,a,6\n")])
    scored = reread_units([], [save("part,time,tag,value\np2,0,A,5\np2,1,A,6\n")], reading)
    assert curves(scored) == curves(units)[1:]
    assert "missing_sensors" in kinds(scored)


def test_columns_that_differed_in_training_stay_apart():
    first = pl.DataFrame({"id": [1, 2], "temp": [1.5, 2.5], "a": [0.5, 0.6]})
    second = pl.DataFrame({"id": [1, 2], "temp": [1.5, 9.5], "b": [0.7, 0.8]})
    units, reading = train([first, second], id=("id",))
    assert reread_units([first[0], second[0]], [], reading).facts.equals(units.facts[0])


def test_a_reading_holds_no_paths_and_few_labels(save, tmp_path):
    rows = "".join(f"part{row},kind{row % 400},{row}\n" for row in range(2000))
    saved = json.dumps(train([save("part,kind,y\n" + rows)], target="y")[1].to_dict())
    assert tmp_path.name not in saved
    assert len(saved) < 1000
