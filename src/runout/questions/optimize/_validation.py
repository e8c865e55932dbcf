"""Whether the factors predict anything that the context does not, and how far to trust that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from runout.decide import Predictions, TargetSpec
from runout.doe import Design, fit_response_surface
from runout.questions.optimize._data import ProcessData
from runout.questions.optimize._process import OutcomeForecast, ProcessModel
from runout.schema.target import Target
from runout.validation.cross_validation import Learner, OutOfFold
from runout.validation.performance import Performance
from runout.validation.plan import plan_validation, strata_of
from runout.validation.splitter import Splitter
from runout.validation.verdict import Judgement

CONTEXT_ALONE = "a model of the context alone"
_LEAVE_ONE_OUT = 24  # runs
_CENTRES, _FEW_CENTRES = 800, 10  # the most rows of a Gaussian process
_CONTEXTS = 6  # of a fold's search
_FEWEST_FOR_SCATTER = 100


@dataclass(frozen=True)
class ProcessFit:
    process: ProcessModel
    baseline: ProcessModel | None  # knows only the context


@dataclass(frozen=True)
class ProcessLearner(Learner[ProcessFit, OutcomeForecast]):
    data: ProcessData

    def fit(self, train: np.ndarray) -> ProcessFit:
        data, own = self.data, len(self.data.factors)
        x, y, baseline = data.x[train], data.y[train], None
        process = ProcessModel.fit(
            Design.of(data.factors, data.context), data.goals, x, y, _CENTRES
        )
        if data.context:
            baseline = _context_model(data, x[:, own:], y)
        return ProcessFit(process.in_contexts(x, own, _CONTEXTS), baseline)

    def predict(self, fitted: ProcessFit, rows: np.ndarray) -> OutcomeForecast:
        return fitted.process.predict(self.data.x[rows])


def _context_model(data: ProcessData, x: np.ndarray, y: np.ndarray) -> ProcessModel:
    design = Design.of(data.context)
    if not all(column.levels for column in data.context):
        return ProcessModel.fit(design, data.goals, x, y, _CENTRES)
    # Of labels alone, the response surface learns all that there is.
    found = ProcessModel.fit(design, data.goals, x, y, _FEW_CENTRES)
    return replace(found, outcomes=tuple(replace(each, weight=0.0) for each in found.outcomes))


def plan_folds(data: ProcessData, seed: int) -> Splitter:
    """Nothing is tuned, so there are no inner splits."""
    count = len(data.y)
    strata, folds = strata_of(data.y[:, 0], 0, count), count if count <= _LEAVE_ONE_OUT else None
    plan = plan_validation(np.arange(count), strata, data.dependence, seed, folds=folds)
    folds_, refits = (
        tuple(replace(f, tuning=()) for f in own) for own in (plan.folds, plan.refits)
    )
    return replace(plan, folds=folds_, refits=refits)


def held_out_forecast(held_out: OutOfFold) -> OutcomeForecast:
    """For the test rows, fold after fold."""
    arrays = ([each.mean, each.doubt, each.noise] for each in held_out.outputs)
    return OutcomeForecast(*np.concatenate([*arrays], axis=1))


def judge_outcomes(
    data: ProcessData, held_out: OutOfFold, seed: int
) -> tuple[list[Performance], list[Judgement]]:
    """Each outcome's held-out figures, and the verdict on what the factors add to the context."""
    splitter, own = held_out.splitter, len(data.factors)
    predicted, explained = held_out_forecast(held_out).mean, np.zeros_like(data.y)
    if data.context:
        explained = held_out.saved.baseline.predict(data.x[:, own:], doubts=False).mean
        for fold, fit, _ in held_out.by_fold:
            explained[fold.test] = fit.baseline.predict(data.x[fold.test, own:], doubts=False).mean

    def performances(less: np.ndarray) -> list[Performance]:
        left = zip(
            data.goals, (data.y - less).T, (predicted - less[splitter.test_rows]).T, strict=True
        )
        return [
            Performance.of_folds(
                TargetSpec(Target(goal.name, "numeric")),
                y,
                splitter,
                Predictions(guess[:, None], guess),
                seed,
            )
            for goal, y, guess in left
        ]

    whole = performances(np.zeros_like(data.y))
    if not data.context:
        return whole, [each.judgement for each in whole]
    # The trivial guesses of the outcome are rivals too, in case the context only adds noise.
    added = []
    for plain, rest, less in zip(whole, performances(explained), explained.T, strict=True):
        guesses = {CONTEXT_ALONE: np.zeros((len(rest.y), 1))} | {
            name: guess - less[splitter.test_rows, None] for name, guess in plain.guesses.items()
        }
        guesses |= {name: each for name, each in rest.guesses.items() if name != "mean"}
        added.append(replace(rest, guesses=guesses).judgement)
    return whole, added


def design_effect(errors: np.ndarray, clusters: np.ndarray) -> float:
    """How many times the variance of a mean grows because the rows of a cluster err together."""
    errors = errors - errors.mean()
    sums = np.bincount(np.unique(clusters, return_inverse=True)[1], errors)
    return max(float(sums @ sums / (errors @ errors + 1e-300)), 1.0)


def calibrated(
    data: ProcessData, held_out: OutOfFold, performances: Sequence[Performance]
) -> ProcessModel:
    """The model of all rows, with at least the noise that held-out rows showed."""
    process, rows = held_out.saved.process, held_out.splitter.test_rows
    found, outcomes = held_out_forecast(held_out), []
    for k, (outcome, performance) in enumerate(zip(process.outcomes, performances, strict=True)):
        errors, clusters = data.y[rows, k] - found.mean[:, k], performance.clusters
        count = len(np.unique(clusters))
        # Where rows err together, the model's doubt includes what the next lot will bring anew.
        known = found.doubt[:, k].mean() if count == len(rows) else 0
        noise = max(outcome.noise, np.mean(errors**2) - known)
        noise *= (stdtrit(max(count - 1, 2), 0.975) / 1.96) ** 2
        # Length scales and penalties were estimated too, which matters with few rows.
        widening = design_effect(errors, clusters) * (1 + 10 / count)
        scatter = None
        if len(rows) >= _FEWEST_FOR_SCATTER and not data.goals[k].labels:
            sizes = np.abs(errors)[:, None] * np.sqrt(np.pi / 2 / noise)
            surface = fit_response_surface(process.design.matrix(data.x[rows]), sizes)
            scatter = surface.coefficients[:, 0]
        outcomes.append(replace(outcome, noise=float(noise), widening=widening, scatter=scatter))
    return replace(process, outcomes=tuple(outcomes))
