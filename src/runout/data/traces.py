"""Ragged sensor traces as flat arrays plus offsets."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Traces:
    """Sensors that share an axis. Unit ``i`` owns samples ``offsets[i]:offsets[i + 1]``.

    Within a unit ``along`` is finite and never falls; it may repeat. A unit may own no samples.
    Missing readings are NaN, and no reading is infinite.
    """

    sensors: tuple[str, ...]
    values: tuple[NDArray[np.float64], ...]  # one contiguous array per sensor
    along: NDArray[np.float64]  # dates and times are seconds since 1970
    offsets: NDArray[np.int64]
    axis: str  # the name of the column that `along` came from, or "sample"
    axis_unit: str = ""  # "s" for dates and times; empty where unknown
    steps: NDArray[np.int32] | None = None  # per sample, an index into `step_names`
    step_names: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> NDArray[np.int64]:
        """The number of samples of each unit."""
        return np.diff(self.offsets)

    @property
    def unit(self) -> str:
        """The unit of the axis, also where only its name gives it: ``time_s``, ``depth [mm]``."""
        named = re.search(
            r"[\[(]\s*([^\])]{1,8})[\])]\s*$|[_ ](ms|s|sec|min|h|nm|mm|hz)$", self.axis, re.I
        )
        return self.axis_unit or (named[1] or named[2] if named else "")

    def per_unit(self, reduce: np.ufunc, samples: np.ndarray) -> NDArray[np.float64]:
        """Reduce a value per sample to one per unit; NaN for a unit without samples."""
        result, present = np.full(len(self), np.nan), self.lengths > 0
        if present.any():
            result[present] = reduce.reduceat(samples, self.offsets[:-1][present])
        return result

    def count_per_unit(self, mask: np.ndarray) -> NDArray[np.int64]:
        """How many of each unit's samples are in the mask."""
        counts, present = np.zeros(len(self), np.int64), self.lengths > 0
        if present.any():
            counts[present] = np.add.reduceat(mask, self.offsets[:-1][present], dtype=np.int64)
        return counts

    def samples_of(self, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The samples of these units, and each unit's offset in them."""
        return gather_runs(self.offsets[units], self.offsets[units + 1] - self.offsets[units])

    @property
    def by_sensor(self) -> dict[str, NDArray[np.float64]]:
        return dict(zip(self.sensors, self.values, strict=True))

    @property
    def starts(self) -> NDArray[np.float64]:
        """Where on the axis each unit's trace begins."""
        return self.per_unit(np.minimum, self.along)

    @property
    def durations(self) -> NDArray[np.float64]:
        """How far each unit's trace runs along the axis."""
        return self.per_unit(np.maximum, self.along) - self.starts

    def only(self, sensors: Collection[str]) -> "Traces":
        """The same traces with just these sensors."""
        kept = [index for index, name in enumerate(self.sensors) if name in sensors]
        names = tuple(self.sensors[index] for index in kept)
        return replace(self, sensors=names, values=tuple(self.values[index] for index in kept))

    def up_to(self, duration: float) -> "Traces":
        """Only the samples within ``duration`` of each unit's first."""
        return self._with_samples(self.along - np.repeat(self.starts, self.lengths) <= duration)

    def of_units(self, wanted: np.ndarray) -> "Traces":
        """The same units, but those outside a mask have no samples."""
        return self._with_samples(np.repeat(wanted, self.lengths))

    def _with_samples(self, mask: np.ndarray) -> "Traces":
        kept = np.flatnonzero(mask)
        return replace(
            self,
            values=tuple(values[kept] for values in self.values),
            along=self.along[kept],
            offsets=np.searchsorted(kept, self.offsets),
            steps=None if self.steps is None else self.steps[kept],
        )


def gather_runs(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices of these runs in a flat array, and each run's offset among those indices."""
    offsets = np.r_[0, np.cumsum(lengths)]
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths), offsets


def hold_last_value(values: np.ndarray, starts: np.ndarray | None = None) -> np.ndarray:
    """Fill each NaN with the last value in its column, but not across rows marked in ``starts``."""
    missing = np.isnan(values) if starts is None else np.isnan(values) & ~starts[:, None]
    if not missing.any():
        return values
    source = np.where(missing, 0, np.arange(len(values))[:, None])
    return np.take_along_axis(values, np.maximum.accumulate(source, axis=0), axis=0)
