"""Finding the anomalies in data that is mostly normal, without a quota of any kind."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from runout.data.examples import sample_rows
from runout.models.detectors import DETECTORS, mcd_support
from runout.monitoring.baselines import SMOOTHING, standardise
from runout.monitoring.checks import SensorChecks
from runout.monitoring.fitting import (
    MonitorFit,
    MonitorSettings,
    fit_monitor,
    live_sensors,
    widened,
)
from runout.monitoring.modes import OperatingModes
from runout.monitoring.preprocessors import (
    ROWS_TO_LEARN_FROM,
    learn_preprocessor,
)
from runout.monitoring.sensor_data import SensorData
from runout.series.monitoring import ewma_filter

_ROUNDS, _FOLDS = 5, 5
_FALSE_SHARE = 0.02  # of the rows that are called anomalies
# Doubtful rows are learned from: left out, the edge of the normal cloud would look ever odder.
_DOUBTFUL = 0.15
_BULK = (0.8, 0.97)
_LEAD, _TRAIL = 10, 20  # readings round an anomaly that are not learned from
_MOST_DIRECTIONS = 30


def clear_anomalies(learned: MonitorFit) -> np.ndarray:
    """Rows so far out that the normal scores' own tail explains only a small share of them.

    This is Benjamini and Hochberg's rule, with an exponential tail fitted to the bulk.
    """
    modes, clear = learned.modes.of(learned.data), np.zeros(len(learned.data), dtype=bool)
    for code, fit in enumerate(learned.fits):
        scores = fit.scores
        low, high = np.quantile(scores[fit.normal], _BULK)
        if high <= low:
            continue
        decay = np.log((1 - _BULK[0]) / (1 - _BULK[1])) / (high - low)
        ranked = np.sort(scores[scores > high])[::-1]
        expected = fit.normal.sum() * (1 - _BULK[1]) * np.exp(-decay * (ranked - high))
        passed = ranked[expected <= _FALSE_SHARE * np.arange(1, len(ranked) + 1)]
        clear[modes == code] = scores >= passed.min(initial=np.inf)
    return clear


def find_anomalies(
    data: SensorData,
    candidates: np.ndarray,
    sure: np.ndarray,
    modes: OperatingModes,
    settings: MonitorSettings,
) -> np.ndarray:
    """The anomalies among the candidates, other than those that are sure to be normal.

    It starts without the outskirts of the data, so that a crowd of anomalies cannot pass for
    normal, and takes rows back until those left out are clearly abnormal.
    """
    codes, found = modes.of(data), np.zeros(len(data), dtype=bool)
    for code in range(len(modes.names)):
        inside = codes == code
        found[inside] = _outliers(data.only(inside), candidates[inside], settings.seed)
    # A slow fault must not be taken for drift while it is still among the rows.
    settings = replace(settings, follows_drift=False, most_folds=_FOLDS)
    # The slow filter would drag healthy rows along with each anomaly.
    quick = tuple(name for name in settings.detectors if name != "creep")
    settings = replace(settings, detectors=quick or settings.detectors)
    left_out = found & ~sure
    for _ in range(_ROUNDS):
        normal = without_anomalies(data, candidates, left_out)
        learned = fit_monitor(data, normal, modes, settings).calibrated(settings)
        before, found = found, clear_anomalies(learned) & candidates & ~sure
        if np.sum(found != before) <= 0.02 * found.sum():
            break
        left_out = found.copy()
        if not data.is_stream:
            ranked = np.flatnonzero(found)[learned.scores[found].argsort()]
            left_out[ranked[: int(min(_DOUBTFUL * len(ranked), 0.01 * len(data)))]] = False
    return found


def without_anomalies(data: SensorData, candidates: np.ndarray, abnormal: np.ndarray) -> np.ndarray:
    """The candidates to learn from: not the abnormal ones nor, if enough remain, their fringes."""
    # A fault begins before it shows, and stays in the filters after it ends.
    strict = candidates & ~widened(abnormal, data, _LEAD, _TRAIL)
    return strict if strict.sum() > candidates.sum() / 2 else candidates & ~abnormal


def _outliers(data: SensorData, candidates: np.ndarray, seed: int) -> np.ndarray:
    rows = np.flatnonzero(candidates)
    if not len(live := live_sensors(data, candidates, SensorChecks.learn(data, candidates))):
        return np.zeros(len(data), dtype=bool)
    if data.is_stream:
        scaled = standardise(data, rows, live)
        x = ewma_filter(scaled - np.median(scaled[rows], axis=0), data.starts, SMOOTHING)
    else:
        x = learn_preprocessor(data, rows, live).transform(data).views["all"]()
    rows = sample_rows(rows, ROWS_TO_LEARN_FROM, seed)
    if x.shape[1] > (most := max(min(_MOST_DIRECTIONS, len(rows) // 15), 1)):
        x = x @ np.linalg.svd(x[rows], full_matrices=False)[2][:most].T
    squares = DETECTORS["distance"](x[rows][mcd_support(x[rows])], seed).score(x) ** 2
    reach = np.median(squares[rows]) * chdtri(x.shape[1], 0.001) / chdtri(x.shape[1], 0.5)
    return candidates & (squares > max(reach, np.quantile(squares[rows], 0.7)))
