"""Trivial baselines, and the verdict against them."""

import numpy as np
import pytest

from runout.validation.baselines import trivial_classifiers, trivial_labellers
from runout.validation.verdict import judge

RNG = np.random.default_rng(0)
N = 2000
NOISE = RNG.normal(size=N)


def test_baselines_give_the_reference_values():
    assert trivial_classifiers(0.01, 0.2, 100)["random"]["f1"] == pytest.approx(0.0196, abs=5e-5)
    rare = trivial_classifiers(0.038, 0.3, 10_000)
    assert (rare["majority"]["accuracy"], rare["majority"]["recall"]) == (pytest.approx(0.962), 0)
    assert rare["majority"]["precision"] is None
    assert rare["distribution"]["accuracy"] == pytest.approx(0.038**2 + 0.962**2)
    assert rare["threshold"]["accuracy"] == pytest.approx(0.038 * 0.3 + 0.962 * 0.7)
    accuracies = {
        name: each["accuracy"]
        for name, each in trivial_labellers(np.array([0.5, 0.3, 0.2])).items()
    }
    assert accuracies == pytest.approx({"random": 1 / 3, "majority": 0.5, "distribution": 0.38})


@pytest.mark.parametrize(
    ("kept", "verdict"), [(0.6, "useful"), (0.93, "weak"), (1.0, "no signal"), (1.3, "no signal")]
)
def test_the_verdict_follows_the_low_end_of_the_gain(kept, verdict):
    baselines = {"poor": np.full(N, 3.0), "best": np.ones(N)}
    judgement = judge("loss", kept + 0.3 * (NOISE - NOISE.mean()), baselines, np.arange(N), 0)
    assert (judgement.verdict, judgement.baseline) == (verdict, "best")
