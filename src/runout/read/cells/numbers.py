"""Numbers as people write them: either decimal mark, grouped digits, signs of units."""

import math
import re
from collections.abc import Callable

import numpy as np
import polars as pl

from runout.data.codes import columns_of_type
from runout.data.errors import InputError
from runout.data.roles import DecimalMark
from runout.read.cells.measures import split_units

# What historians, testers and spreadsheets write where they have no reading.
SPREADSHEET_ERROR = r"#(n/a|nv|value!|div/0!|ref!|name\?|num!|null!|wert!)"
NO_READING = (
    rf"(?i)^({SPREADSHEET_ERROR}|#+|-+|[–—?.*]+|\\n|<?n[./]?a\.?>?|n\.?d\.?|na[nt]|<?null>?|none"  # noqa: RUF001
    r"|nil|missing|[+-]?(inf|infinity|∞)|-?1\.#(inf|ind|qnan)\d*"
    r"|bad([ _](input|data|value|quality))?"
    r"|i/o timeout|time ?out|no (data|value|result|sample)|comm fail|calc (failed|off)|scan off"
    r"|shutdown|pt created|intf shut|not connect(ed)?|configure|(over|under) ?range|overflow"
    r"|out of serv(ice)?|arc(hive)? off-?line|offline|invalid|err|error|unknown|not measured)$"
)
# Digits that a float would change: a leading zero, or more of them than it holds.
PADDED = r"^0\d+$"
FRAGILE = r"^(0\d+|[+-]?\d{16,})$"
EXACT_INTEGERS = 2**53

_EXPONENT = r"([eE][+-]?\d+)?"
_GAP = "[ '\u2019\u00a0\u202f\u2009]"
_POINT = rf"^[+-]?((\d+|[1-9]\d{{0,2}}(,\d\d)*(,\d{{3}})+)(\.\d*)?|\.\d+){_EXPONENT}$"
_COMMA = rf"^[+-]?((\d+|[1-9]\d{{0,2}}(\.\d{{3}})+)(,\d+)?|,\d+){_EXPONENT}$"
_SYMBOL = r"[%‰$€£¥₩]|°[CF]?"
_BOUND = r"(?:[<>]=?|[≤≥])\s*"
_MANY_POINTS = r"^[+-]?[1-9]\d{0,2}(\.\d{3}){2,}$"
LOOKS_NUMERIC = re.compile(
    rf"({_BOUND})?[(+\-\u2212]?({_SYMBOL})?\s?-?"
    rf"(\d+([.,]\d+|{_GAP}\d{{3}})*\.?|[.,]\d+){_EXPONENT}"
    rf"\s?({_SYMBOL})?[)-]?"
)


def strip_symbols(text: pl.Series) -> pl.Series:
    """Remove bounds and symbols from trimmed cells, leaving the sign, digits and marks."""
    if text.str.contains("[\uff01-\uff5e]").any():  # typed in an East Asian input mode
        text = text.str.normalize("NFKC")
    text = (
        text.str.replace(f"^{_BOUND}", "")
        .str.replace_all("[\u2212\u2013]", "-")
        .str.replace(rf"^([(+-]?)(?:{_SYMBOL})\s?|\s?(?:{_SYMBOL})(\)?)$", "${1}${2}")
        .str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", "-${1}${2}")
    )
    spaced = text.str.contains(rf"^[+-]?\d{{1,3}}({_GAP}\d{{3}})+([.,]\d+)?$").fill_null(False)
    return text.str.replace_all(_GAP, "").zip_with(spaced, text) if spaced.any() else text


