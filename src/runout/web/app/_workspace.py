"""The workbench's folder: a folder per study, which holds its inputs, settings and results."""

import json
import os
import re
import secrets
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from threading import RLock
from typing import Any, Literal

import psutil
from pydantic import BaseModel

from runout.data.errors import InputError
from runout.read.sources.sheets import sheets_of
from runout.store.files import check_closed, check_writable, staged, write_json

INPUTS, NEW_INPUTS, SCORES, UPLOADS = "inputs", "new", "scores", "uploads"
_CARD, _KEY, _SERVER = "workbench.json", ".key", ".server"
_STUDY_NAME = re.compile(r"\d{8}-\d{6}-[0-9a-f]{6}")
UNFIT_IN_NAMES = re.compile(r'[\x00-\x1f\\:*?"<>|]')
_MOST_NAME_BYTES = 200
_cards = RLock()  # Windows cannot replace a file while it is read, nor the reverse


class NotFoundError(InputError):
    """No such study or file."""


class DamagedStudyError(InputError):
    """A study whose card cannot be read."""


class _Card(BaseModel):
    """What every card must have."""

    title: str
    made: datetime
    state: Literal["draft", "running", "done"]
    question: str | None
    options: dict[str, Any]


@dataclass(frozen=True)
class StudyFolder:
    """A study's folder. Its ``card`` is a JSON file with the question, options and status."""

    folder: Path

    @property
    def card(self) -> dict[str, Any]:
        try:
            with _cards:
                card = json.loads((self.folder / _CARD).read_text(encoding="utf-8-sig"))
            _Card.model_validate(card)
        except (OSError, ValueError):
            raise DamagedStudyError(f"This study's file {_CARD} is damaged.") from None
        return card

    @property
    def made(self) -> str:
        """When the study was started, by the name of its folder."""
        return datetime.strptime(f"{self.folder.name[:15]}Z", "%Y%m%d-%H%M%S%z").isoformat()

    def note(self, **changes: Any) -> None:
        """Change entries of the card."""
        with _cards, staged(self.folder) as staging:
            earlier = self.card if (self.folder / _CARD).exists() else {}
            write_json(earlier | changes, staging / _CARD)

    def edit(self, question: str | None, edits: dict[str, Any]) -> None:
        """Turn to a question and change some of its options. All else that was entered stays."""
        with _cards:
            card = self.card
            drafts = card.get("drafts", {})
            if (earlier := card["question"]) and earlier != question:
                drafts[earlier] = {"options": card["options"], "inputs": [*self.inputs]}
                card["options"] = drafts.pop(question, {}).get("options", {})
            self.note(question=question, options=card["options"] | edits, drafts=drafts)

    def revise(self, revised: Callable[[str, dict[str, Any]], dict[str, Any]]) -> None:
        """After an input is removed, pass the options of every question through a function."""
        with _cards:
            card = self.card
            for question, draft in card.get("drafts", {}).items():
                draft["options"] = revised(question, draft["options"])
                draft["inputs"] = [name for name in draft["inputs"] if name in self.inputs]
            if card["question"]:
                card["options"] = revised(card["question"], card["options"])
            self.note(**card)

    def place(self, *parts: str) -> Path:
        """The path for a name from the browser. Names that lead out of the study are refused."""
        names = [name for part in parts for name in part.split("/")]
        for name in names:
            unfit = not name or name[0] == "." or name[-1] in ". " or UNFIT_IN_NAMES.search(name)
            if unfit or len(name.encode()) > _MOST_NAME_BYTES or _names_a_device(name):
                raise InputError(
                    f"A file cannot be called '{name}'. Give it a name of up to "
                    f'{_MOST_NAME_BYTES} letters, without a leading dot or any of \\:*?"<>|.'
                )
        path = self.folder.joinpath(*names)
        if not path.resolve().is_relative_to(self.folder.resolve()):
            raise NotFoundError(f"This study has no file '{names[-1]}'.")
        return path

    def listing(self, *parts: str) -> list[Path]:
        """The files and folders directly inside a folder of the study."""
        return sorted(self.folder.joinpath(*parts).glob("[!.]*"))

    @property
    def inputs(self) -> dict[str, Path]:
        """What can be given a role, with its file or folder. A sheet is ``book.xlsx#Lots``."""
        chosen = [names for names in self.card["options"].values() if isinstance(names, list)]
        found: dict[str, Path] = {}
        for path in self.listing(INPUTS):
            is_whole = any(path.name in names for names in chosen)
            sheets = [] if is_whole else _sheets(path, path.stat().st_mtime_ns)
            found |= dict.fromkeys(sheets if len(sheets) > 1 else [path.name], path)
        return found

    @property
    def results(self) -> list[Path]:
        return [path for path in self.listing() if path.is_file() and path.name != _CARD]


