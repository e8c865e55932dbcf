"""The lasso with degree-2 terms; logistic, one class against the rest, for classes."""

import numpy as np

from runout.data.examples import NUMBERS, Examples
from runout.models._fit_options import FitOptions, subsample
from runout.models._lasso_path import LassoLoss, LassoStep, lasso_path, leave_one_out_loss
from runout.models._members import LinearMember, Scaler
from runout.validation.resemblance import without_drift

_MOST_ROWS = 12_000
_MOST_TERMS = 150
_ALL_PAIRS_UP_TO = 30
_PAIRED_OF_MANY = 20
_PENALTIES = 0.75 ** np.arange(30)
_PATIENCE = 3


def fit_lasso(
    examples: Examples, options: FitOptions, *, degree: int = 2, penalty: float | None = None
) -> LinearMember:
    """Fit main effects, then add squares and products of the features that mattered."""
    columns = examples.columns(*NUMBERS)
    sample = subsample(
        examples, columns, options.rows(_MOST_ROWS // (3 if options.light else 1)), options.seed
    )
    scaler = Scaler.learn(sample.x)
    mains = np.ascontiguousarray(scaler.apply(sample.x).T)
    logistic = examples.classes > 0
    centre, scale = (0.0, 1.0) if logistic else (sample.y.mean(), sample.y.std() or 1.0)
    losses = [LassoLoss((y - centre) / scale, logistic, sample.shares) for y in sample.targets.T]

    paired = _interaction_candidates(mains, losses) if degree == 2 else np.zeros(0, np.int64)
    pairs = paired[np.array(np.triu_indices(len(paired))).T]
    products = mains[pairs[:, 0]] * mains[pairs[:, 1]]
    pair_means = products.mean(axis=1, dtype=np.float64)
    # Narrow products are not scaled up: a rare coincidence should not look like a strong term.
    pair_scales = np.maximum(products.std(axis=1, dtype=np.float64), 1.0)
    products = ((products - pair_means[:, None]) / pair_scales[:, None]).astype(mains.dtype)
    terms = np.vstack([mains, products])

    base, weights = np.zeros(examples.outputs), np.zeros((len(terms), examples.outputs))
    for output, loss in enumerate(losses):
        step = (
            _best_step(terms, loss) if penalty is None else _step_at(terms, loss, penalty / scale)
        )
        base[output], weights[step.terms, output] = step.intercept, step.coefficients
    if sample.places is not None and not logistic:
        y = (sample.y - centre) / scale
        if transform := without_drift(y - weights[:, 0] @ terms, sample.places):
            base[0], weights[:, 0] = 0, _slopes(transform(terms.T), transform(y))
    main_weights, pair_weights = scale * weights[: len(mains)], scale * weights[len(mains) :]
    live = pair_weights.any(axis=1)
    used = np.union1d(np.flatnonzero(main_weights.any(axis=1)), pairs[live])
    return LinearMember(
        columns[used],
        scaler.only(used),
        centre + scale * base,
        main_weights[used],
        np.searchsorted(used, pairs[live]),
        pair_means[live],
        (pair_weights / pair_scales[:, None])[live],
    )


def _slopes(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The lasso's slope for each column, in the columns' own scale."""
    scales, scale = np.where(x.std(axis=0) > 0, x.std(axis=0), np.inf), y.std() or 1.0
    terms = np.ascontiguousarray(((x - x.mean(axis=0)) / scales).T, np.float32)
    step = _best_step(terms, LassoLoss((y - y.mean()) / scale, False, np.ones(len(y))))
    slopes = np.zeros(len(terms))
    slopes[step.terms] = step.coefficients
    return slopes * scale / scales


def _interaction_candidates(mains: np.ndarray, losses: list[LassoLoss]) -> np.ndarray:
    """The strongest main effects, then features whose magnitude correlates with the residuals."""
    if len(mains) <= _ALL_PAIRS_UP_TO:
        return np.arange(len(mains))
    strength, curved = np.zeros((2, len(mains)))
    sizes = np.abs(mains)
    for loss in losses:
        step = _best_step(mains, loss)
        strength[step.terms] += np.abs(step.coefficients)
        residual = loss.slopes(step.fitted)[0]
        for signal in (residual, np.abs(residual)):
            curved += np.abs(sizes @ (signal - signal.mean()).astype(mains.dtype))
    strong = np.argsort(-strength)[: min(np.count_nonzero(strength), _PAIRED_OF_MANY - 4)]
    curved[strong] = -1
    return np.sort(np.r_[strong, np.argsort(-curved)[: _PAIRED_OF_MANY - len(strong)]])


def _step_at(terms: np.ndarray, loss: LassoLoss, penalty: float) -> LassoStep:
    approach = loss.largest_penalty(terms) * _PENALTIES
    return list(lasso_path(terms, loss, [*approach[approach > penalty], penalty], tolerance=1e-5))[
        -1
    ]


def _best_step(terms: np.ndarray, loss: LassoLoss) -> LassoStep:
    """The solution along the path with the least approximate leave-one-out loss."""
    rows = len(loss.y)
    best = LassoStep(
        np.inf, loss.level, np.zeros(0, np.int64), np.zeros(0), np.full(rows, loss.level)
    )
    if (largest := loss.largest_penalty(terms)) < 1e-9:
        return best
    least, waited = np.inf, 0
    for step in lasso_path(terms, loss, largest * _PENALTIES, tolerance=0.05):
        error = leave_one_out_loss(terms, loss, step)
        waited = 0 if error < least else waited + 1
        if error < least:
            best, least = step, error
        if waited == _PATIENCE or len(step.terms) > min(_MOST_TERMS, rows / 2):
            break
    return best
