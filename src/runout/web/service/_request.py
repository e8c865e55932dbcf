"""Parsing of a request's body into a model's inputs. Its content is never used as a path."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import polars as pl
from pydantic_core import from_json

from runout.data.errors import InputError, listed
from runout.pipeline.model import Model
from runout.pipeline.needs import InputTable
from runout.pipeline.registry import module_of
from runout.read import ReceivedData

MAIN = "table"  # stands for the main input of any question
MOST_CELLS = 20_000_000
_EXACT_INTEGERS = 2**53
_NUMBERS = {int, float, type(None)}
_CELLS = {*_NUMBERS, str, bool}
_NUMBER, _TEXT = pl.Float64(), pl.String()
Rows = list[dict[str, Any]]


class FieldError(InputError):
    """A refusal that concerns one field of the request, such as ``table[3].speed``."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


class BodyParseError(FieldError):
    """A body that cannot be parsed as its content type."""


@dataclass(frozen=True)
class RequestSchema:
    """What a model accepts: its tables by input, and the switches of its question."""

    needs: Mapping[str, Sequence[InputTable]]
    main: str
    switches: Mapping[str, str]

    @classmethod
    def of(cls, model: Model) -> Self:
        spec = module_of(model.question, "spec").SPEC
        needs: dict[str, list[InputTable]] = {}
        for need in model.needs:
            needs.setdefault(need.option, []).append(need)
        main = spec.positional if spec.positional in needs else next(iter(needs))
        return cls(needs, main, spec.scoring_switches)

    @cached_property
    def is_independent(self) -> bool:
        """Whether the model takes one table, whose rows it scores each by itself."""
        return [need.independent for needs in self.needs.values() for need in needs] == [True]

    def option(self, field: str) -> str:
        """The input that a field of the request stands for."""
        if field in self.needs:
            return field
        if field == MAIN:
            return self.main
        raise FieldError(
            field[:100], f"This model takes {listed(self.needs)}, and no '{field[:100]}'."
        )

    def parse(self, body: bytes) -> dict[str, Any]:
        """JSON as an object of inputs. A bare list of rows is the main input."""
        try:
            content = from_json(body.removeprefix(b"\xef\xbb\xbf"))
        except ValueError as error:
            raise BodyParseError("body", f"The body is not valid JSON: {error}.") from None
        content = {self.main: content} if isinstance(content, list) else content
        if not isinstance(content, dict) or not content:
            raise FieldError(self.main, f'Send an object of rows: {{"{self.main}": [{{...}}]}}.')
        return content

    def from_rows(self, content: Mapping[str, Any]) -> dict[str, list[ReceivedData]]:
        inputs: dict[str, list[ReceivedData]] = {}
        for field, value in content.items():
            if value is not None:
                needs = self.needs[option := self.option(field)]
                inputs.setdefault(option, []).extend(
                    ReceivedData(name, _frame(name, rows, need))
                    for name, rows, need in _tables(field, value, needs)
                    if rows or need.required or need.shape == "log"
                )
        return self._complete(inputs)

    def from_files(self, files: Sequence[tuple[str, str, bytes]]) -> dict[str, list[ReceivedData]]:
        """Each file comes with its field and its name, which is only ever a label."""
        inputs: dict[str, list[ReceivedData]] = {}
        for field, name, content in files:
            inputs.setdefault(self.option(field), []).append(ReceivedData(name, content))
        return self._complete(inputs)

    def _complete(self, inputs: dict[str, list[ReceivedData]]) -> dict[str, list[ReceivedData]]:
        for option, needs in self.needs.items():
            if not inputs.get(option) and any(need.required for need in needs):
                how = " Send several inputs as JSON, or as the files of a form."
                raise FieldError(option, f"This model needs '{option}'.{how * bool(inputs)}")
        return inputs


def _tables(
    field: str, value: Any, needs: Sequence[InputTable]
) -> list[tuple[str, Rows, InputTable]]:
    """An input is a list of rows; one of several tables is an object, or a list, of such lists."""
    names = [need.name for need in needs]
    if isinstance(value, dict) and len(needs) > 1:
        if not {need.name for need in needs if need.required} <= value.keys() <= set(names):
            raise FieldError(field, f"'{field}' must hold the tables {listed(names)}.")
        tables = [
            (f"{field}.{need.name}", value[need.name], need) for need in needs if need.name in value
        ]
    elif isinstance(value, list) and value and all(isinstance(rows, list) for rows in value):
        if len(value) != len(needs):
            raise FieldError(field, f"Each row of '{field}' must be an object of its columns.")
        tables = [(f"{field}[{k}]", rows, needs[k]) for k, rows in enumerate(value)]
    else:
        tables = [(field, value, needs[0])]
    for name, rows, _ in tables:
        if not isinstance(rows, list):
            raise FieldError(name, f"'{name}' must be a list of rows, each an object of columns.")
        for place, row in enumerate(rows):
            if not isinstance(row, dict):
                where = f"{name}[{place}]"
                raise FieldError(where, f"{where} must be an object of columns.")
    return tables


def _frame(name: str, rows: Rows, need: InputTable) -> pl.DataFrame:
    if not rows and need.shape != "log":
        raise FieldError(name, f"'{name}' has no rows.")
    if not rows:
        return pl.DataFrame(schema={column.name: pl.String for column in need.columns})
    keys = {key: None for row in rows for key in row}
    if not keys:
        raise FieldError(name, f"The rows of '{name}' have no columns.")
    if len(keys) * len(rows) > MOST_CELLS:
        raise FieldError(
            name,
            f"'{name}' has {len(rows):,} rows and {len(keys):,} columns. Give all rows the same "
            f"columns, and at most {MOST_CELLS:,} cells.",
        )
    # Columns that hold nothing but floats need no work, and are most of a wide table.
    others = {key: None for row in rows for key, cell in row.items() if type(cell) is not float}
    rows, kinds = [keys | row for row in rows], {}
    for key in others:
        cells, kinds[key] = _column(name, key, [row[key] for row in rows], need)
        for row, cell in zip(rows, cells, strict=True):
            row[key] = cell
    return pl.DataFrame(rows, schema_overrides=kinds, infer_schema_length=None)


def _column(
    table: str, name: str, cells: list[Any], need: InputTable
) -> tuple[list[Any], pl.DataType]:
    """Numbers stay numbers. A column with any text in it is read as the cells of a file are."""
    kinds = set(map(type, cells))
    if not kinds <= _CELLS:
        if name not in need.kinds:  # an extra column, which is ignored
            return [None] * len(cells), _NUMBER
        place = next(k for k, cell in enumerate(cells) if type(cell) not in _CELLS)
        where = f"{table}[{place}].{name}"
        raise FieldError(where, f"{where} must be a number, text or null, not a list or object.")
    is_long = int in kinds and any(type(c) is int and abs(c) >= _EXACT_INTEGERS for c in cells)
    if kinds <= _NUMBERS and not is_long:
        return cells, _NUMBER
    if kinds != {str}:
        cells = [_as_text(cell, is_number=need.kinds.get(name) == "number") for cell in cells]
    return cells, _TEXT


def _as_text(cell: Any, *, is_number: bool) -> str | None:
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float) and is_number:
        return f"{cell:.17e}"  # 1.234 could be taken for grouped thousands
    return None if cell is None else str(cell)
