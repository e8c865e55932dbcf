"""A small case of each approach of each question, for `questions/test_contract.py`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from importlib.resources import files
from pathlib import Path

import numpy as np
import polars as pl
from notes import noted_units
from plants import line
from polars import col

from runout.simulate.bonding import simulate_bonding
from runout.simulate.callouts import simulate_callouts
from runout.simulate.coating import simulate_coating
from runout.simulate.curing import simulate_curing
from runout.simulate.fleet import simulate_fleet
from runout.simulate.furnaces import simulate_furnaces
from runout.simulate.painting import simulate_painting
from runout.simulate.pumps import simulate_pumps
from runout.simulate.wafers import simulate_modules, simulate_sort, simulate_thickness
from runout.simulate.wear import simulate_wear
from runout.simulate.work_orders import simulate_work_orders

EXAMPLES = files("runout.questions.diagnose") / "examples"
IS_TEST = col("part") == "test"


@dataclass(frozen=True)
class HeldOutChange:
    """Inputs whose held-out rows were changed, and what must not notice that."""

    inputs: dict
    rows: pl.Expr
    columns: tuple = ("prediction", "probability")
    table: str = "predictions"
    keeps_model: bool = False  # otherwise the saved model is fitted again, on all rows


@dataclass(frozen=True)
class ContractCase:
    inputs: dict
    options: dict
    key: str | None = None  # the column of the unit or machine; without one, a row is a unit
    change: HeldOutChange | None = None
    scored: dict | None = None  # the arguments of `score`, if not the inputs


@dataclass(frozen=True)
class Entry:
    """How to build a case. By the name of a check: why it does not apply, or why it fails."""

    build: Callable[[], ContractCase]
    exempt: Mapping[str, str] = field(default_factory=dict)
    broken: Mapping[str, str] = field(default_factory=dict)


CASES: dict[tuple[str, str], Entry] = {}
NO_MODEL = dict.fromkeys(("batch", "save", "explain"), "It makes no model.")
NOTHING_LEARNED = {"held_out": "It learns nothing from rows."}
NO_PREDICTIONS = {"held_out": "Its tables hold only what the final model says."}
NO_REASONS = {"explain": "A policy has no reasons that add up, so `explain` refuses."}
NO_OUTCOME = {"explain": "Its scores predict no outcome, so `explain` refuses."}
ONLY_HELD_OUT = dict.fromkeys(
    (*NO_MODEL, "seed", "layout"), "The case before it covers the same model."
)


def case(question, approach, **reasons):
    return lambda build: CASES.setdefault((question, approach), Entry(build, **reasons)).build


def split(table, key):
    """Every fourth unit is a test unit."""
    is_test = col(key).rank("dense") % 4 == 0
    return table.with_columns(part=pl.when(is_test).then(pl.lit("test")).otherwise(pl.lit("train")))


def changed(table, rows, **columns):
    new = {name: pl.when(rows).then(value).otherwise(name) for name, value in columns.items()}
    return table.with_columns(**new)


def mixed(table, outcome):
    """The test rows exchange their outcomes."""
    return changed(table, IS_TEST, **{outcome: col(outcome).shuffle(0).over("part")})


@case("quality", "classes")
def _():
    table, is_wild = split(line(120).drop("yield"), "unit"), col("unit") == "U0003"
    traces = table["unit", "pressure"].join(pl.DataFrame({"t": range(12)}), how="cross")
    traces = traces.select("unit", "t", force=col("pressure") * col("t").sin() + pl.row_index() % 7)
    table = table.drop("pressure")  # so that the model needs the traces
    other = {"table": mixed(table, "result")}
    other["traces"] = changed(traces, is_wild, force=col("force") * 50)
    options = {"target": "result", "id": "unit", "split": "part", "models": "lasso"}
    change = HeldOutChange(other, (col("fold") == "test") & ~is_wild)
    return ContractCase({"table": table, "traces": traces}, options, "unit", change)


@case("quality", "number")
def _():
    table, is_wild = split(line(120).drop("result"), "unit"), col("unit") == "U0003"
    other = changed(mixed(table, "yield"), is_wild, pressure=500)
    options = {"target": "yield", "id": "unit", "split": "part", "models": "boosting"}
    rows = (col("fold") == "test") & ~is_wild
    change = HeldOutChange({"table": other}, rows, ("prediction", "lower", "upper"))
    return ContractCase({"table": table}, options, "unit", change)


@case("quality", "text")
def _():
    table = split(noted_units(160).drop("result"), "unit")
    options = {"target": "roughness", "id": "unit", "split": "part", "models": "lasso"}
    change = HeldOutChange(
        {"table": mixed(table, "roughness")}, col("fold") == "test", ("prediction",)
    )
    return ContractCase({"table": table}, options, "unit", change)


def late_fleet(*changed_inputs):
    """The inputs named are changed in the later part of the time that is held out."""
    fleet, is_late = simulate_fleet(8, 240, every=24), col("time") >= datetime(2025, 7, 20)
    inputs = {"readings": fleet.readings, "failures": fleet.failures}
    other = {"readings": changed(fleet.readings, is_late, vibration=col("vibration") * 2)}
    other["failures"] = changed(fleet.failures, is_late, time=col("time") + timedelta(days=2))
    other = inputs | {name: other[name] for name in changed_inputs}
    options = {"horizon": "3d", "test_from": "2025-06-15", "models": "boosting"}
    change = HeldOutChange(other, ~is_late, ("probability", "alarm"), keeps_model=True)
    return ContractCase(inputs, options, "machine", change, inputs | {"all_rows": True})


@case("failure", "fleet")
def _():
    return late_fleet("failures")


@case("failure", "readings", exempt=ONLY_HELD_OUT)
def _():
    return late_fleet("readings")


def wearing_pumps():
    readings = simulate_wear(failed=6, running=2).readings
    return readings.filter(pl.int_range(pl.len()).reverse().over("pump") % 4 == 0)


def lives(**options):
    """One pump's last reading is higher, and its failure comes later."""
    readings, is_one = wearing_pumps(), col("pump") == "P-008"
    is_last = is_one & (col("status") == "failed")
    other = changed(readings, is_last, day=col("day") + 4, vibration_mm_s=col("vibration_mm_s") + 1)
    rows = is_one & (col("day") < 150)
    change = HeldOutChange({"readings": other}, rows, ("prediction",), "backtest")
    options |= {"id": "pump", "time": "day", "failed": "status"}
    scored = {"readings": readings, "all_rows": True}
    return ContractCase({"readings": readings}, options, "pump", change, scored)


