"""One column's cells to numbers, times or text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding, GarbledCells
from runout.data.formatting import counted, verb
from runout.data.roles import DateOrder, DecimalMark, ReadOptions
from runout.data.tags import saved
from runout.read.cells import numbers as _numbers
from runout.read.cells import times as _times
from runout.read.cells.formatted import formatted_times
from runout.read.cells.labels import id_text, is_clean_text, spell_as_learned, trimmed, unify_case
from runout.read.cells.measures import can_convert, convert, split_units, unit_in_name
from runout.read.cells.periods import period_starts
from runout.read.cells.serials import serial_form, serial_numbers
from runout.read.limits import MAX_CELL, long_cell

# What a column's role demands of it; "any" leaves it to the cells.
Demand = Literal["any", "id", "label", "time", "axis", "number"]
Kind = Literal["number", "clock", "time", "text", "unclear date"]
_FEW_VALUES = 10
_FEW_IDS = 20
_SAMPLE = 200
_MANY = 50_000


@saved("read.column_type")
@dataclass(frozen=True)
class ColumnType:
    """How a column was read, so that later files are read alike."""

    kind: Kind
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    counted_as: str | None = None  # for times that came as numbers, and numbers that came as ids
    spellings: tuple[str, ...] = ()
    unit: str | None = None  # that the cells named, and to which later ones are converted

    @property
    def serial(self) -> str | None:
        """The form of the ordered ids that these numbers were read from."""
        return self.counted_as if self.kind == "number" else None


@dataclass
class ColumnReader:
    """Reads one column, and collects findings about it."""

    source: str
    name: str
    options: ReadOptions
    demand: Demand = "any"
    learned: ColumnType | None = None
    file_decimal: DecimalMark | None = None
    files: Sequence[tuple[str, int]] = ()  # that the rows came from, with their row counts
    invalid: int = 0
    findings: list[Finding] = field(default_factory=list)

    @property
    def where(self) -> str:
        return f"{self.source}, column '{self.name}'"

    def read(self, cells: pl.Series) -> tuple[pl.Series, ColumnType]:
        """Type cells that are String, Float64 or Datetime."""
        kind = self.learned.kind if self.learned else None
        may_be_long = cells.dtype == pl.String and cells.estimated_size() > MAX_CELL
        if may_be_long and (cells.str.len_bytes() > MAX_CELL).any():
            raise long_cell(self.where)
        if self.demand == "id":
            return self._ids(cells)
        if self.demand == "label" or (kind == "text" and self.demand == "any"):
            as_is = cells.dtype == pl.String and self.demand == "any"
            return self._labels(trimmed(cells) if as_is else id_text(cells))
        if cells.dtype == pl.Datetime:
            if kind in ("number", "clock"):
                raise InputError(
                    f"{self.where} holds dates, but held numbers in training. Save it as then."
                )
            return _times.localize(cells, self.options.timezone), ColumnType("time")
        if (times := self._in_stated_format(cells, kind)) is not None:
            return times, ColumnType("time")
        if cells.dtype == pl.Float64:
            return self._from_numbers(cells, ColumnType("number"))
        # Trimming many stamps takes as long as parsing them, and clean ones need none.
        is_likely = kind == "time" or (kind is None and len(cells) > _MANY)
        may_be_dates = is_likely and self.demand != "number"
        if may_be_dates and cells.count() and (times := _times.parse_iso(cells)) is not None:
            return _times.localize(times, self.options.timezone), ColumnType("time")
        return self._from_text(trimmed(cells), kind)

    def _in_stated_format(self, cells: pl.Series, kind: Kind | None) -> pl.Series | None:
        """The times of ``--time-format``. Digits alone are taken only where times are expected."""
        form, is_expected = self.options.time_format, self.demand == "time" or kind == "time"
        if not form or self.demand == "number" or kind not in (None, "time"):
            return None
        if not is_expected and cells.head(_SAMPLE).cast(pl.Float64, strict=False).count():
            return None
        text = id_text(cells)
        times = formatted_times(text, form, self.options.timezone)
        if times is None and self.demand == "time" and not kind and text.count():
            cell = text.drop_nulls()[0]
            self._note("time_format", f"'{cell}' does not fit --time-format, which is not used.")
        return None if times is None else self._note_unreadable(text, times, "dates")

    def _from_text(self, text: pl.Series, kind: Kind | None) -> tuple[pl.Series, ColumnType]:
        if self.learned and (serial := self.learned.serial):
            numbers = serial_numbers(text, serial)
            return self._note_unreadable(text, numbers, f"ids like {serial}"), self.learned
        if kind == "number" and (parsed := self._numbers(text, forced=True)):
            return self._from_numbers(*parsed)
        filled = text.drop_nulls()
        cells = _informative_cells(filled.gather_every(len(filled) // _SAMPLE + 1))
        cells = cells or _informative_cells(filled.unique(maintain_order=True).head(_SAMPLE))
        if self.demand != "number" and cells:
            dates = sum(map(_times.looks_dated, cells)) / len(cells)
            clocks = sum(bool(_times.LOOKS_CLOCK.match(cell)) for cell in cells) / len(cells)
            may_be_dates = kind in (None, "time", "unclear date")
            if may_be_dates and dates > 0.5 and (dated := self._dates(text, kind == "time")):
                return dated
            if kind in (None, "clock") and clocks > 0.8:
                return self._note_unreadable(text, _times.parse_clock(text), "times"), ColumnType(
                    "clock"
                )

        may_be_periods = kind == "time" or (kind is None and self.demand == "time")
        if may_be_periods and (starts := period_starts(text)) is not None:
            self._note("time_format", f"read periods such as '{filled[0]}' as their first day.")
            starts = _times.localize(starts, self.options.timezone)
            return self._note_unreadable(text, starts, "dates"), ColumnType("time")

        if kind is None and self.demand == "time" and (serial := serial_form(text)):
            self._note("time_format", f"ordered ids such as '{filled[0]}' by their number.")
            return serial_numbers(text, serial), ColumnType("number", counted_as=serial)

        forced = kind is not None or self.demand == "number"
        numeric = forced or not cells or any(re.search(r"(^|\W)\d", cell) for cell in cells)
        if numeric and (parsed := self._numbers(text, forced)):
            return self._from_numbers(*parsed)
        if self.demand in ("time", "axis"):
            raise InputError(
                f"{self.where} holds {listed(filled.unique(maintain_order=True).head(3))}, which "
                "are neither times nor numbers. Write times like 2024-03-31 14:05:00, or give "
                "--time-format.",
                column=self.name,
            )
        return self._labels(text)

    def _numbers(self, text: pl.Series, forced: bool) -> tuple[pl.Series, ColumnType] | None:
        """Read a column as numbers, unless it is really one of codes or words."""
        mark = self.options.decimal or self.file_decimal
        mark = mark or (self.learned.decimal if self.learned else None)
        free = not forced and self.demand == "any"
        numbers = text.cast(pl.Float64, strict=False)
        plain = mark != "comma" and numbers.null_count() == text.null_count()
        if free and _needs_exact_digits(text, numbers):
            return None
        if plain and not (mark is None and _numbers.looks_grouped(text)):
            return numbers, ColumnType("number", mark)

        # Among a few values, 5A is a code and 5MG the name of a product.
        is_measured = forced or text.head(10_000).n_unique() > _FEW_VALUES
        is_measured &= forced or text.str.contains(r"\d[.,]\d").any()
        digits, units = split_units(text, joined=is_measured)
        digits = _numbers.strip_symbols(digits)
        if free and digits.str.contains(r"^[+-]?[\d.,]+([eE][+-]?\d+)?$").sum() < _min_parsed_cells(
            text
        ):
            return None
        damaged = _numbers.damaged_cells(digits, mark)
        sound = text.set(damaged, None)
        numbers, mark = _numbers.parse_numbers(
            digits.set(damaged, None), mark, lambda row: f"{self.where}, {self._describe_row(row)}"
        )
        if not forced and (
            _numbers.are_bands(sound, numbers) or not _are_measurements(sound, numbers)
        ):
            return None
        units = units.set(numbers.is_null(), None)
        unit = self._common_unit(units, has_bare=units.count() < numbers.count())
        if odd := [own for own in _by_count(units) if unit and not can_convert(own, unit)]:
            if not is_measured:
                return None
            raise InputError(
                f"{self.where} mixes the units '{unit}' and {listed(odd)} (first in "
                f"{self._describe_row(units.is_in(odd).arg_true()[0])}), which cannot be converted"
                f"{' to that of training' * bool(self.learned)}. Save it in one unit."
            )
        if (formatted := text.filter(numbers.is_not_null() & (digits != text))).len():
            example = numbers.filter(text == formatted[0])[0]
            self._note("number_format", f"read cells such as '{formatted[0]}' as {example:g}.")
        if unit and len(others := units.filter(units != unit)):
            numbers = convert(numbers, units, unit)
            cells = f"{counted(len(others), 'cell')} in {listed(_by_count(others))}"
            self._note("mixed_units", f"converted {cells} to '{unit}'.")
        self._note_unreadable(text, sound, "numbers (a spreadsheet moved their decimal point)")
        numbers = self._note_unreadable(sound, _numbers.past_bounds(text, numbers), "numbers")
        return numbers, ColumnType("number", mark, unit=unit)

    def _common_unit(self, units: pl.Series, *, has_bare: bool) -> str | None:
        """The unit of training; else that of the column's name, if it fits; else the usual."""
        if self.learned and self.learned.unit:
            return self.learned.unit
        if not (met := _by_count(units)):
            return None
        named = unit_in_name(self.name)
        if named and can_convert(met[0], named) and (named in met or has_bare or self.learned):
            return named
        if len(met) > 1 and self.learned:
            raise InputError(
                f"{self.where} mixes the units {listed(met)}, and training named none. "
                "Save it in the unit of training."
            )
        return met[0]

    def _from_numbers(self, numbers: pl.Series, form: ColumnType) -> tuple[pl.Series, ColumnType]:
        numbers, infinite = _numbers.finite(numbers)
        if infinite:
            self.invalid += infinite
            self._note("invalid_values", f"took {counted(infinite, 'infinite value')} as missing.")
        dated = self.learned.kind == "time" if self.learned else self.demand == "time"
        if not dated:
            return numbers, form
        count = _times.counted_as(numbers) or (self.learned.counted_as if self.learned else None)
        if count:
            self._note("time_format", f"read the numbers as dates ({count}).")
            times = _times.from_count(numbers, count, self.options.timezone)
            return times, replace(form, kind="time", counted_as=count)
        if self.learned is None:
            return numbers, form
        if numbers.count():
            raise InputError(
                f"{self.where} held dates in training, but holds {numbers.drop_nulls()[0]:g}. "
                "Write times like 2024-03-31 14:05:00."
            )
        return numbers.cast(pl.Datetime("us", self.options.timezone)), self.learned

    def _dates(self, text: pl.Series, forced: bool) -> tuple[pl.Series, ColumnType] | None:
        given = self.options.date_order or (self.learned.date_order if self.learned else None)
        stamps = _times.parse_stamps(text, given, self.options.timezone)
        if stamps.doubt and self.demand != "any":
            raise InputError(f"{self.where}: {stamps.doubt}.")
        if stamps.doubt:
            self._note("unclear_dates", f"not read as dates, because {stamps.doubt}.")
            if forced:
                return stamps.times.clear(len(text)), ColumnType("time")
            return text, ColumnType("unclear date")
        if (
            not forced
            and stamps.times.has_nulls()
            and stamps.times.count() < _min_parsed_cells(text)
        ):
            return None
        if given and stamps.order not in (None, given):
            self._note("time_format", f"the dates can only be {stamps.order}, not {given}.")
        return self._note_unreadable(text, stamps.times, "dates"), ColumnType(
            "time", None, stamps.order
        )

    def _ids(self, cells: pl.Series) -> tuple[pl.Series, ColumnType]:
        text = id_text(cells)
        if self.learned:
            return spell_as_learned(text, self.learned.spellings, one_to_one=True), self.learned
        # A part of an id with few values, such as a stage, also serves as a category.
        few = text.head(10_000).n_unique() <= _FEW_IDS and text.n_unique() <= _FEW_IDS
        return text, ColumnType(
            "text", spellings=tuple(text.drop_nulls().unique().sort()) if few else ()
        )

    def _labels(self, text: pl.Series) -> tuple[pl.Series, ColumnType]:
        if not is_clean_text(text) and text.str.starts_with("#").any():
            broken = text.str.contains(f"(?i)^{_numbers.SPREADSHEET_ERROR}$").fill_null(False)
            text = self._note_unreadable(text, text.set(broken, None), "labels")
        if self.learned:
            return spell_as_learned(text, self.learned.spellings, one_to_one=False), self.learned
        head = text.head(10_000).drop_nulls()
        if len(head) > 50 and head.n_unique() > 0.9 * len(head):
            return text, ColumnType("text")  # serial numbers may well differ only in case
        text, changes, spellings = unify_case(text)
        if changes:
            pairs = listed((f"{old}' as '{new}" for old, new in sorted(changes.items())), 4)
            self._note("label_spellings", f"read {pairs}.")
        return text, ColumnType("text", spellings=spellings)

    def _note_unreadable(self, text: pl.Series, values: pl.Series, what: str) -> pl.Series:
        """Report the cells of ``text`` that are missing in ``values``, and return ``values``."""
        if values.null_count() == text.null_count():
            return values
        lost = values.is_null() & text.is_not_null() & (text.str.to_lowercase() != "nan")
        if lost.any():
            words = text.filter(lost)
            self.invalid += len(words)
            message = (
                f"{self.where}: {counted(len(words), 'cell')} cannot be read as {what} and "
                f"{verb(len(words), 'count')} as missing: "
                f"{listed(words.unique(maintain_order=True).head(100).str.head(40), 4)} "
                f"(first in {self._describe_row(lost.arg_true()[0])})."
            )
            kind = Finding if words.str.contains(_numbers.NO_READING).all() else GarbledCells
            self.findings.append(kind("invalid_values", message, (self.name,)))
        return values

    def _describe_row(self, row: int) -> str:
        for name, rows in self.files if len(self.files) > 1 else ():
            if row < rows:
                return f"data row {row + 1:,} of {name}"
            row -= rows
        return f"data row {row + 1:,}"

    def _note(self, kind: str, message: str) -> None:
        self.findings.append(Finding(kind, f"{self.where}: {message}", (self.name,)))


