"""Q-DAS data in two files: a description (.dfd) and its values (.dfx)."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePath

from runout.data.errors import InputError
from runout.read.names import natural_order
from runout.read.sources.files import File, Source

_DESCRIPTION, _VALUES = ".dfd", ".dfx"


def with_descriptions(files: Iterable[File]) -> Iterator[File]:
    """Put its description in front of each file of values. Either finds the other on disk."""
    halves: dict[PurePath, File] = {}
    for file in files:
        if file.name.lower().removesuffix(".gz").endswith((_DESCRIPTION, _VALUES)):
            halves[PurePath(file.name.removesuffix(".gz"))] = file
        else:
            yield file
    folders = {Path(path.parent) for path, file in halves.items() if isinstance(file.content, Path)}
    near = {PurePath(p): File(str(p), p) for one in folders for p in one.iterdir() if _ending(p)}
    near |= halves
    describing = _describing(near)
    has_values = {describing[path] for path in halves if path in describing}
    for path, description in describing.items():
        if path in halves or (description in halves and description not in has_values):
            if description is None:
                raise InputError(f"{path} holds Q-DAS values. Put their .dfd file beside it.")
            yield _joined(near[description], near[path])
    described = set(describing.values())
    yield from (f for p, f in halves.items() if _ending(p) == _DESCRIPTION and p not in described)


def without_descriptions(sources: Sequence[Source]) -> list[Source]:
    """Leave out a description that is named beside its values, which would be read twice."""
    paths = [PurePath(s) if isinstance(s, str | os.PathLike) else PurePath() for s in sources]
    taken = set(_describing(filter(_ending, paths)).values())
    return [source for source, path in zip(sources, paths, strict=True) if path not in taken]


def _ending(path: PurePath) -> str:
    return ending if (ending := path.suffix.lower()) in (_DESCRIPTION, _VALUES) else ""


def _describing(paths: Iterable[PurePath]) -> dict[PurePath, PurePath | None]:
    """Each file of values with the description of its name, or if numbered the last before it."""
    found: dict[PurePath, PurePath | None] = {}
    last = None
    for path in sorted(paths, key=lambda p: (p.parent, natural_order(p.stem.lower()), _ending(p))):
        if _ending(path) == _DESCRIPTION:
            last = path
        else:
            found[path] = last if last and _series(last) == _series(path) else None
    return found


def _series(path: PurePath) -> tuple[PurePath, str]:
    return path.parent, path.stem.lower().rstrip("0123456789")


def _joined(description: File, values: File) -> File:
    head, body = description.read(), values.read()
    mark = next((m for m in (b"\xff\xfe", b"\xfe\xff", b"\xef\xbb\xbf") if body.startswith(m)), b"")
    line_end = {b"\xff\xfe": b"\n\0", b"\xfe\xff": b"\0\n"}.get(mark, b"\n")
    return File(values.name, head + line_end + body.removeprefix(mark))
