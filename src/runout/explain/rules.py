"""The parts of a fit that can be read as they are: one small tree, and linear coefficients."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from runout.data.examples import sample_rows
from runout.decide import TargetSpec
from runout.features import FeatureCache, FeatureSet
from runout.models import LinearMember, Member, ShiftedMember, TreeMember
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


def tree_rules(
    member: TreeMember,
    feature_set: FeatureSet,
    cache: FeatureCache,
    train: np.ndarray,
    y: np.ndarray,
    target: TargetSpec,
) -> list[TreeRule]:
    """A rule for each leaf of a small tree that was fitted to the rows ``train``."""
    tree, rows, found = member.forest, sample_rows(train, _ROWS_TO_SIMPLIFY), []
    features = [feature_set.features[column] for column in member.columns]
    x = np.vstack([block[:, member.columns] for block in feature_set.blocks(cache, rows)])

    def words(column: int, low: float, high: float) -> str:
        feature = features[column]
        if feature.opposite:
            return feature.name if np.isinf(high) else feature.opposite
        return describe_range(feature.name, low + feature.origin, high + feature.origin)

    for rule in extract_rules(tree, [feature.name for feature in features], words):
        leaf, share = tree.value[rule.leaf], float(tree.cover[rule.leaf] / tree.cover[0])
        value = leaf[target.charted_codes].sum() if target.classes > 2 else leaf[0]
        label = target.target.classes[leaf.argmax()] if target.classes > 2 else None
        conditions = rule.conditions
        if target.classes == 2 and value > _CLEAR_RULE and len(conditions) == len(rule.ranges):
            needed = _needed_limits(rule.ranges, x, y[rows] > 0)
            conditions = tuple(words(column, *limits) for column, limits in needed.items())
        found.append(TreeRule(conditions, rule.path, share, float(value), label))
    return found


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


def linear_coefficients(
    members: Mapping[str, Member], features: FeatureSet, classes: tuple[str, ...]
) -> dict[str, list[dict[str, Any]]]:
    """The terms of the lasso and linear members, on centred and scaled features."""
    found = {}
    for name, member in members.items():
        inner = member.inner if isinstance(member, ShiftedMember) else member
        if name in ("lasso", "linear") and isinstance(inner, LinearMember):
            terms = _terms(inner, features, classes if len(classes) > 2 else ())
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
        term: dict[str, Any] = {"term": names[row]}
        if classes:
            term["class"] = classes[output]
        term["coefficient"] = float(weights[row, output])
        if member.standard_errors is not None and member.p_values is not None:
            term["standard_error"] = float(member.standard_errors[row, output])
            term["p_value"] = float(member.p_values[row, output])
        terms.append(term)
    return terms
