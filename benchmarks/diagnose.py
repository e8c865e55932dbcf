"""``runout diagnose`` on published models and public data, beside pgmpy.

    python benchmarks/diagnose.py [agreement cases structure structure_peer pomdp tennessee wide
                                   wear]

``cases --quick`` gives the peer only 1,000 of the 10,000 cases, and scales its time.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from common import DATA, PEERS, RUNOUT, best_of, run_chosen, timed

import runout
from runout import bayes

SCRATCH = tempfile.TemporaryDirectory()
FOLDER = Path(SCRATCH.name)
CAUSES = {"alarm": "HYPOVOLEMIA", "hepar2": "Cirrhosis"}


def network_file(name: str) -> Path:
    return DATA / "bayes-nets" / f"{name}.bif"


def peer(task: str, name: str, cases: pl.DataFrame, *rest: str) -> dict:
    cases.write_csv(FOLDER / "peer.csv")
    script, out = Path(__file__).with_name("diagnose_peers.py"), FOLDER / "peer.json"
    command = [PEERS, script, task, network_file(name), FOLDER / "peer.csv", out, *rest]
    subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
    return json.loads(out.read_text())


def symptoms(name: str, count: int) -> pl.DataFrame:
    """Simulated cases: the variables without children, a fifth of them blank."""
    network, rng = bayes.read_network(network_file(name)), np.random.default_rng(0)
    cases = network.sample(count).drop({network.names[parent] for parent, _ in network.arcs})
    return pl.DataFrame([own.set(pl.Series(rng.random(count) < 0.2), None) for own in cases])


def agreement() -> dict:
    """The largest difference from pgmpy in any posterior of 20 cases."""
    figures = {}
    for name in CAUSES:
        cases = symptoms(name, 20)
        theirs = pl.DataFrame(peer("posteriors", name, cases)["found"])
        ours, _ = runout.diagnose(network_file(name)).model.score_with_findings(cases)
        figures[name] = max((ours[f"probability_{c.name}"] - c).abs().max() for c in theirs)
    return figures


def cases() -> dict:
    """Seconds for 10,000 cases. Runout gives every posterior; pgmpy is asked for just one."""
    figures = {}
    for name, cause in CAUSES.items():
        table, result = symptoms(name, 10_000), runout.diagnose(network_file(name))
        result.save(FOLDER / name)
        table.write_csv(FOLDER / "cases.csv")
        command = [*RUNOUT, "score", FOLDER / name, FOLDER / "cases.csv", "--out", FOLDER / "s.csv"]
        part = table.head(1000 if "--quick" in sys.argv else len(table))
        figures[name] = {
            "python": best_of(3, lambda r=result, t=table: r.model.score_with_findings(t)),
            "command": min(timed(command)[0] for _ in range(2)),
            "pgmpy": peer("cause", name, part, cause)["seconds"] * len(table) / len(part),
        }
    return figures


def links(found: list) -> tuple[int, int]:
    """How many of alarm's links were found, and how many others."""
    alarm = bayes.read_network(network_file("alarm"))
    true = {frozenset((alarm.names[a], alarm.names[b])) for a, b in alarm.arcs}
    pairs = set(map(frozenset, found))
    return len(pairs & true), len(pairs - true)


def structure() -> dict:
    """Learning alarm from 20,000 sampled rows, for ten seeds."""
    alarm, counts, times = bayes.read_network(network_file("alarm")), [], []
    for seed in range(10):
        # The file lists its variables in an order that may hint at the arcs.
        columns = np.random.default_rng(seed).permutation(alarm.names)
        table, start = alarm.sample(20_000, seed).select(columns), time.perf_counter()
        network = bayes.learn_network(table)
        times.append(time.perf_counter() - start)
        counts.append(links([(network.names[a], network.names[b]) for a, b in network.arcs]))
    found, extra = np.mean(counts, axis=0).tolist()
    return {"found": found, "extra": extra, "each": counts, "seconds": float(np.median(times))}


def structure_peer() -> dict:
    """pgmpy's hill climbing on the first seed, and the whole command with its stability check."""
    table = bayes.read_network(network_file("alarm")).sample(20_000, 0)
    theirs = peer("structure", "alarm", table)
    seconds, _ = timed([*RUNOUT, "diagnose", FOLDER / "peer.csv", "--out", FOLDER / "learned"])
    arcs = json.loads((FOLDER / "learned/result.json").read_text())["summary"]["arcs"]
    ours = links([(arc["from"], arc["to"]) for arc in arcs])
    return {"command": (*ours, seconds), "pgmpy": (*links(theirs["found"]), theirs["seconds"])}


