"""Curves nested in JSON, in the shapes that controllers write."""

import json

import pytest

from runout.data.errors import InputError
from runout.data.roles import ReadOptions, Roles
from runout.read import read_table, read_units, reread_units

ANGLE, TORQUE = [0, 10, 20], [0.5, 1, 4]


def tightening(serial, peak):
    steps = [
        {"name": "run down", "graph": {"time values": [0, 0.1], "torque values": [0, 0.4]}},
        {"name": "final", "graph": {"time values": [0.2], "torque values": [peak]}},
    ]
    return {"serial": serial, "result": "OK" if peak > 3 else "NOK", "steps": steps}


def written(path, *records, encoding="utf-8"):
    path.write_text("\n".join(map(json.dumps, records)), encoding)
    return path


@pytest.mark.parametrize(
    "curves",
    [
        {"angle": ANGLE, "torque": TORQUE, "window": [1, 9]},
        {"trace": {"angle": {"values": ANGLE}, "torque": {"unit": "Nm", "values": TORQUE}}},
        {"points": [{"angle": a, "torque": t} for a, t in zip(ANGLE, TORQUE, strict=True)]},
        {
            "data": [
                {"name": "angle", "values": ANGLE},
                {"name": "torque", "unit": "Nm", "values": TORQUE},
            ]
        },
    ],
)
def test_each_shape_gives_a_row_per_sample(tmp_path, curves):
    table = read_table(written(tmp_path / "a.json", {"serial": "J1", **curves}, encoding="utf-16"))
    assert table.frame["serial", "angle", "torque"].rows() == [
        *zip(["J1"] * 3, ANGLE, TORQUE, strict=True)
    ]
    assert table.units.get("torque") == ("Nm" if "Nm" in str(curves) else None)


@pytest.mark.parametrize("is_one_file", [True, False])
def test_tightenings_are_traces_with_steps_and_are_scored_alike(tmp_path, is_one_file):
    records = [tightening(f"J{k}", k) for k in range(1, 7)]
    (folder := tmp_path / "in").mkdir()
    for k, own in enumerate([records] if is_one_file else [[each] for each in records]):
        written(folder / f"{k}.json", *own)
    units, schema = read_units([], [folder], Roles(target="result", step="step"), ReadOptions())
    assert units.target.to_list() == ["NOK"] * 3 + ["OK"] * 3
    assert units.keys.to_series().to_list() == [each["serial"] for each in records]
    (trace,) = reread_units(
        [], [written(tmp_path / "new.json", tightening("J9", 5))], schema
    ).traces
    assert (trace.sensors, trace.values[0].tolist()) == (("torque",), [0, 0.4, 5])
    assert trace.along.tolist() == [0, 0.1, 0.2]
    as_table, _ = read_units([folder], [], Roles(target="result"), ReadOptions())
    assert len(as_table) == 6


def test_records_without_an_id_are_numbered_and_one_without_a_curve_stays(tmp_path):
    curve = {"angle": ANGLE, "torque": TORQUE}
    frame = read_table(written(tmp_path / "a.json", curve, {"aborted": True}, curve)).frame
    assert frame["curve"].to_list() == ["a 1"] * 3 + ["a 2"] + ["a 3"] * 3


def test_half_a_character_in_a_name_is_replaced(tmp_path):
    path = written(tmp_path / "a.json", {"angle": ANGLE, "\ud800": TORQUE})
    assert read_table(path).frame.columns == ["angle", "?"]


def test_short_lists_are_no_curves(tmp_path):
    path = written(tmp_path / "a.json", *({"x": k, "bins": [k, 2]} for k in range(3)))
    assert read_table(path).frame.rows() == [(0,), (1,), (2,)]


@pytest.mark.parametrize(
    "text",
    [json.dumps(tightening("J1", 4))[:-9], '{"a":' + "[" * 9999 + "]" * 9999 + "}"],
    ids=["cut", "deep"],
)
def test_damage_is_refused(tmp_path, text):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(InputError, match="JSON"):
        read_table(tmp_path / "a.json")
