"""The formats of measuring instruments, each known by how its files begin."""

import re
from collections.abc import Callable

from runout.data.findings import Finding
from runout.data.roles import ReadOptions
from runout.read.instruments.channels import Channel, channel_table
from runout.read.instruments.klarf import defect_table, read_klarf
from runout.read.instruments.lvm import read_lvm
from runout.read.instruments.mdf import read_mdf
from runout.read.instruments.qdas import read_qdas
from runout.read.instruments.tdms import read_tdms
from runout.read.instruments.uff import read_uff
from runout.read.raw import RawTable
from runout.read.sources.files import File

# The marks are ASCII, so a byte order mark and the zeros of UTF-16 are simply passed over.
_START = re.compile(
    rb"(?P<tdms>TDSm.{1,3}\x12)|(?P<mdf>(MDF     |UnFinMF )\d\.\d)|"
    rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\s*("
    rb"(?P<lvm>LabVIEW Measurement[\t, ]*[\r\n])|"
    rb"(?P<uff>(?<=    )-1 *[\r\n]+ {2,4}\d{2,4}[b\s].*[A-Za-z]{2})|"
    rb"(?P<qdas>K0100 +\d+ *[\r\n]|K\d{4}(/\d+)? [^\r\n]*[\r\n]+K\d{4}[/ ])|"
    rb"(?P<klarf>FileVersion +\d[ .,]|Record +FileRecord\b))",
    re.DOTALL,
)
_CHANNEL_READERS: dict[str, Callable[[File, ReadOptions, list[Finding]], list[Channel]]] = {
    "tdms": read_tdms,
    "mdf": read_mdf,
    "lvm": read_lvm,
    "uff": read_uff,
}


def instrument_format(file: File) -> str | None:
    """``tdms``, ``mdf``, ``lvm``, ``uff``, ``qdas``, ``klarf`` or None."""
    found = _START.match(file.read(1024).replace(b"\0", b""))
    return next((name for name, text in found.groupdict().items() if text), None) if found else None


def holds_channels(file: File) -> bool:
    return instrument_format(file) in _CHANNEL_READERS


def read_channels(file: File, options: ReadOptions, findings: list[Finding]) -> list[Channel]:
    """The channels of a file that holds some; with ``--sheet``, those of that group."""
    channels = _CHANNEL_READERS[str(instrument_format(file))](file, options, findings)
    return [each for each in channels if each.group == options.sheet] or channels


def read_instrument(file: File, options: ReadOptions) -> RawTable | None:
    """An instrument's file as a table. None for any other file."""
    kind, findings = instrument_format(file), list[Finding]()
    if kind == "qdas":
        return read_qdas(file, options)
    if kind == "klarf":
        return defect_table(file.name, read_klarf(file, options, findings), findings)
    return channel_table(file, read_channels(file, options, findings), findings) if kind else None
