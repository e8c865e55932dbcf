"""Maps resampled to other grids: as small images, rotated, and stacked."""

from functools import lru_cache

import numpy as np

from runout.data.maps import FAILED, NO_DIE, PASSED, Maps
from runout.spatial._counts import disc_coordinates
from runout.spatial._groups import failure_groups
from runout.spatial._kernels import LINE


def crop_to_dies(grid: np.ndarray) -> np.ndarray:
    """The part of a grid that holds its dies."""
    rows, columns = np.flatnonzero(grid.any(axis=1)), np.flatnonzero(grid.any(axis=0))
    return grid[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] if len(rows) else grid[:0, :0]


@lru_cache(maxsize=1024)
def _shares(cells: int, side: int) -> np.ndarray:
    """Pixels x cells: how much of each pixel each cell covers."""
    edges = np.arange(side + 1)[:, None] * cells / side
    covered = np.diff(np.clip(edges - np.arange(cells), 0, 1), axis=0)
    return (covered * side / max(cells, 1)).astype(np.float32)


def rasterise(maps: Maps, side: int) -> np.ndarray:
    """Maps x side x side x (passed, failed, on a line): the share of each pixel, in 255ths."""
    drawn = np.zeros((len(maps), side, side, 3), np.uint8)
    marked = Maps(maps.cells + 4 * (failure_groups(maps) == LINE).view(np.uint8), maps.shapes)
    for index in range(len(maps)):
        grid = crop_to_dies(marked.grid(index))
        down, across = (_shares(cells, side) for cells in grid.shape)
        # A line is one die wide at any size of map, and must not fade on a large one.
        layers = grid == PASSED, grid >= FAILED, (grid > FAILED) * max(len(grid) / side, 1)
        shares = down @ np.array(layers, np.float32) @ across.T
        drawn[index] = (255 * np.minimum(shares, 1) + 0.5).transpose(1, 2, 0)
    return drawn


def stack_maps(maps: Maps, side: int = 64) -> np.ndarray:
    """The failed share at each die; where the maps differ in size, at each pixel."""
    sums: dict[tuple[int, ...], np.ndarray] = {}
    for index in range(len(maps)):
        grid = crop_to_dies(maps.grid(index))
        if grid.size:
            both = np.array([grid == FAILED, grid != NO_DIE], np.float32)
            sums[grid.shape] = sums.get(grid.shape, 0) + both
    parts = list(sums.values())
    if len(parts) != 1:
        parts = [_shares(p.shape[1], side) @ p @ _shares(p.shape[2], side).T for p in parts]
    failed, dies = sum(parts, np.zeros((2, 1, 1)))
    return failed / np.where(dies > 0.3 * dies.max() * (len(sums) > 1), dies, np.nan)


def rotate_onto(grid: np.ndarray, onto: np.ndarray, angle: float, flip: bool) -> np.ndarray:
    """Which dies of ``onto`` fail if the failures of ``grid`` are rotated and copied to it."""
    x, y = disc_coordinates(*onto.shape)
    x = -x if flip else x
    x, y = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    found = np.full(onto.shape, NO_DIE, np.uint8)
    # Outlines are ragged, so a die at the rim may have to look further in.
    for inward in (1.0, 1 - 2 / max(grid.shape), 1 - 4 / max(grid.shape)):
        row, column = (
            np.clip((share * inward + 1) * size / 2, 0, size - 1).astype(np.intp)
            for share, size in zip((-y, x), grid.shape, strict=True)
        )
        found = np.where(found == NO_DIE, grid[row, column], found)
    return (found == FAILED) & (onto != NO_DIE)
