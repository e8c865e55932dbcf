"""A spec as a Python signature and a NumPy-style docstring.

``make stub`` writes the same signatures into ``runout/__init__.pyi``, for editors and mypy.
"""

import inspect
import textwrap
from collections.abc import Collection
from inspect import Parameter, Signature
from types import UnionType
from typing import Any, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from runout.pipeline.spec import Accepts, Spec

_FIRST_GROUPS = ("roles", "inputs")
_LAST_GROUPS = ("decision", "model", "reading", "running")
_IN_WORDS = {
    "SourceLike": "path or frame",
    "DataLike": "path, frame or list of those",
    "ArrayDataLike": "path, frame, array, dict of arrays or list of those",
}


def parameters_of(spec: type[Spec], without: Collection[str] = ()) -> dict[Parameter, str]:
    """Each option as a parameter, with its help. The main input and the roles come first."""
    options = spec.options()
    others = [one.group for one in options.values() if one.group not in _LAST_GROUPS]
    groups = [*_FIRST_GROUPS, *others, *_LAST_GROUPS]
    names = sorted(
        (name for name in options if name not in without),
        key=lambda name: (name != spec.positional, groups.index(options[name].group)),
    )
    parameters = {}
    for name in names:
        field = spec.model_fields[name]
        parameter = Parameter(
            name,
            Parameter.POSITIONAL_OR_KEYWORD if name == spec.positional else Parameter.KEYWORD_ONLY,
            default=Parameter.empty if field.is_required() else field.default,
            annotation=_accepted(field),
        )
        parameters[parameter] = options[name].description
    return parameters


def _accepted(field: FieldInfo) -> Accepts:
    """The last type that the field declares for callers; without one, the type that it stores."""
    declared = [note for note in field.metadata if isinstance(note, Accepts)]
    return declared[-1] if declared else Accepts(_as_text(field.annotation))


def _as_text(kind: Any) -> str:
    if get_origin(kind) in (Union, UnionType):
        return " | ".join(map(_as_text, get_args(kind)))
    return "None" if kind is type(None) else inspect.formatannotation(kind)


def document(function: Any, parameters: dict[Parameter, str], returns: str, docstring: str) -> None:
    """Give a function its signature, and a docstring with them in place of ``{parameters}``."""
    function.__signature__ = Signature(list(parameters), return_annotation=Accepts(returns))
    entries = ["Parameters", "----------"]
    for parameter, text in parameters.items():
        entries += [_heading(parameter), textwrap.indent(textwrap.fill(text, 92), "    ")]
    function.__doc__ = docstring.replace("{parameters}", "\n".join(entries))


def _heading(parameter: Parameter) -> str:
    kind = _IN_WORDS.get(parameter.annotation, parameter.annotation.removesuffix(" | None"))
    if parameter.kind is Parameter.VAR_POSITIONAL:
        return f"*{parameter.name} : {kind}"
    has_default = parameter.default not in (None, (), Parameter.empty)
    return f"{parameter.name} : {kind}" + f", default {parameter.default!r}" * has_default
