"""Which outcome is bad: the rule, and that the questions share it."""

import re

import numpy as np
import polars as pl
import pytest
from plants import line, quick

import runout
from runout.schema.target import abnormal_flags, clean_labels, interpret_target


def column(name, counts):
    return pl.Series(name, [label for label, count in counts.items() for _ in range(count)])


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        *(("result", *pair) for pair in [("PASS", "FAIL"), ("Ok", "NG"), ("i.O.", "n.i.O.")]),
        *(("result", *pair) for pair in [("OK", "not OK"), ("No Failure", "Failure"), ("P", "F")]),
        *(("result", *pair) for pair in [("conforme", "non conforme"), ("合格", "不合格")]),
        *(
            ("result", *pair)
            for pair in [("defect-free", "x"), ("A", "Défectueux"), ("go", "no-go")]
        ),
        *(("result", *pair) for pair in [("PASS", "FAIL not sealed"), ("free of defects", "x")]),
        *[("passed", 1, 0), ("isOK", True, False), ("Machine failure", 0, 1), ("not_ok", "N", "Y")],
    ],
)
@pytest.mark.parametrize("goods", [10, 90])
def test_meaning_comes_before_rarity(name, good, bad, goods):
    labels = column(name, {good: goods, bad: 100 - goods})
    expected = [0] * goods + [1] * (100 - goods)
    assert interpret_target(labels).encode(labels).tolist() == expected
    assert abnormal_flags(labels.cast(pl.String), ())[0].tolist() == expected


@pytest.mark.parametrize(
    ("name", "counts", "bad"),
    [
        ("result", {"A": 10, "B": 90}, ("A",)),
        ("pass_fail", {0: 10, 1: 90}, ("0",)),
        ("grade", {"premium": 10, "standard": 60, "scrap": 30}, ("scrap",)),
        ("grade", {"premium": 10, "good": 60, "scrap": 30}, ("scrap",)),
        ("grade", {"A": 10, "B": 20, "scrap": 70}, ("scrap",)),
        ("result", {"OK": 10, "dent": 20, "scrap": 70}, ("dent", "scrap")),
        ("result", {"OK": 70, "FAIL - no signal": 20, "NG": 10}, ("FAIL - no signal", "NG")),
        ("result", {"OK": 70, "No power: FAIL": 20, "NG": 10}, ("NG", "No power: FAIL")),
        ("result", {"OK": 70, "no boot failure": 20, "NG": 10}, ("NG", "no boot failure")),
        ("result", {"Pass (no remarks)": 70, "dent": 20, "scrap": 10}, ("dent", "scrap")),
        ("result", {"PASS": 50, "P": 20, "FAIL": 20, "F": 10}, ("F", "FAIL")),
        ("no_load_test_failed", {0: 90, 1: 10}, ("1",)),
        ("lead_free_solder_defect", {0: 90, 1: 10}, ("1",)),
        ("result", {"No visible defect": 70, "dent": 20, "scrap": 10}, ("dent", "scrap")),
        ("no_fault_found", {0: 90, 1: 10}, ("0",)),
        *((name, {0: 90, 1: 10}, ("1",)) for name in ("root_pass_crack", "needs_second_pass")),
        *((name, {0: 90, 1: 10}, ("1",)) for name in ("good_part_missing", "pass_2_porosity")),
        ("go_nogo", {0: 10, 1: 90}, ("0",)),
        *((name, {0: 90, 1: 10}, ("0",)) for name in ("test_pass", "weld_ok", "passed_leak_test")),
        ("fault", {0: 10, 1: 60, 2: 30}, ("1", "2")),
        ("grade", {"A": 10, "B": 20, "C": 70}, ()),
        ("bin", {0: 60, 1: 25, 2: 10, 3: 5}, ()),
        ("y", {0: 80, 1: 6, 2: 7, 3: 7}, ()),
        ("cause", {"inner fault": 10, "outer fault": 20, "ball fault": 70}, ()),
    ],
)
def test_the_bad_classes(name, counts, bad):
    target = interpret_target(column(name, counts))
    assert (len(target.classes), target.bad) == (len(counts), bad)


@pytest.mark.parametrize("name", ["defects", "void_count", "n_rework", "y"])
def test_a_count_is_a_number_unless_a_class_is_named(name):
    counts = pl.Series(name, np.random.default_rng(0).poisson(1.5, 400))
    assert interpret_target(counts).kind == "numeric"
    assert interpret_target(counts, ["3"]).bad == ("3",)


