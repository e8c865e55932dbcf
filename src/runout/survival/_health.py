"""How well a sensor tracks wear, and when wear began."""

from dataclasses import dataclass

import numpy as np

from runout.survival._histories import LifeHistories

_STAGES = 12
_ONSETS = 60
_FEWEST_READINGS = 8
_CLEAR_RISE = 2.0  # deviations of what the fitted path leaves
_CLEAR_GAIN = 16.0  # its F statistic


@dataclass(frozen=True)
class PrognosticScores:
    """Each from 0 to 1, with an entry per sensor."""

    monotonicity: np.ndarray  # it keeps moving one way
    trendability: np.ndarray  # every life follows the same shape
    prognosability: np.ndarray  # lives end at the same value, far from where they began

    @property
    def overall(self) -> np.ndarray:
        return (self.monotonicity + self.trendability + self.prognosability) / 3


def prognostic_scores(lives: LifeHistories) -> PrognosticScores:
    """Coble's three measures for whole lives, on the means of equal stages of each.

    Steps between raw readings would measure the noise. Trendability is the tenth percentile of
    the correlations between lives, so that one odd life in a large fleet does not decide it.
    """
    paths = np.stack([_stage_means(lives, life) for life in range(len(lives))])
    rises = np.sign(np.diff(paths, axis=1)).mean(axis=1)
    centred = paths - paths.mean(axis=1, keepdims=True)
    centred = centred[:300] / np.maximum(np.linalg.norm(centred[:300], axis=1), 1e-300)[:, None]
    pairs = np.abs(np.einsum("ats,bts->abs", centred, centred))[np.triu_indices(len(centred), 1)]
    travel = np.abs(paths[:, -1] - paths[:, 0]).mean(axis=0)
    ends = np.exp(-paths[:, -1].std(axis=0) / np.maximum(travel, 1e-300)) * (travel > 0)
    return PrognosticScores(np.abs(rises).mean(axis=0), np.quantile(pairs, 0.1, axis=0), ends)


def _stage_means(lives: LifeHistories, life: int) -> np.ndarray:
    age, values = lives.age[lives.rows(life)], lives.values[lives.rows(life)]
    stage = np.minimum((age - age[0]) / (np.ptp(age) or 1) * _STAGES, _STAGES - 1).astype(int)
    means = np.zeros((_STAGES, values.shape[1]))
    for sensor, column in enumerate(values.T):
        known = ~np.isnan(column)
        counts = np.bincount(stage[known], minlength=_STAGES)
        if len(seen := np.flatnonzero(counts)):
            sums = np.bincount(stage[known], column[known], _STAGES)
            means[:, sensor] = np.interp(np.arange(_STAGES), seen, sums[seen] / counts[seen])
    return means.round(12)


def wear_onset(age: np.ndarray, indicator: np.ndarray) -> float:
    """The age at which an indicator that rises with wear left its level; NaN if it has not.

    That is the corner of the best fitting path that is flat, and then a line or a parabola.
    """
    known = np.flatnonzero(~np.isnan(indicator))
    known = known[:: -(len(known) // 2000 + 1)][::-1]
    age, y = age[known], indicator[known]
    if len(y) < _FEWEST_READINGS or np.ptp(age) == 0 or np.ptp(y) == 0:
        return np.nan
    corners = np.linspace(age[0], age[-4], _ONSETS, endpoint=False)
    since = np.maximum(age - corners[:, None], 0) / np.ptp(age)
    shapes, y = np.vstack([since, since**2]), y - y.mean()
    centred = shapes - shapes.mean(axis=1, keepdims=True)
    along = np.maximum(centred @ y, 0)
    slopes = along / np.maximum((centred**2).sum(axis=1), 1e-300)
    best = int((slopes * along).argmax())
    gain = slopes[best] * along[best]
    noise = max(y @ y - gain, 0) / (len(y) - 3)
    is_clear = slopes[best] * shapes[best, -1] > _CLEAR_RISE * noise**0.5
    return float(corners[best % _ONSETS]) if is_clear and gain > _CLEAR_GAIN * noise else np.nan


def wear_onsets(lives: LifeHistories, indicator: np.ndarray) -> np.ndarray:
    """``wear_onset`` of each life."""
    parts = map(lives.rows, range(len(lives)))
    return np.array([wear_onset(lives.age[part], indicator[part]) for part in parts])
