"""The simulated vibration of a motor whose bearing may have a fault."""

import numpy as np

# Nine balls of 7.94 mm on a pitch circle of 39.04 mm, as in a 6205.
GEOMETRY = (9, 7.94, 39.04)
# Per turn of the shaft: how often a fault strikes, and how often it passes through the load.
_ORDERS = {
    "outer race": (3.585, 0.0),
    "inner race": (5.415, 1.0),
    "rolling element": (4.713, 0.398),
}
_RINGING = 0.0012  # seconds


def simulate_vibration(
    fault: str | None = None,
    severity: float = 1.0,
    *,
    rpm: float = 1800,
    rate: float = 12_000,
    seconds: float = 1.0,
    seed: int = 0,
) -> np.ndarray:
    """A motor's vibration: shaft and gear tones, noise, and the impacts of any bearing fault.

    Parameters
    ----------
    fault : {"outer race", "inner race", "rolling element"}, optional
    severity : float
        A factor on the impacts.
    rpm, rate, seconds : float
        The shaft's speed, the sample rate in Hz, and the length.
    seed : int

    Returns
    -------
    array of shape (n_samples,)
        Acceleration in g.
    """
    rng, shaft = np.random.default_rng(seed), rpm / 60
    time = np.arange(round(seconds * rate)) / rate

    def tone(order: float) -> np.ndarray:
        return np.sin(2 * np.pi * (order * shaft * time + rng.random()))

    signal = 0.1 * tone(1) + 0.04 * tone(2) + 0.08 * tone(23) * (1 + 0.3 * tone(1))
    signal = (signal + rng.normal(0, 0.06, len(time))) * rng.lognormal(0, 0.08)
    if fault is None:
        return signal
    order, passing = _ORDERS[fault]
    gaps = rng.normal(
        1, 0.005, int(1.1 * order * shaft * seconds) + 2
    )  # the elements slip a little
    strikes = (np.cumsum(gaps) - rng.random()) / (order * shaft)
    strikes = strikes[(strikes >= 0) & (strikes < time[-1])]
    impacts = np.zeros(len(time))
    impacts[(strikes * rate).astype(int)] = 0.6 + 0.4 * np.cos(
        2 * np.pi * passing * shaft * strikes
    )
    after = time[time < 6 * _RINGING]
    ring = np.exp(-after / _RINGING) * np.sin(2 * np.pi * 0.28 * rate * after)
    return signal + 0.4 * severity * np.convolve(impacts, ring)[: len(time)]
