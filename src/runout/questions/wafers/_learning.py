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
from runout.questions.wafers._case import Case
from runout.questions.wafers._predictor import Panel
from runout.questions.wafers._synthesis import free_to_turn, synthesise
from runout.spatial import LINES, OVERALL, MapFeatureMatrix, map_features, rasterise

_BALANCE = 0.5  # at 1 every class would weigh the same, at 0 every wafer
_MADE_WEIGHT = 0.25  # of a made-up map, against the wafer behind it
_MOST_OF_A_CLASS = 30_000
_MOST_FOR_SPOTTERS = 7000
_ENOUGH_FOR_DETAIL = 20_000  # wafers; with fewer, trees fit noise in the smoothed map
_CNN_PASSES, _CNN_MAPS_SHOWN = 8, (12_000, 400_000)
_SCOUTED = 8000  # maps, for the quick trees that tell the easy ones from the hard
_HARD_ERROR, _LEAST_DIFFICULTY = 0.2, 0.08


@dataclass(frozen=True)
class _Lesson:
    """Real rows first, then those made from them."""

    rows: np.ndarray
    x: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    shift: np.ndarray  # per pattern: the log-odds that sampling took away
    made: Maps
    behind: np.ndarray  # for each made map, a place in `rows`


def warm_up(case: Case) -> None:
    """Import the members on the caller's thread, before folds start."""
    for name in case.members:
        if name == "cnn":
            require_torch("--models cnn")
            import_module("runout.models.map_net.fit")
        else:
            fit_function(name)


def fit_panel(case: Case, rows: np.ndarray, light: bool) -> Panel:
    lesson, effort = (
        _lesson(case, rows, _MOST_OF_A_CLASS, case.patterns.is_mixed),
        FitOptions(case.seed, light),
    )
    return tuple(
        _network(case, lesson, effort) if name == "cnn" else _members(case, name, lesson, effort)
        for name in case.members
    )


