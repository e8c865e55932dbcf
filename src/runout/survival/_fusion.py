"""Sensor fusion: many noisy sensors to one health indicator and a few low-noise components."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from runout.data.tags import saved
from runout.series.regimes import Regimes, learn_regimes
from runout.survival._augmentation import WearPaths, fit_wear_paths
from runout.survival._histories import LifeHistories

_LEAST_SIGNAL_TO_NOISE = 3.0
_MOST_COMPONENTS = 6
_SAME_END = 3.0  # what scatter at failure counts for, against the noise of one reading
_NEIGHBOURS = 5
_ROWS_PER_SENSOR = 20
_USUAL_DEVIATIONS = 4.0


@saved("survival.health_indicator")
@dataclass(frozen=True)
class SensorFusion:
    """Signal 0 is the indicator, which rises with wear. All have noise of about one."""

    regimes: Regimes
    weights: NDArray[np.float64]  # regimes x sensors x signals
    shares: NDArray[np.float64]  # signals x sensors: whose information each signal carries
    new: float  # the indicator's usual value at the start, and at failure
    worn: float

    def signals(self, lives: LifeHistories) -> LifeHistories:
        """The lives with signals for readings. A missing sensor keeps its latest value."""
        z, regime = _robust_z_scores(self.regimes, lives), self.regimes.of(lives.conditions)
        return lives.showing(_project(z, regime, self.weights))

    def wear(self, signals: LifeHistories) -> NDArray[np.float64]:
        """The indicator, from 0 when new to 1 at failure."""
        return (signals.values[:, 0] - self.new) / ((self.worn - self.new) or 1.0)


def _project(z: np.ndarray, regime: np.ndarray, weights: np.ndarray) -> np.ndarray:
    signals = np.full((len(z), weights.shape[2]), np.nan)
    for k, own in enumerate(weights):
        signals[regime == k] = z[regime == k] @ own
    return signals


def _robust_z_scores(regimes: Regimes, lives: LifeHistories) -> np.ndarray:
    z = regimes.standardised(lives.values, lives.conditions)
    is_blank = (np.isnan(z) | np.isinf(regimes.scales).all(axis=0)).all(axis=1)
    # Outliers are compressed but keep their order, so that one spike cannot dominate a trend.
    usual = z.clip(-_USUAL_DEVIATIONS, _USUAL_DEVIATIONS)
    z = np.nan_to_num(lives.showing(usual + np.arcsinh(z - usual)).filled())
    z[is_blank] = np.nan
    return z


def learn_fusion(
    lives: LifeHistories, physical: int | None = None
) -> tuple[SensorFusion, WearPaths]:
    """Learn the fusion. Also returns the failed lives' paths in its signals.

    The indicator is the combination of components that changes much over a life, has little noise,
    and ends every life at the same value. If ``physical`` is given, that sensor is the indicator.
    """
    regimes = learn_regimes(lives.values, lives.conditions)
    z = _robust_z_scores(regimes, lives)
    read = lives.showing(z).where(~np.isnan(z[:, 0]))
    components = _components(read) if len(read.age) > 1 else np.eye(z.shape[1], 1)
    regime = regimes.of(lives.conditions)
    weights = _by_regime(read, regime[~np.isnan(z[:, 0])], components, len(regimes))
    if physical is not None:
        noise = np.diff(read.values[:, physical]).std() / np.sqrt(2)
        own = np.zeros((*weights.shape[:2], 1))
        own[:, physical] = 1 / (noise or 1)
        weights = np.concatenate([own, weights], axis=2)
    paths = fit_wear_paths(lives.showing(_project(z, regime, weights)))
    travel, ends = (paths.end - paths.start).mean(axis=0), paths.end - paths.end.mean(axis=0)
    scatter = _SAME_END * ends.T @ ends / max(len(ends) - 1, 1) + np.eye(len(travel))
    mix = np.linalg.solve(scatter, travel)
    if physical is not None:
        mix = np.eye(len(travel))[0] * np.sign(travel[0])
    directions = np.column_stack([mix / (np.linalg.norm(mix) or 1), np.eye(len(travel))])
    weights, paths = weights @ directions, paths.along(directions)
    usual = weights.mean(axis=0)
    carried = np.abs(usual * (read.values.T @ (read.values @ usual))).T
    shares = (carried + 1e-300) / (carried + 1e-300).sum(axis=1, keepdims=True)
    levels = (float(np.median(part[:, 0])) for part in (paths.start, paths.end))
    return SensorFusion(regimes, weights, shares, *levels), paths


def _by_regime(
    lives: LifeHistories, regime: np.ndarray, components: np.ndarray, count: int
) -> np.ndarray:
    """Each regime's own weights, since wear shows more in some sensors at some settings.

    They give the best unbiased estimate of the components as the neighbouring readings show
    them, which takes units that often change regime.
    """
    weights, z = np.stack([components] * count), lives.values
    rows = np.arange(_NEIGHBOURS, len(z) - _NEIGHBOURS)
    rows = rows[lives.owner[rows - _NEIGHBOURS] == lives.owner[rows + _NEIGHBOURS]]
    sizes = np.bincount(regime[rows], minlength=count)
    if sizes.min() < _ROWS_PER_SENSOR * z.shape[1] or (np.diff(regime) != 0).mean() < 0.2:
        return weights
    signals = z @ components
    near = sum(signals[rows - k] + signals[rows + k] for k in range(1, _NEIGHBOURS + 1))
    for k in range(count):
        own, state = (
            z[rows[regime[rows] == k]],
            np.asarray(near)[regime[rows] == k] / (2 * _NEIGHBOURS),
        )
        loadings = np.linalg.lstsq(state, own)[0]
        noise = own - state @ loadings
        sharp = np.linalg.solve(noise.T @ noise / len(own) + 1e-3 * np.eye(z.shape[1]), loadings.T)
        weights[k] = sharp @ np.linalg.pinv(loadings @ sharp)
    return weights


def _components(lives: LifeHistories) -> np.ndarray:
    """Mixes of sensors that vary far more over the fleet than from one reading to the next."""
    z = lives.values
    steps = np.diff(z, axis=0)[np.diff(lives.owner) == 0]
    sizes, axes = np.linalg.eigh(steps.T @ steps / max(2 * len(steps), 1))
    whiten = axes / np.sqrt(sizes.clip(0) + 1e-3)
    ratios, turns = np.linalg.eigh(whiten.T @ (z.T @ z / len(z)) @ whiten)
    candidates = whiten @ turns

    changes = []
    for life in np.flatnonzero(lives.failed | ~lives.failed.any()):
        own = z[lives.rows(life)]
        tenth = max(len(own) // 10, 1)
        changes.append((own[-tenth:].mean(axis=0) - own[:tenth].mean(axis=0)) @ candidates)
    moves, drift = np.abs(changes).mean(axis=0), np.mean(changes, axis=0)
    order = np.argsort(-moves, kind="stable")
    kept = order[ratios[order] > _LEAST_SIGNAL_TO_NOISE][:_MOST_COMPONENTS]
    # Wear that shows only faintly, or only at the very end, would otherwise be left behind.
    left = drift.copy()
    left[kept] = 0
    if np.linalg.norm(left) < 0.25 * np.linalg.norm(drift):
        return candidates[:, kept]
    return np.column_stack([candidates[:, kept], candidates @ left / (np.linalg.norm(left) or 1)])
