"""Verdicts of `runout quality` on rows that depend on each other, with its defaults."""

import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter

import runout

STRUCTURES = ("drift", "lots", "files", "repeats")
AUTOCORRELATIONS = (0.8, 0.9, 0.95, 0.99)
UNITS, SENSORS, CAUSE = 480, ("a", "b", "c", "d", "e"), "c"
_GROUP_SIZES = {"lots": 12, "files": 20, "repeats": 3}
_WITHIN = {"lots": 0.5, "files": 0.5, "repeats": 0.02}  # spread, where that between groups is 1


def structure_of(seed: int) -> str:
    return STRUCTURES[seed % 4]


def simulate(seed: int, *, has_cause: bool) -> pl.DataFrame:
    """Sensors and a yield that share only their structure, unless one explains half the yield."""
    rng, structure = np.random.default_rng(seed), structure_of(seed)
    row, width = np.arange(UNITS), len(SENSORS) + 1
    group = row // _GROUP_SIZES.get(structure, 1)
    if structure == "drift":
        shocks = rng.normal(size=(UNITS + 500, width))
        values = lfilter([1], [1, -AUTOCORRELATIONS[seed // 4 % 4]], shocks, axis=0)[-UNITS:]
    else:
        values = rng.normal(size=(UNITS, width))[group]
        values += rng.normal(0, _WITHIN[structure], values.shape)
    values /= values.std(axis=0)
    table = pl.DataFrame(values, schema=[*SENSORS, "yield"])
    table = table.with_columns(pl.col("yield") + 90 + has_cause * pl.col(CAUSE), run=group)
    if structure == "lots":
        table = table.with_columns(unit=pl.format("L{}-{}", "run", pl.int_range(UNITS) % 12))
    return table[rng.permutation(UNITS)] if structure in ("lots", "repeats") else table


def study(seed: int, *, has_cause: bool, **options) -> runout.Result:
    table = simulate(seed, has_cause=has_cause)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", runout.FindingWarning)
        source = table.drop("run")
        if structure_of(seed) == "files":
            source = folder
            for run in table.partition_by("run"):
                run.drop("run").write_csv(Path(folder) / f"run{run['run'][0]}.csv")
        return runout.quality(source, target="yield", **options)


def no_link(seeds: range) -> dict:
    """At most 2 in 100 may be useful."""
    verdicts = Counter(study(seed, has_cause=False).verdict for seed in seeds)
    return {"runs": len(seeds), "useful": verdicts["useful"], "weak": verdicts["weak"]}


def planted_cause(seeds: range) -> dict:
    """At least 90 in 100 must be useful, with the cause ranked first."""
    results = ((seed, study(seed, has_cause=True)) for seed in seeds)
    missed = [
        structure_of(seed)
        for seed, result in results
        if result.verdict != "useful" or result.drivers[0]["source"] != CAUSE
    ]
    found = len(seeds) - len(missed)
    return {"runs": len(seeds), "useful_and_first": found, "missed": dict(Counter(missed))}
