"""Comparing a table with the one that an earlier release wrote."""

import io

import polars as pl
from polars.testing import assert_frame_equal


def assert_as_saved(table, path, abs_tol=1e-8):
    """Through CSV, so that types count only as far as a file shows them."""
    found, expected = (
        pl.read_csv(source, try_parse_dates=True, infer_schema_length=None)
        for source in (io.StringIO(table.write_csv()), path)
    )
    if "status" not in expected.columns:  # it came after format 1
        found = found.drop("status", strict=False)
    assert_frame_equal(found, expected, rel_tol=1e-5, abs_tol=abs_tol, check_dtypes=False)
