"""A fleet's records to a matrix with a row per moment, each from its own machine's past."""

from runout.features.fleet._coder import FleetCoder, Matrix
from runout.features.fleet._norms import Norms
from runout.features.fleet._records import Entries, Records
from runout.features.fleet._sensors import Measure
from runout.features.fleet._spans import Spans, choose_spans, round_span, usual_interval

__all__ = [
    "Entries",
    "FleetCoder",
    "Matrix",
    "Measure",
    "Norms",
    "Records",
    "Spans",
    "choose_spans",
    "round_span",
    "usual_interval",
]
