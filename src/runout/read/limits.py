"""Limits on the size of inputs."""

from runout.data.errors import InputError

MAX_COLUMNS = 100_000
MAX_CELL = 100_000  # characters
MAX_UNPACKED = 16 * 2**30  # bytes from one archive
# A gzip file does not state its size. Measurements pack 5 to 50 times, so past this many bytes
# a far higher ratio shows early that the rest is not worth unpacking.
MAX_RATIO, RATIO_FROM = 500, 2**28


def check_columns(name: str, count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"{name} has {count:,} columns; the limit is {MAX_COLUMNS:,}. "
            "Save long curves stacked, with a row per sample."
        )


def long_cell(place: str) -> InputError:
    return InputError(
        f"{place}: a cell is longer than the limit of {MAX_CELL:,} characters. "
        "Look for a quote that is never closed, or remove the column."
    )


def check_cells(name: str, cells: int, size: int) -> None:
    """Refuse a file of ``size`` bytes before it becomes a table that is far larger."""
    if 8 * cells > min(MAX_UNPACKED, max(RATIO_FROM, MAX_RATIO * size)):
        raise InputError(
            f"{name} would make a table of {cells:,} cells, over the limit of "
            f"{MAX_UNPACKED // 2**30} GB or {MAX_RATIO} times its size. If it is sound, export "
            "fewer channels or a shorter time."
        )


def check_unpacked(name: str, size: int, packed: int) -> None:
    if size > MAX_UNPACKED or size > max(RATIO_FROM, MAX_RATIO * packed):
        raise InputError(
            f"{name} unpacks to more than the limit of {MAX_UNPACKED // 2**30} GB or "
            f"{MAX_RATIO} times its size. If it is sound, unpack it and give the files."
        )
