"""An embedding as features. Trees get its leading principal components, and ridge gets all."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from runout.data.examples import FeatureKind, sample_rows
from runout.data.tags import saved
from runout.data.units import Embedding
from runout.features._sources import Feature, SourceRegion

_COMPONENTS = 32
_ROWS_TO_LEARN_FROM = 600


@saved("features.embedding_encoder")
@dataclass(frozen=True)
class EmbeddingEncoder:
    name: str
    mean: NDArray[np.float32]
    loadings: NDArray[np.float32]  # dimensions x components
    labels: tuple[tuple[str, str], ...]

    @classmethod
    def learn(cls, embedding: Embedding, rows: np.ndarray) -> "EmbeddingEncoder":
        if embedding.labels:
            none = np.zeros((len(embedding.labels), 0), np.float32)
            return cls(embedding.name, none.sum(axis=1), none, embedding.labels)
        x = embedding.values[sample_rows(rows[embedding.present[rows]], _ROWS_TO_LEARN_FROM)]
        mean = x.sum(axis=0) / max(len(x), 1)
        scale = np.sqrt(((x - mean) ** 2).sum(axis=0) / max(len(x), 1))
        scale += 0.01 * scale.mean() + 1e-12
        z = ((x - mean) / scale).astype(np.float64)
        variances, vectors = np.linalg.eigh(z @ z.T)
        kept = np.flatnonzero(variances > 1e-6)[::-1][:_COMPONENTS]
        loadings = z.T @ vectors[:, kept] / np.sqrt(variances[kept]) / scale[:, None]
        return cls(embedding.name, mean.astype(np.float32), loadings.astype(np.float32), ())

    def blocks(self, embedding: Embedding, rows: np.ndarray) -> list[np.ndarray]:
        """Blocks of rows x features, in the order of ``features``."""
        values = embedding.values[rows]
        scores = (values - self.mean).astype(np.float64) @ self.loadings
        return [np.isnan(values).all(axis=1, keepdims=True), scores, values]

    @property
    def kinds(self) -> list[FeatureKind]:
        own = FeatureKind.NUMBER if self.labels else FeatureKind.FILTER
        return [
            FeatureKind.NUMBER,
            *[FeatureKind.SHAPE] * self.loadings.shape[1],
            *[own] * len(self.mean),
        ]

    @property
    def places(self) -> list[SourceRegion]:
        return [*dict.fromkeys(place for feature in self.features for place in feature.places)]

    @cached_property
    def features(self) -> list[Feature]:
        name, kinds = self.name, self.kinds[1:]
        labels = self.labels or [(name, f"pattern {k + 1} of {name}") for k in range(len(kinds))]
        whole = SourceRegion(f"whether there is a {name}" if self.labels else name)
        return [
            Feature(f"{name} is missing", {whole: 1.0}, opposite=f"there is a {name}"),
            *(
                Feature(words, {SourceRegion(source): 1.0}, kind)
                for (source, words), kind in zip(labels, kinds, strict=True)
            ),
        ]
