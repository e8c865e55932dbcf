"""The question in examples/ gets every interface, as a plug-in."""

import json
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import runout
from runout.cli import main
from runout.data import tags
from runout.pipeline.driver import fit_study
from runout.pipeline.registry import module_of
from runout.web.app import Workspace
from runout.web.app._workbench import Workbench, question_forms

CODE = (Path(__file__).parents[2] / "examples/runout_slope.py").read_text(encoding="utf-8")


@pytest.fixture
def units(install, tmp_path):
    """Thickness is 3 x speed + noise of 1, and ``copy`` gives it away."""
    before = dict(tags.CLASSES)
    install("slope", {"plug_slope.py": CODE})
    rng = np.random.default_rng(0)
    speed, noise = rng.normal(size=(2, 200)).round(3)
    thickness = 3 * speed + rng.normal(0, 1, 200)
    names = {"unit": [f"U{k}" for k in range(200)], "lot": [f"L{k // 10}" for k in range(200)]}
    frame = pl.DataFrame(names | {"speed": speed, "noise": noise, "thickness": thickness})
    frame.with_columns(copy="thickness").write_csv(tmp_path / "units.csv")
    yield tmp_path / "units.csv"
    for tag in tags.CLASSES.keys() - before.keys():
        del tags.CLASSES[tag]


def test_it_is_short():
    assert len(CODE.splitlines()) <= 150


def test_command_report_saving_scoring_and_service(units, tmp_path, serving):
    out, scores = tmp_path / "out", tmp_path / "scores.csv"
    options = ["--target", "thickness", "--id", "unit", "--group", "lot", "--out", str(out)]
    assert main(["slope", str(units), *options]) == 0
    result = json.loads((out / "result.json").read_text())
    assert result["verdict"] == "useful"
    assert result["metrics"]["rmse"]["value"] == pytest.approx(1, abs=0.15)
    assert [each["columns"] for each in result["findings"] if each["kind"] == "leak"] == [["copy"]]
    assert "keeping each &#39;lot&#39; whole" in (out / "report.html").read_text(encoding="utf-8")
    assert runout.run(out).to_dict() == result

    assert main(["score", str(out), str(units), "--out", str(scores)]) == 0
    predicted = pl.read_csv(scores)["prediction"].to_numpy()
    assert predicted == pytest.approx(3 * pl.read_csv(units)["speed"].to_numpy(), abs=0.6)
    with serving(out) as client:
        answer = client.post("/score", json=[{"unit": "N1", "speed": 2, "noise": 0}]).json()
    assert answer["scores"][0]["prediction"] == pytest.approx(6, abs=0.4)


def test_function_and_fitting_without_a_report(units, monkeypatch):
    assert runout.slope(units, target="noise", id="unit").verdict == "no signal"
    module = module_of("slope", "question")
    monkeypatch.delattr(module.Slope, "report")
    _, evaluation = fit_study(module.SPEC.checked({"table": units, "target": "thickness"}))
    plane = evaluation.model.plane
    assert plane.slopes[plane.names.index("speed")] == pytest.approx(3, abs=0.2)


def test_workbench(units, tmp_path, monkeypatch):
    monkeypatch.setattr("runout.web.app._jobs._idle", [])  # an earlier worker lacks the plug-in
    (form,) = (each for each in question_forms() if each["name"] == "slope")
    assert {"table", "target", "group"} <= {field["name"] for field in form["fields"]}

    workbench = Workbench(Workspace(tmp_path / "studies"))
    study = workbench.workspace.start()
    (study.folder / "inputs").mkdir(exist_ok=True)
    units.rename(study.folder / "inputs" / units.name)
    study.note(question="slope", options={"table": [units.name], "target": "thickness"})
    workbench.run(study)
    while workbench.summary(study)["progress"]:
        time.sleep(0.05)
    assert study.card.get("verdict") == "useful", study.card
