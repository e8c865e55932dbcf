"""Finding the anomalies in data that is mostly normal, without a quota of any kind."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from runout.data.examples import sample_rows
from runout.models.detectors import DETECTORS, mcd_support
from runout.questions.anomaly._baselines import SMOOTHING, Baselines
from runout.questions.anomaly._checks import Checks
from runout.questions.anomaly._fronts import ROWS_TO_LEARN_FROM, RowFront, TraceFront
from runout.questions.anomaly._learn import Learned, Settings, learn, live_sensors, widened
from runout.questions.anomaly._modes import Modes
from runout.questions.anomaly._sheet import Sheet
from runout.series.monitoring import ewma_filter

_ROUNDS, _FOLDS = 5, 5
_FALSE_SHARE = 0.02  # of the rows that are called anomalies
# Doubtful rows are learned from: left out, the edge of the normal cloud would look ever odder.
_DOUBTFUL = 0.15
_BULK = (0.8, 0.97)
_LEAD, _TRAIL = 10, 20  # readings round an anomaly that are not learned from
_MOST_DIRECTIONS = 30


def around(abnormal: np.ndarray, sheet: Sheet) -> np.ndarray:
    """A fault begins before it shows, and stays in the filters after it ends."""
    return widened(abnormal, sheet, _LEAD, _TRAIL)


def clear_anomalies(learned: Learned) -> np.ndarray:
    """Rows so far out that the normal scores' own tail explains only a small share of them.

    This is Benjamini and Hochberg's rule, with an exponential tail fitted to the bulk.
    """
    modes, clear = learned.modes.of(learned.sheet), np.zeros(len(learned.sheet), dtype=bool)
    for code, trial in enumerate(learned.trials):
        scores = trial.scores
        low, high = np.quantile(scores[trial.normal], _BULK)
        if high <= low:
            continue
        decay = np.log((1 - _BULK[0]) / (1 - _BULK[1])) / (high - low)
        ranked = np.sort(scores[scores > high])[::-1]
        expected = trial.normal.sum() * (1 - _BULK[1]) * np.exp(-decay * (ranked - high))
        passed = ranked[expected <= _FALSE_SHARE * np.arange(1, len(ranked) + 1)]
        clear[modes == code] = scores >= passed.min(initial=np.inf)
    return clear


def search(
    sheet: Sheet,
    candidates: np.ndarray,
    sure: np.ndarray,
    modes: Modes,
    names: Sequence[str],
    settings: Settings,
) -> np.ndarray:
    """The anomalies among the candidates, other than those that are sure to be normal.

    It starts without the outskirts of the data, so that a crowd of anomalies cannot pass for
    normal, and takes rows back until those left out are clearly abnormal.
    """
    codes, found = modes.of(sheet), np.zeros(len(sheet), dtype=bool)
    for code in range(len(modes.names)):
        inside = codes == code
        found[inside] = _outskirts(sheet.only(inside), candidates[inside], settings.seed)
    # A slow fault must not be taken for drift while it is still among the rows.
    settings = replace(settings, follows_drift=False, most_folds=_FOLDS)
    # The slow filter would drag healthy rows along with each anomaly.
    names = [name for name in names if name != "creep"] or names
    left_out = found & ~sure
    for _ in range(_ROUNDS):
        normal = spared(sheet, candidates, left_out)
        learned = learn(sheet, normal, modes, names, settings).gauged(names, settings)
        before, found = found, clear_anomalies(learned) & candidates & ~sure
        if np.sum(found != before) <= 0.02 * found.sum():
            break
        left_out = found.copy()
        if sheet.shape != "stream":
            ranked = np.flatnonzero(found)[learned.scores[found].argsort()]
            left_out[ranked[: int(min(_DOUBTFUL * len(ranked), 0.01 * len(sheet)))]] = False
    return found


def spared(sheet: Sheet, candidates: np.ndarray, abnormal: np.ndarray) -> np.ndarray:
    """The candidates to learn from: not the abnormal ones nor, if enough remain, their fringes."""
    strict = candidates & ~around(abnormal, sheet)
    return strict if strict.sum() > candidates.sum() / 2 else candidates & ~abnormal


def _outskirts(sheet: Sheet, candidates: np.ndarray, seed: int) -> np.ndarray:
    rows = np.flatnonzero(candidates)
    if not len(live := live_sensors(sheet, candidates, Checks.learn(sheet, candidates))):
        return np.zeros(len(sheet), dtype=bool)
    if sheet.shape == "stream":
        scaled = Baselines.learn(sheet, rows, live).standardised(sheet, live)[0]
        x = ewma_filter(scaled - np.median(scaled[rows], axis=0), sheet.starts, SMOOTHING)
    else:
        front = TraceFront.learn(sheet, rows) if sheet.store else RowFront.learn(sheet, rows, live)
        x = front.see(sheet).views["all"]()
    rows = sample_rows(rows, ROWS_TO_LEARN_FROM, seed)
    if x.shape[1] > (most := max(min(_MOST_DIRECTIONS, len(rows) // 15), 1)):
        x = x @ np.linalg.svd(x[rows], full_matrices=False)[2][:most].T
    squares = DETECTORS["distance"](x[rows][mcd_support(x[rows])], seed).score(x) ** 2
    reach = np.median(squares[rows]) * chdtri(x.shape[1], 0.001) / chdtri(x.shape[1], 0.5)
    return candidates & (squares > max(reach, np.quantile(squares[rows], 0.7)))
