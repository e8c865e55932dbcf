"""The next runs to make: by Bayesian optimisation, or from nothing but ranges."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.special import ndtri

from runout import models
from runout.data.errors import InputError, listed
from runout.data.examples import sample_rows
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.doe import DesignFactor, indicators, points_at, settings_at, starting_design
from runout.questions.optimize._choice import allowed_settings, ends_of, narrowed
from runout.questions.optimize._data import ProcessData
from runout.questions.optimize._goals import OutcomeGoal
from runout.questions.optimize.model import NEAR, settings_of
from runout.questions.optimize.spec import OptimizeSpec
from runout.read.names import match_names
from runout.schema.units import reread_units

_MOST_ROWS, _MOST_CANDIDATES = 800, 20_000
_SPREAD_OUT, _NEARBY, _BEST_RUNS = 1000, 1000, 5
_FEWEST_FOR_A_REGION = 100
_APART = 0.1
_DRAWS = ndtri((np.arange(9) + 0.5) / 9)
OPTIMISM = 1.0  # deviations


def run_sheet(factors: Sequence[DesignFactor], settings: np.ndarray) -> pl.DataFrame:
    each = zip(factors, settings.T, strict=True)
    return pl.DataFrame({factor.name: [*map(factor.value, own)] for factor, own in each})


def first_design(spec: OptimizeSpec) -> pl.DataFrame:
    """A run sheet in random order, with a blank column for each outcome."""
    limits, factors = spec.limits, []
    if lacking := [name for name in spec.factors if not match_names([name], limits)]:
        raise InputError(f"A first design needs --bounds for {listed(lacking)}.", option="bounds")
    for name, own in limits.items():
        if isinstance(own, list) and len(own) > 1:
            factors.append(DesignFactor(name, 0, len(own) - 1, tuple(own)))
        elif isinstance(own, tuple) and own[0] is not None and own[1] is not None:
            factors.append(DesignFactor(name, own[0], own[1]))
        else:
            raise InputError(
                f"--bounds for '{name}' needs both limits, or two labels or more.", option="bounds"
            )
    settings = starting_design(factors, spec.suggest or 0, spec.seed)
    settings = np.column_stack([*map(np.round, settings.T, (f.decimals for f in factors))])
    blank = (pl.lit(None, pl.Float64).alias(name) for name in spec.target if name not in limits)
    return run_sheet(factors, settings).with_columns(blank)


def suggest_runs(
    data: ProcessData, y: np.ndarray, spec: OptimizeSpec
) -> tuple[pl.DataFrame, list[Finding]]:
    """``y`` holds the outcomes without the effects of the context. The most promising is first."""
    allowed, count = allowed_settings(data.factors, spec.limits, beyond=True), spec.suggest or 0
    region, findings = data.region, []
    if spec.candidates:
        units = reread_units(spec.candidates, (), data.inputs.schema, spec.read_options)
        facts = units.facts.cast({pl.selectors.temporal(): pl.String})
        candidates = settings_of(data.factors, facts)
        is_usable = ~np.isnan(candidates).any(axis=1)
        # Only --bounds limits the candidates: they may well lie beyond the runs made so far.
        open_ended = [f if f.levels else replace(f, low=-np.inf, high=np.inf) for f in data.factors]
        is_usable &= allowed_settings(open_ended, spec.limits, beyond=True).holds(candidates)
        if lost := int(np.sum(~is_usable)):
            message = (
                f"Left out {counted(lost, 'candidate')} with a blank, with a label that was never "
                "tried, or outside --bounds."
            )
            findings.append(Finding("left_out", message))
        candidates = candidates[is_usable]
    else:
        rng, factors = np.random.default_rng(spec.seed), narrowed(allowed)
        merit = _merit(data.goals, y, y.std(axis=0))
        best = points_at(factors, data.settings[np.argsort(-merit, kind="stable")[:_BEST_RUNS]])
        shape = (_NEARBY, len(factors))
        nearby = rng.choice(best, _NEARBY) + rng.normal(size=shape) * rng.uniform(0, 0.25, shape)
        points = np.vstack([rng.uniform(-0.1, 1.1, (_SPREAD_OUT, len(factors))), nearby]).clip(0, 1)
        candidates = region.tied(settings_at(factors, points))
        ends = ends_of(allowed)
        is_inside = np.isclose(candidates, candidates.clip(*ends)).all(axis=1)
        candidates = region.rounded(candidates[is_inside]).clip(*ends)
        candidates = candidates[allowed.holds(candidates)]
        if len(y) >= _FEWEST_FOR_A_REGION and not spec.bounds:
            candidates = candidates[region.remoteness(candidates) <= NEAR]
    made = {*map(tuple, data.settings), *map(tuple, data.pending)}
    candidates = np.unique(candidates, axis=0)
    candidates = candidates[[tuple(own) not in made for own in candidates]]
    candidates = sample_rows(candidates, _MOST_CANDIDATES, spec.seed)
    if len(candidates) < count:
        message = f"Only {len(candidates):,} of the possible runs have not been made yet."
        findings.append(Finding("few_candidates", message))
    tried, pending, possible = (
        indicators(data.factors, own) for own in (data.settings, data.pending, candidates)
    )
    apart = 0 if spec.candidates else _APART
    chosen = next_runs(data.goals, tried, y, possible, count, pending, apart)
    return run_sheet(data.factors, candidates[chosen]), findings


def _merit(goals: Sequence[OutcomeGoal], y: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """The sum over the goals, on the last axis. A miss counts by its size, to show the way."""
    total = np.zeros(y.shape[:-1])
    for k, goal in enumerate(goals):
        own = y[..., k]
        if goal.kind == "range":
            low = -np.inf if goal.low is None else goal.low
            inside = np.minimum(own - low, (np.inf if goal.high is None else goal.high) - own)
            total += 3 * np.minimum(inside / spreads[k], 0.5)
        else:  # a class may pass 1 here, or all likely runs would look alike
            total += (own if goal.labels else goal.worth(own)) / spreads[k]
    return total


def next_runs(
    goals: Sequence[OutcomeGoal],
    tried: np.ndarray,
    y: np.ndarray,
    candidates: np.ndarray,
    count: int,
    pending: np.ndarray,
    apart: float = 0.0,
) -> list[int]:
    """The candidates of the highest upper confidence bound, one after another.

    A run that is pending or chosen counts as made: it leaves the means and shrinks the doubt
    near it, so that a batch spreads out (Desautels, Krause and Burdick, JMLR 15, 2014). While
    others are left, no candidate is taken that is nearer to it than ``apart`` of every range.
    """
    rows = sample_rows(np.arange(len(y)), _MOST_ROWS)
    tried, y = tried[rows], np.column_stack([*map(_tamed, goals, y[rows].T)])
    points = np.vstack([pending, candidates])
    processes = [models.fit_gaussian_process(tried, own) for own in y.T]
    stretched = [process.stretched(points) for process in processes]
    pairs = list(zip(processes, stretched, strict=True))
    means = np.column_stack([process.mean_at(own) for process, own in pairs])
    # Per goal, points x runs: its products give what the runs explain of the covariance.
    explained = [process.covariance(own) @ process.whitener.T for process, own in pairs]
    variances = np.column_stack(
        [p.variances.sum() - (e**2).sum(axis=1) for p, e in zip(processes, explained, strict=True)]
    )
    rng, spreads = np.random.default_rng(0), np.maximum(y.std(axis=0), 1e-300)
    draws = np.column_stack([rng.permutation(_DRAWS) / _DRAWS.std() for _ in goals])
    chosen, is_near = list[int](), np.zeros(len(points), bool)
    reach = apart * np.ptp(np.vstack([tried, points]), axis=0)
    for turn in range(len(pending) + min(count, len(candidates))):
        merits = _merit(goals, means + draws[:, None] * np.sqrt(variances.clip(0)), spreads)
        bound = merits.mean(axis=0) + OPTIMISM * merits.std(axis=0)
        bound -= 1e6 * is_near
        bound[chosen] = -np.inf
        chosen.append(place := turn if turn < len(pending) else int(bound.argmax()))
        is_near |= (np.abs(points - points[place]) <= reach).all(axis=1)
        for k, (process, own) in enumerate(pairs):
            prior = replace(process, centres=own[[place]]).covariance(own)[:, 0]
            shared = prior - explained[k] @ explained[k][place]
            shared /= np.sqrt(max(shared[place], 0) + process.noise)
            explained[k] = np.column_stack([explained[k], shared])
            variances[:, k] -= shared**2
    return [place - len(pending) for place in chosen[len(pending) :]]


def _tamed(goal: OutcomeGoal, y: np.ndarray) -> np.ndarray:
    """Where only the order counts, a few very bad runs must not hide differences among the rest."""
    if goal.kind not in ("max", "min"):
        return y
    sign = 1 if goal.kind == "max" else -1
    good = sign * y - np.median(sign * y)
    scale = good.max() or 1.0
    return sign * np.where(good > 0, good, -scale * np.log1p(np.abs(good) / scale))
