"""What is known: which rows may be learned from, which are only judged, and any labels."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from runout.data.durations import seconds
from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.fleet import time_as_numbers
from runout.data.formatting import counted, number
from runout.questions.anomaly._files import inspected
from runout.questions.anomaly._images import learn_pictures
from runout.questions.anomaly._intake import Intake, take_in
from runout.questions.anomaly._learn import folds_of, require_enough
from runout.questions.anomaly._sheet import Sheet
from runout.questions.anomaly.spec import AnomalySpec
from runout.read import Source, read_table
from runout.schema.error_codes import error_codes
from runout.schema.target import interpret_target
from runout.validation.splits import parts_of

_PARTS_OF_A_BANK = 5
_YES, _NO = {"1", "true", "yes"}, {"0", "false", "no", "normal", "ok", "good", "pass"}


@dataclass(frozen=True)
class Labelled:
    sheet: Sheet
    labels: np.ndarray  # 1 for abnormal, 0 for normal, NaN where not known

    def only(self, wanted: np.ndarray) -> "Labelled":
        return Labelled(self.sheet.only(wanted), self.labels[wanted])


@dataclass(frozen=True)
class Case:
    intake: Intake
    given: Labelled
    learning: np.ndarray  # a mask of the given rows; the others are only judged
    check: Labelled | None
    findings: tuple[Finding, ...]


def open_case(spec: AnomalySpec) -> Case:
    try:
        sheet, intake = take_in(spec)
    except InputError:
        if not (spec.check and spec.target):
            raise
        sheet, intake = take_in(spec.model_copy(update={"target": None}))  # only --check has them
    sheets = [sheet]
    if spec.check:
        kind = intake.file_option or ("traces" if spec.traces else "normal")
        tables, traces = (spec.check * (kind == each) for each in ("normal", "traces"))
        files = spec.check * bool(intake.file_option)
        target = intake.reading["roles"]["target"] or spec.target  # as the files spell it
        sheets.append(intake.reread(tables, traces, spec.read_options, target, files))
    labels, notes = _periods(spec, sheets) if spec.periods else _labels(spec, sheets)
    learning = _learning(spec, sheet)
    if spec.images:
        intake, sheets = _with_oddness(spec, intake, sheets, learning, labels[0])
    if sheet.shape in ("rows", "stream") and not (spec.unlabelled or spec.clean):
        sheets[0] = _without_error_codes(sheet, learning & (labels[0] != 1))
    given, *check = map(Labelled, sheets, labels)
    findings = dict.fromkeys([*(finding for each in sheets for finding in each.findings), *notes])
    return Case(intake, given, learning, check[0] if check else None, (*findings,))


def _without_error_codes(sheet: Sheet, normal: np.ndarray) -> Sheet:
    """Learned as normal, a few readings of -9999 would blind the detectors to that sensor."""
    for place, name in enumerate(sheet.names):
        if codes := error_codes(sheet.values[normal, place]):
            values = sheet.values.copy()
            values[is_code := normal & np.isin(values[:, place], codes), place] = np.nan
            message = (
                f"'{name}' reads {number(codes[0], 6)}, which looks like an error code, in "
                f"{counted(int(is_code.sum()), sheet.noun)} of the normal data. There it counts as "
                "missing; in new data it raises an alarm."
            )
            finding = Finding("error_codes", message, (name,))
            sheet = replace(sheet, values=values, findings=(*sheet.findings, finding))
    return sheet


def _with_oddness(
    spec: AnomalySpec, intake: Intake, sheets: list[Sheet], learning: np.ndarray, labels: np.ndarray
) -> tuple[Intake, list[Sheet]]:
    """Learn what the good pictures look like, and fill the sheets with how odd each picture is."""
    sheet, *others = sheets
    good, bad = learning & (labels != 1), learning & (labels == 1)
    require_enough(sheet, int(good.sum()))
    folds = np.full(len(sheet), -1)
    folds[learning] = folds_of(sheet.only(learning), spec.seed, _PARTS_OF_A_BANK)
    is_unsure = spec.unlabelled or spec.clean or (bad.any() and np.isnan(labels[good]).any())
    inspector, own = learn_pictures(sheet.files, folds, good, is_sure=not is_unsure, seed=spec.seed)
    inspections = [own, *(inspector.inspect(each.files) for each in others)]
    return replace(intake, inspector=inspector), list(map(inspected, sheets, inspections))


def _learning(spec: AnomalySpec, sheet: Sheet) -> np.ndarray:
    if spec.split:
        parts = parts_of(sheet.marks["split"].alias(spec.split))
        return parts["train"] | parts["validation"]
    if (lead := spec.normal_first) is None:
        return np.ones(len(sheet), dtype=bool)
    ranks, sizes = sheet.ranks
    if sheet.shape != "stream":
        ranks = sheet.along.argsort(kind="stable").argsort()
    if lead.isdigit():
        learning = ranks < int(lead)
    elif lead.endswith("%"):
        learning = ranks < sizes * float(lead[:-1]) / 100
    elif sheet.is_dated:
        first = np.fmin.reduceat(sheet.along, sheet.firsts)[sheet.machines]
        learning = sheet.along < first + seconds(lead)
    else:
        raise InputError(f"--normal-first {lead} needs --time with dates. Give a number of rows.")
    if learning.all():
        raise InputError(
            f"--normal-first {lead} covers all {counted(len(sheet), sheet.noun)}, so nothing is "
            "left to judge. Give less, or leave it out."
        )
    return learning


def _labels(spec: AnomalySpec, sheets: list[Sheet]) -> tuple[list[np.ndarray], list[Finding]]:
    columns = [
        sheet.marks.get_column("target", default=pl.repeat(None, len(sheet), eager=True))
        for sheet in sheets
    ]
    every = pl.concat([column.cast(pl.String) for column in columns]).alias(spec.target or "")
    classes, bad, findings = every.drop_nulls().unique().sort().to_list(), [], []
    if spec.target and not classes:
        raise InputError(
            f"--target '{spec.target}' is absent or blank in every row. Check its name, or leave "
            "it out."
        )
    folded = {label.casefold() for label in classes}
    if len(classes) == 1:
        # A single label among blanks marks the abnormal rows; one on every row, the normal.
        is_mark = folded <= _YES or (every.has_nulls() and not folded <= _NO)
        bad = classes * (folded == {spec.positive.casefold()} if spec.positive else is_mark)
    elif spec.positive is None and len(folded & _NO) == 1:
        bad = [label for label in classes if label.casefold() not in _NO]
    elif classes:
        bad = list(interpret_target(every, spec.positive, "classes").bad)
    if bad and spec.positive is None:
        message = f"In '{spec.target}', {listed(bad)} is taken as abnormal. See --positive."
        findings.append(Finding("inferred_role", message, (every.name,)))
    flags = [column.cast(pl.String).is_in(bad).cast(pl.Float64).to_numpy() for column in columns]
    return flags, findings


def _periods(spec: AnomalySpec, sheets: list[Sheet]) -> tuple[list[np.ndarray], list[Finding]]:
    """Rows inside a period are abnormal, and all others normal."""
    if "time" not in sheets[0].marks.columns:
        raise InputError("--periods cannot be placed among rows that have no time. Give --time.")
    labels, findings = [np.zeros(len(sheet)) for sheet in sheets], []
    for source in spec.periods:
        name, frame, ids = _read_periods(source, spec, sheets[0])
        unused = 0
        for row, (start, end) in enumerate(zip(*map(time_as_numbers, frame[:, :2]), strict=True)):
            hits = 0
            for sheet, own in zip(sheets, labels, strict=True):
                inside = (sheet.along >= start) & ~(sheet.along > end)  # no end: not over yet
                for column in ids:
                    wanted = (frame[column][row] or "").casefold().lstrip("0")
                    spelled = sheet.keys[column].str.to_lowercase().str.strip_chars_start("0")
                    inside &= (spelled == wanted).to_numpy()
                own[inside] = 1
                hits += inside.sum()
            unused += not hits
        if unused:
            message = f"{name}: no row lies in {counted(unused, 'period')}. Check times and ids."
            findings.append(Finding("unused_periods", message))
    return labels, findings


def _read_periods(
    source: Source, spec: AnomalySpec, sheet: Sheet
) -> tuple[str, pl.DataFrame, list[str]]:
    """The start, the end and the id columns that the file has."""
    keys = [column.name for column in sheet.keys if column.dtype == pl.String]
    table = read_table(source, spec.read_options, text_columns=keys)
    ids = [name for name in keys if name in table.frame.columns]
    kind = sheet.marks["time"].dtype
    times = [c for c in table.frame if c.dtype == kind and c.name not in ids]
    if len(times) > 2:
        words = ("start", "begin", "from", "end", "stop", "to", "until")
        times = [column for column in times if column.name.lower().startswith(words)]
    if len(times) != 2:
        raise InputError(
            f"{table.name} needs two columns, start and end, with times written as in the "
            f"readings; it has {listed(table.frame.columns)}. Unclear dates need --date-order."
        )
    if len(sheet.machine_names) > 1 and len(ids) < len(keys):
        raise InputError(f"{table.name} does not say which machine. Add {listed(keys)} to it.")
    if (times[0] > times[1]).all():
        times.reverse()
    return table.name, pl.DataFrame([*times, *(table.frame[name] for name in ids)]), ids


def presumed(case: Labelled) -> tuple[Labelled, list[Finding]]:
    """Where only abnormal rows are labelled, the others must stand in for the normal ones."""
    if (case.labels == 0).any() or not (case.labels == 1).any():
        return case, []
    message = (
        "No row is labelled normal, so all unlabelled ones count as normal in the figures. Some "
        "false alarms may be anomalies that were never labelled."
    )
    return replace(case, labels=np.nan_to_num(case.labels)), [Finding("only_bad_labels", message)]
