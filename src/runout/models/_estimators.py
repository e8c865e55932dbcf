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
    """One decision tree for classes, grown fully and then pruned by cost complexity.

    Parameters
    ----------
    criterion : {"gini", "entropy"}
    ccp_alpha, categorical_features, random_state
        As for ``CARTRegressor``.
    class_weight : dict or "balanced", optional
    """

    criterion: str = "gini"


class CARTRegressor(_Cart, Regressor):
    """One regression tree, grown fully and then pruned by cost complexity.

    Parameters
    ----------
    ccp_alpha : float, optional
        The cost of a leaf. By default inner folds choose it.
    categorical_features : list of int, optional
        The columns that hold category codes (0, 1, 2, ...).
    random_state : int, RandomState or None

    Examples
    --------
    >>> tree = CARTRegressor(ccp_alpha=0).fit([[1], [2], [3], [4]], [5, 5, 9, 9])
    >>> [(rule, mean.tolist()) for rule, mean in tree.rules()]
    [('x0 <= 2.5', [5.0]), ('x0 > 2.5', [9.0])]
    """


@settings
class _Forest(_Random):
    _member = "forest"
    n_estimators: int = 150
    max_features: float | None = None
    min_samples_leaf: int = 2


@settings
class RandomForestClassifier(_Weighted, _Forest, Classifier):
    """A random forest for classes.

    Parameters
    ----------
    n_estimators, max_features, min_samples_leaf, random_state
        As for ``RandomForestRegressor``.
    class_weight : dict or "balanced", optional
    """


class RandomForestRegressor(_Forest, Regressor):
    """A random forest: trees on bootstrap samples, each of at most 1,000 leaves.

    Parameters
    ----------
    n_estimators : int
        The number of trees.
    max_features : int or float, optional
        The number or share of features tried at a split. By default it follows their number.
    min_samples_leaf : int
    random_state : int, RandomState or None
    """


@settings
class ExtraTreesClassifier(_Weighted, _Random, Classifier):
    """Extremely randomised trees for classes. Past 100 features, they favour the useful ones.

    Parameters
    ----------
    random_state : int, RandomState or None
    class_weight : dict or "balanced", optional
    """

    _member = "extra-trees"


class ExtraTreesRegressor(_Random, Regressor):
    """Extremely randomised trees. Past 100 features, they favour the useful ones.

    Parameters
    ----------
    random_state : int, RandomState or None
    """

    _member = "extra-trees"


@settings
class AdaBoostClassifier(_Random, Classifier):
    """Discrete AdaBoost (SAMME) on decision stumps.

    Parameters
    ----------
    n_estimators : int
        The number of stumps.
    learning_rate : float
    random_state : int, RandomState or None
    """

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
    """Gradient-boosted trees (MART) for classes.

    Parameters
    ----------
    n_estimators, learning_rate, max_leaf_nodes, categorical_features, random_state
        As for ``GradientBoostingRegressor``.
    class_weight : dict or "balanced", optional
    """


class GradientBoostingRegressor(_Boosting, Regressor):
    """Gradient-boosted trees (MART), grown by LightGBM.

    Parameters
    ----------
    n_estimators, learning_rate, max_leaf_nodes : optional
        The number of trees, their weight and their size. By default they follow the data's size.
    categorical_features : list of int, optional
        The columns that hold category codes (0, 1, 2, ...).
    random_state : int, RandomState or None
    """


@settings
class StochasticDiscriminationClassifier(_Random, Classifier):
    """Kleinberg's stochastic discrimination: the mean of enriched random unions of boxes.

    Parameters
    ----------
    n_estimators : int
        The most weak models per class.
    random_state : int, RandomState or None
    """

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
    """A support vector classifier, one class against the rest. Impute and scale ``X`` first.

    Parameters
    ----------
    C, kernel, gamma, degree, coef0
        As for ``SVR``.
    class_weight : dict or "balanced", optional
    """


@settings
class SVR(_SVM, Regressor):
    """Support vector regression. Impute and scale ``X`` first.

    Parameters
    ----------
    C : float
        The inverse strength of regularisation.
    kernel : {"rbf", "linear", "poly", "sigmoid"}
    gamma, degree, coef0
        The kernel's settings, as in scikit-learn.
    epsilon : float
        Errors up to this size cost nothing.
    """

    epsilon: float = 0.1


@settings
class EntropyFuzzySVC(SVC):
    """The entropy-based fuzzy SVM of Fan and others (2017), for imbalanced classes.

    Rows of the commoner class get less weight where their neighbours' classes are mixed.

    Parameters
    ----------
    k, m : int
        The number of neighbours, and of bins of their entropy.
    beta : float
        The weight that a row loses per bin; at most ``1 / (m - 1)``.
    C, kernel, gamma, degree, coef0, class_weight
        As for ``SVC``.

    Attributes
    ----------
    memberships_ : array
        The weight of each training row, with a column per class past two.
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
    """Ordinary least squares with a t-test of each coefficient.

    Attributes
    ----------
    coef_, standard_errors_, p_values_ : array of shape (n_features,)
    intercept_ : float
    """


@settings
class LogisticRegression(_Weighted, _LinearWithTests, Classifier):
    """Unpenalised logistic regression with a Wald test of each coefficient.

    Parameters
    ----------
    class_weight : dict or "balanced", optional

    Attributes
    ----------
    coef_, standard_errors_, p_values_ : array of shape (1 or n_classes, n_features)
    """


@settings
class _Pls(_Random, _Linear):
    _member = "pls"
    n_components: int | None = None


class PLSRegressor(_Pls, Regressor):
    """Partial least squares on scaled features.

    Parameters
    ----------
    n_components : int, optional
        By default inner folds choose it.
    random_state : int, RandomState or None
    """


@settings
class PLSClassifier(_Weighted, _Pls, Classifier):
    """Partial least squares on class indicators, scaled to log-odds.

    Parameters
    ----------
    n_components, random_state
        As for ``PLSRegressor``.
    class_weight : dict or "balanced", optional
    """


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
    """The lasso on scaled features and their squares and products.

    Parameters
    ----------
    degree : {1, 2}
        1 leaves out the squares and products.
    penalty : float, optional
        The weight of the L1 penalty. By default approximate leave-one-out error chooses it.

    Attributes
    ----------
    coef_, scaled_coef_ : array of shape (n_features,)
        Per unit, and per standard deviation, of each feature.
    products_ : dict
        The coefficient of each pair of features that is used.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> model = LassoRegressor(degree=1).fit(X, 2 * X[:, 0])
    >>> model.coef_.round(1).tolist()
    [2.0, 0.0, 0.0]
    """


@settings
class LassoClassifier(_Weighted, _Lasso, Classifier):
    """The logistic lasso on scaled features and their squares and products.

    Parameters
    ----------
    degree, penalty
        As for ``LassoRegressor``.
    class_weight : dict or "balanced", optional
    """


def load_estimator(path: str | os.PathLike[str]) -> MemberEstimator:
    """Open an estimator that its ``save`` method wrote. The file holds no code.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    The fitted estimator.
    """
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
