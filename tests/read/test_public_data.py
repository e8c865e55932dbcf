"""Published data sets read as they lie."""

import polars as pl
import pytest

from runout.read import read_table


@pytest.mark.parametrize(
    ("path", "rows", "numbers", "texts", "times"),
    [
        ("ai4i-2020/ai4i2020.csv", 10_000, 12, 2, 0),
        ("azure-pdm/PdM_errors.csv", 3919, 1, 1, 1),
        ("batch-processes/Batch Film Coating.xlsx", 6212, 8, 2, 0),
        ("berkeley-growth/growth.csv", 93, 31, 2, 0),
        ("chemical-yield/chemical_manufacturing_process.csv", 176, 58, 0, 0),
        ("cmapss/RUL_FD001.txt", 100, 1, 0, 0),
        ("cmapss/test_FD001.txt.gz", 13_096, 26, 0, 0),
        ("crack-growth/VirklerData-Raw.csv", 68, 11, 0, 0),
        ("ims-bearing/2nd_test_resmaple_10minutes.csv", 984, 5, 0, 1),
        ("keel-imbalanced/abalone19.dat", 4174, 7, 2, 0),
        ("secom/secom_labels.data", 1567, 1, 0, 1),
        ("skab/valve2", 4312, 10, 0, 1),
        ("spot-welding/data.csv.gz", 238, 539, 0, 0),
        ("tennessee-eastman/d00_te.dat.gz", 960, 52, 0, 0),
        ("wafer-ucr/Wafer_TRAIN.tsv.gz", 1000, 153, 0, 0),
    ],
)
def test_tables(public_data, path, rows, numbers, texts, times):
    table = read_table(public_data / path)
    counts = [table.frame.dtypes.count(kind) for kind in (pl.Float64, pl.String, pl.Datetime)]
    assert (table.frame.height, counts, table.findings) == (rows, [numbers, texts, times], ())
