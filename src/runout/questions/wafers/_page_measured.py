"""The section about a measurement: contours, the radial profile and Zernike terms."""

import numpy as np
import polars as pl

from runout import spatial
from runout.data.content import Block, Cell, Chart, ReportTable, Series
from runout.data.examples import sample_rows
from runout.data.formatting import counted, number
from runout.data.maps import Sites
from runout.questions.wafers._pictures import stacked_maps, wafer_gallery
from runout.spatial.survey import WaferSurvey

WAFER_AXIS = "Wafer, in the input's order"


def measured_blocks(survey: WaferSurvey, value: int) -> list[Block]:
    wafers, sites = survey.wafers, survey.wafers.maps
    assert isinstance(sites, Sites)
    name = sites.names[value]
    mean, spread = survey.moments(name)
    if not len(known := np.flatnonzero(~np.isnan(mean))):
        return [f"'{name}' is blank at every site."]
    worst = known[np.argsort(-spread[known], kind="stable")[:12]]
    shown = [
        (row, f"mean {number(mean[row], 4)}, deviation {number(spread[row])}") for row in worst
    ]
    stacks = [("All wafers", known, counted(len(known), "wafer"))]
    stacks += [
        (f"Cluster {k + 1}", own, counted(len(own), "wafer"))
        for k, own in enumerate(survey.clusters)
        if len(survey.clusters) > 1
    ]
    blocks: list[Block] = [
        wafer_gallery(
            "The least uniform wafers", "Contours between the sites.", wafers, shown, value
        )
    ]
    if len(known) > 1:
        caption = "The mean contours of all wafers, and of each cluster of like maps."
        blocks.append(stacked_maps("Stacked maps and clusters", caption, wafers, stacks, value))
    blocks.append(_radial_profile(sites, value, sample_rows(known, 500), mean))
    if len(known) > 1:
        low, high = (mean - spread)[known], (mean + spread)[known]
        series = [Series(name, known + 1, mean[known], "points", "model", low, high)]
        caption = "Each wafer's mean, with one deviation of its sites to either side."
        blocks.append(Chart("From wafer to wafer", caption, WAFER_AXIS, name, series))
    caption = (
        f"Each term's root mean square over the wafer, in the unit of {name}. A mean is the tool's "
        "signature; a spread is what changes between wafers."
    )
    rows: list[list[Cell]] = [
        [words.capitalize(), *rest] for words, *rest in survey.strongest_terms(name)
    ]
    if rows:
        blocks.append(ReportTable("Zernike terms", caption, ["Term", "Mean", "Spread"], rows))
    return blocks


def _radial_profile(sites: Sites, value: int, rows: np.ndarray, mean: np.ndarray) -> Chart:
    each = [sites.of_wafer(row) for row in rows]
    points = pl.DataFrame(
        {
            "radius": np.concatenate([np.hypot(*spatial.to_unit_disc(at).T) for at, _ in each]),
            "gap": np.concatenate(
                [own[:, value] - mean[row] for row, (_, own) in zip(rows, each, strict=True)]
            ),
        }
    ).drop_nans()
    gap = pl.col("gap")
    rings = points.group_by(ring=(10 * pl.col("radius")).round()).agg(
        100 * pl.col("radius").mean(), gap.mean(), low=gap.quantile(0.1), high=gap.quantile(0.9)
    )
    radius, middle, low, high = rings.sort("ring").drop("ring").to_numpy().T
    return Chart(
        "From centre to edge",
        "The mean at each radius; the band holds 80% of the readings.",
        "Radius (% of the outermost site's)",
        f"{sites.names[value]} less its wafer's mean",
        [Series("Mean", radius, middle, "line", "model", low, high)],
    )
