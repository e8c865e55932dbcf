"""A maintenance log becomes breakdowns and spans of observation."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from runout.data.errors import InputError
from runout.data.findings import Assumption
from runout.data.roles import ReadOptions
from runout.schema.work_orders import OrderColumns, read_work_orders
from runout.schema.work_types import find_work_types

START = datetime(2024, 1, 1)


def read(table, corrective=None, **roles):
    frame = pl.DataFrame(table)
    return read_work_orders([frame], OrderColumns(**roles), ReadOptions(), corrective=corrective)


def days(offsets):
    return [START + timedelta(days=float(day)) for day in offsets]


def test_orders_of_one_breakdown_count_once_and_systems_stay_apart():
    log = read(
        {
            "Equipment": ["P1"] * 5,
            "Start": days([0, 0, 0, 0.25, 9]),
            "End": days([0.5, 0.1, 0.25, 1, 9.5]),
            "System": ["pump", "pump", "motor", "pump", "pump"],
            "Work type": ["Corrective"] * 4 + ["Preventive"],
            "Total cost": [100, 20, 7, 3, 50],
        }
    )
    assert log.breakdowns["system", "cost", "downtime", "orders"].rows() == [
        ("motor", 7, 6, 1),
        ("pump", 123, 24, 3),
    ]
    assert log.orders["cost"].sum() == 180
    assert log.shown(log.spans["stop"])[0] == days([9])[0]


def test_a_list_of_events_keeps_two_at_one_age():
    log = read({"id": [1, 1, 1, 2], "time": [5, 5, 9, 7], "status": [1, 1, 0, 0]})
    assert log.breakdowns["machine", "time"].rows() == [(0, 5), (0, 5)]
    assert log.spans["start", "stop"].rows() == [(0, 9), (0, 7)]


@pytest.mark.parametrize("follow_ups", [0, 300])
def test_close_orders_are_merged_only_where_chance_does_not_explain_them(follow_ups):
    rng = np.random.default_rng(0)
    machine, day = rng.integers(0, 30, 600), rng.uniform(0, 1000, 600)
    machine = np.r_[machine, machine[:follow_ups]]
    day = np.r_[day, day[:follow_ups] + rng.uniform(0, 0.5, follow_ups)]
    log = read({"asset": machine, "date": days(day), "cost": np.ones(len(day))})
    assert log.breakdowns.height == pytest.approx(600, abs=20 * bool(follow_ups))
    assert log.breakdowns["cost"].sum() == len(day)


def test_a_machine_is_not_observed_before_it_arrives():
    day = [*range(0, 1000, 10), *range(600, 1000, 10), 500]
    log = read({"asset": ["old"] * 100 + ["new"] * 40 + ["sound"], "date": days(day)})
    start = log.spans["start"] - log.spans["start"].min()
    assert dict(zip(log.ids["asset"], start, strict=True)) == {"new": 600, "old": 0, "sound": 0}
    assert log.spans["stop"].n_unique() == 1


@pytest.mark.parametrize(
    ("name", "labels", "preventive"),
    [
        ("PMType", ["PM01", "PM02", "PM06"], [False, True, False]),
        ("kind", ["Unplanned", "planned", "not planned"], [False, True, False]),
        ("art", ["Störung", "Wartung", "Inspektion"], [False, True, True]),
        ("planned", ["yes", "no", None], [True, False, False]),
        ("status", ["planned", "open", "closed"], None),
        ("shift", ["AM", "PM", "PM"], None),
        ("order type", ["ZA", "ZB", "ZB"], None),
    ],
)
def test_preventive_work_is_known_by_its_words(name, labels, preventive):
    table, findings = pl.DataFrame({name: labels}), []
    types = find_work_types(table, None, "log", findings)
    assert (types and types.preventive(table).to_list()) == preventive
    assert any(isinstance(f, Assumption) for f in findings) == (name not in ("status", "shift"))


def test_the_corrective_types_can_be_named():
    table = {"asset": ["a"] * 3, "date": days([0, 5, 9]), "type": ["ZA", "ZB", "PM02"]}
    assert read(table, "type=za").breakdowns.height == 1
    assert read(table, "all").breakdowns.height == 3
    with pytest.raises(InputError, match="never holds 'ZC'"):
        read(table, "type=ZC")


def test_downtime_is_in_hours():
    log = read({"asset": ["a"] * 2, "date": days([0, 5]), "Downtime (min)": [90, -1]})
    assert log.breakdowns["downtime"].to_list() == [1.5, None]
