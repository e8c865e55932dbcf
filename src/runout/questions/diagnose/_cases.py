"""A table of past cases, made ready for learning: its variables and what is known of the arcs."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from runout import bayes
from runout.bayes import MISSING, ArcConstraints, BayesianNetwork, ColumnBinning
from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.units import Units
from runout.questions.diagnose.spec import DiagnoseSpec
from runout.read import find_column, match_names
from runout.schema.hints import is_id_like, is_lot_like, is_time_like
from runout.schema.input_schema import InputSchema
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
class Cases:
    spec: DiagnoseSpec
    units: Units
    reading: InputSchema
    columns: list[pl.Series]  # the target, if there is one, comes first
    left_out: dict[str, list[pl.Series]]

    @property
    def target(self) -> int | None:
        return None if self.units.target is None else 0

    @property
    def findings(self) -> list[Finding]:
        names = {kind: tuple(c.name for c in own) for kind, own in self.left_out.items() if own}
        dropped = [Finding(k, f"{_LEFT_OUT[k]}: {listed(own)}.", own) for k, own in names.items()]
        return [*self.units.findings, *dropped]

    @cached_property
    def classes(self) -> tuple[ColumnBinning, np.ndarray]:
        coding = bayes.categorical_binning(self.columns[0], MOST_FAULTS)
        return coding, coding.codes(self.columns[0])[0]

    @cached_property
    def table(self) -> pl.DataFrame:
        return pl.DataFrame(self.columns)

    def coded(
        self, rows: np.ndarray
    ) -> tuple[tuple[ColumnBinning, ...], BayesianNetwork, np.ndarray]:
        """Bins as learned from ``rows``, the variables that they make, and every case in them."""
        spec, known = self.spec, self.table[rows]
        if self.target is None:
            codings = [bayes.learn_binning(column, bins=spec.bins) for column in known]
        else:
            classes, others = self.classes[1][rows], known.get_columns()[1:]
            codings = [
                self.classes[0],
                *(bayes.learn_binning(c, classes, spec.bins) for c in others),
            ]
            # A residual is arithmetic, and has no place among causes that are to be changed.
            codings += (
                [] if spec.do else bayes.residual_binnings(codings, known, classes, spec.bins)
            )
        return tuple(codings), bayes.empty_network(codings), bayes.encode_cases(codings, self.table)

    @cached_property
    def knowledge(self) -> ArcConstraints:
        names = [column.name for column in self.columns]

        def place(name: str, option: str) -> int:
            where = "The network, after columns were left out," if self.findings else "The table"
            return names.index(find_column(name.strip(), names, where=where, option=option))

        def arc(text: str, option: str) -> tuple[int, int]:
            splits = [(text[: m.start()], text[m.end() :]) for m in re.finditer("->|>|:", text)]
            if not splits:
                raise InputError(f"{option} '{text}' is no arc. Write FROM:TO.")
            # A name may itself hold a colon.
            start, end = max(splits, key=lambda ends: len(match_names(ends, names)))
            return place(start, option), place(end, option)

        required = tuple(arc(text, "--require") for text in self.spec.require)
        forbidden = tuple(arc(text, "--forbid") for text in self.spec.forbid)
        stages = ([text] if text in names else text.split("+") for text in self.spec.order)
        order = tuple(tuple(place(name, "--order") for name in stage) for stage in stages)
        listed_once = [variable for stage in order for variable in stage]
        if twice := {names[v] for v in listed_once if listed_once.count(v) > 1}:
            raise InputError(f"--order names {listed(sorted(twice))} twice. Keep one place.")
        knowledge = ArcConstraints(required, forbidden, order)
        knowledge.check(names)
        return knowledge


def read_cases(spec: DiagnoseSpec) -> Cases:
    units, reading = read_units(spec.table, (), spec.roles, spec.read_options)
    if len(units) < FEWEST_CASES:
        raise InputError(
            f"There are {len(units)} cases, and learning a network takes at least {FEWEST_CASES}. "
            "With fewer, write the causes and symptoms in a TOML file."
        )
    where = "The table"
    trusted = [
        find_column(n, units.facts.columns, where=where, option="--trust") for n in spec.trust
    ]
    left_out: dict[str, list[pl.Series]] = {kind: [] for kind in _LEFT_OUT}
    columns: list[pl.Series] = []
    for column in units.facts:
        kind = _unfit(column, column.name in trusted)
        (left_out[kind] if kind else columns).append(column)
    if units.target is not None:
        target = _checked(units.target.alias(str(units.roles.target)))
        cases = Cases(spec, units, reading, [target, *columns], left_out)
        _, frame, codes = cases.coded(np.arange(len(units)))
        known = codes[:, : len(columns) + 1] != MISSING
        shares = bayes.uncertainty_coefficients(frame, 0, codes)[1 : len(columns) + 1]
        is_filled = (known[:, 1:] & known[:, :1]).sum(axis=0) >= FEWEST_CASES
        leaks = (shares > _GIVES_AWAY) & is_filled & [c.name not in trusted for c in columns]
        left_out["leak"] = [column for column, leak in zip(columns, leaks, strict=True) if leak]
        columns = [target, *(c for c, leak in zip(columns, leaks, strict=True) if not leak)]
    cases = Cases(spec, units, reading, columns, left_out)
    if not 2 <= len(columns) <= MOST_COLUMNS:
        remedy = "Leave some out with --ignore; 'runout quality' ranks them."
        why = " ".join(finding.message for finding in cases.findings[len(units.findings) :])
        raise InputError(
            f"A network is learned from 2 to {MOST_COLUMNS} columns that vary, and there are "
            f"{len(columns)}. {remedy if len(columns) > 2 else why}".strip()
        )
    return cases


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
            f"kinds. It has {len(known)}, of {known.n_unique()}."
        )
    if known.n_unique() > min(MOST_FAULTS, len(known) / 2):
        raise InputError(
            f"--target '{target.name}' has {known.n_unique():,} different values, and should name "
            f"at most {MOST_FAULTS} faults that recur. For a measured outcome, drop --target and "
            f"give --evidence {target.name}=high."
        )
    return target
