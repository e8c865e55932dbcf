"""The models being served. Each is reloaded when a valid file replaces its file."""

import glob
import logging
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self, cast

from runout.data.errors import InputError
from runout.pipeline.model import MODEL_FILE
from runout.store.changing import ChangingFile
from runout.web.service._version import ModelVersion

log = logging.getLogger("runout.serve")
_NAME = r"[A-Za-z0-9][\w.-]*"
_SECONDS_BETWEEN_LOOKS = 0.25


class RegisteredModel:
    """A model file and the latest version that loaded from it."""

    def __init__(self, name: str, path: Path) -> None:
        self.name, self._file = name, ChangingFile(path)
        self.model_version = cast(ModelVersion, self._file.read_if_changed(ModelVersion))
        self.problem: str | None = None  # why the present file is not the one in service
        self.reloads = {"loaded": 0, "refused": 0}

    def refresh(self) -> None:
        """Reload the file if it has changed. A half-written one is retried as it grows."""
        try:
            if not (model_version := self._file.read_if_changed(ModelVersion)):
                return
        except Exception as error:  # whatever is wrong with the new model, the old one goes on
            self.problem = str(error).replace(str(self._file.path), self._file.path.name)
            self.reloads["refused"] += 1
            log.warning("%s: still serving %s. %s", self.name, self.model_version.version, error)
            return
        self.problem = None
        if model_version.version != self.model_version.version:
            self.model_version = model_version
            self.reloads["loaded"] += 1
            log.info("%s: now serving %s.", self.name, model_version.version)


class ModelRegistry(dict[str, RegisteredModel]):
    """The models being served, by name."""

    @classmethod
    def open(cls, arguments: Sequence[str]) -> Self:
        """Each argument is a model file or its folder, with ``NAME=`` in front if wanted."""
        registry = cls()
        for argument in (path for pattern in arguments for path in _matches(pattern)):
            name, path = _named(argument)
            if name in registry:
                raise InputError(
                    f"Two models would be called '{name}'. Name them as in: "
                    "runout serve line1=FILE line2=FILE"
                )
            registry[name] = RegisteredModel(name, path)
        return registry

    @contextmanager
    def kept_fresh(self) -> Iterator[None]:
        """Poll the files in the background. Polling also works on network drives."""
        stop = threading.Event()

        def look() -> None:
            while not stop.wait(_SECONDS_BETWEEN_LOOKS):
                for entry in self.values():
                    entry.refresh()

        threading.Thread(target=look, name="reload", daemon=True).start()
        try:
            yield
        finally:
            stop.set()


def _matches(pattern: str) -> list[str]:
    """Windows' shells do not expand wildcards."""
    found = [] if Path(pattern).exists() else glob.glob(pattern)  # noqa: PTH207
    return sorted(found) or [pattern]


def _named(argument: str) -> tuple[str, Path]:
    given = None if Path(argument).exists() else re.fullmatch(rf"({_NAME})=(.+)", argument, re.A)
    path = Path(given[2] if given else argument).expanduser().absolute()
    path = path / MODEL_FILE if path.is_dir() else path
    own = path.parent.resolve().name if path.name == MODEL_FILE else path.stem
    own = re.sub(r"[^\w.-]+", "-", own, flags=re.A).strip("-.") or "model"
    return given[1] if given else own, path
