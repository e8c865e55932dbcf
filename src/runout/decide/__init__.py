"""Costs and policies: what to do with a unit of a given risk."""

from runout.decide._outlook import Aim, Outlook, shown_outcomes
from runout.decide._policy import (
    ACTIONS,
    INSPECT,
    PASS,
    SCRAP,
    Costs,
    Demands,
    Policy,
    learn_policy,
)
from runout.decide._review import blanket_costs, review, sweep

__all__ = [
    "ACTIONS",
    "INSPECT",
    "PASS",
    "SCRAP",
    "Aim",
    "Costs",
    "Demands",
    "Outlook",
    "Policy",
    "blanket_costs",
    "learn_policy",
    "review",
    "shown_outcomes",
    "sweep",
]
