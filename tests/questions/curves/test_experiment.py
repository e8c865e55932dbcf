import json

import browser
import numpy as np
import polars as pl
import pytest

import runout
from runout.cli import main
from runout.simulate.curing import PLANTED_BEST, SLIP_MINUTES, SLIPPED_RUN, simulate_curing

FACTORS = [*PLANTED_BEST, "mixer"]


def errors(result, runs):
    """How far each found setting is from the planted one, as a share of its range."""
    found = result.decision["settings"]
    return [abs(found[n] - best) / np.ptp(runs[n].to_numpy()) for n, best in PLANTED_BEST.items()]


@pytest.mark.parametrize("seed", range(2))
def test_it_recovers_the_planted_settings_from_a_target(seed):
    data = simulate_curing(seed=seed)
    result = runout.curves(data.traces, table=data.runs, factors=FACTORS, target_curve=data.target)
    assert max(errors(result, data.runs)) < 0.05
    assert result.verdict == "useful"
    assert 0.9 < result.metrics["band_coverage"]["torque"] < 0.995
    assert result.drivers[-1]["source"] == "mixer"
    assert result.drivers[-1]["share"] < 0.002


def test_settings_found_from_a_band_keep_the_curve_inside():
    data = simulate_curing()
    result = runout.curves(data.traces, table=data.runs, factors=FACTORS, band=data.band)
    assert result.decision["inside"] == {"torque": 1.0}
    assert max(errors(result, data.runs)) < 0.08


def test_shuffled_factors_show_no_signal_and_get_no_advice():
    data = simulate_curing()
    shuffled = data.runs.with_columns(pl.col("run").shuffle(0))
    result = runout.curves(data.traces, table=shuffled, factors=FACTORS, target_curve=data.target)
    assert result.verdict == "no signal"
    assert result.page.action.startswith("Do not")


def test_groups_stay_in_one_fold_and_blank_settings_are_named():
    data = simulate_curing(30)
    row = pl.int_range(30)
    runs = data.runs.with_columns(day=row // 6, filler_phr=pl.when(row > 0).then("filler_phr"))
    result = runout.curves(data.traces, table=runs, factors=FACTORS, group="day")
    folds = result.predictions["fold"]
    assert folds[0] is None
    assert folds[6:].to_numpy().reshape(4, 6).std(axis=1).tolist() == [0] * 4
    assert "1 unit with a blank factor" in result.findings[0].message


def test_the_demo_and_its_profilers_in_the_browser(tmp_path):
    assert main(["demo", "curves", "--out", str(tmp_path)]) == 0
    summary = json.loads((tmp_path / "result.json").read_text())["summary"]
    oddest = summary["oddest"][0]
    assert (oddest["unit"], oddest["start"], oddest["end"]) == (SLIPPED_RUN, *SLIP_MINUTES)
    target = pl.read_csv(tmp_path / "inputs" / "target.csv")["torque"].to_numpy()

    with browser.opened(tmp_path / "report.html", width=browser.PHONE) as (page, faults, requests):
        factors, scores = page.locator("figure:has(.dials)").all()

        def curve(figure):
            return np.array(figure.locator(".panel").evaluate("plot => plot.data.at(-1).y"))

        np.testing.assert_allclose(curve(factors), target, atol=0.3)
        factors.get_by_role("slider", name="filler_phr").press("Home")
        assert curve(factors)[-1] < target[-1] - 4
        factors.get_by_role("button", name="Reset").click()
        np.testing.assert_allclose(curve(factors), target, atol=0.3)

        fit = runout.load(tmp_path).state.sensors[0].fit
        scores.get_by_role("slider", name="score 1").press("End")
        moved = np.eye(fit.count)[0] * 3 * np.sqrt(fit.components.variances[0])
        np.testing.assert_allclose(curve(scores), fit.fitted(moved), atol=1e-3)
        assert page.evaluate("document.documentElement.scrollWidth") <= browser.PHONE
        assert (faults, requests) == ([], [])


@pytest.mark.filterwarnings("ignore::runout.FindingWarning")
def test_scoring_takes_the_same_inputs_as_the_study():
    experiment = simulate_curing(runs=30)
    model = runout.curves(experiment.traces, table=experiment.runs).model
    alone = model.score(experiment.traces)
    assert model.score(experiment.traces, table=experiment.runs).equals(alone)
    assert model.score(table=experiment.traces).equals(alone)
