import numpy as np
import polars as pl
import pytest

from runout.simulate.fab import simulate_fab
from runout.survey.lot_test import LotTest
from runout.survey.outcomes import find_causes, gather_outcomes
from runout.survey.table import SurveyTable

CHAMBER = {"etch_chamber": "ETCH-2B"}
NAMED = ["etch_chamber = ETCH-2B"]


def drill(fab, target="result", others=(), id=("wafer",), group=None):
    outcomes = gather_outcomes(SurveyTable.arranged("fab", fab, id), others, target, group=group)
    return find_causes(outcomes, seed=0)[0]


def accused(*arguments, **options):
    return [cause.name for cause in drill(*arguments, **options).causes]


def test_p_values_match_shuffling_within_lots():
    rng = np.random.default_rng(0)
    bad = (rng.random((40, 20)) < rng.uniform(0, 0.1, (40, 1))).astype(float)
    test = LotTest(bad.ravel(), np.repeat(np.arange(40), 20))
    slots = np.tile(np.arange(20) // 2, (40, 1))
    shuffles = [test.weigh(rng.permuted(slots, axis=1).ravel(), 10) for _ in range(1000)]
    z = np.concatenate([one.z for one in shuffles])
    assert (z.mean(), z.var()) == pytest.approx((0, 1), abs=0.05)
    assert (z**3).mean() == pytest.approx(shuffles[0].skew[0], abs=0.1)
    p = np.exp(np.concatenate([one.log_p(1) for one in shuffles]))
    assert 0.002 < (p < 0.01).mean() < 0.013


def test_a_planted_chamber_is_named_and_its_tool_cleared():
    fab = simulate_fab(101, cause=CHAMBER, odds_ratio=10)
    found = drill(fab)
    (cause,) = found.causes
    inside = fab.filter(etch_chamber="ETCH-2B")
    assert [cause.name] == NAMED
    assert (cause.units, cause.lots) == (len(inside), inside["lot"].n_unique())
    assert cause.inside == pytest.approx((inside["result"] == "fail").mean())
    assert "etch_tool = ETCH-2" in [suspect.name for suspect in found.cleared]


def test_chambers_are_found_and_healthy_fabs_left_alone():
    seeds = range(100, 120)
    assert sum(accused(simulate_fab(seed, cause=CHAMBER)) == NAMED for seed in seeds) >= 19
    assert sum(accused(simulate_fab(seed, lot_spread=1.2)) == [] for seed in seeds) >= 19


@pytest.mark.parametrize(
    "cause",
    [{"etch_tool": "ETCH-2"}, {"operator": "OP-4"}, {"shift": "night", "depo_tool": "DEPO-1"}],
)
def test_other_causes_are_named_rather_than_their_neighbours(cause):
    (found,) = drill(simulate_fab(102, cause=cause, odds_ratio=8)).causes
    assert dict(found.where) == cause


def test_a_low_yield_is_traced_despite_an_absurd_value():
    fab = simulate_fab(103, cause=CHAMBER)
    fab[7, "yield"] = 1e9
    (cause,) = drill(fab, "yield").causes
    assert [cause.name] == NAMED
    assert cause.inside < cause.outside


def test_numbered_chambers_are_named_with_their_tool():
    fab = simulate_fab(104, cause=CHAMBER, odds_ratio=6).with_columns(
        etch_tool=pl.col("etch_tool").str.tail(1).cast(pl.Float64),
        etch_chamber=pl.col("etch_chamber").str.tail(1).rank("dense").cast(pl.Float64),
    )
    assert accused(fab) == ["etch_tool = 2 and etch_chamber = 2"]


def test_one_ruined_lot_convicts_neither_its_tool_nor_its_chamber():
    fab = simulate_fab(105, lots=60, bad_rate=0.003, lot_spread=0)
    lot, chamber = pl.col("lot") == "L0007", pl.col("etch_chamber").str.ends_with("B")
    for ruined in (lot, lot & chamber):
        result = pl.when(ruined).then(pl.lit("fail")).otherwise("result")
        assert accused(fab.with_columns(result=result)) == []


def test_runs_of_bad_units_stand_in_for_unnamed_lots():
    fabs = (simulate_fab(seed, lot_spread=1.5).drop("lot") for seed in range(100, 110))
    assert sum(accused(fab) == [] for fab in fabs) >= 9


def test_readings_in_a_spell_of_trouble_do_not_convict_the_hour():
    minute = np.tile(np.arange(600), 12)
    machine = np.repeat(np.arange(12), 600)
    readings = pl.DataFrame({"machine": machine, "late": minute >= 400}).cast(pl.Float64)
    troubled = ((machine < 3) & (minute > 420)) | ((machine == 3) & (minute < 100))
    assert accused(readings.with_columns(result=troubled.astype(float)), id=("machine",)) == []


def test_two_columns_with_the_same_units_are_not_told_apart():
    fab = simulate_fab(106, cause=CHAMBER).with_columns(pump="P" + pl.col("etch_chamber"))
    (cause,) = drill(fab).causes
    assert {cause.name, *cause.same_units_as} == {*NAMED, "pump = PETCH-2B"}


def test_a_route_history_in_another_file_is_searched():
    fab = simulate_fab(107, cause=CHAMBER)
    route = fab.unpivot(["etch_chamber", "depo_chamber"], index="wafer", value_name="chamber")
    history = SurveyTable.arranged("route", route, ("wafer",))
    assert accused(fab["wafer", "lot", "result"], others=[history]) == ["chamber = ETCH-2B"]


def test_a_defect_code_is_a_leak_and_no_suspect():
    failed = pl.col("result") == "fail"
    fab = simulate_fab(108, cause=CHAMBER).with_columns(
        defect=pl.when(failed).then(pl.lit("scratch")), rework=failed.cast(pl.Float64)
    )
    outcomes = gather_outcomes(SurveyTable.arranged("fab", fab), [], "result")
    assert [f.columns for f in outcomes.findings if f.kind == "leak"] == [("defect", "rework")]
    assert accused(fab) == NAMED
