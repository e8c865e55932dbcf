"""The backtest in figures: metrics, baselines, the leaderboard and the verdict."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from runout.questions.forecast._backtest import RollingBacktest
from runout.questions.forecast._data import ForecastData
from runout.validation.metrics import ratio
from runout.validation.origins import MEAN, mean_change
from runout.validation.resampling import Estimate, estimate
from runout.validation.rolling import forecast_clusters
from runout.validation.verdict import Judgement, judge

_LEAST_GAIN = 0.01  # over the mean; two estimates of one mean differ by less
_FEWEST_HORIZONS = 4  # that the held-out steps must span for a verdict of useful


class BacktestPerformance:
    """``scaled`` has each forecast's series, lead, scaled errors and whether it was ``inside``.

    ``each`` has the metrics by member and by baseline.
    """

    def __init__(self, backtest: RollingBacktest, data: ForecastData, seed: int) -> None:
        self.backtest, self._seed, rows = backtest, seed, backtest.rows
        self._clusters, horizons = forecast_clusters(rows, data.schema.horizon)
        self._counts = np.bincount(self._clusters)
        actual, lower, upper = rows.select("actual", "lower", "upper").to_numpy().T
        sizes = np.array([mean_change(h.y) for h in data.histories])[rows["series"].to_numpy()]
        # Rounding is no error: a perfect forecast of a straight line must tie with the drift.
        rounding = 1e-8 * sizes + 1e-14 * np.abs(actual)
        names = ("prediction", *backtest.members, *backtest.baselines)
        errors = {name: np.abs(rows[name].to_numpy() - actual) for name in names}
        errors = {name: np.where(own > rounding, own, 0) for name, own in errors.items()}
        scaled = {name: own / sizes for name, own in errors.items()}
        is_inside = (errors["prediction"] == 0) | ((lower <= actual) & (actual <= upper))
        self.scaled = rows.select("series", "lead").with_columns(**scaled, inside=is_inside)
        self.each = {n: self._means(mae=e, rmse=e**2, mase=scaled[n]) for n, e in errors.items()}
        self.metrics = self.each.pop("prediction") | self._means(coverage=is_inside * 1.0)
        self.baselines = {name: self.each[name] for name in backtest.baselines}
        self.judgement, self.caveat = self._verdict(horizons)

    @property
    def is_narrow(self) -> bool:
        """Whether the intervals held clearly fewer readings than they should."""
        return self.metrics["coverage"].value < 0.85 and self.metrics["coverage"].high < 0.9

    def _means(self, **per_row: np.ndarray) -> dict[str, Estimate]:
        sums = {name: np.bincount(self._clusters, own) for name, own in per_row.items()}

        def card(weights: np.ndarray) -> dict[str, np.ndarray]:
            means = {n: ratio(weights @ own, weights @ self._counts) for n, own in sums.items()}
            return {name: np.sqrt(own) if name == "rmse" else own for name, own in means.items()}

        return estimate([card], np.arange(len(self._counts)), self._seed)

    def _against(self, names: Sequence[str], among: np.ndarray | slice = slice(None)) -> Judgement:
        count, clusters = len(self._counts), self._clusters[among]
        sums = {
            name: np.bincount(clusters, self.scaled[name].to_numpy()[among], count)
            for name in ("prediction", *names)
        }
        return judge("absolute error", sums.pop("prediction"), sums, np.arange(count), self._seed)

    def _verdict(self, horizons: float) -> tuple[Judgement | None, str]:
        """Also why it is lower than the gain alone would make it."""
        if len(self._counts) < 3:
            return None, ""
        judgement = self._against([name for name in self.baselines if name != MEAN])
        # Pure noise is forecast far better by its mean than by its last value.
        is_first = self.scaled["lead"].to_numpy() == 1
        with_mean = self._against([MEAN]), self._against([MEAN], is_first)
        beats_mean = any(j.gain.low > 0 and j.gain.value > _LEAST_GAIN for j in with_mean)
        if judgement.verdict != "no signal" and not beats_mean:
            caveat = "the plain mean does as well, even one step ahead"
            return replace(judgement, verdict="no signal"), caveat
        if judgement.verdict == "useful" and horizons < _FEWEST_HORIZONS:
            caveat = f"the backtest spans fewer than {_FEWEST_HORIZONS} horizons"
            return replace(judgement, verdict="weak"), caveat
        return judgement, ""
