"""Files on their way in. They become inputs only once all have arrived, and replace nothing."""

import filecmp
import re
from collections.abc import AsyncIterator
from itertools import count
from pathlib import Path
from tempfile import mkdtemp
from threading import Lock
from typing import Any

from runout.data.errors import InputError, listed
from runout.web.app._folders import parts_of, set_apart, unpacked
from runout.web.app._workspace import INPUTS, UPLOADS, StudyFolder, files_under, remove

UPLOAD_NAME = r"^\d{1,9}-[0-9a-f]{8}$"  # the number of files to come, and a random part
_naming = Lock()


async def receive(blocks: AsyncIterator[bytes], path: Path) -> None:
    """Store a request's body under a free name. A broken upload leaves no partial file."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with (path := _free(path, is_file=True)).open("xb") as file:
            try:
                async for block in blocks:
                    file.write(block)
            except BaseException:
                file.close()
                path.unlink()
                raise
    except OSError as error:
        raise InputError(f"Cannot keep '{path.name}': {error.strerror}.") from error


def unfinished(study: StudyFolder) -> list[dict[str, Any]]:
    """The uploads that were cut off, or still go on."""
    return [
        {
            "id": upload.name,
            "names": [path.name for path in study.listing(UPLOADS, upload.name)],
            "files": len(files_under(upload)),
            "total": _total(upload),
        }
        for upload in study.listing(UPLOADS)
    ]


def finish(study: StudyFolder, upload: Path) -> list[str]:
    """Make inputs of an upload. Returns what the user would not expect."""
    if (arrived := len(files_under(upload))) != _total(upload):
        raise InputError(f"Only {arrived:,} of {_total(upload):,} files arrived. Add them again.")
    notices, paths = list[str | None](), study.listing(UPLOADS, upload.name)
    for path in paths:
        folder = unpacked(study, path)
        parts = parts_of(folder) if folder.is_dir() else []
        apart = [set_apart(files, folder, Path(mkdtemp(dir=upload))) for files in parts]
        if apart and (rest := [file.name for file in files_under(folder)]):
            notices.append(f"Not added from {path.name}, as not data files: {listed(rest)}.")
        notices += [_admit(study, part) for part in apart or [path]]
    remove(upload)
    names = {path.name for path in paths}
    for other in unfinished(study):  # earlier tries at the same files
        if names.issuperset(other["names"]):
            remove(study.place(UPLOADS, other["id"]))
    if study.card.get("story"):  # with the user's files, an example's data is no longer as told
        study.note(story=None)
    return [*filter(None, notices)]


def _admit(study: StudyFolder, path: Path) -> str | None:
    with _naming:
        # A copy would be stacked on its original, and each row would count twice.
        if twin := next((old for old in study.listing(INPUTS) if _are_same(old, path)), None):
            return f"{path.name} was not added: it is the same as {twin.name}."
        kept = path.rename(_free(study.place(INPUTS, path.name), path.is_file()))
    if kept.name == path.name:
        return None
    return (
        f"There was a {path.name} already, so the new one is called {kept.name}. "
        "If it replaces the earlier one, remove that."
    )


def _total(upload: Path) -> int:
    return int(upload.name.partition("-")[0])


def _free(path: Path, is_file: bool) -> Path:
    """The path itself, or else ``line (2).csv`` and so on."""
    ending = re.search(r"(\.\w+?)?(\.gz)?$" if is_file else "$", path.name, re.IGNORECASE)
    assert ending
    others = (path.with_name(f"{path.name[: ending.start()]} ({n}){ending[0]}") for n in count(2))
    return next(other for other in others if not other.exists()) if path.exists() else path


def _are_same(one: Path, other: Path) -> bool:
    ours, theirs = sorted(files_under(one)), sorted(files_under(other))
    return len(ours) == len(theirs) and all(
        a.relative_to(one) == b.relative_to(other) and filecmp.cmp(a, b, shallow=False)
        for a, b in zip(ours, theirs, strict=True)
    )
