"""The scikit-learn interface of a member. Subclasses only declare their settings."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from runout.data.examples import Examples, FeatureKind
from runout.data.tags import saved
from runout.models._blend import probabilities
from runout.models._fit_options import FitOptions
from runout.models._members import Member
from runout.models._registry import fit_function
from runout.store.archive import write_archive
from runout.store.files import plain, staged

_SHARED = ("random_state", "class_weight", "categorical_features")


@saved("models.estimator")
@dataclass(frozen=True)
class SavedEstimator:
    name: str
    settings: dict[str, Any]
    class_weights: tuple[tuple[Any, float], ...] | None  # as pairs, since JSON keys are text
    fitted: dict[str, Any]
    member: Member


class MemberEstimator(BaseEstimator):
    """``X`` holds numbers, with NaN for missing values. The fitted arrays are in ``member_``."""

    _member: ClassVar[str]
    member_: Member

    def fit(self, X: Any, y: Any) -> Self:
        """Fit, forgetting any earlier fit."""
        is_classifier = isinstance(self, ClassifierMixin)
        X, y = validate_data(self, X, y, y_numeric=not is_classifier, **self._checks())
        settings = self.get_params()
        seed, class_weight, categorical = (settings.pop(name, None) for name in _SHARED)
        kinds = np.full(X.shape[1], FeatureKind.NUMBER, np.int8)
        kinds[list(() if categorical is None else categorical)] = FeatureKind.CATEGORY
        outcomes, classes, weights = self._outcomes(y, class_weight)
        examples = Examples(X, outcomes, classes, kinds, weights)
        options = FitOptions(
            int(check_random_state(seed).randint(2**31 - 1))
            if hasattr(self, "random_state")
            else 0,
            every_row=True,
        )
        self.member_ = self._fit_member(examples, options, settings)
        return self

    def _outcomes(
        self, y: np.ndarray, class_weight: Any
    ) -> tuple[np.ndarray, int, np.ndarray | None]:
        """Numbers or class codes, the number of classes, and any weights."""
        if not isinstance(self, ClassifierMixin):
            return y.astype(np.float64), 0, None
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"{type(self).__name__} needs two classes or more, and y has 1 class.")
        weights = None if class_weight is None else compute_sample_weight(class_weight, y)
        return codes.astype(np.float64), len(self.classes_), weights

    def _fit_member(
        self, examples: Examples, options: FitOptions, settings: dict[str, Any]
    ) -> Member:
        return fit_function(self._member)(examples, options, **settings)

    def _checks(self) -> dict[str, Any]:
        finite = "allow-nan" if self.__sklearn_tags__().input_tags.allow_nan else True
        return {"dtype": np.float64, "ensure_all_finite": finite}

    def _rows(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **self._checks())

    def _output(self, X: Any) -> np.ndarray:
        rows = self._rows(X)
        return self.member_.output(rows)

    def contributions(self, X: Any) -> np.ndarray:
        """Rows x features (x classes, past two). With ``base_`` they add up to the prediction,
        or for a classifier to its ``decision_function``."""
        rows = self._rows(X)
        values = np.zeros((*rows.shape, len(self.member_.base)))
        values[:, self.member_.columns] = self.member_.contributions(rows)
        return values[..., 0] if values.shape[2] == 1 else values

    @property
    def base_(self) -> np.ndarray | float:
        base = self.member_.base
        return float(base[0]) if len(base) == 1 else base

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write plain arrays, which ``runout.models.load_estimator`` opens."""
        check_is_fitted(self)
        settings, file = self.get_params(), Path(path)
        pairs = None
        if isinstance(settings.get("class_weight"), dict):
            pairs = tuple(settings.pop("class_weight").items())
        fitted = {
            name: value
            for name, value in vars(self).items()
            if name.endswith("_") and name != "member_"
        }
        saved = SavedEstimator(
            type(self).__name__, plain(settings), pairs, plain(fitted), self.member_
        )
        with staged(file.parent) as folder:
            write_archive(folder / file.name, "estimator", saved)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class Regressor(RegressorMixin, MemberEstimator):
    def predict(self, X: Any) -> np.ndarray:
        return self._output(X)[:, 0]


class MarginClassifier(ClassifierMixin, MemberEstimator):
    def decision_function(self, X: Any) -> np.ndarray:
        """The score of the second class, or of each of several."""
        output = self._output(X)
        return output[:, 0] if output.shape[1] == 1 else output

    def predict(self, X: Any) -> np.ndarray:
        best = probabilities(self._output(X)).argmax(axis=1)
        return self.classes_[best]


class Classifier(MarginClassifier):
    """A classifier whose scores are log-odds."""

    def predict_proba(self, X: Any) -> np.ndarray:
        return probabilities(self._output(X))
