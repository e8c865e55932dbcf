"""The memory that is available for inputs."""

from contextlib import suppress
from pathlib import Path

from runout.data.errors import InputError
from runout.schema.partition import CannotPartition

_BYTES_PER_CELL = 8


def total() -> float:
    """The bytes of this computer, or of the container that it runs in."""
    import psutil

    sizes = [psutil.virtual_memory().total]
    with suppress(OSError, ValueError):
        sizes.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(sizes)


def check_fits_whole(
    rows: int, cells: int, reason: CannotPartition, most: int | None = None
) -> None:
    """Refuse what cannot be divided, if it has over ``most`` rows or could not even be read."""
    if cells * _BYTES_PER_CELL > total() or (most and rows > most):
        raise InputError(
            f"{rows:,} rows are too many to hold, and cannot be divided because {reason}."
        ) from None
