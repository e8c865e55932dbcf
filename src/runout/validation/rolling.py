"""Rolling-origin validation: the later part of each series is forecast from its past alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from runout.schema.steps.history import SeriesHistory
from runout.validation.origins import FEWEST_READINGS, spaced_origins
from runout.validation.splitter import NO_ROWS, Fold, Splitter

_MOST_ORIGINS = 100  # in one fold of one series
_MOST_FORECASTS = 400_000
_ENOUGH_SERIES = 10  # to resample whole series
_MOST_STRETCHES = 30


@dataclass(frozen=True, eq=False)
class SeriesCut:
    """A training set: a series before the step ``cut``. It holds the series, so that a task on a
    cluster is sent no others."""

    place: int  # of the series
    whole: SeriesHistory
    cut: int
    end: int  # of the fold
    fold: int = 0

    @property
    def past(self) -> SeriesHistory:
        return self.whole.before(self.cut)


def rolling_origin_folds(histories: Sequence[SeriesHistory], horizon: int) -> Splitter:
    """Folds whose test rows are origins, and a refit for each whole series."""
    parts = [
        SeriesCut(place, history, cut, end, fold)
        for place, history in enumerate(histories)
        for fold, (cut, end) in enumerate(pairwise(_cuts(history, len(histories))))
        if cut < end
    ]
    most = int(np.clip(_MOST_FORECASTS // max(len(parts) * horizon, 1), 1, _MOST_ORIGINS))
    folds = (Fold(part, spaced_origins(part.whole.y, part.cut, part.end, most)) for part in parts)
    wholes = (SeriesCut(place, h, len(h.y), len(h.y)) for place, h in enumerate(histories))
    return Splitter("rolling origin", tuple(folds), tuple(Fold(own, NO_ROWS) for own in wholes))


def _cuts(history: SeriesHistory, count: int) -> list[int]:
    """Where the folds begin, then the end. With many series, fewer refits say as much."""
    shares = (0.6, 0.73, 0.87) if count <= 20 else (0.65, 0.82) if count <= 100 else (0.75,)
    read = np.flatnonzero(~np.isnan(history.y))
    if len(read) < FEWEST_READINGS:
        return []
    return [*(int(read[int(share * len(read))]) + 1 for share in shares), len(history.y)]


def forecast_clusters(rows: pl.DataFrame, horizon: int) -> tuple[np.ndarray, float]:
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
