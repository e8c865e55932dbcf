"""Selecting the inputs that a model may use, with a finding for each that is left out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from runout.data.codes import only_columns
from runout.data.errors import InputError, listed
from runout.data.examples import sample_rows
from runout.data.findings import Finding, LengthLeak, PossibleCause
from runout.data.formatting import counted, number
from runout.data.tags import saved
from runout.data.traces import Traces
from runout.data.units import Units
from runout.schema.hints import is_id_like, is_lot_like, is_time_like
from runout.schema.leaks import (
    LIKE_A_CAUSE,
    class_leak,
    flag_marks_outcome,
    number_leak,
    ratio_leaks,
    truncated_trace_leak,
)

DURATION = "duration"  # what --trust calls the length of the traces
_SHORTEST_USEFUL = 0.1  # of the usual duration
_FEWEST_WITH_A_FILE = 10
_MOST_DIE_LABELS = 32  # of a column that describes dies, such as the test site
_MOST_DIES_TO_SCREEN = 20_000
_LEFT_OUT = {
    "constant": "Left out because they never vary",
    "id_like": "Left out because they name units rather than measure them (keep with --trust)",
    "lot_like": "Left out because they look like lots, which never recur (see --group)",
    "time_like": "Left out because they say when a unit was made (see --time)",
    "date": "Left out because they are dates",
}


@saved("schema.selected_inputs")
@dataclass(frozen=True)
class SelectedInputs:
    """The inputs of a model. ``narrow`` selects them from units, in training and in scoring."""

    facts: tuple[str, ...]
    sensors: tuple[tuple[str, ...], ...]  # per set of traces
    up_to: tuple[float | None, ...]  # per set: how much of each trace is read

    @property
    def names(self) -> list[str]:
        return [*self.facts, *(name for sensors in self.sensors for name in sensors)]

    def narrow(self, units: Units) -> Units:
        # A trusted part of the id is an input too.
        keys = [key for key in units.keys if key.name in self.facts and key.name not in units.facts]
        facts = only_columns(
            pl.DataFrame([*keys, *units.facts]) if keys else units.facts, self.facts
        )
        narrowed = []
        for sensors, limit in zip(self.sensors, self.up_to, strict=True):
            traces = next(each for each in units.traces if sensors[0] in each.sensors).only(sensors)
            narrowed.append(traces if limit is None else traces.up_to(limit))
        return replace(units, facts=facts, traces=tuple(narrowed))


@dataclass(frozen=True)
class Screening:
    """The result of ``screen``."""

    selected: SelectedInputs
    trainable: np.ndarray  # False for units whose missing trace would give their outcome away
    findings: tuple[Finding, ...]


def screen(
    units: Units,
    y: np.ndarray,
    classes: int,
    rows: np.ndarray,
    trust: Collection[str],
    up_to: Sequence[float | None],
) -> Screening:
    """Check every input on ``rows``, and leave out constants, ids, lots, times and leaks."""
    screener = _Screener(units, y[rows], classes, rows, trust)
    facts = [column.name for column in units.facts if screener.admits(column)]
    facts = screener.without_ratios([units.facts[name] for name in facts])
    facts += [name for name in units.roles.id if name in trust]
    kept = []
    for traces, asked in zip(units.traces, up_to, strict=True):
        sensors, limit = screener.admitted_traces(traces if asked is None else traces.up_to(asked))
        kept += [(sensors, asked if limit is None else limit)] if sensors else []
    selected = SelectedInputs(
        tuple(facts), tuple(s for s, _ in kept), tuple(limit for _, limit in kept)
    )
    return Screening(selected, screener.trainable, tuple(screener.all_findings()))


class _Screener:
    def __init__(
        self, units: Units, y: np.ndarray, classes: int, rows: np.ndarray, trust: Collection[str]
    ) -> None:
        self.y, self.rows, self.trust = y, rows, trust
        self.outcomes = [y == code for code in range(classes)]
        self.tests = max(units.facts.width + sum(len(each.sensors) for each in units.traces), 1)
        self.trainable = np.ones(len(units), dtype=bool)
        self.findings: list[Finding] = []
        self.hints: dict[str, list[str]] = {kind: [] for kind in _LEFT_OUT}

    def all_findings(self) -> list[Finding]:
        grouped = [
            Finding(kind, f"{_LEFT_OUT[kind]}: {listed(names)}.", tuple(names))
            for kind, names in self.hints.items()
            if names
        ]
        return [*self.findings, *grouped]

    def admits(self, whole: pl.Series) -> bool:
        column, name = whole.gather(self.rows), whole.name
        if column.n_unique() == 1:
            kind = "constant"
        elif column.dtype.is_temporal():
            kind = "time_like" if is_time_like(column) else "date"
        elif name in self.trust:
            return True
        elif is_time_like(column):
            kind = "time_like"
        elif is_lot_like(column):
            kind = "lot_like"
        elif is_id_like(column) and not self._blank_leaks(column):
            kind = "id_like"
        else:
            return not self._leaks(column)
        self.hints[kind].append(name)
        return False

    def without_ratios(self, columns: Sequence[pl.Series]) -> list[str]:
        """The names of these columns, less the counts from which the target was worked out."""
        doubted = (column.gather(self.rows) for column in columns if column.name not in self.trust)
        names = [] if self.outcomes else ratio_leaks(list(doubted), self.y)
        if names:
            message = (
                f"{listed(names)} give the outcome away and were left out: the target is their "
                "ratio. Keep one that is known before the outcome with --trust."
            )
            self.findings.append(Finding("leak", message, tuple(names)))
        return [column.name for column in columns if column.name not in names]

    def _blank_leaks(self, column: pl.Series) -> bool:
        filled = column.is_not_null().to_numpy()
        return any(flag_marks_outcome(filled, outcome, self.tests) for outcome in self.outcomes)

    def _leaks(self, column: pl.Series) -> bool:
        if self.outcomes:
            how = class_leak(column, self.outcomes, self.tests)
        else:
            how = number_leak(column, self.y)
        if how:
            self.findings.append(_leak_finding(column.name, how))
        return how is not None

    def admitted_traces(self, traces: Traces) -> tuple[tuple[str, ...], float | None]:
        """The sensors to keep, and how much of each trace."""
        absent = traces.lengths[self.rows] == 0
        if DURATION not in self.trust and any(
            flag_marks_outcome(absent, o, self.tests) for o in self.outcomes
        ):
            self._exclude_from_training(traces.lengths == 0, "have no trace")
        named = zip(traces.sensors, traces.values, strict=True)
        sensors = tuple(name for name, values in named if self._admits_sensor(traces, name, values))
        if DURATION in self.trust or not sensors:
            return sensors, None
        return sensors, self._common_duration(traces.only(sensors))

    def _admits_sensor(self, traces: Traces, name: str, values: np.ndarray) -> bool:
        low, high = (traces.per_unit(pick, values)[self.rows] for pick in (np.fmin, np.fmax))
        if not np.fmax.reduce(high) > np.fmin.reduce(low):
            self.hints["constant"].append(name)
            return False
        if name in self.trust or not self.outcomes:
            return True
        # A measurement may well separate good from bad. A status flag, or an absence, is suspect.
        is_flag = len(np.unique(np.r_[low, high])) <= 6
        told = low + 1e3 * high if is_flag else low * 0
        has_trace = traces.lengths[self.rows] > 0
        told[~has_trace] = np.nanmedian(told)
        return not self._leaks(pl.Series(name, told, nan_to_null=True))

    def _common_duration(self, traces: Traces) -> float | None:
        """How much of the traces every unit has, if a trace's early end gives the outcome away."""
        ends = traces.per_unit(np.maximum, traces.along)
        for values in traces.values:
            if (missing := np.isnan(values)).any():
                ends = np.fmin(
                    ends, traces.per_unit(np.fmax, np.where(missing, np.nan, traces.along))
                )
        durations = ends - traces.starts
        short = truncated_trace_leak(durations[self.rows], self.outcomes, self.tests)
        if short is None:
            return None
        shortest = _SHORTEST_USEFUL * np.nanmedian(durations[self.rows][~short])
        limit = float(durations[self.rows][durations[self.rows] >= shortest].min())
        message = (
            f"The traces of {counted(int(short.sum()), 'unit')} stop early, almost only with one "
            f"outcome, which gives it away. Only the first {number(limit)} "
            f"{traces.unit or f'along {traces.axis}'} of every trace are used. If an early end is "
            f"known before the outcome, use whole traces with --trust {DURATION}."
        )
        self.findings.append(LengthLeak("leak", message, (traces.axis, *traces.sensors)))
        self._exclude_from_training(durations < limit, "have hardly any trace")
        return limit

    def _exclude_from_training(self, units: np.ndarray, why: str) -> None:
        if count := int(units[self.rows].sum()):
            self.trainable &= ~units
            message = (
                f"{counted(count, 'unit')} {why}, which gives their outcome away, and were left "
                f"out of training and validation. Keep them with --trust {DURATION}."
            )
            self.findings.append(LengthLeak("leak", message))


