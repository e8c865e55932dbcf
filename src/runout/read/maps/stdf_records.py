"""The records of an STDF V4 file as tables, up to any damage. stdf-convert parses them."""

import struct
import tempfile
from pathlib import Path

import polars as pl

from runout.data.errors import InputError
from runout.data.extras import require
from runout.read.sources.files import File

FIRST_RECORDS = (b"\x00\x02\x00\x0a", b"\x02\x00\x00\x0a")  # a FAR, big- or little-endian
AT = "byte_offset"
_FIELDS = {
    "MIR": ("LOT_ID", "SBLOT_ID", "START_T", "RTST_COD", "TEST_COD", "TST_TEMP"),
    "MRR": (),
    "WCR": ("POS_X", "POS_Y", "WF_FLAT", "CENTER_X", "CENTER_Y"),
    "WIR": ("HEAD_NUM", "WAFER_ID"),
    "HBR": ("HBIN_NUM", "HBIN_PF", "HBIN_NAM"),
    "SBR": ("SBIN_NUM", "SBIN_PF", "SBIN_NAM"),
    "PRR": (
        *("HEAD_NUM", "SITE_NUM", "PART_FLG", "HARD_BIN", "SOFT_BIN"),
        *("X_COORD", "Y_COORD", "PART_ID"),
    ),
    "UNKNOWN": (),
}
_TEST = ("TEST_NUM", "HEAD_NUM", "SITE_NUM", "TEST_FLG", "PARM_FLG", "TEST_TXT", "OPT_FLAG")
_FIELDS["PTR"] = (*_TEST, "LO_LIMIT", "HI_LIMIT", "UNITS", "RESULT")
_FIELDS["MPR"] = (*_TEST, "LO_LIMIT", "HI_LIMIT", "UNITS", "RTN_RSLT")
# The subtypes of each record type in V4 and V4-2007. Types 180 and 181 are reserved for testers.
_SUBTYPES = {
    0: {10, 20, 30},
    1: {10, 20, 30, 40, 50, 60, 62, 63, 70, 80, 90, 91, 92, 93, 94},
    2: {10, 20, 30},
    5: {10, 20},
    10: {30},
    15: {10, 15, 20, 30},
    20: {10, 20},
    50: {10, 30},
    180: range(256),
    181: range(256),
}
_CLOSING = (1, 20)
_MOST_UNKNOWN_RECORDS = 200  # records of a vendor's own types, in a row

Records = dict[str, pl.DataFrame]


def read_records(file: File) -> tuple[Records, str]:
    """The records by type, each with its ``byte_offset``, and any damage in words."""
    version = file.read(1, start=5)
    if version != b"\x04":
        found = f"version {version[0]}" if version else "cut off in its first record"
        raise InputError(f"{file.name} is STDF, but {found}. Runout reads whole V4 files.")
    library = require("stdf_convert", "signals", "Reading STDF")
    try:
        records = _parse(file.content)
        if records["MRR"].height and not records["UNKNOWN"].height:
            return records, ""
    except library.StdfError:
        pass
    content = file.read()
    end, is_closed = _end_of_valid_records(content)
    try:
        records = _parse(content[:end])
    except library.StdfError as error:
        raise InputError(f"{file.name} is not sound STDF ({error}). Copy it again.") from None
    if is_closed:
        return records, ""
    cause = "ends without its closing record" if end == len(content) else "is damaged or cut off"
    return records, f"{cause} at byte offset {end:,} ({len(content):,} bytes in all)"


def has_bits(name: str, bits: int) -> pl.Expr:
    return (pl.col(name).bin.reinterpret(dtype=pl.UInt8) & bits) > 0


def nonblank(name: str) -> pl.Expr:
    return pl.col(name).str.strip_chars(" \0\t").replace("", None)


def _parse(content: Path | bytes) -> Records:
    import stdf_convert

    with tempfile.TemporaryDirectory() as folder:
        # The library opens only paths, and tells packed files by their names.
        if isinstance(content, Path) and content.suffix.lower() not in (".gz", ".bz2", ".zip"):
            path = content
        else:
            path = Path(folder) / "unpacked.stdf"
            path.write_bytes(content.read_bytes() if isinstance(content, Path) else content)
        parts: dict[str, list[pl.DataFrame]] = {kind: [] for kind in _FIELDS}
        for kind, batch in stdf_convert.batches(path, list(_FIELDS)):
            parts[kind].append(pl.DataFrame(batch.select([AT, *_FIELDS[kind]])))
    return {kind: pl.concat(own) if own else pl.DataFrame() for kind, own in parts.items()}


def _end_of_valid_records(content: bytes) -> tuple[int, bool]:
    """Where the chain of records breaks or closes, and whether it closed.

    A vendor's own records are followed by standard ones; garbage is not.
    """
    header = struct.Struct(">HBB" if content.startswith(FIRST_RECORDS[0]) else "<HBB")
    at = last = sound = unknown = 0
    while at + header.size <= len(content) and unknown < _MOST_UNKNOWN_RECORDS:
        length, kind, subtype = header.unpack_from(content, at)
        following = at + header.size + length
        is_known = subtype in _SUBTYPES.get(kind, ())
        if not is_known and (not kind or length > 4096):
            unknown += 1
            break
        if following > len(content):
            break
        if (kind, subtype) == _CLOSING:
            return following, True
        unknown = 0 if is_known else unknown + 1
        if is_known:
            last, sound = at, following
        at = following
    # Garbage may have begun inside the last record whose header was right.
    return (last if unknown and last else sound), False
