"""Readings and logs of machines over time to a ``Fleet``, for training and for scoring."""

from runout.schema.fleet.logs import lookup_rows, read_attributes, read_log
from runout.schema.fleet.records import FleetSchema, read_fleet, reread_fleet

__all__ = [
    "FleetSchema",
    "lookup_rows",
    "read_attributes",
    "read_fleet",
    "read_log",
    "reread_fleet",
]
