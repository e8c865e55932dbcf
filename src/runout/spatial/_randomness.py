"""Tests of whether the failed dies of a map are spatially random."""

import numpy as np

from runout.spatial._feature_matrix import MapFeatureMatrix

JOINS = ("failed pairs", "their mean by chance", "their variance by chance")
STRIPES = ("rows' mean square", "columns' mean square", "rows", "columns")
ZONES = {"centre": slice(0, 3), "inner": slice(3, 6), "outer": slice(6, 9), "edge": slice(9, 10)}
_USUAL_EXCESS = 2  # most sound wafers fail somewhat more at the edge, which is no pattern


def join_moments(joins: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs of failed neighbours, and their exact mean and variance over all shuffles."""
    dies, fails, ends, shared, failed_ends = joins[:, :5].T
    pairs = ends / 2
    # The chance that two, three or four given dies have all failed.
    steps = np.arange(4)[:, None]
    _, two, three, four = (np.maximum(fails - steps, 0) / np.maximum(dies - steps, 1)).cumprod(0)
    mean = pairs * two
    square = mean + shared * three + (pairs * (pairs - 1) - shared) * four
    return failed_ends / 2, mean, np.maximum(square - mean**2, 0)


def clustering_p_value(measures: MapFeatureMatrix) -> np.ndarray:
    """The join-count test's p-value, from a scaled Poisson law: few fails skew the count."""
    from scipy.special import gammainc

    seen, mean, variance = (measures[name].astype(np.float64) for name in JOINS)
    is_open = (variance > 1e-12 * np.maximum(mean, 1) ** 2) & (seen > 0)
    scale = np.where(is_open, mean, 1) / np.where(is_open, variance, 1)
    return np.where(is_open, gammainc((seen - 0.5) * scale + 0.5, mean * scale), 1.0)


def zone_counts(measures: MapFeatureMatrix) -> np.ndarray:
    """Maps x ``ZONES`` x (passed, failed)."""
    counts = [[measures[f"{zone} {state}"] for state in ("passed", "failed")] for zone in ZONES]
    return np.nan_to_num(np.array(counts, np.float64)).transpose(2, 0, 1)


def randomness_p_value(measures: MapFeatureMatrix) -> np.ndarray:
    """One p-value, by Bonferroni, for clustering, a bad zone, stripes and a chequerboard."""
    from scipy.special import bdtrc, chdtrc, ndtr

    zones = zone_counts(measures).astype(np.int64)
    dies, failed = zones.sum(axis=2), zones[..., 1]
    share = dies / np.maximum(dies.sum(axis=1, keepdims=True), 1)
    share = _USUAL_EXCESS * share / (1 + (_USUAL_EXCESS - 1) * share)
    by_zone = bdtrc(failed - 1, failed.sum(axis=1, keepdims=True), share).min(axis=1) * len(ZONES)
    squares, lines = np.array([measures[name] for name in STRIPES], np.float64).reshape(2, 2, -1)
    striped = chdtrc(lines, squares * lines).min(axis=0) * 2
    apart = ndtr(measures["clustering z"].astype(np.float64))
    tests = [clustering_p_value(measures) / 0.7, by_zone / 0.2, striped / 0.05, apart / 0.05]
    return np.fmin(np.fmin.reduce(tests), 1)


def benjamini_hochberg(p_values: np.ndarray, rate: float = 0.01) -> np.ndarray:
    """A mask of the significant p-values at the false discovery rate ``rate``."""
    ranked = np.sort(p_values)
    passing = ranked[ranked <= rate * np.arange(1, len(ranked) + 1) / len(ranked)]
    return p_values <= passing.max(initial=-1)
