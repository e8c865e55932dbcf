"""What a lookup says of lots is judged on the number of lots. The truth is planted."""

import numpy as np
import polars as pl

import runout
from runout.data.roles import ReadOptions, Roles
from runout.decide import TargetSpec
from runout.pipeline.dataset import DatasetBuilder
from runout.schema.related.properties import LotMeans, telling_properties
from runout.schema.target import interpret_target
from runout.schema.units import read_units


def plant(seed, count, slope=0.0, bad_lot=0.0, luck=1.0):
    rng = np.random.default_rng(seed)
    properties, lot = rng.lognormal(0, 0.5, (count, 20)), rng.integers(count, size=600)
    effects = luck * rng.normal(size=count) + slope * properties[:, 3]
    effects[2] += bad_lot
    heat = rng.normal(size=600)
    parts = pl.DataFrame({"resin_lot": [f"R{k}" for k in lot], "heat_c": heat})
    parts = parts.with_columns(y=effects[lot] + heat + rng.normal(size=600))
    lots = pl.DataFrame(properties, [f"p{letter}" for letter in "abcdefghijklmnopqrst"])
    return parts, lots.insert_column(0, pl.Series("resin_lot", [f"R{k}" for k in range(count)]))


def dataset(*tables):
    units, schema = read_units(tables, (), Roles(target="y"), ReadOptions())
    return DatasetBuilder(units, schema, TargetSpec(interpret_target(units.target))).build()


def test_random_properties_are_named_at_the_stated_rate():
    named = 0
    for seed in range(40):
        parts, lots = plant(seed, 8, bad_lot=5)
        joined = parts.join(lots, "resin_lot", maintain_order="left")
        means = LotMeans.of(joined["y"].to_numpy(), joined["resin_lot"])
        named += bool(telling_properties(means, joined[:, 3:], 0.05))
    assert named <= 5  # 2 are expected


def test_describe_names_the_lot_or_the_real_property():
    def sources(*tables):
        return [each["description"] for each in runout.describe(*tables, target="y").drivers]

    (lot,) = sources(*plant(0, 8, bad_lot=2, luck=0))
    assert lot.startswith("resin_lot = R2:")
    (water,) = sources(*plant(0, 60, slope=2))
    assert water.startswith("pd = ")


def test_a_model_gets_only_the_real_property_and_is_judged_on_new_lots():
    assert dataset(*plant(1, 8)).inputs.selected.facts == ("heat_c",)
    parts, lots = plant(1, 60, slope=2)
    data = dataset(parts, lots)
    assert data.inputs.selected.facts == ("heat_c", "pd")
    for fold in data.plan(0).folds:
        assert not set(parts["resin_lot"][fold.train]) & set(parts["resin_lot"][fold.test])


def test_a_summary_of_the_outcome_by_lot_is_a_leak():
    parts, _ = plant(2, 30)
    data = dataset(parts, parts.group_by("resin_lot").agg(level=pl.col("y").mean().round(2)))
    assert [each.columns for each in data.findings if each.kind == "leak"] == [("level",)]


def test_steps_from_the_repair_on_are_leaks():
    rng = np.random.default_rng(0)
    bad = rng.random(200) < 0.2
    rows = [
        (f"u{k}", step, f"{step}{rng.integers(3)}")
        for k in range(200)
        for step in ["cut", "test", *["repair"] * int(bad[k]), "pack"]
    ]
    parts = pl.DataFrame({"serial": [f"u{k}" for k in range(200)], "y": bad})
    data = dataset(parts, pl.DataFrame(rows, ["serial", "step", "tool"], orient="row"))
    assert data.inputs.selected.facts == ("tool at cut", "tool at test")


def test_an_unknown_lot_gets_a_status_and_the_service_knows_the_tables():
    parts, lots = plant(3, 60, slope=3)
    model = runout.quality(parts, lots, target="y", models="lasso").model
    scores, _ = model.score_with_findings([parts, lots.filter(pl.col("resin_lot") != "R5")])
    is_marked = scores["status"].str.starts_with("resin_lot has no match in ")
    assert is_marked.equals(parts["resin_lot"] == "R5", check_names=False)
    assert [need.columns[0].name for need in model.state.needs] == ["resin_lot"] * 2


def test_a_strong_property_of_a_blend_is_no_summary_of_the_outcomes():
    random = np.random.default_rng(0)
    lot, size = random.integers(0, 20, 200), random.normal(5, 1, 20)
    blended = 0.7 * size[lot] + 0.3 * size[random.integers(0, 20, 200)]
    lots = LotMeans.of(blended + random.normal(0, 0.02, 200), pl.Series(lot))
    assert not lots.is_summarised_by(pl.Series(blended))
    assert lots.is_summarised_by(pl.Series(lots.means[lot]))
