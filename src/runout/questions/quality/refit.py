"""Refitting a quality model: its predictions have a row per unit."""

from runout.pipeline.refit.hook import UnitRefit

REFIT = UnitRefit
