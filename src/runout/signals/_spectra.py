"""Spectra of a waveform, from overlapping Hann frames."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import scipy  # which loads its transforms when they are first used
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from runout.data.parallel import slices
from runout.signals._levels import centre_signal, check_rate

FRAME, SHORT_FRAME = 2048, 64
_SAMPLES_AT_ONCE = 2**16


@lru_cache(maxsize=64)
def hann(size: int) -> NDArray[np.float32]:
    return np.hanning(size + 1)[:-1].astype(np.float32)


def to_float32(values: np.ndarray) -> tuple[NDArray[np.float32], float]:
    """Values scaled to a peak of 1 in float32, for faster FFTs, and the scale."""
    scale = float(max(values.max(), -values.min())) or 1.0
    return (values / scale).astype(np.float32), scale


def _powers(values: np.ndarray, frame: int) -> Iterator[np.ndarray]:
    """Frames x frequencies, a few frames at a time."""
    frames = sliding_window_view(values, frame)[:: frame // 2]
    for part in slices(len(frames), max(_SAMPLES_AT_ONCE // frame, 1)):
        yield np.abs(scipy.fft.rfft(frames[part] * hann(frame))) ** 2


def welch(values: np.ndarray, rate: float, frame: int) -> tuple[np.ndarray, np.ndarray]:
    """As ``spectrum``, of values that are centred already."""
    frame = min(frame, len(values)) // 2 * 2
    count = (len(values) - frame) // (frame // 2) + 1
    total = np.sum([each.sum(axis=0, dtype=float) for each in _powers(values, frame)], axis=0)
    total[1:-1] *= 2
    return scipy.fft.rfftfreq(frame, 1 / rate), total / (count * rate * 3 / 8 * frame)


def spectrum(signal: ArrayLike, rate: float, frame: int = FRAME) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies and the power per Hz at each, by Welch's method."""
    check_rate(rate)
    return welch(centre_signal(signal), rate, frame)


def integrate_bands(frequencies: np.ndarray, density: np.ndarray, edges: ArrayLike) -> np.ndarray:
    """The power between neighbouring edges. A line that an edge cuts is shared."""
    step = frequencies[1]
    limits = np.r_[0, frequencies[:-1] + step / 2, frequencies[-1]]
    # Summed from the top, where there is least, so that rounding spares the quiet bands.
    above = np.r_[np.cumsum(density[::-1])[::-1], 0] * step
    return -np.diff(np.interp(np.asarray(edges, float), limits, above))


def band_energies(signal: ArrayLike, rate: float, edges: ArrayLike) -> np.ndarray:
    """The mean square in frequency bands. Over all frequencies they add up to the squared RMS.

    Parameters
    ----------
    signal : array of shape (n_samples,)
    rate : float
        The sample rate in Hz.
    edges : array of shape (n_bands + 1,)
        The limits of the bands in Hz, rising.

    Returns
    -------
    array of shape (n_bands,)
    """
    return integrate_bands(*spectrum(signal, rate), edges)


def frame_kurtosis(values: np.ndarray, frame: int) -> np.ndarray:
    """As ``spectral_kurtosis``, of values that are centred and scaled already."""
    count, first, second = 0, np.zeros(frame // 2 + 1), np.zeros(frame // 2 + 1)
    for power in _powers(values, frame):
        count += len(power)
        first += power.sum(axis=0)
        second += np.einsum("ij,ij->j", power, power)
    with np.errstate(invalid="ignore", divide="ignore"):
        return (count * second / first**2 - 2)[1:-1]  # the two real lines follow another law


def spectral_kurtosis(
    signal: ArrayLike, rate: float, frame: int = SHORT_FRAME
) -> tuple[np.ndarray, np.ndarray]:
    """How impulsive each frequency is: -1 for a tone, 0 for noise, more for impacts.

    Parameters
    ----------
    signal : array of shape (n_samples,)
    rate : float
        The sample rate in Hz.
    frame : int
        The samples in each FFT.

    Returns
    -------
    frequencies, kurtosis : array
    """
    check_rate(rate)
    values = to_float32(centre_signal(signal))[0]
    frame = min(frame, len(values)) // 2 * 2
    return scipy.fft.rfftfreq(frame, 1 / rate)[1:-1], frame_kurtosis(values, frame)


def downsample(signal: ArrayLike, rate: float, to: float) -> np.ndarray:
    """The signal at a lower rate, low-pass filtered against aliasing."""
    values = np.asarray(signal, dtype=np.float64)
    count = round(len(values) * to / rate)
    # Without the step from the last sample back to the first, the ends do not ring.
    slope = (values[-1] - values[0]) / len(values)
    lines = scipy.fft.rfft(values - slope * np.arange(len(values)))[: count // 2 + 1]
    return scipy.fft.irfft(lines, count) * count / len(values) + slope * rate / to * np.arange(
        count
    )
