"""Learning a network's tables and arcs from cases with missing values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
import polars as pl

from runout.bayes._binning import ColumnBinning, encode_cases, learn_binning, mutual_information
from runout.bayes._elimination import MOST_CELLS, plan_elimination
from runout.bayes._inference import CELLS_AT_ONCE, infer
from runout.bayes._network import MISSING, BayesianNetwork, sample_categorical
from runout.bayes._residuals import residual_binnings
from runout.bayes._structure import ArcConstraints, Parents, search_structure
from runout.data.errors import InputError
from runout.data.examples import sample_rows
from runout.data.parallel import report_progress, slices

MOST_ROWS_TO_SEARCH = 50_000
_EM_ROUNDS, _EM_CELLS = 12, 100_000_000
_FILLINGS = 2
_NO_KNOWLEDGE = ArcConstraints()


def empty_network(codings: Sequence[ColumnBinning]) -> BayesianNetwork:
    """A network with no arcs and uniform tables, from which learning starts."""
    return BayesianNetwork.of(
        {c.name: (c.states, (), [1 / len(c.states) for _ in c.states]) for c in codings}
    )


def fit_tables(network: BayesianNetwork, parents: Parents, codes: np.ndarray) -> BayesianNetwork:
    """Estimate every table; cases with gaps count through expectation-maximisation."""
    families = [(*own, child) for child, own in enumerate(parents)]
    for family in families:
        if np.prod([float(network.sizes[v]) for v in family]) > MOST_CELLS:
            raise InputError(f"'{network.names[family[-1]]}' has too many parents. Require fewer.")
    network = replace(network, parents=parents)
    network = _from_counts(network, [_count(network, family, codes) for family in families])
    has_gap = (codes == MISSING).any(axis=1)
    tape = plan_elimination(network) if has_gap.any() else None
    if tape is None or tape.cells * has_gap.sum() > _EM_CELLS:
        return network  # each table from the cases in which its own variables are known
    certain = [_count(network, family, codes[~has_gap]) for family in families]
    allowed, batch = network.allowed(codes[has_gap]), CELLS_AT_ONCE // tape.cells + 1
    for _ in range(_EM_ROUNDS):
        counts, before = certain, network
        for part in slices(len(allowed), batch):
            expected = replace(tape, network=network).counts(allowed[part])
            counts = [a + b for a, b in zip(counts, expected, strict=True)]
        network = _from_counts(network, counts)
        moved = zip(network.tables, before.tables, counts, strict=True)
        if max((np.abs(new - old) * n).sum() for new, old, n in moved) < 5e-4 * len(codes):
            break
    return network


def _count(network: BayesianNetwork, family: tuple[int, ...], codes: np.ndarray) -> np.ndarray:
    own, shape = codes[:, family], [network.sizes[v] for v in family]
    cells = np.ravel_multi_index(tuple(own[(own != MISSING).all(axis=1)].T), shape)
    return np.bincount(cells, minlength=np.prod(shape)).reshape(shape).astype(float)


def _from_counts(network: BayesianNetwork, counts: list[np.ndarray]) -> BayesianNetwork:
    return replace(network, tables=tuple(map(_smoothed, counts)))


def _smoothed(counts: np.ndarray) -> np.ndarray:
    """Probabilities from counts, shrunk towards those given fewer parents. None is zero."""
    weight = counts.shape[-1] / 2  # half a case for each cell, as in Jeffreys' prior
    if counts.ndim == 1:
        prior = np.full(len(counts), 1 / len(counts))
    elif counts.ndim == 2:
        prior = _smoothed(counts.sum(axis=0))
    else:
        axes = range(counts.ndim - 1)
        simpler = [counts.sum(axis=axis, keepdims=True) for axis in axes]
        overall = weight * _smoothed(counts.reshape(-1, counts.shape[-1]).sum(axis=0))
        prior = reduce(np.add, (_shares(own + overall) for own in simpler)) / len(axes)
    return _shares(counts + weight * prior)


def _shares(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(axis=-1, keepdims=True)


@dataclass(frozen=True)
class NetworkLearner:
    """Learns networks over the variables of ``frame`` from cases x variables of codes.

    With a ``root``, that variable is made a parent of all that depend on it, as in a tree-augmented
    naive Bayes classifier (Friedman, Geiger and Goldszmidt 1997).
    """

    frame: BayesianNetwork
    knowledge: ArcConstraints = _NO_KNOWLEDGE
    root: int | None = None
    seed: int = 0

    def fit(self, codes: np.ndarray) -> BayesianNetwork:
        self.knowledge.check(self.frame.names)
        some = codes[sample_rows(np.arange(len(codes)), MOST_ROWS_TO_SEARCH, self.seed)]
        network = fit_tables(self.frame, self.frame.parents, some)
        # Structural EM: fill the gaps from the network so far, and search again.
        for _ in range(_FILLINGS if (some == MISSING).any() else 0):
            network = fit_tables(network, self._arcs(self._filled(network, some)), some)
        return fit_tables(network, self._arcs(self._filled(network, some)), codes)

    def stability(self, network: BayesianNetwork, codes: np.ndarray, repeats: int) -> np.ndarray:
        """How often each arc (from, to) is found again in a random half of the cases."""
        some = codes[sample_rows(np.arange(len(codes)), MOST_ROWS_TO_SEARCH, self.seed)]
        rng, found = np.random.default_rng(self.seed), np.zeros((len(network), len(network)))
        for pair in range(repeats // 2):
            report_progress("Testing the arcs", pair, repeats // 2)
            for half in np.array_split(rng.permutation(len(some)), 2):
                again = self._arcs(self._filled(network, some[half]), quick=True)
                for child, parents in enumerate(again):
                    found[list(parents), child] += 1
        return found / (repeats // 2 * 2)

    def _arcs(self, codes: np.ndarray, *, quick: bool = False) -> Parents:
        if self.root is None:
            return search_structure(codes, self.knowledge, self.seed, quick=quick)
        others = [v for v in range(len(self.frame)) if v != self.root]
        telling = [v for v in others if _depends(_count(self.frame, (self.root, v), codes))]
        knowledge = self.knowledge.from_root(self.root, telling, len(self.frame))
        found, required = (
            search_structure(codes, knowledge, self.seed, augment=True),
            set(knowledge.required),
        )

        def holds(parent: int, child: int) -> bool:
            family = (*(other for other in found[child] if other != parent), parent, child)
            return (parent, child) in required or _depends(_count(self.frame, family, codes))

        return tuple(tuple(p for p in own if holds(p, child)) for child, own in enumerate(found))

    def _filled(self, network: BayesianNetwork, codes: np.ndarray) -> np.ndarray:
        rows, filled = np.flatnonzero((codes == MISSING).any(axis=1)), codes.copy()
        if not len(rows):
            return codes
        rng, beliefs = (
            np.random.default_rng(self.seed),
            infer(network, network.allowed(codes[rows])),
        )
        for variable in range(len(network)):
            filled[rows, variable] = sample_categorical(
                beliefs.values[:, network.columns(variable)], rng
            )
        return filled


@dataclass(frozen=True)
class CaseTable:
    """A row per case, and how its columns become the variables of a network."""

    table: pl.DataFrame
    target: ColumnBinning | None = None  # the states of the first column, if it is to be predicted
    bins: int | None = None
    with_residuals: bool = False

    @cached_property
    def classes(self) -> np.ndarray:
        assert self.target is not None
        return self.target.codes(self.table[:, 0])[0]

    def binned(
        self, rows: np.ndarray
    ) -> tuple[tuple[ColumnBinning, ...], BayesianNetwork, np.ndarray]:
        """Bins as learned from ``rows``, the variables that they make, and every case in them."""
        known = self.table[rows]
        if self.target is None:
            binnings = [learn_binning(column, bins=self.bins) for column in known]
        else:
            classes, others = self.classes[rows], known.get_columns()[1:]
            binnings = [self.target, *(learn_binning(c, classes, self.bins) for c in others)]
            if self.with_residuals:
                binnings += residual_binnings(binnings, known, classes, self.bins)
        return tuple(binnings), empty_network(binnings), encode_cases(binnings, self.table)


def learn_network(
    table: pl.DataFrame, *, bins: int | None = None, seed: int = 0
) -> BayesianNetwork:
    """Learn arcs and tables from a row per case. Numbers are binned, and nulls are missing."""
    _, frame, codes = CaseTable(table, bins=bins).binned(np.arange(len(table)))
    return NetworkLearner(frame, seed=seed).fit(codes)


def _depends(counts: np.ndarray) -> bool:
    """A G-test of the last two axes given the others, at about three standard deviations."""
    tables = counts.reshape(-1, *counts.shape[-2:])
    rows, columns = (np.maximum(tables.any(axis=axis).sum(axis=1) - 1, 0) for axis in (1, 2))
    freedom = rows @ columns
    return 2 * sum(map(mutual_information, tables)) > freedom + 3 * np.sqrt(2 * freedom) + 4


def uncertainty_coefficients(network: BayesianNetwork, first: int, codes: np.ndarray) -> np.ndarray:
    """For each variable, the share of the entropy of ``first`` that it alone removes."""
    shares = np.zeros(len(network))
    for variable in range(len(network)):
        counts = _count(network, (first, variable), codes)
        shares[variable] = mutual_information(counts) / (
            mutual_information(np.diag(counts.sum(axis=1))) or np.inf
        )
    return shares