class Workspace:
    """The folder of all studies. Only its owner can read a new one, and the key in it."""

    def __init__(self, folder: Path) -> None:
        check_writable(folder)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder = folder.resolve()
        key = self.folder / _KEY
        if not key.exists() or not key.stat().st_size:
            key.touch(mode=0o600)
            key.write_text(secrets.token_hex(16), encoding="ascii")
        self.key = key.read_text(encoding="ascii").strip()

    @property
    def served_at(self) -> str | None:
        """The address of a workbench that runs on this folder."""
        with suppress(OSError, ValueError, psutil.Error):
            pid, started, url = (self.folder / _SERVER).read_text(encoding="ascii").split()
            process = psutil.Process(int(pid))
            # Numbers of processes are used again; a change of the clock moves the start a little.
            if abs(process.create_time() - float(started)) < 5 and process.status() != "zombie":
                return url
        return None

    def announce(self, url: str) -> None:
        text = f"{os.getpid()} {psutil.Process().create_time()} {url}"
        (self.folder / _SERVER).write_text(text, encoding="ascii")

    def studies(self) -> list[StudyFolder]:
        """The newest first."""
        folders = (card.parent for card in self.folder.glob(f"*/{_CARD}"))
        return [
            StudyFolder(folder) for folder in sorted(folders, reverse=True) if _is_study(folder)
        ]

    def study(self, name: str) -> StudyFolder:
        if not _STUDY_NAME.fullmatch(name) or not _is_study(self.folder / name):
            raise NotFoundError("There is no such study. It may have been deleted.")
        return StudyFolder(self.folder / name)

    def start(self) -> StudyFolder:
        now = datetime.now(UTC)
        study = StudyFolder(self.folder / f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}")
        (study.folder / INPUTS).mkdir(parents=True)
        study.note(title="", made=now.isoformat(), state="draft", question=None, options={})
        return study

    def copy(self, original: StudyFolder) -> StudyFolder:
        """A new draft with the same inputs and settings."""
        study = self.start()
        shutil.copytree(original.folder / INPUTS, study.folder / INPUTS, dirs_exist_ok=True)
        with suppress(DamagedStudyError):  # then only its inputs can be saved
            kept = {"story", "question", "options", "drafts"}
            if "refit" not in original.card:  # the copy of a refit is an ordinary study
                kept.add("title")
            study.note(**{name: value for name, value in original.card.items() if name in kept})
        return study


@lru_cache(maxsize=256)
def _sheets(path: Path, _changed: int) -> list[str]:
    return [path.name + sheet.removeprefix(str(path)) for sheet in sheets_of(path)]


def _is_study(folder: Path) -> bool:
    own = _STUDY_NAME.fullmatch(folder.name) and not folder.is_symlink()
    return bool(own) and (folder / _CARD).is_file()


def _names_a_device(name: str) -> bool:
    return os.name == "nt" and PureWindowsPath(name).is_reserved()


def files_under(path: Path) -> list[Path]:
    """A file itself, or every file of a folder."""
    return [path] if path.is_file() else [item for item in path.rglob("[!.]*") if item.is_file()]


def remove(path: Path) -> None:
    check_closed(files_under(path))
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
