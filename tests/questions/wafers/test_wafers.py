"""``runout wafers`` from inputs to scores, against planted truth."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import runout
from runout import spatial
from runout.data.errors import InputError
from runout.questions.wafers import _learning
from runout.schema.patterns import Patterns
from runout.simulate.wafers import draw_map, simulate_modules, simulate_sort, simulate_thickness
from runout.spatial.synthesis import synthesise

pytestmark = [
    pytest.mark.xdist_group("wafers"),
    pytest.mark.filterwarnings("ignore::runout.FindingWarning"),
]


def drawn(kinds, seed=0, size=20):
    rng = np.random.default_rng(seed)
    return np.array(
        [draw_map(rng, [k for k in kind.split("+") if k != "none"], size) for kind in kinds]
    )


@pytest.fixture(scope="module")
def sort():
    return simulate_sort(320)


@pytest.fixture(scope="module")
def mixed(sort):
    return runout.wafers([sort.dies, sort.labels], target="pattern")


@pytest.fixture(scope="module")
def single():
    kinds = ["none"] * 50 + ["centre", "edge-ring"] * 25
    split = ["train"] * 40 + ["test"] * 20 + ["train"] * 40
    maps = {"maps": drawn(kinds), "label": kinds, "part": split}
    return runout.wafers(maps, target="label", split="part", models="svm,boosting")


def test_patterns_and_mixtures_are_named_with_lots_kept_whole(mixed, sort):
    assert mixed.verdict == "useful"
    assert mixed.metrics["pattern_f1"]["value"] > 0.9
    assert mixed.summary["yield"] == (sort.dies["bin"] == 1).mean()
    table = mixed.predictions.with_columns(lot=pl.col("wafer").str.head(3))
    assert table.group_by("lot").agg(pl.col("fold").n_unique())["fold"].max() == 1
    assert (table["lot"] != table["nearest_1"].str.head(3)).all()
    both = table.filter(pl.col("pattern").str.contains("+", literal=True))
    assert (both["prediction"] == both["pattern"]).mean() > 0.6
    held = table.drop_nulls("pattern")
    assert held["confidence"].mean() == pytest.approx(mixed.metrics["accuracy"]["value"], abs=0.06)


def test_a_faulty_probe_card_is_unlike_anything_seen(mixed):
    assert mixed.predictions["unlike_anything_seen"][-1] == 1
    assert mixed.predictions["unlike_anything_seen"].mean() < 0.03
    assert "L16-20" in mixed.page.action


def test_a_saved_model_scores_as_in_training_whatever_the_batch(mixed, sort, tmp_path):
    model, new = runout.load(mixed.save(tmp_path)), sort.dies.filter(lot="L16")
    scores = model.score(new)
    assert_frame_equal(scores, mixed.predictions.tail(20).select(scores.columns))
    assert_frame_equal(model.score(new.filter(wafer="L16-05").reverse()), scores[4])
    new.write_csv(tmp_path / "new.csv")
    code = (
        f"import sys, runout; runout.load({str(tmp_path)!r}).score({str(tmp_path / 'new.csv')!r});"
        "assert not {'sklearn', 'lightgbm', 'torch'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-W", "ignore", "-c", code], check=True)


def test_the_dies_behind_a_call_are_the_planted_ones(mixed):
    (grid,) = drawn(["none"], size=26)
    grid[10:16, 10:16] = 2
    assert "at the centre" in mixed.model.score(grid)["reason_1"][0]
    dies = mixed.model.score(grid, dies=True)
    is_planted = dies["row"].is_between(10, 15) & dies["column"].is_between(10, 15)
    assert len(dies) == (grid == 2).sum()
    for column in ("behind_call", "systematic"):
        assert (
            dies[column].filter(is_planted).mean()
            > 0.9
            > 0.25
            > dies[column].filter(~is_planted).mean()
        )


def test_the_report_shows_maps(mixed):
    html = mixed.to_html()
    for words in (
        "Behind the call",
        "Systematic failure",
        "Stacked maps",
        "Bin Pareto",
        "Yield by lot",
    ):
        assert words in html
    assert html.count("data:image/png") > 30


def test_the_wafers_to_look_at_begin_with_those_that_cannot_be_judged():
    film = simulate_thickness(60)
    names = film["wafer"].unique(maintain_order=True)
    thickness, wafer = pl.col("thickness"), pl.col("wafer")
    film = film.with_columns(
        pl.when(wafer != names[-2]).then(thickness * (1 + 999 * (wafer == names[-1]))),
        pl.when(~wafer.is_in(names[-4:].to_list())).then("tool"),
    )
    result = runout.wafers(film, value="thickness", target="tool", models="svm")
    work = next(
        b for b in result.page.sections[0].blocks if "to look at" in getattr(b, "title", "")
    )
    empty, wild = work.rows[:2]
    assert (empty[0], empty[1], empty[-1]) == (names[-2], "check data", "the map is empty")
    assert wild[0] == names[-1]
    assert "is far above" in wild[-1]
    assert wild[-1] in result.to_html()


def test_single_labels_still_reveal_a_second_pattern(single):
    assert single.metrics["accuracy"]["value"] > 0.9
    scores = single.model.score(drawn(["centre+edge-ring"] * 10 + ["centre"] * 10, seed=1))
    assert scores["second_pattern"][:10].count() >= 8
    assert scores["second_pattern"][10:].count() == 0


def test_reasons_add_up_to_the_log_odds_of_the_call(single):
    maps = drawn(["centre"] * 3, seed=2)
    scores, parts = single.model.score(maps), single.model.explain(maps)
    log_odds = np.log(scores["probability_centre"] / scores["probability_none"])
    assert parts.drop("wafer", "output").sum_horizontal().to_numpy() == pytest.approx(
        log_odds, abs=1e-5
    )


def test_labels_that_the_maps_do_not_show_give_no_signal():
    maps = {
        "maps": drawn(["none", "spot"] * 30),
        "label": np.random.default_rng(0).choice(["a", "b"], 60),
    }
    assert runout.wafers(maps, target="label").verdict == "no signal"


def test_made_maps_come_from_training_wafers_and_keep_a_side_that_matters():
    grids = drawn(["none"] * 60)
    grids[40:50, 7:13, :4] *= 2  # class 1 fails on the left
    grids[50:, 7:13, 16:] *= 2  # and so do wafers outside the training rows, on the right
    maps, rows = spatial.Maps.of(grids.clip(0, 2)), np.arange(50)
    patterns = Patterns(("none", "left", "other"), np.eye(3), 0)
    made, targets, behind = synthesise(
        maps, spatial.map_features(maps), rows, (rows >= 40) * 1.0, patterns, 0, mix=True
    )
    stack = spatial.stack_maps(made)
    assert len(made) and (behind >= 40).all() and (targets == [0, 1, 0]).all()
    assert np.nanmean(stack[8:12, :3]) > 0.9 > 0.2 > np.nanmean(stack[7:13, 16:])


def test_a_tools_health_is_predicted_from_its_test_wafers():
    film = simulate_thickness(100)
    result = runout.wafers(film, value="thickness", target="tool")
    assert result.metrics["auc"]["value"] > 0.95
    assert result.summary["blend"]["svm"] > 0.2
    assert "Zernike terms" in result.to_html()
    means = film.group_by("wafer", maintain_order=True).agg(pl.col("thickness").mean())
    assert result.tables["wafers"]["thickness: mean"].to_numpy() == pytest.approx(
        means["thickness"]
    )


def test_rare_module_failures_are_found_from_tests_and_neighbours():
    dies = simulate_modules(60, size=26).with_columns(
        returned=(pl.col("module") == "fail").cast(pl.Int8)
    )
    result = runout.wafers(dies, target="module")
    assert (dies["module"] == "fail").mean() < 0.002
    assert result.metrics["auc"]["value"] > 0.85
    assert "leakage_na against its neighbours" in [each["source"] for each in result.drivers[:2]]
    assert [each.columns for each in result.findings if each.kind == "leak"] == [("returned",)]
    assert "--trust returned" in " ".join([result.page.answer, *result.page.assumptions])
    assert_frame_equal(result.predictions[:, :3], dies.select("wafer", "x", "y"))
    one = dies.filter(wafer="L01-02").drop("module")
    together = result.model.score(dies.filter(lot="L01")).filter(wafer="L01-02")
    assert_frame_equal(result.model.score(one), together)
    assert set(together.filter(one["bin"] != 1)["action"]) == {"scrap"}
    with pytest.raises(InputError, match="leakage_na"):
        result.model.score(one.drop("leakage_na"))


def test_a_slip_in_one_label_does_not_make_dies_the_subject(sort):
    dies = sort.dies.head(30_000).join(sort.labels, on="wafer", maintain_order="left")
    dies[5, "pattern"] = "scrach"
    with pytest.raises(InputError, match=r"'L01-01' has .*'scrach'"):
        runout.wafers(dies, target="pattern")


def test_the_network_is_shown_doubtful_maps_more_often_than_plain_ones(monkeypatch):
    monkeypatch.setattr(_learning, "_DIFFICULTY_SAMPLE", 200)
    maps = spatial.Maps.of(drawn(["none", "donut", "centre"] * 100))
    rows, measures = np.arange(300), spatial.map_features(maps)
    is_doubtful = rows % 3 == 2  # their labels are a coin's toss
    targets = np.where(is_doubtful, np.random.default_rng(0).integers(0, 2, 300), rows % 3)[:, None]
    training = _learning._TrainingSet(
        rows, measures.x, targets, np.ones(300), np.zeros(1), maps, rows[:0]
    )
    difficulty = _learning._difficulty(training, measures.columns("shape"), seed=0)
    assert difficulty[is_doubtful].mean() > 5 * difficulty[~is_doubtful].mean() > 0


def test_the_network_learns_and_scores_without_torch():
    pytest.importorskip("torch")
    from runout.models.map_net import SIDE
    from runout.models.map_net.fit import fit_map_net

    pictures = spatial.rasterise(spatial.Maps.of(drawn(["none", "donut"] * 40)), SIDE)
    y, blank = np.arange(80)[:, None] % 2 * 1.0, np.zeros((80, 1), np.float32)
    rows, free = np.tile(np.arange(60), 20), np.ones(80, bool)
    net = fit_map_net(pictures, blank, np.arange(1), y, rows, free, is_numeric=False, seed=0)
    assert np.mean((net.output(pictures[60:], blank[60:]) > 0) == y[60:]) >= 0.9


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"models": "cnn"}, "needs --target"),
        ({"target": "label", "models": "forest"}, "does not know 'forest'"),
        ({"target": "label"}, "Too few wafers"),
    ],
)
def test_what_cannot_be_learned_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        runout.wafers({"maps": drawn(["spot"] * 6), "label": ["a", "b"] * 3}, **options)
