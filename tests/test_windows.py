"""What goes wrong in Windows, imitated. ``scripts/windows_checks.py`` has the real cases."""

import codecs
import io
import sqlite3
import sys
import threading
from contextlib import closing
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from plants import command, line, quick

import runout
from runout.data.shell import quoted
from runout.read import read_table
from runout.store import files
from runout.web.app import _workspace
from runout.web.service import _registry


@pytest.fixture(scope="module")
def result():
    return quick(line(120))


@pytest.fixture
def hold(monkeypatch):
    """Makes the first so many moves from or onto a file fail, as they do while it is open."""
    monkeypatch.setattr(files, "_SECONDS_BETWEEN_TRIES", 0)

    def hold(file, methods=("rename", "replace"), times=1000):
        refusals = iter(range(1, times + 1))

        def refusing(move):
            def moved(*ends):
                if file in ends and next(refusals, 0):
                    raise PermissionError(13, "Access is denied")
                return move(*ends)

            return moved

        for name in methods:
            monkeypatch.setattr(Path, name, refusing(getattr(Path, name)))

    return hold


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_a_file_opened_during_a_save_is_named_and_nothing_changes(result, tmp_path, hold):
    before = contents(result.save(tmp_path))
    hold(tmp_path / "predictions.csv", ["replace"])
    with pytest.raises(runout.InputError, match=r"predictions\.csv' is open in another program"):
        runout.describe(line(60)).save(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["predictions.csv", "scores.csv"])
def test_an_open_file_is_refused_before_the_inputs_are_read(result, tmp_path, hold, name, capsys):
    runout.score(result.model, line(5), out=result.save(tmp_path) / "scores.csv")
    hold(tmp_path / name)
    words = {
        "predictions.csv": ["quality", "absent.csv", "--target", "result", "--out", tmp_path],
        "scores.csv": ["score", tmp_path, "absent.csv", "--out", tmp_path / name],
    }
    assert command(*words[name]) == 2 and f"{name}' is open" in capsys.readouterr().err


def test_a_brief_reader_is_waited_for(result, tmp_path, hold):
    (file := tmp_path / "model.runout").write_text("earlier")
    hold(file, times=5)
    result.model.save(file)
    assert runout.load(file).question == "quality" and list(tmp_path.iterdir()) == [file]


def test_earlier_files_outlast_a_failed_undoing(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("earlier")
    move = Path.replace

    def only_outwards(source, destination):
        if destination.parent == tmp_path:
            raise OSError(64, "The network name is no longer available")
        return move(source, destination)

    monkeypatch.setattr(Path, "replace", only_outwards)
    with pytest.raises(runout.InputError), files.staged(tmp_path, ["a.csv"]) as staging:
        (staging / "a.csv").write_text("later")
    assert [file.read_text() for file in tmp_path.rglob("a.csv")] == ["earlier"]


def test_a_study_with_an_open_file_is_not_half_deleted(tmp_path, hold):
    study = _workspace.Workspace(tmp_path).start()
    (file := study.folder / "predictions.csv").touch()
    hold(file)
    with pytest.raises(runout.InputError, match="is open"):
        _workspace.remove(study.folder)
    assert study.card["state"] == "draft"


def test_a_card_is_not_read_while_it_is_replaced(tmp_path, monkeypatch):
    study, write, titles = _workspace.Workspace(tmp_path).start(), _workspace.write_json, []
    reader = threading.Thread(target=lambda: titles.append(study.card["title"]))

    def with_a_reader(*given):
        reader.start()
        reader.join(0.05)
        write(*given)

    monkeypatch.setattr(_workspace, "write_json", with_a_reader)
    study.note(title="new")
    reader.join()
    assert titles == ["new"]


def test_a_locked_model_is_served_once_it_is_free(result, tmp_path, monkeypatch):
    result.save(tmp_path / "line1")
    served = _registry.ModelRegistry.open([str(tmp_path / "line?")])["line1"]
    quick(line(130)).save(tmp_path / "line1")

    def locked(*_):
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr("zipfile.ZipFile", locked)
        served.refresh()
        served.refresh()
    served.refresh()
    assert served.reloads == {"loaded": 1, "refused": 1} and not served.problem


@pytest.mark.parametrize(
    "name, last, is_marked", [("°C", "a", True), ("unit", "5 µm", True), ("unit", "a", False)]
)
def test_a_csv_beyond_ascii_is_marked_for_excel(tmp_path, name, last, is_marked):
    table = pl.DataFrame({name: ["a", "b", last], "size": [1.5, 2.5, 3.5]})
    files.write_table(table, whole := tmp_path / "whole.csv")
    files.write_blocks(table.iter_slices(1), table.schema, tmp_path / "blocks.csv")
    expected = codecs.BOM_UTF8 * is_marked + table.write_csv().encode()
    assert contents(tmp_path) == {"whole.csv": expected, "blocks.csv": expected}
    for found in (pl.read_csv(whole), pd.read_csv(whole), read_table(whole).frame):
        assert list(found[name]) == ["a", "b", last]


@pytest.mark.parametrize(
    "word, written",
    [
        (r"C:\line\größe.csv", r"C:\line\größe.csv"),
        ("a=1,b=2", "a=1,b=2"),
        ("", '""'),
        ("R&D", '"R&D"'),
        ("my data\\", r'"my data\\"'),
        ("\"oven C\" > 5 AND tool = 'A'", '"""oven C"" > 5 AND tool = \'A\'"'),
    ],
)
def test_commands_are_quoted_for_windows(monkeypatch, word, written):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        found = quoted(word)
    assert found == written


def test_a_narrow_console_and_an_unexpanded_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(printed := io.BytesIO(), "cp1252"))
    line(60).write_csv(tmp_path / "in.csv")
    assert command("describe", "~/in.csv", "--out", "~/°C 山") == 0
    assert (tmp_path / "°C 山/report.html").exists() and b"\xb0C ?" in printed.getvalue()


def test_any_sign_may_be_in_the_path_of_a_database(result, tmp_path):
    file = tmp_path / "größe #1 %41.db"
    runout.score(result.model, line(5), out=f"sqlite:////{file}?table=scores")
    with closing(sqlite3.connect(file)) as database:
        assert database.execute("SELECT count(*) FROM scores").fetchone() == (5,)
