"""LabVIEW's text measurement files. lvm_read parses them."""

import re
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from runout.data.extras import require
from runout.data.findings import Finding
from runout.data.roles import ReadOptions
from runout.read.instruments.channels import Axis, Channel
from runout.read.instruments.damage import (
    EXTRA,
    damaged,
    may_be_cut,
    refusing_damage,
    text_of,
    with_decimal_points,
)
from runout.read.limits import check_columns
from runout.read.names import unused_name
from runout.read.sources.files import File

_X = "X_Value"
_NUMBER = r" *(?:[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|[-+]?Inf|NaN)? *+"
_END = "***End_of_Header***"


def read_lvm(file: File, options: ReadOptions, findings: list[Finding]) -> list[Channel]:
    library = require("lvm_read", EXTRA, f"{file.name}, an LVM file,")
    text = text_of(file, options, findings)
    separator = "," if re.search(r"^Separator,", text, re.MULTILINE) else "\t"
    lines = _checked_lines(file, text if separator == "," else with_decimal_points(text), separator)
    runs: list[dict[str, list[Channel]]] = [{}]
    with refusing_damage(file, "lvm_read"):
        content = library.read_lines(lines, separator)
        for number in range(content["Segments"]):
            segment = content[number]
            has_line_end = number + 1 < content["Segments"] or text.endswith("\n")
            _check_count(file, segment, has_line_end, findings)
            channels = _channels(segment)
            # A segment goes on from the one before, unless its time starts again.
            if channels and any(_starts_again(each, runs[-1]) for each in channels):
                runs.append({})
            for channel in channels:
                runs[-1].setdefault(channel.name, []).append(channel)
    return [
        _in_one_piece(pieces, f"segment {number}" if len(runs) > 1 else "")
        for number, run in enumerate(runs, 1)
        for pieces in run.values()
    ]


def _checked_lines(file: File, text: str, separator: str) -> list[str]:
    """The segments' lines, in the layout that the library expects.

    It takes every blank line for a new segment, and a cell that is no number for a missing one.
    """
    lines: list[str] = []
    row, width, is_special = None, 0, False
    for number, padded in enumerate(text.split("\n"), 1):
        line = padded.rstrip(" ")
        if row and row.match(line) and line.strip():
            lines.append(line + "\n")
            continue
        key = line.partition(separator)[0].strip()
        if is_special or key == "***Start_Special***":
            is_special = key != "***End_Special***"
        elif key == "Channels":
            row = None
            lines += ["\n", line]
            place = len(lines) - 1
        elif key == _X and lines and lines[-1].startswith(_END):
            names = [name.strip() for name in line.split(separator)]
            count = lines[place].split(separator)[1:2]
            if not count or not re.fullmatch(r"\d{1,9}", count[0]):
                raise damaged(file, f"the header above line {number:,} counts no channels")
            names = names[: names.count(_X) + int(count[0])]  # a column of comments follows
            check_columns(file.name, width := len(names))
            row = re.compile(rf"{_NUMBER}(?:{separator}{_NUMBER}){{{width - 1}}}(?:{separator}|$)")
            lines[place] = lines[place].rstrip(separator) + separator * width + "\n"
            lines.append(separator.join([*names, "Comment\n"]))
        elif key in ("Notes", "Test_Name", "Test_Numbers", "Test_Series") or key[:4] == "UUT_":
            continue
        elif row and line.strip(separator + " "):
            raise damaged(file, f"line {number:,} does not have {width:,} numbers")
        elif lines and not row and key:
            lines.append(line + "\n")
    if row is None or is_special:
        raise damaged(file, "it ends within a header")
    return lines


def _check_count(
    file: File, segment: dict[Any, Any], has_line_end: bool, findings: list[Finding]
) -> None:
    """One header may serve many blocks, each of as many samples as it states."""
    rows, block = len(segment["data"]), int(np.nanmax([1, *segment.get("Samples", ())]))
    if rows < block or (rows % block and not has_line_end):
        raise damaged(file, f"it has {rows:,} rows for blocks of {block:,} samples")
    if rows % block:
        findings.append(may_be_cut(file, f"it has {rows:,} rows for blocks of {block:,} samples"))
    elif not has_line_end:
        findings.append(may_be_cut(file, "its last line has no end"))


def _channels(segment: dict[Any, Any]) -> list[Channel]:
    names, columns = segment["Channel names"][:-1], segment["data"].T
    keys = ("Y_Unit_Label", "X_Dimension", "X_Unit_Label", "X0", "Delta_X")
    stated = list(zip_longest(*(segment.get(key, ()) for key in keys), fillvalue=""))
    channels: list[Channel] = []
    for place, (name, values) in enumerate(zip(names, columns, strict=False)):
        if name == _X:
            x = values
            continue
        # With a column of x for each channel, the settings stand in every other column.
        unit, dimension, x_unit, start, step = (stated[place - 1 :] or [("",) * 5])[0]
        places = x if np.isfinite(x).any() else (start or 0) + (step or 1) * np.arange(len(x))
        known = np.isfinite(places)
        axis = Axis(places[known], _X, x_unit or "s" * (dimension in ("Time", "")))
        taken = [each.name for each in channels]
        channels.append(Channel(unused_name(name, taken), values[known], unit, axis))
    if channels and any(comments := segment["comments"]):
        texts = np.array(comments[: len(channels[0].values)], object)
        channels.append(Channel("Comment", texts, axis=channels[0].axis))
    return channels


def _starts_again(channel: Channel, run: dict[str, list[Channel]]) -> bool:
    before = run[channel.name][-1].axis if channel.name in run else None
    return bool(before and channel.axis and (channel.axis.values[:1] <= before.values[-1:]).any())


def _in_one_piece(pieces: list[Channel], group: str) -> Channel:
    first = pieces[0]
    assert first.axis
    places = np.concatenate([each.axis.values for each in pieces if each.axis])
    values = np.concatenate([each.values for each in pieces])
    return replace(first, values=values, axis=replace(first.axis, values=places), group=group)
