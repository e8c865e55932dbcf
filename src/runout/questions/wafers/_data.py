"""Wafers or dies with their outcomes, checked and ready to learn from."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.data.maps import Wafers
from runout.decide import PolicyConstraints, TargetSpec
from runout.features.dies import DieInputs
from runout.questions.wafers._predictor import MapExamples
from runout.questions.wafers.spec import WafersSpec
from runout.read import find_column
from runout.schema.patterns import Patterns, check_is_per_die, interpret_patterns
from runout.schema.sample_size import check_enough_maps
from runout.schema.screening import screen_die_columns
from runout.schema.target import Target
from runout.spatial.survey import WaferSurvey
from runout.validation.verdict import SampleSize


@dataclass(frozen=True)
class WaferData:
    """An example is a wafer or, if there are ``die_inputs``, a die."""

    survey: WaferSurvey
    examples: MapExamples
    wafer: np.ndarray  # of each example
    usable: np.ndarray  # False for empty maps, and for dies that failed at sort
    die_inputs: DieInputs | None
    target: TargetSpec
    patterns: Patterns
    y: np.ndarray  # NaN where not known yet
    labelled: np.ndarray  # the rows that are learned from or judged
    members: tuple[str, ...]
    seed: int
    findings: tuple[Finding, ...]

    @property
    def wafers(self) -> Wafers:
        return self.survey.wafers

    @property
    def noun(self) -> str:
        return "die" if self.die_inputs else "wafer"

    @property
    def names_patterns(self) -> bool:
        """Whether maps of dies are sorted into classes."""
        return self.examples.maps is not None and self.target.classes > 0

    @property
    def sample_size(self) -> SampleSize:
        y, target = self.y[self.usable & ~np.isnan(self.y)], self.target
        bad = target.is_bad(y) if target.has_bad_units else None
        return SampleSize.of_units(len(y), self.noun, bad)


def labelled_data(spec: WafersSpec, survey: WaferSurvey) -> WaferData:
    """The examples are wafers, or dies if the outcome differs within a wafer."""
    wafers, measures = survey.wafers, survey.measures
    examples = MapExamples.of(wafers, measures)
    name, dies = str(wafers.roles.target), wafers.dies
    column = wafers.column(name)
    findings: list[Finding] = []
    is_per_die = column is None
    if dies and not wafers.roles.bin and not is_per_die:
        raise InputError(
            f"'{name}' has one value per wafer, and the dies have no bin to predict it from. "
            "Name one with --bin, or a measurement with --value."
        )
    if column is None:
        assert dies
        column = dies.columns[name]
        check_is_per_die(wafers, column)
    failures = None
    if examples.maps is not None and not is_per_die:
        failures = pl.DataFrame({each: measures[each] for each in ("failed share", "clustering z")})
    target, patterns, column = interpret_patterns(
        column, spec.positive, spec.target_kind, failures, findings
    )
    y = target.encode(column)
    wafer, usable, die_inputs = np.arange(len(wafers)), measures.is_known, None
    if dies and is_per_die:
        wafer, usable = dies.wafer, dies.passed
        if sorted_out := int(np.sum(~usable & ~np.isnan(y))):
            message = (
                f"Not learned from or judged: {counted(sorted_out, 'die')} that failed at sort."
            )
            findings.append(Finding("failed_at_sort", message, (name,)))
    labelled = np.flatnonzero(usable & ~np.isnan(y))
    target_spec = _target_spec(spec, target, findings)
    noun = "die" if is_per_die else "wafer"
    findings += check_enough_maps(target, y[labelled], patterns, noun)
    if pending := int(np.sum(usable & np.isnan(y))):
        message = f"'{name}' is blank for {counted(pending, noun)}: scored, but never learned from."
        findings.append(Finding("unlabelled", message, (name,)))
    if dies and is_per_die:
        columns = dies.columns.drop(target_spec.name, *wafers.roles.ignore, strict=False)
        bad = target_spec.is_bad(y) if target_spec.has_bad_units else None
        names = columns.columns
        trust = [
            find_column(n, names, where="The dies' table", option="--trust") for n in spec.trust
        ]
        die_inputs = DieInputs(*screen_die_columns(columns, bad, labelled, trust, findings))
        examples = MapExamples(die_inputs.features(wafers, measures))
    members = _members(spec, examples, is_per_die)
    return WaferData(
        survey,
        examples,
        wafer,
        usable,
        die_inputs,
        target_spec,
        patterns,
        y,
        labelled,
        members,
        spec.seed,
        tuple(findings),
    )


def _target_spec(spec: WafersSpec, target: Target, findings: list[Finding]) -> TargetSpec:
    if target.classes and not target.is_undecided:
        return TargetSpec(target, costs=spec.costs, demands=spec.demands)
    if spec.costs or spec.demands != PolicyConstraints():
        message = f"The options for a decision are not used: '{target.name}' has no bad class."
        findings.append(Finding("unused_option", message, (target.name,)))
    return TargetSpec(target)


def _members(spec: WafersSpec, examples: MapExamples, is_per_die: bool) -> tuple[str, ...]:
    asked = tuple(dict.fromkeys(name.casefold() for name in spec.models))
    if ("cnn" in asked and examples.maps is None) or ("svm" in asked and is_per_die):
        raise InputError(
            "--models cnn needs maps of bins, and svm needs one outcome per wafer. "
            "Choose from the others."
        )
    if is_per_die:
        return asked or ("boosting", "lasso")
    return asked or (("svm", "boosting", "lasso") if examples.maps is None else ("boosting",))
