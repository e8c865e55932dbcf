"""--where, --derive, --valid and --inputs, in training and in scoring."""

import shlex
from dataclasses import replace
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from polars import col
from polars.testing import assert_frame_equal

import runout
from runout.cli._parser import parse
from runout.data.errors import InputError
from runout.data.roles import ReadOptions, Roles
from runout.live import StreamScorer
from runout.pipeline.calls import as_command
from runout.pipeline.selection import narrowed, selected_values, selecting
from runout.pipeline.spec import Spec
from runout.pipeline.study_file import read_study, study_text
from runout.questions.quality.spec import QualitySpec
from runout.read import read_table
from runout.schema.fleet import read_fleet
from runout.schema.fleet.lines import as_given, json_cells, read_text_rows
from runout.schema.selection import OUTSIDE
from runout.schema.units import read_units
from runout.simulate.fleet import simulate_fleet

pytestmark = [
    pytest.mark.xdist_group("selection"),
    pytest.mark.filterwarnings("ignore::runout.FindingWarning"),
]
ROW = pl.int_range(pl.len())
SHAPE = {"where": "product = 'A' and y > -50", "derive": "gap = upper - lower", "valid": "heat=0:9"}


def parts(count=160):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        dict(zip(("upper", "lower", "heat"), rng.normal(5, 1, (3, count)), strict=True))
    )
    return table.with_columns(
        unit=pl.format("U{}", ROW),
        product=pl.Series(rng.choice(["A", "B"], count)),
        y=col("upper") - col("lower") + col("heat") + rng.normal(0, 0.1, count),
    )


def read(table, **options):
    with selecting(Spec.checked(options)):
        return read_table(table).frame


def units_of(*tables, traces=(), roles=Roles(id=("unit",), target="y"), **options):  # noqa: B008
    with selecting(QualitySpec.checked({"table": tables, "target": roles.target} | options)):
        return read_units(tables, traces, roles, ReadOptions())[0]


@pytest.fixture(scope="module")
def study():
    return runout.quality(parts(), target="y", inputs="gap,he*", models="lasso", **SHAPE)


def test_a_study_of_a_selection_equals_that_of_a_prepared_file(study, tmp_path):
    table = parts()
    prepared = table.filter(product="A").select(
        "unit", "y", "heat", gap=col("upper") - col("lower")
    )
    by_hand = runout.quality(prepared, target="y", models="lasso")
    assert study.metrics == by_hand.metrics
    assert f"{len(prepared)} of 160 rows" in study.findings[0].message

    study.model.save(tmp_path / "model.runout")
    scores = runout.load(tmp_path).score(table.with_columns(y=-99))  # the outcome has no say
    is_a = table["product"] == "A"
    assert scores["unit"].equals(table["unit"])
    assert_frame_equal(scores.filter(is_a), by_hand.model.score(prepared))
    others = scores.filter(~is_a)
    assert set(others["status"]) == {OUTSIDE}
    assert not any(others.drop("unit", "status").count().row(0))
    assert_frame_equal(study.model.score(table.filter(~is_a)), others)

    table.write_parquet(tmp_path / "parts.parquet")
    assert_frame_equal(
        runout.score(study.model, tmp_path / "parts.parquet", rows_at_once=70), scores
    )


def test_scoring_asks_for_given_columns_and_does_without_those_of_a_condition(study):
    (need,) = study.model.needs
    assert {c.name for c in need.columns if c.required} == {"upper", "lower", "heat"}
    assert "product" in need.kinds
    new = parts(4).drop("y", "product").with_columns(heat=pl.Series([5.0, 4, 6, 9.5]))
    scores, findings = study.model.score_with_findings(new)
    assert scores["status"].to_list() == ["ok"] * 3 + ["heat is outside its valid range (0 to 9)"]
    assert "selection_unchecked" in [each.kind for each in findings]
    with pytest.raises(InputError, match="'gap' is derived from 'upper', 'lower'"):
        study.model.score(new.drop("lower"))


def test_the_options_survive_the_command_line_and_a_study_file(tmp_path):
    options = {"where": "lot in ('a', 'b')", "derive": {"m": "greatest(a, b)", "n": "m / 2"}}
    spec = QualitySpec.checked({"table": str(tmp_path / "t.csv"), "target": "y", **options})
    given = parse(shlex.split(as_command(spec))[1:])
    assert QualitySpec.checked({k: v for k, v in given.items() if k != "command"}) == spec
    (tmp_path / "study.toml").write_text(study_text(spec, tmp_path))
    assert read_study(tmp_path) == spec


