"""The normal-behaviour models of ``runout anomaly``: python benchmarks/anomaly_fleets.py [NAME ...]

``wind_2016`` uses only the training year, and is the one to choose defaults on.
"""

import tempfile
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
from common import DATA, RUNOUT, run_chosen, timed

import runout
from runout.simulate.gearboxes import simulate_gearboxes
from runout.simulate.pumps import simulate_stationary

WIND = DATA / "edp-wind"
SETTINGS = [
    "grid_production_power_average",
    "generator_rotations_per_minute_average",
    "average_ambient_temperature",
]
TEMPERATURES = [
    "gearbox_bearing_temperature_average",
    "gearbox_oil_temprature_average",
    "generator_bearing_temperature_average",
    "average_generator_phase_1_temperature",
    "hydraulic_group_oil_temperature_average",
    "average_high_voltage_transformer_phase_1_temperature",
]
CONDITIONS = ["load_kw", "speed_rpm", "ambient_c"]
MONTH, YEAR = pl.col("timestamp").dt.month(), pl.col("timestamp").dt.year()


def scored(model, table):
    return model.score_with_findings(table)[0]


def wind_days():
    """With a column that marks the 60 days before each failure."""
    days = pl.read_csv(WIND / "daily.csv.gz", infer_schema_length=None, try_parse_dates=True)
    logs = [pl.read_csv(f, separator=";", try_parse_dates=True) for f in WIND.glob("failures-*")]
    near = pl.any_horizontal(
        (pl.col("turbine_id") == turbine)
        & pl.col("timestamp").is_between(time - timedelta(days=60), time)
        for turbine, time in pl.concat(logs).select("Turbine_ID", "Timestamp").rows()
    )
    return days.drop("component", "target_class").with_columns(near=near)


def wind_figures(train, test, months, settings, sizes):
    """The share of healthy days in alarm, and per size and sensor that of the planted days.

    A turbine's score does not depend on the others, so all are made hotter in one copy.
    """
    options = {"id": "turbine_id", "time": "timestamp", "settings": settings}
    model = runout.anomaly(train.drop("near"), **options).model
    caught = np.zeros((len(sizes), len(TEMPERATURES), len(months)))
    for place in np.ndindex(caught.shape):
        size, name, during = sizes[place[0]], TEMPERATURES[place[1]], months[place[2]] == MONTH
        scores = scored(model, test.with_columns(pl.col(name) + size * during))
        blamed = scores["reason_1"].str.starts_with(name).fill_null(False)
        caught[place] = blamed.filter(test.select(during).to_series()).mean()
    return scored(model, test).filter(~test["near"])["alarm"], caught.mean(axis=2)


def wind_lines(splits):
    lines, sizes = [], (6, 10, 15)
    for settings in ([], SETTINGS):
        alarms, caught = zip(*(wind_figures(*s, settings, sizes) for s in splits), strict=True)
        each = (
            f"+{size}: {own.mean():.1%} ({' '.join(f'{x:.0%}' for x in own)})"
            for size, own in zip(sizes, np.mean(caught, axis=0), strict=True)
        )
        lines.append(
            f"{'with' if settings else 'no'} settings: {pl.concat(alarms).mean():.1%} of healthy "
            f"days in alarm; planted days caught at {'; '.join(each)}"
        )
    return "\n  " + "\n  ".join(lines)


def wind_2016():
    days = wind_days().filter(YEAR == 2016)
    held = {last: MONTH.is_between(last - 1, last) for last in (2, 6, 12)}
    return wind_lines([(days.filter(~own), days.filter(own), [m]) for m, own in held.items()])


def wind():
    days = wind_days()
    return wind_lines([(days.filter(YEAR == 2016), days.filter(YEAR == 2017), [6, 9, 11])])


def batadal():
    time = (pl.col("DATETIME") + ":00").str.to_datetime("%d/%m/%y %H:%M")
    train, test = (
        pl.read_csv(DATA / f"batadal/{name}.csv.gz", infer_schema_length=None).with_columns(time)
        for name in ("dataset03", "test_dataset")
    )
    model = runout.anomaly(train, time="DATETIME", ignore="ATT_FLAG").model
    test = test.with_columns(alarm=scored(model, test)["alarm"], run=pl.col("ATT_FLAG").rle_id())
    events = test.filter(ATT_FLAG=1).group_by("run").agg(pl.col("alarm").max())["alarm"]
    return (
        f"{events.sum()} of {len(events)} events, {test.filter(ATT_FLAG=1)['alarm'].mean():.0%} of "
        f"their hours; {test.filter(ATT_FLAG=0)['alarm'].mean():.1%} false"
    )


