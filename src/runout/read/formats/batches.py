"""Many small files with one header, read as one: a folder may hold a file for every unit."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from runout.read.formats.row_labels import role_of
from runout.read.sources.files import File

_MAX_FILE = 2**23
_MAX_BATCH = 2**26


@dataclass
class FileBatch:
    """Files that follow one another. Without a ``header`` there is only one."""

    files: list[File]
    header: bytes = b""
    rows: list[int] = field(default_factory=list)
    size: int = 0

    def merged(self) -> File:
        bodies = (file.read(start=len(self.header)).rstrip(b"\r\n") for file in self.files)
        return File(self.files[0].name, self.header + b"".join(b + b"\n" for b in bodies if b))


def batch_files(files: Iterable[File]) -> Iterator[FileBatch]:
    batch = None
    for file in files:
        header, rows = _plain_rows(file)
        if batch and header and header == batch.header and batch.size < _MAX_BATCH:
            batch.files.append(file)
        else:
            if batch:
                yield batch
            batch = FileBatch([file], header)
        batch.rows.append(rows)
        batch.size += file.size
    if batch:
        yield batch


def _middle_line(body: bytes) -> int:
    return body.rfind(b"\n", 0, len(body) // 2) + 1


def _plain_rows(file: File) -> tuple[bytes, int]:
    """A file's header line and row count; empty if the file must be read on its own."""
    if file.is_workbook or file.size > _MAX_FILE:
        return b"", 0
    header, end, body = file.read().partition(b"\n")
    body = body.rstrip(b"\r\n")
    if not end or not body.isascii():  # files of a folder may differ in their encoding
        return b"", 0
    last = body[body.rfind(b"\n") + 1 :]
    separator = max(b"\t;,|", key=header.count)
    first, middle = (body[start:].partition(b"\n")[0] for start in (0, _middle_line(body)))
    labels = [
        line.partition(bytes([separator]))[0].decode().strip('" ') for line in (first, middle, last)
    ]
    # Rows of limits and totals are found at the ends of a file, by a label unlike the others.
    shapes = {(bool(label), any(map(str.isdigit, label))) for label in labels}
    is_odd = len(shapes) > 1 or any(map(role_of, labels))
    if body and (last.count(separator) != header.count(separator) or is_odd):
        return b"", 0
    return header + end, body.count(b"\n") + bool(body)
