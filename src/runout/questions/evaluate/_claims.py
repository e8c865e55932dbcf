"""Reads a file of predictions, and settles what kind of claim they make."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from runout.data.codes import group_codes
from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.decide import ACTIONS, PolicyConstraints, Predictions, TargetSpec
from runout.questions.evaluate.spec import EvaluateSpec
from runout.read import find_column
from runout.schema.target import Target, as_labels, interpret_target
from runout.schema.units import read_units
from runout.validation.metrics import ranking, values_of

INTERVAL = ("lower", "upper")  # the columns of a scored file
_FEWEST_ROWS = 4
_LOW_LABELS = ("0", "-1", "false", "no")


@dataclass(frozen=True)
class Claims:
    """The rows that have both an outcome and a prediction."""

    aim: TargetSpec
    y: np.ndarray
    outlook: Predictions  # with no decision yet
    is_probability: bool
    is_call: bool  # the prediction is a class, so there is no threshold to choose
    keys: pl.DataFrame
    machines: np.ndarray | None
    groups: np.ndarray
    time: pl.Series | None
    findings: list[Finding]
    actions: np.ndarray | None = None  # those that a saved model took, as codes


def read_claims(
    spec: EvaluateSpec, known: Target | None = None, cap: float | None = None
) -> Claims:
    """A model that made the scores may know the target, and the cap on its predictions."""
    units, _ = read_units(spec.file, (), spec.roles, spec.read_options)
    assert units.target is not None
    if not units.facts.width:
        raise InputError(
            f"The input has no column left for --score {listed(spec.score)}: all have other roles."
        )
    where = "The input, besides the columns with other roles,"
    names = [find_column(n, units.facts.columns, where=where, option="--score") for n in spec.score]
    given = [
        units.target,
        *units.facts.select(names),
        *([] if units.time is None else [units.time]),
    ]
    is_whole = np.all([column.is_not_null().to_numpy() for column in given], axis=0)
    rows, findings = np.flatnonzero(is_whole), list(units.findings)
    if len(rows) < _FEWEST_ROWS:
        raise InputError(f"Only {counted(len(rows), 'row')} have both an outcome and a prediction.")
    if left_out := len(units) - len(rows):
        message = (
            f"Left out {counted(left_out, 'row')} with a blank among "
            f"{listed(c.name for c in given)}."
        )
        findings.append(Finding("incomplete_rows", message, tuple(column.name for column in given)))

    truth, scores = units.target.gather(rows), [units.facts[name].gather(rows) for name in names]
    kind = spec.target_kind or _implied_kind(truth, scores)
    target = _checked(known, truth) if known else interpret_target(truth, spec.positive, kind)
    y = np.minimum(target.encode(truth), cap or np.inf)
    is_guessed = spec.positive is None and known is None
    if target.classes and is_guessed:
        findings.append(target.finding)
    outlook, is_probability, is_call = _outlook(target, y, scores, findings, is_guessed)
    if spec.model and not target.classes and set(INTERVAL) <= set(units.facts.columns):
        lower, upper = (units.facts[name].gather(rows).to_numpy() for name in INTERVAL)
        most = cap or np.fmax(y.max(), np.fmax.reduce(upper))  # a blank upper end is open
        outlook = replace(outlook, lower=np.fmin(lower, most), upper=np.fmin(upper, most))
    has_decision = outlook.risk is not None
    if not has_decision and (spec.costs or spec.demands != PolicyConstraints()):
        raise InputError(
            f"'{target.name}' is a number, so there is no decision to cost. Leave out those "
            "options."
        )
    machines = (
        group_codes(units.keys.select(units.roles.id).to_struct().gather(rows))
        if units.roles.id
        else None
    )
    groups = (
        group_codes(units.group.gather(rows))
        if units.group is not None
        else np.arange(len(rows))
        if machines is None
        else machines
    )
    return Claims(
        aim=TargetSpec(target, costs=spec.costs, demands=spec.demands),
        y=y,
        outlook=outlook,
        is_probability=is_probability,
        is_call=is_call,
        keys=units.keys[rows] if units.keys.width else units.keys,
        machines=machines,
        groups=groups,
        time=None if units.time is None else units.time.gather(rows),
        findings=findings,
        actions=_actions(units.facts[rows]) if spec.model and spec.costs else None,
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
        return interpret_target(truth, None, "number")
    labels = as_labels(truth)
    if len(strangers := labels.filter(~labels.is_in(target.classes)).unique().sort()):
        raise InputError(
            f"'{truth.name}' holds {listed(strangers, 4)}, but the model's classes are "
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


def _outlook(
    target: Target, y: np.ndarray, scores: list[pl.Series], findings: list[Finding], may_flip: bool
) -> tuple[Predictions, bool, bool]:
    """The predictions, whether they are probabilities, and whether they are only classes."""
    if len(scores) > 1:
        each = _class_probabilities(target, scores)
        return (
            Predictions(
                each, each.argmax(axis=1), each, risk=each[:, target.bad_codes].sum(axis=1)
            ),
            True,
            False,
        )
    (score,) = scores
    if not target.classes:
        values = _numbers(score)
        return Predictions(values[:, None], values), False, False

    known = {label.casefold(): code for code, label in enumerate(target.classes)}
    labels = as_labels(score).str.to_lowercase()
    strangers = labels.filter(~labels.is_in(list(known))).unique().sort()
    if strangers.is_empty():
        called = labels.replace_strict(known).to_numpy()
        return (
            Predictions(called[:, None], called, risk=np.isin(called, target.bad_codes) * 1.0),
            False,
            True,
        )
    if len(target.classes) > 2 or score.dtype == pl.String:
        raise InputError(
            f"--score '{score.name}' holds {listed(strangers, 4)}, and the classes of "
            f"'{target.name}' "
            f"are {listed(target.classes)}. Give those, or a probability column for each."
        )
    risk = _numbers(score)
    is_probability = bool(risk.min() >= 0 and risk.max() <= 1)
    if values_of(ranking(y > 0, risk), len(y))["auc"] < 0.5:
        # By custom a score is for class 1, which is not the rarer class in every file.
        if may_flip and target.bad[0].casefold() in _LOW_LABELS:
            risk = 1 - risk if is_probability else -risk
            message = (
                f"'{score.name}' is taken as the score of '{target.classes[0]}', and turned round."
            )
        else:
            message = (
                f"'{score.name}' is lower for '{target.bad[0]}' than for the rest. Is --positive "
                "right?"
            )
        findings.append(Finding("score_direction", message, (score.name,)))
    both = np.column_stack([1 - risk, risk]) if is_probability else None
    return Predictions(risk[:, None], risk, both, risk=risk), is_probability, False


def _numbers(score: pl.Series) -> np.ndarray:
    if not score.dtype.is_numeric():
        raise InputError(f"--score '{score.name}' holds text such as '{score[0]}', not numbers.")
    return score.to_numpy()


def _class_probabilities(target: Target, scores: list[pl.Series]) -> np.ndarray:
    """Rows x classes. A column belongs to the longest class name that its own name ends in."""
    by_class = {}
    for score in scores:
        ends = [
            label
            for label in target.classes
            if score.name.casefold().rstrip(")]").endswith(label.casefold())
        ]
        by_class[max(ends, key=len, default=None)] = _numbers(score)
    if len(scores) != len(target.classes) or by_class.keys() != set(target.classes):
        raise InputError(
            f"--score needs one column per class of '{target.name}', each with a name that ends in "
            f"its class: {listed(target.classes)}."
        )
    each = np.column_stack([by_class[label] for label in target.classes])
    if each.min() < 0 or np.abs(each.sum(axis=1) - 1).max() > 0.05:
        raise InputError(
            "The --score columns must be probabilities that add up to one in every row."
        )
    return each / each.sum(axis=1, keepdims=True)
