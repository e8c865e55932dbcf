"""The best settings and the window round them, according to one fitted model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from runout.data.errors import InputError, listed
from runout.data.examples import sample_rows
from runout.data.roles import Bounds
from runout.doe import (
    DesignFactor,
    ProcessWindow,
    grow_window,
    points_at,
    random_search,
    settings_at,
    window_of_parts,
)
from runout.questions.optimize._data import ProcessData
from runout.questions.optimize._process import OutcomeForecast, ProcessModel
from runout.questions.optimize.model import NEAR
from runout.read.names import match_names

KEPT_GAIN = 0.8  # the window keeps this share of the gain in goals that are no specifications
_LEAST_GAIN = 0.5  # deviations of the outcome; a smaller gain would leave no window
_MOST_OF_A_SLAB = 0.9
_CAUTION = 0.5  # deviations of the model's mean
_GUESSES, _MOST_PARTS, _CHECKS = 200, 3000, 2000
_PENALTY = 100


def allowed_settings(
    factors: Sequence[DesignFactor], limits: Mapping[str, Bounds | list[str]], *, beyond: bool
) -> ProcessWindow:
    """What ``--bounds`` leaves of the tried settings; with ``beyond``, it may also add to them."""
    names = match_names(limits, [factor.name for factor in factors])
    if unknown := [name for name in limits if name not in names]:
        raise InputError(
            f"--bounds names {listed(unknown)}, which is not in --factors.", option="bounds"
        )
    given, box = {names[name]: own for name, own in limits.items()}, []
    for factor in factors:
        own = given.get(factor.name, list(factor.levels) or (None, None))
        if factor.levels:
            if not {*own} <= {*factor.levels}:
                raise InputError(
                    f"--bounds for '{factor.name}' must be among {listed(factor.levels)}, with | "
                    "between them.",
                    option="bounds",
                )
            box += [(0.0, float(label in own)) for label in factor.levels]
            continue
        if isinstance(own, list):
            raise InputError(f"--bounds for '{factor.name}' must be LOW:HIGH.", option="bounds")
        low = factor.low if own[0] is None else own[0]
        high = factor.high if own[1] is None else own[1]
        if low > factor.high or high < factor.low:
            raise InputError(
                f"--bounds for '{factor.name}' lie outside what was tried, "
                f"{factor.words(factor.low)} to {factor.words(factor.high)}. Widen them.",
                option="bounds",
            )
        box.append((low, high) if beyond else (max(low, factor.low), min(high, factor.high)))
    return ProcessWindow(tuple(factors), *np.array(box).T)


def narrowed(window: ProcessWindow) -> list[DesignFactor]:
    """The factors with the window's ranges. Labels keep their indices."""
    return [
        factor if factor.levels else replace(factor, low=own[0], high=own[1])
        for factor, own in zip(window.factors, window.choices, strict=True)
    ]


def ends_of(window: ProcessWindow) -> np.ndarray:
    """The lowest and the highest setting of each factor."""
    return np.array([(own[0], own[-1]) for own in window.choices], np.float64).T


