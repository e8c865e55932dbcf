"""The defaults for a question that declares nothing."""

from dataclasses import dataclass

import polars as pl
import pytest

from runout import InputError
from runout.live import StreamScorer
from runout.pipeline.fitted import FittedModel
from runout.pipeline.large.partitions import learning_partition, main_sources
from runout.pipeline.model import Model
from runout.pipeline.scoring import score
from runout.pipeline.spec import Sources, Spec, option
from runout.pipeline.traits import LargeInputs
from runout.schema.partition import CannotPartition


class PlainSpec(Spec):
    question = "plain"
    positional = "table"

    table: Sources = option("A table.", "inputs", ())


class LargeSpec(PlainSpec):
    large_inputs = LargeInputs("unit", ("table",))


@dataclass(frozen=True)
class PlainModel(FittedModel):
    @property
    def needs(self):
        return []

    def score(self, inputs):
        return pl.read_parquet(inputs["table"][0]), []


def test_a_plain_question_learns_from_its_whole_input():
    spec = PlainSpec(table="units.parquet")
    assert main_sources(PlainSpec, spec.sources_by_field) == []
    with pytest.raises(CannotPartition, match="plain takes all of its data at once"):
        learning_partition(spec)


def test_one_large_table_of_units_is_sampled_by_rows():
    partition = learning_partition(LargeSpec(table="units.parquet"))
    assert (partition.main, partition.ids) == (("table",), ())


def test_a_plain_model_is_scored_whole_even_if_its_inputs_may_be_large(tmp_path, monkeypatch):
    monkeypatch.setattr(Model, "spec_class", LargeSpec)
    (table := pl.DataFrame({"x": range(10)})).write_parquet(file := tmp_path / "units.parquet")
    with pytest.warns(UserWarning, match="Scored in one piece"):
        scores = score(Model("plain", PlainModel()), file, rows_at_once=2)
    assert scores.equals(table.with_columns(status=pl.lit("ok")))


def test_a_plain_model_cannot_be_watched_or_explained(monkeypatch):
    monkeypatch.setattr(Model, "spec_class", PlainSpec)
    model = Model("plain", PlainModel())
    with pytest.raises(InputError, match="does not follow machines"):
        StreamScorer(model)
    with pytest.raises(InputError, match="gives no explanations"):
        model.explain("units.parquet")
