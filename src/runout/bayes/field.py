"""A Markov random field over a grid of dies, which tells systematic failures from random ones.

A hidden state per die says whether it lies in a damaged area. Neighbours tend to share it (an
Ising field on eight neighbours), and dies fail more often inside such an area than outside.
A pairwise field erases whatever is one die wide, so scratches and thin rings have a second
layer: paths across the grid, summed exactly.
"""

import numpy as np

from runout.data.errors import InputError
from runout.data.kernels import kernel

NO_DIE, PASSED, FAILED = 0, 1, 2
_ROUNDS, _SWEEPS = 4, 4
_AREA_ODDS = 0.9  # of a die lying in a damaged area, before its neighbours' messages
_MOST_RANDOM = 0.6  # a higher failure rate over the whole wafer is systematic
_LEAST_RANDOM = 0.16  # lower, and a lone failure on a clean wafer would pass for an area
_OFF_WAFER = 0.85  # the message of a missing neighbour, or dies at the edge would be too free
_PATH_ODDS = 4e-6  # of a scratch starting at a given die, in a given direction
_PATH_FAILS = 0.9
_QUIET_SHARE = 0.4  # of the dies
_STRAIGHT, _ASIDE = 0.5, 0.22  # a path's chance of each step; with the rest it ends


def systematic_failures(grid: np.ndarray, *, coupling: float = 0.53) -> np.ndarray:
    """Each die's probability of being a systematic failure rather than a random one.

    Parameters
    ----------
    grid : array of shape (n_rows, n_columns)
        0 (no die), 1 (pass) or 2 (fail). The failure rates are estimated from this grid alone.
    coupling : float
        The log-odds with which two neighbours share their state. Higher keeps only larger areas.

    Returns
    -------
    array of shape (n_rows, n_columns)
        Zero where the die did not fail.
    """
    grid = np.asarray(grid)
    if grid.ndim != 2 or not ((grid == NO_DIE) | (grid == PASSED) | (grid == FAILED)).all():
        raise InputError("A map of dies is rows x columns of 0 (no die), 1 (pass) and 2 (fail).")
    if not 0 <= coupling <= 10:
        raise InputError(f"The coupling of neighbouring dies is 0 to 10, not {coupling}.")
    failed = grid == FAILED
    if not failed.any():
        return np.zeros(grid.shape)
    # A border of no dies spares the kernels every test for the edge.
    padded = np.zeros((grid.shape[0] + 2, grid.shape[1] + 2), np.int8)
    padded[1:-1, 1:-1] = grid
    cells, width = padded.ravel(), padded.shape[1]
    dies = np.flatnonzero(cells)
    fails = cells[dies] == FAILED
    around = np.array([-width - 1, -width, -width + 1, -1, 1, width - 1, width, width + 1])
    messages = np.ones((len(cells), 8))
    messages[dies] = np.where(cells[dies[:, None] + around] == NO_DIE, _OFF_WAFER, 1.0)
    # Thin patterns swell the overall rate of failure, and would then pass for chance.
    quiet = _rate_where_quiet(cells[dies[:, None] + around], fails)
    background, damaged = min(quiet, 0.8 * fails.mean()), 0.85
    for _ in range(_ROUNDS):
        random = min(max(background, _LEAST_RANDOM), _MOST_RANDOM)
        odds = _AREA_ODDS * _likelihood_ratio(fails, max(damaged, random + 0.35), random)
        area = _propagate(messages, dies, around, odds, float(np.exp(coupling)), _SWEEPS)
        outside = 1 - area
        background = (outside @ fails + 0.5) / (outside.sum() + 5)
        damaged = (area @ fails + 17) / (area.sum() + 20)
    if background > _MOST_RANDOM:
        return failed.astype(float)
    # Failures that an area explains are no evidence of a path.
    ratio = area + outside * _likelihood_ratio(
        fails, _PATH_FAILS, max(min(background, quiet), 0.01)
    )
    headings = np.array(
        [
            [width, width - 1, width + 1],
            [width + 1, 1, width],
            [width - 1, -1, width],
            [1, 1 - width, 1 + width],
        ]
    )
    on_path = np.zeros(len(dies))
    # Each heading needs an order of the dies in which every step goes forward.
    row, column = np.divmod(dies, width)
    for steps, progress in zip(headings, (row, row + column, row - column, column), strict=True):
        order = np.argsort(progress, kind="stable")
        share = _chance_of_path(len(cells), dies[order], steps, ratio[order])
        on_path[order] = np.maximum(on_path[order], share)
    chance = np.zeros(len(cells))
    chance[dies] = fails * (1 - outside * (1 - on_path))
    return chance.reshape(padded.shape)[1:-1, 1:-1].copy()


def _rate_where_quiet(neighbours: np.ndarray, fails: np.ndarray) -> float:
    """The failure rate of the dies whose neighbours fail least. It estimates the random rate."""
    shares = (neighbours == FAILED).sum(axis=1) / np.maximum((neighbours != NO_DIE).sum(axis=1), 1)
    quiet = fails[shares <= np.quantile(shares, _QUIET_SHARE)]
    return (quiet.sum() + 1) / (len(quiet) + 1)


def _likelihood_ratio(fails: np.ndarray, rate: float, random: float) -> np.ndarray:
    return np.where(fails, rate / random, (1 - rate) / (1 - random))


@kernel
def _propagate(
    messages: np.ndarray,
    dies: np.ndarray,
    around: np.ndarray,
    odds: np.ndarray,
    agreement: float,
    sweeps: int,
) -> np.ndarray:
    """Loopy belief propagation on odds; ``messages[cell, k]`` comes from its kth neighbour."""
    count = len(dies)
    belief = np.empty(count)
    sent = messages.copy()
    for _ in range(sweeps):
        # Messages update in parallel, so the result does not depend on the wafer's rotation.
        for index in range(count):
            cell = dies[index]
            total = odds[index]
            for k in range(8):
                total *= messages[cell, k]
            belief[index] = total / (1 + total)
            for k in range(8):
                heard = messages[cell, k]
                message = (agreement * total + heard) / (total + agreement * heard)
                sent[cell + around[k], 7 - k] = message
        for index in range(count):
            for k in range(8):
                messages[dies[index], k] = sent[dies[index], k]
    return belief


@kernel
def _chance_of_path(
    size: int, dies: np.ndarray, steps: np.ndarray, ratio: np.ndarray
) -> np.ndarray:
    """From the summed likelihood ratios of all paths that go straight on or to either side."""
    count = len(dies)
    through = np.zeros(size)
    for index in range(count):
        through[dies[index]] = ratio[index]
    leader = np.zeros((2, size), np.int64)  # the die that most paths come from; 0 for none
    for way in range(2):
        sign, reach = 1 - 2 * way, np.zeros(size)
        for turn in range(count):
            index = count - 1 - turn if way else turn
            cell, arriving, most = dies[index], 1.0, 1.0
            for k in range(3):
                before = cell - sign * steps[k]
                part = (_STRAIGHT if k == 0 else _ASIDE) * reach[before]
                arriving += part
                if part > most:
                    most, leader[way, cell] = part, before
            reach[cell] = min(arriving * ratio[index], 1e140)
            through[cell] *= arriving
    # A detour to a die competes with the scratch that it leaves, and not only with no scratch.
    rival = through.copy()
    for way in range(2):
        for turn in range(count):
            cell = dies[count - 1 - turn if way else turn]
            rival[cell] = max(rival[cell], rival[leader[way, cell]])
    chance = np.empty(count)
    for index in range(count):
        chance[index] = through[dies[index]] / (1 / _PATH_ODDS + rival[dies[index]])
    return chance
