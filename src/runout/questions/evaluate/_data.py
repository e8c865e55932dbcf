"""Reads a file of predictions, and tells what kind of predictions they are."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from runout.data.codes import group_codes
from runout.data.errors import InputError, listed
from runout.data.findings import Assumption, Finding
from runout.data.formatting import counted
from runout.decide import ACTIONS, PolicyConstraints, Predictions, TargetSpec
from runout.pipeline.expected import ExpectedMetrics
from runout.pipeline.status import CHECK_DATA
from runout.questions.evaluate.spec import EvaluateSpec
from runout.read import find_column
from runout.schema.error_codes import codes_in_units, units_without_codes
from runout.schema.meaning import Meaning, class_meanings, flag_value, meaning_of, stated_meaning
from runout.schema.relations import Relations
from runout.schema.target import NAME_THE_BAD, Target, as_labels, interpret_target
from runout.schema.units import read_units
from runout.validation.dependence import Dependence, find_dependence
from runout.validation.metrics import ranking, values_of
from runout.validation.resemblance import outcome_columns

INTERVAL = ("lower", "upper")  # the columns of a scored file
_FEWEST_ROWS = 4


@dataclass(frozen=True)
class EvaluateData:
    """The rows that have both an outcome and a prediction."""

    spec: EvaluateSpec  # with the options of --model where none were given
    target: TargetSpec
    y: np.ndarray
    predictions: Predictions  # with no decision yet
    is_class: bool  # the prediction is a class, so there is no threshold to choose
    machines: np.ndarray | None
    groups: np.ndarray
    order: np.ndarray | None  # without a time: places in an order whose neighbours are alike
    time: pl.Series | None
    findings: list[Finding]
    actions: np.ndarray | None  # those that a saved model took, as codes
    unanswered: int  # rows left out that have an outcome but no usable prediction
    promise: ExpectedMetrics | None = None

    @property
    def has_histories(self) -> bool:
        """Whether an id has several rows."""
        return self.machines is not None and self.machines.max() != len(self.y)


def read_predictions(
    spec: EvaluateSpec, known: Target | None = None, cap: float | None = None
) -> EvaluateData:
    """A model that made the scores may know the target, and the cap on its predictions."""
    units, _ = read_units(spec.file, (), spec.roles, spec.read_options)
    if not units.facts.width:
        raise InputError(
            f"The input has no column left for --score {listed(spec.score)}: all have other roles.",
            option="score",
        )
    where = "The input, besides the columns with other roles,"
    names = [find_column(n, units.facts.columns, where=where, option="--score") for n in spec.score]
    unused = set(units.facts.columns) - set(names)
    assert units.target is not None
    every = [units.target.name, *units.facts.columns]
    trusted = [find_column(n, every, where="The input", option="--trust") for n in spec.trust]
    codes = codes_in_units(units, {*unused, *trusted})
    if len(names) > 1 or units.target.drop_nulls().n_unique() <= 2:  # a risk may well be zero
        for name in {*names} & {*codes}:
            if (units.facts[name].is_between(0, 1) | units.facts[name].is_in(codes[name])).all():
                codes[name] = [code for code in codes[name] if code]
    units = units_without_codes(units, codes)
    assert units.target is not None
    given = [units.target, *units.facts.select(names)]
    if units.time is not None:
        given.append(units.time)
    is_known = [column.is_not_null().to_numpy() for column in given]
    is_whole = np.all(is_known, axis=0)
    findings, is_judged = list(units.findings), np.ones(len(units), bool)
    if spec.model and units.facts.schema.get("action") == pl.String:
        is_judged = units.facts["action"].ne_missing(CHECK_DATA).to_numpy()
    if unjudged := int((~is_judged).sum()):
        message = (
            f"Left out {counted(unjudged, 'row')} that the model could not judge ({CHECK_DATA})."
        )
        findings.append(Finding("check_data", message))
    rows = np.flatnonzero(is_whole & is_judged)
    if len(rows) < _FEWEST_ROWS:
        raise InputError(f"Only {counted(len(rows), 'row')} had both an outcome and a prediction.")
    if left_out := len(units) - unjudged - len(rows):
        columns = tuple(column.name for column in given)
        message = f"Left out {counted(left_out, 'row')} with a blank among {listed(columns)}."
        findings.append(Finding("incomplete_rows", message, columns))

    truth, scores = units.target.gather(rows), [units.facts[name].gather(rows) for name in names]
    kind = spec.target_kind or _implied_kind(truth, scores)
    target = _checked(known, truth) if known else interpret_target(truth, spec.positive, kind)
    y = np.minimum(target.encode(truth), cap or np.inf)
    is_guessed = not spec.positive and known is None
    if known is None:
        findings += target.assumptions(truth, spec.positive, kind)
    called = _predicted_classes(target, scores, findings)
    predictions = called or _predicted_numbers(target, y, scores, findings, is_guessed)
    if spec.model and not target.classes and set(INTERVAL) <= set(units.facts.columns):
        lower, upper = (units.facts[name].gather(rows).to_numpy() for name in INTERVAL)
        most = cap or np.fmax(y.max(), np.fmax.reduce(upper))  # a blank upper end is open
        predictions = replace(predictions, lower=np.fmin(lower, most), upper=np.fmin(upper, most))
    if predictions.risk is None and (spec.costs or spec.demands != PolicyConstraints()):
        if target.classes:
            raise InputError(f"No class of '{target.name}' is known to be bad. {NAME_THE_BAD}")
        raise InputError(
            f"'{target.name}' is a number, so there is no decision to cost. Leave out those "
            "options."
        )
    machines, groups = None, np.arange(len(rows))
    if units.roles.id:
        machines = groups = group_codes(units.keys.select(units.roles.id).to_struct().gather(rows))
    if units.group is not None:
        groups = group_codes(units.group.gather(rows))
    order = None
    if units.time is None and len(np.unique(groups)) == len(rows):
        relations, outcome = Relations.of(units, given[1:]), outcome_columns(y, len(target.classes))
        found = find_dependence(Dependence(np.arange(len(units))), relations, rows, outcome)
        groups, order = found.groups[rows], None if found.places is None else found.places[rows]
    return EvaluateData(
        spec=spec,
        target=TargetSpec(target, costs=spec.costs, demands=spec.demands),
        y=y,
        predictions=predictions,
        is_class=called is not None,
        machines=machines,
        groups=groups,
        order=order,
        time=None if units.time is None else units.time.gather(rows),
        findings=findings,
        actions=_actions(units.facts[rows]) if spec.model and spec.costs else None,
        unanswered=int(
            (is_judged & is_known[0] & ~np.all(is_known[1 : len(names) + 1], axis=0)).sum()
        ),
    )


def _actions(scores: pl.DataFrame) -> np.ndarray | None:
    """The actions of a scored file, if it has those of units. One threshold cannot restate them."""
    if scores.schema.get("action") != pl.String:
        return None
    codes = scores["action"].replace_strict(ACTIONS, range(len(ACTIONS)), default=None)
    return None if codes.has_nulls() else codes.to_numpy()


def _checked(target: Target, truth: pl.Series) -> Target:
    """A model's target, if these outcomes are of its kind and can be judged."""
    if not target.classes:
        return interpret_target(truth, kind="number")
    labels = as_labels(truth)
    if len(unknown := labels.filter(np.isnan(target.encode(truth))).unique().sort()):
        raise InputError(
            f"'{truth.name}' holds {listed(unknown, 4)}, but the model's classes are "
            f"{listed(target.classes)}. Spell them alike, or name the bad one with --positive."
        )
    if labels.n_unique() == 1:
        raise InputError(
            f"Every outcome so far is '{labels[0]}', so the model cannot be judged yet. "
            "Evaluate again once another has come."
        )
    return target