@case("life", "histories")
def _():
    return lives(settings="speed_rpm", models="boosting", generate="never", cap=100)


@case("life", "default-cap", exempt=ONLY_HELD_OUT)
def _():
    return lives(settings="speed_rpm", models="boosting", generate="never")


@case("life", "degradation")
def _():
    return lives(indicator="vibration_mm_s", fails_at=7)


@case("life", "lifetimes", exempt=NO_PREDICTIONS)
def _():
    table = simulate_wear(failed=30, running=10).readings.unique("pump", keep="last").sort("pump")
    options = {"id": "pump", "age": "day", "failed": "status", "covariates": "speed_rpm"}
    return ContractCase({"readings": table["pump", "day", "status", "speed_rpm"]}, options, "pump")


@case("life", "logs", exempt=NO_PREDICTIONS)
def _():
    """A status ends each observation. With dates, the log's own last entry is the present."""
    ages = (100 * np.random.default_rng(0).weibull(2, (8, 5))).cumsum(axis=1).ravel()
    log = {"pump": np.repeat(list("abcdefgh"), 5), "day": ages, "status": [1, 1, 1, 1, 0] * 8}
    return ContractCase({"failures": pl.DataFrame(log)}, {}, "pump")


def checked(main, normal, check, options, is_wild, sensor):
    """An anomaly case in which some of the checked rows become wild."""
    inputs = {main: normal, "check": check}
    other = inputs | {"check": changed(check, is_wild, **{sensor: col(sensor) * 5})}
    change = HeldOutChange(other, ~is_wild, ("score", "alarm"), keeps_model=True)
    return ContractCase(inputs, options, options["id"], change, {main: check})


