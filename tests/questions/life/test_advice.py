"""Advice on upkeep agrees with the figures beside it."""

import numpy as np
import polars as pl
import pytest
from scipy.special import ndtri
from scipy.stats import weibull_min

import runout
from runout.bayes import MaintenanceCosts, WearFit
from runout.data.formatting import number
from runout.simulate.wear import simulate_wear
from runout.survival import (
    LEVELS,
    LifeHistories,
    Lifetimes,
    ReplacementCosts,
    failure_probability,
    fit_life_law,
    optimal_waits,
    overdue_age,
)

pytestmark = pytest.mark.filterwarnings("ignore::runout.FindingWarning")


@pytest.mark.parametrize("seed", range(1000, 1020))
def test_no_plan_waits_until_failure_is_more_likely_than_not(seed):
    rng = np.random.default_rng(seed)
    quantiles = np.exp(rng.normal(0, 2, (50, 1)) + rng.uniform(0.05, 3, (50, 1)) * ndtri(LEVELS))
    quantiles[rng.uniform(0.6, 1, (50, 1)) < LEVELS] = np.inf  # a chance of never failing
    waits = optimal_waits(quantiles, *10 ** rng.uniform(-2, 2, 2))
    assert failure_probability(quantiles, waits[:, None]).max() < 0.51


@pytest.mark.parametrize("horizon", [None, 40])
def test_a_unit_that_is_likely_to_fail_has_a_plan(horizon):
    rng = np.random.default_rng(1000)
    unit, age = np.divmod(np.arange(8 * 30), 30)
    wear = age * rng.uniform(0, 0.02, 8)[unit] + rng.normal(0, 0.03, len(age))
    readings = pl.DataFrame({"unit": unit, "day": age, "wear": wear})
    options = {"id": "unit", "time": "day", "indicator": "wear", "fails_at": 1, "law": "linear"}
    model = runout.life(readings, horizon=horizon, **options).model
    rows = model.score(readings, all_rows=True)
    likely = rows.filter(pl.col("probability") > 0.51)
    assert set(likely["action"]) == {"plan"}
    assert (likely["replace_in"] <= likely["median"]).all()
    assert ((rows["action"] == "not within the horizon") == rows["replace_in"].is_null()).all()


@pytest.mark.parametrize("seed", range(1000, 1003))
def test_lifetimes_are_due_at_the_stated_age(seed):
    rng = np.random.default_rng(seed)
    life, seen = 1000 * rng.weibull(2.5, 300), rng.uniform(100, 900, 300)
    columns = {"hours": np.minimum(life, seen), "failed": life < seen}
    table = pl.DataFrame(columns | {"make": rng.choice(["A", "B"], 300, p=[0.8, 0.2])})
    result = runout.life(table, age="hours", failed="failed", covariates="make")
    rows = table.with_columns(result.predictions["action"]).filter(make="A", failed=False)
    is_due = rows["hours"] >= result.decision["fixed_interval"]
    assert (is_due == (rows["action"] == "replace now")).all()


def test_where_no_age_of_replacement_pays_a_likely_failure_gets_a_spare():
    rng = np.random.default_rng(1000)
    life, seen = 100 * rng.weibull(0.8, 300), rng.uniform(1, 200, 300)
    table = pl.DataFrame({"hours": np.minimum(life, seen), "failed": life < seen})
    result = runout.life(table, age="hours", failed="failed", horizon=100)
    running = result.predictions.filter(pl.col("action") != "failed")
    assert set(running["action"]) == {"have a spare ready", "run to failure"}
    assert ((running["probability"] > 0.5) == (running["action"] == "have a spare ready")).all()
    assert "spares" in result.page.action


def test_a_unit_is_overdue_once_its_risk_costs_more_than_the_upkeep_of_a_new_one():
    life = 100 * np.random.default_rng(1000).weibull(1.3, 300)
    law, prices = fit_life_law(Lifetimes.of(life), "weibull"), ReplacementCosts(2.0, 1.0)
    fitted = weibull_min(law.shape, scale=law.scale)
    age = overdue_age(law, prices)
    assert 2 * fitted.pdf(age) / fitted.sf(age) == pytest.approx(3 / fitted.mean(), rel=0.01)


def test_the_first_screen_gives_the_error_against_true_lives():
    roles = {"id": "pump", "time": "day", "settings": "speed_rpm", "failed": "status"}
    readings = simulate_wear(5, 0, seed=1000).readings
    result = runout.life(readings, models="similarity", cap=30, **roles)
    whole, capped = (number(result.metrics[name]["value"]) for name in ("rmse_uncapped", "rmse"))
    assert f"typical error of {whole} days" in result.page.answer
    figures = {figure.label: figure.value for figure in result.page.figures}
    assert (figures["Typical error"], figures["Typical error, counting up to 30"]) == (
        whole,
        capped,
    )


@pytest.mark.parametrize("seed", range(1000, 1002))
def test_hidden_wear_never_runs_where_the_next_step_costs_more_than_a_replacement(seed):
    rng = np.random.default_rng(seed)
    ends = rng.integers(15, 30, 12)
    age = np.concatenate([np.arange(1.0, end + 1) for end in ends])
    wear = 6 * (age / np.repeat(ends, ends)) ** 2 + rng.normal(0, 0.5, len(age))
    readings = (age, wear[:, None], np.zeros((len(age), 0)))
    lives = LifeHistories(np.r_[0, ends.cumsum()], *readings, ends * 1.0, np.ones(12, bool))
    fit, costs = WearFit.of(lives, np.arange(12), 1.0, 4), MaintenanceCosts(rng.uniform(8, 50), 1)
    pomdp, policy = fit.solve(costs, None, seed)
    beliefs = rng.dirichlet(np.full(len(fit.wear.hazards), 0.3), 500)
    runs = np.array(pomdp.actions)[policy.action(beliefs)] == "run"
    added = (beliefs @ fit.wear.hazards - fit.wear.hazards[0]) * costs.failure
    assert added[runs].max() <= costs.replace < added.max()
