"""Inspected dies as wafers. A die passes if it has no defect."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from runout.data.maps import MapRoles, Wafers
from runout.read.instruments.klarf import LOT, STEP, WAFER
from runout.read.maps.defects import DEFECTS
from runout.read.maps.orientation import RIGHT, UP
from runout.read.names import find_column
from runout.schema.maps.dies import measured_wafers, tested_wafers

_NAME, _BIN, _CLEAN = "The KLARF input", "bin", "clean"


def inspected_wafers(frames: Sequence[pl.DataFrame], roles: MapRoles) -> Wafers:
    """A map for each wafer, and for each step where a wafer was inspected at several."""
    dies = pl.concat(frames)
    has_steps = dies.select(LOT, STEP, WAFER).n_unique() > dies.select(LOT, WAFER).n_unique()
    roles = replace(roles, id=(LOT, *[STEP] * has_steps, WAFER), x="x", y="y", pass_bin=())
    if roles.value:
        find_column(roles.value[0], [DEFECTS], where=_NAME, option="--value")
        sites = dies.select(*roles.id, DEFECTS, x=RIGHT, y=UP)
        return measured_wafers(_NAME, sites, replace(roles, value=(DEFECTS,)))
    verdict = pl.when(pl.col(DEFECTS) > 0).then(pl.lit("defect")).otherwise(pl.lit(_CLEAN))
    roles = replace(roles, bin=_BIN)
    dies = dies.select(*roles.id, RIGHT, UP, "x", "y", DEFECTS, verdict.alias(_BIN), part=None)
    wafers = tested_wafers(_NAME, dies, replace(roles, x=RIGHT, y=UP), [_CLEAN], "part")
    assert wafers.dies
    columns = wafers.dies.columns
    own = replace(wafers.dies, places=columns.select("x", "y"), columns=columns.select(DEFECTS))
    return replace(wafers, roles=roles, dies=own, defects=int(columns[DEFECTS].sum()))
