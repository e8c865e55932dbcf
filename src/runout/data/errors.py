"""The error for a refused input, and helpers for its messages."""

import re
from collections.abc import Iterable


class InputError(ValueError):
    """An input that Runout refuses.

    Parameters
    ----------
    message : str
        The place, the cause and the remedy. Any password in it is removed.
    option : str or None
        The option whose value is wrong, such as ``"target"``.
    column : str or None
        The column that does not suit the role that it was given.
    file : str or None
        The input that cannot be read. These three are also attributes, and None where not known.

    Examples
    --------
    >>> import runout
    >>> try:
    ...     runout.quality(target="result")
    ... except runout.InputError as refusal:
    ...     print(refusal)
    Name a table, --traces, --maps, --images or --signals.
    """

    def __init__(
        self,
        message: str,
        *,
        option: str | None = None,
        column: str | None = None,
        file: str | None = None,
    ) -> None:
        super().__init__(without_passwords(message))
        self.option = option.removeprefix("--").replace("-", "_") if option else None
        self.column, self.file = column, file


def without_passwords(text: str) -> str:
    """Remove the passwords from any address or connection string in a text."""
    text = re.sub(r"(\w:/{1,2}[^\s:/]{0,100}):(?!\d+[/?])\S{1,500}@", r"\1@", text)
    return re.sub(r"(?i)(password|\bpwd)=('[^']*'|[^\s&;']+)", r"\1=***", text)


def listed(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items for a message and count the rest."""
    names = [f"'{item}'" for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
