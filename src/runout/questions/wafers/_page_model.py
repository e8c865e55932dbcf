"""The sections about a model: its calls, the dies behind them, and how good it is."""

import numpy as np
import polars as pl

from runout.data.content import Block, Cell, ReportTable
from runout.data.formatting import counted, percent
from runout.pipeline.status import CHECK_DATA, STATUS
from runout.pipeline.tables import NEW
from runout.questions.wafers._evaluation import WaferValidation
from runout.questions.wafers._pictures import marked_maps, stacked_maps, wafer_gallery
from runout.questions.wafers._scored import UNLIKE, with_die_keys
from runout.report.sections.common import ranking_chart, table_rows
from runout.report.sections.skill import (
    WEIGHT_WORDS,
    against_baselines,
    confusion_table,
    placed,
    reason_words,
    skill_blocks,
)
from runout.schema.status import OK
from runout.validation.metrics import confusion

_SHOWN, _WORK_LIST, _MOST_DRIVERS, _MOST_CONFUSED = 12, 20, 10, 15


def _calls(validation: WaferValidation, scores: pl.DataFrame) -> tuple[pl.DataFrame, bool]:
    """The rows of the new examples, or else of the held-out ones, and which of those they are."""
    table = scores.with_row_index("row")
    table = table.filter(pl.Series(validation.data.usable), pl.col("fold") != "training")
    new = table.filter(pl.col("fold") == NEW)
    return (new, True) if new.height else (table, False)


def unlike_new(validation: WaferValidation) -> list[str]:
    """The names of the new wafers that are unlike anything seen."""
    calls, are_new = _calls(validation, validation.predictions[:, :-1])
    if not are_new or UNLIKE not in calls.columns:
        return []
    return validation.data.wafers.names[calls.filter(pl.col(UNLIKE) == 1)["row"]].to_list()


def _call_words(row: dict) -> str:
    if row["prediction"] is None:
        return CHECK_DATA
    if "confidence" not in row:
        return f"{row['prediction']:.4g}"
    second = f", also {row['second_pattern']}" if row.get("second_pattern") is not None else ""
    return f"{row['prediction']} ({percent(row['confidence'])}){second}"


def call_blocks(validation: WaferValidation, scores: pl.DataFrame) -> list[Block]:
    data, (calls, are_new) = validation.data, _calls(validation, scores)
    which = "new" if are_new else "past"
    if data.die_inputs:
        return _die_list(validation, calls, which)
    empty = scores.with_row_index("row").filter(~pl.Series(data.usable), pl.col(STATUS) != OK)
    unjudged = pl.concat([empty, calls.filter(pl.col("prediction").is_null())])
    flagged = calls.drop_nulls("prediction")
    if "action" in calls.columns:
        flagged = flagged.filter(pl.col("action") != "pass")
    if "confidence" in calls.columns:
        # One of each call first, so that rare patterns are seen too.
        turn = pl.col("confidence").rank("ordinal", descending=True).over("prediction")
        flagged = flagged.sort(turn, pl.col("confidence"), descending=[False, True])
    shown = [(row["row"], _call_words(row)) for row in flagged.head(_SHOWN).iter_rows(named=True)]
    blocks: list[Block] = []
    if shown:
        blocks.append(_called_maps(validation, f"Calls on {which} wafers", shown))
    unlike = calls.filter(pl.col(UNLIKE) == 1).sort("novelty", descending=True).head(6)
    if unlike.height:
        caption = (
            "Further from every training wafer than 99.5% of those are from other lots. The call "
            "may be wrong: look, and label them."
        )
        odd = [(row["row"], f"called {_call_words(row)}") for row in unlike.iter_rows(named=True)]
        blocks.append(wafer_gallery("Unlike anything seen", caption, data.wafers, odd))
    if flagged.height:
        blocks.append(_nearest(validation, flagged.head(3)))
    if (listed := pl.concat([unjudged, flagged])).height:
        blocks.append(_work_list(validation, listed, which))
    return blocks or [f"None of the {counted(calls.height, which + ' wafer')} needs a look."]


def _called_maps(validation: WaferValidation, title: str, shown: list[tuple[int, str]]) -> Block:
    data, marks = validation.data, []
    if not data.names_patterns:
        return wafer_gallery(title, "Under each is its call.", data.wafers, shown)
    for row, _ in shown:
        predictor = validation.held_out.models[validation.model_of_row[row]]
        marks += predictor.dies_behind(data.examples.take(np.array([row])))
    caption = "The call and its confidence. It rests on the marked dies."
    return marked_maps(
        title, caption, data.wafers, shown, marks, ("Other failure", "Behind the call")
    )


