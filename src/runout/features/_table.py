"""Table columns as features: numbers, categories, missing values and pairs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from runout.data.codes import TableArrays, encode_labels
from runout.data.examples import FeatureKind, outputs_of, sample_rows
from runout.data.tags import saved
from runout.features._pairs import PairFeature, learn_pairs
from runout.features._sources import Feature, SourceRegion

_MOST_INDICATORS = 32
_MOST_CATEGORIES = 250
_FEWEST_TO_GROUP = 9  # past this many categories, boosting gains from splitting on sets of them
_FEWEST_MISSING = 5
_ROWS_TO_LEARN_FROM = 20_000


class ColumnArrays:
    """A table as arrays, made once and shared by every fold."""

    def __init__(self, table: TableArrays) -> None:
        self._table = table
        # Code -1 is missing.
        self.categories = {c.name: encode_labels(c) for c in table.others if c.dtype == pl.String}
        self._times = {
            c.name: c.cast(pl.Float64).to_numpy() for c in table.others if c.dtype != pl.String
        }

    @cached_property
    def numbers(self) -> dict[str, np.ndarray]:
        return {name: self.number(name) for name in self._table if name not in self.categories}

    def number(self, name: str) -> np.ndarray:
        return self._times[name] if name in self._times else self._table[name]

    def stacked(self, names: tuple[str, ...], rows: np.ndarray) -> np.ndarray:
        """Rows x these columns of numbers."""
        if not self._times and (block := self._table.block(names)) is not None:
            return block[:, rows].T
        vectors = [self.number(name)[rows] for name in names]
        return np.array(vectors).reshape(len(names), len(rows)).T


def _indicator(name: str, label: str) -> Feature:
    return Feature(
        f"{name} is {label}", {SourceRegion(name): 1.0}, opposite=f"{name} is not {label}"
    )


@saved("features.category_encoder")
@dataclass(frozen=True)
class CategoryEncoder:
    """An indicator per common category. A never-seen category sets none of them."""

    name: str
    categories: tuple[str, ...]  # commonest first

    def blocks(self, columns: ColumnArrays, rows: np.ndarray) -> list[np.ndarray]:
        labels, codes = columns.categories[self.name]
        place = {label: float(index) for index, label in enumerate(self.categories)}
        code = np.array([*(place.get(label, np.nan) for label in labels), np.nan])[codes[rows]]
        blocks = [code[:, None] == np.arange(len(self.categories[:_MOST_INDICATORS]))]
        blocks.append(codes[rows, None] < 0)
        return [*blocks, code[:, None]] if len(self.categories) >= _FEWEST_TO_GROUP else blocks

    @property
    def features(self) -> list[Feature]:
        labels = (*self.categories[:_MOST_INDICATORS], "missing")
        features = [_indicator(self.name, label) for label in labels]
        if len(self.categories) >= _FEWEST_TO_GROUP:
            features.append(
                Feature(self.name, {SourceRegion(self.name): 1.0}, FeatureKind.CATEGORY)
            )
        return features


@saved("features.table_encoder")
@dataclass(frozen=True)
class TableEncoder:
    numbers: tuple[str, ...]
    origins: NDArray[np.float64]  # subtracted first, so that float32 keeps the digits that vary
    often_missing: tuple[str, ...]
    categories: tuple[CategoryEncoder, ...]
    pairs: tuple[PairFeature, ...]

    @classmethod
    def learn(
        cls, columns: ColumnArrays, rows: np.ndarray, y: np.ndarray, classes: int
    ) -> "TableEncoder":
        categories = []
        for name, (labels, codes) in columns.categories.items():
            counts = np.bincount(codes[rows] + 1, minlength=len(labels) + 1)[1:]
            common = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
            categories.append(CategoryEncoder(name, tuple(labels[i] for i in common if counts[i])))

        rows = sample_rows(rows, _ROWS_TO_LEARN_FROM)
        sample = {name: values[rows] for name, values in columns.numbers.items()}
        origins: list[float] = []
        patterns: dict[bytes, str] = {}  # columns that go missing together need one indicator
        for name, values in sample.items():
            missing = np.isnan(values)
            known = np.sort(values[~missing])
            origins.append(known[len(known) // 2] if len(known) else 0.0)
            if missing.sum() >= _FEWEST_MISSING:
                patterns.setdefault(missing.tobytes(), name)
        pairs = learn_pairs(sample, outputs_of(y[rows], classes))
        missing_names = tuple(patterns.values())
        return cls(tuple(sample), np.array(origins), missing_names, tuple(categories), pairs)

    def blocks(self, columns: ColumnArrays, rows: np.ndarray) -> list[np.ndarray]:
        """Blocks of rows x features, in the order of ``features``."""
        paired = {n: columns.number(n) for pair in self.pairs for n in (pair.first, pair.second)}
        return [
            columns.stacked(self.numbers, rows) - self.origins,
            np.isnan(columns.stacked(self.often_missing, rows)),
            *(pair.values(paired, rows)[:, None] for pair in self.pairs),
            *(block for coder in self.categories for block in coder.blocks(columns, rows)),
        ]

    @property
    def kinds(self) -> list[FeatureKind]:
        return [feature.kind for feature in self.features]

    @property
    def places(self) -> list[SourceRegion]:
        return [SourceRegion(name) for name in (*self.numbers, *(c.name for c in self.categories))]

    @property
    def features(self) -> list[Feature]:
        return [
            *(
                Feature(name, {SourceRegion(name): 1.0}, origin=origin)
                for name, origin in zip(self.numbers, self.origins.tolist(), strict=True)
            ),
            *(_indicator(name, "missing") for name in self.often_missing),
            *(pair.feature for pair in self.pairs),
            *(feature for coder in self.categories for feature in coder.features),
        ]
