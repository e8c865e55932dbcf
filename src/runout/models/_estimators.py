"""The members as scikit-learn estimators. ``class_weight`` works as it does there."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np

from runout import models
from runout.data.errors import InputError
from runout.data.examples import Examples
from runout.models import ESTIMATORS, NETWORKS
from runout.models._estimator_base import (
    Classifier,
    MarginClassifier,
    MemberEstimator,
    Regressor,
    SavedEstimator,
)
from runout.models._fit_options import FitOptions
from runout.models._fit_svm import SVMSettings, entropy_memberships
from runout.models._members import LinearMember, Member, Scaler, TreeMember
from runout.store.archive import Archive
from runout.trees import extract_rules

# A dataclass's __init__ stores its arguments and nothing else, as scikit-learn asks.
settings = dataclass(eq=False, repr=False, kw_only=True)


@settings
class _Weighted:
    class_weight: Any = None


@settings
class _Random:
    random_state: Any = 0


@settings
class _Cart(_Random, MemberEstimator):
    """Grown fully, then pruned by ``ccp_alpha``, which inner folds choose by default.

    ``categorical_features`` lists the columns that hold category codes (0, 1, 2...).
    """

    _member = "cart"
    ccp_alpha: float | None = None
    categorical_features: Any = None

    def rules(self) -> list[tuple[str, np.ndarray]]:
        """Each leaf's conditions in words, with its mean or its class shares."""
        tree = cast(TreeMember, self.member_).forest
        names = getattr(self, "feature_names_in_", [f"x{k}" for k in range(tree.n_features)])
        return [
            (" and ".join(rule.conditions), tree.value[rule.leaf])
            for rule in extract_rules(tree, names)
        ]


@settings
class CARTClassifier(_Weighted, _Cart, Classifier):
    """One pruned tree; ``criterion`` is ``gini`` or ``entropy``."""

    criterion: str = "gini"


class CARTRegressor(_Cart, Regressor):
    """One pruned tree."""


@settings
class _Forest(_Random):
    _member = "forest"
    n_estimators: int = 150
    max_features: float | None = None
    min_samples_leaf: int = 2


@settings
class RandomForestClassifier(_Weighted, _Forest, Classifier):
    """Trees on bootstrap samples, each of at most 1,000 leaves."""


class RandomForestRegressor(_Forest, Regressor):
    """Trees on bootstrap samples, each of at most 1,000 leaves."""


@settings
class ExtraTreesClassifier(_Weighted, _Random, Classifier):
    """Extremely randomised trees that learn which of many features to favour."""

    _member = "extra-trees"


class ExtraTreesRegressor(_Random, Regressor):
    """Extremely randomised trees that learn which of many features to favour."""

    _member = "extra-trees"


@settings
class AdaBoostClassifier(_Random, Classifier):
    """Discrete AdaBoost on stumps."""

    _member = "adaboost"
    n_estimators: int = 150
    learning_rate: float = 1.0


@settings
class _Boosting(_Random):
    _member = "boosting"
    n_estimators: int | None = None
    learning_rate: float | None = None
    max_leaf_nodes: int | None = None
    categorical_features: Any = None


@settings
class GradientBoostingClassifier(_Weighted, _Boosting, Classifier):
    """Gradient-boosted trees (MART). Settings left at None follow the size of the data."""


class GradientBoostingRegressor(_Boosting, Regressor):
    """Gradient-boosted trees (MART). Settings left at None follow the size of the data."""


@settings
class StochasticDiscriminationClassifier(_Random, Classifier):
    """The mean of up to ``n_estimators`` enriched random unions of boxes per class."""

    _member = "discrimination"
    n_estimators: int = 400


@settings
class _SVM(MemberEstimator):
    C: float = 1.0
    kernel: str = "rbf"
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 0.0

    def _fit_member(
        self, examples: Examples, options: FitOptions, settings: dict[str, Any]
    ) -> Member:
        ones = np.ones(examples.x.shape[1])
        unchanged = Scaler(0 * ones, ones, -np.inf * ones, np.inf * ones)
        return SVMSettings(**settings).fit(examples, unchanged)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = False  # distances need every feature
        return tags


@settings
class SVC(_Weighted, _SVM, MarginClassifier):
    """An SVM on the features as given; each of several classes is set against the rest."""


@settings
class SVR(_SVM, Regressor):
    """Support vector regression on the features as given."""

    epsilon: float = 0.1


