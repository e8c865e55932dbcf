"""Arithmetic over named columns. The text is parsed and walked, and never run as code."""

import ast
import re
from collections.abc import Callable, Mapping
from functools import reduce

import numpy as np

from runout.data.errors import InputError, listed

_MOST_CHARACTERS = 500
_OPERATORS: dict[type, Callable[..., np.ndarray]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_OF_ONE = {"abs": np.abs, "exp": np.exp, "log": np.log, "log10": np.log10, "sqrt": np.sqrt}
_OF_MANY = {"max": np.maximum, "min": np.minimum}
_QUOTED = re.compile(r"""`([^`]*)`|"([^"]*)"|'([^']*)'|\^""")


class Expression:
    """Numbers, names, ``+ - * / ^``, brackets and a few functions. Quote names with other signs."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._names: dict[str, None] = {}
        if len(text) > _MOST_CHARACTERS:
            raise self._refusal(f"it is longer than {_MOST_CHARACTERS} characters")
        source = _QUOTED.sub(lambda m: "**" if m[0] == "^" else repr(m[0][1:-1]), text.strip())
        try:
            self._value = self._walk(ast.parse(source, mode="eval").body)
        except InputError:
            raise
        except (SyntaxError, ValueError, RecursionError, MemoryError, OverflowError):
            raise self._refusal("it is not arithmetic") from None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._names)

    def __call__(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        """The value for each row; NaN where it is undefined."""
        with np.errstate(all="ignore"):
            value = self._value(columns)
        return np.where(np.isfinite(value), value, np.nan)

    def _walk(self, node: ast.expr) -> Callable[[Mapping[str, np.ndarray]], np.ndarray]:
        match node:
            case ast.Name(id=name) | ast.Constant(value=str(name)):
                self._names[name] = None
                return lambda columns: columns[name]
            case ast.Constant(value=int(value) | float(value)):
                constant = np.array(float(value))
                return lambda columns: constant
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                function, parts = _OPERATORS[type(operator)], [left, right]
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                function, parts = _OPERATORS[type(sign)], [operand]
            case ast.Call(ast.Name(id=name), [operand], []) if name in _OF_ONE:
                function, parts = _OF_ONE[name], [operand]
            case ast.Call(ast.Name(id=name), [_, _, *_] as parts, []) if name in _OF_MANY:
                function = lambda *values: reduce(_OF_MANY[name], values)  # noqa: E731
            case _:
                raise self._refusal(f"'{ast.unparse(node)}' is not arithmetic")
        values = [self._walk(part) for part in parts]
        return lambda columns: function(*(value(columns) for value in values))

    def _refusal(self, cause: str) -> InputError:
        return InputError(
            f"Cannot read '{self.text[:80]}': {cause}. Use names, numbers, + - * / ^, brackets "
            f"and {listed([*_OF_ONE, *_OF_MANY])}; put a name with spaces or signs in quotes."
        )
