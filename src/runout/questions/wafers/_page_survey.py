"""The sections that need no labels: the maps, yield and test capability."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from runout.data.content import Block, Cell, Chart, ChartGallery, Mark, ReportTable, Section, Series
from runout.data.formatting import counted, percent
from runout.data.maps import Sites
from runout.questions.wafers._page_measured import WAFER_AXIS, measured_blocks
from runout.questions.wafers._pictures import stacked_maps, wafer_gallery
from runout.report.sections.common import ranking_chart
from runout.spatial.survey import WaferSurvey

_GALLERY, _WORST = 18, 6
_MOST_BARS, _MOST_ROWS, _MOST_HISTOGRAMS, _MOST_VALUES = 15, 200, 12, 4
_ZONE_WORDS = {
    "centre": "Centre (to 30% of the radius)",
    "inner": "Inner (30 to 60%)",
    "outer": "Outer (60 to 90%)",
    "edge": "Edge (from 90%)",
}


def survey_sections(survey: WaferSurvey) -> list[Section]:
    if isinstance(sites := survey.wafers.maps, Sites):
        names = enumerate(sites.names[:_MOST_VALUES])
        return [Section(f"Maps of {name}", measured_blocks(survey, k), "why") for k, name in names]
    if not survey.has_bins:
        return []
    return [
        Section(
            "The maps",
            [*_single_maps(survey), *_stacks(survey)] if len(survey.mapped) else [],
            "why",
        ),
        Section("Yield", [*_losses(survey), *_by_wafer(survey), *_yield_tables(survey)]),
        Section("Test capability", _capability(survey)),
    ]


def fine_percent(share: float) -> str:
    """Yields differ in the tenths of a percent."""
    return f"{100 * share:.1f}%" if 0.01 < share < 0.995 else percent(share)


def is_incapable(test: dict[str, Any]) -> bool:
    return test["ppk"] is not None and test["ppk"] < 1.33


def bin_name(row: dict[str, Any]) -> str:
    return f"bin {row['bin']}" + (f" ({row['name']})" if row.get("name") else "")


def _for_the_gallery(survey: WaferSurvey, yields: np.ndarray) -> list[int]:
    """The lowest yields, then wafers from the middle of each cluster, then any others."""

    def by_yield(rows: np.ndarray) -> np.ndarray:
        return rows[np.argsort(yields[rows], kind="stable")]

    ranked = by_yield(survey.mapped)[:_GALLERY]
    typical = [
        by_yield(own)[int(at * len(own))] for at in (0.5, 0.25, 0.75) for own in survey.clusters
    ]
    return [*dict.fromkeys(map(int, [*ranked[:_WORST], *typical, *ranked]))][:_GALLERY]


def _single_maps(survey: WaferSurvey) -> list[Block]:
    yields, mapped, patterned = survey.table["yield"].to_numpy(), survey.mapped, survey.patterned
    shown = [
        (row, f"{fine_percent(yields[row])} yield, {'a' if row in patterned else 'no'} pattern")
        for row in _for_the_gallery(survey, yields)
    ]
    words = (
        f"On {len(patterned):,} of {counted(len(mapped), 'wafer')} the failed dies touch, or keep "
        "to a zone or to stripes, more than chance allows. About 1 in 100 of these may be luck."
    )
    if share := survey.summary["systematic_share"]:
        words += f" Of all failures, {percent(share)} lie in systematic areas or lines."
    title = "The lowest yields, then typical wafers" if len(mapped) > _GALLERY else "The wafers"
    caption = (
        "Systematic failures point to a process step or to handling, random ones to particles."
    )
    return [words, wafer_gallery(title, caption, survey.wafers, shown)]


def _stacks(survey: WaferSurvey) -> list[Block]:
    if len(survey.mapped) < 2:
        return []
    dies, passed = survey.tallies["dies", "passed"].to_numpy().T

    def note(rows: np.ndarray) -> str:
        share = passed[rows].sum() / dies[rows].sum()
        return f"{counted(len(rows), 'wafer')}, {fine_percent(share)} yield"

    def pictured(title: str, caption: str, stacks: dict[str, np.ndarray]) -> Block:
        noted = [(label, rows, note(rows)) for label, rows in stacks.items() if len(rows)]
        return stacked_maps(title, caption, survey.wafers, noted)

    stacks = {"All wafers": survey.mapped}
    for number, rows in enumerate(survey.clusters, start=1):
        stacks[f"Cluster {number}: {survey.cluster_name(rows)}"] = rows
    if len(survey.patterned):
        stacks["No pattern"] = np.setdiff1d(survey.mapped, survey.patterned)
    caption = "Wafers laid on each other. A cluster's maps are alike, however they are turned."
    blocks = [pictured("Stacked maps and clusters", caption, stacks)]
    if survey.lots is not None and survey.by_lot is not None and survey.by_lot.height > 1:
        labels = survey.lots.cast(pl.String).to_numpy()[survey.mapped]
        worst = survey.by_lot.drop_nulls("lot").sort("yield", maintain_order=True)["lot"][:6]
        caption = "A pattern that survives stacking is in the same place on many wafers of the lot."
        stacks = {lot: survey.mapped[labels == lot] for lot in worst}
        blocks.append(pictured("The lots with the lowest yield", caption, stacks))
    return blocks


def _losses(survey: WaferSurvey) -> list[Block]:
    def bars(title: str, caption: str, losses: Iterable[tuple[str, float]]) -> list[Block]:
        names, shares = [*zip(*losses, strict=True)] or ((), ())
        values = 100 * np.array(shares)
        chart = ranking_chart(title, caption, "Failed dies (%)", "Failed dies", names, values)
        return [chart] if len(names) > 1 else []

    failing = survey.bins.filter(~pl.col("passes") & (pl.col("dies") > 0)).head(_MOST_BARS)
    by_bin = [(bin_name(row), row["dies"] / survey.summary["dies"]) for row in failing.to_dicts()]
    by_zone = [(_ZONE_WORDS[zone], 1 - share) for zone, share in survey.by_zone.items()]
    sites = [] if survey.by_site is None else survey.by_site.iter_rows()
    by_site = [(f"site {site}", 1 - share) for site, _, share in sites]
    return [
        *bars("Bin Pareto", "The longest bar costs the most yield.", by_bin),
        *bars("Loss by zone", "Even bars mean that the radius does not matter.", by_zone),
        *bars("Loss by test site", "A site that stands out points to the probe card.", by_site),
    ]


def _by_wafer(survey: WaferSurvey) -> list[Block]:
    table = survey.table
    order, is_patterned = np.arange(1, table.height + 1), table["patterned"].to_numpy() > 0
    yields = 100 * table["yield"].to_numpy()
    series = [
        Series("Random", order[~is_patterned], yields[~is_patterned], "points", "baseline"),
        Series("Patterned", order[is_patterned], yields[is_patterned], "points", "bad"),
    ]
    caption = "Each point is a wafer; wafers.csv has them all."
    chart = Chart("Yield by wafer", caption, WAFER_AXIS, "Yield (%)", series, wide=True)
    return [chart] if len(order) > 1 else []


def _yield_tables(survey: WaferSurvey) -> list[Block]:
    summary, blocks = survey.summary, []
    # The last column of each table says something only where dies were retested.
    kept = slice(None if summary["retests"] else -1)
    if survey.by_lot is not None:
        lots = survey.by_lot.sort("yield", maintain_order=True).head(_MOST_ROWS).iter_rows()
        rows: list[list[Cell]] = [[*row[:3], *map(fine_percent, row[3:])] for row in lots]
        columns = ["Lot", "Wafers", "Dies", "Final yield", "First-pass yield"]
        blocks.append(ReportTable("Yield by lot", "Lowest first.", columns[kept], rows))
    rows = [
        [
            bin_name(row),
            "pass" if row["passes"] else "fail",
            row["dies"],
            fine_percent(row["dies"] / summary["dies"]),
            row["tested"],
        ]
        for row in survey.bins.head(_MOST_ROWS).to_dicts()
    ]
    columns = ["Bin", "Result", "Dies", "Share", "Parts, with retests"]
    caption = "Dies by the bin of their last test."
    return [*blocks, ReportTable("Bins", caption, columns[kept], rows)]


def _capability(survey: WaferSurvey) -> list[Block]:
    if not (tests := survey.tests):
        return []
    keys = ("test", "units", "low", "high", "count", "mean", "outside", "cpk", "ppk")
    rows: list[list[Cell]] = [[test[key] for key in keys] for test in tests]
    weak = [index for index, test in enumerate(tests) if is_incapable(test)]
    grid = ReportTable(
        "Parametric tests",
        "Least capable first; under a Ppk of 1.33 the spread comes close to a limit. Cpk uses the "
        "spread between consecutive dies, Ppk the overall one, which wild results inflate.",
        ["Test", "Unit", "Low limit", "High limit", "Results", "Mean", "Outside", "Cpk", "Ppk"],
        rows,
        weak,
    )
    charts = [_histogram(*each) for each in survey.results[:_MOST_HISTOGRAMS] if len(each[1])]
    return [*([ChartGallery("Test", charts)] if charts else []), grid]


def _histogram(test: dict[str, Any], values: np.ndarray) -> Chart:
    limits = {side: test[side] for side in ("low", "high") if test[side] is not None}
    ends = [*np.quantile(values, [0.01, 0.99]), *limits.values()]
    margin = 0.1 * np.ptp(ends) or 0.01 * abs(ends[0]) or 1
    span = (min(ends) - margin, max(ends) + margin)
    counts, edges = np.histogram(values.clip(*span), 60, span)
    return Chart(
        test["test"],
        "Results beyond the chart are counted at its ends.",
        f"Result ({test['units']})" if test["units"] else "Result",
        "Dies",
        [Series("Dies", (edges[1:] + edges[:-1]) / 2, counts, "bars", "model")],
        [Mark("x", limit, label=f"{side} limit") for side, limit in limits.items()],
    )
