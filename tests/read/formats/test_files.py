"""A table saved in any of the usual ways reads as the clean one does."""

import gzip
import io
import json
import subprocess
import sys
import zipfile
from datetime import datetime
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal
from unit_views import kinds

from runout.data.errors import InputError
from runout.data.roles import ReadOptions
from runout.read import read_table

CLEAN = pl.DataFrame(
    {
        "part": ["007", "008", "010", "011"],
        "made": [datetime(2024, 3, day, 8, 30) for day in (1, 2, 13, 14)],
        "force": [1234.5, 0.25, -3.0, 18.75],
        "count": [3.0, 1200.0, 15.0, 0.0],
        "result": ["good", "None", "good", "NA"],
    }
)
TEXT = CLEAN.write_csv(datetime_format="%Y-%m-%d %H:%M:%S")
HEADER, *ROWS = TEXT.splitlines()


def lines(*parts):
    return "\n".join(parts) + "\n"


def each(change):
    return lines(*map(change, [HEADER, *ROWS]))


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def workbook(**sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for place, row in enumerate(rows):
                sheet.write_row(place, 0, row)
    return buffer.getvalue()


GERMAN = TEXT.replace(",", ";").replace(".", ",")
FORMS = {
    "clean": (TEXT, None),
    "semicolons": (TEXT.replace(",", ";"), None),
    "tabs": (TEXT.replace(",", "\t"), None),
    "bars": (TEXT.replace(",", "|"), None),
    "spaces": (TEXT.replace(",", " "), None),
    "aligned": (each(lambda line: "".join(f"{c:>22}" for c in line.split(","))), None),
    "padded": (TEXT.replace(",", " , "), None),
    "quoted": (each(lambda line: '"' + line.replace(",", '","') + '"'), None),
    "quoted and padded": (each(lambda line: '"' + line.replace(",", '", "') + '"'), None),
    "windows line ends": (TEXT.replace("\n", "\r\n"), None),
    "mac line ends": (TEXT.replace("\n", "\r"), None),
    "no last line end": (TEXT.strip(), None),
    "padded with zero bytes": (TEXT + "\0" * 500, None),
    "byte order mark": ("\ufeff" + TEXT, None),
    "utf-16": (TEXT.encode("utf-16"), None),
    "utf-16 unmarked": (TEXT.encode("utf-16-le"), None),
    "utf-16 big-endian": (("\ufeff" + TEXT).encode("utf-16-be"), None),
    "decimal commas": (GERMAN, None),
    "decimal commas and spaces": (GERMAN.replace(";", " "), None),
    "grouped with points": (GERMAN.replace("1234", "1.234").replace("1200", "1.200"), None),
    "grouped with commas": (TEXT.replace("1234.5", '"1,234.5"').replace("1200.0", '"1,200"'), None),
    "grouped with spaces": (GERMAN.replace("1234", "1\u202f234"), "number_format"),
    "stated separator": ("sep=;\n" + GERMAN, "title_rows"),
    "titles": (lines("Line 3 export", "Printed:,2024-04-01", "", HEADER, *ROWS), "title_rows"),
    "padded titles": (lines("Line 3 export,,,,", ",,,,", HEADER, *ROWS), "title_rows"),
    "comments": (lines("# tester 4, bay 2", "# " + HEADER, *ROWS), "title_rows"),
    "two tiers": (lines(",,Press,,Outcome", HEADER, *ROWS), "title_rows"),
    "units": (lines(HEADER, ",,[N],pcs,", *ROWS), "unit_rows"),
    "dashes for units": (lines(HEADER, ",,-,-,", *ROWS), "unit_rows"),
    "empty rows": (lines(HEADER, "", ROWS[0], ",,,,", *ROWS[1:], "", ""), "skipped_rows"),
    "empty columns": (each(lambda line: "," + line.replace(",", ",,", 1)), "empty_columns"),
    "trailing separators": (each(lambda line: line + ",,"), None),
    "trailing separators in rows": (lines(HEADER, *(row + "," for row in ROWS)), None),
    "pasted together": (lines(HEADER, *ROWS[:2], HEADER, *ROWS[2:]), "skipped_rows"),
    "totals": (lines(HEADER, *ROWS, "Total,,1250.5,1218,", "End of report"), "footer_rows"),
    "stray spaces in names": (TEXT.replace("force", " force\u00a0"), None),
    "gzip": (gzip.compress(TEXT.encode()), None),
    "zip": (zipped(**{"a.csv": TEXT, "__MACOSX/._a.csv": "x"}), None),
    "zip of parts": (
        zipped(
            **{
                "2.csv": lines(HEADER, *ROWS[:2]),
                "3.csv": HEADER,
                "10.csv": lines(HEADER, *ROWS[2:]),
            }
        ),
        "empty_files",
    ),
    "json lines": (CLEAN.write_ndjson(), None),
    "json array": (json.dumps(json.loads(CLEAN.write_json()), indent=2), None),
    "excel": (workbook(data=[CLEAN.columns, *CLEAN.rows()]), None),
    "excel with a title": (
        workbook(data=[["Line 3"], [], CLEAN.columns, *CLEAN.rows()]),
        "title_rows",
    ),
    "excel with notes": (
        workbook(notes=[["See next"]], data=[CLEAN.columns, *CLEAN.rows()]),
        "other_sheets",
    ),
    "attributes": (
        lines("@relation r", *(f"@attribute {n} x" for n in CLEAN.columns), "@data", *ROWS),
        None,
    ),
}


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("form", FORMS)
def test_form_equals_the_clean_file(save, form):
    saved, finding = FORMS[form]
    table = read_table(save(saved))
    assert_frame_equal(table.frame, CLEAN)
    assert kinds(table) == ({finding} if finding else set())


@pytest.mark.parametrize(
    ("encoding", "name", "label"),
    [
        ("utf-8", "Temp", "Loë Sîtä-Liçbômö"),
        ("utf-16", "온도", "양품"),
        ("cp1252", "Temp °C", "ok"),
        ("cp1252", "Dicke µm", "Müller"),
        ("cp1252", "Größe", "Öfen"),
        ("cp1252", "défaut", "François"),
        ("cp949", "금형 온도 측정값", "양품 판정"),
        ("cp1250", "Wydłużenie", "Obciążenie"),
        ("cp932", "温度センサー", "良品です"),
        ("cp1251", "температура", "брак"),
    ],
)
def test_encodings(save, encoding, name, label):
    text = lines(f"id,{name},op", *(f"{row},{row * 1.37:.2f},{label}" for row in range(20)))
    frame = read_table(save(text, encoding=encoding)).frame
    assert (frame.columns[1], frame[0, "op"]) == (name, label)


@pytest.mark.parametrize(
    ("encoding", "header"),
    [
        ("cp1252", "Teil,Länge,Breite"),
        ("cp1252", "Nr,Stärke,Kühlung"),
        ("cp1252", "Pièce,Durée,x"),
        ("cp1252", "Part,Temp °C,x"),
        ("cp1252", "Part,Ra µm,x"),
        ("cp1250", "Díl,Průměr,Délka"),
        ("cp932", "部品,温度,圧力"),
        ("cp949", "부품,온도,압력"),
    ],
)
def test_digits_do_not_drown_the_letters_of_a_header(save, encoding, header):
    rows = (f"P{row:03},{10 + row**3 % 997 / 1e3:.3f},{row**2 % 89 / 7:.2f}" for row in range(40))
    table = read_table(save(lines(header, *rows), encoding=encoding))
    assert table.frame.columns == header.split(",")


def test_units_above_the_header_are_not_the_names(save):
    rows = (f"P{row:03},{10 + row / 1e3},{25 + row / 100}" for row in range(20))
    table = read_table(save(lines("Units,mm,mm", "Part,Bore,Length", *rows)))
    assert (table.frame.columns, table.frame.height) == (["Part", "Bore", "Length"], 20)


@pytest.mark.usefixtures("either_path")
def test_an_accent_far_below_the_head(save):
    text = lines("n,op", *(f"{row},Kim" for row in range(12_000)), "1,Müller")
    table = read_table(save(text, encoding="cp1252"))
    assert (table.frame[-1, "op"], kinds(table)) == ("Müller", {"encoding"})


def test_an_option_settles_the_encoding_of_files_that_are_not_unicode(save):
    text, korean = lines("id,온도,op", "1,1.5,불량", "2,2.5,양품"), ReadOptions(encoding="cp949")
    for encoding in ("cp949", "utf-8", "utf-16"):
        table = read_table(save(text, encoding=encoding), korean)
        assert (table.frame.columns[1], table.frame[0, "op"], kinds(table)) == (
            "온도",
            "불량",
            set(),
        )
    for encoding, fault in (("utf-8", "line 1: this is no utf-8"), ("hex", "'hex' is not known")):
        with pytest.raises(InputError, match=fault):
            read_table(save(text, encoding="cp949"), ReadOptions(encoding=encoding))


def test_frames_and_parquet(tmp_path):
    typed = CLEAN.cast({"count": pl.Int32, "result": pl.Categorical, "made": pl.Datetime("ns")})
    typed.write_parquet(tmp_path / "a.parquet")
    pandas = pd.DataFrame(typed.to_dict(as_series=False)).set_index("part")
    for source in (typed, typed.lazy(), pandas, tmp_path / "a.parquet"):
        assert_frame_equal(read_table(source).frame, CLEAN)


def test_pandas_needs_no_pyarrow():
    program = """
import sys
sys.modules["pyarrow"] = None
import pandas as pd
from runout.read import read_table
frame = pd.DataFrame({
    "tool": pd.Categorical(["a", None]), "ok": [True, False], "n": pd.array([1, None], "Int64"),
    "at": pd.to_datetime(["2024-01-01 01:00+01:00", None]),
})
print(read_table(frame).frame.write_csv(datetime_format="%H %Z"))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split("\n")[1:3] == ["a,true,1.0,00 UTC", ",false,,"], done.stderr


def test_a_callers_frame_is_left_as_it_was():
    frame = pl.DataFrame({" a ": [1.0, float("inf")]})
    assert read_table(frame).frame.to_dict(as_series=False) == {"a": [1.0, None]}
    assert frame.to_dict(as_series=False) == {" a ": [1.0, float("inf")]}


@pytest.mark.usefixtures("either_path")
def test_folder_and_glob(save, tmp_path):
    save(lines(HEADER, *ROWS[:3]), "in [1]/day2.csv")
    save(CLEAN[3:, ::-1].rename(str.upper).write_csv(separator=";"), "in [1]/day10.csv")
    save("Exported on Friday", "in [1]/README.txt")
    folder = read_table(tmp_path / "in [1]")
    assert_frame_equal(folder.frame, CLEAN)
    assert kinds(folder) == {"skipped_files"}
    assert_frame_equal(read_table(f"{tmp_path}/*/day*.csv").frame, CLEAN)


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(TEXT.encode()))))
    assert_frame_equal(read_table("-").frame, CLEAN)


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize(
    ("text", "names", "height"),
    [
        (lines(*ROWS), ["column_1", "column_2"], 4),
        ("1.5,Bad\n2.5,3\n3.5,4\n", ["column_1", "column_2"], 3),
        ("1.5,,\n2.5,3,4\n3.5,4,5\n", ["column_1", "column_2"], 3),
        ("1,2\n1,2,3,4,5,6\n2,1,4,3,6\n", ["column_1", "column_2"], 3),
        ("M,1.5\nF,2.5\nM,3.5\n", ["column_1", "column_2"], 3),
        ("1.5 2.5\n", ["column_1", "column_2"], 1),
        ("tool,result\na,good\nb,bad\n", ["tool", "result"], 2),
        ("a,b\n", ["a", "b"], 0),
        ("a,b\n1,2\n3,4\n(2 rows affected)\n", ["a", "b"], 2),
        ("tool,n\nLine 1,25\nLine 2,30\n", ["tool", "n"], 2),
        ("tool,v\netch,broken\nbond,1.5\nbond,2.5\nbond,3.5\n", ["tool", "v"], 4),
        ("*,b\n1,2\n", ["[*]", "b"], 1),
        ("a,b\n1,2\n", ["a", "b"], 1),
        ("a,b,c\n1,,\n2,,\n3,4,\n", ["a", "b"], 3),
        ("value\n1,5\n2,25\n", ["value"], 2),
        ("Removal rate\n1.5\n\n2.5\n", ["Removal rate"], 3),
        ("state\njust renewed\nworn out\n", ["state"], 2),
        ("a,a\n1,2\n", ["a", "a (2)"], 1),
        ("x,1,2\n0.5,7,3\n1.5,2,9\n", ["x", "1"], 2),
        ("part,10,20,40\np1,1,2,3\np2,2,3,4\n", ["part", "10"], 2),
        ("0,1,2,3\n5.5,3,8,1\n2,9.5,4,4\n", ["0", "1"], 2),
        ('"a","b"\n"1",5,6\n"2",7,8\n', ["column_1", "a"], 2),
        ('size,n\n5" pipe,1\n6" pipe,2\n', ["size", "n"], 2),
        ('note,n\n"two\nlines",1\nx,2\n', ["note", "n"], 2),
        ('"Force\n[N]",n\n1,2\n3,4\n', ["Force [N]", "n"], 2),
        ("recipe,n\na|b|c,1\nd|e|f,2\n", ["recipe", "n"], 2),
        ("Operator,Kim\nLot,7\n\nt,force\n0,1.5\n1,2.5\n2,3.5\n", ["t", "force"], 3),
        ("Rate,100\nt,force\n0,1.5\n1,2.5\n2,3.5\n", ["t", "force"], 3),
    ],
)
def test_where_the_table_starts(save, text, names, height):
    frame = read_table(save(text)).frame
    assert (frame.columns[:2], frame.height) == (names, height)


@pytest.mark.usefixtures("either_path")
def test_a_line_that_was_cut_off_is_reported(save):
    table = read_table(save("a,b,c\n1,2,3\n4,5,\n6,7"))
    assert table.frame["c"].to_list() == [3, None, None]
    assert "1 line ends early (first: line 4)" in table.findings[0].message


def test_sheets(save):
    path = save(workbook(one=[["a", "b"], [1, 2], [3, 4]], two=[["c", "d"], [5, 6], [7, 8]]))
    with pytest.raises(InputError, match=r"'one', 'two'.*--sheet"):
        read_table(path)
    with pytest.raises(InputError, match="no sheet 'three'"):
        read_table(path, ReadOptions(sheet="three"))
    for sheet in ("TWO", "2"):
        assert read_table(path, ReadOptions(sheet=sheet)).frame.columns == ["c", "d"]


@pytest.mark.parametrize("margin", [[], [[], []]])
def test_excel_tells_pasted_text_from_numbers(save, margin):
    rows = [["pasted", "price", "real"], ["1.049", "2,5", 1.049], ["130", "3,5", 2.125]]
    rows = margin + [[None] * len(margin) + row for row in rows]
    assert read_table(save(workbook(data=rows))).frame.row(0) == (1049, 2.5, 1.049)


def test_failed_formulas_are_reported(save):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["a", 1, 2])
        sheet.write_column("B1", ["b", 3])
        sheet.write_formula("B3", "=1/0", None, "#DIV/0!")
    table = read_table(save(buffer.getvalue()))
    assert table.frame.rows() == [(1, 3), (2, None)]
    assert table.findings[0].message.endswith("as missing: 'B3'.")


def test_excel_keeps_every_digit_beside_words(save):
    rows = [["leak", "ok"], [1.25e-12, True], ["Bad", False], [0.12345678901234, True]]
    table = read_table(save(workbook(data=rows)))
    assert table.frame.rows() == [(1.25e-12, "true"), (None, "false"), (0.12345678901234, "true")]
    assert table.invalid == {"leak": 1}


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ("", "is empty"),
        ("\ufeff\n\n", "is empty"),
        (",,\n,,\n", "is empty"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3: 3 cells under a header of 2"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "line 2: 4 cells under a header of 2"),
        ('a,b\n1,2\n"x,3\n4,5\n', "line 3: a quote opens"),
        ('a,b\n1,"' + "x" * 200_000 + '"\n', "limit of 100,000 characters"),
        (",".join(["1"] * 100_001), "limit is 100,000"),
        (gzip.compress(TEXT.encode(), mtime=0)[:-20], "cannot be unpacked"),
        (zipped(a="x")[:-9], "cannot be unpacked"),
        (b"PAR1 and no more", "cannot be read as Parquet"),
        (b"\xd0\xcf\x11\xe0 and no more", "cannot be read as a workbook"),
        (bytes(range(256)) * 40, "not a table"),
        ("<html><table>", "not a table"),
        ('{"a": 1}\n{"a": \n', "line 3: not valid JSON"),
        (zipped(**{"a.csv": "a,b\n1,2\n", "b.csv": "c,d\n1,2\n"}), "different columns"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_refusals_name_the_file_and_the_cause(save, saved, message):
    with pytest.raises(InputError, match=rf"data\.csv.*{message}"):
        read_table(save(saved))


def test_missing_sources(tmp_path):
    with pytest.raises(InputError, match="There is no file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="holds no data files"):
        read_table(tmp_path)
    with pytest.raises(InputError, match="A list cannot be read"):
        read_table([1, 2])


def test_unpacked_size_is_limited(save, monkeypatch):
    monkeypatch.setattr("runout.read.limits.MAX_UNPACKED", 100)
    for packed in (gzip.compress(TEXT.encode()), zipped(a=TEXT)):
        with pytest.raises(InputError, match="unpacks to more than the limit"):
            read_table(save(packed))


def test_a_workbook_in_the_old_format():
    table = read_table(Path(__file__).with_name("export.xls"), ReadOptions())
    assert table.frame.columns == ["serial", "made", "force", "result"]
    assert table.frame.row(0) == ("007", datetime(2024, 3, 1, 6, 30), 1.5, "good")
    assert table.frame["force"].to_list() == [1.5, None, 2.25, 3]
