"""Reads the runs, and sorts their columns into factors, outcomes, context and consequences."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from runout.data.codes import group_codes, rank_codes
from runout.data.errors import InputError, listed
from runout.data.examples import sample_rows
from runout.data.findings import Assumption, Finding
from runout.data.fleet import time_as_numbers
from runout.data.formatting import counted
from runout.data.roles import Roles
from runout.data.units import Units
from runout.doe import Design, DesignFactor, TriedRegion
from runout.questions.optimize._context import (
    MOST_CONTEXT_LABELS,
    choose_context,
    sets_apart,
    tells_more,
)
from runout.questions.optimize._goals import OutcomeGoal, goal_texts
from runout.questions.optimize.model import settings_of
from runout.questions.optimize.spec import OptimizeSpec
from runout.read.names import match_names
from runout.schema.error_codes import codes_in_units, units_without_codes
from runout.schema.hints import EQUIPMENT, is_categorical
from runout.schema.outliers import target_outliers
from runout.schema.relations import Relations
from runout.schema.screening import SelectedInputs, screen
from runout.schema.target import as_labels, clean_labels
from runout.schema.units import read_units
from runout.schema.units.model_inputs import ModelInputs
from runout.validation.dependence import Dependence, find_dependence
from runout.validation.resemblance import outcome_columns

_FEWEST_RUNS, _MOST_ROWS = 5, 20_000
_SMALL = 40  # runs
_MOST_DESIGN_LEVELS, _MOST_CHOICES = 5, 12
_FEWEST_GROUPS = 20
_TODAY, _FEWEST_TODAY = 0.25, 50


@dataclass(frozen=True)
class ProcessData:
    """The arrays have a row per run that is learned from."""

    goals: tuple[OutcomeGoal, ...]
    factors: tuple[DesignFactor, ...]  # with the ranges that were tried
    context: tuple[DesignFactor, ...]
    x: np.ndarray  # the factors' settings, then the context
    y: np.ndarray  # runs x goals
    keys: pl.DataFrame
    facts: pl.DataFrame  # the factors' columns
    pending: np.ndarray  # the settings of runs whose outcome is not known yet
    region: TriedRegion
    is_design: bool
    mediators: tuple[str, ...]  # taken as consequences; as context, they would change the advice
    dependence: Dependence
    inputs: ModelInputs
    findings: tuple[Finding, ...]

    @property
    def settings(self) -> np.ndarray:
        return self.x[:, : len(self.factors)]

    @property
    def today(self) -> np.ndarray:
        """The rows that stand for today's settings: the latest, or without a time all."""
        rows, time = np.arange(len(self.y)), self.dependence.time
        if time is None or self.is_design:
            return rows
        latest = max(int(_TODAY * len(rows)), _FEWEST_TODAY)
        return np.sort(np.argsort(np.nan_to_num(time, nan=-np.inf), kind="stable")[-latest:])


