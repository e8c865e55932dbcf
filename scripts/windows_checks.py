"""Every demo, and what goes wrong only in Windows. Too slow for the quick tests.

In Windows, run ``python -m pytest scripts/windows_checks.py``, with RUNOUT_SHARE naming a folder on
a network share. On Linux, ``scripts/check_windows.sh`` runs it under Wine.
"""

import _winapi
import json
import msvcrt
import os
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import runout
from runout.pipeline.calls import as_command
from runout.pipeline.large import memory
from runout.pipeline.registry import QUESTIONS, has_demo
from runout.web.app._workspace import Workspace
from runout.web.service._registry import RegisteredModel

RUNOUT = [sys.executable, "-m", "runout"]
HEAT = "bond °C"
SHARED_WITH_NOBODY, SHARED_WITH_READERS, SHARED_WITH_ALL = 0, 1, 7


@pytest.fixture(autouse=True)
def accented_folders(tmp_path, monkeypatch):
    """As for a user whose name is not in the computer's code page."""
    (home := tmp_path / "Jürgen Ł 山田").mkdir()
    monkeypatch.chdir(home)
    for name in ("TMP", "TEMP", "TMPDIR"):
        monkeypatch.setenv(name, str(home))


def run(*words, code=0):
    """What a command prints when it is redirected, as by the Task Scheduler."""
    done = subprocess.run([*RUNOUT, *map(str, words)], capture_output=True)
    printed = (done.stdout + done.stderr).decode("mbcs", "replace")
    assert done.returncode == code, printed
    return printed


@contextmanager
def held(path, sharing=SHARED_WITH_READERS):
    """Excel opens a file for writing, and lets others only read it."""
    access = _winapi.GENERIC_READ | _winapi.GENERIC_WRITE
    handle = _winapi.CreateFile(str(path), access, sharing, 0, _winapi.OPEN_EXISTING, 0, 0)
    with open(msvcrt.open_osfhandle(handle, 0), "r+b", buffering=0) as file:  # noqa: PTH123
        yield file


def until(condition, seconds=300):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.1)


