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
from runout.data.parallel import parallel_map, single_threaded_blas, slices
from runout.data.tags import saved
from runout.data.units import Embedding, Units, prepend_keys
from runout.decide import Aim, Predictions
from runout.explain import Attribution, compute_attribution, unit_reasons
from runout.features import FeatureCache, FeatureSet, OutcomeHistory
from runout.models import Calibration, Member, member_outputs
from runout.pipeline.expected import ExpectedMetrics
from runout.pipeline.fitted import FittedModel
from runout.pipeline.large.partitions import by_unit
from runout.pipeline.needs import InputTable, unit_tables
from runout.pipeline.spec import Inputs, Spec
from runout.questions.quality._inputs import Attachments, lacking_findings
from runout.schema.drift.sample import InputSample
from runout.schema.error_codes import Codes, units_without_codes
from runout.schema.input_schema import InputSchema
from runout.schema.partition import CannotPartition, PartitionSpec
from runout.schema.screening import SelectedInputs
from runout.store.files import plain

_ROWS_PER_BLOCK = 2048


@saved("quality.predictor")
@dataclass(frozen=True)
class Predictor:
    """Features, members and their tuning: of one fold, or of the saved model."""

    features: FeatureSet
    members: tuple[Member, ...]
    tuning: Calibration
    # Members that extrapolate best are not those that interpolate best. So units from inside the
    # training period, such as those between measured samples, get a blend of their own.
    within: Calibration | None = None
    until: float = 0.0

    def scored(
        self, aim: Aim, store: FeatureCache, rows: np.ndarray, time: np.ndarray | None
    ) -> tuple[Attribution, pl.DataFrame]:
        """Score and explain rows that the members have not yet been run on."""
        self.features.prepare(store)
        outputs = np.concatenate(
            parallel_map(
                lambda part: member_outputs(self.members, self.features.matrix(store, rows[part])),
                slices(len(rows), _ROWS_PER_BLOCK),
                "Scoring",
            )
        )
        inside = time[rows] < self.until if self.within and time is not None else rows < 0
        parts = [
            replace(self, tuning=tuning).explained(
                aim, store, rows[own], tuning.outlook(aim, outputs[own])
            )
            for tuning, own in ((self.tuning, ~inside), (self.within, inside))
            if tuning and own.any()
        ]
        if len(parts) == 1:
            return parts[0]
        order = np.argsort(inside, kind="stable").argsort()
        values, base = (
            np.concatenate([getattr(each, name) for each, _ in parts])[order]
            for name in ("values", "base")
        )
        return Attribution(rows, parts[0][0].places, values, base), pl.concat(
            frame for _, frame in parts
        )[order]

    def explained(
        self, aim: Aim, store: FeatureCache, rows: np.ndarray, outlook: Predictions
    ) -> tuple[Attribution, pl.DataFrame]:
        """The attribution of these rows, and their columns of a scored file."""
        blend, contrast = self.tuning.blend, outlook.contrast(aim)
        attribution = compute_attribution(self.features, self.members, blend, store, rows, contrast)
        upward = outlook.flagged if aim.classes else np.zeros(len(rows), bool)
        return attribution, outlook.frame(aim, unit_reasons(attribution, store.facts, upward))


