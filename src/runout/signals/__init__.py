"""Vibration and sound: levels, spectra, envelopes and bearing faults, on plain arrays.

Every function takes one channel, and its sample rate in Hz where that matters.
"""

from runout.signals._bearing import FAULTS, Bearing, BearingDiagnosis, FaultLine, diagnose
from runout.signals._envelope import EnvelopeSpectrum, Kurtogram, envelope_spectrum, kurtogram
from runout.signals._features import feature_names, measure_channel, signal_features
from runout.signals._levels import crest_factor, kurtosis, rms
from runout.signals._spectra import band_energies, downsample, spectral_kurtosis, spectrum

__all__ = [
    "FAULTS",
    "Bearing",
    "BearingDiagnosis",
    "EnvelopeSpectrum",
    "FaultLine",
    "Kurtogram",
    "band_energies",
    "crest_factor",
    "diagnose",
    "downsample",
    "envelope_spectrum",
    "feature_names",
    "kurtogram",
    "kurtosis",
    "measure_channel",
    "rms",
    "signal_features",
    "spectral_kurtosis",
    "spectrum",
]
