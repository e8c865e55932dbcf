"""The losses of two models on the same rows, and the rule that names the winner."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy.special import ndtri

from runout.data.formatting import number
from runout.validation.metrics import means
from runout.validation.resampling import Estimate, estimate
from runout.validation.verdict import judge

Winner = Literal["new", "old", "tie"]

# Two fits of one process differ a little, which resampling their rows does not show.
_LEAST_GAIN, _LEAST_SURE_GAIN = 0.05, 0.02
# Where little loss is left, they differ by more of it: by this share of the baseline's loss, and
# at most by this share of their own.
_OF_BASELINE, _OF_OWN = 0.03, 0.25
_OTHER_UNIT = 1.6  # times; the least factor between common units is 1.8
_OTHER_ZERO = 10  # standard deviations
_EXPLAINED = 0.75  # of the new model's gain over the baseline


@dataclass(frozen=True)
class PairedLosses:
    """Each array has an entry per row that neither model learned from."""

    name: str
    noun: str
    old: np.ndarray
    new: np.ndarray
    baselines: Mapping[str, np.ndarray]
    clusters: np.ndarray
    doubt: str = ""  # why a lower loss would not show that the new model is better
    margin: float = 0.0  # a fall in the mean loss up to this is no win
    figures: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # old, new


@dataclass(frozen=True)
class RefitVerdict:
    winner: Winner
    reason: str
    loss: str
    noun: str
    rows: int
    gain: Estimate  # the share of the old model's loss that the new one removes
    losses: dict[str, Estimate]  # of old, new and baseline
    baseline: str
    figures: Mapping[str, tuple[float, float]]


def decide_winner(
    paired: PairedLosses, seed: int, *, signals: tuple[bool, bool], comparisons: int = 1
) -> RefitVerdict:
    """``signals``: whether the old and the new study found any. ``comparisons`` share the 5%."""
    clusters = paired.clusters
    found = judge(paired.name, paired.new, {"old": paired.old}, clusters, seed).gain
    wider = ndtri(0.025 / comparisons) / ndtri(0.025)
    low, high = (found.value + wider * (end - found.value) for end in (found.low, found.high))
    gain = Estimate(found.value, float(low), float(min(high, 1)))
    skill = judge(paired.name, paired.new, paired.baselines, clusters, seed)
    each = means(old=paired.old, new=paired.new, baseline=paired.baselines[skill.baseline])
    # A model of shuffled outcomes is as good as the baseline, so that is not enough.
    has_skill = (signals[1] and skill.gain.low > 0) if signals[0] else skill.gain.value >= 0
    is_material = gain.value >= _LEAST_GAIN and gain.low >= _LEAST_SURE_GAIN
    winner: Winner = "tie"
    if gain.high < 0:
        winner, reason = "old", "the new one is worse"
    elif paired.doubt:
        reason = paired.doubt
    elif not (is_material and gain.low * paired.old.mean() > paired.margin):
        reason = "the new one is not clearly better"
    elif not has_skill:
        reason = "the new one does better, but does not beat a simple guess"
    else:
        winner, reason = "new", "it is clearly better, and beats a simple guess"
    about = (paired.name, paired.noun, len(clusters))
    losses = estimate([each], clusters, seed)
    return RefitVerdict(winner, reason, *about, gain, losses, skill.baseline, paired.figures)


def class_losses(
    truth: np.ndarray, old: np.ndarray, new: np.ndarray, clusters: np.ndarray, noun: str
) -> PairedLosses:
    """Of probabilities, rows x classes. No answer counts as the shares of the classes."""
    from scipy.optimize import linear_sum_assignment

    shares = truth.mean(axis=0)
    old, new = (np.where(np.isnan(own), shares, own) for own in (old, new))
    order = linear_sum_assignment(truth.T @ old + 1e-9 * np.eye(len(shares)), maximize=True)[1]
    was, now, trivial, swapped = (
        ((own - truth) ** 2).sum(axis=1) / 2 for own in (old, new, shares, old[:, order])
    )
    doubt = ""
    if (np.diff(order) < 0).any() and _explains(swapped, was, now, trivial, clusters):
        doubt = "the old one would do about as well with its classes swapped. Check the labels"
    baselines, margin = {"base rate": trivial}, _margin(was, trivial)
    return PairedLosses("Brier score", noun, was, now, baselines, clusters, doubt, margin)


def number_losses(
    y: np.ndarray, old: np.ndarray, new: np.ndarray, clusters: np.ndarray, noun: str
) -> PairedLosses:
    """No answer counts as the median."""
    middle = np.median(y)
    old, new = (np.where(np.isfinite(own), own, middle) for own in (old, new))
    spread = np.abs(y - middle).mean()
    usual = np.abs(y - middle) <= _OTHER_ZERO * spread
    slope = np.cov(old[usual], y[usual], bias=True)[0, 1] / max(old[usual].var(), 1e-300)
    offset = np.median(y - slope * old)
    was, now, trivial, scaled = (
        np.abs(own - y) for own in (old, new, middle, offset + slope * old)
    )
    is_far = abs(np.median(y - old)) > _OTHER_ZERO * spread
    is_scaled = is_far or not 1 / _OTHER_UNIT < slope < _OTHER_UNIT
    doubt = ""
    if is_scaled and _explains(scaled, was, now, trivial, clusters):
        doubt = (
            f"the old one would do about as well with its predictions times {number(slope)} plus "
            f"{number(offset)}. Check the outcome's unit"
        )
    baselines, margin = {"median": trivial}, _margin(was, trivial)
    return PairedLosses("absolute error", noun, was, now, baselines, clusters, doubt, margin)


def _margin(old: np.ndarray, trivial: np.ndarray) -> float:
    return float(min(_OF_BASELINE * trivial.mean(), _OF_OWN * old.mean()))


def _explains(
    converted: np.ndarray, old: np.ndarray, new: np.ndarray, trivial: np.ndarray, groups: np.ndarray
) -> bool:
    """Whether converting the old predictions mends them: then only the records changed."""
    if not new.mean() < min(old.mean(), trivial.mean()):
        return False
    is_close = (trivial - converted).mean() > _EXPLAINED * (trivial - new).mean()
    return bool(is_close or judge("", new, {"converted": converted}, groups, 0).gain.low <= 0)
