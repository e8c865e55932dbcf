import numpy as np
import polars as pl
import pytest
from sklearn.cross_decomposition import PLSRegression

import runout

NM = np.arange(1000, 1300, 5)


def peak(at, width=12):
    return np.exp(-(((NM - at) / width) ** 2))


def spectra(count, seed):
    """Simulated: the outcome absorbs at 1,200 nm, and two other substances elsewhere."""
    rng = np.random.default_rng(seed)
    amounts = rng.uniform(size=(count, 4))
    shapes = np.array([peak(1200), peak(1060), peak(1130, 40), np.ones(len(NM))])
    x = amounts @ shapes + rng.normal(0, 0.005, (count, len(NM)))
    return x, 10 * amounts[:, 0] + rng.normal(0, 0.1, count)


def frame(x):
    return pl.DataFrame(x, schema=[str(nm) for nm in NM], orient="row")


@pytest.fixture(scope="module", params=["table", "traces"])
def study(request):
    x, y = spectra(80, 0)
    inputs = {request.param: frame(x).with_columns(fat=y)}
    return request.param, x, y, runout.quality(**inputs, target="fat", models="pls")


def test_pls_on_the_spectrum_is_that_of_scikit_learn(study):
    _, x, y, result = study
    points, units = result.tables["pls_loadings"], result.tables["pls_scores"]
    peer = PLSRegression(points.width - 3).fit(x, y)
    np.testing.assert_allclose(points["position"], NM)
    np.testing.assert_allclose(points["coefficient"], peer.coef_[0], atol=1e-3)
    np.testing.assert_allclose(points["loading_2"], peer.x_loadings_[:, 1], atol=1e-4)
    assert np.corrcoef(units["score_2"], peer.x_scores_[:, 1])[0, 1] > 0.9999
    gains = np.array([np.corrcoef(t, y)[0, 1] ** 2 for t in peer.x_scores_.T])
    vip = np.sqrt(len(NM) * peer.x_weights_**2 @ gains / gains.sum())
    np.testing.assert_allclose(points["vip"], vip, atol=1e-3)


def test_the_driver_narrows_to_the_planted_band(study):
    (driver,) = study[3].drivers
    (band,) = driver["bands"]
    assert 1180 <= band["start"] < 1200 < band["end"] <= 1220
    assert driver["effect"]["direction"] == "rises"
    assert "Distance to the model" in study[3].to_html()


@pytest.mark.filterwarnings("ignore::runout.FindingWarning")
def test_a_saved_model_flags_a_foreign_peak_and_its_reasons_add_up(study, tmp_path):
    kind, *_, result = study
    model, (x, y) = runout.load(result.save(tmp_path)), spectra(200, 1)
    scores = model.score(**{kind: frame(x)})
    assert np.std(scores["prediction"].to_numpy() - y) < 0.15
    np.testing.assert_allclose(model.explain(**{kind: frame(x)})["output"], scores["prediction"])
    assert (scores["status"] == "ok").mean() > 0.97
    foreign = model.score(**{kind: frame(x[:20] + 0.1 * peak(1260))})
    assert set(foreign["status"]) == {"the spectrum is far from the model"}