def _implied_kind(truth: pl.Series, scores: list[pl.Series]) -> Literal["classes", "number"] | None:
    """Whole numbers are classes if the predictions are, and amounts if those have fractions."""
    if len(scores) > 1:
        return "classes"
    if truth.n_unique() > 2 and truth.dtype.is_numeric() and scores[0].dtype.is_numeric():
        return "number" if (scores[0] != scores[0].round()).any() else None
    return None


def _predicted_classes(
    target: Target, scores: list[pl.Series], findings: list[Finding]
) -> Predictions | None:
    """The predictions, if they are a column of the target's classes."""
    if len(scores) > 1 or not target.classes:
        return None
    (score,) = scores
    known = {label.casefold(): code for code, label in enumerate(target.classes)}
    labels = as_labels(score).str.to_lowercase()
    unknown = labels.filter(~labels.is_in(list(known))).unique().sort()
    if unknown.is_empty():
        codes = labels.replace_strict(known).to_numpy()
        own, theirs = (class_meanings(n, list(target.classes)) for n in (score.name, target.name))
        if len(own) == 2 and own != theirs and own == theirs[::-1]:
            codes = 1 - codes
            message = f"'{score.name}' says the opposite of '{target.name}', and is turned round."
            findings.append(Assumption("score_direction", message, (score.name,)))
        risk = None if target.is_undecided else np.isin(codes, target.bad_codes) * 1.0
        return Predictions(codes[:, None], codes, risk=risk)
    if len(target.classes) > 2 or score.dtype == pl.String:
        raise InputError(
            f"--score '{score.name}' holds {listed(unknown, 4)}, and the classes of "
            f"'{target.name}' are {listed(target.classes)}. Give those, or a probability column "
            "for each.",
            option="score",
        )
    return None


