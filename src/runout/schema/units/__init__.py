"""Tables and traces to ``Units``, for training and for scoring."""

from runout.schema.units.scoring import reread_units
from runout.schema.units.training import read_units

__all__ = ["read_units", "reread_units"]
