"""``runout refit``: who wins, on which rows, and what happens to the model's file."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import runout
from runout.cli._main import main
from runout.pipeline.refit.losses import class_losses, decide_winner, number_losses
from runout.pipeline.refit.record import LearnedRows, RowKeys, digests
from runout.schema.drift.sample import InputSample
from runout.simulate.callouts import simulate_callouts
from runout.simulate.fleet import simulate_fleet
from runout.simulate.pumps import ar1_paths
from runout.simulate.wear import simulate_wear
from runout.web.service._registry import ModelRegistry

SAVED = Path(__file__).parents[1] / "saved"
OPTIONS = {"target": "y", "group": "lot", "models": "linear"}


def units(first, last, driver="a"):
    """Lots of 10."""
    rng, rows = np.random.default_rng(first), np.arange(first, last)
    x = dict(zip("abc", rng.normal(size=(3, len(rows))), strict=True))
    y = 50 + 3 * x[driver] + rng.normal(size=len(rows))
    return pl.DataFrame({"lot": [f"L{row // 10}" for row in rows], **x, "y": y})


@pytest.fixture(scope="module")
def old():
    return runout.quality(units(0, 205), **OPTIONS).model


def test_a_winner_replaces_a_lone_file_and_the_service_takes_it_up(old, tmp_path, capsys):
    old.save(file := tmp_path / "line.runout")
    before, served = file.read_bytes(), ModelRegistry.open([str(file)])["line"]
    units(205, 405, "b").write_csv(later := tmp_path / "later.csv")
    assert main(["refit", str(file), str(later), "--replace", "--out", str(tmp_path)]) == 2
    assert main(["refit", str(file), str(later), "--replace", "--out", str(tmp_path / "out")]) == 0
    summary = json.loads((tmp_path / "out/result.json").read_text())["summary"]
    assert summary["winner"] == "new" and 0.5 < summary["gain"]["low"] < summary["gain"]["high"]
    assert summary["rows"] == 195  # the old model learned the first half of lot 20
    first = summary["drivers"][0]
    assert first["source"] == "b" and first["new"] > 0.8 > 0.2 > (first["old"] or 0)
    assert (tmp_path / "line.old-1.runout").read_bytes() == before
    assert "line.old-1.runout" in capsys.readouterr().out
    assert runout.load(file).record.ancestors == (old.identity,)
    served.refresh()
    assert served.reloads == {"loaded": 1, "refused": 0}


def test_an_unchanged_process_keeps_the_file_and_known_rows_are_not_compared(old, tmp_path):
    old.save(file := tmp_path / "model.runout")
    before, both = file.read_bytes(), pl.concat([units(0, 205), units(205, 405)])
    summary = runout.refit(
        file, both.sample(fraction=1, shuffle=True, seed=0), replace=True
    ).summary
    assert (summary["winner"], summary["replaced"], summary["rows"]) == ("tie", False, 195)
    error = (old.score_with_findings(both[210:])[0]["prediction"] - both["y"][210:]).abs().mean()
    assert summary["losses"]["old"]["value"] == pytest.approx(error)
    assert file.read_bytes() == before and [*tmp_path.iterdir()] == [file]


@pytest.mark.parametrize("junk", [pl.col("y").shuffle(0), pl.col("y") * 1.8 + 32, pl.lit(1.0)])
def test_junk_outcomes_replace_nothing(old, junk, tmp_path):
    old.save(file := tmp_path / "model.runout")
    try:
        assert (
            runout.refit(file, units(300, 500).with_columns(y=junk), replace=True).summary["winner"]
            != "new"
        )
    except runout.InputError as error:
        assert "'y'" in str(error)
    assert runout.load(file).identity == old.identity


@pytest.mark.parametrize("seed", range(3))
def test_swapped_labels_and_other_units_are_told_from_another_cause(seed):
    rng, rows = np.random.default_rng(seed), np.arange(500)
    cause, other, noise = rng.normal(size=(3, 500))

    def winner(losses):
        return decide_winner(losses, 0, signals=(True, True)).winner

    def both(risk):
        return np.column_stack([1 - risk, risk])

    was, now = (1 / (1 + np.exp(2 - 3 * own)) for own in (cause, other))
    for risk, expected in ((1 - was, "tie"), (now, "new")):
        truth = both(1.0 * (rng.random(500) < risk))
        assert winner(class_losses(truth, both(was), both(risk), rows, "unit")) == expected
    y = 3 * cause + noise
    for scale, shift, expected in (
        (1000, 0, "tie"),
        (-1, 0, "tie"),
        (1, 273, "tie"),
        (1, 3, "new"),
    ):
        losses = number_losses(
            scale * y + shift, 3 * cause, scale * 3 * cause + shift, rows, "unit"
        )
        assert winner(losses) == expected
    assert winner(number_losses(y, 3 * cause, 3 * other, rows, "unit")) == "old"


def test_a_model_far_less_accurate_than_the_old_one_was_does_not_win(old):
    noisy = units(300, 600, "b").with_columns(
        pl.col("y") + 3 * pl.col("b") + 5 * pl.col("a").shuffle(0)
    )
    summary = runout.refit(old, noisy).summary
    assert summary["gain"]["low"] > 0.2 and summary["winner"] == "tie"


def test_learned_rows_are_known_by_time_by_id_or_by_their_values():
    def cover(learned, later):
        return LearnedRows.of(learned).cover(later, 3).tolist()

    def named(*names):
        return digests([pl.Series(names)])

    counters = RowKeys(pl.Series([5.0, 9.0]), named("A", "B"))
    assert cover(counters, RowKeys(pl.Series([7.0, 7.0, 1.0]), named("A", "B", "C"))) == [0, 1, 0]
    assert cover(RowKeys(names=named("a", "b")), RowKeys(names=named("c", "b", "d"))) == [0, 1, 0]
    flags = np.random.default_rng(0).integers(0, 8, 400) * 1.0  # every value recurs
    first, whole = (RowKeys(sample=InputSample({"x": own})) for own in (flags[:200], flags))
    assert LearnedRows.of(first).cover(whole, 400).tolist() == [True] * 200 + [False] * 200


def test_with_a_time_only_later_units_are_compared_and_the_threshold_is_reported():
    made = pl.concat([units(0, 200), units(200, 600, "b")]).drop("lot").with_row_index("t")
    made = made.with_columns(
        y=pl.when(pl.col("y") > 52).then(pl.lit("fail")).otherwise(pl.lit("pass"))
    )
    old = runout.quality(made[:200], target="y", time="t", models="linear")
    new = runout.refit(old.model, made)
    assert new.summary["winner"] == "new" and 200 < new.summary["rows"] <= 400
    assert [*new.summary["threshold"].values()] == [own.decision["threshold"] for own in (old, new)]


def test_each_segment_keeps_its_model_unless_the_new_one_wins():
    def lines(*tables):
        return pl.concat(
            own.with_columns(line=pl.lit(k)) for k, own in zip("AB", tables, strict=True)
        )

    old = runout.quality(lines(units(0, 100), units(100, 200)), by="line", **OPTIONS).model
    result = runout.refit(old, lines(units(200, 350), units(350, 500, "c")))
    assert {k: own["winner"] for k, own in result.summary["segments"].items()} == {
        "A": "tie",
        "B": "new",
    }
    pairs = zip(old.state.models, result.model.state.models, strict=True)
    assert [was.identity == now.identity for was, now in pairs] == [True, False]


def test_a_forecast_wins_after_its_season_has_changed():
    t, noise = np.arange(700), ar1_paths(np.random.default_rng(0), 700, 1, 0.5)[:, 0]
    series = pl.DataFrame({"t": t, "y": 80 + noise + 4 * np.sin(t * np.pi / 4) * (t >= 250)})
    old = runout.forecast(series[:250], time="t", target="y", horizon=4, models="arima").model
    assert runout.refit(old, series[250:]).summary["winner"] == "new"


def test_lifetimes_win_when_parts_last_longer_but_not_in_another_unit():
    lives = simulate_wear(100, 10).readings.group_by("pump").last().sort("pump")
    old = runout.life(lives[:50], id="pump", age="day", failed="status").model
    longer, hours = (lives[50:].with_columns(pl.col("day") * factor) for factor in (1.5, 24))
    assert [runout.refit(old, own).summary["winner"] for own in (longer, hours)] == ["new", "tie"]


def test_cases_with_swapped_faults_do_not_win():
    cases = simulate_callouts()[:400].select(
        "callout", "fault", "flow_m3_h", "vibration_mm_s", "current_a"
    )
    old = runout.diagnose(cases[:200], id="callout", target="fault").model
    swapped = pl.col("fault").replace({"bearing": "strainer", "strainer": "bearing"})
    assert (
        "classes swapped" in runout.refit(old, cases[200:].with_columns(swapped)).summary["reason"]
    )


def test_a_failure_model_is_compared_only_after_its_data_and_needs_its_log():
    fleet = simulate_fleet(machines=8, days=400, every=24)
    readings, log = fleet.readings, fleet.failures
    early = pl.col(readings.columns[1]) < readings[:, 1].median()
    options = {"horizon": "3d", "models": "linear"}
    old = runout.failure(readings.filter(early), failures=log.filter(early), **options).model
    with pytest.raises(runout.InputError, match="also read --failures"):
        runout.refit(old, readings)
    assert (
        500
        < runout.refit(old, readings, failures=log).summary["rows"]
        <= len(readings.filter(~early))
    )


def test_a_model_of_format_1_needs_its_study(tmp_path):
    folder = shutil.copytree(SAVED / "lifetimes", tmp_path / "old")
    (source,) = runout.pipeline.study_file.read_study(folder).sources
    with pytest.raises(runout.InputError, match="Only 0 of"):
        runout.refit(folder, source)
    (folder / "study.toml").unlink()
    with pytest.raises(runout.InputError, match=r"study\.toml beside it"):
        runout.refit(folder, source)
    with pytest.raises(runout.InputError, match="curves model cannot be refitted"):
        runout.refit(SAVED / "curves", source)


@pytest.mark.parametrize("failing", ["report.html", "line.runout"])
def test_a_failed_save_replaces_no_model_and_claims_none(old, tmp_path, monkeypatch, failing):
    old.save(file := tmp_path / "line.runout")
    before, out, move = file.read_bytes(), tmp_path / "out", Path.replace
    units(205, 405, "b").write_csv(later := tmp_path / "later.csv")
    out.mkdir()

    def full(source, destination):
        if Path(destination).name == failing:
            raise OSError(28, "No space left on device")
        return move(source, destination)

    monkeypatch.setattr(Path, "replace", full)
    assert main(["refit", str(file), str(later), "--replace", "--out", str(out)]) == 2
    assert file.read_bytes() == before
    claims = [json.loads(p.read_text())["summary"]["replaced"] for p in out.glob("result.json")]
    assert claims == [False] * (failing == file.name)
