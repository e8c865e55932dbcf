"""Wafers as pictures: single maps, stacks and contours."""

from collections.abc import Sequence

import numpy as np

from runout import spatial
from runout.bayes.field import systematic_failures
from runout.data.content import ColourScale, Picture, PictureGrid, Tone
from runout.data.examples import sample_rows
from runout.data.maps import FAILED, NO_DIE, Maps, Sites, Wafers

Shown = tuple[int, str]  # a wafer, and the note under its name
Stack = tuple[str, np.ndarray, str]  # a label, its wafers and a note
_MOST_STACKED = {Maps: 2000, Sites: 40}
_CONTOURS = 10


def marked_maps(
    title: str,
    caption: str,
    wafers: Wafers,
    shown: Sequence[Shown],
    marks: Sequence[np.ndarray],
    words: tuple[str, str],
) -> PictureGrid:
    """Maps whose failed dies are of two kinds: the others, and those in ``marks``."""
    assert isinstance(wafers.maps, Maps)
    pictures = []
    for (row, note), mask in zip(shown, marks, strict=True):
        grid = spatial.crop_to_dies(
            wafers.maps.grid(row) + (mask & (wafers.maps.grid(row) == FAILED))
        )
        pictures.append(
            Picture(wafers.names[int(row)], np.where(grid == NO_DIE, np.nan, grid - 1.0), note)
        )
    key: list[tuple[str, Tone]] = [("Passed", "faint"), (words[0], "ink"), (words[1], "bad")]
    return PictureGrid(title, caption, pictures, key, square=True)


def wafer_gallery(
    title: str, caption: str, wafers: Wafers, shown: Sequence[Shown], value: int = 0
) -> PictureGrid:
    """Systematic and random failures, or the contours of a measurement."""
    maps = wafers.maps
    if isinstance(maps, Sites):
        stacks = [(wafers.names[int(row)], np.array([row]), note) for row, note in shown]
        return stacked_maps(title, caption, wafers, stacks, value)
    marks = [systematic_failures(maps.grid(row)) > 0.5 for row, _ in shown]
    return marked_maps(
        title, caption, wafers, shown, marks, ("Random failure", "Systematic failure")
    )


def stacked_maps(
    title: str, caption: str, wafers: Wafers, stacks: Sequence[Stack], value: int = 0
) -> PictureGrid:
    """The failed share at each place, or the mean contours about each wafer's own mean."""
    maps = wafers.maps
    samples = [sample_rows(rows, _MOST_STACKED[type(maps)]) for _, rows, _ in stacks]
    if isinstance(maps, Maps):
        drawn = [100 * spatial.stack_maps(maps.take(rows)) for rows in samples]
    else:
        drawn = [spatial.mean_surface(maps, rows, value) for rows in samples]
    known = np.concatenate([np.zeros(1), *(each[~np.isnan(each)] for each in drawn)])
    if isinstance(maps, Maps):
        scale = ColourScale("Failed dies (%)", 0, max(np.quantile(known, 0.995), 1))
    else:
        reach = float(np.quantile(np.abs(known), 0.995))
        scale = ColourScale(f"{maps.names[value]} less its wafer's mean", -reach, reach, _CONTOURS)
    pictures = [
        Picture(label, own, note) for (label, _, note), own in zip(stacks, drawn, strict=True)
    ]
    return PictureGrid(title, caption, pictures, scale=scale, square=True)
