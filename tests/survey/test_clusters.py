import numpy as np
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score

from runout.survey.clusters import find_clusters
from runout.survey.table import SurveyTable


def clustered(points, **labels):
    frame = pl.DataFrame(points, orient="row", nan_to_null=True)
    return find_clusters(
        SurveyTable.arranged("file", frame.with_columns(**labels)), frame.columns, 0
    )


@pytest.mark.parametrize("shape", [(60, 3), (120, 200), (2000, 8), (500, 1)])
@pytest.mark.parametrize("law", ["normal", "uniform", "exponential", "lognormal"])
def test_one_cloud_has_no_clusters(shape, law):
    rng = np.random.default_rng(1)
    points = getattr(rng, law)(size=shape)
    assert clustered(points).clusters == ()
    assert clustered(points @ rng.normal(size=(shape[1], shape[1]))).clusters == ()


def test_blanks_and_coarse_steps_make_no_clusters():
    rng = np.random.default_rng(2)
    points = rng.normal(0, 2, (3000, 3)).round()
    points[rng.random(points.shape) < 0.3] = np.nan
    assert clustered(points).clusters == ()


def test_planted_clusters_are_recovered_with_their_traits():
    rng = np.random.default_rng(3)
    truth = rng.choice(3, 1500, p=[0.6, 0.3, 0.1])
    points = rng.normal(size=(1500, 8))
    points[truth == 1, 2] += 8
    points[truth == 2, 5] -= 8
    found = clustered(points, product=pl.Series(np.where(truth == 2, "thin", "thick")))
    assert adjusted_rand_score(truth, found.labels) > 0.98
    assert found.clusters[1].traits[0].startswith("column_2 high")
    assert found.clusters[2].traits[0].startswith("column_5 low")
    assert found.clusters[2].traits[-1].startswith("product = thin")


def test_clusters_that_no_single_column_shows_are_found():
    rng = np.random.default_rng(4)
    truth = rng.integers(2, size=800)
    points = rng.normal(size=(800, 40)) + 1.2 * truth[:, None]
    assert adjusted_rand_score(truth, clustered(points).labels) > 0.98
