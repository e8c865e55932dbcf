"""The Kalman filter of a seasonal ARIMA model: likelihoods, forecasts and outliers all use it.

The state is Harvey's, with differencing folded into the AR polynomial. Its first entry is the
next reading, and variances are in units of the shocks'. Each row of ``data`` is filtered with the
same gains, so regressors are filtered with the series in row 0, whose NaNs are the gaps.
"""

import numpy as np

from runout.data.kernels import kernel
from runout.series._polynomials import (
    autocovariances,
    impulse_response,
    multiply_polynomials,
    polynomials,
)

LONGEST_SPIKE = 2  # outliers in a row; one more is a level shift
_SETTLED = 1e-13
_VAGUE = 1e-7


@kernel
def initial_state(
    coefficients: np.ndarray, shape: np.ndarray, data: np.ndarray, is_lean: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]:
    """The system, states, covariance and vague covariance after the readings that differencing
    uses up, and how many those are. Any of them that is missing gets an exactly diffuse prior.

    The system's rows are the AR and MA weights and the first change of the covariance. A lean
    covariance is only its first row, which is all that a series without gaps needs.
    """
    ar, ma, differences = polynomials(coefficients, shape)
    whole, first = multiply_polynomials(differences, ar), len(differences) - 1
    size = max(len(whole) - 1, len(ma))
    system, phi = np.zeros((3, size + 1)), np.zeros(size + 1)
    for i in range(1, len(whole)):
        system[0, i - 1] = -whole[i]
    for i in range(1, len(ar)):
        phi[i - 1] = -ar[i]
    for i in range(len(ma)):
        system[1, i] = ma[i]

    gamma, psi = autocovariances(ar, ma), impulse_response(ar, ma, len(ma))
    covariance = np.zeros((1 if is_lean else size + 1, size + 1))
    top, theta = covariance[0], system[1]
    for j in range(size):
        for i in range(j + 1 if phi[j] != 0 else 0):
            top[i] += phi[j] * gamma[j - i + 1]
        for i in range(j + 1 if theta[j] != 0 else 0):
            top[i] += theta[j] * psi[j - i]
    for i in range(size):
        system[2, i] = phi[i] * top[0] + top[i + 1]
    for i in range(len(covariance) - 2, 0, -1):
        covariance[i, 0] = top[i]
        for j in range(1, size):
            moved = phi[i] * system[2, j] + top[i + 1] * phi[j]
            covariance[i, j] = covariance[i + 1, j + 1] + moved + theta[i] * theta[j]

    states, vague = np.zeros((len(data), size + 1)), np.zeros(covariance.shape)
    for t in range(first):
        effect = multiply_polynomials(differences[first - t :], ar)
        for i in range(len(effect)):
            if data[0, t] == data[0, t]:
                for row in range(len(data)):
                    states[row, i] -= effect[i] * data[row, t]
            else:
                for j in range(len(effect)):
                    vague[i, j] += effect[i] * effect[j]
    return system, states, covariance, vague, first


@kernel
def _update_covariance(
    covariance: np.ndarray, gain: np.ndarray, shock: np.ndarray, weight: float, pull: np.ndarray
) -> float:
    """One step of Joseph's form, which holds for any gain. Returns the trace less the shock's."""
    size, excess = len(gain), 0.0
    for i in range(size):
        pull[i] = covariance[0, i + 1] - gain[i] * covariance[0, 0] / 2
    for i in range(size):
        own_gain, own_pull, own_shock = gain[i], pull[i], weight * shock[i]
        for j in range(size):
            kept = covariance[i + 1, j + 1] - own_gain * pull[j] - own_pull * gain[j]
            covariance[i, j] = kept + own_shock * shock[j]
        excess += abs(covariance[i, i] - own_shock * shock[i])
    return excess


