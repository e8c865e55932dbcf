"""The lasso's path of solutions, for squared or logistic loss.

Each penalty is solved by Newton steps on a working set. A step's quadratic model is minimised by
coordinate descent on the set's Gram matrix, so a sweep costs nothing per row.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from runout.data.kernels import kernel

_MOST_NEWTON_STEPS = 60
_SLOW_PROGRESS = 0.7
_MOST_SWEEPS = 2000
_LEAST_CURVATURE = 1e-5


@dataclass(frozen=True)
class LassoStep:
    """The minimum of mean loss + penalty x sum of |coefficients|."""

    penalty: float
    intercept: float
    terms: np.ndarray  # which coefficients are not zero
    coefficients: np.ndarray
    fitted: np.ndarray  # the linear predictor of each row


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    """Log-odds to probability, without overflow."""
    return 1 / (1 + np.exp(-np.maximum(log_odds, -700)))


@dataclass(frozen=True)
class LassoLoss:
    """The weighted mean of the log loss, or of half the squared error."""

    y: np.ndarray
    logistic: bool
    shares: np.ndarray | float = 1.0  # with a mean of one

    def at(self, fitted: np.ndarray) -> float:
        if self.logistic:
            each = np.maximum(fitted, 0) + np.log1p(np.exp(-np.abs(fitted))) - self.y * fitted
        else:
            each = (self.y - fitted) ** 2 / 2
        return float(np.mean(self.shares * each))

    def slopes(self, fitted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Per row, the loss's negative gradient and its curvature, divided by the row count."""
        share = self.shares / len(self.y)
        if not self.logistic:
            return share * (self.y - fitted), share * np.ones(len(self.y))
        probability = sigmoid(fitted)
        curvature = np.maximum(probability * (1 - probability), _LEAST_CURVATURE)
        return share * (self.y - probability), share * curvature

    @property
    def level(self) -> float:
        """The best constant fit."""
        mean = float(np.mean(self.shares * self.y))
        edge = 0.25 / len(self.y)
        rate = mean if 0 < mean < 1 - 1e-12 else edge if mean <= 0 else 1 - edge
        return float(np.log(rate / (1 - rate))) if self.logistic else mean

    def largest_penalty(self, terms: np.ndarray) -> float:
        """The penalty at which the first term enters."""
        residual = self.shares * (self.y - np.mean(self.shares * self.y)) / len(self.y)
        return float(np.abs(terms @ residual.astype(terms.dtype)).max(initial=0))