def _predicted_numbers(
    target: Target, y: np.ndarray, scores: list[pl.Series], findings: list[Finding], may_flip: bool
) -> Predictions:
    """A probability per class, the target's own values, or a score for the bad class."""
    if len(scores) > 1:
        each = _class_probabilities(target, scores)
        total = None if target.is_undecided else each[:, target.bad_codes].sum(axis=1)
        return Predictions(each, each.argmax(axis=1), each, risk=total)
    (score,) = scores
    if not target.classes:
        return Predictions(_numbers(score)[:, None], _numbers(score))
    risk = _numbers(score)
    is_probability = bool(risk.min() >= 0 and risk.max() <= 1)
    if values_of(ranking(y > 0, risk), len(y))["auc"] < 0.5:
        if may_flip and _is_for_good_class(score.name, target):
            risk = 1 - risk if is_probability else -risk
            remark = f"is taken as the score of '{target.classes[0]}', and turned round."
        else:
            remark = f"is lower for '{target.bad[0]}' than for the rest. Is --positive right?"
        findings.append(Assumption("score_direction", f"'{score.name}' {remark}", (score.name,)))
    both = np.column_stack([1 - risk, risk]) if is_probability else None
    return Predictions(risk[:, None], risk, both, risk=risk)


def _is_for_good_class(score: str, target: Target) -> bool:
    """By its name, such as ``p_pass``. Otherwise a score is by custom for class 1."""
    named = meaning_of(score)
    if named == Meaning.BAD and stated_meaning(target.name) == Meaning.GOOD:
        return False
    return named == Meaning.GOOD or flag_value(target.bad[0]) is False


def _numbers(score: pl.Series) -> np.ndarray:
    if not score.dtype.is_numeric():
        raise InputError(
            f"--score '{score.name}' holds text such as '{score[0]}', not numbers.", option="score"
        )
    return score.to_numpy()


def _class_probabilities(target: Target, scores: list[pl.Series]) -> np.ndarray:
    """Rows x classes. A column belongs to the longest class name that its own name ends in."""
    by_class = {}
    for score in scores:
        name = score.name.casefold().rstrip(")]")
        ends = [label for label in target.classes if name.endswith(label.casefold())]
        by_class[max(ends, key=len, default=None)] = _numbers(score)
    if len(scores) != len(target.classes) or by_class.keys() != set(target.classes):
        raise InputError(
            f"--score needs one column per class of '{target.name}', each with a name that ends in "
            f"its class: {listed(target.classes)}.",
            option="score",
        )
    each = np.column_stack([by_class[label] for label in target.classes])
    if each.min() < 0 or np.abs(each.sum(axis=1) - 1).max() > 0.05:
        raise InputError(
            "The --score columns must be probabilities that add up to one in every row.",
            option="score",
        )
    return each / each.sum(axis=1, keepdims=True)
