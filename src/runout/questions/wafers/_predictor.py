"""A calibrated blend for maps or dies, and the reasons for its predictions."""

from dataclasses import dataclass, replace

import numpy as np

from runout.data.maps import PASSED, Maps, Wafers
from runout.data.parallel import parallel_map, slices
from runout.data.tags import saved
from runout.decide import Predictions, TargetSpec
from runout.explain import Attribution
from runout.features import SourceRegion
from runout.features.dies import DieInputs
from runout.models import Calibration, Member
from runout.models.map_net import SIDE, MapNet
from runout.schema.drift.sample import InputSample
from runout.schema.patterns import Patterns
from runout.spatial import (
    GROUPS,
    SCATTERED,
    MapFeatureMatrix,
    WaferNeighbours,
    failure_groups,
    group_sums,
    map_features,
    rasterise,
)

_PLAIN = ("dies", "failed share", "mean", "standard deviation")
MapMembers = tuple[tuple[Member, ...] | MapNet, ...]  # per kind of model, a member for each pattern
_PICTURE = "the map as a picture"
_ROWS_PER_BLOCK = 2048
_SHARE_OF_STRONGEST = 0.2


@dataclass(frozen=True)
class MapExamples:
    """The features of wafers or of dies."""

    measures: MapFeatureMatrix
    maps: Maps | None = None  # where each is a map of dies

    @classmethod
    def of(cls, wafers: Wafers, measures: MapFeatureMatrix) -> "MapExamples":
        return cls(measures, wafers.maps if isinstance(wafers.maps, Maps) else None)

    def __len__(self) -> int:
        return len(self.measures.x)

    def drift_sample(self, die_inputs: DieInputs | None = None) -> InputSample:
        """What drift is judged by: the measures that an engineer would know, and dies' tests."""
        tests = die_inputs.tests if die_inputs else ()
        names = (feature.name for feature in self.measures.features)
        plain = (name for name in names if name in tests or name.rpartition(": ")[2] in _PLAIN)
        return InputSample({name: self.measures[name] for name in plain})

    def take(self, rows: np.ndarray) -> "MapExamples":
        maps = None if self.maps is None else self.maps.take(rows)
        return MapExamples(replace(self.measures, x=self.measures.x[rows]), maps)


def pattern_outputs(members: MapMembers, examples: MapExamples) -> np.ndarray:
    """Rows x kinds of model x patterns."""

    def block(part: slice) -> np.ndarray:
        x, found = examples.measures.x[part], []
        for kind in members:
            if isinstance(kind, MapNet):
                assert examples.maps is not None
                maps = examples.maps.take(np.arange(part.start, part.stop))
                found.append(kind.output(rasterise(maps, SIDE), x))
            else:
                found.append(np.hstack([member.output(x) for member in kind]))
        return np.stack(found, axis=1)

    return np.concatenate(
        parallel_map(block, slices(len(examples), _ROWS_PER_BLOCK) or [slice(0, 0)])
    )


@dataclass(frozen=True)
class DieAttribution:
    """What each group of failed dies does for its wafer's call."""

    groups: Maps  # each cell's group
    sums: np.ndarray  # wafers x groups x (dies, x, y, radius)
    effects: np.ndarray  # wafers x groups: in the units of the output

    @property
    def behind(self) -> np.ndarray:
        """Wafers x groups: those that the call rests on."""
        strongest = self.effects.max(axis=1, keepdims=True)
        return (self.effects > 0) & (self.effects >= _SHARE_OF_STRONGEST * strongest)


