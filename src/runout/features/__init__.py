"""Typed data to a matrix whose columns know their source."""

from runout.features._history import History
from runout.features._mixer import Mixer
from runout.features._set import FeatureSet, FeatureStore, learn_features
from runout.features._sources import STRETCHES, Place, Sources, stretch_words
from runout.features._trace_layout import segment_samples

__all__ = [
    "STRETCHES",
    "FeatureSet",
    "FeatureStore",
    "History",
    "Mixer",
    "Place",
    "Sources",
    "learn_features",
    "segment_samples",
    "stretch_words",
]
