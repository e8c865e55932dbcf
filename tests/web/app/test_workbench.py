import io
import time
import zipfile
from multiprocessing.connection import wait

import pytest
from plants import line

from runout.pipeline.registry import QUESTIONS, has_demo, module_of
from runout.web.app import Workspace
from runout.web.app._forms import fields_of, spec_from_form
from runout.web.app._jobs import _idle
from runout.web.app._preview import preview, preview_in
from runout.web.app._suggest import suggest
from runout.web.app._workbench import Workbench

UNITS = line().drop("yield").write_csv()
ASKED = {"question": "quality", "options": {"table": ["line.csv"], "target": "result"}}


def draft(client, **changes):
    path = f"studies/{client.post('studies', json={}).json()['id']}"
    client.put(f"{path}/inputs/line.csv", content=UNITS).raise_for_status()
    client.patch(path, json=changes).raise_for_status()
    return path


def finished(client, path):
    study = client.post(f"{path}/run").json()
    while study["progress"]:
        time.sleep(0.05)
        study = client.get(path).json()
    return study


def test_a_job_takes_over_the_last_ones_process_and_none_of_its_data(client, monkeypatch):
    def rows_described(text):
        path = draft(client, question="describe", options={"file": ["a.csv"]})
        client.put(f"{path}/inputs/a.csv", content=text).raise_for_status()
        answer = finished(client, path)["answer"]
        return int(answer.split()[0]), *_idle

    rows, worker = rows_described("x\n1\n2\n4")
    assert (rows, rows_described("x\n1\n2\n4\n8")) == (3, (4, worker))
    worker.process.kill()
    worker.process.join()
    rows, worker = rows_described("x\n1\n2")
    assert rows == 2
    monkeypatch.setattr("runout.web.app._jobs._LONGEST_WAIT", 0)
    rows_described("x\n1\n2")
    assert wait([worker.process.sentinel], 30)  # it has given its memory back


def test_studies_survive_a_restart_and_a_finished_one_stays_whole(serving, tmp_path, slow_start):
    with serving(tmp_path) as client:
        key = client.base_url.path
        done = draft(client, question="describe", options={"file": ["line.csv"]}, title="Monday")
        answer = finished(client, done)["answer"]
        running = draft(client, **ASKED)
        assert client.post(f"{running}/run").json()["state"] == "running"
        assert client.post(f"{running}/run").status_code == 400
    # As a power cut would leave it.
    Workspace(tmp_path).study(running.split("/")[1]).note(state="running")

    with serving(tmp_path) as client:
        assert client.base_url.path == key
        listed = {study["shown_title"]: study for study in client.get("studies").json()}
        assert listed["Monday"]["answer"] == answer
        assert listed["line.csv"]["state"] == "draft"
        assert "was closed" in client.get(running).json()["error"]["message"]
        assert client.patch(done, json=ASKED).status_code == 400
        assert client.put(f"{done}/inputs/line.csv", content="x").status_code == 400

        report = client.get(f"{done}/results/report.html")
        assert "sandbox" in report.headers["content-security-policy"]
        assert "allow-same-origin" not in report.headers["content-security-policy"]
        copy = client.post("studies", json={"like": listed["Monday"]["id"]}).json()
        client.delete(done)
        assert client.get(done).status_code == 404
        assert client.get(f"studies/{copy['id']}/previews/line.csv").json()["id"] == ["unit"]


def test_other_sites_cannot_drive_it(client):
    root = client.base_url.copy_with(path="/")
    assert client.base_url.path.strip("/") not in client.get(root).text
    for path in ("guess/", "guess/studies", "guess/assets/app.js"):
        assert client.get(root.join(path)).status_code == 404
    assert client.post(root.join("guess/studies"), json={}).status_code == 404
    assert client.get("studies", headers={"host": "rebound.example"}).status_code == 403
    for origin in ("https://elsewhere.example", "null", "http://127.0.0.1:1"):
        assert client.post("studies", json={}, headers={"origin": origin}).status_code == 403
    assert client.get("studies").json() == []
    assert "frame-ancestors 'none'" in client.get("").headers["content-security-policy"]


