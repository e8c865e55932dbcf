"""Maps, pictures and recordings as inputs of units, in any mix with tables and traces."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.data.maps import Maps, Sites
from runout.data.roles import Roles
from runout.data.tags import saved
from runout.data.units import Embedding, Units
from runout.pipeline.attachments.images import ImagePlan, ImageSet
from runout.pipeline.attachments.maps import (
    MapPlan,
    map_embedding,
    match_maps,
    read_maps,
    wafer_table,
)
from runout.pipeline.attachments.rows import (
    RowTable,
    new_units_from_files,
    units_from_files,
)
from runout.pipeline.attachments.signals import SignalPlan, SignalTable
from runout.pipeline.spec import Inputs, flag
from runout.read.files import list_pictures, list_recordings
from runout.schema.input_schema import InputSchema
from runout.schema.pairing import Pairing
from runout.schema.units import reread_units

KINDS = ("maps", "images", "signals")


@saved("quality.extra_inputs")
@dataclass(frozen=True)
class Attachments:
    """How the inputs besides tables and traces were read in training."""

    maps: MapPlan | None = None
    images: ImagePlan | None = None
    signals: SignalPlan | None = None
    optional: tuple[str, ...] = ()  # the kinds that enough training units lacked
    has_table: bool = True  # or else the files' names gave the roles

    @property
    def kinds(self) -> list[str]:
        return [kind for kind in KINDS if getattr(self, kind)]

    @property
    def columns(self) -> set[str]:
        """Those of the table that link or describe the files."""
        return self.links | (self.signals.columns if self.signals else set())

    @property
    def figures(self) -> list[str]:
        """The columns that are measured from recordings."""
        return self.signals.names if self.signals else []

    @property
    def links(self) -> set[str]:
        return {name for pairing in self.pairings for name in pairing.columns}

    @property
    def pairings(self) -> list[Pairing]:
        return [p.pairing for p in (self.images, self.signals, self.maps) if p and p.pairing]

    def presence(self, units: Units) -> dict[tuple[str, str], np.ndarray]:
        """By kind and name: which units have each map, picture and recording."""
        found = {(embedding_kind(each), each.name): each.present for each in units.embeddings}
        if figures := [name for name in self.figures if name in units.facts.columns]:
            has_any = units.facts.select(pl.any_horizontal(pl.col(figures).is_not_null()))
            found["signals", "recording"] = has_any.to_series().to_numpy()
        return found

    def lacking(self, units: Units) -> list[pl.Series]:
        """The column of a scored file that says which inputs each unit went without."""
        if not self.kinds:
            return []
        present = {name: mask for (_, name), mask in self.presence(units).items()}
        if units.traces:
            present["trace"] = np.all([each.lengths > 0 for each in units.traces], axis=0)
        words = [pl.when(pl.Series(~mask)).then(pl.lit(name)) for name, mask in present.items()]
        joined = pl.select(lacks=pl.concat_str(words, separator="; ", ignore_nulls=True))
        return [joined["lacks"].replace("", None)]

    def lacking_needed(self, units: Units) -> dict[str, np.ndarray]:
        """Masks of the units without a map, picture or recording that training hardly lacked."""
        return {
            f"{name} is missing": ~present
            for (kind, name), present in self.presence(units).items()
            if kind not in self.optional
        }

    def lacking_findings(self, units: Units) -> list[Finding]:
        """For scoring: how many units went without each input."""
        findings = []
        for (kind, name), present in self.presence(units).items():
            if count := int(np.sum(~present)):
                message = f"No {name} belongs to {counted(count, 'unit')}; see the column 'lacks'."
                if kind not in self.optional:
                    message += (
                        " Hardly any training unit lacked one, so do not rely on those scores."
                    )
                findings.append(Finding("missing_input", message))
        return findings

    def reread(self, inputs: Inputs, schema: InputSchema) -> Units:
        """Read units to score."""
        self._check_given(inputs)
        tables, options, findings = list(inputs["table"]), inputs.options, list[Finding]()
        wafers = pictures = recordings = None
        if self.maps and inputs["maps"]:
            wafers = read_maps(inputs["maps"], self.maps.roles, options, scoring=True)
            tables += [wafer_table(wafers)] * (
                self.maps.is_table or not (tables or inputs["traces"])
            )
        if inputs["images"]:
            pictures = list_pictures(inputs["images"])
        if inputs["signals"]:
            recordings = list_recordings(inputs["signals"], options, schema.roles.id)
        if tables or inputs["traces"] or not (listing := pictures or recordings):
            units = reread_units(tables, inputs["traces"], schema, options)
            if not self.kinds:
                return units
        elif needed := [*(set(schema.facts) - self.links), *_sensors(schema)]:
            raise InputError(
                f"The model also needs {listed(sorted(needed))}. Give it as in training."
            )
        elif not self.has_table:
            units, _ = units_from_files(
                listing, Roles(schema.roles.id, time=schema.roles.time), options
            )
        else:
            plan = self.images if pictures else self.signals
            assert plan
            units = new_units_from_files(listing, plan.pairing, schema.roles)
        rows = RowTable.of_units(units)
        maps = image_set = signals = None
        if wafers:
            maps, _, noted = match_maps(wafers, units, self.maps)
            findings += noted
        if self.images and pictures:
            image_set = self.images.image_set(pictures, rows)
        if self.signals and recordings:
            signals = self.signals.measured(recordings, rows, options)
        return Attached(self, maps, image_set, signals).added_to(units, findings)

    def _check_given(self, inputs: Inputs) -> None:
        for kind in KINDS:
            if inputs[kind] and not getattr(self, kind):
                raise InputError(f"The model was trained without {flag(kind)}. Leave them out.")
            if getattr(self, kind) and not inputs[kind] and kind not in self.optional:
                raise InputError(f"The model was trained with {flag(kind)}. Give them too.")


@dataclass(frozen=True)
class Attached:
    """The maps, pictures and recordings of some units."""

    plans: Attachments
    maps: Maps | Sites | None = None
    image_set: ImageSet | None = None
    signals: SignalTable | None = None

    def added_to(self, units: Units, findings: list[Finding]) -> Units:
        if not self.plans.kinds:
            return units
        embeddings = [] if self.maps is None else [map_embedding(self.maps)]
        if self.image_set:
            pictured, noted = self.image_set.embeddings()
            embeddings, findings = [*embeddings, *pictured], [*findings, *noted]
        if self.signals:
            figures = self.signals.figures.get_columns()
            findings = [*findings, *(f for f in self.signals.findings if f.kind != "missing_files")]
        else:
            blank = pl.repeat(None, len(units), dtype=pl.Float64, eager=True)
            figures = [blank.alias(name) for name in self.plans.figures]
        facts = pl.DataFrame([*units.facts, *figures])
        noted = [*units.findings, *findings]
        return replace(units, facts=facts, embeddings=(*embeddings,), findings=(*noted,))


def embedding_kind(embedding: Embedding) -> str:
    """Which of ``KINDS`` it was made from."""
    return "maps" if embedding.labels else "images"


def _sensors(schema: InputSchema) -> list[str]:
    return [name for plan in schema.traces for name in plan.sensors]
