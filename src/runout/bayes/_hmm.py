"""A left-to-right hidden Markov model of wear, observed through noisy sensors."""

from dataclasses import dataclass, replace

import numpy as np

from runout.data.errors import InputError
from runout.data.kernels import kernel
from runout.data.tags import saved
from runout.series.monitoring import forward_fill
from runout.series.regimes import Regimes
from runout.survival import LifeHistories

MOST_STAGES = 8
_ROUNDS, _SETTLED = 40, 3e-4  # of the log-likelihood per step
_RIDGE = 1e-3
_MAIN = 0.35  # of the spread of the stages in their first direction
_FARTHEST = 15.0  # in log-likelihood: limits the effect of one outlier on the stage
_STEPS_PER_LIFE = 400  # at most, in a usual life: readings that come faster are averaged
_LONGEST = 20_000  # steps of one life
_WILDEST = 10  # standard deviations


@dataclass(frozen=True)
class WearHistories:
    """Life ``i`` owns ``readings[offsets[i]:offsets[i + 1]]``, a row per step since it was new."""

    readings: np.ndarray  # steps x sensors; NaN is missing
    offsets: np.ndarray
    failed: np.ndarray  # per life: it failed in its last step

    def only(self, lives: np.ndarray) -> "WearHistories":
        parts = [self.readings[self.offsets[k] : self.offsets[k + 1]] for k in lives]
        return WearHistories(np.vstack(parts), np.cumsum([0, *map(len, parts)]), self.failed[lives])


@saved("bayes.wear_hmm")
@dataclass(frozen=True)
class WearModel:
    """A new machine is in stage 0. Readings are normal, with one covariance for all stages."""

    moves: np.ndarray  # stages x stages, for one step; what a row lacks of 1 is its hazard
    means: np.ndarray  # stages x sensors
    covariance: np.ndarray

    @property
    def names(self) -> tuple[str, ...]:
        count = len(self.moves)
        return ("sound", *(f"worn {k}" if count > 2 else "worn" for k in range(1, count)))

    @property
    def hazards(self) -> np.ndarray:
        return 1 - self.moves.sum(axis=1)

    @property
    def remaining(self) -> np.ndarray:
        """The expected number of steps to failure from each stage."""
        return np.linalg.solve(np.eye(len(self.moves)) - self.moves, np.ones(len(self.moves)))

    def beliefs(self, histories: WearHistories) -> np.ndarray:
        """Steps x stages, each from the readings up to that step."""
        likelihoods, _ = self.likelihoods(histories.readings)
        return _forward(likelihoods, histories.offsets, self.moves)[0]

    def likelihoods(self, readings: np.ndarray) -> tuple[np.ndarray, float]:
        """Steps x stages, scaled to a highest of 1, and the log of all that was scaled away."""
        logs, known = np.zeros((len(readings), len(self.means))), ~np.isnan(readings)
        packed = np.ascontiguousarray(np.packbits(known, axis=1))
        _, pattern = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)
        for rows in np.split(pattern.argsort(kind="stable"), np.bincount(pattern).cumsum()[:-1]):
            seen = known[rows[0]]
            whiten = np.linalg.inv(np.linalg.cholesky(self.covariance[seen][:, seen])).T
            centre = self.means[0, seen]
            z, means = (
                (readings[rows][:, seen] - centre) @ whiten,
                (self.means[:, seen] - centre) @ whiten,
            )
            shared = np.log(whiten.diagonal()).sum() - (z * z).sum(axis=1, keepdims=True) / 2
            logs[rows] = shared + z @ means.T - (means * means).sum(axis=1) / 2
        highest = logs.max(axis=1, keepdims=True)
        return np.exp(np.maximum(logs - highest, -_FARTHEST)), float(highest.sum())

    def smoothed(self, histories: WearHistories) -> tuple[np.ndarray, np.ndarray, float]:
        """Smoothed stage probabilities, expected transition counts and the log-likelihood."""
        likelihoods, log = self.likelihoods(histories.readings)
        last = histories.offsets[1:] - 1
        likelihoods[last[histories.failed]] *= self.hazards
        beliefs, scales = _forward(likelihoods, histories.offsets, self.moves)
        counts = _backward(beliefs, histories.offsets, self.moves)
        return beliefs, counts, log + float(np.log(scales).sum())


