"""Estimators, their blend and its calibration. Whatever fits a model is imported on first use."""

from typing import TYPE_CHECKING

from runout.data.lazy import lazy_exports
from runout.models._blend import Blend, fit_blend, member_outputs, probabilities
from runout.models._calibration import Tuning
from runout.models._catalogue import CLASSES_ONLY, MEMBERS, choose_members, fitter
from runout.models._effort import Effort
from runout.models._imbalance import rebalanced
from runout.models._kernel import KernelMember
from runout.models._lasso_path import Loss, lasso_path
from runout.models._members import LinearMember, Member, Scaler, ShiftedMember, TreeMember
from runout.models._net import NetMember, fit_net
from runout.models._self_training import with_pseudo_labels
from runout.models._spread import Spread

if TYPE_CHECKING:
    from runout.models._fit_cart import fit_small_tree as fit_small_tree
    from runout.models._fit_heads import fit_heads as fit_heads

ESTIMATORS = (
    "SVC",
    "SVR",
    "AdaBoostClassifier",
    "CARTClassifier",
    "CARTRegressor",
    "EntropyFuzzySVC",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "LassoClassifier",
    "LassoRegressor",
    "LinearRegression",
    "LogisticRegression",
    "PLSClassifier",
    "PLSRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "StochasticDiscriminationClassifier",
)
NETWORKS = (
    "GRUClassifier",
    "GRURegressor",
    "LSTMClassifier",
    "LSTMRegressor",
    "RNNClassifier",
    "RNNRegressor",
)

__all__ = [
    "CLASSES_ONLY",
    "ESTIMATORS",
    "MEMBERS",
    "NETWORKS",
    "Blend",
    "Effort",
    "KernelMember",
    "LinearMember",
    "Loss",
    "Member",
    "NetMember",
    "Scaler",
    "ShiftedMember",
    "Spread",
    "TreeMember",
    "Tuning",
    "choose_members",
    "fit_blend",
    "fit_net",
    "fitter",
    "lasso_path",
    "member_outputs",
    "probabilities",
    "rebalanced",
    "with_pseudo_labels",
]
__getattr__ = lazy_exports(
    __name__,
    dict.fromkeys((*ESTIMATORS, "load_estimator"), "_estimators")
    | dict.fromkeys(NETWORKS, "_network_estimators")
    | {
        "IsolationForest": "_isolation_estimator",
        "entropy_memberships": "_fit_svm",
        "fit_heads": "_fit_heads",
        "fit_small_tree": "_fit_cart",
    },
)
