"""The settings that the normal data covers. Outside them nothing can be expected."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from runout.data.formatting import distinct_numbers
from runout.data.tags import saved
from runout.models.detectors import QuadraticDistance
from runout.monitoring.sensor_data import SensorData

_GLITCH = 0.5  # of the span of nearly all values: further out, a value is not learned
_MARGIN = 0.15  # of that span, over which the regressions may be carried on
_NOVEL = 2.0  # times the largest distance of the normal rows from their centre


@saved("anomaly.seen_conditions")
@dataclass(frozen=True)
class SeenConditions:
    columns: np.ndarray
    bounds: np.ndarray  # the lowest and the highest value of each
    spans: np.ndarray
    distance: QuadraticDistance
    reach: float

    @classmethod
    def learn(cls, data: SensorData, normal: np.ndarray, settings: tuple[str, ...]) -> Self:
        columns = np.array([data.names.index(name) for name in settings])
        values = data.values[np.ix_(normal, columns)]
        low, high = np.nanquantile(values, [0.005, 0.995], axis=0)
        spans = np.where(high > low, high - low, np.nanmax(np.abs(values), axis=0) / 10 + 1e-12)
        values[(values < low - _GLITCH * spans) | (values > high + _GLITCH * spans)] = np.nan
        bounds = np.array([np.nanmin(values, axis=0), np.nanmax(values, axis=0)])
        whole = values[~np.isnan(values).any(axis=1)] / spans
        # The corners of the range count a little, so that a tight relation need not hold exactly.
        steps = np.eye(len(spans)) * np.sqrt(len(whole)) * _MARGIN / 10
        centre = bounds.mean(axis=0) / spans
        distance = QuadraticDistance.mahalanobis(np.vstack([whole, centre + steps, centre - steps]))
        return cls(columns, bounds, spans, distance, _NOVEL * distance.score(whole).max(initial=3))

    def reasons(self, data: SensorData) -> dict[str, np.ndarray]:
        """By their words, masks of the rows that cannot be judged. No two share a row."""
        values, found = data.values[:, self.columns], {}
        for k, own in enumerate(values.T):
            name, margin = data.names[self.columns[k]], _MARGIN * self.spans[k]
            seen = " to ".join(distinct_numbers(self.bounds[:, k]))
            found[f"{name} is blank"] = np.isnan(own)
            found[f"{name} is below the range of training ({seen})"] = (
                own < self.bounds[0, k] - margin
            )
            found[f"{name} is above the range of training ({seen})"] = (
                own > self.bounds[1, k] + margin
            )
        is_novel = self.distance.score(np.nan_to_num(values / self.spans)) > self.reach
        found["the settings were never seen together like this"] = is_novel
        is_taken = np.zeros(len(data), dtype=bool)
        for mask in found.values():
            mask &= ~is_taken
            is_taken |= mask
        return {words: mask for words, mask in found.items() if mask.any()}

    def unseen(self, data: SensorData) -> np.ndarray:
        return np.logical_or.reduce([np.zeros(len(data), bool), *self.reasons(data).values()])
