"""Wear features of a unit at each reading: age, levels, offsets and slopes over its past."""

import numpy as np

from runout.data.examples import SequenceColumns
from runout.data.fleet import Timeline
from runout.features._sources import STRETCHES
from runout.series.trends import early_means, weighted_lines
from runout.series.windows import Lookback
from runout.survival import LifeHistories

# As shares of a typical life.
_SPANS = (0.03, 0.1, 0.33)
EARLY_SHARE = 0.125
_PER_SIGNAL = 1 + 4 * len(_SPANS)
_STEPS = 4 * STRETCHES


def wear_features(
    signals: LifeHistories, rows: np.ndarray, typical_life: float, lookback: Lookback | None = None
) -> np.ndarray:
    """Rows x features: the age, then a block for each signal, so the first signals lead.

    With ``lookback``, each of its steps follows: every signal's offset from its early level.
    """
    series = (signals.age, signals.values, signals.offsets)
    early = early_means(*series, EARLY_SHARE * typical_life, signals.memory["early"])[rows]
    parts = [early]
    for share in _SPANS:
        lines = weighted_lines(*series, share * typical_life, signals.memory[f"line {share}"])
        mean, slope, now = (part[rows] for part in lines)
        parts += [mean, mean - early, slope * typical_life, now]
    blocks = np.stack(parts, axis=2).reshape(len(rows), -1)
    steps = [_steps(signals, rows, lookback) - np.tile(early, lookback.count)] if lookback else []
    return np.column_stack([signals.age[rows] / typical_life, blocks, *steps])


def _steps(signals: LifeHistories, rows: np.ndarray, lookback: Lookback) -> np.ndarray:
    readings, (rising, places) = (
        Timeline(signals.age, signals.offsets),
        np.unique(rows, return_inverse=True),
    )
    at, columns = readings.only(rising), np.ascontiguousarray(signals.values.T)
    means = [lookback.mean(readings, own, at, end) for end in lookback.ends for own in columns]
    return np.column_stack(means)[places]


def wear_lookback(typical_life: float, gap: float) -> Lookback:
    """A lookback of about one typical life, in steps of whole readings."""
    return Lookback(gap * max(round(typical_life / _STEPS / gap), 1), _STEPS)


def wear_sequence_layout(signals: int) -> SequenceColumns:
    """For recurrent networks: the sequence columns, with age and early levels as static ones."""
    steps = wear_feature_count(signals) + np.arange(_STEPS * signals).reshape(_STEPS, signals)
    return SequenceColumns(steps, np.r_[0, 1 + _PER_SIGNAL * np.arange(signals)])


def wear_feature_count(signals: int) -> int:
    return 1 + signals * _PER_SIGNAL


def level_columns(signals: int) -> np.ndarray:
    """The features that hold a signal's early or recent level."""
    within = np.r_[0, 1 + 4 * np.arange(len(_SPANS))]
    return (1 + _PER_SIGNAL * np.arange(signals)[:, None] + within).ravel()


def sum_by_source(contributions: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Rows x features to rows x (age, then each sensor); ``shares`` is signals x sensors.

    Where there are steps, each sensor has ``STRETCHES`` columns instead, the latest first.
    """
    count, width = len(contributions), len(shares)
    age, blocks, steps = np.hsplit(contributions, [1, wear_feature_count(width)])
    sensors = blocks.reshape(count, width, _PER_SIGNAL).sum(axis=2) @ shares
    if not steps.shape[1]:
        return np.hstack([age, sensors])
    stretches = steps.reshape(count, STRETCHES, _STEPS // STRETCHES, width).sum(axis=2)[:, ::-1]
    timed = stretches @ shares + sensors[:, None] / STRETCHES
    return np.hstack([age, timed.swapaxes(1, 2).reshape(count, STRETCHES * shares.shape[1])])
