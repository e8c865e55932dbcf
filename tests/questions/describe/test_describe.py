import json
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import runout
from runout.cli import main
from runout.simulate.fab import simulate_fab

START = datetime(2026, 3, 1)


@pytest.fixture(scope="module")
def fab():
    return simulate_fab(200, lots=90, cause={"etch_chamber": "ETCH-2B"}, odds_ratio=10)


def readings(machines=3, hours=300):
    hour, machine = np.divmod(np.arange(machines * hours), machines)
    return pl.DataFrame(
        {
            "time": [START + timedelta(hours=int(h)) for h in hour],
            "machine": [f"M{m}" for m in machine],
            "volt": np.random.default_rng(0).normal(100 + 50 * machine),
        }
    )


def kinds(result):
    return {finding.kind for finding in result.findings}


def test_the_command_writes_a_report_that_a_study_repeats(fab, tmp_path, capsys):
    fab.rename({"etch_chamber": "<script>"}).write_csv(tmp_path / "fab.csv")
    out, again = tmp_path / "out", tmp_path / "again"
    limits = ["--limits", "thickness_nm=114:126", "--limits", "Yield=70:"]
    command = ["describe", str(tmp_path / "fab.csv"), "--target", "RESULT", *limits]
    assert main([*command, "--out", str(out)]) == 0
    assert "<script> = ETCH-2B" in capsys.readouterr().out
    names = {"report.html", "result.json", "study.toml", ".results.sha256"}
    assert {file.name for file in out.iterdir()} == names

    result = json.loads((out / "result.json").read_text())
    assert result["verdict"] is None
    assert [driver["source"] for driver in result["drivers"]] == ["<script>"]
    assert result["summary"]["target"]["bad_units"] == (fab["result"] == "fail").sum()
    thickness, fraction = result["summary"]["capability"]
    assert thickness["cp"] == pytest.approx(12 / (6 * 1.5), rel=0.05)
    assert (fraction["cp"], fraction["outside"]) == (None, (fab["yield"] < 70).sum())

    assert main(["run", str(out / "study.toml"), "--out", str(again)]) == 0
    assert (again / "result.json").read_text() == (out / "result.json").read_text()

    html = (out / "report.html").read_text("utf-8")
    assert html.count('<div class="plot"') > 10
    assert "&lt;script&gt; = ETCH-2B" in html


def test_rates_and_paretos_add_up_to_the_table(fab):
    summary = runout.describe(fab, target="result").summary
    failed = pl.col("result") == "fail"
    daily = fab.group_by(pl.col("time").dt.date()).agg(failed.mean()).sort("time")
    assert summary["over_time"]["period"] == "8 hours"
    rates, sizes = (np.array(summary["over_time"][key]) for key in ("values", "units"))
    assert (rates * sizes)[:3].sum() / sizes[:3].sum() == pytest.approx(daily["result"][0])
    assert sizes.sum() == len(fab)
    (shifts,) = (pareto for pareto in summary["pareto"] if pareto["by"] == "shift")
    counts = fab.filter(failed)["shift"].value_counts(sort=True)
    assert list(zip(shifts["levels"], shifts["counts"], strict=True)) == counts.rows()


def test_blank_outcomes_count_as_neither_and_classes_get_a_pareto(fab):
    place = pl.int_range(pl.len())
    bins = pl.when(pl.col("result") == "pass").then(1).otherwise(2 + (place % 4 == 0))
    frame = fab.with_columns(result=pl.when(place >= 100).then(bins))
    result = runout.describe(frame, target="result", positive="2,3")
    assert "unknown_target" in kinds(result)
    assert result.summary["target"]["units"] == len(fab) - 100
    assert result.summary["pareto"][0]["levels"] == ["2", "3"]
    third = runout.describe(frame, target="result", positive=3)
    assert third.summary["target"]["bad_units"] == (frame["result"] == 3).sum()


def test_a_table_of_lots_joins_a_table_of_wafers():
    fab = simulate_fab(201, cause={"operator": "OP-2"}, odds_ratio=8)
    lots = fab.select("lot", "operator").unique(maintain_order=True)
    result = runout.describe(lots, fab["wafer", "lot", "result"], target="result")
    assert result.summary["drilldown"]["causes"] == ["operator = OP-2"]
    assert result.summary["target"]["units"] == len(fab)