def read_process(spec: OptimizeSpec) -> ProcessData:
    """Refuses what cannot be learned from."""
    roles = Roles(spec.id, spec.target[0], spec.time, group=spec.group, ignore=spec.ignore)
    units, schema = read_units(spec.table, (), roles, spec.read_options)
    names, others, trusted = (
        _columns(option, wanted, units.facts)
        for option, wanted in (
            ("factors", spec.factors),
            ("target", spec.target[1:]),
            ("trust", spec.trust),
        )
    )
    codes = codes_in_units(units, trusted)
    units, findings = units_without_codes(units, codes), list[Finding]()
    assert units.target is not None
    columns = [units.target, *(clean_labels(units.facts[name])[0] for name in others)]
    texts = goal_texts([column.name for column in columns], spec.goal)
    goals = tuple(map(OutcomeGoal.of, columns, texts))
    y = np.column_stack([*map(OutcomeGoal.outcomes, goals, columns)])

    facts = units.facts.with_columns(
        (pl.selectors.temporal() & pl.selectors.by_name(names)).cast(pl.String)
    )
    is_set = facts.select(pl.all_horizontal(pl.col(names).is_not_null()))[:, 0].to_numpy()
    facts = facts.with_columns(as_labels(facts[n]) for n in names if _is_numbered(facts[n], spec))
    pending = np.flatnonzero(is_set & np.isnan(y).any(axis=1))
    rows = _usable_rows(goals, y, is_set, findings)
    amounts = [facts[n].cast(pl.Float64) for n in names if facts[n].dtype.is_numeric()]
    for column in (*map(pl.Series, (goal.name for goal in goals), y.T), *amounts):
        rows = rows if column.name in trusted else _without_absurd(column, rows, findings)
    rows = _sampled(rows, findings)
    units = replace(units, facts=facts.drop(others))
    factors = tuple(DesignFactor.of(facts[name][rows]) for name in names)
    settings = settings_of(factors, facts)
    is_design = _is_design(factors, settings[rows])

    spare = replace(units, facts=units.facts.drop(names))
    classes = 2 * (goals[0].kind == "class")
    kinds = [c.name for c in spare.facts if not classes and sets_apart(c[rows], y[rows, 0])]
    screening = screen(spare, y[:, 0], classes, rows, [*trusted, *kinds], ())
    # A measurement that tells the outcome is one more result, and no reason to doubt the answer.
    numbers = {c.name for c in spare.facts if c.dtype.is_numeric() and not is_categorical(c)}
    for each in screening.findings:
        is_result = each.kind == "leak" and numbers.issuperset(each.columns)
        findings.append(
            Assumption("consequence", each.message, each.columns) if is_result else each
        )
    candidates = [spare.facts[name][rows] for name in screening.selected.facts]
    terms = Design.of(factors).matrix(settings[rows])
    held = choose_context(
        candidates, terms, y[rows], trusted, is_design or len(rows) <= _SMALL, findings
    )
    taken = {name for each in findings if each.kind == "consequence" for name in each.columns}
    moved = [column for column in candidates if column.name in taken]
    context = tuple(DesignFactor.of(column, MOST_CONTEXT_LABELS + 1) for column in held)
    x = np.column_stack([settings[rows], *map(DesignFactor.settings, context, held)])

    inputs = [facts[factor.name] for factor in (*factors, *context)]
    # A file that is sorted by class shows that only in all its classes.
    first = rank_codes(columns[0][rows]) - 1.0 if classes else y[rows, 0]
    outcome = outcome_columns(first, int(first.max()) + 1 if classes else 0)
    dependence = _dependence(units, inputs, rows, outcome, is_design)
    unused = set(schema.facts) - set(names)
    own_codes = {name: each for name, each in codes.items() if name in names}
    selected = SelectedInputs(tuple(names), (), ())
    waiting, schema = settings[pending], schema.without(unused)
    if len(spec.table) == 1:  # settings that are only thought of have no id yet
        schema = replace(schema, needs_id=False)
    return ProcessData(
        goals,
        factors,
        context,
        x,
        y[rows],
        keys=units.keys[rows] if units.keys.width else pl.DataFrame({"row": rows + 1}),
        facts=facts[names][rows],
        pending=waiting[~np.isnan(waiting).any(axis=1)],
        region=TriedRegion.learn(factors, settings[rows], is_design),
        is_design=is_design,
        mediators=tuple(c.name for c in moved if tells_more(c, y[rows], terms)),
        dependence=dependence,
        inputs=ModelInputs(schema.to_dict(), selected, own_codes),
        findings=(*findings, *dependence.findings, *units.findings),
    )


def _columns(option: str, wanted: Sequence[str], facts: pl.DataFrame) -> list[str]:
    found = match_names(wanted, facts.columns)
    if missing := [name for name in wanted if name not in found]:
        raise InputError(
            f"--{option} names {listed(missing)}, but the columns without another role are "
            f"{listed(facts.columns, 20)}.",
            option=option,
            column=missing[0],
        )
    return [found[name] for name in wanted]