def pomdp() -> dict:
    """Each file's value from its starting belief, and the seconds with simulation and report."""
    figures = {}
    for file in sorted((DATA / "pomdp").glob("*.*[pP]")):
        start = time.perf_counter()
        try:
            result = runout.diagnose(file)
        except runout.InputError as error:
            figures[file.name] = str(error)
            continue
        result.to_html()
        figures[file.name] = (result.metrics, round(time.perf_counter() - start, 1))
    return figures


def faults(suffix: str) -> pl.DataFrame:
    """The 21 faults of Tennessee Eastman; test runs lose the 160 samples before the fault."""
    parts = []
    for fault in range(1, 22):
        values = np.loadtxt(DATA / "tennessee-eastman" / f"d{fault:02d}{suffix}.dat.gz")
        frame = pl.DataFrame(values[160 if suffix else 0 :], orient="row")
        parts.append(frame.with_columns(fault=pl.lit(f"fault {fault:02d}")))
    return pl.concat(parts)


def tennessee() -> dict:
    """How often the right fault is first: from one sample, and from a whole run's mean belief."""
    from sklearn import discriminant_analysis

    train, test = faults(""), faults("_te")
    result = runout.diagnose(train, target="fault")
    scores, _ = result.model.score_with_findings(test.drop("fault"))
    beliefs = scores.select(pl.selectors.starts_with("probability_")).to_numpy()
    truth = np.repeat(np.arange(21), 800)
    rank = (np.argsort(-beliefs, axis=1) == truth[:, None]).argmax(axis=1)
    x, later = train.drop("fault").to_numpy(), test.drop("fault").to_numpy()
    x, later = ((values - x.mean(axis=0)) / x.std(axis=0) for values in (x.copy(), later))
    peers = {
        "linear discriminant": discriminant_analysis.LinearDiscriminantAnalysis(),
        "quadratic": discriminant_analysis.QuadraticDiscriminantAnalysis(reg_param=1e-3),
    }
    return {
        "first": float((rank == 0).mean()),
        "first without 3, 9, 15": float((rank == 0)[~np.isin(truth, (2, 8, 14))].mean()),
        "first three": float((rank < 3).mean()),
        "runs": int((beliefs.reshape(21, 800, 21).mean(axis=1).argmax(axis=1) == range(21)).sum()),
        "validation": result.metrics["accuracy"]["value"],
        **{n: own.fit(x, train["fault"]).score(later, test["fault"]) for n, own in peers.items()},
    }


def wide() -> dict:
    """1,000 simulated cases of four faults, whose sensors share six hidden causes."""
    figures = {}
    for width in (8, 30, 80):
        rng = np.random.default_rng(0)
        fault, hidden = rng.integers(0, 4, 1000), rng.normal(size=(1000, 6))
        x = hidden @ rng.normal(size=(6, width)) * 0.5 + rng.normal(size=(1000, width))
        x += (rng.normal(size=(4, width)) * (rng.random(width) < 0.3))[fault]
        table = pl.DataFrame(x).with_columns(fault=pl.Series([f"f{k}" for k in fault]))
        start, cpu = time.perf_counter(), time.process_time()
        accuracy = runout.diagnose(table, target="fault").metrics["accuracy"]["value"]
        seconds = {"seconds": time.perf_counter() - start, "CPU": time.process_time() - cpu}
        figures[width] = {n: round(v, 3) for n, v in (seconds | {"accuracy": accuracy}).items()}
    return figures


def wear() -> dict:
    """Cost per cycle on held-out C-MAPSS FD001 engines, with a failure at ten replacements."""
    result = runout.diagnose(
        DATA / "cmapss/train_FD001.txt.gz",
        id="column_1",
        time="column_2",
        all_failed=True,
        cost_miss=10_000,
        cost_replace=1000,
    )
    return {"policy": result.metrics, **result.baselines}


if __name__ == "__main__":
    parts = (agreement, cases, structure, structure_peer, pomdp, tennessee, wide, wear)
    run_chosen({part.__name__: part for part in parts})
