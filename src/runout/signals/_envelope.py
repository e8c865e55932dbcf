"""Envelope analysis: repeating impacts show as lines in the spectrum of a band's envelope."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy  # which loads its transforms when they are first used
from numpy.typing import ArrayLike

from runout.data.errors import InputError
from runout.signals._levels import centre_signal, check_rate
from runout.signals._spectra import hann, to_float32

STRETCH = 4.0  # seconds; over longer ones a wandering speed smears the lines
_LEVELS = 4
_FLOOR_LINES = 32
_TAPER = 0.02  # of the length, at either end


@dataclass(frozen=True)
class EnvelopeSpectrum:
    frequencies: np.ndarray
    depths: np.ndarray  # amplitudes of the squared envelope, as shares of its mean
    band: tuple[float, float]  # that was demodulated, in Hz


@dataclass(frozen=True)
class Kurtogram:
    """Kurtosis and envelope spectra of the whole band, and of its halves, quarters and eighths."""

    bands: np.ndarray  # bands x (low, high)
    kurtosis: np.ndarray  # of each band's envelope: 0 for noise
    frequencies: np.ndarray
    depths: np.ndarray  # bands x frequencies

    def spectrum(self, band: int) -> EnvelopeSpectrum:
        low, high = self.bands[band].tolist()
        return EnvelopeSpectrum(self.frequencies, self.depths[band], (low, high))

    @cached_property
    def prominence(self) -> np.ndarray:
        """The power of each line over the median of those around it."""
        powers, count = self.depths**2, self.depths.shape[1]
        size = min(_FLOOR_LINES, count)
        starts = np.r_[np.arange(0, count - size, size), count - size]
        floors = np.sort(powers[:, starts[:, None] + np.arange(size)], axis=2)[:, :, size // 2]
        place = np.interp(np.arange(count), starts + size / 2, np.arange(len(starts)))
        before = place.astype(int)
        after, share = np.minimum(before + 1, len(starts) - 1), place - before
        # The last term keeps the rounding in a pure tone's envelope from passing for lines.
        return powers / (floors[:, before] * (1 - share) + floors[:, after] * share + 1e-10)


def demodulate(
    values: np.ndarray, rate: float, top: float, stretch: float, levels: list[np.ndarray]
) -> Kurtogram:
    """The kurtogram for ``levels`` of evenly spaced edges in Hz, averaged over stretches."""
    pieces = max(int(len(values) / (stretch * rate)), 1)
    size = scipy.fft.prev_fast_len(len(values) // pieces, real=True)
    kept = int(min(top * size / rate + 2, size // 2))
    ramp = max(int(_TAPER * size), 2)
    taper = np.r_[
        hann(2 * ramp)[:ramp], np.ones(size - 2 * ramp, np.float32), hann(2 * ramp)[ramp:]
    ]
    count = sum(len(edges) - 1 for edges in levels)
    kurtosis, powers = np.zeros(count), np.zeros((count, kept))
    for piece in values[: pieces * size].reshape(pieces, size):
        lines, first = scipy.fft.rfft(piece * taper), 0
        for edges in levels:
            own = slice(first, first := first + len(edges) - 1)
            start, width = (round(each * size / rate) for each in (edges[0], edges[1] - edges[0]))
            width = max(min(width, (len(lines) - start) // (len(edges) - 1)), 1)
            bands = lines[start : start + width * (len(edges) - 1)].reshape(-1, width)
            # Just enough points that no line up to `top` is aliased.
            points = scipy.fft.next_fast_len(max(width, kept) + kept, real=True)
            squared, weights = (
                np.abs(scipy.fft.ifft(bands, points)) ** 2,
                hann(points) * (2 / points),
            )
            squared /= (squared @ weights)[:, None] + 1e-30
            kurtosis[own] += (squared * squared) @ weights - 2
            powers[own] += np.abs(scipy.fft.rfft((squared - 1) * weights)[:, :kept]) ** 2
    limits = np.vstack([np.column_stack([edges[:-1], edges[1:]]) for edges in levels])
    frequencies = np.arange(kept) * rate / size
    return Kurtogram(limits, kurtosis / pieces, frequencies, 2 * np.sqrt(powers / pieces))


def kurtogram_edges(rate: float, top: float) -> list[np.ndarray]:
    """The edges of each level whose bands are wide enough to carry lines up to ``top``."""
    counts = [2**level for level in range(_LEVELS) if not level or rate / 2 / 2**level >= top]
    return [np.linspace(0, rate / 2, count + 1) for count in counts]


def default_max_frequency(rate: float) -> float:
    return rate / 16


def kurtogram(signal: ArrayLike, rate: float, top: float | None = None) -> Kurtogram:
    """The kurtosis and the envelope spectrum, up to ``top`` Hz, of ever narrower bands."""
    check_rate(rate)
    top = top or default_max_frequency(rate)
    return demodulate(
        to_float32(centre_signal(signal))[0], rate, top, STRETCH, kurtogram_edges(rate, top)
    )


def envelope_spectrum(
    signal: ArrayLike,
    rate: float,
    band: tuple[float, float] | None = None,
    top: float | None = None,
) -> EnvelopeSpectrum:
    """The spectrum of the squared envelope of a band, in which repeating impacts show as lines.

    Parameters
    ----------
    signal : array of shape (n_samples,)
    rate : float
        The sample rate in Hz.
    band : (low, high), optional
        The band to demodulate, in Hz; by default the most impulsive one.
    top : float, optional
        The highest frequency of the result, in Hz.

    Returns
    -------
    EnvelopeSpectrum
        ``frequencies``, ``depths`` (amplitudes over the envelope's mean) and the ``band``.
    """
    if band is None:
        every = kurtogram(signal, rate, top)
        return every.spectrum(int(every.kurtosis.argmax()))
    check_rate(rate)
    if not 0 <= band[0] < band[1] <= rate / 2:
        raise InputError(f"The band {band} must rise, from 0 Hz to at most {rate / 2:g} Hz.")
    values, top = to_float32(centre_signal(signal))[0], top or band[1] - band[0]
    return demodulate(values, rate, top, STRETCH, [np.array(band, float)]).spectrum(0)
