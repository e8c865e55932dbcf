"""Time series: ARIMA models, tests and decomposition. They are imported on first use."""

from typing import TYPE_CHECKING

from runout.data.lazy import lazy_exports

if TYPE_CHECKING:
    from runout.series._arima import Z90, Arima, ArimaOrder, Forecast, RegressionTerms, Season
    from runout.series._checks import (
        HypothesisTest,
        adf,
        autocorrelations,
        kpss,
        ljung_box,
        normality,
        variance_bursts,
        variance_shift,
    )
    from runout.series._decomposition import SeasonalDecomposition, decompose
    from runout.series._estimate import Fit
    from runout.series._fitting import auto_arima, fit_arima, fit_many
    from runout.series._outliers import detect_outliers, find_level_shifts
    from runout.series._seasons import find_seasons

_HOMES = {
    "_arima": ("Z90", "Arima", "Forecast", "Season", "ArimaOrder", "RegressionTerms"),
    "_checks": (
        *("HypothesisTest", "adf", "autocorrelations", "kpss", "ljung_box", "normality"),
        *("variance_bursts", "variance_shift"),
    ),
    "_decomposition": ("SeasonalDecomposition", "decompose"),
    "_estimate": ("Fit",),
    "_fitting": ("auto_arima", "fit_arima", "fit_many"),
    "_outliers": ("detect_outliers", "find_level_shifts"),
    "_seasons": ("find_seasons",),
}
__getattr__ = lazy_exports(__name__, {n: home for home, names in _HOMES.items() for n in names})

__all__ = [
    "Z90",
    "Arima",
    "ArimaOrder",
    "Fit",
    "Forecast",
    "HypothesisTest",
    "RegressionTerms",
    "Season",
    "SeasonalDecomposition",
    "adf",
    "auto_arima",
    "autocorrelations",
    "decompose",
    "detect_outliers",
    "find_level_shifts",
    "find_seasons",
    "fit_arima",
    "fit_many",
    "kpss",
    "ljung_box",
    "normality",
    "variance_bursts",
    "variance_shift",
]
