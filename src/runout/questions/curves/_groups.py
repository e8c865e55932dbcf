"""What sorts the units: supplementary columns, clusters, and the few that stand apart."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.cluster.vq import ClusterError, kmeans2
from scipy.spatial.distance import cdist
from scipy.special import fdtrc

from runout.data.errors import InputError
from runout.data.examples import sample_rows
from runout.data.formatting import number
from runout.questions.curves._sensors import Sensor
from runout.questions.curves.model import Clusters
from runout.schema.target import as_labels
from runout.survey.clusters import FEWEST_ROWS, split_at_valleys
from runout.validation.clusters import silhouette

_MOST_COLOURS, _MOST_LEVELS_OF_NUMBERS = 8, 5
_UNITS_TO_CLUSTER, _UNITS_TO_TEST = 4000, 20_000
_WELL_APART = 0.7  # a silhouette that no single cloud reaches
_COMPONENTS = 5
_CHANCE = 0.01
_ODDEST = 10


@dataclass(frozen=True)
class Grouping:
    """A column as a few named groups, and how much of the curves' variance goes with it."""

    name: str
    labels: tuple[str, ...]
    codes: np.ndarray  # -1 is blank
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
        share, chance = max(_explained(design, scores[rows]) for design in designs)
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


def _explained(design: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
    """The adjusted share of the scores' variance that a design explains, and its p-value."""
    if len(scores) < 4:
        return 0.0, 1.0
    centred = scores - scores.mean(axis=0)
    solution, _, rank, _ = np.linalg.lstsq(design, centred)
    scatter = centred.T @ centred
    used, left = rank - 1, len(scores) - rank
    if min(used, left) < 1 or not scatter.any():
        return 0.0, 1.0
    unexplained = max(((centred - design @ solution) ** 2).sum() / scatter.trace(), 1e-15)
    # Scores of unequal variance count as fewer scores of equal variance.
    effective = scatter.trace() ** 2 / (scatter**2).sum()
    ratio = max(1 - unexplained, 0) / used / (unexplained / left)
    chance = fdtrc(used * effective, left * effective, ratio)
    return max(float(1 - unexplained * (used + left) / left), 0.0), float(chance)


def find_clusters(scores: np.ndarray, count: int | None, seed: int) -> Clusters | None:
    """``count`` clusters by k-means; without a count, only those that a gap sets apart."""
    rows = sample_rows(np.flatnonzero(~np.isnan(scores[:, 0])), _UNITS_TO_CLUSTER)
    points, rng = scores[rows, :_COMPONENTS], np.random.default_rng(seed)
    distinct = len(np.unique(points, axis=0))
    if count and count > distinct:
        raise InputError(f"--clusters {count} is more than the {distinct} different curves.")
    by_valleys = count is None and len(points) >= FEWEST_ROWS
    if by_valleys:
        labels = split_at_valleys(
            np.clip(points, *np.quantile(points, [0.005, 0.995], axis=0)), rng
        )
    else:
        labels = _k_means(points, count, rng) if count else _well_apart(points, distinct, rng)
    if labels.max() == 0:
        return None
    largest_first = np.argsort(-np.bincount(labels), kind="stable")[: len(np.unique(labels))]
    centres = np.array([points[labels == label].mean(axis=0) for label in largest_first])
    within = np.vstack(
        [points[labels == k] - c for k, c in zip(largest_first, centres, strict=True)]
    )
    # A valley may lie in a minor score, which only its small spread within clusters brings out.
    scales = np.maximum(within.std(axis=0), 1e-6 * points.std())
    return Clusters(centres, scales if by_valleys else np.ones(len(scales)))


def _k_means(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The tightest of several tries."""
    tries = []
    for _ in range(10):
        with suppress(ClusterError):
            tries.append(kmeans2(points, count, 25, minit="++", missing="raise", seed=rng))
    if not tries:
        return np.zeros(len(points), np.int64)
    return min(tries, key=lambda found: ((points - found[0][found[1]]) ** 2).sum())[1]


def _well_apart(points: np.ndarray, distinct: int, rng: np.random.Generator) -> np.ndarray:
    """For too few units to show a valley: the k-means whose silhouette leaves no doubt, if any."""
    best, labels = _WELL_APART, np.zeros(len(points), np.int64)
    distances = cdist(points, points)
    for count in range(2, min(len(points) // 6, distinct, 5) + 1):
        tried = _k_means(points, count, rng)
        is_filled = np.bincount(tried, minlength=count).min() >= 4
        if is_filled and (width := silhouette(distances, tried)) > best:
            best, labels = width, tried
    return labels


@dataclass(frozen=True)
class Departure:
    """Where one unit's curve is farthest from another curve."""

    row: int
    sensor: Sensor
    size: float  # its oddness, or its distance from the ideal
    first: int  # grid points
    last: int
    by: float  # the largest difference, with its sign

    @classmethod
    def between(cls, sensor: Sensor, row: int, size: float, other: np.ndarray) -> "Departure":
        apart = sensor.observed(np.array([row]))[0] - other
        by = float(apart[np.nanargmax(np.abs(apart))])
        return cls(row, sensor, float(size), *sensor.axis.peak(apart * np.sign(by)), by)

    @property
    def where(self) -> str:
        return self.sensor.axis.words(self.first, self.last)


def oddest(sensors: Sequence[Sensor], oddness: np.ndarray) -> list[Departure]:
    """The oddest units, each on its oddest sensor, against the nearest ordinary curve."""
    worst = np.fmax.reduce(oddness)
    found = []
    for row in np.argsort(-worst, kind="stable")[:_ODDEST].tolist():
        if worst[row] > 0:
            sensor = sensors[int(np.nanargmax(oddness[:, row]))]
            scores = sensor.model.yardstick.tamed(sensor.measures.scores[row])
            found.append(
                Departure.between(sensor, row, worst[row], sensor.model.fit.fitted(scores))
            )
    return found


def farthest(sensor: Sensor) -> list[Departure]:
    """The units farthest from the sensor's ideal curve."""
    distances = sensor.measures.figures["distance"]
    rows = np.argsort(-distances, kind="stable")[:_ODDEST].tolist()
    target = sensor.model.ideal.target
    return [Departure.between(sensor, r, distances[r], target) for r in rows if distances[r] > 0]
