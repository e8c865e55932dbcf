"""One step between two formats of model file, applied to the saved tree before it is rebuilt."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Fields = dict[str, Any]
Change = Callable[[Fields], Fields]
# By tag and field: the tag of the plain dict held there, or a function that tells it from the dict.
# The field may hold a list of such dicts or, written ``field.*``, a mapping of names to them.
DictTags = Mapping[str, Mapping[str, str | Callable[[Fields], str]]]


@dataclass(frozen=True)
class Node:
    """A saved dataclass. Its fields hold nodes, tuples, arrays, dicts and plain values."""

    tag: str
    fields: Fields


def arrays_in(value: Any) -> Iterator[np.ndarray]:
    """All the arrays of a tree of nodes, in its order."""
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, Node | tuple):
        for item in value.fields.values() if isinstance(value, Node) else value:
            yield from arrays_in(item)


@dataclass(frozen=True)
class Reshape:
    """``change`` computes, from a node's fields, those in ``adds`` and any whose value changes."""

    change: Change
    adds: Collection[str]
    drops: Collection[str]
    becomes: str


@dataclass
class Migration:
    """Children are migrated before their parent, and fields are renamed before any reshape."""

    dicts: DictTags
    renamed: Mapping[str, Mapping[str, str]]  # by tag: old field to new field
    retired: Collection[str]  # tags of which the reshapes leave no node
    reshaped: dict[str, list[Reshape]] = field(default_factory=dict)

    def reshape(
        self,
        tag: str,
        *,
        adds: Collection[str] = (),
        drops: Collection[str] = (),
        becomes: str = "",
    ) -> Callable[[Change], Change]:
        """Register a function for the nodes of ``tag``. Several run in the order written."""

        def register(change: Change) -> Change:
            self.reshaped.setdefault(tag, []).append(Reshape(change, adds, drops, becomes))
            return change

        return register

    def apply(self, value: Any) -> Any:
        """The tree in the next format."""
        if isinstance(value, tuple):
            return tuple(map(self.apply, value))
        if not isinstance(value, Node):
            return value
        return self._migrated(value.tag, {k: self.apply(v) for k, v in value.fields.items()})

    def _migrated(self, tag: str, old: Fields) -> Node:
        fields, names = dict(old), self.renamed.get(tag, {})
        for place, inner in self.dicts.get(tag, {}).items():
            held = old[name := place.removesuffix(".*")]
            if name == place:
                fields[name] = self._migrated_dict(inner, held)
            else:
                fields[name] = {key: self._migrated_dict(inner, v) for key, v in held.items()}
        fields = {names.get(name, name): value for name, value in fields.items()}
        for step in self.reshaped.get(tag, ()):
            kept = {name: value for name, value in fields.items() if name not in step.drops}
            fields, tag = kept | step.change(fields), step.becomes or tag
        return Node(tag, fields)

    def _migrated_dict(self, tag: str | Callable[[Fields], str], held: Any) -> Any:
        if isinstance(held, list):
            return [self._migrated_dict(tag, each) for each in held]
        if not held:
            return held
        return self._migrated(tag if isinstance(tag, str) else tag(held), held).fields
