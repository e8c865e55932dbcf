"""Feature matrices from typed data, with the source of every column."""

from runout.features._feature_set import FeatureCache, FeatureSet, learn_features
from runout.features._history import OutcomeHistory
from runout.features._perturbation import FeaturePerturber
from runout.features._sources import STRETCHES, SourceRegion, SourceShares, describe_interval
from runout.features._summaries import summarise_traces
from runout.features._text import in_quotes, strongest_phrases
from runout.features._trace_layout import segment_samples

__all__ = [
    "STRETCHES",
    "FeatureCache",
    "FeaturePerturber",
    "FeatureSet",
    "OutcomeHistory",
    "SourceRegion",
    "SourceShares",
    "describe_interval",
    "in_quotes",
    "learn_features",
    "segment_samples",
    "strongest_phrases",
    "summarise_traces",
]
