"""--by: a study for each product, and one model that sends each row to its own."""

import numpy as np
import polars as pl
import pytest
from plants import quick
from polars import col
from polars.testing import assert_frame_equal

import runout
from runout.data.errors import InputError
from runout.live import StreamScorer
from runout.pipeline.result import segment_names
from runout.pipeline.segments.merge import merged_scores
from runout.schema.selection import OUTSIDE

pytestmark = [
    pytest.mark.xdist_group("segments"),
    pytest.mark.filterwarnings("ignore::runout.FindingWarning"),
]


def parts(count=200, seed=0):
    """Heat raises the size of one product and lowers that of the other."""
    rng = np.random.default_rng(seed)
    product, heat = rng.choice(["A", "it's/B"], count), rng.normal(size=count)
    size = np.where(product == "A", 3, -3) * heat + rng.normal(size=count)
    return pl.DataFrame({"product": product, "heat": heat, "result": size})


@pytest.fixture(scope="module")
def result():
    rare = parts(5).with_columns(product=pl.Series(["C", "C", "C", None, None]))
    return quick(pl.concat([parts(), rare]), by="Product")


def test_each_segment_is_the_study_of_its_rows_alone(result):
    alone = quick(parts().filter(product="A").drop("product"))
    assert result.segments["A"].metrics == alone.metrics
    assert result.to_dict()["summary"]["segments"]["A"]["metrics"] == alone.metrics
    assert result.predictions["product"].value_counts()["count"].sum() == 200


def test_the_overview_accounts_for_every_row(result):
    overview = result.tables["segments"]
    assert overview["product", "verdict"].rows() == [
        ("A", "useful"),
        ("C", "no answer"),
        ("it's/B", "useful"),
    ]
    assert overview["rows"].sum() == 203
    said = {finding.kind: finding.message for finding in result.findings}
    assert "2 rows" in said["no_segment"]
    assert "'C' has no answer" in said["no_answer"]


def test_the_saved_model_sends_each_row_to_its_own(result, tmp_path):
    folder = result.save(tmp_path)
    new = pl.DataFrame({"product": ["it's/B", "new", "A", None, "A"], "heat": [1, 1, 1, 1, -1]})
    scores = runout.load(folder).score(new)
    assert scores["prediction"].to_list() == pytest.approx([-3, None, 3, None, -3], abs=0.5)
    assert (scores["status"] == "ok").to_list() == [True, False, True, False, True]
    assert_frame_equal(result.model.score(new[2]), scores[2])
    own = runout.load(folder / "model_it-s-B.runout").score(new)
    assert own["prediction"][0] == scores["prediction"][0]
    assert (folder / "report_A.html").exists()
    assert len(result.model.explain(new)) == 3
    with pytest.raises(InputError, match="lacks 'product'"):
        result.model.score(new.drop("product"))


def test_segments_may_not_disagree_on_which_class_is_bad():
    is_high = (col("heat") > 0.7) ^ (col("product") == "A") ^ (col("result").abs() % 1 < 0.1)
    table = parts().with_columns(result=pl.when(is_high).then(pl.lit("x")).otherwise(pl.lit("y")))
    with pytest.raises(InputError, match="--positive"):
        quick(table, by="product")


def test_a_column_of_ids_is_refused_at_once():
    with pytest.raises(InputError, match="200 values"):
        quick(parts(), by="heat")


def test_several_scores_per_id_are_merged_by_id():
    def steps(own):
        rows = [
            row
            for name in "abc"
            for row in ([(name, 1.0, "ok")] * 2 if name == own else [(name, None, OUTSIDE)])
        ]
        return pl.DataFrame(rows, ["id", "value", "status"], orient="row")

    merged = merged_scores("line", ["1", "2"], [steps("a"), steps("c")])
    assert merged["id", "line"].rows() == [*[("a", "1")] * 2, *[("c", "2")] * 2, ("b", None)]


def test_a_watch_is_sent_to_the_file_of_one_segment():
    table = parts().with_columns(time=pl.row_index())
    with pytest.raises(InputError, match=r"model_NAME\.runout"):
        StreamScorer(runout.anomaly(table, time="time", by="product").model)


def test_file_names_stay_in_the_folder_and_apart():
    names = segment_names(["../a", "A", "a", "", "ü 1"])
    assert list(names.values()) == ["a", "A_", "a__", "other", "ü-1"]
