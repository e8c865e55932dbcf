"""Clustering of rows, with the traits of each cluster.

Rows are split repeatedly, each time at a valley in their density. k-means alone would return as
many clusters as it is asked for; here, data without a valley stays one cluster.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.cluster.vq import ClusterError, kmeans2

from runout.data.examples import sample_rows
from runout.data.formatting import number, percent
from runout.schema.hints import is_categorical
from runout.survey.drilldown import Factor
from runout.survey.factors import to_factor
from runout.survey.modes import find_valleys, resolution
from runout.survey.table import Codes, Floats, Mask, SurveyTable, to_floats

FEWEST_ROWS = 50
_MOST_ROWS, _MOST_COLUMNS = 4_000, 600
_MOST_CLUSTERS = 8
_SMALLEST_SHARE = 0.03
_COMPONENTS = 5
_MOST_AXES = 30
_MOST_TRAITS = 3


@dataclass(frozen=True)
class RowCluster:
    share: float
    traits: tuple[str, ...]  # how it differs from the other rows, most first


@dataclass(frozen=True)
class Clustering:
    """The result. ``clusters`` is empty where the rows form a single group."""

    clusters: tuple[RowCluster, ...]
    columns: int
    labels: Codes  # of the rows that were sampled
    plane: Floats  # those rows on the first two principal components

    @property
    def count(self) -> str:
        """The number of clusters in words, such as ``8 or more`` at the search's limit."""
        return f"{len(self.clusters)}{' or more' * (len(self.clusters) == _MOST_CLUSTERS)}"


def find_clusters(table: SurveyTable, columns: Sequence[str], seed: int) -> Clustering | None:
    """Cluster a sample of rows on their measurements; None if there are too few."""
    frame = table.frame[sample_rows(np.arange(len(table)), _MOST_ROWS)]
    columns = [name for name in columns if frame[name].drop_nulls().n_unique() > 1][:_MOST_COLUMNS]
    if len(frame) < FEWEST_ROWS or not columns:
        return None
    rng = np.random.default_rng(seed)
    points = np.column_stack([_standardise(to_floats(frame[name]), rng) for name in columns])
    labels = split_at_valleys(points, rng)
    labelled = [c for c in frame if c.name not in columns and is_categorical(c)]
    members = [labels == label for label in range(labels.max() + 1)] if labels.any() else []
    clusters = tuple(
        RowCluster(float(inside.mean()), _traits(frame, columns, points, labelled, inside))
        for inside in members
    )
    plane = np.column_stack([_components(points), rng.random(len(points))])[:, :2]
    return Clustering(clusters, len(columns), labels, plane)


def split_at_valleys(points: Floats, rng: np.random.Generator) -> Codes:
    """The cluster of each point, from 0 for the largest."""
    smallest = max(_SMALLEST_SHARE * len(points), 10)
    done: list[np.ndarray] = []
    pending = [np.arange(len(points))]
    while pending:
        rows = pending.pop(0)
        room = len(done) + len(pending) + 1 < _MOST_CLUSTERS
        if room and (side := _split(points[rows], smallest, rng)) is not None:
            pending += [rows[side], rows[~side]]
        else:
            done.append(rows)
    labels = np.zeros(len(points), dtype=np.int64)
    for label, rows in enumerate(sorted(done, key=len, reverse=True)):
        labels[rows] = label
    return labels


def _standardise(values: Floats, rng: np.random.Generator) -> Floats:
    """Standardise a column, removing false modes from blanks, outliers and coarse resolution."""
    known = values[~np.isnan(values)]
    filled = np.where(np.isnan(values), rng.choice(known, len(values)), values)
    filled += resolution(known) * rng.uniform(-0.5, 0.5, len(values))
    filled = np.clip(filled, *np.quantile(filled, [0.005, 0.995]))
    return (filled - filled.mean()) / (filled.std() or 1.0)


def _components(points: Floats) -> Floats:
    centred = points - points.mean(axis=0)
    _, directions = np.linalg.eigh(centred.T @ centred)
    return centred @ directions[:, ::-1][:, :_COMPONENTS]


def _split(points: Floats, smallest: float, rng: np.random.Generator) -> Mask | None:
    """The rows on one side of the clearest valley, if there is any."""
    best, side = 0.0, None
    for view in _projections(points, rng):
        for valley in find_valleys(view):
            merit = valley.depth**4 * valley.balance**0.25
            if merit > best and valley.balance * len(points) >= smallest:
                best, side = merit, view < valley.at
    return side


def _projections(points: Floats, rng: np.random.Generator) -> Iterator[Floats]:
    """Projections of the rows on the directions in which a valley is most likely."""
    scores = _components(points)
    yield from scores.T
    if points.shape[1] <= _MOST_AXES:  # among hundreds, one odd column makes no cluster
        yield from points.T
    try:
        centres, _ = kmeans2(scores, 2, minit="points", missing="raise", seed=rng)
    except ClusterError:
        return
    yield scores @ (centres[1] - centres[0])


def _traits(
    frame: pl.DataFrame,
    columns: Sequence[str],
    points: Floats,
    labelled: Sequence[pl.Series],
    inside: Mask,
) -> tuple[str, ...]:
    contrast = np.abs(points[inside].mean(axis=0) - points[~inside].mean(axis=0))
    traits = []
    for rank, i in enumerate(np.argsort(-contrast, kind="stable")[:_MOST_TRAITS]):
        here, rest = (frame[columns[i]].filter(rows).drop_nulls() for rows in (inside, ~inside))
        if len(here) and len(rest) and (rank == 0 or contrast[i] > 0.5):
            own, others = (float(np.median(to_floats(part))) for part in (here, rest))
            digits = next((d for d in range(3, 9) if number(own, d) != number(others, d)), 3)
            worded = f"{number(own, digits)} against {number(others, digits)}"
            traits.append(f"{columns[i]} {'high' if own > others else 'low'} ({worded})")
    return (*traits, *marking_levels(map(to_factor, labelled), inside, " = "))


def marking_levels(factors: Iterable[Factor], inside: Mask, separator: str) -> list[str]:
    """In words, the two levels that are most clearly commoner inside a cluster than outside."""
    marks = []
    for factor in factors if 0 < inside.sum() < len(inside) else ():
        code = int(np.bincount(factor.codes[inside] + 1).argmax()) - 1
        own, others = (float((factor.codes[rows] == code).mean()) for rows in (inside, ~inside))
        if code >= 0 and own - others > 0.4:
            level = f"{factor.name}{separator}{factor.levels[code]}"
            marks.append((others - own, f"{level} ({percent(own)} against {percent(others)})"))
    return [text for _, text in sorted(marks)[:2]]
