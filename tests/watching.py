"""What the tests of a watch share: a saved model, readings with planted faults, and a harness.

Run as a script, it writes the saved state of the present format. Never write an older one again.
"""

import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from contextlib import chdir, closing, contextmanager
from datetime import timedelta
from functools import cache
from pathlib import Path

import polars as pl

import runout
from runout.live import FileSource, StreamScorer, Watcher, WatchState
from runout.live._state import FORMAT_VERSION
from runout.simulate.pumps import simulate_pumps

SAVED = Path(__file__).resolve().parent / "watch/saved"
MODEL = SAVED / "model.runout"
FAULTS = [
    ("P1", "2026-03-05T10:10:00"),
    ("P2", "2026-03-05T15:10:00"),
    ("P1", "2026-03-05T19:10:00"),
]


@cache
def model() -> runout.Model:
    return runout.load(MODEL)


@cache
def readings() -> pl.DataFrame:
    return pl.read_csv(SAVED / "readings.csv")


def rows(state: Path, query: str) -> list[tuple]:
    with closing(sqlite3.connect(state, timeout=30)) as database:
        return database.execute(query).fetchall()


def alarms(state: Path) -> list[tuple]:
    return rows(state, "SELECT machine, time FROM alerts WHERE kind = 'alarm' ORDER BY time")


def scores(state: Path) -> list[tuple]:
    return rows(state, "SELECT time, machine, round(score, 8) FROM scores ORDER BY 1, 2")


@cache
def batch_scores() -> list[tuple]:
    table = model().score_with_findings(readings())[0]
    return sorted(readings().select("time", "pump", table["score"].round(8)).rows())


@contextmanager
def watcher(state: Path, source, *destinations, **options) -> Iterator[Watcher]:
    """Its messages collect in ``told``."""
    told: list[str] = []
    with closing(WatchState(state)) as opened:
        scorer = StreamScorer(
            options.pop("model", None) or model(), notice=options.pop("notice", None)
        )
        result = Watcher(scorer, opened, source, destinations, notify=told.append, **options)
        result.told = told
        yield result


@contextmanager
def running(state: Path, source, *destinations, **options) -> Iterator[list[str]]:
    """A watch on a thread of its own, with its messages. What it raises is raised here."""
    stop, started, outcome = threading.Event(), threading.Event(), {}

    def run() -> None:
        try:
            with watcher(state, source, *destinations, **options) as own:
                outcome["told"] = own.told
                started.set()
                own.run(stop)
        except Exception as error:
            outcome["error"] = error
            started.set()

    thread = threading.Thread(target=run)
    thread.start()
    started.wait()
    try:
        yield outcome.get("told", [])
    finally:
        stop.set()
        thread.join()
        if "error" in outcome:
            raise outcome["error"]


def write_model_and_readings() -> None:
    """A simulated day of three pumps, with a hot bearing for an hour at a time.

    An alarm opens with the second hot reading, at the times in ``FAULTS``.
    """
    table = simulate_pumps(healthy_days=3, later_days=1).healthy.drop("run_hours")
    runout.anomaly(table, id="pump", time="time").model.save(MODEL)
    hour, pump = pl.col("time").dt.hour(), pl.col("pump")
    is_hot = ((pump == "P1") & hour.is_in([10, 19])) | ((pump == "P2") & (hour == 15))
    table.head(432).with_columns(
        (pl.col("time") + timedelta(days=3)).dt.to_string("%Y-%m-%dT%H:%M:%S"),
        (pl.col("bearing_c") + 5 * is_hot).round(3),
    ).write_csv(SAVED / "readings.csv")


if __name__ == "__main__":
    if not MODEL.exists():
        write_model_and_readings()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        readings()[:190].write_csv("log.csv")
        with watcher(Path("state.sqlite"), FileSource("log.csv")) as own:
            own.run(once=True)
        shutil.copy("state.sqlite", SAVED / f"state-{FORMAT_VERSION}.sqlite")
