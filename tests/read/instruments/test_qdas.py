"""Q-DAS files, written by hand."""

import zipfile
from datetime import datetime

import pytest

from runout.data.errors import InputError
from runout.data.roles import ReadOptions, Roles
from runout.read import read_table, read_units

DESCRIPTION = """K0100 2
K1001/1 P-1
K2002/1 Bohrung Ø
K2110/1 9.9
K2111/1 10.1
K2142/0 mm
K2002/2 Length
K2101/2 50
K2112/2 -0.5
K2113/2 0.25
K2120/2 2
"""
VALUES = """9.95|0|04.03.25/08:00:00||#A~49.9|0|04.03.25/08:00:00||#A
K0014/0 S1
0|255~50.1|0|03/05/2025/1:02:03pm
K0014/0 S2
10.05|0|2025-03-06/08:00:00||#B~50.2
K0014/0 S3
""".translate({ord("|"): 0x14, ord("~"): 0x0F})
ROWS = [
    ("S1", datetime(2025, 3, 4, 8), "A", 9.95, 49.9),
    ("S2", datetime(2025, 3, 5, 13, 2, 3), "A", None, 50.1),
    ("S3", datetime(2025, 3, 6, 8), "B", 10.05, 50.2),
]


def written(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize(
    ("encoding", "line_end", "point"),
    [("utf-8", "\n", "."), ("cp1252", "\r\n", ","), ("utf-16", "\r", ".")],
)
def test_values_limits_and_units(tmp_path, encoding, line_end, point):
    text = (DESCRIPTION + VALUES).replace("\n", line_end).replace("9.", "9" + point)
    table = read_table(written(tmp_path / "a.dfq", text, encoding), ReadOptions(encoding="cp1252"))
    assert table.frame.columns == ["part id", "time", "batch", "Bohrung Ø", "Length"]
    assert table.frame.rows() == ROWS
    assert table.limits == {"Bohrung Ø": (9.9, 10.1), "Length": (None, 50.25)}
    assert table.units == {"Bohrung Ø": "mm", "Length": "mm"}
    assert {each.kind for each in table.findings} <= {"encoding"}


def test_values_under_keys_and_several_part_types(tmp_path):
    text = "K0100 2\nK1001/1 P\nK2002/1 Bore\nK1001/2 Q\nK2002/2 Bore\n"
    text += "K0001/1 1.5\nK0001/2 2.5\nK0001/1 1.6\nK0002/1 256\nK0001/1 1.7\n"
    frame = read_table(written(tmp_path / "a.dfq", text)).frame
    assert frame.rows() == [("P", 1.5), ("P", None), ("P", 1.7), ("Q", 2.5)]


def test_description_and_values_in_two_files_are_read_once(tmp_path):
    (folder := tmp_path / "gauge").mkdir()
    pair = [written(folder / "a.dfd", DESCRIPTION), written(folder / "a.dfx", VALUES)]
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for path in pair:
            archive.write(path, path.name)
    for source in (*pair, folder, tmp_path / "a.zip"):
        assert read_table(source).frame.rows() == ROWS
    assert len(read_units(pair, [], Roles(), ReadOptions())[0]) == 3
    with pytest.raises(InputError, match=r"Put their \.dfd file beside it"):
        read_table(written(folder / "b.dfx", VALUES))


def test_a_folder_of_files_is_stacked(tmp_path):
    for name in "ab":
        written(tmp_path / f"{name}.dfq", DESCRIPTION.replace("Ø", "") + VALUES)
    assert read_table(tmp_path).frame.rows() == ROWS * 2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (DESCRIPTION[:38], "1 of 2 characteristics"),
        (DESCRIPTION + VALUES[: VALUES.index("0\x14255") + 3], "lacks values"),
        (DESCRIPTION + "1\x0f2\x0f3\n", "characteristic 3 is not described"),
        (DESCRIPTION + "1\x0f2x\n", "line 12"),
        (DESCRIPTION + "1\x140\x1431.02.2025\n", "line 12"),
        (DESCRIPTION.replace("9.9", "low"), "K2110"),
        ("K0100 999999999\nK2002/1 a\n", "limit"),
    ],
)
def test_damage_is_refused(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        read_table(written(tmp_path / "a.dfq", text))