@saved("quality.model")
@dataclass(frozen=True)
class QualityModel(FittedModel):
    reading: dict[str, Any]
    admission: SelectedInputs
    aim: Aim
    predictor: Predictor
    verdict: str
    history: OutcomeHistory | None
    attachments: Attachments
    error_codes: Codes

    @property
    def needs(self) -> list[InputTable]:
        plans = self.attachments
        files = [InputTable(kind, (), required=kind not in plans.optional) for kind in plans.kinds]
        return [
            *unit_tables(self.reading, independent=self.history is None and not files),
            *files,
        ]

    def score(self, inputs: Inputs) -> tuple[pl.DataFrame, list[Finding]]:
        units, _, scores = self._scored(inputs)
        scores = scores.hstack(self.attachments.lacking(units))
        findings = [*units.findings, *lacking_findings(self.attachments, units)]
        return prepend_keys(units.keys, scores), [*findings, *self._cautions(units)]

    def explain(self, inputs: Inputs) -> pl.DataFrame:
        units, attribution, _ = self._scored(inputs)
        each = pl.DataFrame(attribution.by_source, schema=list(attribution.spans), orient="row")
        totals = {
            "base": attribution.base,
            "output": attribution.base + attribution.values.sum(axis=1),
        }
        return prepend_keys(units.keys, prepend_keys(each, pl.DataFrame(totals)))

    def expected_metrics(
        self,
        spec: Spec,
        metrics: dict[str, Any],
        decision: Mapping[str, Any],
        summary: Mapping[str, Any],
    ) -> ExpectedMetrics:
        aim, policy = self.aim, self.predictor.tuning.policy
        options = {
            "id": self.reading["roles"]["id"],
            "truth": aim.target.name,
            "score": ["prediction"],
        }
        if aim.classes:
            assert policy is not None
            each = [f"probability_{label}" for label in aim.target.classes]
            options |= {"score": each if aim.classes > 2 else ["probability"]}
            options |= {"threshold": float(policy.threshold)}
            options |= {f"cost_{name}": cost for name, cost in (plain(aim.costs) or {}).items()}
        return ExpectedMetrics(metrics, options, aim.target)

    def partition(self, partition: PartitionSpec, inputs: Inputs) -> PartitionSpec:
        if self.history:
            raise CannotPartition("the model uses the outcomes of earlier units")
        return by_unit(partition, self.reading, inputs)

    def _scored(self, inputs: Inputs) -> tuple[Units, Attribution, pl.DataFrame]:
        units = self.attachments.reread(inputs, InputSchema.from_dict(self.reading))
        units = units_without_codes(self.admission.narrow(units), self.error_codes)
        inputs.seen = InputSample.of_units(units)
        units = self._with_history(self._with_blanks(units))
        time = None if units.time is None else time_as_numbers(units.time)
        with single_threaded_blas():
            return units, *self.predictor.scored(
                self.aim, FeatureCache(units), np.arange(len(units)), time
            )

    def _with_blanks(self, units: Units) -> Units:
        """Where a kind of input was left out, every unit lacks it."""
        given = {each.name for each in units.embeddings}
        blanks = [
            Embedding(c.name, np.full((len(units), len(c.mean)), np.nan, np.float32), c.labels)
            for c in self.predictor.features.embeddings
            if c.name not in given
        ]
        return replace(units, embeddings=(*units.embeddings, *blanks))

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
            outcome = outcomes_to_recall(self.aim, self.aim.target.encode(units.target))
        earlier = self.history.features(units, outcome)
        return replace(units, facts=pl.DataFrame([*units.facts, *earlier]))

    def _cautions(self, units: Units) -> list[Finding]:
        findings = []
        if self.verdict == "no signal":
            message = "This model showed no signal in validation. Do not act on its scores."
            findings.append(Finding("no_signal", message))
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
        for coder in self.predictor.features.table.categories:
            labels, codes = encode_labels(units.facts[coder.name])
            if new := [k for k, label in enumerate(labels) if label not in coder.categories]:
                message = (
                    f"'{coder.name}' has values that the model did not learn in "
                    f"{counted(int(np.isin(codes, new).sum()), 'unit')}: "
                    f"{listed(labels[k] for k in new)}. They count as none of the known ones."
                )
                findings.append(Finding("new_category", message, (coder.name,)))
        for index, traces in enumerate(units.traces):
            steps = {c.segment.step for c in self.predictor.features.traces if c.trace_set == index}
            if None not in steps and (unknown := set(traces.step_names) - steps):
                message = f"The model does not use these steps: {listed(sorted(unknown))}."
                findings.append(Finding("new_step", message))
        return findings


def outcomes_to_recall(aim: Aim, y: np.ndarray) -> np.ndarray:
    """Outcomes as a history keeps them: the numbers, or 1 for bad and 0 for good."""
    return np.where(np.isnan(y), np.nan, aim.is_bad(y)) if aim.classes else y
