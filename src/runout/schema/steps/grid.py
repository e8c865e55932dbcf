"""The even steps on which series are modelled, and the times that they stand for."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from runout.data.durations import is_plain, size_of
from runout.data.errors import InputError
from runout.data.fleet import time_as_numbers, whole_times_as_int
from runout.data.formatting import counted, number
from runout.data.tags import saved

HOUR, DAY, WEEK, YEAR = 3600.0, 86400.0, 604800.0, 365.2425 * 86400
_FIRST_MONDAY = 4 * DAY
_UNITS = ((WEEK, "week"), (DAY, "day"), (HOUR, "hour"), (60.0, "minute"), (1.0, "second"))
_ROUND_TIMES = np.concatenate(
    [
        np.outer([1, 60], [1, 2, 3, 5, 10, 15, 20, 30]).ravel(),
        HOUR * np.array([1, 2, 3, 4, 6, 8, 12]),
        DAY * np.array([1, 2, 3, 7, 14, 28]),
    ]
)


@saved("forecast.time_grid")
@dataclass(frozen=True)
class TimeGrid:
    """Slot n of a series lies at n x step + the series' own phase, counting open slots only."""

    name: str  # of the time column
    # Local time is the wall clock, in which a day is a step even when the clocks change.
    kind: Literal["number", "absolute", "local", "months"]
    step: float  # in the number's unit, in seconds or in months
    zone: str | None = None
    within: float = 0.0  # seconds from the start of a month to its reading; negative for its end
    is_binned: bool = False  # a slot then takes all readings until the next, and not the nearest
    fewest: float = 0.0  # readings that make the latest bin complete
    open_slots: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))  # weekly

    @property
    def is_dated(self) -> bool:
        return self.kind != "number"

    @property
    def seconds(self) -> float:
        return self.step * YEAR / 12 if self.kind == "months" else self.step

    def axis(self, time: pl.Series) -> np.ndarray:
        """A time column in the unit of the step."""
        zone = getattr(time.dtype, "time_zone", None)
        if bool(zone) != bool(self.zone):
            raise InputError(
                f"'{self.name}' states its UTC offset in some inputs and not in others. Write it "
                "alike in all, or give --timezone both when fitting and when scoring."
            )
        if self.zone and self.kind in ("local", "months"):
            time = time.dt.convert_time_zone(self.zone).dt.replace_time_zone(None)
        along = time_as_numbers(time)
        if self.kind != "months":
            return along
        return _month_of(along if self.is_binned else along - self.within + 14 * DAY)

    def phase(self, along: np.ndarray) -> float:
        """Where within a step a series is read, going by its latest readings."""
        if self.is_binned:
            return _FIRST_MONDAY if self.is_dated and self.step % WEEK == 0 else 0.0
        away = _wrapped((along[-51:] - along[-1]) / self.step)
        phase = float(along[-1] + np.sort(away)[len(away) // 2] * self.step) % self.step
        wrapped = float(_wrapped(phase / self.step))
        return 0.0 if abs(wrapped) <= min(np.ptp(away), 0.1) + 1e-6 else phase

    def slots(self, along: np.ndarray, phase: float) -> tuple[np.ndarray, np.ndarray]:
        """The slot of each time, and whether that is an open one."""
        slots = np.floor((along - phase) / self.step + (1e-6 if self.is_binned else 0.5))
        if not len(self.open_slots):
            return slots.astype(np.int64), np.ones(len(along), np.bool_)
        weeks, own = np.divmod(slots.astype(np.int64), round(WEEK / self.step))
        place = np.searchsorted(self.open_slots, own)
        return weeks * len(self.open_slots) + place, np.isin(own, self.open_slots)

    def stamps(self, slots: np.ndarray, phase: float | np.ndarray) -> pl.Series:
        """Slots as the time column would hold them."""
        if len(self.open_slots):
            weeks, place = np.divmod(slots, len(self.open_slots))
            slots = weeks * round(WEEK / self.step) + self.open_slots[place]
        along = slots * self.step + phase
        if not self.is_dated:
            return whole_times_as_int(
                pl.Series(self.name, along.round(7 - int(np.log10(self.step))))
            )
        if self.kind == "months":
            along = _start_of(along.round()) + self.within
        time = pl.Series(self.name, (along * 1e6).round().astype(np.int64)).cast(pl.Datetime("us"))
        if not self.zone:
            return time
        if self.kind == "absolute":
            return time.dt.replace_time_zone("UTC").dt.convert_time_zone(self.zone)
        placed, later = (
            each.dt.replace_time_zone(self.zone, ambiguous="earliest", non_existent="null")
            for each in (time, time + timedelta(hours=1))
        )
        return placed.fill_null(later)

    def steps_in(self, length: str, option: str) -> float:
        """A length that is a number of steps or a time, in steps."""
        if is_plain(length):
            return float(length)
        if not self.is_dated:
            raise InputError(
                f"{option} {length} is a time, and '{self.name}' holds plain numbers. "
                "Give a number of steps.",
                option=option,
            )
        steps = self._steps(size_of(length))
        return round(steps) if self.kind == "months" else steps

    def _steps(self, seconds: float) -> float:
        if not len(self.open_slots) or seconds < DAY:
            return seconds / self.seconds
        if seconds >= WEEK:
            return seconds / WEEK * len(self.open_slots)
        return seconds / DAY * np.bincount((self.open_slots * self.step // DAY).astype(int)).max()

    @property
    def hints(self) -> tuple[float, ...]:
        """A day, a week and a year in steps."""
        lengths = (round(self._steps(each), 6) for each in (DAY, WEEK, YEAR) if self.is_dated)
        return tuple(float(steps) for steps in lengths if steps >= 2)

    def words(self, steps: float) -> str:
        """``36 hours``; where some of the week is closed, or time is a number, ``36 steps``."""
        size, unit = steps, "step"
        if self.kind == "months":
            size, unit = steps * self.step, "month"
            size, unit = (size / 12, "year") if self.step % 12 == 0 else (size, unit)
        elif self.is_dated and not len(self.open_slots):
            span = steps * self.step
            fits = [
                pair for pair in _UNITS if span >= pair[0] and abs(_wrapped(span / pair[0])) < 1e-6
            ]
            fits = [pair for pair in fits if pair[0] <= max(self.step, span / 2)]
            seconds, unit = (
                fits[0] if fits else next((p for p in _UNITS if span >= p[0]), _UNITS[-1])
            )
            size = span / seconds
        is_whole = abs(size - round(size)) < 1e-6
        return counted(round(size), unit) if is_whole else f"{number(size, 4)} {unit}s"

    @property
    def step_words(self) -> str:
        whole_week = replace(self, open_slots=self.open_slots[:0])
        return whole_week.words(1) if self.is_dated else f"{self.step:g} in '{self.name}'"

    def time_words(self, stamp: datetime | float | None) -> str:
        """A time as finely as the steps need."""
        if not isinstance(stamp, datetime):
            return "" if stamp is None else f"{self.name} {stamp:,.12g}"
        if self.seconds >= DAY:
            return f"{stamp:%Y-%m-%d}"
        return f"{stamp:%Y-%m-%d %H:%M}" if self.seconds >= 60 else f"{stamp:%Y-%m-%d %H:%M:%S}"


def _wrapped(turns: np.ndarray | float) -> np.ndarray:
    return np.subtract(turns, np.round(turns))


def _month_of(seconds: np.ndarray) -> np.ndarray:
    return seconds.astype(np.int64).astype("datetime64[s]").astype("datetime64[M]").astype(float)


def _start_of(months: np.ndarray) -> np.ndarray:
    return months.astype(np.int64).astype("datetime64[M]").astype("datetime64[s]").astype(float)


def learn_time_grid(time: pl.Series, series: Sequence[np.ndarray], every: str | None) -> TimeGrid:
    """The grid that suits some series, each given by its rows of ``time``, in order."""
    is_dated, zone = time.dtype == pl.Datetime, getattr(time.dtype, "time_zone", None)
    if every and is_plain(every) == is_dated:
        remedy = "a time, such as 15min or 1d" if is_dated else "a plain number, in its unit"
        raise InputError(
            f"--every {every} does not suit '{time.name}'. Give {remedy}.", option="every"
        )
    grid = TimeGrid(time.name, "absolute" if is_dated else "number", 1.0, zone)
    real = grid.axis(time)
    spacing = _spacings(real, series)
    if not len(spacing) and not every:
        raise InputError(
            f"No series has readings at two different times in '{time.name}'. "
            "Check --time and --id."
        )
    step = size_of(every) if every else _usual_step(spacing, is_dated)
    if np.abs(real).max() / step > 2**50:
        raise InputError(
            f"A step of {step:g} is too fine for '{time.name}'. Give a longer --every.",
            option="every",
        )
    if every and is_dated and (months := step * 12 / YEAR) > 0.5 and abs(_wrapped(months)) < 1e-9:
        grid = TimeGrid(time.name, "months", float(round(months)), zone, is_binned=True)
        return _binned(grid, grid.axis(time), series)
    grid = _nearest_or_binned(replace(grid, step=step), real, series)
    if not is_dated:
        return grid
    wall = replace(grid, kind="local").axis(time)
    if not every and step > 27 * DAY and (monthly := _monthly(grid, wall, series)):
        return monthly
    if step > HOUR and not every:
        step = _usual_step(_spacings(wall, series), is_dated)
    local = _nearest_or_binned(TimeGrid(time.name, "local", step, zone), wall, series)
    local = replace(local, open_slots=_open_slots(local, wall, series))
    return local if step > HOUR or len(local.open_slots) else grid


def _spacings(along: np.ndarray, series: Sequence[np.ndarray]) -> np.ndarray:
    spacing = np.concatenate([np.diff(along[rows]) for rows in series])
    return spacing[spacing > 0]


def _usual_step(spacing: np.ndarray, is_dated: bool) -> float:
    """The commonest short spacing if the others are its multiples; else a round mean spacing."""
    step = np.median(spacing[spacing < 1.5 * np.quantile(spacing, 0.2, method="lower")])
    multiples = (spacing / step).round()
    fits = (multiples > 0) & (np.abs(spacing / step - multiples) < 0.2)
    is_regular = fits.mean() > 0.85 and np.mean(fits & (multiples == 1)) > 0.15
    if is_regular:
        step = spacing[fits & (multiples == 1)].mean()
    else:
        step = spacing[spacing <= 10 * np.quantile(spacing, 0.9)].mean()
    decimal = 10.0 ** np.floor(np.log10(step)) * np.array([1, 2, 5, 10])
    rounds = _ROUND_TIMES if is_dated and 1 <= step <= 30 * DAY else decimal
    nearest = rounds[np.abs(np.log(rounds / step)).argmin()]
    if not is_regular:
        return float(f"{nearest:.6g}")
    jitter = spacing[fits & (multiples == 1)].std() / 2 + 1e-6 * step
    return float(f"{nearest if abs(nearest - step) <= jitter else step:.7g}")


def _nearest_or_binned(grid: TimeGrid, along: np.ndarray, series: Sequence[np.ndarray]) -> TimeGrid:
    """Readings that keep to the steps go to the nearest; others are gathered in bins."""
    latest = [along[rows[-1000:]] for rows in series]
    away = np.concatenate([_wrapped((own - grid.phase(own)) / grid.step) for own in latest])
    if np.abs(away).mean() < 0.16:
        return grid
    return _binned(grid, along, series)


def _binned(grid: TimeGrid, along: np.ndarray, series: Sequence[np.ndarray]) -> TimeGrid:
    grid = replace(grid, is_binned=True)
    bins = (grid.slots(along[rows], grid.phase(along))[0] for rows in series[:100])
    usual = np.quantile(np.concatenate([np.unique(b, return_counts=True)[1] for b in bins]), 0.25)
    return replace(grid, fewest=0.8 * float(usual) if usual >= 2 else 0.0)


def _monthly(grid: TimeGrid, wall: np.ndarray, series: Sequence[np.ndarray]) -> TimeGrid | None:
    """A grid of calendar months, if the readings keep their place in the month."""
    own = wall[np.concatenate(series)]
    from_start, from_end = (own - _start_of(_month_of(own) + k) for k in (0, 1))
    ways = (from_start, np.where(from_start < 15 * DAY, from_start, from_end))
    spreads = [np.quantile(np.abs(way - np.median(way)), 0.9) for way in ways]
    if min(spreads) > (3.5 * DAY if np.ptp(_spacings(wall, series)) > HOUR else 0):
        return None
    within = float(np.quantile(ways[int(np.argmin(spreads))], 0.5, method="lower"))
    spacing = _spacings(_month_of(wall - within + 14 * DAY), series)
    step = float(np.quantile(spacing, 0.2, method="lower")) if len(spacing) else 1.0
    return TimeGrid(grid.name, "months", step, grid.zone, within)


def _open_slots(grid: TimeGrid, wall: np.ndarray, series: Sequence[np.ndarray]) -> np.ndarray:
    """The slots of the week that are ever read, if others such as weekends plainly never are."""
    per_week, none = WEEK / grid.step, np.zeros(0, np.int64)
    if not (5 <= per_week <= 10_080 and per_week.is_integer()):
        return none
    each = [np.unique(grid.slots(wall[rows], grid.phase(wall[rows]))[0]) for rows in series]
    visits = np.bincount(np.concatenate(each) % int(per_week), minlength=int(per_week))
    weeks = [(own[-1] - own[0] + 1) / per_week for own in each]
    filled = min(visits[visits > 0].mean() / sum(weeks), 1)
    is_sure = max(weeks) > 2.5 and filled > 0.5 and (1 - filled) ** sum(weeks) * per_week < 0.5
    return np.flatnonzero(visits) if is_sure and (visits == 0).mean() > 0.04 else none
