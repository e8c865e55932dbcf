"""Record what Runout answers, and check that another commit answers the same.

    python benchmarks/unchanged.py record FOLDER [QUESTION or CASE ...]
    python benchmarks/unchanged.py check FOLDER [QUESTION or CASE ...] [--full]

Only the command line and the documented API are used, so one script serves every commit.
"""

import argparse
import csv
import hashlib
import io
import json
import math
import os
import re
import runpy
import shlex
import shutil
import sys
import tempfile
import time
import tomllib
import traceback
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path
from unittest.mock import patch

from common import DATA

import runout

RELATIVE, ABSOLUTE = 1e-6, 1e-9  # numbers that are this close are the same
SHOWN = 6  # differences per case
MODEL = "model.runout"
SHARED = {
    "data": DATA,
    "answers": DATA.parent / "cases/answers",
    "stdf": DATA.parent / "cases/stdf",
}

_DECIMAL = re.compile(r"-?\d+(\.\d+(e[-+]?\d+)?|e[-+]?\d+)")
_BUNDLED = re.compile(r"<(script|style)>.*?</\1>|'sha256-.*?'", re.DOTALL)
_LEADERBOARD = re.compile(r">Seconds</th>.*?</table>", re.DOTALL)
_CHART_DATA = re.compile(r'<script type="application/json">(.*?)</script>', re.DOTALL)
_BLOCK = re.compile(r"(?=<(?:div|dt|figure|footer|h\d|li|main|nav|p|tr)\b)")


# Outputs as plain data


def read_table(text: str) -> dict:
    header, *rows = csv.reader(io.StringIO(text))
    return {
        name: [float(row[k]) if _DECIMAL.fullmatch(row[k]) else row[k] for row in rows if row]
        for k, name in enumerate(header)
    }


def read_report(html: str) -> dict:
    """By section: each block's markup and each chart's data. Pictures become digests."""
    html = re.sub(
        r'(?<=base64,)[^"]+',
        lambda picture: hashlib.sha256(picture[0].encode()).hexdigest()[:16],
        _BUNDLED.sub("", html),
    )
    html = _LEADERBOARD.sub(lambda rows: re.sub(r"[^<>]*(?=</td></tr>)", "", rows[0]), html)
    sections = {}
    for section in html.split("<section"):
        title = re.search(r"<h2>(.*?)</h2>", section)
        items = sections.setdefault(title[1] if title else "top", [])
        for place, part in enumerate(_CHART_DATA.split(section)):
            if place % 2:
                items.append(json.loads(part))
            else:
                markup = re.sub(r"\s*\n\s*", " ", part).replace("> <", "><")
                items += [block.strip() for block in _BLOCK.split(markup) if block.strip()]
    return sections


def read_folder(folder: Path) -> dict:
    readers = {".csv": read_table, ".html": read_report, ".json": json.loads}
    readers[".toml"] = tomllib.loads
    return {
        file.name: readers[file.suffix](file.read_text("utf-8")) if file.suffix in readers else ""
        for file in sorted(folder.glob("*"))
    }


def read_frame(frame) -> dict:
    return {"types": list(map(str, frame.dtypes)), "columns": read_table(frame.write_csv())}


# Running a case


def run_command(line: str, out: Path, file: str = "") -> dict:
    """What ``runout LINE --out OUT/FILE`` prints and writes."""
    words = ["runout", *shlex.split(line), "--out", str(out / file)]
    printed, complaint, status = io.StringIO(), io.StringIO(), 0
    with patch.object(sys, "argv", words), redirect_stdout(printed), redirect_stderr(complaint):
        try:
            runpy.run_module("runout", run_name="__main__")
        except SystemExit as stop:
            status = stop.code
    refusal = complaint.getvalue().splitlines()[-1] if status else None
    return {"refusal": refusal, "terminal": printed.getvalue().splitlines(), **read_folder(out)}


