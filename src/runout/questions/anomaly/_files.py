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
from runout.pipeline.attachments.images import ImageSet
from runout.pipeline.attachments.rows import (
    RowTable,
    new_units_from_files,
    units_from_files,
    use_link_as_id,
)
from runout.pipeline.attachments.signals import SignalPlan, SignalTable
from runout.questions.anomaly._images import Inspection, Inspector
from runout.questions.anomaly._modes import FEWEST_ROWS
from runout.questions.anomaly._sheet import Sheet, sheet_of_units
from runout.questions.anomaly.spec import AnomalySpec
from runout.read import Source
from runout.read.files import FileListing, list_pictures, list_recordings
from runout.schema.input_schema import InputSchema
from runout.schema.pairing import Pairing
from runout.schema.units import read_units, reread_units

_WINDOW = "window"


def _units(spec: AnomalySpec, listing: FileListing) -> tuple[Units, InputSchema]:
    if spec.normal or spec.traces:
        return read_units(spec.normal, spec.traces, spec.roles, spec.read_options)
    return units_from_files(listing, spec.roles, spec.read_options)


def _new_units(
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
    units, reading = _units(spec, listing)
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
    return _with_figures(units, signals), reading, signals


def reread_recorded_units(
    sources: tuple[Sequence[Source], Sequence[Source]],
    recordings: Sequence[Any],
    reading: InputSchema,
    plan: SignalPlan,
    options: ReadOptions,
) -> tuple[Units, SignalTable]:
    listing = list_recordings(recordings, options, reading.roles.id)
    units = _new_units(sources, listing, plan.pairing, reading, options)
    signals = plan.measured(listing, RowTable.of_units(units), options)
    return _with_figures(units, signals), signals


def _with_figures(units: Units, signals: SignalTable) -> Units:
    """With a window, each becomes a unit. Their order then keeps neighbours in one fold."""
    if window := signals.plan.window:
        rows, starts = signals.rows, signals.windows * window
        words = pl.Series(_WINDOW, [f"{at:.6g} to {at + window:.6g} s" for at in starts])
        marks: dict[str, Any] = {
            name: getattr(units, name) for name in ("target", "group", "split")
        }
        units = replace(
            units,
            count=len(rows),
            keys=pl.DataFrame([*(column.gather(rows) for column in units.keys), words]),
            facts=pl.DataFrame([column.gather(rows) for column in units.facts]),
            time=pl.Series(np.arange(len(rows)) * window),
            **{name: each.gather(rows) for name, each in marks.items() if each is not None},
        )
    facts = pl.DataFrame([*units.facts, *signals.figures])
    return replace(units, facts=facts, findings=(*units.findings, *signals.findings))


def read_pictured_units(spec: AnomalySpec) -> tuple[Units, InputSchema, ImageSet]:
    listing = list_pictures(spec.images)
    units, reading = _units(spec, listing)
    image_set = ImageSet.open(spec, listing, RowTable.of_units(units))
    units, reading = use_link_as_id(units, reading, image_set.plan.pairing)
    return (
        replace(units, findings=(*units.findings, *image_set.paired.findings)),
        reading,
        image_set,
    )


def reread_pictured_units(
    tables: Sequence[Source],
    pictures: Sequence[Any],
    reading: InputSchema,
    inspector: Inspector,
    options: ReadOptions,
) -> tuple[Units, ImageSet]:
    listing = list_pictures(pictures)
    units = _new_units((tables, ()), listing, inspector.plan.pairing, reading, options)
    image_set = inspector.plan.image_set(listing, RowTable.of_units(units))
    return replace(units, findings=(*units.findings, *image_set.paired.findings)), image_set


def sheet_of_pictures(units: Units, image_set: ImageSet, mode: str | None) -> Sheet:
    """Its values are blank until ``inspected``."""
    names = Inspector(image_set.plan).names
    blanks = [pl.Series(name, np.full(len(units), np.nan)) for name in names]
    kept = [units.facts[mode]] if mode else []
    sheet = sheet_of_units(replace(units, facts=pl.DataFrame([*kept, *blanks])), names, mode)
    return replace(sheet, shape="images", files=image_set)


def inspected(sheet: Sheet, inspection: Inspection) -> Sheet:
    values, findings = inspection.oddest()[0], [*sheet.findings, *inspection.findings]
    if count := int(np.isnan(values).any(axis=1).sum()):
        findings.append(
            Finding("missing_files", f"A picture is missing for {counted(count, 'unit')}.")
        )
    return replace(sheet, values=values, files=inspection, findings=tuple(findings))
