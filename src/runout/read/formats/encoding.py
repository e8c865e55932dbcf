"""Bytes to text."""

import codecs
import os
from contextlib import suppress

from runout.data.errors import InputError
from runout.read.sources.files import File, files_in

UTF_8 = "utf-8"
HEAD_BYTES = 2**16
_HEAD_LINES = 8


def decode(data: bytes, encoding: str | None = None) -> tuple[str, str]:
    """The text in ``data`` and its encoding; both are empty if it is not text.

    ``encoding`` is for files that do not show their own, because a run may have both kinds.
    """
    if b"\0" not in data[:8]:  # UTF-16 of plain letters is also valid UTF-8
        with suppress(UnicodeDecodeError):
            return data.decode("utf-8-sig"), UTF_8
    if not encoding or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        from chardet import EncodingEra, detect

        era = EncodingEra.MODERN_WEB
        found = detect(data, encoding_era=era, prefer_superset=True, max_bytes=len(data))
        if not (encoding := found["encoding"]):
            return "", ""
    return data.decode(encoding, "replace").lstrip("\ufeff"), codecs.lookup(encoding).name


def check_encoding(encoding: str | None) -> None:
    try:
        b"a".decode(encoding or UTF_8, "replace")
    except (LookupError, ValueError):
        raise InputError(
            f"--encoding '{encoding}' is not known. Give a name such as cp1252, cp932 or utf-16."
        ) from None


def read_head(file: File, encoding: str | None = None) -> tuple[str, str]:
    """Decode the first whole lines of a file."""
    with file.open() as stream:
        head = stream.read(HEAD_BYTES)
        head += b"".join(stream.readline(2**24) for _ in range(_HEAD_LINES))
    return decode(head, encoding)


def read_text(path: str | os.PathLike[str], most_bytes: int) -> str:
    """One file of text, packed or not, with plain line ends."""
    file, *others = files_in(path, [])
    if others:
        raise InputError(f"'{os.fspath(path)}' names several files. Give one.")
    if file.size > most_bytes:
        raise InputError(f"{file.name} is over the limit of {most_bytes // 2**20} MB.")
    text, _ = decode(file.read())
    if not text.strip():
        raise InputError(f"{file.name} is empty or is not text. Export it again.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
