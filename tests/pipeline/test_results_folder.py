"""A results folder holds one study, and nothing of the user's is lost in it."""

from pathlib import Path

import pytest
from plants import command, line, quick

import runout
from runout.store.files import check_spares_inputs
from runout.store.folder import demo_inputs

MANIFEST = ".results.sha256"


@pytest.fixture(scope="module")
def results():
    return quick(line(120)), runout.describe(line(60))


@pytest.fixture(params=["with a manifest", "as 0.1.0 left it"])
def folder(request, results, tmp_path):
    folder = results[0].save(tmp_path / "out")
    if request.param != "with a manifest":
        (folder / MANIFEST).unlink()
    return folder


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_a_study_replaces_the_earlier_one_and_nothing_else(folder, results, tmp_path):
    own = {"notes.txt": b"mine", "signals.csv": b"mine,too\n"}
    for name, content in own.items():
        (folder / name).write_bytes(content)
    assert contents(results[1].save(folder)) == contents(results[1].save(tmp_path / "new")) | own


@pytest.mark.parametrize("name", ["report.html", "predictions.csv", "study.toml"])
def test_a_changed_result_is_not_replaced(folder, results, name):
    (folder / name).write_text("mine")
    before = contents(folder)
    with pytest.raises(runout.InputError, match=name):
        results[0].save(folder)
    assert contents(folder) == before


def test_an_input_or_a_judged_model_is_not_removed(folder, capsys):
    before, file = contents(folder), folder / "predictions.csv"
    assert command("describe", file, "--out", folder) == 2
    (copy := folder.parent / "scores.csv").write_bytes(before[file.name])
    assert command("evaluate", copy, "--model", folder, "--out", folder) == 2
    assert capsys.readouterr().err.count("is an input") == 2 and contents(folder) == before


def test_a_users_file_is_refused_before_the_inputs_are_read(tmp_path, capsys):
    (tmp_path / "predictions.csv").write_text("mine")
    assert command("quality", "absent.csv", "--target", "result", "--out", tmp_path) == 2
    assert "predictions.csv" in capsys.readouterr().err


def test_an_edited_study_is_run_into_its_own_folder_and_kept(tmp_path):
    line(60).write_csv(tmp_path / "in.csv")
    study = runout.describe(tmp_path / "in.csv").save(tmp_path) / "study.toml"
    study.write_text(text := study.read_text() + '# mine\ntarget = "result"\npositive = "fail"\n')
    for _ in range(2):
        assert command("run", study, "--out", tmp_path) == 0
    assert study.read_text() == text and '"bad_units"' in (tmp_path / "result.json").read_text()


@pytest.mark.parametrize("moves", [1, 4, 7])
def test_an_interruption_among_the_moves_leaves_the_earlier_study(
    folder, results, monkeypatch, moves
):
    before, move, done = contents(folder), Path.replace, []

    def interrupted(source, destination):
        done.append(source)
        if len(done) == moves:
            raise KeyboardInterrupt
        return move(source, destination)

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        results[1].save(folder)
    assert contents(folder) == before


def test_a_demo_replaces_only_the_inputs_of_a_demo(tmp_path):
    def demo(name):
        with demo_inputs(tmp_path) as staging:
            (staging / name).write_text("simulated")

    (tmp_path / "mine.csv").write_text("mine")
    demo("first.csv")
    demo("second.csv")
    with pytest.raises(runout.InputError, match=r"mine\.csv"):
        demo("mine.csv")
    assert {file.name for file in tmp_path.glob("*.csv")} == {"mine.csv", "second.csv"}


def test_a_file_that_a_glob_reads_is_an_input(tmp_path):
    (day := tmp_path / "day1.csv").write_text("a\n1\n")
    check_spares_inputs([tmp_path / "scores.csv"], [tmp_path / "day*.csv"])
    with pytest.raises(runout.InputError, match="is an input"):
        check_spares_inputs([day], [tmp_path / "day*.csv"])


@pytest.mark.parametrize("inputs", [".", ".."])
def test_results_in_a_folder_of_inputs_are_not_removed(folder, inputs, capsys):
    before = contents(folder)
    assert command("describe", folder / inputs, "--out", folder) == 2
    assert "folder of inputs" in capsys.readouterr().err and contents(folder) == before
