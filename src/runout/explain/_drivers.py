"""The sources that contribute most to the predictions, over all held-out units."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from runout.explain._attribution import Attribution, strongest_interval
from runout.features import SourceRegion, describe_interval


@dataclass(frozen=True)
class Driver:
    source: str
    importance: float  # the mean size of its contribution to a unit's output
    share: float
    stretch: SourceRegion | None  # of a trace: where most of that comes from
    ranks: tuple[int, ...]  # in each fold, from 1
    description: str
    copies: tuple[str, ...] = ()  # other inputs that say the same, and count towards this one
    bands: tuple[SourceRegion, ...] = ()  # of a spectrum, the strongest first

    def entry(self, *names: str) -> dict[str, Any]:
        """Its source and these other fields, as ``result.json`` lists a driver."""
        place = self.stretch
        known = vars(self) | {
            "rank_by_fold": self.ranks,
            "bands": [{"start": band.start, "end": band.stop} for band in self.bands],
            "stretch": place
            and {"axis": place.axis, "step": place.step, "start": place.start, "end": place.stop},
        }
        return {name: known[name] for name in ("source", *names)}


def rank_drivers(
    attributions: Sequence[Attribution], places: Sequence[SourceRegion]
) -> list[Driver]:
    """Sources by importance. Intervals are described by ``places``, those of the saved model."""
    units = sum(len(each.rows) for each in attributions)
    importance: defaultdict[str, float] = defaultdict(float)
    weight: defaultdict[tuple[str, str | None, int], float] = defaultdict(float)
    for each in attributions:
        for source, size in zip(each.spans, np.abs(each.by_source).sum(axis=0), strict=True):
            importance[source] += size / units
        for place, size in zip(each.places, np.abs(each.values).sum(axis=0), strict=True):
            weight[place.source, place.step, place.part] += size

    stretches: defaultdict[str, list[SourceRegion]] = defaultdict(list)
    for place in places:
        if place.axis:
            stretches[place.source].append(place)
    fold_ranks = [_ranks(each) for each in attributions]
    drivers, total = [], sum(importance.values())
    for source in sorted(importance, key=importance.__getitem__, reverse=True):
        stretch, words = None, source
        if own := stretches[source]:
            weights = np.array([[weight[source, place.step, place.part] for place in own]])
            (first,), (last,) = strongest_interval(weights)
            stretch = replace(own[first], stop=own[last].stop)
            words = f"{source}, {describe_interval(own[first], own[last])}"
        if importance[source] > 0:
            ranks = tuple(own.get(source, len(own) + 1) for own in fold_ranks)
            size = float(importance[source])
            drivers.append(Driver(source, size, size / total, stretch, ranks, words))
    return drivers


def _ranks(attribution: Attribution) -> dict[str, int]:
    places = (-np.abs(attribution.by_source).sum(axis=0)).argsort(kind="stable").argsort() + 1
    return dict(zip(attribution.spans, places.tolist(), strict=True))


def rank_agreement(drivers: Sequence[Driver], top: int = 5) -> float | None:
    """The mean share of the strongest drivers that a single fold also ranks that high."""
    top = min(top, (len(drivers) + 1) // 2)
    ranks = np.array([driver.ranks for driver in drivers[:top]])
    return float((ranks <= top).mean()) if top and ranks.shape[1] > 1 else None