@dataclass(frozen=True)
class SettingsSearch:
    """Searches one model. ``rows`` are those that it learned from."""

    data: ProcessData
    process: ProcessModel
    rows: np.ndarray
    allowed: ProcessWindow
    weights: np.ndarray  # per goal; 0 where the factors showed no effect on it
    probability: float
    seed: int
    rounds: int = 20

    @property
    def by_parts(self) -> bool:
        """Classes have no scale on which a model could tell how near a part is to the limit."""
        return any(goal.labels for goal in self.process.goals)

    def _free_worth(self, found: OutcomeForecast, caution: float) -> np.ndarray:
        """Of the goals that are no specifications, each in deviations of its outcome."""
        process = self.process
        is_free = np.array([not goal.is_specification for goal in process.goals])
        worth = found.average(process.worth(found) - caution * np.sqrt(found.doubt))
        return worth @ (is_free * self.weights / [each.spread for each in process.outcomes])

    def merit(self, settings: np.ndarray) -> np.ndarray:
        """Specifications come first, with room for a window; the other goals use what is left."""
        found = self.process.over_context(settings)
        merit = self._free_worth(found, _CAUTION)
        if not self.process.has_specification:
            return merit
        miss = found.average(self.process.miss(found, _CAUTION))
        odds = np.log(np.maximum(1 - miss, 1e-12)) - np.log(miss + 1e-300)
        for k, goal in enumerate(self.process.goals):
            if goal.kind == "range":  # where every part is bad, this still shows the way
                mean = found.average(found.mean)[:, k]
                odds -= (
                    np.abs(mean - np.clip(mean, goal.low, goal.high))
                    / self.process.outcomes[k].spread
                )
        if not merit.any():
            return odds
        enough = np.log((3 + self.probability) / (1 - self.probability))
        return merit + 5 * np.minimum(odds - enough, 0)

    def best(self, within: ProcessWindow | None = None) -> np.ndarray:
        """The settings of the most merit, among those near the data."""
        within, region = within or self.allowed, self.data.region
        factors, rng, ends = narrowed(within), np.random.default_rng(self.seed), ends_of(within)

        def settings(points: np.ndarray) -> np.ndarray:
            return region.rounded(region.tied(settings_at(factors, points))).clip(*ends)

        def cost(points: np.ndarray) -> np.ndarray:
            own = settings(points)
            excess = (region.remoteness(own) - 1).clip(0) + 1e3 * ~within.holds(own)
            return _PENALTY * (excess + 10 * (excess > 0)) - self.merit(own)

        tried = self.data.settings[self.rows]
        tried = sample_rows(np.unique(tried[within.holds(tried)], axis=0), _GUESSES)
        guesses = points_at(factors, np.vstack([tried, within.sample(_GUESSES, rng)]))
        is_label = np.array([bool(factor.levels) for factor in factors])
        found = random_search(cost, guesses, is_label, rng, starts=3, width=20, rounds=self.rounds)
        return settings(found[:1])[0]

    def choose(self) -> tuple[np.ndarray, ProcessWindow | None]:
        """The best settings. A window of parts is found first, so that they lie inside it."""
        if not self.by_parts:
            return self.best(), None
        settings = self.data.settings
        rows = sample_rows(self.rows[self.allowed.holds(settings[self.rows])], _MOST_PARTS)
        if not len(rows):
            raise InputError(
                "Too few parts were made within --bounds. Widen them.", option="bounds"
            )
        good, chance = self.adjusted_outcomes(rows)
        window = window_of_parts(
            self.data.region, settings[rows], (good + chance) / 2, self.probability
        )
        low = np.maximum(window.low, self.allowed.low)
        window = replace(window, low=low, high=np.minimum(window.high, self.allowed.high))
        return self.best(window), window

    def adjusted_outcomes(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each part met all specifications, less what its context did; and its chance."""
        data, process = self.data, self.process
        own = 1 - process.miss(process.predict(data.x[rows], doubts=False))
        found = process.over_context(data.settings[rows], doubts=False)
        chance = 1 - found.average(process.miss(found))
        return meets_all(data, rows) + chance - own, chance

    def _chance(self, settings: np.ndarray, rng: np.random.Generator) -> float:
        """Of a part at any of the settings, in a context drawn from the data."""
        data = self.data
        context = data.x[rng.choice(self.rows, len(settings)), len(data.factors) :]
        found = self.process.predict(np.hstack([settings, context]))
        return 1 - float(self.process.miss(found, _CAUTION).mean())

    def window(self, best: np.ndarray) -> tuple[ProcessWindow, float | None]:
        """With the chance of parts made throughout it, if there is a specification."""
        region, rng = self.data.region, np.random.default_rng(self.seed)
        has_limits, least = self.process.has_specification, self.probability

        def worth(settings: np.ndarray) -> np.ndarray:
            return self._free_worth(self.process.over_context(settings, doubts=False), 0)

        top, usual = worth(best[None])[0], worth(sample_rows(self.data.settings, _GUESSES)).mean()
        floor = top - (1 - KEPT_GAIN) * max(top - usual, _LEAST_GAIN)
        if has_limits and (most := self._chance(np.tile(best, (_CHECKS // 4, 1)), rng)) < least:
            least = 0.95 * most

        def is_good(settings: np.ndarray) -> bool:
            settings = region.tied(settings)
            return bool(
                np.mean(region.remoteness(settings) <= NEAR) >= _MOST_OF_A_SLAB
                and (not has_limits or self._chance(settings, rng) >= least)
                and (not top or np.mean(worth(settings[::3]) >= floor) >= _MOST_OF_A_SLAB)
            )

        window = grow_window(is_good, best, ends_of(self.allowed), region, rng)
        inside = region.tied(window.sample(_CHECKS, rng))
        return window, self._chance(inside, rng) if has_limits else None


def meets_all(data: ProcessData, rows: np.ndarray) -> np.ndarray:
    """1 for each part that met every specification."""
    each = zip(data.goals, data.y[rows].T, strict=True)
    return np.prod([goal.worth(y) for goal, y in each if goal.is_specification], axis=0)
