"""Stable tags for the types that a model file may hold, so that Python names can change."""

import re
from collections.abc import Callable
from typing import TypeVar

_Class = TypeVar("_Class", bound=type)

CLASSES: dict[str, type] = {}  # by tag: all that a model file can rebuild


def saved(tag: str) -> Callable[[_Class], _Class]:
    """Let a dataclass be saved under ``tag``, which is ``area.thing`` and never changes."""
    if not re.fullmatch(r"[a-z]\w*\.[a-z]\w*", tag):
        raise ValueError(f"A tag has the form area.thing, not {tag!r}.")

    def register(cls: _Class) -> _Class:
        # The same class may come twice, when its module is loaded again.
        if _full_name(holder := CLASSES.get(tag, cls)) != _full_name(cls):
            raise ValueError(f"The tag {tag!r} belongs to {_full_name(holder)}. Choose another.")
        CLASSES[tag] = cls
        cls._saved_as = tag  # type: ignore[attr-defined]
        return cls

    return register


def tag_of(cls: type) -> str:
    """The class's own tag. A subclass does not inherit one."""
    if "_saved_as" not in vars(cls):
        raise TypeError(f'{_full_name(cls)} cannot be saved. Give it @saved("area.thing").')
    return vars(cls)["_saved_as"]


def _full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"
