"""Curves as functions: preparation, gridding, smoothing and functional PCA."""

from typing import TYPE_CHECKING

from runout.data.lazy import lazy_exports
from runout.data.steps import PreparationStep, check_sensors
from runout.functional._common_grid import MOST_POINTS, CommonGrid
from runout.functional._components import Components, direct_fpca
from runout.functional._decomposition import (
    Decomposition,
    Joint,
    decompose,
    decompose_and_score,
    fit_joint,
)
from runout.functional._design import Design, Factor, Surface, fit_surface
from runout.functional._grid import to_grid
from runout.functional._latent import Latent
from runout.functional._optimum import Wish, best_settings
from runout.functional._preparation import Preparation, learn_preparation
from runout.functional._ragged import blocks, take
from runout.functional._reference import column_means
from runout.functional._selection import FitOptions, Selection
from runout.functional._smooth import smooth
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
    "SNV",
    "Align",
    "BasisFPCA",
    "BasisFit",
    "Bin",
    "CommonGrid",
    "Components",
    "Decomposition",
    "Design",
    "Detrend",
    "DirectFPCA",
    "Factor",
    "FilterAxis",
    "FilterValues",
    "FitOptions",
    "Joint",
    "Latent",
    "Preparation",
    "PreparationStep",
    "Prepare",
    "Regrid",
    "RemoveBaseline",
    "Rescale",
    "SavitzkyGolay",
    "Selection",
    "SparseFPCA",
    "Surface",
    "Thin",
    "Wish",
    "best_settings",
    "blocks",
    "check_sensors",
    "column_means",
    "decompose",
    "decompose_and_score",
    "direct_fpca",
    "fit_joint",
    "fit_surface",
    "learn_preparation",
    "smooth",
    "summarise",
    "take",
    "to_grid",
]
# Whatever is not imported above is a scikit-learn class, which is slow to import.
__getattr__ = lazy_exports(
    __name__,
    {n: "_estimators" if n.endswith(("FPCA", "Fit")) else "_transformers" for n in __all__},
)