@case("anomaly", "rows")
def _():
    table, is_wild = line(150).drop("result"), col("unit") > "U0140"
    return checked("normal", table[:120], table[120:], {"id": "unit"}, is_wild, "pressure")


@case("anomaly", "streams")
def _():
    pumps, is_late = simulate_pumps(healthy_days=2), col("time") >= datetime(2026, 3, 4, 12)
    later = pumps.later.filter(col("time") < datetime(2026, 3, 5))
    options = {"id": "pump", "time": "time"}
    return checked("normal", pumps.healthy, later, options, is_late, "bearing_c")


@case("anomaly", "traces")
def _():
    traces = simulate_bonding(70, pending=0).traces["wafer", "time_s", "vacuum", "flow"]
    is_new, options = col("wafer") > "W00060", {"id": "wafer", "along": "time_s"}
    normal, new = traces.filter(~is_new), traces.filter(is_new)
    return checked("traces", normal, new, options, col("wafer") > "W00065", "vacuum")


@case("forecast", "series")
def _():
    series = simulate_furnaces(count=2, days=7).readings["furnace", "time", "exhaust_c"]
    start = datetime(2026, 3, 8, 12)
    other = changed(series, col("time") >= start, exhaust_c=col("exhaust_c") + 20)
    options = {"id": "furnace", "time": "time", "target": "exhaust_c", "horizon": 6}
    change = HeldOutChange({"series": other}, col("origin") < start, ("prediction",))
    return ContractCase({"series": series}, options | {"order": (1, 0, 0)}, "furnace", change)


def maps(sites, labels, **options):
    """A wafers case with a label per wafer."""
    labels = split(labels, "wafer")
    options |= {"id": "wafer", "split": "part", "models": "lasso"}
    other = {"maps": [sites, mixed(labels, options["target"])]}
    change = HeldOutChange(other, col("fold") == "test")
    return ContractCase({"maps": [sites, labels]}, options, "wafer", change, {"maps": sites})


@case("wafers", "patterns")
def _():
    sort = simulate_sort(32, unlabelled=0)
    return maps(sort.dies.drop("lot"), sort.labels, target="pattern")


@case("wafers", "measurements")
def _():
    sites = simulate_thickness(60).drop("lot")
    labels = sites["wafer", "tool"].unique(maintain_order=True)
    return maps(sites.drop("tool"), labels, target="tool", value="thickness")


@case("wafers", "dies")
def _():
    dies = split(simulate_modules(24, size=24).drop("lot"), "wafer")
    has_outcome = col("module").is_not_null()
    other = pl.concat([mixed(dies.filter(has_outcome), "module"), dies.filter(~has_outcome)])
    dies = pl.concat([dies.filter(has_outcome), dies.filter(~has_outcome)])
    options = {"target": "module", "id": "wafer", "split": "part", "models": "lasso"}
    change = HeldOutChange({"maps": other}, col("fold") == "test")
    return ContractCase({"maps": dies}, options, "wafer", change)


@case(
    "wafers", "survey", exempt=NO_OUTCOME | {"held_out": "Without a target, no rows are held out."}
)
def _():
    return ContractCase({"maps": simulate_sort(20, unlabelled=0).dies}, {"id": "wafer"}, "wafer")


@case("diagnose", "cases")
def _():
    table = split(simulate_callouts(160), "callout")
    options = {"id": "callout", "target": "fault", "split": "part"}
    is_test = col("callout").is_in(table.filter(IS_TEST)["callout"].implode())
    change = HeldOutChange({"table": mixed(table, "fault")}, is_test)
    return ContractCase({"table": table}, options, "callout", change)