def test_it_reads_and_writes_nothing_outside_a_study(client, tmp_path):
    secret = tmp_path / "secret.csv"
    secret.write_text(UNITS)
    path = draft(client)
    folder = tmp_path / path
    (folder / "link.csv").symlink_to(secret)
    for name in (
        "..%2F..%2Fsecret.csv",
        "..%2F.key",
        "link.csv",
        "workbench.json",
        "scores/%2E%2E",
    ):
        assert client.get(f"{path}/results/{name}").status_code in (400, 404)
    assert client.get("assets/..%2F_shelf.py").status_code == 404
    for name in ("%2E%2E/%2E%2E/x.csv", "%2Fx.csv", "..%5Cx.csv", "C:x.csv", "x%00", "x" * 300):
        assert client.put(f"{path}/inputs/{name}", content="x").status_code == 400
    assert client.delete(f"{path}/inputs/%2E%2E").status_code == 400
    assert client.delete("studies/%2E%2E").status_code == 404

    for source in ([str(secret)], ["../../../secret.csv"], ["*"], "line.csv", ["sqlite:///x"]):
        client.patch(path, json={"question": "describe", "options": {"file": source}})
        error = client.post(f"{path}/run").json()["error"]
        assert (error["field"], "this study's files" in error["message"]) == ("file", True)
    assert {file.name for file in tmp_path.rglob("*.csv")} == {"secret.csv", "link.csv", "line.csv"}


def test_a_preview_names_what_is_ambiguous_and_follows_the_reading_options(client):
    path = draft(client)
    rows = "".join(f"0{day}/0{month}/2026,{day}\n" for day in (1, 2, 3) for month in (4, 6))
    client.put(f"{path}/inputs/days.csv", content=f"date,flow\n{rows}")
    (finding,) = client.get(f"{path}/previews/days.csv").json()["findings"]
    assert finding.startswith("days.csv")
    assert "“Date order”" in finding
    client.patch(path, json={"options": {"date_order": "day-first"}})
    assert client.get(f"{path}/previews/days.csv").json()["sample"]["rows"][1][0] == "2026-06-01"


def test_every_question_counts_the_rows_that_remain_and_match(client):
    path = draft(client)
    rows = (
        f"P{k % 4},2026-01-{k // 4 + 1:02},{k * 7 % 11},{k // 8},{k // 4 % 2},{k % 3}"
        for k in range(40)
    )
    for name, text in {
        "a": "\n".join(["pump,date,flow,x,y,bin", *rows]),
        "log": "pump,date\nP0,2026-01-05\nP1,2026-01-07\nP9,2026-01-08",
        "pumps": "pump,make\nP0,old\nP1,old\nP2,new",
        "tests": "pump,head\nP0,3\nP1,5\nP2,4\nP3,8",
        "gaps": "pump,head,risk\nP0,,1\nP1,5,\nP2,4,\nP3,8,2",
    }.items():
        client.put(f"{path}/inputs/{name}.csv", content=text)
    a, failures, pumps = ["a.csv"], {"failures": ["log.csv"]}, ["pumps.csv"]
    both, logged, joined = ["tests.csv", *pumps], "log.csv: matched 2 of 3", "matched 3 of 4"
    fleet = {"readings": a, "attributes": pumps, **failures}
    cases = [
        ("failure", fleet, 40, joined),
        ("failure", {**fleet, "where": "make = 'old'"}, 20, "log.csv: matched 2 of 2"),
        ("life", {"readings": a, **failures}, 40, logged),
        ("anomaly", {"normal": a, **failures}, 40, logged),
        ("forecast", {"series": [*a, *pumps], "time": "date"}, 40, "matched 30 of 40"),
        ("repairs", {"log": ["log.csv"], "where": "pump <> 'P9'"}, 2, "selected 2 of 3"),
        ("wafers", {"maps": [*a, *pumps]}, 4, joined),
        ("curves", {"traces": a, "table": pumps, "along": "date"}, 4, "pumps.csv"),
        ("describe", {"file": [*a, *pumps]}, 40, joined),
        ("evaluate", {"file": both, "where": "make = 'old' and head > 3"}, 1, joined),
        ("evaluate", {"file": ["gaps.csv"], "truth": "head", "score": ["risk"]}, 4, "blank in 2"),
        ("evaluate", {"file": ["gaps.csv"], "truth": "pump"}, None, "both “Truth” and “Id”"),
        ("compare", {"table": ["gaps.csv"], "target": ["head"]}, 4, "'head' is blank in 1"),
        *(
            (name, {"table": both}, 4, joined)
            for name in ("quality", "diagnose", "compare", "optimize")
        ),
    ]
    assert {question for question, *_ in cases} >= set(QUESTIONS)
    for question, options, count, note in cases:
        form = {"question": question, "options": {"id": ["pump"], **options}}
        found = client.post(f"{path}/rows", json=form).json()
        assert (found.get("rows"), note in str(found)) == (count, True), (question, found)


