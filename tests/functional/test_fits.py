import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import trapezoid
from sklearn.utils.estimator_checks import check_estimator

from runout import functional
from runout.data.traces import Traces
from runout.doe import Design, DesignFactor, fit_response_surface
from runout.functional import (
    BasisFit,
    BasisFPCA,
    CurveGoal,
    DirectFPCA,
    FPCAOptions,
    SparseFPCA,
    best_settings,
    decompose_curves,
    summarise,
)
from runout.functional._bases import bsplines, daubechies_filter, strongest_wavelets
from runout.functional._ragged import from_matrix, keep_samples

X = np.linspace(0, 2, 401)


def example():
    rng = np.random.default_rng(0)
    shapes = np.array([X**0, np.sin(3 * X), np.cos(7 * X), X**2])
    return rng.normal(size=(30, 4)) * [3, 2, 1, 0.5] @ shapes + rng.normal(0, 0.2, (30, 401))


# scikit-fda 0.10.1, with BSplineBasis((0, 2), n_basis=9, order=4), then n_basis=5, order=2, then
# FourierBasis((0, 2), n_basis=7):
#   f = FDataGrid(example(), X).to_basis(basis); p = FPCA(3).fit(f)
#   f(X)[0, ::100, 0], p.explained_variance_, abs(p.transform(f)[0])
@pytest.mark.parametrize(
    ("options", "fitted", "variances", "scores"),
    [
        (
            {"knots": 5, "degree": 3},
            [0.924534763, -0.427053683, 0.892446528, 0.488714839, 0.810600059],
            [14.9317218, 3.8609398, 0.9042229],
            [1.0534900, 0.4112115, 0.3238212],
        ),
        (
            {"knots": 3, "degree": 1},
            [0.919348973, -0.492123626, 0.840631346, 0.335268739, 1.551143906],
            [14.8992968, 3.8186148, 0.5642898],
            [1.0384972, 0.3906577, 0.2071511],
        ),
        (
            {"basis": "fourier", "knots": 3},
            [1.006955966, -0.476174757, 0.877760404, 0.512764190, 1.006955966],
            [14.9286245, 3.8396216, 0.9046342],
            [1.0523127, 0.4205937, 0.3192387],
        ),
    ],
)
def test_basis_fits_and_their_fpca_agree_with_scikit_fda(options, fitted, variances, scores):
    curves, fit = example(), BasisFit(grid=X, **options)
    smoothed = fit.inverse_transform(fit.fit_transform(curves))
    np.testing.assert_allclose(smoothed[0, ::100], fitted, atol=1e-8)
    fpca = BasisFPCA(3, basis_fit=fit).fit(curves)
    np.testing.assert_allclose(fpca.explained_variance_, variances, rtol=2e-4)
    np.testing.assert_allclose(np.abs(fpca.transform(curves)[0]), scores, atol=2e-4)


def test_uneven_points_and_plain_fpca_agree_with_scikit_fda():
    curves = example()
    # FDataGrid(curves[:, ::10], X[::10] ** 2).to_basis(BSplineBasis((0, 4), 7)).coefficients[0]
    expected = [0.4693981, -0.8170658, 2.1185691, -1.2651012, 2.5545131, 0.7185841, 0.9086897]
    fit = BasisFit(knots=3, degree=3, grid=X[::10] ** 2)
    np.testing.assert_allclose(fit.fit_transform(curves[:, ::10])[0], expected, atol=1e-7)
    # g = FDataGrid(curves, X); p = FPCA(3).fit(g); p.explained_variance_ratio_, p.transform(g)[0]
    # Its rule of integration weighs the two end points less.
    direct = DirectFPCA(3, smoothing=0, grid=X).fit(curves)
    np.testing.assert_allclose(direct.explained_variance_ratio_, [0.7486, 0.1935, 0.046], atol=1e-3)
    np.testing.assert_allclose(abs(direct.transform(curves)[0]), [1.061, 0.41, 0.323], atol=0.01)


def test_a_p_spline_is_the_dense_solution_with_the_least_gcv():
    curves, basis = example(), bsplines(X, 40, 3, clamped=False)
    second = np.diff(np.eye(44), 2, axis=0)

    def dense(penalty):
        hat = basis @ np.linalg.solve(basis.T @ basis + penalty * second.T @ second, basis.T)
        return curves @ hat, ((curves - curves @ hat) ** 2).mean() / (1 - hat.trace() / 401) ** 2

    fit = BasisFit("pspline", knots=40, criterion="gcv", grid=X).fit(curves)
    smoothed, gcv = dense(fit.selection_.settings["penalty"])
    np.testing.assert_allclose(fit.inverse_transform(fit.transform(curves)), smoothed, atol=1e-8)
    assert fit.selection_.chosen.score == pytest.approx(gcv)
    assert gcv <= 1.001 * min(dense(penalty)[1] for penalty in np.geomspace(0.01, 1000, 15))


