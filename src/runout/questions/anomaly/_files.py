"""Units that are known by their pictures or their recordings."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from runout.data.durations import seconds
from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.data.roles import ReadOptions, Roles
from runout.data.units import Units
from runout.monitoring.modes import FEWEST_ROWS
from runout.monitoring.sensor_data import SensorData, data_of_units
from runout.pipeline.attachments.images import ImageSet
from runout.pipeline.attachments.rows import (
    RowTable,
    new_units_from_files,
    units_from_files,
    use_link_as_id,
)
from runout.pipeline.attachments.signals import SignalTable
from runout.questions.anomaly._images import HeatMaps, ImageDetector
from runout.questions.anomaly.spec import AnomalySpec
from runout.read import Source
from runout.read.files import FileListing
from runout.schema.input_schema import InputSchema
from runout.schema.pairing import Pairing
from runout.schema.units import read_units, reread_units

_WINDOW = "window"


def units_to_learn(spec: AnomalySpec, listing: FileListing) -> tuple[Units, InputSchema]:
    if spec.normal or spec.traces:
        return read_units(spec.normal, spec.traces, spec.roles, spec.read_options)
    return units_from_files(listing, spec.roles, spec.read_options)


def units_to_score(
    sources: tuple[Sequence[Source], Sequence[Source]],
    listing: FileListing,
    pairing: Pairing,
    reading: InputSchema,
    options: ReadOptions,
) -> Units:
    if any(sources):
        return reread_units(*sources, reading, options)
    if needed := [*(set(reading.facts) - pairing.columns), *["--traces"] * bool(reading.traces)]:
        raise InputError(f"The model also needs {listed(sorted(needed))}. Give it as in training.")
    if target := reading.roles.target:
        return units_from_files(listing, Roles(id=reading.roles.id, target=target), options)[0]
    return new_units_from_files(listing, pairing, reading.roles)


def read_recorded_units(
    spec: AnomalySpec, listing: FileListing
) -> tuple[Units, InputSchema, SignalTable]:
    """Units with the figures of their recordings among their facts."""
    units, reading = units_to_learn(spec, listing)
    window = seconds(spec.window) if spec.window else None
    signals = SignalTable.learn(spec, listing, RowTable.of_units(units), window)
    if len(signals.rows) < FEWEST_ROWS:
        raise InputError(
            f"The recordings give {counted(len(signals.rows), 'row')}, and at least {FEWEST_ROWS} "
            "normal ones are needed. Cut them into more pieces with --window, such as 0.2s."
        )
    units, reading = use_link_as_id(units, reading, signals.plan.pairing)
    spent = signals.plan.columns - {signals.plan.speed}
    units = replace(units, facts=units.facts.drop(spent, strict=False))
    return with_signal_features(units, signals), reading, signals


def with_signal_features(units: Units, signals: SignalTable) -> Units:
    """With a window, each becomes a unit. Their order then keeps neighbours in one fold."""
    if window := signals.plan.window:
        rows, starts = signals.rows, signals.windows * window
        words = pl.Series(_WINDOW, [f"{at:.6g} to {at + window:.6g} s" for at in starts])
        roles: dict[str, Any] = {
            name: getattr(units, name) for name in ("target", "group", "split")
        }
        units = replace(
            units,
            count=len(rows),
            keys=pl.DataFrame([*(column.gather(rows) for column in units.keys), words]),
            facts=pl.DataFrame([column.gather(rows) for column in units.facts]),
            time=pl.Series(np.arange(len(rows)) * window),
            **{name: each.gather(rows) for name, each in roles.items() if each is not None},
        )
    facts = pl.DataFrame([*units.facts, *signals.figures])
    return replace(units, facts=facts, findings=(*units.findings, *signals.findings))


def data_of_pictures(units: Units, image_set: ImageSet, mode: str | None) -> SensorData:
    """Its values are blank until ``with_heat_maps``."""
    names = ImageDetector(image_set.plan).names
    blanks = [pl.Series(name, np.full(len(units), np.nan)) for name in names]
    kept = [units.facts[mode]] if mode else []
    data = data_of_units(replace(units, facts=pl.DataFrame([*kept, *blanks])), names, mode)
    return replace(data, shape="images", files=image_set).with_findings(image_set.paired.findings)


def with_heat_maps(data: SensorData, heat_maps: HeatMaps) -> SensorData:
    values, findings = heat_maps.oddest()[0], [*heat_maps.findings]
    if count := int(np.isnan(values).any(axis=1).sum()):
        message = f"A picture is missing for {counted(count, 'unit')}."
        findings.append(Finding("missing_files", message))
    return replace(data, values=values, files=heat_maps).with_findings(findings)
