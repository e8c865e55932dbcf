"""A model of wear, with the costs of acting on it, as a POMDP."""

from dataclasses import dataclass

import numpy as np

from runout.bayes._hmm import WearHistories, WearModel
from runout.bayes._pbvi import solve_pomdp
from runout.bayes._pomdp import Pomdp, PomdpPolicy

_LIVES_AHEAD = 30  # the discount's horizon, in mean lives: long, so that it favours no delay
_POINTS = 160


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


def _running_costs(model: WearModel, upkeep: MaintenanceCosts) -> np.ndarray:
    """The expected cost of one step in each stage."""
    return upkeep.run * np.linspace(0, 1, len(model.moves)) + upkeep.failure * model.hazards


def maintenance_pomdp(
    model: WearModel, looks: np.ndarray, upkeep: MaintenanceCosts, discount: float | None = None
) -> Pomdp:
    """Every action is followed by one step of running. A failed machine is renewed at once."""
    count, stages = len(model.moves), np.arange(len(model.moves))
    # The last state is a machine that has just failed: it is seen for sure, and is as new.
    moves = np.column_stack([model.moves, model.hazards])
    running = _running_costs(model, upkeep)
    now = np.r_[stages, 0]
    sensors, inspection = np.zeros((2, count + 1, count + 2))
    sensors[:count, :-1], sensors[-1, -1], inspection[-1, -1] = looks, 1, 1
    beside = np.eye(count, k=1) + np.eye(count, k=-1)
    errors = (1 - upkeep.inspect_accuracy) * beside / beside.sum(axis=1, keepdims=True)
    inspection[:count, :count] = upkeep.inspect_accuracy * np.eye(count) + errors

    def set_back(share: float) -> np.ndarray:
        """States x the stage after the action; between two stages, chance decides."""
        return np.maximum(1 - np.abs(now[:, None] * (1 - share) - stages), 0)

    offered = {
        "run": (0.0, set_back(0), sensors),
        "inspect": (upkeep.inspect, set_back(0), inspection),
        "repair": (upkeep.repair, set_back(upkeep.repair_effect), sensors),
        "replace": (upkeep.replace, set_back(1), sensors),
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

    _, actions, rewards = pomdp.simulate(choose, 400, steps, seed)
    # A machine that starts new costs nothing at first, which would flatter the policy.
    actions, rewards = actions[steps // 3 :], rewards[steps // 3 :]
    return -rewards.mean(axis=0), np.bincount(
        actions.ravel(), minlength=len(pomdp.actions)
    ) / actions.size


def fixed_interval_cost_rates(
    model: WearModel, upkeep: MaintenanceCosts
) -> tuple[np.ndarray, float]:
    """The cost per step of replacing after 1, 2, ... steps, and of running to failure."""
    count = len(model.moves)
    running = _running_costs(model, upkeep)
    alive = [np.eye(count)[0]]
    for _ in range(int(min(4 * model.remaining[0], 20_000)) + 1):
        alive.append(alive[-1] @ model.moves)
    shares = np.array(alive)
    costs = (shares[:-1] @ running).cumsum() + upkeep.replace * shares[1:].sum(axis=1)
    to_failure = np.linalg.solve(np.eye(count) - model.moves, running)[0] / model.remaining[0]
    return costs / shares[:-1].sum(axis=1).cumsum(), float(to_failure)