@pytest.mark.parametrize(
    ("basis", "functions", "settings"),
    [
        ("bspline", bsplines(X, 6, 2), {"knots": 6, "degree": 2}),
        ("fourier", np.column_stack([X**0, np.sin(4 * np.pi * X)]), {"knots": 4}),
    ],
)
def test_bic_finds_the_planted_basis(basis, functions, settings):
    rng = np.random.default_rng(0)
    curves = rng.normal(size=(40, functions.shape[1])) @ functions.T + rng.normal(
        0, 0.05, (40, 401)
    )
    assert BasisFit(basis, grid=X).fit(curves).selection_.settings == settings


def test_wavelets_are_orthonormal_and_keep_an_edge_that_splines_blur():
    # pywt.Wavelet("db4").rec_lo[:4]
    expected = [0.2303778133089, 0.7148465705529, 0.6308807679299, -0.0279837694169]
    np.testing.assert_allclose(daubechies_filter(3)[:4], expected, atol=1e-12)
    rng = np.random.default_rng(0)
    wavelets = strongest_wavelets(rng.normal(size=(3, 64)), 3, 64)
    np.testing.assert_allclose(wavelets.T @ wavelets, np.eye(64), atol=1e-10)

    clean = rng.normal(size=(30, 2)) @ np.array([X > 0.77, (X > 1.3) & (X < 1.34)])
    noisy = clean + rng.normal(0, 0.05, clean.shape)
    fits = [BasisFit(basis).fit(noisy) for basis in ("wavelet", "bspline")]
    errors = [np.std(fit.inverse_transform(fit.transform(noisy)) - clean) for fit in fits]
    assert errors[0] < min(0.02, errors[1] / 2)


def planted(x, scores):
    """Orthonormal shapes on 0 to 1, round a rising mean."""
    shapes = np.sqrt(2) * np.array([np.sin(np.pi * x), np.sin(2 * np.pi * x)])
    return 10 + 4 * x + np.einsum("k...,...k->...", shapes, scores)


def test_five_points_a_curve_give_nearly_the_best_possible_scores():
    rng = np.random.default_rng(0)
    x, truth = np.sort(rng.random((400, 5))), rng.normal(size=(400, 2)) * [2, 1]
    y = planted(x, truth[:, None]) + rng.normal(0, 0.3, x.shape)
    traces = Traces(("y",), (y.ravel(),), x.ravel(), np.arange(401) * 5, "t")
    fpca = SparseFPCA().fit(traces)
    assert fpca.n_components_ == 2
    assert fpca.noise_variance_ == pytest.approx(0.09, rel=0.15)
    np.testing.assert_allclose(fpca.explained_variance_, truth.var(axis=0), rtol=0.1)

    shapes = np.sqrt(2) * np.sin(np.pi * x[..., None] * [1, 2])
    precision = shapes.mT @ shapes / 0.09 + np.diag([1 / 4, 1])
    oracle = np.linalg.solve(precision, shapes.mT @ (y - 10 - 4 * x)[..., None] / 0.09)[..., 0]
    whole = planted(fpca.grid_[None], truth[:, None])
    ours = np.std(fpca.inverse_transform(fpca.transform(traces)) - whole)
    assert ours < 1.15 * np.std(planted(fpca.grid_[None], oracle[:, None]) - whole)


@pytest.mark.parametrize("method", ["direct", "pspline"])
def test_curves_that_stop_early_score_as_if_they_had_gone_on(method):
    rng = np.random.default_rng(0)
    x, truth = np.linspace(0, 1, 120), rng.normal(size=(150, 2)) * [2, 1]
    whole = from_matrix(planted(x[None], truth[:, None]) + rng.normal(0, 0.1, (150, 120)), x)
    stops = np.where(np.arange(150) < 100, rng.uniform(0.45, 1, 150), 1)
    cut = keep_samples(whole, whole.along <= np.repeat(stops, 120))
    full, partial = (
        decompose_curves(t, "curve", np.arange(150), FPCAOptions(method))[0] for t in (whole, cut)
    )
    observed = partial.grid.place(cut, cut.values[0])
    assert (np.isnan(observed).sum(axis=1) == 120 - cut.lengths).all()
    np.testing.assert_allclose(partial.shares[:2], full.shares[:2], atol=0.005)
    expected = abs(full.scores(whole.values[0].reshape(150, 120))[:, :2])
    np.testing.assert_allclose(abs(partial.scores(observed)[:, :2]), expected, atol=0.2)
    np.testing.assert_allclose(abs(full.scores(observed)[:, :2]), expected, atol=0.2)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([np.nan, -3.0, 0.0, 0.5, 1.0]) | st.floats(-9, 9), max_size=40))
