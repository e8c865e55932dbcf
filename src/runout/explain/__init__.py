"""Explanations: SHAP values, LIME, permutation importance and dependency networks."""

from runout.explain._attribution import Attribution, compute_attribution, strongest_interval
from runout.explain._dependency_network import dependency_network
from runout.explain._drivers import Driver, rank_agreement, rank_drivers
from runout.explain._model_agnostic import (
    correlated_groups,
    fit_local_surrogate,
    lime,
    permutation_importance,
    shap_values,
)
from runout.explain._reasons import REASONS, format_cell, unit_reasons

__all__ = [
    "REASONS",
    "Attribution",
    "Driver",
    "compute_attribution",
    "correlated_groups",
    "dependency_network",
    "fit_local_surrogate",
    "format_cell",
    "lime",
    "permutation_importance",
    "rank_agreement",
    "rank_drivers",
    "shap_values",
    "strongest_interval",
    "unit_reasons",
]
