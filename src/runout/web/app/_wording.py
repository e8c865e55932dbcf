"""Advice in the workbench's terms: its fields and pages, where a message has flags and commands."""

import re
from collections.abc import Iterable
from dataclasses import fields, is_dataclass, replace
from typing import Any

from runout.pipeline.registry import QUESTIONS
from runout.web.app._forms import fields_of, label_of, scoring_fields

_FLAG = r"--[a-z][a-z-]*[a-z](?![\w-])|--[xy]\b"
_ADVICE = (
    r"(?<![\w'/-])(?:"
    rf"(?P<quote>'?)runout (?P<command>[a-z]+)(?: (?P<switch>{_FLAG}))?(?P=quote)"
    rf"|(?P<flag>{_FLAG})(?: (?:COL|FILE|RPM|X|N)\b(?!=))?"
    r"|'[^']*'(?!\w))"  # messages quote the user's text
)
# The parts of a report that Runout words. Titles, labels and cells are the user's.
_PROSE = {"answer", "verdict_note", "action", "assumptions", "caption", "note", "message"}
_HOLDERS = {"figures", "sections", "blocks", "charts"}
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
        self.kept = {text: text for text in map(str, own) if re.search("--|runout ", text)}
        for path in files:
            name = path.rpartition("/")[2]
            self.kept |= {name: name, path: name, f"'{path}'": f"'{name}'"}
        kept = "|".join(map(re.escape, sorted(self.kept, key=len, reverse=True))) or "(?!)"
        self.pattern = re.compile(rf"(?<![\w-])(?P<kept>{kept})(?![\w-])|{_ADVICE}")

    def __call__(self, message: str) -> str:
        return self.pattern.sub(self._reworded, message)

    def report(self, part: Any) -> Any:
        """A page, or any part of it, with its prose reworded."""
        if isinstance(part, str):
            return self(part)
        if isinstance(part, list | tuple):
            return [self.report(item) for item in part]
        if not is_dataclass(part) or isinstance(part, type):
            return part
        names = (_PROSE | _HOLDERS).intersection(field.name for field in fields(part))
        return replace(part, **{name: self.report(getattr(part, name)) for name in names})

    def _reworded(self, found: re.Match[str]) -> str:
        if flag := found["flag"]:
            return _quoted(flag) if _option(flag) in self.offered else _ELSEWHERE.format(found[0])
        if not (command := found["command"]):
            return self.kept.get(found[0], found[0])
        switch = f" with {_quoted(found['switch'])}" if found["switch"] else ""
        if command == "score":
            return f"“Score new data”{switch}"
        if command in list(QUESTIONS):
            return f"the question “{QUESTIONS[command]}”{switch}"
        return _ELSEWHERE.format(found[0]) if command in ("run", "serve", "watch") else found[0]


def _option(flag: str) -> str:
    return flag.removeprefix("--").replace("-", "_")


def _quoted(flag: str) -> str:
    return f"“{label_of(_option(flag))}”"
