"""Expected values and the limits of single sensors, on simulated gearboxes with planted truth."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from plants import found
from scipy.signal import lfilter

import runout
from runout.data.errors import InputError
from runout.monitoring.basis import envelopes, siblings
from runout.monitoring.regressions import RegressionFit
from runout.questions.anomaly.spec import AnomalySpec
from runout.simulate.gearboxes import simulate_gearboxes

ROW = pl.int_range(pl.len()).over("machine")
FLEET = simulate_gearboxes(1600, machines=3)
NORMAL, LATER = FLEET.filter(ROW < 1200), FLEET.filter(ROW >= 1200)
DURING = (pl.col("machine") == "G2") & ROW.is_between(200, 299)
ROLES = {"id": "machine", "time": "time"}
SETTINGS = "load_kw,speed_rpm,ambient_c"


def scored(result, table):
    return result.model.score_with_findings(table)[0]


@pytest.fixture(scope="module")
def with_settings():
    """A bearing runs hot before a failure, and later all vibration sensors shift at once."""
    check = LATER.with_columns(
        pl.col("bearing_c") + 8 * DURING, pl.col("vibration_mm_s") + ROW.is_between(40, 79)
    )
    when = LATER.filter(DURING)["time"][-1] + timedelta(minutes=5)
    log = pl.DataFrame({"machine": ["G1", "G2"], "time": [datetime(2026, 1, 4), when]})
    options = {"settings": SETTINGS, "failures": log, "horizon": "18h"}
    return runout.anomaly(NORMAL, check=check, **ROLES, **options)


@pytest.fixture(scope="module")
def without_settings():
    """With a past fault, a deadband, and a maximum that would give its sensor away."""
    faulty = NORMAL.with_columns(pl.col("winding_c") + 12 * DURING)
    return runout.anomaly(with_maximum(faulty), **ROLES, deadband={"oil_c": 4})


def with_maximum(table):
    noise = np.random.default_rng(0).random(len(table)).round(3)
    return table.with_columns(bearing_c_max=pl.col("bearing_c") + pl.Series(noise) / 5)


def test_the_regressions_agree_with_least_squares():
    x = np.random.default_rng(0).normal(size=(300, 4)).cumsum(axis=1)
    barred = np.hstack([np.eye(4, dtype=bool)] * 2)
    barred[1, 0] = True
    fit = RegressionFit(x, np.zeros(300, int), [""], np.arange(300) // 100, barred)
    regressions, residuals = fit.without(2, np.full(8, 1e-12))
    inputs = np.c_[x[:, 2:], np.ones(300)]
    weights = np.linalg.lstsq(inputs[:200], x[:200, 0])[0]
    np.testing.assert_allclose(regressions.weights[:, 0], [0, 0, *weights[:2]], atol=2e-3)
    left = x[:, 0] - inputs @ weights
    np.testing.assert_allclose(residuals[:, 0], left[200:] - np.median(left[:200]), atol=0.01)


def test_statistics_of_one_sensor_are_siblings():
    names = ["Gear_Temp_Avg", "max gear temp", "GearTempStd", "gear_temp_2_avg", "oil_temp_avg"]
    assert siblings(names)[0].tolist() == [True, True, True, False, False]


def test_a_maximum_is_known_without_its_name():
    mean, noise, other = np.random.default_rng(0).normal(size=(3, 500))
    columns = [mean, mean + np.abs(noise) / 2, mean + other / 3, mean + other / 3 + 9]
    assert envelopes(np.column_stack(columns))[0].tolist() == [True, True, False, False]


def test_the_tolerance_for_ageing_does_not_depend_on_names():
    rng = np.random.default_rng(0)
    load = rng.normal(size=300)
    values = {
        name: 5 * load + rng.normal(size=300) / 3 + rng.normal(size=300).cumsum() / 10
        for name in ("oil_temp", "pitch_max", "volts", "flow")
    }
    days = pl.DataFrame(values).with_columns(
        time=pl.datetime(2025, 1, 1) + pl.duration(days=pl.int_range(300))
    )
    named, neutral = (
        runout.anomaly(table, time="time", models="expected").model.state.monitor.ensembles[0]
        for table in (days, days.rename({name: f"T{k}" for k, name in enumerate(values)}))
    )
    assert named.behaviour.limits.tolerances.min() > 0
    np.testing.assert_allclose(
        named.behaviour.limits.tolerances, neutral.behaviour.limits.tolerances
    )


def test_an_export_of_every_sixth_reading_raises_no_false_alarms():
    """The level of a tank follows from its last reading and the flow only at the usual pace."""
    flow = np.sin(np.arange(2000) / 5) + np.random.default_rng(0).normal(size=2000) / 20
    level = lfilter([1], [1, -0.9], flow)
    tank = pl.DataFrame({"t": np.arange(2000), "flow": flow, "level": level})
    result = runout.anomaly(tank[:1000], time="t")
    assert scored(result, tank[1000::6])["alarm"].mean() < 0.05


def test_an_event_is_in_the_units_of_its_sensor_and_of_one_machine_or_all(with_settings):
    events = with_settings.tables["events"].filter(pl.col("readings") > 30)
    hot = events.row(by_predicate=pl.col("sensor") == "bearing_c", named=True)
    assert (hot["machine"], hot["fleet_wide"]) == ("G2", 0)
    assert hot["actual"] - hot["expected"] == pytest.approx(8, abs=0.7)
    assert events.filter(sensor="vibration_mm_s")["fleet_wide"].to_list() == [1, 1, 1]
    assert "bearing_c" in with_settings.page.answer and ", expected" in with_settings.page.answer


def test_a_failure_is_kept_out_of_the_normal_data_and_another_is_warned_of(with_settings):
    aside = with_settings.tables["set-aside"].row(0, named=True)
    assert (aside["machine"], aside["start"]) == ("G1", datetime(2026, 1, 3, 6))
    (warning,) = with_settings.tables["warnings"].to_dicts()
    assert warning["lead_days"] == pytest.approx(100 / 144, abs=0.05)
    assert warning["first_reason"].startswith("bearing_c")


def test_settings_never_alarm_and_unseen_ones_give_a_status(with_settings):
    scores = scored(with_settings, LATER.with_columns(pl.col("load_kw") + 3000 * DURING))
    assert scores.filter(DURING)["status"].str.starts_with("load_kw is above").all()
    assert scores.filter(DURING)["score"].is_null().all()
    assert scores["alarm"].mean() < 0.03
    assert not scores["reason_1"].str.contains("load_kw|speed|ambient").any()


def test_the_stated_sensitivity_holds_in_new_data(with_settings):
    (size,) = with_settings.tables["sensitivity"].filter(sensor="oil_c")["smallest_rise"]
    late = ROW >= 300
    shares = [
        scored(with_settings, LATER.with_columns(pl.col("oil_c") + own * late))
        .filter(late)["alarm"]
        .mean()
        for own in (size / 1.5, size * 1.5)
    ]
    assert shares[0] < 0.5 < shares[1]


def test_a_past_fault_is_listed_and_alarms_when_it_returns(without_settings):
    (aside,) = without_settings.tables["set-aside"].to_dicts()
    assert (aside["machine"], aside["sensor"]) == ("G2", "winding_c")
    assert abs(aside["start"] - NORMAL.filter(DURING)["time"][0]) <= timedelta(hours=1)
    later = with_maximum(LATER.with_columns(pl.col("winding_c") + 5 * DURING))
    assert scored(without_settings, later).filter(DURING)["alarm"].mean() > 0.9


@pytest.mark.parametrize("size", [4, 400])
def test_a_fault_neither_hides_behind_its_maximum_nor_drags_others(without_settings, size):
    later = with_maximum(LATER.with_columns(pl.col("bearing_c") + size * DURING))
    scores = scored(without_settings, later).filter(DURING)
    assert scores["reason_1"].str.starts_with("bearing_c").sum() > 90
    assert scores["reason_3"].count() < 10


def test_nothing_within_a_deadband_or_the_rounding_is_an_alarm(without_settings):
    for size, share in ((2, 0), (7, 1)):
        later = with_maximum(LATER.with_columns(pl.col("oil_c") + size * DURING))
        alarm = scored(without_settings, later).filter(DURING)["alarm"]
        assert alarm.mean() == pytest.approx(share, abs=0.1)
    rounded = with_maximum(LATER).with_columns(pl.col(pl.Float64).round())
    assert scored(without_settings, rounded)["alarm"].mean() < 0.02
    hot = rounded.with_columns(pl.col("winding_c") + 8 * DURING)
    assert scored(without_settings, hot).filter(DURING)["alarm"].mean() > 0.9


def test_a_table_of_rows_takes_settings_and_an_unexplained_sensor_is_named():
    rows = NORMAL.select("load_kw", "vibration_mm_s").sample(500, seed=0)
    result = runout.anomaly(rows, settings="load_kw")
    scores = scored(result, pl.DataFrame({"load_kw": [200.0, 1800.0], "vibration_mm_s": 2.8}))
    assert scores["alarm"].to_list() == [1, 0]
    with pytest.raises(InputError, match="no sensor is left"):
        runout.anomaly(rows, settings=rows.columns)
    wanders = pl.Series(np.random.default_rng(0).normal(size=600).cumsum())
    stream = NORMAL[:600].select("time", "load_kw", level=wanders)
    assert found(
        runout.anomaly(stream, settings="load_kw", time="time", models="expected"), "unwatched"
    ) == {"level"}


@pytest.mark.parametrize("given", ["Wear, top=2, b=.5", ["Wear, top=2", "b=.5"]])
def test_a_deadband_may_name_a_sensor_with_a_comma(given):
    spec = AnomalySpec.checked({"normal": "a.csv", "deadband": given})
    assert spec.deadband == ("Wear, top=2", "b=.5")