def test_an_outcome_repeated_along_a_trace_counts_once():
    traces = pl.DataFrame({"wafer": np.arange(400) // 10, "force": np.sin(np.arange(400))})
    traces = traces.with_columns(bad=pl.col("wafer") % 8 == 0)
    target = runout.describe(traces, target="bad").summary["target"]
    assert (target["units"], target["bad_units"]) == (40, 5)


def test_files_link_and_only_failures_with_readings_count(tmp_path):
    readings().write_csv(tmp_path / "readings.csv")
    (tmp_path / "failures.csv").write_text(
        "Time,Machine,part\n2026-03-02 10:00,M0,pump\n2026-03-05 07:00,m1,pump\n"
        "2026-09-01 00:00,M0,valve\n2026-03-03 00:00,M9,pump\n"
    )
    result = runout.describe(tmp_path)
    (link,), (log,) = result.summary["links"], result.summary["event_logs"]
    assert (link["on"], link["ids"], link["shared"], link["strays"]) == (["Machine"], 3, 2, ["M9"])
    assert (log["events"], log["covered"]) == (4, 2)
    assert "2 failures to learn from" in result.page.answer
    assert {"unmatched_ids", "failures_without_readings"} <= kinds(result)


def test_a_shift_on_one_machine_is_the_one_clear_alert():
    frame = readings()
    assert not any(alert["clear"] for alert in runout.describe(frame).summary["alerts"])
    began = START + timedelta(hours=200)
    shifted = pl.col("time").is_between(began, began + timedelta(hours=19))
    frame = frame.with_columns(pl.col("volt") + 3 * (shifted & (pl.col("machine") == "M1")))
    (alert,) = (alert for alert in runout.describe(frame).summary["alerts"] if alert["clear"])
    assert (alert["column"], alert["scope"], alert["side"]) == ("volt", "machine M1", "high")
    assert abs(datetime.fromisoformat(alert["start"]) - began) <= timedelta(hours=8)


@pytest.mark.parametrize("kind", ["wander", "long tails"])
def test_what_a_chart_usually_does_is_seldom_clear_but_is_said(kind):
    rng = np.random.default_rng(1)
    values = rng.standard_t(2, (3000, 10))
    if kind == "wander":  # too slow to show between neighbours
        values = rng.normal(size=(3000, 10)) + np.repeat(rng.normal(size=(60, 10)), 50, axis=0)
    result = runout.describe(pl.DataFrame(values))
    alerts = result.summary["alerts"]
    clear, routine = (sum(alert[key] for alert in alerts) for key in ("clear", "routine"))
    assert routine > max(100, 20 * clear)
    assert "umps or drifts are usual" in result.page.answer


def test_an_upset_of_many_columns_is_one_incident_and_leads():
    values = np.random.default_rng(2).normal(size=(600, 8))
    values[200:230, :6] += 4
    values[[50, 400, 500], 7] = 9, 12, 8
    result = runout.describe(pl.DataFrame(values))
    upset, spikes = result.summary["incidents"]
    assert (len(upset["columns"]), spikes["columns"], spikes["repeats"]) == (6, ["column_7"], 2)
    assert "7 of 8 measurements go out of control, in 2 incidents" in result.page.answer
    assert upset["lead"]["column"] in result.page.action


def test_a_great_shift_of_one_column_leads_a_small_blip_of_two():
    values = np.random.default_rng(2).normal(size=(600, 4))
    values[100, :2] += 8
    values[400:420, 3] += 30
    shift, blip = runout.describe(pl.DataFrame(values)).summary["incidents"]
    assert (shift["columns"], len(blip["columns"])) == (["column_3"], 2)


def test_a_shift_of_a_steady_column_leads_the_greater_spikes_of_long_tailed_ones():
    rng = np.random.default_rng(2)
    values = np.c_[np.exp(3 * rng.normal(size=(600, 12))), np.sin(np.arange(600) / 9)]
    values[300:400, -1] += 60  # long enough to widen the limits, if it counted for them
    first, *others = runout.describe(pl.DataFrame(values)).summary["incidents"]
    assert first["lead"]["column"] == "column_12"
    assert sum(one["lead"]["strength"] > first["lead"]["strength"] for one in others) >= 5


def test_every_incident_is_in_the_report():
    values = np.random.default_rng(2).normal(size=(600, 7))
    values[np.arange(7) * 80, np.arange(7)] += 12
    sections = runout.describe(pl.DataFrame(values)).page.sections
    assert [len(one.blocks[0].rows) for one in sections if "Incidents" in one.title] == [5, 2]


def test_an_alert_is_high_only_above_the_centre():
    values = np.random.default_rng(3).normal(size=(2000, 4))
    values[100:107] = np.linspace(2, 0.2, 7)[:, None]  # a fall that stays high
    alerts = runout.describe(pl.DataFrame(values)).summary["alerts"]
    assert len(alerts) > 50
    assert all((one["side"] == "high") == (one["extreme"] > one["centre"]) for one in alerts)


def test_a_leak_is_not_graded_good(fab):
    bad, noise = pl.col("result") == "fail", np.random.default_rng(4).random(len(fab))
    frame = fab.with_columns(code=bad.cast(pl.Int8), rework_h=bad * (1 + pl.Series(noise)))

    def grades(**options):
        result = runout.describe(frame, target="result", **options)
        return {one["name"]: one["grade"] for one in result.summary["files"][0]["columns"]}

    found = grades()
    assert (found["code"], found["rework_h"], found["etch_chamber"]) == ("poor", "poor", "good")
    assert grades(trust="code")["code"] == "good"


def test_autocorrelation_is_owned_up_to():
    frame = readings(machines=1).with_columns(pl.col("volt").ewm_mean(alpha=0.1))
    assert "autocorrelation" in kinds(runout.describe(frame))


def test_a_historian_export_is_graded_tag_by_tag(tmp_path):
    export = readings().rename({"machine": "tag", "volt": "value"})
    export = export.with_columns(pl.col("value").cast(pl.String))
    export[4, "value"] = "I/O Timeout"
    export.write_csv(tmp_path / "export.csv")
    (file,) = runout.describe(tmp_path / "export.csv").summary["files"]
    grades = {
        grade["name"]: "invalid" in [each["kind"] for each in grade["remarks"]]
        for grade in file["columns"]
    }
    assert grades == {"time": False, "M0": False, "M1": True, "M2": False}


def test_like_files_are_stacked_with_their_names_as_ids(tmp_path):
    for (name,), part in readings().group_by("machine"):
        part.drop("machine").write_csv(tmp_path / f"{name}.csv")
    (file,) = runout.describe(*sorted(tmp_path.iterdir())).summary["files"]
    assert (file["rows"], file["id"], file["time"]) == (900, ["file"], "time")


def test_a_restarting_count_gives_away_the_unit_and_its_time():
    engine, cycle = np.divmod(np.arange(200), 50)
    frame = pl.DataFrame({"a": engine, "b": cycle, "c": np.sin(np.arange(200))})
    (file,) = runout.describe(frame).summary["files"]
    assert (file["id"], file["time"]) == (["a"], "b")


def test_headerless_files_of_equal_length_join_side_by_side(tmp_path):
    values = np.random.default_rng(0).normal(size=(60, 2))
    np.savetxt(tmp_path / "signals.txt", values)
    np.savetxt(tmp_path / "labels.txt", values[:, 0] > 1, fmt="%d")
    result = runout.describe(tmp_path / "signals.txt", tmp_path / "labels.txt", target="column_3")
    assert result.summary["target"]["bad_units"] == (values[:, 0] > 1).sum()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"target": "reslt"}, "Did you mean 'result'"),
        ({"positive": "fail"}, "need --target"),
        ({"limits": "yield=90"}, "COL=LOW:HIGH"),
        ({"limits": "yield=:"}, "COL=LOW:HIGH"),
        ({"limits": {"yield": (90, 80)}}, "must be under its high limit"),
        ({"limits": "depth=1:2"}, "no column 'depth' for --limits"),
        ({"limits": "shift=1:2"}, "Name a measurement"),
    ],
)
def test_bad_options_are_refused_with_a_remedy(fab, options, words):
    with pytest.raises(runout.InputError, match=words):
        runout.describe(fab, **options)


