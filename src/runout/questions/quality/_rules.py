"""The parts of a fit that can be read as they are: one small tree, and linear coefficients."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from runout.data.examples import sample_rows
from runout.features import FeatureSet
from runout.models import LinearMember, ShiftedMember
from runout.questions.quality._validation import BlendValidation, row_losses
from runout.trees import describe_range, extract_rules

_MOST_TERMS = 100
_ROWS_TO_SIMPLIFY = 10_000
_CLEAR_RULE = 0.5

Ranges = dict[int, tuple[float, float]]


@dataclass(frozen=True)
class TreeRule:
    conditions: tuple[str, ...]
    path: tuple[str, ...]
    share: float  # of the training units
    value: float  # their bad rate, or their mean
    label: str | None  # the commonest of several classes


def small_tree(run: BlendValidation) -> tuple[list[TreeRule], float | None]:
    """The saved model's small tree, and the share of the blend's held-out gain that it keeps."""
    fitted, aim = run.held_out.fits[-1].fitted, run.data.target
    assert fitted.small_tree
    tree, found = fitted.small_tree.forest, []
    features = [fitted.features.features[column] for column in fitted.small_tree.columns]

    rows = sample_rows(run.splitter.final.train, _ROWS_TO_SIMPLIFY)
    x = np.vstack(
        [
            block[:, fitted.small_tree.columns]
            for block in fitted.features.blocks(run.learner.store, rows)
        ]
    )

    def words(column: int, low: float, high: float) -> str:
        feature = features[column]
        if feature.opposite:
            return feature.name if np.isinf(high) else feature.opposite
        return describe_range(feature.name, low + feature.origin, high + feature.origin)

    for rule in extract_rules(tree, [feature.name for feature in features], words):
        leaf, share = tree.value[rule.leaf], float(tree.cover[rule.leaf] / tree.cover[0])
        value = leaf[aim.target.bad_codes].sum() if aim.classes > 2 else leaf[0]
        label = aim.target.classes[leaf.argmax()] if aim.classes > 2 else None
        conditions = rule.conditions
        if aim.classes == 2 and value > _CLEAR_RULE and len(conditions) == len(rule.ranges):
            needed = _needed_limits(rule.ranges, x, run.data.y[rows] > 0)
            conditions = tuple(words(column, *limits) for column, limits in needed.items())
        found.append(TreeRule(conditions, rule.path, share, float(value), label))
    return found, _gain_kept(run)


def _needed_limits(ranges: Ranges, x: np.ndarray, bad: np.ndarray) -> Ranges:
    """Drop each limit without which the units that a rule then adds are bad too.

    Such a limit only records that another rule was asked first.
    """

    def covered(limits: Ranges) -> np.ndarray:
        inside = [
            (x[:, column] > low) & (x[:, column] <= high) for column, (low, high) in limits.items()
        ]
        return np.all(inside, axis=0)

    for column, side in product(list(ranges), (0, 1)):
        low, high = ranges[column]
        looser = ranges | {column: (low, np.inf) if side else (-np.inf, high)}
        now, then = bad[covered(ranges)], bad[covered(looser)]
        if len(now) and then.mean() >= now.mean() - 0.01:
            ranges = looser
    return {column: limits for column, limits in ranges.items() if np.isfinite(limits).any()}


def _gain_kept(run: BlendValidation) -> float | None:
    record, outputs = run.performance, [each.small_tree for each in run.held_out.outputs]
    loss = row_losses(np.concatenate(outputs)[run.counts], record.y, record.aim.classes).mean()
    baseline = record.losses_of(record.guesses[record.skill.baseline]).mean()
    return (
        float((1 - loss / baseline) / record.skill.gain.value)
        if record.skill.gain.value > 0
        else None
    )


def coefficients(run: BlendValidation) -> dict[str, list[dict[str, Any]]]:
    """The terms of the saved lasso and linear members, on centred and scaled features."""
    saved, found = run.held_out.saved, {}
    classes = run.data.target.target.classes
    for name, member in zip(run.learner.members, saved.members, strict=True):
        inner = member.inner if isinstance(member, ShiftedMember) else member
        if name in ("lasso", "linear") and isinstance(inner, LinearMember):
            terms = _terms(inner, saved.features, classes if len(classes) > 2 else ())
            found[name] = sorted(terms, key=lambda term: -abs(term["coefficient"]))[:_MOST_TERMS]
    return found


def _terms(
    member: LinearMember, features: FeatureSet, classes: tuple[str, ...]
) -> list[dict[str, Any]]:
    names = [features.features[column].name for column in member.columns]
    names += [
        f"({names[a]}) squared" if a == b else f"({names[a]}) x ({names[b]})"
        for a, b in member.pairs
    ]
    weights, terms = np.vstack([member.coefficients, member.pair_coefficients]), []
    for row, output in zip(*np.nonzero(weights), strict=True):
        term: dict[str, Any] = {
            "term": names[row],
            **({"class": classes[output]} if classes else {}),
        }
        term["coefficient"] = float(weights[row, output])
        if member.standard_errors is not None and member.p_values is not None:
            term["standard_error"] = float(member.standard_errors[row, output])
            term["p_value"] = float(member.p_values[row, output])
        terms.append(term)
    return terms
