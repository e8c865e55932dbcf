"""Design of experiments on arrays: factors, effects, response surfaces, searches and windows."""

from runout.doe._design import (
    Design,
    DesignFactor,
    ResponseSurface,
    fit_response_surface,
    indicators,
)
from runout.doe._effects import Effects, estimate_effects
from runout.doe._region import TriedRegion
from runout.doe._search import points_at, random_search, settings_at, starting_design
from runout.doe._window import ProcessWindow, grow_window, window_of_parts

__all__ = [
    "Design",
    "DesignFactor",
    "Effects",
    "ProcessWindow",
    "ResponseSurface",
    "TriedRegion",
    "estimate_effects",
    "fit_response_surface",
    "grow_window",
    "indicators",
    "points_at",
    "random_search",
    "settings_at",
    "starting_design",
    "window_of_parts",
]
