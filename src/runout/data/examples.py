"""A feature matrix with its outcomes: what every model is fitted to."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray


class FeatureKind(IntEnum):
    """What a column of a feature matrix holds, and so which models can use it."""

    NUMBER = 0
    CATEGORY = 1  # codes 0, 1, 2...; indicator columns say the same to other models
    FILTER = 2  # one of many weak responses that only a dense linear model gains from
    TEXTURE = 3  # the same, pooled over a whole curve, so the pattern's position is ignored
    SHAPE = 4  # a number without a physical meaning, such as a component's score
    PAIR = 5  # two columns combined, and picked for how well that fits the outcomes
    READING = 6  # one sensor at one point in time, for networks alone
    QUANTILE = 7  # one of many over intervals of a curve, for extra trees and ridge alone


NUMBERS = (FeatureKind.NUMBER, FeatureKind.SHAPE, FeatureKind.PAIR)
_MOST_STEPS = 48


@dataclass(frozen=True)
class SequenceColumns:
    """The columns of a feature matrix that a recurrent network reads."""

    readings: NDArray[np.int64]  # time x sensors, oldest first; -1 before a sensor's first
    static: NDArray[np.int64]

    @property
    def steps(self) -> NDArray[np.int64]:
        """``readings`` as inputs per step. A long sequence has several points in each step."""
        length, sensors = self.readings.shape
        together = -(-length // _MOST_STEPS)
        padded = np.pad(self.readings, ((-length % together, 0), (0, 0)), constant_values=-1)
        return padded.reshape(-1, together * sensors)


@dataclass(frozen=True)
class Examples:
    x: NDArray[np.floating]  # rows x features; NaN is missing
    y: NDArray[np.float64]  # numbers, or class codes
    classes: int  # 0 for a numeric target
    kinds: NDArray[np.int8]
    weights: NDArray[np.float64] | None = None
    course: SequenceColumns | None = None
    places: np.ndarray | None = None  # in an order along which the outcome may drift

    def only(self, rows: np.ndarray, columns: np.ndarray | None = None) -> "Examples":
        """A copy of some rows, and of some columns."""
        course = self.course if columns is None else None
        columns = np.arange(len(self.kinds)) if columns is None else columns
        weights = None if self.weights is None else self.weights[rows]
        is_every_row = np.array_equal(rows, np.arange(len(self.y)))
        x = self.x.take(columns, axis=1) if is_every_row else self.x[np.ix_(rows, columns)]
        places = None if self.places is None else self.places[rows]
        return Examples(x, self.y[rows], self.classes, self.kinds[columns], weights, course, places)

    @property
    def shares(self) -> NDArray[np.float64]:
        """The rows' weights, scaled to a mean of one."""
        return np.ones(len(self.y)) if self.weights is None else self.weights / self.weights.mean()

    @property
    def outputs(self) -> int:
        """How many numbers a model gives per row: one, or one per class past two."""
        return self.classes if self.classes > 2 else 1

    @property
    def targets(self) -> NDArray[np.float64]:
        """Rows x outputs: the numbers, or indicators of the classes."""
        return outputs_of(self.y, self.classes)

    def columns(self, *kinds: FeatureKind) -> NDArray[np.int64]:
        """The features of these kinds."""
        return np.flatnonzero(np.isin(self.kinds, kinds))


def outputs_of(y: np.ndarray, classes: int) -> NDArray[np.float64]:
    """Outcomes as a matrix with a column per model output."""
    return (y[:, None] == np.arange(classes)) * 1.0 if classes > 2 else y[:, None]


def sample_rows(rows: np.ndarray, most: int, seed: int = 0) -> np.ndarray:
    """At most ``most`` of the rows, drawn at random and kept in order."""
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(seed).choice(len(rows), most, replace=False))]
