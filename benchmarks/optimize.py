"""``runout optimize``: real experiments, simulated histories, and BoTorch's time for a round.

    python benchmarks/optimize.py [solar campaigns speed histories noise windows moulding]

``speed`` needs BoTorch in the peers' environment.
"""

import json
import subprocess
from dataclasses import dataclass

import numpy as np
import polars as pl
from common import DATA, PEERS, best_of, run_chosen

import runout
from runout.data.parallel import single_threaded_blas
from runout.pipeline.driver import fit_study
from runout.questions.optimize._goals import OutcomeGoal
from runout.questions.optimize._suggest import next_runs
from runout.questions.optimize.spec import OptimizeSpec

CAMPAIGNS = {"crossed-barrel": "max", "agnp": "min", "perovskite": "min"}
_BOTORCH = """
import json, sys, time, torch
from botorch.acquisition import qLogExpectedImprovement
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.models.transforms import Normalize
from botorch.optim import optimize_acqf_discrete
from gpytorch.mlls import ExactMarginalLogLikelihood

x, y, candidates = (torch.tensor(each, dtype=torch.double) for each in json.load(sys.stdin))
times = []
for _ in range(4):
    start = time.perf_counter()
    model = SingleTaskGP(x, y, input_transform=Normalize(x.shape[1]))
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    optimize_acqf_discrete(qLogExpectedImprovement(model, y.max()), 5, candidates)
    times.append(time.perf_counter() - start)
print(min(times[1:]))
"""


def solar() -> dict:
    result = runout.optimize(
        DATA / "experiments/solar.csv", target="y1", factors="A,B,C,D", goal="max"
    )
    found = result.tables["effects"].filter(significant=1)
    return {term: round(effect, 2) for term, effect in found["term", "effect"].rows()}


def _campaign(name: str) -> tuple[np.ndarray, np.ndarray]:
    """The distinct settings, and their mean outcome with more as better."""
    table = pl.read_csv(DATA / f"experiments/{name}.csv", infer_schema_length=None)
    runs = table.group_by(table.columns[:-1], maintain_order=True).mean().to_numpy()
    return runs[:, :-1], runs[:, -1] * (1 if CAMPAIGNS[name] == "max" else -1)


def _round(x: np.ndarray, y: np.ndarray, made: np.ndarray) -> np.ndarray:
    """What ``--suggest 5 --candidates`` chooses."""
    rest = np.setdiff1d(np.arange(len(y)), made)
    return rest[next_runs([OutcomeGoal("y", "max")], x[made], y[made, None], x[rest], 5, x[:0])]


def share_found(x: np.ndarray, y: np.ndarray, seed: int) -> float:
    """Of the best 5%, after 10 random runs and 4 rounds of 5."""
    made = np.random.default_rng(seed).choice(len(y), 10, replace=False)
    for _ in range(4):
        made = np.r_[made, _round(x, y, made)]
    return float(np.isin(np.argsort(-y)[: round(0.05 * len(y))], made).mean())


def campaigns() -> dict:
    pools = {name: _campaign(name) for name in CAMPAIGNS}
    shares = {
        n: np.mean([share_found(*own, seed) for seed in range(20)]) for n, own in pools.items()
    }
    return {
        n: round(float(own), 3)
        for n, own in (shares | {"mean": np.mean([*shares.values()])}).items()
    }


def speed() -> dict:
    """One round of 5 from 20 runs of crossed-barrel: fit and choose, without imports."""
    x, y = _campaign("crossed-barrel")
    made = np.random.default_rng(0).choice(len(y), 20, replace=False)
    ours = best_of(3, lambda: _round(x, y, made))
    given = json.dumps([each.tolist() for each in (x[made], y[made, None], np.delete(x, made, 0))])
    done = subprocess.run([PEERS, "-c", _BOTORCH], input=given, text=True, stdout=subprocess.PIPE)
    theirs = float(done.stdout)
    return {
        "runout s": round(ours, 4),
        "botorch s": round(theirs, 3),
        "times": round(theirs / ours),
    }