def test_summaries_agree_with_numpy(values):
    values = np.array([2.0, *values, 1.0])
    along = np.arange(len(values)) ** 1.5
    found = summarise(from_matrix(values[None], along), values)
    x, y = along[~np.isnan(values)], values[~np.isnan(values)]
    expected = [y.mean(), y.std(ddof=1), np.median(y), y.min(), y.max(), trapezoid(y, x)]
    expected += [x[y.argmin()], x[y.argmax()], x[0], x[-1], len(y)]
    np.testing.assert_allclose(np.ravel(list(found.values())), expected, atol=1e-9)


DESIGN = Design.of(
    [
        DesignFactor("a", 0, 10, curved=True),
        DesignFactor("b", 1, 2),
        DesignFactor("c", 0, 2, tuple("xyz")),
    ]
)


def test_the_surface_keeps_real_terms_and_fades_idle_ones():
    rng = np.random.default_rng(0)
    settings = np.column_stack([rng.uniform(0, 10, 40), rng.uniform(1, 2, 40), np.arange(40) % 3])
    real = {"a": 3.0, "a squared": -2.0, "a x b": 1.5, "c = z": 1.0}
    truth = np.array([real.get(name, 0.0) for name in DESIGN.names])
    terms = DESIGN.matrix(settings)
    scores = (terms @ truth)[:, None] + rng.normal(0, 0.3, (40, 30))
    errors = fit_response_surface(terms, scores).coefficients - truth[:, None]
    plain = np.linalg.lstsq(terms, scores)[0] - truth[:, None]
    assert np.count_nonzero(truth) == 4
    assert errors.std() < 0.8 * plain.std()


def test_the_search_finds_a_target_exactly_and_the_longest_stay_inside():
    rng = np.random.default_rng(0)
    shapes, nothing = rng.normal(size=(len(DESIGN.terms), 60)), np.full(60, np.nan)
    (curve,) = DESIGN.matrix(np.array([[7.3, 1.2, 2]])) @ shapes
    found = best_settings(DESIGN, [CurveGoal(shapes, 1.0, curve, nothing, nothing)])
    np.testing.assert_allclose(found, [7.3, 1.2, 2], atol=1e-4)
    # No settings can meet the last ten limits, and chasing them would lose the other fifty.
    centre = curve + 30 * (np.arange(60) >= 50)
    found = best_settings(DESIGN, [CurveGoal(shapes, 1.0, nothing, centre - 0.3, centre + 0.3)])
    assert (np.abs(DESIGN.matrix(found[None]) @ shapes - centre) <= 0.3).sum() == 50


TRANSFORMERS = [n for n in functional.__all__ if hasattr(getattr(functional, n), "fit_transform")]


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_scikit_learns_checks(name):
    small = {"SparseFPCA": {"n_components": 1, "knots": 0}, "Regrid": {"points": 5}}
    small |= {"BasisFit": {"degree": 1}}
    results = check_estimator(getattr(functional, name)(**small.get(name, {})), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 35


@pytest.mark.parametrize(
    "settings", [{"degree": 3}, {"basis": "pspline", "penalty": 2}, {"basis": "fourier"}]
)
def test_many_curves_get_the_coefficients_that_a_few_do(monkeypatch, settings):
    curves = np.random.default_rng(0).normal(size=(150, 120)).cumsum(axis=1)
    curves[77, 50] = np.nan  # in a curve that the fit itself does not look at
    fit = BasisFit(knots=30, **settings)
    expected = fit.fit(curves).transform(curves)
    monkeypatch.setattr("runout.functional._projection._CELLS_WORTH_THREADS", 0)
    monkeypatch.setattr("runout.functional._projection._CELLS_PER_TILE", 0)
    np.testing.assert_allclose(fit.fit_transform(curves), expected, atol=1e-9)
    assert np.isfinite(expected).all()