def _leak_finding(name: str, how: str) -> Finding:
    message = (
        f"'{name}' gives the outcome away and was left out: {how}. If it is known before the "
        "outcome, keep it with --trust."
    )
    return (PossibleCause if how in LIKE_A_CAUSE else Finding)("leak", message, (name,))


def screen_absences(
    presence: Mapping[tuple[str, str], np.ndarray],
    y: np.ndarray,
    classes: int,
    rows: np.ndarray,
    trust: Collection[str],
) -> tuple[tuple[str, ...], np.ndarray, list[Finding]]:
    """The kinds of file that a unit may lack, and a mask of the units to learn from.

    ``presence`` says, by kind and name, which units have each map, picture and recording.
    """
    outcomes = [y[rows] == code for code in range(classes)]
    trainable, optional, findings = np.ones(len(y), bool), set(), []
    for (kind, name), present in presence.items():
        keep = f"If that is known before the outcome, add --trust {kind}."
        telling = outcomes if kind not in trust else []
        if present[rows].sum() < _FEWEST_WITH_A_FILE:
            raise InputError(
                f"Only {counted(int(present[rows].sum()), 'unit')} with a known outcome had a "
                f"{name}, too few to learn from. Add more, or leave out --{kind}."
            )
        if any(flag_marks_outcome(present[rows], outcome, len(presence)) for outcome in telling):
            raise InputError(
                f"Almost only units of one outcome have a {name}, which gives it away. Add those "
                f"of the others, or leave out --{kind}. {keep}"
            )
        lacking = counted(count := int(np.sum(~present)), "unit")
        if any(flag_marks_outcome(~present[rows], outcome, len(presence)) for outcome in telling):
            trainable &= present
            message = f"No {name} belongs to {lacking}, which gives their outcome away, so they "
            findings.append(Finding("leak", f"{message}neither train nor judge the model. {keep}"))
        elif count:
            message = f"No {name} belongs to {lacking}; the other inputs decide there."
            findings.append(Finding("missing_input", message))
            if np.sum(~present[rows]) >= _FEWEST_WITH_A_FILE:
                optional.add(kind)
    return tuple(sorted(optional)), trainable, findings


