"""Verdicts of `runout quality` on rows that depend on each other, with its defaults."""

import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter

import runout

STRUCTURES = ("drift", "lots", "files", "repeats", "serials", "unnamed lots", "lines", "cavities")
AUTOCORRELATIONS = (0.8, 0.9, 0.95, 0.99)
UNITS, SENSORS, CAUSE = 480, ("a", "b", "c", "d", "e"), "c"
_GROUP_SIZES = {"lots": 12, "files": 20, "repeats": 3, "serials": 12, "unnamed lots": 12}
_CAVITIES = 4


def structure_of(seed: int) -> str:
    return STRUCTURES[seed % len(STRUCTURES)]


def simulate(seed: int, *, has_cause: bool) -> pl.DataFrame:
    """Sensors and a yield that share only their structure, unless one explains half the yield.

    ``run`` is the truth that is kept from the study: each unit's group, or else when it was made.
    """
    rng, structure, variant = np.random.default_rng(seed), structure_of(seed), seed // 8
    row, width, labels = np.arange(UNITS), len(SENSORS) + 1, {}

    def drift() -> np.ndarray:
        shocks = rng.normal(size=(UNITS + 500, width))
        values = lfilter([1], [1, -AUTOCORRELATIONS[variant % 4]], shocks, axis=0)[-UNITS:]
        return values / values.std(axis=0)

    run = row // _GROUP_SIZES.get(structure, 1)
    if structure == "drift":
        values = drift()
    elif structure == "lines":  # each has its own drift; they take turns, or report as they finish
        count = 2 + variant % 3
        line = row % count if variant // 4 % 2 else rng.integers(count, size=UNITS)
        values = np.zeros((UNITS, width))
        for each in range(count):
            own = drift()[: np.sum(line == each)]
            values[line == each] = own - own.mean(axis=0)  # a lasting difference would be a link
        labels = {"line": np.array(list("ABCD"))[line]} if rng.random() < 0.5 else {}
    elif structure == "cavities":  # a shot fills them all, and the file is sorted by cavity
        cavity, run = np.divmod(row, UNITS // _CAVITIES)
        values = drift()[run] + rng.normal(0, 0.3, (UNITS, width))
        labels = {"cavity": cavity + 1} if variant // 4 % 2 else {}
    else:
        values = rng.normal(size=(UNITS, width))[run]
        values += rng.normal(0, 0.02 if structure == "repeats" else 0.5, values.shape)
    table = pl.DataFrame(values / values.std(axis=0), schema=[*SENSORS, "yield"])
    table = table.with_columns(pl.col("yield") + 90 + has_cause * pl.col(CAUSE), run=run, **labels)
    if structure == "lots":
        table = table.with_columns(unit=pl.format("L{}-{}", "run", pl.int_range(UNITS) % 12))
    if structure == "serials":
        table = table.with_columns(serial=(1000 + rng.permutation(UNITS)) * 100 + run)
    is_shuffled = structure in _GROUP_SIZES and structure != "files"
    return table[rng.permutation(UNITS)] if is_shuffled else table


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
    verdicts = {seed: study(seed, has_cause=False).verdict for seed in seeds}
    counts = Counter(verdicts.values())
    wrong = Counter(structure_of(seed) for seed in seeds if verdicts[seed] == "useful")
    return {"runs": len(seeds), "useful": counts["useful"], "weak": counts["weak"], **wrong}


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
