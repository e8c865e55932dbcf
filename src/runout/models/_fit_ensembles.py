"""Random forests and AdaBoost on stumps, grown by scikit-learn and kept in the flat form."""

from dataclasses import replace

import numpy as np
from sklearn.ensemble import AdaBoostClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier

from runout.data.examples import NUMBERS, Examples
from runout.models._fit_options import FitOptions, prior_log_odds, subsample
from runout.models._members import VOTE_FLOOR, LinearMember, Member, Scaler, TreeMember
from runout.trees import from_sklearn

_MOST_ROWS = 10_000
_MOST_LEAVES = 1000
_MOST_FEATURES_TRIED = 40


def fit_forest(
    examples: Examples,
    options: FitOptions,
    *,
    n_estimators: int | None = None,
    max_features: float | None = None,
    min_samples_leaf: int = 2,
) -> TreeMember:
    """Fit a random forest. A regressor on class indicators equals the Gini criterion."""
    columns = examples.columns(*NUMBERS)
    sample = subsample(examples, columns, options.rows(_MOST_ROWS), options.seed)
    width = len(columns)
    usual = (
        np.sqrt(width)
        if sample.classes
        else min(max(width / 3, np.sqrt(width)), _MOST_FEATURES_TRIED)
    )
    forest = RandomForestRegressor(
        n_estimators or (40 if options.light else 150),
        max_features=max_features or int(np.ceil(usual)),
        min_samples_leaf=min_samples_leaf,
        max_leaf_nodes=_MOST_LEAVES if len(sample.y) > _MOST_LEAVES else None,
        random_state=options.seed,
    ).fit(sample.x, sample.targets if sample.outputs > 1 else sample.y, sample.weights)
    flat = from_sklearn([estimator.tree_ for estimator in forest.estimators_])
    return TreeMember(columns, flat, VOTE_FLOOR if sample.classes else None)


def fit_adaboost(
    examples: Examples,
    options: FitOptions,
    *,
    n_estimators: int | None = None,
    learning_rate: float = 1.0,
) -> Member:
    """Discrete AdaBoost (SAMME). Its weighted vote estimates the log-odds."""
    columns = examples.columns(*NUMBERS)
    sample = subsample(examples, columns, options.rows(_MOST_ROWS), options.seed)
    scaler = Scaler.learn(sample.x)
    x = np.where(np.isnan(sample.x), scaler.mean, sample.x)
    stump = DecisionTreeClassifier(
        max_depth=1, max_features=min(len(columns), _MOST_FEATURES_TRIED)
    )
    rounds = n_estimators or (60 if options.light else 150)
    model = AdaBoostClassifier(
        stump, n_estimators=rounds, learning_rate=learning_rate, random_state=options.seed
    )
    try:
        model.fit(x, sample.y, sample.shares)
    except ValueError:  # not even the first stump beats chance
        base = prior_log_odds(sample.targets, sample.shares)
        return LinearMember.plain(columns, scaler, base, np.zeros((len(columns), len(base))))
    trees, leaves = [each.tree_ for each in model.estimators_], []
    for tree, weight in zip(trees, model.estimator_weights_, strict=False):
        vote = model.classes_[tree.value[:, 0].argmax(axis=1), None]
        leaves.append(
            weight * (vote == np.arange(sample.classes) if sample.outputs > 1 else 2 * vote - 1)
        )
    forest = from_sklearn(trees, leaves)
    return TreeMember(
        columns, replace(forest, missing_left=scaler.mean[forest.feature] <= forest.threshold)
    )
