"""Divides a folder of unlike files into inputs, so that each can have a role of its own."""

import os
import re
from collections import defaultdict
from pathlib import Path
from shutil import copyfileobj
from tempfile import mkdtemp
from zipfile import ZipFile

from runout.data.errors import InputError
from runout.data.roles import ReadOptions
from runout.read.limits import check_unpacked
from runout.read.load import load
from runout.read.raw import RawTable, ReadHints, group_alike
from runout.read.sources.files import DAMAGED, HIDDEN, INSTRUMENT_ENDINGS, TABLES
from runout.web.app._preview import kind_of
from runout.web.app._workspace import UNFIT_IN_NAMES, StudyFolder, files_under

_README = re.compile(r"(readme|licen[cs]e)\b", re.IGNORECASE)
_MOST_PARTS = 12  # more files than this, named alike but for their digits, are one series
_MOST_BYTES = 200_000_000  # a larger file is grouped by its name, unread


def unpacked(study: StudyFolder, path: Path) -> Path:
    """A zip as a folder beside it. Anything else stays, as does a zip whose reader will refuse."""
    if path.suffix.lower() != ".zip":
        return path
    holder = Path(mkdtemp(dir=path.parent)).relative_to(study.folder).as_posix()
    try:
        with ZipFile(path) as archive:
            members = archive.infolist()
            check_unpacked(path.name, sum(one.file_size for one in members), path.stat().st_size)
            for member in members:
                name = member.filename.replace("\\", "/").removeprefix("./")
                if name and not name.endswith("/") and not HIDDEN.search(name):
                    file = study.place(holder, path.stem, UNFIT_IN_NAMES.sub("_", name))
                    file.parent.mkdir(parents=True, exist_ok=True)
                    with archive.open(member) as packed, file.open("xb") as plain:
                        copyfileobj(packed, plain)
    except (InputError, *DAMAGED):
        return path
    return study.place(holder, path.stem)


def parts_of(folder: Path) -> list[list[Path]]:
    """The data files of a folder, in groups that are alike. Empty if it is one input."""
    kinds, named = defaultdict[str, list[Path]](list), defaultdict[str, list[Path]](list)
    for file in sorted(files_under(folder)):
        if (kind := kind_of([file])) != "table":
            kinds[kind].append(file)
        elif re.fullmatch(INSTRUMENT_ENDINGS, file.suffix[1:], re.IGNORECASE):
            kinds["instrument"].append(file)  # some come in pairs, which must stay together
        elif TABLES.pattern.search(file.name) and not _README.match(file.name):
            named[re.sub(r"\d+", "", str(file))].append(file)
    tables: dict[int, tuple[RawTable, list[Path]]] = {}
    unreadable: list[list[Path]] = []
    for pattern, files in named.items():
        for series in [files] if len(files) > _MOST_PARTS else [[file] for file in files]:
            if series[0].stat().st_size > _MOST_BYTES:
                kinds[pattern] += series
            elif raw := _header(series[0]):
                tables[id(raw)] = raw, series
            else:
                unreadable.append(series)
    alike = group_alike([raw for raw, _ in tables.values()], ragged=True)
    parts = [[file for raw in group for file in tables[id(raw)][1]] for group in alike]
    parts += kinds.values()
    return parts + unreadable if 1 < len(parts) <= _MOST_PARTS else []


def _header(file: Path) -> RawTable | None:
    try:
        raw = load(file, ReadOptions(), ReadHints())[0]
    except InputError:
        return None
    raw.frame = raw.frame.clear()
    return raw


def set_apart(files: list[Path], folder: Path, holder: Path) -> Path:
    """Move some of a folder's files into an empty ``holder``, as one file or one folder."""
    if len(files) == 1:
        return files[0].rename(holder / files[0].name)
    top = Path(os.path.commonpath(files))
    start = os.path.commonprefix([file.name for file in files])  # noqa: RUF071
    if all(file.name[len(start) :][:1].isalpha() for file in files):
        start = re.sub(r"[^\W\d_]+$", "", start)  # of "train" and "test", "t" is no name
    start = start.rstrip("0123456789_-. ")
    part = holder / (start if top == folder and start else top.name)
    for file in files:
        (path := part / file.relative_to(top)).parent.mkdir(parents=True, exist_ok=True)
        file.rename(path)
    return part
