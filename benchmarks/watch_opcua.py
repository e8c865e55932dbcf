"""``runout watch --opcua`` while it is killed and its server restarted, on simulated pumps.

    python benchmarks/watch_opcua.py [VALUES_A_SECOND [KILLS]]

It needs the test requirements, and Linux for the processor time.
"""

import json
import math
import os
import random
import sys
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
from watch import FOLDER, KILLS, SCRATCH, query, started

import runout
from runout.simulate.pumps import simulate_pumps

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from brokers import until
from opcua_servers import PlantServer

RESTARTS, STEPS_A_SECOND, STEADY_SECONDS = 3, 10, 10


class Plant:
    """Writes every sensor at each step. While the server is down, nothing is kept."""

    def __init__(self, rows: pl.DataFrame, machines: int) -> None:
        self.sensors, self.rows = rows.columns, rows.rows()
        self.machines = [f"P{number}" for number in range(machines)]
        self.server = PlantServer([f"{m}.{name}" for m in self.machines for name in self.sensors])
        self.kept, self.seconds = [], 0.0

    def _write(self) -> None:
        moment, values = datetime.fromtimestamp(self._step / STEPS_A_SECOND, UTC), {}
        for number, machine in enumerate(self.machines):
            row = self.rows[(self._step + 37 * number) % len(self.rows)]
            values |= {f"{machine}.{n}": cell for n, cell in zip(self.sensors, row, strict=True)}
            self.kept.append((machine, moment, *row))
        self.server.write(moment, values)
        self._step += 1

    def start(self) -> None:
        def run() -> None:
            start = time.time()
            while not self._pausing.wait(self._step / STEPS_A_SECOND - time.time()):
                self._write()
            self.seconds += time.time() - start

        self.server.rebuild()
        self._step, self._pausing = int(time.time() * STEPS_A_SECOND), threading.Event()
        self._write()
        self.server.start()
        self._thread = threading.Thread(target=run, daemon=True)
        self._thread.start()

    def pause(self) -> None:
        self._pausing.set()
        self._thread.join()


def processor_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def with_kills(rate: int = 5000, kills: int = KILLS) -> dict:
    pumps, state, chance = simulate_pumps(), FOLDER / "opcua.sqlite", random.Random(0)
    stamps = pl.datetime(2026, 1, 1) + pl.duration(
        milliseconds=pl.int_range(pl.len()).over("pump") * 1000 // STEPS_A_SECOND
    )
    normal = pumps.healthy.select("pump", stamps.alias("time"), pl.col(pl.Float64))
    model = runout.anomaly(normal, id="pump", time="time").model
    model.save(FOLDER / "fast.runout")
    rows = pumps.later.sort("pump", "time").select(pl.col(pl.Float64)).drop_nulls().drop_nans()
    plant = Plant(rows, math.ceil(rate / STEPS_A_SECOND / rows.width))
    words = (FOLDER / "fast.runout", "--opcua", plant.server.address, "--state", state)

    def reached() -> float:
        """The time of the machine that is furthest behind."""
        found = [
            json.loads(facts)["latest"] for (facts,) in query(state, "SELECT facts FROM machines")
        ]
        return min(found) if len(found) == len(plant.machines) else 0

    with plant.server:
        plant.start()
        process = started(*words, until="Subscribed")
        try:
            until(lambda: reached() > time.time() - 8, 120)
            before = processor_seconds(process.pid), len(plant.kept)
            time.sleep(STEADY_SECONDS)
            work = processor_seconds(process.pid) - before[0]
            steady = {
                "CPU µs a value": round(1e6 * work / (len(plant.kept) - before[1]) / rows.width),
                "seconds behind": round(time.time() - reached(), 1),
            }
            restarts = chance.sample(range(kills), min(RESTARTS, kills // 2))
            for kill in range(kills):
                if kill in restarts:
                    plant.pause()
                    plant.server.stop()
                    plant.start()
                time.sleep(chance.uniform(0, 3))
                process.kill()
                process.wait()
                process = started(*words, until="Subscribed")
            plant.pause()
            end = plant.kept[-1][1]
            with suppress(AssertionError):  # the figures will show what is missing
                until(lambda: time.sleep(0.5) or reached() >= end.timestamp() - 1e-3, 180)
        finally:
            process.kill()

    columns = ["pump", "time", "live"]
    live = pl.DataFrame(
        query(state, "SELECT machine, time, score FROM scores"), columns, orient="row"
    )
    live = live.with_columns(pl.col("time").str.to_datetime(time_zone="UTC")).filter(
        pl.col("time") <= end
    )
    kept = pl.DataFrame(plant.kept, ["pump", "time", *rows.columns], orient="row")
    # A watch begins when it first subscribes, and does not read what came before.
    begun = live.group_by("pump").agg(begun=pl.col("time").min())
    kept = kept.join(begun, "pump", maintain_order="left").filter(pl.col("time") >= pl.col("begun"))
    kept = kept.with_columns(batch=model.score_with_findings(kept.drop("begun"))[0]["score"])
    both, keys = kept.join(live, columns[:2]), columns[:2]
    same = pl.col("batch").round(6).eq_missing(pl.col("live").round(6))
    return {
        "values a second": round(len(plant.kept) * rows.width / plant.seconds),
        **steady,
        "machines": f"{len(begun)} of {len(plant.machines)}",
        "values kept": len(kept) * rows.width,
        "readings lost": len(kept.join(live, keys, how="anti")),
        "doubled": len(live) - live.n_unique(keys),
        "invented": len(live.join(kept, keys, how="anti")),
        "other scores": len(both.filter(~same)),
        "fates": json.loads(query(state, "SELECT value FROM settings WHERE name = 'counts'")[0][0]),
    }


if __name__ == "__main__":
    with SCRATCH:
        start = time.perf_counter()
        figures = with_kills(*map(int, sys.argv[1:]))
        print(f"opcua_kills: {figures} [{time.perf_counter() - start:.0f} s]")
