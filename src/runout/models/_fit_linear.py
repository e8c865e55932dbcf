"""Linear and logistic regression with coefficient tests, and partial least squares."""

import warnings
from dataclasses import replace

import numpy as np
from scipy.special import ndtr, stdtr
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LinearRegression, LogisticRegression

from runout.data.examples import NUMBERS, Examples, FeatureKind
from runout.models._fit_options import FitOptions, inner_splits, prior_log_odds, subsample
from runout.models._lasso_path import sigmoid
from runout.models._members import LinearMember, Scaler
from runout.models._platt import platt_scaling
from runout.models._pls import PlsComponents, SpectrumMember

_MOST_ROWS = 50_000
_MOST_TERMS = 100
_ALIASED = 1e-5  # of a feature's variance, once the earlier ones are taken out
_ROUNDING = 1e-9  # likewise; a spectrum's signal may be less than what counts as aliased
_MOST_COMPONENTS = 20
_FAR = 3.5  # deviations


def fit_linear(examples: Examples, options: FitOptions, *, textbook: bool = False) -> LinearMember:
    """Least squares, or maximum likelihood with each of several classes against the rest.

    Unless ``textbook``, outlying inputs are clipped and data too wide to fit is screened first,
    which leaves the coefficients without valid tests.
    """
    columns = examples.columns(
        FeatureKind.NUMBER, FeatureKind.SHAPE
    )  # picked pairs would void the tests too
    sample = subsample(examples, columns, options.rows(_MOST_ROWS), options.seed)
    scaler = Scaler.learn(sample.x, clip=not textbook)
    z = scaler.apply(sample.x).astype(np.float64)
    most = z.shape[1] if textbook else min(max(len(z) // 5, 1), _MOST_TERMS)
    order = np.arange(z.shape[1])
    if is_screened := len(order) > most:
        order = np.argsort(
            -np.abs(z.T @ (sample.targets - sample.targets.mean(axis=0))).max(axis=1)
        )
    used = np.sort(_independent(z, order, most))
    fit = _logistic if sample.classes else _least_squares
    fits = [fit(z[:, used], y, sample.shares) for y in sample.targets.T]
    solved, errors, p_values = (np.column_stack(part) for part in zip(*fits, strict=True))
    member = LinearMember.plain(columns[used], scaler.only(used), solved[0], solved[1:])
    if is_screened or sample.weights is not None:
        return member
    return replace(member, standard_errors=errors[1:], p_values=p_values[1:])


def _independent(
    z: np.ndarray, order: np.ndarray, most: int, least: float = _ALIASED
) -> np.ndarray:
    """The first features in ``order`` that are linearly independent of earlier ones."""
    basis = np.empty((min(most, len(z)) + 1, len(z)))
    kept: list[int] = []
    basis[0] = len(z) ** -0.5
    for column in order:
        known = basis[: len(kept) + 1]
        rest = z[:, column] - (known @ z[:, column]) @ known
        if rest @ rest > least * len(z):
            kept.append(column)
            basis[len(kept)] = rest / np.sqrt(rest @ rest)
            if len(kept) == len(basis) - 1:
                break
    return np.array(kept, dtype=np.int64)


def _standard_errors(z: np.ndarray, information: np.ndarray) -> np.ndarray:
    design = np.column_stack([np.ones(len(z)), z])
    return np.sqrt(np.diag(np.linalg.pinv((design.T * information) @ design, hermitian=True)))


def _least_squares(z: np.ndarray, y: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, ...]:
    solved = np.array([np.average(y, weights=shares)])
    if z.shape[1]:
        model = LinearRegression().fit(z, y, shares)
        solved = np.r_[model.intercept_, model.coef_]
    freedom = len(y) - len(solved)
    variance = shares @ (y - solved[0] - z @ solved[1:]) ** 2 / freedom if freedom > 0 else np.nan
    errors = np.sqrt(variance) * _standard_errors(z, shares)
    return solved, errors, 2 * stdtr(freedom, -np.abs(solved) / np.maximum(errors, 1e-300))


def _logistic(z: np.ndarray, y: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, ...]:
    untested = np.full(z.shape[1] + 1, np.nan)
    if not z.shape[1] or np.ptp(y) == 0:
        return np.r_[prior_log_odds(y[:, None], shares), np.zeros(z.shape[1])], untested, untested

    def solve(strength: float) -> np.ndarray:
        model = LogisticRegression(solver="newton-cholesky", tol=1e-9, max_iter=200)
        # scikit-learn 1.10 names the penalty by its inverse.
        model.set_params(**{"alpha": 1 / strength} if hasattr(model, "alpha") else {"C": strength})
        return np.r_[model.fit(z, y, shares).intercept_, model.coef_[0]]

    solved = solve(1e6)
    fitted = solved[0] + z @ solved[1:]
    if fitted[y > 0].min() > fitted[y == 0].max():
        # The classes separate, so the likelihood has no maximum; a mild penalty gives one.
        return solve(1.0), untested, untested
    errors = _standard_errors(z, shares * sigmoid(fitted) * sigmoid(-fitted))
    return solved, errors, 2 * ndtr(-np.abs(solved) / np.maximum(errors, 1e-300))


def fit_pls(
    examples: Examples,
    options: FitOptions,
    *,
    n_components: int | None = None,
    spectrum: np.ndarray | None = None,
    beside: np.ndarray | None = None,
) -> LinearMember:
    """Fit PLS. Inner folds choose the number of components, and for classes the output's scale.

    Given the columns of a ``spectrum``, it reads only those and the ones ``beside`` it.
    """
    columns = examples.columns(*NUMBERS) if spectrum is None else np.r_[spectrum, beside]
    sample = subsample(examples, columns, options.rows(_MOST_ROWS // 5), options.seed)
    # The coefficients of a spectrum nearly cancel, and would not if some points were clipped.
    scaler = Scaler.learn(sample.x, clip=spectrum is None)
    z, targets, shares = scaler.apply(sample.x).astype(np.float64), sample.targets, sample.shares
    most, paths = n_components or _MOST_COMPONENTS, []
    held_out = np.zeros((most, *targets.shape))
    for train, held in inner_splits(sample, 3 if options.light else 5, options.seed):
        paths.append((path := _PlsPath(z[train], targets[train], shares[train], most), held))
        held_out[:, held] = path.bases[:, None] + z[held] @ path.coefficients
    errors = ((held_out - targets) ** 2).sum(axis=2) @ shares
    best, whole = (
        most - 1 if n_components else int(errors.argmin()),
        _PlsPath(z, targets, shares, most),
    )
    slope, level = platt_scaling(held_out[best], sample) if sample.classes else (1.0, 0.0)
    base, coefficients = slope * whole.bases[best] + level, slope * whole.coefficients[best]
    member = LinearMember.plain(columns, scaler, base, coefficients)
    if spectrum is None or not (paths and whole.count and all(path.count for path, _ in paths)):
        return member
    size = (best + 1, len(spectrum))
    distances = np.vstack([path.components(*size).distances(z[held]) for path, held in paths])
    limits = _distance_limits(distances)
    return SpectrumMember(**vars(member), components=whole.components(*size), limits=limits)


def _distance_limits(distances: np.ndarray) -> np.ndarray:
    """From held-out rows, since a model lies closer to its own. Their logs are nearly normal."""
    logs = np.log(distances + 1e-4)  # less is rounding
    middle, upper, top = np.quantile(logs, [0.5, 0.84, 0.99], axis=0)
    return np.exp(np.maximum(middle + np.maximum(_FAR * (upper - middle), np.log(2)), top))


class _PlsPath:
    """The fits with 1 to ``most`` components."""

    def __init__(self, z: np.ndarray, targets: np.ndarray, shares: np.ndarray, most: int) -> None:
        self.centre, level = (np.average(each, axis=0, weights=shares) for each in (z, targets))
        x, y = (np.sqrt(shares)[:, None] * each for each in (z - self.centre, targets - level))
        steps = np.zeros((most, z.shape[1], targets.shape[1]))
        rank = len(_independent(x, np.arange(z.shape[1]), most, _ROUNDING))
        self.count = rank if np.ptp(y, axis=0).any() else 0
        if self.count:
            with warnings.catch_warnings():
                # A target that is fitted exactly early on only leaves the later components empty.
                warnings.filterwarnings("ignore", "y residual is constant")
                self.model = model = PLSRegression(self.count, scale=False).fit(x, y)
            steps[: self.count] = np.einsum("fc,oc->cfo", model.x_rotations_, model.y_loadings_)
        self.coefficients = steps.cumsum(axis=0)
        self.bases = level - self.centre @ self.coefficients

    def components(self, count: int, points: int) -> PlsComponents:
        model, variances = self.model, self.model.x_scores_.var(axis=0)
        own = np.flatnonzero(variances[:count] > 0)
        explained = (variances * (model.y_loadings_**2).sum(axis=0))[own]
        vip = np.sqrt(
            len(self.centre) * model.x_weights_[:, own] ** 2 @ explained / explained.sum()
        )
        rotations, loadings = model.x_rotations_[:, own], model.x_loadings_[:, own]
        return PlsComponents(points, self.centre, rotations, loadings, variances[own] ** 0.5, vip)
