"""Which entries of a failure log and a maintenance log end the life of one component."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Assumption, Finding
from runout.data.fleet import FleetLog
from runout.data.formatting import counted
from runout.data.roles import ReadOptions
from runout.data.tags import saved
from runout.read import Source, find_column, id_text, match_names, read_table
from runout.read.cells.labels import label_key
from runout.schema.fleet.log_columns import is_remark, require_trained_columns
from runout.schema.meaning import tokens
from runout.schema.work_orders.columns import known_labels, names_a_component
from runout.schema.work_types import WorkTypes, find_work_types, is_inspection

WHOLE_MACHINE = "none"
_MAY_BE_ID = re.compile(r"(?i)(system|part).?(id|no|name)?")
_CAUSE = re.compile(r"(?i)fail|fault|cause|mode(?!l)")


@saved("life.log_rule")
@dataclass(frozen=True)
class LifeLogRule:
    work_types: WorkTypes | None = None  # of the failure log
    component: str | None = None  # whose lives these are; without one, the machine's
    failed_in: str | None = None  # the column of components in the failure log
    renewed_in: str | None = None  # and in the maintenance log

    def is_own(self, labels: pl.Series) -> pl.Series:
        """Null where no component is named."""
        return label_key(known_labels(labels)) == label_key(pl.Series([self.component]))[0]

    def endings(self, log: FleetLog, is_failure_log: bool) -> tuple[np.ndarray, np.ndarray]:
        """Per entry, whether it is a failure, and whether it is a replacement."""
        table, own, types = log.columns, np.ones(len(log), bool), self.work_types
        if not is_failure_log:
            if name := match_names(filter(None, [self.renewed_in]), table.columns):
                # A replacement that names no component renews them all.
                own = self.is_own(table[name[str(self.renewed_in)]]).fill_null(True).to_numpy()
            return np.zeros_like(own), own
        needed = [name for name in (self.failed_in, types and types.column) if name]
        table = table.rename({v: k for k, v in match_names(needed, table.columns).items()})
        require_trained_columns(log.name, table, needed)
        if self.failed_in:
            own = self.is_own(table[self.failed_in]).fill_null(False).to_numpy()
        if not types:
            return own, np.zeros_like(own)
        planned = types.preventive(table).to_numpy()
        return own & ~planned, own & planned & ~is_inspection(table[types.column]).to_numpy()


@dataclass(frozen=True)
class LogSurvey:
    """What the logs hold, before a component is chosen."""

    rule: LifeLogRule
    failures: dict[str, int]  # by component, the commonest first
    findings: list[Finding]

    def rule_for(self, option: str | None) -> LifeLogRule:
        """Of the component in ``--component COL=NAME``, or of the only one."""
        rule, name = self.rule, (option or "").partition("=")[2].strip()
        if not rule.failed_in:
            return rule
        names = [own for own in self.failures if not name or own.casefold() == name.casefold()]
        if len(names) != 1:
            raise InputError(
                f"'{rule.failed_in}' names the failures of {listed(self.failures)}. Choose with "
                f"--component {rule.failed_in}=NAME, or take all as one with --component none."
            )
        return LifeLogRule(rule.work_types, names[0], rule.failed_in, rule.renewed_in)


def survey_logs(
    failures: Sequence[Source],
    maintenance: Sequence[Source],
    options: ReadOptions,
    ids: Sequence[str],
    *,
    component: str | None,
    corrective: str | None,
) -> LogSurvey:
    """Find the columns of work types and of components."""
    if not failures:
        return LogSurvey(LifeLogRule(), {}, [])
    (name, failed), (_, renewed) = (_stacked(each, options) for each in (failures, maintenance))
    findings: list[Finding] = []
    failed = failed.drop(match_names(ids, failed.columns).values())
    if not ids and failed.width == 2:  # beside the time, a "system" or a "part" is the machine
        failed = failed.select(name for name in failed.columns if not _MAY_BE_ID.fullmatch(name))
    if types := find_work_types(failed, corrective, name, findings):
        failed = failed.filter(~types.preventive(failed)).drop(types.column)
        message = "A preventive order, unless it is an inspection, is taken for a replacement."
        findings.append(Assumption("preventive_renews", message, (types.column,)))
    given = (component or "").partition("=")[0].strip()
    if given.casefold() == WHOLE_MACHINE:
        return LogSurvey(LifeLogRule(types), {}, findings)
    codes = [c.name for c in failed if c.dtype == pl.String and not is_remark(c)]
    column = _component_column(failed[codes], renewed)
    if given:
        column = find_column(given, failed.columns, where=name, option="--component")
    if not column or (labels := known_labels(failed[column])).count() == 0:
        if causes := [n for n in codes if _CAUSE.search(n) and failed[n].n_unique() > 1]:
            message = (
                f"Each failure is taken to renew the whole machine. If '{causes[0]}' names parts "
                f"that are replaced one by one, give --component {causes[0]}."
            )
            findings.append(Assumption("whole_machine", message, (causes[0],)))
        return LogSurvey(LifeLogRule(types), {}, findings)
    if not given and labels.drop_nulls().n_unique() > 1:
        message = (
            f"{name}: took '{column}' for components with a life each. If any failure renews the "
            "whole machine, give --component none."
        )
        findings.append(Assumption("components", message, (column,)))
    if blank := labels.null_count():
        message = f"{name}: left out {counted(blank, 'row')} with no '{column}'."
        findings.append(Finding("missing_values", message))
    tally = labels.drop_nulls().alias("name").value_counts()
    counts = dict(tally.sort("count", "name", descending=[True, False]).rows())
    return LogSurvey(LifeLogRule(types, None, column, _sharing(labels, renewed)), counts, findings)


def _stacked(sources: Sequence[Source], options: ReadOptions) -> tuple[str, pl.DataFrame]:
    tables = [read_table(source, options) for source in sources]
    frames = [table.frame.cast({pl.Categorical: pl.String}) for table in tables]
    whole = pl.concat(frames, how="diagonal_relaxed") if frames else pl.DataFrame()
    return " + ".join(table.name for table in tables), whole


def _component_column(failed: pl.DataFrame, renewed: pl.DataFrame) -> str | None:
    """By its name, or as a column of causes that are named like parts, or are what is replaced."""
    for column in failed:
        if names_a_component(column.name):
            return column.name
    for column in (column for column in failed if _CAUSE.search(column.name)):
        labels = column.drop_nulls().unique()
        numbered = all(names_a_component(" ".join(tokens(label)[:1])) for label in labels)
        if len(labels) > 1 and (numbered or _sharing(labels, renewed)):
            return column.name
    return None


def _sharing(labels: pl.Series, renewed: pl.DataFrame) -> str | None:
    """The maintenance log's column of components: named so, or with most of the same labels."""
    keys = label_key(labels.drop_nulls().unique()).implode()

    def fit(column: pl.Series) -> tuple[bool, int]:
        is_text = column.dtype == pl.String
        shared = int(label_key(id_text(column)).is_in(keys).sum()) if is_text else 0
        return column.name == labels.name or names_a_component(column.name), shared

    fits = {column.name: fit(column) for column in renewed if column.dtype != pl.Datetime}
    best = max(fits, key=lambda name: fits[name][::-1], default=None)
    return best if best and any(fits[best]) else None
