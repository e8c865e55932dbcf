"""A multilayer perceptron for regression, as plain arrays: two hidden layers, fitted by Adam."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from runout.data.tags import saved
from runout.models._members import Scaler

_BATCH = 192
_HIDDEN = (64, 32)
_RATE = 6e-3
_DECAY = 0.3
_JITTER = 0.015  # the standard deviation of input noise, against overfitting
_PATH_POINTS = 24


@saved("models.perceptron")
@dataclass(frozen=True)
class MLPMember:
    columns: NDArray[np.int64]
    scaler: Scaler
    weights: tuple[NDArray[np.float32], ...]
    biases: tuple[NDArray[np.float32], ...]

    def _inputs(self, x: np.ndarray) -> np.ndarray:
        return self.scaler.apply(x[:, self.columns]).astype(np.float64)

    def output(self, x: np.ndarray) -> np.ndarray:
        return _layers(self._inputs(x), self.weights, self.biases)[-1]

    @property
    def base(self) -> np.ndarray:
        return _layers(np.zeros((1, len(self.columns))), self.weights, self.biases)[-1][0]

    def contributions(self, x: np.ndarray) -> np.ndarray:
        """Integrated gradients from the mean row, with the error distributed by magnitude."""
        z = self._inputs(x)
        slopes = np.zeros((len(z), len(self.biases[0]), len(self.biases[-1])))
        for share in (np.arange(_PATH_POINTS) + 0.5) / _PATH_POINTS:
            _, first, second, _ = _layers(share * z, self.weights, self.biases)
            back = self.weights[1] @ ((second > 0)[:, :, None] * self.weights[2])
            slopes += (first > 0)[:, :, None] * back / _PATH_POINTS
        values = z[:, :, None] * (self.weights[0] @ slopes)
        missed = self.output(x) - self.base - values.sum(axis=1)
        sizes = np.abs(values) + 1e-300
        return values + missed[:, None] * sizes / sizes.sum(axis=1, keepdims=True)


def _layers(z: np.ndarray, weights: tuple, biases: tuple) -> list[np.ndarray]:
    layers = [z]
    for matrix, bias in zip(weights[:-1], biases, strict=False):
        layers.append(np.maximum(layers[-1] @ matrix + bias, 0))
    return [*layers, layers[-1] @ weights[-1] + biases[-1]]


def fit_mlp(
    x: np.ndarray,
    y: np.ndarray,
    seed: int,
    importance: tuple[float, ...],
    steps: int,
    *,
    at_least: np.ndarray | None = None,
) -> MLPMember:
    """Least squares on ``y`` (rows x outputs), each output counting by its ``importance``.

    Where ``at_least`` is set, ``y`` is only a lower bound and a higher output costs nothing.
    """
    rng, scaler = np.random.default_rng(seed), Scaler.learn(x)
    z = scaler.apply(x).astype(np.float32)
    centre, scale = y.mean(axis=0), np.where(np.ptp(y, axis=0) > 0, y.std(axis=0), 1.0)
    wanted = ((y - centre) / scale).astype(np.float32)
    ceiling = np.where(False if at_least is None else at_least, 0, np.full(y.shape, np.inf))
    ceiling, share = ceiling.astype(np.float32), np.array(importance, np.float32) / _BATCH

    sizes = (x.shape[1], *_HIDDEN, y.shape[1])
    flat, weights, biases = _parameters(sizes)
    gradient, weight_slopes, bias_slopes = _parameters(sizes)
    for matrix in weights:
        matrix[:] = rng.normal(0, len(matrix) ** -0.5, matrix.shape)
    momentum, energy = np.zeros_like(flat), np.zeros_like(flat)
    noise = _JITTER * rng.standard_normal((32 * _BATCH, z.shape[1]), dtype=np.float32)
    starts = rng.integers(0, len(noise) - _BATCH, steps)
    for step, rows in enumerate(rng.integers(0, len(z), (steps, _BATCH))):
        *layers, output = _layers(z[rows] + noise[starts[step] :][:_BATCH], weights, biases)
        error = np.minimum(output - wanted[rows], ceiling[rows]) * share
        for depth in (2, 1, 0):
            np.matmul(layers[depth].T, error, out=weight_slopes[depth])
            error.sum(axis=0, out=bias_slopes[depth])
            if depth:
                error = (error @ weights[depth].T) * (layers[depth] > 0)
        rate = _RATE * min((step + 1) / 50, 1 - step / steps)
        # The tiny terms keep idle weights from sinking into slow subnormal numbers.
        momentum += 0.1 * (gradient - momentum) + 1e-20
        energy += 0.01 * (gradient * gradient - energy) + 1e-20
        unbiased = (1 - 0.99 ** (step + 1)) ** 0.5
        flat -= rate * (unbiased * momentum / (np.sqrt(energy) + 1e-7) + _DECAY * flat)
    weights[-1][:] *= scale
    biases[-1][:] = biases[-1] * scale + centre
    return MLPMember(np.arange(x.shape[1]), scaler, weights, biases)


def _parameters(sizes: tuple[int, ...]) -> tuple[np.ndarray, tuple, tuple]:
    """One flat array, and its parts as weights and biases, so that a step updates all at once."""
    shapes = [*pairwise(sizes), *((size,) for size in sizes[1:])]
    ends = np.cumsum([np.prod(shape) for shape in shapes])
    flat = np.zeros(ends[-1], np.float32)
    parts = [a.reshape(shape) for a, shape in zip(np.split(flat, ends[:-1]), shapes, strict=True)]
    return flat, tuple(parts[: len(sizes) - 1]), tuple(parts[len(sizes) - 1 :])