def lasso_path(
    terms: np.ndarray,
    loss: LassoLoss,
    penalties: Sequence[float] | np.ndarray,
    *,
    tolerance: float = 1e-2,
) -> Iterator[LassoStep]:
    """Solve falling penalties in turn. ``terms`` has a row per term, best centred and scaled.

    No slope of a solution is further than ``tolerance`` x penalty from optimal.
    """
    solver = _WorkingSet(terms, loss)
    pull = terms @ loss.slopes(solver.fitted)[0].astype(terms.dtype)
    for penalty in penalties:
        solver.drop_unused()
        entry = 0.95 * penalty  # terms this close are likely to enter, so they join at once
        while True:
            outside = np.abs(pull)
            outside[solver.chosen] = 0
            joining = np.flatnonzero(outside > entry)
            if entry > penalty and not len(joining):
                break
            solver.add(joining[np.argsort(-outside[joining])[: max(30, len(solver.chosen) // 2)]])
            solver.solve(penalty, tolerance * penalty)
            pull = terms @ loss.slopes(solver.fitted)[0].astype(terms.dtype)
            entry = penalty * (1 + tolerance)
        beta, used = solver.beta, solver.beta[1:] != 0
        yield LassoStep(
            float(penalty), float(beta[0]), solver.chosen[used], beta[1:][used], solver.fitted
        )


def _with_intercept(terms: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    design = np.empty((len(chosen) + 1, terms.shape[1]), terms.dtype)
    design[0] = 1
    terms.take(chosen, axis=0, out=design[1:], mode="clip")
    return design


class _WorkingSet:
    """The active terms, after an unpenalised intercept.

    Their Gram matrix is the costly part. Gradients are exact whatever curvature it was made with,
    so it is carried from penalty to penalty for as long as steps make good progress.
    """

    def __init__(self, terms: np.ndarray, loss: LassoLoss) -> None:
        self.terms, self.loss = terms, loss
        self.chosen, self.beta = np.zeros(0, dtype=np.int64), np.array([loss.level])
        self.fitted = np.full(len(loss.y), loss.level)
        self.design = _with_intercept(terms, self.chosen)
        self._refresh(loss.slopes(self.fitted)[1])

    def _refresh(self, curvature: np.ndarray) -> None:
        self.curvature = curvature.astype(self.terms.dtype)
        weighted = self.design * np.sqrt(self.curvature)
        self.gram = weighted @ weighted.T

    def drop_unused(self) -> None:
        kept = np.r_[True, self.beta[1:] != 0]
        self.chosen, self.beta = self.chosen[kept[1:]], self.beta[kept]
        self.gram = self.gram[kept].compress(kept, axis=1)

    def add(self, joining: np.ndarray) -> None:
        old = len(self.beta)
        self.chosen, self.beta = (
            np.r_[self.chosen, joining],
            np.r_[self.beta, np.zeros(len(joining))],
        )
        self.design = _with_intercept(self.terms, self.chosen)
        new = (self.design[old:] * self.curvature) @ self.design.T
        self.gram = np.vstack([np.hstack([self.gram, new[:, :old].T]), new])

    def solve(self, penalty: float, slack: float) -> None:
        loss, dtype = self.loss, self.terms.dtype
        penalties = np.r_[0.0, np.full(len(self.chosen), penalty)]
        objective, earlier_excess = loss.at(self.fitted) + penalties @ np.abs(self.beta), np.inf
        for _ in range(_MOST_NEWTON_STEPS):
            beta, (residual, curvature) = self.beta, loss.slopes(self.fitted)
            pull = (self.design @ residual.astype(dtype)).astype(np.float64)
            excess = (np.abs(pull - penalties * np.sign(beta)) - penalties * (beta == 0)).max()
            if excess <= slack:
                return
            if loss.logistic and excess > _SLOW_PROGRESS * earlier_excess:
                self._refresh(curvature)
            earlier_excess, target = excess, beta.copy()
            _descend(self.gram, pull, target, penalties, max(slack / 4, excess / 50))
            change = (target - beta).astype(dtype) @ self.design
            for share in 0.5 ** np.arange(12):
                trial, fitted = beta + share * (target - beta), self.fitted + share * change
                if (reached := loss.at(fitted) + penalties @ np.abs(trial)) <= objective:
                    break
            else:
                return  # rounding leaves nothing to gain
            self.beta, self.fitted, objective = trial, fitted, reached


@kernel
def _descend(
    gram: np.ndarray, pull: np.ndarray, beta: np.ndarray, penalties: np.ndarray, slack: float
) -> None:
    for _ in range(_MOST_SWEEPS):
        largest = 0.0
        for j in range(len(beta)):
            if gram[j, j] <= 0:
                continue
            free = pull[j] + gram[j, j] * beta[j]
            new = np.sign(free) * max(abs(free) - penalties[j], 0.0) / gram[j, j]
            change = new - beta[j]
            if change != 0:
                beta[j] = new
                largest = max(largest, abs(change) * gram[j, j])
                for k in range(len(beta)):
                    pull[k] -= change * gram[j, k]
        if largest < slack / 2:
            return


def leave_one_out_loss(terms: np.ndarray, loss: LassoLoss, step: LassoStep) -> float:
    """The loss on rows left out one at a time, approximated by a Newton step from the fit."""
    residual, curvature = loss.slopes(step.fitted)
    weighted = _with_intercept(terms, step.terms) * np.sqrt(curvature).astype(terms.dtype)
    gram = (weighted @ weighted.T).astype(np.float64)
    gram[np.diag_indices_from(gram)] *= 1 + 1e-4
    whitened = np.linalg.inv(np.linalg.cholesky(gram)).astype(terms.dtype) @ weighted
    leverage = np.minimum(np.einsum("ij,ij->j", whitened, whitened), 0.9)
    return loss.at(step.fitted - residual / curvature * leverage / (1 - leverage))