def test_a_zip_is_divided_as_a_folder_is(client):
    def added(name, files, cut=None):
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            for member, text in files.items():
                archive.writestr(member, text)
        path = f"studies/{client.post('studies', json={}).json()['id']}"
        client.put(f"{path}/inputs/{name}", content=packed.getvalue()[:cut]).raise_for_status()
        study = client.get(path).json()
        assert not study["uploads"]
        return {own["name"]: own["files"] for own in study["inputs"]}

    traces = {f"u{k}.csv": f"t,force\n0,{k}\n1,2\n" for k in range(3)}
    related = {"plant/line.csv": UNITS, "__MACOSX/plant/._line.csv": "x", **traces}
    assert added("plant.zip", related) == {"line.csv": 1, "u": 3}
    odd = {"./": "", "./at 10:00.csv": UNITS, "test.csv": "a\n1", "train.csv": "a\n2"}
    assert added("odd.zip", odd) == {"at 10_00.csv": 1, "odd": 2}
    windows = {name.replace("/", "\\"): text for name, text in related.items()}
    assert added("windows.zip", windows) == {"line.csv": 1, "u": 3}
    assert added("cut.zip", related, cut=200) == {"cut.zip": 1}
    assert added("up.zip", related | {"../x.csv": "a\n1"}) == {"up.zip": 1}
    assert added("traces.zip", traces | {"README.txt": "From press 4."}) == {"traces.zip": 1}
    assert added("photos.zip", {"good/1.png": "", "bad/2.png": ""}) == {"photos.zip": 1}


def suggested_for(question, folder, **files):
    study = Workspace(folder).start()
    for name, text in files.items():
        study.place("inputs", f"{name}.csv").write_text(text)
    return suggest(question, {p.name: preview_in(study, p) for p in study.listing("inputs")})


def test_files_without_headers_are_numbered_as_the_run_will_read_them(tmp_path):
    data = "".join(f"{k * 7 % 11}.5,{k * 3 % 7}.25,{k % 5}.1\n" for k in range(30))
    labels = "".join(f"{k % 4 // 3}\n" for k in range(30))
    assert suggested_for("quality", tmp_path, data=data, labels=labels)["target"] == "column_4"


def test_a_table_of_lifetimes_gets_its_counts(tmp_path):
    rows = "".join(f"{k * 70 % 110},{k % 2},{k % 3 % 2},{k % 4 + 1}\n" for k in range(12))
    filled = suggested_for("life", tmp_path, fans=f"hours,event,censored,count\n{rows}")
    assert filled == {"readings": ["fans.csv"], "age": "hours", "failed": "event", "count": "count"}


def test_a_list_of_machines_is_not_taken_for_readings(tmp_path):
    rows = "".join(f"P{k % 2},2026-01-{k // 2 + 1:02},{k * 7 % 11}\n" for k in range(40))
    files = {"pumps": "pump,make\nP0,a\nP1,b\n", "readings": f"pump,date,flow\n{rows}"}
    assert suggested_for("anomaly", tmp_path, **files)["normal"] == ["readings.csv"]
    log = "".join(
        f"P{k % 2},2026-01-{k + 1:02},{'seal' if k % 3 else 'motor'}\n" for k in range(12)
    )
    files["log"] = f"pump,date,failure\n{log}"
    assert "target" not in suggested_for("describe", tmp_path, **files)


@pytest.mark.parametrize("question", QUESTIONS)
def test_a_form_has_every_option_that_stays_inside_the_study(question):
    left_out = module_of(question, "spec").SPEC.model_fields.keys() - fields_of(question).keys()
    assert left_out <= {"backbone", "rows_at_once"}


@pytest.mark.parametrize("question", [name for name in QUESTIONS if has_demo(name)])
def test_an_example_fills_its_form_as_the_suggestions_would(question, tmp_path):
    study = Workbench(Workspace(tmp_path)).example(question)
    filled = study.card["options"]
    assert spec_from_form(study, question, filled).question == question

    used = [path for path in study.listing("inputs") if path.name in str(filled)]
    suggested = suggest(question, {path.name: preview(path, {}) for path in used})
    for name, value in filled.items():
        if fields_of(question)[name]["control"] == "files":
            assert sorted(suggested[name]) == sorted(value)
        elif (question, name) == ("optimize", "target"):  # no name says that these are outcomes
            assert name not in suggested
        elif name in ("target", "time", "along", "failed"):
            assert suggested[name] == value
        elif name == "id":  # a table of cases needs none
            assert list(suggested.get(name, value if question == "diagnose" else ())) == value
