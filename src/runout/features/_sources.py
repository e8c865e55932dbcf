"""Where each feature comes from, so that reasons can be given in the engineer's terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from runout.data.examples import FeatureKind
from runout.data.formatting import number

STRETCHES = 8  # reasons name eighths of a segment


@dataclass(frozen=True)
class SourceRegion:
    """A table column, or an interval of one sensor's trace (``axis`` is then set)."""

    source: str
    axis: str = ""
    axis_unit: str = ""
    step: str | None = None
    part: int = 0  # which stretch of the step
    start: float = 0.0
    stop: float = 0.0


@dataclass(frozen=True)
class Feature:
    """One column of the matrix: its name, and each source region's share of its contribution."""

    name: str
    places: Mapping[SourceRegion, float]
    kind: FeatureKind = FeatureKind.NUMBER
    origin: float = 0.0  # was subtracted from its values
    opposite: str = ""  # of an indicator: the words for where it is not set


@dataclass(frozen=True)
class SourceShares:
    """The shares of all features as a sparse matrix, sorted by source region.

    Thousands of patterns come in runs that share one description, so a run has one set of entries.
    """

    places: tuple[SourceRegion, ...]  # those of one source stand together, in the trace's order
    first_feature: NDArray[np.int64]  # per run
    first_entry: NDArray[np.int64]  # per place
    run: NDArray[np.int64]
    share: NDArray[np.float64]

    @classmethod
    def of(cls, features: Sequence[Feature], order: Sequence[SourceRegion]) -> "SourceShares":
        """Collect the features' shares; ``order`` lists every region."""
        entries: dict[SourceRegion, list[tuple[int, float]]] = {place: [] for place in order}
        firsts = np.flatnonzero(np.diff(list(map(id, features)), prepend=0))
        for run, first in enumerate(firsts.tolist()):
            for place, share in features[first].places.items():
                entries[place].append((run, share))
        # Unused places stay, with a zero share, so that stretches remain neighbours.
        filled = [pairs or [(0, 0.0)] for pairs in entries.values()]
        runs, shares = map(np.array, zip(*chain(*filled), strict=True))
        return cls(tuple(entries), firsts, np.cumsum([0, *map(len, filled)])[:-1], runs, shares)

    def by_place(self, contributions: np.ndarray) -> NDArray[np.float64]:
        """Contributions from rows x features to rows x regions. Each row keeps its sum."""
        by_run = np.add.reduceat(contributions, self.first_feature, axis=1, dtype=np.float64)
        return np.add.reduceat(by_run.take(self.run, axis=1) * self.share, self.first_entry, axis=1)


def describe_interval(first: SourceRegion, last: SourceRegion | None = None) -> str:
    """A run of regions in words, such as ``step 4, 12 to 15 s``."""
    start, stop = first.start, (last or first).stop
    digits = 2 + max(int(np.log10(max(abs(start), abs(stop), 1e-300) / (stop - start or 1))), 0)
    span = f"{number(start, digits)} to {number(stop, digits)}"
    span = f"{span} {first.axis_unit}" if first.axis_unit else f"{first.axis} {span}"
    is_whole = last is not None and last.part - first.part == STRETCHES - 1
    if first.step is None:
        return span
    return f"step {first.step}, {span}" if stop > start and not is_whole else f"step {first.step}"
