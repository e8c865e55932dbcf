"""Matching files to the rows of a table."""

import polars as pl
import pytest

from runout import InputError
from runout.read.files import FileListing
from runout.schema.pairing import pair_files

IDS = ["W-01", "W-02", "W-10", "W-11"]
TABLE = pl.DataFrame({"wafer": IDS, "photo": [rf"C:\cam\p{k}.JPG" for k in (9, 7, 5, 3)]})


def listing_of(paths):
    return FileListing("picture", tuple(paths), tuple(paths))


@pytest.mark.parametrize(
    "pattern", ["{}.png", "good/{}.png", "{}_2026-01-05.png", "cam1 {}.tif", "{}/shot.png"]
)
def test_files_find_their_unit_by_its_id(pattern):
    paired = pair_files(
        listing_of([pattern.format(k) for k in ("w10", "w1", "w77")]), TABLE, [("wafer",)]
    )
    assert (paired.files.tolist(), paired.rows.tolist()) == ([0, 1], [2, 0])
    assert "w77" in paired.findings[-1].message


def test_a_column_of_file_names_links_them_and_strangers_are_refused():
    paired = pair_files(listing_of(["x/p3.jpg", "x/p9.jpg"]), TABLE, [("wafer",)])
    assert paired.rows.tolist() == [3, 0] and paired.pairing.columns == {"photo"}
    with pytest.raises(InputError, match=r"named 'a\.png'.*'wafer' has 'W-01'"):
        pair_files(listing_of(["a.png"]), TABLE, [("wafer",)])


@pytest.mark.parametrize("pattern", ["{0}_{1}.png", "{1}/{0}.png", "{0}/{1}.png"])
def test_several_files_of_a_unit_are_its_views(pattern):
    listing = listing_of([pattern.format(name, view) for name in IDS for view in ("top", "ir")])
    paired = pair_files(listing, TABLE, [("wafer",)])
    assert paired.pairing.views == ("ir", "top") and paired.views.tolist() == [1, 0] * 4
    assert paired.pairing.units_in(listing) == IDS


def test_an_outcome_in_a_files_name_is_never_a_view():
    names = ["W-01_good.png", "W-02_bad.png", "W-10_good.png", "W-10_good (2).png"]
    assert pair_files(listing_of(names), TABLE, [("wafer",)]).pairing.views == ("",)
