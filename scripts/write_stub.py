"""Write ``src/runout/__init__.pyi``, and the manual's options, from the specs: ``make stub``."""

import inspect
import runpy
import textwrap
from pathlib import Path

import runout

STUB = Path(__file__).parents[1] / "src/runout/__init__.pyi"
HEAD = """\
# Generated from the specs by `make stub`. Do not edit.
# ruff: noqa: E501, I001
# fmt: off
from collections.abc import Callable, Mapping, Sequence
from datetime import date, timedelta
from typing import Any, Literal

import polars as pl

from runout.data.arguments import ArrayDataLike, DataLike, Location, SourceLike
from runout.signals import Bearing
"""
GLUE = "\N{NO-BREAK SPACE}"  # keeps a parameter on one line


def filled(items: list[str]) -> str:
    """The items with commas, as many on a line as fit."""
    text = ", ".join(item.replace(" ", GLUE) for item in items)
    lines = textwrap.fill(text, 96, break_long_words=False, break_on_hyphens=False)
    return textwrap.indent(lines, "    ").replace(GLUE, " ")


def definition(function) -> str:
    signature = inspect.signature(function)
    parameters = [str(parameter) for parameter in signature.parameters.values()]
    if not parameters[1].startswith("*"):
        parameters.insert(1, "*")
    return (
        f"def {function.__name__}(\n{filled(parameters)}\n) -> {signature.return_annotation}:\n"
        f'    """{function.__doc__.splitlines()[0]}"""\n'
    )


def stub() -> str:
    packages = [f"{name} as {name}" for name in runout._PUBLIC_PACKAGES]
    exports, definitions = [f"from runout import (\n{filled(packages)}\n)\n"], []
    for name in runout.__all__:
        item = getattr(runout, name)
        if "__signature__" in vars(item):
            definitions.append(definition(item))
        else:
            exports.append(f"from {item.__module__} import {name} as {name}\n")
    return "\n".join([HEAD + "".join(exports), "__version__: str\n", *definitions])


if __name__ == "__main__":
    STUB.write_text(stub(), encoding="utf-8")
    runpy.run_path(str(Path(__file__).with_name("write_options.py")), run_name="__main__")
