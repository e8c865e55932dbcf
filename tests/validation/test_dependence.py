import honesty_dependence as simulated
import numpy as np
import polars as pl
import pytest
from plants import found, line, quick

import runout
from runout.data.roles import ReadOptions, Roles
from runout.decide import TargetSpec
from runout.pipeline.dataset import DatasetBuilder
from runout.schema.target import interpret_target
from runout.schema.units import read_units
from runout.validation.dependence import _is_sorted_by_outcome

# Seeds of each structure.
DRIFT, LOTS, FILES, REPEATS, SERIALS, UNNAMED, _, CAVITIES = range(1000, 1008)


def planned(source, target="yield"):
    units, schema = read_units([source], (), Roles(target=target), ReadOptions())
    outcome = TargetSpec(interpret_target(units.target))
    return DatasetBuilder(units, schema, outcome).build().plan(0)


def keeps_whole(splitter, runs):
    runs = runs.to_numpy()
    return not any(np.isin(runs[fold.test], runs[fold.train]).any() for fold in splitter.folds)


@pytest.mark.parametrize("seed", [LOTS, REPEATS, SERIALS])
def test_lots_in_ids_and_near_duplicates_stay_whole(seed):
    table = simulated.simulate(seed, has_cause=False)
    assert keeps_whole(planned(table.drop("run")), table["run"])


def test_lots_that_nothing_names_are_found_by_their_inputs_unless_a_cause_carries_over():
    table = simulated.simulate(UNNAMED, has_cause=False)
    lots = table["run"].to_numpy()
    mates = [
        (lots[fold.test, None] == lots[fold.train]).sum(axis=1)
        for fold in planned(table.drop("run")).folds
    ]
    assert np.concatenate(mates).mean() < 6  # random folds train on 9 of a unit's 11 lot mates
    assert planned(simulated.simulate(UNNAMED, has_cause=True).drop("run")).kind == "stratified"


@pytest.mark.parametrize("seed", [CAVITIES, CAVITIES + 32])
def test_a_file_that_is_sorted_by_cavity_holds_out_the_same_shots_of_each(seed):
    table = simulated.simulate(seed, has_cause=False)
    assert keeps_whole(planned(table.drop("run")), table["run"])


def test_named_lines_drift_whatever_their_levels_and_however_they_mix():
    rng = np.random.default_rng(0)
    which = rng.integers(4, size=400)
    walks = rng.normal(size=(4, 400, 3)).cumsum(axis=1) + rng.normal(0, 100, (4, 1, 3))
    table = pl.DataFrame(walks[which, np.arange(400)], ["a", "b", "yield"])
    splitter = planned(table.with_columns(line=pl.Series(list("ABCD"))[which]))
    assert splitter.kind == "blocked"
    assert np.count_nonzero(np.diff(which[np.argsort(splitter.places)])) == 3  # line after line


def test_files_stay_whole(tmp_path):
    table = simulated.simulate(FILES, has_cause=False)
    for run in table.partition_by("run"):
        run.drop("run").write_csv(tmp_path / f"{run['run'][0]:02}.csv")
    splitter = planned(str(tmp_path))
    assert "'file'" in splitter.description
    assert keeps_whole(splitter, table["run"])


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_a_drift_along_rows_or_ids_is_split_into_stretches_with_a_gap(is_shuffled):
    table = simulated.simulate(DRIFT, has_cause=False)
    if is_shuffled:
        table = table.with_columns(serial=pl.format("U{}", "run")).sample(
            fraction=1, shuffle=True, seed=0
        )
    made = table["run"].to_numpy()
    for fold in planned(table.drop("run")).folds:
        for train, held in ((fold.train, fold.test), *fold.tuning):
            assert np.abs(made[train, None] - made[held]).min() > 5
            assert np.isin(np.r_[train, held], fold.train).all() or held is fold.test


@pytest.mark.parametrize("drifts", [True, False])
def test_lines_that_take_turns_are_split_into_stretches_only_if_they_drift(drifts):
    rng = np.random.default_rng(0)
    noise, levels = rng.normal(size=(4, 50, 6)), rng.normal(0, 10, (4, 1, 6))
    values = (levels + (noise.cumsum(axis=1) if drifts else noise)).reshape(4, -1)
    table = pl.DataFrame(dict(zip(["a", "b", "c", "yield"], values, strict=True)))
    assert planned(table).kind == ("blocked" if drifts else "stratified")


