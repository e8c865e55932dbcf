"""Wafers or dies with their outcomes, checked and ready to learn from."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.examples import sample_rows
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.data.maps import Wafers
from runout.decide import PolicyConstraints, TargetSpec
from runout.questions.wafers._patterns import Patterns, clean_label, mixed_patterns, plain_patterns
from runout.questions.wafers._subjects import DieInputs, MapExamples
from runout.questions.wafers.spec import WafersSpec
from runout.schema.hints import is_id_like
from runout.schema.leaks import class_leak
from runout.schema.target import Target, as_labels, interpret_target

_FEWEST, _FEWEST_OF_A_CLASS = 20, 5
_MOST_LABELS = 32  # of a column that describes dies, such as the test site
_MOST_TO_SCREEN = 20_000
_RANDOM_Z = 2.0


@dataclass(frozen=True)
class WaferData:
    wafers: Wafers
    subjects: MapExamples
    wafer: np.ndarray  # of each subject
    die_inputs: DieInputs | None  # set where the subjects are dies
    aim: TargetSpec
    patterns: Patterns
    y: np.ndarray  # NaN where not known yet
    labelled: np.ndarray  # the rows that are learned from or judged
    members: tuple[str, ...]
    seed: int
    findings: tuple[Finding, ...]

    @property
    def noun(self) -> str:
        return "die" if self.die_inputs else "wafer"

    @property
    def names_patterns(self) -> bool:
        """Whether maps of dies are sorted into classes."""
        return self.subjects.maps is not None and self.aim.classes > 0


def labelled_data(spec: WafersSpec, wafers: Wafers, subjects: MapExamples) -> WaferData:
    """An outcome that differs within a wafer makes dies the subjects."""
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
        _check_is_per_die(wafers, column)
    target, patterns, column = _meaning(spec, column, None if is_per_die else subjects, findings)
    y = target.encode(column)
    usable = subjects.measures.is_known
    wafer, die_inputs = np.arange(len(wafers)), None
    if dies and is_per_die:
        wafer, usable = dies.wafer, dies.passed
        if sorted_out := int(np.sum(~usable & ~np.isnan(y))):
            message = (
                f"{counted(sorted_out, 'die')} that failed at sort are not learned from or judged."
            )
            findings.append(Finding("failed_at_sort", message, (name,)))
    labelled = np.flatnonzero(usable & ~np.isnan(y))
    aim = _aim(spec, target, findings)
    noun = "die" if is_per_die else "wafer"
    findings += _check_enough(aim, patterns, y[labelled], noun)
    if pending := int(np.sum(usable & np.isnan(y))):
        message = f"'{name}' is blank for {counted(pending, noun)}: scored, but never learned from."
        findings.append(Finding("unlabelled", message, (name,)))
    if is_per_die:
        die_inputs = _die_inputs(wafers, aim, y, labelled, findings)
        subjects = die_inputs.subjects(wafers, subjects.measures)
    members = _members(spec, subjects, is_per_die)
    return WaferData(
        wafers,
        subjects,
        wafer,
        die_inputs,
        aim,
        patterns,
        y,
        labelled,
        members,
        spec.seed,
        tuple(findings),
    )


def _check_is_per_die(wafers: Wafers, column: pl.Series) -> None:
    """A slip in a wafer's label must not turn the question into one about dies."""
    assert wafers.dies
    known = pl.DataFrame({"wafer": wafers.dies.wafer, "value": column}).drop_nulls()
    each = known.group_by("wafer").agg(pl.col("value").unique().sort(), pl.len()).sort("wafer")
    varying = each.filter(pl.col("value").list.len() > 1)
    steady = each.filter(pl.col("value").list.len() == 1, pl.col("len") >= _FEWEST)
    unusual = steady["value"].value_counts(sort=True)["count"][1:].sum()
    if unusual > varying.height > 0:
        wafer, values, _ = varying.row(0)
        raise InputError(
            f"Most wafers have one '{column.name}' for all their dies, but "
            f"'{wafers.names[wafer]}' has {listed(values, 3)}. Give each wafer one label; join "
            "several patterns with +."
        )


