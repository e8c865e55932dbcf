"""Bayesian networks, influence diagrams, hidden Markov models, POMDPs and random fields."""

from typing import TYPE_CHECKING

from runout.data.lazy import lazy_exports

if TYPE_CHECKING:
    from runout.bayes._binning import (
        OTHER,
        ColumnBinning,
        categorical_binning,
        encode_cases,
        learn_binning,
    )
    from runout.bayes._diagnosis import (
        DiagnosticModel,
        RankedCause,
        evidence_contributions,
    )
    from runout.bayes._diagram import (
        DiagramDefinition,
        InfluenceDiagram,
        InformationValue,
        Strategy,
        best_strategy,
        fixed_choice_costs,
        values_of_information,
    )
    from runout.bayes._files import is_model_file, read_model, read_network
    from runout.bayes._hmm import (
        WearHistories,
        WearModel,
        WearPreprocessor,
        fit_wear_model,
        step_counts,
        step_length,
    )
    from runout.bayes._inference import (
        Beliefs,
        conflicting_evidence,
        infer,
        infer_case,
        marginal,
        most_probable_explanation,
        posteriors,
    )
    from runout.bayes._learning import (
        CaseTable,
        NetworkLearner,
        empty_network,
        fit_tables,
        learn_network,
        uncertainty_coefficients,
    )
    from runout.bayes._maintenance import (
        CostRates,
        MaintenanceCosts,
        ReplayedRule,
        WearFit,
        cheapest_interval,
        first_stops,
        fixed_interval_cost_rates,
        maintenance_policy,
        maintenance_pomdp,
        simulate_cost_rates,
    )
    from runout.bayes._network import MISSING, BayesianNetwork
    from runout.bayes._pbvi import solve_pomdp
    from runout.bayes._pomdp import Pomdp, PomdpPolicy
    from runout.bayes._query import CaseQuery
    from runout.bayes._repair import repair_order
    from runout.bayes._structure import ArcConstraints
    from runout.bayes.field import systematic_failures

__all__ = [
    "MISSING",
    "OTHER",
    "ArcConstraints",
    "BayesianNetwork",
    "Beliefs",
    "CaseQuery",
    "CaseTable",
    "ColumnBinning",
    "CostRates",
    "DiagnosticModel",
    "DiagramDefinition",
    "InfluenceDiagram",
    "InformationValue",
    "MaintenanceCosts",
    "NetworkLearner",
    "Pomdp",
    "PomdpPolicy",
    "RankedCause",
    "ReplayedRule",
    "Strategy",
    "WearFit",
    "WearHistories",
    "WearModel",
    "WearPreprocessor",
    "best_strategy",
    "categorical_binning",
    "cheapest_interval",
    "conflicting_evidence",
    "empty_network",
    "encode_cases",
    "evidence_contributions",
    "first_stops",
    "fit_tables",
    "fit_wear_model",
    "fixed_choice_costs",
    "fixed_interval_cost_rates",
    "infer",
    "infer_case",
    "is_model_file",
    "learn_binning",
    "learn_network",
    "maintenance_policy",
    "maintenance_pomdp",
    "marginal",
    "most_probable_explanation",
    "posteriors",
    "read_model",
    "read_network",
    "repair_order",
    "simulate_cost_rates",
    "solve_pomdp",
    "step_counts",
    "step_length",
    "systematic_failures",
    "uncertainty_coefficients",
    "values_of_information",
]

_HOMES = {
    "_binning": ("OTHER", "ColumnBinning", "encode_cases", "learn_binning", "categorical_binning"),
    "_diagram": (
        "DiagramDefinition",
        "InfluenceDiagram",
        "Strategy",
        "InformationValue",
        "best_strategy",
        "fixed_choice_costs",
        "values_of_information",
    ),
    "_files": ("is_model_file", "read_model", "read_network"),
    "_hmm": (
        "WearPreprocessor",
        "step_counts",
        "step_length",
        "WearHistories",
        "WearModel",
        "fit_wear_model",
    ),
    "_inference": (
        "Beliefs",
        "conflicting_evidence",
        "infer",
        "infer_case",
        "marginal",
        "most_probable_explanation",
        "posteriors",
    ),
    "_learning": (
        "CaseTable",
        "NetworkLearner",
        "fit_tables",
        "learn_network",
        "uncertainty_coefficients",
        "empty_network",
    ),
    "_maintenance": (
        "ReplayedRule",
        "cheapest_interval",
        "first_stops",
        "CostRates",
        "WearFit",
        "MaintenanceCosts",
        "fixed_interval_cost_rates",
        "maintenance_policy",
        "maintenance_pomdp",
        "simulate_cost_rates",
    ),
    "_network": ("MISSING", "BayesianNetwork"),
    "_pbvi": ("solve_pomdp",),
    "_pomdp": ("PomdpPolicy", "Pomdp"),
    "_repair": ("repair_order",),
    "_structure": ("ArcConstraints",),
    "_diagnosis": ("DiagnosticModel", "RankedCause", "evidence_contributions"),
    "_query": ("CaseQuery",),
    "field": ("systematic_failures",),
}
__getattr__ = lazy_exports(
    __name__, {name: home for home, names in _HOMES.items() for name in names}
)
