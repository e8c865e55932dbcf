"""What the chosen settings gain over today's, judged on rows that did not choose them.

Each fold's model chooses settings and predicts their gain. That prediction is too high, because
the search favours the model's errors. The fold's held-out errors near those settings show by how
much, and are added: this is the cross-fitted, debiased estimate of Chernozhukov, Newey and Singh
(Econometrica 90, 2022).
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from runout.data.examples import sample_rows
from runout.doe import indicators
from runout.questions.optimize._choice import meets_all
from runout.questions.optimize._data import ProcessData
from runout.questions.optimize._process import ProcessModel
from runout.questions.optimize._validation import design_effect, held_out_forecast
from runout.validation.cross_validation import OutOfFold
from runout.validation.resampling import Estimate

_MOST_ROWS = 1000
_RIDGE = 0.1


def estimate_changes(
    data: ProcessData,
    held_out: OutOfFold,
    chosen: Sequence[np.ndarray],
    best: np.ndarray,
    clusters: Sequence[np.ndarray],
) -> list[list[Estimate]]:
    """The change of the outcome, of its worth, and of the share that meets all specifications.

    Each has a 90% interval per goal, from that goal's errors. ``chosen`` has each fold's settings,
    and ``best`` those of all rows.
    """
    final, splitter = held_out.saved.process, held_out.splitter
    rows, today = splitter.test_rows, data.x[sample_rows(data.today, _MOST_ROWS)]
    context = today[:, len(best) :]
    moved = [np.hstack([np.tile(own, (len(today), 1)), context]) for own in (*chosen, best)]

    def figures(process: ProcessModel, x: np.ndarray) -> np.ndarray:
        distinct, places = np.unique(x, axis=0, return_inverse=True)
        found = process.predict(distinct, doubts=False)
        return _stacked(found.mean, process.worth(found), process.miss(found))[:, places.ravel()]

    processes = [fit.process for fit in held_out.models]
    changes = np.array(
        [figures(own, x) - figures(own, today) for own, x in zip(processes, moved, strict=True)]
    )  # models x (outcome, worth, share) x rows of today x goals
    # The settings of all rows may differ from those of the folds, by as much as its model says.
    at_best = figures(final, moved[-1][::10])
    leads = np.mean(
        [(at_best - figures(final, x[::10])).mean(axis=1) for x in moved[:-1]],
        axis=0,
    )
    found = held_out_forecast(held_out)
    found = replace(found, doubt=0 * found.doubt)
    worth = np.column_stack([g.worth(y) for g, y in zip(data.goals, data.y[rows].T, strict=True)])
    missed = 1 - meets_all(data, rows) - final.miss(found)
    errors = _stacked(data.y[rows] - found.mean, worth - final.worth(found), missed)
    fold_of = np.repeat(np.arange(len(chosen)), [len(fold.test) for fold in splitter.folds])

    estimates: list[list[Estimate]] = [[], [], []]
    for k, own in enumerate(clusters):
        weights = _error_weights(final, k, data.x[rows], moved, today)
        _, cluster = np.unique(own, return_inverse=True)
        reach = stdtrit(max(cluster.max(), 2), 0.95)
        for kind, (error, change) in enumerate(
            zip(errors[..., k], changes[..., k].swapaxes(0, 1), strict=True)
        ):
            value = change[:-1].mean() + weights[np.arange(len(rows)), fold_of] @ error
            lead = leads[kind, k]
            if kind == 0 and data.goals[k].kind in ("range", "value"):  # no search drove it up
                value, lead = value + lead, 0
            sums = np.bincount(cluster, weights[:, -1] * error)
            # Few rows may lie near the settings, and by luck have small errors.
            scatter = np.mean(error**2)
            if kind == 2 or (kind == 1 and data.goals[k].is_specification):
                # Parts far from the limits miss them surely, so their errors say nothing.
                chance = np.abs(at_best[kind, :, k])
                scatter = max(scatter, np.mean(chance * (1 - chance)))
            usual = (weights[:, -1] ** 2).sum() * scatter * design_effect(error, own)
            variance = max(sums @ sums, usual)
            if not data.is_design:  # today's settings are a sample too
                variance += change[-1].var() / len(today)
            margin = reach * np.sqrt(variance)
            low, high = (
                value - margin + min(lead, 0),
                value + margin + max(lead, 0),
            )
            if len(clusters) > 1 and not data.goals[k].is_specification:
                value += lead  # the folds may have traded this goal for another
            estimates[kind].append(Estimate(float(value), float(low), float(high)))
    return estimates


def _stacked(outcome: np.ndarray, worth: np.ndarray, miss: np.ndarray) -> np.ndarray:
    return np.array(np.broadcast_arrays(outcome, worth, -miss[:, None]))


def _error_weights(
    process: ProcessModel, goal: int, x: np.ndarray, moved: Sequence[np.ndarray], today: np.ndarray
) -> np.ndarray:
    """Rows of ``x`` x ``moved``: weights that turn errors there into the error of each gain.

    They are those of the Gaussian process, corrected to be exact for any response surface.
    """
    design, gaussian = process.design, process.outcomes[goal].process
    near = sample_rows(np.arange(len(x)), _MOST_ROWS)
    local = replace(gaussian, centres=gaussian.stretched(indicators(design.factors, x[near])))

    def means(own: np.ndarray) -> np.ndarray:
        own, counts = np.unique(own, axis=0, return_counts=True)
        covariance = local.covariance(local.stretched(indicators(design.factors, own)))
        return counts @ np.hstack([covariance, design.matrix(own)]) / counts.sum()

    wanted = np.column_stack([*map(means, moved)]) - means(today)[:, None]
    weights, terms = np.zeros((len(x), len(moved))), design.matrix(x)
    weights[near] = local.whitener.T @ (local.whitener @ wanted[: len(near)])
    gram = terms.T @ terms + _RIDGE * np.eye(terms.shape[1])
    return weights + terms @ np.linalg.solve(gram, wanted[len(near) :] - terms.T @ weights)
