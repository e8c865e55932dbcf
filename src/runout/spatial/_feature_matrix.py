"""Features of maps, each with its source in the engineer's words."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

# A "shape" stays as it is when the wafer is turned or flipped, and a "place" does not. A "field"
# is one point of the smoothed map, for a spatial kernel. A "size" describes the grid itself, and a
# "count" is for reports, not models.
Use = Literal["shape", "place", "field", "size", "count"]


@dataclass(frozen=True)
class MapFeature:
    source: str  # what several features say together, such as "failures at the edge"
    name: str
    use: Use = "shape"


Columns = dict[MapFeature, np.ndarray]


@dataclass(frozen=True)
class MapFeatureMatrix:
    """A row per map, which depends on that map alone; all NaN for an empty one."""

    features: tuple[MapFeature, ...]
    x: NDArray[np.floating]

    @property
    def is_known(self) -> NDArray[np.bool_]:
        """Per row, whether its map has any data."""
        return np.asarray(~np.isnan(self.x).all(axis=1))

    def columns(self, *uses: Use) -> NDArray[np.int64]:
        """The features of these uses."""
        return np.flatnonzero([feature.use in uses for feature in self.features])

    def __getitem__(self, name: str) -> np.ndarray:
        return self.x[:, [feature.name for feature in self.features].index(name)]
