"""The accuracy of `runout quality` on public data, with its defaults.

    python benchmarks/quality_accuracy.py [NAME ...] [--develop]

With --develop, sets that have a standard split are cross-validated on their training part alone.
Choose defaults that way; the test parts only confirm them.
"""

import sys
import warnings
from collections import Counter

import numpy as np
import polars as pl
from common import DATA, run_chosen

import runout

DEVELOP = "--develop" in sys.argv
EQUAL_COSTS = {"cost_miss": 1, "cost_false_alarm": 1}
warnings.simplefilter("ignore", runout.FindingWarning)


def figures(result, *names):
    shown = [
        "{} {value:.4g} ({low:.4g} to {high:.4g})".format(name, **result.metrics[name])
        for name in names
    ]
    weights = {name: round(weight, 2) for name, weight in result.summary["blend"].items()}
    return f"{', '.join(shown)}, {result.verdict}, {weights}"


def on_split(traces, **options):
    """Judge on the test part, or while developing on the training part alone."""
    if DEVELOP:
        return runout.quality(traces=traces.filter(split="train").drop("split"), **options)
    return runout.quality(traces=traces, split="split", **options)


def wafer_multivariate():
    traces = pl.read_csv(DATA / "wafer-multivariate/wafer.csv.gz")
    result = on_split(traces, target="label", **EQUAL_COSTS)
    return figures(result, "errors", "average_precision", "log_loss")


def wafer_ucr():
    parts = [
        pl.read_csv(
            DATA / f"wafer-ucr/Wafer_{part.upper()}.tsv.gz", separator="\t", has_header=False
        )
        .rename(lambda name: name.replace("column", "reading"))
        .with_columns(split=pl.lit(part))
        for part in ("train", "test")
    ]
    traces = pl.concat(parts, how="vertical_relaxed")
    traces = traces.rename({traces.columns[0]: "label"})
    result = on_split(traces, target="label", layout="rows", **EQUAL_COSTS)
    return figures(result, "errors", "average_precision", "log_loss")


def cmp(**options):
    """Trained on the training files; the test wafers are then scored without their rates."""
    folder, rate = DATA / "phm2016-cmp", "AVG_REMOVAL_RATE"
    table, traces = folder / "CMP-training-removalrate.csv", folder / "training.zip"
    result = runout.quality(table, traces=traces, target=rate, step="CHAMBER", **options)
    if DEVELOP:
        return figures(result, "mse", "coverage")
    answers = pl.read_csv(folder / "CMP-test-removalrate.csv")
    scores = result.model.score(answers.drop(rate), traces=folder / "test.zip")
    truth = answers[rate]
    inside = (scores["lower"] <= truth) & (truth <= scores["upper"])
    error = ((scores["prediction"] - truth) ** 2).mean()
    return f"test mse {error:.3f}, coverage {inside.mean():.3f}; {figures(result, 'mse')}"


def cmp_with_earlier_rates():
    return cmp(time="TIMESTAMP", known_after=0)


def tecator():
    spectra = pl.read_csv(DATA / "tecator/tecator.csv")
    spectra = spectra.with_columns(split=pl.Series(["train"] * 172 + ["test"] * 43))
    return figures(on_split(spectra, target="Fat", ignore="Water,Protein"), "rmse", "coverage")


def ai4i():
    table = DATA / "ai4i-2020/ai4i2020.csv"
    result = runout.quality(table, target="Machine failure", ignore="TWF,HDF,PWF,OSF,RNF")
    rules = sorted(result.summary["tree"]["rules"], key=lambda rule: -rule["value"])
    worded = "".join(f"\n  {r['value']:.0%} if {' and '.join(r['conditions'])}" for r in rules)
    return figures(result, "f1", "average_precision", "log_loss") + worded


SECOM = [DATA / "secom/secom_labels.data", DATA / "secom/secom.data.gz"]


def secom():
    """The usual protocol is random folds, which the rows get only once their order is lost."""
    options = {"separator": " ", "has_header": False, "infer_schema": False}
    labels, sensors = (pl.read_csv(path, **options) for path in SECOM)
    table = sensors.with_columns(label=labels[:, 0]).sample(fraction=1, shuffle=True, seed=0)
    return figures(runout.quality(table, target="label"), "auc", "log_loss")


def secom_in_order():
    result = runout.quality(SECOM, target="column_1", ignore="column_2")
    return figures(result, "auc", "log_loss")


def secom_in_time():
    return figures(runout.quality(SECOM, target="column_1", time="column_2"), "auc")


def chemical_yield():
    table = DATA / "chemical-yield/chemical_manufacturing_process.csv"
    return figures(runout.quality(table, target="Yield"), "rmse", "coverage")


def shuffled_labels():
    """The training wafers of wafer-multivariate, with their labels dealt out at random."""
    traces = pl.read_csv(DATA / "wafer-multivariate/wafer.csv.gz").filter(split="train")
    labels = traces.select("wafer", "label").unique(maintain_order=True)
    verdicts = Counter()
    for seed in range(40):
        order = np.random.default_rng(seed).permutation(len(labels))
        table = labels.with_columns(pl.col("label").gather(order))
        result = runout.quality(
            table, traces=traces.drop("label", "split"), target="label", seed=seed
        )
        verdicts[result.verdict] += 1
    return dict(verdicts)


if __name__ == "__main__":
    every = (
        wafer_multivariate,
        wafer_ucr,
        cmp,
        cmp_with_earlier_rates,
        tecator,
        ai4i,
        secom,
        secom_in_order,
        secom_in_time,
        chemical_yield,
        shuffled_labels,
    )
    run_chosen({benchmark.__name__: benchmark for benchmark in every})
