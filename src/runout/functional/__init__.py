"""Curves as functions: preparation, gridding, smoothing and functional PCA."""

from typing import TYPE_CHECKING

from runout.data.lazy import lazy_exports
from runout.data.steps import PreparationStep, check_sensors
from runout.functional._clusters import CurveClusters, k_means, separated_clusters
from runout.functional._common_grid import MOST_POINTS, CommonGrid
from runout.functional._components import Components, direct_fpca
from runout.functional._decomposition import (
    CurveDecomposition,
    JointComponents,
    decompose_and_score,
    decompose_curves,
    fit_joint_components,
)
from runout.functional._grid import to_grid
from runout.functional._latent import LatentCurveModel
from runout.functional._measures import CurveMeasures, IdealCurve, measure_curves, root_mean_square
from runout.functional._optimum import CurveGoal, best_settings
from runout.functional._outliers import OUTLIER_THRESHOLD, OutlierScale
from runout.functional._preparation import Preparation, learn_preparation
from runout.functional._ragged import take_units, unit_blocks
from runout.functional._response import CurveResponse, explained_share, factor_importances
from runout.functional._selection import FPCAOptions, ModelSelection
from runout.functional._smooth import smooth
from runout.functional._step_state import column_means
from runout.functional._summaries import summarise

if TYPE_CHECKING:
    from runout.functional._estimators import BasisFit, BasisFPCA, DirectFPCA, SparseFPCA
    from runout.functional._transformers import (
        MSC,
        SNV,
        Align,
        Bin,
        Detrend,
        FilterAxis,
        FilterValues,
        Prepare,
        Regrid,
        RemoveBaseline,
        Rescale,
        SavitzkyGolay,
        Thin,
    )


__all__ = [
    "MOST_POINTS",
    "MSC",
    "OUTLIER_THRESHOLD",
    "SNV",
    "Align",
    "BasisFPCA",
    "BasisFit",
    "Bin",
    "CommonGrid",
    "Components",
    "CurveClusters",
    "CurveDecomposition",
    "CurveGoal",
    "CurveMeasures",
    "CurveResponse",
    "Detrend",
    "DirectFPCA",
    "FPCAOptions",
    "FilterAxis",
    "FilterValues",
    "IdealCurve",
    "JointComponents",
    "LatentCurveModel",
    "ModelSelection",
    "OutlierScale",
    "Preparation",
    "PreparationStep",
    "Prepare",
    "Regrid",
    "RemoveBaseline",
    "Rescale",
    "SavitzkyGolay",
    "SparseFPCA",
    "Thin",
    "best_settings",
    "check_sensors",
    "column_means",
    "decompose_and_score",
    "decompose_curves",
    "direct_fpca",
    "explained_share",
    "factor_importances",
    "fit_joint_components",
    "k_means",
    "learn_preparation",
    "measure_curves",
    "root_mean_square",
    "separated_clusters",
    "smooth",
    "summarise",
    "take_units",
    "to_grid",
    "unit_blocks",
]
# Whatever is not imported above is a scikit-learn class, which is slow to import.
__getattr__ = lazy_exports(
    __name__,
    {n: "_estimators" if n.endswith(("FPCA", "Fit")) else "_transformers" for n in __all__},
)
