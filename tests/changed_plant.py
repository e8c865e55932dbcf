"""Simulated pumps whose process changes, watched by a person who calls that the new normal."""

from datetime import datetime, timedelta

import polars as pl
from watching import rows, watcher

import runout
from runout.live import FileSource, act_on_alert, alert_table
from runout.simulate.pumps import simulate_pumps

RATE = 0.005
_START = datetime(2026, 3, 2)
_HEALTHY, _WATCHED = 28, 36  # days
_JUDGED, _LEARNED, _FAULT = 1, 8, 35  # days after the change
_SHIFTS = {
    "P1": {"bearing_c": 6.0, "vibration_mm_s": -0.5},
    "P2": {"current_a": 3.0, "pressure_bar": 0.4, "bearing_c": 2.0},
}


def _day(days):
    return _START + timedelta(days=_HEALTHY + days)


def _pumps(seed):
    return simulate_pumps(_HEALTHY + _WATCHED, seed=seed).healthy.drop("run_hours")


def plant_model(seed, settings=()):
    healthy = _pumps(seed).filter(pl.col("time") < _day(0))
    options = {"id": "pump", "time": "time", "false_alarm_rate": RATE, "settings": settings}
    return runout.anomaly(healthy, **options).model


def follow_change(model, folder, seed, gain=0.0):
    """The shares of the changed pumps' readings in alarm, at each stage.

    P1 and P2 change while they run, and P3 does not. With ``gain`` their current also answers more
    strongly to the load. The fault is a bearing that runs 2.5 degrees hot, from 10:00 to 16:00.
    """
    time, runs, pump = pl.col("time"), pl.col("flow_m3h") > 50, pl.col("pump")
    sound = changed = _pumps(seed).filter(time >= _day(0))
    for name, shifts in _SHIFTS.items():
        own = runs & (pump == name)
        changed = changed.with_columns(pl.col(s) + own * size for s, size in shifts.items())
        changed = changed.with_columns(
            pl.col("current_a") + own * gain * (pl.col("current_a") - 41)
        )
    is_changed = pump.is_in(_SHIFTS)
    is_faulty = is_changed & (time >= _day(_FAULT)) & time.dt.hour().is_between(10, 15)
    changed = changed.with_columns(pl.col("bearing_c") + is_faulty * 2.5)

    state, file = folder / "state.sqlite", folder / "log.csv"
    for part in (changed.filter(time < _day(_JUDGED - 0.25)), changed):
        part.write_csv(file)
        with watcher(state, FileSource(file), model=model) as own:
            own.run(once=True)
        if part is not changed:
            alarms = alert_table(state).filter(pl.col("machine").is_in(_SHIFTS), kind="alarm")
            for alert in alarms.unique("machine", keep="last")["id"]:
                act_on_alert(state, alert, "new normal")
    alarm = [each for (each,) in rows(state, "SELECT alarm FROM scores ORDER BY time, machine")]
    never, without = (model.score_with_findings(table)[0]["alarm"] for table in (sound, changed))
    table = changed.with_columns(alarm=pl.Series(alarm), never=never, without=without)
    later = is_changed & time.is_between(_day(_LEARNED), _day(_FAULT))
    stages = {
        "never changed": ("never", later),
        "without new normal": ("without", later),
        "while learning": ("alarm", is_changed & time.is_between(_day(_JUDGED - 0.25), _day(8))),
        "afterwards": ("alarm", later),
        "during the fault": ("alarm", is_faulty),
    }
    shares = {name: table.filter(when)[column].mean() for name, (column, when) in stages.items()}
    others = table.filter(~is_changed)
    return shares | {"other pump's alarms that differ": (others["alarm"] != others["never"]).sum()}
