"""Findings: what was noticed, dropped or repaired while computing a result."""

from collections.abc import Iterable
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Finding:
    """One observation: ``kind`` is a stable snake_case key, ``message`` is for the engineer."""

    kind: str
    message: str
    columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class GarbledCells(Finding):
    """A finding of unreadable cells that are not a logger's usual words for no reading."""


@dataclass(frozen=True)
class Assumption(Finding):
    """A guess that the answer depends on, which the first screen therefore states."""


@dataclass(frozen=True)
class PossibleCause(Finding):
    """A finding of a leak that a strong cause would match just as well."""


@dataclass(frozen=True)
class LengthLeak(Finding):
    """A finding of a leak in how long the traces are, and not in the columns that it names."""


def condense_findings(findings: Iterable[Finding]) -> list[Finding]:
    """Keep the first finding of each kind, with a count of the others."""
    by_kind: dict[str, list[Finding]] = {}
    for finding in findings:
        by_kind.setdefault(finding.kind, []).append(finding)
    return [
        replace(first, message=f"{first.message} The like was found {len(rest):,} more times.")
        if rest
        else first
        for first, *rest in by_kind.values()
    ]
