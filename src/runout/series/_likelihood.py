"""The exact likelihood of a regression with ARIMA errors, and its maximisation.

The shocks' variance and the regression are solved in closed form at every step, so the search is
over the ARMA coefficients alone, as partial autocorrelations in a box.
"""

import numpy as np

from runout.data.kernels import kernel
from runout.series._kalman import predict_one_step
from runout.series._polynomials import from_partials, step_up, to_partials

BOUND = 0.9999
_NUDGE = 1e-6
_REDUNDANT = 1e-20  # of its sum of squares is all that a regressor adds to those before it
PERFECT = 1e-24


@kernel
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    """Four running sums, since the compiler may not reorder one."""
    a = b = c = d = 0.0
    whole = len(first) // 4
    for i in range(whole):
        a += first[4 * i] * second[4 * i]
        b += first[4 * i + 1] * second[4 * i + 1]
        c += first[4 * i + 2] * second[4 * i + 2]
        d += first[4 * i + 3] * second[4 * i + 3]
    for i in range(4 * whole, len(first)):
        a += first[i] * second[i]
    return a + b + c + d


@kernel
def _add(target: np.ndarray, scale: float, source: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] += scale * source[i]


@kernel
def _solve(matrix: np.ndarray, values: np.ndarray) -> None:
    """Solve a positive definite system in place."""
    for i in range(len(values)):
        for j in range(len(values)):
            if j != i:
                share = matrix[j, i] / matrix[i, i]
                _add(matrix[j], -share, matrix[i])
                values[j] -= share * values[i]
    for i in range(len(values)):
        values[i] /= matrix[i, i]


@kernel
def profile_likelihood(
    coefficients: np.ndarray,
    shape: np.ndarray,
    data: np.ndarray,
    errors: np.ndarray,
    effects: np.ndarray,
    triangle: np.ndarray,
) -> tuple[float, float, int]:
    """The sum of squared standardised errors, the log-determinant and the readings that count.

    Row 0 of ``data`` is regressed on the others by generalised least squares. That fills in their
    ``effects``, the R of their QR decomposition and, in ``errors[0]``, what is left. A regressor
    that adds nothing gets no effect and a zero on the diagonal.
    """
    variance = predict_one_step(coefficients, shape, data, np.inf, errors)
    determinant, count, last, log, weight = 0.0, 0, 1.0, 0.0, 1.0
    for t in range(len(variance)):
        if variance[t] == np.inf or data[0, t] != data[0, t]:
            variance[t] = 0.0
            continue
        if variance[t] != last:
            last, log, weight = variance[t], np.log(variance[t]), 1 / np.sqrt(variance[t])
        determinant, count, variance[t] = determinant + log, count + 1, weight
    for row in range(len(data)):
        for t in range(len(variance)):
            error = (data[row, t] - errors[row, t]) * variance[t]
            errors[row, t] = error if variance[t] != 0 else 0.0

    columns = len(data) - 1
    for i in range(columns):
        own = errors[i + 1]
        size = _dot(own, own)
        is_new = size > _REDUNDANT * _dot(data[i + 1], data[i + 1])
        triangle[i, i], inverse = (np.sqrt(size), 1 / size) if is_new else (0.0, 0.0)
        for j in range(i + 1, columns):
            share = _dot(own, errors[j + 1]) * inverse
            triangle[i, j] = share * triangle[i, i]
            _add(errors[j + 1], -share, own)
        effects[i] = _dot(own, errors[0]) * inverse
        _add(errors[0], -effects[i], own)
    for i in range(columns - 1, -1, -1):
        for j in range(i + 1, columns if triangle[i, i] > 0 else 0):
            effects[i] -= triangle[i, j] / triangle[i, i] * effects[j]
    return _dot(errors[0], errors[0]), determinant, count


