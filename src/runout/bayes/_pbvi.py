"""Point-based value iteration (Pineau, Gordon and Thrun 2003).

Near a discount of 1, plain backups need many thousands of rounds. So after each, the plans that
it chose are linked into a finite controller, whose value is one linear system.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, bicgstab

from runout.bayes._pomdp import Pomdp, PomdpPolicy
from runout.data.errors import InputError
from runout.data.parallel import report_progress

_EXPANSIONS, _BACKUPS = 8, 12
_RUNS, _EXPLORE = 16, 0.1
_ALIKE = 1e-3  # beliefs nearer than this are one point
_SETTLED = 1e-7  # as a share of the range of values
_MOST_CELLS = 30_000_000  # of the successors of all points
_Linear = Callable[[np.ndarray], np.ndarray]


def solve_pomdp(model: Pomdp, *, points: int = 400, steps: int = 150, seed: int = 0) -> PomdpPolicy:
    """A policy from at most ``points`` beliefs, met in simulated runs of ``steps`` steps."""
    if not 0 <= model.discount < 1:
        raise InputError(
            f"The discount is {model.discount:g}, so the total over an endless future has no "
            "finite value to compare policies by. Give a --discount below 1, such as 0.95."
        )
    rng, count = np.random.default_rng(seed), len(model.states)
    points = min(points, max(_MOST_CELLS // model.emissions.size, 2 * _EXPANSIONS))
    policy = PomdpPolicy(model.blind_values(), np.arange(len(model.actions)))
    sighted = PomdpPolicy(model.sighted_values(), policy.actions)
    tolerance = _SETTLED * (sighted.vectors.max() - policy.vectors.min())
    beliefs = np.vstack([model.start, np.eye(count)[: count if count <= points // 4 else 0]])
    for expansion in range(_EXPANSIONS):
        report_progress("Solving", expansion, _EXPANSIONS)
        # The first runs act as if the state would soon be seen, which finds the rewards.
        met = _simulated_beliefs(model, policy if expansion else sighted, steps, rng)
        beliefs = _with_farthest(beliefs, met, points * (expansion + 1) // _EXPANSIONS)
        points_now = _BeliefPoints(model, beliefs)
        for _ in range(_BACKUPS):
            before = policy.value(beliefs)
            policy = points_now.improved(policy)
            if (policy.value(beliefs) - before).max() <= tolerance:
                break
    return policy


def _simulated_beliefs(
    model: Pomdp, policy: PomdpPolicy, steps: int, rng: np.random.Generator
) -> np.ndarray:
    states, beliefs = model.begin(_RUNS, rng)
    met, chance = [], np.linspace(0, 2 * _EXPLORE, _RUNS) * min(150 / steps, 1)
    for _ in range(steps):
        at_random = rng.integers(0, len(model.actions), _RUNS)
        actions = np.where(rng.random(_RUNS) < chance, at_random, policy.action(beliefs))
        states, beliefs = model.step(states, beliefs, actions, rng)
        met.append(beliefs)
    return np.vstack(met)


def _with_farthest(beliefs: np.ndarray, met: np.ndarray, count: int) -> np.ndarray:
    """Add, one at a time, the belief that is farthest from all that are held."""
    # Square roots give the Hellinger distance, which sets small risks apart from none.
    roots = np.sqrt(met)
    added: list[int] = []
    nearness = (roots @ np.sqrt(beliefs).T).max(axis=1)
    while len(beliefs) + len(added) < count and nearness.min() < 1 - _ALIKE**2:
        added.append(farthest := int(nearness.argmin()))
        nearness = np.maximum(nearness, roots @ roots[farthest])
    return np.vstack([beliefs, met[added]])


class _BeliefPoints:
    def __init__(self, model: Pomdp, beliefs: np.ndarray) -> None:
        self.model, self.beliefs = model, beliefs
        moved = beliefs @ model.transitions
        # actions x points x observations, and the unscaled belief after each that can occur
        self.possible = moved @ model.emissions > 0
        action, point, seen = np.nonzero(self.possible)
        self.after = moved[action, point] * model.emissions[action, :, seen]
        self.moves = [csr_array(t) if (t > 0).mean() < 0.1 else t for t in model.transitions]

    def improved(self, policy: PomdpPolicy) -> PomdpPolicy:
        """At each point, the best of its old plan, its backup and the controller's plan."""
        actions, links = self._choices(policy.vectors)
        future = self._future(actions, links, len(policy.vectors))
        backed = self.model.rewards[actions] + future(policy.vectors)
        once = self._best(policy, PomdpPolicy(backed, actions))
        return self._best(once, self._controller(actions, backed))

    def _best(self, *policies: PomdpPolicy) -> PomdpPolicy:
        vectors = np.vstack([policy.vectors for policy in policies])
        kept = np.unique((self.beliefs @ vectors.T).argmax(axis=1))
        return PomdpPolicy(vectors[kept], np.concatenate([p.actions for p in policies])[kept])

    def _choices(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's best action, and the vector to follow after each observation."""
        links, worth = self._links(vectors)
        now = self.model.rewards @ self.beliefs.T
        actions = (now + self.model.discount * worth.sum(axis=2)).argmax(axis=0)
        return actions, links[actions, np.arange(len(actions))]

    def _links(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        products = self.after @ vectors.T
        # An observation that cannot occur here may elsewhere: it gets the best plan for itself.
        anywhere = (vectors @ self.model.emissions).argmax(axis=1)
        links = np.repeat(anywhere[:, None], len(self.beliefs), axis=1)
        links[self.possible] = best = products.argmax(axis=1)
        worth = np.zeros(links.shape)
        worth[self.possible] = products[np.arange(len(best)), best]
        return links, worth

    def _future(self, actions: np.ndarray, links: np.ndarray, count: int) -> _Linear:
        """The map from ``count`` vectors to the discounted value of following these links."""
        states, parts = len(self.model.states), []
        for action in set(actions.tolist()):
            plans, emissions = np.flatnonzero(actions == action), self.model.emissions[action]
            state, seen = np.nonzero(emissions)
            rows = state * len(plans) + np.arange(len(plans))[:, None]
            columns = links[plans][:, seen] * states + state
            cells = (np.tile(emissions[state, seen], len(plans)), (rows.ravel(), columns.ravel()))
            parts.append((action, plans, csr_array(cells, (states * len(plans), count * states))))

        def future(vectors: np.ndarray) -> np.ndarray:
            values = np.empty((len(actions), states))
            for action, plans, mixing in parts:
                values[plans] = (
                    self.moves[action] @ (mixing @ vectors.ravel()).reshape(states, -1)
                ).T
            return self.model.discount * values

        return future

    def _controller(self, actions: np.ndarray, backed: np.ndarray) -> PomdpPolicy:
        """Let the backed-up plans follow one another for ever, and value that."""
        nodes = np.unique((self.beliefs @ backed.T).argmax(axis=1))
        actions, guess = actions[nodes], backed[nodes]
        links, rewards = self._links(guess)[0][actions, nodes], self.model.rewards[actions]
        future = self._future(actions, links, len(guess))

        def system(flat: np.ndarray) -> np.ndarray:
            return flat - future(flat).ravel()

        operator = LinearOperator((guess.size, guess.size), system, dtype=float)
        with np.errstate(all="ignore"):
            values, _ = bicgstab(operator, rewards.ravel(), guess.ravel(), rtol=1e-9, maxiter=300)
            # However far the solver got, this shift makes its values ones that are reached.
            values = values + (rewards.ravel() - system(values)).min() / (1 - self.model.discount)
        return PomdpPolicy(
            values.reshape(guess.shape) if np.isfinite(values).all() else guess, actions
        )
