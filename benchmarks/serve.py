"""``runout serve`` beside plain FastAPI with scikit-learn and shap, and false reports of drift.

    python benchmarks/serve.py [latency] [throughput] [soak] [wide] [drift] [--seconds=N]

Load comes from wrk and goes only to the servers started here, on 127.0.0.1. Each request holds
one row of AI4I 2020, another each time, and each answer its three reasons.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import polars as pl
import psutil
from common import DATA, PEERS, RUNOUT, best_of, run_chosen

import runout
from runout.schema.drift.reference import DRIFT, OUT_OF_RANGE, DriftReference
from runout.schema.drift.sample import InputSample
from runout.web.service._version import ModelVersion

SCRATCH = tempfile.TemporaryDirectory()
FOLDER = Path(SCRATCH.name)
SECONDS = next((int(word[10:]) for word in sys.argv if word.startswith("--seconds=")), None)
SCRIPT = """
local bodies, place = {}, 0
for line in io.lines("%s") do bodies[#bodies + 1] = line end
function request()
  place = place %% #bodies + 1
  return wrk.format("POST", nil, {["Content-Type"] = "application/json"}, bodies[place])
end
function done(summary, latency)
  local e = summary.errors
  io.write(string.format("%%d %%d %%d %%d %%d\\n", summary.requests, summary.duration,
    latency:percentile(50), latency:percentile(99),
    e.connect + e.read + e.write + e.status + e.timeout))
end
"""


@cache
def prepared() -> dict[str, list]:
    """The command of each server, which lacks only its port."""
    table = pl.read_csv(DATA / "ai4i-2020/ai4i2020.csv")
    table = table.drop("Product ID", "TWF", "HDF", "PWF", "OSF", "RNF")
    table.write_csv(csv := FOLDER / "table.csv")
    rows = table.drop("Machine failure").sample(fraction=1, shuffle=True, seed=0).to_dicts()
    (FOLDER / "bodies").write_text("".join(json.dumps({"table": [row]}) + "\n" for row in rows))
    (FOLDER / "load.lua").write_text(SCRIPT % (FOLDER / "bodies"))
    runout.quality(csv, target="Machine failure", id="UID").model.save(FOLDER / "model.runout")
    peer = [PEERS, Path(__file__).with_name("serve_peer.py"), csv]
    return {
        "runout": [*RUNOUT, "serve", FOLDER / "model.runout", "--port"],
        "peer, boosting": [*peer, "boosting"],
        "peer, forest": [*peer, "forest"],
    }


@contextmanager
def running(name: str):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    single = {} if name == "runout" else {"OMP_NUM_THREADS": "1"}  # which is faster for one row
    command = [*prepared()[name], str(port)]
    with psutil.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | single) as server:
        try:
            url = f"http://127.0.0.1:{port}"
            while server.poll() is None:
                with suppress(OSError), urlopen(f"{url}/health", timeout=60):
                    break
                time.sleep(0.2)
            else:
                raise SystemExit(f"{name} did not start.")
            load(server, url, 32, 1)
            yield server, url
        finally:
            server.terminate()


def load(server: psutil.Process, url: str, connections: int, seconds: int) -> dict:
    options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s"]
    before = sum(server.cpu_times()[:2])
    command = ["wrk", *options, "-s", FOLDER / "load.lua", f"{url}/score"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    requests, duration, median, slow, errors = map(int, output.splitlines()[-1].split())
    return {
        "per second": round(requests / duration * 1e6),
        "median ms": median / 1000,
        "99th percentile ms": slow / 1000,
        "CPU ms each": round((sum(server.cpu_times()[:2]) - before) / max(requests, 1) * 1000, 2),
        "errors": errors,
    }


def side_by_side(connections: int) -> dict:
    figures = {}
    for name in prepared():
        with running(name) as (server, url):
            figures[name] = load(server, url, connections, SECONDS or 5)
    return figures


def soak() -> dict:
    """A minute at 32 connections, with the model's file replaced every ten seconds."""
    with running("runout") as (server, url):
        model, parts, memory = runout.load(FOLDER / "model.runout"), [], []
        for part in range(6):
            model.expected.options["edition"] = part  # so that the file differs
            model.save(FOLDER / "model.runout")
            parts.append(load(server, url, 32, (SECONDS or 60) // 6 or 1))
            memory.append(round(server.memory_info().rss / 2**20))
    totals = {name: [part[name] for part in parts] for name in ("per second", "errors")}
    return totals | {"MB": memory}


def wide() -> dict:
    """Milliseconds for one row of secom's 590 columns: in Python, and from a request's JSON."""
    options = {"separator": " ", "has_header": False, "infer_schema": False}
    table = pl.read_csv(DATA / "secom/secom.data.gz", **options).cast(pl.Float64).fill_nan(None)
    labels = pl.read_csv(DATA / "secom/secom_labels.data", **options)[:, 0]
    shuffled = table.with_columns(label=labels).sample(fraction=1, shuffle=True, seed=0)
    runout.quality(shuffled, target="label").model.save(FOLDER / "wide.runout")
    version, rows = ModelVersion(FOLDER / "wide.runout"), list(table.head(100).iter_slices(1))
    form, bodies = version.form, [row.write_json().encode() for row in rows]
    works = {
        "python": lambda: [version.model.score_with_findings(row) for row in rows],
        "service": lambda: [version.answer(form.from_rows(form.parse(body))) for body in bodies],
    }
    return {name: round(best_of(3, work) / len(rows) * 1000, 2) for name, work in works.items()}


def simulated(kind: str, rows: int, rng: np.random.Generator, shift: float = 0.0) -> InputSample:
    """Twenty inputs of unit variance from a steady process; ``shift`` moves the first."""
    x, machines = rng.normal(size=(rows, 20)), None
    if kind == "lots of 25":
        x = 0.8 * x + 0.6 * rng.normal(size=(rows // 25 + 1, 20)).repeat(25, axis=0)[:rows]
    elif kind == "slow wander":
        for row in range(1, rows):
            x[row] = 0.9 * x[row - 1] + 0.436 * x[row]
    elif kind == "20 machines":
        machines = np.arange(rows) * 20 // rows
        x = 0.8 * x + 0.6 * rng.normal(size=(20, 20))[machines]
    x[:, 0] += shift
    x = np.exp(x) if kind == "long tails" else x
    times = np.arange(rows) * 1.0 if machines is None else np.arange(rows) % (rows // 20) * 1.0
    return InputSample({f"x{place}": column for place, column in enumerate(x.T)}, times, machines)


def drift() -> dict:
    """The share of 200 batches with any report, after training on 2,000 rows.

    Per kind of simulated data and size of batch: drift and out of range where nothing changed,
    then either on the right input after a shift of one and of two deviations.
    """
    rng, figures = np.random.default_rng(1), {}
    for kind in ("independent", "long tails", "lots of 25", "slow wander", "20 machines"):
        models = [DriftReference.learn(simulated(kind, 2000, rng)) for _ in range(10)]
        for rows in (100, 1000):
            steady, one, two = (
                [usual.findings(simulated(kind, rows, rng, shift)) for usual in models * 20]
                for shift in (0, 1, 2)
            )
            false = [
                [any(f.kind == k for f in own) for own in steady] for k in (DRIFT, OUT_OF_RANGE)
            ]
            found = [[any("x0" in f.columns for f in own) for own in each] for each in (one, two)]
            figures[f"{kind}, {rows}"] = np.mean([*false, *found], axis=1).round(3).tolist()
    return figures


if __name__ == "__main__":
    run_chosen(
        {
            "latency": lambda: side_by_side(1),
            "throughput": lambda: side_by_side(32),
            "soak": soak,
            "wide": wide,
            "drift": drift,
        }
    )
