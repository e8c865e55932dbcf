"""Detectors of abnormal rows: each learns normal rows, then scores any and says what is odd."""

from runout.models.detectors._autoencoder import Autoencoder
from runout.models.detectors._catalogue import DETECTORS, Detector
from runout.models.detectors._limits import Tail
from runout.models.detectors._quadratic import (
    Autoregression,
    Completion,
    core_rows,
)

__all__ = [
    "DETECTORS",
    "Autoencoder",
    "Autoregression",
    "Completion",
    "Detector",
    "Tail",
    "core_rows",
]