@kernel
def initial_partials(errors: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Starting values by Hannan and Rissanen: regress on lags and a long AR model's residuals."""
    count, size = len(errors), shape[0] + shape[2] + shape[3] + shape[5]
    partials, shocks = np.zeros(size), errors.copy()
    longest = min(12 + 2 * shape[6] * shape[5], count // 4) if shape[2] + shape[5] else 0
    covariances, ar = np.zeros(longest + 1), np.zeros(longest)
    for lag in range(longest + 1):
        covariances[lag] = _dot(errors[lag:], errors[: count - lag])
    left = covariances[0]
    for order in range(longest):
        ar[order] = covariances[order + 1] / left
        for j in range(order):
            ar[order] -= ar[j] * covariances[order - j] / left
        left *= 1 - ar[order] * ar[order]
        step_up(ar, order)
    for lag in range(1, longest + 1):
        _add(shocks[lag:], -ar[lag - 1], errors[: count - lag])

    past, matrix, row = np.zeros((size, count)), np.zeros((size, size)), 0
    for part in range(4):
        for order in range(shape[(0, 2, 3, 5)[part]]):
            lag = min((order + 1) * (shape[6] if part > 1 else 1), count)
            _add(past[row, lag:], -1.0 if part % 2 else 1.0, shocks if part % 2 else errors)
            row += 1
    for i in range(size):
        partials[i] = _dot(past[i], errors)
        for j in range(i + 1):
            matrix[i, j] = matrix[j, i] = _dot(past[i], past[j])
        matrix[i, i] += 1e-4 * covariances[0]
    _solve(matrix, partials)
    row = 0
    for part in range(4):
        own = partials[row : row + shape[(0, 2, 3, 5)[part]]]
        is_inside = to_partials(own)
        for i in range(len(own)):
            bound = 0.99 if is_inside and part % 2 == 0 else 0.9
            own[i] = min(max(own[i], -bound), bound) if own[i] == own[i] else 0.0
        row += len(own)
    return partials


@kernel
def _jacobian(
    partials: np.ndarray, shape: np.ndarray, rest: np.ndarray, determinant: float, base: np.ndarray
) -> np.ndarray:
    """The Jacobian of the errors by the partials, scaled so that their squares are the loss."""
    slopes, nothing = np.empty((len(partials), len(base))), np.zeros((0, 0))
    for i in range(len(partials)):
        moved, nudge = partials.copy(), -_NUDGE if partials[i] > 0 else _NUDGE
        moved[i] += nudge
        _, other, count = profile_likelihood(
            from_partials(moved, shape), shape, rest, slopes[i : i + 1], moved, nothing
        )
        scale, inverse = np.exp((other - determinant) / (2 * count)), 1 / nudge
        for t in range(len(base)):
            slopes[i, t] = (slopes[i, t] * scale - base[t]) * inverse
    return slopes


@kernel
def _bfgs_update(curvature: np.ndarray, step: np.ndarray, change: np.ndarray) -> None:
    """The BFGS update, damped after Powell so that it stays positive definite."""
    pushed = np.zeros(len(step))
    for i in range(len(step)):
        pushed[i] = _dot(curvature[i], step)
    expected, found = _dot(step, pushed), _dot(step, change)
    if found < 0.2 * expected:
        _add(change, (0.2 * expected - found) / (0.8 * expected), pushed)
        scale = 0.2 * expected / _dot(step, change)
        _add(change, scale - 1, change)
        found = 0.2 * expected
    for i in range(len(step) if expected > 0 else 0):
        _add(curvature[i], change[i] / found, change)
        _add(curvature[i], -pushed[i] / expected, pushed)


@kernel
def _newton_step(
    partials: np.ndarray, gradient: np.ndarray, curvature: np.ndarray, damping: float
) -> np.ndarray:
    """A damped Newton step. A partial at its bound stays there if the gradient points outward."""
    matrix, step = curvature.copy(), np.zeros(len(partials))
    for i in range(len(step)):
        is_held = abs(partials[i]) >= BOUND and partials[i] * gradient[i] < 0
        matrix[i, i] += 1e30 if is_held else damping
        step[i] = -gradient[i]
    _solve(matrix, step)
    return step


@kernel
def maximise_likelihood(
    partials: np.ndarray,
    shape: np.ndarray,
    data: np.ndarray,
    tolerance: float,
    effects: np.ndarray,
    triangle: np.ndarray,
) -> tuple[float, float, int]:
    """Optimise ``partials`` in place. NaN partials start from ``initial_partials``.

    Gauss-Newton steps serve while they gain much, then BFGS, which copes with flat ridges. It
    ends when a step promises less log-likelihood than ``tolerance``.
    Returns as ``profile_likelihood``.
    """
    size, errors = len(partials), np.empty(data.shape)
    squares, determinant, count = profile_likelihood(
        np.zeros(size), shape, data, errors, effects, triangle
    )
    whole = 0.0
    for t in range(data.shape[1]):
        whole += data[0, t] * data[0, t] if data[0, t] == data[0, t] else 0.0
    is_perfect = squares <= PERFECT * whole
    if size == 0 or is_perfect:
        for i in range(size):
            partials[i] = 0.0
        return 0.0 if is_perfect else squares, determinant, count
    start = partials if partials[0] == partials[0] else initial_partials(errors[0], shape)
    trial, step, before = start.copy(), np.zeros(size), np.zeros(size)
    gradient, curvature = np.zeros(size), np.zeros((size, size))
    loss, damping = np.inf, 1e-3
    for _ in range(300):
        squares, determinant, count = profile_likelihood(
            from_partials(trial, shape), shape, data, errors, effects, triangle
        )
        gained = loss - (count * np.log(squares) + determinant) / 2
        if gained > 0:
            loss, damping = (count * np.log(squares) + determinant) / 2, damping / 10
            rest = data[:1].copy()
            for i in range(len(effects)):
                _add(rest[0], -effects[i], data[i + 1])
            slopes = _jacobian(trial, shape, rest, determinant, errors[0])
            for i in range(size):
                step[i], partials[i] = trial[i] - partials[i], trial[i]
                slope = count / squares * _dot(slopes[i], errors[0])
                before[i], gradient[i] = slope - gradient[i], slope
                for j in range(i + 1 if gained > 0.5 else 0):
                    curvature[i, j] = curvature[j, i] = count / squares * _dot(slopes[i], slopes[j])
            if gained <= 0.5:
                _bfgs_update(curvature, step, before)
        elif loss == np.inf:  # the start was too near the edge to compute
            _add(trial, -0.5, trial)
            continue
        else:
            damping = max(10 * damping, 1e-3)
        move = _newton_step(partials, gradient, curvature, damping * count)
        if not -_dot(move, gradient) / 2 > tolerance:
            break
        for i in range(size):
            trial[i] = min(max(partials[i] + move[i], -BOUND), BOUND)
    if gained > 0:
        return squares, determinant, count
    return profile_likelihood(
        from_partials(partials, shape), shape, data, errors, effects, triangle
    )
