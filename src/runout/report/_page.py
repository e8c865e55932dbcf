"""Assembles a page, its styles and its scripts into one HTML file."""

import base64
import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import Any, get_args

import jinja2

from runout.data import content
from runout.data.content import (
    Block,
    ChartGallery,
    Drawing,
    Page,
    PictureGrid,
    ReportTable,
    Section,
)
from runout.data.findings import Finding
from runout.report._charts import chart_view
from runout.report._grids import grid_view
from runout.report._limits import Limits, cut_note
from runout.report._network import network_view
from runout.report._pictures import pictures_view
from runout.report._profilers import lookup_view, profiler_view, what_if_view
from runout.report._reasons import beeswarm_view, waterfall_view
from runout.report._views import ChartView

MOST_BYTES = 9_500_000
_FOLDED = {"evidence": "Evidence", "method": "Method"}
_MOST_FIGURES = 3  # charts and tables
_ASSETS = Path(__file__).parent / "assets"
_SCRIPTS = (
    "labels.js",
    "charts.js",
    "profilers.js",
    "units.js",
    "network.js",
    "fit.js",
    "report.js",
)
_VIEWS: dict[type, Callable[[Any, Limits], ChartView]] = {
    content.Chart: chart_view,
    content.Beeswarm: beeswarm_view,
    content.Waterfall: waterfall_view,
    content.WhatIf: what_if_view,
    content.UnitLookup: lookup_view,
    content.Profiler: profiler_view,
    content.NetworkDiagram: network_view,
}


def render(page: Page) -> str:
    """The page as one HTML document that needs no network and stays under 10 MB."""
    limits = Limits()
    while True:
        # A file name may hold lone surrogates, which no file could then store.
        html = _render(page, limits).encode("utf-8", errors="replace")
        if len(html) <= MOST_BYTES or limits.blocks == 1:
            return html.decode("utf-8")
        limits = limits.halved()


def _render(page: Page, limits: Limits) -> str:
    arranged = _arranged(page.sections)
    sections = arranged[: limits.blocks]
    has_charts = any(isinstance(b, Drawing | ChartGallery) for one in sections for b in one.blocks)
    has_tables = any(isinstance(b, ReportTable) for one in sections for b in one.blocks)
    scripts = _scripts(has_charts) if has_charts or has_tables else {}
    return _template().render(
        page=page,
        clip=limits.clip,
        figures=page.figures[: limits.blocks],
        sections=[
            (one.title, _FOLDED.get(one.part), list(_runs(one.blocks, limits))) for one in sections
        ],
        notes=cut_note(len(sections), len(arranged), "sections"),
        style=(_ASSETS / "report.css").read_text(encoding="utf-8"),
        scripts=scripts.values(),
        script_sources=" ".join(f"'sha256-{digest}'" for digest in scripts) or "'none'",
    )


def _arranged(sections: Sequence[Section]) -> list[Section]:
    """In the order of their parts. The rest of a long answer or why leads the evidence."""
    leads, rests = [], []
    for one in sections:
        figures = [i for i, block in enumerate(one.blocks) if not isinstance(block, str | Finding)]
        if one.part in ("answer", "why") and len(figures) > _MOST_FIGURES:
            end = figures[_MOST_FIGURES - 1] + 1
            rests.append(Section(f"{one.title}, continued", one.blocks[end:]))
            one = replace(one, blocks=one.blocks[:end])
        leads.append(one)
    order = get_args(content.ReportPart)
    return sorted([*rests, *leads], key=lambda one: order.index(one.part))


def _runs(blocks: Sequence[Block], limits: Limits) -> Iterator[tuple[str, list[Any]]]:
    """Neighbouring blocks of one kind: charts share a row, and findings a list."""
    shown = blocks[: limits.blocks]
    views = (_view(block, limits) for block in shown)
    for kind, run in groupby(views, key=lambda view: view[0]):
        yield kind, [view for _, view in run]
    if notes := cut_note(len(shown), len(blocks), "items of this section"):
        yield "paragraphs", notes


def _view(block: Block, limits: Limits) -> tuple[str, Any]:
    if isinstance(block, Drawing):
        return "charts", _VIEWS[type(block)](block, limits)
    if isinstance(block, ChartGallery):
        charts = [chart_view(chart, limits) for chart in block.charts[: limits.blocks]]
        return "galleries", (block.label, charts)
    if isinstance(block, PictureGrid):
        return "pictures", pictures_view(block, limits)
    if isinstance(block, ReportTable):
        return "grids", grid_view(block, limits)
    return ("findings", block) if isinstance(block, Finding) else ("paragraphs", block)


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_ASSETS),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template("report.html")


@cache
def _scripts(has_charts: bool) -> dict[str, str]:
    """The only scripts that the page's security policy lets run, by their digest."""
    plotly = find_spec("plotly")  # found, not imported: only its data file is needed
    if plotly is None or plotly.origin is None:
        raise ModuleNotFoundError("Reports need plotly: pip install plotly", name="plotly")
    library = Path(plotly.origin).parent / "package_data" / "plotly.min.js"
    own = "\n".join((_ASSETS / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    sources = [library.read_text(encoding="utf-8")] * has_charts + [f'"use strict";\n{own}']
    return {base64.b64encode(hashlib.sha256(s.encode()).digest()).decode(): s for s in sources}