def past_bounds(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """Move ``<2`` and ``>14`` just past their bounds, so that they count against such a limit."""
    signs = text.str.extract("^([<>])[^=]")
    if not signs.count():
        return numbers
    sides = signs.replace_strict({"<": -np.inf, ">": np.inf}, default=None, return_dtype=pl.Float64)
    moved = np.nextafter(numbers.to_numpy(), sides.fill_null(numbers).to_numpy())
    return pl.Series(numbers.name, moved, nan_to_null=True)


def are_bands(text: pl.Series, numbers: pl.Series) -> bool:
    """Whether the only numbers are bounds that name classes, as in ``<5``, ``5-12``, ``>12``."""
    return bool(text.filter(numbers.is_not_null()).str.contains(f"^{_BOUND}").all()) and (
        numbers.count() > 0 and text.drop_nulls().n_unique() > 1
    )


def damaged_cells(text: pl.Series, mark: DecimalMark | None) -> pl.Series:
    """Where decimals have a point, the cells that a spreadsheet grouped: 9.333.333 for 93.33333."""
    damaged = text.str.contains(_MANY_POINTS).fill_null(False)
    if not damaged.any():
        return damaged
    proven = _proven_marks(*_parse_with_each_mark(text.filter(~damaged)))
    return damaged & (proven == ["point"] or (not proven and mark == "point"))


def _parse_with_each_mark(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    cell = pl.first()
    point = pl.when(cell.str.contains(_POINT)).then(cell.str.replace_all(",", "", literal=True))
    comma = pl.when(cell.str.contains(_COMMA)).then(
        cell.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    )
    both = text.to_frame().select(point=point, comma=comma).cast(pl.Float64, strict=False)
    return both["point"], both["comma"]


def numbers_among(cells: pl.Series, mark: DecimalMark | None) -> pl.Series:
    """The cells that are numbers; null for the others. Nothing is refused or reported."""
    if cells.dtype == pl.Float64:
        return cells
    point, comma = _parse_with_each_mark(strip_symbols(cells.cast(pl.String).str.strip_chars()))
    return (comma.fill_null(point) if mark == "comma" else point.fill_null(comma)).alias(cells.name)


def _proven_marks(point: pl.Series, comma: pl.Series) -> list[DecimalMark]:
    """The decimal marks for which some cell is a number with that mark only."""
    marks: list[DecimalMark] = []
    if (point.is_not_null() & comma.is_null()).any():
        marks.append("point")
    if (comma.is_not_null() & point.is_null()).any():
        marks.append("comma")
    return marks


def decimal_mark(frame: pl.DataFrame) -> DecimalMark | None:
    """The decimal mark of a whole file, if its first rows prove exactly one."""
    head = frame.head(max(20, 20_000 // max(frame.width, 1)))
    texts = [head[name] for name in columns_of_type(head, pl.String) if _has_marks(head[name])]
    marks: list[DecimalMark] = []
    is_grouped = False
    if texts:
        cells = split_units(pl.concat(texts).str.strip_chars(), joined=False)[0]
        cells = strip_symbols(cells)
        # These prove a comma only where nothing proves a point. Otherwise they are damaged.
        grouped = cells.str.contains(_MANY_POINTS)
        marks = _proven_marks(*_parse_with_each_mark(cells.filter(~grouped)))
        is_grouped = grouped.any()
    if not marks and any(_has_fractions(head[name]) for name in columns_of_type(head, pl.Float64)):
        return "point"
    if not marks and is_grouped:
        return "comma"
    return marks[0] if len(marks) == 1 else None


def _has_marks(text: pl.Series) -> bool:
    return bool(re.search("[.,\uff0c\uff0e]", "".join(filter(None, text.to_list()))))


def _has_fractions(numbers: pl.Series) -> bool:
    values = numbers.to_numpy()
    return bool((values > np.floor(values)).any())


def looks_grouped(text: pl.Series) -> bool:
    """Whether cells such as 987 and 1.204 are mixed, and none such as 1.25 or 0.204."""
    head = text.head(1000).drop_nulls()
    dotted = int(head.str.contains(r"^-?[1-9]\d{0,2}\.\d{3}$").sum())
    small = int(head.str.contains(r"^-?\d{1,3}$").sum())
    return dotted >= 5 and small > 0 and dotted + small == len(head)


def parse_numbers(
    text: pl.Series, mark: DecimalMark | None, where: Callable[[int], str]
) -> tuple[pl.Series, DecimalMark | None]:
    """Parse cells without units; others become null. ``mark`` decides ambiguous columns."""
    point, comma = _parse_with_each_mark(text)
    proven = _proven_marks(point, comma)
    mark = proven[0] if len(proven) == 1 else mark
    doubtful = text.filter(point != comma)
    if len(proven) == 2 and len(doubtful):
        mark = None
    elif not doubtful.str.contains(",", literal=True).any() and not looks_grouped(text):
        mark = mark or ("point" if len(doubtful) else None)
    if mark is None and len(doubtful):
        remedy = (
            "The column uses both marks: save it with one."
            if len(proven) == 2
            else "Give --decimal comma or --decimal point."
        )
        raise InputError(
            f"{where((point != comma).arg_true()[0])}: "
            f"'{doubtful[0]}' may have decimals or grouped thousands. {remedy}"
        )
    first, second = (comma, point) if mark == "comma" else (point, comma)
    return first.fill_null(second).alias(text.name), mark


def finite(numbers: pl.Series) -> tuple[pl.Series, int]:
    """Turn NaN and infinities to null, and count the infinities."""
    if math.isfinite(numbers.sum()):  # one pass is enough for nearly every column
        return numbers, 0
    kept = numbers.to_frame().select(pl.when(pl.first().is_finite()).then(pl.first()))
    return kept.to_series().alias(numbers.name), int(numbers.is_infinite().sum())
