"""Gradient-boosted trees, grown by LightGBM and kept in the flat form."""

from dataclasses import replace
from typing import Any

import numpy as np

from runout.data.examples import NUMBERS, Examples, FeatureKind, sample_rows
from runout.models import _lightgbm
from runout.models._fit_options import FitOptions, subsample
from runout.models._members import TreeMember
from runout.trees import Forest, from_lightgbm

_FEW_ROWS = 2000
_MANY_ROWS = 20_000
_MANY_FEATURES = 100
# Past this many cells, a pilot on a sample of the rows picks the features worth the time.
_MOST_CELLS = 2_500_000
_PILOT_ROUNDS = 30
_COARSE_BINS = 31
_KEPT_BY_PILOT = 100


def fit_boosting(
    examples: Examples,
    options: FitOptions,
    *,
    n_estimators: int | None = None,
    learning_rate: float | None = None,
    max_leaf_nodes: int | None = None,
    coarse: bool = False,
) -> TreeMember:
    """Fit boosted trees. Their size is set from the size of the data, without a search.

    ``coarse`` gives a wide matrix few bins, for a fit that only serves a comparison.
    """
    columns = examples.columns(*NUMBERS, FeatureKind.CATEGORY)
    if len(columns) > 2 * _KEPT_BY_PILOT and len(examples.y) * len(columns) > options.rows(
        _MOST_CELLS
    ):
        sample = subsample(examples, columns, max(_MOST_CELLS // len(columns), 2000), options.seed)
        pilot = _boost(sample, _PILOT_ROUNDS, {"seed": options.seed, "feature_fraction": 0.3})
        splits = pilot.feature >= 0
        usefulness = np.bincount(pilot.feature[splits], np.sqrt(pilot.cover[splits]), len(columns))
        columns = columns[np.sort(np.argsort(-usefulness, kind="stable")[:_KEPT_BY_PILOT])]
    is_small = len(examples.y) <= _FEW_ROWS
    usual = 300 if not examples.classes else 120 if is_small else 200
    rounds = n_estimators or usual // (3 if options.light else 1)
    chosen = {"learning_rate": learning_rate, "num_leaves": max_leaf_nodes, "seed": options.seed}
    if coarse and len(columns) >= _MANY_FEATURES:
        chosen["max_bin"] = _COARSE_BINS
    if len(columns) < examples.x.shape[1]:
        examples = replace(
            examples, x=examples.x.take(columns, axis=1), kinds=examples.kinds[columns]
        )
    return TreeMember(
        columns, _boost(examples, rounds, {k: v for k, v in chosen.items() if v is not None})
    )


def _boost(examples: Examples, rounds: int, chosen: dict[str, Any]) -> Forest:
    (n, width), classes = examples.x.shape, examples.classes
    # LightGBM holds labels as float32 and its penalties assume a scale of about one.
    centre, scale = (0.0, 1.0) if classes else (examples.y.mean(), examples.y.std() or 1.0)
    # A class label says less than a number does, so it supports smaller trees.
    depth = 3 + (n > _FEW_ROWS) + (n > _MANY_ROWS) if classes else 4 + (n > 1000)
    settings = {
        "objective": {0: "l2", 2: "binary"}.get(classes, "multiclass"),
        "num_class": examples.outputs,
        "learning_rate": min((8 if classes else 12) / rounds, 0.3),
        "num_leaves": 2**depth - 1,
        "min_data_in_leaf": 40
        if n > _MANY_ROWS
        else int(np.clip(n // (100 if classes else 300), 4, 10)),
        "feature_fraction": float(np.clip((20 if n > _MANY_ROWS else 40) / width, 0.06, 0.5)),
        "lambda_l2": 1.0,
        # Few features can afford fine bins, which sharp physical limits need.
        "max_bin": int(np.clip(30_000 // width, 63, 1023 if width < _MANY_FEATURES else 255)),
        "bin_construct_sample_cnt": _MANY_ROWS,
        "min_data_per_group": 10,
        "enable_bundle": False,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 1,  # folds run side by side, and sums then never depend on the core count
        "verbose": -1,
    } | chosen
    categories, bins = examples.columns(FeatureKind.CATEGORY).tolist(), None
    if width >= _MANY_FEATURES and n > 200 and not categories:
        # LightGBM takes longer to find bins than to boost, unless it is given the quantiles.
        settings |= {"min_data_in_bin": 1, "feature_pre_filter": False}
        ordered = np.sort(examples.x.T.take(sample_rows(np.arange(n), _MANY_ROWS), axis=1))
        ranks = np.linspace(0, ordered.shape[1] - 1, min(settings["max_bin"], n // 3))
        bins = _lightgbm.Dataset(ordered[:, ranks.round().astype(int)].T.copy(), params=settings)
    data = _lightgbm.Dataset(
        examples.x,
        (examples.y - centre) / scale,
        weight=None if examples.weights is None else examples.shares,
        reference=bins,
        categorical_feature=categories or "auto",
        params=settings,
    )
    forest = from_lightgbm(_lightgbm.train(settings, data, rounds, keep_training_booster=True))
    return replace(forest, value=forest.value * scale, base=forest.base + centre)
