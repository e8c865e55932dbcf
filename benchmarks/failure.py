"""The targets of ``runout failure``: python benchmarks/failure.py [NAME ...]"""

import json
import tempfile
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
from common import DATA, RUNOUT, best_of, run_chosen, timed

import runout
from runout.data.fleet import Timeline, time_as_numbers
from runout.series.windows import rolling
from runout.simulate.fleet import simulate_fleet
from runout.validation.events import count_events

AZURE = DATA / "azure-pdm"
LOGS = {
    "failures": AZURE / "PdM_failures.csv",
    "maintenance": AZURE / "PdM_maint.csv",
    "events": AZURE / "PdM_errors.csv",
    "attributes": AZURE / "PdM_machines.csv",
}
MACHINES, HOURS, SENSORS = 1000, 8760, 4
YEAR = 365.25 * 86_400


def per_failure(result: runout.Result) -> str:
    events, rate = result.summary["events"], result.metrics["false_alarms_per_machine_year"]
    return (
        f"{result.verdict}; caught {events['caught']} of {events['failures']} "
        f"({events['caught'] / events['failures']:.1%}); false alarms per machine-year "
        f"{rate['value']:.2f} ({rate['low']:.2f} to {rate['high']:.2f}); "
        f"F1 per row {result.metrics['f1']['value']:.3f}"
    )


def daily_means() -> pl.DataFrame:
    """Stamped at the day's end, without the columns that hold the day's events."""
    table = pl.read_csv(AZURE / "daily_plot_df.csv.gz", try_parse_dates=True)
    stamp = pl.col("date").cast(pl.Datetime("us")) + timedelta(hours=23)
    return table.select("machineID", stamp, "^mean_daily_.*$")


def azure_daily() -> str:
    """Target: 98% caught at no more than 1.0 false alarm per machine-year."""
    result = runout.failure(daily_means(), horizon="48h", test_from="2015-08-01", **LOGS)
    rows = result.predictions.drop_nulls("failed")
    flags = (rows[name].to_numpy() == 1 for name in ("failed", "alarm"))
    events = count_events(
        rows["machineID"].cast(int).to_numpy(), time_as_numbers(rows["date"]), *flags
    )
    recounted = f"{events.caught} caught at {YEAR * events.false_alarms / events.exposure:.2f}"
    return f"{per_failure(result)}; as runout evaluate counts, {recounted}"


def azure_daily_forward() -> str:
    """The same, with the default cuts."""
    return per_failure(runout.failure(daily_means(), horizon="48h", **LOGS))


def azure_hourly() -> str:
    readings = AZURE / "PdM_telemetry_20machines_90days.csv.gz"
    return per_failure(runout.failure(readings, horizon="24h", **LOGS))


def independent() -> str:
    """Target: no signal, where failures are independent and repairs share their instants."""
    verdicts = []
    for seed in range(10):
        fleet = simulate_fleet(20, 250, 12, seed, signal=False)
        logs = {"failures": fleet.failures, "maintenance": fleet.maintenance}
        verdicts.append(runout.failure(fleet.readings, horizon="48h", **logs).verdict)
    return f"no signal in {verdicts.count('no signal')} of {len(verdicts)} simulated fleets"


def windows() -> str:
    """Target: twice as fast as polars, for a day's mean, SD, minimum and maximum at every row."""
    rng = np.random.default_rng(0)
    hours = np.tile(np.arange(HOURS), MACHINES)
    sensors = {f"s{k}": rng.normal(size=len(hours)) for k in range(SENSORS)}
    time = pl.Series(hours * 3_600_000_000).cast(pl.Datetime("us"))
    table = pl.DataFrame(
        {"machine": np.repeat(np.arange(MACHINES), HOURS), "time": time, **sensors}
    )
    table = table.set_sorted("machine")
    readings = Timeline(hours * 3600.0, np.arange(MACHINES + 1) * HOURS)
    names = ("mean", "std", "min", "max")

    def ours() -> list[np.ndarray]:
        return [rolling(readings, values, readings, 86_400) for values in sensors.values()]

    def grouped() -> pl.DataFrame:
        each = [getattr(pl.col(*sensors), name)().name.suffix(name) for name in names]
        return table.rolling("time", period="24h", group_by="machine").agg(each)

    def over() -> pl.DataFrame:
        each = (getattr(pl.col(*sensors), f"rolling_{name}_by")("time", "24h") for name in names)
        return table.select(
            e.over("machine").name.suffix(n) for e, n in zip(each, names, strict=True)
        )

    theirs = grouped().select(f"s0{name}" for name in names).tail(HOURS).to_numpy().T
    np.testing.assert_allclose(ours()[0][:4, -HOURS:], theirs, atol=1e-9)
    own, *peers = (best_of(1, work) for work in (ours, grouped, over))
    return (
        f"{own:.2f} s, with slopes too; polars rolling().agg {peers[0]:.2f} s, rolling_*_by "
        f"{peers[1]:.2f} s: {min(peers) / own:.1f} times faster"
    )


def whole_command() -> str:
    """Target: under 3 minutes and 6 GB, from CSV files."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part, table in vars(simulate_fleet(MACHINES, HOURS // 24, 1)).items():
            table.write_csv(folder / f"{part}.csv")
        files = {"failures": "failures", "maintenance": "maintenance", "events": "errors"}
        files["attributes"] = "machines"
        options = [word for k, v in files.items() for word in (f"--{k}", folder / f"{v}.csv")]
        command = ["failure", folder / "readings.csv", *options, "--horizon", "24h"]
        seconds, memory = timed([*RUNOUT, *command, "--out", folder / "out"])
        result = json.loads((folder / "out" / "result.json").read_text())
        size = (folder / "out" / "report.html").stat().st_size / 1e6
    return (
        f"{seconds:.0f} s and {memory:.1f} GB; report {size:.1f} MB; {result['verdict']}, "
        f"{result['metrics']['failures_caught']['value']:.0%} of the simulated failures caught"
    )


if __name__ == "__main__":
    every = (azure_daily, azure_daily_forward, azure_hourly, independent, windows, whole_command)
    run_chosen({each.__name__: each for each in every})