def fit_spotters(case: Case, rows: np.ndarray) -> tuple[Member, ...]:
    """Where labels never mix: trees that learn from simulated mixtures to spot a second pattern.

    They stand apart because such mixtures would blur which pattern the labels put first.
    """
    if not case.names_patterns or case.patterns.is_mixed or not case.patterns.are_shapes:
        return ()
    lesson = _lesson(case, rows, _MOST_FOR_SPOTTERS // case.aim.classes, True)
    columns = _columns(case, "boosting", lesson)
    return models.fit_multilabel_boosting(
        lesson.x, columns, lesson.targets, lesson.weights, FitOptions(case.seed)
    )


def _lesson(case: Case, rows: np.ndarray, most_of_a_class: int, mix: bool) -> _Lesson:
    measures, maps, every = case.subjects.measures, case.subjects.maps, rows
    shift = np.zeros(len(case.patterns.names))
    if case.aim.classes:
        each = [rows[case.y[rows] == code] for code in range(case.aim.classes)]
        rows = np.sort(
            np.concatenate([sample_rows(own, most_of_a_class, case.seed) for own in each])
        )
        shift = _log_odds(case, every) - _log_odds(case, rows)
    else:
        rows = sample_rows(rows, 4 * most_of_a_class, case.seed)
    x, y, weights = measures.x[rows], case.y[rows], np.ones(len(rows))
    lesson = _Lesson(rows, x, case.patterns.targets(y), weights, shift, Maps.of([]), rows[:0])
    if maps is None or not case.aim.classes:
        return lesson
    sizes = np.bincount(y.astype(np.int64))[y.astype(np.int64)]
    weights = (sizes.max() / sizes) ** _BALANCE
    made, targets, behind = synthesise(maps, measures, rows, y, case.patterns, case.seed, mix=mix)
    weights = np.r_[weights, _MADE_WEIGHT * weights[behind]]
    return replace(
        lesson,
        x=np.vstack([x, map_features(made).x]),
        targets=np.vstack([lesson.targets, targets]),
        weights=weights / weights.mean(),
        made=made,
        behind=behind,
    )


def _log_odds(case: Case, rows: np.ndarray) -> np.ndarray:
    hits = case.patterns.targets(case.y[rows]).sum(axis=0)
    return np.log((hits + 0.5) / (len(rows) - hits + 0.5))


def _columns(case: Case, name: str, lesson: _Lesson) -> np.ndarray:
    """The features that a kind of model reads."""
    measures: MapFeatureMatrix = case.subjects.measures
    is_turned = case.names_patterns and _free(case, lesson).all()
    if name == "boosting" and _is_large(case, lesson):
        return measures.columns("shape", "size", "place", "field")
    if name == "cnn" and _is_large(case, lesson):
        # Left to find shapes by itself, it errs on other wafers than the trees do.
        return measures.columns("size")
    if name != "svm":
        return measures.columns("shape", "size", *(() if is_turned else ("place",)))
    if case.subjects.maps is None:
        return measures.columns("shape", "field")
    # Smoothing erases a thin line, so those are measured apart.
    apart = [each.source in (OVERALL, LINES) and each.use == "shape" for each in measures.features]
    return np.union1d(
        measures.columns("field", *(() if is_turned else ("place",))), np.flatnonzero(apart)
    )


def _is_large(case: Case, lesson: _Lesson) -> bool:
    return case.names_patterns and len(lesson.rows) >= _ENOUGH_FOR_DETAIL


def _free(case: Case, lesson: _Lesson) -> np.ndarray:
    if not case.aim.classes:
        return np.zeros(len(lesson.rows), bool)
    return free_to_turn(case.subjects.measures, lesson.rows, case.y[lesson.rows])


def _members(case: Case, name: str, lesson: _Lesson, effort: FitOptions) -> tuple[Member, ...]:
    columns = _columns(case, name, lesson)
    if name == "boosting" and case.names_patterns:
        members: tuple[Member, ...] = models.fit_multilabel_boosting(
            lesson.x, columns, lesson.targets, lesson.weights, effort
        )
    else:
        x, kinds = lesson.x[:, columns], np.zeros(len(columns), np.int8)
        weights = lesson.weights if case.names_patterns else None
        fitted = (
            fit_function(name)(Examples(x, own, min(case.aim.classes, 2), kinds, weights), effort)
            for own in lesson.targets.T
        )
        members = tuple(replace(each, columns=columns[each.columns]) for each in fitted)  # type: ignore[type-var]
    shifts = lesson.shift[:, None]
    return tuple(
        ShiftedMember(m, s) if s.any() else m for m, s in zip(members, shifts, strict=True)
    )


def _network(case: Case, lesson: _Lesson, effort: FitOptions) -> MapNet:
    from runout.models.map_net.fit import fit_map_net

    assert case.subjects.maps is not None
    real, made, free = case.subjects.maps.take(lesson.rows), lesson.made, _free(case, lesson)
    maps = Maps(np.r_[real.cells, made.cells], np.vstack([real.shapes, made.shapes]))
    shown = int(np.clip(_CNN_PASSES * len(lesson.rows), *_CNN_MAPS_SHOWN)) // (1 + effort.light)
    # Rare classes are drawn more often, which teaches a network more than weights do.
    difficulty = np.ones(len(maps))
    if _is_large(case, lesson):
        difficulty = _difficulty(lesson, case.subjects.measures.columns("shape", "size"), case.seed)
    chances = lesson.weights * difficulty
    drawn = np.random.default_rng(effort.seed).choice(len(maps), shown, p=chances / chances.sum())
    weights = difficulty**-0.5  # easy maps, seldom drawn, get back part of their say
    return fit_map_net(
        rasterise(maps, SIDE),
        lesson.x,
        _columns(case, "cnn", lesson),
        lesson.targets,
        drawn,
        np.r_[free, free[lesson.behind]],
        is_numeric=not case.aim.classes,
        seed=effort.seed,
        weights=weights / weights[drawn].mean(),
    )


def _difficulty(lesson: _Lesson, columns: np.ndarray, seed: int) -> np.ndarray:
    """Per map, up to 1: how far quick trees miss it. Most maps are plain and teach little."""
    rng, chances = np.random.default_rng(seed), lesson.weights / lesson.weights.sum()
    own = rng.choice(len(chances), _SCOUTED, replace=False, p=chances)
    scouts = models.fit_multilabel_boosting(
        lesson.x[own], columns, lesson.targets[own], np.ones(len(own)), FitOptions(seed, True)
    )
    said = np.column_stack([models.probabilities(each.output(lesson.x))[:, 1] for each in scouts])
    return np.clip(np.abs(said - lesson.targets).sum(axis=1) / _HARD_ERROR, _LEAST_DIFFICULTY, 1)
