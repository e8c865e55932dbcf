"""Recognises the results of version 0.1.0, which wrote no manifest. These lists never change."""

import json
import re
import tomllib
from pathlib import Path

import tomli_w

_KEYS = [
    "question",
    "verdict",
    "metrics",
    "baselines",
    "decision",
    "drivers",
    "findings",
    "summary",
]
# Each question's tables, with a column that tells them from a user's file of the same name.
_TABLES = {
    "anomaly": {
        "predictions": "part",
        "events": "alarm_kind",
        "changes": "strength",
        "signals": "file",
    },
    "curves": {"predictions": "fold", "summaries": "oddness"},
    "diagnose": {"predictions": "probability"},
    "failure": {"predictions": "fold", "work_list": "short_history"},
    "forecast": {
        "predictions": "origin",
        "forecast": "prediction",
        "series": "log_likelihood",
        "coefficients": "standard_error",
        "decomposition": "remainder",
    },
    "life": {"predictions": "replace_in", "backtest": "actual", "signals": "file"},
    "quality": {"predictions": "fold", "signals": "file"},
    "wafers": {"predictions": "fold", "wafers": "cluster", "tests": "cpk"},
}
_CLEANED = re.compile(r"cleaned(-units|-\d+)?\.csv")
_WRITING_SECONDS = 600  # a file that is newer than result.json by more was changed afterwards


def release_files(folder: Path) -> dict[str, bool]:
    """The names of the files of the study in a folder, and whether each seems unchanged."""
    result = folder / "result.json"
    try:
        content = json.loads(result.read_bytes())
    except (OSError, ValueError):
        return {}
    if not isinstance(content, dict) or list(content) != _KEYS:
        return {}
    question, report = str(content["question"]), _text(folder / "report.html")
    found = {result.name: True}
    found |= {"report.html": True} if " · Runout</title>" in report else {}
    found |= {"study.toml": _is_as_saved(_text(folder / "study.toml"))}
    found |= {"model.runout": True} if question in _TABLES else {}
    for name, column in _TABLES.get(question, {}).items():
        if column in _header(folder / f"{name}.csv"):
            found[f"{name}.csv"] = True
    if question == "anomaly" and " --clean" in report:  # in the command at its foot
        found |= {file.name: True for file in folder.iterdir() if _CLEANED.fullmatch(file.name)}
    latest = result.stat().st_mtime + _WRITING_SECONDS
    return {
        name: is_same and not file.is_symlink() and file.stat().st_mtime <= latest
        for name, is_same in found.items()
        if (file := folder / name).is_file()
    }


def _text(file: Path) -> str:
    return file.read_text("utf-8", "replace") if file.is_file() else ""


def _header(file: Path) -> list[str]:
    if not file.is_file():
        return []
    with file.open(encoding="utf-8", errors="replace") as lines:
        return lines.readline().rstrip("\n").split(",")


def _is_as_saved(study: str) -> bool:
    """Whether a study has no comment or other trace of a hand."""
    try:
        return study.startswith("format = 1\n") and tomli_w.dumps(tomllib.loads(study)) == study
    except ValueError:
        return False
