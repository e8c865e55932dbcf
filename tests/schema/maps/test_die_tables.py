"""Die tables that say pass or fail in other ways than by bin 1."""

import numpy as np
import polars as pl
import pytest

import runout
from runout.schema.maps import read_wafers

FAILS = np.arange(100) % 10 == 3
PLACES = {"x": np.arange(100) % 10, "y": np.arange(100) // 10}


@pytest.mark.parametrize(
    "column",
    [
        {"fail": FAILS.astype(int)},
        {"Failed": FAILS},
        {"pass": np.where(FAILS, "N", "Y")},
        {"Result": np.where(FAILS, "F", "P")},
    ],
)
def test_a_flag_passes_as_its_name_says(column):
    assert read_wafers([pl.DataFrame(PLACES | column)]).dies.passed.mean() == 0.9


def test_a_full_bin_zero_is_doubted():
    wafers = read_wafers([pl.DataFrame(PLACES | {"bin": FAILS.astype(int)})])
    assert "doubtful_pass_bin" in {finding.kind for finding in wafers.findings}


def test_lot_and_wafer_join_a_table_to_its_maps_without_an_id():
    place = np.arange(30)
    table = pl.DataFrame({"lot": [f"L{k}" for k in place // 5], "wafer": place % 5 + 1})
    dies = table.with_columns(bad=place % 2).join(pl.DataFrame(PLACES), how="cross")
    dies = dies.with_columns(bin=1 + pl.col("bad") * (pl.col("x") < 3)).drop("bad")
    table = table.with_columns(bad=place % 2)
    result = runout.quality(table, maps=dies, target="bad", models="lasso")
    assert result.predictions.columns[:2] == ["lot", "wafer"]
    assert result.verdict == "useful" and "random folds" in result.page.verdict_note  # like lots
