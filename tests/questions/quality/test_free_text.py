import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from notes import CHINESE, ENGLISH, noted_units
from polars import col

import runout
from runout.schema.free_text import is_free_text
from runout.schema.text_leaks import screen_texts

UNITS = noted_units(400)
IS_BAD = col("result") == "fail"
QUICK = {"id": "unit", "models": "lasso"}


@pytest.fixture(scope="module")
def result():
    return runout.quality(UNITS.drop("roughness"), target="result", **QUICK)


def test_free_text_is_told_from_ids_and_categories():
    rng, rows = np.random.default_rng(0), range(400)
    letters = ["".join(each) for each in rng.choice(list("ABCDEFGHJKLMNPQRSTUVWXYZ"), (800, 5))]
    others = {
        "serial": [f"SN-{k:05}-A" for k in rows],
        "template": [f"Line {k % 3} part number {k}" for k in rows],
        "random letters": [f"{letters[k]} {letters[-k]}" for k in rows],
        "path": [
            f"plant/line/{word}/{k}.png" for k, word in enumerate(rng.choice(letters[:30], 400))
        ],
        "category": UNITS["note"].head(40).sample(400, with_replacement=True, seed=0),
        "template without spaces": [f"一号线工件{k}" for k in rows],
    }
    assert [column.name for column in pl.DataFrame(others) if is_free_text(column)] == []
    assert is_free_text(UNITS["note"])
    assert is_free_text(pl.concat([UNITS["note"].head(40), pl.Series(["ok", None] * 500)]))
    grades = runout.describe(UNITS).to_html()
    assert "free text" in grades
    assert "names or numbers the rows" not in grades


def test_drivers_reasons_and_the_report_name_the_word(result):
    assert result.verdict == "useful"
    assert 'note ("chatter")' in [each["description"] for each in result.drivers]
    chatters = result.predictions.filter(UNITS["note"].str.contains("chatter"))
    assert chatters["reason_1"].str.contains('note says "chatter').mean() > 0.7
    page = result.to_html()
    assert "Telling words in note" in page
    assert "taken to be written before the outcome" in page


def test_new_and_empty_texts(result):
    notes = ["CHATTERING, tool changed", "tool changed", "qqq zzz", None]
    new = pl.DataFrame({"unit": list("abcd"), "speed": [0.5, -0.6, 1.1, -1.3], "note": notes})
    scores, _ = result.model.score_with_findings(new)
    assert scores["probability"][0] > 2 * scores["probability"][1]
    assert scores["action"].to_list()[1:] == ["pass", "check data", "check data"]
    assert scores["status"][3] == "note is blank"
    assert result.model.score_with_findings(new.tail(1))[0].equals(scores.tail(1))


def test_the_service_and_drift(result, serving, tmp_path):
    result.model.save(tmp_path / "line.runout")
    rows = UNITS.select("unit", "speed", "note").head(3)
    with serving(tmp_path / "line.runout") as client:
        answer = client.post("/score/line", json={"table": rows.to_dicts()})
    assert answer.status_code == 200
    assert result.model.score(rows)["reason_1"][0] in answer.text.replace('\\"', '"')
    for words, drifts in ((ENGLISH, False), (CHINESE, True)):
        _, findings = result.model.score_with_findings(noted_units(300, 5, words))
        assert any("'note' has drifted" in each.message for each in findings) == drifts


def test_scoring_imports_no_scikit_learn(result, tmp_path):
    result.model.save(tmp_path / "model.runout")
    UNITS.write_csv(tmp_path / "new.csv")
    code = "import runout, sys; runout.load('model.runout').score('new.csv'); "
    code += "assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_a_script_without_spaces():
    units = noted_units(300, words=CHINESE, sign="振动", space="").drop("result")
    found = runout.quality(units, target="roughness", **QUICK)
    assert any(each["description"].startswith('note ("振动"') for each in found.drivers)


def _added(condition, words):
    return col("note") + pl.when(condition).then(words).otherwise(pl.lit(""))


DEFECTS = pl.Series([" crack", " pore", " dent", " burr", " rust"] * 80)
NEGATED = _added(IS_BAD | (pl.row_index() % 2 == 0), pl.lit(" leak"))
NEGATED += pl.when(~IS_BAD & (pl.row_index() % 2 == 0)).then(pl.lit(" none")).otherwise(pl.lit(""))


@pytest.mark.parametrize(
    ("note", "target", "is_usable"),
    [
        (col("note"), "result", True),
        (_added(IS_BAD & (pl.row_index() % 3 == 0), pl.lit(" scrapped")), "result", False),
        (_added(IS_BAD & (pl.row_index() % 2 == 0), pl.lit(DEFECTS)), "result", False),
        (_added(~IS_BAD, pl.lit(" released")), "result", False),
        (pl.when(IS_BAD).then("note"), "result", False),
        (NEGATED, "result", False),
        (_added(IS_BAD, pl.lit(" pump")), "kind", True),
        (col("note"), "roughness", True),
        (pl.format("{} ra {}", "note", col("roughness").round(2)), "roughness", False),
        (_added(IS_BAD, pl.lit(" scrapped")), "roughness", False),
    ],
)
def test_text_from_after_the_outcome_is_a_leak(note, target, is_usable):
    bad = UNITS.select(IS_BAD).to_series().to_numpy()
    outcome = (UNITS["roughness"].to_numpy(), 0) if target == "roughness" else (1.0 * bad, 2)
    judged = (np.arange(400), *outcome, bad if target == "result" else None)
    assert screen_texts(UNITS.select(note=note), *judged, ())[0] == {"note": is_usable}
    assert screen_texts(UNITS.select(note=note), *judged, ["note"])[0] == {"note": True}


def test_noise_changes_nothing_and_a_leak_is_left_out():
    plain = UNITS.select("unit", "speed", "result")
    noted = plain.with_columns(
        note=noted_units(400, seed=1)["note"],
        later=UNITS.select(_added(IS_BAD, pl.lit(" scrapped, crack"))).to_series(),
    ).filter(col("note").is_unique())
    both = runout.quality(noted, target="result", **QUICK)
    alone = runout.quality(noted.select(plain.columns), target="result", **QUICK)
    assert both.predictions["probability"].equals(alone.predictions["probability"])
    assert [each.columns for each in both.findings if each.kind == "leak"] == [("later",)]


def test_identical_texts_do_not_flatter():
    events = noted_units(80, seed=2).select("note", y=UNITS["roughness"].head(80))
    copies = pl.concat([events, events.with_columns(col("note").str.to_uppercase())] * 2)
    copies = pl.concat([copies, noted_units(60, seed=3).select("note", y="speed")])
    copies = copies.sample(fraction=1, shuffle=True, seed=0)
    found = runout.quality(copies, target="y", models="lasso")
    folds = found.predictions.group_by(copies["note"].str.to_lowercase()).agg(
        col("fold").n_unique()
    )
    assert folds["fold"].max() == 1
    assert found.verdict == "no signal"


@pytest.mark.parametrize(("target", "leaks"), [("system", 0), ("decision", 1)])
def test_a_text_may_name_one_of_two_systems_but_no_verdict_of_unknown_words(target, leaks):
    label = pl.when(IS_BAD).then(pl.lit("Hydraulik")).otherwise(pl.lit("Elektrik"))
    table = UNITS.select("unit", "speed", _added(IS_BAD, pl.lit(" pump")), label.alias(target))
    found = runout.quality(table, target=target, **QUICK)
    assert sum(each.kind == "leak" for each in found.findings) == leaks
