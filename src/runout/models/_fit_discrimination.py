"""Stochastic discrimination (Kleinberg 1996).

A weak model is a union of boxes: some cells of a random partition by a few thresholds. That makes
it a tree, so it shares the flat form. It is kept if it is enriched (covers the classes unequally),
thick (covers neither almost nothing nor almost all) and evens out the coverage of hard points.
"""

from dataclasses import replace

import numpy as np

from runout.data.examples import NUMBERS, Examples
from runout.models._fit_options import FitOptions, subsample
from runout.models._members import TreeMember
from runout.models._platt import platt_scaling
from runout.trees import oblivious_forest

_MOST_ROWS = 4000
_DEPTH = 3
_TRIES_PER_MODEL = 8
_LEAST_ENRICHMENT = 0.1
_LEAST_THICKNESS = 0.02
_HARD_WEIGHT = 3.0


def fit_discrimination(
    examples: Examples, options: FitOptions, *, n_estimators: int | None = None
) -> TreeMember:
    """Average (1[x in M] - P(M | others)) / (P(M | class) - P(M | others)) over weak models M."""
    columns = examples.columns(*NUMBERS)
    sample = subsample(examples, columns, options.rows(_MOST_ROWS), options.seed)
    rng, count = (
        np.random.default_rng(options.seed),
        n_estimators or (150 if options.light else 400),
    )
    by_feature = np.ascontiguousarray(sample.x.T)
    models, outputs = [], []
    for output, member in enumerate(sample.targets.T > 0):
        found = (
            _weak_models(by_feature, member, count, rng) if 0 < member.sum() < len(member) else []
        )
        models += [(*model[:3], model[3] / len(found)) for model in found]
        outputs += [output] * len(found)
    features, thresholds, covers, values = (
        np.array([each[k] for each in models]) for k in range(4)
    )
    forest = oblivious_forest(
        len(columns),
        _DEPTH,
        features,
        thresholds,
        covers,
        values,
        np.array(outputs),
        sample.outputs,
    )
    slope, level = platt_scaling(forest.predict(sample.x), sample)
    scale = np.repeat(slope[forest.first_output], 2 ** (_DEPTH + 1) - 1)[:, None]
    return TreeMember(columns, replace(forest, base=level, value=forest.value * scale))


def _weak_models(
    by_feature: np.ndarray, member: np.ndarray, count: int, rng: np.random.Generator
) -> list[tuple[np.ndarray, ...]]:
    """Features, thresholds, rows per cell and the value of each cell, per model."""
    cells = 2**_DEPTH
    models: list[tuple[np.ndarray, ...]] = []
    place = 2 ** np.arange(_DEPTH)[::-1]
    sign, total = np.where(member, 1.0, -1.0), np.zeros(len(member))
    hardness = np.ones(len(member))

    def coverage(cell: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The share of the others and of the class in each cell."""
        sums = np.bincount(cell + cells * member, weights, 2 * cells).reshape(2, cells)
        return sums / sums.sum(axis=1, keepdims=True)

    for _ in range(count):
        best, most = None, 0.0
        for features in rng.integers(0, len(by_feature), (_TRIES_PER_MODEL, _DEPTH)):
            thresholds = np.nan_to_num(by_feature[features, rng.integers(0, len(member), _DEPTH)])
            cell = place @ ~(by_feature[features] <= thresholds[:, None])  # missing goes right
            lean = np.diff(coverage(cell, hardness), axis=0)[0]
            inside = lean > 0
            others, own = coverage(cell, np.ones(len(cell)))[:, inside].sum(axis=1)
            is_thick = _LEAST_THICKNESS <= (own + others) / 2 <= 1 - _LEAST_THICKNESS
            if is_thick and own - others >= _LEAST_ENRICHMENT and lean[inside].sum() > most:
                most, best = (
                    lean[inside].sum(),
                    (features, thresholds, cell, (inside - others) / (own - others)),
                )
        if best:
            features, thresholds, cell, values = best
            models.append((features, thresholds, np.bincount(cell, minlength=cells), values))
            total += values[cell]
            # The mean is one for the class and zero for the others; points short of that are hard.
            shortfall = sign * (member - total / len(models))
            hardness = np.exp(_HARD_WEIGHT * np.clip(shortfall, -1, 1))
    return models
