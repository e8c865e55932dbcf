"""The saved quality model. Scoring it imports neither scikit-learn nor LightGBM."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from runout.data.codes import encode_labels
from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.fleet import time_as_numbers
from runout.data.formatting import counted
from runout.data.parallel import single_threaded_blas
from runout.data.tags import saved
from runout.data.units import Embedding, Units, prepend_keys
from runout.decide import TargetSpec
from runout.explain import Attribution
from runout.features import FeatureCache, OutcomeHistory
from runout.pipeline.attachments.units import Attachments
from runout.pipeline.expected import ExpectedMetrics
from runout.pipeline.fitted import FittedModel, verdict_findings
from runout.pipeline.large.partitions import by_unit
from runout.pipeline.needs import InputTable, unit_tables
from runout.pipeline.predictor import BlendPredictor
from runout.pipeline.spec import Inputs, Spec
from runout.pipeline.status import UNIT_RULE
from runout.schema.drift.reference import DriftReference
from runout.schema.drift.sample import InputSample
from runout.schema.error_codes import blanked_inputs, units_without_codes
from runout.schema.partition import CannotPartition, PartitionSpec
from runout.schema.relations import trace_clock
from runout.schema.status import Evidence
from runout.schema.units.model_inputs import ModelInputs
from runout.store.files import plain

_MADE_UP_UNITS = 44


@saved("quality.model")
@dataclass(frozen=True)
class QualityModel(FittedModel):
    inputs: ModelInputs
    target: TargetSpec
    predictor: BlendPredictor
    verdict: str
    history: OutcomeHistory | None
    attachments: Attachments

    status_rule = UNIT_RULE

    @property
    def needs(self) -> list[InputTable]:
        plans = self.attachments
        files = [InputTable(kind, (), required=kind not in plans.optional) for kind in plans.kinds]
        return [
            *unit_tables(self.inputs.reading, independent=self.history is None and not files),
            *files,
        ]

    def score(self, inputs: Inputs) -> tuple[pl.DataFrame, list[Finding]]:
        units, _, scores = self._scored(inputs)
        scores = scores.hstack(self.attachments.lacking(units))
        findings = [*units.findings, *self.attachments.lacking_findings(units)]
        return prepend_keys(units.keys, scores), [*findings, *self._cautions(units)]

    def explain(self, inputs: Inputs) -> pl.DataFrame:
        units, attribution, _ = self._scored(inputs)
        return prepend_keys(units.keys, attribution.frame())

    def expected_metrics(
        self,
        spec: Spec,
        metrics: dict[str, Any],
        decision: Mapping[str, Any],
        summary: Mapping[str, Any],
    ) -> ExpectedMetrics:
        target, policy = self.target, self.predictor.calibration.policy
        options = {
            "id": self.inputs.reading["roles"]["id"],
            "truth": target.target.name,
            "score": ["prediction"],
        }
        if target.classes:
            each = [f"probability_{label}" for label in target.target.classes]
            options |= {"score": each if target.classes > 2 else ["probability"]}
        if target.classes and policy:
            options |= {"threshold": float(policy.threshold)}
            options |= {f"cost_{name}": cost for name, cost in (plain(target.costs) or {}).items()}
        return ExpectedMetrics(metrics, options, target.target)

    def input_shares(self, reference: DriftReference) -> Mapping[str, float] | None:
        """From the reasons of made-up units, if the model takes nothing but numbers and labels."""
        facts, features = reference.typical_rows(_MADE_UP_UNITS), self.predictor.features
        if (
            features.traces
            or features.embeddings
            or features.texts
            or self.history
            or set(facts.columns) != set(self.inputs.selected.facts)
        ):
            return None
        cache = FeatureCache(Units(len(facts), self.inputs.schema.roles, pl.DataFrame(), facts))
        attribution, _ = self.predictor.scored(self.target, cache, np.arange(len(facts)), None)
        sizes = np.abs(attribution.by_source).mean(axis=0)
        return dict(zip(attribution.spans, sizes, strict=True)) if sizes.any() else None

    def partition(self, partition: PartitionSpec, inputs: Inputs) -> PartitionSpec:
        if self.history:
            raise CannotPartition("the model uses the outcomes of earlier units")
        return by_unit(partition, self.inputs.reading, inputs)

    def _scored(self, inputs: Inputs) -> tuple[Units, Attribution, pl.DataFrame]:
        given = self.inputs.selected.narrow(self.attachments.reread(inputs, self.inputs.schema))
        units = self._with_blanks(units_without_codes(given, self.inputs.error_codes))
        lacks = self.attachments.lacking_needed(units)
        codes = blanked_inputs(given, units)
        seen, units = units, self._with_history(units)
        made = trace_clock(units) if units.time is None else units.time
        time = None if made is None else time_as_numbers(made)
        texts = [text.name for text in self.predictor.features.texts]
        cache, rows = FeatureCache(units, texts=texts), np.arange(len(units))
        inputs.seen = input_sample(seen, self.predictor, cache)
        with single_threaded_blas():
            scored = self.predictor.scored(self.target, cache, rows, time)
            far = self.predictor.far_spectra(cache, rows)
        inputs.evidence = Evidence(inputs.seen, codes=codes, lacks={**far, **lacks})
        return units, *scored

    def _with_blanks(self, units: Units) -> Units:
        """Where a kind of input was left out, every unit lacks it."""
        given = {each.name for each in units.embeddings}
        blanks = [
            Embedding(c.name, np.full((len(units), len(c.mean)), np.nan, np.float32), c.labels)
            for c in self.predictor.features.embeddings
            if c.name not in given
        ]
        return replace(units, embeddings=(*units.embeddings, *blanks)) if blanks else units

    def _with_history(self, units: Units) -> Units:
        if self.history is None:
            return units
        if units.time is None:
            raise InputError(
                f"The model uses earlier outcomes, so it needs the time '{units.roles.time}' of "
                "each unit."
            )
        outcome = np.full(len(units), np.nan)
        if units.target is not None:
            outcome = history_outcomes(self.target, self.target.target.encode(units.target))
        earlier = self.history.features(units, outcome)
        return replace(units, facts=pl.DataFrame([*units.facts, *earlier]))

    def _cautions(self, units: Units) -> list[Finding]:
        findings = verdict_findings(self.verdict)
        if self.history and (stale := self.history.stale(units.facts)):
            message = (
                f"For {counted(stale, 'unit')} the latest known outcome is older than any that "
                "validation relied on. Include recently measured units, with their outcome."
            )
            findings.append(Finding("stale_outcomes", message))
        group = units.roles.group
        if self.history and (group,) in self.history.keys and units.group is None:
            message = (
                f"Without '{group}', the earlier outcomes of each unit's group count as missing."
            )
            findings.append(Finding("missing_group", message, (str(group),)))
        for encoder in self.predictor.features.table.categories:
            labels, codes = encode_labels(units.facts[encoder.name])
            if new := [k for k, label in enumerate(labels) if label not in encoder.categories]:
                message = (
                    f"'{encoder.name}' has values that the model did not learn in "
                    f"{counted(int(np.isin(codes, new).sum()), 'unit')}: "
                    f"{listed(labels[k] for k in new)}. They count as none of the known ones."
                )
                findings.append(Finding("new_category", message, (encoder.name,)))
        for index, traces in enumerate(units.traces):
            steps = self.predictor.features.steps_used(index)
            if None not in steps and (unknown := set(traces.step_names) - steps):
                message = f"The model does not use these steps: {listed(sorted(unknown))}."
                findings.append(Finding("new_step", message))
        return findings


def input_sample(units: Units, predictor: BlendPredictor, cache: FeatureCache) -> InputSample:
    """Nearly every free text is new, so what is compared with training is its kind of words."""
    kinds = [text.wording(cache.texts[text.name]) for text in predictor.features.texts]
    return InputSample.of_units(
        replace(units, facts=units.facts.with_columns(kinds)) if kinds else units
    )


def history_outcomes(target: TargetSpec, y: np.ndarray) -> np.ndarray:
    """Outcomes as a history keeps them: the numbers, or 1 for bad and 0 for good."""
    return np.where(np.isnan(y), np.nan, target.is_bad(y)) if target.classes else y