def _by_count(text: pl.Series) -> list[str]:
    """The distinct values, the commonest first."""
    counts = text.drop_nulls().alias("value").value_counts()
    return counts.sort("count", "value", descending=[True, False])["value"].to_list()


def _informative_cells(text: pl.Series) -> list[str]:
    """The cells that show a column's type: all but words for no reading, such as ``Bad``."""
    return text.filter(~text.str.contains(_numbers.NO_READING)).to_list()


def _min_parsed_cells(text: pl.Series) -> float:
    """How many cells must parse for a type to be accepted: half of those with a reading."""
    if not text.count():
        return 0
    return max(1, (text.count() - int(text.str.contains(_numbers.NO_READING).sum())) / 2)


def _needs_exact_digits(text: pl.Series, numbers: pl.Series) -> bool:
    """Whether these are whole numbers with leading zeros, or too long for a float."""
    suspect = text.str.contains(_numbers.FRAGILE)
    if not suspect.any() or text.str.contains(r"\d[.,]\d*[1-9]").any():
        return False
    huge = numbers.abs() >= _numbers.EXACT_INTEGERS
    return bool(text.str.contains(_numbers.PADDED).any() or huge.any())


def _are_measurements(text: pl.Series, numbers: pl.Series) -> bool:
    """Whether a column of numbers and words holds measurements with gaps, and not codes."""
    known = numbers.drop_nulls()
    words = text.filter(numbers.is_null()).drop_nulls()
    strange = words.filter(~words.str.contains(_numbers.NO_READING))
    # Among a few codes that have no zero, None is the code for no defect.
    codes = known.n_unique() <= _FEW_VALUES and (known == known.floor()).all() and 0.0 not in known
    if codes and known.n_unique() > 1 and (words.str.to_lowercase() == "none").any():
        return False
    if not len(known) or not len(strange):
        return bool(len(known)) or not len(words)
    if len(strange) > len(known):
        return False
    if (known != known.floor()).any():
        return True
    coded = strange.filter(strange.str.contains(r"^[^<>]*\d")).n_unique()
    return known.n_unique() > _FEW_VALUES and coded <= max(1, 0.02 * known.n_unique())
