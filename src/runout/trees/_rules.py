"""A single tree's leaves as rules in plain words."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from runout.data.formatting import number
from runout.trees._forest import Forest

# Words for "this feature lies above low and at most high"; either limit may be infinite.
Wording = Callable[[int, float, float], str]


@dataclass(frozen=True)
class LeafRule:
    conditions: tuple[str, ...]
    leaf: int
    path: tuple[str, ...]  # the questions as the tree asks them, from its root
    ranges: dict[int, tuple[float, float]]  # behind the first conditions, by feature


def describe_range(name: str, low: float, high: float) -> str:
    """``speed > 1,380``, ``speed <= 2,000`` or both in one."""
    if np.isinf(high):
        return f"{name} > {number(low, 4)}"
    return ("" if np.isinf(low) else f"{number(low, 4)} < ") + f"{name} <= {number(high, 4)}"


def extract_rules(
    tree: Forest, names: Sequence[str], wording: Wording | None = None
) -> list[LeafRule]:
    """A rule per leaf, from left to right. Repeated tests of one feature are merged."""

    def words(feature: int, low: float, high: float) -> str:
        return wording(feature, low, high) if wording else describe_range(names[feature], low, high)

    def walk(
        node: int,
        ranges: dict[int, tuple[float, float]],
        sets: tuple[str, ...],
        path: tuple[str, ...],
    ) -> Iterator[LeafRule]:
        if (feature := int(tree.feature[node])) < 0:
            yield LeafRule(
                (*(words(each, *limits) for each, limits in ranges.items()), *sets),
                node,
                path,
                ranges,
            )
            return
        left, right = tree.children[node].tolist()
        if (row := tree.category_row[node]) >= 0:
            codes = ", ".join(map(str, np.flatnonzero(tree.categories_left[row])))
            for child, verb in ((left, "is"), (right, "is not")):
                test = f"{names[feature]} {verb} one of {codes}"
                yield from walk(child, ranges, (*sets, test), (*path, test))
            return
        (low, high), cut = ranges.get(feature, (-np.inf, np.inf)), float(tree.threshold[node])
        if not np.isfinite(cut):  # scikit-learn's way to set missing values apart
            for child, verb in ((left, "is not"), (right, "is")):
                test = f"{names[feature]} {verb} missing"
                yield from walk(child, ranges, (*sets, test), (*path, test))
            return
        yield from walk(
            left, ranges | {feature: (low, cut)}, sets, (*path, words(feature, -np.inf, cut))
        )
        yield from walk(
            right, ranges | {feature: (cut, high)}, sets, (*path, words(feature, cut, np.inf))
        )

    return list(walk(0, {}, (), ()))
