"""What sorts the units: supplementary columns, clusters, and the few that stand apart."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from runout.data.errors import InputError
from runout.data.examples import sample_rows
from runout.data.formatting import number
from runout.functional import CurveClusters, explained_share, k_means, separated_clusters
from runout.questions.curves._sensors import FittedSensor
from runout.schema.target import as_labels
from runout.survey.clusters import FEWEST_ROWS, split_at_valleys
from runout.survey.drilldown import Factor

_MOST_COLOURS, _MOST_LEVELS_OF_NUMBERS = 8, 5
_UNITS_TO_CLUSTER, _UNITS_TO_TEST = 4000, 20_000
_COMPONENTS = 5
_CHANCE = 0.01
_ODDEST = 10


@dataclass(frozen=True)
class Grouping(Factor):
    """A column as a few named groups, and how much of the curves' variance goes with it."""

    share: float = 0.0
    is_clear: bool = False  # more than chance would give


def groupings(facts: pl.DataFrame, scores: np.ndarray, explained: float) -> list[Grouping]:
    """Every column that varies, the most telling first. ``explained`` is the scores' own share."""
    found = []
    for column in facts:
        if column.drop_nulls().n_unique() < 2:
            continue
        labels, codes = _groups_of(column)
        rows = sample_rows(np.flatnonzero((codes >= 0) & ~np.isnan(scores[:, 0])), _UNITS_TO_TEST)
        designs = [np.eye(len(labels))[codes[rows]]]
        if column.dtype != pl.String:
            values = column.to_physical().cast(pl.Float64).to_numpy()[rows]
            designs.append(np.column_stack([np.ones(len(rows)), _standard(values)]))
        share, chance = max(explained_share(design, scores[rows]) for design in designs)
        is_clear = chance < _CHANCE / facts.width
        found.append(Grouping(column.name, labels, codes, share * explained, is_clear))
    return sorted(found, key=lambda grouping: -grouping.share)


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1.0) if len(values) else values


def _groups_of(column: pl.Series) -> tuple[tuple[str, ...], np.ndarray]:
    known = column.drop_nulls()
    if column.dtype == pl.String or known.n_unique() <= _MOST_LEVELS_OF_NUMBERS:
        counts = (
            known.alias("level").value_counts().sort("count", "level", descending=[True, False])
        )
        crowded = counts.height > _MOST_COLOURS
        levels = counts["level"][: _MOST_COLOURS - crowded].sort()
        codes = column.replace_strict(levels, range(len(levels)), default=len(levels))
        labels = (*as_labels(levels), *["others"] * crowded)
        return labels, np.where(column.is_null().to_numpy(), -1, codes.to_numpy()).astype(np.int64)
    values = column.to_physical().cast(pl.Float64).to_numpy()
    cuts = np.unique(np.nanquantile(values, [1 / 3, 2 / 3], method="lower"))
    places = np.where(np.isnan(values), -1, np.searchsorted(cuts, values))
    words = []
    for place in range(places.max() + 1):
        part = column.filter(places == place).sort()
        ends = [number(e) if isinstance(e, float) else f"{e:%Y-%m-%d %H:%M}" for e in part[[0, -1]]]
        words.append(" to ".join(dict.fromkeys(ends)))
    return tuple(words), places


def find_clusters(scores: np.ndarray, count: int | None, seed: int) -> CurveClusters | None:
    """``count`` clusters by k-means; without a count, only those that a gap sets apart."""
    rows = sample_rows(np.flatnonzero(~np.isnan(scores[:, 0])), _UNITS_TO_CLUSTER)
    points, rng = scores[rows, :_COMPONENTS], np.random.default_rng(seed)
    distinct = len(np.unique(points, axis=0))
    if count and count > distinct:
        raise InputError(
            f"--clusters {count} is more than the {distinct} different curves.", option="clusters"
        )
    by_valleys = count is None and len(points) >= FEWEST_ROWS
    if by_valleys:
        clipped = np.clip(points, *np.quantile(points, [0.005, 0.995], axis=0))
        labels = split_at_valleys(clipped, rng)
    else:
        labels = k_means(points, count, rng) if count else separated_clusters(points, distinct, rng)
    # A valley may lie in a minor score, which only its small spread within clusters brings out.
    return CurveClusters.of(points, labels, scaled=by_valleys) if labels.any() else None


@dataclass(frozen=True)
class Departure:
    """Where one unit's curve is farthest from another curve."""

    row: int
    sensor: FittedSensor
    size: float  # its oddness, or its distance from the ideal
    first: int  # grid points
    last: int
    by: float  # the largest difference, with its sign

    @classmethod
    def between(cls, sensor: FittedSensor, row: int, size: float, other: np.ndarray) -> "Departure":
        apart = sensor.observed(np.array([row]))[0] - other
        by = float(apart[np.nanargmax(np.abs(apart))])
        return cls(row, sensor, float(size), *sensor.axis.peak(apart * np.sign(by)), by)

    @property
    def where(self) -> str:
        return self.sensor.axis.words(self.first, self.last)


def oddest(sensors: Sequence[FittedSensor], oddness: np.ndarray) -> list[Departure]:
    """The oddest units, each on its oddest sensor, against the nearest ordinary curve."""
    worst = np.fmax.reduce(oddness)
    found = []
    for row in np.argsort(-worst, kind="stable")[:_ODDEST].tolist():
        if worst[row] > 0:
            sensor = sensors[int(np.nanargmax(oddness[:, row]))]
            scores = sensor.model.yardstick.clipped(sensor.measures.scores[row])
            ordinary = sensor.fit.fitted(scores)
            found.append(Departure.between(sensor, row, worst[row], ordinary))
    return found


def farthest(sensor: FittedSensor) -> list[Departure]:
    """The units farthest from the sensor's ideal curve."""
    distances = sensor.measures.figures["distance"]
    rows = np.argsort(-distances, kind="stable")[:_ODDEST].tolist()
    target = sensor.model.ideal.target
    return [Departure.between(sensor, r, distances[r], target) for r in rows if distances[r] > 0]
