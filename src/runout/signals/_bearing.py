"""Bearing fault frequencies, and their detection in the envelope spectrum."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from runout.data.errors import InputError
from runout.data.tags import saved
from runout.signals._envelope import (
    STRETCH,
    EnvelopeSpectrum,
    Kurtogram,
    demodulate,
    kurtogram_edges,
)
from runout.signals._levels import centre_signal, check_rate
from runout.signals._spectra import to_float32

FAULTS = ("outer race", "inner race", "rolling element", "cage")

_HARMONICS = 3
_SLIP = 0.02  # by which true frequencies may differ from those of geometry and nominal speed
_TURNS = 60  # of the shaft, that a stretch should hold
_FEWEST_STRIKES = 5  # in a recording, for a line to be told from zero
# Noise passes k times its median power with probability 2^-k.
_CLEAR, _SUPPORTING = 16.0, 8.0
# A long recording shows faint lines of any bearing. A fault's lines also have some strength:
_LEAST_DEPTH = 0.1
_LEAST_OVER_NOISE = -6.0  # dB, against all the noise between one harmonic and the next
_LEAST_SHARE = 0.25  # of the deepest fault's depth


@saved("signals.bearing")
@dataclass(frozen=True)
class Bearing:
    """The geometry of a rolling bearing whose inner ring turns.

    Parameters
    ----------
    elements : int
        The number of balls or rollers.
    element_diameter, pitch_diameter : float
        Both in the same unit.
    contact_angle : float
        In degrees.
    """

    elements: int
    element_diameter: float
    pitch_diameter: float
    contact_angle: float = 0.0

    def __post_init__(self) -> None:
        if self.elements < 3 or self.elements % 1 or not 0 <= self.contact_angle <= 90:
            raise InputError(
                "A bearing has a whole number of at least 3 rolling elements, and a contact angle "
                "from 0 to 90 degrees"
            )
        if not 0 < self.element_diameter < self.pitch_diameter < math.inf:
            raise InputError("A rolling element's diameter lies between 0 and the pitch diameter")

    def frequencies(self, rpm: float) -> dict[str, float]:
        """How often each fault strikes. A rolling element strikes twice per spin.

        Parameters
        ----------
        rpm : float

        Returns
        -------
        dict
            The frequency in Hz of the outer race, inner race, rolling element and cage.
        """
        ratio, shaft = self.element_diameter / self.pitch_diameter, abs(rpm) / 60
        slant = ratio * math.cos(math.radians(self.contact_angle))
        cage = shaft * (1 - slant) / 2
        outer, inner = self.elements * cage, self.elements * (shaft - cage)
        return dict(zip(FAULTS, (outer, inner, shaft * (1 - slant**2) / ratio, cage), strict=True))


@dataclass(frozen=True)
class FaultLine:
    """The strongest spectral line for one fault. NaN where the signal cannot show it."""

    fault: str
    expected: float  # Hz
    found: float = math.nan
    prominence: float = math.nan  # dB over the floor, as the mean of three harmonics
    depth: float = math.nan  # of the first harmonic
    is_clear: bool = False
    envelope: EnvelopeSpectrum | None = None


@dataclass(frozen=True)
class BearingDiagnosis:
    lines: tuple[FaultLine, ...]  # in the order of FAULTS
    kurtogram: Kurtogram
    shaft: float  # Hz

    @property
    def faults(self) -> tuple[str, ...]:
        """The faults that the envelope spectrum shows, deepest first."""
        clear = [line for line in self.lines if line.is_clear and not self._is_sideband(line)]
        # The cage carries the elements through the load, so its line comes with other faults too.
        clear = [line for line in clear if line.fault != "cage"] or clear
        clear.sort(key=lambda line: -line.depth)
        return tuple(line.fault for line in clear if line.depth >= _LEAST_SHARE * clear[0].depth)

    def _is_sideband(self, line: FaultLine) -> bool:
        """Whether a short recording cannot tell it from a sideband of a stronger fault."""
        *others, cage = self.lines
        stronger = [each.found for each in others if each.prominence > line.prominence]
        steps = np.outer([self.shaft, cage.expected], [1, 2, 3]).reshape(-1, 1)
        apart = np.abs(np.abs(np.subtract(stronger, line.found)) - steps)
        return bool((apart < 1.5 * self.kurtogram.frequencies[1]).any())


def diagnose(signal: ArrayLike, rate: float, bearing: Bearing, rpm: float) -> BearingDiagnosis:
    """Look for each bearing fault's harmonics in the envelope spectrum of every band.

    Parameters
    ----------
    signal : array of shape (n_samples,)
    rate : float
        The sample rate in Hz.
    bearing : Bearing
    rpm : float
        The shaft's speed, to within 2%.

    Returns
    -------
    BearingDiagnosis
        The ``faults`` that were found, strongest first, and the evidence in ``lines``.

    Examples
    --------
    >>> from runout.simulate.bearings import simulate_vibration
    >>> diagnose(simulate_vibration("outer race"), 12_000, Bearing(9, 7.94, 39.04), rpm=1800).faults
    ('outer race',)
    """
    check_rate(rate)
    if rpm is None or not 0 < abs(rpm) < math.inf:
        raise InputError(f"The speed cannot be {rpm}. Give it in revolutions per minute.")
    return diagnose_centred(to_float32(centre_signal(signal))[0], rate, bearing, rpm)


def diagnose_centred(
    values: np.ndarray, rate: float, bearing: Bearing, rpm: float
) -> BearingDiagnosis:
    """As ``diagnose``, of values that are centred and scaled already."""
    expected, shaft = bearing.frequencies(rpm), abs(rpm) / 60
    top = (_HARMONICS + 0.3) * max(expected.values())
    bands = demodulate(values, rate, top, max(STRETCH, _TURNS / shaft), kurtogram_edges(rate, top))
    turning = _shaft_lines(bands, shaft)
    return BearingDiagnosis(
        tuple(_fault_line(bands, *each, turning) for each in expected.items()), bands, shaft
    )


def _harmonic_candidates(
    bands: Kurtogram, frequency: float, harmonics: int
) -> tuple[np.ndarray, np.ndarray]:
    """Candidate frequencies near one, in bins, and their prominence: bands x tries x harmonics."""
    centre = frequency / bands.frequencies[1]
    reach = math.ceil(_SLIP * centre * harmonics)
    tries = centre + np.arange(-reach, reach + 1) / harmonics
    lines = np.rint(tries[:, None] * np.arange(1, harmonics + 1)).astype(int)
    if centre < _FEWEST_STRIKES or lines.max() >= len(bands.frequencies):
        return tries[:0], np.zeros((len(bands.bands), 0, harmonics))
    return tries, bands.prominence[:, lines]


def _shaft_lines(bands: Kurtogram, shaft: float) -> np.ndarray:
    """Per band: where the shaft itself modulates the signal, or NaN."""
    tries, heights = _harmonic_candidates(bands, shaft, 2)
    if not len(tries):
        return np.full(len(heights), np.nan)
    best = np.log1p(heights).sum(axis=2).argmax(axis=1)
    return np.where(heights[np.arange(len(best)), best, 0] >= _CLEAR, tries[best], np.nan)


def _fault_line(bands: Kurtogram, fault: str, expected: float, turning: np.ndarray) -> FaultLine:
    tries, heights = _harmonic_candidates(bands, expected, _HARMONICS)
    if not len(tries):
        return FaultLine(fault, expected)
    decibels = 10 * np.log10(np.maximum(heights, 1)).mean(axis=2)
    depths = bands.depths[:, np.rint(tries).astype(int)]
    # A rub or a loose part strikes at multiples of the shaft's speed, which a bearing never does.
    multiples = np.maximum(np.rint(tries / turning[:, None]), 1)
    is_shaft = np.abs(tries - multiples * turning[:, None]) < 1 + multiples / 4
    is_clear = (heights[:, :, 0] >= _CLEAR) & (heights[:, :, 1:].max(axis=2) >= _SUPPORTING)
    is_clear &= (depths >= _LEAST_DEPTH) & (decibels - 10 * np.log10(tries) >= _LEAST_OVER_NOISE)
    is_clear &= ~is_shaft
    band, at = np.unravel_index((decibels + 1000 * is_clear).argmax(), decibels.shape)
    figures = (tries[at] * bands.frequencies[1], decibels[band, at], depths[band, at])
    found, prominence, depth = map(float, figures)
    envelope = bands.spectrum(int(band))
    return FaultLine(fault, expected, found, prominence, depth, bool(is_clear[band, at]), envelope)
