"""The units with a known outcome, joined with their factors from every file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl
import polars.selectors as cs

from runout.data.errors import listed
from runout.data.examples import sample_rows
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.read import Table, id_text
from runout.schema.hints import is_categorical, lot_column
from runout.schema.join import OWN, look_up, match_rows
from runout.schema.leaks import LIKE_A_CAUSE, class_leak, number_leak, records_failure
from runout.schema.related.attach import RelatedTables
from runout.schema.related.keys import is_used_up
from runout.schema.related.properties import LotMeans
from runout.schema.related.screening import steps_after_leak
from runout.schema.table_roles import id_keys, is_constant_per_id
from runout.schema.target import Target, as_labels, clean_labels, interpret_target
from runout.survey.drilldown import DrillDown, Factor, drill_down, units_of
from runout.survey.factors import pseudo_lots, time_of_day, to_factor
from runout.survey.links import shared_id
from runout.survey.lot_test import FEWEST_LOTS
from runout.survey.lots import DescribedLots, telling_factors, worst_level, worst_lots
from runout.survey.remarks import Grade, Remark
from runout.survey.table import Codes, Floats, SurveyTable, factorise

_MOST_UNITS = 300_000
_MOST_CODES = 30_000_000  # units times factors
_MOST_VISITS = 300
_MOST_SCREENED = 20_000


@dataclass(frozen=True)
class UnitOutcomes:
    """A target over units in time order, or over rows where it changes within an id."""

    target: Target
    noun: str  # "unit" or "row"
    values: Floats  # the number, or 1 for bad and 0 for good
    labels: pl.Series
    time: pl.Series | None
    factors: tuple[Factor, ...]
    modes: tuple[Factor, ...]  # columns that record the failure itself
    lot: Factor | None
    findings: tuple[Finding, ...]
    leaks: dict[str, Remark]  # on each column that gives the outcome away
    described: tuple[DescribedLots, ...] = ()  # by lookups

    @property
    def binary(self) -> bool:
        return self.target.kind != "numeric"

    @property
    def bad(self) -> int | None:
        return int(self.values.sum()) if self.target.bad else None

    @property
    def bad_runs(self) -> int:
        """How many unbroken runs the bad rows come in."""
        return int((np.diff(self.values, prepend=0) > 0).sum())


def gather_outcomes(
    main: SurveyTable,
    others: Sequence[SurveyTable],
    name: str,
    *,
    group: str | None = None,
    positive: Sequence[str] = (),
    kind: Literal["classes", "number"] | None = None,
    related: RelatedTables | None = None,
    trust: Sequence[str] = (),
) -> UnitOutcomes:
    """Read the target ``name`` of the main table, and join the other tables' columns to it.

    ``others`` are those that are not ``related`` as a lookup, a history or a blend.
    """
    frame, logs = main.frame, list(others)
    per_unit = not main.has_histories or is_constant_per_id(frame, name, main.id)
    if main.has_histories and per_unit:
        frame = _per_id(main, keep=(name, group, main.time))
        logs.append(main)
    noun = "unit" if per_unit else "row"
    column, findings = clean_labels(frame[name])
    frame = frame.with_columns(column)
    target = interpret_target(column, positive, kind)
    findings += target.assumptions(column, positive, kind)
    if blank := frame[name].null_count():
        message = f"'{name}' is blank for {counted(blank, noun)}, counted as neither good nor bad."
        findings.append(Finding("unknown_target", message, (name,)))
    frame = frame.drop_nulls(name)
    time, related = main.time, related or RelatedTables([], [], is_training=True)
    for table in others:
        # A unit without a time of its own takes that of its first reading.
        borrowed = table.time if not time and table.id == main.id and main.id else None
        keys = table.frame.columns if related.links and not table.has_histories else ()
        frame = _joined(frame, table, keep=(group, borrowed, *keys))
        time = time or borrowed
    joined = related.attach(Table(main.name, frame))
    frame = joined.frame
    findings += joined.findings
    if time and per_unit:
        frame = frame.sort(time, nulls_last=True, maintain_order=True)

    values = target.encode(frame[name])
    if target.kind != "numeric":
        values = np.isin(values, target.bad_codes).astype(np.float64)
    inputs = related.inputs(frame)
    described = tuple(
        DescribedLots(each.key, frame.select(n for n in each.columns if n != group))
        for each in inputs.lots
    )
    spent = [n for each in described for n in each.properties.columns]
    spent += [own for own in frame.columns if own.startswith(OWN)]
    facts = frame.drop(name, time or "", *spent, strict=False)
    candidates = facts if per_unit else facts.drop(main.id, strict=False)
    lot = group if group in facts.columns else lot_column(candidates)
    incoming = {each.key.name: each.key for each in described if is_used_up(each.key)}
    if incoming and not group and (lot is None or lot in incoming):
        lot = max(incoming, key=lambda key: LotMeans.of(values, incoming[key]).between)
    frame = frame.with_columns(incoming.values())
    if lot and not group:
        message = f"'{lot}' was taken as the lot. Name another with --group."
        findings.append(Finding("inferred_role", message, (lot,)))
    lots = (lot,) if lot else () if per_unit else main.id

    factors = [to_factor(c) for c in facts if (c.name,) != lots and is_categorical(c)]
    if time:
        factors += time_of_day(frame[time], frame.columns)
    for table in logs if per_unit else ():
        factors += _visits(frame, table, findings)
    modes = [f for f in factors if target.bad and records_failure(f.name, f.codes, values)]
    modes = [mode for mode in modes if mode.name not in trust]
    if later := steps_after_leak(inputs, [mode.name for mode in modes]):
        message = f"Known only after the outcome, and so not suspected: {listed(later, 4)}."
        findings.append(Finding("leak", message, tuple(later)))
    if names := tuple(dict.fromkeys(mode.name for mode in modes)):
        message = (
            f"Only bad {noun}s are marked in {listed(names)}. Such a column records the failure "
            "rather than its cause: it is no suspect, and must stay out of a model."
        )
        findings.append(Finding("leak", message, names))
    leaks = dict.fromkeys((*names, *later), Remark("leak", "gives the outcome away", "poor"))
    doubted = facts.drop(*leaks, *main.id, *lots, *trust, strict=False)
    if not target.is_undecided:
        leaks |= _other_leaks(doubted, values, target.kind != "numeric", findings)
    return UnitOutcomes(
        target=target,
        noun=noun,
        values=values,
        labels=as_labels(frame[name]),
        time=frame[time] if time else None,
        factors=tuple(one for one in factors if one.name not in (*names, *later)),
        modes=tuple(modes),
        lot=to_factor(id_keys(frame, lots).alias(", ".join(lots))) if lots else None,
        findings=tuple(findings),
        leaks=leaks,
        described=described,
    )


def _other_leaks(
    columns: pl.DataFrame, values: Floats, binary: bool, findings: list[Finding]
) -> dict[str, Remark]:
    """Remarks on the columns that a model's own tests would leave out as leaks."""
    rows, leaks = sample_rows(np.arange(len(values)), _MOST_SCREENED), {}
    y = values[rows]
    for column in columns[rows].select(cs.numeric() | cs.string()):
        if column.n_unique() < 2:
            continue
        how = class_leak(column, [y == 1, y == 0], columns.width) if binary else None
        if how := how if binary else number_leak(column, y):
            grade: Grade = "fair" if how in LIKE_A_CAUSE else "poor"
            leaks[column.name] = Remark("leak", f"may give the outcome away: {how}", grade)
            message = (
                f"'{column.name}' may give the outcome away: {how}. Keep it out of a model, unless "
                "it is known before the outcome."
            )
            findings.append(Finding("possible_leak", message, (column.name,)))
    return leaks


