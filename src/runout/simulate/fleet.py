"""A simulated fleet of pumps, whose failures have planted precursors, noisy and imperfect."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl

# The precursors of each component's failure. The controller has none.
PLANTED_PRECURSORS = {"bearing": ("vibration",), "seal": ("pressure", "E2"), "controller": ()}

_START = datetime(2025, 1, 1)
_DAY = 24.0  # times are hours from the start
_LIVES = {
    "bearing": (3.0, 130.0),
    "seal": (1.5, 170.0),
    "controller": (1.0, 900.0),
}  # Weibull, days
_ANNOUNCED = 0.9
_LONGEST_SIGN = 4 * _DAY
_SENSORS = {  # level, noise, spread between machines
    "vibration": (4.0, 0.35, 0.4),
    "pressure": (6.0, 0.15, 0.2),
    "temperature": (60.0, 1.5, 2.0),
    "current": (32.0, 1.2, 1.0),
}
_OPERATORS = ("Ada", "Ben", "Cai", "Dev", "Eli", "Fay")


@dataclass(frozen=True)
class SimulatedFleet:
    readings: pl.DataFrame
    failures: pl.DataFrame
    maintenance: pl.DataFrame
    errors: pl.DataFrame
    shifts: pl.DataFrame  # of the whole plant
    machines: pl.DataFrame
    operators: pl.DataFrame


def simulate_fleet(
    machines: int = 40, days: int = 365, every: float = 4.0, seed: int = 0, *, signal: bool = True
) -> SimulatedFleet:
    """A fleet of pumps with gaps in their readings. Some join late or retire early.

    Bearings wear out and vibrate more in their last days; seals lose pressure and log E2. A tenth
    of those failures have no precursor, and some precursors lead to no failure. A failed pump
    stands until it is repaired.

    Parameters
    ----------
    machines, days, seed : int
    every : float
        The hours between readings.
    signal : bool
        If False, failures are independent of everything, and each is repaired at the same instant.

    Returns
    -------
    SimulatedFleet
        A frame each of readings, failures, maintenance, errors, shifts, machines and operators.
    """
    rng = np.random.default_rng(seed)
    names = [f"P{number:0{len(str(machines))}}" for number in range(1, machines + 1)]
    large = rng.random(machines) < 0.4
    pumps = [
        _Pump(rng, name, days * _DAY, every, is_large, signal).run()
        for name, is_large in zip(names, large, strict=True)
    ]
    readings, failures, maintenance, errors = (pl.concat(part) for part in zip(*pumps, strict=True))
    starts = np.arange(0, days * _DAY, 8.0)
    return SimulatedFleet(
        readings,
        failures.sort("time", "machine"),
        maintenance.sort("time", "machine"),
        errors.sort("time", "machine"),
        pl.DataFrame({"time": _stamps(starts), "operator": rng.choice(_OPERATORS, len(starts))}),
        pl.DataFrame(
            {
                "machine": names,
                "model": np.where(large, "large", "small"),
                "years_in_service": rng.integers(1, 15, machines),
            }
        ),
        pl.DataFrame({"operator": _OPERATORS, "experience_years": [1, 3, 4, 8, 12, 20]}),
    )


def _stamps(hours: np.ndarray) -> pl.Series:
    minutes = pl.Series(np.round(np.asarray(hours, float) * 60).astype(np.int64) * 60_000_000)
    return minutes.cast(pl.Duration("us")) + _START


class _Pump:
    def __init__(
        self,
        rng: np.random.Generator,
        name: str,
        span: float,
        every: float,
        is_large: bool,
        signal: bool,
    ) -> None:
        self.rng, self.name, self.signal = rng, name, signal
        self.start = rng.uniform(0, span / 2) if rng.random() < 0.08 else 0.0
        self.end = rng.uniform(0.7 * span, span) if rng.random() < 0.08 else span
        self.time = time = np.arange(np.ceil(self.start / every) * every, self.end, every)
        load = np.sin(2 * np.pi * time / _DAY) + rng.normal(0, 0.5, len(time))
        self.sensors = {
            sensor: level * (1 + 0.3 * is_large)
            + rng.normal(0, spread)
            + noise * (0.5 * load + rng.normal(size=len(time)))
            for sensor, (level, noise, spread) in _SENSORS.items()
        }
        self.failures: list[tuple[float, str]] = []
        self.repairs: list[tuple[float, str]] = []
        self.errors: list[tuple[float, str]] = []

    def run(self) -> tuple[pl.DataFrame, ...]:
        rng = self.rng
        for component in _LIVES:
            self._simulate_component(component)
        for code in ("E1", "E2", "E3"):
            self.errors += [(when, code) for when in self._poisson_times(25)]
        for when in self._poisson_times(120):  # disturbances that pass
            self._add_precursor(str(rng.choice(["bearing", "seal"])), when, rng.uniform(0.2, 0.6))
        if self.signal:
            for (failed, _), (repaired, _) in zip(self.failures, self.repairs, strict=True):
                for sensor in ("vibration", "pressure", "current"):
                    self.sensors[sensor][(self.time >= failed) & (self.time < repaired)] = 0
        self.repairs += [(when, "filter") for when in self._poisson_times(90)]

        kept = rng.random(len(self.time)) > 0.01
        for when in self._poisson_times(200):  # the logger is off
            kept &= (self.time < when) | (self.time > when + rng.uniform(6, 48))
        columns = [
            pl.Series(
                sensor, np.where(rng.random(len(kept)) < 0.005, np.nan, values).round(2)[kept]
            )
            for sensor, values in self.sensors.items()
        ]
        readings = self._frame(self.time[kept], [column.fill_nan(None) for column in columns])
        remarks = [
            f"found {what} broken on the round, told the foreman" for _, what in self.failures
        ]
        failures = self._log(self.failures, "component", pl.Series("remark", remarks, pl.String))
        return (
            readings,
            failures,
            self._log(self.repairs, "component"),
            self._log(self.errors, "code"),
        )

    def _simulate_component(self, component: str) -> None:
        rng, (shape, scale) = self.rng, _LIVES[component]
        shape = shape if self.signal else 1.0
        when = self.start + rng.uniform() ** self.signal * scale * _DAY * rng.weibull(shape)
        while when < self.end + _LONGEST_SIGN:  # the signs of a coming failure are on record
            stop = rng.uniform(3, 20) * self.signal
            self.failures.append((when, component))
            self.repairs.append((when + stop, component))
            if self.signal and rng.random() < _ANNOUNCED:
                self._add_precursor(component, when, rng.uniform(0.7, 1.4))
            when += stop + scale * _DAY * rng.weibull(shape)

    def _add_precursor(self, component: str, when: float, strength: float) -> None:
        rng = self.rng
        length = rng.uniform(0.5, 1) * _LONGEST_SIGN
        first, stop = np.searchsorted(self.time, [when - length, when])
        growth = strength * (1 - (when - self.time[first:stop]) / length) ** 1.5
        if component == "bearing":
            self.sensors["vibration"][first:stop] += growth * rng.normal(2.2, 0.5, len(growth))
        elif component == "seal":
            self.sensors["pressure"][first:stop] -= 0.8 * growth
            ahead = rng.uniform(0, length / 2, rng.poisson(2 * strength))
            self.errors += [(when - each, "E2") for each in ahead]

    def _poisson_times(self, days_apart: float) -> np.ndarray:
        count = self.rng.poisson((self.end - self.start) / (days_apart * _DAY))
        return self.rng.uniform(self.start, self.end, count)

    def _log(self, entries: list[tuple[float, str]], name: str, *more: pl.Series) -> pl.DataFrame:
        hours = np.array([when for when, _ in entries])
        labels = pl.Series(name, [label for _, label in entries], pl.String)
        return self._frame(hours, [labels, *more]).filter(
            (hours >= self.start) & (hours < self.end)
        )

    def _frame(self, hours: np.ndarray, columns: list[pl.Series]) -> pl.DataFrame:
        machine = pl.repeat(self.name, len(hours), eager=True).alias("machine")
        return pl.DataFrame([machine, _stamps(hours).alias("time"), *columns])
