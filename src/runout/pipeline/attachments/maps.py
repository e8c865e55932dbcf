"""Wafer maps as inputs: the unit of each map, and its features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.maps import MapRoles, Maps, Sites, Wafers
from runout.data.roles import ReadOptions
from runout.data.tags import saved
from runout.data.units import Embedding, Units
from runout.pipeline.attachments.rows import RowTable
from runout.read.files import FileListing
from runout.schema.pairing import Pairing


@saved("schema.maps")
@dataclass(frozen=True)
class MapPlan:
    roles: MapRoles
    pairing: Pairing | None  # None where maps without names were joined by position
    is_table: bool  # whether the maps' own columns stand in for a table


def read_maps(
    sources: Sequence[Any], roles: MapRoles, options: ReadOptions, *, scoring: bool = False
) -> Wafers:
    from runout.schema.maps import read_wafers  # a model without maps should not wait for this

    return read_wafers(sources, roles, options, scoring=scoring)


def wafer_table(wafers: Wafers) -> pl.DataFrame:
    """The columns with one value per wafer."""
    return pl.DataFrame([*wafers.keys, *wafers.facts])


def match_maps(
    wafers: Wafers, units: Units, known: MapPlan | None
) -> tuple[Maps | Sites, Pairing | None, list[Finding]]:
    """A map per unit, which is empty where it has none."""
    names = wafers.keys.select(pl.concat_str(pl.all(), separator="/")).to_series().to_list()
    is_nameless = names == [str(k + 1) for k in range(len(units))] and not any(
        set(names) == set(units.keys[name]) for name in units.roles.id
    )
    if known.pairing is None if known else is_nameless:
        if len(wafers) != len(units):
            raise InputError(
                f"The maps have no names, so give one for each of {len(units):,} units."
            )
        message = "The maps have no names, so they were joined to the units by position."
        return wafers.maps, None, [*wafers.findings, Finding("joined_by_position", message)]
    listing = FileListing("map", tuple(names), tuple(names))
    paired = RowTable.of_units(units).pair(listing, known.pairing if known else None)
    if len(shared := np.flatnonzero(np.bincount(paired.rows)[paired.rows] > 1)):
        raise InputError(
            f"The maps {listed([names[k] for k in paired.files[shared]], 3)} share a unit. "
            "Give --id all the columns that name a wafer, such as lot,wafer."
        )
    places = np.full(len(units), -1)
    places[paired.rows] = paired.files
    findings = [finding for finding in paired.findings if finding.kind != "inferred_role"]
    return wafers.maps.take(places), paired.pairing, [*wafers.findings, *findings]


def map_embedding(maps: Maps | Sites) -> Embedding:
    from runout.spatial import map_features

    measures = map_features(maps)
    columns = measures.columns("shape", "place")
    features = [measures.features[column] for column in columns]
    labels = tuple((f"map: {each.source}", f"map: {each.name}") for each in features)
    return Embedding("map", measures.x[:, columns].astype(np.float32), labels)
