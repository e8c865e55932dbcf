"""The saved model, which scores settings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from runout.data.findings import Finding
from runout.data.parallel import single_threaded_blas, slices
from runout.data.tags import saved
from runout.data.units import prepend_keys
from runout.doe import DesignFactor, ProcessWindow, TriedRegion
from runout.pipeline.fitted import FittedModel, verdict_findings
from runout.pipeline.needs import InputTable, unit_tables
from runout.pipeline.spec import Inputs
from runout.questions.optimize._process import Z_90, ProcessModel
from runout.schema.drift.sample import InputSample
from runout.schema.status import Evidence
from runout.schema.units import reread_units
from runout.schema.units.model_inputs import ModelInputs

NEAR = 1.5  # the most remoteness at which the model still speaks
_ROWS_AT_ONCE = 250


def settings_of(factors: Sequence[DesignFactor], facts: pl.DataFrame) -> np.ndarray:
    return np.column_stack([factor.settings(facts[factor.name]) for factor in factors])


@saved("optimize.model")
@dataclass(frozen=True)
class SettingsModel(FittedModel):
    """It needs only the factors. The context is taken as it occurred in training."""

    inputs: ModelInputs
    process: ProcessModel
    region: TriedRegion
    window: ProcessWindow | None
    verdict: str

    @property
    def needs(self) -> list[InputTable]:
        return unit_tables(self.inputs.reading, independent=True)

    def score(self, inputs: Inputs) -> tuple[pl.DataFrame, list[Finding]]:
        units = reread_units(inputs["table"], (), self.inputs.schema, inputs.options)
        units = self.inputs.apply(units)
        units = replace(units, facts=units.facts.cast({pl.selectors.temporal(): pl.String}))
        settings = settings_of(self.region.factors, units.facts)
        is_set = ~np.isnan(settings).any(axis=1)
        settings = np.where(is_set[:, None], settings, [f.low for f in self.region.factors])
        with single_threaded_blas():
            parts = [settings[part] for part in slices(len(settings), _ROWS_AT_ONCE)]
            scores = pl.concat(map(self.predictions, parts))
            is_remote = is_set & (np.concatenate([*map(self.region.remoteness, parts)]) > NEAR)
        if self.window:
            scores = scores.with_columns(in_window=self.window.holds(settings).astype(np.int8))
        inputs.seen = InputSample.of_units(units)
        lacks = {"a setting is blank or unknown": ~is_set, "untried settings": is_remote}
        inputs.evidence = Evidence(inputs.seen, lacks=lacks)
        scores = scores.select(pl.when(pl.Series(is_set)).then(pl.all()))
        return prepend_keys(units.keys, scores), [*units.findings, *verdict_findings(self.verdict)]

    def predictions(self, settings: np.ndarray) -> pl.DataFrame:
        """Each expected outcome, the 90% interval of one part, and the chance of meeting all."""
        goals, found = self.process.goals, self.process.over_context(settings)
        means = found.average(found.mean)
        variances = found.average(found.mean**2 + found.doubt + found.noise) - means**2
        columns = {}
        for goal, mean, variance in zip(goals, means.T, variances.T, strict=True):
            prefix, reach = f"{goal.name}_" * (len(goals) > 1), Z_90 * np.sqrt(variance.clip(0))
            columns[f"{prefix}prediction"] = mean.clip(0, 1) if goal.kind == "class" else mean
            if goal.kind != "class":
                columns |= {f"{prefix}lower": mean - reach, f"{prefix}upper": mean + reach}
        if self.process.has_specification:
            columns["probability"] = 1 - found.average(self.process.miss(found))
        return pl.DataFrame(columns)
