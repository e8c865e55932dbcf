import numpy as np
import polars as pl
import pytest
from honesty_values import spoiled_values
from plants import found, line, quick

import runout
from runout.questions.failure._data import read_data
from runout.questions.failure.spec import FailureSpec
from runout.schema.error_codes import codes_in, error_codes
from runout.simulate.bonding import simulate_bonding
from runout.simulate.fleet import simulate_fleet

RNG = np.random.default_rng(0)
SIZES, OTHER = RNG.normal(50, 1, (2, 200)).round(3)
STRAY = [7, 31, 90, 122, 170]
WORDS = pl.selectors.matches("^(status|reason_.)$")  # these tell a code from a blank


def put(values, rows, value=0.0):
    values = np.array(values, float)
    values[rows] = value
    return values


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
        ([*SIZES, -9999, -999, 9999.9], [-9999, -999, 9999.9]),
        ([*SIZES, *[-9999] * 300], [-9999]),
        ([*SIZES, -1, -1], [-1]),
        ([*SIZES, -273.15], [-273.15]),
        ([*SIZES, 5_033_333_333, 50_346], [50_346, 5_033_333_333]),
        ([*SIZES, 12_345_678], []),  # no power of ten puts it among the rest
        ([*SIZES.round(2), 47_312, 52_841], []),  # open joints: the readings have two decimals
        ([*SIZES, 47_312, 18_204, 230_551], []),  # one fits by chance
        ([*SIZES, 75.3, 100, 100, 100, 512.25, 4000, -3.5], []),  # excursions, and a clipped range
        ([*SIZES / 100, 1e9], []),  # an open circuit
        ([*range(50), 123_456_789], []),
    ],
)
def test_only_far_off_usual_codes_count(values, codes):
    assert error_codes(np.array(values, float)) == codes


@pytest.mark.parametrize(
    "values",
    [
        put(SIZES, STRAY),
        put(-SIZES, [0]),
        put((10 * SIZES).round(), STRAY),  # a sensor that reads whole numbers
        put(SIZES.round(), STRAY),  # and only a few of them
        put(SIZES / 10 + np.arange(200) % 3 * 4, STRAY),  # three operating modes
        put(SIZES, slice(60, 68)),
        put(np.linspace(2, 30, 200) + SIZES / 20, STRAY),  # far only from its neighbours
    ],
)
def test_a_spike_at_zero_is_a_dropout(values):
    assert codes_in({"x": values, "other": OTHER}) == {"x": [0]}


@pytest.mark.parametrize(
    ("values", "others"),
    [
        (put((3 * SIZES - 130).round(), STRAY), OTHER),  # small counts
        (put((30 * SIZES).round(), slice(60, 68)), OTHER),  # a motor that stops
        (put(np.repeat([2.5, 3.5], 100), STRAY), OTHER),  # a set point
        (put(np.abs(SIZES - 50), STRAY), OTHER),  # zero is within its range
        (np.arange(200) % 100 / 7, OTHER),  # wear since the last repair
        (put(SIZES, slice(None, None, 7)), OTHER),  # Sundays
        (put(SIZES, OTHER > 50.5), SIZES),  # an additive that a third of the units lack
        (put(SIZES, STRAY), put(OTHER, STRAY)),  # the machine is off
        (put(SIZES, slice(60, 75)), put(OTHER, slice(60, 75), 21)),  # and cools down
    ],
)
def test_other_zeros_are_real(values, others):
    assert codes_in({"x": values, "other": others}) == {}


def test_a_count_keeps_its_zeros():
    assert codes_in({"parts": put((10 * SIZES).round(), STRAY)}) == {}


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (put(SIZES, STRAY, 850), [850]),
        (put(SIZES - 50, STRAY, -200), [-200]),
        (put((40 * SIZES).round(), [7], 4095), [4095]),
        (put(put(put(SIZES, STRAY, 850), [1, 50, 99], 4095), [3, 70]), [0, 850, 4095]),
        (put(SIZES, STRAY, [850, 790, 912, 850, 870]), []),  # excursions
        (put(SIZES, [1, 50, *STRAY], [400, 620, *[850] * 5]), []),  # which saturate
        (put(SIZES, np.arange(200) % 50 > 45, 850), []),  # a state that lasts and recurs
        (put(SIZES, STRAY, 80), []),  # another set point
    ],
)
def test_a_lone_value_that_recurs_is_a_code(values, codes):
    assert sorted(codes_in({"x": values, "other": OTHER}).get("x", [])) == codes


def test_saturation_that_tells_of_the_unit_stays():
    leak = put(SIZES, STRAY, 850)
    assert codes_in({"leak": leak, "bad": (leak > 51.5) * 1.0}, outcome="bad") == {}
    assert codes_in({"leak": leak, "other": put(OTHER, STRAY, OTHER[STRAY] + 9)}) == {}
    assert codes_in({"leak": leak}, outcome="leak") == {}


