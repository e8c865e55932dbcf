"""Bytes to text."""

import os

from runout.data.errors import InputError
from runout.read.sources.files import File, files_in

UTF_8 = ("ascii", "utf_8")
_UNICODE = (*UTF_8, "utf_32", "utf_16", "utf_16_le", "utf_16_be")
CODE_PAGES = ("cp1252", "cp949", "cp932", "gb18030", "cp1251")
HEAD_BYTES = 2**16
_HEAD_LINES = 8
_PLAIN = b"\t\n\r" + bytes(range(32, 127))


def decode(data: bytes) -> tuple[str, str]:
    """The text in ``data`` and its encoding; both are empty if it is not text."""
    if not data.translate(None, _PLAIN):
        return data.decode(), "ascii"
    from charset_normalizer import CharsetMatch, from_bytes

    order = [*_UNICODE, *CODE_PAGES]

    # Tables have too few words to tell by language. Valid UTF-8 is UTF-8; ties go by the order.
    def rank(match: CharsetMatch) -> tuple[bool, float, int]:
        place = min(map(order.index, match.could_be_from_charset))
        return order[place] not in UTF_8 or "\0" in str(match)[:9], round(match.chaos, 2), place

    best = min(from_bytes(data, cp_isolation=order, threshold=10.0), key=rank, default=None)
    return (str(best).lstrip("\ufeff"), order[rank(best)[-1]]) if best else ("", "")


def read_head(file: File) -> tuple[str, str]:
    """Decode the first whole lines of a file."""
    with file.open() as stream:
        head = stream.read(HEAD_BYTES)
        return decode(head + b"".join(stream.readline(2**24) for _ in range(_HEAD_LINES)))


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
