"""A simulated bottling line: a bottle's fill depends on the last 100 readings of three machines.

Foam displaces drink. It builds up in the filler's bowl whenever the carbonator's pressure dips,
the more the warmer the drink was when it left the chiller a little earlier. It settles slowly,
and a purge of the bowl clears it. So what a reading means depends on what came before and after.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

READINGS = 100
SENSORS = ("chiller_temperature_c", "carbonator_pressure_bar", "filler_purge")
NOISE_ML = 0.3

_PIPE = 10  # readings that the drink takes from the chiller to the carbonator
_SETTLING = 0.99  # the share of foam that is left after one reading
_PURGES = 0.012  # per reading
_PRODUCTS = {"cola": 1.0, "lemonade": 0.7, "tonic": 1.3}  # how readily each foams


@dataclass(frozen=True)
class Bottling:
    bottles: pl.DataFrame  # a row per bottle: product, valve wear and fill
    readings: np.ndarray  # bottles x READINGS x SENSORS

    @property
    def traces(self) -> pl.DataFrame:
        """The readings, stacked."""
        count = len(self.bottles)
        keys = {
            "bottle": self.bottles["bottle"].gather(np.repeat(np.arange(count), READINGS)),
            "time_s": np.tile(np.arange(READINGS), count),
        }
        columns = self.readings.reshape(-1, len(SENSORS)).T
        return pl.DataFrame(keys | dict(zip(SENSORS, columns, strict=True)))


def _ar1_paths(rng: np.random.Generator, count: int, memory: float) -> np.ndarray:
    """Readings x bottles of an AR(1) process with unit variance."""
    path = rng.normal(size=(READINGS, count))
    for time in range(1, READINGS):
        path[time] = memory * path[time - 1] + np.sqrt(1 - memory**2) * path[time]
    return path


def simulate_bottling(bottles: int = 2000, seed: int = 0) -> Bottling:
    """Bottles that were sampled so far apart that they share no readings.

    Parameters
    ----------
    bottles, seed : int

    Returns
    -------
    Bottling
        The frame ``bottles``, and their sensors as the array ``readings`` or the frame ``traces``.
    """
    rng = np.random.default_rng(seed)
    warmth, pressure = _ar1_paths(rng, bottles, 0.9), _ar1_paths(rng, bottles, 0.7)
    purge = rng.random((READINGS, bottles)) < _PURGES
    foam = np.zeros(bottles)
    for time in range(_PIPE, READINGS):
        made = np.maximum(-pressure[time], 0) * np.maximum(1 + 0.6 * warmth[time - _PIPE], 0)
        foam = np.where(purge[time], 0, _SETTLING * foam + made)
    product, wear = rng.integers(len(_PRODUCTS), size=bottles), rng.random(bottles)
    foaming = np.array(list(_PRODUCTS.values()))[product]
    fill = 505 - 0.25 * foaming * foam - 1.5 * wear + rng.normal(0, NOISE_ML, bottles)
    table = {
        "bottle": [f"B{bottle + 1:05}" for bottle in range(bottles)],
        "product": np.array(list(_PRODUCTS))[product],
        "valve_wear": wear.round(2),
        "fill_ml": fill.round(2),
    }
    readings = np.stack([4 + 0.8 * warmth, 3.5 + 0.1 * pressure, purge], axis=2)
    return Bottling(pl.DataFrame(table), readings.swapaxes(0, 1).round(3))