def test_unknown_outcomes_are_blank_and_letter_case_is_free():
    labels = pl.Series("result", ["OK", "OK", "ok", "n/a", "-", "Not tested", "none", "NG"])
    assert clean_labels(labels)[0].to_list() == ["OK"] * 3 + [None] * 3 + ["none", "NG"]


def test_not_applicable_is_the_good_class_of_a_defect_column_that_has_no_other(tmp_path):
    kinds = np.where(np.arange(240) % 2, "dent", "scratch")
    table = line().with_columns(defect_type=np.where(line()["yield"] > 89, "n/a", kinds))
    table.drop("result", "yield").write_csv(file := tmp_path / "parts.csv")
    result = quick(file, target="defect_type")
    assert result.summary["bad_units"] == (table["defect_type"] != "n/a").sum()
    assert any("'n/a' is read as 'none'" in each for each in result.page.assumptions)
    for counts in ({"n/a": 50, "OK": 30, "dent": 20}, {"n/a": 2, "scratch": 60, "dent": 38}):
        assert clean_labels(column("defect_type", counts))[0].null_count() == counts["n/a"]


def test_a_unit_that_waits_for_its_test_is_not_bad():
    labels = pl.Series("result", ["not yet tested", "Awaiting QC", "#REF!", "OK", "pending rework"])
    assert clean_labels(labels)[0].to_list() == [None] * 3 + ["OK", "pending rework"]


def test_positive_is_a_list_whose_labels_may_hold_commas():
    labels = column("result", {"a": 5, "b": 5, "bent, left": 5, "c": 5})
    for positive in (["a,Bent, left"], ["bent, left", "a"]):
        assert interpret_target(labels, positive).bad == ("a", "bent, left")
    for positive, cause in [("a,bent", "not a class"), ("a,b,c,bent,left", "every class")]:
        with pytest.raises(runout.InputError, match=cause):
            interpret_target(labels, [positive])


def test_the_first_screen_of_each_question_says_that_fail_is_bad_though_commoner():
    table = line().with_columns(
        result=pl.when(pl.col("yield") > 91).then(pl.lit("PASS")).otherwise(pl.lit("FAIL")),
        p_pass=pl.col("yield") / 100,
    )
    judged = runout.evaluate(table, truth="result", score="p_pass")
    assert judged.metrics["auc"]["value"] == 1
    table = table.drop("p_pass", "yield")
    for result in (judged, quick(table), runout.describe(table, target="result")):
        assert "'FAIL' is taken as bad" in result.page.assumptions[0]
        assert "is taken as bad" in result.to_html().partition("</header>")[0]


def test_classes_of_unknown_meaning_get_no_action_until_the_bad_are_named(tmp_path):
    third = (pl.col("yield").rank("ordinal") - 1) // 80
    table = line().with_columns(result=third.replace_strict([0, 1, 2], [*"ABC"]))
    result = quick(table, cost_miss=5, cost_false_alarm=1)
    assert (result.verdict, result.decision) == ("useful", None)
    assert "--positive" in result.page.action
    sections = [one for one in result.page.sections if one.part != "method"]
    shown = [one for one in sections if "in the data" not in one.title]
    assert not re.search(r"(?i)\b(bad|risk)", repr([result.page.figures, shown]))
    scores = runout.load(result.save(tmp_path)).score(table)
    assert not {"action", "probability"} & {*scores.columns} and "probability_A" in scores.columns
    judged = runout.evaluate(scores.with_columns(table["result"]), model=tmp_path)
    assert judged.decision is None and judged.metrics["accuracy"]["value"] > 0.6
    assert runout.describe(table, target="result").summary["target"]["bad_units"] is None

    named = quick(table, positive=["A", "B"])
    assert named.summary["bad_units"] == 160 and "action" in named.predictions.columns


def test_censored_is_the_opposite_of_failed_and_a_name_is_believed():
    life = np.random.default_rng(0).weibull(2, 80) * 1000
    table = pl.DataFrame(
        {"hours": life.clip(max=900), "failed": life < 900, "censored": life >= 900}
    )
    given = [runout.life(table, age="hours", **{name: name}) for name in ("failed", "censored")]
    assert given[0].model.score(table).equals(given[1].model.score(table))
    for options in ({"failed": "censored"}, {"censored": "failed"}):
        with pytest.raises(runout.InputError, match="by its name"):
            runout.life(table, age="hours", **options)
