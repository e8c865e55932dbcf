"""ASAM MDF 4 files of test benches and vehicle loggers. asammdf parses them."""

import struct
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from runout.data.errors import InputError
from runout.data.extras import require
from runout.data.findings import Finding
from runout.data.roles import ReadOptions
from runout.read.instruments.channels import Axis, Channel
from runout.read.instruments.damage import EXTRA, damaged, refusing_damage
from runout.read.limits import check_cells, check_columns, check_unpacked
from runout.read.sources.files import File

_BLOCK = struct.Struct("<2s2s4xQQ")  # a mark, its kind, its length and the number of its links
_GROUP = struct.Struct("<8xQH6xII")  # its records, flags, and bytes of data and of invalid marks
_FIRST_BLOCK = 64
_OF_ANY_LENGTH = 1  # the flag of a group whose records differ in length
# In blocks of these kinds, the first link leads to the next of a list.
_LISTED = {b"DG", b"CG", b"CN", b"DL", b"LD", b"FH", b"AT", b"EV", b"CH", b"SR"}
_IN_TIME = 1  # the sync type of a master channel


def read_mdf(file: File, options: ReadOptions, findings: list[Finding]) -> list[Channel]:
    if file.read(3) != b"MDF":
        raise damaged(file, "its logger did not finalise it")
    if (version := file.read(1, start=8)) != b"4":
        raise InputError(f"{file.name} is MDF {version.decode('latin-1')}. Convert it to MDF 4.")
    _check_blocks(file)
    library = require("asammdf", EXTRA, f"{file.name}, an MDF file,")
    with (
        refusing_damage(file, "asammdf"),
        file.open() as stream,
        library.MDF(stream, process_bus_logging=False) as content,
    ):
        sizes = [(group.channel_group.cycles_nr, len(group.channels)) for group in content.groups]
        check_columns(file.name, sum(width for _, width in sizes))
        check_cells(file.name, sum(rows * width for rows, width in sizes), file.size)
        channels = [each for k in range(len(sizes)) for each in _channels(file, content, k)]
    # Groups are rasters of one run, so a name that two of them have means two signals.
    counts = Counter(each.name for each in channels)
    return [
        replace(each, name=f"{each.group}/{each.name}") if counts[each.name] > 1 else each
        for each in channels
    ]


def _check_blocks(file: File) -> None:
    """Follow every link, because the library passes over those that lead nowhere."""
    size, unpacked, declared = file.size, 0, 0
    following: dict[int, int] = {}
    seen, waiting = {0, _FIRST_BLOCK}, [_FIRST_BLOCK]
    with file.open() as stream:
        while waiting:
            stream.seek(min(at := waiting.pop(), size))
            mark, kind, length, count = _BLOCK.unpack(stream.read(24).ljust(24, b"\0"))
            if mark != b"##" or not _BLOCK.size + 8 * count <= length <= size - at:
                raise damaged(file, f"there is no whole block at byte {at:,} of {size:,}")
            links = struct.unpack(f"<{count}Q", stream.read(8 * count))
            if kind == b"DZ":
                unpacked += int.from_bytes(stream.read(16)[8:], "little")
            elif kind == b"CG":
                rows, flags, data, marks = _GROUP.unpack(stream.read(32).ljust(32, b"\0"))
                declared += 0 if flags & _OF_ANY_LENGTH else rows * (data + marks)
            if kind in _LISTED and links:
                following[at] = links[0]
            waiting += set(links) - seen
            seen.update(links)
    check_unpacked(file.name, unpacked, size)
    if declared > size + unpacked:
        raise damaged(file, f"it declares {declared:,} bytes of samples")
    while following:
        at, chain = next(iter(following)), set()
        while at in following:
            chain.add(at)
            at = following.pop(at)
        if at in chain:
            raise damaged(file, f"the blocks at byte {at:,} form a circle")


def _channels(file: File, content: Any, place: int) -> list[Channel]:
    group, master = content.groups[place], content.masters_db.get(place)
    name, rows = group.channel_group.acq_name or f"group {place + 1}", group.channel_group.cycles_nr
    stored = sum(block.original_size for block in group.get_data_blocks())
    if stored < rows * group.channel_group.samples_byte_nr:
        raise damaged(file, f"'{name}' has fewer than its {rows:,} samples")
    wanted = [(None, place, k) for k in range(len(group.channels)) if k != master]
    if not (rows and wanted):
        return []
    signals, axis = content.select(wanted, copy_master=False), None
    if master is not None:
        axis, stated = Axis(signals[0].timestamps), group.channels[master]
        if stated.sync_type != _IN_TIME:
            axis = replace(axis, name=stated.name, unit=stated.unit)
    return [Channel(each.name, _values(each), each.unit, axis, name) for each in signals]


def _values(signal: Any) -> np.ndarray:
    """A signal's samples, without those that are marked as invalid."""
    values = signal.samples
    if values.dtype.kind == "S":
        values = np.char.decode(values, signal.encoding or "utf-8", "replace")
    if signal.invalidation_bits is None or values.ndim > 1 or values.dtype.kind not in "iufU":
        return values
    return np.where(signal.invalidation_bits, "" if values.dtype.kind == "U" else np.nan, values)
