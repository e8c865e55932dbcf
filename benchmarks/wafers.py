"""Accuracy and speed of ``runout wafers`` on public and simulated data.

Run ``python benchmarks/wafers.py [NAME ...]``.
"""

import json
import subprocess
import tempfile
from pathlib import Path

from common import PEERS, RUNOUT, best_of, run_chosen, timed
from wafers_peers import LOT2, WM811K, timed_maps

import runout
from runout.data.parallel import limit_threads
from runout.schema.maps import read_wafers
from runout.simulate.wafers import simulate_modules, simulate_thickness
from runout.spatial import Maps, map_features


def peer(name: str) -> dict:
    script = Path(__file__).with_name("wafers_peers.py")
    return json.loads(subprocess.check_output([PEERS, script, name]))


def rounded(metric: dict) -> list[float]:
    return [round(metric[part], 3) for part in ("value", "low", "high")]


def wm811k(*options: str) -> dict:
    """The whole command on the set's own split: reading, features, fit, reasons and report."""
    with tempfile.TemporaryDirectory() as out:
        words = ["wafers", WM811K, "--target", "label", "--split", "split", *options]
        seconds, gigabytes = timed([*RUNOUT, *words, "--out", out])
        result = json.loads((Path(out) / "result.json").read_text())
    return {
        "macro F1, 95%": rounded(result["metrics"]["macro_f1"]),
        "F1": {name: round(own["f1"], 3) for name, own in result["summary"]["patterns"].items()},
        "seconds": round(seconds, 1),
        "GB": round(gigabytes, 2),
    }


def features() -> dict:
    """Milliseconds per map, each on one thread."""
    grids = timed_maps()
    with limit_threads(1):
        ours = best_of(3, lambda: map_features(Maps.of(grids)))
    theirs = peer("features")["seconds"]
    each = {"runout": ours, "scikit-image": theirs}
    each = {name: round(1000 * seconds / len(grids), 3) for name, seconds in each.items()}
    return each | {"times faster": round(theirs / ours, 1)}


def stdf() -> dict:
    """From the gzipped file: to maps and a column per test here, to records in pystdf."""
    bins, theirs = read_wafers([LOT2]).bins, peer("stdf")
    ours = best_of(5, lambda: read_wafers([LOT2]))
    return {
        "parts": bins["tested"].sum(),
        "bins equal": dict(bins.select("bin", "tested").rows()) == theirs["bins"],
        "runout": round(ours, 3),
        "pystdf": round(theirs["seconds"], 3),
        "times faster": round(theirs["seconds"] / ours, 1),
    }


def simulated() -> dict:
    """Module failures among 400 wafers of dies, and a worn tool among 200 thickness maps."""
    dies = runout.wafers(simulate_modules(400), target="module")
    tool = runout.wafers(simulate_thickness(200), value="thickness", target="tool")
    return {
        "dies: rate": round(dies.baselines["random"]["average_precision"], 4),
        "dies: AUC": rounded(dies.metrics["auc"]),
        "dies: average precision": rounded(dies.metrics["average_precision"]),
        "tool: AUC": rounded(tool.metrics["auc"]),
    }


def demo() -> dict:
    """Seconds for the demo, warm, and to score one of its lots."""
    with tempfile.TemporaryDirectory() as out:
        seconds = min(timed([*RUNOUT, "demo", "wafers", "--out", out])[0] for _ in range(2))
        lines = (Path(out) / "inputs/dies.csv").read_text().splitlines()
        lot = Path(out) / "lot.csv"
        lot.write_text("\n".join(line for line in lines if line.startswith(("lot", "L30"))))
        scoring, _ = timed([*RUNOUT, "score", out, lot, "--out", Path(out) / "scores.csv"])
    return {"demo": round(seconds, 1), "score": round(scoring, 2)}


if __name__ == "__main__":
    run_chosen(
        {
            "wm811k": wm811k,
            "cnn": lambda: wm811k("--models", "boosting,cnn"),
            "features": features,
            "stdf": stdf,
            "simulated": simulated,
            "demo": demo,
        }
    )
