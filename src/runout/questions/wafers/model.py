"""The saved wafers model. Scoring it imports neither scikit-learn, LightGBM nor PyTorch."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.maps import MapRoles, Wafers
from runout.data.parallel import single_threaded_blas
from runout.data.roles import ReadOptions
from runout.data.tags import saved
from runout.data.units import prepend_keys
from runout.features.dies import DieInputs
from runout.pipeline.fitted import FittedModel, verdict_findings
from runout.pipeline.needs import InputColumn, InputTable
from runout.pipeline.spec import Inputs
from runout.pipeline.status import UNIT_RULE
from runout.questions.wafers._predictor import MapExamples, MapPredictor
from runout.questions.wafers._scored import (
    UNLIKE,
    nearest_wafers,
    score_table,
    with_die_keys,
    without_blank_maps,
)
from runout.schema.drift.sample import InputSample
from runout.schema.error_codes import Codes, wafers_without_codes
from runout.schema.input_schema import with_training_options
from runout.schema.maps import read_wafers
from runout.schema.partition import CannotPartition, PartitionSpec, parquet_size
from runout.schema.status import Evidence
from runout.spatial import WaferNeighbours, map_features


@saved("wafers.model")
@dataclass(frozen=True)
class WafersModel(FittedModel):
    """Without a target there are only ``neighbours``; to score dies there are ``die_inputs``."""

    roles: MapRoles
    options: ReadOptions
    predictor: MapPredictor | None = None
    neighbours: WaferNeighbours | None = None
    die_inputs: DieInputs | None = None
    verdict: str | None = None
    error_codes: Codes = field(default_factory=dict)

    status_rule = UNIT_RULE

    @property
    def needs(self) -> list[InputTable]:
        roles, own = self.roles, self.die_inputs or DieInputs((), ())
        numbers = (roles.x or "x", roles.y or "y", *roles.value, *own.tests)
        has_bins = not roles.value and (roles.bin or not self.die_inputs)
        texts = (*roles.id, *[roles.bin or "bin"] * bool(has_bins), *dict(own.labels))
        columns = [InputColumn(name, "text") for name in texts]
        columns += [InputColumn(name, "number") for name in numbers]
        return [InputTable("maps", tuple(columns))]

    def score(self, inputs: Inputs) -> tuple[pl.DataFrame, list[Finding]]:
        wafers, examples = self._read(inputs)
        inputs.seen = examples.drift_sample(self.die_inputs)
        inputs.evidence = (
            Evidence(InputSample({})) if inputs.get("dies") else self.evidence(wafers, examples)
        )
        findings = [each for each in wafers.findings if each.kind != "retests"]
        findings += verdict_findings(self.verdict)
        with single_threaded_blas():
            if inputs.get("dies"):
                return self._failed_dies(wafers, examples), findings
            if self.predictor is None:
                assert self.neighbours
                frame = nearest_wafers(self.neighbours, examples)
            else:
                frame = score_table(self.predictor, examples)
        if self.die_inputs:
            return with_die_keys(wafers, frame), findings
        frame = without_blank_maps(frame, wafers, examples, findings)
        if len(unlike := wafers.names.filter(frame[UNLIKE] == 1)):
            message = (
                f"Unlike anything seen in training: {listed(unlike)}. Look at these maps yourself."
            )
            findings.append(Finding(UNLIKE, message))
        return prepend_keys(wafers.keys, frame), findings

    def explain(self, inputs: Inputs) -> pl.DataFrame:
        if self.predictor is None:
            raise InputError("This model had no --target, so it has no predictions to explain.")
        wafers, examples = self._read(inputs)
        frame = self.predictor.attribution(
            examples, self.predictor.member_outputs(examples)
        ).frame()
        return with_die_keys(wafers, frame) if self.die_inputs else prepend_keys(wafers.keys, frame)

    def partition(self, partition: PartitionSpec, inputs: Inputs) -> PartitionSpec:
        if self.die_inputs or inputs.get("dies"):
            raise CannotPartition("single dies are scored")
        if len(inputs["maps"]) > 1 or not self.roles.id or not parquet_size(inputs["maps"])[0]:
            raise CannotPartition("the maps are not one table of dies in Parquet")
        options = with_training_options(inputs.options, self.options)
        return replace(partition, ids=self.roles.id, options=options)

    def evidence(self, wafers: Wafers, examples: MapExamples) -> Evidence:
        """However many dies a map has, and however many failed, that is no fault of the data."""
        sample = examples.drift_sample(self.die_inputs)
        counts = (name for name in sample.columns if name.endswith(("dies", "failed share")))
        expected = dict.fromkeys(counts, (-np.inf, np.inf))
        if self.die_inputs and wafers.dies:  # one that failed at sort is scrap in any case
            rows = np.where(wafers.dies.passed, np.arange(len(sample)), -1)
            return Evidence(sample, rows, wafers.coded, expected)
        return Evidence(
            sample, expected=expected, lacks={"the map is empty": ~examples.measures.is_known}
        )

    def _read(self, inputs: Inputs) -> tuple[Wafers, MapExamples]:
        given = {name: value for name, value in vars(inputs.options).items() if value}
        wafers = read_wafers(
            inputs["maps"], self.roles, replace(self.options, **given), scoring=True
        )
        wafers = wafers_without_codes(wafers, self.error_codes)
        is_unbinned = wafers.dies and not wafers.roles.bin
        if is_unbinned and (self.roles.bin or not self.die_inputs):
            raise InputError(f"The dies have no bin. Name that column '{self.roles.bin or 'bin'}'.")
        measures = map_features(wafers.maps)
        if self.die_inputs:
            return wafers, MapExamples(self.die_inputs.features(wafers, measures))
        return wafers, MapExamples.of(wafers, measures)

    def _failed_dies(self, wafers: Wafers, examples: MapExamples) -> pl.DataFrame:
        from runout.spatial.survey import failed_dies  # slow to import, and only --dies needs it

        if examples.maps is None:
            raise InputError("--dies is for a model of whole wafers whose dies pass or fail.")
        if self.predictor is None:
            return failed_dies(wafers, None)
        return failed_dies(wafers, np.concatenate(self.predictor.dies_behind(examples), axis=None))
