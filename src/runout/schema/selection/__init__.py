"""Selecting and shaping tables: ``--where``, ``--derive``, ``--valid`` and ``--inputs``.

The pipeline activates a ``Selector`` while a question reads. Every table that is loaded then
passes through it, so a question needs no code for these options.
"""

from runout.schema.selection.selection import Selection
from runout.schema.selection.selector import OUTSIDE, Selector, current_selector

__all__ = ["OUTSIDE", "Selection", "Selector", "current_selector"]
