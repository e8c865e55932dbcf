"""The mean or rate per category, such as per product: what a plant knows without a model."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from runout.data.codes import rank_codes
from runout.schema.hints import is_categorical
from runout.validation.baselines import baseline_predictions
from runout.validation.performance import Performance
from runout.validation.splitter import Split
from runout.validation.verdict import Judgement, judge

_MOST = 0.5  # of the model's gain
_NEARLY = 0.8  # of the best category's gain
_PRIOR_ROWS = 1.0  # pull a rare category towards the mean of all


@dataclass(frozen=True)
class CategoryBaseline:
    name: str
    metrics: dict[str, float]  # on the held-out rows
    gain: float  # the share of the trivial baseline's loss that it removes
    added: Judgement  # of the model against it


def leading_category(
    facts: list[pl.Series], y: np.ndarray, splits: list[Split], performance: Performance
) -> CategoryBaseline | None:
    """The category that alone gives most of the model's gain, if there is one.

    Of several that do nearly as well, it is the one with the fewest values. Labels come before
    whole numbers, which may as well be readings.
    """
    skill, classes = performance.skill, performance.target.classes
    if skill.verdict == "no signal":
        return None
    trivial = performance.losses_of(performance.guesses[skill.baseline]).mean()

    def gain(column: pl.Series) -> float:
        guess = _per_category(rank_codes(column), y, classes, splits)
        return float(1 - performance.losses_of(guess).mean() / trivial)

    gains = {column.name: gain(column) for column in facts if is_categorical(column)}
    least = max(_MOST * skill.gain.value, _NEARLY * max(gains.values(), default=0))
    if not (found := [column for column in facts if gains.get(column.name, 0) >= least]):
        return None
    column = min(found, key=lambda c: (c.dtype != pl.String, c.n_unique(), -gains[c.name]))
    guess = _per_category(rank_codes(column), y, classes, splits)
    rival = {"per_category": performance.losses_of(guess)}
    own = performance.metrics_of(guess)
    added = judge(skill.loss, performance.losses, rival, performance.clusters, performance.seed)
    return CategoryBaseline(column.name, own, gains[column.name], added)


def _per_category(
    codes: np.ndarray, y: np.ndarray, classes: int, splits: list[Split]
) -> np.ndarray:
    values = (y[:, None] == np.arange(classes)) * 1.0 if classes else y[:, None]
    size, parts = codes.max() + 1, []
    for train, test in splits:
        (overall,) = baseline_predictions(y, classes, [(train, test)]).values()
        sums = np.column_stack([np.bincount(codes[train], own, size) for own in values[train].T])
        counts = np.bincount(codes[train], minlength=size)[:, None]
        parts.append(
            (sums[codes[test]] + _PRIOR_ROWS * overall) / (counts[codes[test]] + _PRIOR_ROWS)
        )
    return np.concatenate(parts)
