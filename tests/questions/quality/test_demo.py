import json
import shlex
import subprocess
import sys
import zipfile

import browser
import numpy as np
import polars as pl
import pytest
from plants import command
from polars.testing import assert_frame_equal
from sklearn.metrics import average_precision_score, roc_auc_score

import runout
from runout.simulate.bonding import PLANTED_CAUSES

pytestmark = pytest.mark.xdist_group("demo")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "out"
    words = [sys.executable, "-m", "runout", "demo", "--out", folder]
    printed = subprocess.run(words, capture_output=True, text=True, check=True).stdout
    return folder, json.loads((folder / "result.json").read_text()), printed


def inputs(folder):
    return pl.read_csv(folder / "inputs/wafers.csv"), pl.read_csv(folder / "inputs/traces.csv")


def test_it_finds_the_planted_causes_and_where_they_act(demo):
    drivers = demo[1]["drivers"]
    assert {driver["source"] for driver in drivers[:3]} == set(PLANTED_CAUSES)
    assert drivers[3]["importance"] < drivers[2]["importance"] / 3
    for driver in drivers[:3]:
        if planted := PLANTED_CAUSES[driver["source"]]:
            assert planted[0] - 5 <= driver["stretch"]["start"] <= planted[0]
            assert planted[1] <= driver["stretch"]["end"] <= planted[1] + 5


def test_it_writes_the_five_files_and_prints_its_command(demo):
    folder, result, printed = demo
    names = {"report.html", "result.json", "predictions.csv", "model.runout", "study.toml"}
    assert {path.name for path in folder.iterdir()} == names | {"inputs", ".results.sha256"}
    assert result["verdict"] == "useful"
    words = shlex.split(next(text for text in printed.splitlines() if "runout quality" in text))
    assert str(folder / "inputs/traces.csv") in words
    with zipfile.ZipFile(folder / "model.runout") as archive:
        assert {name for name in archive.namelist() if not name.endswith(".npy")} == {
            "manifest.json",
            "checksum.sha256",
        }


def test_the_figures_follow_from_the_predictions(demo):
    folder, result, _ = demo
    table = pl.read_csv(folder / "predictions.csv")
    assert table["wafer"].equals(inputs(folder)[0]["wafer"])
    assert table.filter(fold="new")["outcome"].null_count() == 40
    known = table.filter(pl.col("outcome").is_not_null())
    bad, risk = (known["outcome"] == "destroyed").to_numpy(), known["probability"].to_numpy()
    metrics, decision = result["metrics"], result["decision"]
    assert metrics["auc"]["value"] == pytest.approx(roc_auc_score(bad, risk))
    assert metrics["average_precision"]["value"] == pytest.approx(
        average_precision_score(bad, risk)
    )
    assert risk.mean() == pytest.approx(bad.mean(), abs=0.015)
    prices = {"pass": 400 * bad, "inspect": 30, "scrap": 120 * ~bad}
    cost = sum((known["action"] == action).to_numpy() * price for action, price in prices.items())
    # The table and the bands follow the saved policy; the stated cost, each fold's own.
    by_bands = sum(band["units"] * band["cost_per_unit"] for band in decision["bands"])
    assert by_bands == pytest.approx(cost.sum())
    stated = decision["cost_per_unit"]
    assert stated == pytest.approx(metrics["cost_per_unit"]["value"])
    assert metrics["cost_per_unit"]["low"] < cost.mean() < metrics["cost_per_unit"]["high"]
    assert decision["saving_per_unit_vs_pass_all"] == pytest.approx(400 * bad.mean() - stated)
    assert [band["action"] for band in decision["bands"]][:: len(decision["bands"]) - 1] == [
        "pass",
        "scrap",
    ]


def test_a_reloaded_model_scores_identically_in_any_batch_and_order(demo):
    folder = demo[0]
    model, (wafers, traces) = runout.load(folder), inputs(folder)
    new = wafers.tail(40).drop("outcome")
    traces = traces.filter(pl.col("wafer").is_in(new["wafer"].implode()))
    scores = model.score(new, traces=traces)
    saved = pl.read_csv(folder / "predictions.csv").tail(40).select(scores.columns)
    assert_frame_equal(scores, saved, rel_tol=1e-12, abs_tol=0)
    shuffled = model.score(new.reverse(), traces=traces.sample(fraction=1, shuffle=True, seed=0))
    assert_frame_equal(shuffled.reverse(), scores, rel_tol=1e-12, abs_tol=0)
    alone = model.score(new[7], traces=traces.filter(wafer=new["wafer"][7]))
    assert_frame_equal(alone, scores[7], rel_tol=1e-9, abs_tol=0)


def test_reasons_add_up_to_the_log_odds(demo):
    model, (wafers, traces) = runout.load(demo[0]), inputs(demo[0])
    parts, risk = (
        model.explain(wafers, traces=traces),
        model.score(wafers, traces=traces)["probability"],
    )
    total = parts.drop("wafer", "output").sum_horizontal()
    np.testing.assert_allclose(total, np.log(risk / (1 - risk)), atol=1e-7)
    np.testing.assert_allclose(total, parts["output"], atol=1e-9)


def test_scoring_imports_no_training_library(demo, tmp_path):
    folder = demo[0]
    words = [
        "score",
        folder,
        folder / "inputs/wafers.csv",
        "--traces",
        folder / "inputs/traces.csv",
    ]
    program = (
        "import sys; from runout.cli import main; assert main(sys.argv[1:]) == 0;"
        "assert not {'sklearn', 'lightgbm', 'pandas'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program, *words, "--out", tmp_path / "s.csv"], check=True)
    assert len(pl.read_csv(tmp_path / "s.csv")) == 1000


def test_scoring_without_the_traces_is_refused(demo, tmp_path, capsys):
    assert (
        command("score", demo[0], demo[0] / "inputs/wafers.csv", "--out", tmp_path / "s.csv") == 2
    )
    assert "--traces" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_the_report_draws_offline_on_a_phone(demo):
    visit = browser.visit(demo[0] / "report.html", width=browser.PHONE)
    assert (visit.errors, visit.requests, visit.clipped) == ([], [], [])
    assert visit.charts >= 8
    assert "piston_force, 10 to 15 s" in visit.text
