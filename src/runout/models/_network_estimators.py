"""The recurrent networks as scikit-learn estimators. Only ``fit`` needs PyTorch."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import check_array, check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from runout.models._blend import probabilities
from runout.models._estimator_base import MemberEstimator
from runout.models.networks import (
    Contributions,
    NetworkEnsemble,
    NetworkOptions,
    Sequences,
    fit_network,
)

_NUMBERS: dict[str, Any] = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}
_DEFAULTS = NetworkOptions()


def _is_ragged(X: Any) -> bool:
    """Whether it holds an array per unit, and is not one table with a row per unit."""
    is_list = isinstance(X, list | tuple) or getattr(X, "dtype", None) == np.dtype(object)
    return bool(is_list and len(X) and np.ndim(first := next(iter(X)))) and (
        np.ndim(first) == 2 or any(len(unit) != len(first) for unit in X)
    )


def _concatenate(units: Any) -> Sequences:
    arrays = [np.asarray(unit, dtype=np.float64) for unit in units]
    arrays = [unit[:, None] if unit.ndim == 1 else unit for unit in arrays]
    if len(widths := {unit.shape[1:] for unit in arrays}) > 1:
        raise ValueError(f"Each unit needs the same variables, and X has {sorted(widths)} of them.")
    stops = np.cumsum([len(unit) for unit in arrays])
    return Sequences(check_array(np.concatenate(arrays), **_NUMBERS), np.r_[0, stops[:-1]], stops)


def _drop_padding(sequences: Sequences) -> Sequences:
    """Drop the readings at each unit's end in which every variable is missing."""
    is_read = ~np.isnan(sequences.values).all(axis=1)
    ends = np.r_[0, np.maximum.accumulate(is_read * np.arange(1, len(is_read) + 1))]
    stops = np.maximum(ends[sequences.stops], sequences.starts)
    return Sequences(sequences.values, sequences.starts, stops)


class _NetworkEstimator(MemberEstimator):
    member_: NetworkEnsemble  # type: ignore[assignment]


