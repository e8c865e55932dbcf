"""Questions from other distributions, found through entry points."""

import importlib.metadata

import pytest

import runout
from runout.cli import main
from runout.cli._parser import parse
from runout.pipeline.registry import BUILT_IN, QUESTIONS, has_demo, module_of
from runout.pipeline.study_file import read_study

TEXT = 'TEXT = "How many?"\n'
SPEC = """
from runout.pipeline.spec import Sources, Spec, option

class SPEC(Spec):
    question = "{name}"
    positional = "table"
    scoring_switches = {{"twice": "Count twice."}}
    table: Sources = option("The rows.", "inputs", ())
    map: Sources = option("Other rows.", "inputs", ())
"""


@pytest.fixture
def count(install):
    install("count", {"plug_count.py": TEXT + SPEC.format(name="count")})


def test_a_question_is_a_module_or_a_package(install, count):
    files = {"__init__": TEXT, "spec": SPEC.format(name="big"), "demo": ""}
    install("big", {f"plug_big/{part}.py": text for part, text in files.items()})
    assert list(QUESTIONS) == [*BUILT_IN, "big", "count"]
    assert QUESTIONS["count"] == QUESTIONS["big"] == "How many?"
    assert module_of("count", "spec").__name__ == "plug_count"
    assert module_of("big", "spec").__name__ == "plug_big.spec"
    without = [name for name in QUESTIONS if not has_demo(name)]
    assert without == ["evaluate", "describe", "count"]


def test_a_plug_in_gets_a_command_a_function_and_a_study(count, tmp_path):
    assert parse(["count", "a.csv", "--seed", "1"])["table"] == ["a.csv"]
    assert runout.count.__doc__.startswith("How many?")
    assert "count" in dir(runout)
    (tmp_path / "study.toml").write_text('question = "count"\nseed = 3')
    assert read_study(tmp_path).seed == 3


def test_score_takes_the_options_of_a_plug_in(count):
    options = parse(["score", "model.runout", "a.csv", "--map", "b.csv"])
    assert options["map"] == ["b.csv"]  # and not taken as short for --maps
    assert parse(["score", "model.runout", "--twice"])["twice"] is True


def test_built_in_names_do_not_look_for_plug_ins(count, monkeypatch):
    monkeypatch.setattr(importlib.metadata, "entry_points", lambda **_: pytest.fail("scanned"))
    assert parse(["quality", "a.csv", "--target", "y"])["target"]
    assert parse(["score", "model.runout", "--traces", "a.csv", "--out=b.csv"])["out"] == "b.csv"
    assert "life" in QUESTIONS
    with pytest.raises(AttributeError):
        runout.__getattr__("features")  # as ``from runout import features`` does first


@pytest.mark.parametrize("code", ["import absent", "(", TEXT, TEXT + SPEC.format(name="other")])
def test_a_broken_plug_in_is_left_out_with_a_warning(install, count, code):
    install("broken", {"plug_broken.py": code})
    with pytest.warns(UserWarning, match="'broken' cannot be loaded"):
        assert list(QUESTIONS) == [*BUILT_IN, "count"]
    assert not hasattr(runout, "broken")


@pytest.mark.parametrize("name", ["quality", "score"])
def test_a_plug_in_cannot_replace_a_command(install, capsys, name):
    install(name, {f"plug_{name}.py": TEXT + SPEC.format(name=name)})
    with pytest.raises(SystemExit, match="0"):
        main(["--help"])
    assert "How many?" not in capsys.readouterr().out
