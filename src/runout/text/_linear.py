"""A linear model of an outcome on the terms of a text: a support vector machine, or ridge.

Both are solved in the dual, a row at a time (Hsieh and others, 2008), for all outputs at once.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from runout.data.examples import sample_rows
from runout.data.kernels import copy_into, kernel
from runout.data.tags import saved
from runout.text._terms import TextTerms

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MOST_ROWS = 30_000
_MOST_TERMS = 30_000
_FOLDS = 5
_PENALTIES = (40.0, 8.0, 1.5, 0.3)
_SWEEPS = 8
_EVEN_SHARE = 0.1  # of the prior variance, in the second pass
_CLEAR = 3.5  # standard errors


@saved("text.linear_model")
@dataclass(frozen=True)
class TextModel:
    """A text's score is ``base`` plus the sum of its phrases' effects."""

    terms: tuple[str, ...]
    weights: NDArray[np.float32]  # terms x outputs; all zero if the texts foretold nothing
    base: NDArray[np.float32]

    @cached_property
    def places(self) -> dict[str, int]:
        return {term: place for place, term in enumerate(self.terms)}

    def effects(self, texts: TextTerms, phrases: np.ndarray) -> np.ndarray:
        """Phrases x outputs. Terms that training never had count for nothing."""
        shares = texts.phrase_terms[phrases]
        used = np.unique(shares.indices)
        place = np.array([self.places.get(term, -1) for term in texts.terms.gather(used)], int)
        weights = self.weights[place[place >= 0]].astype(np.float64)
        return np.asarray(shares[:, used[place >= 0]] @ weights)


def fit_text_model(
    texts: TextTerms,
    rows: np.ndarray,
    targets: np.ndarray,
    unexplained: np.ndarray,
    copies: np.ndarray,
    *,
    is_class: bool,
) -> tuple[TextModel, np.ndarray]:
    """The model, and each row's score by one that saw neither it nor its ``copies``.

    ``unexplained`` is what other inputs leave of the ``targets`` (rows x outputs). If the held-out
    scores do not clearly foretell it, all scores are zero.
    """
    some = sample_rows(np.arange(len(rows)), _MOST_ROWS)
    counts = texts.text_phrases[rows[some]] @ texts.phrase_terms
    uses = np.bincount(counts.indices, minlength=len(texts.terms))
    kept = np.sort(np.argsort(-uses, kind="stable")[: min(_MOST_TERMS, np.sum(uses > 0))])
    x, phrase_terms = counts[:, kept], texts.phrase_terms[:, kept]
    x.sort_indices()
    left, copies = unexplained[some], np.unique(copies, return_inverse=True)[1]
    wanted = (2 * targets[some] - 1 if is_class else left / (left.std() or 1)).astype(np.float32)
    folds = np.random.default_rng(0).permutation(copies.max() + 1)[copies] % _FOLDS

    def held_out(penalty: float) -> tuple[list[tuple[np.ndarray, np.ndarray]], np.ndarray]:
        fits, scores = [], np.zeros_like(wanted)
        for fold in range(_FOLDS):
            own = folds[some] == fold
            fits.append(_fit(x, wanted, np.flatnonzero(~own), penalty, is_class))
            scores[own] = x[own] @ fits[-1][0] + fits[-1][1]
        return fits, scores

    least, best = np.inf, None
    for penalty in _PENALTIES:
        fits, scores = held_out(penalty)
        misses = np.maximum(1 - wanted * scores, 0) if is_class else wanted - scores
        if (loss := np.mean(misses**2)) >= least:
            break
        least, best = loss, (penalty, fits, scores)
    assert best is not None
    penalty, fits, scores = best
    terms, every = tuple(texts.terms.gather(kept)), np.zeros_like(targets, np.float32)
    agreement = np.bincount(copies[some], ((scores - scores.mean(axis=0)) * left).sum(axis=1))
    if agreement.sum() <= _CLEAR * np.linalg.norm(agreement - agreement.mean()):
        return TextModel(terms, 0 * fits[0][0], 0 * fits[0][1]), every
    for fold, (weights, base) in enumerate(fits):
        own = folds == fold
        every[own] = texts.text_phrases[rows[own]] @ (phrase_terms @ weights) + base
    return TextModel(terms, *_fit(x, wanted, np.arange(len(some)), penalty, is_class)), every


def _fit(
    x: "csr_array", wanted: np.ndarray, rows: np.ndarray, penalty: float, is_class: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Weights and base. A second pass favours the terms that mattered, since few words do."""
    orders = np.random.default_rng(0).permuted(np.tile(rows, (_SWEEPS, 1)), axis=1)
    mass = np.bincount((own := x[rows]).indices, own.data**2, x.shape[1]) / max(len(rows), 1)
    variances = np.ones((x.shape[1], wanted.shape[1]), np.float32)
    for _ in range(2):
        variances /= (mass @ variances + 1e-9).astype(np.float32)  # rows have a mean length of one
        weights, base = _solve(
            x.indptr, x.indices, x.data, orders, wanted, variances, penalty, is_class
        )
        variances = np.abs(weights) + _EVEN_SHARE * (mass @ np.abs(weights) / (mass.sum() or 1))
        variances = variances.astype(np.float32)
    return weights, base


@kernel
def _solve(
    starts: np.ndarray,
    terms: np.ndarray,
    values: np.ndarray,
    orders: np.ndarray,
    wanted: np.ndarray,
    variances: np.ndarray,
    penalty: float,
    is_hinge: bool,
) -> tuple[np.ndarray, np.ndarray]:
    outputs = wanted.shape[1]
    weights, duals = np.zeros_like(variances), np.zeros_like(wanted)
    base, step = np.zeros(outputs, np.float32), np.zeros(outputs, np.float32)
    lengths = np.ones_like(wanted)
    for row in orders[0]:
        for at in range(starts[row], starts[row + 1]):
            for k in range(outputs):
                lengths[row, k] += values[at] ** 2 * variances[terms[at], k]
    for order in orders:
        for row in order:
            copy_into(step, base)
            for at in range(starts[row], starts[row + 1]):
                value, own = values[at], weights[terms[at]]
                for k in range(outputs):
                    step[k] += value * own[k]
            for k in range(outputs):
                miss = wanted[row, k] - step[k] - penalty * duals[row, k]
                step[k] = miss / (lengths[row, k] + penalty)
                if is_hinge and (duals[row, k] + step[k]) * wanted[row, k] < 0:
                    step[k] = -duals[row, k]
                duals[row, k] += step[k]
                base[k] += step[k]
            for at in range(starts[row], starts[row + 1]):
                value, own, variance = values[at], weights[terms[at]], variances[terms[at]]
                for k in range(outputs):
                    own[k] += step[k] * value * variance[k]
    return weights, base