def fit_wear_model(histories: WearHistories, stages: int | None = None) -> WearModel:
    """Fit by Baum-Welch. Stages are added for as long as BIC improves, unless they are given."""
    if not histories.failed.any():
        raise InputError("No life ends in failure, so the stages before one cannot be learned.")
    if stages:
        return _baum_welch(histories, stages)[0]
    rows, sensors = histories.readings.shape
    best, score = None, -np.inf
    for count in range(2, MOST_STAGES + 1):
        model, log = _baum_welch(histories, count)
        penalised = log - count * (sensors + (count + 1) / 2) * np.log(rows) / 2
        if best is not None and penalised <= score:
            break
        best, score = model, penalised
    return best or model


def _baum_welch(histories: WearHistories, count: int) -> tuple[WearModel, float]:
    model, before = _initial_model(histories, count), -np.inf
    for _ in range(_ROUNDS):
        beliefs, counts, log = model.smoothed(histories)
        if log - before < _SETTLED * len(beliefs):
            break
        model, before = _maximisation_step(model, histories, beliefs, counts), log
    return model, log


def _initial_model(histories: WearHistories, count: int) -> WearModel:
    """A starting model whose stages get shorter towards the failure."""
    lengths = np.diff(histories.offsets)
    life = np.repeat(np.arange(len(lengths)), lengths)
    whole = np.where(
        histories.failed, lengths, np.maximum(lengths, lengths[histories.failed].max())
    )
    age = (np.arange(len(life)) - histories.offsets[life]) / whole[life]
    beliefs = np.eye(count)[((1 - np.sqrt(1 - age)) * (count + 0.5)).astype(int).clip(0, count - 1)]
    counts = np.triu(beliefs[:-1].T @ (beliefs[1:] * (np.diff(life) == 0)[:, None]) + 0.3)
    known = ~np.isnan(histories.readings)
    means = np.nansum(histories.readings, axis=0) / np.maximum(known.sum(axis=0), 1)
    spreads = np.nansum((histories.readings - means) ** 2, axis=0) / len(known)
    blank = WearModel(counts, np.tile(means, (count, 1)), np.diag(spreads + 1e-12))
    return _maximisation_step(blank, histories, beliefs, counts)


def _maximisation_step(
    model: WearModel, histories: WearHistories, beliefs: np.ndarray, counts: np.ndarray
) -> WearModel:
    count, known = len(counts), ~np.isnan(histories.readings)
    readings = np.where(known, histories.readings, beliefs @ model.means)
    weights = beliefs.sum(axis=0)[:, None] + 1e-6
    means = (beliefs.T @ readings + 1e-6 * model.means) / weights
    means = _project_means(means, weights / weights.sum(), model.covariance)
    apart = (readings - beliefs @ means) * known
    # Uncertainty about the stage adds the spread of the means that a step may have.
    mixed = beliefs[known.any(axis=1)]
    blur = means.T @ (np.diag(mixed.sum(axis=0)) - mixed.T @ mixed) @ means
    seen = np.sqrt(np.maximum(known.sum(axis=0), 1))
    covariance = apart.T @ apart / np.outer(seen, seen) + blur / max(len(mixed), 1)
    covariance += np.diag(_RIDGE * (covariance.diagonal() + means.var(axis=0)) + 1e-12)
    # A little of every move and of failure is always possible.
    counts = counts + 1e-3 * np.triu(np.ones((count, count))) + 0.05 * np.eye(count, k=1)
    failures = beliefs[histories.offsets[1:][histories.failed] - 1].sum(axis=0) + 0.02
    moves = counts / (counts.sum(axis=1) + failures)[:, None]
    return replace(model, moves=moves, means=means, covariance=covariance)


