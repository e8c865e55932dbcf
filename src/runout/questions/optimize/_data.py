"""Reads the runs, and sorts their columns into factors, outcomes, context and consequences."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy.special import fdtrc

from runout.data.codes import group_codes, rank_codes
from runout.data.errors import InputError, listed
from runout.data.examples import sample_rows
from runout.data.findings import Assumption, Finding
from runout.data.fleet import time_as_numbers
from runout.data.formatting import counted
from runout.data.roles import Roles
from runout.data.units import Units
from runout.doe import Design, DesignFactor, TriedRegion
from runout.questions.optimize._goals import OutcomeGoal, goal_texts
from runout.questions.optimize.model import settings_of
from runout.questions.optimize.spec import OptimizeSpec
from runout.read.names import match_names
from runout.schema.error_codes import codes_in_units, units_without_codes
from runout.schema.hints import is_categorical
from runout.schema.outliers import target_outliers
from runout.schema.relations import Relations
from runout.schema.screening import SelectedInputs, screen
from runout.schema.target import as_labels, clean_labels
from runout.schema.units import read_units
from runout.schema.units.model_inputs import ModelInputs
from runout.validation.dependence import Dependence, find_dependence
from runout.validation.resemblance import outcome_columns, residuals

_FEWEST_RUNS, _MOST_ROWS = 5, 20_000
_SMALL = 40  # runs
_MOST_DESIGN_LEVELS = 5
_MOST_CONTEXT, _MOST_CONTEXT_LABELS = 10, 30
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
    pending = np.flatnonzero(is_set & np.isnan(y).any(axis=1))
    rows = _usable_rows(goals, y, is_set, findings)
    units = replace(units, facts=facts.drop(others))
    factors = tuple(DesignFactor.of(facts[name][rows]) for name in names)
    settings = settings_of(factors, facts)
    is_design = _is_design(factors, settings[rows])

    spare = replace(units, facts=units.facts.drop(names))
    classes = 2 * (goals[0].kind == "class")
    kinds = [c.name for c in spare.facts if not classes and _sets_apart(c[rows], y[rows, 0])]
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
    held = _context(candidates, terms, y[rows], trusted, is_design or len(rows) <= _SMALL, findings)
    context = tuple(DesignFactor.of(column, _MOST_CONTEXT_LABELS + 1) for column in held)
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
        dependence=dependence,
        inputs=ModelInputs(schema.to_dict(), selected, own_codes),
        findings=(*findings, *dependence.findings, *units.findings),
    )


def _columns(option: str, wanted: Sequence[str], facts: pl.DataFrame) -> list[str]:
    found = match_names(wanted, facts.columns)
    if missing := [name for name in wanted if name not in found]:
        raise InputError(
            f"--{option} names {listed(missing)}, but the columns without another role are "
            f"{listed(facts.columns, 20)}."
        )
    return [found[name] for name in wanted]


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
        # Among a few runs, the one that stands out may be the one that was looked for.
        if len(rows) > _SMALL and (absurd := target_outliers(own, rows, rows, None)).any():
            message = (
                f"Left out {counted(int(absurd.sum()), 'row')} in which '{goal.name}' is absurdly "
                f"far from all other values: {listed(own[absurd], 5)}."
            )
            findings.append(Finding("absurd_target", message, (goal.name,)))
            rows = rows[~absurd[rows]]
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


def _sets_apart(column: pl.Series, y: np.ndarray) -> bool:
    """Whether each label has a hump of outcomes to itself, as products do.

    Screening would take it for grades that were cut from the outcome, but those lie closer.
    """
    if not is_categorical(column):
        return False
    codes = rank_codes(column)
    humps = sorted((y[codes == code].mean(), y[codes == code].std()) for code in np.unique(codes))
    means, deviations = np.array(humps).T
    return bool((np.diff(means) > 2 * (deviations[1:] + deviations[:-1])).all())


def _context(
    candidates: Sequence[pl.Series],
    terms: np.ndarray,
    y: np.ndarray,
    trusted: Collection[str],
    is_small: bool,
    findings: list[Finding],
) -> list[pl.Series]:
    """The columns to adjust for, without blanks. ``terms`` are those of the factors.

    Labels, such as the product, are taken as given. A measurement that follows the factors within
    those labels is a consequence: adjusting for it would hide their effect.
    """

    def note(kind: type[Finding], key: str, columns: Sequence[pl.Series], text: str) -> None:
        if names := tuple(column.name for column in columns):
            findings.append(kind(key, text.format(listed(names, 5)), names))

    labels = [_as_context(c) for c in candidates if c.dtype == pl.String or is_categorical(c)]
    labels = [column for column in labels if column.n_unique() > 1]
    named = {column.name for column in labels}
    numbers = [_as_context(c) for c in candidates if c.name not in named and c.dtype.is_numeric()]
    numbers = [column for column in numbers if column.n_unique() > 1]
    doubted = [column for column in numbers if column.name not in trusted]
    strongest = _strongest(labels, y, terms)[:_MOST_CONTEXT]
    given = np.hstack([terms[:, :1], *map(_coded, strongest)])
    if is_small:
        left_out = doubted
        text = "Not adjusted for, since so few runs cannot show what they are: {}. See --trust."
        note(Finding, "left_out", left_out, text)
    else:
        left_out = [column for column in doubted if _follows(_coded(column), terms, given)]
        text = (
            "Taken as a result of the factors, and not adjusted for: {}. If it is the other way "
            "round, and the factors were set according to it, name it with --trust."
        )
        note(Assumption, "consequence", left_out, text)
    gone = {column.name for column in left_out}
    ranked = _strongest([*labels, *(c for c in numbers if c.name not in gone)], y, terms)
    held = [c for c in ranked if is_small or c.name in trusted or _matters(c, y, terms)]
    held = sorted(held, key=lambda column: column.name not in trusted)[:_MOST_CONTEXT]
    gone = {column.name for column in held}
    text = "Not adjusted for, since they matter little or less than others: {}."
    note(Finding, "left_out", [column for column in ranked if column.name not in gone], text)
    tied = [c for c in held if c.name not in trusted and _goes_with(_coded(c), terms, terms[:, :1])]
    text = (
        "The settings went together with {}, which is adjusted for. If it is a result of the "
        "factors, add --ignore. For settings that depend on it, add --by."
    )
    note(Assumption, "confounder", tied, text)
    return held


def _as_context(column: pl.Series) -> pl.Series:
    """Blanks take the median, or share a label with the rarest labels."""
    if column.dtype.is_numeric() and not is_categorical(column):
        return column.fill_null(column.median())
    labels = as_labels(column)
    counts = labels.drop_nulls().alias("label").value_counts().sort("count", "label")
    is_common = labels.is_in(counts["label"].tail(_MOST_CONTEXT_LABELS).to_list())
    return labels.set(~is_common.fill_null(False), "(other)")


def _coded(column: pl.Series) -> np.ndarray:
    factor = DesignFactor.of(column, _MOST_CONTEXT_LABELS + 1)
    return factor.coded(factor.settings(column))[:, factor.effects]


def _strongest(columns: Sequence[pl.Series], y: np.ndarray, terms: np.ndarray) -> list[pl.Series]:
    """In the order of how much they explain: of an outcome, or of what the factors leave of it."""
    both = np.hstack([y - y.mean(axis=0), residuals(y, terms)])
    both /= np.maximum(both.std(axis=0), 1e-300)
    return sorted(columns, key=lambda c: residuals(both, _coded(c)).var(axis=0).min())


def _goes_with(values: np.ndarray, terms: np.ndarray, given: np.ndarray) -> bool:
    """Whether the terms explain a clear and material part of what ``given`` does not."""
    both = np.hstack([given, terms])
    before, after = ((residuals(values, each) ** 2).sum() + 1e-12 for each in (given, both))
    used, free = terms.shape[1] - 1, max(len(values) - both.shape[1] + 1, 1)
    ratio = max(before - after, 0) / used / (after / free)
    return bool(fdtrc(used, free, ratio) < 0.001 and after / free < 0.97 * before / (free + used))


def _matters(column: pl.Series, y: np.ndarray, terms: np.ndarray) -> bool:
    """Whether it goes with the factors or an outcome. Anything else is part of the noise."""
    own = _coded(column)
    curve = (
        np.c_[terms[:, :1], own, own**2] if column.dtype.is_numeric() else np.c_[terms[:, :1], own]
    )
    return _goes_with(own, terms, terms[:, :1]) or any(
        _goes_with(each[:, None], curve, terms) for each in y.T
    )


def _follows(values: np.ndarray, terms: np.ndarray, given: np.ndarray) -> bool:
    """Whether a measurement goes with the factors, and moves at once when they do.

    One that drifts by itself, as the weather does, hardly moves when a setting is changed.
    """
    if not _goes_with(values, terms, given):
        return False
    own = residuals(values, given)[:, 0]
    explained = own - residuals(values, np.hstack([given, terms]))[:, 0]
    lag = len(own) // 400 + 1
    change, expected = (each[lag:] - each[:-lag] for each in (own, explained))
    return bool(change @ expected > 0.5 * expected @ expected)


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
