"""Scoring by groups must give what scoring the whole gives."""

import tomllib
import warnings
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from locations import SAVED
from plants import command, line, quick
from polars.testing import assert_frame_equal

import runout
from runout.pipeline import scoring as _score
from runout.pipeline.large import learning, memory, scoring
from runout.questions.failure import _data, _large
from runout.questions.failure.spec import FailureSpec
from runout.schema.partition import partitioner
from runout.store import spool

pytestmark = [
    pytest.mark.xdist_group("scale"),
    pytest.mark.filterwarnings("ignore::runout.FindingWarning"),
]


@pytest.fixture(autouse=True)
def little_memory(monkeypatch):
    monkeypatch.setattr(spool, "_BYTES_IN_MEMORY", 20_000)
    monkeypatch.setattr(partitioner, "_CELLS_PER_PIECE", 15_000)
    monkeypatch.setattr(scoring, "_ROWS_PER_BLOCK", 1500)


@pytest.fixture
def groups(monkeypatch):
    """The rows of each group that was scored."""
    sizes, score = [], scoring._score
    monkeypatch.setattr(
        scoring, "_score", lambda *given: sizes.append(len(given[-1].rows)) or score(*given)
    )
    return sizes


def scored(model, source, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return runout.score(model, source, **options), [str(each.message) for each in caught]


def assert_as_whole(model, source, rows, groups, **inputs):
    groups.clear()
    scores, findings = scored(model, source, rows_at_once=rows, **inputs)
    assert len(groups) > 2 and max(groups) < 2 * rows
    assert_frame_equal(scores, model.score(source, **inputs), rel_tol=1e-9, abs_tol=1e-12)
    return findings


@pytest.mark.parametrize("all_rows", [False, True])
def test_failure_from_files_by_month(plant, groups, all_rows):
    model = plant.result.model
    assert_as_whole(model, plant.by_month, 2000, groups, all_rows=all_rows, **plant.logs)
    assert "month" not in plant.result.summary["inputs"]


def test_a_folder_per_machine_names_it(plant, groups, tmp_path):
    for (machine,), rows in plant.readings.group_by("machine"):
        (tmp_path / f"machine={machine}").mkdir()
        rows.drop("machine").write_parquet(tmp_path / f"machine={machine}/0.parquet")
    scores = runout.score(plant.result.model, tmp_path, rows_at_once=2000, **plant.logs)
    assert len(groups) > 2
    expected = plant.result.model.score(plant.readings.sort("machine", "time"), **plant.logs)
    assert_frame_equal(scores, expected)


def test_untidy_files_keep_their_order_and_their_findings(plant, groups, tmp_path):
    row, machine = pl.int_range(pl.len()), pl.col("machine")
    readings = plant.readings.filter((machine != "P12") | (pl.col("time") < datetime(2025, 5, 1)))
    readings = readings.with_columns(
        machine=pl.when(row % 97 > 0).then(machine), time=pl.when(row % 89 > 0).then("time")
    )
    readings[:3000].write_parquet(tmp_path / "a.parquet")
    readings[3000:].rename({"machine": "Machine"}).write_parquet(tmp_path / "b.parquet")
    # Most machines' own entries leave open whether the day or the month comes first.
    failures = plant.logs["failures"].select(
        tag=machine.str.to_lowercase().replace("p01", "p99"),
        time=pl.col("time").dt.to_string("%d/%m/%Y %H:%M"),
    )
    logs, model = plant.logs | {"failures": failures}, plant.result.model
    assert_as_whole(model, tmp_path, 2000, groups, all_rows=True, **logs)
    findings = assert_as_whole(model, tmp_path, 600, groups, **logs)
    for words in ("No recent readings of", "machines without readings"):
        assert sum(words in message for message in findings) == 1
    assert any("No recent" in message and "'P12'" in message for message in findings)
    scores = runout.score(model, tmp_path, rows_at_once=600, **logs)
    silent = scores.filter(pl.col("time") < pl.col("time").max() - pl.duration(hours=48))
    assert_frame_equal(silent, scores.filter(status="no recent readings"))
    assert ("P12", "check data", None) in silent["machine", "action", "probability"].rows()


def test_anomaly_streams_and_their_events(plant, groups):
    normal = plant.readings.filter(pl.col("time") < datetime(2025, 3, 1))
    model = runout.anomaly(normal, id="machine", time="time").model
    assert_as_whole(model, plant.by_month, 2000, groups)
    assert_as_whole(model, plant.by_month, 2000, groups, per_event=True)


def test_life_with_readings_past_the_threshold(groups, tmp_path):
    rng, age = np.random.default_rng(0), np.repeat(np.arange(1, 41), 12)
    unit = np.tile(np.arange(12), 40)
    wear = age * rng.uniform(0.2, 0.4, 12)[unit] + rng.normal(0, 0.05, len(age))
    pl.DataFrame({"unit": unit, "cycle": age, "wear": wear}).write_parquet(tmp_path / "a.parquet")
    model = runout.life(tmp_path, indicator="wear", fails_at=10).model
    for all_rows in (False, True):
        assert_as_whole(model, tmp_path, 120, groups, all_rows=all_rows)


@pytest.mark.parametrize(
    ("case", "main"), [("forecast", "series"), ("wafers", "dies"), ("curves", "traces")]
)
def test_saved_models_of_the_other_questions(case, main, groups, tmp_path):
    saved, file = SAVED / case, tmp_path / "a.parquet"
    table, model = pl.read_csv(saved / f"{main}.csv", try_parse_dates=True), runout.load(saved)
    table.write_parquet(file)
    others = {"future": saved / "future.csv"} if case == "forecast" else {}
    source = {"traces" if case == "curves" else "table": file}  # `table` names any main input
    scores = runout.score(model, rows_at_once=len(table) // 3, **source, **others)
    assert len(groups) > 1
    assert_frame_equal(scores, model.score(file, **others), rel_tol=1e-9)


def test_quality_follows_the_table_whichever_units_have_traces(groups, tmp_path):
    table, rng = line(90).drop("yield"), np.random.default_rng(0)
    traces = table.select("unit", "pressure").join(pl.DataFrame({"t": range(20)}), how="cross")
    traces = traces.select("unit", "t", force=pl.col("pressure") + rng.normal(size=len(traces)))
    model = quick(table.drop("pressure"), traces=traces).model
    traces[200:].write_parquet(tmp_path / "traces.parquet")
    table[:80].sample(fraction=1, shuffle=True, seed=0).write_csv(tmp_path / "table.csv")
    assert_as_whole(model, tmp_path / "table.csv", 400, groups, traces=tmp_path / "traces.parquet")


def test_a_file_per_unit_names_it(groups, tmp_path):
    table, rng = line(60).drop("yield"), np.random.default_rng(0)
    for unit, pressure in table["unit", "pressure"].iter_rows():
        trace = pl.DataFrame({"t": range(10), "force": pressure + rng.normal(size=10)})
        trace.write_parquet(tmp_path / f"{unit}.parquet")
    model = quick(table.drop("pressure"), traces=tmp_path).model
    assert_as_whole(model, table, 250, groups, traces=tmp_path)


def test_a_large_table_is_divided_unasked_and_written_in_any_format(groups, tmp_path, monkeypatch):
    model, table = quick(line(120)).model, line(4000, 1).with_columns(unit="=" + pl.col("unit"))
    table.write_parquet(source := tmp_path / "in.parquet")
    runout.score(model, source, out=tmp_path / "whole.csv")
    assert not groups
    monkeypatch.setattr(_score, "_GROUPS_FROM", 10_000)
    monkeypatch.setattr(_score, "CELLS_PER_GROUP", 6000)
    for name in ("groups.csv", "groups.parquet"):
        runout.score(model, source, out=tmp_path / name)
    assert groups == [1000] * 8
    assert_frame_equal(pl.read_csv(tmp_path / "groups.csv"), pl.read_csv(tmp_path / "whole.csv"))
    assert_frame_equal(pl.read_parquet(tmp_path / "groups.parquet"), model.score(table))


def test_a_bad_file_among_many_leaves_earlier_scores(tmp_path, capsys):
    quick(line(120)).save(tmp_path / "model")
    (folder := tmp_path / "in").mkdir()
    for name in "ab":
        line(100).write_parquet(folder / f"{name}.parquet")
    (folder / "c.parquet").write_bytes((folder / "a.parquet").read_bytes()[:-20])
    (out := tmp_path / "scores.csv").write_text("earlier")
    assert command("score", tmp_path / "model", folder, "--rows-at-once", 50, "--out", out) == 2
    assert "c.parquet cannot be read" in capsys.readouterr().err
    assert out.read_text() == "earlier"


def test_what_cannot_be_divided_is_scored_whole_or_refused(plant, tmp_path, monkeypatch):
    plant.readings.filter(machine="P01").drop("machine").write_parquet(tmp_path / "one.parquet")
    model = runout.anomaly(tmp_path, time="time").model
    _, findings = scored(model, tmp_path, rows_at_once=100)
    assert any("in one piece" in message for message in findings)
    monkeypatch.setattr(memory, "total", lambda: 1000)
    with pytest.raises(runout.InputError, match=r"too many to hold.*of one machine"):
        runout.score(model, tmp_path, rows_at_once=100)


def test_what_does_not_fit_is_learned_from_a_sample_of_whole_machines(plant, tmp_path, monkeypatch):
    readings, roles = plant.by_month / "month=[12]/*", {"id": "machine", "time": "time"}
    whole = plant.readings.filter(pl.col("time") < datetime(2025, 3, 1))
    need = whole.height * whole.width * learning._BYTES_OTHERWISE
    monkeypatch.setattr(memory, "total", lambda: need / 2)
    result = runout.anomaly(readings, **roles)
    assert "sampled" in {finding.kind for finding in result.findings}
    study = tomllib.loads((result.save(tmp_path) / "study.toml").read_text())
    assert study["normal"] == [str(readings)] and study["rows_at_once"] < len(whole) / 2
    drawn = result.predictions["machine"].unique()
    assert 2 < len(drawn) < 6
    alone = runout.anomaly(whole.filter(pl.col("machine").is_in(drawn.implode())), **roles)
    assert_frame_equal(result.predictions, alone.predictions)
    with pytest.raises(runout.InputError, match="no --id"):
        runout.anomaly(readings, time="time", rows_at_once=500)


def test_failure_measures_by_groups_what_it_would_measure_in_memory(plant, monkeypatch):
    monkeypatch.setattr(_data, "_MOST_MOMENTS", 1000)
    question = plant.question | {"horizon": "3d", "known_after": "8h", "readings": plant.by_month}
    spec = FailureSpec.checked(question | {"rows_at_once": 2600})
    whole, case = _data.read_data(spec), _large.LargeFleet(spec, 6).read_data()
    assert len(case.fleet.rows) < 2600 < len(whole.fleet.rows) / 2
    np.testing.assert_array_equal(case.y, whole.y)
    assert case.encoder.spans == whole.encoder.spans
    assert {finding.kind for finding in case.findings} == {f.kind for f in whole.findings}
    np.testing.assert_array_equal(case.matrix.x, case.encoder.matrix(whole.plant, whole.at).x)


def test_daily_readings_are_thinned_as_of_their_days_end(plant, monkeypatch, tmp_path):
    monkeypatch.setattr(_data, "_MOST_MOMENTS", 500)
    days = plant.readings.group_by("machine", pl.col("time").dt.date(), maintain_order=True).mean()
    days.write_parquet(tmp_path / "days.parquet")
    question = plant.question | {"horizon": "14d", "readings": tmp_path, "rows_at_once": 1200}
    spec = FailureSpec.checked(question)
    whole, case = _data.read_data(spec), _large.LargeFleet(spec, 6).read_data()
    assert len(case.fleet.rows) < len(whole.fleet.rows)
    np.testing.assert_array_equal(case.at.times, whole.at.times)


def test_failure_lists_every_machine_although_it_learned_from_some(plant):
    result = runout.failure(plant.by_month, **plant.question | {"horizon": "3d"}, rows_at_once=1500)
    assert {"sampled", "thinned_moments"} <= {finding.kind for finding in result.findings}
    work = result.tables["work_list"]
    assert set(work["machine"]) - set(result.predictions["machine"])
    scores = result.model.score(plant.readings, **plant.logs)
    assert_frame_equal(work, scores.join(work, "machine", "semi"), check_row_order=False)
