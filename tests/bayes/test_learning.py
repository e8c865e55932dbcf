"""Planted arcs, tables and bins are found again."""

from itertools import compress, product

import numpy as np
import polars as pl
import pytest
from scipy.special import gammaln

from runout import InputError, bayes
from runout.bayes import ArcConstraints, BayesianNetwork, ColumnBinning, NetworkLearner

pytestmark = pytest.mark.xdist_group("bayes")
STATES, FOLLOWS = ("no", "yes"), [[0.9, 0.1], [0.15, 0.85]]
TRUE = BayesianNetwork.of(
    {
        "a": (STATES, [], [0.6, 0.4]),
        "b": (STATES, [], [0.7, 0.3]),
        "c": (STATES, ["a", "b"], [[[0.95, 0.05], [0.3, 0.7]], [[0.25, 0.75], [0.05, 0.95]]]),
        "d": (STATES, ["c"], FOLLOWS),
        "e": (STATES, [], [0.5, 0.5]),
        "f": (STATES, ["e"], FOLLOWS),
    }
)
CODINGS = [ColumnBinning(name, STATES) for name in TRUE.names]
FRAME, CODES = bayes.empty_network(CODINGS), bayes.encode_cases(CODINGS, TRUE.sample(3000))


def test_arcs_are_found_through_gaps_and_only_some_have_a_direction():
    gappy = np.where(np.random.default_rng(0).random(CODES.shape) < 0.15, -1, CODES)
    network = NetworkLearner(FRAME).fit(gappy)
    assert set(map(frozenset, network.arcs)) == set(map(frozenset, TRUE.arcs))
    stability = NetworkLearner(FRAME).stability(network, gappy, 20)
    assert min(stability[0, 2], stability[1, 2], stability[2, 3]) >= 0.9
    assert stability[4, 5] + stability[5, 4] == 1
    assert 0.15 <= stability[4, 5] <= 0.85


def test_the_search_reaches_the_best_score_of_all_networks():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 3, (400, 4))
    for child, parents in ((1, [0]), (2, [0]), (3, [1, 2])):
        follows = rng.random(400) < 0.7
        codes[follows, child] = codes[follows][:, parents].max(axis=1)

    def bdeu(child, parents):
        counts = np.zeros((3,) * (len(parents) + 1))
        np.add.at(counts, tuple(codes[:, [*parents, child]].T), 1)
        cell, row = 1 / counts.size, 3 / counts.size
        rows = gammaln(row) - gammaln(row + counts.sum(axis=-1))
        return rows.sum() + (gammaln(cell + counts) - gammaln(cell)).sum()

    def best(left):
        """One variable comes last, and takes the best parents among the others."""
        return max(
            (
                best(rest := [v for v in left if v != last])
                + max(bdeu(last, [*compress(rest, on)]) for on in product((0, 1), repeat=len(rest)))
                for last in left
            ),
            default=0,
        )

    frame = bayes.empty_network([ColumnBinning(name, ("0", "1", "2")) for name in "abcd"])
    found = NetworkLearner(frame).fit(codes).parents
    assert sum(map(bdeu, range(4), found)) == pytest.approx(best(range(4)))


def test_random_constraints_always_hold():
    rng = np.random.default_rng(0)
    for root in (None, 2) * 8:
        stages = rng.permutation(6).tolist()
        pairs = [(stages[a], stages[b]) for a in range(6) for b in range(a + 1, 6)]
        required, forbidden = (
            tuple(pairs[k] for k in part) for part in rng.permutation(15)[:6].reshape(2, 3)
        )
        knowledge = ArcConstraints(required, forbidden, (tuple(stages[:2]), tuple(stages[2:4])))
        network = NetworkLearner(FRAME, knowledge, root).fit(CODES[:400])
        assert len(network.order) == 6
        assert set(required) <= set(network.arcs)
        assert not knowledge.ruled_out & set(network.arcs)


def test_what_the_engineer_knows_is_kept():
    knowledge = ArcConstraints(required=((0, 4),), forbidden=((2, 3), (3, 2)), order=((5,), (4,)))
    arcs = set(NetworkLearner(FRAME, knowledge).fit(CODES).arcs)
    assert {(0, 4), (5, 4)} <= arcs
    assert not arcs & {(2, 3), (3, 2)}
    with pytest.raises(InputError, match="against the order"):
        NetworkLearner(FRAME, ArcConstraints(required=((4, 5),), order=((5,), (4,)))).fit(CODES)


def test_tables_are_unbiased_where_a_gap_depends_on_another_column():
    gappy = CODES.copy()
    gappy[(CODES[:, 5] == 1) & (np.arange(3000) % 4 > 0), 4] = -1
    assert gappy[gappy[:, 4] >= 0, 4].mean() < 0.35
    assert bayes.fit_tables(FRAME, TRUE.parents, gappy).tables[4][1] == pytest.approx(0.5, abs=0.03)


def test_bins_follow_the_classes_or_the_heaps():
    rng = np.random.default_rng(0)
    even = pl.Series("x", rng.uniform(0, 10, 2000))
    assert bayes.learn_binning(even, (even > 7.3).to_numpy() * 1).edges == pytest.approx(
        [7.3], abs=0.06
    )
    heaps = pl.Series("x", np.r_[rng.normal(0, 1, 1940), rng.normal(30, 1, 60), 1e9, np.nan])
    coding = bayes.learn_binning(heaps)
    codes, _ = coding.codes(heaps)
    assert codes[:1940].max() < codes[1940:2001].min()
    assert (codes[-1], coding.code("high"), coding.code("-99"), coding.code("hot")) == (
        -1,
        codes[-2],
        0,
        None,
    )