@pytest.mark.parametrize(
    "text",
    [
        "heat in (select heat from read_csv('{}'))",
        "heat IN ( FROM read_csv('{}'))",
        "exists((\nSELECT 1 from read_csv('{}')))",
        "heat in (/* ' */ select heat from read_csv('{}')) /* ' */",
        "product = E'\\'' or heat in (select heat from read_csv('{}')) or product = E'\\''",
        "product = '\\' or heat in (select heat from read_csv('{}'))",
        "product = $$'$$ or heat in (select heat from read_csv('{}')) or product = $$'$$",
        "select heat from read_csv('{}')",
        "heat > 0) as value from read_csv('{}') where (true",
        "read_csv('{}') = heat",
        "heat > 0; drop table self",
        "columns('.*') > 0",
    ],
)
def test_an_expression_reaches_no_file(text, tmp_path):
    """polars would raise FileNotFoundError if it so much as looked for the file."""
    with pytest.raises(InputError):
        read(parts(5), where=text.format(tmp_path / "absent.csv"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"where": "heat > avg(heat)"}, "beyond the row"),
        ({"derive": "d=heat - lag(heat) over (order by y)"}, "beyond the row"),
        ({"derive": "d=sum(heat)"}, "beyond the row"),
        ({"where": "heat < now()"}, "reads the clock"),
        ({"where": "heet > 0"}, "no column 'heet'.*Did you mean 'heat'"),
        ({"where": "heat >"}, "no SQL expression"),
        ({"where": "heat"}, "no condition"),
        ({"where": "heat = 'hot'"}, "'heat' holds numbers"),
        ({"where": "product = 'C'"}, "leaves no row.*'product' holds 'A', 'B'"),
        ({"derive": "heat=y"}, "needs a new name"),
        ({"derive": "upper - lower"}, "NAME=SQL"),
        ({"valid": "product=0:1"}, "needs numbers"),
        ({"valid": "heet=0:1"}, "Did you mean 'heat'"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(InputError, match=words):
        read(parts(9), **options)


def test_expressions_see_cells_as_they_are_read(tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "Day;Gap [mm];grade\n30.01.2026;1,5;select\n31.01.2026;2,5;a and b\n01.02.2026;0,5;select\n"
    )
    derive = ['half="gap [mm]" / 2', "is_wide = half > 1", "none=half / 0"]
    where = "day between '2026-01-31' and '2026-03-01' and (grade = 'a and b' or is_wide = 1)"
    (row,) = read(path, derive=derive, where=where).rows()
    assert row == (datetime(2026, 1, 31), 2.5, "a and b", 1.25, 1.0, None)


def test_no_error_code_or_invalid_value_passes_through_a_derived_column():
    table = parts()
    table = table.with_columns(table["lower"].scatter([3, 4], -9999), table["upper"].scatter(5, 12))
    shaped = read(table, derive="gap=upper - lower", valid="upper=:11")
    assert shaped["gap"].is_null().arg_true().to_list() == [3, 4, 5]
    assert read(table, where="lower < 100").height == 158


def test_what_is_derived_from_the_target_or_it_from_is_no_input():
    assert "half" not in units_of(parts(), derive=["twice=2 * y", "half=twice / 4"]).input_names
    derive, roles = ["gap=upper - lower", "top=upper + 1"], Roles(id=("unit",), target="gap")
    assert units_of(parts(), roles=roles, derive=derive).input_names == ["heat", "product", "y"]
    assert "lower" in units_of(parts(), roles=roles, derive=derive, trust="lower").input_names


def test_an_exact_name_wins_over_a_pattern():
    table, roles = parts(9).rename({"heat": "t [C]", "lower": "*er"}), Roles(("unit",), "y")

    def inputs(ignore=(), **options):
        return units_of(table, roles=replace(roles, ignore=ignore), **options).input_names

    assert inputs(inputs="T [?]") == ["t [C]"]
    assert inputs(inputs="*er") == ["*er"]
    assert inputs(("*",), inputs="upper") == ["upper"]
    assert inputs(("upper",), inputs="*p*") == ["product"]
    for options in ({"inputs": "x*"}, {"ignore": ("x*",)}):
        with pytest.raises(InputError, match="no column 'x\\*'"):
            inputs(**options)


def test_a_condition_on_one_table_selects_the_units_of_all():
    table = parts(20)
    traces = table["unit", "heat"].join(pl.DataFrame({"t": [0, 1, 2]}), how="cross")
    traces = traces.select("unit", "t", force=col("heat") + col("t"))
    units = units_of(
        table["unit", "y", "upper"],
        table["unit", "product", "lower"].reverse(),
        traces=[traces],
        roles=Roles(("unit",), "y", ignore=("product",)),
        where="product = 'A' and gap > -1 and t < 2",
        derive="gap=upper - lower",
    )
    kept = table.filter(col("upper") - col("lower") > -1, product="A")
    assert units.keys["unit"].equals(kept["unit"])
    assert units.traces[0].values[0].tolist() == [h + t for h in kept["heat"] for t in (0, 1)]


def test_a_spec_can_be_narrowed_to_each_value_of_a_column():
    table = parts(9).with_columns(col("product").replace("B", "it's"))
    spec = QualitySpec.checked({"table": table, "target": "y", "where": "heat > 0"})
    field, values = selected_values(spec, "Product", "--by")
    assert (field, set(values)) == ("table", {"A", "it's"})
    where = narrowed(spec, values.name, "it's").where
    assert read(table, where=where).equals(table.filter(product="it's"))


def test_machines_are_scored_and_watched_on_their_selected_readings():
    fleet = simulate_fleet(8, 160, every=24)
    readings = fleet.readings.with_columns(on=((ROW % 5 > 0) & (col("machine") != "P2")) * 1.0)
    sites = readings.select(col("machine").unique()).with_columns(new=col("machine") == "P3")
    logs = {"failures": fleet.failures, "attributes": sites}
    model = runout.failure(
        readings,
        **logs,
        horizon="3d",
        models="boosting",
        where='"on" = 1 and new = false',
        derive="shake=2 * vibration",
        inputs="shake",
    ).model
    latest = model.score(readings, **logs)
    assert latest.filter(status=OUTSIDE)["machine"].to_list() == ["P2", "P3"]
    each = model.score(readings, **logs, all_rows=True)
    assert (each["status"] == OUTSIDE).equals((readings["on"] == 0) | (readings["machine"] == "P3"))
    assert model.score(readings.filter(machine="P3"), **logs)["status"].to_list() == [OUTSIDE]
    scorer = StreamScorer(model, **logs)
    live = pl.concat(scorer.score(part) for part in readings.head(60).iter_slices(30))
    inside = each.head(60).filter(col("status") != OUTSIDE)
    assert live["probability"].to_list() == pytest.approx(inside["probability"].to_list())
    assert scorer.score(readings.filter(machine="P2")).is_empty()

    schema, lines = scorer.follower.reading, readings.head(3).write_ndjson().splitlines()
    cells = json_cells(lines, as_given(schema, model.selection))
    ((read, rows),) = read_text_rows(cells, schema, model.selection, ReadOptions(), lambda _: None)
    assert (rows.tolist(), cells.refused) == ([1, 2], [(0, f"it is {OUTSIDE}")])
    assert read.traces.by_sensor["shake"].tolist() == (2 * readings["vibration"][1:3]).to_list()


def test_the_tags_of_a_historian_can_be_derived_from_and_selected_by():
    long = pl.DataFrame({"time": [1, 1, 2, 2], "tag": ["a", "b"] * 2, "value": [1.0, 2, 3, 7]})
    with selecting(Spec.checked({"derive": "c=b - a", "where": "a > 2"})):
        fleet, _ = read_fleet([long], Roles(time="time"), ReadOptions())
    assert fleet.traces.by_sensor["c"].tolist() == [4]


def test_a_lookup_selects_units_and_may_be_absent_in_scoring():
    table = parts().with_columns(resin=pl.format("R{}", ROW % 8)).drop("product")
    resins = pl.DataFrame({"resin": [f"R{k}" for k in range(8)], "maker": ["X", "X", "X", "Y"] * 2})
    options = {"target": "y", "id": "unit", "where": "maker = 'X'", "ignore": "maker"}
    model = runout.quality(table, resins, models="lasso", **options).model
    is_outside = model.score([table, resins])["status"] == OUTSIDE
    assert is_outside.equals(table["resin"].is_in(["R3", "R7"]))
    assert model.score(table)["prediction"].null_count() == 0
    for side in (
        resins,
        table.join(resins, "resin")["unit", "maker"],
        table.join(resins, "resin")[["maker"]],
    ):
        assert runout.describe(table, side, **options).summary["files"][0]["rows"] == 120


def test_describe_does_not_blame_the_column_that_was_selected_on():
    table = pl.DataFrame({"product": ["A", "B"] * 20, "bore": np.sin(np.arange(40.0) ** 2)})
    assert "poor column" not in runout.describe(table, where="product = 'A'").page.action
