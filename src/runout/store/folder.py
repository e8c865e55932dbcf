"""A set of files that replaces the earlier set in a folder, and spares every other file.

A hidden manifest lists the set with its checksums, in the form of ``sha256sum``.
"""

import hashlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path

from runout.data.errors import InputError
from runout.store._release_folder import release_files
from runout.store.files import check_closed, check_spares_inputs, check_writable, in_use, staged

_RESULTS, _DEMO = ".results.sha256", ".demo.sha256"


class OutputFolder:
    """``inputs`` are never replaced or removed."""

    def __init__(self, path: Path, inputs: Collection[object] = (), manifest: str = _RESULTS):
        self.path, self._inputs, self._manifest = path, inputs, path / manifest

    @cached_property
    def earlier(self) -> dict[str, bool]:
        """The files of the earlier set that are still there, and whether each is unchanged."""
        try:
            if not self._manifest.is_file():
                return release_files(self.path) if self._manifest.name == _RESULTS else {}
            lines = self._manifest.read_text("utf-8", "replace").splitlines()
            sums = {name: digest for digest, _, name in (line.partition("  ") for line in lines)}
            files = (file for file in self.path.iterdir() if file.name in sums)
            return {file.name: _checksum(file) == sums[file.name] for file in files}
        except PermissionError as error:
            raise in_use(error.filename) from error
        except OSError as error:
            raise InputError(f"Cannot read '{self.path}': {error.strerror or error}.") from error

    def check(self, names: Iterable[str], spared: Collection[str] = ()) -> None:
        """Refuse unless files of these names can replace the earlier set, apart from ``spared``."""
        check_writable(self.path)
        paths = [self.path / name for name in sorted({*names, *self.earlier} - {*spared})]
        check_spares_inputs(paths, self._inputs)
        for path in paths:
            if (path.exists() or path.is_symlink()) and not self.earlier.get(path.name):
                fault = "was changed after Runout wrote it"
                fault = fault if path.name in self.earlier else "is not known to be Runout's"
                raise InputError(
                    f"'{path}' {fault}, and would be lost. Move it, or choose another --out."
                )
        check_closed(paths)

    @contextmanager
    def replacing(self, spared: Collection[str] = ()) -> Iterator[Path]:
        """Yield an empty folder, whose files then take the place of the earlier set."""
        obsolete: set[str] = set()
        with staged(self.path, obsolete) as staging:
            yield staging
            sums = {file.name: _checksum(file) for file in sorted(staging.iterdir())}
            # Nothing is lost where a file is replaced by its equal.
            equal = [
                name
                for name in sums
                if not self.earlier.get(name) and _checksum(self.path / name) == sums[name]
            ]
            self.check(sums, [*spared, *equal])
            lines = (f"{digest}  {name}\n" for name, digest in sums.items())
            (staging / self._manifest.name).write_text("".join(lines), "utf-8", newline="\n")
            obsolete |= {*self.earlier, *sums, self._manifest.name} - {*spared}


def demo_inputs(folder: Path) -> AbstractContextManager[Path]:
    """Yield an empty folder, whose files then replace the inputs of an earlier demo."""
    return OutputFolder(folder, manifest=_DEMO).replacing()


def _checksum(path: Path) -> str | None:
    """None for what is no plain file."""
    if path.is_symlink() or not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
