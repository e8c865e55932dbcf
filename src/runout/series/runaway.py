"""A second opinion on wear that speeds up faster than a parabola can follow, as a crack does.

The curves have the slope ``(1 - q k t) ** (-1 / q)``, where ``t`` is 0 now and -1 at the start of
the fitted steps. ``k`` is the present rate of growth. A ``q`` of -1 is a parabola, 0 an
exponential, and above 0 Paris' law, which runs away in a finite time.
"""

import numpy as np

from runout.schema.steps.history import Floats

_K, _Q = (
    each.reshape(-1, 1, 1)
    for each in np.meshgrid(np.geomspace(0.3, 20, 24), np.linspace(-0.95, 0.85, 10))
)
_BINS = 48
_SHARE, _MOST_STEPS, _FEWEST_STEPS = 0.6, 600, 12  # of the past, that are fitted
_MOST_EXCESS = 2.0  # times the rise that is forecast


def _curves(t: Floats) -> Floats:
    """Curves x the two axes of ``t``."""
    return np.maximum(1 - _Q * _K * t, 1e-3) ** (1 - 1 / _Q) / (_K * (1 - _Q))


def runaway_excess(past: Floats, origins: np.ndarray, forecasts: Floats) -> Floats:
    """Origins x leads: how far the curves that fit each origin's past outrun ``forecasts``."""
    known = ~np.isnan(past)
    past = past[np.maximum.accumulate(np.where(known, np.arange(len(past)), known.argmax()))]
    spans, edges = np.minimum(_SHARE * origins, _MOST_STEPS)[:, None], np.linspace(-1, 0, _BINS + 1)
    totals = np.interp(
        origins[:, None] + spans * edges, np.arange(len(past) + 1), np.r_[0, past.cumsum()]
    )
    y = np.diff(totals) * _BINS / np.maximum(spans, 1)
    x = _curves((edges[1:] + edges[:-1])[None] / 2)[:, 0]
    x_mean, y_mean = x.mean(axis=1, keepdims=True), y.mean(axis=1, keepdims=True)
    x, y = x - x_mean, y - y_mean
    sizes = (x**2).sum(axis=1, keepdims=True)
    slopes = x @ y.T / sizes  # curves x origins
    squares = np.maximum((y**2).sum(axis=1) - slopes**2 * sizes, 1e-300)

    # Curves count by their likelihood, with fewer readings where errors run together.
    best, each = squares.argmin(axis=0), np.arange(len(origins))
    errors = y - slopes[best, each, None] * x[best]
    memory = ((errors[:, 1:] * errors[:, :-1]).sum(axis=1) / squares[best, each]).clip(0, 0.95)
    weights = (squares[best, each] / squares) ** (_BINS / 2 * (1 - memory) / (1 + memory))
    weights /= weights.sum(axis=0)

    # Curves are followed for some leads only, and the excess between those is straight.
    leads = np.arange(forecasts.shape[1])
    some = np.unique(np.geomspace(1, len(leads), 12).round().astype(int) - 1)
    ahead = _curves((some + 0.5) / np.maximum(spans, 1)) - x_mean[:, :, None]
    way, own = np.sign(slopes[best, each, None]), forecasts[:, some]
    most = _MOST_EXCESS * np.abs(own - (y_mean + y[:, -1:]))
    beyond = np.minimum(way * (y_mean + slopes[:, :, None] * ahead - own), most)
    excess = (
        way * np.maximum((weights[:, :, None] * beyond).sum(axis=0), 0) * (spans >= _FEWEST_STEPS)
    )
    return np.array([np.interp(leads, some, row) for row in np.nan_to_num(excess)])
