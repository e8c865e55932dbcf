"""How fast the reader is, and how much memory it takes.

    python benchmarks/reading.py [--gigabytes 1] [--units 100000] [--repeats 3]

Writes its inputs to a temporary folder (about 2 GB at the defaults). Every read runs in a fresh
process, so that its peak memory is its own; the peak includes the pages of the mapped file.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from runout.data.roles import ReadOptions, Roles
from runout.read import read_table
from runout.schema.units import read_units

POINTS, SENSORS = 200, 5
BLOCK_ROWS = 200_000


def write_table(path: Path, size: float) -> None:
    """A row per part: a serial number, a time, two labels, a count and twelve readings."""
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        first = 0
        while file.tell() < size:
            row = pl.int_range(first, first + BLOCK_ROWS)
            pl.select(
                serial=pl.format("P{}", row),
                made=pl.from_epoch(1_700_000_000 + row),
                tool=pl.format("tool{}", row % 7),
                result=pl.when(row % 31 == 0).then(pl.lit("bad")).otherwise(pl.lit("good")),
                count=row % 1000,
                **{f"x{n}": pl.Series(rng.normal(50, 10, BLOCK_ROWS)) for n in range(12)},
            ).write_csv(file, include_header=not first, float_precision=4, datetime_format="%F %T")
            first += BLOCK_ROWS


def write_traces(path: Path, units: int) -> None:
    """Stacked traces with text ids, which carry their target."""
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for first in range(0, units * POINTS, BLOCK_ROWS):
            rows = min(BLOCK_ROWS, units * POINTS - first)
            row = pl.int_range(first, first + rows)
            unit = row // POINTS
            pl.select(
                wafer=pl.format("W{}", unit),
                result=pl.when(unit % 10 == 0).then(pl.lit("bad")).otherwise(pl.lit("good")),
                t=row % POINTS,
                **{f"sensor_{n}": pl.Series(rng.normal(size=rows)) for n in range(SENSORS)},
            ).write_csv(file, include_header=not first, float_precision=4)


def bare_polars(path: Path) -> object:
    return pl.read_csv(path)


def polars_with_dates(path: Path) -> object:
    return pl.read_csv(path, try_parse_dates=True)


def to_units(path: Path) -> object:
    return read_units([], [path], Roles(target="result"), ReadOptions())


def timed(read: Callable[[Path], object], path: Path) -> tuple[float, float]:
    start = time.perf_counter()
    read(path)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak / (2**30 if sys.platform == "darwin" else 2**20)


def compare(path: Path, readers: list[Callable[[Path], object]], repeats: int) -> None:
    print(f"{path.name}, {path.stat().st_size / 2**30:.2f} GB; best of {repeats}")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        best = [min(pool.apply(timed, (read, path)) for _ in range(repeats)) for read in readers]
    for read, (seconds, peak) in zip(readers, best, strict=True):
        print(f"  {read.__name__:18} {seconds:6.2f} s {seconds / best[0][0]:5.2f}x {peak:5.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the reader against bare polars.")
    parser.add_argument("--gigabytes", type=float, default=1.0)
    parser.add_argument("--units", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        table, traces = Path(folder, "table.csv"), Path(folder, "traces.csv")
        write_table(table, options.gigabytes * 2**30)
        compare(table, [bare_polars, polars_with_dates, read_table], options.repeats)
        write_traces(traces, options.units)
        compare(traces, [bare_polars, to_units], options.repeats)


if __name__ == "__main__":
    main()
