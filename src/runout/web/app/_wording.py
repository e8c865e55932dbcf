"""Advice in the workbench's terms: its fields and pages, where a message has flags and commands."""

import re
from collections.abc import Iterable
from dataclasses import fields, is_dataclass, replace
from pathlib import PurePath
from typing import Any

from runout.pipeline.registry import QUESTIONS
from runout.read.sources.sheets import split_sheet
from runout.web.app._forms import fields_of, label_of, scoring_fields
from runout.web.app._workspace import INPUTS

_FLAG = r"--[a-z][a-z-]*[a-z](?![\w-])|--[xy]\b"
_ADVICE = (
    r"(?<![\w'/-])(?:"
    rf"(?P<quote>'?)runout (?P<command>[a-z]+)(?: (?P<switch>{_FLAG}))?(?P=quote)"
    rf"|(?P<flag>{_FLAG})(?: (?:COL|FILE|RPM|X|N)\b(?!=))?"
    r"|'[^']*'(?!\w))"  # messages quote the user's text
)
# The parts of a report that Runout words. Titles, labels and cells are the user's.
_PROSE = {"answer", "verdict_note", "action", "assumptions", "caption", "note", "message"}
_PROSE |= {"blocks"}  # a block of plain text is a paragraph
_UNTOUCHED = {"command", "units", "series"}  # the last two are long, and name no files
_SLASH = r"[/\\]"
_STACKED = re.compile(rf"(?<![\w-]){INPUTS} \(([\d,]+ files)\)")  # named after their folder
_ELSEWHERE = "{} (on the command line)"


class Wording:
    """Rewords messages for one question's form, or for any before one is chosen.

    ``files`` are paths, which lose the study's folders. The user's ``own`` texts stay as they are.
    """

    def __init__(
        self, question: str | None, files: Iterable[str] = (), own: Iterable[object] = ()
    ) -> None:
        forms = [question] if question else QUESTIONS
        self.offered = {name for q in forms for name in fields_of(q) | scoring_fields(q)}
        texts = {text for text in map(str, own) if re.search("--|runout ", text)}
        paths = {PurePath(split_sheet(path)[0]) for path in files}
        self.folders = re.compile("|".join(map(_folder_pattern, paths)) or "(?!)")
        texts |= {path.name for path in paths}
        kept = "|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)"
        self.pattern = re.compile(rf"(?<![\w-])(?P<kept>{kept})(?![\w-])|{_ADVICE}")

    def __call__(self, message: str) -> str:
        return self.pattern.sub(self._reworded, self._without_folders(message))

    def _without_folders(self, text: str) -> str:
        return _STACKED.sub(r"\1", self.folders.sub("", text))

    def report(self, part: Any, is_prose: bool = True) -> Any:
        """A page, or any part of it, with its prose reworded and files named without folders."""
        if isinstance(part, str):
            return self(part) if is_prose else self._without_folders(part)
        if isinstance(part, list | tuple):
            return type(part)(self.report(item, is_prose) for item in part)
        if not is_dataclass(part) or isinstance(part, type):
            return part
        names = (field.name for field in fields(part) if field.name not in _UNTOUCHED)
        return replace(part, **{n: self.report(getattr(part, n), n in _PROSE) for n in names})

    def _reworded(self, found: re.Match[str]) -> str:
        if flag := found["flag"]:
            return _quoted(flag) if _option(flag) in self.offered else _ELSEWHERE.format(found[0])
        if not (command := found["command"]):
            return found[0]
        switch = f" with {_quoted(found['switch'])}" if found["switch"] else ""
        if command == "score":
            return f"“Score new data”{switch}"
        if command in list(QUESTIONS):
            return f"the question “{QUESTIONS[command]}”{switch}"
        return _ELSEWHERE.format(found[0]) if command in ("run", "serve", "watch") else found[0]


def _folder_pattern(path: PurePath) -> str:
    """Matches a file's folders, with either system's slashes, where its name follows."""
    folders = re.escape(path.parent.as_posix()).replace("/", _SLASH)
    return rf"(?<![\w/\\-]){folders}{_SLASH}(?={re.escape(path.name)})"


def _option(flag: str) -> str:
    return flag.removeprefix("--").replace("-", "_")


def _quoted(flag: str) -> str:
    return f"“{label_of(_option(flag))}”"
