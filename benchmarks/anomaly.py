"""The targets of ``runout anomaly``: python benchmarks/anomaly.py [NAME ...]"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from common import DATA, PEERS, RUNOUT, best_of, run_chosen, timed
from sklearn.metrics import roc_auc_score

import runout
from runout.data.parallel import limit_threads
from runout.explain import shap_values
from runout.models import IsolationForest
from runout.simulate.pumps import simulate_stationary

PEER = [PEERS, Path(__file__).with_name("anomaly_peers.py")]
# The variables that each fault drives directly, by their column in the files.
DRIVEN = {4: {9, 51}, 6: {1, 44}, 7: {4, 45}}


def scored(model, *table, **inputs):
    return model.score_with_findings(*table, **inputs)[0]


def tennessee_eastman():
    folder, lines = DATA / "tennessee-eastman", []
    for ignore in ([], [f"column_{k}" for k in range(23, 42)]):
        model = runout.anomaly(folder / "d00.dat.gz", layout="rows", ignore=ignore).model
        files = [folder / f"d{fault:02}_te.dat.gz" for fault in range(22)]
        normal, *faulty = [scored(model, file)["alarm"].to_numpy() for file in files]
        blamed = []
        for fault, driven in DRIVEN.items():
            events = scored(model, files[fault], per_event=True).filter(pl.col("end") > 160)
            first = events["reason_1"][0].split()[0]
            blamed.append(f"{fault}: {first}{'' if int(first[7:]) in driven else ' (wrong)'}")
        lines.append(
            f"{52 - len(ignore)} variables: detection {np.mean([a[160:] for a in faulty]):.1%}, "
            f"false alarms {normal.mean():.2%} on d00_te and "
            f"{np.mean([a[:160] for a in faulty]):.2%} before the faults; "
            f"blames {', '.join(blamed)}"
        )
    return "\n  ".join(lines)


def skab():
    truth, alarms = [], []
    for file in sorted((DATA / "skab").glob("*/[0-9]*.csv")):
        result = runout.anomaly(
            file, time="datetime", normal_first=400, ignore="anomaly,changepoint"
        )
        truth.append(pl.read_csv(file, separator=";")["anomaly"].to_numpy()[400:] > 0)
        alarms.append(result.predictions["alarm"].to_numpy()[400:] > 0)
    bad, alarm = np.concatenate(truth), np.concatenate(alarms)
    f1 = 2 * np.sum(bad & alarm) / (bad.sum() + alarm.sum())
    return f"F1 {f1:.3f}, false alarms {alarm[~bad].mean():.1%}, missed {1 - alarm[bad].mean():.1%}"


def wafers():
    traces = pl.read_csv(DATA / "wafer-multivariate/wafer.csv.gz")
    normal = traces.filter(split="train", label=2).drop("split", "label")
    test = traces.filter(split="test")
    bad = test.group_by("wafer", maintain_order=True).first()["label"].to_numpy() == 1
    scores = scored(runout.anomaly(traces=normal, id="wafer", along="t").model, traces=test)
    alarm = scores["alarm"].to_numpy()
    return (
        f"AUC {roc_auc_score(bad, scores['score']):.3f}; catches {alarm[bad].mean():.0%} with "
        f"{alarm[~bad].mean():.1%} false alarms"
    )


def bearing():
    file = DATA / "ims-bearing/2nd_test_resmaple_10minutes.csv"
    result = runout.anomaly(file, time="Datetime", normal_first=300)
    events, rows = result.tables["events"], result.predictions
    last = rows.filter(pl.int_range(pl.len()) > (pl.col("alarm") == 0).arg_true().last())
    days = (last["Datetime"][-1] - last["Datetime"][0]).total_seconds() / 86400
    return (
        f"in alarm for the last {days:.1f} days, blaming {events['reason_1'][-1]}; "
        f"{len(events) - 1} earlier events"
    )


def false_alarms(seeds=30):
    """Simulated. The realised rate over the one asked: its mean, and its range over seeds."""
    lines = []
    for rows, memory, rate in ((2000, 0.8, 0.01), (10_000, 0.95, 0.01), (10_000, 0.5, 0.001)):
        ratios = []
        for seed in range(seeds):
            stream = simulate_stationary(rows + 60_000, memory=memory, seed=seed)
            model = runout.anomaly(stream[:rows], time="t", false_alarm_rate=rate).model
            ratios.append(scored(model, stream[rows:])["alarm"].mean() / rate)
        lines.append(
            f"{rows:,} rows, memory {memory}, rate {rate}: {np.mean(ratios):.2f} "
            f"({min(ratios):.2f} to {max(ratios):.2f})"
        )
    return "\n  ".join(lines)


def row_cases(rng):
    """Simulated normal rows, with anomalies of five kinds."""

    def cloud(count):
        angle = rng.uniform(0, 2 * np.pi, count)
        ring = np.c_[np.cos(angle), np.sin(angle)] + rng.normal(0, 0.07, (count, 2))
        tied = rng.normal(size=(count, 1)) + rng.normal(0, 0.25, (count, 4))
        return np.c_[ring, tied, rng.normal(size=(count, 2))]

    faults = {
        "one wild value": lambda x: x + 4.5 * np.eye(8)[7],
        "a broken tie": lambda x: x + np.array([0, 0, 0.8, -0.8, 0, 0, 0, 0]),
        "inside the ring": lambda x: x * np.r_[0, 0, np.ones(6)],
        "all a little off": lambda x: x + rng.choice([-1, 1], x.shape) * 0.5 * x.std(axis=0),
        "far along a tie": lambda x: x + np.array([0, 0, 3, 3, 3, 3, 2, 2]),
    }
    names = list("abcdefgh")
    cases = {
        name: pl.DataFrame(np.r_[cloud(1000), f(cloud(200))], names) for name, f in faults.items()
    }
    return {"normal": pl.DataFrame(cloud(1500), names)}, cases, 1000


def against_parts(options, cases, healthy, parts, by="table"):
    """Means over the cases: the AUC, and the share caught at 1% false alarms."""
    shares = {}
    for part in ("", *parts):
        model, caught = runout.anomaly(**options, models=part).model, []
        for case in cases.values():
            score = scored(model, **{by: case})["score"].fill_null(0).to_numpy()
            auc = roc_auc_score(np.arange(len(score)) >= healthy, score)
            caught.append((auc, np.mean(score[healthy:] > np.quantile(score[:healthy], 0.99))))
        shares[part or "default"] = "{:.3f}, {:.0%}".format(*np.mean(caught, axis=0))
    return shares


def combinations():
    common = ["isolation", "pca", "robust", "neighbours", "svm", "single"]
    rows = against_parts(*row_cases(np.random.default_rng(0)), common)

    stream, rng = simulate_stationary(9000, sensors=10), np.random.default_rng(1)
    late = pl.col("t") >= 8000
    faults = {
        "offset": pl.col("s1") + 1.5 * late,
        "noise": pl.col("s2") + late * pl.Series(rng.normal(0, 0.8, 9000)),
        "all a little": pl.exclude("t") + 0.7 * late,
        "swing": pl.col("s3") + late * (pl.col("t") * 0.9).sin(),
    }
    cases = {name: stream.with_columns(fault)[3000:] for name, fault in faults.items()}
    parts = [*common, "dynamic-pca", "residuals", "levels", "noise", "creep"]
    streams = against_parts({"normal": stream[:3000], "time": "t"}, cases, 5000, parts)

    def units(count, fault=lambda t: 0):
        t = np.linspace(0, 1, 60)
        a, b = rng.normal(1, 0.1, (2, count, 1))
        force, flow = a * np.sin(np.pi * t), a * t + b * t**2
        force, flow = rng.normal([force + fault(np.tile(t, (count, 1))), flow], 0.03)
        return {"t": np.tile(t, count), "force": force.ravel(), "flow": flow.ravel()}

    def traces(*parts):
        whole = pl.concat([pl.DataFrame(part) for part in parts])
        return whole.with_columns(unit=pl.int_range(pl.len()) // 60)

    faults = {
        "spike": lambda t: 0.2 * (np.abs(t - rng.uniform(size=(len(t), 1))) < 0.01),
        "ripple": lambda t: 0.035 * np.sin(120 * t),
        "bump": lambda t: 0.06 * np.exp(-(((t - 0.3) / 0.08) ** 2)),
        "offset": lambda t: 0.03,
        "gain": lambda t: 0.15 * np.sin(np.pi * t),
    }
    cases = {name: traces(units(500), units(100, fault)) for name, fault in faults.items()}
    options = {"traces": traces(units(400)), "id": "unit", "along": "t"}
    parts = [*common, "fpca", "residuals", "summaries"]
    curves = against_parts(options, cases, 500, parts, "traces")
    return f"simulated\n  rows {rows}\n  streams {streams}\n  traces {curves}"


def isolation_forest(threads=1, with_shap=True):
    rng = np.random.default_rng(0)
    count = 100_000 if "--small" in sys.argv else 1_000_000
    x, bad = rng.normal(size=(count, 20)), rng.random(count) < 0.01
    x[bad] *= 1.5
    with tempfile.TemporaryDirectory() as folder, limit_threads(threads):
        np.savez(file := Path(folder) / "rows.npz", x=x)
        subprocess.run([*PEER, file, str(threads), *["shap"] * with_shap], check=True)
        peer = dict(np.load(file))
        ours = best_of(2, lambda: IsolationForest(100).fit(x).anomaly_score(x))
        forest = IsolationForest(100).fit(x)
        our_shap = best_of(2, lambda: shap_values(forest, x[:2000]))
    theirs, both = peer["seconds"], (forest.anomaly_score(x), peer["scores"])
    words = f"on {threads}: {ours:.2f} s against coniferest's {theirs:.2f} s, {theirs / ours:.1f}x"
    words += "; AUC " + " against ".join(f"{roc_auc_score(bad, own):.3f}" for own in both)
    words += "; scores " + " against ".join(f"{own.mean():.3f} +- {own.std():.3f}" for own in both)
    if with_shap:
        words += f". SHAP of 2,000 rows: {our_shap:.3f} s against shap's {peer['shap']:.2f} s"
        words += f", {peer['shap'] / our_shap:.0f}x"
    return words


def isolation_on_two():
    return isolation_forest(2, with_shap=False)


def demo():
    with tempfile.TemporaryDirectory() as folder:
        command = [*RUNOUT, "demo", "anomaly", "--out", folder]
        return f"{min(timed(command)[0] for _ in range(2)):.1f} s"


if __name__ == "__main__":
    accuracy = (tennessee_eastman, skab, wafers, bearing, false_alarms, combinations)
    run_chosen(
        {each.__name__: each for each in (*accuracy, isolation_forest, isolation_on_two, demo)}
    )