@kernel
def filter_steps(
    system: np.ndarray,
    states: np.ndarray,
    covariance: np.ndarray,
    vague: np.ndarray,
    data: np.ndarray,
    start: int,
    stop: int,
    limit: float,
    predicted: np.ndarray,
    variance: np.ndarray,
) -> None:
    """Filter steps ``start:stop`` in place, noting each one's prediction and its variance.

    A reading further than ``limit`` deviations from its prediction becomes a gap in ``data``.
    Once the covariance has settled it is left alone until the next gap.
    """
    size = system.shape[1] - 1
    phi, theta, change = system[0], system[1], system[2]
    gain, pull = np.zeros(size), np.zeros(size)
    weight, vagueness = -1 / covariance[0, 0], 0.0
    for i in range(len(vague)):
        vagueness += vague[i, i]
    t, surprises, is_settled = start, 0, False
    while t < stop:
        spread, end = covariance[0, 0], t + 1
        is_vague = vague[0, 0] > _VAGUE * max(vagueness, 1.0)
        if limit < np.inf and data[0, t] == data[0, t] and not is_vague:
            is_far = abs(data[0, t] - states[0, 0]) > limit * np.sqrt(spread)
            surprises = surprises + 1 if is_far else 0
            if 0 < surprises <= LONGEST_SPIKE:
                data[0, t] = np.nan
        is_seen = data[0, t] == data[0, t]
        if is_settled and is_seen:
            while limit == np.inf and end < stop and data[0, end] == data[0, end]:
                end += 1
        elif len(covariance) == 1:
            # Chandrasekhar's recursion: the covariance changes by weight x change x change'.
            lead, left = change[0], 0.0
            for i in range(size):
                gain[i] = covariance[0, i + 1] / spread
            for i in range(size):
                covariance[0, i] += weight * lead * change[i]
            for i in range(size):
                change[i] = change[i + 1] - gain[i] * lead
            weight *= spread / covariance[0, 0]
            for i in range(size if t % 4 == 0 else 0):
                left -= weight * change[i] * change[i]
            is_settled = t % 4 == 0 and left < _SETTLED
        else:
            for i in range(size):
                usual = vague[0, i + 1] / vague[0, 0] if is_vague else covariance[0, i + 1] / spread
                gain[i] = usual if is_seen else -phi[i]
            if vagueness > _VAGUE:
                vagueness = _update_covariance(vague, gain, theta, 0.0, pull)
            excess = _update_covariance(covariance, gain, theta, 1.0, pull)
            is_settled = is_seen and excess < 10 * _SETTLED and vagueness <= _VAGUE
        for row in range(len(data)):
            guess = states[row, 0]
            for step in range(t, end):
                value = data[row, step] if is_seen else guess
                predicted[row, step], error = guess, value - guess
                guess = states[row, 1] + phi[0] * value + gain[0] * error
                for i in range(1, size):
                    states[row, i] = states[row, i + 1] + phi[i] * value + gain[i] * error
            states[row, 0] = guess
        for step in range(t, end):
            variance[step] = np.inf if is_vague else spread
        t = end


@kernel
def predict_one_step(
    coefficients: np.ndarray,
    shape: np.ndarray,
    data: np.ndarray,
    limit: float,
    predicted: np.ndarray,
) -> np.ndarray:
    """Predict each reading from those before. Returns the variances, infinite at the start."""
    count, gaps = data.shape[1], 0
    for t in range(count):
        gaps += data[0, t] != data[0, t]
    system, states, covariance, vague, first = initial_state(
        coefficients, shape, data, gaps == 0 and limit == np.inf
    )
    variance = np.empty(count)
    for t in range(first):
        variance[t] = np.inf
    filter_steps(system, states, covariance, vague, data, first, count, limit, predicted, variance)
    return variance


@kernel
def predict_many_steps(
    coefficients: np.ndarray,
    shape: np.ndarray,
    data: np.ndarray,
    origins: np.ndarray,
    forecasts: np.ndarray,
    variances: np.ndarray,
) -> None:
    """Forecast from rising ``origins``, each a count of past steps, into origins x rows x leads."""
    horizon = variances.shape[1]
    system, states, covariance, vague, done = initial_state(coefficients, shape, data, horizon < 0)
    predicted, variance = np.empty(data.shape), np.empty(data.shape[1])
    unknown, zero = np.zeros((len(data), horizon)), min(horizon, 0)
    for lead in range(horizon):
        unknown[0, lead] = np.nan
    for k in range(len(origins)):
        stop = origins[k]
        filter_steps(
            system, states, covariance, vague, data, done, stop, np.inf, predicted, variance
        )
        own, spread, unset, done = states.copy(), covariance.copy(), vague.copy(), stop
        filter_steps(
            system, own, spread, unset, unknown, zero, horizon, np.inf, forecasts[k], variances[k]
        )
