"""Named features of one channel, for a model to learn from."""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from runout.data.formatting import number
from runout.signals._bearing import FAULTS, Bearing, diagnose_centred
from runout.signals._envelope import STRETCH, default_max_frequency, demodulate, kurtogram_edges
from runout.signals._levels import centre_signal, check_rate, moments
from runout.signals._spectra import (
    FRAME,
    SHORT_FRAME,
    frame_kurtosis,
    integrate_bands,
    to_float32,
    welch,
)

_BANDS = 14  # of half an octave each, down from half the sample rate
_QUIETEST = 1e-12  # of the power; single precision shows nothing below it


def _edges(rate: float) -> np.ndarray:
    return np.r_[0, rate / 2 * 2.0 ** (np.arange(1 - _BANDS, 1) / 2)]


def feature_names(rate: float, bearing: Bearing | None) -> list[str]:
    bands = pairwise(number(edge, 2).replace(",", "") for edge in _edges(rate))
    return [
        *("RMS", "crest factor", "kurtosis", "peak"),
        *(f"{low} to {high} Hz (dB)" for low, high in bands),
        *("mean frequency (Hz)", "spectral kurtosis", "envelope line (dB)"),
        *(f"{fault} (dB)" for fault in FAULTS if bearing),
    ]


def measure_channel(
    signal: ArrayLike, rate: float, bearing: Bearing | None, rpm: float | None
) -> tuple[list[float], tuple[str, ...]]:
    """The values of ``signal_features``, and the faults that the signal shows."""
    values: np.ndarray = centre_signal(signal)
    level, crest, kurtosis = moments(values)
    if not level:
        return [0.0, np.nan, np.nan, 0.0, *[np.nan] * (_BANDS + 3 + 4 * bool(bearing))], ()
    values, peak = to_float32(values)
    frequencies, density = welch(values, rate, FRAME)
    energies = integrate_bands(frequencies, density, _edges(rate)) + _QUIETEST * (level / peak) ** 2
    figures = [level, crest, kurtosis, peak, *(10 * np.log10(energies) + 20 * np.log10(peak))]
    figures.append(frequencies @ density / (density.sum() or 1))
    figures.append(np.fmax.reduce(frame_kurtosis(values, SHORT_FRAME)))

    faults: tuple[str, ...] = ()
    if bearing and rpm and np.isfinite(rpm):
        found = diagnose_centred(values, rate, bearing, rpm)
        bands, lines, faults = found.kurtogram, [e.prominence for e in found.lines], found.faults
    else:  # without a speed, or at a standstill, no fault has a frequency
        top = default_max_frequency(rate)
        bands = demodulate(values, rate, top, STRETCH, kurtogram_edges(rate, top))
        lines = [np.nan] * len(FAULTS) * bool(bearing)
    figures.append(10 * np.log10(bands.prominence[:, 3:].max(initial=1)))
    return [*map(float, figures), *lines], faults


def signal_features(
    signal: ArrayLike, rate: float, bearing: Bearing | None = None, rpm: float | None = None
) -> dict[str, float]:
    """Levels, band energies and impulsiveness; with a bearing and its speed, each fault's lines.

    Parameters
    ----------
    signal : array of shape (n_samples,)
    rate : float
        The sample rate in Hz.
    bearing : Bearing, optional
    rpm : float, optional

    Returns
    -------
    dict
        Each feature's value by its name.
    """
    check_rate(rate)
    return dict(
        zip(
            feature_names(rate, bearing),
            measure_channel(signal, rate, bearing, rpm)[0],
            strict=True,
        )
    )
