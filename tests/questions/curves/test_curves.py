import subprocess
import sys
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import runout
from runout.questions.curves._groups import groupings

T = np.linspace(0, 10, 60)
SHAPES = np.array([np.ones(60), np.sqrt(2) * np.sin(2 * np.pi * T / 10)])


def plant(count=80, seed=0):
    """Two shapes with variances 4 and 1; flow follows the first."""
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(count, 2)) * [2, 1]
    force = T + scores @ SHAPES + rng.normal(0, 0.05, (count, 60))
    flow = 1000 + 50 * scores[:, :1] * T + rng.normal(0, 2, (count, 60))
    return scores, force, flow


def stacked(facts=None, **sensors):
    count = len(next(iter(sensors.values())))
    columns = {"unit": np.repeat([f"u{i}" for i in range(count)], 60), "t": np.tile(T, count)}
    columns |= {name: np.repeat(values, 60) for name, values in (facts or {}).items()}
    return pl.DataFrame(columns | {name: curves.ravel() for name, curves in sensors.items()})


def finding(result, kind):
    return " ".join(one.message for one in result.findings if one.kind == kind)


def likeness(a, b):
    return abs(np.corrcoef(a, b)[0, 1])


@pytest.mark.parametrize("method", ["direct", "bspline", "pspline", "wavelet"])
def test_every_method_recovers_the_planted_shares_and_scores(method):
    _, force, _ = plant()
    result = runout.curves(stacked(force=force), method=method)
    left, lengths, _ = np.linalg.svd(force - force.mean(axis=0), full_matrices=False)
    shares = lengths[:2] ** 2 / (lengths**2).sum()
    np.testing.assert_allclose(result.summary["explained_variance"]["force"], shares, atol=2e-3)
    assert likeness(result.tables["summaries"]["force_fpc2"], left[:, 1]) > 0.9999
    assert (result.verdict, result.summary["sensors"]["force"]["fit"]) == (None, "good")
    assert (result.summary["units_standing_out"], result.summary["cluster_sizes"]) == (0, None)


def test_summaries_and_the_column_that_goes_with_the_curves():
    scores, force, _ = plant()
    facts = {"tool": np.where(scores[:, 0] > 0, "a", "b"), "oddness": np.arange(80) % 7}
    result = runout.curves(stacked(facts, force=force), components=3)
    table = result.tables["summaries"]
    assert [driver["source"] for driver in result.drivers] == ["tool"]
    assert table.columns[:4] == ["unit", "force_fpc1", "force_fpc2", "force_fpc3"]
    assert table.columns[-2:] == ["tool", "oddness (input)"]
    np.testing.assert_allclose(table["force_median"], np.median(force, axis=1))
    np.testing.assert_allclose(table["force_integral"], np.trapezoid(force, T))


def test_joint_components_ignore_the_sensors_units():
    scores, force, flow = plant()
    results = [runout.curves(stacked(force=force, flow=flow * k), joint=True) for k in (1, 1e-6)]
    first, second = (result.tables["summaries"]["joint_fpc1"] for result in results)
    np.testing.assert_allclose(first, second, atol=1e-6)
    assert likeness(first, scores[:, 0]) > 0.99
    assert results[0].summary["explained_variance"]["flow"][0] > 0.98


@pytest.mark.parametrize("count", [14, 80])
def test_short_curves_are_named_and_get_no_invented_tail(count):
    _, force, _ = plant(count)
    whole = stacked(force=force)
    unit, t = pl.col("unit"), pl.col("t")
    cut = whole.filter((unit != "u3") | (t <= 6), (unit != "u5") | (t == 0))
    result = runout.curves(cut)
    ours, full = result.tables["summaries"], runout.curves(whole).tables["summaries"]
    assert "'u5'" in finding(result, "one_point_curves")
    assert "'u3'" in finding(result, "partial_curves")
    assert ours[5, "force_fpc1"] is None
    assert ours[3, "force_mean"] == pytest.approx(force[3, T <= 6].mean())
    assert ours[3, "force_fpc1"] == pytest.approx(full[3, "force_fpc1"], abs=0.3)
    assert result.summary["units_standing_out"] == 0