def test_evaluate_and_curves_keep_what_is_trusted():
    table = pl.DataFrame({"y": SIZES, "guess": put(OTHER, STRAY, -999)})
    table = table.with_columns(run=pl.int_range(200) // 20, t=pl.int_range(200) % 20)
    for trust, named in (((), {"guess"}), ("guess", None)):
        result = runout.evaluate(table, truth="y", score="guess", trust=trust)
        assert found(result, "error_codes") == named
        assert found(runout.curves(table, id="run", along="t", trust=trust), "error_codes") == named


def test_no_moving_range_spans_a_lost_reading():
    values = np.r_[SIZES[:100], 47.5, np.nan, 52.5, SIZES[100:]]
    result = runout.describe(pl.DataFrame({"x": values}), limits={"x": (0, 120)})
    sigma = np.nanmean(np.abs(np.diff(values))) / 1.128
    assert result.summary["capability"][0]["cp"] == pytest.approx(20 / sigma, rel=1e-3)


def test_a_flag_that_switches_a_sensor_off_makes_its_zeros_real():
    others = {"a": OTHER, "b": OTHER[::-1], "runs": put(np.ones(200), STRAY)}
    assert codes_in({"x": put(SIZES, STRAY), **others}) == {}
    assert codes_in({"x": put(SIZES, STRAY), **others, "runs": put(OTHER, STRAY)})["x"] == [0]


def test_so_are_those_that_start_a_trace_or_go_with_a_tool():
    starts = np.arange(0, 201, 50)
    assert codes_in({"x": put(SIZES, starts[:-1])}, offsets=starts) == {}
    tool = pl.Series(np.where(put(np.arange(200) % 20, STRAY) == 0, "C", "A"))
    assert codes_in({"x": put(SIZES, STRAY)}, labels=[tool]) == {}


def test_so_are_those_of_the_only_three_bad_units():
    force = put(SIZES, STRAY[:3])
    assert codes_in({"force": force}, labels=[pl.Series(np.where(force, "OK", "NG"))]) == {}


def test_an_outcome_keeps_its_zeros_unless_it_is_a_dimension():
    values = put(SIZES, STRAY)
    assert codes_in({"force": values}, outcome="force") == {}
    assert codes_in({"width": values}, outcome="width") == {"width": [0]}
    assert codes_in({"force": values}, outcome="force", predicts=False) == {"force": [0]}
    assert codes_in({"yield": values}, outcome="yield", predicts=False) == {}


def test_extremes_that_may_be_damage_stay_in_an_outcome_and_in_the_bad_units():
    named = {"mohm": put(SIZES, STRAY[:3], [47_312, 52_841, 48_833])}
    assert codes_in(named) == {"mohm": [47_312, 48_833, 52_841]}
    assert codes_in(named, outcome="mohm") == {}
    assert codes_in(named, labels=[pl.Series(np.where(named["mohm"] > 99, "NG", "OK"))]) == {}


def test_capability_passes_over_them_and_counts_a_bound_as_outside():
    def described(values, **options):
        return runout.describe(pl.DataFrame({"x": values}), limits={"x": (44, 56)}, **options)

    coded = put(put(SIZES, STRAY), [3], -9999)
    result, blank = described(coded), described(put(SIZES, [3, *STRAY], np.nan))
    assert result.summary["capability"] == blank.summary["capability"]
    assert result.summary["alerts"] == blank.summary["alerts"]
    (message,) = (each.message for each in result.findings if each.kind == "error_codes")
    assert "-9,999; 0" in message and "(row 4; row 8; row 32;" in message
    assert described(coded, trust="x").summary["capability"][0]["outside"] == 6
    assert described([*map(str, SIZES), ">56", "<44"]).summary["capability"][0]["outside"] == 2


def test_a_code_in_the_target_is_no_class():
    table = line(120).with_columns(result=(pl.col("result") == "fail") * 1.0)
    coded, blank = (quick(every_20th(table, "result", value)) for value in (-9999.0, None))
    assert coded.predictions.equals(blank.predictions)


def test_a_forecast_goes_on_as_if_they_were_blank_also_when_scoring():
    coded, blank = (
        pl.DataFrame({"t": range(200), "y": put(SIZES, np.r_[50:57, 190:197], value)})
        for value in (-9999, np.nan)
    )
    ours, theirs = (runout.forecast(y[:150], time="t", horizon=3).model for y in (coded, blank))
    assert ours.score_with_findings(coded)[0]["prediction"].equals(
        theirs.score_with_findings(blank)[0]["prediction"]
    )


@pytest.mark.parametrize("seed", [1001, 1002, 1003, 1004, 1005, 1006])
def test_one_spoiled_cell_in_a_hundred_leaves_the_answer_alone(seed):
    assert spoiled_values(range(seed, seed + 1))["as_clean"] == 1


def test_quality_learns_and_scores_as_if_they_were_blank():
    coded, blank = (every_20th(line(), "pressure", value) for value in (-9999.0, None))
    result, expected = quick(coded, target="yield"), quick(blank, target="yield")
    assert found(result, "error_codes") == {"pressure"}
    assert result.predictions.drop(WORDS).equals(expected.predictions.drop(WORDS))
    assert result.predictions[7, "status"] == "pressure is an error code"
    alone = result.model.score_with_findings(coded[7])[0].drop(WORDS)
    assert alone.equals(expected.model.score_with_findings(blank[7])[0].drop(WORDS))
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
