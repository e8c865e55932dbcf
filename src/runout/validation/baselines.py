"""What can be had without a model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from runout.decide import Costs
from runout.validation.metrics import LOSSES
from runout.validation.recent import recent_sums
from runout.validation.resampling import Estimate
from runout.validation.splitter import Split

_RECENT_NUMBERS = 10
_RECENT_LABELS = 100  # a rate needs a longer memory than a mean
_PRIOR_LABELS = 20
_NEARBY_PARTS = 8  # the nearest eighth of the training rows gives the level on each side


def trivial_classifiers(
    bad_share: float, flagged_share: float, units: int, costs: Costs | None = None
) -> dict[str, dict[str, Any]]:
    """The expected results of four ways to guess. The last flags as many units as the model."""
    flagging = {
        "random": 0.5,
        "majority": float(bad_share > 0.5),
        "distribution": bad_share,
        "threshold": flagged_share,
    }
    baselines = {}
    for name, share in flagging.items():
        misses, false_alarms = bad_share * (1 - share), (1 - bad_share) * share
        baselines[name] = {
            "auc": 0.5,
            "average_precision": bad_share,
            "accuracy": 1 - misses - false_alarms,
            "balanced_accuracy": 0.5,
            "precision": bad_share if share else None,
            "recall": share,
            "f1": 2 * bad_share * share / (bad_share + share) if share else 0.0,
            "kappa": 0.0,
            "errors": units * (misses + false_alarms),
        }
        if costs:
            cost = misses * costs.miss + false_alarms * costs.false_alarm
            baselines[name]["cost_per_unit"] = cost
    baselines["threshold"]["t"] = 1 - flagged_share
    if costs and costs.inspect is not None:
        baselines["inspect_all"] = {"cost_per_unit": costs.inspect}
    return baselines


def trivial_labellers(shares: np.ndarray) -> dict[str, dict[str, Any]]:
    """The expected results of guessing among classes with these shares."""
    shares = shares[shares > 0]
    guesses = {
        "random": np.full(len(shares), 1 / len(shares)),
        "majority": np.arange(len(shares)) == shares.argmax(),
        "distribution": shares,
    }
    return {
        name: {
            "accuracy": float(shares @ guess),
            "balanced_accuracy": float(guess.mean()),
            "kappa": 0.0,
            "macro_f1": float(np.mean(2 * shares * guess / (shares + guess))),
        }
        for name, guess in guesses.items()
    }


def with_lift(
    baselines: dict[str, dict[str, Any]], model: Mapping[str, Estimate]
) -> dict[str, dict[str, Any]]:
    """Add to each baseline, under ``lift``, how many times better the model's metrics are."""
    for values in baselines.values():
        pairs = {name: (model[name].value, values[name]) for name in values if name in model}
        pairs = {name: pair[::-1] if name in LOSSES else pair for name, pair in pairs.items()}
        values["lift"] = {n: top / low for n, (top, low) in pairs.items() if low and n != "r2"}
    return baselines


def as_guessed(y: np.ndarray, classes: int) -> np.ndarray:
    """Outcomes in the form of a guess: a column for a number, or one per class."""
    return (y[:, None] == np.arange(classes)) * 1.0 if classes else y[:, None]


def _nearby(
    values: np.ndarray,
    time: np.ndarray,
    train: np.ndarray,
    held: np.ndarray,
    overall: np.ndarray,
    pull: float,
) -> np.ndarray:
    """A straight line between the levels of the training rows before and after each held row."""
    train = train[np.argsort(time[train], kind="stable")]
    reach, stop = max(len(train) // _NEARBY_PARTS, 1), time[train].searchsorted(time[held])
    sums = np.cumsum(np.insert(np.c_[values[train], time[train]], 0, 0, axis=0), axis=0)
    levels, weights = [], []
    for low, high in (
        (np.maximum(stop - reach, 0), stop),
        (stop, np.minimum(stop + reach, len(train))),
    ):
        total, seen = sums[high] - sums[low], np.maximum(high - low, 1)
        levels.append((total[:, :-1] + pull * overall) / (seen[:, None] + pull))
        weights.append((high > low) / (np.abs(total[:, -1] / seen - time[held]) + 1e-9))
    return np.einsum("srk,sr->rk", levels, weights / np.sum(weights, axis=0))


def baseline_predictions(
    y: np.ndarray,
    classes: int,
    splits: Sequence[Split],
    time: np.ndarray | None = None,
    delay: float | None = 0.0,
) -> dict[str, np.ndarray]:
    """What no model predicts for the held-out rows: means of a number, or rates of the classes.

    With a time there is also a guess from the latest outcomes that are ``delay`` old, among all
    rows of the splits. Without a delay, it is from the nearest training rows.
    """
    values = as_guessed(y, classes)
    prior = 0.5 if classes else 0.0
    levels = [(values[a].sum(axis=0) + prior) / (len(a) + prior * classes) for a, _ in splits]
    overall = np.repeat(levels, [len(held) for _, held in splits], axis=0)
    found = {"base_rate" if classes else "mean": overall}
    if time is not None and delay is None:
        pull = _PRIOR_LABELS if classes else 0.0
        nearby = [
            _nearby(values, time, *s, own, pull) for s, own in zip(splits, levels, strict=True)
        ]
        found["nearby_rate" if classes else "nearby_mean"] = np.concatenate(nearby)
    elif time is not None and delay is not None:
        rows = np.concatenate([held for _, held in splits])
        known = np.unique(np.concatenate([each for split in splits for each in split]))
        past, now = ((time[each], np.zeros(len(each), np.int64)) for each in (known, rows))
        memory, pull = (_RECENT_LABELS, _PRIOR_LABELS) if classes else (_RECENT_NUMBERS, 1e-9)
        sums, seen, _ = recent_sums(values[known], past, now, delay, memory)
        found["recent_rate" if classes else "recent_mean"] = (sums + pull * overall) / (
            seen[:, None] + pull
        )
    return found