@pytest.mark.parametrize("cells", [10**6, 1200])
def test_scores_alone_are_those_of_the_report(monkeypatch, cells):
    monkeypatch.setattr("runout.functional._decomposition._CELLS_TO_LEARN_FROM", cells)
    _, force, flow = plant(30)
    unit, t = pl.col("unit"), pl.col("t")
    cut = stacked(force=force, flow=flow).filter(
        (unit != "u3") | (t <= 6), (unit != "u5") | (t == 0)
    )
    options = {"prepare": "centre", "components": 2}
    with pytest.warns(runout.FindingWarning) as caught:
        scores = runout.curve_scores(cut, **options)
    assert scores.columns == ["unit", "force_fpc1", "force_fpc2", "flow_fpc1", "flow_fpc2"]
    assert_frame_equal(scores, runout.curves(cut, **options).tables["summaries"][scores.columns])
    assert any("only one point: 'u5'" in str(warning.message) for warning in caught)
    with pytest.raises(runout.InputError, match="does not take 'joint'"):
        runout.curve_scores(cut, joint=True)


def test_sparse_curves_are_noticed():
    scores, force, _ = plant(200)
    rng = np.random.default_rng(0)
    kept = rng.permuted(np.tile(np.arange(60) < 5, (200, 1)), axis=1).ravel()
    result = runout.curves(stacked(force=force).filter(kept))
    assert "conditional expectations" in finding(result, "sparse_curves")
    assert likeness(result.tables["summaries"]["force_fpc1"], scores[:, 0]) > 0.98
    assert "Model selection" in result.to_html()


def test_a_poor_fit_says_so():
    _, force, _ = plant()
    too_stiff = runout.curves(stacked(force=force), method="fourier", knots=1)
    assert "has a pattern" in finding(too_stiff, "poor_fit")
    noise = np.random.default_rng(0).normal(size=(80, 60))
    assert "looks like noise" in finding(runout.curves(stacked(force=noise)), "poor_fit")


@pytest.mark.parametrize("count", [24, 120])
def test_planted_clusters_are_found(count):
    _, force, _ = plant(count)
    inside = np.arange(count) % 3 == 0
    result = runout.curves(stacked(force=force + 25 * inside[:, None] * SHAPES[1]))
    assert result.tables["summaries"]["cluster"].to_list() == (1 + inside).tolist()
    assert len(runout.curves(stacked(force=force), clusters=3).summary["cluster_sizes"]) == 3


def test_the_oddest_curve_is_found_with_its_sensor_and_place():
    _, force, flow = plant()
    force[17, (T > 6) & (T < 7)] += 1.5
    oddest, *_ = (result := runout.curves(stacked(flow=flow, force=force))).summary["oddest"]
    assert (oddest["unit"], oddest["sensor"], result.summary["units_standing_out"]) == (
        "u17",
        "force",
        1,
    )
    assert (oddest["start"], oddest["end"]) == pytest.approx((6.1, 6.95), abs=0.1)


def test_distance_from_a_golden_unit_or_a_target_that_is_prepared_alike():
    _, force, _ = plant()
    table = runout.curves(stacked(force=force), golden="u4").tables["summaries"]
    expected = np.sqrt(((force - force[4]) ** 2).mean(axis=1))
    np.testing.assert_allclose(table["force_distance"], expected, atol=1e-9)
    target = pl.DataFrame({"t": T, "ideal": 3 * force[4] + 7})
    table = runout.curves(stacked(force=force), target_curve=target, prepare="snv").tables[
        "summaries"
    ]
    assert table[4, "force_distance"] == pytest.approx(0, abs=1e-9)


