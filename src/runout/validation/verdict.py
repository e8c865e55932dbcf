"""The verdict: how much of the best trivial baseline's loss the model removes."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from runout.data.content import Verdict
from runout.validation.metrics import means
from runout.validation.resampling import Estimate, estimate

USEFUL_GAIN = 0.1


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    loss: str  # its name
    baseline: str
    gain: Estimate  # the share of the baseline's loss that is removed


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
