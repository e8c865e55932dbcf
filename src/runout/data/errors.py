"""The error for a refused input, and helpers for its messages."""

import re
from collections.abc import Iterable


class InputError(ValueError):
    """An input that Runout refuses.

    Parameters
    ----------
    message : str
        The place, the cause and the remedy. Any password in it is removed.

    Examples
    --------
    >>> import runout
    >>> try:
    ...     runout.quality(target="result")
    ... except runout.InputError as refusal:
    ...     print(refusal)
    Name a table, --traces, --maps, --images or --signals.
    """

    def __init__(self, message: str) -> None:
        super().__init__(without_passwords(message))


def without_passwords(text: str) -> str:
    """Remove the passwords from any address or connection string in a text."""
    text = re.sub(r"(\w:/{1,2}[^\s:/]{0,100}):(?!\d+[/?])\S{1,500}@", r"\1@", text)
    return re.sub(r"(?i)(password|\bpwd)=('[^']*'|[^\s&;']+)", r"\1=***", text)


def listed(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items for a message and count the rest."""
    names = [f"'{item}'" for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
