"""Features, labels, splits and counting, none of which needs a fitted model."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runout import InputError
from runout.decide import Costs
from runout.features.fleet import PeerBaselines
from runout.questions.failure._data import read_data
from runout.questions.failure._fixed_interval import age_replacements
from runout.questions.failure._splits import choose_split
from runout.questions.failure.spec import FailureSpec
from runout.schema.fleet.plant import reread_plant
from runout.simulate.fleet import simulate_fleet
from runout.validation.visits import Goal, Watch

START = datetime(2025, 1, 1)
DAY = 86_400
SIMULATED = simulate_fleet(machines=6, days=150, every=12, seed=1)


def inputs(change=lambda table: table):
    return {
        "readings": change(SIMULATED.readings),
        "failures": change(SIMULATED.failures),
        "maintenance": change(SIMULATED.maintenance),
        "events": [change(SIMULATED.errors), change(SIMULATED.shifts)],
        "attributes": [SIMULATED.machines, SIMULATED.operators],
    }


def data_of(**options):
    return read_data(FailureSpec.checked(options))


@pytest.fixture(scope="module")
def data():
    return data_of(**inputs(), horizon="3d")


def features(data, plant, until):
    readings = plant.fleet.readings
    at = readings.only(np.flatnonzero(readings.times <= until))
    order = np.argsort(np.array(plant.fleet.names)[at.machines], kind="stable")
    return data.encoder.matrix(plant, at).x[order]


@pytest.mark.parametrize("deleted", [True, False])
@settings(max_examples=3, deadline=None, derandomize=True)
@given(hours=st.integers(24 * 20, 24 * 140))
def test_nothing_after_a_time_changes_a_feature_at_it(data, deleted, hours):
    cut = START + timedelta(hours=hours)
    until, later = (cut - datetime(1970, 1, 1)).total_seconds(), pl.col("time") > cut

    def tampered(table):
        if deleted:
            return table.filter(~later)
        future = table.filter(later).with_columns(
            pl.col(pl.Float64) * -1e6,
            pl.col(pl.String).shuffle(seed=1),
            time=cut + (pl.col("time") - cut) / 7,
        )
        return pl.concat([table.filter(~later), future])

    given = FailureSpec.scoring_inputs(inputs(tampered))
    plant = data.downtime.blanked(reread_plant(given, data.schema, given.options))
    np.testing.assert_array_equal(features(data, plant, until), features(data, data.plant, until))


def test_every_kind_of_input_gives_features_but_remarks_and_ids_do_not(data):
    names = {measure.name for measure in data.matrix.measures}
    assert names >= {
        "vibration, trend over 3 days",
        "vibration, maximum of the last full 3 days",
        "pressure, last 3 days against its own past, in SDs",
        "E2, count in 3 days",
        "age of filter",
        "model is large",
        "experience_years",
    }
    assert not [name for name in names if "foreman" in name or "Ada" in name or "P1" in name]


def test_a_logs_columns_are_told_apart():
    errors = SIMULATED.errors.with_columns(
        pl.col("code").str.slice(1).cast(int),
        description=pl.when(pl.col("code") == "E2").then(pl.lit("leak")).otherwise(pl.lit("other")),
        severity=pl.int_range(pl.len()) / 7,
        duration=pl.int_range(pl.len()) / 3,
        shift=pl.lit("night"),
    )
    failures = SIMULATED.failures.select("machine", "time", pl.lit("A").alias("model"), "component")
    schema = data_of(
        readings=SIMULATED.readings, failures=failures, events=errors, horizon="3d"
    ).schema
    assert (schema.events[0].codes, schema.events[0].states) == (("code",), ("shift", "severity"))
    assert schema.failures.codes == ("component",)


def test_a_large_fleet_is_looked_at_less_often_than_it_is_read(monkeypatch):
    monkeypatch.setattr("runout.questions.failure._data._MOST_MOMENTS", 100)
    thinned = data_of(**inputs(), horizon="6d")
    assert np.median(np.diff(thinned.at.times)) == thinned.interval == 2 * DAY
    assert "thinned_moments" in {finding.kind for finding in thinned.findings}


def test_the_fleets_norm_is_that_of_a_machines_own_model(data):
    matrix = data.matrix
    norms = PeerBaselines.learn(matrix.x, matrix.measures)
    column = next(n.column for n in norms.each if matrix.measures[n.column].source == "current")
    is_large = matrix.x[:, [m.name for m in matrix.measures].index("model is large")] > 0
    departure = norms.applied(matrix.x)[:, column]
    assert [np.nanmedian(departure[own]) for own in (is_large, ~is_large)] == pytest.approx(
        [0, 0], abs=1e-4
    )


def days(*numbers):
    return [START + timedelta(days=number) for number in numbers]


def one_machine(**options):
    readings = pl.DataFrame({"time": days(*range(20)), "heat": np.arange(20) * 7 % 5 + 0.5})
    failures = pl.DataFrame({"time": days(5, 5, 12.5), "part": ["belt", "seal", "seal"]})
    usual = {"readings": readings, "failures": failures, "horizon": "3d", "known_after": "0"}
    data = data_of(**usual | options)
    day = np.round((data.at.times - data.fleet.traces.along[0]) / DAY).astype(int)
    marks = dict(zip(day, ("?" if np.isnan(y) else str(int(y)) for y in data.y), strict=True))
    return data, "".join(marks.get(number, "-") for number in range(20))


REPAIRS = pl.DataFrame({"time": days(5.5, 13.2, 60), "part": ["belt", "seal", "belt"]})
WITH_END = pl.DataFrame({"failed": days(5, 12.5), "restored": days(7.5, 13.5)})


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "00111-00001110000???"),
        ({"lead": "2d"}, "0011?-00001??0000???"),
        ({"downtime": "2d"}, "00111--000111--00???"),
        ({"maintenance": REPAIRS}, "00111-0000111-000???"),
        ({"failures": WITH_END.rename({"failed": "time"})}, "00111---00111-000???"),
    ],
)
def test_labels(options, expected):
    assert one_machine(**options)[1] == expected


def test_two_components_at_once_are_one_failure():
    data, _ = one_machine()
    assert data.labels.failures.components.tolist() == [[True, True], [False, True]]
    assert data.labels.of_components(3 * DAY)[data.y == 1].sum(axis=0).tolist() == [3, 6]


def test_a_retired_machine_and_a_failure_log_that_stops_leave_outcomes_unknown():
    fleet = simulate_fleet(machines=20, days=300, every=48, seed=2)
    stop = START + timedelta(days=200)
    failures = fleet.failures.filter(pl.col("time") < stop)
    data = data_of(readings=fleet.readings, failures=failures, horizon="3d")
    assert np.isnan(data.y[data.at.times > (stop - datetime(1970, 1, 1)).total_seconds()]).all()
    assert not (data.y[data.at.offsets[1:] - 1] == 0).any()


@pytest.mark.parametrize("options", [{}, {"test_from": "2025-04-10"}, {"new_machines": True}])
def test_no_label_window_crosses_a_cut(data, options):
    splitter = choose_split(data, FailureSpec.checked(inputs() | {"horizon": "3d"} | options))
    for fold in splitter.folds:
        for train, held in ((fold.train, fold.test), *fold.tuning):
            learned = train.knows(3 * DAY)
            assert data.at.times[learned].max() + 3 * DAY < data.at.times[held].min()
        for _, held in fold.tuning:
            assert not np.isin(held, fold.test).any()
        shared = fold.train.machines[data.at.machines[fold.test]]
        assert shared.any() != ("new_machines" in options)


def test_columns_that_give_the_failure_away_are_left_out():
    nearest = SIMULATED.failures.select("machine", failed="time").sort("failed")
    joined = SIMULATED.readings.sort("time").join_asof(
        nearest,
        left_on="time",
        right_on="failed",
        by="machine",
        strategy="forward",
        check_sortedness=False,
    )
    left = (pl.col("failed") - pl.col("time")).dt.total_hours()
    readings = joined.with_columns(left=left, doomed=(left < 48).fill_null(False) * 1).drop(
        "failed"
    )
    options = {"readings": readings, "failures": SIMULATED.failures, "horizon": "3d"}
    for trusted, kept in (((), set()), (("doomed",), {"doomed"})):
        sources = {measure.source for measure in data_of(**options, trust=trusted).matrix.measures}
        assert sources & {"left", "doomed", "vibration"} == {"vibration", *kept}


def test_a_repair_dated_without_a_time_of_day_cannot_precede_its_failure():
    dated = SIMULATED.maintenance.with_columns(pl.col("time").dt.date())
    data = data_of(**inputs() | {"maintenance": dated}, horizon="3d")
    true = data_of(**inputs(), horizon="3d").plant.repairs.timeline.times
    assert (data.plant.repairs.timeline.times > true).all()


@pytest.mark.parametrize(("given", "delay"), [({}, DAY), ({"known_after": "0"}, 0)])
def test_daily_means_are_known_at_the_end_of_their_day(given, delay):
    means = SIMULATED.readings.group_by("machine", pl.col("time").dt.date()).mean()
    data = data_of(readings=means, failures=SIMULATED.failures, horizon="3d", **given)
    assert data.plant.fleet.time.min() == START + timedelta(seconds=delay)


def test_episodes():
    times = np.arange(20.0)
    warns = (times >= 12) & (times < 15)
    watch = Watch(times, (times >= 15) * 1, warns, warns, np.ones(20), 3.0)

    def count(*moments):
        alarm = np.isin(times, moments)
        return watch.first_alarms(alarm).tolist(), watch.needless(alarm).tolist()

    assert count(1, 3, 4) == ([-1], [1, 4])
    assert count(11, 13, 14, 15) == ([13], [15])
    assert count(*range(20)) == ([12], [0, 3, 6, 9, 15, 18])  # alarming throughout is not free


def test_the_threshold_follows_the_goal():
    rng, times = np.random.default_rng(0), np.arange(4000.0)
    warns = times % 40 == 39
    watch = Watch(times, (times // 40).astype(int), warns, warns, np.ones(4000), 1.0)
    score = rng.normal(size=4000) + 2.5 * warns

    def outcome(goal):
        caught, needless = watch.sweep(score, np.array([goal.threshold(watch, score)]))
        return caught[0], needless[0]

    assert 90 <= outcome(Goal(recall=0.9))[0] <= 93
    assert 25 <= outcome(Goal(false_alarms=0.01))[1] <= 40
    # Bayes' rule for two normals: half their distance, plus the log of the odds over the distance.
    best = 1.25 + np.log(39 / 10) / 2.5
    assert Goal(Costs(10, 1)).threshold(watch, score) == pytest.approx(best, abs=0.3)
    assert Goal(Costs(1, 1)).threshold(watch, -score) == np.inf


def test_the_fixed_interval_replaces_a_wearing_part_just_before_it_fails():
    readings = pl.DataFrame({"time": days(*range(600)), "heat": np.arange(600) * 7 % 5 + 0.5})
    failures = pl.DataFrame({"time": days(*np.arange(0.5, 600, 50))})
    data = data_of(
        readings=readings, failures=failures, horizon="1d", cost_miss=10, cost_false_alarm=1
    )
    (part,), rows = age_replacements(data), np.arange(1, len(data.at))
    age = part.fit(rows)
    missed, visits = (each.sum() for each in part.predict(age, rows))
    assert 45 * DAY < age < 50 * DAY
    assert (missed, visits) == pytest.approx((0, 600 * DAY / age), abs=0.5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"failures": ()}, "runout anomaly"),
        ({"horizon": ()}, "Give --horizon"),
        ({"horizon": "soon"}, "such as 14d"),
        ({"horizon": "24"}, "needs a unit"),
        ({"lead": "3d"}, "shorter than"),
        ({"ignore": "heet"}, "Did you mean 'heat'"),
        ({"component": "cause"}, "no column 'cause'"),
        ({"failures": pl.DataFrame({"time": days(400)})}, "No failure follows"),
        ({"attributes": pl.DataFrame({"colour": ["red"]})}, "names neither"),
        ({"horizon": "30d"}, "shorter --horizon"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(InputError, match=words):
        one_machine(**options)


def test_labels_of_any_horizon_are_leaks_even_on_the_day_of_the_failure():
    machine, day = np.divmod(np.arange(1200), 200)
    left = (machine * 5 - day) % 41
    stamp = (pl.lit(START) + pl.duration(days="day")).alias("day")
    rows = pl.DataFrame({"machine": machine, "day": day, "left": left}).with_columns(
        stamp, soon=(left < 3) * 1, month=(left < 15) * 1, load=np.sin(np.arange(1200))
    )
    failures = rows.filter(left=0).select("machine", pl.col("day") + timedelta(hours=7))
    data = data_of(readings=rows, failures=failures, horizon="3d")
    leaks = {name for each in data.findings if each.kind == "leak" for name in each.columns}
    assert leaks == {"left", "soon", "month"}


@pytest.mark.parametrize(
    ("labels", "corrective"), [(("Breakdown", "Preventive"), None), (("Z1", "Z2"), "type=Z1")]
)
def test_preventive_orders_are_no_failures_in_training_or_in_scoring(data, labels, corrective):
    failures = SIMULATED.failures
    time = next(column.name for column in failures if column.dtype == pl.Datetime)
    services = failures.with_columns(pl.col(time) - timedelta(days=9), type=pl.lit(labels[1]))
    given = inputs() | {
        "failures": pl.concat([failures.with_columns(type=pl.lit(labels[0])), services])
    }
    own = data_of(**given, horizon="3d", corrective=corrective)
    scored = FailureSpec.scoring_inputs(given)
    for plant in (own.plant, reread_plant(scored, own.schema, scored.options)):
        assert plant.failures.timeline.times.tolist() == data.plant.failures.timeline.times.tolist()
    assert own.schema.components == data.schema.components