@dataclass
class Plant:
    """Three products with their own level and usual settings, and a sensor that follows them.

    The response is a tilted bowl or a hill. Every third plant keeps its settings for a lot of five,
    which has an error of its own; every fourth has more noise on one side.
    """

    seed: int
    strength: float = 1.0

    def __post_init__(self) -> None:
        self.rng = rng = np.random.default_rng(self.seed)
        self.names = [f"x{k}" for k in range(2 + self.seed % 3)]
        size = len(self.names)
        self.levels, self.shifts = rng.normal(0, 2, 3), rng.normal(0, 0.7, (3, size))
        self.best = rng.uniform(-1, 1, size)
        self.axes = np.linalg.qr(rng.normal(size=(size, size)))[0] * rng.uniform(0.4, 0.9, size)
        self.lot = 5 if self.seed % 9 < 3 else 1

    def effect(self, x: np.ndarray) -> np.ndarray:
        squares = (((x - self.best) @ self.axes) ** 2).sum(axis=-1)
        return self.strength * (4 * np.exp(-squares / 2) - 4 if self.seed % 2 else -squares)

    def outcomes(self, x: np.ndarray, product: np.ndarray, lot: int = 1) -> np.ndarray:
        noise = self.rng.normal(0, 0.6 + 0.15 * (self.seed % 4 == 0) * x[:, 0].clip(-2, 3))
        of_lot = self.rng.normal(0, 0.4 * (self.lot > 1), len(x) // lot).repeat(lot)
        return self.effect(x) + self.levels[product] + noise + of_lot

    def history(self, rows: int = 400) -> pl.DataFrame:
        rng, lots = self.rng, rows // self.lot
        product = rng.choice(3, lots, p=[0.5, 0.3, 0.2])
        x = self.shifts[product] + rng.normal(size=(lots, len(self.names)))
        x, product = x.repeat(self.lot, axis=0), product.repeat(self.lot)
        columns = dict(zip(self.names, x.T, strict=True)) | {
            "product": np.array([*"ABC"])[product],
            "sensor": self.effect(x) + x[:, 0] + rng.normal(0, 0.2, rows),
            "ambient": rng.normal(size=rows),
            "y": self.outcomes(x, product, self.lot),
        }
        lot = {"lot": [f"L{row // self.lot}" for row in range(rows)]} if self.lot > 1 else {}
        return pl.DataFrame(columns | lot)

    def decide(self, history: pl.DataFrame, goal: str) -> dict:
        options = {"table": history, "target": "y", "factors": self.names, "goal": goal}
        return fit_study(OptimizeSpec.checked(options))[1].decision


def histories(seeds: range = range(100)) -> dict:
    shares, covered, widths = [], 0, []
    for plant in map(Plant, seeds):
        decision = plant.decide(history := plant.history(), "max")
        today = plant.effect(history[plant.names].to_numpy()).mean()
        if not decision["settings"]:
            shares.append(0)
            continue
        true, said = (
            plant.effect(np.array([*decision["settings"].values()])) - today,
            decision["gain"],
        )
        shares.append(true / -today)
        covered += bool(said.low <= true <= said.high)
        widths.append((said.high - said.low) / -today)
    return {
        "share of the possible gain": round(float(np.mean(shares)), 3),
        "advised": len(widths),
        "true gain inside the interval": covered,
        "width as a share of the possible gain": round(float(np.median(widths)), 2),
    }


def noise(seeds: range = range(100)) -> dict:
    """The products differ in outcome and in settings, but the settings do nothing."""
    plants = (Plant(seed, strength=0) for seed in seeds)
    return {"no advice": sum(not p.decide(p.history(), "max")["settings"] for p in plants)}


def windows(seeds: range = range(40)) -> dict:
    """Fresh parts are made evenly throughout the window, in the usual mix of products."""
    held = []
    for plant in map(Plant, seeds):
        plant.levels /= 8
        low, high = -2.4, (2.4, -0.2, np.inf)[plant.seed // 2 % 3]
        low = -4.4 if high < 0 else low
        decision = plant.decide(plant.history(), f"{low}:{high}".removesuffix("inf"))
        if (decision.get("window_probability") or 0) >= 0.95:
            ends = np.array([[*own.values()] for own in decision["window"].values()]).T
            x = plant.rng.uniform(*ends, (5000, len(plant.names)))
            y = plant.outcomes(x, plant.rng.choice(3, len(x), p=[0.5, 0.3, 0.2]))
            held.append(np.mean((low <= y) & (y <= high)))
    return {
        "promised": f"{len(held)} of {len(seeds)}",
        "mean": round(float(np.mean(held)), 3),
        "worst": round(float(min(held)), 3),
        "at 92% or more": int(np.sum(np.array(held) >= 0.92)),
    }


def moulding_halves() -> tuple[pl.DataFrame, pl.DataFrame]:
    parts = pl.read_csv(DATA / "moulding/data.csv", separator=";", infer_schema_length=None)
    parts = parts[np.random.default_rng(0).permutation(len(parts))]
    return parts[: len(parts) // 2], parts[len(parts) // 2 :]


def moulding() -> dict:
    """All 13 process values are factors. The halves are drawn at random."""
    learned, other = moulding_halves()
    result = runout.optimize(learned, target="quality", factors=learned.columns[:-1], goal=3)
    window = result.decision["window"].items()
    inside = other.filter(pl.col(name).is_between(*ends.values()) for name, ends in window)
    good = (inside["quality"] == 3).sum()
    return {
        "held": round(good / (other["quality"] == 3).sum(), 3),
        "pure": round(good / len(inside), 3),
        "promised": round(result.decision["window_probability"], 3),
    }


if __name__ == "__main__":
    each = (solar, campaigns, speed, histories, noise, windows, moulding)
    with single_threaded_blas():  # as in every study
        run_chosen({benchmark.__name__: benchmark for benchmark in each})