def screen_die_columns(
    columns: pl.DataFrame,
    bad: np.ndarray | None,
    labelled: np.ndarray,
    trust: Collection[str],
    findings: list[Finding],
) -> tuple[tuple[str, ...], tuple[tuple[str, str], ...]]:
    """The numeric columns of dies, and each label of the others, without ids and leaks."""
    rows = labelled
    if bad is not None:
        sides = (labelled[bad[labelled]], labelled[~bad[labelled]])
        rows = np.union1d(*(sample_rows(side, _MOST_DIES_TO_SCREEN) for side in sides))
    tests, labels = [], []
    for column in columns:
        is_text, cause, leak = column.dtype == pl.String, None, None
        if column.dtype.is_temporal() or is_id_like(column):
            cause = "it names or dates the dies"
        elif is_text and column.n_unique() > _MOST_DIE_LABELS:
            cause = f"it has more than {_MOST_DIE_LABELS} different labels"
        elif bad is not None and column.name not in trust:
            leak = class_leak(column[rows], [bad[rows]], columns.width)
        if leak:
            findings.append(_leak_finding(column.name, leak))
        elif cause:
            message = f"'{column.name}' is left out: {cause}."
            findings.append(Finding("left_out", message, (column.name,)))
        elif is_text:
            labels += [(column.name, label) for label in column.drop_nulls().unique().sort()]
        else:
            tests.append(column.name)
    return tuple(tests), tuple(labels)
