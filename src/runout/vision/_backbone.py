"""A pretrained network as plain arrays, which a model file holds in full."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from runout.data.extras import require
from runout.data.tags import saved
from runout.vision._resnet import ResNet
from runout.vision._transformer import VisionTransformer
from runout.vision._weights import tensor

if TYPE_CHECKING:
    from torch import Tensor

_MOST_PATCH_WIDTH = 384


@contextmanager
def single_threaded_torch() -> Iterator[None]:
    """Run torch on one thread, so that no result depends on the number of cores."""
    torch = require("torch", "deep", "--images")
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@saved("vision.backbone")
@dataclass(frozen=True)
class Backbone:
    """A pretrained network. It takes one image at a time, as rows x columns x RGB from 0 to 1."""

    name: str
    network: ResNet | VisionTransformer
    mean: np.ndarray
    deviation: np.ndarray
    projection: np.ndarray | None = None  # narrows the patches of a wide network

    def _input(self, pixels: np.ndarray) -> "Tensor":
        return tensor((pixels - self.mean) / self.deviation)[None].permute(0, 3, 1, 2)

    def embedding(self, pixels: np.ndarray) -> NDArray[np.float32]:
        """One vector for the whole picture."""
        return self.network.embedding(self._input(pixels)).numpy()

    def patches(self, pixels: np.ndarray) -> NDArray[np.float32]:
        """Rows x columns x features: the network's features at each position."""
        patches = self.network.patches(self._input(pixels))[0].permute(1, 2, 0).numpy()
        return patches if self.projection is None else patches @ self.projection

    def for_patches(self) -> "Backbone":
        """This backbone without the layers that only embeddings need."""
        lean = replace(self, network=self.network.for_patches())
        width = lean.patches(np.zeros((2 * lean.network.multiple,) * 2 + (3,))).shape[2]
        if width <= _MOST_PATCH_WIDTH:
            return lean
        directions = np.random.default_rng(0).normal(size=(width, _MOST_PATCH_WIDTH))
        return replace(lean, projection=np.linalg.qr(directions)[0].astype(np.float32))
