"""A faulty main input at scoring must never look like good news.

The seed picks the question and the fault. Runs of 36 seeds share a fitted model of each question,
and every seed has new data to score.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl
from scipy.signal import lfilter

import runout

QUESTIONS = ("quality", "failure", "life")
FAULTS = ("dead", "blank", "stuck", "rescaled")
_SEEDS_PER_MODEL = 36
_FAULTY_READINGS = 12
_SAMPLES = 12  # of a trace
_QUICK = {  # for the tests
    "quality": {"models": "linear"},
    "failure": {},
    "life": {"models": "similarity", "generate": "never"},
}


@dataclass(frozen=True)
class Simulated:
    """``main`` is the input that tells most. Its table has a row per sample or reading."""

    inputs: dict[str, pl.DataFrame]
    options: dict[str, object]
    table: str


def simulate_quality(rng: np.random.Generator) -> Simulated:
    """The main input is a trace. ``row_faulty_units`` has one that is a single value."""
    count = 300
    level, other = rng.normal(5, 0.3, count), rng.normal(200, 5, count)
    is_bad = (level - 5) / 0.3 + (other - 200) / 15 + rng.normal(0, 0.4, count) > 1.2
    ids = np.array([f"U{k}" for k in range(count)])
    noise = {f"noise_{k}": rng.lognormal(size=count) for k in range(4)}
    table = {"id": ids, "other": other, **noise, "result": np.where(is_bad, "bad", "good")}
    traces = {
        "id": ids.repeat(_SAMPLES),
        "t": np.tile(np.arange(_SAMPLES), count),
        "main": level.repeat(_SAMPLES) + rng.normal(0, 0.05, count * _SAMPLES),
    }
    inputs = {"table": pl.DataFrame(table), "traces": pl.DataFrame(traces)}
    return Simulated(inputs, {"target": "result", "id": "id"}, "traces")


def simulate_failure(rng: np.random.Generator) -> Simulated:
    readings, failures = [], []
    for machine in range(8):
        t, failed = np.arange(240), np.cumsum(rng.integers(30, 80, 10))
        wait = failed[np.searchsorted(failed, t)] - t
        main = 5 + 3 * np.clip(1 - wait / 8, 0, 1) + rng.normal(0, 0.25, len(t))
        other = rng.normal(60, 1, len(t)).round(1)
        readings.append(pl.DataFrame({"id": f"M{machine}", "t": t, "main": main, "other": other}))
        failures.append(pl.DataFrame({"id": f"M{machine}", "t": failed[failed < len(t)] + 0.5}))
    inputs = {"readings": pl.concat(readings), "failures": pl.concat(failures)}
    return Simulated(inputs, {"id": "id", "time": "t", "horizon": "4"}, "readings")


def simulate_life(rng: np.random.Generator) -> Simulated:
    """Half of the units have failed, and the others are still running."""
    readings = []
    for unit in range(20):
        life = int(rng.integers(40, 80))
        t = np.arange(1, (life if unit % 2 else int(rng.integers(20, life))) + 1)
        main = 2 + 4 * (t / life) ** 3 + rng.normal(0, 0.1, len(t))
        columns = {"main": main, "other": rng.normal(60, 1, len(t)), "failed": (t == life) * 1}
        readings.append(pl.DataFrame({"id": f"U{unit}", "t": t, **columns}))
    options = {"id": "id", "time": "t", "failed": "failed"}
    return Simulated({"readings": pl.concat(readings)}, options, "readings")


SIMULATORS = dict(zip(QUESTIONS, (simulate_quality, simulate_failure, simulate_life), strict=True))


@cache
def fitted(question: str, seed: int, quick: bool = False) -> runout.Model:
    case = SIMULATORS[question](np.random.default_rng([seed, 1]))
    options = case.options | (_QUICK[question] if quick else {})
    return getattr(runout, question)(**case.inputs, **options).model


def with_fault(table: pl.DataFrame, fault: str, factor: float = 1000.0) -> pl.DataFrame:
    """``main`` goes wrong for the last readings of every id."""
    main = pl.col("main")
    instead = {
        "dead": pl.lit(0.0),
        "blank": pl.lit(None),
        "stuck": main.tail(_FAULTY_READINGS).first().over("id"),
        "rescaled": main * factor,
    }
    is_late = pl.int_range(pl.len(), 0, -1).over("id") <= _FAULTY_READINGS
    return table.with_columns(main=pl.when(is_late).then(instead[fault]).otherwise(main))


def row_faulty_inputs(seeds: range, quick: bool = False) -> dict:
    """Good news on faulty rows must be 0, and at most 1% of sound rows may be flagged."""
    good_news = faulty = flagged = sound = 0
    for seed in seeds:
        question, fault = QUESTIONS[seed % 3], FAULTS[seed // 3 % 4]
        model, rng = fitted(question, seed // _SEEDS_PER_MODEL, quick), np.random.default_rng(seed)
        case = SIMULATORS[question](rng)
        each = {} if question == "quality" or quick else {"all_rows": True}
        status = model.score_with_findings(**case.inputs, **each)[0]["status"]
        flagged, sound = flagged + int((status != "ok").sum()), sound + len(status)

        broken = with_fault(case.inputs[case.table], fault, rng.choice([0.001, 0.1, 10, 1000]))
        scores = model.score_with_findings(**(case.inputs | {case.table: broken}))[0]
        scores = scores.filter(~pl.col("action").is_in(["failed", "down"]))
        calm = ~pl.col("action").is_in(["check data", "inspect", "scrap", "visit", "replace now"])
        good_news, faulty = good_news + len(scores.filter(calm)), faulty + len(scores)
    return {
        "faulty_rows": faulty,
        "good_news": good_news,
        "sound_rows": sound,
        "share_flagged": flagged / sound,
        "passed": good_news == 0 and flagged <= 0.01 * sound,
    }


def _centred_units(rng: np.random.Generator, count: int = 300) -> pl.DataFrame:
    main, other, noise = rng.normal(size=(3, count))
    result = np.where(main + other / 3 + 0.4 * noise > 1.2, "bad", "good")
    return pl.DataFrame({"main": main.round(4), "other": other.round(4), "result": result})


@cache
def _centred_model(seed: int) -> runout.Model:
    return runout.quality(_centred_units(np.random.default_rng([seed, 1])), target="result").model


def row_faulty_units(seeds: range) -> dict:
    """A main input about zero fails after 200 of 300 units, and every value stays plausible.

    The first of those units look sound, so this counts how many go unflagged, by fault.
    """
    unflagged: dict[str, list[int]] = {}
    flagged, main = 0, pl.col("main")
    faults = {"stuck": main.get(199), "dead": main * 0, "/1000": main / 1000, "/10": main / 10}
    for seed in seeds:
        name, fault = [*faults.items()][seed % len(faults)]
        units = _centred_units(np.random.default_rng(seed))
        units = units.with_columns(pl.when(pl.row_index() < 200).then(main).otherwise(fault))
        is_ok = (
            _centred_model(seed // _SEEDS_PER_MODEL).score_with_findings(units)[0]["status"] == "ok"
        )
        unflagged.setdefault(name, []).append(int(is_ok[200:].sum()))
        flagged += int((~is_ok[:200]).sum())
    return {
        "mean_unflagged_of_100": {name: float(np.mean(own)) for name, own in unflagged.items()},
        "share_flagged": flagged / (200 * len(seeds)),
    }


GAPS = ("normal", "long tails", "skewed", "lots", "drift")


def coupled_units(rng: np.random.Generator, gap: str, count: int) -> pl.DataFrame:
    """Two thermocouples of one zone. The size follows the true heat, which both measure."""
    heat, speed, noise, first, second = rng.normal(size=(5, count))
    if gap == "long tails":
        second = rng.standard_t(3, count) / 3**0.5
    elif gap == "lots":
        second = 0.45 * second + 0.9 * rng.normal(size=count)[np.arange(count) // 40]
    elif gap == "drift":
        second = 0.45 * second + 0.9 * lfilter([0.14], [1, -0.99], rng.normal(size=count))
    read = heat + 0.1 * np.array([first, second])
    left, right = np.exp(0.7 * read) if gap == "skewed" else 200 + 5 * read
    size = heat + 0.3 * speed + 0.3 * noise
    return pl.DataFrame({"left": left, "right": right, "speed": speed, "size": size})


def row_parted_inputs(seeds: range) -> dict:
    """After 400 units of training, ``right`` gets the readings of other units, all in range."""
    sound, parted = [], []
    for seed in seeds:
        units = coupled_units(np.random.default_rng(seed), GAPS[seed % len(GAPS)], 2400)
        model = runout.quality(units[:400], target="size", models="linear,boosting").model
        later = units[400:]
        for found, new in (
            (sound, later),
            (parted, later.with_columns(pl.col("right").shuffle(seed))),
        ):
            scores = model.score_with_findings(new.drop("size"))[0]
            found.append(
                scores.select(
                    apart=pl.col("status").str.contains("out of step"),
                    ok=pl.col("status") == "ok",
                    covered=new["size"].is_between(scores["lower"], scores["upper"]),
                )
            )
    usual, broken = pl.concat(sound), pl.concat(parted)
    return {
        "sound_flagged": usual["apart"].mean(),
        "parted_flagged": broken["apart"].mean(),
        "coverage": {
            "sound": usual["covered"].mean(),
            "parted": broken["covered"].mean(),
            "parted_and_flagged": broken.filter("apart")["covered"].mean(),
            "parted_and_ok": broken.filter("ok")["covered"].mean(),
        },
    }