def _nearest(validation: WaferValidation, calls: pl.DataFrame) -> Block:
    data, shown = validation.data, []
    labels = validation.predictions[:, -1]
    for row in calls.iter_rows(named=True):
        shown.append((row["row"], f"called {_call_words(row)}"))
        if (past := data.wafers.names.index_of(row["nearest_1"])) is not None:
            shown.append((past, f"its nearest, labelled {labels[past]}"))
    caption = "Each called wafer, then the past wafer most like it."
    return wafer_gallery("The nearest past wafers", caption, data.wafers, shown)


def _work_list(validation: WaferValidation, calls: pl.DataFrame, which: str) -> ReportTable:
    names, has_faults = validation.data.wafers.names, bool((calls[STATUS] != OK).any())
    rows: list[list[Cell]] = [
        [
            names[row["row"]],
            _call_words(row) + ", unlike anything seen" * bool(row[UNLIKE]),
            row["reason_1"],
            ", ".join(own for key, own in row.items() if key.startswith("nearest_") and own),
            *[row[STATUS]] * has_faults,
        ]
        for row in calls.head(_WORK_LIST).iter_rows(named=True)
    ]
    caption = f"{len(rows)} of {calls.height:,}; predictions.csv has them all. "
    caption += reason_words(validation.data.target)
    columns = ["Wafer", "Call", "Main reason", "Nearest past wafers", *["Status"] * has_faults]
    return ReportTable(f"The {which} wafers to look at", caption, columns, rows)


def _die_list(validation: WaferValidation, calls: pl.DataFrame, which: str) -> list[Block]:
    if "action" not in calls.columns:
        return []
    flagged = calls.filter(pl.col("action") != "pass").sort("probability", descending=True)
    if not flagged.height:
        return [
            f"None of the {counted(calls.height, which + ' die')} is risky enough to hold back."
        ]
    keys = with_die_keys(validation.data.wafers, pl.DataFrame())
    shown, titles = flagged.head(_WORK_LIST), {"probability": "Risk", "action": "Action"}
    titles |= {"reason_1": "Main reason", "reason_2": "Second reason"}
    titles |= {STATUS: "Status"} if (shown[STATUS] != OK).any() else {}
    columns, cells = table_rows(shown, titles, {"probability": percent})
    rows = [[*map(str, keys.row(row)), *own] for row, own in zip(shown["row"], cells, strict=True)]
    caption = f"{len(rows)} of {flagged.height:,}; predictions.csv has them all. {WEIGHT_WORDS}"
    return [ReportTable(f"The riskiest {which} dies", caption, [*keys.columns, *columns], rows)]


def baseline_blocks(validation: WaferValidation) -> list[Block]:
    performance, data = validation.performance, validation.data
    if performance.target.classes <= 2:
        time = None if data.die_inputs else validation.splitter.time
        return skill_blocks(performance, *placed(validation.rows, time))
    rows: list[list[Cell]] = [[name, *own.values()] for name, own in validation.by_pattern.items()]
    caption = "Precision is how often the call is right, recall how much is found; F1 joins both."
    caption += " A mixture counts for each of its patterns." * data.patterns.is_mixed
    columns = ["Class", f"{data.noun.capitalize()}s", "Precision", "Recall", "F1"]
    return [
        ReportTable("Class by class", caption, columns, rows),
        _confusion(validation),
        against_baselines(performance, None),
    ]


def _confusion(validation: WaferValidation) -> ReportTable:
    performance, names = validation.performance, validation.data.target.target.classes
    if len(names) <= _MOST_CONFUSED:
        return confusion_table(performance, "call")
    counts = confusion(performance.y, performance.predictions.prediction, len(names))
    wrong = counts * (1 - np.eye(len(names), dtype=np.int64))
    worst = np.argsort(-wrong, axis=None, kind="stable")[:_MOST_CONFUSED]
    rows: list[list[Cell]] = [
        [names[a], names[b], int(wrong[a, b]), int(counts[a].sum())]
        for a, b in np.column_stack(np.divmod(worst, len(names)))
        if wrong[a, b]
    ]
    columns = ["True class", "Called", "Times", "Out of"]
    return ReportTable("Which classes are confused", "The commonest mistakes.", columns, rows)


def why_blocks(validation: WaferValidation) -> list[Block]:
    data, drivers = validation.data, validation.drivers[:_MOST_DRIVERS]
    names, shares = [d.source for d in drivers], [100 * d.share for d in drivers]
    caption = "Each source's share in the reasons for the calls."
    blocks: list[Block] = [
        ranking_chart("What the calls rest on", caption, "Share (%)", "Share", names, shares)
    ]
    if data.target.classes and not data.die_inputs:
        y, stacks = data.y[data.labelled], []
        for code in np.unique(y).astype(np.int64):
            if data.patterns.membership[code].sum() <= 1:
                own = data.labelled[y == code]
                stacks.append((data.target.target.classes[code], own, counted(len(own), "wafer")))
        caption = "The labelled wafers of each class, stacked. What lies anywhere fades out."
        blocks.append(stacked_maps("What each class looks like", caption, data.wafers, stacks))
    return blocks
