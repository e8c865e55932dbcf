"""How often a fault that is planted in a real file is among the first five incidents."""

from functools import partial

import numpy as np
import polars as pl
from common import DATA, run_chosen

from runout.survey.control import chart_columns
from runout.survey.incidents import merge_alerts
from runout.survey.table import SurveyTable

RUNS = 10
FILES = {
    "batadal": ("batadal/test_dataset.csv.gz", ","),
    "moulding": ("moulding/data.csv", ";"),
    "tablets": ("pharma-tablets/Laboratory.csv", ";"),
    "turbines": ("edp-wind/daily.csv.gz", ","),
    "welding": ("spot-welding/data.csv.gz", ","),
}
# Robust deviations, rows and columns.
FAULTS = {"spike": (90, 1, 1), "shift": (90, 30, 1), "small": (15, 30, 1), "broad": (10, 10, 5)}


def leads(frame, rng, size, length, width):
    at, names = rng.integers(len(frame) - length), rng.choice(frame.columns, width, replace=False)
    own, is_hit = pl.col(*names), pl.int_range(pl.len()).is_between(at, at + length, "left")
    spread = (own.quantile(0.9) - own.quantile(0.1)) / 2.563
    table = SurveyTable.arranged("", frame.with_columns(own + size * spread * is_hit))
    return any(
        {*names} & {*one.columns} and at - length < one.lead.places[1] < at + 2 * length
        for one in merge_alerts(chart_columns(table, frame.columns).alerts, None)[:5]
    )


def study(path, separator):
    frame = pl.read_csv(DATA / path, separator=separator, infer_schema_length=None)
    full = (c for c in frame if c.dtype.is_numeric() and c.null_count() < len(c) / 20)
    frame = pl.DataFrame([c.cast(pl.Float64) for c in full if c.n_unique() > 20])
    rng = np.random.default_rng(0)
    found = {
        name: sum(leads(frame, rng, *own) for _ in range(RUNS)) for name, own in FAULTS.items()
    }
    return f"of {RUNS} in {frame.width} columns: {found}"


if __name__ == "__main__":
    run_chosen({name: partial(study, *file) for name, file in FILES.items()})
