"""Time-domain statistics of a waveform. The mean, a sensor's offset, is removed first."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from runout.data.errors import InputError
from runout.data.recording import FEWEST_SAMPLES


def centre_signal(signal: ArrayLike) -> NDArray[np.float64]:
    """Check one channel and subtract its mean."""
    values = np.squeeze(np.asarray(signal, dtype=np.float64))
    if values.ndim != 1 or len(values) < FEWEST_SAMPLES:
        raise InputError(
            f"A signal is one channel of at least {FEWEST_SAMPLES} samples, and this one has the "
            f"shape {values.shape}."
        )
    mean = values.mean()
    if not np.isfinite(mean):
        raise InputError("The signal has missing or infinite samples. Fill them or cut them off.")
    return values - (values[0] if np.ptp(values) == 0 else mean)


def check_rate(rate: float | None) -> None:
    if rate is None or not 0 < rate < np.inf:
        raise InputError(f"The sample rate cannot be {rate}. Give it in Hz.")


def moments(values: np.ndarray) -> tuple[float, float, float]:
    """The RMS, crest factor and kurtosis of centred values; a flat signal has only the first."""
    squares = values * values
    power = float(squares.mean())
    if not power:
        return 0.0, np.nan, np.nan
    squares /= power
    return power**0.5, float(squares.max()) ** 0.5, float(squares @ squares) / len(values)


def rms(signal: ArrayLike) -> float:
    """The root mean square of a signal about its mean.

    Parameters
    ----------
    signal : array of shape (n_samples,)

    Returns
    -------
    float
    """
    return moments(centre_signal(signal))[0]


def crest_factor(signal: ArrayLike) -> float:
    """The peak over the RMS: 1.41 for a sine.

    Parameters
    ----------
    signal : array of shape (n_samples,)

    Returns
    -------
    float
    """
    return moments(centre_signal(signal))[1]


def kurtosis(signal: ArrayLike) -> float:
    """The fourth moment over the squared second: 3 for Gaussian noise, more with impacts.

    Parameters
    ----------
    signal : array of shape (n_samples,)

    Returns
    -------
    float
    """
    return moments(centre_signal(signal))[2]
