"""``runout slope``: predicts a number from a plane through the numeric inputs."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from runout.data.content import Page, Section
from runout.data.findings import Finding
from runout.data.roles import Roles
from runout.data.tags import saved
from runout.data.units import Units, prepend_keys
from runout.decide import Predictions, TargetSpec
from runout.pipeline.dataset import Dataset, DatasetBuilder
from runout.pipeline.fitted import FittedModel, verdict_findings
from runout.pipeline.needs import InputTable, unit_tables
from runout.pipeline.question import Evaluation, Question
from runout.pipeline.spec import Column, Columns, Inputs, Sources, Spec, option
from runout.report.sections.common import findings_section, verdict_note
from runout.report.sections.skill import against_baselines, claim, key_figures
from runout.schema.target import interpret_target
from runout.schema.units import read_units, reread_units
from runout.schema.units.model_inputs import ModelInputs
from runout.validation.cross_validation import Learner, OutOfFold
from runout.validation.performance import Performance
from runout.validation.splitter import Splitter

TEXT = "How does the outcome follow from the settings?"


class SlopeSpec(Spec):
    question = "slope"
    positional = "table"

    table: Sources = option("Tables with a row per unit.", "inputs", ())
    target: str = option("The number to predict.", "roles", ...)
    id: Columns = option("What names a unit.", "roles", ())
    time: Column = option("When a unit was made.", "roles")
    group: Column = option("Lots or the like, which validation never splits.", "roles")


@saved("slope.plane")
@dataclass(frozen=True)
class Plane:
    names: tuple[str, ...]
    means: np.ndarray
    slopes: np.ndarray
    level: float

    def predict(self, facts: pl.DataFrame) -> np.ndarray:
        centred = facts.select(self.names).to_numpy() - self.means
        return self.level + np.nan_to_num(centred) @ self.slopes


@saved("slope.model")
@dataclass(frozen=True)
class SlopeModel(FittedModel):
    inputs: ModelInputs
    plane: Plane
    verdict: str

    @property
    def needs(self) -> list[InputTable]:
        return unit_tables(self.inputs.reading, independent=True)

    def score(self, inputs: Inputs) -> tuple[pl.DataFrame, list[Finding]]:
        units = reread_units(inputs["table"], (), self.inputs.schema, inputs.options)
        units = self.inputs.apply(units)
        scores = pl.DataFrame({"prediction": self.plane.predict(units.facts)})
        return prepend_keys(units.keys, scores), [*units.findings, *verdict_findings(self.verdict)]


@dataclass(frozen=True)
class LeastSquares(Learner[Plane, np.ndarray]):
    units: Units
    y: np.ndarray

    def fit(self, train: np.ndarray) -> Plane:
        facts, y = self.units.facts[train].select(pl.col(pl.Float64)), self.y[train]
        means = np.nanmean(x := facts.to_numpy(), axis=0)
        slopes = np.linalg.lstsq(np.nan_to_num(x - means), y - y.mean())[0]
        return Plane(tuple(facts.columns), means, slopes, float(y.mean()))

    def predict(self, fitted: Plane, rows: np.ndarray) -> np.ndarray:
        return fitted.predict(self.units.facts[rows])


@dataclass(frozen=True, kw_only=True)
class SlopeEvaluation(Evaluation):
    performance: Performance
    splitter: Splitter


class Slope(Question[SlopeSpec, Dataset]):
    def prepare(self) -> Dataset:
        spec = self.spec
        roles = Roles(id=spec.id, target=spec.target, time=spec.time, group=spec.group)
        units, schema = read_units(spec.table, (), roles, spec.read_options)
        target = TargetSpec(interpret_target(units.target, kind="number"))
        return DatasetBuilder(units, schema, target).build()

    def plan(self, data: Dataset) -> Splitter:
        return data.plan(self.spec.seed)

    def learner(self, data: Dataset, splitter: Splitter) -> LeastSquares:
        return LeastSquares(data.units, data.y)

    def evaluate(self, data: Dataset, held_out: OutOfFold) -> SlopeEvaluation:
        predicted, splitter = np.concatenate(held_out.outputs), held_out.splitter
        predictions = Predictions(predicted[:, None], predicted)
        found = Performance.of_folds(data.target, data.y, splitter, predictions, self.spec.seed)
        return SlopeEvaluation(
            judgement=found.judgement,
            metrics=found.metrics,
            baselines=found.baselines,
            findings=data.findings,
            model=SlopeModel(data.inputs, held_out.saved, found.judgement.verdict),
            performance=found,
            splitter=splitter,
        )

    def report(self, evaluation: SlopeEvaluation) -> Page:
        found = evaluation.performance
        return Page(
            title=f"Slopes of {self.spec.target}",
            answer=f"A plane {claim(found)}.",
            verdict_note=verdict_note(evaluation.splitter, found.judgement),
            figures=key_figures(found, "Held-out units"),
            sections=[
                Section("Against the baselines", [against_baselines(found, None)]),
                findings_section(evaluation.findings),
            ],
        )


SPEC, QUESTION = SlopeSpec, Slope