@dataclass(eq=False, repr=False, kw_only=True)
class _Recurrent(_NetworkEstimator):
    """The settings and methods that all recurrent estimators share."""

    hidden_size: int = _DEFAULTS.hidden
    n_networks: int = _DEFAULTS.nets
    max_steps: int = _DEFAULTS.steps
    batch_size: int = _DEFAULTS.batch
    learning_rate: float = _DEFAULTS.rate
    weight_decay: float = _DEFAULTS.decay
    dropout: float = _DEFAULTS.dropout
    max_gradient_norm: float = _DEFAULTS.clip
    patience: int | None = _DEFAULTS.patience
    validation_fraction: float = _DEFAULTS.held_share
    device: str | None = None
    random_state: Any = 0

    def fit(self, X: Any, y: Any, *, static: Any = None, groups: Any = None) -> Self:
        """Fit, forgetting any earlier fit.

        Parameters
        ----------
        X : array of shape (n_units, n_times, n_variables), or list of 2-D arrays
            An array is padded with NaN at the end. A table is one variable with a column per time.
        y : array
            A class, a number or several numbers per unit.
        static : array of shape (n_units, n_inputs), optional
            Inputs that do not change over time. Give them to every call that predicts too.
        groups : array of shape (n_units,), optional
            Lots or machines, which early stopping holds out whole.

        Returns
        -------
        The estimator itself.
        """
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        plan, is_classifier = self._plan(), isinstance(self, ClassifierMixin)
        y = validate_data(self, y=y, y_numeric=not is_classifier, multi_output=not is_classifier)
        sequences = self._sequences(X, static)
        check_consistent_length(sequences.starts, y, groups)
        if not sequences.lengths.any():
            raise ValueError("X has no readings: all its values are missing.")
        outcomes, classes, weights = self._outcomes(y, getattr(self, "class_weight", None))
        self.member_ = fit_network(
            sequences,
            outcomes,
            self._member,
            classes=classes,
            seed=int(check_random_state(self.random_state).randint(2**31 - 1)),
            groups=None if groups is None else np.asarray(groups),
            weights=weights,
            plan=plan,
        )
        return self

    def _plan(self) -> NetworkOptions:
        sizes = ("hidden_size", "n_networks", "max_steps", "batch_size")
        for name in (
            *sizes,
            "learning_rate",
            "max_gradient_norm",
            "validation_fraction",
            "patience",
        ):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise ValueError(f"{name} must be more than zero, and is {value}.")
        for name in ("dropout", "validation_fraction"):
            if not 0 <= (value := getattr(self, name)) < 1:
                raise ValueError(f"{name} must be a share below 1, and is {value}.")
        return NetworkOptions(
            hidden=self.hidden_size,
            steps=self.max_steps,
            nets=self.n_networks,
            batch=self.batch_size,
            rate=self.learning_rate,
            decay=self.weight_decay,
            dropout=self.dropout,
            clip=self.max_gradient_norm,
            patience=self.patience,
            held_share=self.validation_fraction,
            device=self.device,
        )

    def _sequences(self, X: Any, static: Any) -> Sequences:
        is_fitted = hasattr(self, "member_")
        if _is_ragged(X):
            read = _drop_padding(_concatenate(X))
        elif getattr(X, "ndim", None) == 3:
            read = _drop_padding(Sequences.padded(check_array(X, allow_nd=True, **_NUMBERS)))
        else:
            table = validate_data(self, X, reset=not is_fitted, **_NUMBERS)
            read = _drop_padding(Sequences.padded(table[:, :, None]))
        beside = (
            read.beside if static is None else check_array(static, input_name="static", **_NUMBERS)
        )
        check_consistent_length(read.starts, beside)
        if is_fitted:
            inlet, given = self.member_.inlet, (read.values.shape[1], beside.shape[1])
            if given != (learned := (len(inlet.readings.mean), len(inlet.static.mean))):
                raise ValueError(
                    f"The network learned from {learned[0]} variables and {learned[1]} static "
                    f"inputs, and was given {given[0]} and {given[1]}."
                )
        return Sequences(read.values, read.starts, read.stops, beside)

    def _output(self, X: Any, static: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return self.member_.output(self._sequences(X, static))

    def contributions(self, X: Any, *, static: Any = None) -> Contributions:  # type: ignore[override]
        """Of the ``readings`` (units x time x variables), the ``static`` inputs and each unit's
        ``length``, with a last axis for several outputs. With ``base_`` they add up to the
        prediction, or for a classifier to its ``decision_function``."""
        check_is_fitted(self)
        return Contributions(
            *map(_squeezed, self.member_.contributions(self._sequences(X, static)))
        )


def _squeezed(values: np.ndarray) -> np.ndarray:
    return values[..., 0] if values.shape[-1] == 1 else values


class _Regressor(RegressorMixin, _Recurrent):
    def predict(self, X: Any, *, static: Any = None) -> np.ndarray:
        return _squeezed(self._output(X, static))

    def score(self, X: Any, y: Any, *, static: Any = None) -> float:
        """R2."""
        return r2_score(y, self.predict(X, static=static))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class _Classifier(ClassifierMixin, _Recurrent):
    class_weight: Any = None

    def decision_function(self, X: Any, *, static: Any = None) -> np.ndarray:
        """The log-odds of the second class, or a score for each of several."""
        return _squeezed(self._output(X, static))

    def predict_proba(self, X: Any, *, static: Any = None) -> np.ndarray:
        return probabilities(self._output(X, static))

    def predict(self, X: Any, *, static: Any = None) -> np.ndarray:
        best = self.predict_proba(X, static=static).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, *, static: Any = None) -> float:
        """Accuracy."""
        return accuracy_score(y, self.predict(X, static=static))


class RNNRegressor(_Regressor):
    """A plain recurrent network (Elman 1990) for numbers. Parameters as for ``LSTMRegressor``."""

    _member = "rnn"


class RNNClassifier(_Classifier):
    """A plain recurrent network (Elman 1990) for classes. Parameters as for ``LSTMClassifier``."""

    _member = "rnn"


class LSTMRegressor(_Regressor):
    """Long short-term memory (Hochreiter and Schmidhuber 1997) for numbers.

    Parameters
    ----------
    hidden_size : int
        The size of the state, and of the layer above it.
    n_networks : int
        How many networks to average, each with other units held out.
    max_steps, batch_size : int
        The most updates, and the units in each.
    learning_rate, weight_decay, dropout, max_gradient_norm : float
        The settings of training by AdamW.
    validation_fraction : float
        The share of units held out for early stopping.
    patience : int or None
        Stop after so many of 20 checks without a gain. None holds nothing out.
    device : str, optional
        By default a GPU, if there is one.
    random_state : int, RandomState or None

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(40, 10, 2))  # units x time x variables
    >>> LSTMRegressor(max_steps=20).fit(X, X[:, -1, 0]).predict(X).shape
    (40,)
    """

    _member = "lstm"


class LSTMClassifier(_Classifier):
    """Long short-term memory for classes. Other parameters as for ``LSTMRegressor``.

    Parameters
    ----------
    class_weight : dict or "balanced", optional
    """

    _member = "lstm"


class GRURegressor(_Regressor):
    """Gated recurrent units (Cho et al. 2014) for numbers. Parameters as for ``LSTMRegressor``."""

    _member = "gru"


class GRUClassifier(_Classifier):
    """Gated recurrent units (Cho et al. 2014) for classes. Parameters as for ``LSTMClassifier``."""

    _member = "gru"
