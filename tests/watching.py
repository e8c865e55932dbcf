"""What the tests of a watch share: a saved model, readings with planted faults, and a harness."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

import polars as pl

import runout
from runout.live import StreamScorer, Watcher, WatchState

SAVED = Path(__file__).resolve().parent / "watch/saved"
MODEL = SAVED / "model.runout"
# A day of three simulated pumps. A bearing runs hot for an hour at a time, and an alarm opens
# with the second hot reading.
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
        given = {"notice": options.pop("notice", None), **options.pop("logs", {})}
        scorer = StreamScorer(options.pop("model", None) or model(), **given)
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
