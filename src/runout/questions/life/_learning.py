"""Learning remaining life from run-to-failure histories: the members, and their weights."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from runout.data.examples import Examples, sample_rows
from runout.features.wear import (
    level_columns,
    wear_feature_count,
    wear_features,
    wear_sequence_layout,
)
from runout.models import FitOptions, Member, fit_function, fit_mlp
from runout.models.networks import CELLS, NetworkMember, NetworkOptions, require_torch
from runout.questions.life._forecasters import LifeEnsemble, RegressionForecaster, blended
from runout.series.windows import Lookback
from runout.survival import (
    LifeHistories,
    SimilarityModel,
    generate_like,
    learn_error_quantiles,
    learn_fusion,
)
from runout.validation.cross_validation import FoldFit, Learner

FEW_FAILURES = 20
GENERATED = " with generated histories"
_MOST_ROWS = 60_000
_MOST_ROWS_TO_BOOST = 12_000
_GENERATED_ROWS = 100_000
_IMPORTANCE = (1.0, 0.15)  # of the capped life, and of the log of the whole
_LONGER = 2  # times the steps: with generated histories, a net overfits later
_SHARPNESS = 4  # a member's weight falls with this power of its held-out squared error


def choose_members(asked: Sequence[str], failures: int, *, generate: bool) -> tuple[str, ...]:
    """Few failures are enough only for a model of the one health indicator."""
    usual = ("indicator", "net") if failures < FEW_FAILURES else ("net", "boosting")
    names = tuple(dict.fromkeys(asked)) or usual
    if networks := [name for name in names if name in CELLS]:
        require_torch(f"--models {networks[0]}")
    twins = [name + GENERATED for name in names if generate and name in ("indicator", "net")]
    return (*names, *twins)


@dataclass(frozen=True)
class EnsembleLearner(Learner[LifeEnsemble, np.ndarray]):
    """Fits every member to the lives outside a fold. An output is rows x members x 2."""

    stage = "Learning"

    lives: LifeHistories
    names: np.ndarray  # per life
    fold_of: np.ndarray  # per life
    sources: tuple[str, ...]
    unit: str
    seed: int
    members: tuple[str, ...]
    caps: tuple[float, ...]  # per training set
    shift: float
    physical: int | None  # the place of the user's own indicator among the sensors
    lookback: Lookback | None  # what recurrent networks read

    def targets(self, remaining: np.ndarray, cap: float) -> np.ndarray:
        return np.column_stack([np.minimum(remaining, cap), np.log(remaining + self.shift)])

    def warm_up(self, train: int) -> None:
        if "boosting" in self.members:
            fit_function("boosting")

    def fit(self, train: int) -> LifeEnsemble:
        seen, seed, cap = self.fold_of != train, self.seed + train, self.caps[train]
        lives, names = self.lives.only(seen), self.names[seen].tolist()
        fusion, paths = learn_fusion(lives, self.physical)
        signals, typical = fusion.signals(lives), float(np.median(paths.length))
        rows = lives.checkpoints(_MOST_ROWS)
        x, owner = wear_features(signals, rows, typical, self.lookback), lives.owner[rows]
        measures = x[:, : wear_feature_count(signals.values.shape[1])]
        y = self.targets(self._completed(lives, rows, measures, cap, seed), cap)
        steps = int(np.clip(12 * len(paths.length), 500, 1100))
        members: list[Member] = []
        for name in self.members:
            kind = name.removesuffix(GENERATED)
            width = 1 if kind == "indicator" else signals.values.shape[1]
            own = x[:, : wear_feature_count(width)]
            if name != kind:
                shown = paths.along(np.eye(signals.values.shape[1], width))
                made = generate_like(lives, shown, _GENERATED_ROWS, seed)
                picks = made.checkpoints(_GENERATED_ROWS)
                own = np.vstack([own, wear_features(made, picks, typical)])
                both = np.vstack([y, self.targets(made.remaining[picks], cap)])
                members.append(fit_mlp(own, both, seed, _IMPORTANCE, _LONGER * steps))
            elif kind in CELLS:
                # Lives are too few to hold one out for early stopping; their count sets steps.
                plan = NetworkOptions(steps=steps, patience=None)
                layout = wear_sequence_layout(width)
                members.append(NetworkMember.learn(x, y, layout, kind, seed=seed, plan=plan))
            elif kind == "boosting":
                members.append(_boosted(own, y[:, 0], seed))
            elif kind == "similarity":
                ended, levels = lives.failed[owner], level_columns(width)
                members.append(SimilarityModel.of(x[ended], y[ended], owner[ended], levels, names))
            else:
                members.append(fit_mlp(own, y, seed, _IMPORTANCE, steps))
        return LifeEnsemble(fusion, typical, self.shift, tuple(members), self.lookback)

    def predict(self, fitted: LifeEnsemble, rows: np.ndarray) -> np.ndarray:
        return fitted.outputs(fitted.features(self.lives, rows))

    def calibrate(self, fit: FoldFit) -> RegressionForecaster | None:
        if not fit.fold.tuning:  # a refit, which is calibrated together with the other
            return None
        order = np.argsort(fit.tuning_rows)
        outputs = np.concatenate(fit.tuning_outputs)[order]
        return self.forecaster(
            [fit.fitted], self.caps[fit.fold.train], fit.tuning_rows[order], outputs
        )

    def forecaster(
        self, ensembles: Sequence[LifeEnsemble], cap: float, rows: np.ndarray, outputs: np.ndarray
    ) -> RegressionForecaster:
        """The mean of ensembles, with weights and errors from held-out ``outputs`` for ``rows``."""
        lives, owner = self.lives, self.lives.owner[rows]
        remaining, failed = lives.remaining[rows], lives.failed[owner]
        caps = np.array(self.caps)[self.fold_of[owner]]
        weights = self._weights(outputs[failed], remaining[failed], caps[failed])
        log = blended(outputs, weights, caps, self.shift)[1]
        failures = len(np.unique(owner[failed]))
        errors = learn_error_quantiles(log, remaining, failed, failures, self.shift)
        return RegressionForecaster(tuple(ensembles), weights, cap, errors, self.sources, self.unit)

    def _weights(self, outputs: np.ndarray, remaining: np.ndarray, caps: np.ndarray) -> np.ndarray:
        """Members with generated histories get weight only if the blend gains by them."""
        capped = np.minimum(remaining, caps)
        errors = outputs[:, :, 0].clip(0, caps[:, None]) - capped[:, None]
        losses = (errors**2).mean(axis=0) + 1e-300
        is_real = np.array([not name.endswith(GENERATED) for name in self.members])
        blends = []
        for allowed in (is_real, np.ones_like(is_real)):
            weights = allowed * (losses[allowed].min() / losses) ** _SHARPNESS
            blends.append(weights / weights.sum())

        def loss(weights: np.ndarray) -> float:
            return float(((blended(outputs, weights, caps, self.shift)[0] - capped) ** 2).mean())

        return min(blends, key=loss)

    def _completed(
        self, lives: LifeHistories, rows: np.ndarray, x: np.ndarray, cap: float, seed: int
    ) -> np.ndarray:
        """Remaining lives, where a life that has not failed goes on as its last reading suggests.

        A first net learns from such lives only that they lasted at least so long. Leaving them
        out would teach short lives, since the long ones are those still running.
        """
        remaining, owner = lives.remaining[rows], lives.owner[rows]
        if lives.failed.all() or self.members == ("similarity",):  # which matches failed lives only
            return remaining
        is_open = ~lives.failed[owner]
        y = self.targets(remaining, cap)
        net = fit_mlp(x, y, seed, _IMPORTANCE, 600, at_least=is_open[:, None])
        last = np.searchsorted(rows, lives.last)
        beyond = np.exp(net.output(x[last])[:, 1]) - self.shift - remaining[last]
        return remaining + is_open * beyond.clip(0, 2 * lives.end.max())[owner]


def _boosted(x: np.ndarray, y: np.ndarray, seed: int) -> Member:
    rows = sample_rows(np.arange(len(y)), _MOST_ROWS_TO_BOOST, seed)
    examples = Examples(x[rows], y[rows], 0, np.zeros(x.shape[1], np.int8))
    size = {"n_estimators": 100, "max_leaf_nodes": 15, "learning_rate": 0.08}
    return fit_function("boosting")(examples, FitOptions(seed), **size)
