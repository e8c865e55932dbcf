"""How often the 95% intervals of ``runout compare`` cover a planted difference.

    python benchmarks/compare.py [NAME ...] [--first=SEED] [--runs=N]

Each simulation runs under default options: neither the lots nor the time are named. Beside it
stands Welch's t test, which takes every row for independent.
"""

import sys
from collections import defaultdict
from functools import partial

import numpy as np
import polars as pl
from common import run_chosen
from scipy import signal, stats

import runout


def in_lots(rng, count, size):
    """Each unit's lot, and an id that holds it. The lots differ in size."""
    lot = np.arange(count).repeat(rng.integers(size // 2 + 1, size + 1, count))
    slot = np.arange(len(lot)) - lot.searchsorted(lot)
    return lot, [f"K{417 + 3 * k}-{s + 1:02}" for k, s in zip(lot, slot, strict=True)]


def lots(rng, seed):
    kind = ("3 lots each", "nested", "unequal", "crossed")[seed % 4]
    count = 6 if kind == "3 lots each" else int(rng.integers(8, 31))
    lot, ids = in_lots(rng, count, 20)
    is_b, luck = rng.permutation(count)[lot] % 2, rng.normal(0, rng.uniform(0.4, 1.5), count)[lot]
    if kind == "unequal":  # the rarer supplier varies more
        is_b = rng.permutation(count)[lot] % 3 == 0
        luck *= 1 + is_b
    if kind == "crossed":  # the difference varies from lot to lot
        is_b = np.arange(len(lot)) % 2
        luck += is_b * rng.normal(0, 0.5, count)[lot]
    y = 0.5 * is_b + luck + rng.normal(size=len(lot))
    return kind, {"unit": ids, "tool": np.where(is_b, "B", "A"), "y": y}, is_b, 0.5, {}


def wander(rng, count, memory):
    return signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=count + 500))[
        500:
    ]


def drift(rng, seed):
    kind = ("trend", "autocorrelation", "random walk", "trend in lots")[seed % 4]
    count = int(rng.integers(80, 600))
    table, place = {}, np.arange(count)
    y = rng.normal(size=count)
    if kind == "trend in lots":
        place, table["unit"] = in_lots(rng, int(rng.integers(20, 50)), 10)
        y = rng.normal(size=len(place)) + rng.normal(0, 0.7, len(place))[place]
    if kind == "autocorrelation":
        y = wander(rng, count, rng.uniform(0.5, 0.95))
    elif kind == "random walk":
        y += rng.normal(0, rng.uniform(0.05, 0.3), count).cumsum()
    else:
        y += rng.uniform(0, 5) * place / place.max()
    return changed(rng, kind, table, place, y)


def changed(rng, kind, table, place, y):
    time = np.datetime64("2026-01-05", "us") + place * np.timedelta64(3, "h")
    at = time[int(rng.uniform(0.3, 0.7) * len(time))]
    table |= {"time": time, "y": y + (time >= at)}
    return kind, table, time >= at, 1.0, {"between": None, "change_at": str(at)[:16]}


def steady(rng, seed):
    count = int(rng.integers(40, 400))
    return changed(rng, "no drift", {}, np.arange(count), rng.normal(size=count))


def confounding(rng, seed):
    kind = ("product mix", "number", "curved", "mix of lots")[seed % 4]
    table, lot = {}, np.arange(int(rng.integers(80, 400)))
    y = rng.normal(size=len(lot))
    if kind == "mix of lots":
        lot, table["unit"] = in_lots(rng, int(rng.integers(20, 50)), 10)
        y = rng.normal(size=len(lot)) + rng.normal(0, 0.7, len(lot))[lot]
    is_b, chance, x = (rng.random(len(lot))[lot] for _ in range(3))
    is_b = is_b < 0.5
    if "mix" in kind:
        product = np.digitize(chance ** np.where(is_b, 0.5, 2), [1 / 3, 2 / 3])
        table["x"], y = np.array(["P1", "P2", "P3"])[product], y + 2 * product
    else:
        table["x"] = x = stats.norm.ppf(x) * (1 + 0.5 * is_b) + is_b
        y += x + 0.4 * x**2 * (kind == "curved")
    table |= {"tool": np.where(is_b, "B", "A"), "y": y + 0.5 * is_b}
    return kind, table, is_b, 0.5, {"adjust": "x"}


def tools(rng, seed):
    """Two tools that drift, and no column of times."""
    kind = ("shared drift", "own drift", "own drift, sorted by tool")[seed % 3]
    count = int(rng.integers(60, 300))
    own = [wander(rng, count, rng.uniform(0.6, 0.9)) for _ in "AB"]
    levels = np.array([own[0], own[kind != "shared drift"]]) + rng.normal(0, 0.5, (2, count))
    order = "C" if "sorted" in kind else "F"
    y, is_b = levels.ravel(order), np.indices(levels.shape)[0].ravel(order)
    return kind, {"tool": np.where(is_b, "B", "A"), "y": y + 0.5 * is_b}, is_b, 0.5, {}


def rates(rng, seed):
    kind = ("few bad units", "bad lots")[seed % 2]
    lot, ids = in_lots(rng, 40, 25)
    is_b, means = lot % 2, (0.003, 0.01) if kind == "few bad units" else (0.04, 0.1)
    luck = rng.gamma(1, 1, 40)[lot] if kind == "bad lots" else 1
    is_bad = rng.random(len(lot)) < np.take(means, is_b) * luck
    table = {"unit": ids, "tool": np.where(is_b, "B", "A"), "y": is_bad * 1.0}
    return kind, table, is_b, means[1] - means[0], {}


def setting(name, default):
    given = (int(word.partition("=")[2]) for word in sys.argv if word.startswith(f"--{name}="))
    return next(given, default)


def coverage(simulate):
    first, found = setting("first", 0), defaultdict(list)
    for seed in range(first, first + setting("runs", 200)):
        kind, table, is_b, truth, options = simulate(np.random.default_rng(seed), seed)
        options = {"target": "y", "between": "tool", "threads": 1} | options
        summary = runout.compare(pl.DataFrame(table), **options).summary
        (own,), spreads = summary["differences"], summary.get("spreads", ())
        low, high = (np.nan if own[end] is None else own[end] for end in ("low", "high"))
        groups = table["y"][is_b == 1], table["y"][is_b == 0]
        plain = stats.ttest_ind(*groups, equal_var=False).confidence_interval()
        run = low <= truth <= high, plain.low <= truth <= plain.high, low > 0, high - low
        for key in ("all", kind):
            found[key].append((*run, any(each["answer"] == "different" for each in spreads)))
    words = "{}: covers {:.1%} (Welch {:.0%}), finds {:.0%}, width {:.2f}, spreads {:.0%}"
    return "\n  ".join(words.format(kind, *np.mean(runs, axis=0)) for kind, runs in found.items())


if __name__ == "__main__":
    simulations = (lots, drift, confounding, steady, tools, rates)
    run_chosen({each.__name__: partial(coverage, each) for each in simulations})
