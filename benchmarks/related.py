"""Related tables: how fast they join, and how often a lot's properties are blamed.

    python benchmarks/related.py [speed] [blame] [--tenth] [--csv]

All data is simulated. `speed` reads and joins a million units, five lookups (one in a chain) and a
history of 20 steps from Parquet, or from CSV, in a process of its own. The targets are 20 s and
4 GB. `blame` makes plants of 1,200 parts whose lots have 20 properties and luck of their own.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from common import run_chosen, timed

import runout
from runout.data.roles import ReadOptions, Roles
from runout.decide import TargetSpec
from runout.pipeline.dataset import DatasetBuilder
from runout.schema.target import interpret_target
from runout.schema.units import read_units

STEPS, PLANTS = 20, 50
JOIN = """
import sys, time
from runout.data.roles import ReadOptions, Roles
from runout.schema.units import read_units
units, schema = read_units(sys.argv[1:], (), Roles(target="y"), ReadOptions())
assert len(schema.links) == 6 and not any(m.any() for m in units.related.unmatched.values())
print(f"{units.facts.shape}, {time.process_time():.1f} s of CPU", file=sys.stderr)
"""


def labels(prefix: str, numbers: np.ndarray) -> pl.Series:
    return prefix + pl.Series(numbers).cast(pl.String)


def large_plant(count: int) -> dict[str, pl.DataFrame | pl.LazyFrame]:
    rng = np.random.default_rng(0)
    serials = labels("SN", np.arange(count) + 10**7)
    units, tables = pl.DataFrame({"serial": serials, "y": rng.normal(size=count)}), {}
    sizes = {"resin_lot": 5000, "insert_lot": 800, "mould": 40, "operator": 60, "supplier": 12}
    for key, size in sizes.items():
        values = pl.DataFrame(rng.normal(size=(size, 5)), [f"{key}_{name}" for name in "abcde"])
        tables[key] = values.insert_column(0, labels(key[0], np.arange(size)).alias(key))
        if key != "supplier":
            units = units.with_columns(labels(key[0], rng.integers(size, size=count)).alias(key))
    tables["resin_lot"] = tables["resin_lot"].with_columns(
        supplier=labels("s", np.arange(5000) % 12)
    )
    seconds = 1_770_000_000 + 10 * np.arange(count)
    steps = [
        pl.LazyFrame(
            {
                "serial": serials,
                "tool": rng.integers(4, size=count, dtype=np.int8),
                "at": (seconds := seconds + rng.integers(60, 7200, count)),
            }
        ).select(
            "serial",
            step=pl.lit(f"OP{10 * step + 10}"),
            tool=pl.format(f"T{step}-{{}}", "tool"),
            time=pl.from_epoch("at"),
        )
        for step in range(STEPS)
    ]
    return {"history": pl.concat(steps), **tables, "units": units}


def speed() -> None:
    ending = "csv" if "--csv" in sys.argv else "parquet"
    with tempfile.TemporaryDirectory() as folder:
        paths = []
        for name, table in large_plant(100_000 if "--tenth" in sys.argv else 1_000_000).items():
            paths.append(Path(folder) / f"{name}.{ending}")
            if ending == "csv":
                table.lazy().sink_csv(paths[-1], datetime_format="%Y-%m-%d %H:%M:%S")
            else:
                table.lazy().sink_parquet(paths[-1])
        seconds, memory = timed([sys.executable, "-c", JOIN, *paths])
    print(f"Read and joined from {ending}: {seconds:.1f} s, {memory:.2f} GB")


def small_plant(
    seed: int, count: int, slope: float, bad_lot: float, luck: float
) -> list[pl.DataFrame]:
    rng = np.random.default_rng(seed)
    properties, lot = rng.normal(size=(count, 20)), np.sort(rng.integers(count, size=1200))
    effects = luck * rng.normal(size=count) + slope * properties[:, 0]
    effects[3] += bad_lot
    parts = {
        "serial": labels("SN", np.arange(1200)),
        "resin_lot": labels("R", lot),
        "pressure": rng.normal(size=1200),
        "result": np.where(effects[lot] + rng.logistic(size=1200) > 2, "fail", "pass"),
    }
    lots = pl.DataFrame(
        properties, ["moisture", *(f"other_{name}" for name in "abcdefghijklmnopqrs")]
    )
    return [pl.DataFrame(parts), lots.with_columns(resin_lot=labels("R", np.arange(count)))]


def blame() -> None:
    cases = {
        "8 lots, luck": (8, 0, 0, 1),
        "8 lots, one bad": (8, 0, 2, 0.3),
        "60 lots, luck": (60, 0, 0, 0.7),
        "60 lots, one bad": (60, 0, 4, 0.3),
        "60 lots, moisture": (60, 1, 0, 0.7),
    }
    print(f"Of {PLANTS} plants: describe names / a model is given")
    for name, settings in cases.items():
        counts = np.zeros(6, int)
        for seed in range(PLANTS):
            tables = small_plant(seed, *settings)
            causes = [d["description"] for d in runout.describe(*tables, target="result").drivers]
            units, schema = read_units(tables, (), Roles(target="result"), ReadOptions())
            target = TargetSpec(interpret_target(units.target))
            inputs = DatasetBuilder(units, schema, target).build().inputs.selected.facts
            starts = ("other", "moisture", "resin_lot = R3:", "resin_lot")
            counts[:4] += [any(c.startswith(start) for c in causes) for start in starts]
            counts[4:] += [any(n.startswith(start) for n in inputs) for start in starts[:2]]
        words = "another property {}, moisture {}, lot R3 {}, any lot {} / another {}, moisture {}"
        print(f"{name:<20}{words.format(*counts)}", flush=True)


if __name__ == "__main__":
    run_chosen({"speed": speed, "blame": blame})