@case("diagnose", "network", exempt=NOTHING_LEARNED)
def _():
    cases = pl.DataFrame({"low_flow": ["yes", "no", "yes"], "drip": ["no", "yes", None]})
    return ContractCase({"table": EXAMPLES / "pump.toml"}, {}, scored={"table": cases})


@case("diagnose", "diagram", exempt=NO_MODEL | NOTHING_LEARNED)
def _():
    return ContractCase({"table": EXAMPLES / "bearing.toml"}, {})


@case("diagnose", "wear", exempt=NO_PREDICTIONS | NO_REASONS)
def _():
    options = {"id": "pump", "time": "day", "failed": "status", "stages": 3}
    return ContractCase({"table": wearing_pumps()}, options, "pump")


@case("diagnose", "pomdp", exempt=NOTHING_LEARNED | NO_REASONS)
def _():
    beliefs = pl.DataFrame({"sound": [1.0, 0.6, 0.1], "worn": [0.0, 0.4, 0.9]})
    file = Path(__file__).parent / "questions/machine.POMDP"
    return ContractCase({"table": file}, {}, scored={"table": beliefs})


@case("curves", "factors", exempt=NO_OUTCOME)
def _():
    curing, is_wild = simulate_curing(30), col("run") == "R01"
    inputs = {"traces": curing.traces, "table": curing.runs}
    other = inputs | {"traces": changed(curing.traces, is_wild, torque=col("torque") * 1.1)}
    options = {"id": "run", "along": "time_min", "factors": "temperature_c,filler_phr"}
    same_fold = col("fold") == col("fold").filter(is_wild).first()
    change = HeldOutChange(other, same_fold & ~is_wild, ("torque_error",))
    return ContractCase(inputs, options, "run", change)


@case("optimize", "runs", exempt={"explain": "The report's profiler shows what the factors do."})
def _():
    table, is_wild = simulate_painting(12), col("part") == "P00003"
    options = {"target": "thickness", "factors": "speed,flow", "goal": "50:70", "suggest": 2}
    change = HeldOutChange(
        {"table": changed(table, is_wild, thickness=75)}, is_wild, ("prediction",)
    )
    return ContractCase({"table": table}, options | {"id": "part"}, "part", change)


@case("repairs", "ages", exempt={"explain": "A machine's forecast rests on its repairs alone."})
def _():
    """With a row that ends each observation. Otherwise the log's own last date is the present."""
    orders = simulate_work_orders(5, staggered=0).orders.filter(type="corrective")
    age = (col("start") - datetime(2021, 1, 1)).dt.total_hours() / 24
    log = orders.select("machine", age=age, status=1)
    log = pl.concat([log, log.select(col("machine").unique().sort(), age=1827.0, status=0)])
    other = changed(log, col("age").is_between(1650, 1750), machine=pl.lit("P-03"))
    change = HeldOutChange({"log": other}, col("from") < 1650, ("prediction", "upper"), "backtest")
    options = {"id": "machine", "time": "age", "status": "status", "horizon": 365}
    return ContractCase({"log": log}, options, "machine", change)


@case("evaluate", "scores", exempt=NO_MODEL | NOTHING_LEARNED)
def _():
    risk, chance = np.random.default_rng(0).random((2, 100))
    table = pl.DataFrame({"failed": chance < risk**2, "risk": risk})
    return ContractCase({"file": table}, {"truth": "failed", "score": "risk"})


@case("compare", "groups", exempt=NO_MODEL | NOTHING_LEARNED)
def _():
    options = {"target": "thickness_nm", "between": "tool", "adjust": "product", "margin": 1}
    return ContractCase({"table": simulate_coating(lots=18, wafers=4)}, options)


@case("describe", "table", exempt=NO_MODEL | NOTHING_LEARNED)
def _():
    return ContractCase({"file": line(120)}, {"target": "result"})
