import numpy as np
import pytest
from locations import DATA

import runout

pytestmark = pytest.mark.skipif(not DATA.exists(), reason="The public data sets are not here.")


@pytest.mark.parametrize(
    ("file", "shares"),
    [
        ("canadian-weather/temperature_c.csv", [0.880, 0.085, 0.021]),
        ("tecator/tecator.csv", [0.987, 0.009, 0.003]),
    ],
)
def test_shares_are_those_of_plain_pca(file, shares):
    for penalty, tolerance in ((0, 5e-4), (None, 2e-3)):
        found = runout.curves(DATA / file, penalty=penalty).summary["explained_variance"]["curve"]
        np.testing.assert_allclose(found[:3], shares, atol=tolerance)


def test_growth_goes_with_sex():
    result = runout.curves(DATA / "berkeley-growth/growth.csv")
    assert [driver["source"] for driver in result.drivers] == ["sex"]


@pytest.mark.parametrize(
    ("file", "units", "sensors"),
    [
        ("spot-welding/data.csv.gz", 538, 1),
        ("batch-processes/nylon.csv", 57, 10),
        ("batch-processes/dryer.csv", 71, 10),
        ("batch-processes/Batch Film Coating.xlsx", 17, 7),
    ],
)
def test_files_are_read_as_they_lie(file, units, sensors):
    summary = runout.curves(DATA / file).summary
    assert (summary["units_scored"], len(summary["explained_variance"])) == (units, sensors)
    assert all(0.5 < sum(shares) <= 1 + 1e-9 for shares in summary["explained_variance"].values())


def test_a_table_of_numbered_welds_joins_once_its_id_is_named():
    folder = DATA / "spot-welding"
    result = runout.curves(
        folder / "data.csv.gz", table=folder / "pad_profiles.csv", id="pad_profiles"
    )
    assert result.tables["summaries"]["wear.level"].count() == 7