def test_runs_on_a_clock_count_from_their_own_starts():
    _, force, _ = plant(20)
    stamps = [datetime(2026, 1, 1) + timedelta(hours=i // 60, seconds=i % 60) for i in range(1200)]
    result = runout.curves(stacked(force=force).with_columns(t=pl.Series(stamps)))
    assert finding(result, "aligned_by_start")
    assert result.summary["sensors"]["force"]["grid"] == {"start": 0, "end": 59, "points": 60}


def test_a_saved_study_repeats_and_its_model_scores_alike_in_any_batch(tmp_path):
    scores, force, flow = plant(30)
    traces = stacked(force=force, flow=flow).filter((pl.col("unit") != "u2") | (pl.col("t") < 7))
    traces.write_csv(tmp_path / "traces.csv")
    table = pl.DataFrame({"unit": traces["unit"].unique(maintain_order=True), "size": scores[:, 0]})
    table.write_csv(tmp_path / "units.csv")
    options = {"prepare": "savgol:5,msc@flow,align:dtw-open@flow", "joint": True, "clusters": 2}
    result = runout.curves(
        tmp_path / "traces.csv", table=tmp_path / "units.csv", golden="u1", **options
    )
    folder = result.save(tmp_path / "out")
    assert runout.run(folder / "study.toml").to_dict() == result.to_dict()

    model, expected = runout.load(folder), result.tables["summaries"].drop("size")
    expected = expected.with_columns(status=pl.lit("ok"))
    assert_frame_equal(model.score_with_findings(traces)[0], expected, rel_tol=1e-9)
    alone, _ = model.score_with_findings(traces.filter(unit="u2"))
    assert_frame_equal(alone, expected[2], rel_tol=1e-9)
    with pytest.raises(runout.InputError, match="no outcome to explain"):
        model.explain(traces)

    code = (
        "import sys; from runout.cli import main; sys.argv[1:] = "
        "['score', 'out', 'traces.csv', '--out', 'scores.csv']\n"
        "try: main()\nfinally: print('sklearn' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).endswith(b"False\n")
    assert_frame_equal(pl.read_csv(tmp_path / "scores.csv"), expected, rel_tol=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prepare": "smooth"}, "no step 'smooth'"),
        ({"prepare": "log@forse"}, "names no sensor"),
        ({"prepare": "axis:50:"}, "no curves to compare"),
        ({"prepare": "axis:50:,align:dtw"}, "No samples are left"),
        ({"knots": 4}, "--knots needs --method"),
        ({"golden": "u99"}, "names no unit"),
        ({"colour": "force"}, "varies within a unit"),
        ({"factors": "heet"}, "Did you mean 'heat'"),
        ({"factors": "site"}, "never changes"),
        ({"band": pl.DataFrame({"t": [0, 9], "a": [1, 2]})}, "name them like 'lower'"),
        ({"band": pl.DataFrame({"t": [0, 9], "min": [3, 3], "max": [1, 1]})}, "Swap"),
        ({"target_curve": pl.DataFrame({"t": [50, 60], "y": [1, 2]})}, "Give it on their axis"),
    ],
)
def test_refusals_name_the_cause(options, message):
    traces = stacked({"heat": np.arange(12.0), "site": ["x"] * 12}, force=plant(12)[1])
    with pytest.raises(runout.InputError, match=message):
        runout.curves(traces, **options)


def test_identical_curves_are_left_out():
    _, force, _ = plant(12)
    result = runout.curves(stacked(force=force, recipe=np.tile(T / 3, (12, 1)) ** 2))
    assert "'recipe'" in finding(result, "identical_curves")
    assert list(result.summary["explained_variance"]) == ["force"]


def test_a_column_that_only_drifts_beside_the_curves_is_no_clear_cause():
    def is_clear(column, scores):
        return groupings(pl.DataFrame({"heat": column}), scores[:, None], 1)[0].is_clear

    steps = np.random.default_rng(0).normal(size=(100, 3, 60))
    assert (
        sum(is_clear(x.cumsum(), other.cumsum()) for x, other, _ in steps) < 15
    )  # 74 by a plain F test
    long = np.random.default_rng(1).normal(size=(100, 3, 300))
    assert sum(is_clear(x.cumsum() + noise, other.cumsum()) for x, other, noise in long) < 6
    assert sum(is_clear(x.cumsum(), (x + other).cumsum()) for x, other, _ in long) >= 95
    assert sum(is_clear(x := np.sort(own), x + noise) for own, _, noise in steps) >= 95
