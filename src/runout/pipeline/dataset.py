"""Units with an outcome, screened and ready to learn from: the data of a supervised question."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from runout.data.codes import group_codes
from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.fleet import time_as_numbers
from runout.data.formatting import counted, number, verb
from runout.data.units import Units
from runout.decide import TargetSpec
from runout.schema.duplicates import connected_groups, duplicate_codes
from runout.schema.error_codes import Codes, blanked_inputs, codes_in_units, units_without_codes
from runout.schema.input_schema import InputSchema
from runout.schema.outliers import target_outliers
from runout.schema.related.screening import keep_lots_whole, screen_related
from runout.schema.relations import Relations
from runout.schema.sample_size import check_enough_units
from runout.schema.screening import Screening, screen
from runout.schema.units.model_inputs import ModelInputs
from runout.validation.dependence import Dependence, find_dependence
from runout.validation.plan import plan_validation, strata_of
from runout.validation.resemblance import outcome_columns
from runout.validation.splits import GivenSplit
from runout.validation.splitter import Splitter
from runout.validation.verdict import SampleSize


@dataclass(frozen=True)
class LabelledUnits:
    """The target of each unit, and which units may be learned from."""

    y: np.ndarray  # NaN where not known yet
    labelled: np.ndarray  # the rows that are learned from or judged
    given: GivenSplit | None
    outliers: np.ndarray  # a mask of absurd targets, which are judged but never learned from

    @property
    def learning(self) -> np.ndarray:
        """The rows that the saved model may learn from."""
        return self.given.learning if self.given else self.labelled

    @property
    def sound(self) -> np.ndarray:
        """Those of them whose target is no outlier."""
        return self.learning[~self.outliers[self.learning]]

    def only(self, allowed: np.ndarray) -> "LabelledUnits":
        given = self.given and self.given.only(allowed)
        return replace(self, labelled=self.labelled[allowed[self.labelled]], given=given)


@dataclass(frozen=True)
class Dataset(LabelledUnits):
    units: Units  # only the selected inputs
    inputs: ModelInputs
    target: TargetSpec
    screening: Screening
    duplicates: np.ndarray  # equal for units that repeat each other
    dependence: Dependence
    findings: tuple[Finding, ...]
    coded: dict[str, np.ndarray]  # by input, a mask of the units where it held an error code

    @property
    def sample_size(self) -> SampleSize:
        rows, target, lots = self.labelled, self.target, self.units.group
        keys = {each.key.name: each.key for each in self.units.related.lots}
        lots = keys.get(self.dependence.group_name or "", lots)
        bad = target.is_bad(self.y[rows]) if target.has_bad_units else None
        size = SampleSize.of_units(len(rows), "unit", bad)
        if lots is None or size.count < size.fewest:
            return size
        return SampleSize(len(np.unique(group_codes(lots)[rows])), "lot")

    def plan(
        self,
        seed: int,
        rows: np.ndarray | None = None,
        dependence: Dependence | None = None,
        folds: int | None = None,
    ) -> Splitter:
        """The split that the roles ask for; with ``rows``, folds of those whatever was given."""
        splitter = plan_validation(
            self.labelled if rows is None else rows,
            strata_of(self.y, self.target.classes, len(self.labelled)),
            dependence or self.dependence,
            seed,
            folds=folds,
            given=self.given if rows is None else None,
        )
        return splitter.mapped(lambda own: own[~self.outliers[own]], lambda own: own)


class DatasetBuilder:
    """Blanks error codes, encodes the outcome and screens the inputs, in that order.

    Subclass it to change ``screen``, or to keep ``other_columns`` readable at scoring.
    """

    other_columns: Collection[str] = ()
    texts: tuple[str, ...] = ()  # free text, which says nothing of which units are alike

    def __init__(
        self, units: Units, schema: InputSchema, target: TargetSpec, trust: Collection[str] = ()
    ) -> None:
        self.error_codes: Codes = codes_in_units(units, trust)
        self.units = units_without_codes(units, self.error_codes)
        self.coded = blanked_inputs(units, self.units)
        self.schema, self.target, self.trust = schema, target, trust
        self.time = None if units.time is None else time_as_numbers(units.time)
        self.lots = [] if units.group is None else [group_codes(units.group)]
        self.findings: list[Finding] = []

    def screen(self, outcomes: LabelledUnits) -> Screening:
        """Choose the inputs."""
        classes, whole = self.target.classes, [None] * len(self.units.traces)
        return screen(self.units, outcomes.y, classes, outcomes.sound, self.trust, whole)

    def build(self) -> Dataset:
        outcomes, units = self._outcomes(), self.units
        y, classes = outcomes.y[outcomes.sound], self.target.classes
        each = [1.0 * (y == code) for code in range(classes == 2, classes)] or [y]
        screening, lots = screen_related(
            self.screen(outcomes), units, each, outcomes.sound, self.trust
        )
        selected = screening.selected
        if not selected.names and not units.embeddings:
            reasons = " ".join(finding.message for finding in screening.findings)
            name = self.target.name
            raise InputError(f"No input is left to predict '{name}' from. {reasons}".strip())
        unused = set(units.input_names) - {*selected.names, *self.other_columns}
        units = selected.narrow(units)
        if not screening.trainable.all():
            outcomes = outcomes.only(screening.trainable)
            self._check_enough(outcomes.y[outcomes.learning], " with every input")
        plain = self._without_texts(units)
        plain = plain if plain.input_names or plain.embeddings else units
        same = duplicate_codes(plain)
        duplicates = connected_groups(len(units), same)
        groups = connected_groups(len(units), [*same, *self.lots])
        given = Dependence(groups, units.roles.group, self.time, units.roles.time)
        dependence = self._dependence(given, lots, plain, outcomes)
        noticed = (*dependence.findings, *self._noticed(outcomes, duplicates))
        return Dataset(
            **vars(outcomes),
            units=units,
            inputs=ModelInputs(self.schema.without(unused).to_dict(), selected, self.error_codes),
            target=self.target,
            screening=screening,
            coded=self.coded,
            duplicates=duplicates,
            dependence=dependence,
            findings=(*screening.findings, *self.findings, *noticed, *units.findings),
        )

    def _without_texts(self, units: Units) -> Units:
        return (
            replace(units, facts=units.facts.drop(self.texts, strict=False))
            if self.texts
            else units
        )

    def _dependence(
        self, given: Dependence, lots: Sequence[pl.Series], selected: Units, outcomes: LabelledUnits
    ) -> Dependence:
        """What the roles say and the data shows. The user's own split stays as it is."""
        rows, relations = (
            outcomes.labelled,
            Relations.of_selected(self._without_texts(self.units), selected),
        )
        outcome = outcome_columns(outcomes.y[rows], self.target.classes)
        groups, name, mixed = keep_lots_whole(given.groups, given.group_name, lots, rows)
        known = replace(given, groups=groups, group_name=name, findings=(*given.findings, *mixed))
        found = find_dependence(known, relations, rows, outcome)
        if (split := outcomes.given) is None:
            return found
        shared = int(np.isin(found.groups[split.test], found.groups[split.learning]).sum())
        if not shared or found.group_name == given.group_name:
            return given
        message = (
            f"The training units hold the '{found.group_name}' of {counted(shared, 'test unit')}, "
            "which flatters any model. Without --split, validation keeps them together."
        )
        return replace(given, findings=(Finding("shared_lots", message, (split.name,)),))

    def _outcomes(self) -> LabelledUnits:
        units, time = self.units, self.time
        assert units.target is not None
        y = self.target.target.encode(units.target)
        labelled = np.flatnonzero(~np.isnan(y))
        given = None if units.split is None else GivenSplit.of(units.split, labelled, self.findings)
        outcomes = LabelledUnits(y, labelled, given, np.zeros(len(y), bool))
        where = " in the training part" if given else ""
        self.findings += self._check_enough(y[outcomes.learning], where)
        if self.target.classes:
            return outcomes
        made = labelled if time is None else labelled[np.argsort(time[labelled], kind="stable")]
        lots = self.lots[0] if self.lots else None
        return replace(outcomes, outliers=target_outliers(y, outcomes.learning, made, lots))

    def _check_enough(self, y: np.ndarray, where: str) -> list[Finding]:
        bad = self.target.is_bad(y) if self.target.has_bad_units else None
        return check_enough_units(self.target.target, y, bad, where)

    def _noticed(self, outcomes: LabelledUnits, duplicates: np.ndarray) -> list[Finding]:
        findings, name, y = [], self.target.name, outcomes.y
        if len(absurd := y[outcomes.outliers]):
            message = (
                f"'{name}' is absurdly far from all other values for "
                f"{counted(len(absurd), 'unit')} ({listed(map(number, absurd), 5)}). They stay out "
                "of training, and the metrics are given without and with them."
            )
            findings.append(Finding("absurd_target", message, (name,)))
        if repeats := int(np.sum(duplicates != np.arange(len(y)))):
            message = f"Duplicate units: {repeats:,} with the id or all inputs of another. "
            if given := outcomes.given:
                crossing = np.isin(duplicates[given.test], duplicates[given.learning]).sum()
                message += (
                    f"{counted(crossing, 'test unit')} {verb(crossing, 'repeat')} a training unit, "
                    "which flatters any model."
                )
            else:
                message += "Repeats stay on one side of every split."
            findings.append(Finding("duplicate_units", message))
        if pending := int(np.isnan(y).sum()):
            message = (
                f"'{name}' is not known yet for {counted(pending, 'unit')}: scored, but never "
                "learned from."
            )
            findings.append(Finding("unlabelled", message, (name,)))
        if self.time is not None and (undated := int(np.sum(np.isnan(self.time) & ~np.isnan(y)))):
            units = counted(undated, "unit")
            message = f"{units} without a time cannot be validated forward in time."
            findings.append(Finding("missing_time", message))
        return findings
