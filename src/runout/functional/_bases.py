"""Basis functions for curves. Each basis is a matrix of points x functions."""

from math import comb

import numpy as np


def bsplines(x: np.ndarray, knots: int, degree: int, *, clamped: bool = True) -> np.ndarray:
    """B-splines with ``knots`` even inner knots between the ends of ``x``.

    Unclamped ones are all alike, so that differences of their coefficients measure roughness.
    """
    from scipy.interpolate import BSpline

    edges = np.arange(-degree, knots + 2 + degree) / (knots + 1)
    edges = np.clip(edges, 0, 1) if clamped else edges
    return BSpline(edges, np.eye(knots + 1 + degree), degree)((x - x[0]) / (x[-1] - x[0]))


def roughness(size: int) -> np.ndarray:
    """The quadratic form that sums the squared second differences of coefficients."""
    second = np.diff(np.eye(size), 2, axis=0)
    return second.T @ second


def fourier(x: np.ndarray, pairs: int, period: float) -> np.ndarray:
    """A constant, then the sine and cosine of each harmonic."""
    angles = 2 * np.pi * np.outer((x - x[0]) / period, np.arange(1, pairs + 1))
    waves = np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(len(x), -1)
    return np.column_stack([np.ones(len(x)), waves])


def daubechies_filter(degree: int) -> np.ndarray:
    """The shortest orthogonal low-pass filter that reproduces polynomials; 0 gives Haar's."""
    roots = np.roots([comb(degree + k, k) for k in range(degree, -1, -1)]).astype(complex)
    middle = 1 - 2 * roots
    pair = middle + np.sqrt(middle**2 - 1)
    inside = np.where(np.abs(pair) < 1, pair, 1 / pair)
    taps = np.poly(np.r_[-np.ones(degree + 1), inside]).real
    return taps * np.sqrt(2) / taps.sum()


def strongest_wavelets(curves: np.ndarray, degree: int, most: int) -> np.ndarray:
    """A constant, then the wavelets with the most energy over all curves, strongest first."""
    points = curves.shape[1]
    size = 1 << (points - 1).bit_length()
    low = daubechies_filter(degree)
    high = low[::-1] * (-1) ** np.arange(len(low))
    # The transform is periodic, so a ramp leads from each curve's end back to its start.
    ramp = np.linspace(0, 1, size - points + 2)[1:-1]
    rest = np.hstack([curves, curves[:, -1:] + (curves[:, :1] - curves[:, -1:]) * ramp]).T
    energy = np.zeros(size)  # the details of a level with n of them lie at n to 2n
    while (half := len(rest) // 2) > 0:
        windows = rest[(2 * np.arange(half) + np.arange(len(low))[:, None]) % len(rest)]
        energy[half : 2 * half] = (np.tensordot(high, windows, 1) ** 2).sum(axis=1)
        rest = np.tensordot(low, windows, 1)
    kept = np.r_[0, 1 + np.argsort(-energy[1:], kind="stable")][:most]
    coefficients = (np.arange(size)[:, None] == kept) * 1.0
    functions = coefficients[:1]
    while (half := len(functions)) < size:
        finer = np.zeros((2 * half, len(kept)))
        for tap in range(len(low)):
            part = low[tap] * functions + high[tap] * coefficients[half : 2 * half]
            finer[(2 * np.arange(half) + tap) % (2 * half)] += part
        functions = finer
    return functions[:points]
