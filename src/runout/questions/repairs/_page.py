"""The report of ``runout repairs``."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from runout.data.content import Block, Chart, KeyFigure, Page, ReportTable, Section, Series
from runout.data.errors import listed
from runout.data.formatting import counted, number, percent, verb
from runout.pipeline.question import Evaluation
from runout.questions.repairs._data import YEAR, RepairHistory
from runout.questions.repairs.model import TOO_FEW, WITH_FLEET, WORSENING, RepairsModel
from runout.report.sections.common import findings_section, gallery, ranking_chart
from runout.report.sections.skill import BASELINE_WORDS, gain_words
from runout.survival.recurrence import ratio
from runout.validation.cross_validation import OutOfFold

_MOST_ROWS, _MOST_POINTS = 12, 200
_SIZES = {"cost": "Cost", "downtime": "Hours down", "repairs": "Repairs"}
_CLAIMS = {
    "cost": "is the costliest machine: {}",
    "downtime": "stood still longest: {} h",
    "repairs": "broke down most: {} times",
}
# The rate that is fair to time in service, its more lenient end, and the sign that is bad.
_FAIR = {
    "cost": ("cost_per_year", "lower", 1),
    "downtime": ("availability", "upper", -1),
    "repairs": ("mtbf", "upper", -1),
}
_CAUSES = {"system": "System", "mode": "Kind of failure", "problem": "Recurring problem"}


@dataclass(frozen=True, kw_only=True)
class RepairsEvaluation(Evaluation):
    advice = ()  # where a constant rate forecasts as well, the forecast is about that rate
    too_few = ""  # the forecast is of use without beating a constant rate

    model: RepairsModel
    decision: dict[str, float]  # the fleet's forecast
    history: RepairHistory
    machines: pl.DataFrame  # the worst first, with `machine` and `name`
    size: str  # what they are ranked by
    cases: dict[str, pl.DataFrame]  # by system, mode and problem
    held_out: OutOfFold

    @property
    def unit(self) -> str:
        return "days" if self.model.is_dated else str(self.history.log.columns.time)

    @property
    def coming(self) -> str:
        horizon = self.model.horizon
        if self.model.is_dated:
            return "next year" if horizon == YEAR else f"next {number(horizon)} days"
        return f"next {number(horizon)} of '{self.unit}'"

    @property
    def worsening(self) -> pl.DataFrame:
        """Those that still run, the clearest first."""
        return self.machines.filter(trend=WORSENING).drop_nulls("expected_repairs").sort("trend_p")

    @property
    def most_rise(self) -> bool:
        return WITH_FLEET in self.machines["trend"]


def build_page(found: RepairsEvaluation) -> Page:
    note, action = "The log has too few breakdowns to test the forecast on.", _action(found)
    if found.judgement:
        note = f"Tested on later data, the forecast {gain_words(found.judgement)}."
    if not found.has_signal:
        past, runs = found.history.failures, found.history.in_service
        count = ratio(past.counts, past.span)[runs].sum() * found.model.horizon
        steady = _rounded(count)
        if count > found.decision["repairs_upper"]:
            action += f" Keep room for {steady} repairs, in case the past rates hold."
        note += f" So the plan is no surer than the machines' past rates, which give {steady} "
        note += "repairs. The ranking and the trends do not rest on the forecast."
    return Page(
        title=f"Repairs in {found.history.log.name}",
        answer=f"{_worst(found)} {_trends(found)}",
        verdict_note=note,
        action=action,
        figures=_figures(found),
        sections=[
            Section("Bad actors", _bad_actors(found), "action"),
            Section("What fails", _causes(found), "why"),
            Section("What to plan for", _plan(found), "action"),
            Section("Trends", _trend_blocks(found)),
            Section("How the forecast was tested", _tested(found), "method"),
            findings_section(found.findings),
        ],
    )


def _cell(row: dict[str, Any], name: str) -> str | None:
    value, low, high = (row.get(name + end) for end in ("", "_lower", "_upper"))
    if isinstance(value, str):
        return value
    words = _share if name == "availability" else number
    if value is None:
        return None if low is None else f"over {words(low)}"
    ends = "" if low is None or high is None else f" ({words(low)} to {words(high)})"
    return words(value) + ends


def _worst(found: RepairsEvaluation) -> str:
    machines, size = found.machines, found.size
    name, most = machines["name", size].row(0)
    if machines.height == 1:
        return f"{name} had {counted(machines['repairs'][0], 'repair')}."
    if (tied := machines.filter(pl.col(size) == most)["name"]).len() > 1:
        return f"{listed(tied, 3)} share the first place by {size}, with {number(most)} each."
    share = percent(most / machines[size].sum())
    words = f"{name} {_CLAIMS[size].format(number(most))}, {share} of the total."
    if "repair_cost" in machines and (at := machines["repair_cost"].arg_max()):
        words += f" That is all work; in breakdowns alone, {machines['name'][at]} cost most."
    # By the end of its interval, so that a week in service does not come first.
    rate, end, sign = _FAIR[size]
    if rate in machines and (fair := machines.drop_nulls(rate)).height:
        rival = fair.top_k(1, by=[sign * pl.col(f"{rate}_{end}"), "name"])
        if sign * rival[rate][0] > sign * (machines[rate][0] or rival[rate][0]):
            words += f" For its time in service, {rival['name'][0]} is worse."
    return words


def _trends(found: RepairsEvaluation) -> str:
    if found.most_rise:
        return "Breakdowns rise on most machines at once: by wear, or a change in logging or use."
    if count := (names := found.worsening["name"]).len():
        return f"{listed(names, 3)} {verb(count, 'are')} getting worse."
    if (found.machines["trend"] == TOO_FEW).all():
        return "No machine has enough repairs to show a trend of its own."
    return "No machine in service is clearly getting worse."


def _action(found: RepairsEvaluation) -> str:
    worst, steps = found.machines.drop_nulls("expected_repairs").row(0, named=True), []
    if found.most_rise:
        steps.append("Before any overhaul, find out what changed for the whole fleet.")
    elif found.worsening.height:
        steps.append(f"Weigh an overhaul or a replacement of {listed(found.worsening['name'], 3)}.")
    for cases in [*found.cases.values()][-1:]:
        own = cases.filter(machine=worst["machine"]).group_by("label", maintain_order=True)
        size = pl.col(found.size)  # one large job is no recurring problem
        top = own.agg(rest=size.sum() - size.max(), amount=size.sum(), count=pl.len())
        for label, _, amount, count in (
            top.filter(pl.col("rest") > 0).top_k(1, by=["rest", "label"]).rows()
        ):
            share = percent(amount / (worst[found.size] or np.nan))
            steps.append(
                f"On {worst['name']}, look into '{label}': {counted(count, 'repair')}, and {share} "
                f"of its {found.size}."
            )
    plan = found.decision
    cost = f" and about {_rounded(plan['cost'])} for them" if "cost" in plan else ""
    running = counted(int(found.history.in_service.sum()), "machine")
    steps.append(
        f"For {running} in the {found.coming}, plan {_rounded(plan['repairs'])} repairs{cost}."
    )
    return " ".join(steps)


def _figures(found: RepairsEvaluation) -> list[KeyFigure]:
    machines, plan = found.machines, found.decision
    orders = counted(found.history.log.orders.height, "order")
    note = f"from {orders} of {counted(machines.height, 'machine')}"
    figures = [KeyFigure("Breakdowns", f"{machines['repairs'].sum():,}", note)]
    if "availability" in machines:
        known = machines.drop_nulls("availability")
        mean = np.average(
            known["availability"], weights=found.history.failures.span[known["machine"]]
        )
        figures.append(KeyFigure("Availability", _share(mean), "of the calendar time"))
    for name in ("repairs", "cost")[: 1 + ("cost" in plan)]:
        ends = " to ".join(_rounded(plan[f"{name}_{end}"]) for end in ("lower", "upper"))
        label = f"{'Repair cost' if name == 'cost' else 'Repairs'}, {found.coming}"
        figures.append(KeyFigure(label, _rounded(plan[name]), f"90% sure: {ends}"))
    return figures


def _rounded(value: float) -> str:
    return number(float(f"{value:.{2 if value < 100 else 3}g}"))


def _share(value: float) -> str:
    return f"{value:.1%}" if value < 0.999 else percent(value)


def _table(title: str, caption: str, frame: pl.DataFrame, titles: dict[str, str]) -> ReportTable:
    """The first rows, with each interval in the cell of its value."""
    names = [name for name in titles if name in frame]
    rows = [[_cell(row, name) for name in names] for row in frame.head(_MOST_ROWS).to_dicts()]
    caption += f" The first {_MOST_ROWS} of {frame.height:,}." * (frame.height > _MOST_ROWS)
    return ReportTable(title, caption.strip(), [titles[name] for name in names], rows)


def _rankings(frame: pl.DataFrame, label: str, noun: str, caption: str) -> list[Chart]:
    charts = []
    for size, words in ((size, words) for size, words in _SIZES.items() if size in frame):
        top = frame.drop_nulls(size).sort(size, descending=True, maintain_order=True)
        bars = top[label][:_MOST_ROWS].to_list(), top[size][:_MOST_ROWS].to_numpy()
        charts.append(ranking_chart(f"{words} by {noun}", caption, words, words, *bars))
    return charts


def _bad_actors(found: RepairsEvaluation) -> list[Block]:
    titles = {"name": "Machine", "cost": "Cost", "repair_cost": "For repairs", **_SIZES}
    titles |= {"cost_per_year": "Cost a year", "mtbf": f"MTBF, {found.unit}", "mttr": "MTTR, h"}
    caption = (
        "MTBF is the mean running time between breakdowns, and MTTR the mean time to "
        "repair. Rates are for each machine's own time "
        "in service, with 95% intervals."
    )
    table = _table("Machines", caption, found.machines, titles | {"availability": "Availability"})
    charts = _rankings(found.machines, "name", "machine", "Over the whole log.")
    return [table, *gallery("Ranking", charts)]


def _causes(found: RepairsEvaluation) -> list[Block]:
    blocks: list[Block] = []
    for cause, cases in found.cases.items():
        known = cases["breakdown"].n_unique() / found.history.log.breakdowns.height
        caption = f"Known for {percent(known)} of the breakdowns."
        caption += " Model-labelled, from the short texts." * (cause == "problem")
        blocks += _rankings(found.tables[f"{cause}s"], cause, _CAUSES[cause].lower(), caption)
    return blocks


def _plan(found: RepairsEvaluation) -> list[Block]:
    periods, caption = found.tables["forecast"], "Breakdowns only, with 90% intervals."
    if found.model.is_dated:
        periods = periods.with_columns(pl.col("from", "to").dt.to_string("%Y-%m-%d"))
    titles = {"from": "From", "to": "To", **_SIZES}
    blocks: list[Block] = [_table(f"The fleet, {found.coming}", caption, periods, titles)]
    if (spares := found.tables.get("spares")) is not None:
        by = spares.columns[0]
        titles = {by: _CAUSES.get(by, "Part"), "expected": "Expected", "upper": "Enough in 95%"}
        caption = "For breakdowns." + " The log names no parts, so these are repairs." * (
            by != "part"
        )
        blocks.append(_table(f"Spares, {found.coming}", caption, spares, titles))
    return blocks


def _trend_blocks(found: RepairsEvaluation) -> list[Block]:
    machines = pl.concat([found.worsening, found.machines]).unique("machine", maintain_order=True)
    titles = {"name": "Machine", "trend": "Trend", "shape": "Crow-AMSAA shape"}
    titles |= {f"expected_{n}": f"{_SIZES[n]}, {found.coming}" for n in ("repairs", "cost")}
    caption = (
        "A shape above 1 is a rising rate (95% interval). 'Perhaps' marks a trend that chance "
        "gives to some of so many machines. Forecasts have 90% intervals, and are blank for a "
        "machine out of service."
    )
    mcf, history = found.tables["mcf"], found.history
    age, mean, lower, upper, watched = mcf.to_numpy().T
    axes = f"{found.unit} since the start of observation", "Repairs so far"
    fleet = Series("Fleet mean", age, mean, "line", "model", lower, upper)
    reading = "A curve that bends upward is getting worse."
    band = f"{reading} 95% band; machines watched: {watched[0]:,.0f}, at last {watched[-1]:,.0f}."
    events, charts = history.events(history.observed(history.log.breakdowns)), []
    for machine, name, trend in machines["machine", "name", "trend"].head(_MOST_ROWS).rows():
        ages = np.r_[0, events.age[events.machine == machine]]
        shown = np.unique(np.linspace(0, len(ages) - 1, _MOST_POINTS).astype(int))
        x, y = np.r_[ages[shown], events.span[machine]], np.r_[shown, shown[-1]]
        both = Series(name, x, y, tone="ink"), Series(fleet.name, age, mean, "dashed", "baseline")
        charts.append(Chart(f"{name}: {trend}", reading, *axes, both))
    whole = Chart("Mean cumulative function", band, *axes, [fleet])
    return [_table("Each machine", caption, machines, titles), whole, *gallery("Machine", charts)]


def _tested(found: RepairsEvaluation) -> list[Block]:
    if not found.judgement:
        return []
    folds, own = found.held_out.splitter.folds, {n: e.value for n, e in found.metrics.items()}
    named = {"this forecast": own} | {BASELINE_WORDS[n]: e for n, e in found.baselines.items()}
    rows = [[n.capitalize(), number(e["mae"]), number(e["deviance"])] for n, e in named.items()]
    caption = (
        f"Each machine's repairs in {counted(len(folds), 'period')} of "
        f"{number(folds[0].train.length)} ({found.unit}), forecast from the log before each. The "
        f"90% intervals held {percent(own['coverage'])} of {len(found.tables['backtest']):,}."
    )
    columns = ["Forecast", "Mean error, in repairs", "Poisson deviance"]
    return [ReportTable("Against a constant rate", caption, columns, rows)]
