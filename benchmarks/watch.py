"""``runout watch``: its speed, its cost as the history grows, and what being killed does to it.

    python benchmarks/watch.py [anomaly failure life history azure file_kills mqtt_kills]

All data is simulated. ``mqtt_kills`` needs Mosquitto and the test requirements.
"""

import json
import random
import resource
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, suppress
from functools import cache, partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
from common import DATA, RUNOUT, run_chosen, timed

import runout
from runout.live import FileSource, StreamScorer, Watcher, WatchState
from runout.read import read_table
from runout.simulate.fleet import simulate_fleet
from runout.simulate.pumps import simulate_pumps
from runout.simulate.wear import simulate_wear

SCRATCH = tempfile.TemporaryDirectory()
FOLDER = Path(SCRATCH.name)
KILLS, BROKER_RESTARTS, MESSAGES_A_SECOND = 20, 3, 250


@cache
def model_of(question: str) -> Path:
    """The demo's model: all the defaults."""
    timed([*RUNOUT, "demo", question, "--out", FOLDER / question])
    return FOLDER / question


def pumps(copies: int, days: int) -> pl.DataFrame:
    later = simulate_pumps(later_days=days).later
    renamed = (later.with_columns(pl.col("pump") + f"-{k}" * bool(k)) for k in range(copies))
    return pl.concat(renamed).sort("time", maintain_order=True)


def stream_of(question: str) -> tuple[pl.DataFrame, dict[str, list[Path]]]:
    """About 400,000 readings in order of time, and the logs that go with them."""
    if question == "anomaly":
        return pumps(33, 28), {}
    if question == "life":
        return simulate_wear(1400, 600, seed=1).readings.sort("day", maintain_order=True), {}
    fleet = simulate_fleet(machines=200, seed=1)
    files = {"failures": ["failures"], "maintenance": ["maintenance"]}
    files |= {"events": ["errors", "shifts"], "attributes": ["machines", "operators"]}
    for name in (name for names in files.values() for name in names):
        getattr(fleet, name).write_csv(FOLDER / f"{name}.csv")
    logs = {field: [FOLDER / f"{name}.csv" for name in names] for field, names in files.items()}
    return fleet.readings.sort("time", maintain_order=True), logs


def options_of(logs: dict[str, list[Path]]) -> list:
    return [word for field, files in logs.items() for word in (f"--{field}", *files)]


def query(state: Path, text: str) -> list[tuple]:
    with closing(sqlite3.connect(state, timeout=60)) as database:
        return database.execute(text).fetchall()


def watched(model: Path, file: Path, logs: dict[str, list[Path]], rows: int) -> tuple[Path, dict]:
    """The whole command, from its start to its end, with every score written."""
    state = Path(tempfile.mkdtemp(dir=FOLDER)) / "state.sqlite"
    options = options_of(logs)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    seconds, memory = timed(
        [*RUNOUT, "watch", model, "--file", file, "--once", "--state", state, *options]
    )
    work = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    if (scored := query(state, "SELECT max(rowid) FROM scores")[0][0]) != rows:
        raise SystemExit(f"Scored {scored} of {rows} readings.")
    rates = {"a second": round(rows / seconds), "a CPU second": round(rows / work)}
    return state, {**rates, "GB": round(memory, 2)}


def speed(question: str) -> dict:
    model, (readings, logs) = model_of(question), stream_of(question)
    readings.head(2000).write_csv(FOLDER / "warm.csv")
    watched(model, FOLDER / "warm.csv", logs, 2000)
    readings.write_csv(FOLDER / "log.csv")
    figures = {"CSV": watched(model, FOLDER / "log.csv", logs, len(readings))[1]}
    if question == "anomaly":
        readings.write_ndjson(FOLDER / "log.jsonl")
        figures["JSON Lines"] = watched(model, FOLDER / "log.jsonl", logs, len(readings))[1]
    return {"readings": len(readings), **figures}


def history() -> dict:
    """CPU milliseconds for one new reading of each of 30 machines, after ever more of them."""
    header, *lines = pumps(10, 100).write_csv().splitlines(keepends=True)
    file, done, figures = FOLDER / "growing.csv", 0, {}
    file.write_text(header)
    scorer = StreamScorer(runout.load(model_of("anomaly")))
    with (
        closing(WatchState(FOLDER / "history.sqlite")) as state,
        file.open("a", buffering=1) as log,
    ):
        watcher = Watcher(scorer, state, FileSource(file), notify=lambda _: None)
        for length in (140, 1400, 14_000):
            log.write("".join(lines[done : 30 * length]))
            watcher.run(once=True)
            costs = []
            for done in range(30 * (length + 1), 30 * (length + 21), 30):
                log.write("".join(lines[done - 30 : done]))
                start = time.process_time()
                watcher.step()
                costs.append(time.process_time() - start)
            size = query(state.path, "SELECT sum(length(numbers) + length(notes)) FROM tails")[0][0]
            figures[length] = {
                "ms": round(1e3 * float(np.median(costs)), 1),
                "kB a machine": size // 30_000,
            }
    return figures


