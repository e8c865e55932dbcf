"""The isolation forest as a scikit-learn estimator."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions
from sklearn.utils.validation import validate_data

from runout.models._estimator_base import MemberEstimator
from runout.models._members import TreeMember
from runout.trees import isolation_forest, isolation_scores


class IsolationForest(OutlierMixin, MemberEstimator):
    """Scores rows by how few random splits isolate them. Missing values are allowed.

    Parameters
    ----------
    n_estimators : int
        The number of trees.
    max_samples : int or float
        Each tree's number of rows, or as a float their share.
    max_depth : int, "auto" or None
        "auto" is the depth of a balanced tree; None grows the trees fully.
    contamination : float or "auto"
        The share of training rows that ``predict`` calls outliers; "auto" takes scores over 0.5.
    random_state : int, RandomState or None

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> IsolationForest().fit(X).predict([[0, 0], [6, 6]]).tolist()
    [1, -1]
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_estimators": [Interval(Integral, 1, None, closed="left")],
        "max_samples": [
            Interval(Integral, 1, None, closed="left"),
            Interval(RealNotInt, 0, 1, closed="right"),
        ],
        "max_depth": [StrOptions({"auto"}), Interval(Integral, 1, None, closed="left"), None],
        "contamination": [StrOptions({"auto"}), Interval(Real, 0, 0.5, closed="right")],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_samples: float = 256,
        max_depth: int | str | None = "auto",
        contamination: float | str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.max_depth = max_depth
        self.contamination = contamination
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Grow the trees; ``y`` is ignored."""
        self._validate_params()
        rows = validate_data(self, X, **self._checks())
        is_count = isinstance(self.max_samples, Integral)
        wanted = self.max_samples if is_count else self.max_samples * len(rows)
        samples = min(max(int(wanted), 2), len(rows))
        depth = (samples - 1).bit_length() if isinstance(self.max_depth, str) else self.max_depth
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        forest = isolation_forest(rows, self.n_estimators, samples, depth, seed)
        self.member_ = TreeMember(np.arange(rows.shape[1]), forest)
        self.offset_ = -0.5
        if not isinstance(self.contamination, str):
            self.offset_ = float(np.quantile(self.score_samples(X), self.contamination))
        return self

    def path_length(self, X: Any) -> np.ndarray:
        """The mean number of splits that isolate each row."""
        rows = self._rows(X)
        return cast(TreeMember, self.member_).forest.predict(rows)[:, 0]

    def anomaly_score(self, X: Any) -> np.ndarray:
        """Between 0 and 1; higher is more abnormal."""
        paths = self.path_length(X)
        return isolation_scores(cast(TreeMember, self.member_).forest, paths)

    def contributions(self, X: Any) -> np.ndarray:
        """Exact SHAP values, which with ``base_`` add up to ``path_length``.

        As in the shap package, a negative value makes a row more abnormal.
        """
        return super().contributions(X)

    def score_samples(self, X: Any) -> np.ndarray:
        """The anomaly score in scikit-learn's direction: higher is more normal."""
        return -self.anomaly_score(X)

    def decision_function(self, X: Any) -> np.ndarray:
        """Negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """-1 for outliers, else 1."""
        return np.where(self.decision_function(X) < 0, -1, 1)