def _project_means(means: np.ndarray, shares: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Project the stage means on their main directions; the rest are machine differences."""
    root, centre = np.linalg.cholesky(covariance), (shares * means).sum(axis=0)
    whitened = np.linalg.solve(root, (means - centre).T).T
    _, spreads, directions = np.linalg.svd(np.sqrt(shares) * whitened, full_matrices=False)
    kept = directions[spreads >= _MAIN * spreads[0]]
    return centre + whitened @ kept.T @ kept @ root.T


@kernel
def _forward(
    likelihoods: np.ndarray, offsets: np.ndarray, moves: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    count = len(moves)
    beliefs, scales = np.zeros(likelihoods.shape), np.empty(len(likelihoods))
    for life in range(len(offsets) - 1):
        for step in range(offsets[life], offsets[life + 1]):
            total = 0.0
            for stage in range(count):
                arriving = 1.0 if step == offsets[life] and stage == 0 else 0.0
                for before in range(stage + 1 if step > offsets[life] else 0):
                    arriving += beliefs[step - 1, before] * moves[before, stage]
                beliefs[step, stage] = arriving * likelihoods[step, stage]
                total += beliefs[step, stage]
            scales[step] = total
            for stage in range(count):
                beliefs[step, stage] /= total
    return beliefs, scales


@kernel
def _backward(beliefs: np.ndarray, offsets: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Turn filtered beliefs into smoothed ones, in place, and count the transitions."""
    count = len(moves)
    counts, hindsight = np.zeros((count, count)), np.zeros(count)
    for life in range(len(offsets) - 1):
        for step in range(offsets[life + 1] - 2, offsets[life] - 1, -1):
            for stage in range(count):
                arriving = 1e-300
                for before in range(stage + 1):
                    arriving += beliefs[step, before] * moves[before, stage]
                for before in range(stage + 1):
                    share = beliefs[step, before] * moves[before, stage] / arriving
                    counts[before, stage] += share * beliefs[step + 1, stage]
                    hindsight[before] += share * beliefs[step + 1, stage]
            for stage in range(count):
                beliefs[step, stage], hindsight[stage] = hindsight[stage], 0.0
    return counts


def step_length(lives: LifeHistories) -> float:
    """A whole number of the usual gaps between readings."""
    shortest = max(np.median(lives.end[lives.failed]) / _STEPS_PER_LIFE, lives.end.max() / _LONGEST)
    return lives.gap * float(np.ceil(shortest / lives.gap))


def step_counts(lives: LifeHistories, step: float) -> np.ndarray:
    """The steps of each life. A reading in the step of a failure is too late to act on."""
    ends, last = _steps(lives.end, step), _steps(lives.age[lives.last], step)
    return np.where(lives.failed, np.maximum(ends, 1), last + 1)


def _steps(age: np.ndarray, step: float) -> np.ndarray:
    return np.rint(age / step).clip(0, _LONGEST).astype(int)


@saved("diagnose.wear_preprocessor")
@dataclass(frozen=True)
class WearPreprocessor:
    """Puts readings on even steps of age, with the effect of the settings taken out."""

    step: float
    regimes: Regimes

    def histories(self, lives: LifeHistories) -> WearHistories:
        steps, lengths = _steps(lives.age, self.step), step_counts(lives, self.step)
        offsets, kept = np.r_[0, lengths.cumsum()], steps < lengths[lives.owner]
        z = self.regimes.standardised(lives.values, lives.conditions)[kept].clip(
            -_WILDEST, _WILDEST
        )
        rows, total = (offsets[lives.owner] + steps)[kept], offsets[-1]
        readings = np.full((total, z.shape[1]), np.nan)
        for sensor, column in enumerate(z.T):
            known = ~np.isnan(column)
            counts = np.bincount(rows[known], minlength=total)
            sums = np.bincount(rows[known], column[known], total)
            np.divide(sums, counts, out=readings[:, sensor], where=counts > 0)
        return WearHistories(_held(readings, offsets), offsets, lives.failed)


def _held(readings: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Where only some sensors were read, the others keep their last value of the same life."""
    starts = np.isin(np.arange(len(readings)), offsets)
    return np.where(
        np.isnan(readings).all(axis=1, keepdims=True), np.nan, forward_fill(readings, starts)
    )
