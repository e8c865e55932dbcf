"""Do 1% error codes, damaged cells or dropouts change any question's answer?"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

import runout
from runout.simulate.curing import simulate_curing
from runout.simulate.wafers import simulate_thickness

KINDS = ("error codes", "damaged cells", "dropouts")
_CODES = (-9999, -999, 9999, 65535)
# Nearly the same for all rows, so its interval says nothing of how it varies between fits.
_NO_HEADLINE = ("interval_width",)
_OF_FAILURES = ("failures_caught", "false_alarms", "lead_time", "auc")
_SEEDS_PER_FILE = 50  # which then share one run on the clean file


@dataclass(frozen=True)
class Study:
    table: pl.DataFrame
    columns: tuple[str, ...]  # those that are spoiled
    ask: Callable[[pl.DataFrame], runout.Result]


def _parts(seed: int, count: int = 300) -> pl.DataFrame:
    rng = np.random.default_rng(seed)
    pressure, heat, noise = rng.normal(size=(3, count))
    width = 120 + pressure + 0.5 * heat + 0.4 * noise
    table = {"serial": [f"U{k}" for k in range(count)], "pressure": 50 + 3 * pressure}
    table |= {"heat": 200 + 5 * heat, "width": width, "predicted": width - 0.4 * noise}
    return pl.DataFrame(table).with_columns(pl.col(pl.Float64).round(3))


def _quality(seed: int) -> Study:
    table = _parts(seed).drop("predicted")
    return Study(table, ("pressure", "width"), lambda own: runout.quality(own, target="width"))


def _describe(seed: int) -> Study:
    limits = {"width": (114, 126)}
    return Study(_parts(seed), ("width",), lambda own: runout.describe(own, limits=limits))


def _evaluate(seed: int) -> Study:
    def ask(own: pl.DataFrame) -> runout.Result:
        return runout.evaluate(own, truth="width", score="predicted")

    return Study(_parts(seed), ("width", "predicted"), ask)


def _diagnose(seed: int) -> Study:
    fault = pl.when(pl.col("width") > 120.8).then(pl.lit("worn")).otherwise(pl.lit("none"))
    table = _parts(seed).select("serial", "pressure", "heat", fault=fault)
    return Study(table, ("pressure", "heat"), lambda own: runout.diagnose(own, target="fault"))


def _anomaly(seed: int) -> Study:
    table = _parts(seed, 500).drop("predicted")
    is_odd = pl.int_range(pl.len()) % 5 == 0
    check = table[300:].with_columns(pl.col("pressure") + 9 * is_odd, odd=is_odd.cast(int))

    def ask(own: pl.DataFrame) -> runout.Result:
        return runout.anomaly(own, check=check, target="odd")

    return Study(table[:300], ("pressure", "width"), ask)


def _forecast(seed: int) -> Study:
    hours = np.arange(300)
    noise = np.random.default_rng(seed).normal(0, 0.5, len(hours))
    table = pl.DataFrame({"hour": hours, "level": (50 + 0.05 * hours + noise).round(3)})
    return Study(table, ("level",), lambda own: runout.forecast(own, time="hour", horizon=6))


def _curves(seed: int) -> Study:
    curing = simulate_curing(36, seed)
    options = {"id": "run", "along": "time_min", "factors": curing.runs.columns[1:4]}
    return Study(
        curing.traces, ("torque",), lambda own: runout.curves(own, table=curing.runs, **options)
    )


def _pumps(seed: int, pumps: int, lives: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Daily readings and the failures. Vibration and heat rise over each life's last weeks."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(25, 75, (pumps, lives))
    left = np.concatenate([np.arange(length)[::-1] for length in lengths.ravel()])
    wear, noise = np.exp(-left / 12), rng.normal(size=(2, len(left)))
    readings = pl.DataFrame(
        {
            "pump": np.repeat([f"P{k}" for k in range(pumps)], lengths.sum(axis=1)),
            "day": np.concatenate([np.arange(total) for total in lengths.sum(axis=1)]),
            "vibration": (5 + 4 * wear + 0.6 * noise[0]).round(3),
            "heat": (60 + 8 * wear + 2 * noise[1]).round(2),
        }
    )
    return readings, readings.filter(left == 0).select("pump", pl.col("day") + 0.5)


def _failure(seed: int) -> Study:
    readings, failures = _pumps(seed, 10, 6)
    return Study(
        readings, ("vibration",), lambda own: runout.failure(own, failures=failures, horizon="5")
    )


def _life(seed: int) -> Study:
    readings, _ = _pumps(seed, 20, 1)
    return Study(readings, ("vibration",), lambda own: runout.life(own, all_failed=True))


def _wafers(seed: int) -> Study:
    def ask(own: pl.DataFrame) -> runout.Result:
        return runout.wafers(own, id="wafer", target="tool", value="thickness")

    return Study(simulate_thickness(80, seed=seed).drop("lot"), ("thickness",), ask)


STUDIES = {
    build.__name__[1:]: build
    for build in (
        *(_quality, _describe, _evaluate, _diagnose, _anomaly),
        *(_forecast, _curves, _failure, _life, _wafers),
    )
}


def spoiled(column: pl.Series, kind: str, rng: np.random.Generator) -> pl.Series:
    """The column as text, with 1% of its cells spoiled."""
    rows = rng.choice(len(column), round(len(column) / 100), replace=False)
    cells = ["0"] * len(rows)
    if kind == "error codes":
        cells = [str(code) for code in rng.choice(_CODES, len(rows))]
    elif kind == "damaged cells":  # as the spreadsheet shows them, or as it then stores them
        digits = (f"{(column[int(row)] or 1) + 1 / 3000:.9e}"[:11].replace(".", "") for row in rows)
        separator = rng.choice([".", ""])
        cells = [f"{int(each):,}".replace(",", separator) for each in digits]
    return column.cast(pl.String).scatter(rows, cells)


def _headline(result: runout.Result) -> dict[str, tuple[float, float, float]]:
    """Each figure that has an interval: its value, low and high."""
    found = result.to_dict()
    figures = {
        name: (each["value"], each["low"], each["high"])
        for name, each in found["metrics"].items()
        if name not in _NO_HEADLINE
        and isinstance(each, dict)
        and None not in (each.get("low"), each.get("high"))
    }
    if result.question == "failure":  # its first screen counts failures, not moments
        figures = {name: own for name, own in figures.items() if name.startswith(_OF_FAILURES)}
    for each in found["summary"].get("capability", ()):
        figures["cpk"] = (each["cpk"], *each["cpk_interval"])
    return figures


@cache
def _clean(question: str, seed: int) -> tuple[Study, runout.Result]:
    study = STUDIES[question](seed)
    return study, study.ask(study.table)


def _moved(result: runout.Result, other: runout.Result) -> list[str]:
    """Where a result leaves the verdict or the intervals of another."""
    ours, theirs = _headline(result), _headline(other)
    assert theirs, f"{other.question} has no figure to compare"
    return ["verdict"] * (result.verdict != other.verdict) + [
        name
        for name, (_, low, high) in theirs.items()
        if name not in ours or not low - 1e-9 <= ours[name][0] <= high + 1e-9
    ]


def spoiled_values(seeds: range) -> dict:
    """How many runs keep the clean file's verdict, and also its figures within their intervals.

    A lost reading may itself move a figure. Of the other runs, ``as_blank`` counts those that give
    exactly the figures of the same file with those cells left blank.
    """
    counts, differences = dict.fromkeys(("same_verdict", "as_clean", "as_blank"), 0), []
    for seed in seeds:
        question, kind = [*STUDIES][seed % len(STUDIES)], KINDS[seed % len(KINDS)]
        study, clean = _clean(question, seed // _SEEDS_PER_FILE)
        rng, table = np.random.default_rng(seed), study.table
        columns = [spoiled(table[name], kind, rng) for name in study.columns]
        result = study.ask(table.with_columns(columns))
        moved = _moved(result, clean)
        counts["same_verdict"] += "verdict" not in moved
        counts["as_clean"] += not moved
        if moved:
            differences.append(f"{question}, {kind}, seed {seed}: {', '.join(moved)}")
            blank = (own.set(own != table[own.name].cast(pl.String), None) for own in columns)
            figures = _headline(study.ask(table.with_columns(blank)))
            counts["as_blank"] += _headline(result) == figures
    return {"runs": len(seeds), **counts, "differences": differences}
