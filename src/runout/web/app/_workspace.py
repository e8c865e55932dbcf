"""The workbench's folder: a folder per study, which holds its inputs, settings and results."""

import json
import os
import re
import secrets
import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path, PureWindowsPath
from threading import RLock
from typing import Any

from runout.data.errors import InputError
from runout.store.files import check_closed, check_writable, staged, write_json

INPUTS, NEW_INPUTS, SCORES = "inputs", "new", "scores"
_CARD, _KEY = "workbench.json", ".key"
_STUDY_NAME = re.compile(r"\d{8}-\d{6}-[0-9a-f]{6}")
_UNFIT_IN_NAMES = re.compile(r'[\x00-\x1f\\:*?"<>|]')
_MOST_NAME_BYTES = 200
_cards = RLock()  # Windows cannot replace a file while it is read, nor the reverse


class NotFoundError(InputError):
    """No such study or file."""


@dataclass(frozen=True)
class StudyFolder:
    """A study's folder. Its ``card`` is a JSON file with the question, options and status."""

    folder: Path

    @property
    def card(self) -> dict[str, Any]:
        with _cards:
            return json.loads((self.folder / _CARD).read_text(encoding="utf-8"))

    def note(self, **changes: Any) -> None:
        """Change entries of the card."""
        with _cards, staged(self.folder) as staging:
            earlier = self.card if (self.folder / _CARD).exists() else {}
            write_json(earlier | changes, staging / _CARD)

    def place(self, *parts: str) -> Path:
        """The path for a name from the browser. Names that lead out of the study are refused."""
        names = [name for part in parts for name in part.split("/")]
        for name in names:
            unfit = not name or name[0] == "." or name[-1] in ". " or _UNFIT_IN_NAMES.search(name)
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
        study, card = self.start(), original.card
        shutil.copytree(original.folder / INPUTS, study.folder / INPUTS, dirs_exist_ok=True)
        study.note(**{name: card.get(name) for name in ("title", "story", "question", "options")})
        return study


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
