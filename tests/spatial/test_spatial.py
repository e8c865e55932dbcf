"""Map mathematics against brute force, closed forms and planted truth."""

from itertools import combinations

import numpy as np
import pytest
from scipy import ndimage
from sklearn.metrics import adjusted_rand_score

from runout import spatial
from runout.simulate.wafers import draw_map
from runout.spatial import Maps, Sites, map_features

EIGHT = np.ones((3, 3))


def drawn(count, patterns=(), seed=0, **options):
    rng = np.random.default_rng(seed)
    return [draw_map(rng, patterns, **options) for _ in range(count)]


def test_join_moments_equal_those_of_every_arrangement():
    wafer = np.array([[0, 1, 1, 0], [1, 1, 1, 1], [1, 1, 0, 1], [0, 1, 1, 0]], np.uint8)
    grids = []
    for failed in combinations(np.flatnonzero(wafer), 4):
        grids.append(wafer.copy())
        grids[-1].flat[list(failed)] = 2
    fails = np.array(grids) == 2
    pairs = ((ndimage.convolve(fails * 1, EIGHT[None], mode="constant") - 1) * fails).sum(
        (1, 2)
    ) / 2
    measures = map_features(Maps.of(grids))
    assert measures["failed pairs"].tolist() == pairs.tolist()
    assert measures["their mean by chance"] == pytest.approx(pairs.mean())
    assert measures["their variance by chance"] == pytest.approx(pairs.var())


@pytest.mark.parametrize("noise", [0.01, 0.1, 0.5])
def test_random_maps_are_called_patterned_at_about_the_stated_rate(noise):
    measures = map_features(Maps.of(drawn(2000, noise=noise)))
    assert 0.004 < np.mean(spatial.randomness_p_value(measures) < 0.02) < 0.03


def test_each_kind_of_order_is_found():
    (stripes, board, rim), (row, column) = drawn(3, size=40, noise=0.02), np.indices((40, 40))
    stripes[(column % 4 == 0) & (stripes > 0)] = 2
    board[(row % 2 == 0) & (column % 2 == 0) & (board > 0)] = 2
    rim[
        (ndimage.minimum_filter(rim, 3, mode="constant") == 0)
        & (rim > 0)
        & ((row + column) % 3 == 0)
    ] = 2
    grids = [stripes, board, rim, *drawn(3, ["spot"], size=40)]
    assert spatial.randomness_p_value(map_features(Maps.of(grids))).max() < 1e-4


def test_the_largest_cluster_equals_scipys():
    grids = drawn(20, ["spot"], noise=0.15)
    sizes = []
    for grid in grids:
        inside = ndimage.binary_erosion(grid > 0)
        sizes.append(np.bincount(ndimage.label((grid == 2) & inside, EIGHT)[0].ravel())[1:].max())
    measures = map_features(Maps.of(grids))
    assert measures["size of the largest connected cluster"] ** 2 * measures[
        "dies"
    ] == pytest.approx(sizes, rel=1e-5)


def test_features_mind_neither_margins_nor_batch_and_hardly_turning():
    grids = [*drawn(4, ["scratch", "centre"]), *drawn(4, ["edge-arc"], size=33)]
    measures = map_features(Maps.of(grids))
    padded = map_features(
        Maps.of([np.zeros((3, 3)), *(np.pad(g, ((0, 3), (2, 1))) for g in grids[::-1])])
    )
    assert np.isnan(padded.x[0]).all()
    assert np.array_equal(padded.x[:0:-1], measures.x)
    shapes = measures.columns("shape")
    for change in (np.rot90, np.fliplr):
        turned = map_features(Maps.of([*map(change, grids)]))
        # Only ties, between equally good lines, may break another way.
        assert np.isclose(turned.x[:, shapes], measures.x[:, shapes], atol=1e-4).mean() > 0.95


def test_any_grid_has_finite_features_and_groups_for_just_its_failures():
    rng = np.random.default_rng(0)
    grids = [rng.choice(3, rng.integers(1, 14, 2), p=rng.dirichlet([0.4] * 3)) for _ in range(500)]
    maps = Maps.of([grid for grid in grids if grid.any()])
    assert np.isfinite(map_features(maps).x).all()
    assert np.array_equal(spatial.failure_groups(maps) > 0, maps.cells == 2)


def test_groups_are_worded_by_kind_and_place():
    (grid,) = drawn(1, size=30, noise=0)
    grid[13:17, 26:29] = grid[5, 9:21] = 2
    maps = Maps.of([grid])
    sums = spatial.group_sums(maps, spatial.failure_groups(maps))[0]
    assert {
        spatial.describe_group(g, own)
        for g, own in zip(spatial.GROUPS, sums, strict=True)
        if own[0]
    } == {
        "a line of 12 failed dies at mid-radius, 12 o'clock",
        "a cluster of 12 failed dies at the edge, 3 o'clock",
    }


def test_stacking_and_turning():
    grids = drawn(5, ["edge-arc"])
    share = np.mean(np.array(grids) == 2, axis=0)
    assert np.allclose(
        spatial.stack_maps(Maps.of(grids)), np.where(grids[0], share, np.nan), equal_nan=True
    )
    assert np.array_equal(
        spatial.rotate_onto(grids[0], grids[1], np.pi / 2, False), np.rot90(grids[0]) == 2
    )


def test_clusters_recover_planted_patterns():
    kinds = ["centre", "edge-ring", "scratch", "donut"]
    measures = map_features(Maps.of([grid for kind in kinds for grid in drawn(30, [kind])]))
    found = spatial.cluster_maps(measures, np.arange(120))
    assert adjusted_rand_score(np.arange(120) // 30, found) > 0.85


def test_zernike_terms_are_orthonormal_and_recovered():
    x, y = np.mgrid[-1:1:201j, -1:1:201j].reshape(2, -1)
    terms = spatial.zernike_terms(np.c_[x, y][np.hypot(x, y) <= 1])
    assert np.allclose(terms.T @ terms / len(terms), np.eye(15), atol=0.02)
    rings = ((0, 1), (1 / 3, 8), (2 / 3, 16), (1, 24))
    at = np.array([r * np.exp(2j * np.pi * k / n) for r, n in rings for k in range(n)])
    film = 500 + 3 * 2 * at.real - 2 * np.sqrt(3) * (2 * abs(at) ** 2 - 1)
    few = np.where(np.isin(np.arange(49), [0, 25, 31, 37, 43]), film, np.nan)
    positions = np.tile(150 * np.c_[at.real, at.imag], (2, 1))
    measures = map_features(
        Sites(("t",), positions, np.r_[film, few][:, None], np.array([0, 49, 98]))
    )
    assert measures["t: tilt left to right"] == pytest.approx(3)
    assert measures["t: bowl"] == pytest.approx(-2)
    assert measures["t: trefoil"][0] == pytest.approx(0, abs=1e-9)
    assert np.isnan(measures["t: trefoil"][1])  # five sites cannot tell
    assert spatial.interpolate_surface(positions[:49], film)[75, 75] == pytest.approx(
        film[0], abs=0.1
    )
