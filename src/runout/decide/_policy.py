"""Learns a threshold, risk bands and the limit for skipping a test from held-out risks."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from runout.data.tags import saved

ACTIONS = ("pass", "inspect", "scrap")
PASS, INSPECT, SCRAP = range(3)

_MOST_BANDS = 6
_LEAST_BAND_GAIN = 4.0  # in log-likelihood
_SKIP_CONFIDENCE = 0.95


@saved("decision.costs")
@dataclass(frozen=True)
class Costs:
    """Costs per unit. An inspection is assumed to find the true state."""

    miss: float
    false_alarm: float
    inspect: float | None = None

    def of(self, action: np.ndarray | int, bad: np.ndarray) -> np.ndarray:
        """The cost of an action on each unit; ``bad`` may be a probability."""
        inspecting = np.inf if self.inspect is None else self.inspect
        return np.choose(action, [bad * self.miss, inspecting, (1.0 - bad) * self.false_alarm])


@saved("decision.constraints")
@dataclass(frozen=True)
class PolicyConstraints:
    """Requirements besides low cost. At most one of the first four sets the threshold."""

    threshold: float | None = None
    recall: float | None = None
    false_alarm_rate: float | None = None
    capacity: float | None = None
    escape_rate: float | None = None

    @property
    def rule(self) -> str | None:
        """How the threshold is set, in words."""
        words = {"threshold": "given threshold", "recall": "required recall"}
        words |= {"false_alarm_rate": "false-alarm limit", "capacity": "inspection capacity"}
        return next((text for name, text in words.items() if getattr(self, name) is not None), None)

    def met_at(self, risk: np.ndarray, bad: np.ndarray) -> float | None:
        """The threshold that meets the constraint on these sorted risks."""
        if self.recall is not None and bad.any():
            return float(risk[bad][-int(np.ceil(self.recall * bad.sum() - 1e-9))])
        for limit, counted in ((self.false_alarm_rate, risk[~bad]), (self.capacity, risk)):
            if limit is not None and len(counted):
                return float(np.nextafter(counted[-1 - int(limit * len(counted) + 1e-9)], np.inf))
        return self.threshold


@saved("decision.policy")
@dataclass(frozen=True)
class ThresholdPolicy:
    threshold: float  # from this risk up a unit is called bad, and does not pass
    edges: NDArray[np.float64]  # where each band after the first begins
    actions: NDArray[np.int64]  # per band
    skip_below: float | None

    def band(self, risk: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges, risk, side="right")

    def action(self, risk: np.ndarray) -> np.ndarray:
        return self.actions[self.band(risk)]


def learn_policy(
    risk: np.ndarray,
    bad: np.ndarray,
    costs: Costs | None,
    demands: PolicyConstraints,
    *,
    calibrated: bool = True,
) -> ThresholdPolicy:
    """Meet the constraints; without any, minimise expected cost.

    Without costs, maximise Cohen's kappa, or F1 for scores that are not ``calibrated``.
    """
    order = np.argsort(risk, kind="stable")
    risk, bad = risk[order], bad[order]
    # Outcomes alone are noisy where bad units are few, and risks alone depend on the calibration.
    # Their mean estimates the same expected cost with less variance.
    belief = (bad + risk) / 2 if calibrated else bad * 1.0
    if (threshold := demands.met_at(risk, bad)) is not None:
        can_inspect = costs is None or costs.inspect is not None
        cuts, zones = [threshold], [PASS, INSPECT if can_inspect else SCRAP]
    elif costs is None:
        threshold = (_best_kappa if calibrated else _best_f1)(risk, belief)
        cuts, zones = [threshold], [PASS, INSPECT]
    else:
        threshold = _break_even(risk, belief, costs.false_alarm / (costs.false_alarm + costs.miss))
        cuts, zones = [threshold], [PASS, SCRAP]
        if costs.inspect is not None:
            low = _break_even(risk, belief, costs.inspect / costs.miss)
            high = _break_even(risk, belief, 1 - costs.inspect / costs.false_alarm)
            if low < high:
                threshold, cuts, zones = low, [low, high], [PASS, INSPECT, SCRAP]
    edges = _grow_bands(risk, bad, cuts, zones, costs)
    actions = np.array(zones)[np.searchsorted(cuts, np.r_[-np.inf, edges], side="right")]
    rate = demands.escape_rate
    return ThresholdPolicy(
        threshold, edges, actions, None if rate is None else _skip_limit(risk, bad, rate)
    )


def _cut_indices(risk: np.ndarray) -> np.ndarray:
    """The indices at which sorted risks can be cut, both ends included."""
    return np.flatnonzero(np.diff(risk, prepend=-np.inf, append=np.inf))


def _nearest_threshold(risk: np.ndarray, place: int, preferred: float) -> float:
    """The threshold nearest to a preferred one that leaves ``place`` rows below it."""
    low = np.nextafter(risk[place - 1], np.inf) if place else -np.inf
    return float(np.clip(preferred, low, risk[place] if place < len(risk) else np.inf))


def _break_even(risk: np.ndarray, belief: np.ndarray, even: float) -> float:
    """The best threshold between two actions that cost the same at the bad rate ``even``."""
    places = _cut_indices(risk)
    regret = np.r_[0, np.cumsum(belief - even)][places]
    return _nearest_threshold(risk, places[regret.argmin()], even)


def cohens_kappa(caught: np.ndarray, flagged: np.ndarray, bad: float, units: int) -> np.ndarray:
    """F1, less what chance achieves. Where bad units are common, F1 rewards flagging them all."""
    by_chance = flagged * bad / units
    return 2 * (caught - by_chance) / np.maximum(bad + flagged - 2 * by_chance, 1e-300)


def _best_kappa(risk: np.ndarray, belief: np.ndarray) -> float:
    places = _cut_indices(risk)[:-1]
    caught = np.cumsum(belief[::-1])[::-1][places]
    kappa = cohens_kappa(caught, len(risk) - places, belief.sum(), len(risk))
    # For calibrated risks this is the best threshold, and it is steadier than a search.
    return float(belief.mean() + kappa.max() * (0.5 - belief.mean()))


def _best_f1(risk: np.ndarray, bad: np.ndarray) -> float:
    places = _cut_indices(risk)[:-1]
    caught = np.cumsum(bad[::-1])[::-1][places]
    f1 = 2 * caught / (bad.sum() + len(risk) - places)
    # For calibrated risks the best threshold is half the best F1.
    return _nearest_threshold(risk, places[f1.argmax()], f1.max() / 2)


def _grow_bands(
    risk: np.ndarray, bad: np.ndarray, cuts: list[float], zones: list[int], costs: Costs | None
) -> np.ndarray:
    """A partition tree on the risk, whose first splits are those between actions."""
    edges, hits = list(cuts), np.r_[0, np.cumsum(bad)]
    places, fewest = _cut_indices(risk), max(10, len(risk) // 100)

    def likelihood(start: np.ndarray | int, stop: np.ndarray | int) -> np.ndarray:
        rows, events = stop - start, hits[stop] - hits[start]
        counts = np.array([events, rows - events])
        return (counts * np.log(np.maximum(counts, 1e-300) / rows)).sum(axis=0)

    while len(edges) < _MOST_BANDS - 1:
        best_gain, best_place = _LEAST_BAND_GAIN, None
        for start, stop in pairwise([0, *np.searchsorted(risk, sorted(edges)), len(risk)]):
            inside = places[(places >= start + fewest) & (places <= stop - fewest)]
            if not len(inside):
                continue
            lower = (hits[inside] - hits[start]) / (inside - start)
            upper = (hits[stop] - hits[inside]) / (stop - inside)
            gain = likelihood(start, inside) + likelihood(inside, stop) - likelihood(start, stop)
            gain[lower >= upper] = 0
            action = zones[np.searchsorted(cuts, risk[start], side="right")]
            if costs:
                prices = [costs.of(other, np.array([lower, upper])) for other in range(3)]
                gain[(np.argmin(prices, axis=0) != action).any(axis=0)] = 0
            if gain.max() > best_gain:
                best_gain, best_place = gain.max(), inside[gain.argmax()]
        if best_place is None:
            break
        edges.append((risk[best_place - 1] + risk[best_place]) / 2)
    return np.sort(edges)


def _skip_limit(risk: np.ndarray, bad: np.ndarray, escape_rate: float) -> float:
    """The highest risk below which the bad share is, with confidence, within the escape rate."""
    from scipy.special import betaincinv

    places = _cut_indices(risk)[1:]
    escapes = np.cumsum(bad)[places - 1]
    highest_rate = betaincinv(escapes + 1, np.maximum(places - escapes, 1e-9), _SKIP_CONFIDENCE)
    safe = places[highest_rate <= escape_rate]
    return float(np.nextafter(risk[safe[-1] - 1], np.inf)) if len(safe) else 0.0
