"""Anomaly detectors. Each learns from normal rows, then scores and explains new rows."""

from runout.models.detectors._autoencoder import AutoencoderDetector
from runout.models.detectors._covariance import (
    Autoregression,
    GaussianImputer,
    QuadraticDistance,
    mcd_support,
)
from runout.models.detectors._limits import ScoreDistribution
from runout.models.detectors._registry import DETECTORS, Detector

__all__ = [
    "DETECTORS",
    "AutoencoderDetector",
    "Autoregression",
    "Detector",
    "GaussianImputer",
    "QuadraticDistance",
    "ScoreDistribution",
    "mcd_support",
]
