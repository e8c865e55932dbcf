"""The sections about a model: its calls, the dies behind them, and how good it is."""

import numpy as np
import polars as pl

from runout.data.content import Block, Cell, Chart, ReportTable, Series
from runout.data.formatting import counted, percent
from runout.questions.wafers._evaluation import WaferValidation
from runout.questions.wafers._pictures import gallery, marked_maps, stacked_maps
from runout.questions.wafers._predictor import member_answers
from runout.questions.wafers._scored import UNLIKE, has_call, with_die_keys
from runout.report.sections.skill import against_baselines, placed, skill_blocks
from runout.validation.metrics import confusion

_SHOWN, _WORK_LIST, _MOST_DRIVERS, _MOST_CONFUSED = 12, 20, 10, 15


def _calls(run: WaferValidation) -> tuple[pl.DataFrame, bool]:
    """The rows of the new subjects, or else of the held-out ones, and which of those they are."""
    table = run.predictions.select(pl.nth(range(run.predictions.width - 1))).with_row_index("row")
    dies = run.data.wafers.dies if run.data.die_inputs else None
    usable = dies.passed if dies else run.data.subjects.measures.is_known
    table = table.filter(pl.Series(usable), pl.col("fold") != "training")
    new = table.filter(pl.col("fold") == "new")
    return (new, True) if new.height else (table, False)


def unlike_new(run: WaferValidation) -> list[str]:
    """The names of the new wafers that are unlike anything seen."""
    calls, are_new = _calls(run)
    if not are_new or UNLIKE not in calls.columns:
        return []
    return run.data.wafers.names[calls.filter(pl.col(UNLIKE) == 1)["row"]].to_list()


def _call_words(row: dict) -> str:
    if "confidence" not in row:
        return f"{row['prediction']:.4g}"
    second = f", also {row['second_pattern']}" if row.get("second_pattern") is not None else ""
    return f"{row['prediction']} ({percent(row['confidence'])}){second}"


def call_blocks(run: WaferValidation) -> list[Block]:
    data, (calls, are_new) = run.data, _calls(run)
    which = "new" if are_new else "held-out"
    if data.die_inputs:
        return _die_list(run, calls, which)
    flagged = calls.filter(pl.col("action") != "pass") if "action" in calls.columns else calls
    if "confidence" in calls.columns:
        # One of each call first, so that rare patterns are seen too.
        turn = pl.col("confidence").rank("ordinal", descending=True).over("prediction")
        flagged = flagged.sort(turn, pl.col("confidence"), descending=[False, True])
    shown = [(row["row"], _call_words(row)) for row in flagged.head(_SHOWN).iter_rows(named=True)]
    blocks: list[Block] = []
    if shown:
        blocks.append(_with_evidence(run, f"Calls on {which} wafers", shown))
    unlike = calls.filter(pl.col(UNLIKE) == 1).sort("novelty", descending=True).head(6)
    if unlike.height:
        caption = (
            "Further from every training wafer than 99.5% of those are from other lots. The call "
            "may be wrong: look, and label them."
        )
        odd = [(row["row"], f"called {_call_words(row)}") for row in unlike.iter_rows(named=True)]
        blocks.append(gallery("Unlike anything seen", caption, data.wafers, odd))
    if flagged.height:
        blocks += [_nearest(run, flagged.head(3)), _work_list(run, flagged, which)]
    return blocks or [f"None of the {counted(calls.height, which + ' wafer')} needs a look."]


def _with_evidence(run: WaferValidation, title: str, shown: list[tuple[int, str]]) -> Block:
    data, marks = run.data, []
    if not data.names_patterns:
        return gallery(title, "Under each is its call.", data.wafers, shown)
    for row, _ in shown:
        predictor, own = run.held_out.models[run.scorers[row]], data.subjects.take(np.array([row]))
        outlook = predictor.outlook(member_answers(predictor.panel, own))
        assert own.maps is not None
        marks.append(
            predictor.evidence(own.maps, outlook).dies_behind(0) & has_call(predictor, outlook)[0]
        )
    caption = "The call and its confidence. It rests on the marked dies."
    return marked_maps(
        title, caption, data.wafers, shown, marks, ("Other failure", "Behind the call")
    )


def _nearest(run: WaferValidation, calls: pl.DataFrame) -> Block:
    data, shown = run.data, []
    labels = run.predictions[:, -1]
    for row in calls.iter_rows(named=True):
        shown.append((row["row"], f"called {_call_words(row)}"))
        if (past := data.wafers.names.index_of(row["nearest_1"])) is not None:
            shown.append((past, f"its nearest, labelled {labels[past]}"))
    caption = "Each called wafer, then the past wafer most like it."
    return gallery("The nearest past wafers", caption, data.wafers, shown)


