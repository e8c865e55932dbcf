"""What is known: which rows may be learned from, which are only judged, and any labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from runout.data.durations import seconds
from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.monitoring.behaviour_fit import SensorOptions
from runout.monitoring.fitting import folds_of, require_enough
from runout.monitoring.sensor_data import SensorData
from runout.questions.anomaly._codes import without_codes_in_normal
from runout.questions.anomaly._failures import horizon_of
from runout.questions.anomaly._files import with_heat_maps
from runout.questions.anomaly._images import learn_pictures
from runout.questions.anomaly._inputs import AnomalySchema, read_training_data
from runout.questions.anomaly._judgements import apply_judgements
from runout.questions.anomaly.spec import AnomalySpec
from runout.read.names import find_columns
from runout.schema.periods import label_periods, read_periods
from runout.schema.target import abnormal_flags, as_labels
from runout.validation.splits import split_parts

_PARTS_OF_A_BANK = 5
_CELLS_TO_FIT, _ROWS_TO_FIT, _STRETCH = 5_000_000, 30_000, 300
_Labels = tuple[list[np.ndarray], list[Finding]]  # for the given data, and for any to check


@dataclass(frozen=True)
class AnomalyDataset:
    schema: AnomalySchema
    given: SensorData
    learning: np.ndarray  # a mask of the given rows; the others are only judged
    check: SensorData | None
    findings: tuple[Finding, ...]
    fitted: np.ndarray  # the learning rows, or of a large stream a sample of them
    options: SensorOptions
    horizon: float  # before a failure; 0 without a log
    faults: tuple[np.ndarray, ...] = ()  # the given rows of each alert that was a true fault


def read_dataset(spec: AnomalySpec) -> AnomalyDataset:
    try:
        data, schema = read_training_data(spec)
    except InputError:
        if not (spec.check and spec.target):
            raise
        # Only --check has the labels.
        data, schema = read_training_data(spec.model_copy(update={"target": None}))
    batches = [data]
    if spec.check:
        kind = schema.file_option or ("traces" if spec.traces else "normal")
        tables, traces = (spec.check * (kind == each) for each in ("normal", "traces"))
        files = spec.check * bool(schema.file_option)
        target = schema.reading["roles"]["target"] or spec.target  # as the files spell it
        log = spec.failures, spec.corrective
        batches.append(schema.reread(tables, traces, spec.read_options, target, files, *log))
    labels, notes = _period_labels(spec, batches) if spec.periods else _target_labels(spec, batches)
    batches = [replace(each, labels=own) for each, own in zip(batches, labels, strict=True)]
    data, learning = batches[0], _learning(spec, data)
    faults: tuple[np.ndarray, ...] = ()
    if spec.judgements:
        judged = apply_judgements(spec, data, learning)
        learning, faults, notes = judged.learning, judged.faults, [*notes, *judged.findings]
    normal = learning & (data.labels != 1)
    require_enough(data, int(normal.sum()))
    if spec.images:
        schema, batches = _with_oddness(spec, schema, batches, learning)
    if not (spec.images or spec.unlabelled or spec.clean):
        batches[0] = without_codes_in_normal(data, normal, spec)
    findings = dict.fromkeys([*(finding for each in batches for finding in each.findings), *notes])
    check = batches[1] if spec.check else None
    horizon = horizon_of(data.only(learning), spec.horizon) if data.failures else 0.0
    fitted, options = _sample(spec, data, learning), _sensor_options(spec, data)
    if fitted is not learning:
        message = (
            f"The model was fitted on {fitted.sum():,} of the {learning.sum():,} normal readings, "
            "in stretches spread over each machine's history. All were scored."
        )
        findings[Finding("fitted_on_sample", message)] = None
    return AnomalyDataset(
        schema, batches[0], learning, check, (*findings,), fitted, options, horizon, faults
    )


def _sensor_options(spec: AnomalySpec, data: SensorData) -> SensorOptions:
    def named(patterns: Sequence[str], option: str) -> list[str]:
        return find_columns(patterns, data.names, where="The list of sensors", option=option)

    settings = named(spec.settings, "--settings")
    if len(settings) == len(data.names):
        raise InputError(
            "--settings names every column, so no sensor is left to watch.", option="settings"
        )
    pairs = [text.rsplit("=", 1) for text in spec.deadband]
    deadbands = {n: float(size) for own, size in pairs for n in named([own.strip()], "--deadband")}
    is_believed = spec.target and (data.labels == 0).any()
    return SensorOptions(tuple(settings), deadbands, data.names if is_believed else spec.trust)


def _sample(spec: AnomalySpec, data: SensorData, learning: np.ndarray) -> np.ndarray:
    """Long stretches, since lags and filters need readings that follow on."""
    share = max(_CELLS_TO_FIT / len(data.names), _ROWS_TO_FIT) / learning.sum()
    if (
        not data.is_stream
        or share > 0.7
        or spec.unlabelled
        or spec.clean
        or (data.labels == 1).any()
    ):
        return learning
    machines = data.machines[learning]
    sizes = np.bincount(machines)[machines]
    ranks = np.arange(len(machines)) - machines.searchsorted(machines)
    stretches = np.clip(share * sizes // _STRETCH, 1, 60)
    fitted = learning.copy()
    fitted[learning] = np.abs(ranks * stretches / sizes % 1 - 0.5) * 2 < np.fmax(share, 100 / sizes)
    return fitted


def may_hold_anomalies(spec: AnomalySpec, labels: np.ndarray) -> bool:
    """Whether anomalies may be among the rows that are not labelled abnormal."""
    return spec.unlabelled or spec.clean or bool((labels == 1).any() and np.isnan(labels).any())


def _with_oddness(
    spec: AnomalySpec, schema: AnomalySchema, batches: list[SensorData], learning: np.ndarray
) -> tuple[AnomalySchema, list[SensorData]]:
    """Learn what the good pictures look like, and give each picture its oddness as its values."""
    data, *others = batches
    good = learning & (data.labels != 1)
    folds = np.full(len(data), -1)
    folds[learning] = folds_of(data.only(learning), spec.seed, _PARTS_OF_A_BANK)
    is_sure = not may_hold_anomalies(spec, data.labels[learning])
    detector, own = learn_pictures(data.files, folds, good, is_sure=is_sure, seed=spec.seed)
    heat_maps = [own, *(detector.heat_maps(each.files) for each in others)]
    return replace(schema, image_detector=detector), list(map(with_heat_maps, batches, heat_maps))


def _learning(spec: AnomalySpec, data: SensorData) -> np.ndarray:
    if spec.split:
        parts = split_parts(data.roles["split"].alias(spec.split))
        return parts["train"] | parts["validation"]
    if (lead := spec.normal_first) is None:
        return np.ones(len(data), dtype=bool)
    ranks, sizes = data.time_ranks
    if lead.isdigit():
        learning = ranks < int(lead)
    elif lead.endswith("%"):
        learning = ranks < sizes * float(lead[:-1]) / 100
    elif data.is_dated:
        first = np.fmin.reduceat(data.along, data.firsts)[data.machines]
        learning = data.along < first + seconds(lead)
    else:
        raise InputError(
            f"--normal-first {lead} needs --time with dates. Give a number of rows.",
            option="normal_first",
        )
    if learning.all():
        raise InputError(
            f"--normal-first {lead} covers all {counted(len(data), data.noun)}, so nothing is "
            "left to judge. Give less, or leave it out.",
            option="normal_first",
        )
    return learning


def _target_labels(spec: AnomalySpec, batches: list[SensorData]) -> _Labels:
    columns = [
        data.roles.get_column("target", default=pl.repeat(None, len(data), eager=True))
        for data in batches
    ]
    every = pl.concat([as_labels(column) for column in columns]).alias(spec.target or "")
    if spec.target and not every.count():
        raise InputError(
            f"--target '{spec.target}' is absent or blank in every row. Check its name, or leave "
            "it out.",
            option="target",
        )
    flags, findings = abnormal_flags(every, spec.positive)
    return np.split(flags, np.cumsum([len(column) for column in columns])[:-1]), findings


def _period_labels(spec: AnomalySpec, batches: list[SensorData]) -> _Labels:
    first = batches[0]
    if "time" not in first.roles:
        raise InputError("--periods cannot be placed among rows that have no time. Give --time.")
    keys = [column.name for column in first.keys if column.dtype == pl.String]
    kind, needs_ids = first.roles["time"].dtype, len(first.machine_names) > 1
    periods = [read_periods(one, spec.read_options, keys, kind, needs_ids) for one in spec.periods]
    return label_periods(periods, [(each.keys, each.along) for each in batches])
