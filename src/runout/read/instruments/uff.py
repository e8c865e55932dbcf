"""Functions in the Universal File Format: data sets 58 and 58b. pyuff parses them."""

import re
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from runout.data.errors import InputError, listed
from runout.data.extras import require
from runout.data.findings import Finding
from runout.data.roles import ReadOptions
from runout.read.instruments.channels import Axis, Channel
from runout.read.instruments.damage import (
    EXTRA,
    damaged,
    refusing_damage,
    text_of,
    with_decimal_points,
)
from runout.read.limits import check_columns
from runout.read.sources.files import File

_FUNCTION, _OF_TIME = 58, 1
_AXES = {17: ("time", "s"), 18: ("frequency", "Hz"), 19: ("rpm", "1/min"), 20: ("order", "")}
_DIRECTIONS = ("", "X", "Y", "Z", "RX", "RY", "RZ")
_NOTES = {151, 164, 1858}  # data sets that hold no measurements


def read_uff(file: File, options: ReadOptions, findings: list[Finding]) -> list[Channel]:
    library = require("pyuff", EXTRA, f"{file.name}, a UFF file,")
    content = file.read()
    if not re.search(rb"[\r\n]    58b", content):
        text = with_decimal_points(text_of(file, options, findings))
        content = re.sub(r"(?m)^    -1[ \t]+$", "    -1", text).encode()
    # Each data set lies between two lines of -1, and the library passes over one that is open.
    marks = [found.end() for found in re.finditer(rb"    -1(?=[\r\n]| {74}|\Z)", content)]
    if len(marks) % 2 or not marks or content[marks[-1] :].strip():
        raise damaged(file, "its last data set is not closed")
    check_columns(file.name, len(marks) // 2)
    with tempfile.TemporaryDirectory() as folder, refusing_damage(file, "pyuff"):
        (path := Path(folder) / "unpacked.uff").write_bytes(content)  # it opens only paths
        universal = library.UFF(str(path))
        kinds = universal.get_set_types().tolist()
        sets = [universal.read_sets(k) for k, kind in enumerate(kinds) if kind == _FUNCTION]
        titles = Counter(_label(each["id1"]) for each in sets)
        channels = [_channel(file, each, titles) for each in sets]
    if 0 in kinds:
        raise damaged(file, f"data set {kinds.index(0) + 1} has no type")
    if not sets:
        raise InputError(f"{file.name} has no data set 58. Export the measured functions.")
    if others := sorted(set(kinds) - _NOTES - {_FUNCTION}):
        message = f"{file.name}: left out the data sets {listed(others)}, which are no functions."
        findings.append(Finding("unused_columns", message))
    return channels


def _label(text: str | None) -> str:
    return "" if (text or "").upper() in ("", "NONE") else str(text)


def _channel(file: File, stated: dict[str, Any], titles: Counter[str]) -> Channel:
    name, count, values = _label(stated["id1"]), stated["num_pts"], stated["data"]
    if not name or titles[name] > 1:
        direction = stated["rsp_dir"]
        way = "-" * (direction < 0) + _DIRECTIONS[abs(direction) % len(_DIRECTIONS)]
        point = _label(stated["rsp_ent_name"]) or f"node {stated['rsp_node']}"
        name = f"{name} {point} {way}".strip()
    # Some writers fill the last line with zeros.
    if len(values) < count or len(values) > count + 5 or count < 0:
        raise damaged(file, f"'{name}' has {len(values):,} of its {count:,} samples")
    unstated = _AXES[17] if stated["func_type"] == _OF_TIME else ("x", "")
    along, unit = _AXES.get(stated["abscissa_spec_data_type"], unstated)
    axis = Axis(stated["x"][:count], along, _label(stated.get("abscissa_axis_units_lab")) or unit)
    return Channel(name, values[:count], _label(stated.get("ordinate_axis_units_lab")), axis)
