"""The options of an FPCA fit, and the record of its model selection."""

from dataclasses import dataclass
from typing import Literal

Method = Literal["direct", "bspline", "pspline", "fourier", "wavelet", "sparse"]
Criterion = Literal["bic", "gcv"]


@dataclass(frozen=True)
class FPCAOptions:
    """Options of a fit. Those that are None are chosen from the data."""

    method: Method | None = None
    components: int | None = None
    knots: int | None = None  # inner knots; sine and cosine pairs; or wavelets kept
    degree: int | None = None  # of the spline, or of the polynomials that the wavelets reproduce
    penalty: float | None = None  # on second differences: of coefficients, or of eigenfunctions
    criterion: Criterion = "bic"
    period: float | None = None


@dataclass(frozen=True)
class ModelCandidate:
    family: str
    size: float
    score: float  # lower is better


@dataclass(frozen=True)
class ModelSelection:
    """The models that were tried, and the one that was taken."""

    words: str
    criterion: str
    size_label: str
    path: tuple[ModelCandidate, ...]
    chosen: ModelCandidate
    settings: dict[str, float]
