"""A simulated maintenance log of a fleet of presses, with what is true of each."""

from dataclasses import dataclass

import numpy as np
import polars as pl

_YEAR = 365.25
# Per problem: its system, its share, a usual cost, usual hours down, and how fitters write it.
_PROBLEMS = (
    ("hydraulics", 0.26, 420, 3, ("hydraulic hose leaking", "HYD HOSE LEAK", "hyd hose leeking")),
    ("hydraulics", 0.06, 5200, 20, ("replace main pump", "MAIN PUMP U/S", "main pump failed")),
    ("drive", 0.14, 1900, 9, ("motor bearing noisy", "MOTOR BRG NOISE", "replace motor bearing")),
    ("drive", 0.12, 260, 2, ("drive belt slipping", "DRIVE BELT WORN", "replace drive belt")),
    (
        "controls",
        0.24,
        150,
        1,
        ("light curtain fault", "LIGHT CURTAIN TRIP", "light curtian fault"),
    ),
    ("tooling", 0.18, 800, 5, ("die clamp loose", "DIE CLAMP JAMMED", "repair die clamp")),
)


@dataclass(frozen=True)
class SimulatedLog:
    orders: pl.DataFrame
    next_year: pl.DataFrame  # the corrective orders that follow the log
    shapes: dict[str, float]  # of each machine: 1 is steady, and more is getting worse


def simulate_work_orders(
    machines: int = 24,
    years: float = 5,
    seed: int = 0,
    *,
    rate: float = 12,
    unlike: float = 0.4,
    worsening: float = 0.2,
    bunching: float = 0.0,
    bad_months: float = 0.0,
    staggered: float = 0.3,
) -> SimulatedLog:
    """Breakdowns at about ``rate`` a year, and a service every half year.

    Parameters
    ----------
    machines, years, seed, rate
        The size of the fleet, the length of the log, the seed, and a machine's usual rate.
    unlike, bad_months : float
        How much the rate varies between machines and from month to month, as shares of it.
    worsening, staggered : float
        The shares of the machines that wear out, and that were bought later.
    bunching : float
        The mean number of relapses in the weeks after a breakdown.

    Returns
    -------
    SimulatedLog
        The ``orders``, and the truth behind them.
    """
    rng, end = np.random.default_rng(seed), years * _YEAR
    names = np.array([f"P-{number:02d}" for number in range(1, machines + 1)])
    bought = rng.uniform(0, 0.7 * end, machines) * (rng.random(machines) < staggered)
    shapes = np.where(np.arange(machines) < round(worsening * machines), 2.2, 1.0)
    edges = np.linspace(0, end + _YEAR, round(12 * (years + 1)) + 1)
    ages = (edges - bought[:, None]).clip(0) / end
    expected = (
        rate * years * np.diff(ages ** shapes[:, None]) * _factors(rng, unlike, (machines, 1))
    )
    counts = rng.poisson(expected * _factors(rng, bad_months, expected.shape) / (1 + bunching))
    machine, month = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape[1])
    day = rng.uniform(np.maximum(edges[month], bought[machine]), edges[month + 1])
    systems, shares, costs, hours, texts = map(np.array, zip(*_PROBLEMS, strict=True))
    problem = rng.choice(len(shares), len(day), p=shares)
    again = np.repeat(np.arange(len(day)), rng.geometric(1 / (1 + bunching), len(day)) - 1)
    machine, problem = np.r_[machine, machine[again]], np.r_[problem, problem[again]]
    day = np.r_[day, day[again] + rng.exponential(10, len(again))]
    size = rng.lognormal(0, 0.6, len(day))
    repairs = {"machine": names[machine], "day": day, "type": "corrective"}
    repairs |= {"system": systems[problem], "text": texts[problem, rng.integers(0, 3, len(day))]}
    repairs |= {"cost": (costs[problem] * size).round(2), "hours": hours[problem] * size}
    due = bought[:, None] + np.arange(0, end, _YEAR / 2)
    services = {"machine": np.repeat(names, due.shape[1]), "day": due.ravel(), "type": "preventive"}
    services |= {"text": "half-yearly service", "cost": 350.0, "hours": 4.0}
    both = pl.concat([pl.DataFrame(repairs), pl.DataFrame(services)], how="diagonal").sort("day")
    when, start = pl.col("day"), pl.datetime(2021, 1, 1)
    columns = (
        "machine",
        (start + pl.duration(minutes=(when * 1440).cast(int))).alias("start"),
        (start + pl.duration(minutes=(when * 1440 + pl.col("hours") * 60).cast(int))).alias("end"),
        *("type", "system", "text", "cost"),
    )
    later = both.filter(when > end, when <= end + _YEAR, type="corrective").select(columns)
    truth = dict(zip(names.tolist(), shapes.tolist(), strict=True))
    return SimulatedLog(both.filter(when <= end).select(columns), later, truth)


def _factors(rng: np.random.Generator, spread: float, size: tuple[int, ...]) -> np.ndarray:
    return rng.lognormal(-np.log1p(spread**2) / 2, np.sqrt(np.log1p(spread**2)), size)
