"""TDMS files of LabVIEW and DIAdem. npTDMS parses them."""

import struct
from typing import Any

import numpy as np

from runout.data.errors import listed
from runout.data.extras import require
from runout.data.findings import Finding
from runout.data.roles import ReadOptions
from runout.read.instruments.channels import TIME, Axis, Channel
from runout.read.instruments.damage import EXTRA, damaged, refusing_damage
from runout.read.limits import check_cells, check_columns
from runout.read.names import names_an_axis
from runout.read.sources.files import File

_LEAD_IN = 28  # bytes
_BIG_ENDIAN = 0b100_0000


def read_tdms(file: File, options: ReadOptions, findings: list[Finding]) -> list[Channel]:
    library = require("nptdms", EXTRA, f"{file.name}, a TDMS file,")
    _check_segments(file)
    with refusing_damage(file, "nptdms"), file.open() as stream:
        listing = library.TdmsFile.read_metadata(stream)
        lengths = [len(channel) for group in listing.groups() for channel in group.channels()]
    check_columns(file.name, len(lengths))
    check_cells(file.name, sum(lengths), file.size)
    with refusing_damage(file, "nptdms"), file.open() as stream:
        groups = library.TdmsFile.read(stream).groups()
        # SignalExpress adds coarser copies, from which it draws its charts.
        previews = [group.name for group in groups if group.properties.get("DecimationLevel")]
        channels = [
            each for group in groups if group.name not in previews for each in _channels(group)
        ]
    if previews:
        message = f"{file.name}: left out {listed(previews)}, which are coarser copies."
        findings.append(Finding("unused_columns", message))
    return channels


def _check_segments(file: File) -> None:
    """The library stops without a word at a segment whose start is cut off."""
    at, size = 0, file.size
    with file.open() as stream:
        while at < size:
            stream.seek(at)
            lead = stream.read(_LEAD_IN)
            if len(lead) < _LEAD_IN or not lead.startswith(b"TDSm"):
                raise damaged(file, f"no segment begins at byte {at:,}")
            (length,) = struct.unpack_from(">Q" if lead[4] & _BIG_ENDIAN else "<Q", lead, 12)
            if at + _LEAD_IN + length > size:
                raise damaged(file, f"the segment at byte {at:,} was not written to its end")
            at += _LEAD_IN + length


def _channels(group: Any) -> list[Channel]:
    own = [channel for channel in group.channels() if len(channel)]
    # Beside a channel of times, the step that LabVIEW states is only its default.
    has_clock = any(each.dtype.kind == "M" or names_an_axis(each.name) for each in own)
    starts = [each.properties.get("wf_start_time") for each in own]
    first = min((start for start in starts if start is not None), default=None)
    axes: dict[tuple[Any, ...], Axis] = {}
    channels = []
    for channel, start in zip(own, starts, strict=True):
        stated, axis = channel.properties, None
        if (step := stated.get("wf_increment")) and not has_clock:
            late = 0 if start is None else (start - first) / np.timedelta64(1, "s")
            offset = stated.get("wf_start_offset", 0) + late
            name = str(stated.get("wf_xname") or TIME).lower()
            unit = str(stated.get("wf_xunit_string") or "s" * (name == TIME))
            if (key := (offset, step, len(channel), name, unit)) not in axes:
                axes[key] = Axis(offset + step * np.arange(len(channel), dtype=float), name, unit)
            axis = axes[key]
        unit = str(stated.get("unit_string") or stated.get("NI_UnitDescription") or "")
        channels.append(Channel(channel.name, channel[:], unit, axis, group.name))
    return channels
