"""Lifetimes and wear: life distributions, health indicators, degradation and replacement."""

from runout.survival._augmentation import WearPaths, fit_wear_paths, generate_like, generate_lives
from runout.survival._calibration import ErrorQuantiles, learn_error_quantiles
from runout.survival._degradation import DegradationModel, Priors, fit_degradation, prior_names
from runout.survival._expression import Expression
from runout.survival._fusion import SensorFusion, learn_fusion
from runout.survival._health import PrognosticScores, prognostic_scores, wear_onset, wear_onsets
from runout.survival._histories import (
    LEVELS,
    LOWER,
    MASSES,
    MEDIAN,
    UPPER,
    LifeForecast,
    LifeHistories,
    failure_probability,
)
from runout.survival._laws import LAWS, DegradationScale, ended_at_threshold, first_readings
from runout.survival._lifetimes import (
    FAMILIES,
    KaplanMeier,
    LifeDistribution,
    Lifetimes,
    b_life_bounds,
    best_life_distribution,
    fit_life_law,
    kaplan_meier,
    standard_quantile,
)
from runout.survival._particles import ParticleFilterModel, fit_custom_law
from runout.survival._predictive import predictive_remaining
from runout.survival._replacement import (
    ReplacementCosts,
    ReplacementRule,
    best_interval,
    hindsight_interval,
    optimal_waits,
    overdue_age,
    replacement_ages,
)
from runout.survival._similarity import SimilarityModel

__all__ = [
    "FAMILIES",
    "LAWS",
    "LEVELS",
    "LOWER",
    "MASSES",
    "MEDIAN",
    "UPPER",
    "DegradationModel",
    "DegradationScale",
    "ErrorQuantiles",
    "Expression",
    "KaplanMeier",
    "LifeDistribution",
    "LifeForecast",
    "LifeHistories",
    "Lifetimes",
    "ParticleFilterModel",
    "Priors",
    "PrognosticScores",
    "ReplacementCosts",
    "ReplacementRule",
    "SensorFusion",
    "SimilarityModel",
    "WearPaths",
    "b_life_bounds",
    "best_interval",
    "best_life_distribution",
    "ended_at_threshold",
    "failure_probability",
    "first_readings",
    "fit_custom_law",
    "fit_degradation",
    "fit_life_law",
    "fit_wear_paths",
    "generate_like",
    "generate_lives",
    "hindsight_interval",
    "kaplan_meier",
    "learn_error_quantiles",
    "learn_fusion",
    "optimal_waits",
    "overdue_age",
    "predictive_remaining",
    "prior_names",
    "prognostic_scores",
    "replacement_ages",
    "standard_quantile",
    "wear_onset",
    "wear_onsets",
]
