"""A heat map laid over its picture."""

import numpy as np
from numpy.typing import NDArray

_WARM, _HOT = np.array([1.0, 0.85, 0.1]), np.array([0.85, 0.15, 0.0])


def overlay_heatmap(pixels: np.ndarray, heat: np.ndarray) -> NDArray[np.uint8]:
    """The picture in grey: clear where ``heat`` is 0, then yellow, and red from 1."""
    from PIL import Image

    coarse = Image.fromarray(heat.astype(np.float32))
    fine = np.asarray(coarse.resize(pixels.shape[1::-1], Image.Resampling.BICUBIC))
    share = fine.clip(0, 1)[:, :, None]
    grey, cover = pixels.mean(axis=2, keepdims=True), 0.6 * np.minimum(2 * share, 1)
    colour = _WARM + (_HOT - _WARM) * share**2
    return (255 * (grey + (colour - grey) * cover)).round().astype(np.uint8)
