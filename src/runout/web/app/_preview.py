"""A first look at one input: its first rows, a grade for each column, and its likely roles."""

import re
import sys
import zipfile
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Any

from runout.bayes import DiagnosticModel, read_model
from runout.data.errors import InputError
from runout.data.roles import ReadOptions, Roles
from runout.pipeline.spec import Spec
from runout.read.sources.sheets import split_sheet
from runout.schema.hints import is_lot_like
from runout.schema.partition import parquet_size
from runout.schema.work_orders import OrderColumns
from runout.survey.grades import ColumnGrade, grade_columns
from runout.survey.inputs import read_inputs
from runout.survey.maintenance import maintenance_totals
from runout.survey.table import SurveyTable
from runout.web.app._tasks import first_rows
from runout.web.app._workspace import INPUTS, StudyFolder, files_under

# What is not a table, by the option that takes it.
_KINDS = {
    "maps": (".stdf", ".std", ".klarf", ".klf", ".krf", ".001", ".npy", ".npz"),
    "images": (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp"),
    "signals": (".wav", ".mat", ".uff", ".unv"),
    "model": (".runout",),
    "network": (".bif", ".xmlbif", ".bifxml", ".xml", ".toml", ".pomdp"),
}
_KIND_OF = {ending: kind for kind, endings in _KINDS.items() for ending in endings}
# A run can be cancelled, and may thin what it reads. A preview can do neither.
_MOST_BYTES, _MOST_CELLS = 1_000_000_000, 100_000_000
_NUMBERED = re.compile(r"\bcolumn_(\d+)\b")


@dataclass(frozen=True)
class Preview:
    """One input. A table has ``sample`` and the later fields, unless it is large or unreadable."""

    kind: str = "table"
    problem: str | None = None
    is_large: bool = False
    variables: list[tuple[str, tuple[str, ...]]] = field(default_factory=list)  # with their states
    sample: dict[str, Any] | None = None
    grades: list[ColumnGrade] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    id: tuple[str, ...] = ()
    time: str | None = None
    lot: str | None = None
    is_dated: bool = False
    has_histories: bool = False
    order_columns: OrderColumns | None = None  # if it is a maintenance log

    @property
    def rows(self) -> int:
        return self.sample["height"] if self.sample else sys.maxsize * self.is_large

    @property
    def columns(self) -> set[str]:
        return {grade.name for grade in self.grades} | {name for name, _ in self.variables}

    @property
    def has_no_header(self) -> bool:
        return bool(self.grades) and all(_NUMBERED.fullmatch(one.name) for one in self.grades)


def previews_of(study: StudyFolder) -> dict[str, Preview]:
    return {name: preview_in(study, study.folder / INPUTS / name) for name in study.inputs}


def preview_in(study: StudyFolder, path: Path) -> Preview:
    """As ``preview``, with columns numbered as they will be beside the study's other files."""
    options = study.card["options"]
    own = preview(path, options)
    if not own.has_no_header:
        return own
    together = (names for names in options.values() if isinstance(names, list))
    everything = [*study.inputs]
    names = next((names for names in together if path.name in names), everything)
    before = (name for name in names[: names.index(path.name)] if name in everything)
    others = (preview(path.with_name(name), options) for name in before)
    widths = {len(one.grades) for one in others if one.has_no_header and one.rows == own.rows}
    # Files of one width are stacked; those of another, if equally long, stand side by side.
    return own if len(own.grades) in widths else _renumbered(own, sum(widths))


def _renumbered(own: Preview, before: int) -> Preview:
    def shifted(text: str) -> str:
        return _NUMBERED.sub(lambda match: f"column_{int(match[1]) + before}", text)

    assert own.sample
    return replace(
        own,
        sample=own.sample | {"columns": [*map(shifted, own.sample["columns"])]},
        grades=[replace(grade, name=shifted(grade.name)) for grade in own.grades],
        findings=[*map(shifted, own.findings)],
        id=tuple(map(shifted, own.id)),
        time=own.time and shifted(own.time),
        lot=own.lot and shifted(own.lot),
    )


def preview(path: Path, options: dict[str, Any]) -> Preview:
    """Look at a file, sheet or folder, with those of a study's options that concern reading."""
    names = (name for name in ReadOptions.__dataclass_fields__ if name != "link")  # of two inputs
    reading = tuple((name, options.get(name) or None) for name in names)
    stored = files_under(Path(split_sheet(path)[0]))
    files = tuple((file, file.stat().st_mtime_ns) for file in stored)
    return _preview(path, files, reading)


@lru_cache(maxsize=64)
def _preview(
    path: Path, files: tuple[tuple[Path, int], ...], reading: tuple[tuple[str, Any], ...]
) -> Preview:
    paths = [file for file, _ in files]
    kind = kind_of(paths)
    try:
        if (
            kind == "network"
            and path.is_file()
            and isinstance(own := read_model(path), DiagnosticModel)
        ):
            variables = zip(own.network.names, own.network.states, strict=True)
            return Preview(kind, variables=[*variables])
        size = sum(file.stat().st_size for file in paths)
        if kind != "table":
            return Preview(kind, is_large=kind == "maps" and size > _MOST_BYTES)
        if size > _MOST_BYTES or parquet_size([str(path)])[1] > _MOST_CELLS:
            return Preview(is_large=True)
        inputs = read_inputs([str(path)], Roles(), Spec.checked(dict(reading)).read_options, {})
    except InputError as error:
        return Preview(kind, str(error))
    sheet = inputs.tables[0]
    return Preview(
        sample=first_rows(sheet.frame[sheet.rows.argsort()[:6]], 6) | {"height": len(sheet)},
        grades=grade_columns(sheet, {}),
        findings=[one.message for one in inputs.findings if one.kind != "inferred_role"],
        id=sheet.id,
        time=sheet.time,
        lot=_lot(sheet),
        is_dated=sheet.is_dated,
        has_histories=sheet.has_histories,
        order_columns=log.columns if (log := maintenance_totals(sheet, OrderColumns())) else None,
    )


def kind_of(files: list[Path]) -> str:
    names = [file.name for file in files]
    if len(files) == 1 and files[0].suffix.lower() == ".zip":
        try:
            with zipfile.ZipFile(files[0]) as archive:
                names = [name for name in archive.namelist() if not name.endswith("/")]
        except zipfile.BadZipFile:
            return "table"  # whose reader says what is wrong
    endings = (PurePath(name.lower().removesuffix(".gz")).suffix for name in names)
    kinds = Counter(_KIND_OF.get(ending, "table") for ending in endings)
    return max(kinds, key=kinds.__getitem__, default="table")


def _lot(sheet: SurveyTable) -> str | None:
    free = (column for column in sheet.frame if column.name not in (*sheet.id, sheet.time))
    return next((column.name for column in free if is_lot_like(column)), None)
