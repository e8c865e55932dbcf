"""What the options ask of the tables, and what training learned of their columns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from runout.data.bounds import parse_bounds
from runout.data.errors import InputError
from runout.data.roles import Bounds
from runout.data.tags import saved
from runout.read.cells.columns import ColumnType
from runout.read.names import match_names, tidy
from runout.read.table import TableSchema
from runout.schema.error_codes import Codes
from runout.schema.selection.expressions import SqlExpression, parse


@saved("schema.selection")
@dataclass(frozen=True)
class Selection:
    """The first three hold the text of their options. A row must meet every ``where``."""

    where: tuple[str, ...] = ()
    derive: tuple[str, ...] = ()
    valid: tuple[str, ...] = ()
    # A ``TableSchema`` of the columns that they name.
    form: dict[str, Any] = field(default_factory=TableSchema().to_dict)
    error_codes: Codes = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.where or self.derive or self.valid)

    @cached_property
    def types(self) -> Mapping[str, ColumnType]:
        return TableSchema.from_dict(self.form).types

    @cached_property
    def conditions(self) -> list[SqlExpression]:
        return [parse("--where", text) for text in self.where]

    @cached_property
    def formulas(self) -> dict[str, SqlExpression]:
        """The derived columns, in their order."""
        formulas: dict[str, SqlExpression] = {}
        for text in self.derive:
            name, _, formula = text.partition("=")
            name = tidy(name.strip().strip('"'))
            if not name or not formula.strip() or name[-1] in "<>!":
                raise InputError(
                    f"--derive cannot be '{text}': write NAME=SQL, as in gap=a - b.",
                    option="derive",
                )
            if match_names([name], formulas):
                raise InputError(
                    f"--derive makes '{name}' twice. Give each a name of its own.", option="derive"
                )
            formulas[name] = parse("--derive", formula)
        return formulas

    @cached_property
    def ranges(self) -> dict[str, Bounds]:
        return dict(pair for text in self.valid for pair in parse_bounds(text))

    @cached_property
    def columns(self) -> list[str]:
        """Every column that is named, as training spelled it."""
        expressions = (*self.formulas.values(), *self.conditions)
        names = [*(name for each in expressions for name in each.columns), *self.ranges]
        return self.spelled(names)

    def spelled(self, names: Iterable[str]) -> list[str]:
        known = [*self.formulas, *self.types]
        return list(dict.fromkeys(match_names([name], known).get(name, name) for name in names))

    def sources_of(self, names: Iterable[str]) -> list[str]:
        """These columns, each derived one replaced by the given columns that it comes from."""
        found = list(names)
        for name, formula in reversed(self.formulas.items()):
            if name in found:
                place = found.index(name)
                found[place : place + 1] = self.spelled(formula.columns)
                found = list(dict.fromkeys(found))
        return found

    def relatives_of(self, target: str) -> list[str]:
        """The columns that a target is derived from, and those derived from it or from them."""
        sources = self.sources_of([target])
        derived = [name for name in self.formulas if {*self.sources_of([name])} & {*sources}]
        return [name for name in (*sources, *derived) if name != target]
