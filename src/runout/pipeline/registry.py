"""The questions by name. Imports nothing heavy, so that ``runout --help`` is instant.

A question is a package, whose ``__init__.py`` has its one-line ``TEXT``. Its ``spec.py`` names its
class ``SPEC``, and ``question.py`` has ``QUESTION``, which makes a ``Question`` of a spec. One
that saves a model has ``model.py``, which imports every class of that model; one with a demo has
``demo.py``, with ``prepare``. A small question is one plain module with all of those names.

Another distribution adds a question by an entry point, ``NAME = "MODULE"``, in the group
``runout.questions``. Entry points are slow to find, so built-in names never look for them.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

BUILT_IN = (
    "quality",
    "failure",
    "anomaly",
    "life",
    "repairs",
    "forecast",
    "wafers",
    "diagnose",
    "evaluate",
    "curves",
    "optimize",
    "compare",
    "describe",
)


class _Questions(Mapping[str, str]):
    """The one-line text of each question: the built-in ones, then the plug-ins by name."""

    def __getitem__(self, question: str) -> str:
        return _home(question).TEXT

    def __iter__(self) -> Iterator[str]:
        yield from BUILT_IN
        yield from (name for name in _entry_points() if name not in BUILT_IN and _plug_in(name))

    def __len__(self) -> int:
        return sum(1 for _ in self)


QUESTIONS = _Questions()


def module_of(question: str, part: str) -> ModuleType:
    """The module that holds one part of a question, such as its ``spec``."""
    return _part(_home(question), part)


def has_demo(question: str) -> bool:
    """Whether ``runout demo`` can simulate the question's inputs."""
    home = _home(question)
    if _is_package(home):
        return find_spec(f"{home.__name__}.demo") is not None
    return hasattr(home, "prepare")


def _is_package(module: ModuleType) -> bool:
    return hasattr(module, "__path__")


def _part(home: ModuleType, part: str) -> ModuleType:
    return import_module(f"{home.__name__}.{part}") if _is_package(home) else home


def _home(question: str) -> ModuleType:
    if question in BUILT_IN:
        return import_module(f"runout.questions.{question}")
    if question in _entry_points() and (home := _plug_in(question)):
        return home
    raise KeyError(question)


@cache
def _entry_points() -> dict[str, str]:
    """The module name of each installed plug-in."""
    from importlib.metadata import entry_points

    return dict(sorted((one.name, one.value) for one in entry_points(group="runout.questions")))


@cache
def _plug_in(question: str) -> ModuleType | None:
    """A plug-in's module. One that is broken is left out, with a warning."""
    try:
        home = import_module(_entry_points()[question])
        if not isinstance(home.TEXT, str) or _part(home, "spec").SPEC.question != question:
            raise ValueError(f"it needs a TEXT, and a SPEC whose question is '{question}'")
    except Exception as error:  # importing another's code can raise anything
        message = f"The question '{question}' cannot be loaded: {type(error).__name__}: {error}"
        warnings.warn(message, stacklevel=1)
        return None
    return home
