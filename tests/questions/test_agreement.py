"""Two questions given the same messy file agree on its roles, labels and valid values."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from runout.data.roles import ReadOptions, Roles
from runout.pipeline.registry import module_of
from runout.schema.fleet.training import read_plant
from runout.survey.outcomes import gather_outcomes

SENSORS = ("pressure", "heat", "flow")
OUTCOMES = [("pass", "fail"), ("OK", "NOK"), ("good", "scrap"), ("PASS", "FAIL")]


@dataclass(frozen=True)
class View:
    """What a question made of a file. None where it has no use for a role."""

    values: dict
    id: tuple | None = None
    time: str | None = None
    bad: tuple | None = None


def messy(values, rng):
    """Cells with a few kinds of mess, and the readings that they hold."""
    values = values.round(3)
    cells = values.astype(str).astype(object)
    if rng.random() < 0.3:
        cells += " bar"
        cells[-20:] = [f"{100 * value:.1f} kPa" for value in values[-20:]]
    lost = ["-9999", "65535", "-999.9", "0", "9.333.333.333", "4816666667", "Bad", "", "9.9e37"]
    rows = iter(rng.permutation(np.arange(2, len(values), 5)))
    for cell in rng.choice(lost, 3, replace=False).repeat(2):
        row = next(rows)
        cells[row], values[row] = cell, np.nan
    row = next(rows)
    cells[row] = rng.choice(["<", "> "]) + cells[row]
    return cells.astype(str), values


def write(folder, rng, columns):
    """Add the sensors and write the file; return its path and their readings."""
    count, readings = len(next(iter(columns.values()))), {}
    for name in SENSORS:
        columns[name], readings[name] = messy(rng.normal(rng.uniform(30, 90), 2, count), rng)
    table = pl.DataFrame(columns).select(rng.permutation(list(columns)).tolist())
    table.write_csv(path := folder / "file.csv", separator=rng.choice([",", ";", "\t"]))
    return path, readings


def prepared(question, **options):
    spec = module_of(question, "spec").SPEC.checked(options)
    return module_of(question, "question").QUESTION(spec).prepare()


def of_units(units, bad=None):
    sensors = {name: own for each in units.traces for name, own in each.by_sensor.items()}
    return View(units.facts.to_dict() | sensors, units.roles.id, None, bad)


def of_fleet(fleet):
    return View(fleet.traces.by_sensor, fleet.roles.id, fleet.roles.time)


def of_anomaly(data):
    roles, values = data.schema.reading["roles"], data.given.values.T
    return View(dict(zip(data.given.names, values, strict=True)), (*roles["id"],), roles["time"])


def check(views, readings, **expected):
    for question, view in views.items():
        for role, value in expected.items():
            assert getattr(view, role) in (value, None), (question, role)
        names = readings.keys() & view.values.keys()
        assert names, question
        for name in names:
            ours, theirs = (np.asarray(own[name], float) for own in (view.values, readings))
            ours, theirs = (np.sort(own[~np.isnan(own)]) for own in (ours, theirs))
            np.testing.assert_allclose(ours, theirs, err_msg=f"{question}, {name}")


@pytest.mark.parametrize("seed", range(6))
def test_a_table_of_units(seed, tmp_path):
    rng, count = np.random.default_rng(seed), 150
    id = str(rng.choice(["serial", "part_id", "Unit ID"]))
    good, bad = OUTCOMES[rng.integers(len(OUTCOMES))]
    is_bad = rng.random(count) < rng.choice([0.2, 0.8])
    columns = {id: [f"U{k:03}" for k in range(count)], "result": np.where(is_bad, bad, good)}
    path, readings = write(tmp_path, rng, columns)

    survey = prepared("describe", file=path, target="result").tables[0]
    outcomes = gather_outcomes(survey, [], "result")
    quality = prepared("quality", table=path, target="result")
    scored = prepared("evaluate", file=path, truth="result", score="heat")
    labelled = prepared("anomaly", normal=path, target="result")
    views = {
        "describe": View(survey.frame.to_dict(), survey.id, survey.time, outcomes.target.bad),
        "quality": of_units(quality.units, quality.target.target.bad),
        "diagnose": of_units(prepared("diagnose", table=path, target="result").units),
        "evaluate": View({"heat": scored.predictions.risk}, bad=scored.target.target.bad),
        "anomaly": of_anomaly(prepared("anomaly", normal=path, ignore="result")),
    }
    check(views, readings, id=(id,), time=None, bad=(bad,))
    assert (labelled.given.labels == is_bad).all()


@pytest.mark.parametrize("seed", range(6))
def test_the_readings_of_machines(seed, tmp_path):
    rng, machines, days = np.random.default_rng(seed), 6, 40
    id = str(rng.choice(["machine", "asset_id", "Pump"]))
    time = str(rng.choice(["time", "Date", "timestamp"]))
    stamps = [datetime(2025, 1, 1, 6) + timedelta(day) for day in range(days)]
    form = rng.choice(["%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M", "%m/%d/%Y %H:%M"])
    names = [f"M{k}" for k in range(machines)]
    columns = {id: np.repeat(names, days), time: [f"{at:{form}}" for at in stamps] * machines}
    path, readings = write(tmp_path, rng, columns)
    failures = pl.DataFrame({id: names * 3, time: np.repeat(stamps[13::13], machines).tolist()})

    survey = prepared("describe", file=path).tables[0]
    series = prepared("forecast", series=path, target="heat", horizon=2)
    # Its dataset goes on to blank the readings of machines that stand still.
    sources = dict.fromkeys(("maintenance", "events", "attributes"), ())
    sources |= {"readings": (path,), "failures": (failures,)}
    unset = dict.fromkeys(("lead", "known_after", "component", "corrective"))
    plant, _ = read_plant(
        sources, Roles(), ReadOptions(), horizon="2d", ignore=(), trust=(), **unset
    )
    views = {
        "describe": View(survey.frame.to_dict(), survey.id, survey.time),
        "anomaly": of_anomaly(prepared("anomaly", normal=path, stream=True)),
        "forecast": View(
            {"heat": np.concatenate([history.y for history in series.histories])},
            series.schema.ids,
            series.schema.grid.name,
        ),
        "failure": of_fleet(plant.fleet),
        "life": of_fleet(prepared("life", readings=path, failures=failures).records.fleet),
        "curves": of_units(prepared("curves", traces=path).units),
    }
    check(views, readings, id=(id,), time=time)


@pytest.mark.parametrize("order", ["engine", "cycle"])
def test_machines_that_count_cycles_in_any_order(order, tmp_path):
    rows = pl.DataFrame({"engine": np.arange(120) // 30 + 1, "cycle": np.arange(120) % 30 + 1})
    columns = rows.sort(order, maintain_order=True).to_dict()
    path, readings = write(tmp_path, np.random.default_rng(1), columns)
    survey = prepared("describe", file=path).tables[0]
    lives = prepared("life", readings=path, all_failed=True)
    assert (survey.id, survey.time) == (("engine",), "cycle")
    check({"life": of_fleet(lives.records.fleet)}, readings, id=survey.id, time=survey.time)


def test_the_sites_of_wafers(tmp_path):
    rng, site = np.random.default_rng(0), np.arange(200)
    columns = {"wafer": [f"W{k}" for k in site // 25], "x": site % 5, "y": site // 5 % 5}
    path, readings = write(tmp_path, rng, columns)
    wafers = prepared("wafers", maps=path, value=SENSORS).wafers
    views = {
        "describe": View(prepared("describe", file=path).tables[0].frame.to_dict()),
        "wafers": View(dict(zip(wafers.maps.names, wafers.maps.values.T, strict=True))),
    }
    check(views, readings)
