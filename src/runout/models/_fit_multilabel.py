"""Boosted trees for several binary labels of the same rows, which are binned once."""

import numpy as np

from runout.models import _lightgbm
from runout.models._fit_options import FitOptions
from runout.models._members import TreeMember
from runout.trees import from_lightgbm

_MANY_ROWS = 10_000


def fit_multilabel_boosting(
    x: np.ndarray,
    columns: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    options: FitOptions,
) -> tuple[TreeMember, ...]:
    """A member per column of ``targets``, giving its log-odds."""
    is_large = len(x) > _MANY_ROWS
    rounds = (240 if is_large else 80) // (2 if options.light else 1)
    settings = {
        "objective": "binary",
        "learning_rate": (19 if is_large else 9) / rounds,
        "num_leaves": 24 if is_large else 8,
        "min_data_in_leaf": 20 if is_large else int(np.clip(len(x) // 20, 2, 8)),
        "feature_fraction": 0.15,
        "lambda_l2": 1.0,
        "max_delta_step": 2.0,  # a rare pattern's first leaves would otherwise overshoot far
        "max_bin": 63,
        "bin_construct_sample_cnt": 2 * _MANY_ROWS,
        "enable_bundle": False,
        "seed": options.seed,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 1,
        "verbose": -1,
    }
    data = _lightgbm.Dataset(
        x[:, columns], targets[:, 0], weight=weights, params=settings
    ).construct()
    boosters = (
        _lightgbm.train(settings, data.set_label(own * 1.0), rounds, keep_training_booster=True)
        for own in targets.T
    )
    return tuple(TreeMember(columns, from_lightgbm(booster)) for booster in boosters)