def _meaning(
    spec: WafersSpec, column: pl.Series, subjects: MapExamples | None, findings: list[Finding]
) -> tuple[Target, Patterns, pl.Series]:
    has_maps = subjects is not None and subjects.maps is not None
    if has_maps and (mixed := mixed_patterns(column)):
        target, patterns, column = mixed
        if spec.positive:
            wanted = interpret_target(pl.Series(column.name, patterns.names), spec.positive).bad[0]
            holds = patterns.membership[:, patterns.names.index(wanted)]
            target = replace(target, bad=tuple(np.array(target.classes)[holds > 0].tolist()))
        return target, patterns, column
    target = interpret_target(column, spec.positive, spec.target_kind)
    if not target.classes:
        return *plain_patterns(target, None), column
    good = [label for label in target.classes if label not in target.bad]
    named = clean_label(good if spec.positive else list(target.classes))
    clean: str | None = named or good[0]
    if not named and target.kind == "multiclass":
        clean = _plainest(as_labels(column), subjects) if subjects and has_maps else clean
        clean = None if spec.positive and clean not in good else clean
    own, patterns = plain_patterns(target, clean)
    if spec.positive:
        own = replace(own, bad=target.bad)
    elif clean is None:
        own = replace(own, bad=own.classes)
        message = f"No label of '{own.name}' stands for no pattern, so no action is recommended."
        findings.append(Finding("no_clean_class", message, (own.name,)))
    elif not named:
        findings.append(own.finding)
    return own, patterns, column


def _plainest(labels: pl.Series, subjects: MapExamples) -> str | None:
    """The label with the fewest failures, if those look random."""
    figures = {name: subjects.measures[name] for name in ("clustering z", "failed share")}
    frame = pl.DataFrame({"label": labels} | figures).drop_nans().drop_nulls()
    typical = frame.group_by("label").median().sort("failed share", "label")
    is_plainest = typical.height > 0 and typical["clustering z"][0] < _RANDOM_Z
    return typical["label"][0] if is_plainest else None


def _aim(spec: WafersSpec, target: Target, findings: list[Finding]) -> TargetSpec:
    if len(target.bad) < len(target.classes):
        return TargetSpec(target, costs=spec.costs, demands=spec.demands)
    if spec.costs or spec.demands != PolicyConstraints():
        message = f"The options for a decision are not used: '{target.name}' has no good class."
        findings.append(Finding("unused_option", message, (target.name,)))
    return TargetSpec(target)


def _check_enough(aim: TargetSpec, patterns: Patterns, y: np.ndarray, noun: str) -> list[Finding]:
    name = aim.name
    if len(y) < _FEWEST:
        raise InputError(
            f"Too few {noun}s: {len(y)} have a map and a known '{name}', and at least {_FEWEST} "
            "are needed to learn and validate. Without --target, the maps are surveyed."
        )
    if not aim.classes:
        return []
    bad = int(aim.is_bad(y).sum())
    if aim.classes == 2 and min(bad, len(y) - bad) < _FEWEST_OF_A_CLASS:
        raise InputError(
            f"'{name}' has {bad:,} bad and {len(y) - bad:,} good {noun}s, and at least "
            f"{_FEWEST_OF_A_CLASS} of each are needed to learn and validate. Add more history."
        )
    rare = np.array(patterns.names)[patterns.targets(y).sum(axis=0) < _FEWEST_OF_A_CLASS]
    message = f"Too few {noun}s to learn these classes well: {listed(rare)}."
    return [Finding("rare_class", message, (name,))] if len(rare) else []


def _die_inputs(
    wafers: Wafers, aim: TargetSpec, y: np.ndarray, labelled: np.ndarray, findings: list[Finding]
) -> DieInputs:
    """The columns of the dies, but for ids and those that give the outcome away."""
    assert wafers.dies
    columns = wafers.dies.columns.drop(aim.name, *wafers.roles.ignore, strict=False)
    is_bad = aim.is_bad(y[labelled])
    rows = np.union1d(*(sample_rows(labelled[side], _MOST_TO_SCREEN) for side in (is_bad, ~is_bad)))
    tests, labels = [], []
    for column in columns:
        is_text, cause = column.dtype == pl.String, None
        if column.dtype.is_temporal() or is_id_like(column):
            cause = "it names or dates the dies"
        elif is_text and column.n_unique() > _MOST_LABELS:
            cause = f"it has more than {_MOST_LABELS} different labels"
        elif aim.classes:
            cause = class_leak(column[rows], [aim.is_bad(y[rows])], columns.width)
        if cause:
            message = f"'{column.name}' is left out: {cause}."
            findings.append(Finding("left_out", message, (column.name,)))
        elif is_text:
            labels += [(column.name, label) for label in column.drop_nulls().unique().sort()]
        else:
            tests.append(column.name)
    return DieInputs(tuple(tests), tuple(labels))


def _members(spec: WafersSpec, subjects: MapExamples, is_per_die: bool) -> tuple[str, ...]:
    asked = tuple(dict.fromkeys(name.casefold() for name in spec.models))
    if ("cnn" in asked and subjects.maps is None) or ("svm" in asked and is_per_die):
        raise InputError(
            "--models cnn needs maps of bins, and svm needs one outcome per wafer. "
            "Choose from the others."
        )
    if is_per_die:
        return asked or ("boosting", "lasso")
    return asked or (("svm", "boosting", "lasso") if subjects.maps is None else ("boosting",))
