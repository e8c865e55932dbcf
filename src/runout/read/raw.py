"""A file's cells under their column names, before the columns have types."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding, condense_findings
from runout.data.formatting import counted
from runout.data.roles import Bounds, DecimalMark
from runout.read.cells.labels import id_text
from runout.read.cells.numbers import FRAGILE
from runout.read.names import match_names, name_key, names_an_id, numbered, tidy, unused_name
from runout.read.sources.files import stem

_T = TypeVar("_T")


@dataclass(frozen=True)
class ReadHints:
    """What is known of a file before it is opened. Names are held as their ``name_key``."""

    names: frozenset[str] = frozenset()  # a row that has some of these is a header
    text: frozenset[str] = frozenset()  # never parse these as numbers
    width: int = 0  # of the files without a header that came before
    headerless: bool = False  # none of them had one
    commas: bool = False  # they had decimal commas
    compact: bool = False  # hold repetitive text as Categorical
    curves: bool = False  # curves in a JSON record give a row per sample
    blank_rows: bool = False  # a line of empty cells is a row, as in a table to score

    def wants_text(self, name: str) -> bool:
        """Whether a column is taken for ids or labels, whatever its cells."""
        return name_key(name) in self.text or (self.compact and names_an_id(name))


@dataclass
class RawTable:
    """An untyped table. Columns are text, or Float64 or Datetime where that is certain."""

    name: str
    frame: pl.DataFrame
    header: bool = True
    findings: list[Finding] = field(default_factory=list)
    files: list[tuple[str, int]] = field(default_factory=list)  # each file's name and row count
    source: str = ""  # the path, folder or glob that they came from
    decimal: DecimalMark | None = None  # where more than the remaining cells has shown it
    # What the file itself states about its columns, by their names.
    limits: dict[str, Bounds] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    rate: float | None = None  # of sampling, in Hz

    def __post_init__(self) -> None:
        self.files = self.files or [(self.name, self.frame.height)]

    def note(self, kind: str, message: str, columns: Sequence[str] = ()) -> None:
        self.findings.append(Finding(kind, f"{self.name}: {message}", tuple(columns)))

    def note_empty(self, files: Sequence[str]) -> None:
        if files:
            message = f"Passed over files with a header but no rows: {listed(files, 2)}."
            self.findings.append(Finding("empty_files", message))

    def require_rows(self) -> None:
        if not self.frame.height:
            raise InputError(f"{self.name} has a header but no rows. Export it again.")

    def split(self) -> Iterator["RawTable"]:
        """One table for each file."""
        start = 0
        for place, (name, rows) in enumerate(self.files):
            frame, findings = self.frame.slice(start, rows), [] if place else self.findings
            yield replace(self, name=name, frame=frame, findings=findings, files=[])
            start += rows

    def spell_as(self, names: Sequence[str]) -> None:
        """Rename the columns that are other spellings of ``names``."""
        if set(names).issuperset(columns := self.frame.columns):
            return
        found = match_names(names, columns)
        if changes := {column: name for name, column in found.items() if column != name}:
            self.frame = self.frame.rename(changes)
            self.limits = {changes.get(name, name): own for name, own in self.limits.items()}
            self.units = {changes.get(name, name): own for name, own in self.units.items()}

    def file_labels(self) -> list[str]:
        """A short name for each file: its stem, after its folder where stems repeat."""
        labels = [stem(name) for name, _ in self.files]
        if len(set(labels)) == len(labels):
            return labels
        folders = [["", *name.replace("\\", "/").split("/")][-2] for name, _ in self.files]
        if len(set(labels)) == 1 and len(set(folders)) == len(folders):
            return folders
        return [f"{folder}/{label}" for folder, label in zip(folders, labels, strict=True)]

    def add_file_labels(self, name: str) -> None:
        """Add a column that holds the label of each row's file."""
        self.frame = self.frame.with_columns(self.per_file(self.file_labels(), name))

    def per_file(self, values: Sequence[str], name: str) -> pl.Series:
        """A column that holds each file's value in all of its rows."""
        runs = pl.DataFrame({"value": values, "rows": [rows for _, rows in self.files]})
        value = pl.col("value").cast(pl.Categorical).repeat_by("rows").explode()
        return runs.filter(pl.col("rows") > 0).select(value.alias(name)).to_series()


def column_names(cells: Sequence[object], source: str, findings: list[Finding]) -> list[str]:
    """Tidy a header's names, number the blank ones by position and make repeats unique."""
    given = [tidy(cell) or numbered(1, place)[0] for place, cell in enumerate(cells, start=1)]
    taken, seen, names, renamed = set(given), set(), [], []
    for name in given:
        if name in seen:
            name = unused_name(name, taken)
            taken.add(name)
            renamed.append(name)
        seen.add(name)
        names.append(name)
    if renamed:
        message = f"{source}: names repeat in the header; the later columns are {listed(renamed)}."
        findings.append(Finding("repeated_names", message, tuple(renamed)))
    return names


