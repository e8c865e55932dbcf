"""Short tables are converted as one block and long ones by column, to the same values."""

import numpy as np
import polars as pl
import pytest

from runout.data.codes import FEW_CELLS, TableArrays
from runout.features._table import ColumnArrays
from runout.schema.drift.sample import InputSample
from runout.schema.drift.tallies import SampleEncoder


def table(rows):
    x = np.random.default_rng(0).normal(size=(3, rows))
    x[x > 1] = np.nan
    columns = {"a": x[0], "tool": ["p", "q", None] * (rows // 3), "b": x[1], "c": x[2]}
    return pl.DataFrame(columns, nan_to_null=True)


@pytest.mark.parametrize("rows", [1, 7, FEW_CELLS])
def test_a_short_table_gives_the_values_of_a_long_one(rows):
    long = table(3 * FEW_CELLS)
    short, first = long.head(rows), np.arange(rows)
    assert list(TableArrays(short)) == long.columns
    for part in (short, long):
        found = ColumnArrays(TableArrays(part)).stacked(("c", "a"), first)
        np.testing.assert_array_equal(found, short.select("c", "a").to_numpy())
        encoder = SampleEncoder(("b", "tool"), ((), ("q", "p")))
        coded = encoder.matrix(InputSample.of_table(part), first)
        expected = short.select("b", pl.col("tool").replace_strict({"q": 0.0, "p": 1.0}))
        np.testing.assert_array_equal(coded, expected.to_numpy())
