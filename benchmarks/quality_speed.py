"""The speed of `runout quality` and its parts, beside their peers in one run.

python benchmarks/quality_speed.py [NAME ...]

`cpu_time` needs a checkout of commit f356e53, in the folder that RUNOUT_RELEASE names.
"""

import compileall
import os
import subprocess
import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
from common import DATA, PEERS, RUNOUT, best_of, run_chosen, timed

from runout.explain import shap_values
from runout.functional import DirectFPCA
from runout.questions.quality.demo import prepare

PEER = [PEERS, Path(__file__).with_name("quality_peers.py")]
KEPT = tempfile.TemporaryDirectory()
SCRATCH = Path(KEPT.name)
OUT = ["--out", SCRATCH / "out"]


def peer_seconds(*words):
    run = subprocess.run([*PEER, *words], capture_output=True, text=True, check=True)
    return float(run.stdout.split()[-1])


def beside(ours, theirs):
    return f"{ours:.3g} s against {theirs:.3g} s: {theirs / ours:.1f}x"


def start_up():
    cache = {"NUMBA_CACHE_DIR": str(SCRATCH / "kernels")}
    first, _ = timed([*RUNOUT, "demo", *OUT], **cache)
    demo = min(timed([*RUNOUT, "demo", *OUT], **cache)[0] for _ in range(2))
    inputs = [SCRATCH / "out/inputs/wafers.csv", "--traces", SCRATCH / "out/inputs/traces.csv"]
    score = [*RUNOUT, "score", SCRATCH / "out", *inputs, "--out", SCRATCH / "scores.csv"]
    helping = min(timed([*RUNOUT, "--help"])[0] for _ in range(5))
    return (
        f"--help {helping:.2f} s, demo {demo:.1f} s, its first run {first:.1f} s, "
        f"scoring its 1,000 wafers {timed(score, **cache)[0]:.1f} s"
    )


def wafers():
    path = DATA / "wafer-multivariate/wafer.csv.gz"
    command = [*RUNOUT, "quality", "--traces", path, "--target", "label", "--ignore", "split", *OUT]
    return beside(min(timed(command)[0] for _ in range(2)), timed([*PEER, "glued_stack", path])[0])


def cpu_seconds(checkout, words):
    """User and system time of one whole command, run from the source of a checkout."""
    start = os.times()
    out = ["--out", Path(tempfile.mkdtemp(dir=SCRATCH), "out")]
    timed([*RUNOUT, "quality", *words, *out], PYTHONPATH=str(Path(checkout, "src")))
    end = os.times()
    return end.children_user + end.children_system - start.children_user - start.children_system


def cpu_time(repeats=3):
    """The best of runs that take turns, which leaves out one that compiles the kernels."""
    if not (release := os.environ.get("RUNOUT_RELEASE")):
        return "skipped, since RUNOUT_RELEASE is not set"
    prepare(SCRATCH, seed=0)
    demo = [SCRATCH / "inputs/wafers.csv", "--traces", SCRATCH / "inputs/traces.csv"]
    costs = ["--cost-miss", "400", "--cost-false-alarm", "120", "--cost-inspect", "30"]
    real = ["--traces", DATA / "wafer-multivariate/wafer.csv.gz", "--ignore", "split"]
    studies = {
        "demo": [*demo, "--target", "outcome", *costs],
        "wafers": [*real, "--target", "label"],
    }
    figures, checkouts = [], (Path(__file__).parents[1], release)
    for each in checkouts:
        compileall.compile_dir(Path(each, "src"), quiet=1)  # as pip does when it installs
    for name, words in studies.items():
        runs = [[cpu_seconds(each, words) for each in checkouts] for _ in range(repeats)]
        ours, theirs = np.min(runs, axis=0)
        figures.append(f"{name} {ours:.1f} s over {theirs:.1f} s: {ours / theirs:.2f}")
    return "; ".join(figures)


def fpca():
    rng, t = np.random.default_rng(0), np.linspace(0, 1, 1000)
    shapes = np.array([np.sin(np.pi * k * t) / k for k in range(1, 9)])
    curves = rng.normal(size=(10_000, 8)) @ shapes + rng.normal(0, 0.3, (10_000, 1000))
    np.save(SCRATCH / "curves.npy", curves)
    ours = best_of(3, lambda: DirectFPCA(n_components=5).fit_transform(curves))
    return beside(ours, peer_seconds("fpca", SCRATCH / "curves.npy"))


def tree_shap():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000, 30))
    y = np.sin(x[:, :10]).sum(axis=1) + x[:, 0] * x[:, 1] + rng.normal(size=len(x))
    booster = lightgbm.train({"verbose": -1}, lightgbm.Dataset(x, y), 300)
    booster.save_model(SCRATCH / "trees.txt")
    np.save(SCRATCH / "rows.npy", x)
    gap = shap_values(booster, x[:2000]) - booster.predict(x[:2000], pred_contrib=True)[:, :-1]
    ours = best_of(3, lambda: shap_values(booster, x))
    theirs = peer_seconds("tree_shap", SCRATCH / "trees.txt", SCRATCH / "rows.npy")
    return f"{beside(ours, theirs)}; off LightGBM's by at most {np.abs(gap).max():.0e}"


def write_large_line(units):
    """Simulated: 5 sensors x 200 points as stacked CSV; a bump in one sensor ruins a unit."""
    rng, t = np.random.default_rng(0), np.arange(200)
    bump = rng.exponential(size=units)
    names = pl.Series("unit", [f"U{k:06}" for k in range(units)])
    bad = rng.logistic(size=units) < 2.5 * bump - 6.5
    pl.DataFrame({"unit": names, "bad": bad * 1}).write_csv(SCRATCH / "units.csv")
    with (SCRATCH / "traces.csv").open("wb") as file:
        for rows in np.array_split(np.arange(units), units // 2000):
            values = np.sin(t / 20 + np.arange(5)[:, None, None]) * rng.normal(
                5, 0.3, (5, len(rows), 1)
            )
            values += rng.normal(0, 0.2, values.shape)
            values[2] += 0.3 * bump[rows, None] * np.exp(-(((t - 120) / 6) ** 2))
            columns = {"unit": names.gather(np.repeat(rows, 200)), "t": np.tile(t, len(rows))}
            columns |= {f"sensor_{k}": each.ravel() for k, each in enumerate(values)}
            pl.DataFrame(columns).write_csv(file, include_header=rows[0] == 0, float_precision=3)


def large(units=100_000):
    write_large_line(units)
    inputs = [SCRATCH / "units.csv", "--traces", SCRATCH / "traces.csv"]
    seconds, memory = timed([*RUNOUT, "quality", *inputs, "--target", "bad", *OUT])
    return f"{units:,} units in {seconds:.0f} s and {memory:.1f} GB"


def medium():
    return large(10_000)


if __name__ == "__main__":
    every = (start_up, wafers, cpu_time, fpca, tree_shap, medium, large)
    run_chosen({each.__name__: each for each in every})
