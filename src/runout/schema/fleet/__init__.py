"""Readings and logs of machines over time to a ``Fleet``, for training and for scoring."""

from runout.schema.fleet.logs import places_in, read_attributes, read_log
from runout.schema.fleet.records import FleetReading, as_in_training, read_fleet, reread_fleet

__all__ = [
    "FleetReading",
    "as_in_training",
    "places_in",
    "read_attributes",
    "read_fleet",
    "read_log",
    "reread_fleet",
]
