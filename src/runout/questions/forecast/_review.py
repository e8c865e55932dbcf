"""The backtest in figures: metrics, baselines, the leaderboard and the verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from runout.questions.forecast._backtest import Backtest, step_size
from runout.questions.forecast._baselines import MEAN
from runout.questions.forecast._history import History
from runout.validation.metrics import ratio
from runout.validation.resampling import Estimate, estimate
from runout.validation.verdict import Judgement, judge

_ENOUGH_SERIES = 10  # to resample whole series
_MOST_STRETCHES = 30
_LEAST_GAIN = 0.01  # over the mean; two estimates of one mean differ by less
_FEWEST_HORIZONS = 4  # that the held-out steps must span for a verdict of useful


@dataclass(frozen=True)
class Review:
    backtest: Backtest
    scaled: pl.DataFrame  # the series, the lead and each forecast's error in usual changes
    metrics: dict[str, Estimate]
    each: dict[str, dict[str, Estimate]]  # by member and by baseline
    judgement: Judgement | None
    held_back: str  # why the verdict is lower than the gain alone would make it

    @property
    def is_narrow(self) -> bool:
        """Whether the intervals held clearly fewer readings than they should."""
        return self.metrics["coverage"].value < 0.85 and self.metrics["coverage"].high < 0.9


def review(backtest: Backtest, histories: Sequence[History], horizon: int, seed: int) -> Review:
    rows = backtest.rows
    series, actual = rows["series"].to_numpy(), rows["actual"].to_numpy()
    sizes = np.array([step_size(h.y) if h.readings > 1 else 1.0 for h in histories])[series]
    clusters, horizons = _clusters(rows, horizon)
    counts, places = np.bincount(clusters), np.arange(clusters.max() + 1)
    names = ("prediction", *backtest.members, *backtest.baselines)
    # Rounding is no error: a perfect forecast of a straight line must tie with the drift.
    rounding = 1e-8 * sizes + 1e-14 * np.abs(actual)
    errors = {name: np.abs(rows[name].to_numpy() - actual) for name in names}
    errors = {name: np.where(own > rounding, own, 0) for name, own in errors.items()}
    scaled = {name: own / sizes for name, own in errors.items()}

    def figures(**per_row: np.ndarray) -> dict[str, Estimate]:
        sums = {name: np.bincount(clusters, own) for name, own in per_row.items()}

        def card(weights: np.ndarray) -> dict[str, np.ndarray]:
            means = {name: ratio(weights @ own, weights @ counts) for name, own in sums.items()}
            return {name: np.sqrt(own) if name == "rmse" else own for name, own in means.items()}

        return estimate([card], places, seed)

    each = {
        name: figures(mae=errors[name], rmse=errors[name] ** 2, mase=scaled[name]) for name in names
    }
    lower, upper = rows["lower"].to_numpy(), rows["upper"].to_numpy()
    is_inside = (errors["prediction"] == 0) | ((lower <= actual) & (actual <= upper))
    metrics = each.pop("prediction") | figures(coverage=is_inside * 1.0)

    def against(baselines: Sequence[str], among: np.ndarray | slice = slice(None)) -> Judgement:
        sums = {
            name: np.bincount(clusters[among], scaled[name][among], len(places)) for name in names
        }
        return judge(
            "absolute error", sums["prediction"], {n: sums[n] for n in baselines}, places, seed
        )

    judgement, held_back = None, ""
    if len(places) >= 3:
        judgement = against([name for name in backtest.baselines if name != MEAN])
        # Pure noise is forecast far better by its mean than by its last value.
        with_mean = against([MEAN]), against([MEAN], rows["lead"].to_numpy() == 1)
        beats_mean = any(j.gain.low > 0 and j.gain.value > _LEAST_GAIN for j in with_mean)
        if judgement.verdict != "no signal" and not beats_mean:
            judgement = replace(judgement, verdict="no signal")
            held_back = "the plain mean does as well, even one step ahead"
        elif judgement.verdict == "useful" and horizons < _FEWEST_HORIZONS:
            judgement = replace(judgement, verdict="weak")
            held_back = f"the backtest spans fewer than {_FEWEST_HORIZONS} horizons"
    table = rows.select("series", "lead").with_columns(**scaled, inside=is_inside)
    return Review(backtest, table, metrics, each, judgement, held_back)


def _clusters(rows: pl.DataFrame, horizon: int) -> tuple[np.ndarray, float]:
    """Forecasts that err together: a series, or with few of those a stretch of origins as long as
    the horizon. Also how many horizons the held-out steps span in all."""
    origin, lead = pl.col("origin"), pl.col("lead")
    span = (origin + lead).max() - origin.min()
    horizons = float(rows.group_by("series").agg(span=span)["span"].sum()) / horizon
    stretches = (span // horizon).clip(3, _MOST_STRETCHES)
    if rows["series"].n_unique() >= _ENOUGH_SERIES:
        stretches = pl.lit(1)
    stretch = ((origin - origin.min()) * stretches // (origin.max() - origin.min() + 1)).over(
        "series"
    )
    codes = rows.select(pl.col("series") * _MOST_STRETCHES + stretch)[:, 0].to_numpy()
    return np.unique(codes, return_inverse=True)[1], horizons
