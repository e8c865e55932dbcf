"""Synthetic units that take each input from a real unit: for permutation, LIME and what-if."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from runout.data.examples import FeatureKind
from runout.features._feature_set import FeatureCache, FeatureSet


class FeaturePerturber:
    """Swaps sources between units. A unit is identified by its index in ``rows``."""

    def __init__(self, features: FeatureSet, store: FeatureCache, rows: np.ndarray) -> None:
        self.features, self.rows, self.x = features, rows, features.matrix(store, rows)
        self._numbers = {name: values[rows] for name, values in store.columns.numbers.items()}
        pairs = {pair.feature.name: pair for pair in features.table.pairs}
        self._pairs = {}
        self._own: defaultdict[str, list[int]] = defaultdict(list)
        for column, feature in enumerate(features.features):
            first, *others = {place.source for place in feature.places}
            if others:
                self._pairs[column] = pairs[feature.name]
            else:
                self._own[first].append(column)

    def mixed(self, units: np.ndarray, donors: Mapping[str, np.ndarray]) -> np.ndarray:
        """The features of ``units``, with the sources in ``donors`` taken from those units."""
        x = self.x[units]
        for source, taken in donors.items():
            x[:, self._own[source]] = self.x[:, self._own[source]][taken]
        for column, pair in self._pairs.items():
            parts = {
                name: self._numbers[name][donors.get(name, units)]
                for name in (pair.first, pair.second)
            }
            x[:, column] = pair.values(parts, np.arange(len(units)))
        return x

    def plain_feature(self, source: str, like: np.ndarray) -> int | None:
        """The column of the source's numeric feature most correlated with ``like``."""
        plain = [
            k for k in self._own[source] if self.features.features[k].kind == FeatureKind.NUMBER
        ]
        if not plain:
            return None
        values = self.x[:, plain].astype(np.float64)
        known = ~np.isnan(values)
        centred = np.where(
            known, values - np.nansum(values, axis=0) / np.maximum(known.sum(axis=0), 1), 0
        )
        best = int(
            np.argmax(
                np.abs((like - like.mean()) @ centred) / (np.linalg.norm(centred, axis=0) + 1e-300)
            )
        )
        return plain[best]
