"""Whether enough outcomes are known to learn from and to validate."""

from collections.abc import Iterable, Sequence

import numpy as np

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.schema.patterns import Patterns
from runout.schema.target import Target

_FEWEST_ROWS = 20
_FEWEST_OF_A_CLASS = 5
_NEEDED = "are needed to learn and validate."


def check_enough_units(
    target: Target, y: np.ndarray, bad: np.ndarray | None, where: str
) -> list[Finding]:
    """Refuse too few units, or too few good or ``bad`` ones; name the classes that are rare."""
    _require_rows(len(y), "units", f"a known '{target.name}'{where}")
    for side, mask in () if bad is None else (("bad", bad), ("good", ~bad)):
        if mask.sum() < _FEWEST_OF_A_CLASS:
            raise InputError(
                f"Too few {side} units: '{target.name}' has {mask.sum()}{where}, and at least "
                f"{_FEWEST_OF_A_CLASS} {_NEEDED} Add more history."
            )
    counts = (np.sum(y == code) for code in range(len(target.classes)))
    return _rare_classes(target.name, target.classes, counts, f"units{where}")


def check_enough_maps(
    target: Target, y: np.ndarray, patterns: Patterns, noun: str
) -> list[Finding]:
    """The same for wafers or dies. A mixture counts for each of its patterns."""
    name, advice = target.name, " Without --target, the maps are surveyed."
    _require_rows(len(y), f"{noun}s", f"a map and a known '{name}'", advice)
    if not target.classes:
        return []
    bad = int(np.isin(y, target.bad_codes).sum())
    if len(target.classes) == 2 and min(bad, len(y) - bad) < _FEWEST_OF_A_CLASS:
        raise InputError(
            f"'{name}' has {bad:,} bad and {len(y) - bad:,} good {noun}s, and at least "
            f"{_FEWEST_OF_A_CLASS} of each {_NEEDED} Add more history."
        )
    return _rare_classes(name, patterns.names, patterns.targets(y).sum(axis=0), f"{noun}s")


def _require_rows(count: int, rows: str, having: str, advice: str = "") -> None:
    if count < _FEWEST_ROWS:
        raise InputError(
            f"Too few {rows}: {count} with {having}, and at least {_FEWEST_ROWS} {_NEEDED}{advice}"
        )


def _rare_classes(name: str, labels: Sequence[str], counts: Iterable, rows: str) -> list[Finding]:
    rare = [label for label, n in zip(labels, counts, strict=True) if n < _FEWEST_OF_A_CLASS]
    message = f"Too few {rows} to learn these classes well: {listed(rare)}."
    return [Finding("rare_class", message, (name,))] if rare else []
