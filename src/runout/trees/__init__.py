"""Every tree model in one flat form, with one predictor and one exact TreeSHAP."""

from runout.trees._build import oblivious_forest, prune_tree
from runout.trees._convert import from_lightgbm, from_sklearn
from runout.trees._forest import Forest
from runout.trees._grow import grow_best_tree, grow_random_tree
from runout.trees._isolation import average_path_length, isolation_forest, isolation_scores
from runout.trees._rules import LeafRule, describe_range, extract_rules
from runout.trees._shap import tree_shap

__all__ = [
    "Forest",
    "LeafRule",
    "average_path_length",
    "describe_range",
    "extract_rules",
    "from_lightgbm",
    "from_sklearn",
    "grow_best_tree",
    "grow_random_tree",
    "isolation_forest",
    "isolation_scores",
    "oblivious_forest",
    "prune_tree",
    "tree_shap",
]
