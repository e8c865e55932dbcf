"""Bytes to text."""

import codecs
import os
import re
from contextlib import suppress
from itertools import islice

from runout.data.errors import InputError
from runout.read.sources.files import File, files_in

UTF_8 = "utf-8"
HEAD_BYTES = 2**16
_HEAD_LINES = 8
_UTF_16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# The separators of tables and of Q-DAS are part of a letter only in UTF-16 and UTF-32.
_FROM_AN_ACCENT = re.compile(rb"[\x80-\xff][^\t\n\r\x0f\x14,;]*")
_WORD_SO_FAR = re.compile(rb"[A-Za-z]*\Z")
_MOST_CELLS, _LONGEST_WORD = 10_000, 30
_NO_EVIDENCE = 0.01  # a confidence; a lone ° or µ fits many encodings


def decode(data: bytes, encoding: str | None = None) -> tuple[str, str]:
    """The text in ``data`` and its encoding; both are empty if it is not text.

    ``encoding`` is for files that do not show their own, because a run may have both kinds.
    """
    if b"\0" not in data[:8]:  # UTF-16 of plain letters is also valid UTF-8
        with suppress(UnicodeDecodeError):
            return data.decode("utf-8-sig"), UTF_8
    if not encoding or data.startswith(_UTF_16_MARKS):
        from chardet import EncodingEra, detect

        sample = data if b"\0" in data or data.startswith(_UTF_16_MARKS) else _accented_cells(data)
        found = detect(sample, encoding_era=EncodingEra.MODERN_WEB, prefer_superset=True)
        if not found["encoding"]:
            return "", ""
        encoding = found["encoding"] if found["confidence"] >= _NO_EVIDENCE else "cp1252"
    return data.decode(encoding, "replace").lstrip("\ufeff"), codecs.lookup(encoding).name


def _accented_cells(data: bytes) -> bytes:
    """The words that show the encoding, each once. Among a table's digits they would be lost."""
    cells = (
        _WORD_SO_FAR.findall(data, max(found.start() - _LONGEST_WORD, 0), found.start())[0]
        + found[0]
        for found in islice(_FROM_AN_ACCENT.finditer(data), _MOST_CELLS)
    )
    return b" ".join(dict.fromkeys(cells))


def check_encoding(encoding: str | None) -> None:
    try:
        b"a".decode(encoding or UTF_8, "replace")
    except (LookupError, ValueError):
        raise InputError(
            f"--encoding '{encoding}' is not known. Give a name such as cp1252, cp932 or utf-16.",
            option="encoding",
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
