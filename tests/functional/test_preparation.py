import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import savgol_filter

from runout import InputError, functional
from runout.data.steps import FORMS, PreparationStep
from runout.data.traces import Traces
from runout.functional import learn_preparation
from runout.functional._ragged import take_units
from runout.store.archive import Archive, write_archive

NEEDED = {"axis": ":2:20", "values": ":-1:1", "grid": ":7", "bin": ":2.5", "thin": ":3"}
EVERY_STEP = [name + NEEDED.get(name, "") for name in FORMS] + ["savgol:5:2:1", "align:dtw:0.1"]


def traces_of(*curves, along=None, steps=None):
    along = along or [np.arange(len(curve)) for curve in curves]
    offsets = np.r_[0, np.cumsum([len(curve) for curve in curves])]
    flat = np.concatenate(curves).astype(float), np.concatenate(along).astype(float)
    names, codes = np.unique(list(steps), return_inverse=True) if steps else ((), None)
    return Traces(("y",), flat[:1], flat[1], offsets, "t", "", codes, tuple(map(str, names)))


def prepared(traces, steps):
    return learn_preparation(traces, None, steps).apply(traces)


def messy_traces(seed):
    """Empty, one-point and holed curves, with repeated stamps and a sensor that is often absent."""
    rng = np.random.default_rng(seed)
    lengths = rng.permutation([0, 1, 2, 30, *rng.integers(3, 40, 5)])
    along = np.concatenate([np.sort(rng.integers(0, 60, n)) / 2 for n in lengths])
    a, b = rng.normal(size=(2, len(along)))
    a[rng.random(len(a)) < 0.1] = np.nan
    b[np.repeat(rng.random(9) < 0.3, lengths)] = np.nan
    steps = (along // 11).astype(np.int32)
    return Traces(
        ("a", "b"), (a, b), along, np.r_[0, lengths.cumsum()], "t", "", steps, tuple("xyz")
    )


@pytest.mark.parametrize("step", EVERY_STEP)
@settings(max_examples=3, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_a_prepared_curve_is_valid_and_depends_on_no_other(step, seed):
    traces = messy_traces(seed)
    preparation = learn_preparation(traces, np.arange(9), [step])
    together = preparation.apply(traces)
    assert len(together) == 9
    assert not np.isinf(together.values).any()
    for unit in range(9):
        alone = preparation.apply(take_units(traces, slice(unit, unit + 1)))
        within = take_units(together, slice(unit, unit + 1))
        np.testing.assert_array_equal(alone.values, within.values)
        np.testing.assert_array_equal(alone.along, within.along)
        assert np.isfinite(alone.along).all() and (np.diff(alone.along) >= 0).all()
        assert len(alone.steps) == len(alone.along)


@pytest.mark.parametrize(
    ("step", "along", "values"),
    [
        ("axis:11:13", [11, 12, 13], [4, 9, 4]),
        ("values::4", [10, 11, 12, 13, 14], [1, 4, np.nan, 4, 2]),
        ("thin:2", [10, 12, 14], [1, 9, 2]),
        ("bin:2", [10.5, 12.5, 14], [2.5, 6.5, 2]),
        ("grid:3", [10, 12, 14], [1, 9, 2]),
        ("centre,align:start", [0, 1, 2, 3, 4], [-3, 0, 5, 0, -2]),
        ("minmax,align:unit", [0, 0.25, 0.5, 0.75, 1], [0, 3 / 8, 1, 3 / 8, 1 / 8]),
        ("sqrt,align:max", [-2, -1, 0, 1, 2], [1, 2, 3, 2, 2**0.5]),
        ("negate,align:min,axis:0:", [0, 1, 2], [-9, -4, -2]),
    ],
)
def test_simple_steps_by_hand(step, along, values):
    result = prepared(traces_of([1, 4, 9, 4, 2], along=[np.arange(10, 15)]), step)
    np.testing.assert_allclose(result.along, along)
    np.testing.assert_allclose(result.values[0], values, atol=1e-12)


@pytest.mark.parametrize(("window", "order", "derivative"), [(11, 2, 0), (9, 3, 1), (15, 4, 2)])
def test_savitzky_golay_agrees_with_scipy(window, order, derivative):
    curves = np.random.default_rng(0).normal(size=(3, 50))
    ours = functional.SavitzkyGolay(window, order, derivative, grid=np.arange(50) * 0.2)
    theirs = savgol_filter(curves, window, order, derivative, delta=0.2)
    np.testing.assert_allclose(ours.fit_transform(curves), theirs, atol=1e-7)


def test_polynomials_are_exact_on_uneven_points():
    x = np.sort(np.random.default_rng(0).random(30))
    traces = traces_of(3 * x**2 - x, along=[x + 1000])
    np.testing.assert_allclose(prepared(traces, "savgol:7:2:1").values[0], 6 * x - 1, atol=1e-6)
    np.testing.assert_allclose(prepared(traces, "detrend:2").values[0], 0, atol=1e-9)


def test_snv_and_msc_remove_offset_and_gain():
    shape = np.sin(np.linspace(0, 5, 40)) + 2
    curves = np.array([[0.5], [1.0], [1.5]]) * shape + np.array([[3], [-1], [-2]])
    standard = (shape - shape.mean()) / shape.std(ddof=1)
    np.testing.assert_allclose(functional.SNV().fit_transform(curves), [standard] * 3, atol=1e-12)
    np.testing.assert_allclose(functional.MSC().fit(curves).transform([7 * shape - 4]), [shape])


def test_baseline_removal_keeps_the_peaks():
    x = np.linspace(0, 1, 400)
    peaks = np.exp(-(((x - 0.3) / 0.01) ** 2)) + 0.5 * np.exp(-(((x - 0.7) / 0.015) ** 2))
    cleaned = functional.RemoveBaseline().fit_transform([peaks + 5 + 2 * x + 0.3 * x**2])
    np.testing.assert_allclose(cleaned[0], peaks, atol=0.03)


def test_recipe_steps_are_stretched_to_their_usual_durations():
    traces = traces_of(range(4), range(6), range(8), steps="bbaa" + "bbbbaa" + "bbaaaaaa")
    along = prepared(traces, "align:step").along
    np.testing.assert_allclose(along[:10], [0, 1, 2, 3, 0, 0.5, 1, 1.5, 2, 3])
    with pytest.raises(InputError, match="needs --step"):
        prepared(traces_of(range(4)), "align:step")


def warped_slowly(curve, reference, window):
    n, m = len(curve), len(reference)
    table = np.full((n + 1, m + 1), np.inf)
    table[0, 0] = 0
    for i, j in np.ndindex(n, m):
        if abs(i / (n - 1) - j / (m - 1)) <= window + 1e-9:
            best = min(table[i, j], table[i, j + 1], table[i + 1, j])
            table[i + 1, j + 1] = (curve[i] - reference[j]) ** 2 + best
    cell, matches = (n, m), [[] for _ in reference]
    while cell != (0, 0):
        i, j = cell
        matches[j - 1].append(curve[i - 1])
        cell = min([(i - 1, j - 1), (i - 1, j), (i, j - 1)], key=table.__getitem__)
    return [np.mean(values) for values in matches]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(12, 45), st.integers(12, 45), st.sampled_from([0.2, 0.5, 1.0]))
def test_time_warping_agrees_with_the_plain_recursion(n, m, window):
    curve, reference = np.split(np.random.default_rng(n * m).normal(size=n + m).cumsum(), [n])
    traces = traces_of(curve, reference)
    warped = learn_preparation(traces, None, f"align:dtw:{window}", golden=1).apply(traces)
    np.testing.assert_allclose(
        warped.values[0], [*warped_slowly(curve, reference, window), *reference]
    )


def test_open_ended_warping_invents_no_tail():
    whole = np.linspace(0, 1, 100) ** 2
    warped = prepared(traces_of(whole, whole, np.linspace(0, 0.5, 80) ** 2), "align:dtw-open")
    assert warped.lengths[:2].tolist() == [100, 100]
    assert abs(warped.lengths[2] - 50) <= 1


def test_lost_readings_are_counted_and_other_sensors_spared():
    traces = messy_traces(0)
    result, (finding,) = learn_preparation(traces, None, "log@a").apply_with_findings(traces)
    assert f"left out {(traces.values[0] <= 0).sum()} readings of 'a'" in finding.message
    np.testing.assert_array_equal(result.values[1], traces.values[1])


def test_only_the_given_rows_are_learned_from_and_it_survives_a_file(tmp_path):
    traces = traces_of([0, 2], [100, 300])
    preparation = learn_preparation(traces, np.array([0]), "axis::5,standardise")
    write_archive(tmp_path / "model", "test", preparation)
    restored = Archive(tmp_path / "model").restore()
    assert restored.apply(traces).values[0].tolist() == [-1, 1, 99, 299]
    assert restored.learns
    assert not learn_preparation(traces, None, "snv,align:max").learns


@pytest.mark.parametrize(
    "text", ["smooth", "savgol:10", "bin", "axis:5:1", "snv:2", "log:x", "align"]
)
def test_a_step_that_cannot_be_read_is_refused_by_name(text):
    with pytest.raises(InputError, match=f"'{text}'"):
        PreparationStep.parse(text)


@pytest.mark.parametrize("text", EVERY_STEP)
def test_a_step_prints_as_it_can_be_read(text):
    step = PreparationStep.parse(f"{text}@flow rate")
    assert PreparationStep.parse(str(step)) == step
