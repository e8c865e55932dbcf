"""Every part that the manual names documents its parameters and result, and its example runs."""

import doctest
import inspect
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from runout import simulate

ROOT = Path(__file__).parents[2]
PACKAGES = (
    *("bayes", "explain", "functional", "live", "models"),
    *("series", "signals", "spatial", "spc", "survival"),
)
SIMULATORS = [f"simulate.{module.name}" for module in pkgutil.iter_modules(simulate.__path__)]
# The manual shows these too, but not as words of their own in its code.
OTHERS = (
    *("models.GRUClassifier", "models.IsolationForest", "models.RNNClassifier"),
    *("models.load_estimator", "models.LSTMRegressor.fit", "series.Fit.forecast"),
    *("signals.Bearing.frequencies", "spatial.map_features", "survival.Lifetimes.of"),
)


def exported(package):
    module = import_module(f"runout.{package}")
    if package in SIMULATORS:
        return [name for name in vars(module) if name.startswith("simulate_")]
    return [*module.__all__, *(module.ESTIMATORS + module.NETWORKS if package == "models" else ())]


def named_in_the_manual():
    """The exports whose names occur in a code block or a code span."""
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    text = "\n".join(page.read_text() for page in pages if page.name != "architecture.md")
    words = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`\n]+`", text, re.S))))
    packages = (*PACKAGES, *SIMULATORS)
    return [f"{each}.{name}" for each in packages for name in exported(each) if name in words]


def resolve(path):
    return pkgutil.resolve_name(f"runout.{path}")


def section(docstring, title):
    found = re.search(rf"^{title}\n-+\n(.*?)(\n\n|\Z)", docstring, re.M | re.S)
    return found[1] if found else ""


def documented(part):
    """The names that its docstring lists, or refers to by "Parameters as for ``Other``"."""
    docstring = inspect.cleandoc(part.__doc__)
    lines = f"{section(docstring, 'Parameters')}\n{section(docstring, 'Attributes')}".splitlines()
    heads = [line.partition(" : ")[0] for line in lines if not line.startswith(" ")]
    names = set(re.findall(r"\w+", " ".join(heads)))
    for other in re.findall(r"[Pp]arameters as for ``(\w+)``", docstring):
        names |= documented(getattr(inspect.getmodule(part), other))
    return names


NAMES = sorted({*named_in_the_manual(), *OTHERS})
WITH_EXAMPLES = [path for path in NAMES if ">>>" in (resolve(path).__doc__ or "")]


@pytest.mark.parametrize("path", NAMES)
def test_the_parameters_and_the_result_are_documented(path):
    part = resolve(path)
    assert part.__doc__
    assert set(inspect.signature(part).parameters) - {"self"} <= documented(part)
    assert inspect.isclass(part) or section(inspect.cleandoc(part.__doc__), "Returns")


def test_every_package_of_parts_has_an_example():
    assert {path.partition(".")[0] for path in WITH_EXAMPLES} >= {*PACKAGES, "simulate"} - {"live"}


@pytest.mark.parametrize("path", WITH_EXAMPLES)
def test_the_example_gives_what_it_shows(path):
    """An example can use NumPy and the names of its own package without importing them."""
    package = path.rpartition(".")[0]
    names = {name: resolve(f"{package}.{name}") for name in exported(package)}
    names |= {"np": np, path.rpartition(".")[2]: resolve(path)}
    example = doctest.DocTestParser().get_doctest(resolve(path).__doc__, names, path, None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0