def _per_id(
    table: SurveyTable, keep: Sequence[str | None], on: tuple[str, ...] | None = None
) -> pl.DataFrame:
    """A row per id: the first value of the columns to keep, and of labels that never change."""
    on = on or table.id
    columns = [
        column.name
        for column in table.frame.drop(on)
        if column.name in keep
        or (
            (column.dtype == pl.String or is_categorical(column))
            and is_constant_per_id(table.frame, column.name, on)
        )
    ]
    firsts = (pl.nth(table.frame.get_column_index(name)).drop_nulls().first() for name in columns)
    return table.frame.group_by(on, maintain_order=True).agg(firsts)


def _joined(frame: pl.DataFrame, table: SurveyTable, keep: Sequence[str | None]) -> pl.DataFrame:
    if not (on := shared_id(table, frame)):
        return frame
    facts = Table(table.name, _per_id(table, keep, on))
    found = look_up(frame.select(on), facts, on, "rows", [], is_training=False)
    return frame.with_columns(column for column in found if column.name not in frame.columns)


def _visits(frame: pl.DataFrame, table: SurveyTable, findings: list[Finding]) -> list[Factor]:
    """From a history with many rows per id: a factor per tool, set for the units that used it."""
    if not (on := shared_id(table, frame)):
        return []
    columns = [c for c in table.frame if c.name not in (*frame.columns, table.time)]
    columns = [column for column in columns if is_categorical(column)]
    keys = pl.DataFrame(map(id_text, frame.select(on))).unique(maintain_order=True)
    unit = match_rows(frame.select(on), keys).fill_null(len(keys)).to_numpy()
    visitor = match_rows(table.frame.select(on), keys).fill_null(len(keys) + 1).to_numpy()
    factors: list[Factor] = []
    for column in map(to_factor, columns):
        if len(factors) + len(column.levels) > min(_MOST_VISITS, _MOST_CODES / len(frame)):
            message = f"'{column.name}' in '{table.name}' has too many values to search."
            findings.append(Finding("not_searched", message, (column.name,)))
            continue
        for code, level in enumerate(column.levels):
            passed = np.isin(unit, visitor[column.codes == code])
            if passed.any() and not passed.all():
                factors.append(Factor(column.name, (level,), passed.astype(np.int64) - 1))
    return factors


