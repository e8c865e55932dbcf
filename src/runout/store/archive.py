"""``model.runout``: a zip of one JSON manifest and plain arrays. No pickle and no code."""

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from runout.data.errors import InputError
from runout.data.tags import CLASSES, tag_of
from runout.store._migration import Node, arrays_in
from runout.store.migrations import FORMAT_VERSION, migrate

MOST_BYTES = 2 * 1024**3  # packed or unpacked
MOST_MANIFEST_BYTES = 2**27
# Models pack about 2 to 20 times, so past this size a far higher ratio shows a file that is none.
_MOST_RATIO, _RATIO_FROM = 200, 2**27
_MANIFEST, _CHECKSUM = "manifest.json", "checksum.sha256"


def write_archive(path: Path, question: str, model: object) -> None:
    """Save a tree of tagged dataclasses, tuples, dicts, arrays and plain values."""
    arrays: dict[str, np.ndarray] = {}
    encoded = _encode(_as_nodes(model), arrays)
    manifest = {"format": FORMAT_VERSION, "question": question, "model": encoded}
    members = {_MANIFEST: json.dumps(manifest, allow_nan=False).encode()}
    for name, array in arrays.items():
        np.lib.format.write_array(stream := io.BytesIO(), array, allow_pickle=False)
        members[name] = stream.getvalue()
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {_CHECKSUM: checksum(members)}).items():
            archive.writestr(_entry(name), content)


def checksum(members: Mapping[str, bytes]) -> bytes:
    """It shows edits and mixed-up parts. It is no signature: anyone can compute it."""
    lines = (f"{hashlib.sha256(members[name]).hexdigest()}  {name}\n" for name in sorted(members))
    return "".join(lines).encode()


def fingerprint_of(model: object) -> str:
    """Tells a model from others by its arrays alone, whatever their names and order."""
    digests = (hashlib.sha256(array.tobytes()).digest() for array in arrays_in(_as_nodes(model)))
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()


def _as_nodes(value: Any) -> Any:
    if is_dataclass(value):
        state = {field.name: _as_nodes(getattr(value, field.name)) for field in fields(value)}
        return Node(tag_of(type(value)), state)
    return tuple(map(_as_nodes, value)) if isinstance(value, list | tuple) else value


def _rebuilt(value: Any) -> Any:
    if isinstance(value, Node):
        return CLASSES[value.tag](**{name: _rebuilt(item) for name, item in value.fields.items()})
    return tuple(map(_rebuilt, value)) if isinstance(value, tuple) else value


def _entry(name: str) -> zipfile.ZipInfo:
    # An entry made this way carries a fixed date, so equal models give equal files.
    entry = zipfile.ZipInfo(name)
    entry.compress_type = zipfile.ZIP_DEFLATED
    return entry


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, np.ndarray):
        name = f"arrays/{len(arrays)}.npy"
        arrays[name] = value
        return {"array": name}
    if isinstance(value, Node):
        state = {name: _encode(item, arrays) for name, item in value.fields.items()}
        return {"type": value.tag, "fields": state}
    if isinstance(value, dict):
        return {"json": value}
    if isinstance(value, tuple):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": str(value)}
    return value.item() if isinstance(value, np.generic) else value


class Archive:
    """A model file that has been opened, and found whole and of a known format."""

    def __init__(self, path: Path) -> None:
        self._path = path
        if not path.is_file():
            raise InputError(f"There is no model file at '{path}'.")
        try:
            self._check_size(size := path.stat().st_size, size, MOST_BYTES)
            with zipfile.ZipFile(path) as archive:
                self._check_size(sum(e.file_size for e in archive.infolist()), size, MOST_BYTES)
                self._check_size(archive.getinfo(_MANIFEST).file_size, size, MOST_MANIFEST_BYTES)
                self._members = {name: _unpacked(archive, name) for name in archive.namelist()}
            self._manifest = json.loads(self._members[_MANIFEST])
            self._check_version(self._manifest["format"])
            self.question = str(self._manifest["question"])
        except InputError:
            raise
        except PermissionError as error:
            raise InputError(f"'{path}' cannot be opened: {error.strerror}.") from error
        except _DAMAGE as error:
            raise self._damaged(error) from error
        if self._members.pop(_CHECKSUM, None) != checksum(self._members):
            raise InputError(
                f"'{path}' was changed after it was saved: its checksum does not match. "
                "Copy it again or repeat its study."
            )

    def _check_size(self, size: int, packed: int, most: int) -> None:
        if size > most or size > max(_RATIO_FROM, _MOST_RATIO * packed):
            raise InputError(
                f"'{self._path}' is too large for a Runout model: it unpacks to "
                f"{size / 2**20:,.0f} MB. The limits are {MOST_BYTES // 2**30} GB, "
                f"{_MOST_RATIO} times the file's size, and {MOST_MANIFEST_BYTES // 2**20} MB of "
                "manifest. Check that it is the right file."
            )

    def _check_version(self, version: int) -> None:
        if version not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"'{self._path}' has format version {version}, and this Runout reads up to "
                f"{FORMAT_VERSION}. Upgrade Runout to open it."
            )

    def nodes(self) -> Any:
        """The saved tree, migrated to the current format but not yet rebuilt."""
        tree = self._decode(self._manifest["model"])
        return migrate(tree, self._manifest["format"], self.question)

    def restore(self, root: type = object) -> Any:
        """Rebuild the saved tree, which must be a ``root``. Only tagged classes can be made."""
        try:
            tree = _rebuilt(self.nodes())
            if not isinstance(tree, root):
                raise TypeError(f"it holds no {root.__name__}")
        except _DAMAGE as error:
            raise self._damaged(error) from error
        return tree

    def _decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return tuple(self._decode(item) for item in value)
        if not isinstance(value, dict):
            return value
        if "array" in value:
            content = io.BytesIO(self._members[value["array"]])
            return np.lib.format.read_array(content, allow_pickle=False)
        if "float" in value:
            return float(value["float"])
        if "json" in value:
            return value["json"]
        state = {name: self._decode(item) for name, item in value["fields"].items()}
        return Node(value["type"], state)

    def _damaged(self, error: Exception) -> InputError:
        return InputError(
            f"'{self._path}' is damaged or is not a Runout model ({error}). "
            "Copy it again or repeat its study.",
            file=str(self._path),
        )


def _unpacked(archive: zipfile.ZipFile, name: str) -> bytes:
    """Only with deflate does the stated size bound the work, whatever the stream would yield."""
    entry = archive.getinfo(name)
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is packed in another way")
    with archive.open(entry) as member:
        return member.read(entry.file_size + 1)


_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    OSError,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    RuntimeError,  # also too deep a nesting, or a password
    MemoryError,
)
