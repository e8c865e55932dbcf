"""Fits each kind of model to one set of training rows."""

from dataclasses import dataclass, replace
from importlib import import_module

import numpy as np

from runout import models
from runout.data.examples import Examples, sample_rows
from runout.data.maps import Maps
from runout.models import FitOptions, Member, ShiftedMember, fit_function
from runout.models.map_net import SIDE, MapNet
from runout.models.networks import require_torch
from runout.questions.wafers._data import WaferData
from runout.questions.wafers._predictor import MapMembers, MapPredictor, pattern_outputs
from runout.spatial import LINES, OVERALL, WaferNeighbours, map_features, rasterise
from runout.spatial.synthesis import free_to_turn, synthesise
from runout.validation.cross_validation import FoldFit, Learner

_BALANCE = 0.5  # at 1 every class would weigh the same, at 0 every wafer
_SYNTHETIC_WEIGHT = 0.25  # of a synthetic map, against the wafer that it was made from
_MOST_OF_A_CLASS = 30_000
_MOST_FOR_SECOND_PATTERNS = 7000
_ENOUGH_FOR_DETAIL = 20_000  # wafers; with fewer, trees fit noise in the smoothed map
_CNN_PASSES, _CNN_MAPS_SHOWN = 8, (12_000, 400_000)
_DIFFICULTY_SAMPLE = 8000  # maps, for the quick trees that tell the easy ones from the hard
_HARD_ERROR, _LEAST_DIFFICULTY = 0.2, 0.08


@dataclass(frozen=True)
class _TrainingSet:
    """Real rows first, then the synthetic ones."""

    rows: np.ndarray
    x: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    shift: np.ndarray  # per pattern: the log-odds that sampling took away
    synthetic: Maps
    sources: np.ndarray  # for each synthetic map, the place in `rows` of its source


@dataclass(frozen=True)
class MapLearner(Learner[MapMembers, np.ndarray]):
    data: WaferData
    groups: np.ndarray | None  # the lot of each example

    def warm_up(self, train: np.ndarray) -> None:
        for name in self.data.members:
            if name == "cnn":
                require_torch("--models cnn")
                import_module("runout.models.map_net.fit")
            else:
                fit_function(name)

    def fit(self, train: np.ndarray, light: bool = False) -> MapMembers:
        data, options = self.data, FitOptions(self.data.seed, light)
        own = _training_set(data, train, _MOST_OF_A_CLASS, data.patterns.is_mixed)
        return tuple(
            _fit_network(data, own, options)
            if name == "cnn"
            else _fit_members(data, name, own, options)
            for name in data.members
        )

    def fit_for_tuning(self, train: np.ndarray) -> MapMembers:
        return self.fit(train, light=True)

    def predict(self, fitted: MapMembers, rows: np.ndarray) -> np.ndarray:
        return pattern_outputs(fitted, self.data.examples.take(rows))

    def calibrate(self, fit: FoldFit[MapMembers, np.ndarray]) -> MapPredictor:
        data, target, train = self.data, self.data.target, fit.fold.train
        outputs = data.patterns.to_classes(np.concatenate(fit.tuning_outputs))
        y, neighbours = data.y[fit.tuning_rows], None
        calibration = models.Calibration.learn(target, outputs, y)
        if not data.die_inputs and self.groups is not None:
            names = data.wafers.names.to_numpy()
            neighbours = WaferNeighbours.learn(data.examples.measures, train, names, self.groups)
        trees = _fit_second_patterns(data, train)
        return MapPredictor(target, data.patterns, fit.fitted, calibration, neighbours, trees)