def contents(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


def parts(seed=0):
    heat, gap, noise = np.random.default_rng(seed).normal(size=(3, 150))
    return pl.DataFrame({HEAT: 180 + heat, "隙間 µm": gap, "strength": 9 + heat + gap + noise / 5})


@pytest.fixture(scope="module")
def results():
    return [runout.quality(parts(seed), target="strength", models="lasso") for seed in (0, 1)]


@pytest.mark.parametrize("question", [name for name in QUESTIONS if has_demo(name)])
def test_demo(question):
    run("demo", question, "--out", "out")
    assert json.loads(Path("out/result.json").read_bytes())["verdict"] != "no signal"
    assert "</html>" in Path("out/report.html").read_text("utf-8")


@pytest.mark.parametrize("sharing", [SHARED_WITH_READERS, SHARED_WITH_NOBODY])
@pytest.mark.parametrize("name", ["predictions.csv", "study.toml"])
def test_an_open_result_is_named_and_nothing_is_replaced(results, name, sharing):
    before = contents(folder := results[0].save("out"))
    with held(folder / name, sharing), pytest.raises(runout.InputError, match=f"{name}.*Close"):
        results[1].save(folder)
    assert contents(folder) == before
    assert contents(results[1].save(folder)) != before


def test_open_scores_are_named_and_kept(results):
    runout.score(results[0].model, parts(), out="out/scores.csv")
    before = contents("out")
    with held("out/scores.csv"), pytest.raises(runout.InputError, match=r"scores\.csv.*Close"):
        runout.score(results[1].model, parts(), out="out/scores.csv")
    assert contents("out") == before


def test_an_input_that_is_open_in_excel_is_read(results):
    parts().write_csv("parts.csv")
    parts().write_parquet("parts.parquet")
    for name in ("parts.csv", "parts.parquet"):
        with held(name):
            assert len(runout.score(results[0].model, name)) == 150
        Path(name).unlink()


def test_units_survive_excel(results):
    runout.score(results[0].model, parts(), out="scores.csv")
    content = Path("scores.csv").read_bytes()
    # Excel reads a file in the computer's code page, unless it starts with the mark of UTF-8.
    text = content.decode("utf-8" if content.startswith(b"\xef\xbb\xbf") else "mbcs")
    assert "°C" in text and "µm" in text


def test_wildcards_and_a_redirected_console(results):
    results[0].save("out")
    for day in (1, 2):
        parts(day).write_csv(f"day{day}.csv")
    assert "300 rows" in run("score", "out", "day*.csv", "--out", "点数.csv")
    assert "There is no file" in run("score", "out", "無い.csv", code=2)


def test_a_printed_command_runs_in_cmd():
    Path("R&D line").mkdir()
    parts().write_csv(file := Path("R&D line/parts.csv"))
    result = runout.describe(file, where=f'"{HEAT}" > 180 AND "strength" < 11')
    command = f'"{sys.executable}" -m {as_command(result.spec)} --out again'
    subprocess.run(command, shell=True, check=True)
    assert json.loads(Path("again/result.json").read_bytes()) == result.to_dict()


def test_memory_is_known():
    assert 2**28 < memory.total() < 2**46


@pytest.fixture
def share():
    with tempfile.TemporaryDirectory(dir=os.environ["RUNOUT_SHARE"]) as folder:
        yield Path(folder)


def test_files_and_sqlite_on_a_share(results, share):
    parts().write_csv(share / "parts.csv")
    results[0].save(share / "out")
    address = f"sqlite:///{share / 'plant #1.db'}?table=scores"
    runout.score(share / "out", share / "parts.csv", out=address)
    runout.describe(address).save("described")
    assert "Report" in run("run", "described", "--out", "again")


def test_the_workbenchs_card_is_read_while_it_changes():
    study = Workspace(Path("studies")).start()
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(lambda: [study.note(title=str(turn)) for turn in range(50)])
        while not writing.done():
            assert study.card["state"] == "draft"
        writing.result()
    assert study.card["title"] == "49"


def test_a_model_is_replaced_while_it_is_read(results):
    results[0].model.save("model.runout")
    with Path("model.runout").open("rb") as reader:
        threading.Timer(0.3, reader.close).start()
        results[1].model.save("model.runout")
    assert runout.load("model.runout").score(parts()).equals(results[1].model.score(parts()))


def test_a_served_model_is_taken_up_after_its_copying_ends(results):
    results[0].model.save(file := Path("model.runout"))
    served = RegisteredModel("line", file)
    results[1].model.save(file)
    with held(file, SHARED_WITH_NOBODY):
        served.refresh()
    served.refresh()
    assert served.reloads["loaded"] == 1 and not served.problem


@contextmanager
def started(*words):
    """Yield a function that gives what a command has printed so far."""
    with Path("printed.txt").open("wb") as log:
        process = subprocess.Popen([*RUNOUT, *map(str, words)], stdout=log, stderr=log)

    def printed():
        text = Path("printed.txt").read_text("mbcs", "replace")
        assert process.poll() is None, text
        return text

    try:
        yield printed
    finally:
        process.kill()
        process.wait()


def address_in(printed):
    until(lambda: "http://" in printed())
    return next(word for word in printed().split() if word.startswith("http://")).rstrip("/.,")


def fetched(address, body=None, method=None):
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    request = urllib.request.Request(address, data, {"content-type": "application/json"})
    request.method = method or request.get_method()
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
        return json.load(answer)


def test_serve_takes_wildcards_and_a_new_model(results):
    results[0].save("line1")
    with started("serve", "line?", "--port", 0) as printed:
        address = address_in(printed)
        rows = parts().head(3).to_dicts()
        before = fetched(address, rows)["scores"]
        results[1].save("line1")
        until(lambda: "now serving" in printed())
        assert fetched(address, rows)["scores"] != before
        port = address.split(":")[2].partition("/")[0]
        assert "is in use" in run("serve", "line1", "--port", port, code=2)


def test_the_workbench_runs_a_study_and_deletes_it():
    with started("app", "--out", "studies", "--port", 0, "--no-browser") as printed:
        studies = f"{address_in(printed)}/studies"
        study = f"{studies}/{(name := fetched(studies, {})['id'])}"
        fetched(f"{study}/inputs/parts.csv", parts().write_csv().encode(), "PUT")
        fetched(f"{study}/previews/parts.csv")
        options = {"table": ["parts.csv"], "target": "strength", "models": "lasso"}
        fetched(study, {"question": "quality", "options": options}, "PATCH")
        fetched(f"{study}/run", {})
        until(lambda: fetched(study)["state"] != "running")
        assert fetched(study)["state"] == "done", fetched(study)["error"]
        with held(f"studies/{name}/predictions.csv"), pytest.raises(OSError, match="400"):
            fetched(study, method="DELETE")
        assert "model.runout" in fetched(study)["results"]
        fetched(study, method="DELETE")
        assert fetched(studies) == []


@pytest.mark.parametrize("sharing", [SHARED_WITH_NOBODY, SHARED_WITH_ALL])
def test_watch_waits_for_a_loggers_lock(share, sharing):
    hours = pl.datetime_range(pl.datetime(2026, 1, 1), pl.datetime(2026, 1, 31), "1h", eager=True)
    values = np.random.default_rng(0).normal(size=(2, len(hours)))
    readings = pl.DataFrame({"time": hours, HEAT: values[0], "gap µm": values[1]})
    runout.anomaly(readings[:600], time="time").save(share)
    readings[600:650].write_csv(log := Path("log.csv"), include_bom=True)

    def scored():
        with closing(sqlite3.connect(share / "model.watch.sqlite", timeout=60)) as state:
            tables = {name for (name,) in state.execute("SELECT name FROM sqlite_master")}
            return "scores" in tables and state.execute("SELECT count(*) FROM scores").fetchone()[0]

    with started("watch", share, "--file", log, "--port", 0) as printed:
        until(lambda: "Watching" in printed() and scored() == 50)
        more = readings[650:700].write_csv(include_header=False).encode()
        with held(log, sharing) as logger:
            if sharing == SHARED_WITH_ALL:  # this lock stops a reader in Windows, but not in Wine
                msvcrt.locking(logger.fileno(), msvcrt.LK_LOCK, 2**30)
            logger.seek(0, os.SEEK_END)
            logger.write(more)
            time.sleep(3)
        until(lambda: printed() and scored() == 100, 60)
