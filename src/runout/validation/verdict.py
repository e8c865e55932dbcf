"""The verdict: how much of the best trivial baseline's loss the model removes."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from runout.data.content import Verdict
from runout.validation.metrics import means
from runout.validation.resampling import Estimate, estimate

USEFUL_GAIN = 0.1
_FEWEST_EVENTS, _FEWEST_UNITS = 20, 100
_ENOUGH = 2.5  # times the fewest
_POWER = 1.43  # a gain of this many half-widths of its interval shows in four studies of five
_MOST_GROWTH = 20.0


@dataclass(frozen=True)
class SampleSize:
    """How many units, lots or failures a verdict rests on."""

    count: int
    noun: str
    fewest: int = _FEWEST_EVENTS  # from fewer, a model often learns nothing of a useful effect

    @classmethod
    def of_units(cls, count: int, noun: str, bad: np.ndarray | None) -> "SampleSize":
        """``count`` of the ``noun``, unless the bad or the good units are what is scarce."""
        if bad is not None:
            scarce, side = min((int(bad.sum()), "bad"), (int(np.sum(~bad)), "good"))
            if scarce < _FEWEST_EVENTS:
                return cls(scarce, f"{side} unit")
        return cls(count, noun, _FEWEST_UNITS)


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    loss: str  # its name
    baseline: str
    gain: Estimate  # the share of the baseline's loss that is removed

    def growth_needed(self, size: SampleSize | None) -> float | None:
        """How many times the data would tell no gain from a useful one; None if this data does.

        From very few examples a model learns nothing, so its narrow interval proves nothing.
        """
        gain, is_scarce = self.gain, size is not None and size.count < size.fewest
        if self.verdict != "no signal" or not (
            is_scarce or gain.low <= 1e-9 < USEFUL_GAIN <= gain.high
        ):
            return None
        # The interval narrows with the square root of the amount of data.
        growth = (_POWER * (gain.high - gain.low) / 2 / max(gain.value, USEFUL_GAIN)) ** 2
        least = _ENOUGH * size.fewest / max(size.count, 1) if size and is_scarce else 2
        return float(max(np.fmin(growth, _MOST_GROWTH), least))


def judge(
    loss_name: str,
    losses: np.ndarray,
    baselines: Mapping[str, np.ndarray],
    clusters: np.ndarray,
    seed: int,
) -> Judgement:
    """Compare per-row losses with those of the best baseline, resampling whole clusters."""
    best = min(baselines, key=lambda name: baselines[name].mean())
    averages = means(model=losses, baseline=baselines[best])

    def gain_card(weights: np.ndarray) -> dict[str, np.ndarray]:
        mean = averages(weights)
        # A resample in which the baseline loses nothing shows no gain.
        scale = np.where(mean["baseline"] > 0, mean["baseline"], np.maximum(mean["model"], 1e-300))
        return {"gain": (mean["baseline"] - mean["model"]) / scale}

    gain = estimate([gain_card], clusters, seed)["gain"]
    verdict: Verdict = (
        "no signal" if gain.low <= 1e-9 else "weak" if gain.low < USEFUL_GAIN else "useful"
    )
    return Judgement(verdict, loss_name, best, gain)
