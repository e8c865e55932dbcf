"""A file that is read again whenever another program has written or replaced it."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


class ChangingFile:
    def __init__(self, path: Path) -> None:
        self.path, self._is_locked = path, False
        self._seen: tuple[int, ...] | None = None

    def read_if_changed(self, read: Callable[[Path], T]) -> T | None:
        """Each change is read, or raises its error, once.

        A locked file is tried on: Windows locks one during a copy, whose end may change nothing.
        """
        is_same = (signature := self._signature()) == self._seen
        if is_same and not self._is_locked:
            return None
        self._seen, self._is_locked = signature, False
        try:
            return read(self.path)
        except Exception as error:
            self._is_locked = isinstance(error.__cause__ or error, PermissionError)
            if is_same and self._is_locked:
                return None
            raise

    def _signature(self) -> tuple[int, ...]:
        try:
            status = self.path.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
