"""Lives from logs: each component has its own, and preventive work is no failure."""

from datetime import datetime, timedelta
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import runout
from runout.data.content import Page
from runout.data.errors import InputError
from runout.questions.life._components import _reword
from runout.questions.life._data import read_training_lives
from runout.questions.life.spec import LifeSpec

pytestmark = pytest.mark.filterwarnings("ignore::runout.FindingWarning")
START = datetime(2020, 1, 1)
TRUTH = {"gearbox": (3.0, 400.0), "generator": (1.2, 250.0)}


def at(*days):
    return [START + timedelta(days=float(day)) for day in days]


def simulated_log(seed=0, machines=80):
    """1,500 days of machines that ran long before. Half the parts are due at 0.8 of their scale."""
    rng, rows = np.random.default_rng(seed), []
    for machine in range(machines):
        for name, (shape, scale) in TRUTH.items():
            day = -2000.0
            while day < 1500:
                life, due = scale * rng.weibull(shape), rng.choice([0.8 * scale, np.inf])
                day += min(life, due)
                rows.append(
                    (f"T{machine}", day, name, "Corrective" if life < due else "Preventive")
                )
    rows = [(m, *at(day), *rest) for m, day, *rest in rows if 0 <= day < 1500]
    return pl.DataFrame(rows, ["turbine", "date", "component", "work type"], orient="row")


def test_each_component_gets_its_planted_weibull_and_is_scored_from_the_log(tmp_path):
    log = simulated_log()
    result = runout.life(failures=log, horizon="90d")
    for name, (shape, scale) in TRUTH.items():
        fit = result.segments[name].summary["weibull"]
        assert (fit["shape"], fit["scale"]) == pytest.approx((shape, scale), rel=0.1)
    failed = log.filter(pl.col("work type") == "Corrective")
    worst, count = failed["component"].value_counts(sort=True).row(0)
    assert f"{worst} fails most: {count:,} of their {len(failed):,} failures" in result.page.answer
    keys = ["component", "turbine"]
    scores = runout.load(result.save(tmp_path / "out")).score(failures=log).sort(keys)
    last = log.group_by(keys).agg(pl.col("date").max()).sort(keys)["date"]
    ages = (log["date"].max() - last).dt.total_seconds() / 86_400
    assert scores["age"].to_list() == pytest.approx(ages.to_list(), abs=1e-3)
    expected = result.tables["predictions"].sort(keys)["probability"]
    assert scores["probability"].to_list() == pytest.approx(expected.to_list())


def test_components_with_no_signal_are_not_called_safe():
    blind = SimpleNamespace(
        verdict="no signal", tables={"predictions": {"action": pl.Series([""])}}
    )
    page = _reword({"seal": 9}, Page(title="", answer="", sections=[]), {"seal": blind})
    assert page.action == "Do not act on the forecasts for 'seal'."


def test_lives_are_cut_censored_and_entered_late():
    failures = pl.DataFrame(
        {
            "machine": ["a", "a", "a", "b", "b", "c"],
            "date": at(100, 130.5, 160, 110, 150, 200),
            "component": ["seal", "seal", "motor", "seal", "seal", "motor"],
        }
    )
    # The entry of day 130 has no time of day, and is the repair of that day's failure.
    repairs = pl.DataFrame(
        {
            "machine": ["a"] * 4,
            "date": at(80, 130, 170, 180),
            "part": [None, "Seal", "seal", "motor"],
        }
    )
    result = runout.life(failures=failures, maintenance=repairs, component="component=seal")
    assert result.tables["lifetimes"]["machine", "age", "ended_by"].rows() == [
        ("a", 20, "failure"),
        ("a", 30.5, "failure"),
        ("a", 39.5, "replacement"),
        ("a", 30, "end of observation"),
        ("b", 40, "failure"),
        ("b", 50, "end of observation"),
    ]
    assert result.tables["predictions"]["action"][2] == "check data"  # its seal's age is not known


def test_a_life_from_before_the_failure_log_counts_only_from_then():
    log = simulated_log(machines=20).filter(component="gearbox")
    is_early = pl.col("date") < at(700)[0]
    repairs = log.filter(is_early).drop("work type")
    lives = runout.life(failures=log.filter(~is_early), maintenance=repairs).tables["lifetimes"]
    watched_from = lives["start"] + (lives["entry"] * 86_400e6).cast(pl.Duration("us"))
    assert watched_from.min() >= at(700)[0]
    assert (lives["entry"] > 0).sum() >= 18


def test_with_readings_only_its_own_failures_and_replacements_restart_a_life():
    readings = pl.DataFrame({"machine": "a", "date": at(*range(100)), "heat": np.sin(range(100))})
    log = pl.DataFrame(
        {
            "machine": "a",
            "date": at(20, 30, 50, 60, 70),
            "component": ["gearbox", "generator", "generator", "generator", "gearbox"],
            "type": ["breakdown", "breakdown", "inspection", "preventive", "preventive"],
        }
    )

    def lives(**options):
        spec = LifeSpec.checked({"readings": readings, "failures": log, **options})
        schema, records = read_training_lives(spec)
        again = schema.reread(LifeSpec.scoring_inputs({"readings": readings, "failures": log}))
        assert again.lives.end.tolist() == records.lives.end.tolist()
        return list(zip(records.lives.end / 24, records.lives.failed, strict=True))

    assert lives(component="component=generator") == [(30, True), (30, False), (39, False)]
    assert [end for end, _ in lives(component="none")] == [20, 10, 30, 10, 29]
    with pytest.raises(InputError, match="--component component=NAME"):
        lives(indicator="heat", fails_at=2)