def group_alike(raws: Sequence[RawTable], *, ragged: bool = False) -> list[list[RawTable]]:
    """Group files that have the same columns, or lack only a few of the other's.

    Files without a header must be equally wide, unless they may be ``ragged`` curves.
    """
    if len(raws) == 1:
        return [list(raws)]
    groups: list[tuple[set[str], list[RawTable]]] = []
    for raw in raws:
        for keys, members in groups:
            if raw.frame.columns == members[-1].frame.columns:
                members.append(raw)
                break
            small, large = sorted((keys, set(map(name_key, raw.frame.columns))), key=len)
            least = 0.7 if raw.header or ragged else 1.0
            if small <= large and len(small) >= least * len(large):
                keys.update(large)
                members.append(raw)
                break
        else:
            groups.append((set(map(name_key, raw.frame.columns)), [raw]))
    return [members for _, members in groups]


def stack_tables(raws: Sequence[RawTable]) -> RawTable:
    """Concatenate tables by rows. The inputs are emptied, to save memory."""
    if len(raws) == 1:
        return raws[0]
    names: list[str] = []
    for raw in raws:
        if raw.frame.columns != names:
            raw.spell_as(names)
            names = list(dict.fromkeys(names + raw.frame.columns))
    filled = [raw for raw in raws if raw.frame.height] or list(raws[:1])
    sources = list(dict.fromkeys(raw.source or raw.name for raw in raws))
    more = f" and {len(sources) - 2:,} more" if len(sources) > 2 else ""
    whole = RawTable(
        " + ".join(sources[:2]) + more,
        pl.DataFrame([_stack_column(name, filled) for name in names]),
        raws[0].header,
        condense_findings([finding for raw in raws for finding in raw.findings]),
        [file for raw in filled for file in raw.files],
        decimal=raws[0].decimal if len({raw.decimal for raw in raws}) == 1 else None,
    )
    whole.limits = _agreed(whole, "limits", [raw.limits for raw in filled])
    whole.units = _agreed(whole, "units", [raw.units for raw in filled])
    whole.note_empty([raw.name for raw in raws if not raw.frame.height])
    if short := [raw for raw in filled if raw.frame.width < len(names) and raw.header]:
        lacking = [name for name in names if name not in short[0].frame.columns]
        message = f"{counted(len(short), 'file')} lacked columns, which count as missing there"
        whole.note("uneven_files", f"{message}: {short[0].name} has no {listed(lacking)}.", lacking)
    for raw in raws:
        raw.frame = raw.frame.clear()
    return whole


def _agreed(whole: RawTable, what: str, stated: Sequence[dict[str, _T]]) -> dict[str, _T]:
    """The limits or units of the columns on which the files do not contradict each other."""
    merged = {name: value for own in stated for name, value in own.items()}
    differ = [n for n, value in merged.items() if any(own.get(n, value) != value for own in stated)]
    if differ:
        message = f"the files state different {what} for {listed(differ)}, so none are used."
        whole.note(f"different_{what}", message, differ)
    return {name: value for name, value in merged.items() if name not in differ}


def stack_alike(raws: Sequence[RawTable]) -> list[RawTable]:
    """One table for each group of files with the same columns."""
    return [stack_tables(group) for group in group_alike(raws)]


def _stack_column(name: str, raws: Sequence[RawTable]) -> pl.Series:
    parts = [raw.frame.get_column(name, default=None) for raw in raws]
    filled = [part for part in parts if part is not None and part.count()]
    types = {part.dtype for part in filled}
    common = next(iter(types)) if len(types) == 1 else pl.String()
    # Parsing a few small files is far cheaper than turning all the others back into text.
    if types == {pl.String, pl.Float64}:
        text = pl.concat([part for part in filled if part.dtype == pl.String])
        plain = text.cast(pl.Float64, strict=False).count() == text.count()
        if plain and text.len() < 2**18 and not text.str.contains(FRAGILE).any():
            common = pl.Float64()
    elif types == {pl.String, pl.Categorical}:
        common = pl.Categorical()
    pieces = []
    for raw, part in zip(raws, parts, strict=True):
        if part is None or not part.count():
            part = pl.Series(name, dtype=common).extend_constant(None, raw.frame.height)
        elif part.dtype != common:
            part = id_text(part) if part.dtype == pl.Float64 else part.cast(common)
        pieces.append(part)
    return pl.concat(pieces)