def as_arguments(line: str, read=str) -> tuple[list, dict]:
    """A command line as Python's main input and options. ``read`` opens the CSV files."""
    main, *options = (
        [read(word) if word.endswith(".csv") else word for word in shlex.split(part)]
        for part in f" {line}".split(" --")
    )
    return main, {
        name.replace("-", "_"): values[0] if len(values) == 1 else values or True
        for name, *values in options
    }


def run_function(line: str, out: Path) -> dict:
    """The same question, asked in Python of data frames."""
    import polars as pl

    question, arguments = line.split(maxsplit=1)
    main, options = as_arguments(arguments, lambda name: pl.read_csv(name, try_parse_dates=True))
    result = getattr(runout, question)(*main, **options)
    result.save(out)
    tables = {name: read_frame(table) for name, table in result.tables.items()}
    return {"repr": repr(result), "tables": tables, **read_folder(out)}


def run_model(model: Path, line: str, scores: Path) -> dict:
    main, options = as_arguments(line)
    outputs, loaded = {}, runout.load(model)
    try:
        frame, findings = loaded.score_with_findings(main or None, **options)
        frame.write_csv(scores)
        outputs["scores"] = read_frame(frame)
        outputs["findings"] = [[one.kind, one.message, list(one.columns)] for one in findings]
        outputs["explanation"] = read_frame(loaded.explain(main or None, **options))
    except runout.InputError as refusal:
        outputs["refusal"] = str(refusal)
    return outputs


def use_model(model: Path, uses: list[str], scratch: Path) -> dict:
    """Each use is a command on ``$MODEL`` and the last ``$SCORES``, or else inputs to score."""
    runout.load(model)  # even a model without uses must open
    scratch.mkdir()
    model, scores, outputs = Path(shutil.copy(model, scratch)), scratch / "scores.csv", {}
    for place, use in enumerate(uses, 1):
        if "$MODEL" in use:
            line = use.replace("$MODEL", str(model)).replace("$SCORES", str(scores))
            file = "scores.csv" if use.startswith("score") else ""
            outputs[f"use {place}"] = run_command(line, scratch / str(place), file)
        else:
            outputs[f"use {place}"] = run_model(model, use, scores)
    shutil.rmtree(scratch)
    return outputs


def run_case(case: dict, folder: Path, keep_model: bool) -> dict:
    """Every output of a case, without the paths and timings that differ between runs."""
    os.chdir(folder / "inputs" / case["name"].partition("/")[0])
    kept = folder / case["name"] / MODEL
    with tempfile.TemporaryDirectory() as scratch:
        out, uses = Path(scratch) / "out", Path(scratch) / "uses"
        outputs = (run_function if case["python"] else run_command)(case["command"], out)
        if (out / MODEL).exists():
            outputs["model"] = use_model(out / MODEL, case["uses"], uses)
            if keep_model:
                shutil.copy(out / MODEL, kept)
        if kept.exists():
            outputs["recorded model"] = (
                outputs["model"] if keep_model else use_model(kept, case["uses"], uses)
            )
    text = json.dumps(outputs).replace(scratch, "SCRATCH").replace(str(folder), "FOLDER")
    return json.loads(re.sub(r'(?<="seconds": )[\d.e-]+', "0", text))


# Comparing


