"""KLARF files, written by hand."""

import numpy as np
import pytest

from runout.data.errors import InputError
from runout.data.maps import MapRoles
from runout.read import read_table
from runout.schema.maps import read_wafers

PLAN = "SampleTestPlan 6\n 0 0\n 1 0\n 2 0\n 0 1\n 1 1\n 2 1;\n"
FLAT = f"""FileVersion 1 2;
LotID "A; 17";
StepID "ETCH";
WaferID "03";
{PLAN}DefectRecordSpec 6 DEFECTID XREL XINDEX YINDEX IMAGECOUNT IMAGELIST;
DefectList
 1 1.5 0 1 2 2
 1 0
 2 0
 2 2.5 0 1 0 0;
TiffFileName a.tif;
DefectList
 3 3.5 2 0 0 0;
WaferID "04";
DefectList;
EndOfFile;
"""
NESTED = """Record FileRecord "1.8" { Record LotRecord "A; 17" {
  Record WaferRecord "03" {
    List DefectList {
      Columns 5 { int32 DEFECTID, int32 XREL, ImageList IMAGEINFO, int32 XINDEX, int32 YINDEX }
      Data 3 { 1 1500 Images 1 { "a b.jpg" "JPG" 1 "" } 0 1; 2 2500 N
               0 1; 3 3500 N 2 0; } }
    Record TestRecord "1" { List SampleTestPlanList { Columns 2 { int32 XINDEX, int32 YINDEX }
      Data 6 { 0 0; 1 0; 2 0; 0 1; 1 1; 2 1; } } } }
  Record WaferRecord "04" { }
  Field StepID 1 {"ETCH"} } }
EndOfFile;
"""


def written(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (FLAT, "utf-8"),
        (NESTED, "utf-8"),
        (FLAT.replace("\n", "\r\n").replace(".5", ",5"), "utf-16"),
    ],
    ids=["1.2", "1.8", "as saved elsewhere"],
)
def test_defects_as_a_table_and_as_maps(tmp_path, text, encoding):
    table = read_table(written(tmp_path / "a.001", text, encoding))
    assert table.frame["lot", "step", "wafer"].unique().rows() == [("A; 17", "ETCH", "03")]
    assert table.frame["XREL", "XINDEX", "YINDEX"].rows() == [(1.5, 0, 1), (2.5, 0, 1), (3.5, 2, 0)]
    (tmp_path / "labels.csv").write_text("wafer,grade\n04,good\n03,bad\n")
    wafers = read_wafers([tmp_path])
    assert (wafers.defects, wafers.facts["grade"].to_list()) == (3, ["bad", "good"])
    assert wafers.maps.grid(0).tolist() == [[2, 1, 1], [1, 1, 2]]
    assert wafers.maps.grid(1).tolist() == [[1, 1, 1], [1, 1, 1]]
    counts = read_wafers([tmp_path], MapRoles(value=("defects",))).maps.values
    assert sorted(counts[counts > 0]) == [1, 2]


def test_steps_are_maps_of_their_own_and_the_notch_is_turned_down(tmp_path):
    written(tmp_path / "a.klarf", FLAT)
    turned = FLAT.replace('"ETCH";', '"CMP"; OrientationMarkLocation LEFT;')
    written(tmp_path / "b.klarf", turned)
    wafers = read_wafers([tmp_path])
    assert wafers.keys["step"].to_list() == ["ETCH", "ETCH", "CMP", "CMP"]
    assert wafers.maps.grid(2).tolist() == np.rot90(wafers.maps.grid(0)).tolist()


def test_without_a_test_plan_the_dies_are_those_that_fit(tmp_path):
    size = "SampleSize 1 100; DiePitch 20000 20000; SampleCenterLocation 30000 10000;"
    wafers = read_wafers([written(tmp_path / "a.klarf", FLAT.replace(PLAN, size))])
    assert wafers.maps.grid(1).tolist() == [[1, 1, 1]] * 3
    wafers = read_wafers([written(tmp_path / "a.klarf", FLAT.replace(PLAN, ""))])
    assert [each.kind for each in wafers.findings] == ["unknown_dies"]


def test_a_column_may_hold_text_in_one_list_and_numbers_in_another(tmp_path):
    table = read_table(written(tmp_path / "a.klarf", FLAT.replace(" 3 3.5", ' "c" 3.5')))
    assert table.frame["XREL"].to_list() == [1.5, 2.5, 3.5]


@pytest.mark.parametrize(
    "text",
    [
        FLAT[:-30],
        FLAT.replace("2 2.5 0 1 0 0", "2 2.5 0 1 0 0\n 4 1.5"),
        FLAT.replace("3.5 2 0", "3.5 x 0"),
        FLAT.replace("Plan 6", "Plan 999999999999"),
        FLAT.replace(PLAN, "").replace("3.5 2 0", "3.5 2e9 0"),
        FLAT.replace(PLAN, "SampleSize 1 300; DiePitch 1e-9 1e-9; SampleCenterLocation 0 0;"),
        NESTED.replace("Data 3", "Data 4"),
        FLAT.replace("2 1;", "2 1e308;"),
        FLAT.replace("a.tif;", "a.tif"),
    ],
    ids=range(9),
)
def test_damage_and_huge_sizes_are_refused(tmp_path, text):
    with pytest.raises(InputError, match="damaged or cut off"):
        read_wafers([written(tmp_path / "a.klarf", text)])
