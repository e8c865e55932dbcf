"""How far out an input may lie, and how often it may be blank, before a row is flagged.

Arrays have a column per input. ``weights`` are their shares of the model's reasons.
"""

import numpy as np

from runout.schema.drift.tallies import DECILES, bounds_of, deciles_of, margins_of

_HARDLY_USED = 0.1  # of the strongest driver
RARE = 0.003  # the share of sound rows that blanks may flag, and likewise long tails
_SHORT_TAIL = 0.35  # an exponent; that of normal values comes out near 0.25
_SMALL_SHARE = 0.05  # of the model, where that is spread over many inputs
MAIN_SHARE, SELDOM = 0.5, 0.02  # the blanks of such an input are flagged up to this share of rows
_ROWS_PER_INPUT, _MOST_MARGINS = 100, 5  # with fewer rows per input, a limit lies further out
_WILD_MARGINS, _WILD_RANGES = 3, 10  # for a unit; for a machine, which wears


def least_weight(strongest: float) -> float:
    """The weight from which faulty inputs count, given that of the strongest driver."""
    return max(_HARDLY_USED * strongest, min(_SMALL_SHARE, strongest / 2))


def far_and_wild(
    bounds: np.ndarray,
    deciles: np.ndarray,
    rows: int,
    weights: np.ndarray,
    strongest: float,
    *,
    wears: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The low and high limits of usual readings, and those of plausible ones."""
    # The more inputs are looked at, the likelier one is far out by chance.
    rank = len(weights) - np.sort(weights).searchsorted(weights)
    reach = np.clip(_ROWS_PER_INPUT * rank / rows, 1, _MOST_MARGINS)
    tails = _tail_limits(bounds, deciles, rows, RARE * weights / 2)
    far = _widest(_limits(bounds, deciles, rows, reach), tails)
    wild = _widest(_limits(bounds, deciles, rows, _WILD_MARGINS * reach), tails)
    # A weak input must be so far out that it moves the score as the strongest usually does.
    deviation = (deciles[-1] - deciles[0]) / 3
    telling = np.where(
        weights < least_weight(strongest), deviation * strongest / np.fmax(weights, 1e-12), 0
    )
    wild = _widest(wild, deciles[len(DECILES) // 2] + telling * [[-1], [1]])
    if wears:
        wild = bounds + _WILD_RANGES * (bounds[1] - bounds[0]) * [[-1], [1]]
        wild[0] = np.where(bounds[0] > 0, np.fmax(wild[0], bounds[0] / _WILD_RANGES), wild[0])
        wild = _widest(wild, far)
    return far, wild


def _limits(bounds: np.ndarray, deciles: np.ndarray, rows: int, reach: np.ndarray) -> np.ndarray:
    """The range of training, widened by ``reach`` margins.

    A quantity that is always positive also gets a low limit by ratio. Otherwise a long upper tail
    would make room for a reading of zero.
    """
    limits = bounds + reach * margins_of(bounds, deciles, rows) * [[-1], [1]]
    with np.errstate(all="ignore"):
        by_ratio = bounds[0] / np.exp(reach * margins_of(np.log(bounds), np.log(deciles), rows)[0])
    limits[0] = np.where(bounds[0] > 0, np.fmax(limits[0], by_ratio), limits[0])
    return limits


def _tail_limits(
    bounds: np.ndarray, deciles: np.ndarray, rows: int, rates: np.ndarray
) -> np.ndarray:
    """The values that these shares of rows would pass, if each tail goes on as a power law.

    Its exponent follows from the outer decile and the extreme, which one row in all passes.
    """
    middle = deciles[len(DECILES) // 2]
    with np.errstate(all="ignore"):
        length = (bounds - middle) / (deciles[[0, -1]] - middle)
        power = np.clip(np.log(length) / np.log(max(rows / 10, 2)), 0, 1)
        limits = middle + (bounds - middle) * np.fmax(1 / (rows * rates), 1) ** power
    limits[0, bounds[0] >= 0] = np.nan  # zero ends that tail
    return np.where(np.isfinite(length) & (power > _SHORT_TAIL), limits, np.nan)


def _widest(limits: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.array([np.fmin(limits[0], others[0]), np.fmax(limits[1], others[1])])


def flags_blanks(blank_shares: np.ndarray, weights: np.ndarray, rows: int) -> np.ndarray:
    """The inputs whose blanks are flagged: the heaviest, until that would flag too many rows.

    Inputs that were never blank will be about as often, in all, as others were blank just once.
    """
    is_never, is_rare = blank_shares == 0, blank_shares <= RARE
    unseen = blank_shares[blank_shares * rows < 1.5].sum() / max(is_never.sum(), 1)
    order = np.argsort(-weights, kind="stable")
    spent = np.empty(len(order))
    spent[order] = np.cumsum((np.where(is_never, unseen, blank_shares) * is_rare)[order])
    is_main = (weights > MAIN_SHARE) & (blank_shares <= SELDOM)
    return is_main | (is_rare & ((spent <= RARE) | (is_never & (weights > 0.2))))


def residual_limits(stretches: list[np.ndarray], rate: float) -> np.ndarray:
    """The low and high limit of a residual, from its values in stretches of adjacent rows."""
    residuals = np.concatenate(stretches)
    bounds, deciles = np.array(bounds_of(residuals))[:, None], deciles_of(residuals)[:, None]
    # Neighbours that are alike, as in a lot or under drift, count as fewer rows.
    crossings = int(np.diff(residuals > np.median(residuals)).sum())
    rows = min(2 * crossings + 2, len(residuals))
    # The next lot or machine may lie further out than any of these did.
    margins = margins_of(bounds, deciles, rows) + 2 * np.std([own.mean() for own in stretches])
    tails = _tail_limits(bounds, deciles, rows, np.array([rate / 2]))
    return _widest(bounds + margins * [[-1], [1]], tails)[:, 0]