@saved("wafers.predictor")
@dataclass(frozen=True)
class MapPredictor:
    target: TargetSpec
    patterns: Patterns
    members: MapMembers
    calibration: Calibration
    neighbours: WaferNeighbours | None = None
    second_pattern_trees: tuple[Member, ...] = ()  # one for each pattern

    def member_outputs(self, examples: MapExamples) -> np.ndarray:
        return pattern_outputs(self.members, examples)

    def predict(self, outputs: np.ndarray) -> Predictions:
        return self.calibration.predict(self.target, self.patterns.to_classes(outputs))

    def has_call(self, predictions: Predictions) -> np.ndarray:
        """The rows with something to explain: a pattern, an action or a number."""
        if not self.target.classes:
            return np.ones(len(predictions.output), bool)
        return (predictions.prediction != self.patterns.clean) | predictions.flagged

    def dies_behind(self, examples: MapExamples) -> list[np.ndarray]:
        """Per map, a mask over its grid: the dies that its call rests on."""
        assert examples.maps is not None
        predictions = self.predict(self.member_outputs(examples))
        found = self.attribute_to_dies(examples.maps, predictions)
        behind = found.behind & self.has_call(predictions)[:, None]
        return [np.r_[False, own][found.groups.grid(k)] for k, own in enumerate(behind)]

    def second_patterns(self, x: np.ndarray, called: np.ndarray) -> np.ndarray:
        """Another pattern than the one called that is likelier there than not, or -1."""
        log_odds = np.hstack([member.output(x) for member in self.second_pattern_trees])
        log_odds[np.arange(len(called)), called] = log_odds[:, self.patterns.clean] = -np.inf
        is_found = (log_odds.max(axis=1) > 0) & (called != self.patterns.clean)
        return np.where(is_found, log_odds.argmax(axis=1), -1)

    def attribute_to_dies(self, maps: Maps, predictions: Predictions) -> DieAttribution:
        """A group's effect is the mean of the loss without it and the gain with it alone.

        The loss alone would miss two groups that show the same pattern.
        """
        groups = failure_groups(maps)
        sums, effects = group_sums(maps, groups), np.zeros((len(maps), len(GROUPS)))
        weights = self._contrast(predictions)

        def with_only(kept: list[int], rows: np.ndarray) -> np.ndarray:
            is_healed = np.r_[False, ~np.isin(GROUPS, kept)][groups]
            healed = Maps(np.where(is_healed, PASSED, maps.cells), maps.shapes).take(rows)
            outputs = self.member_outputs(MapExamples(map_features(healed), healed))
            return (self.predict(outputs).output * weights[rows]).sum(axis=1)

        whole = (predictions.output * weights).sum(axis=1)
        background = with_only([SCATTERED], np.arange(len(maps)))
        for index, group in enumerate(GROUPS):
            own = np.flatnonzero(sums[:, index, 0])
            lost = whole[own] - with_only([each for each in GROUPS if each != group], own)
            alone = (
                0 if group == SCATTERED else with_only([SCATTERED, group], own) - background[own]
            )
            effects[own, index] = (lost + alone) / 2
        return DieAttribution(Maps(groups, maps.shapes), sums, effects)

    def _contrast(self, predictions: Predictions) -> np.ndarray:
        """Rows x outputs: the likeliest pattern against none, or else against the next one."""
        output, clean = predictions.output, self.patterns.clean
        if output.shape[1] == 1:
            return np.ones_like(output)
        each = np.eye(output.shape[1])
        ranked = np.argsort(np.where(each[clean] * (clean >= 0), np.inf, -output), axis=1)
        return each[ranked[:, 0]] - each[clean if clean >= 0 else ranked[:, 1]]

    def attribution(self, examples: MapExamples, outputs: np.ndarray) -> Attribution:
        """The blend's output, split exactly among the sources of the features."""
        x, blend = examples.measures.x, self.calibration.blend
        contrast = self._contrast(self.predict(outputs))
        weights = contrast if len(self.patterns.names) == 1 else contrast @ self.patterns.membership
        values, base = np.zeros((len(x), x.shape[1] + 1)), contrast @ blend.intercept
        used = np.zeros(x.shape[1] + 1, bool)
        for index, (kind, share) in enumerate(zip(self.members, blend.weights, strict=True)):
            if isinstance(kind, MapNet):
                values[:, -1], used[-1] = share * (outputs[:, index] * weights).sum(axis=1), True
                continue
            for member, weight in zip(kind, share * weights.T, strict=True):
                rows, used[member.columns] = np.flatnonzero(weight), True
                base = base + weight * member.base[0]
                for part in slices(len(rows), _ROWS_PER_BLOCK):
                    own = rows[part]
                    each = member.contributions(x[own])[:, :, 0]
                    values[np.ix_(own, member.columns)] += weight[own, None] * each
        sources = np.array([*(each.source for each in examples.measures.features), _PICTURE])
        names = [*dict.fromkeys(sources[used | (sources != _PICTURE)].tolist())]
        by_source = values @ (sources[:, None] == names)
        return Attribution(np.arange(len(x)), tuple(map(SourceRegion, names)), by_source, base)