def transformer():
    """Learned on the first year, with the loads as settings."""
    hours = pl.read_csv(DATA / "ett/ETTh1.csv.gz", try_parse_dates=True)
    result = runout.anomaly(
        hours[:8760], check=hours[8760:], time="date", settings=hours.columns[1:-1]
    )
    blamed = dict(result.tables["events"]["sensor"].value_counts().rows())
    (rise,) = result.tables["sensitivity"]["smallest_rise"]
    return f"{result.metrics['alarm_rate']['value']:.1%} in alarm; {blamed}; shows +{rise:.1f}"


def caught_share(model, later, name, size, length=100):
    """Of the readings in shifts that lie three times their length apart."""
    during = pl.int_range(pl.len()).over("machine") // length % 4 == 3
    scores = scored(model, later.with_columns(pl.col(name) + float(size) * during))
    return scores.filter(later.select(during).to_series())["alarm"].mean()


def simulated(seed, rows=3000):
    """By turns a fleet of gearboxes, with and without settings, and a stationary process."""
    if seed % 3 == 2:
        whole = simulate_stationary(2 * rows, seed=seed).with_columns(machine=pl.lit("M"))
        whole, noises = whole.rename({"t": "time"}), dict.fromkeys(["s1", "s2", "s3"], 0.6)
    else:
        whole = simulate_gearboxes(2 * rows, seed=seed)
        noises = {"bearing_c": 0.5, "oil_c": 0.4, "winding_c": 0.8}
    is_early = pl.int_range(pl.len()).over("machine") < rows
    options = {"id": "machine", "time": "time", "settings": CONDITIONS * (seed % 3 == 0)}
    return whole.filter(is_early), whole.filter(~is_early), noises, options


def faulty_training(seeds=30):
    """A tenth of the rows hold 1 to 8 faults of 4 to 30 times the noise. New ones are 4 times."""
    shares = []
    for seed in range(seeds):
        (train, later, noises, options), rng = simulated(seed), np.random.default_rng(seed)
        faulty, count = train, rng.integers(1, 9)
        for slot in rng.choice(10 * count, count, replace=False):
            name = rng.choice(list(noises))
            size = rng.choice([-1, 1]) * np.exp(rng.uniform(np.log(4), np.log(30))) * noises[name]
            during = pl.int_range(pl.len()) * 10 * count // pl.len() == slot
            faulty = faulty.with_columns(pl.col(name) + float(size) * during)
        for table in (train, faulty):
            model = runout.anomaly(table, **options).model
            caught = [caught_share(model, later, name, 4 * own) for name, own in noises.items()]
            shares.append((np.mean(caught), scored(model, later)["alarm"].mean()))
    clean, faulty = np.array(shares[::2]), np.array(shares[1::2])
    return (
        f"caught {faulty[:, 0].mean():.1%} against {clean[:, 0].mean():.1%} after clean training "
        f"(at worst {(faulty - clean)[:, 0].min():.1%}); false alarms {faulty[:, 1].mean():.2%} "
        f"against {clean[:, 1].mean():.2%}"
    )


def sensitivity(seeds=6):
    """The shift that is in alarm for half of its time in new data, over the one stated."""
    ratios = []
    for seed in range(seeds):
        train, later, noises, options = simulated(seed)
        result, factors = runout.anomaly(train, **options), 1.15 ** np.arange(-5, 6)
        for row in result.tables["sensitivity"].filter(pl.col("sensor").is_in(noises)).to_dicts():
            sizes, length = factors * row["smallest_rise"], row["readings_planted"]
            shares = [caught_share(result.model, later, row["sensor"], x, length) for x in sizes]
            ratios.append(np.interp(0.5, np.maximum.accumulate(shares), factors))
    return f"{np.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def large_fleet():
    """A year of readings, 10 minutes apart, of 100 sensors on 20 machines."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "fleet.parquet"
        simulate_gearboxes(52_560, machines=20, extra_sensors=93).write_parquet(file)
        roles = ["--id", "machine", "--time", "time"]
        seconds, peak = timed([*RUNOUT, "anomaly", file, *roles, "--out", Path(folder) / "out"])
    return f"{seconds:.0f} s, {peak:.1f} GB"


if __name__ == "__main__":
    every = (wind_2016, wind, batadal, transformer, faulty_training, sensitivity, large_fleet)
    run_chosen({each.__name__: each for each in every})