@settings
class EntropyFuzzySVC(SVC):
    """The SVM of Fan and others (2017), in which rows of the commoner class count for less the
    more mixed their ``k`` neighbours are: ``beta`` less for each of ``m`` bins of entropy.

    With two classes, ``memberships_`` holds each training row's weight.
    """

    k: int = 7
    m: int = 10
    beta: float = 0.05

    def _fit_member(
        self, examples: Examples, options: FitOptions, settings: dict[str, Any]
    ) -> Member:
        own = [settings.pop(name) for name in ("k", "m", "beta")]
        found = []

        def recorded(z: np.ndarray, positive: np.ndarray) -> np.ndarray:
            found.append(entropy_memberships(z, positive, *own))
            return found[-1]

        member = super()._fit_member(examples, options, settings | {"memberships": recorded})
        self.memberships_ = found[0] if len(found) == 1 else np.column_stack(found)
        return member


class _Linear(MemberEstimator):
    """Coefficients by feature (x classes, past two), zero for a feature that is not used."""

    @property
    def _linear(self) -> LinearMember:
        return cast(LinearMember, self.member_)

    def _by_feature(self, values: np.ndarray | None, unused: float = 0.0) -> np.ndarray:
        every = np.full((len(self._linear.base), self.n_features_in_), unused)
        if values is not None:
            every[:, self._linear.columns] = values.T
        return every[0] if len(every) == 1 and isinstance(self, Regressor) else every

    @property
    def scaled_coef_(self) -> np.ndarray:
        """Coefficients per standard deviation of each centred feature."""
        return self._by_feature(self._linear.coefficients)

    @property
    def coef_(self) -> np.ndarray:
        """Coefficients per unit of each feature."""
        return self._by_feature(self._linear.coefficients / self._linear.scaler.scale[:, None])

    @property
    def intercept_(self) -> np.ndarray | float:
        scaler = self._linear.scaler
        intercept = self._linear.base - (scaler.mean / scaler.scale) @ self._linear.coefficients
        return float(intercept[0]) if isinstance(self, Regressor) else intercept


class _LinearWithTests(_Linear):
    _member = "linear"

    def _fit_member(
        self, examples: Examples, options: FitOptions, settings: dict[str, Any]
    ) -> Member:
        return super()._fit_member(examples, options, {"textbook": True})

    @property
    def standard_errors_(self) -> np.ndarray:
        """Standard errors of ``coef_``; NaN for separable classes, weights or aliased features."""
        errors = self._linear.standard_errors
        return self._by_feature(
            None if errors is None else errors / self._linear.scaler.scale[:, None], np.nan
        )

    @property
    def p_values_(self) -> np.ndarray:
        """Two-sided p-values: Student's t for a number, Wald's test for classes."""
        return self._by_feature(self._linear.p_values, np.nan)


class LinearRegression(_LinearWithTests, Regressor):
    """Least squares with a test of each coefficient."""


@settings
class LogisticRegression(_Weighted, _LinearWithTests, Classifier):
    """Maximum likelihood with a test of each coefficient."""


@settings
class _Pls(_Random, _Linear):
    _member = "pls"
    n_components: int | None = None


class PLSRegressor(_Pls, Regressor):
    """Partial least squares on scaled features; inner folds choose ``n_components`` by default."""


@settings
class PLSClassifier(_Weighted, _Pls, Classifier):
    """Partial least squares on class indicators, scaled to log-odds."""


@settings
class _Lasso(_Linear):
    _member = "lasso"
    degree: int = 2
    penalty: float | None = None

    @property
    def products_(self) -> dict[tuple[int, int], np.ndarray]:
        """The coefficient of each product of two centred and scaled features that is used."""
        pairs = self._linear.columns[self._linear.pairs].tolist()
        return dict(zip(map(tuple, pairs), self._linear.pair_coefficients, strict=True))


class LassoRegressor(_Lasso, Regressor):
    """The lasso with squares and products; leave-one-out error chooses ``penalty`` by default."""


@settings
class LassoClassifier(_Weighted, _Lasso, Classifier):
    """The logistic lasso with squares and products."""


def load_estimator(path: str | os.PathLike[str]) -> MemberEstimator:
    """Open what an estimator's ``save`` wrote."""
    archive = Archive(Path(path))
    saved = archive.restore(SavedEstimator) if archive.question == "estimator" else None
    if saved is None or saved.name not in (*ESTIMATORS, *NETWORKS, "IsolationForest"):
        raise InputError(f"'{path}' holds no estimator. For a question's model, use runout.load.")
    weights = {"class_weight": dict(saved.class_weights)} if saved.class_weights else {}
    estimator = getattr(models, saved.name)(**saved.settings | weights)
    for name, value in saved.fitted.items():
        kind = object if name == "feature_names_in_" else None
        setattr(estimator, name, np.array(value, dtype=kind) if isinstance(value, list) else value)
    estimator.member_ = saved.member
    return estimator