def _fit_second_patterns(data: WaferData, rows: np.ndarray) -> tuple[Member, ...]:
    """Where labels never mix: trees that learn from simulated mixtures to find a second pattern.

    They stand apart because such mixtures would blur which pattern the labels put first.
    """
    if not data.names_patterns or data.patterns.is_mixed or not data.patterns.are_shapes:
        return ()
    training = _training_set(data, rows, _MOST_FOR_SECOND_PATTERNS // data.target.classes, True)
    columns = _columns(data, "boosting", training)
    return models.fit_multilabel_boosting(
        training.x, columns, training.targets, training.weights, FitOptions(data.seed)
    )


def _training_set(
    data: WaferData, rows: np.ndarray, most_of_a_class: int, mix: bool
) -> _TrainingSet:
    measures, maps, every = data.examples.measures, data.examples.maps, rows
    shift = np.zeros(len(data.patterns.names))
    if data.target.classes:
        each = [rows[data.y[rows] == code] for code in range(data.target.classes)]
        samples = [sample_rows(own, most_of_a_class, data.seed) for own in each]
        rows = np.sort(np.concatenate(samples))
        shift = _log_odds(data, every) - _log_odds(data, rows)
    else:
        rows = sample_rows(rows, 4 * most_of_a_class, data.seed)
    x, y, weights = measures.x[rows], data.y[rows], np.ones(len(rows))
    training = _TrainingSet(
        rows, x, data.patterns.targets(y), weights, shift, Maps.of([]), rows[:0]
    )
    if maps is None or not data.target.classes:
        return training
    sizes = np.bincount(y.astype(np.int64))[y.astype(np.int64)]
    weights = (sizes.max() / sizes) ** _BALANCE
    synthetic, targets, sources = synthesise(
        maps, measures, rows, y, data.patterns, data.seed, mix=mix
    )
    weights = np.r_[weights, _SYNTHETIC_WEIGHT * weights[sources]]
    return replace(
        training,
        x=np.vstack([x, map_features(synthetic).x]),
        targets=np.vstack([training.targets, targets]),
        weights=weights / weights.mean(),
        synthetic=synthetic,
        sources=sources,
    )


def _log_odds(data: WaferData, rows: np.ndarray) -> np.ndarray:
    hits = data.patterns.targets(data.y[rows]).sum(axis=0)
    return np.log((hits + 0.5) / (len(rows) - hits + 0.5))


def _columns(data: WaferData, name: str, training: _TrainingSet) -> np.ndarray:
    """The features that a kind of model reads."""
    measures = data.examples.measures
    is_turned = data.names_patterns and _may_rotate(data, training).all()
    place = () if is_turned else ("place",)
    if name == "boosting" and _is_large(data, training):
        return measures.columns("shape", "size", "place", "field")
    if name == "cnn" and _is_large(data, training):
        # Left to find shapes by itself, it errs on other wafers than the trees do.
        return measures.columns("size")
    if name != "svm":
        return measures.columns("shape", "size", *place)
    if data.examples.maps is None:
        return measures.columns("shape", "field")
    # Smoothing erases a thin line, so those are measured apart.
    apart = [each.source in (OVERALL, LINES) and each.use == "shape" for each in measures.features]
    return np.union1d(measures.columns("field", *place), np.flatnonzero(apart))


def _is_large(data: WaferData, training: _TrainingSet) -> bool:
    return data.names_patterns and len(training.rows) >= _ENOUGH_FOR_DETAIL


def _may_rotate(data: WaferData, training: _TrainingSet) -> np.ndarray:
    if not data.target.classes:
        return np.zeros(len(training.rows), bool)
    return free_to_turn(data.examples.measures, training.rows, data.y[training.rows])


def _fit_members(
    data: WaferData, name: str, training: _TrainingSet, options: FitOptions
) -> tuple[Member, ...]:
    columns = _columns(data, name, training)
    if name == "boosting" and data.names_patterns:
        members: tuple[Member, ...] = models.fit_multilabel_boosting(
            training.x, columns, training.targets, training.weights, options
        )
    else:
        x, kinds = training.x[:, columns], np.zeros(len(columns), np.int8)
        weights = training.weights if data.names_patterns else None
        fitted = (
            fit_function(name)(
                Examples(x, own, min(data.target.classes, 2), kinds, weights), options
            )
            for own in training.targets.T
        )
        members = tuple(replace(each, columns=columns[each.columns]) for each in fitted)  # type: ignore[type-var]
    shifts = training.shift[:, None]
    return tuple(
        ShiftedMember(m, s) if s.any() else m for m, s in zip(members, shifts, strict=True)
    )


def _fit_network(data: WaferData, training: _TrainingSet, options: FitOptions) -> MapNet:
    from runout.models.map_net.fit import fit_map_net

    assert data.examples.maps is not None
    real, synthetic = data.examples.maps.take(training.rows), training.synthetic
    free = _may_rotate(data, training)
    maps = Maps(np.r_[real.cells, synthetic.cells], np.vstack([real.shapes, synthetic.shapes]))
    shown = int(np.clip(_CNN_PASSES * len(training.rows), *_CNN_MAPS_SHOWN)) // (1 + options.light)
    # Rare classes are drawn more often, which teaches a network more than weights do.
    difficulty = np.ones(len(maps))
    if _is_large(data, training):
        columns = data.examples.measures.columns("shape", "size")
        difficulty = _difficulty(training, columns, data.seed)
    chances = training.weights * difficulty
    drawn = np.random.default_rng(options.seed).choice(len(maps), shown, p=chances / chances.sum())
    weights = difficulty**-0.5  # easy maps, seldom drawn, get back part of their weight
    return fit_map_net(
        rasterise(maps, SIDE),
        training.x,
        _columns(data, "cnn", training),
        training.targets,
        drawn,
        np.r_[free, free[training.sources]],
        is_numeric=not data.target.classes,
        seed=options.seed,
        weights=weights / weights[drawn].mean(),
    )


def _difficulty(training: _TrainingSet, columns: np.ndarray, seed: int) -> np.ndarray:
    """Per map, up to 1: how far quick trees miss it. Most maps are plain and teach little."""
    rng, chances = np.random.default_rng(seed), training.weights / training.weights.sum()
    own = rng.choice(len(chances), _DIFFICULTY_SAMPLE, replace=False, p=chances)
    trees = models.fit_multilabel_boosting(
        training.x[own], columns, training.targets[own], np.ones(len(own)), FitOptions(seed, True)
    )
    predicted = [models.probabilities(each.output(training.x))[:, 1] for each in trees]
    errors = np.abs(np.column_stack(predicted) - training.targets).sum(axis=1)
    return np.clip(errors / _HARD_ERROR, _LEAST_DIFFICULTY, 1)
