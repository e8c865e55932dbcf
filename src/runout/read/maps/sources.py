"""Sorts the sources of maps by what they hold: STDF, KLARF, arrays or tables."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from runout.data.address import is_address
from runout.data.errors import InputError
from runout.data.findings import Finding, condense_findings
from runout.data.roles import ReadOptions
from runout.read.instruments import instrument_format
from runout.read.load import load, read_file
from runout.read.maps.arrays import MAGIC, GridStack, holds_grids, load_array, stack_of
from runout.read.maps.defects import read_defect_maps
from runout.read.maps.stdf import TesterLog, read_stdf
from runout.read.maps.stdf_records import FIRST_RECORDS
from runout.read.raw import RawTable, ReadHints
from runout.read.sources.files import TABLES, File, FileKind, files_in, stem
from runout.read.sources.parts import SourcePart

_OWN_FILES = r"\.(stdf?(_?\d+)?|np[yz])$"
_KIND = FileKind(
    # Inspection tools number their files: .001, .002 and so on.
    re.compile(rf"{TABLES.pattern.pattern}|{_OWN_FILES}|\.\d{{3}}$", re.IGNORECASE),
    "maps",
    FIRST_RECORDS,
)
_IN_MEMORY = "the array"
_PICKLES = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


@dataclass
class MapSources:
    tested: list[TesterLog] = field(default_factory=list)
    inspected: list[pl.DataFrame] = field(default_factory=list)
    stacks: list[GridStack] = field(default_factory=list)
    tables: list[RawTable] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def classify_sources(sources: Sequence[Any], options: ReadOptions, hints: ReadHints) -> MapSources:
    inputs = MapSources()
    for source in sources:
        if isinstance(source, np.ndarray | list):
            inputs.stacks.append(stack_of(_IN_MEMORY, {"maps": source}))
        elif isinstance(source, Mapping) or holds_grids(source):
            inputs.stacks.append(stack_of(_IN_MEMORY, dict(source)))
        elif (
            not isinstance(source, str | os.PathLike)
            or is_address(source)
            or isinstance(source, SourcePart)
        ):
            inputs.tables += load(source, options, hints)
        else:
            _add_files(source, options, hints, inputs)
    return inputs


def _add_files(
    source: str | os.PathLike[str], options: ReadOptions, hints: ReadHints, inputs: MapSources
) -> None:
    archives: dict[str, dict[str, np.ndarray]] = {}
    tables: list[File] = []
    noted: list[Finding] = []
    before = len(inputs.tested) + len(inputs.inspected)
    for file in files_in(source, noted, _KIND):
        head = file.read(8)
        if head.startswith(FIRST_RECORDS):
            inputs.tested.append(read_stdf(file))
        elif instrument_format(file) == "klarf":
            inputs.inspected.append(read_defect_maps(file, options, noted))
        elif head.startswith(MAGIC):
            holder, dot, member = file.name.removesuffix(".npy").rpartition(".npz/")
            name, key = (holder + ".npz", member) if dot else (file.name, "maps")
            archives.setdefault(name, {})[key] = load_array(file)
        elif head.startswith(_PICKLES):
            raise InputError(
                f"{file.name} is a pickle, which is not safe to open. Load it in Python, and pass "
                "the maps as arrays or save them with numpy.savez."
            )
        elif re.search(_OWN_FILES, stem(file.name), re.IGNORECASE):
            raise InputError(
                f"{file.name} does not begin as its name promises: it is damaged at byte offset 0 "
                "and nothing in it is sound. Copy it again."
            )
        else:
            tables.append(file)
    inputs.stacks += [stack_of(name, arrays) for name, arrays in archives.items()]
    is_on_disk = all(isinstance(file.content, Path) for file in tables)
    if is_on_disk and not archives and len(inputs.tested) + len(inputs.inspected) == before:
        inputs.tables += load(source, options, hints)  # reads many small files at once
        return
    inputs.findings += condense_findings(noted)
    for file in tables:
        raw = read_file(file, options, hints, typed=False)
        inputs.tables += [raw] if raw.frame.width else []