def differences(old, new, path: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        if old.keys() != new.keys():
            lost, gained = [k for k in old if k not in new], [k for k in new if k not in old]
            yield f"{path or '/'}: lost {lost}, gained {gained}"
        elif list(old) != list(new):
            yield f"{path}: in another order: {contrast(list(old), list(new))}"
        for key in filter(new.__contains__, old):
            yield from differences(old[key], new[key], f"{path}/{key}")
    elif isinstance(old, list) and isinstance(new, list):
        if len(old) != len(new):
            yield f"{path}: {len(old)} items -> {len(new)}"
        # After one difference in a list, the later ones seldom say more.
        pairs = enumerate(zip([*old, "(end)"], [*new, "(end)"], strict=False))
        yield from islice((d for k, pair in pairs for d in differences(*pair, f"{path}[{k}]")), 1)
    elif not is_same(old, new):
        yield f"{path}: {contrast(old, new)}"


def is_same(old, new) -> bool:
    if isinstance(old, float) and isinstance(new, float):
        both_missing = math.isnan(old) and math.isnan(new)
        return both_missing or math.isclose(old, new, rel_tol=RELATIVE, abs_tol=ABSOLUTE)
    return type(old) is type(new) and old == new


def contrast(old, new) -> str:
    """Both values, from a little before the first character that differs."""
    old, new = repr(old), repr(new)
    alike = next((k for k, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), 0)
    start = max(alike - 40, 0)
    return " -> ".join("..." * bool(start) + text[start : start + 130] for text in (old, new))


# The two commands


def is_chosen(case: dict, names: list[str], full: bool) -> bool:
    """A slow case runs only with ``full``, or when more than its question is named."""
    question = case["name"].partition("/")[0]
    if any(fnmatch(case["name"], name) for name in names):
        return True
    return (not names or question in names) and (full or not case["slow"])


def record(folder: Path, names: list[str]) -> int:
    from unchanged_cases import CASES
    from unchanged_inputs import write_inputs

    cases = [case for case in CASES if is_chosen(case, names, full=True)]
    for question in {case["name"].partition("/")[0] for case in cases}:
        write_inputs(question, folder / "inputs" / question)
    for name, target in SHARED.items():
        if target.exists() and not (link := folder / "inputs" / name).exists():
            link.symlink_to(target.absolute())
    for case in cases:
        start, place = time.process_time(), folder / case["name"]
        shared = re.findall(r"\.\./(\S+)", " ".join([case["command"], *case["uses"]]))
        if not all((folder / "inputs" / name).exists() for name in shared):
            print(f"skipped  {case['name']}: its data is absent")
            continue
        shutil.rmtree(place, ignore_errors=True)
        place.mkdir(parents=True)
        outputs = run_case(case, folder, keep_model=True)
        (place / "outputs.json").write_text(json.dumps(outputs))
        (place / "case.json").write_text(json.dumps(case, indent=1))
        print(f"recorded {case['name']} [{time.process_time() - start:.1f} s]", flush=True)
        for step in (outputs, *outputs.get("model", {}).values()):
            if step.get("refusal"):
                print(f"    refused: {step['refusal']}")
    return 0


def check(folder: Path, names: list[str], full: bool) -> int:
    stored = [json.loads(file.read_text()) for file in sorted(folder.glob("*/*/case.json"))]
    for name in names or ["*"]:
        if not any(is_chosen(case, [name], full=True) for case in stored):
            raise SystemExit(f"No recorded case matches '{name}' in {folder}.")
    cases, changed = [case for case in stored if is_chosen(case, names, full)], 0
    for case in cases:
        old = json.loads((folder / case["name"] / "outputs.json").read_text())
        try:
            found = list(differences(old, run_case(case, folder, keep_model=False)))
        except Exception:  # a crash is a change, and the other cases still count
            found = [traceback.format_exc(limit=-3)]
        if found:
            changed += 1
            print(f"CHANGED {case['name']}: runout {case['command']}")
            more = [f"and {len(found) - SHOWN} more"] * (len(found) > SHOWN)
            print(*(f"    {line}" for line in found[:SHOWN] + more), sep="\n", flush=True)
    print(f"{changed} of {len(cases)} cases changed [{time.process_time():.0f} s of processor]")
    return int(changed > 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=["record", "check"])
    parser.add_argument("folder", type=lambda name: Path(name).resolve())
    parser.add_argument("names", nargs="*", help="questions, cases, or patterns as in 'life/law*'")
    parser.add_argument("--full", action="store_true", help="check the slow cases too")
    given = parser.parse_intermixed_args()
    # The inputs are small, so more threads would only wait for each other.
    for library in ("OMP_NUM", "OPENBLAS_NUM", "POLARS_MAX"):
        os.environ.setdefault(f"{library}_THREADS", "1")
    print(f"Runout from {Path(runout.__file__).parent}", flush=True)
    if given.action == "record":
        sys.exit(record(given.folder, given.names))
    sys.exit(check(given.folder, given.names, given.full))
