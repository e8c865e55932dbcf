"""Add fixtures that later releases must open. It never overwrites one.

    python tests/saved/write.py NAME ...

A name is that of a study in ``cases.py``; or ``watch-`` and the name of a study that is written
already; or ``estimator``, or ``workbench``. Each goes into ``format-N/NAME``, for the format of the
Runout that is imported, and its files are added to ``SHA256SUMS``.
"""

import hashlib
import json
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, closing, suppress
from pathlib import Path

import httpx
import numpy as np
import polars as pl

import runout
from runout.store.archive import FORMAT_VERSION

HERE = Path(__file__).resolve().parent
HOME = HERE / f"format-{FORMAT_VERSION}"
RUNOUT = [sys.executable, "-u", "-m", "runout"]
sys.path.append(str(HERE.parent))

from cases import CASES  # noqa: E402


def written(inputs):
    """Write the inputs of a case into the current folder, and give their names by option."""
    files = {}
    for option, given in inputs.items():
        for name, content in (given if isinstance(given, dict) else {option: given}).items():
            if isinstance(content, pl.DataFrame):
                content.write_csv(name := f"{name}.csv")
            elif isinstance(content, str):
                Path(name).write_text(content, "utf-8")
            else:
                Path(name).mkdir()
                content(Path(name))
            files.setdefault(option, []).append(name)
    return files


def write_study(name):
    """The inputs, study and model, and what the model makes of the inputs in ``scored.json``."""
    question, inputs, options, scored = CASES[name]()
    files = written(inputs)
    kept = {*Path().iterdir(), Path("study.toml"), Path("model.runout")}
    result = getattr(runout, question)(**files, **options)
    result.save(".")
    for path in set(Path().iterdir()) - kept:
        path.unlink()
    if not result.model:
        return
    if isinstance(scored, dict):
        files = written(scored)
    else:
        files = {
            option: own
            for option, names in files.items()
            if (own := [name for name in names if {option, Path(name).stem} & set(scored)])
        }
    Path("scored.json").write_text(json.dumps(files) + "\n", "utf-8")
    model = runout.load("model.runout")
    model.score_with_findings(**files)[0].write_csv("scores.csv")
    with suppress(runout.InputError):  # not every model gives reasons
        model.explain(**files).write_parquet("explained.parquet")


def write_watch(name):
    """The state after two thirds of a study's readings, and the logs once all have come."""
    study = next(folder for folder in (HOME / name, HERE / name) if folder.exists())
    (_, (readings,)), *logs = json.loads((study / "scored.json").read_text()).items()
    table = pl.read_csv(study / readings, infer_schema=False)
    axis = next(column for column in ("time", "day", "age", "t") if column in table.columns)
    table = table.sort(pl.col(axis).cast(float, strict=False), axis, maintain_order=True)
    table = table.head(600)
    watched = {"study": study.relative_to(HERE).as_posix(), "logs": dict(logs)}
    Path("watched.json").write_text(json.dumps(watched) + "\n", "utf-8")
    words = [*RUNOUT, "watch", study, "--file", "log.csv", "--once", "--no-page"]
    words += [word for option, own in logs for word in (f"--{option}", *(study / n for n in own))]
    table.head(2 * len(table) // 3).write_csv("log.csv")
    subprocess.run([*words, "--state", "state.sqlite"], check=True)
    table.write_csv("log.csv")
    shutil.copy("state.sqlite", "later.sqlite")
    subprocess.run([*words, "--state", "later.sqlite"], check=True)
    with closing(sqlite3.connect("later.sqlite")) as later:
        for log in ("scores", "alerts"):
            rows = pl.read_database(f"SELECT * FROM {log}", later, infer_schema_length=None)
            rows.write_csv(f"{log}.csv")
    for path in {*Path().glob("later.*"), *Path().glob("*-lock")}:
        path.unlink()


def write_estimator():
    from runout.models import SVC

    x = np.random.default_rng(0).normal(size=(40, 3)).round(3)
    table = pl.DataFrame(x, schema=["a", "b", "c"])
    estimator = SVC(class_weight={"bad": 2, "good": 1})
    estimator.fit(table, np.where(x[:, 0] > 0.5, "bad", "good")).save("estimator.runout")
    table.with_columns(margin=estimator.decision_function(table)).write_csv("scores.csv")


def write_workbench():
    """A folder with a finished study, and in ``listed.json`` how the workbench lists it."""
    words = [*RUNOUT, "app", "--out", "studies", "--port", "0", "--no-browser"]
    options = {"table": ["line.csv"], "target": "outcome", "id": "wafer", "models": "lasso"}
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as app:
        try:
            address = next(
                found[0] for line in app.stdout if (found := re.search(r"http\S+/", line))
            )
            with httpx.Client(base_url=address, timeout=90, trust_env=False) as client:
                path = f"studies/{client.post('studies', json={}).json()['id']}"
                table = CASES["quality"]()[1]["table"].write_csv()
                client.put(f"{path}/inputs/line.csv", content=table).raise_for_status()
                client.patch(path, json={"question": "quality", "options": options})
                client.post(f"{path}/run").raise_for_status()
                while client.get(path).json()["progress"]:
                    time.sleep(0.2)
                Path("listed.json").write_text(client.get("studies").text + "\n", "utf-8")
        finally:
            app.terminate()
    Path("studies/.key").unlink()
    report = Path(path, "report.html")  # nearly all of its 5 MB is the library for charts
    report.write_bytes(re.sub(rb"(?s)<script.*?</script>", b"", report.read_bytes()))


def add(name):
    if (HOME / name).exists():
        sys.exit(f"{HOME / name} exists, and a fixture is never written again.")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        if name.startswith("watch-"):
            write_watch(name.removeprefix("watch-"))
        elif name in CASES:
            write_study(name)
        else:
            {"estimator": write_estimator, "workbench": write_workbench}[name]()
        shutil.copytree(folder, HOME / name)
    with (HERE / "SHA256SUMS").open("a", newline="\n") as sums:
        for path in sorted(path for path in (HOME / name).rglob("*") if path.is_file()):
            digest = hashlib.sha256(path.read_bytes()).hexdigest()
            sums.write(f"{digest}  {path.relative_to(HERE).as_posix()}\n")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        add(name)