def azure() -> dict:
    """Microsoft's simulated sample of 20 machines over 90 days, against batch scoring."""
    folder = DATA / "azure-pdm"
    names = {"failures": "failures", "maintenance": "maint", "events": "errors"}
    logs = {field: [folder / f"PdM_{name}.csv"] for field, name in names.items()}
    logs["attributes"] = [folder / "PdM_machines.csv"]
    readings = read_table(next(folder.glob("*telemetry*"))).frame
    readings = readings.sort("datetime", maintain_order=True)
    readings.write_csv(FOLDER / "azure.csv")
    model = runout.failure(readings, horizon="24h", **logs).model
    model.save(FOLDER / "azure.runout")
    state = watched(FOLDER / "azure.runout", FOLDER / "azure.csv", logs, len(readings))[0]
    live = np.array(
        query(state, "SELECT probability FROM scores ORDER BY time, machine + 0"), float
    )
    batch = model.score_with_findings(readings, all_rows=True, **logs)[0]["probability"].to_numpy()
    same_gaps = bool((np.isnan(live[:, 0]) == np.isnan(batch)).all())
    difference = float(np.nanmax(np.abs(live[:, 0] - batch))) if same_gaps else np.inf
    alerts = dict(query(state, "SELECT kind, count(*) FROM alerts GROUP BY kind"))
    return {"readings": len(readings), "largest difference": difference, **alerts}


def started(*words: object, until: str) -> subprocess.Popen:
    """A watch that has said a certain word."""
    command = [*RUNOUT, "watch", *map(str, words), "--no-page"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    next(line for line in process.stdout if until in line)
    threading.Thread(target=process.stdout.read, daemon=True).start()
    return process


def as_if_never_killed(state: Path, whole: Path, figure: str) -> dict:
    scores = f"SELECT machine, time, round({figure}, 8) FROM scores ORDER BY 1, 2"
    alarms = "SELECT machine, time FROM alerts WHERE kind = 'alarm' ORDER BY 1, 2"
    return {
        "fates": json.loads(query(state, "SELECT value FROM settings WHERE name = 'counts'")[0][0]),
        "alarms": len(query(state, alarms)),
        "same scores": query(state, scores) == query(whole, scores),
        "same alarms": query(state, alarms) == query(whole, alarms),
    }


def file_kills() -> dict:
    """A failure model's file grows, to the middle of a line, before each kill."""
    model, (readings, logs), chance = model_of("failure"), stream_of("failure"), random.Random(0)
    readings = readings.filter(pl.col("machine").rank("dense") <= 20)
    text, file, state = readings.write_csv(), FOLDER / "killed.csv", FOLDER / "killed-file.sqlite"
    words = [model, "--file", file, "--state", state, *options_of(logs)]
    with file.open("w") as log:
        for start, stop in pairwise([0, *sorted(chance.sample(range(len(text)), KILLS))]):
            log.write(text[start:stop])
            log.flush()
            with started(*words, until="Watching") as process:
                time.sleep(chance.uniform(0, 2))
                process.kill()
        log.write(text[stop:])
    timed([*RUNOUT, "watch", *words, "--once"])
    whole = watched(model, file, logs, len(readings))[0]
    return {"readings": len(readings), **as_if_never_killed(state, whole, "probability")}


def mqtt_kills() -> dict:
    """Readings arrive throughout, while the watch is killed and the broker restarted."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from brokers import Hook, Mosquitto, until

    model, state, chance = model_of("anomaly"), FOLDER / "killed.sqlite", random.Random(0)
    readings = pumps(10, 200).with_columns(pl.col("time").dt.to_string("%Y-%m-%dT%H:%M:%S"))
    receipts, is_done = [], threading.Event()
    with Mosquitto(FOLDER) as broker, Hook() as hook, broker.client() as plant:
        options = ["--mqtt", broker.address("plant"), "--webhook", hook.url, "--state", state]
        start = partial(started, model, *options, until="Subscribed")

        def publish() -> None:
            for row in readings.iter_rows(named=True):
                if is_done.wait(1 / MESSAGES_A_SECOND):
                    return
                receipts.append(plant.publish("plant", json.dumps(row), qos=1))

        process, publisher = start(), threading.Thread(target=publish)
        publisher.start()
        try:
            restarts = chance.sample(range(KILLS), BROKER_RESTARTS)
            for kill in range(KILLS):
                if kill in restarts:
                    broker.stop()
                    broker.start()
                time.sleep(chance.uniform(0, 3))
                process.kill()
                process.wait()
                process = start()
            is_done.set()
            publisher.join()
            waiting = "SELECT 1 FROM deliveries WHERE delivered_at IS NULL"
            scored = partial(query, state, "SELECT count(*) FROM scores")
            with suppress(AssertionError):  # the figures will show what is missing
                until(lambda: scored()[0][0] >= len(receipts) and not query(state, waiting))
        finally:
            is_done.set()
            process.kill()
    readings.head(len(receipts)).write_csv(FOLDER / "sent.csv")
    whole = watched(model, FOLDER / "sent.csv", {}, len(receipts))[0]
    logged, received = (
        query(state, "SELECT id FROM alerts WHERE machine NOT NULL"),
        [(a["id"],) for a in hook.accepted],
    )
    return {
        "readings": len(receipts),
        **as_if_never_killed(state, whole, "score"),
        "alerts not delivered": len(set(logged) - set(received)),
        "delivered again": len(received) - len(set(received)),
    }


if __name__ == "__main__":
    speeds = {question: partial(speed, question) for question in ("anomaly", "failure", "life")}
    with SCRATCH:
        run_chosen(speeds | {f.__name__: f for f in (history, azure, file_kills, mqtt_kills)})