def test_the_factors_of_a_design_are_no_such_lines():
    a, b, c = np.indices((10, 10, 3)).reshape(3, -1) * 1.0
    y = a * c + np.random.default_rng(0).normal(size=300)
    assert planned(pl.DataFrame({"a": a, "b": b, "c": c, "yield": y})).kind == "stratified"


@pytest.mark.parametrize("by", ["unit", "result", "yield", "pressure", ["tool", "pressure"]])
@pytest.mark.parametrize("target", ["result", "yield"])
def test_independent_rows_keep_random_folds_however_they_are_sorted(by, target):
    table = line(400).sort(by).drop({"result", "yield"} - {target})
    assert planned(table, target).description == "in 5 random folds"


@pytest.mark.parametrize(("second_fails", "is_spell"), [(60, False), (150, True)])
def test_stacked_parts_sorted_by_class_are_no_spells_of_a_fault(second_fails, is_spell):
    is_bad = np.r_[np.arange(100) < 20, np.arange(300) < second_fails]
    assert _is_sorted_by_outcome(np.c_[is_bad, ~is_bad] * 1.0) != is_spell


def test_close_rows_of_an_exact_law_are_no_duplicates():
    a, b = np.random.default_rng(0).normal(size=(2, 2000))
    table = pl.DataFrame({"a": a, "b": b, "yield": a * b})
    assert planned(table).description == "in 5 random folds"


def test_diagnose_evaluate_and_curves_see_a_drift_too():
    table = simulated.simulate(DRIFT, has_cause=False)
    fault = (
        pl.when(pl.col("yield") > pl.col("yield").median()).then(pl.lit("x")).otherwise(pl.lit("y"))
    )
    cases = runout.diagnose(table.select("a", "b", "c", fault=fault), target="fault")
    assert cases.verdict == "no signal"

    def width(rows):
        error = runout.evaluate(rows, truth="yield", score="a").metrics["mae"]
        return error["high"] - error["low"]

    scored = table.select("yield", "a")
    assert width(scored) > 3 * width(scored.sample(fraction=1, shuffle=True, seed=0))

    shapes = {f"force_{k}": pl.col("yield") * (1 + k / 8) for k in range(1, 9)}
    runs = runout.curves(table[::4].select("a", "b", **shapes), layout="rows", factors="a,b")
    assert runs.verdict == "no signal"
    assert found(runs, "dependent_rows") is not None


def test_no_link_is_not_useful():
    assert simulated.no_link(range(DRIFT, DRIFT + 1))["useful"] == 0


def test_a_cause_is_found_in_the_slowest_drift():
    assert simulated.planted_cause(range(1016, 1017))["useful_and_first"] == 1


def test_earlier_outcomes_are_inputs_only_if_it_is_said_when_they_arrive():
    rng = np.random.default_rng(0)
    result = np.where(rng.random(20).repeat(15) < 0.4, "fail", "pass")
    table = pl.DataFrame({"made": np.arange(300), "a": rng.normal(size=300), "result": result})
    unknown, known = (quick(table, time="made", **own) for own in ({}, {"known_after": 0}))
    assert (unknown.verdict, found(unknown, "earlier_outcomes")) == ("no signal", None)
    assert known.verdict == "useful"
    assert "outcomes" in known.drivers[0]["source"]


@pytest.mark.parametrize("drifts", [False, True])
def test_a_design_in_standard_order_keeps_random_folds_unless_something_else_drifts(drifts):
    rng = np.random.default_rng(0)
    a, b, c = np.indices((6, 6, 6)).reshape(3, -1) - 2.5
    room, error = rng.normal(size=(2, 216)).cumsum(axis=1) if drifts else rng.normal(size=(2, 216))
    table = pl.DataFrame({"a": a, "b": b, "c": c, "room": room, "yield": a + b * c + error})
    assert planned(table).kind == ("blocked" if drifts else "stratified")
