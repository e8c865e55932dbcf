"""Whether the members of a group, or neighbours in an order, are more alike than chance allows."""

from collections.abc import Callable

import numpy as np
from scipy.special import fdtrc, stdtr

FEWEST_GROUPS = 3
FEWEST_STRETCHES = 5
# Neighbours that explain less of the outcome's variance cannot make a model look useful.
MATERIAL = 0.1
_CHANCE = 0.001
_SHUFFLES = 300
_MOST_TO_SHUFFLE = 5000
_SLOW = 0.5  # a correlation between neighbours
_FEWEST_CHANGES = 20
_CHANCE_OF_A_LINK = 0.005


def outcome_columns(y: np.ndarray, classes: int) -> np.ndarray:
    """An indicator per class, or the rank of a number; centred."""
    if classes:
        values = (y[:, None] == np.arange(classes)) * 1.0
    else:
        ordered = np.sort(y)
        values = (ordered.searchsorted(y) + ordered.searchsorted(y, "right"))[:, None] / len(y)
    return values - values.mean(axis=0)


def group_means(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Groups x columns, for codes that count from 0 without a gap."""
    sums = np.array([np.bincount(codes, column) for column in values.T])
    return (sums / np.bincount(codes)).T


def residuals(values: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """What a linear fit on the columns of ``terms`` leaves over."""
    design = np.c_[np.ones(len(values)), terms]
    return values - design @ np.linalg.lstsq(design, values)[0]


def _variances(values: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per column, the mean squares between and within groups."""
    sizes, centred = np.bincount(codes), values - values.mean(axis=0)
    between = sizes @ group_means(centred, codes) ** 2
    within = np.maximum((centred**2).sum(axis=0) - between, 0) + 1e-9
    return between / (len(sizes) - 1), within / (len(codes) - len(sizes))


def _share(between: np.ndarray, within: np.ndarray, codes: np.ndarray) -> np.ndarray:
    size = (len(codes) - (np.bincount(codes) ** 2).sum() / len(codes)) / codes.max()
    return (between - within) / (between + (size - 1) * within)


def intraclass(values: np.ndarray, codes: np.ndarray) -> float:
    """The share of the variance of all columns that lies between groups, beyond chance."""
    between, within = _variances(values, codes)
    return float(_share(between.sum(), within.sum(), codes)) if codes.any() else 0.0


def resemblance(outcome: np.ndarray, inputs: np.ndarray, labels: np.ndarray) -> float:
    """The share of the outcome's variance that groups explain; 0 unless that can flatter a model.

    It can if the groups differ beyond chance in the outcome, and also in an input by which a
    model may recognise them. What the outcome explains of the inputs does not count: rows that
    were merely sorted or labelled by their outcome differ in every true cause.
    """
    _, codes = np.unique(labels, return_inverse=True)
    count, groups = len(codes), codes.max() + 1
    if not FEWEST_GROUPS <= groups <= count - FEWEST_GROUPS or not inputs.shape[1]:
        return 0.0

    def test(between: np.ndarray, within: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The intraclass correlation, and its p-value in the analysis of variance."""
        return _share(between, within, codes), fdtrc(groups - 1, count - groups, between / within)

    between, within = (each.sum() for each in _variances(outcome, codes))
    share, chance = test(between, within)
    # Holding out one of very few groups costs much, so a slight difference does not call for it.
    if chance > _CHANCE or (groups < FEWEST_STRETCHES and share < MATERIAL):
        return 0.0
    shares, chances = test(*_variances(residuals(inputs, np.c_[outcome, outcome**2]), codes))
    if not np.any((shares > MATERIAL) & (chances < 10 * _CHANCE / len(chances))):
        return 0.0
    # The F distribution is wrong for a rare class, whose few units may be neighbours by luck.
    rng = np.random.default_rng(0)
    for _ in range(_SHUFFLES if count <= _MOST_TO_SHUFFLE else 0):
        if _variances(outcome, rng.permutation(codes))[0].sum() >= between:
            return 0.0
    return float(share)


def resemblance_along(outcome: np.ndarray, inputs: np.ndarray, places: np.ndarray) -> float:
    """The same for stretches of neighbours, of whichever length shows most."""
    rank, length, found = np.sort(places).searchsorted(places), 3, 0.0
    while length * FEWEST_STRETCHES <= len(rank):
        found = max(found, resemblance(outcome, inputs, rank // length))
        length *= 3
    return found


def correlation_length(values: np.ndarray) -> float:
    """How many consecutive rows tell as much as one independent row would."""
    count = len(values)
    power = np.abs(np.fft.rfft(values - values.mean(axis=0), 2 * count, axis=0)) ** 2
    covariances = np.fft.irfft(power.sum(axis=1))[:count]
    if count < 2 or covariances[0] <= 0:
        return 1.0
    # Geyer's rule: sum the covariances in pairs, for as long as the pairs are positive.
    pairs = covariances[: count // 2 * 2].reshape(-1, 2).sum(axis=1)
    return max(2 * float(pairs[np.cumprod(pairs > 0) > 0].sum() / covariances[0]) - 1, 1.0)


def without_drift(
    errors: np.ndarray, places: np.ndarray, parts: np.ndarray | None = None
) -> Callable[[np.ndarray], np.ndarray] | None:
    """Where ``errors`` drift: Cochrane and Orcutt's transform of values with a row per error.

    Slopes that are fitted after it come from the changes between neighbours, of the same one of
    ``parts``, and not from a few levels that may agree by chance.
    """
    parts = np.zeros(len(places)) if parts is None else parts
    order = np.lexsort((places, parts))
    follows = np.diff(parts[order]) == 0
    before, after = order[:-1][follows], order[1:][follows]
    if len(after) < _FEWEST_CHANGES or not (spread := errors.var()):
        return None
    memory = 1 - np.mean((errors[after] - errors[before]) ** 2) / (2 * spread)
    return (lambda values: values[after] - memory * values[before]) if memory > _SLOW else None


def unproven_inputs(
    outcome: np.ndarray, inputs: np.ndarray, groups: np.ndarray, places: np.ndarray | None
) -> np.ndarray:
    """A mask of the inputs that tell a unit's lot or period, and show no link with the outcome.

    Among few lots or slow drifts, such inputs follow the outcome by chance, and a model that takes
    rows for independent learns that. A link must show between whole groups or long stretches, or
    in the changes from one neighbour to the next. If none shows, no input is preferred.
    """
    order = np.lexsort((groups,) if places is None else (groups, places))
    outcome, inputs, groups = outcome[order], inputs[order], groups[order]
    none = np.zeros(inputs.shape[1], bool)
    follows = np.diff(groups) == 0 if places is None else np.ones(len(order) - 1, bool)
    if follows.sum() < len(order) / 2:
        return none
    steps = np.diff(outcome, axis=0)[follows]
    if (steps**2).mean(axis=0).sum() >= 2 * (1 - MATERIAL) * outcome.var(axis=0).sum():
        return none
    is_slow = (np.diff(inputs, axis=0)[follows] ** 2).mean(axis=0) < 2 * _SLOW * inputs.var(axis=0)
    if places is not None:
        stretches = max(int(len(order) / correlation_length(outcome)), FEWEST_STRETCHES)
        groups = np.arange(len(order)) * stretches // len(order)
    codes, is_linked = np.unique(groups, return_inverse=True)[1], none
    for shape in (inputs, np.abs(inputs - inputs.mean(axis=0))):
        # Consecutive changes share a row, so three tell as much as two.
        is_linked = is_linked | _correlate(np.diff(shape, axis=0)[follows], steps, 2 / 3)
        is_linked = is_linked | _correlate(
            group_means(shape, codes), group_means(outcome, codes), 1
        )
    return is_slow & ~is_linked if (is_linked | ~is_slow).any() else none


def _correlate(inputs: np.ndarray, outcome: np.ndarray, worth: float) -> np.ndarray:
    """Which inputs correlate with a column of the outcome beyond chance."""
    x, y = (each - each.mean(axis=0) for each in (inputs, outcome))
    squared = ((x.T @ y) ** 2 / (np.outer((x**2).sum(axis=0), (y**2).sum(axis=0)) + 1e-300)).max(
        axis=1
    )
    freedom = max(worth * len(x) - 2, 1)
    t = np.sqrt(freedom * squared / np.maximum(1 - squared, 1e-12))
    return np.asarray(2 * stdtr(freedom, -t) < _CHANCE_OF_A_LINK)