def _work_list(run: WaferValidation, calls: pl.DataFrame, which: str) -> ReportTable:
    names = run.data.wafers.names
    rows: list[list[Cell]] = [
        [
            names[row["row"]],
            _call_words(row) + ", unlike anything seen" * row[UNLIKE],
            row["reason_1"],
            ", ".join(own for key, own in row.items() if key.startswith("nearest_") and own),
        ]
        for row in calls.head(_WORK_LIST).iter_rows(named=True)
    ]
    unit = "log-odds" if run.data.aim.classes else f"units of {run.data.aim.name}"
    caption = (
        f"{len(rows)} of {calls.height:,}; predictions.csv has them all. Reasons are in {unit}."
    )
    return ReportTable(
        f"The {which} wafers to look at",
        caption,
        ["Wafer", "Call", "Main reason", "Nearest past wafers"],
        rows,
    )


def _die_list(run: WaferValidation, calls: pl.DataFrame, which: str) -> list[Block]:
    if "action" not in calls.columns:
        return []
    flagged = calls.filter(pl.col("action") != "pass").sort("probability", descending=True)
    if not flagged.height:
        return [
            f"None of the {counted(calls.height, which + ' die')} is risky enough to hold back."
        ]
    keys = with_die_keys(run.data.wafers, pl.DataFrame())
    rows: list[list[Cell]] = [
        [
            *map(str, keys.row(row["row"])),
            percent(row["probability"]),
            row["action"],
            row["reason_1"],
            row["reason_2"],
        ]
        for row in flagged.head(_WORK_LIST).iter_rows(named=True)
    ]
    caption = (
        f"{len(rows)} of {flagged.height:,}; predictions.csv has them all. Reasons are in log-odds."
    )
    return [
        ReportTable(
            f"The riskiest {which} dies",
            caption,
            [*keys.columns, "Risk", "Action", "Main reason", "Second reason"],
            rows,
        )
    ]


def skill_of(run: WaferValidation) -> list[Block]:
    record, data = run.performance, run.data
    if record.aim.classes <= 2:
        time = None if data.die_inputs else run.splitter.time
        return skill_blocks(record, *placed(run.rows, time))
    rows: list[list[Cell]] = [[name, *own.values()] for name, own in run.by_pattern.items()]
    caption = "Precision is how often the call is right, recall how much is found; F1 joins both."
    caption += " A mixture counts for each of its patterns." * data.patterns.is_mixed
    columns = ["Class", f"{data.noun.capitalize()}s", "Precision", "Recall", "F1"]
    return [
        ReportTable("Class by class", caption, columns, rows),
        _confusion(run),
        against_baselines(record, None),
    ]


def _confusion(run: WaferValidation) -> ReportTable:
    record, names = run.performance, run.data.aim.target.classes
    counts = confusion(record.y, record.outlook.prediction, len(names))
    if len(names) <= _MOST_CONFUSED:
        rows: list[list[Cell]] = [
            [name, *row] for name, row in zip(names, counts.tolist(), strict=True)
        ]
        caption = "A row per true class and a column per call; the diagonal is right."
        return ReportTable("Which classes are confused", caption, ["True class", *names], rows)
    wrong = counts * (1 - np.eye(len(names), dtype=np.int64))
    worst = zip(
        *np.unravel_index(
            np.argsort(-wrong, axis=None, kind="stable")[:_MOST_CONFUSED], wrong.shape
        ),
        strict=True,
    )
    rows = [
        [names[a], names[b], int(wrong[a, b]), int(counts[a].sum())]
        for a, b in worst
        if wrong[a, b]
    ]
    return ReportTable(
        "Which classes are confused",
        "The commonest mistakes.",
        ["True class", "Called", "Times", "Out of"],
        rows,
    )


def why_blocks(run: WaferValidation) -> list[Block]:
    data, drivers = run.data, run.drivers[:_MOST_DRIVERS]
    series = Series(
        "Share", [d.source for d in drivers], [100 * d.share for d in drivers], "hbars", "model"
    )
    caption = "Each source's share of the Shapley values behind the held-out calls."
    blocks: list[Block] = [Chart("What the calls rest on", caption, "Share (%)", "", [series])]
    if data.aim.classes and not data.die_inputs:
        y, stacks = data.y[data.labelled], []
        for code in np.unique(y).astype(np.int64):
            if data.patterns.membership[code].sum() <= 1:
                own = data.labelled[y == code]
                stacks.append((data.aim.target.classes[code], own, counted(len(own), "wafer")))
        caption = "The labelled wafers of each class, stacked. What lies anywhere fades out."
        blocks.append(stacked_maps("What each class looks like", caption, data.wafers, stacks))
    return blocks
