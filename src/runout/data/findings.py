"""Findings: what was noticed, dropped or repaired while computing a result."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from runout.data.errors import listed
from runout.data.formatting import counted

# Kinds that put the answer in doubt, the gravest first.
_GRAVE = (
    *("leak", "derived_leak", "possible_leak", "no_answer", "check_data", "few_failures"),
    *("few_labels", "few_lots", "not_validated", "low_coverage", "narrow_intervals"),
    *("fault_in_normal", "anomalies_in_normal", "little_overlap", "extrapolated", "absurd_target"),
    *("damaged_file", "cut_short", "unclear_dates", "mixed_units", "unmatched_ids"),
    *("unmatched_rows", "failures_without_readings", "stuck", "error_codes", "invalid_values"),
)
# Kinds that only record a usual step, and ask nothing of the reader.
_ROUTINE = {
    *("inferred_role", "matched_rows", "unlabelled", "unknown_outcomes", "text_remarks", "modes"),
    *("plant_wide_log", "downtime", "censored", "cap", "constant", "autocorrelation", "sampled"),
    *("title_rows", "unit_rows", "limit_rows", "encoding", "number_format", "operating_modes"),
    *("dependent_rows", "model_labelled", "selection", "id_like", "lot_like", "time_like"),
}
_MOST_LEADING = 5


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
    """Keep the first finding of each kind, with the others' columns or their count."""
    by_kind: dict[str, list[Finding]] = {}
    for finding in findings:
        by_kind.setdefault(finding.kind, []).append(finding)
    return [_likewise(first, rest) if rest else first for first, *rest in by_kind.values()]


def _likewise(first: Finding, rest: list[Finding]) -> Finding:
    names = [*dict.fromkeys(name for one in rest for name in one.columns)]
    is_named = all(one.columns for one in rest) and not {*names} & {*first.columns}
    others = listed(names, 3) if is_named else counted(len(rest), "more time")
    return replace(first, message=f"{first.message} Likewise {others}.")


def rank_findings(findings: Iterable[Finding]) -> list[Finding]:
    """The gravest first and routine ones last; otherwise in the order in which they were found."""
    places = {kind: place - len(_GRAVE) for place, kind in enumerate(_GRAVE)}
    return sorted(findings, key=lambda one: places.get(one.kind, one.kind in _ROUTINE))


def leading_findings(
    findings: Iterable[Finding], stated: Collection[str], *, routine: bool = False
) -> list[Finding]:
    """The few that matter most, one of a kind, without the messages that are already ``stated``."""
    wanted = (
        f for f in findings if f.message not in stated and (routine or f.kind not in _ROUTINE)
    )
    return condense_findings(rank_findings(wanted))[:_MOST_LEADING]
