"""Fitted members with their tuning: of one fold, or of the saved model."""

from dataclasses import dataclass, replace

import numpy as np

from runout.data.maps import PASSED, Maps
from runout.data.parallel import parallel_map, slices
from runout.data.tags import saved
from runout.decide import Predictions, TargetSpec
from runout.explain import Attribution
from runout.features import SourceRegion
from runout.models import Calibration, Member
from runout.models.map_net import SIDE, MapNet
from runout.questions.wafers._patterns import Patterns
from runout.questions.wafers._subjects import MapExamples
from runout.spatial import (
    GROUPS,
    SCATTERED,
    WaferNeighbours,
    failure_groups,
    group_sums,
    map_features,
    rasterise,
)

MapMembers = tuple[tuple[Member, ...] | MapNet, ...]  # per kind of model, a member for each pattern
_PICTURE = "the map as a picture"
_ROWS_PER_BLOCK = 2048
_SHARE_OF_STRONGEST = 0.2


def member_answers(panel: MapMembers, subjects: MapExamples) -> np.ndarray:
    """Rows x kinds of model x patterns."""

    def block(part: slice) -> np.ndarray:
        x, found = subjects.measures.x[part], []
        for members in panel:
            if isinstance(members, MapNet):
                assert subjects.maps is not None
                maps = subjects.maps.take(np.arange(part.start, part.stop))
                found.append(members.output(rasterise(maps, SIDE), x))
            else:
                found.append(np.hstack([member.output(x) for member in members]))
        return np.stack(found, axis=1)

    return np.concatenate(
        parallel_map(block, slices(len(subjects), _ROWS_PER_BLOCK) or [slice(0, 0)])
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

    def dies_behind(self, wafer: int) -> np.ndarray:
        """A mask over that wafer's grid."""
        return np.r_[False, self.behind[wafer]][self.groups.grid(wafer)]


@saved("wafers.predictor")
@dataclass(frozen=True)
class MapPredictor:
    aim: TargetSpec
    patterns: Patterns
    panel: MapMembers
    tuning: Calibration
    library: WaferNeighbours | None = None
    spotters: tuple[Member, ...] = ()  # of second patterns, one for each

    def outlook(self, answers: np.ndarray) -> Predictions:
        outlook = self.tuning.outlook(self.aim, self.patterns.outputs(answers))
        return outlook if self.tuning.policy else replace(outlook, risk=None)

    def second_patterns(self, x: np.ndarray, called: np.ndarray) -> np.ndarray:
        """Another pattern than the one called that is likelier there than not, or -1."""
        log_odds = np.hstack([member.output(x) for member in self.spotters])
        log_odds[np.arange(len(called)), called] = log_odds[:, self.patterns.clean] = -np.inf
        is_found = (log_odds.max(axis=1) > 0) & (called != self.patterns.clean)
        return np.where(is_found, log_odds.argmax(axis=1), -1)

    def evidence(self, maps: Maps, outlook: Predictions) -> DieAttribution:
        """A group counts by what is lost without it and, as two may show the same, by itself."""
        groups = failure_groups(maps)
        sums, effects = group_sums(maps, groups), np.zeros((len(maps), len(GROUPS)))
        weights = self._contrast(outlook)

        def with_only(kept: list[int], rows: np.ndarray) -> np.ndarray:
            is_healed = np.r_[False, ~np.isin(GROUPS, kept)][groups]
            healed = Maps(np.where(is_healed, PASSED, maps.cells), maps.shapes).take(rows)
            answers = member_answers(self.panel, MapExamples(map_features(healed), healed))
            return (self.outlook(answers).output * weights[rows]).sum(axis=1)

        whole = (outlook.output * weights).sum(axis=1)
        background = with_only([SCATTERED], np.arange(len(maps)))
        for index, group in enumerate(GROUPS):
            own = np.flatnonzero(sums[:, index, 0])
            lost = whole[own] - with_only([each for each in GROUPS if each != group], own)
            alone = (
                0 if group == SCATTERED else with_only([SCATTERED, group], own) - background[own]
            )
            effects[own, index] = (lost + alone) / 2
        return DieAttribution(Maps(groups, maps.shapes), sums, effects)

    def _contrast(self, outlook: Predictions) -> np.ndarray:
        """Rows x outputs: the likeliest pattern against none, or else against the next one."""
        output, clean = outlook.output, self.patterns.clean
        if output.shape[1] == 1:
            return np.ones_like(output)
        each = np.eye(output.shape[1])
        ranked = np.argsort(np.where(each[clean] * (clean >= 0), np.inf, -output), axis=1)
        return each[ranked[:, 0]] - each[clean if clean >= 0 else ranked[:, 1]]

    def attribution(self, subjects: MapExamples, answers: np.ndarray) -> Attribution:
        """The blend's output, split exactly among the sources of the features."""
        x, blend = subjects.measures.x, self.tuning.blend
        contrast = self._contrast(self.outlook(answers))
        weights = contrast if len(self.patterns.names) == 1 else contrast @ self.patterns.membership
        values, base = np.zeros((len(x), x.shape[1] + 1)), contrast @ blend.intercept
        used = np.zeros(x.shape[1] + 1, bool)
        for index, (members, share) in enumerate(zip(self.panel, blend.weights, strict=True)):
            if isinstance(members, MapNet):
                values[:, -1], used[-1] = share * (answers[:, index] * weights).sum(axis=1), True
                continue
            for member, weight in zip(members, share * weights.T, strict=True):
                rows, used[member.columns] = np.flatnonzero(weight), True
                base = base + weight * member.base[0]
                for part in slices(len(rows), _ROWS_PER_BLOCK):
                    own = rows[part]
                    each = member.contributions(x[own])[:, :, 0]
                    values[np.ix_(own, member.columns)] += weight[own, None] * each
        sources = np.array([*(each.source for each in subjects.measures.features), _PICTURE])
        names = [*dict.fromkeys(sources[used | (sources != _PICTURE)].tolist())]
        by_source = values @ (sources[:, None] == names)
        return Attribution(np.arange(len(x)), tuple(map(SourceRegion, names)), by_source, base)
