"""The fitted network as plain arrays, and its forward pass."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from runout.data.parallel import parallel_map, slices
from runout.data.tags import saved
from runout.models._members import Scaler

SIDE = 48
_STEPS = (2 * np.arange(SIDE) + 1 - SIDE) / SIDE
_RADIUS = np.hypot(_STEPS, _STEPS[:, None]).astype(np.float32)[..., None]
_MAPS_AT_ONCE = 32


def input_channels(pictures: np.ndarray) -> np.ndarray:
    """The images' own channels, and the radius, which a convolution cannot compute."""
    radius = np.broadcast_to(_RADIUS, (len(pictures), SIDE, SIDE, 1))
    return np.concatenate([pictures / np.float32(255), radius], axis=3)


@saved("map_network.convolution")
@dataclass(frozen=True)
class MapConvolution:
    """A convolution with its batch normalisation folded in, followed by a ReLU."""

    weights: NDArray[np.float32]  # rows x columns x inputs x outputs
    bias: NDArray[np.float32]
    stride: int

    def __call__(self, x: np.ndarray) -> np.ndarray:
        size = len(self.weights)
        border = ((size - 1) // 2,) * 2
        windows = sliding_window_view(
            np.pad(x, ((0, 0), border, border, (0, 0))), (size, size), (1, 2)
        )
        patches = windows[:, :: self.stride, :: self.stride].transpose(0, 1, 2, 4, 5, 3)
        return np.maximum(np.tensordot(patches, self.weights, 3) + self.bias, 0)


@saved("map_network.model")
@dataclass(frozen=True)
class MapNet:
    """Convolutions, pooled by mean and maximum; a hidden layer joins them with map features."""

    layers: tuple[MapConvolution, ...]
    columns: NDArray[np.int64]
    scaler: Scaler
    hidden_weights: NDArray[np.float32]
    hidden_bias: NDArray[np.float32]
    weights: NDArray[np.float32]
    bias: NDArray[np.float32]

    def output(self, pictures: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Maps x outputs."""

        def forward(part: slice) -> np.ndarray:
            x = input_channels(pictures[part])
            for layer in self.layers:
                x = layer(x)
            z = self.scaler.apply(features[part, self.columns])
            joined = np.hstack([x.mean(axis=(1, 2)), x.max(axis=(1, 2)), z])
            hidden = np.maximum(joined @ self.hidden_weights + self.hidden_bias, 0)
            return hidden @ self.weights + self.bias

        parts = parallel_map(forward, slices(len(pictures), _MAPS_AT_ONCE))
        return np.concatenate([np.zeros((0, len(self.bias))), *parts])
