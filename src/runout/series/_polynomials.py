"""Lag polynomials of seasonal ARIMA models, as kernels.

A ``shape`` is (p, d, q, P, D, Q, period). Coefficients come in the order AR, MA, seasonal AR,
seasonal MA, with the signs of y[t] = ar y[t-1] + ... + e[t] + ma e[t-1] + ...
"""

import numpy as np

from runout.data.kernels import kernel


@kernel
def multiply_polynomials(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    result = np.zeros(len(first) + len(second) - 1)
    for i in range(len(first)):
        if first[i] != 0:
            for j in range(len(second)):
                result[i + j] += first[i] * second[j]
    return result


@kernel
def _factor(coefficients: np.ndarray, start: int, count: int, lag: int, sign: float) -> np.ndarray:
    result = np.zeros(count * lag + 1)
    result[0] = 1.0
    for i in range(count):
        result[(i + 1) * lag] = sign * coefficients[start + i]
    return result


@kernel
def polynomials(
    coefficients: np.ndarray, shape: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The AR, MA and differencing polynomials, multiplied out, each with its leading 1."""
    p, q, period = shape[0], shape[2], shape[6]
    one = min(period, 1)  # a typed 1: a literal would compile `_factor` a second time
    zero = one - one
    ar = multiply_polynomials(
        _factor(coefficients, p + q, shape[3], period, -1.0),
        _factor(coefficients, zero, p, one, -1.0),
    )
    ma = multiply_polynomials(
        _factor(coefficients, p + q + shape[3], shape[5], period, 1.0),
        _factor(coefficients, p, q, one, 1.0),
    )
    unit = _factor(coefficients, zero, zero, one, 1.0)
    differences = unit
    for i in range(shape[1] + shape[4]):
        lag = one if i < shape[1] else period
        differences = multiply_polynomials(_factor(unit, zero, one, lag, -1.0), differences)
    return ar, ma, differences


@kernel
def impulse_response(ar: np.ndarray, ma: np.ndarray, count: int) -> np.ndarray:
    """The first terms of ma / ar: what one shock does to the readings that follow."""
    response = np.zeros(count)
    for i in range(count):
        total = ma[i] if i < len(ma) else 0.0
        for j in range(1, min(i + 1, len(ar))):
            total -= ar[j] * response[i - j]
        response[i] = total
    return response


@kernel
def step_up(values: np.ndarray, order: int) -> None:
    """Levinson's step in place: ``values[order]`` is the next partial autocorrelation."""
    partial = values[order]
    for i in range((order + 1) // 2):
        low, high = values[i], values[order - 1 - i]
        values[i], values[order - 1 - i] = low - partial * high, high - partial * low


@kernel
def to_partials(values: np.ndarray) -> bool:
    """Turn AR coefficients into partial autocorrelations in place; False if not stationary."""
    for order in range(len(values) - 1, -1, -1):
        partial = values[order]
        if not abs(partial) < 1:
            return False
        scale = 1 / (1 - partial * partial)
        for i in range((order + 1) // 2):
            low, high = values[i], values[order - 1 - i]
            values[i] = (low + partial * high) * scale
            values[order - 1 - i] = (high + partial * low) * scale
    return True


@kernel
def from_partials(partials: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Partials inside (-1, 1) give exactly the stationary and invertible models."""
    coefficients, start = partials.copy(), 0
    for part in range(4):
        count = shape[(0, 2, 3, 5)[part]]
        own = coefficients[start : start + count]
        for order in range(count):
            step_up(own, order)
        for i in range(count * (part % 2)):
            own[i] = -own[i]
        start += count
    return coefficients


@kernel
def autocovariances(ar: np.ndarray, ma: np.ndarray) -> np.ndarray:
    """At lags 0 to p for shocks of variance 1, in O(p^2). NaN if the model is not stationary."""
    p, q = len(ar) - 1, len(ma) - 1
    values, pure, result = np.zeros(p), np.zeros(p + q + 1), np.zeros(p + 1)
    for i in range(p):
        values[i] = -ar[i + 1]
    pure[0], left = 1.0, 1.0 if to_partials(values) else np.nan
    for lag in range(1, p + q + 1):
        for j in range(min(lag - 1, p)):
            pure[lag] += values[j] * pure[lag - 1 - j]
        if lag <= p:
            pure[lag] += values[lag - 1] * left
            left *= 1 - values[lag - 1] * values[lag - 1]
            step_up(values, lag - 1)
    for i in range(q + 1):
        for j in range(q + 1 if ma[i] != 0 else 0):
            if ma[j] != 0:
                for lag in range(p + 1):
                    result[lag] += ma[i] * ma[j] * pure[abs(lag + i - j)] / left
    return result
