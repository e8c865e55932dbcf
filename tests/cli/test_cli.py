import os
import subprocess
import sys

import pytest
from plants import command, line, quick

from runout.pipeline.registry import QUESTIONS


def test_help_imports_nothing_heavy():
    program = (
        "import sys, contextlib; from runout.cli import main\n"
        "with contextlib.suppress(SystemExit): main(['--help'])\n"
        "assert not {'numpy', 'polars', 'pydantic', 'rich'} & sys.modules.keys()"
    )
    printed = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert all(question in printed.stdout for question in QUESTIONS)


@pytest.mark.parametrize("name", [*QUESTIONS, "score", "run", "demo"])
def test_every_command_has_help(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        command(name, "--help")
    assert "--out" in capsys.readouterr().out


def test_a_terminal_gets_progress_bars_and_a_pipe_does_not(tmp_path, capsys, monkeypatch):
    line(60).drop("yield").write_csv(tmp_path / "in.csv")
    words = [
        "quality",
        tmp_path / "in.csv",
        "--target",
        "result",
        "--models",
        "lasso",
        "--out",
        tmp_path / "out",
    ]
    assert command(*words) == 0
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(os, "environ", {"TERM": "xterm"})
    assert command(*words) == 0
    assert "Fitting and validating" in capsys.readouterr().err


def test_a_folder_stands_for_its_study_and_scores_never_pose_as_a_workbook(tmp_path, capsys):
    line(60).drop("yield").write_csv(tmp_path / "in.csv")
    first = quick(tmp_path / "in.csv").save(tmp_path / "first")
    assert command("run", first, "--out", tmp_path / "again") == 0
    assert command("score", first, tmp_path / "in.csv", "--out", tmp_path / "scores.xlsx") == 2
    assert "scores.csv" in capsys.readouterr().err
