"""Metrics of remaining-life forecasts."""

import numpy as np

from runout.validation.metrics import Scorecard, means

ALPHA = 0.2
PHM08_CAP = 125.0  # the scale of the lives for which that score was made


def phm08(errors: np.ndarray) -> np.ndarray:
    """The PHM08 penalty of each error, predicted less true. Being late costs more than early."""
    return np.expm1(np.minimum(np.where(errors < 0, -errors / 13, errors / 10), 50))


def within_alpha(predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Whether each forecast lies in the cone that narrows towards the failure."""
    return np.abs(predicted - true) <= ALPHA * true


def remaining_life(predicted: np.ndarray, true: np.ndarray, scale: float | np.ndarray) -> Scorecard:
    """``scale`` is the stretch of life that counts as 125 cycles in the PHM08 score."""
    errors = predicted - true
    averages = means(
        rmse=errors**2,
        mae=np.abs(errors),
        phm08=phm08(errors * PHM08_CAP / scale),
        alpha_lambda=within_alpha(predicted, true) * 1.0,
    )

    def score(weights: np.ndarray) -> dict[str, np.ndarray]:
        mean = averages(weights)
        return mean | {"rmse": np.sqrt(mean["rmse"])}

    return score
