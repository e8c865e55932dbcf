import sqlite3
import zipfile
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest
from plants import command, line, quick
from polars.testing import assert_frame_equal

import runout
from runout.data.address import Address
from runout.read import read_table
from runout.store.database import append

pytestmark = [
    pytest.mark.xdist_group("databases"),
    pytest.mark.filterwarnings("ignore::runout.FindingWarning"),
]
UNITS = line(120).drop("yield")


@dataclass(frozen=True)
class Sqlite:
    file: Path

    def address(self, ending):
        return f"sqlite:///{self.file}?{ending}"

    def run(self, statement):
        with closing(sqlite3.connect(self.file)) as connection, connection:
            return connection.execute(statement).fetchall()


@pytest.fixture(scope="module", params=["postgres", "sqlite"])
def db(request, tmp_path_factory):
    if request.param == "postgres":
        database = request.getfixturevalue("postgres")
    else:
        database = Sqlite(tmp_path_factory.mktemp("plant") / "plant #1.db")
    columns = "unit text, pressure double precision, humidity numeric, tool varchar(9), result text"
    database.run(f"CREATE TABLE units ({columns})")
    database.run(f"INSERT INTO units VALUES {', '.join(map(repr, UNITS.iter_rows()))}")
    return database


@pytest.fixture(scope="module")
def result():
    return quick(UNITS)


def test_a_table_and_a_query_give_the_result_of_the_file(db, result):
    assert_frame_equal(quick(db.address("table=Units")).predictions, result.predictions)
    query = "query=SELECT * FROM units WHERE tool LIKE 'C%' -- one tool\n;"
    expected = result.model.score(UNITS.filter(tool="C"))
    assert_frame_equal(result.model.score(db.address(query)), expected)


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM units",
        "DELETE FROM units RETURNING *",
        "SELECT 1; DELETE FROM units",
        "SELECT 1; COMMIT; DROP TABLE units",
        "WITH gone AS (DELETE FROM units RETURNING *) SELECT * FROM gone",
        "SELECT * INTO twin FROM units",
        "UPDATE units SET result = 'pass' RETURNING *",
        "VACUUM",
    ],
)
def test_reading_changes_nothing(db, query):
    with pytest.raises(runout.InputError, match="Cannot read the query"):
        read_table(db.address(f"query={query}"))
    assert db.run("SELECT result FROM units") == UNITS[["result"]].rows()


def test_a_function_cannot_write_either(postgres):
    postgres.run("CREATE SEQUENCE tickets")
    with pytest.raises(runout.InputError, match="read-only"):
        read_table(postgres.address("query=SELECT nextval('tickets')"))
    assert postgres.run("SELECT is_called FROM tickets") == [(False,)]


def test_mistakes_are_named(db):
    for ending, words in [
        ("table=unit", "no table 'unit'.*'units'"),
        ("table=units; DROP TABLE units", "no table"),
        ("query=SELECT presure FROM units", "presure"),
        ("table=units&query=SELECT 1", "Drop one"),
    ]:
        with pytest.raises(runout.InputError, match=words):
            read_table(db.address(ending))
    with pytest.raises(runout.InputError, match="no rows"):
        quick(db.address("query=SELECT * FROM units WHERE 1 = 0"))


def test_scores_are_added_and_nothing_is_replaced(db, result, tmp_path):
    result.save(tmp_path)
    for _ in range(2):
        out = db.address("table=scores")
        assert command("score", tmp_path, db.address("table=units"), "--out", out) == 0
    expected = result.model.score(UNITS).select("unit", "probability", "reason_1").rows()
    assert db.run("SELECT unit, probability, reason_1 FROM scores") == expected * 2
    assert db.run("SELECT count(DISTINCT scored_at) FROM scores") == [(2,)]


def test_a_table_that_does_not_fit_is_left_alone(db, result, tmp_path, capsys):
    result.save(tmp_path)
    UNITS.write_csv(tmp_path / "new.csv")
    out = db.address("table=units")
    assert command("score", tmp_path, tmp_path / "new.csv", "--out", out) == 2
    assert "lacks 'prediction'" in capsys.readouterr().err
    assert command("score", tmp_path, out, "--out", out) == 2
    assert "is an input" in capsys.readouterr().err
    assert db.run("SELECT count(*) FROM units") == [(len(UNITS),)]


def test_all_rows_are_written_or_none(db):
    replaces = "ON CONFLICT REPLACE" * isinstance(db, Sqlite)
    db.run(f"CREATE TABLE keyed (unit text PRIMARY KEY {replaces}, score real, note text)")
    db.run("INSERT INTO keyed VALUES ('b', 1, 'checked')")
    blocks = [pl.DataFrame({"Unit": [unit], "score": [2.0]}) for unit in "ab"]
    with pytest.raises(runout.InputError, match="Nothing was written"):
        append(blocks, Address(db.address("table=keyed")))
    assert db.run("SELECT * FROM keyed") == [("b", 1, "checked")]


