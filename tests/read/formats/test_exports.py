"""What testers, spreadsheets and instruments write around their readings is no reading."""

import io
import json

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from unit_views import kinds

import runout
from runout.data.errors import InputError
from runout.data.roles import ReadOptions, Roles
from runout.read import read_table
from runout.read.files import read_signals
from runout.schema.fleet.records import read_fleet, reread_fleet

X = np.random.default_rng(0).normal(12, 1.5, 30).round(2)
PARTS = [f"U{n:03},{x}" for n, x in enumerate(X)]
WAVE = np.sin(np.arange(200) / 3).round(4)


def lines(*parts):
    return "\n".join(parts) + "\n"


def with_subtotals(label, statistic=np.sum):
    return [
        row
        for lot in range(3)
        for own in [slice(10 * lot, 10 * lot + 10)]
        for row in (*PARTS[own], f"{label.format(lot)},{statistic(X[own]):.2f}")
    ]


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize(
    ("rows", "limits"),
    [
        (["USL,18", "LSL,6", "Nominal,12", *PARTS], (6, 18)),
        (["Test number,1010", "Lo Limit,6", "Hi Limit,18", "Unit,mm", *PARTS], (6, 18)),
        (["Min,6", "Max,18", *PARTS], (6, 18)),
        (["Nominal,12", "Upper tol,5", "Lower tol,-6", *PARTS], (6, 17)),
        (["Soll,12", "Toleranz,±6", *PARTS], (6, 18)),
        ([*PARTS, "Upper limit,18"], (None, 18)),
        (["UCL,18", "LCL,6", *PARTS], None),
        (["Górna,18", "Dolna,6", "Wzorzec,12", *PARTS], None),
        ([f"Min,{X.min()}", f"Max,{X.max()}", *PARTS], None),
        ([*PARTS, f"Mean,{X.mean():.2f}", f"Min,{X.min()}", f"Max,{X.max()}", "Cpk,1.3"], None),
        ([*PARTS, "Statystyka,", f"Średnia,{X.mean():.3f}", "Zdolność,1.3"], None),
        ([*PARTS, f"Average,{X.mean():.2f}", "3 Sigma,4.1", "P95,14.2"], None),
        ([*PARTS, f",{X.sum():.2f}"], None),
        ([*with_subtotals("Subtotal"), f"Grand total,{X.sum():.2f}"], None),
        (with_subtotals("L{} total"), None),
        (with_subtotals(""), None),
        (with_subtotals("Moyenne", np.mean), None),
    ],
    ids=lambda value: f"{value[0]} {value[-1]}" if isinstance(value, list) else "",
)
def test_only_parts_are_rows(save, rows, limits):
    table = read_table(save(lines("serial,x", *rows)))
    assert table.frame["x"].to_list() == X.tolist()
    assert table.limits.get("x") == limits
    assert kinds(table) & {"limit_rows", "footer_rows", "summary_rows"}


def test_limits_and_units_around_the_header(save):
    rows = [row.replace(",", ";").replace(".", ",") for row in PARTS]
    table = read_table(save(lines("OTG;18,5", "UTG;6,5", "Teil;Maß", ";[mm]", *rows)))
    assert (table.frame.shape, table.units) == ((30, 2), {"Maß": "mm"})
    assert table.limits == {"Maß": (6.5, 18.5)}


def test_labels_in_the_last_column_and_limits_as_people_type_them(save):
    rows = [",".join(row.split(",")[::-1]).replace(",", ",0.5,0.5,") for row in PARTS]
    table = read_table(save(lines("x,y,z,serial", "18 mm,,,USL", "(6),,,LSL", *rows)))
    assert (table.frame.height, table.limits) == (30, {"x": (-6, 18)})


def test_what_only_looks_like_limits(save):
    assert not read_table(save(lines("USL,18", "", "n,y,x", *(f"1,{p[1:]}" for p in PARTS)))).limits
    table = read_table(save(lines("serial,x,fault", *(f"{p}," for p in PARTS), "U030,19,USL")))
    assert (table.frame.height, table.limits) == (31, {})
    frame = read_table(save(lines("target,1,2,3", *(f"{x},5,{x},4" for x in X)))).frame
    assert frame.columns == ["target", "1", "2", "3"]


