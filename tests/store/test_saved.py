"""What earlier releases wrote still opens, and gives what it gave them."""

import hashlib
import json
import shutil
import sqlite3
import tomllib
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from fastapi.testclient import TestClient
from locations import SAVED
from PIL import Image, ImageOps
from plants import command
from polars.testing import assert_frame_equal
from saved_files import assert_as_saved

import runout
from runout.models import load_estimator
from runout.pipeline.registry import QUESTIONS, module_of
from runout.pipeline.study_file import read_study, study_text
from runout.store.migrations import FORMAT_VERSION
from runout.web.app import Workspace, workbench

PATCH_BANK = "format-1/anomaly-images"


def cases_with(name):
    return sorted(path.parent.relative_to(SAVED).as_posix() for path in SAVED.rglob(name))


def test_no_saved_file_is_changed_removed_or_unlisted():
    lines = (line.split("  ") for line in (SAVED / "SHA256SUMS").read_text().splitlines())
    listed = {(SAVED / name).resolve(): digest for digest, name in lines}
    changed = [p for p, own in listed.items() if hashlib.sha256(p.read_bytes()).hexdigest() != own]
    assert not changed
    files = {path for path in SAVED.glob("[!_]*/**/*") if path.is_file()}
    assert files - listed.keys() <= {SAVED / "formats" / f"{FORMAT_VERSION}.txt"}


def test_every_released_question_has_a_study():
    asked = {read_study(SAVED / case).question for case in cases_with("study.toml")}
    lines = (SAVED / "formats" / "study-1.txt").read_text().splitlines()
    assert asked == {line.split()[0] for line in lines} <= set(QUESTIONS)


@pytest.mark.parametrize("case", cases_with("study.toml"))
def test_a_saved_study_opens_with_the_same_options(case):
    spec = read_study(path := SAVED / case / "study.toml")
    assert all(Path(source).exists() for source in spec.sources)
    assert tomllib.loads(study_text(spec, path.parent)) == tomllib.loads(path.read_text("utf-8"))


def test_every_option_that_a_study_may_hold_is_still_known():
    lines = map(str.split, (SAVED / "formats" / "study-1.txt").read_text().splitlines())
    for question, *options in lines:
        assert not set(options) - module_of(question, "spec").SPEC.model_fields.keys(), question


@pytest.mark.parametrize("case", [own for own in cases_with("scored.json") if own != PATCH_BANK])
def test_a_saved_model_gives_its_saved_scores(case, saved_inputs):
    model, inputs = runout.load(SAVED / case), saved_inputs(case)
    scores, findings = model.score_with_findings(**inputs)
    assert_as_saved(scores, SAVED / case / "scores.csv")
    assert not {"drift", "out_of_range"} & {finding.kind for finding in findings}
    if (reasons := SAVED / case / "explained.parquet").exists():
        assert_frame_equal(model.explain(**inputs), pl.read_parquet(reasons), abs_tol=1e-5)


def test_a_saved_patch_bank_gives_its_saved_scores(tmp_path):
    """The bank holds every patch of its own pictures, so their distances are only rounding.

    That differs between processors. Upside down, the pictures have real distances.
    """
    model, pictures = runout.load(folder := SAVED / PATCH_BANK), folder / "pictures"
    scores, findings = model.score_with_findings(images=pictures)
    saved = pl.read_csv(folder / "scores.csv", columns=["file", "score", "alarm"])
    assert_frame_equal(scores[saved.columns], saved, abs_tol=1e-3, check_dtypes=False)
    assert not {"drift", "out_of_range"} & {finding.kind for finding in findings}
    reasons = pl.read_parquet(folder / "explained.parquet")
    assert_frame_equal(model.explain(images=pictures), reasons, abs_tol=1e-3)

    for picture in pictures.iterdir():
        ImageOps.flip(Image.open(picture)).save(tmp_path / picture.name)
    assert_as_saved(model.score(images=tmp_path), folder / "scores-flipped.csv", abs_tol=1e-5)


@pytest.mark.parametrize("case", cases_with("model.runout"))
def test_a_migrated_model_survives_being_saved_again(case, tmp_path):
    runout.load(SAVED / case).save(first := tmp_path / "first.runout")
    runout.load(first).save(second := tmp_path / "second.runout")
    assert first.read_bytes() == second.read_bytes()


@pytest.mark.parametrize("case", cases_with("estimator.runout"))
def test_a_saved_estimator_gives_its_saved_scores(case):
    table = pl.read_csv(SAVED / case / "scores.csv")
    found = load_estimator(SAVED / case / "estimator.runout").decision_function(table[:, :-1])
    assert found == pytest.approx(table["margin"].to_numpy())


@pytest.mark.parametrize("case", cases_with("watched.json"))
@pytest.mark.parametrize("is_saved_again", [False, True])
def test_a_saved_watch_goes_on_with_its_model(case, is_saved_again, tmp_path):
    watched = json.loads((SAVED / case / "watched.json").read_text())
    model = study = SAVED / watched["study"]
    if is_saved_again:
        runout.load(study).save(model := tmp_path / "model.runout")
    state = shutil.copy(SAVED / case / "state.sqlite", tmp_path)
    words = ["--file", SAVED / case / "log.csv", "--state", state, "--once", "--no-page"]
    for option, names in watched["logs"].items():
        words += [f"--{option}", *(study / name for name in names)]
    assert command("watch", model, *words) == 0
    with closing(sqlite3.connect(state)) as database:
        scores = pl.read_database("SELECT * FROM scores", database, infer_schema_length=None)
        alerts = database.execute("SELECT machine, text FROM alerts").fetchall()
    assert_as_saved(scores, SAVED / case / "scores.csv")
    assert alerts == pl.read_csv(SAVED / case / "alerts.csv").select("machine", "text").rows()


@pytest.mark.parametrize("case", cases_with("listed.json"))
def test_a_saved_workbench_lists_shows_and_copies_its_study(case, tmp_path):
    workspace = Workspace(shutil.copytree(SAVED / case / "studies", tmp_path / "studies"))
    (study,) = json.loads((SAVED / case / "listed.json").read_text())
    with TestClient(workbench(workspace), base_url=f"http://127.0.0.1/{workspace.key}/") as client:
        assert client.get("studies").json() == [study]
        assert client.get(f"studies/{study['id']}").json()["state"] == "done"
        assert client.get(f"studies/{study['id']}/results/report.html").status_code == 200
        copy = client.post("studies", json={"like": study["id"]}).json()
        assert (copy["question"], copy["options"]["target"]) == ("quality", "outcome")
