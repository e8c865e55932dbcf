"""The drivers' directions and sizes against planted truth, on simulated tables."""

import numpy as np
import polars as pl
from common import run_chosen

import runout

RUNS, UNITS = 8, 1500
CAUSES = {"heat": "rises", "pressure": "falls", "speed": "not monotone", "tool": "differs"}


def inputs(count, seed):
    """`gauge` follows `pressure` and causes nothing; nor do the `noise` columns."""
    rng = np.random.default_rng(seed)
    pressure = rng.normal(50, 5, count)
    return pl.DataFrame(
        {
            "heat": rng.uniform(170, 230, count),
            "pressure": pressure,
            "gauge": pressure + rng.normal(0, 3, count),
            "speed": rng.normal(0, 1, count),
            "tool": rng.choice(list("ABCD"), count),
            **{f"noise {k}": rng.normal(size=count) for k in range(6)},
        }
    )


def truth(table, is_risk):
    """The mean outcome of each unit. Heat does more harm on tool C."""
    heat, pressure, speed, tool = (table[name].to_numpy() for name in CAUSES)
    harm = 0.04 * (heat - 200) * (1 + (tool == "C")) - 0.2 * (pressure - 50) + 0.7 * speed**2
    harm += 1.0 * (tool == "C") - 0.5 * (tool == "A")
    return 100 / (1 + np.exp(3 - harm)) if is_risk else harm


def study(is_risk):
    many, ratios, covered, right, false = inputs(20_000, 99), [], [], [], []
    for seed in range(RUNS):
        table, rng = inputs(UNITS, seed), np.random.default_rng([seed, 1])
        mean = truth(table, is_risk)
        failed = np.where(100 * rng.random(UNITS) < mean, "fail", "pass")
        table = table.with_columns(y=failed if is_risk else mean + rng.normal(size=UNITS))
        for driver in runout.quality(table, target="y", models="lasso,boosting").drivers:
            name, effect = driver["source"], driver["effect"]
            if name not in CAUSES:
                false.append(effect["direction"] != "unclear")
                continue
            right.append(effect["direction"] == CAUSES[name])
            settings = [many.with_columns(pl.lit(at).alias(name)) for at in effect["levels"]]
            planted = np.diff([truth(each, is_risk).mean() for each in settings])
            for change, size in zip(effect["changes"], planted, strict=True):
                ratios.append(change["value"] / size)
                covered.append(change["low"] <= size <= change["high"])
    low, middle, high = np.quantile(ratios, [0.1, 0.5, 0.9])
    return (
        f"size over truth {middle:.2f} (80% from {low:.2f} to {high:.2f}), in the interval "
        f"{sum(covered)}/{len(covered)}, right direction {sum(right)}/{len(right)}, "
        f"a direction without a cause {sum(false)}/{len(false)}"
    )


if __name__ == "__main__":
    run_chosen({"number": lambda: study(False), "risk": lambda: study(True)})
