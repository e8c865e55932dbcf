"""Simulated pictures of brushed metal, some with a scratch or a stain."""

import numpy as np
from numpy.typing import NDArray

FLAWS = ("scratch", "stain")


def simulate_surface(
    flaw: str | None = None, size: int = 128, seed: int = 0
) -> tuple[NDArray[np.uint8], tuple[float, float]]:
    """A grey image of brushed metal.

    Parameters
    ----------
    flaw : {"scratch", "stain"}, optional
    size, seed : int

    Returns
    -------
    image : array of shape (size, size)
    centre : (x, y)
        The middle of the flaw, as shares of the width and height.
    """
    from scipy.ndimage import gaussian_filter

    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:size, :size] / size
    grain = gaussian_filter(rng.normal(size=(size, size)), (0.6, 5))
    shades = rng.normal(0.55, 0.03) + 0.15 * grain + rng.normal(0, 0.06) * (x - 0.5)
    (across, down), turn = rng.uniform(0.2, 0.8, 2).tolist(), rng.uniform(0.5, np.pi - 0.5)
    along = (x - across) * np.cos(turn) + (y - down) * np.sin(turn)
    aside = (y - down) * np.cos(turn) - (x - across) * np.sin(turn)
    if flaw == "scratch":
        shades += rng.uniform(0.15, 0.3) * np.exp(-((aside * size) ** 2) - (along / 0.12) ** 4)
    elif flaw == "stain":
        shades -= rng.uniform(0.15, 0.3) * np.exp(
            -(((along / 0.07) ** 2 + (aside / 0.05) ** 2) ** 2)
        )
    elif flaw is not None:
        raise ValueError(f"The flaws are {', '.join(FLAWS)}; got {flaw!r}.")
    return (255 * shades.clip(0, 1)).astype(np.uint8), (across, down)
