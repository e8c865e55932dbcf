"""A model of wear with the costs of acting on it: as a POMDP, simulated, and on recorded lives."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from runout.bayes._hmm import WearHistories, WearModel, WearPreprocessor, fit_wear_model
from runout.bayes._pbvi import solve_pomdp
from runout.bayes._pomdp import Pomdp, PomdpPolicy
from runout.data.examples import sample_rows
from runout.series.regimes import learn_regimes
from runout.survival import LifeHistories
from runout.validation.resampling import Estimate, mean_of_runs

_LIVES_AHEAD = 30  # the discount's horizon, in mean lives: long, so that it favours no delay
_POINTS = 160
_LIVES_SIMULATED, _MOST_STEPS = 12, 6000
_MOST_LIVES = 400  # of each kind, failed and not, to learn the stages from


@dataclass(frozen=True)
class MaintenanceCosts:
    """The costs and effects of actions. An action without a cost is not available."""

    failure: float  # in all, with the replacement that follows
    replace: float
    repair: float | None = None
    inspect: float | None = None
    run: float = 0.0  # per step in the last stage, rising evenly from nothing when new
    repair_effect: float = 0.5  # the share of the stages passed that a repair takes back
    inspect_accuracy: float = 0.95  # otherwise it reports a neighbouring stage


def stage_confusion(model: WearModel, histories: WearHistories) -> np.ndarray:
    """Stages x readings: how often one reading looks most like each stage, or is missing (last)."""
    count = len(model.moves)
    looks = model.likelihoods(histories.readings)[0].argmax(axis=1)
    looks[np.isnan(histories.readings).all(axis=1)] = count
    counts = model.smoothed(histories)[0].T @ np.eye(count + 1)[looks] + 0.01
    return counts / counts.sum(axis=1, keepdims=True)


def _running_costs(model: WearModel, costs: MaintenanceCosts) -> np.ndarray:
    """The expected cost of one step in each stage."""
    return costs.run * np.linspace(0, 1, len(model.moves)) + costs.failure * model.hazards


def maintenance_pomdp(
    model: WearModel, looks: np.ndarray, costs: MaintenanceCosts, discount: float | None = None
) -> Pomdp:
    """Every action is followed by one step of running. A failed machine is renewed at once."""
    count, stages = len(model.moves), np.arange(len(model.moves))
    # The last state is a machine that has just failed: it is seen for sure, and is as new.
    moves = np.column_stack([model.moves, model.hazards])
    running = _running_costs(model, costs)
    now = np.r_[stages, 0]
    sensors, inspection = np.zeros((2, count + 1, count + 2))
    sensors[:count, :-1], sensors[-1, -1], inspection[-1, -1] = looks, 1, 1
    beside = np.eye(count, k=1) + np.eye(count, k=-1)
    errors = (1 - costs.inspect_accuracy) * beside / beside.sum(axis=1, keepdims=True)
    inspection[:count, :count] = costs.inspect_accuracy * np.eye(count) + errors

    def set_back(share: float) -> np.ndarray:
        """States x the stage after the action; between two stages, chance decides."""
        return np.maximum(1 - np.abs(now[:, None] * (1 - share) - stages), 0)

    offered = {
        "run": (0.0, set_back(0), sensors),
        "inspect": (costs.inspect, set_back(0), inspection),
        "repair": (costs.repair, set_back(costs.repair_effect), sensors),
        "replace": (costs.replace, set_back(1), sensors),
    }
    actions = {name: parts for name, parts in offered.items() if parts[0] is not None}
    names = model.names
    return Pomdp(
        states=(*names, "failed"),
        actions=tuple(actions),
        observations=(*names, "no reading", "failed"),
        transitions=np.array([after @ moves for _, after, _ in actions.values()]),
        emissions=np.array([seen for _, _, seen in actions.values()]),
        rewards=-np.array([cost + after @ running for cost, after, _ in actions.values()]),
        discount=discount or 1 - 1 / (_LIVES_AHEAD * model.remaining[0]),
        start=np.eye(count + 1)[0],
        in_costs=True,
    )


def maintenance_policy(pomdp: Pomdp, model: WearModel, seed: int = 0) -> PomdpPolicy:
    """The best policy that was found, as vectors over the stages alone."""
    steps = int(np.clip(model.remaining[0], 50, 400))
    policy = solve_pomdp(pomdp, points=_POINTS, steps=steps, seed=seed)
    return PomdpPolicy(policy.vectors[:, :-1], policy.actions)


def simulate_cost_rates(
    pomdp: Pomdp, policy: PomdpPolicy, steps: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The cost per step of each of many runs, and the share of steps with each action."""

    def choose(beliefs: np.ndarray) -> np.ndarray:
        return policy.action(np.column_stack([beliefs[:, 0] + beliefs[:, -1], beliefs[:, 1:-1]]))

    walk = [(states, actions) for states, _, actions in pomdp.simulate(choose, 400, steps, seed)]
    # A machine that starts new costs nothing at first, which would flatter the policy.
    states, actions = np.stack(walk[steps // 3 :], axis=1)
    shares = np.bincount(actions.ravel(), minlength=len(pomdp.actions)) / actions.size
    return -pomdp.rewards[actions, states].mean(axis=0), shares


def fixed_interval_cost_rates(
    model: WearModel, costs: MaintenanceCosts
) -> tuple[np.ndarray, float]:
    """The cost per step of replacing after 1, 2, ... steps, and of running to failure."""
    count = len(model.moves)
    running = _running_costs(model, costs)
    alive = [np.eye(count)[0]]
    for _ in range(int(min(4 * model.remaining[0], 20_000)) + 1):
        alive.append(alive[-1] @ model.moves)
    shares = np.array(alive)
    totals = (shares[:-1] @ running).cumsum() + costs.replace * shares[1:].sum(axis=1)
    to_failure = np.linalg.solve(np.eye(count) - model.moves, running)[0] / model.remaining[0]
    return totals / shares[:-1].sum(axis=1).cumsum(), float(to_failure)


@dataclass(frozen=True)
class CostRates:
    """Costs per unit of time, if machines wear as the model has it."""

    policy: Estimate
    shares: np.ndarray  # of the policy's steps, for each action
    by_interval: np.ndarray  # for replacing after 1, 2, ... steps
    to_failure: float

    @property
    def best_steps(self) -> int:
        return int(self.by_interval.argmin()) + 1

    @property
    def at_interval(self) -> float:
        return min(float(self.by_interval.min()), self.to_failure)


@dataclass(frozen=True)
class WearFit:
    """The stages of wear, and how often single readings confuse them."""

    preprocessor: WearPreprocessor
    wear: WearModel
    confusion: np.ndarray

    @classmethod
    def of(cls, lives: LifeHistories, chosen: np.ndarray, step: float, stages: int | None) -> Self:
        """Learned from the chosen lives, or from a sample that keeps their share of failures."""
        share = min(_MOST_LIVES / lives.failed[chosen].sum(), 10 * _MOST_LIVES / len(chosen))
        kinds = (chosen[lives.failed[chosen]], chosen[~lives.failed[chosen]])
        chosen = np.concatenate([sample_rows(own, int(np.ceil(share * len(own)))) for own in kinds])
        own = lives.where(np.isin(lives.owner, chosen))
        preprocessor = WearPreprocessor(step, learn_regimes(own.values, own.conditions))
        histories = preprocessor.histories(own)
        wear = fit_wear_model(histories, stages)
        return cls(preprocessor, wear, stage_confusion(wear, histories))

    def solve(
        self, costs: MaintenanceCosts, discount: float | None, seed: int
    ) -> tuple[Pomdp, PomdpPolicy]:
        pomdp = maintenance_pomdp(self.wear, self.confusion, costs, discount)
        return pomdp, maintenance_policy(pomdp, self.wear, seed)

    def cost_rates(
        self, pomdp: Pomdp, policy: PomdpPolicy, costs: MaintenanceCosts, seed: int
    ) -> CostRates:
        steps = int(np.clip(_LIVES_SIMULATED * self.wear.remaining[0], 300, _MOST_STEPS))
        rates, shares = simulate_cost_rates(pomdp, policy, steps, seed)
        by_interval, to_failure = fixed_interval_cost_rates(self.wear, costs)
        step = self.preprocessor.step
        return CostRates(mean_of_runs(rates / step), shares, by_interval / step, to_failure / step)


@dataclass(frozen=True)
class ReplayedRule:
    """For lives that failed after ``lengths`` steps, the steps at which a rule replaces them."""

    costs: MaintenanceCosts
    lengths: np.ndarray
    stops: np.ndarray

    @property
    def failures(self) -> int:
        return int((self.stops >= self.lengths).sum())

    @property
    def served(self) -> np.ndarray:
        return np.minimum(self.stops, self.lengths)

    @property
    def losses(self) -> np.ndarray:
        """Per life, terms whose mean is the cost per step and which vary as that ratio does."""
        costs = np.where(self.stops < self.lengths, self.costs.replace, self.costs.failure)
        served = np.maximum(self.served, 1)
        rate = costs.sum() / served.sum()
        return rate + (costs - rate * served) / served.mean()


def first_stops(wear: WearModel, policy: PomdpPolicy, histories: WearHistories) -> np.ndarray:
    """Per life, the first step at which the policy acts; infinite if it never does."""
    starts = histories.offsets[:-1]
    acts = policy.action(wear.beliefs(histories)) > 0
    return np.minimum.reduceat(np.where(acts, np.arange(len(acts)), np.inf), starts) - starts


def cheapest_interval(lengths: np.ndarray, costs: MaintenanceCosts) -> float:
    """The fixed interval that costs least on lives of these lengths; infinite if none pays."""
    ordered, ages = np.sort(lengths), np.arange(1, lengths.max() + 1)
    failures = np.searchsorted(ordered, ages, side="right")
    survivors = len(ordered) - failures
    served = np.r_[0, ordered.cumsum()][failures] + survivors * ages
    best = ages[((failures * costs.failure + survivors * costs.replace) / served).argmin()]
    return np.inf if best == ages[-1] else float(best)
