import numpy as np
import polars as pl
import pytest

import runout

pytestmark = pytest.mark.filterwarnings("ignore::runout.FindingWarning")
ROLES = {"id": "tool", "time": "minutes", "indicator": "wear", "fails_at": 0.3, "law": "linear"}


def test_covariates_tell_the_life_of_a_new_tool():
    """A tool lasts 40 minutes on iron and a quarter of that on steel, at a feed of 0.2."""
    rng, parts = np.random.default_rng(0), []
    for tool in range(12):
        material, feed = ("iron", "steel")[tool % 2], (0.1, 0.2, 0.3)[tool % 3]
        life = (40, 10)[tool % 2] * np.exp(-3 * (feed - 0.2) + rng.normal(0, 0.03))
        minutes = life * np.arange(7) / 8
        wear = 0.3 * minutes / life + rng.normal(0, 0.002, 7)
        columns = {"minutes": minutes, "wear": wear, "material": material, "feed": feed}
        parts.append(pl.DataFrame({"tool": tool, **columns}))
    result = runout.life(pl.concat(parts), covariates="material,feed", **ROLES)
    new = pl.DataFrame({"tool": [1, 2, 3], "material": ["iron", "steel", "titanium"]})
    scores = result.model.score(new.with_columns(minutes=0.0, wear=0.0, feed=0.2))
    assert scores["prediction"][:2].to_list() == pytest.approx([40, 10], rel=0.1)
    assert scores["reason_3"][0].startswith("material = iron")
    assert scores.row(2, named=True)["action"] == "check data"
    assert result.tables["replacements"]["total_upper"][-1] >= 6


def lifetimes(*statuses):
    status = [*statuses, *["failed"] * 20, *["running"] * 60]
    return pl.DataFrame({"age": np.arange(len(status), 0, -1) % 17 + 1.0, "status": status})


def test_a_few_unreadable_statuses_are_left_out():
    result = runout.life(lifetimes("fa1led", "see note"), age="age", failed="status")
    clean = runout.life(lifetimes(), age="age", failed="status")
    assert result.summary["weibull"]["scale"] == pytest.approx(clean.summary["weibull"]["scale"])
    assert "unreadable_status" in [finding.kind for finding in result.findings]


def test_a_word_that_may_stand_for_many_failures_is_refused():
    table = lifetimes(*["burst"] * 10, *["running"] * 60)
    with pytest.raises(runout.InputError, match="'burst'"):
        runout.life(table, age="age", failed="status")


def test_a_lookup_is_not_stacked_below_the_lifetimes():
    units = pl.DataFrame({"hours": np.arange(1.0, 21), "failed": 1, "lot": ["a", "b"] * 10})
    lots = pl.DataFrame({"lot": ["a", "b"], "moisture": [0.1, 0.3]})
    with pytest.raises(runout.InputError, match="must be one table"):
        runout.life([units, lots], age="hours", failed="failed", covariates="moisture")


def test_a_unit_whose_status_is_unreadable_is_not_taken_to_run():
    status = ["see log", *["failed"] * 20, "running"]
    table = pl.DataFrame({"age": [5, *range(80, 100), 5], "state": status})
    actions = runout.life(table, age="age", failed="state").tables["predictions"]["action"]
    assert (actions[0], actions[-1]) == ("check data", "plan")
