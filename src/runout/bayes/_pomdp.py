"""A partially observable Markov decision process, and policies for it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from runout.bayes._network import sample_categorical
from runout.data.tags import saved

Chooser = Callable[[np.ndarray], np.ndarray]  # from rows of beliefs to an action for each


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
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The state, the action and the reward of each step of each run, as steps x runs."""
        rng = np.random.default_rng(seed)
        states, beliefs = self.begin(runs, rng)
        visited, taken = np.empty((2, steps, runs), np.int64)
        for step in range(steps):
            visited[step], taken[step] = states, choose(beliefs)
            states, beliefs = self.step(states, beliefs, taken[step], rng)
        return visited, taken, self.rewards[taken, visited]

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
