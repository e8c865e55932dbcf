"""A partially observable Markov decision process, and policies for it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from runout.bayes._network import sample_categorical
from runout.data.tags import saved

Chooser = Callable[[np.ndarray], np.ndarray]  # from rows of beliefs to an action for each
_MOST_STEPS, _WORK = 3000, 1.5e9  # of the simulation, and its multiplications
_NEGLIGIBLE = 1e-3


@dataclass(frozen=True)
class Pomdp:
    """An action earns its reward and moves the state; the new state is then observed, noisily."""

    states: tuple[str, ...]
    actions: tuple[str, ...]
    observations: tuple[str, ...]
    transitions: np.ndarray  # actions x states x next states
    emissions: np.ndarray  # actions x next states x observations
    rewards: np.ndarray  # actions x states; a cost is a negative reward
    discount: float
    start: np.ndarray
    in_costs: bool = False  # whether its author thinks in costs

    def step(
        self, states: np.ndarray, beliefs: np.ndarray, actions: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Move many runs on by one step: their true states, and what each then believes."""
        states = sample_categorical(self.transitions[actions, states], rng)
        seen = sample_categorical(self.emissions[actions, states], rng)
        moved = np.empty(beliefs.shape)
        for action in set(actions.tolist()):
            moved[actions == action] = beliefs[actions == action] @ self.transitions[action]
        moved = moved * self.emissions[actions, :, seen]
        return states, moved / moved.sum(axis=1, keepdims=True)

    def begin(self, runs: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        beliefs = np.tile(self.start, (runs, 1))
        return sample_categorical(beliefs, rng), beliefs

    def simulate(
        self, choose: Chooser, runs: int, steps: int, seed: int = 0
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Step by step, the state, the belief and the action of each simulated run."""
        rng = np.random.default_rng(seed)
        states, beliefs = self.begin(runs, rng)
        for _ in range(steps):
            actions = choose(beliefs)
            yield states, beliefs, actions
            states, beliefs = self.step(states, beliefs, actions, rng)

    def simulate_values(self, policy: "PomdpPolicy", seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The discounted reward of each of many runs, and the share of steps with each action.

        Runs go on until the discount leaves little; the policy's own value stands for that rest.
        """
        steps = int(min(np.log(_NEGLIGIBLE) / np.log(max(self.discount, 0.01)) + 1, _MOST_STEPS))
        per_run = steps * len(self.states) * (len(self.states) + len(policy.actions) + 200)
        runs = int(np.clip(_WORK / per_run, 40, 4000))
        rewards, counts = np.empty((steps, runs)), np.zeros(len(self.actions))
        walk = self.simulate(policy.action, runs, steps, seed)
        for step, (states, beliefs, actions) in enumerate(walk):
            is_last = step == steps - 1
            rewards[step] = policy.value(beliefs) if is_last else self.rewards[actions, states]
            counts += np.bincount(actions, minlength=len(counts))
        return self.discount ** np.arange(steps) @ rewards, counts / counts.sum()

    def values_of(self, actions: np.ndarray) -> np.ndarray:
        """The value of each state, where the action taken depends on the true state alone."""
        states = np.arange(len(self.states))
        system = np.eye(len(states)) - self.discount * self.transitions[actions, states]
        return np.linalg.solve(system, self.rewards[actions, states])

    def blind_values(self) -> np.ndarray:
        """Actions x states: the value of repeating one action for ever."""
        count = len(self.states)
        return np.array([self.values_of(np.full(count, a)) for a in range(len(self.actions))])

    def sighted_values(self) -> np.ndarray:
        """Actions x states: the value if the state were observed (QMDP), an upper bound."""
        values = self.blind_values().max(axis=0)
        for _ in range(1000):
            worth = self.rewards + self.discount * self.transitions @ values
            values, before = self.values_of(worth.argmax(axis=0)), values
            if np.allclose(values, before, rtol=1e-10):
                break
        return worth


@saved("bayes.pomdp_policy")
@dataclass(frozen=True)
class PomdpPolicy:
    """Each vector is the value, state by state, of a plan that begins with its action."""

    vectors: np.ndarray
    actions: np.ndarray

    def value(self, beliefs: np.ndarray) -> np.ndarray:
        """A lower bound on the best value at each belief."""
        return (beliefs @ self.vectors.T).max(axis=-1)

    def action(self, beliefs: np.ndarray) -> np.ndarray:
        return self.actions[(beliefs @ self.vectors.T).argmax(axis=-1)]
