"""The names of ``runout``: their static signatures, their docstrings and their examples."""

import doctest
import inspect
import os
import pkgutil
import re
import runpy
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from plants import line

import runout
from runout.pipeline.registry import BUILT_IN, module_of

ROOT = Path(__file__).parents[2]
METHODS = {
    "Model": ("score", "score_with_findings", "explain", "save"),
    "Result": ("to_dict", "to_html", "save"),
}
FUNCTIONS = [name for name in runout.__all__ if name.islower()]

RIGHT = """
runout.quality("a.csv", Path("b.csv"), target="y", id=["lot", "wafer"], criterion="gini")
runout.quality(table=["a.csv", Path("b.csv")], time="t", known_after=timedelta(days=14))
runout.failure("a.csv", failures="b.csv", horizon=["1d", timedelta(days=7)], cost_miss=400)
runout.describe("a.csv", limits={"thickness": (114, None)})
runout.curve_scores("a.csv", components=5)
"""
WRONG = {
    'runout.quality("a.csv", taget="y")': "call-arg",
    'runout.curve_scores("a.csv", colour="mixer")': "call-arg",
    "runout.quality(3)": "arg-type",
    'runout.quality("a.csv", criterion="bic")': "arg-type",
    'runout.life("a.csv", cost_miss="much")': "arg-type",
    'runout.qualty("a.csv")': "attr-defined",
}


def test_the_stub_is_up_to_date():
    script = runpy.run_path(str(ROOT / "scripts/write_stub.py"))
    assert script["STUB"].read_text("utf-8") == script["stub"](), "Run `make stub`."


def test_the_page_of_options_is_up_to_date():
    script = runpy.run_path(str(ROOT / "scripts/write_options.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "Run `make stub`."


def test_mypy_accepts_right_calls_and_rejects_wrong_ones(tmp_path):
    lines = ["from datetime import timedelta", "from pathlib import Path", "import runout", RIGHT]
    # An ignore that is not needed is an error too.
    lines += [f"{call}  # type: ignore[{code}]" for call, code in WRONG.items()]
    (tmp_path / "calls.py").write_text("\n".join(lines))
    # Only the stub and its types are read, which takes seconds instead of a minute.
    files = ["calls.py", ROOT / "src/runout/__init__.pyi", ROOT / "src/runout/data/arguments.py"]
    options = ["--follow-imports=skip", "--no-site-packages", "--ignore-missing-imports"]
    options += ["--warn-unused-ignores", f"--cache-dir={os.devnull}"]
    command = [sys.executable, "-m", "mypy", *options, *files]
    checked = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr


@pytest.mark.parametrize("question", BUILT_IN)
def test_a_signature_has_every_option_and_the_main_ones_first(question):
    spec = module_of(question, "spec").SPEC
    main, _, *names, last = inspect.signature(getattr(runout, question)).parameters
    assert (main, last) == (spec.positional, "cluster")
    assert {main, *names} == set(spec.model_fields)
    order = ["roles", "inputs", "decision", "model", "reading", "running"]
    groups = [group for name in names if (group := spec.options()[name].group) in order]
    assert groups == sorted(groups, key=order.index)


def test_the_main_input_goes_by_position_in_parts_or_by_name():
    table = line(40)
    whole = runout.describe(file=[table[:20], table[20:]]).to_dict()
    assert runout.describe(table[:20], table[20:]).to_dict() == whole


def test_a_duration_may_be_a_timedelta():
    options = {"table": "a.csv", "time": "t", "known_after": timedelta(minutes=1)}
    assert float(module_of("quality", "spec").SPEC.checked(options).known_after[:-1]) == 60


@pytest.mark.parametrize(
    "name", [*FUNCTIONS, *(f"{owner}.{name}" for owner in METHODS for name in METHODS[owner])]
)
def test_a_docstring_gives_the_parameters_and_the_result(name):
    function = pkgutil.resolve_name(f"runout:{name}")
    text, signature = inspect.getdoc(function), inspect.signature(function)
    listed = re.search(r"^Parameters\n-+\n(.*?)\n\n|\Z", text + "\n\n", re.M | re.S)[1] or ""
    documented = re.findall(r"^\**(\w+)", listed, re.M)
    assert documented == [name for name in signature.parameters if name != "self"]
    assert ("\nReturns\n---" in text) == (signature.return_annotation is not None)


@pytest.mark.parametrize("name", [*FUNCTIONS, *METHODS, "InputError"])
@pytest.mark.filterwarnings("ignore::runout.FindingWarning")
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = inspect.getdoc(getattr(runout, name))
    outcome = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(text, {}, name, "", 0)
    )
    assert outcome.attempted and not outcome.failed


def test_every_name_in_the_manual_exists():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    text = "\n".join(page.read_text("utf-8") for page in pages)
    names = set(re.findall(r"(?<![\w./-])runout(?:\.\w+)+", text))
    for module, imported in re.findall(r"from (runout[\w.]*) import ([\w, ]+)", text):
        names |= {f"{module}.{name.split()[0]}" for name in imported.split(",")}
    assert len(names) > 50
    for name in names:
        pkgutil.resolve_name(name)
