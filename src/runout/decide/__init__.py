"""Costs and policies: what to do with a unit of a given risk."""

from runout.decide._policy import (
    ACTIONS,
    INSPECT,
    PASS,
    SCRAP,
    Costs,
    PolicyConstraints,
    ThresholdPolicy,
    learn_policy,
)
from runout.decide._predictions import Predictions, TargetSpec, decode_outcomes
from runout.decide._summary import constant_policy_costs, summarise_decision, threshold_curve

__all__ = [
    "ACTIONS",
    "INSPECT",
    "PASS",
    "SCRAP",
    "Costs",
    "PolicyConstraints",
    "Predictions",
    "TargetSpec",
    "ThresholdPolicy",
    "constant_policy_costs",
    "decode_outcomes",
    "learn_policy",
    "summarise_decision",
    "threshold_curve",
]
