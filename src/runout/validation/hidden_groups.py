"""Lots, lines and shots that no column names, found from the inputs."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from runout.data.examples import sample_rows
from runout.validation.resemblance import MATERIAL, group_means, intraclass, outcome_columns

_FEWEST_VALUES = 20  # coarser columns are settings, which repeat by design
_COMPONENTS = 8
_MOST_ROWS = 3000
_FEWEST_CLUSTERS, _MOST_CLUSTERS, _SMALLEST_CLUSTER = 16, 300, 6
_TIGHTER = 0.85  # the variance within clusters, as a share of that by chance
_CARRIES_OVER = 0.5  # a correlation
_MOST_BLOCKS, _SHORTEST_BLOCK = 16, 20
_MOST_LINES, _FEWEST_ROUNDS = 8, 15
_CLOSER = 0.9  # the changes within a line, as a share of those from row to row
_SAME_SHOT = 0.4  # an intraclass correlation


def _measured(ranks: np.ndarray) -> np.ndarray:
    return ranks[:, ranks.max(axis=0) >= _FEWEST_VALUES]


def input_clusters(outcome: np.ndarray, ranks: np.ndarray) -> np.ndarray | None:
    """A code per row, where inputs come in many clusters whose outcomes have nothing in common.

    A cause carries over from some clusters to the next. Lots only let a model recognise them. Of
    Ward's clusterings that are tighter than chance, the one that carries over least is taken.
    """
    from scipy.cluster.hierarchy import fcluster, ward
    from scipy.spatial import KDTree

    measured, sample = _measured(ranks), sample_rows(np.arange(len(ranks)), _MOST_ROWS)
    count = min(len(sample) // _SMALLEST_CLUSTER, _MOST_CLUSTERS)
    if measured.shape[1] < 2 or count < _FEWEST_CLUSTERS:
        return None
    x = ndtri((np.hstack([outcome_columns(column, 0) for column in measured.T]) + 1) / 2)
    x = x @ np.linalg.eigh(np.cov(x.T))[1][:, -_COMPONENTS:]
    own, outcome = x[sample], outcome[sample]
    tree, by_chance = ward(own), ward(np.random.default_rng(0).permuted(own, axis=0))
    found, least = None, _CARRIES_OVER
    while count >= _FEWEST_CLUSTERS:
        within, expected = ((each[: 1 - count, 2] ** 2).sum() for each in (tree, by_chance))
        codes = fcluster(tree, count, "maxclust") - 1
        if (
            within < _TIGHTER * expected
            and intraclass(outcome, codes) > MATERIAL
            and (carried := _carry_over(outcome, own, codes)) < least
        ):
            found, least = codes, carried
        count = count * 3 // 4
    return None if found is None else found[KDTree(own).query(x)[1]]


def _carry_over(outcome: np.ndarray, x: np.ndarray, codes: np.ndarray) -> float:
    """The correlation of the clusters' outcomes with their smooth predictions from the others."""
    centres, sizes = group_means(x - x.mean(axis=0), codes), np.bincount(codes)
    levels = group_means(outcome - outcome.mean(axis=0), codes)
    apart = ((centres[:, None] - centres) ** 2).sum(axis=2)
    lines = (scaled := centres / (x.std(axis=0) + 1e-9)) @ scaled.T / x.shape[1]
    kernel = np.exp(-apart / (np.median(apart) + 1e-9)) + lines
    inverse = np.linalg.inv(kernel + np.diag(sizes.mean() / sizes) / 2)
    guess = levels - inverse @ levels / np.diag(inverse)[:, None]  # each left out in turn
    both, of_guess, of_levels = (
        sizes @ each.sum(axis=1) for each in (guess * levels, guess**2, levels**2)
    )
    return float(both / np.sqrt(of_guess * of_levels + 1e-300))


def mixed_lines(outcome: np.ndarray, ranks: np.ndarray) -> np.ndarray | None:
    """A code per row, where the outcome follows on within lines that take turns or are named."""
    most = min(_MOST_LINES, len(outcome) // _FEWEST_ROUNDS)
    candidates = [np.arange(len(outcome)) % period for period in range(2, most + 1)]
    labels = (np.unique(column, return_inverse=True)[1] for column in ranks.T)
    candidates += [codes for codes in labels if 0 < codes.max() < most]
    found, least = None, _CLOSER
    for lines in candidates:
        own = outcome - group_means(outcome, lines)[lines]  # a lasting difference is no drift
        by_line = own[np.argsort(lines, kind="stable")]
        within, plain = ((np.diff(each, axis=0) ** 2).sum() for each in (by_line, own))
        if within < least * plain:
            found, least = lines, within / plain
    return found


def places_in_blocks(outcome: np.ndarray, ranks: np.ndarray) -> tuple[np.ndarray, int] | None:
    """Where the rows run through one period several times, as in a file sorted by cavity: each
    row's place in the period from 0 to 1, and the number of times."""
    found, strongest, measured = None, _SAME_SHOT, _measured(ranks)
    values = np.c_[outcome, measured]
    for block in _blocks(ranks) if measured.shape[1] else ():
        sizes = np.bincount(block)
        places = (np.arange(len(block)) - (sizes.cumsum() - sizes)[block] + 0.5) / sizes[block]
        shots = (places * sizes.min()).astype(np.int64)
        centred = np.split(values - group_means(values, block)[block], [outcome.shape[1]], axis=1)
        share = min(intraclass(each, shots) for each in centred)
        # Two cavities in one block repeat as well, so more blocks win unless clearly worse.
        if share > strongest:
            found, strongest = (places, len(sizes)), max(0.8 * share, _SAME_SHOT)
    return found


def _blocks(ranks: np.ndarray) -> Iterator[np.ndarray]:
    """Ways to cut the rows into a few long blocks: evenly, and where an input changes."""
    count = len(ranks)
    most = min(_MOST_BLOCKS, count // _SHORTEST_BLOCK)
    yield from (np.arange(count) * blocks // count for blocks in range(2, most + 1))
    for column in ranks.T:
        block = np.r_[0, np.cumsum(np.diff(column) != 0)]
        if block[-1] and np.bincount(block).min() >= _SHORTEST_BLOCK:
            yield block
