"""Ids and axes that only their values give away."""

import numpy as np
import polars as pl
import pytest

from runout import InputError
from runout.data.roles import ReadOptions, Roles
from runout.schema.fleet import read_fleet
from runout.schema.units import read_units

ORDERS = {
    "by unit": lambda rows: rows,
    "by time": lambda rows: rows.sort("Zyklus", "Anlage"),
    "by time, which comes first": lambda rows: rows.sort("Zyklus")[["Zyklus", "Anlage", "Kraft"]],
    "shuffled": lambda rows: rows.sample(fraction=1, shuffle=True, seed=0),
}


def wear(units=30, cycles=20):
    unit, cycle = np.divmod(np.arange(units * cycles), cycles)
    force = 0.2 * cycle + np.random.default_rng(0).normal(0, 0.3, len(unit))
    return pl.DataFrame({"Anlage": unit + 1, "Zyklus": cycle + 1, "Kraft": force})


@pytest.mark.parametrize("order", ORDERS)
def test_the_unit_and_the_axis_are_found_in_any_order_of_rows(order):
    rows = ORDERS[order](wear())
    fleet, _ = read_fleet([rows], Roles(), ReadOptions())
    assert (fleet.roles.id, fleet.roles.time) == (("Anlage",), "Zyklus")
    units, _ = read_units([], [rows], Roles(), ReadOptions())
    assert (units.roles.id, units.traces[0].axis, len(units)) == (("Anlage",), "Zyklus", 30)
    assert units.traces[0].along[:20].tolist() == list(range(1, 21))


def test_a_numbered_machine_is_found_behind_the_sensors():
    rows = wear().select(pl.date(2024, 1, "Zyklus"), "Kraft", pl.lit(1.5), "Anlage")
    assert read_fleet([rows], Roles(), ReadOptions())[0].roles.id == ("Anlage",)
    hourly = rows.rename({"Anlage": "hour"})
    assert read_fleet([hourly], Roles(), ReadOptions())[0].roles.id == ()


@pytest.mark.parametrize("column", [pl.col("Zyklus").sin(), 21 - pl.col("Zyklus")])
def test_a_setpoint_or_a_countdown_is_no_axis(column):
    rows, roles = wear().with_columns(Zyklus=column), Roles(id=("Anlage",))
    assert read_fleet([rows], roles, ReadOptions())[0].roles.time is None
    assert read_units([], [rows], roles, ReadOptions())[0].traces[0].sensors == ("Zyklus", "Kraft")


def test_tables_with_the_same_ids_in_another_order_are_not_joined_by_position():
    facts = pl.DataFrame({"Nr": range(9), "force": np.linspace(1, 2, 9)})
    results = pl.DataFrame({"Nummer": range(8, -1, -1), "mass": np.linspace(3, 4, 9)})
    with pytest.raises(InputError, match="Say which columns mean the same with --link"):
        read_units([facts, results], [], Roles(), ReadOptions())


def test_machines_of_one_name_in_two_lines_stay_apart():
    number = pl.col("Anlage") - 1
    rows = wear().select(line=number % 2, machine=number // 2, hours="Zyklus", force="Kraft")
    fleet, _ = read_fleet([rows.sort("hours")], Roles(), ReadOptions())
    assert (fleet.roles.id, fleet.roles.time, len(fleet)) == (("line", "machine"), "hours", 30)
    alone = rows.with_columns(machine=2 * pl.col("machine") + pl.col("line"))
    assert read_fleet([alone], Roles(), ReadOptions())[0].roles.id == ("machine",)


def test_spectra_whose_axis_is_named_by_its_unit_lie_in_columns():
    spectra = wear().pivot("Anlage", index="Zyklus").rename({"Zyklus": "nm"})
    spectra = spectra.rename(lambda name: name if name == "nm" else f"S{name}")
    units, _ = read_units([], [spectra], Roles(), ReadOptions())
    assert (len(units), units.traces[0].axis) == (30, "nm")
