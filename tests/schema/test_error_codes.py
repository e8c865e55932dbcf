import numpy as np
import polars as pl
import pytest
from plants import found, line, quick

from runout.questions.failure._data import read_data
from runout.questions.failure.spec import FailureSpec
from runout.schema.error_codes import error_codes
from runout.simulate.bonding import simulate_bonding
from runout.simulate.fleet import simulate_fleet


def every_20th(table, column, value):
    is_hit = pl.int_range(pl.len()) % 20 == 7
    return table.with_columns(pl.when(is_hit).then(value).otherwise(column).alias(column))


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([-9999, *range(50), np.nan], [-9999]),
        ([*range(50), 65535], [65535]),
        ([900, 950, 980, 999], []),
        ([999, 999], []),
        ([0, 0, 0, 999], []),
        ([np.nan], []),
    ],
)
def test_only_far_off_usual_codes_count(values, codes):
    assert error_codes(np.array(values, float)) == codes


def test_quality_learns_and_scores_as_if_they_were_blank():
    coded, blank = (every_20th(line(), "pressure", value) for value in (-9999.0, None))
    result, expected = quick(coded, target="yield"), quick(blank, target="yield")
    assert found(result, "error_codes") == {"pressure"}
    assert result.predictions.equals(expected.predictions)
    alone = result.model.score_with_findings(coded[7])[0]
    assert alone.equals(expected.model.score_with_findings(blank[7])[0])
    assert found(quick(coded, target="yield", trust="pressure"), "error_codes") is None


@pytest.mark.parametrize("facts", [["outcome"], ["outcome", "glass_bow_um"]])
def test_so_do_traces(facts):
    bonding = simulate_bonding(80, pending=0)
    table, traces = (
        bonding.wafers.select("wafer", *facts),
        bonding.traces["wafer", "time_s", "flow"],
    )
    coded, blank = (
        quick(table, traces=every_20th(traces, "flow", value), target="outcome")
        for value in (-9999.0, None)
    )
    assert coded.predictions.equals(blank.predictions)


def test_the_windows_of_failure_pass_over_them():
    fleet = simulate_fleet(machines=6, days=150, every=12)
    coded, blank = (
        read_data(FailureSpec(readings=readings, failures=fleet.failures, horizon="3d")).matrix.x
        for readings in (every_20th(fleet.readings, "vibration", v) for v in (-9999.0, None))
    )
    np.testing.assert_array_equal(coded, blank)
