"""Inspections as a table with a row per die, and the number of its defects."""

import numpy as np
import polars as pl

from runout.data.findings import Assumption, Finding
from runout.data.roles import ReadOptions
from runout.read.instruments.damage import damaged
from runout.read.instruments.klarf import PLACE, Inspection, read_klarf
from runout.read.limits import check_cells
from runout.read.maps.orientation import notch_down
from runout.read.sources.files import File

DEFECTS, UNKNOWN_DIES = "defects", "unknown_dies"
_MOST_DIES = 2**21  # of a wafer that has no test plan


def read_defect_maps(file: File, options: ReadOptions, findings: list[Finding]) -> pl.DataFrame:
    """The dies of a KLARF file: those of its test plan, else all that fit on the wafer."""
    frames, cells = [], 0
    for each in read_klarf(file, options, findings):
        counts = each.defects.group_by(x=PLACE[0], y=PLACE[1]).len(DEFECTS).cast(pl.Float64)
        places = np.array(each.plan, float).reshape(-1, 2) if each.plan else _on_wafer(file, each)
        if places is None:
            places = _around(file, counts)
            message = (
                f"{file.name} does not say which dies were inspected. Its maps show only the area "
                "with defects, so their yield is too low."
            )
            findings += [] if (own := Assumption(UNKNOWN_DIES, message)) in findings else [own]
        dies = pl.DataFrame(places, {"x": pl.Float64, "y": pl.Float64}, orient="row").unique()
        dies = dies.join(counts, on=["x", "y"], how="full", coalesce=True).sort("y", "x")
        check_cells(file.name, cells := cells + dies.height, file.size)
        frames.append(
            dies.select(
                *(pl.lit(text).alias(name) for name, text in each.key.items()),
                pl.all().fill_null(0),
                *notch_down(pl.col("x"), pl.col("y"), pl.lit(each.notch)),
            )
        )
    return pl.concat(frames)


def _on_wafer(file: File, inspection: Inspection) -> np.ndarray | None:
    """The dies that lie wholly on the wafer, if the file gives its size and its centre."""
    keys = ("SampleSize", "DiePitch", "SampleCenterLocation")
    if not all(key in inspection.stated for key in keys):
        return None
    try:
        size, pitch, centre = np.array([inspection.stated[key][:2] for key in keys], float)
    except ValueError:
        raise damaged(file, "the wafer's size, pitch or centre is not two numbers") from None
    radius = 500 * size[1]  # from a diameter in millimetres
    if not (radius > 0 and (pitch > 0).all() and np.isfinite([radius, *pitch, *centre]).all()):
        return None
    corners = _grid(file, np.floor((centre - radius) / pitch), np.ceil((centre + radius) / pitch))
    farthest = np.abs((corners + 0.5) * pitch - centre) + pitch / 2
    return corners[np.hypot(*farthest.T) <= radius]


def _around(file: File, dies: pl.DataFrame) -> np.ndarray:
    places = dies["x", "y"].to_numpy() if dies.height else np.zeros((1, 2))
    return _grid(file, places.min(axis=0), places.max(axis=0))


def _grid(file: File, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    sides = (high - low + 1).tolist()
    if not sides[0] * sides[1] <= _MOST_DIES:
        raise damaged(file, f"a wafer would have more than {_MOST_DIES:,} dies")
    return low + np.indices([int(side) for side in sides]).reshape(2, -1).T
