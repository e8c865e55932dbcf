"""What the readers of instruments share: decoding, and refusing a file that is not whole."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.roles import ReadOptions
from runout.read.formats.encoding import decode
from runout.read.limits import MAX_CELL, long_cell
from runout.read.sources.files import File

EXTRA = "instruments"
_HARMLESS = re.compile("decoding string|comment")  # warnings that concern no sample
_DECIMAL_COMMA = re.compile(r",(?<=\d,)(?=\d)")


def damaged(file: File, cause: str) -> InputError:
    return InputError(f"{file.name} is damaged or cut off: {cause}. Copy or export it again.")


def may_be_cut(file: File, sign: str) -> Finding:
    return Finding("cut_short", f"{file.name} may be cut off: {sign}.")


def text_of(file: File, options: ReadOptions, findings: list[Finding]) -> str:
    """A file's text, with plain line ends."""
    text, encoding = decode(file.read(), options.encoding)
    if not text or "\0" in (text := text.rstrip("\0\x1a")):
        raise damaged(file, "a part of it is not text")
    if not encoding.startswith("utf"):
        message = f"{file.name}: read as {encoding}. If letters look wrong, give --encoding."
        findings.append(Finding("encoding", message))
    return re.sub(r"\r+\n?", "\n", text)


def with_decimal_points(text: str) -> str:
    return _DECIMAL_COMMA.sub(".", text)


def check_lengths(file: File, cells: list[str]) -> None:
    if max(map(len, cells), default=0) > MAX_CELL:
        raise long_cell(file.name)


@contextmanager
def refusing_damage(file: File, library: str) -> Iterator[None]:
    """Refuse the file if a library fails on it, or logs that it passes over a part of it."""
    warnings, thread = list[str](), threading.get_ident()

    def note(record: logging.LogRecord) -> bool:
        if record.thread == thread and not _HARMLESS.search(record.getMessage()):
            warnings.append(record.getMessage())
        return False

    listener, logger = logging.Handler(logging.WARNING), logging.getLogger(library)
    listener.addFilter(note)
    logger.addHandler(listener)
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # these libraries raise errors of every class
        warnings.append(str(error) or type(error).__name__)
    finally:
        logger.removeHandler(listener)
    if warnings:
        raise damaged(file, f"{library} says '{warnings[0].splitlines()[0][:100].rstrip('.')}'")
