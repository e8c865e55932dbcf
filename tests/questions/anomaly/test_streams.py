"""Simulated streams with planted truth."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from browser import PHONE, visit
from plants import command, found
from polars.testing import assert_frame_equal

import runout
from runout.simulate.pumps import simulate_pumps, simulate_stationary

T = pl.col("t")


def scored(result, table, **options):
    return result.model.score_with_findings(table, **options)[0]


def share(scores, start, stop=None):
    return scores.filter(start <= T, (stop or np.inf) > T)["alarm"].mean()


@pytest.fixture(scope="module")
def stream():
    return simulate_stationary(3000, memory=0.6).with_columns(valve=1.0)


@pytest.fixture(scope="module")
def learned(stream):
    return runout.anomaly(stream[:2000], time="t")


def test_the_rate_holds_on_an_autocorrelated_stream():
    streams = [simulate_stationary(24_000, seed=seed) for seed in range(2)]
    results = [runout.anomaly(each[:6000], time="t", false_alarm_rate=0.02) for each in streams]
    rates = [scored(r, s[6000:])["alarm"].mean() for r, s in zip(results, streams, strict=True)]
    assert 0.02 / 1.5 < np.mean(rates) < 0.02 * 1.5
    assert not any(result.findings for result in results)


def test_healthy_data_may_give_no_alarm_and_short_data_says_so(stream):
    result = runout.anomaly(stream, time="t", normal_first=2000, false_alarm_rate=1e-6)
    assert result.tables["events"].is_empty()
    assert "gave no alarm" in result.page.answer
    assert found(result, "too_short") is not None


@pytest.mark.parametrize(
    ("column", "value", "kind"),
    [
        ("s2", pl.col("s2") + 300, "abnormal"),
        ("s2", 0.1, "stuck"),
        ("s2", None, "missing"),
        ("valve", 1.001, "moved"),
    ],
)
def test_a_fault_is_one_event_of_its_kind_that_ends_with_it(stream, learned, column, value, kind):
    during = T.is_between(2400, 2499)
    faulty = stream[2000:].with_columns(pl.when(during).then(value).otherwise(column).alias(column))
    event = scored(learned, faulty, per_event=True).sort("readings").row(-1, named=True)
    assert event["alarm_kind"] == kind
    assert event["reason_1"].split()[0] == column
    assert 2385 <= event["start"] <= 2410
    assert 2499 <= event["end"] <= 2525


def test_a_score_depends_only_on_the_past(stream, learned):
    whole = scored(learned, stream[2000:])
    assert_frame_equal(scored(learned, stream[2000:2300]), whole[:300])
    assert_frame_equal(scored(learned, stream[2000:].reverse()), whole.reverse())
    after_gap = scored(learned, stream[2000:].filter(~T.is_between(2100, 2199)))
    assert after_gap.filter(pl.col("note") == "too little history")["t"].to_list() == [
        2000,
        2001,
        2200,
        2201,
    ]
    shares = learned.model.explain(stream[2000:])[2:]
    np.testing.assert_allclose(shares.drop("t", "output").sum_horizontal(), whole["score"][2:])


@pytest.mark.parametrize("shared", [False, True])
def test_drift_passes_and_a_slow_fault_does_not(shared):
    drifting = ["s1", "s2", "s3"] if shared else ["s1"]
    stream = simulate_stationary(4000, memory=0.5).with_columns(pl.col(drifting) + T / 250)
    result = runout.anomaly(stream[:2000], time="t")
    assert found(result, "drift") == set(drifting)
    assert share(scored(result, stream[2000:]), 2000) < 0.02
    pace = 0.008 if shared else 0.04
    for sensor, slope in (("s1", pace), ("s5", 0.003)):
        faulty = scored(result, stream[2000:].with_columns(pl.col(sensor) + slope * (T - 2000)))
        assert share(faulty, 3700) > 0.95
        assert faulty["reason_1"][-1].startswith(sensor)


def test_a_new_campaign_may_shift_but_not_beyond_all_known_ones():
    stream = simulate_stationary(6000, memory=0.5).with_columns(run=T // 600)
    shifts = np.random.default_rng(0).normal(0, 3, (10, 6))[stream["run"]]
    stream = stream.with_columns(pl.col(f"s{k + 1}") + shifts[:, k] for k in range(6))
    result = runout.anomaly(stream[:4200], time="t", group="run")
    assert share(scored(result, stream[4200:]), 4200) < 0.04
    broken = stream[4200:].with_columns(pl.col("s1") + 60 * (T >= 5400))
    assert share(scored(result, broken), 5550) > 0.95


def test_modes_are_found_and_the_ramps_between_them_pass():
    phase = T % 200
    load = ((phase - 40) / 8).clip(0, 1) - ((phase - 150) / 8).clip(0, 1)
    stream = simulate_stationary(5000, memory=0.5).with_columns(
        pl.col("s1", "s2", "s3") + 60 * load
    )
    result = runout.anomaly(stream[:3000], time="t")
    assert len(result.summary["modes"]) == 2
    scores = scored(result, stream[3000:].with_columns(pl.col("s2") + 4 * (T >= 4600)))
    assert share(scores, 3000, 4600) < 0.03
    assert share(scores, 4600) > 0.8
    assert "changing mode" in scores["note"]


def test_a_mode_that_was_never_seen_raises_its_own_alarm(stream):
    recipes = stream.with_columns(recipe=pl.Series(["A", "B", "C"]).gather(stream["t"] // 1000))
    result = runout.anomaly(recipes, time="t", mode="recipe", normal_first=2000)
    assert set(result.predictions[2000:]["alarm_kind"]) == {"new mode"}
    assert found(result, "new_mode") is not None


def test_an_unsteady_history_is_said_to_be(stream):
    restless = stream.with_columns(pl.exclude("t", "valve") * (1 + (T > 2400)))
    assert found(runout.anomaly(restless, time="t"), "unsteady") is not None


@pytest.mark.parametrize("fault", [6 * T.is_between(2000, 2399), (T - 2500).clip(0) / 25])
def test_unlabelled_faults_are_not_learned_as_a_mode_or_as_drift(stream, fault):
    result = runout.anomaly(stream.with_columns(pl.col("s1", "s2") + fault), time="t", clean=True)
    size = stream.select(fault).to_series().to_numpy()
    removed = result.predictions["anomaly"].to_numpy()
    assert removed[size >= 5].mean() > 0.98
    assert removed[size == 0].mean() < 0.02
    assert len(result.tables["cleaned"]) == np.sum(removed == 0)


def test_a_row_per_sensor_without_a_header(stream, tmp_path):
    values = stream.drop("t", "valve").to_numpy()
    np.savetxt(tmp_path / "normal.dat", values[:300].T)
    np.savetxt(tmp_path / "new.dat", values[300:400] + 9 * np.eye(6)[4])
    result = runout.anomaly(tmp_path / "normal.dat", layout="rows", check=tmp_path / "new.dat")
    assert result.drivers[0]["source"] == "column_5"


def test_labelled_periods_are_counted_without_point_adjustment():
    pumps = simulate_pumps(7, 8)
    result = runout.anomaly(pumps.healthy, check=pumps.later, periods=pumps.faults)
    new = result.predictions.filter(part="new")
    assert result.metrics["recall"]["value"] == pytest.approx(new.filter(label=1)["alarm"].mean())
    assert result.summary["labelled_events"]["events_caught"] == 3
    assert result.baselines["always_alarm"]["precision"] == pytest.approx(new["label"].mean())
    assert found(result, "counter") == {"run_hours"}
    assert ("P2", "flow_m3h") in {event[:2] for event in _blamed(result)}


def _blamed(result):
    return [(e["pump"], e["reason_1"].split()[0]) for e in result.tables["events"].to_dicts()]


def test_the_demo_from_command_to_browser_and_back(tmp_path):
    assert command("demo", "anomaly", "--out", tmp_path) == 0
    seen = visit(tmp_path / "report.html", width=PHONE)
    assert not (seen.errors or seen.requests or seen.clipped)
    for words in ("bearing_c", "pressure_bar is stuck", "Expected band", "Random alarms", "3 of 3"):
        assert words in seen.text
    script = (
        "import sys; from runout.cli import main; main(sys.argv[1:]); "
        "assert not {'sklearn', 'lightgbm'} & set(sys.modules)"
    )
    words = ["score", tmp_path, tmp_path / "inputs/check.csv", "--out", tmp_path / "scores.csv"]
    subprocess.run([sys.executable, "-c", script, *words], check=True, capture_output=True)
    scores, reported = (pl.read_csv(tmp_path / f"{n}.csv") for n in ("scores", "predictions"))
    assert_frame_equal(scores, reported.filter(part="new").select(scores.columns))


def test_machines_that_report_in_turn_are_read_as_streams():
    stamp = pl.from_epoch(T.cast(int) * 60 + 1_700_000_000)
    lines = [simulate_stationary(200, seed=k).with_columns(t=stamp, line=k) for k in range(3)]
    result = runout.anomaly(pl.concat(lines).sort("t"))
    assert result.predictions.columns[:2] == ["line", "t"]
    tags = lines[0].drop("line").unpivot(index="t", variable_name="tag").sort("t")
    for rows in (tags, lines[0].sample(fraction=1, shuffle=True, seed=0)):
        assert (
            runout.anomaly(rows).predictions["t"].sort().equals(lines[0]["t"], check_dtypes=False)
        )


def test_error_codes_in_the_normal_data_do_not_blind_a_sensor():
    rows = simulate_stationary(1300, memory=0.6)
    name = rows.columns[1]
    normal = rows[:1000].with_columns(rows[name][:1000].clone().scatter([50, 450, 850], -9999))
    result = runout.anomaly(normal, time="t")
    assert found(result, "error_codes") == {name}
    shifted = rows[1000:].with_columns(pl.col(name) + 8 * rows[name].std())
    assert scored(result, shifted)["alarm"].mean() > 0.9