def _is_numbered(column: pl.Series, spec: OptimizeSpec) -> bool:
    """Whether numbers name choices: --bounds lists them, or they count machines from 0 or 1."""
    values, limits = column.drop_nulls().unique().sort(), spec.limits
    if not column.dtype.is_numeric() or not 0 < len(values) <= _MOST_CHOICES:
        return False
    if given := match_names([column.name], limits).get(column.name):
        return isinstance(limits[given], list)
    is_counted = values[0] in (0, 1) and (values.diff() == 1).all()
    return bool(is_counted and EQUIPMENT.search(column.name))


def _usable_rows(
    goals: Sequence[OutcomeGoal], y: np.ndarray, is_set: np.ndarray, findings: list[Finding]
) -> np.ndarray:
    rows = np.flatnonzero(is_set & ~np.isnan(y).any(axis=1))
    if len(rows) < _FEWEST_RUNS:
        raise InputError(
            f"Too few runs: {len(rows)} have every factor and outcome, and at least {_FEWEST_RUNS} "
            "are needed. For a first design, leave out the table and give --bounds and --suggest."
        )
    if blank := len(y) - len(rows):
        message = f"Left out {counted(blank, 'row')} in which a factor or an outcome is blank."
        findings.append(Finding("unlabelled", message))
    for goal, own in zip(goals, y.T, strict=True):
        if not np.ptp(own[rows]):
            raise InputError(f"The target '{goal.name}' never changes: there is nothing to learn.")
    return rows


def _without_absurd(column: pl.Series, rows: np.ndarray, findings: list[Finding]) -> np.ndarray:
    """Among a few runs, the one that stands out may be the one that was looked for."""
    own = column.to_numpy()
    if len(rows) <= _SMALL or not (absurd := target_outliers(own, rows, rows, None)).any():
        return rows
    message = (
        f"Left out {counted(int(absurd.sum()), 'row')} in which '{column.name}' is absurdly "
        f"far from all other values: {listed(own[absurd], 5)}."
    )
    findings.append(Finding("absurd_target", message, (column.name,)))
    return rows[~absurd[rows]]


def _sampled(rows: np.ndarray, findings: list[Finding]) -> np.ndarray:
    if len(rows) > _MOST_ROWS:
        message = f"Learned from {_MOST_ROWS:,} of the {len(rows):,} rows, drawn at random."
        findings.append(Finding("sampled", message))
    return sample_rows(rows, _MOST_ROWS)


def _is_design(factors: Sequence[DesignFactor], settings: np.ndarray) -> bool:
    """Whether the factors have a few levels, in few runs or else in a balanced plan."""
    if max(len(np.unique(column)) for column in settings.T) > _MOST_DESIGN_LEVELS:
        return False
    repeats = np.unique(settings, axis=0, return_counts=True)[1]
    is_even = np.mean(repeats == np.median(repeats)) >= 0.8
    together = np.abs(np.atleast_2d(np.corrcoef(settings.T)) - np.eye(len(factors))).max()
    return bool(len(settings) <= _SMALL or (is_even and together < 0.1))


def _dependence(
    units: Units, inputs: Sequence[pl.Series], rows: np.ndarray, y: np.ndarray, is_design: bool
) -> Dependence:
    """What ties the ``rows`` together, with an entry for each of them."""
    groups = np.arange(len(units)) if units.group is None else group_codes(units.group)
    time = None if units.time is None or len(rows) <= _SMALL else time_as_numbers(units.time)
    found = given = Dependence(groups, units.roles.group, time, units.roles.time)
    if not is_design and len(rows) > _SMALL:
        found = find_dependence(given, Relations.of(units, inputs), rows, y)
        # The rows of a few set points look like lots, but their differences are what is learned.
        is_named = found.group_name in (*units.facts.columns, *units.keys.columns, given.group_name)
        if not is_named and len(np.unique(found.groups[rows])) < _FEWEST_GROUPS:
            found = replace(found, groups=given.groups, group_name=given.group_name, findings=())
    arrays = {name: own[rows] for name, own in vars(found).items() if isinstance(own, np.ndarray)}
    return replace(found, **arrays)