@pytest.mark.parametrize("rows", [1, 2, 7, 40, 300])
def test_awkward_tables_are_described_or_refused(rows):
    rng = np.random.default_rng(rows)
    makers = [
        lambda: rng.normal(size=rows),
        lambda: rng.integers(2, size=rows),
        lambda: np.arange(rows) // 5,
        lambda: np.arange(rows) % 5,
        lambda: np.full(rows, 0.1),
        lambda: np.where(rng.random(rows) < 0.1, 1e308, rng.random(rows)),
        lambda: rng.choice(["a", "b", "c"], rows),
        lambda: np.datetime64(START, "ms") + rng.integers(50, size=rows) * 3_600_000,
    ]
    names = ["x", "id", "lot", "time", "value", "len", "key", "index", "when", "file"]
    described = 0
    for _ in range(10):
        tables = []
        for _ in range(rng.integers(1, 3)):
            columns = [
                pl.Series(str(name), makers[rng.integers(len(makers))]()).set(
                    pl.Series(rng.random(rows) < rng.choice([0, 0, 0, 0.3, 1])), None
                )
                for name in rng.choice(names, rng.integers(1, 7), replace=False)
            ]
            tables.append(pl.DataFrame(columns))
        roles = zip(
            ["target", "id", "time", "group"], rng.permutation(columns_of(tables)), strict=False
        )
        options = {role: str(name) for role, name in roles if rng.random() < 0.4}
        try:
            result = runout.describe(*tables, **options)
        except runout.InputError:
            continue
        assert json.dumps(result.to_dict(), allow_nan=False)
        assert "nan" not in result.page.answer
        described += 1
    assert described


def columns_of(tables):
    return sorted({name for table in tables for name in table.columns})
