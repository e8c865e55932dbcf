import numpy as np
import polars as pl
import pytest

from runout.data.words import Words
from runout.text import group_texts

PROBLEMS = {
    "hydraulic hose blown": ["hydraulic hose blown", "HYD HOSE BLOWN", "blown hydralic hose"],
    "bearing noise": ["bearing noise", "Bearing noise.", "brg noise", "bearings noise"],
    "grease line broken": ["grease line broken", "broken grease lines", "GREASE LINE BROKEN"],
    "door latch": ["door latch", "door latches"],
}
ASIDES = ["", "", "repair", "replace", "L/H", "r/h", "check", "again", "urgent", "no 3"]
STRAYS = ["visit by the auditor", "paint the sign", "repair", "12345", "", None]


def test_words_in_any_script():
    words = Words.of(pl.Series(["L/H pump WON'T run", "油泵漏 P2", None, "Течь масла", "तेल रिसाव"]))
    said = [words.vocabulary.gather(words.word[words.text == k]).to_list() for k in range(5)]
    assert said == [
        ["lh", "pump", "wont", "run"],
        ["油泵", "泵漏", "p2"],
        [],
        ["течь", "масла"],
        ["तेल", "रिसाव"],
    ]


def test_planted_problems_are_found_despite_their_spellings():
    rng = np.random.default_rng(0)
    truth = rng.choice(list(PROBLEMS), 600)
    texts = [f" {rng.choice(PROBLEMS[each])} ".join(rng.choice(ASIDES, 2)) for each in truth]
    groups = group_texts(column := pl.Series([*texts, *STRAYS]))
    assert len(groups.names) == len(PROBLEMS)
    for problem in PROBLEMS:
        (code,) = set(groups.codes[:600][truth == problem])
        assert {word[:2] for word in groups.names[code].split()} == {w[:2] for w in problem.split()}
    assert groups.labels[600:].null_count() == len(STRAYS)
    assert group_texts(column.reverse()).labels.reverse().equals(groups.labels)


def test_a_script_without_spaces_is_named_by_whole_runs():
    texts = ["液压油泄漏", "液压油泄漏严重", "更换斗齿", "更换斗齿两个", "今天更换斗齿"] * 6
    assert group_texts(pl.Series(texts)).names == ("更换斗齿", "液压油泄漏")


@pytest.mark.parametrize("texts", [[], [None, None], ["a"], ["12", "13"] * 9])
def test_nothing_recurs(texts):
    groups = group_texts(pl.Series(texts, dtype=pl.String))
    assert groups.names == ()
    assert groups.codes.tolist() == [-1] * len(texts)
