"""A table of past cases, made ready for learning: its variables and what is known of the arcs."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from runout import bayes
from runout.bayes import MISSING, ArcConstraints, CaseTable
from runout.data.errors import InputError, listed
from runout.data.findings import Finding, PossibleCause
from runout.data.units import Units
from runout.questions.diagnose.spec import DiagnoseSpec
from runout.read import find_column, match_names
from runout.schema.error_codes import Codes, codes_in_units, units_without_codes
from runout.schema.hints import is_id_like, is_lot_like, is_time_like
from runout.schema.input_schema import InputSchema
from runout.schema.leaks import has_sound_peers
from runout.schema.units import read_units

FEWEST_CASES, MOST_COLUMNS, MOST_FAULTS = 30, 150, 100
_GIVES_AWAY = 0.97  # of the uncertainty about the fault
_LEFT_OUT = {
    "constant": "Left out, as they never vary",
    "time_like": "Left out, as they are dates or times",
    "lot_like": "Left out, as they name lots (--trust keeps one)",
    "id_like": "Left out, as they name the cases (--trust keeps one)",
    "leak": "Left out, as each gives the fault away (if known beforehand, keep it with --trust)",
}


@dataclass(frozen=True)
class CaseData:
    units: Units
    schema: InputSchema
    cases: CaseTable
    left_out: dict[str, list[pl.Series]]
    left_out_findings: list[Finding]
    error_codes: Codes

    @property
    def findings(self) -> list[Finding]:
        return [*self.units.findings, *self.left_out_findings]

    @property
    def target(self) -> int | None:
        """The place of the fault among the variables."""
        return None if self.cases.target is None else 0

    @cached_property
    def binned(self) -> tuple[tuple[bayes.ColumnBinning, ...], bayes.BayesianNetwork, np.ndarray]:
        """With bins that are learned from all cases."""
        return self.cases.binned(np.arange(len(self.units)))


def read_cases(spec: DiagnoseSpec) -> CaseData:
    units, schema = read_units(spec.table, (), spec.roles, spec.read_options)
    if len(units) < FEWEST_CASES:
        raise InputError(
            f"There are {len(units)} cases, and learning a network takes at least {FEWEST_CASES}. "
            "With fewer, write the causes and symptoms in a TOML file."
        )
    trusted = [
        find_column(n, units.facts.columns, where="The table", option="--trust") for n in spec.trust
    ]
    codes = codes_in_units(units, trusted)
    units = units_without_codes(units, codes)
    left_out: dict[str, list[pl.Series]] = {kind: [] for kind in _LEFT_OUT}
    columns: list[pl.Series] = []
    for column in units.facts:
        kind = _unfit(column, column.name in trusted)
        (left_out[kind] if kind else columns).append(column)
    target = None
    if units.target is not None:
        faults = _checked(units.target.alias(str(units.roles.target)))
        target = bayes.categorical_binning(faults, MOST_FAULTS)
        leaks = _leaks(CaseTable(pl.DataFrame([faults, *columns]), target, spec.bins)) - {*trusted}
        left_out["leak"] = [column for column in columns if column.name in leaks]
        columns = [faults, *(column for column in columns if column.name not in leaks)]
    names = {kind: tuple(c.name for c in own) for kind, own in left_out.items() if own}
    findings = [
        (PossibleCause if k == "leak" else Finding)(k, f"{_LEFT_OUT[k]}: {listed(own)}.", own)
        for k, own in names.items()
    ]
    if not 2 <= len(columns) <= MOST_COLUMNS:
        remedy = "Leave some out with --ignore; 'runout quality' ranks them."
        why = " ".join(finding.message for finding in findings)
        raise InputError(
            f"A network is learned from 2 to {MOST_COLUMNS} columns that vary, and there are "
            f"{len(columns)}. {remedy if len(columns) > 2 else why}".strip()
        )
    # A residual is arithmetic, and has no place among causes that are to be changed.
    cases = CaseTable(pl.DataFrame(columns), target, spec.bins, with_residuals=not spec.do)
    return CaseData(units, schema, cases, left_out, findings, codes)


def _leaks(cases: CaseTable) -> set[str]:
    """The columns that each give the target away."""
    _, frame, codes = cases.binned(np.arange(len(cases.table)))
    shares, known = bayes.uncertainty_coefficients(frame, 0, codes), codes != MISSING
    is_leak = (shares > _GIVES_AWAY) & ((known & known[:, :1]).sum(axis=0) >= FEWEST_CASES)
    names = {frame.names[variable] for variable in np.flatnonzero(is_leak) if variable}
    faults = [codes[:, 0] == fault for fault in range(len(frame.states[0]))]
    return names - {c.name for c in cases.table if c.name in names and has_sound_peers(c, faults)}


def _unfit(column: pl.Series, is_trusted: bool) -> str | None:
    if column.drop_nulls().n_unique() < 2:
        return "constant"
    if column.dtype.is_temporal():
        return "time_like"
    tests = {"time_like": is_time_like, "lot_like": is_lot_like, "id_like": is_id_like}
    return next((kind for kind, test in tests.items() if not is_trusted and test(column)), None)


def _checked(target: pl.Series) -> pl.Series:
    known = target.drop_nulls()
    if len(known) < FEWEST_CASES or known.n_unique() < 2:
        raise InputError(
            f"--target '{target.name}' needs at least {FEWEST_CASES} known values of two or more "
            f"kinds. It has {len(known)}, of {known.n_unique()}.",
            option="target",
        )
    if known.n_unique() > min(MOST_FAULTS, len(known) / 2):
        raise InputError(
            f"--target '{target.name}' has {known.n_unique():,} different values, and should name "
            f"at most {MOST_FAULTS} faults that recur. For a measured outcome, drop --target and "
            f"give --evidence {target.name}=high.",
            option="target",
        )
    return target


def arc_constraints(spec: DiagnoseSpec, data: CaseData) -> ArcConstraints:
    """What --require, --forbid and --order say."""
    names = data.cases.table.columns

    def place(name: str, option: str) -> int:
        where = "The network, after columns were left out," if data.findings else "The table"
        return names.index(find_column(name.strip(), names, where=where, option=option))

    def arc(text: str, option: str) -> tuple[int, int]:
        splits = [(text[: m.start()], text[m.end() :]) for m in re.finditer("->|>|:", text)]
        if not splits:
            raise InputError(f"{option} '{text}' is no arc. Write FROM:TO.", option=option)
        # A name may itself hold a colon.
        start, end = max(splits, key=lambda ends: len(match_names(ends, names)))
        return place(start, option), place(end, option)

    required = tuple(arc(text, "--require") for text in spec.require)
    forbidden = tuple(arc(text, "--forbid") for text in spec.forbid)
    stages = ([text] if text in names else text.split("+") for text in spec.order)
    order = tuple(tuple(place(name, "--order") for name in stage) for stage in stages)
    listed_once = [variable for stage in order for variable in stage]
    if twice := {names[v] for v in listed_once if listed_once.count(v) > 1}:
        raise InputError(f"--order names {listed(sorted(twice))} twice. Keep one place.")
    constraints = ArcConstraints(required, forbidden, order)
    constraints.check(names)
    return constraints
