"""Lists of files, and the ids, classes and times that their paths hold."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.roles import SPLIT_WORDS, Roles
from runout.read.sources.files import INSTRUMENT_ENDINGS, File, FileKind, files_in
from runout.read.sources.received import ReceivedData

FILE = "file"
_ENDING = re.compile(
    r"(\.(png|jpe?g|tiff?|bmp|webp|gif|p[bgp]m|npy|wav|mat|csv|tsv|txt|dat|asc|xlsx?|parquet"
    rf"|jsonl?|{INSTRUMENT_ENDINGS}))?"
    r"(\.gz|\.zip)?$",
    re.IGNORECASE,
)
_STAMP = re.compile(
    r"(?<!\d)((?:19|20)\d\d)\D?(\d\d)\D?(\d\d)(?:\D?(\d\d)\D?(\d\d)(?:\D?(\d\d))?|(?!\d))"
)


def path_parts(path: str) -> list[str]:
    """The folders of a path and its name, without the endings of formats."""
    return [_ENDING.sub("", part) for part in re.split(r"[\\/]", path)]


def named_items(
    sources: Sequence[Any], kind: FileKind, findings: list[Finding]
) -> Iterator[tuple[str, Any]]:
    """Files with their full paths, and what was given in memory under its own name."""
    for source in sources:
        if isinstance(source, str | os.PathLike):
            for file in files_in(source, findings, kind):
                yield Path(os.path.normpath(Path(file.name).absolute())).as_posix(), file
        elif isinstance(source, ReceivedData):
            content = source.content
            yield source.name, File(source.name, content) if isinstance(content, bytes) else content
        elif isinstance(source, Mapping):
            yield from ((str(name), item) for name, item in source.items())
        else:
            yield getattr(source, "name", ""), source


@dataclass(frozen=True)
class FileListing:
    """The pictures or recordings of an input, with their paths. They are not read yet."""

    noun: str  # "picture" or "recording"
    paths: tuple[str, ...]
    items: tuple[Any, ...]  # files, or what was given in memory
    findings: tuple[Finding, ...] = ()

    @classmethod
    def of(cls, noun: str, named: Mapping[str, Any], findings: list[Finding]) -> "FileListing":
        if not named:
            raise InputError(f"No {noun} was given.")
        return cls(noun, tuple(named), tuple(named.values()), tuple(findings))

    def __len__(self) -> int:
        return len(self.paths)

    @cached_property
    def labels(self) -> list[str]:
        """Each path below the folder that they all share."""
        first, last = min(self.paths), max(self.paths)
        ends = [k + 1 for k, mark in enumerate(first) if mark == "/"]
        shared = max((end for end in ends if first[:end] == last[:end]), default=0)
        return [path[shared:] for path in self.paths]

    @cached_property
    def parts(self) -> list[list[str]]:
        """Per file: the folder above its folder, its folder and its name."""
        return [["", "", *path_parts(path)][-3:] for path in self.paths]

    @property
    def folders(self) -> list[str]:
        return [folder or "(no folder)" for _, folder, _ in self.parts]

    @cached_property
    def moments(self) -> list[datetime] | list[int] | None:
        """The date in every name, or else the last number in every name."""
        stems = [stem for *_, stem in self.parts]
        if all(stamps := [date_in(stem) for stem in stems]):
            return [stamp for stamp in stamps if stamp]
        numbers = [re.findall(r"\d{1,15}", stem) for stem in stems]
        return [int(each[-1]) for each in numbers] if all(numbers) else None

    @property
    def is_dated(self) -> bool:
        return self.moments is not None and isinstance(self.moments[0], datetime)

    def table(self, roles: Roles, *, of_machines: bool = False) -> tuple[pl.DataFrame, Roles]:
        """A row per file, with a column for each role under the name that the role was given.

        Of machines, the id is the folder; otherwise it is the file itself.
        """
        named = [*roles.id, *filter(None, (roles.target, roles.group, roles.split, roles.time))]
        if len(roles.id) > 1 or len(set(named)) < len(named) or (of_machines and FILE in named):
            raise InputError(
                f"Without a table, the {self.noun}s' folders and names fill the columns "
                f"{listed(named)}. Give each role one name of its own, other than '{FILE}'."
            )
        columns: dict[str, Any] = {FILE if of_machines else (*roles.id, FILE)[0]: self.labels}
        roles = replace(roles, id=roles.id or (("machine",) if of_machines else (FILE,)), ignore=())
        if of_machines:
            columns[roles.id[0]] = self.folders
        for name in filter(None, (roles.target, roles.group)):
            columns[name] = self.classes(name)[1]
        if roles.split:
            columns[roles.split] = self._splits()
        if roles.time:
            if self.moments is None:
                raise InputError(
                    f"The names of the {self.noun}s ({listed(self.labels, 3)}) do not all hold a "
                    "date or a running number. Give a table with each file's name and its time."
                )
            columns[roles.time] = self.moments
        return pl.DataFrame(columns), roles

    def classes(self, column: str) -> tuple[str, list[str]]:
        """Each file's class, from its folder or its name's prefix, and in words which of them."""
        prefixes = [re.sub(r"[\W_]*\d.*", "", stem) or stem for *_, stem in self.parts]
        is_telling = len(set(self.folders)) == 1 < len(set(prefixes)) <= len(self) / 2
        if column == "prefix" or (is_telling and column != "folder"):
            return "the start of its name", prefixes
        return "its folder", self.folders

    def _splits(self) -> list[str | None]:
        words = {word for spellings in SPLIT_WORDS.values() for word in spellings}
        return [
            next((part for part in parts[1::-1] if part.casefold() in words), None)
            for parts in self.parts
        ]


def date_in(name: str) -> datetime | None:
    if not (found := _STAMP.search(name)):
        return None
    try:
        return datetime.strptime(" ".join(found.groups("00")), "%Y %m %d %H %M %S")
    except ValueError:
        return None
