"""The canonical text of ids and labels."""

import re
from collections.abc import Sequence

import polars as pl

from runout.data.codes import FEW_CELLS
from runout.read.cells.numbers import EXACT_INTEGERS, finite

MAX_SPELLINGS = 300
_MANY = 50_000
_BOOLEANS = {"true": "true", "false": "false"}
_SPACES = " \0\t\r\n\u00a0\u202f\u3000\u200b\ufeff"
_PLAIN = re.compile(r"\w([\w :/+-]*\w)?")


def is_clean_text(text: pl.Series) -> bool:
    """A quick check that a short column has no stray spaces and no spreadsheet formatting."""
    is_few = text.dtype == pl.String and len(text) <= FEW_CELLS
    return is_few and all(cell is None or _PLAIN.fullmatch(cell) for cell in text.to_list())


def trimmed(text: pl.Series) -> pl.Series:
    """Cells without stray spaces; a blank cell is null."""
    if len(text) <= FEW_CELLS and all(map(_is_trim, text.to_list())):
        return text
    if len(text) > _MANY and text.head(1000).n_unique() < 100:  # few labels are checked quickly
        labels = text.unique()
        if len(labels) <= _MANY and trimmed(labels).equals(labels):
            return text
    text = text.str.strip_chars(_SPACES)
    blank = text == ""
    return text.set(blank, None) if blank.any() else text


def _is_trim(cell: str | None) -> bool:
    return cell is None or cell == cell.strip(_SPACES) != ""


def id_text(column: pl.Series) -> pl.Series:
    """An id column as text, so that 7, 7.0 and " 7" are one id. Leading zeros stay."""
    if is_clean_text(column):
        return column
    if column.dtype.is_float():
        if len(column) <= FEW_CELLS and all(map(_is_whole, column.to_list())):
            return column.cast(pl.Int64).cast(pl.String)
        numbers, _ = finite(column.cast(pl.Float64))
        whole = ((numbers == numbers.floor()) & (numbers.abs() < 1e3 * EXACT_INTEGERS)).fill_null(
            False
        )
        digits = numbers.cast(pl.Int64, strict=False).cast(pl.String)
        return digits if whole.all() else digits.zip_with(whole, numbers.cast(pl.String))
    if column.dtype == pl.Datetime:
        return column.dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")
    # The second form is how spreadsheets are made to keep leading zeros.
    formatted = r"""^(?:(-?\d+)[.,]0{1,2}|="(.*)"|'(\d+))$"""
    return trimmed(column.cast(pl.String)).str.replace(formatted, "${1}${2}${3}")


def _is_whole(cell: float | None) -> bool:
    return cell is None or (cell.is_integer() and abs(cell) < EXACT_INTEGERS)


def _fold_case(text: pl.Series) -> pl.Series:
    return text.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ")


def label_key(text: pl.Series) -> pl.Series:
    """The key by which labels are matched: without case, repeated spaces or leading zeros."""
    return _fold_case(text).str.replace(r"^0+(\d+)$", "${1}")


def respellings(text: pl.Series, known: pl.Series, *, one_to_one: bool) -> dict[str, str]:
    """Map new values to known ones that differ only in case or in leading zeros.

    With ``one_to_one``, values that are distinct in ``text`` stay distinct.
    """
    theirs, ours = known.drop_nulls().unique(), text.drop_nulls().unique()
    new = ~ours.is_in(theirs.implode())
    if not new.any():
        return {}
    old = pl.DataFrame({"old": ours, "key": label_key(ours), "new": new})
    target = pl.DataFrame({"to": theirs, "key": label_key(theirs)}).filter(
        pl.col("key").is_unique()
    )
    if one_to_one:
        old = old.filter(pl.col("key").is_unique())
    return dict(old.filter("new").join(target, on="key").select("old", "to").iter_rows())


def spell_as_learned(text: pl.Series, spellings: Sequence[str], *, one_to_one: bool) -> pl.Series:
    """Spell labels as they were spelled in training."""
    if not spellings or (len(text) <= FEW_CELLS and {None, *spellings} >= {*text.to_list()}):
        return text
    changes = respellings(text, pl.Series(spellings, dtype=pl.String), one_to_one=one_to_one)
    if set(spellings) <= set(_BOOLEANS):
        changes |= {"1": "true", "0": "false"}
    return text.replace(changes) if changes else text


def unify_case(text: pl.Series) -> tuple[pl.Series, dict[str, str], tuple[str, ...]]:
    """Give each label its commonest spelling; also return the changes and the labels to keep."""
    distinct = text.drop_nulls().unique()
    keys = _fold_case(distinct)
    changes: dict[str, str] = {}
    if keys.is_in(list(_BOOLEANS)).all():
        text, distinct = text.str.to_lowercase(), keys.unique()
    elif keys.n_unique() < len(keys):
        counts = text.drop_nulls().alias("label").value_counts()
        ranked = counts.with_columns(key=_fold_case(counts["label"])).sort(
            "count", "label", descending=[True, False]
        )
        pairs = ranked.select("label", best=pl.col("label").first().over("key"))
        changes = dict(pairs.filter(pl.col("label") != pl.col("best")).iter_rows())
        text, distinct = text.replace(changes), pairs["best"].unique()
    return text, changes, tuple(distinct.sort()) if len(distinct) <= MAX_SPELLINGS else ()
