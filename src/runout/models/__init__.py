"""Estimators, their blend and its calibration. Fitting code is imported on first use."""

from typing import TYPE_CHECKING

from runout.data.lazy import lazy_exports
from runout.models._blend import Blend, fit_blend, member_outputs, probabilities, row_losses
from runout.models._calibration import Calibration
from runout.models._fit_options import FitOptions
from runout.models._gaussian_process import GaussianProcess, GaussianProcessMember
from runout.models._imbalance import rebalance
from runout.models._kernel import KernelMember
from runout.models._lasso_path import LassoLoss, lasso_path
from runout.models._members import LinearMember, Member, Scaler, ShiftedMember, TreeMember
from runout.models._mlp import MLPMember, fit_mlp
from runout.models._pls import SpectrumMember
from runout.models._registry import (
    CLASSES_ONLY,
    MEMBERS,
    choose_members,
    fit_function,
    usual_weights,
)
from runout.models._residuals import ResidualDistribution
from runout.models._self_training import with_pseudo_labels

if TYPE_CHECKING:
    from runout.models._fit_cart import fit_small_tree as fit_small_tree
    from runout.models._fit_gaussian_process import fit_gaussian_process as fit_gaussian_process
    from runout.models._fit_multilabel import fit_multilabel_boosting as fit_multilabel_boosting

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
    "Calibration",
    "FitOptions",
    "GaussianProcess",
    "GaussianProcessMember",
    "KernelMember",
    "LassoLoss",
    "LinearMember",
    "MLPMember",
    "Member",
    "ResidualDistribution",
    "Scaler",
    "ShiftedMember",
    "SpectrumMember",
    "TreeMember",
    "choose_members",
    "fit_blend",
    "fit_function",
    "fit_mlp",
    "lasso_path",
    "member_outputs",
    "probabilities",
    "rebalance",
    "row_losses",
    "usual_weights",
    "with_pseudo_labels",
]
__getattr__ = lazy_exports(
    __name__,
    dict.fromkeys((*ESTIMATORS, "load_estimator"), "_estimators")
    | dict.fromkeys(NETWORKS, "_network_estimators")
    | {
        "IsolationForest": "_isolation_estimator",
        "entropy_memberships": "_fit_svm",
        "fit_gaussian_process": "_fit_gaussian_process",
        "fit_multilabel_boosting": "_fit_multilabel",
        "fit_small_tree": "_fit_cart",
    },
)
