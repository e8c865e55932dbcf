"""Whether the 90% intervals of ``quality``, ``life`` and ``forecast`` cover 90% of fresh data."""

from collections import defaultdict

import numpy as np
import polars as pl
from scipy.signal import lfilter

import runout
from runout.simulate.wear import simulate_wear

_HORIZON = 12
_SERIES = 20


def _inside(scores: pl.DataFrame, truth) -> float:
    lower, upper = scores.select("lower", "upper").to_numpy().T
    return float(np.mean((lower <= np.asarray(truth)) & (np.asarray(truth) <= upper)))


def quality(seed: int, *, grows: bool = False) -> float:
    """With ``grows``, the noise is in proportion to the level."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(1300, 4))
    level = 10 * np.exp(0.4 * x[:, 0]) + 2 * np.abs(x[:, 1])
    y = level + rng.normal(size=len(x)) * (0.15 * level if grows else 2)
    table = pl.DataFrame(x, list("abcd"))
    model = runout.quality(table[:300].with_columns(y=y[:300]), target="y").model
    return _inside(model.score_with_findings(table[300:])[0], y[300:])


def life(seed: int, **options) -> float:
    """Against the true, uncapped lives of another fleet, every pump of which is still running."""
    options |= {"id": "pump", "time": "day", "failed": "status", "settings": "speed_rpm"}
    model = runout.life(simulate_wear(15, 5, seed).readings, **options).model
    fresh = simulate_wear(0, 200, seed + 1_000_000)
    scores = model.score_with_findings(fresh.readings)[0].join(fresh.lives, "pump")
    return _inside(scores, scores["life"] - scores["age"])


def _noise(rng, length: int, most_memory: float) -> np.ndarray:
    return lfilter([1], [1, -rng.uniform(0, most_memory)], rng.normal(size=length + 50))[50:]


def stationary(rng, length: int) -> np.ndarray:
    return 50 + _noise(rng, length, 0.9)


def trending(rng, length: int) -> np.ndarray:
    """Along a line, or as a random walk with drift."""
    noise = _noise(rng, length, 0.7)
    line = rng.uniform(0.02, 0.3) * np.arange(length)
    return 50 + line + (noise.cumsum() / 3 if rng.random() < 0.5 else noise)


def accelerating(rng, length: int) -> np.ndarray:
    """Wear by an exponential or a power of the age, steady or in random steps, read with noise."""
    age = np.arange(1, length + 1) / length
    wear = np.expm1(rng.uniform(2, 4) * age) if rng.random() < 0.5 else age ** rng.uniform(1.5, 3)
    if rng.random() < 0.3:
        wear = (np.diff(wear, prepend=0) * rng.gamma(10, 0.1, length)).cumsum()
    return 10 + 20 * wear / wear[-1] + rng.uniform(0.1, 0.5) * _noise(rng, length, 0.5)


def _runaway_wear(rng):
    """From 0 to 1 over a life of 1: a steep exponential, or a crack by Paris' law."""
    if rng.random() < 0.5:
        rate = rng.uniform(4, 9)
        return lambda age: np.expm1(rate * age) / np.expm1(rate)
    power, ratio = rng.uniform(0.5, 1), rng.uniform(4, 15)
    return lambda age: (
        ((1 - age * (1 - ratio**-power)).clip(0.01) ** (-1 / power) - 1) / (ratio - 1)
    )


def runaway(rng, length: int) -> np.ndarray:
    """Up to the failure."""
    wear = _runaway_wear(rng)(np.arange(1, length + 1) / length)
    return 10 + 20 * wear + rng.uniform(0.05, 0.5) * _noise(rng, length, 0.5)


def runaway_life(seed: int) -> float:
    """Of fresh units, each read at a random age on its way to a threshold."""
    rng = np.random.default_rng(seed)
    wear, noise = _runaway_wear(rng), rng.uniform(0.05, 0.5)
    lives, parts = 100 * rng.lognormal(0, 0.25, 215), []
    for unit, end in enumerate(lives):
        t = np.arange(int(end * (1.05 if unit < 15 else rng.uniform(0.1, 0.95))) + 2)
        y = 10 + 20 * wear(t / end) + noise * rng.normal(size=len(t))
        parts.append(pl.DataFrame({"unit": unit, "t": t, "y": y}))
    options = {"id": "unit", "time": "t", "indicator": "y", "fails_at": 30}
    model = runout.life(pl.concat(parts[:15]), **options).model
    scores = model.score_with_findings(pl.concat(parts[15:]))[0].drop_nulls("lower")
    truth = lives[scores["unit"].cast(int)] - scores["age"].to_numpy()
    return _inside(scores.with_columns(pl.col("upper").fill_null(np.inf)), truth)


def forecast(seed: int, kind) -> float:
    """Of the readings that followed those it was given."""
    rng = np.random.default_rng(seed)
    length = int(rng.integers(80, 200))
    y = np.array([kind(rng, length + _HORIZON) for _ in range(_SERIES)])
    number, step = np.indices(y.shape).reshape(2, -1)
    table = pl.DataFrame({"id": number.astype(str), "t": step, "y": y.ravel()})
    given = table.filter(pl.col("t") < length)
    result = runout.forecast(given, id="id", time="t", target="y", horizon=_HORIZON)
    both = result.tables["forecast"].join(table, ["id", "t"])
    return _inside(both, both["y"])


CASES = (
    ("quality", quality),
    ("life", life),
    ("forecast", lambda seed: forecast(seed, stationary)),
    ("accelerating wear", lambda seed: forecast(seed, accelerating)),
    ("quality", lambda seed: quality(seed, grows=True)),
    ("forecast", lambda seed: forecast(seed, trending)),
    ("runaway wear", lambda seed: forecast(seed, runaway)),
    ("life of runaway wear", runaway_life),
)


def row_intervals(seeds: range) -> dict:
    """The mean coverage by question, which must be 86 to 94%. The seed picks the question."""
    shares = defaultdict(list)
    for seed in seeds:
        name, case = CASES[seed % len(CASES)]
        shares[name].append(case(seed))
    return {name: float(np.mean(own)) for name, own in shares.items()}