def test_a_total_without_any_label(save):
    rows = [f"{x},{2 * x}" for x in (*X, X.sum().round(2))]
    assert read_table(save(lines("x,y", *rows))).frame["x"].to_list() == X.tolist()


def test_each_file_of_a_folder_loses_its_limits(save, tmp_path):
    for name, top in (("a", []), ("b", ["LSL,6", "USL,18"]), ("c", [])):
        save(lines("serial,x", *top, *PARTS), f"in/{name}.csv")
    table = read_table(tmp_path / "in")
    assert (table.frame.height, table.limits) == (90, {"x": (6, 18)})
    save(lines("serial,x", "LSL,7", "USL,18", *PARTS), "in/d.csv")
    table = read_table(tmp_path / "in")
    assert not table.limits and "different_limits" in kinds(table)


@pytest.mark.parametrize(
    "rows",
    [
        ["Golden,12.01", "Setup,13.5", *PARTS, "Master,11.2"],
        [*PARTS, f",{X.max()}"],
        [*PARTS, "U030,365.1"],
        ["Nominal,12.3", *PARTS],
        ["Low,11.9", "High,12.2", *PARTS],
        [*(f"{name},{x}" for name, x in zip(["Ann", "Kim"] * 15, X, strict=True)), "Max,12.5"],
        [f"{name},{x}" for name, x in zip(["Partial", "Total"] * 15, X, strict=True)],
        [*(f"R{n},{150 + 20 * (n % 2)}" for n in range(8)), "Centre,160"],
        [*(f"U{n},{n % 2}" for n in range(6)), ",3"],
        [f"{tag},{x}" for tag, x in zip(["T1", "T2", "T3", "Count", "USL"] * 6, X, strict=True)],
        [*PARTS, "U030,-1e308", "Master,12.5"],
        ["LSL,6", "USL,18", "Nominal,12"],  # a table of specifications
    ],
    ids=lambda rows: f"{rows[0]} {rows[-1]}",
)
def test_real_parts_stay(save, rows):
    assert read_table(save(lines("serial,x", *rows))).frame.height == len(rows)


def samples(form):
    return [form.format(n=n, t=n / 1e4, ms=n / 10, y=y) for n, y in enumerate(WAVE)]


SETTINGS = ["Record Length,200", "Source,CH1", "Probe Atten,10", *[","] * 197]
SCOPES = {
    "beside": (
        [f"{s},,{r}," for s, r in zip(SETTINGS, samples("{t},{y}"), strict=True)],
        "channel_2",
    ),
    "start": (["X,CH1,Start,Increment,", "Sequence,Volt,-0.01,1e-4", *samples("{n},{y},")], "CH1"),
    "numbered": (["x-axis,3", "second,Volt", *samples("{t},{y}")], "3"),
    "unit of time": (["Time,A", "(ms),(V)", *samples("{ms},{y}")], "A"),
    "interval above": (["Sample Interval,0.1,ms", "", "n,A,B", *samples("{n},{y},1")], "A"),
    "rate above": (["Sampling rate: 10 kHz", "n,A", *samples("{n},{y}")], "A"),
}


@pytest.mark.parametrize("form", SCOPES)
def test_a_scope_gives_its_samples_and_rate(save, form):
    rows, channel = SCOPES[form]
    (recording,) = read_signals(save(lines(*rows)))
    assert (list(recording.channels), recording.rate) == ([channel], 10_000)
    np.testing.assert_array_equal(recording.channels[channel], WAVE)


@pytest.mark.parametrize("pairs", [1, 3, 4])
def test_a_loggers_first_line_is_no_header(save, pairs):
    names = ["TIMESTAMP", "RECORD", *(f"T{n}{end}" for n in range(pairs) for end in ("", "_TMx"))]
    rows = [f"2025-03-1{n} 00:00,{n}" + ",7.5,2025-03-13 14:24" * pairs for n in range(9)]
    top = ["TOA5,Kiln,CR1000,1,Std.01,CPU:k.CR1,1,Daily", ",".join(names), "TS,RN" + ",C," * pairs]
    frame = read_table(save(lines(*top, *rows))).frame
    assert (frame.columns, frame.height) == (names, 9)


def test_lines_that_are_quoted_whole(save):
    frame = read_table(save(lines("[Data]", *(f'"{row}"' for row in ["serial,x", *PARTS])))).frame
    assert (frame.columns, frame["x"].to_list()) == (["serial", "x"], X.tolist())
    assert read_table(save(lines('"x"', '"1,5"', '"2,25"', '"3,5"'))).frame.shape == (3, 1)


