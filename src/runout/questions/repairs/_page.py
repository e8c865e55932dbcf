"""The report of ``runout repairs``."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from runout.data.content import Block, Chart, KeyFigure, Page, ReportTable, Section, Series
from runout.data.errors import listed
from runout.data.formatting import counted, number, percent
from runout.pipeline.question import Evaluation
from runout.questions.repairs._data import YEAR, RepairHistory
from runout.questions.repairs.model import TOO_FEW, WORSENING, RepairsModel
from runout.report.sections.common import findings_section, gallery, ranking_chart, verdict_note
from runout.validation.cross_validation import OutOfFold

_MOST_ROWS, _MOST_POINTS = 12, 200
_SIZES = {"cost": "Cost", "downtime": "Hours down", "repairs": "Repairs"}
_CAUSES = {"system": "System", "mode": "Kind of failure", "problem": "Recurring problem"}


@dataclass(frozen=True, kw_only=True)
class RepairsEvaluation(Evaluation):
    advice = ()  # where a constant rate forecasts as well, the forecast is about that rate

    model: RepairsModel
    decision: dict[str, float]  # the fleet's forecast
    history: RepairHistory
    machines: pl.DataFrame  # the worst first, with `machine` and `name`
    size: str  # what they are ranked by
    cases: dict[str, pl.DataFrame]  # by system, mode and problem
    held_out: OutOfFold

    @property
    def too_few(self) -> str:
        return ""  # the forecast is of use without beating a constant rate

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


def build_page(found: RepairsEvaluation) -> Page:
    note = "The log has too few breakdowns to test the forecast on."
    if found.judgement:
        note = verdict_note(found.held_out.splitter, found.judgement).replace(
            ", it", ", the forecast", 1
        )
        note += " So it is not shown to beat that. The counts, costs and trends stand." * (
            not found.has_signal
        )
    return Page(
        title=f"Repairs in {found.history.log.name}",
        answer=f"{_worst(found)} {_trends(found)}",
        verdict_note=note,
        action=_action(found),
        figures=_figures(found),
        sections=[
            Section("Bad actors", _bad_actors(found)),
            Section("What fails", _causes(found)),
            Section("What to plan for", _plan(found)),
            Section("Trends", _trend_blocks(found)),
            Section("How the forecast was tested", _tested(found)),
            findings_section(found.findings),
        ],
    )


def _ranged(row: dict[str, Any], name: str, words: Callable[[float], str] = number) -> str | None:
    value, low, high = (row.get(name + end) for end in ("", "_lower", "_upper"))
    if value is None:
        return None if low is None else f"over {words(low)}"
    return words(value) + ("" if None in (low, high) else f" ({words(low)} to {words(high)})")


def _worst(found: RepairsEvaluation) -> str:
    machines, size = found.machines, found.size
    worst = machines.row(0, named=True)
    amount, repairs = number(worst[size]), counted(worst["repairs"], "repair")
    claim = {
        "cost": f"is the costliest machine: {amount}",
        "downtime": f"stood still longest: {amount} h",
        "repairs": f"broke down most: {repairs}",
    }[size]
    if machines.height == 1:
        return f"{worst['name']} had {repairs}" + (
            f", and cost {amount}." if size == "cost" else "."
        )
    if (tied := machines.filter(pl.col(size) == worst[size])["name"]).len() > 1:
        return f"{listed(tied, 3)} share the first place, by {size}: {amount} each."
    words = f"{worst['name']} {claim}, {percent(worst[size] / machines[size].sum())} of the total."
    if size == "cost" and found.model.is_dated:
        # By the interval's low end, so that a week in service does not come first.
        rival = machines.sort("cost_per_year_lower", nulls_last=True, descending=True).row(
            0, named=True
        )
        if rival["cost_per_year"] > (worst["cost_per_year"] or 0):
            words += f" For its time in service, {rival['name']} costs more."
    return words


def _trends(found: RepairsEvaluation) -> str:
    if count := (names := found.worsening["name"]).len():
        return f"{listed(names, 3)} {'is' if count == 1 else 'are'} getting worse."
    if (found.machines["trend"] == TOO_FEW).all():
        return "No machine has enough repairs to show a trend of its own."
    return "No machine in service is shown to be getting worse."


def _action(found: RepairsEvaluation) -> str:
    worst, steps = found.machines.drop_nulls("expected_repairs").row(0, named=True), []
    if found.worsening.height:
        steps.append(f"Weigh an overhaul or a replacement of {listed(found.worsening['name'], 3)}.")
    for cases in [*found.cases.values()][-1:]:
        own = cases.filter(machine=worst["machine"]).group_by("label", maintain_order=True)
        top = own.agg(amount=pl.sum(found.size), count=pl.len()).filter(pl.col("count") > 2)
        for label, amount, count in top.sort("amount", "label", descending=True).head(1).rows():
            share = percent(amount / (worst[found.size] or np.nan))
            steps.append(
                f"On {worst['name']}, look into '{label}': {count:,} repairs, and {share} of its "
                f"{found.size}."
            )
    plan = found.decision
    cost = f", and {number(plan['cost'])} to pay for them" if "cost" in plan else ""
    running = counted(int(found.history.in_service.sum()), "machine")
    steps.append(
        f"For {running} in the {found.coming}, plan {number(plan['repairs'], 2)} repairs{cost}."
    )
    return " ".join(steps)


def _figures(found: RepairsEvaluation) -> list[KeyFigure]:
    machines, plan = found.machines, found.decision
    orders = counted(found.history.log.orders.height, "order")
    note = f"from {orders} of {counted(machines.height, 'machine')}"
    figures = [KeyFigure("Breakdowns", f"{machines['repairs'].sum():,}", note)]
    if "availability" in machines:
        known = machines.drop_nulls("availability")
        mean = np.average(known["availability"], weights=found.history.failures.span[known["machine"]])
        figures.append(KeyFigure("Availability", _share(mean), "of the calendar time"))
    for name in ("repairs", "cost")[: 1 + ("cost" in plan)]:
        ends = " to ".join(number(plan[f"{name}_{end}"]) for end in ("lower", "upper"))
        label = f"{_SIZES[name]}, {found.coming}"
        figures.append(KeyFigure(label, number(plan[name]), f"90% interval {ends}"))
    return figures


def _share(value: float) -> str:
    return f"{value:.1%}" if value < 0.999 else percent(value)


def _table(title: str, caption: str, frame: pl.DataFrame, titles: dict[str, str]) -> ReportTable:
    """The first rows, with each interval in the cell of its value."""

    def cell(row: dict[str, Any], name: str) -> str | None:
        if frame[name].dtype == pl.String:
            return row[name]
        words = _share if name == "availability" else number
        return _ranged(row, name, words)

    names = [name for name in titles if name in frame]
    rows = [[cell(row, name) for name in names] for row in frame.head(_MOST_ROWS).to_dicts()]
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
    titles = {
        "name": "Machine",
        "cost": "Cost",
        "repair_cost": "For repairs",
        **_SIZES,
        "cost_per_year": "Cost a year",
    }
    titles |= {"mtbf": f"MTBF, {found.unit}", "mttr": "MTTR, h", "availability": "Availability"}
    caption = (
        "The cost is of all work. MTBF is the mean running time between breakdowns, and MTTR the mean time to "
        "repair. Rates are for each machine's own time in service, with 95% intervals."
    )
    charts = _rankings(found.machines, "name", "machine", "Over the whole log.")
    return [_table("Machines", caption, found.machines, titles), *charts]


def _causes(found: RepairsEvaluation) -> list[Block]:
    blocks: list[Block] = []
    for place, (cause, cases) in enumerate(found.cases.items()):
        table, noun = found.tables[f"{cause}s"], _CAUSES[cause]
        caption = f"Known for {percent(cases['breakdown'].n_unique() / found.history.log.breakdowns.height)} of the breakdowns."
        caption += " Model-labelled, from the short texts." * (cause == "problem")
        titles = {cause: noun, **_SIZES, "machines": "Machines", "worst_machine": "Most on"}
        blocks += _rankings(table, cause, noun.lower(), caption)
        blocks += [_table(f"By {noun.lower()}", caption, table, titles)] * (place == 0)
    return blocks


def _plan(found: RepairsEvaluation) -> list[Block]:
    periods, caption = found.tables["forecast"], "Expected, with 90% intervals."
    if found.model.is_dated:
        periods = periods.with_columns(pl.col("from", "to").dt.to_string("%Y-%m-%d"))
    titles = {"from": "From", "to": "To", **_SIZES}
    blocks: list[Block] = [_table(f"The fleet, {found.coming}", caption, periods, titles)]
    if (spares := found.tables.get("spares")) is not None:
        by = spares.columns[0]
        titles = {
            by: _CAUSES.get(by, "Part"),
            "expected": "Expected",
            "upper": "Enough 19 times in 20",
        }
        counts = (
            "Parts for breakdowns"
            if by == "part"
            else "The log names no parts, so this counts repairs"
        )
        blocks.append(_table(f"Spares, {found.coming}", f"{counts}.", spares, titles))
    return blocks


def _trend_blocks(found: RepairsEvaluation) -> list[Block]:
    machines = pl.concat([found.worsening, found.machines]).unique("machine", maintain_order=True)
    titles = {"name": "Machine", "trend": "Trend", "shape": "Crow-AMSAA shape"}
    titles |= {f"expected_{n}": f"{_SIZES[n]}, {found.coming}" for n in ("repairs", "cost")}
    caption = (
        "A shape above 1 is a rising rate (95% interval). Steady means that no trend is clear, "
        "given bunched repairs and the number of machines tested. Forecasts have 90% intervals, "
        "and are blank for a machine out of service."
    )
    mcf, axis = found.tables["mcf"], f"{found.unit} since the start of observation"
    age, mean, lower, upper = mcf["age", "mean", "lower", "upper"].to_numpy().T
    fleet = Series("Fleet mean", age, mean, "line", "model", lower, upper)
    behind = f"{counted(mcf['machines'][0], 'machine')} at the start and {mcf['machines'][-1]:,} at the end"
    reading = "A curve that bends upward is getting worse."
    charts = [
        Chart(
            "Mean cumulative function",
            f"With its 95% band, from {behind}. {reading}",
            axis,
            "Repairs per machine",
            [fleet],
            wide=True,
        )
    ]
    events = found.history.events(found.history.log.breakdowns)
    for machine, name, trend in machines["machine", "name", "trend"].head(_MOST_ROWS).rows():
        ages = np.r_[0, events.age[events.machine == machine]]
        shown = np.unique(np.linspace(0, len(ages) - 1, _MOST_POINTS).astype(int))
        own = Series(
            name, np.r_[ages[shown], events.span[machine]], np.r_[shown, shown[-1]], tone="ink"
        )
        usual = Series("Fleet mean", age, mean, "dashed", "baseline")
        charts.append(
            Chart(f"{name}: {trend}", reading, axis, "Repairs so far", [own, usual], wide=True)
        )
    return [
        _table("Each machine", caption, machines, titles),
        charts[0],
        *gallery("Machine", charts[1:]),
    ]


def _tested(found: RepairsEvaluation) -> list[Block]:
    if not found.judgement:
        return []
    folds, metrics = found.held_out.splitter.folds, found.metrics
    rows = [["This forecast", *(number(metrics[name].value) for name in ("mae", "deviance"))]]
    for name, words in (("own_rate", "each machine's own"), ("fleet_rate", "the fleet's")):
        rows.append(
            [
                f"A constant rate, {words}",
                *(number(found.baselines[name][n]) for n in ("mae", "deviance")),
            ]
        )
    caption = (
        f"Each machine's repairs in {counted(len(folds), 'period')} of {number(folds[0].train.length)} "
        f"({found.unit}), each forecast from the log before it. The 90% intervals held "
        f"{percent(metrics['coverage'].value)} of {found.tables['backtest'].height:,} counts."
    )
    columns = ["Forecast", "Mean error, in repairs", "Poisson deviance"]
    return [ReportTable("Against a constant rate", caption, columns, rows)]