def test_odd_names_and_cells_stay_text(db):
    frame = pl.DataFrame({'a"); DROP TABLE units; --': ["x'\n\\.\n,y", "\\.", "é"], "50%s": 1.5})
    append([frame], Address(db.address("table=odd one")))
    assert_frame_equal(read_table(db.address("table=odd one")).frame.drop("scored_at"), frame)


def test_postgres_types_whatever_the_servers_zone_and_date_style(postgres):
    cells = {
        "'2025-03-04 05:06:07.5+01'::timestamptz": datetime(2025, 3, 4, 4, 6, 7, 500_000, UTC),
        "'2025-03-04 05:06'::timestamp": datetime(2025, 3, 4, 5, 6),
        "'2025-03-04'::date": datetime(2025, 3, 4),
        "'01:00:30'::time": 3630,
        "'1 day 2 min'::interval": 86_520,
        "1.500::numeric(9, 3)": 1.5,
        "0.1::real": 0.1,
        "12.5::money": 12.5,
        "'NaN'::float8": None,
        "12345678901234567891::numeric": "12345678901234567891",
        "9007199254740993::bigint": "9007199254740993",
        "true": "true",
        "'007'::char(5)": "007",
    }
    table = read_table(postgres.address(f"query=SELECT {', '.join(cells)}, ARRAY[1] AS curve"))
    assert table.frame.row(0) == tuple(cells.values())
    assert [f.columns for f in table.findings if f.kind == "unreadable_columns"] == [("curve",)]
    blanks = read_table(postgres.address("query=VALUES (NULL), (1), (NULL)"))
    assert blanks.frame[:, 0].to_list() == [None, 1, None]


def test_a_table_with_a_serial_key_keeps_its_order_after_updates(postgres):
    postgres.run("CREATE SCHEMA line; CREATE TABLE line.log (n serial PRIMARY KEY, x real)")
    postgres.run("INSERT INTO line.log (x) VALUES (1), (2); UPDATE line.log SET x = 3 WHERE n = 1")
    assert read_table(postgres.address("table=line.log")).frame["x"].to_list() == [3, 2]


def test_no_output_holds_the_password(postgres, tmp_path, capsys, monkeypatch):
    postgres.run(
        "CREATE TABLE wafers AS SELECT sin(n) x, sin(n) + cos(n) y FROM generate_series(1, 80) n"
    )
    source, out = postgres.address("table=wafers"), tmp_path / "first"
    assert command("quality", source, "--target", "y", "--models", "lasso", "--out", out) == 0
    assert command("score", out, source, "--out", postgres.address("table=rates")) == 0
    assert command("score", out, postgres.address("table=wafers", "s3cr-wrong")) == 2
    assert command("run", out / "study.toml") == 2
    printed = "".join(capsys.readouterr())
    assert "PGPASSWORD" in printed and "s3cr" not in printed
    with zipfile.ZipFile(out / "model.runout") as model:
        contents = [*map(model.read, model.namelist()), *map(Path.read_bytes, out.iterdir())]
    assert not any(b"s3cr" in content for content in contents)
    assert "table=wafers" in (out / "study.toml").read_text()
    monkeypatch.setenv("PGPASSWORD", postgres.password)
    assert command("run", out / "study.toml", "--out", tmp_path / "again") == 0
    assert (tmp_path / "again/model.runout").read_bytes() == (out / "model.runout").read_bytes()


def test_sqlite_columns_of_mixed_cells_and_studies_that_move(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("here").mkdir()
    db = Sqlite(Path("here/plant.db"))
    db.run("CREATE TABLE log (time, value)")
    rows = [(f"2025-01-{day:02} 08:00", day / 2 if day % 2 else day) for day in range(1, 29)]
    db.run(f"INSERT INTO log VALUES {', '.join(map(repr, rows))}, ('2025-01-30 08:00', 'Bad')")
    before = db.file.read_bytes()
    table = read_table(db.address("table=log"))
    assert table.frame["value"].to_list() == [*(value for _, value in rows), None]
    assert table.frame["time"].dtype == pl.Datetime and table.invalid == {"value": 1}
    assert len(read_table(db.address("query=SELECT value FROM json_each('[1, 2]')")).frame) == 2
    runout.describe(db.address("table=log")).save("here")
    moved = Path("here").rename("there")
    assert runout.run(moved / "study.toml").question == "describe"
    assert (moved / "plant.db").read_bytes() == before
    with pytest.raises(runout.InputError, match="sqlite:///there/plant"):
        read_table("there/plant.db")
    with pytest.raises(runout.InputError, match="There is no database"):
        read_table("sqlite:///typo.db?table=log")
    assert not Path("typo.db").exists()
