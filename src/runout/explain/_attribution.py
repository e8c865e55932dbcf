"""A blend's output, split among the source regions of its features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl

from runout.data.parallel import parallel_map, slices
from runout.data.units import prepend_keys
from runout.features import STRETCHES, FeatureCache, FeatureSet, SourceRegion
from runout.models import Blend, Member

_ROWS_PER_BLOCK = 256
_STANDS_OUT = 1.5  # times the mean of a step's stretches


@dataclass(frozen=True)
class Attribution:
    """For each unit, ``base`` plus its row of ``values`` is the blend's output."""

    rows: np.ndarray
    places: tuple[SourceRegion, ...]
    values: np.ndarray  # units x places
    base: np.ndarray

    @cached_property
    def edges(self) -> list[int]:
        """Where each source begins among ``places``, then their number."""
        names = [place.source for place in self.places]
        return [*(k for k, name in enumerate(names) if k == 0 or name != names[k - 1]), len(names)]

    @cached_property
    def spans(self) -> dict[str, slice]:
        """The slice of ``places`` that belongs to each source."""
        return {self.places[a].source: slice(a, b) for a, b in pairwise(self.edges)}

    @cached_property
    def by_source(self) -> np.ndarray:
        """Units x sources, in the order of ``spans``."""
        return np.add.reduceat(self.values, self.edges[:-1], axis=1)

    def of(self, source: str) -> np.ndarray:
        """One source's contribution to each unit."""
        return self.values[:, self.spans.get(source, slice(0))].sum(axis=1)

    def only(self, units: np.ndarray) -> "Attribution":
        return Attribution(self.rows[units], self.places, self.values[units], self.base[units])

    def within(self, codes: np.ndarray) -> "Attribution":
        """The same outputs, with what the units of one code share moved into ``base``."""
        own = codes[self.rows]
        shared = np.zeros((own.max(initial=0) + 1, self.values.shape[1]))
        np.add.at(shared, own, self.values)
        shared = shared[own] / np.bincount(own)[own, None]
        return Attribution(
            self.rows, self.places, self.values - shared, self.base + shared.sum(axis=1)
        )

    def joined(self, groups: Mapping[str, Sequence[str]]) -> "Attribution":
        """The same outputs, with what each group of sources contributes given to its key."""
        key = {name: k for k, names in groups.items() for name in names}
        places = [replace(each, source=key.get(each.source, each.source)) for each in self.places]
        index = {place: k for k, place in enumerate(dict.fromkeys(places))}
        values = np.zeros((len(index), len(self.rows)))
        for place, own in zip(places, self.values.T, strict=True):
            values[index[place]] += own
        return Attribution(self.rows, tuple(index), values.T, self.base)

    def frame(self) -> pl.DataFrame:
        """A column per source, then ``base`` and the ``output`` that they add up to."""
        each = pl.DataFrame(self.by_source, schema=list(self.spans), orient="row")
        totals = {"base": self.base, "output": self.base + self.values.sum(axis=1)}
        return prepend_keys(each, pl.DataFrame(totals))


def compute_attribution(
    features: FeatureSet,
    members: Sequence[Member],
    blend: Blend,
    store: FeatureCache,
    rows: np.ndarray,
    contrast: np.ndarray,
) -> Attribution:
    """Attribute the blend's output. ``contrast`` (rows x outputs) combines several outputs."""
    sources = features.sources
    values, base = np.empty((len(rows), len(sources.places))), np.empty(len(rows))

    def explain(part: slice) -> None:
        each, start = blend.contributions(members, features.matrix(store, rows[part]))
        values[part] = sources.by_place(np.einsum("rfo,ro->rf", each, contrast[part]))
        base[part] = contrast[part] @ start

    parallel_map(explain, slices(len(rows), _ROWS_PER_BLOCK), "Finding reasons")
    return Attribution(rows, sources.places, values, base)


def strongest_interval(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per row of one sensor's regions: the first and last of the run with the most weight.

    The run lies in the strongest step, and is the whole step if no part stands out.
    """
    steps = weights.reshape(len(weights), -1, STRETCHES)
    step = steps.sum(axis=2).argmax(axis=1)
    own = steps[np.arange(len(steps)), step]
    peak, height = own.argmax(axis=1)[:, None], own.max(axis=1, keepdims=True)
    # Whole-trace features add to every region alike, so heights count from the median.
    is_low = own < (height + np.maximum(np.median(own, axis=1, keepdims=True), 0)) / 2
    is_low &= height > _STANDS_OUT * own.mean(axis=1, keepdims=True)
    part = np.arange(STRETCHES)
    first = np.where(is_low & (part < peak), part + 1, 0).max(axis=1)
    last = np.where(is_low & (part > peak), part - 1, STRETCHES - 1).min(axis=1)
    return step * STRETCHES + first, step * STRETCHES + last
