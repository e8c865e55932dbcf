"""The user's SQL expressions. polars parses and evaluates them; this module only limits them."""

import re
from dataclasses import dataclass
from functools import lru_cache

import polars as pl

from runout.data.errors import InputError
from runout.read.formats.frames import narrow_dtype

_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
# polars opens the files of a subquery while it parses, so subqueries are refused beforehand.
# So are comments and the rarer kinds of quoting, which could hide one.
_SUBQUERY = re.compile(r"\(\s*(select|from|with|table|values)\b", re.IGNORECASE)
_HIDING = re.compile(r"--|/\*|[$`#;]|[\w&]''")
_CLOCK = re.compile(r"\bnow\s*\(|\b(current_|local)(date|time(stamp)?)\b", re.IGNORECASE)
_AND = re.compile(r"\band\b", re.IGNORECASE)
QUOTING = "Text goes in 'single quotes', numbers in none, and names with spaces in \"double\"."
_LONGEST = 4000  # characters


@dataclass(frozen=True)
class SqlExpression:
    option: str
    text: str
    columns: tuple[str, ...]  # as the text spells them

    def __str__(self) -> str:
        return f"{self.option} [{self.text}]"

    def evaluate(self, columns: pl.DataFrame) -> pl.Series:
        """A value for each row of these columns."""
        meta = pl.sql_expr(self.text).meta
        # Times have no type here, so that a comparison with text gets as far as the query.
        kinds = {c.name: pl.Null() if c.dtype.is_temporal() else c.dtype for c in columns}
        try:
            if meta.is_row_separable(schema=kinds) and meta.is_length_preserving(schema=kinds):
                # A query, unlike a bare expression, knows that '2026-01-31' can be a date.
                return columns.sql(f"SELECT ({self.text}) AS value FROM self").to_series()
        except pl.exceptions.PolarsError as error:
            held = ", ".join(f"'{column.name}' holds {_kind(column)}" for column in columns)
            raise InputError(
                f"{self} fails: {_cause(error)}. Here {held}. {QUOTING}", option=self.option
            ) from None
        raise InputError(
            f"{self} looks beyond the row, so a row's score would depend on its batch. "
            "Write a number in place of an aggregate such as avg(), and use no window.",
            option=self.option,
        )

    def mask(self, columns: pl.DataFrame) -> pl.Series:
        """The rows that meet this condition. As in SQL, a blank meets no comparison."""
        values = self.evaluate(columns)
        if values.dtype != pl.Boolean:
            raise InputError(
                f"{self} is no condition. Write one such as: power > 0.", option=self.option
            )
        return values.fill_null(False)

    def column(self, columns: pl.DataFrame) -> pl.Series:
        """The values as the readers hold them. True is 1, and a division by zero is missing."""
        values = self.evaluate(columns)
        if values.dtype.is_nested() or values.dtype == pl.Binary:
            raise InputError(f"{self} must give numbers, text or times.", option=self.option)
        values = values.cast(pl.Float64) if values.dtype == pl.Boolean else narrow_dtype(values)
        if values.dtype == pl.Float64:
            return values.set(~values.is_finite().fill_null(True), None)
        return values


@lru_cache(256)
def parse(option: str, text: str) -> SqlExpression:
    """Check an expression. It can name the columns of one table and nothing else."""
    text = text.strip()
    said, bare = SqlExpression(option, text, ()), _QUOTED.sub("''", text)
    if len(text) > _LONGEST:
        raise InputError(f"{option} is longer than {_LONGEST:,} characters. Shorten it.")
    if _SUBQUERY.search(f"({bare}"):
        raise InputError(
            f"{said} holds a query. An expression can use only the table's columns.", option=option
        )
    if _HIDING.search(bare):
        raise InputError(f"{said} holds a comment or a stray character. {QUOTING}", option=option)
    if _CLOCK.search(bare):
        raise InputError(
            f"{said} reads the clock, so it cannot be repeated. Write the date.", option=option
        )
    try:
        # Without brackets a second word would pass as an alias; with them alone, `a) + (b`.
        expression, _ = pl.sql_expr(text), pl.sql_expr(f"({text})")
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"{said} is no SQL expression: {_cause(error)}. {QUOTING}", option=option
        ) from None
    names = tuple(dict.fromkeys(expression.meta.root_names()))
    if not names or expression.meta.has_multiple_outputs():
        raise InputError(f"{said} must name the columns that it uses. {QUOTING}", option=option)
    return SqlExpression(option, text, names)


def conditions_in(text: str) -> list[str]:
    """The parts of ``a AND b AND c``. Each may be about another table, or absent in scoring."""
    text = parse("--where", text).text
    whole = pl.sql_expr(text)
    for word in reversed(list(_AND.finditer(_QUOTED.sub(lambda own: "'" * len(own[0]), text)))):
        left, right = text[: word.start()], text[word.end() :]
        try:
            parts = [parse("--where", part) for part in (left, right)]
        except InputError:
            continue
        if whole.meta.eq(pl.sql_expr(parts[0].text) & pl.sql_expr(parts[1].text)):
            return [*conditions_in(left), parts[1].text]
    return [text]


def equals(column: str, value: object) -> str:
    """The condition that a column has this value."""
    name, text = column.replace('"', '""'), str(value).replace("'", "''")
    literal = repr(value).removesuffix(".0") if isinstance(value, float) else f"'{text}'"
    return f'"{name}" = {literal}'


def _kind(column: pl.Series) -> str:
    return {pl.Float64: "numbers", pl.String: "text"}.get(type(column.dtype), "times")


def _cause(error: Exception) -> str:
    return str(error).splitlines()[0].rstrip(". ")
