"""The default `runout quality` on many small public sets, against the best peers.

    python benchmarks/arena.py [tables] [curves] [--develop] [--only=SET,...]

With --develop, each set is cross-validated on its training part alone. Choose defaults that way;
the test parts only confirm them.
"""

import sys
import time
import warnings

import numpy as np
import polars as pl
from common import DATA, run_chosen

import runout

ARENA = DATA / "arena"
DEVELOP = "--develop" in sys.argv
ONLY = [name for word in sys.argv if word.startswith("--only=") for name in word[7:].split(",")]
warnings.simplefilter("ignore", runout.FindingWarning)


def table(train, test):
    """The RMSE, and the study."""
    result = runout.quality(train, target="y", target_kind="number")
    if DEVELOP:
        return result.metrics["rmse"]["value"], result
    misses = result.model.score(test.drop("y"))["prediction"] - test["y"]
    return (misses**2).mean() ** 0.5, result


def curve_set(train, test):
    """The share of errors, and the study."""
    result = runout.quality(traces=train, layout="rows", target="y")
    if DEVELOP:
        return 1 - result.metrics["accuracy"]["value"], result
    scores = result.model.score(traces=test.drop("y"))
    return (scores["prediction"] != test["y"]).mean(), result


def measured(kind, measure):
    """The peers' figures for the sets of one kind, with ours as the column `runout`."""
    peers, figures = pl.read_csv(ARENA / "peers.csv").filter(kind=kind), []
    peers = peers.filter(pl.col("name").is_in(ONLY)) if ONLY else peers
    for name in peers["name"]:
        test = (
            None if DEVELOP else pl.read_csv(ARENA / name / "test.csv.gz", infer_schema_length=None)
        )
        start = time.process_time()
        figure, result = measure(ARENA / name / "train.csv.gz", test)
        figures.append(figure)
        weights = {member: round(weight, 2) for member, weight in result.summary["blend"].items()}
        how = f"{result.verdict} {result.summary['validation']['description']}"
        print(f"  {name}: {figure:.4g}, {how}, {weights}, {time.process_time() - start:.1f} s CPU")
    return peers.with_columns(runout=pl.Series(figures))


def tables():
    found = measured("table", table)
    if DEVELOP:
        return f"geometric mean RMSE {np.exp(found['runout'].log().mean()):.4g}"
    ratio = np.exp((found["runout"] / found["autogluon"]).log().mean())
    return f"RMSE over AutoGluon's {ratio:.3f}"


def curves():
    shown = ["runout"] if DEVELOP else ["runout", "multirocket_hydra", "hive_cote_2"]
    found = measured("curves", curve_set)
    return ", ".join(f"{name} {found[name].mean():.1%}" for name in shown)


if __name__ == "__main__":
    run_chosen({"tables": tables, "curves": curves})