def find_causes(outcomes: UnitOutcomes, seed: int) -> tuple[DrillDown, list[Finding]]:
    """Drill down, on a sample of whole lots where the data is very large."""
    lots, findings = _lots(outcomes)
    count, noun = len(lots), outcomes.noun
    most = min(_MOST_UNITS, _MOST_CODES // max(len(outcomes.factors), 1))
    rows = np.arange(count)
    if count > most:
        rng = np.random.default_rng(seed)
        draws = rng.random(lots.max() + 1)[lots] if lots.max() > 1000 else rng.random(count)
        rows = np.flatnonzero(draws < most / count)
        message = f"The drill-down ran on a random {len(rows):,} of {counted(count, noun)}."
        findings.append(Finding("sampled", message))
    telling = telling_factors(outcomes.values, outcomes.described)
    explained = {each.key.name for each, _, _ in telling if is_used_up(each.key)}
    factors = [replace(f, codes=f.codes[rows]) for f in outcomes.factors if f.name not in explained]
    found = drill_down(outcomes.values[rows], factors, lots[rows], binary=outcomes.binary)
    if found.tried and found.paired < len(factors):
        message = (
            f"Pairs were tried among the {found.paired} most suspect of {len(factors)} factors."
        )
        findings.append(Finding("not_searched", message))
    found = _with_lots(found, outcomes, telling)
    return found, findings if factors else []


def _with_lots(
    found: DrillDown, outcomes: UnitOutcomes, telling: Sequence[tuple[DescribedLots, Factor, float]]
) -> DrillDown:
    """Add the properties of lots and, where none explains their differences, the worst lots."""
    y, binary, lot = outcomes.values, outcomes.binary, outcomes.lot
    causes, left = list(found.causes), np.ones(len(y), bool)
    for cause in causes:
        left &= ~units_of(cause, outcomes.factors)
    for lots, factor, p_value in telling:
        if level := worst_level(y, lots.key, factor, p_value, left, binary=binary):
            causes.append(level)
            left &= ~units_of(level, [factor])
    tried = sum(each.properties.width for each in outcomes.described)
    incoming = {each.key.name for each in outcomes.described if is_used_up(each.key)}
    if lot and lot.name in incoming - {lots.key.name for lots, _, _ in telling}:
        causes += worst_lots(y, lot, left, binary=binary)
        tried += len(lot.levels)
    factors = (*(factor for _, factor, _ in telling), *filter(None, [lot]))
    return replace(found, causes=tuple(causes), tried=found.tried + tried, lot_factors=factors)


def _lots(outcomes: UnitOutcomes) -> tuple[Codes, list[Finding]]:
    alone = np.arange(len(outcomes.values))
    if lot := outcomes.lot:
        lots = factorise(pl.Series(np.where(lot.codes < 0, -1 - alone, lot.codes)))
        if lots.max() + 1 >= FEWEST_LOTS:
            return lots, []
        message = (
            f"With under {FEWEST_LOTS} values of '{lot.name}', no cause can be told from luck."
        )
        return lots, [Finding("few_lots", message, (lot.name,))]
    if (blocks := pseudo_lots(outcomes.values, outcomes.factors)) is None:
        return alone, []
    message = (
        f"No lot is known, yet {outcomes.noun}s come in runs. The drill-down treats "
        f"{blocks.max() + 1:,} such runs as lots. Name the real lot with --group."
    )
    return blocks, [Finding("stand_in_lots", message)]