@pytest.mark.parametrize(
    ("rows", "name"),
    [
        ([f"2025-03-14T08:00:0{n}Z|load|{n}" + "|rpm|9" * (n % 2) for n in range(9)], "MTConnect"),
        (["%", "O100", "G0 X0 Y0", "G1 X5.5 F200", "G1 Y7", "M30"], "NC program"),
        (["[press]", "force=5", "dwell = 2", "", "[oven]", "heat=180"], "settings"),
        ([f"2025-03-14 08:00:{n:02} INFO pump{' is off' * (n % 3)}" for n in range(20)], "Save it"),
    ],
)
def test_text_that_is_no_table_is_refused(save, rows, name):
    with pytest.raises(InputError, match=f"is not a table.*{name}"):
        read_table(save(lines(*rows)))


@pytest.mark.parametrize("date_1904", [False, True])
def test_merged_cells_and_durations(save, date_1904):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"date_1904": date_1904}) as book:
        sheet = book.add_worksheet()
        sheet.merge_range("B2:E2", "Line 3")
        sheet.write_row("B3", ["lot", "runtime", "start", "x"])
        sheet.merge_range("B4:B5", "L1")
        sheet.write("B7", "L2")
        sheet.write_column("C4", [0.5, 1.25, 60.5, 400], book.add_format({"num_format": "[h]:mm"}))
        sheet.write_column("D4", [0, 0.25, 0.5, 0.75], book.add_format({"num_format": "hh:mm"}))
        sheet.write_column("E4", X[:4])
    assert read_table(save(buffer.getvalue())).frame.to_dict(as_series=False) == {
        "lot": ["L1", "L1", None, "L2"],
        "runtime": [days * 86_400 for days in (0.5, 1.25, 60.5, 400)],
        "start": [0, 21_600, 43_200, 64_800],
        "x": X[:4].tolist(),
    }


def test_a_lone_line_with_an_open_quote_is_no_crash(save):
    assert read_table(save(', "}\n'), blank_rows=True).frame.height == 0


def test_wide_json_keeps_its_order(save):
    keys = [f"größe {n * 7 % 40}" for n in range(40)]
    record = dict.fromkeys(keys, 1.5) | {"in": dict.fromkeys(keys, 2.5)}
    frame = read_table(save(lines(json.dumps(record), json.dumps(record | {"a": 1})))).frame
    assert frame.columns == [*keys, *(f"in.{key}" for key in keys), "a"]


def historian(header, levels):
    return [
        header,
        *(
            f"{tag};14.03.2025 08:{n:02};{level + x / 100:.4f};1".replace("0.", "0,")
            for n, x in enumerate(X)
            for tag, level in zip(("belt", "line", "oven"), levels, strict=True)
        ),
    ]


@pytest.mark.parametrize("header", ["VarName;TimeString;VarValue;Validity", "Nom;Date;Valeur;Etat"])
def test_tags_under_other_names_are_sensors(save, header):
    path = save(lines(*historian(header, (40, 10, 180)), "$RT_OFF$;14.03.2025 09:00;0;2"))
    fleet, schema = read_fleet([path], Roles(), ReadOptions())
    assert (schema.sensors, len(fleet.rows)) == (("belt", "line", "oven"), 30)
    assert len(reread_fleet([path], schema).rows) == 30
    (file,) = runout.describe(path).summary["files"]
    assert (file["rows"], len(file["columns"])) == (30, 4)


def test_machines_with_like_values_are_no_tags(save):
    path = save(lines(*historian("Nom;Date;Valeur;Etat", (40, 50, 60))))
    assert read_fleet([path], Roles(), ReadOptions())[1].roles.id == ("Nom",)


def test_a_state_is_no_id_and_epoch_seconds_are_dates():
    time = 1_741_939_200.0 + 5 * np.arange(30)
    frame = pl.DataFrame({"Elapsed": time - time[0], "load": X, "gear": [*"NNNNNPPPPP" * 3]})
    assert runout.describe(frame).summary["files"][0]["id"] == []
    frame = pl.DataFrame({"DateTime": time, "load": X})
    assert runout.describe(frame).summary == runout.describe(frame, time="DateTime").summary
