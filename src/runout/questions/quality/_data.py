"""The units of a quality study, checked and ready to learn from."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from runout.data.durations import length_along
from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.formatting import counted, verb
from runout.data.traces import Traces
from runout.data.units import Units
from runout.decide import PolicyConstraints, TargetSpec
from runout.features import OutcomeHistory
from runout.functional import check_sensors
from runout.pipeline.attachments.images import ImageSet
from runout.pipeline.attachments.maps import MapPlan, match_maps, read_maps, wafer_table
from runout.pipeline.attachments.rows import RowTable, units_from_files, use_link_as_id
from runout.pipeline.attachments.signals import SignalTable
from runout.pipeline.attachments.units import Attached, Attachments
from runout.pipeline.dataset import Dataset, DatasetBuilder, LabelledUnits
from runout.questions.quality.model import history_outcomes
from runout.questions.quality.spec import QualitySpec
from runout.read import find_column
from runout.read.files import list_pictures, list_recordings
from runout.schema.duplicates import connected_groups
from runout.schema.error_codes import target_without_codes
from runout.schema.free_text import copy_codes
from runout.schema.input_schema import InputSchema
from runout.schema.meaning import Meaning, flag_value, meaning_of
from runout.schema.screening import DURATION, Screening, screen, screen_absences
from runout.schema.target import interpret_target
from runout.schema.text_leaks import screen_texts
from runout.schema.units import read_units
from runout.schema.work_orders.columns import names_a_component

_LARGEST_GROUP = 0.15  # of the units


@dataclass(frozen=True)
class QualityData(Dataset):
    attached: Attached
    texts: tuple[str, ...]  # the inputs that are free text
    history: OutcomeHistory | None  # its features are among the facts of `units`


class _Builder(DatasetBuilder):
    """Screens the traces as far as ``--up-to``, and also which units lack an attached file."""

    def __init__(self, spec: QualitySpec) -> None:
        units, schema, self.attached = _read_inputs(spec)
        target, findings = _target_spec(spec, target_without_codes(units, spec.trust))
        super().__init__(units, schema, target, spec.trust)
        self.spec, self.other_columns = spec, self.attached.plans.columns
        self.findings += findings

    def screen(self, outcomes: LabelledUnits) -> Screening:
        spec, units, plans = self.spec, self.units, self.attached.plans
        check_sensors(spec.steps, [name for traces in units.traces for name in traces.sensors])
        limits = [_extent(spec.up_to, traces, outcomes.learning) for traces in units.traces]
        # A recording's figures are measurements, which may well separate good from bad.
        trust = {*_trusted(spec, units, self.attached), *plans.figures}
        judged = (outcomes.y, self.target.classes, outcomes.sound, trust)
        y, target = outcomes.y[outcomes.sound], self.target
        # Of two systems one counts as bad, but an order may well name its system beforehand.
        said = {(meaning_of(label), flag_value(label)) for label in target.target.classes}
        is_kind = said == {(Meaning.UNKNOWN, None)} and names_a_component(target.name)
        bad = target.is_bad(y) if target.has_bad_units and (spec.positive or not is_kind) else None
        texts, notes = screen_texts(units.facts, outcomes.sound, y, target.classes, bad, trust)
        self.texts = tuple(texts)
        others = screen(self._without_texts(units), *judged, limits)
        facts = (*others.selected.facts, *(name for name in texts if texts[name]))
        selected, found = replace(others.selected, facts=facts), (*notes, *others.findings)
        screening = replace(others, selected=selected, findings=found)
        optional, trainable, findings = screen_absences(plans.presence(units), *judged)
        self.attached = replace(self.attached, plans=replace(plans, optional=optional))
        self.findings += findings
        return replace(screening, trainable=screening.trainable & trainable)


def _read_inputs(spec: QualitySpec) -> tuple[Units, InputSchema, Attached]:
    """Read the training files. The columns that only link or describe files are no inputs."""
    tables, roles, options = list(spec.table), spec.roles, spec.read_options
    pictures = list_pictures(spec.images) if spec.images else None
    recordings = list_recordings(spec.signals, options, spec.id) if spec.signals else None
    wafers, is_table = None, False
    if spec.maps:
        wafers = read_maps(spec.maps, spec.map_roles, options)
        if is_table := not tables and (not spec.traces or spec.target in wafers.facts.columns):
            tables, roles = [wafer_table(wafers)], replace(roles, id=wafers.roles.id)
    if not (tables or spec.traces) and (listing := pictures or recordings):
        units, schema = units_from_files(listing, roles, options)
    else:
        units, schema = read_units(tables, spec.traces, roles, options)
        ids = wafers.roles.id if wafers and not units.roles.id else ()
        if len(ids) > 1 and set(ids) <= set(units.facts.columns):  # such as lot and wafer
            units, schema = read_units(tables, spec.traces, replace(roles, id=ids), options)

    rows, findings = RowTable.of_units(units), list[Finding]()
    maps = plan = None
    if wafers:
        maps, pairing, findings = match_maps(wafers, units, None)
        plan = MapPlan(wafers.roles, pairing, is_table)
    signals = SignalTable.learn(spec, recordings, rows) if recordings else None
    image_set = ImageSet.open(spec, pictures, rows) if pictures else None
    plans = Attachments(
        plan,
        image_set.plan if image_set else None,
        signals.plan if signals else None,
        has_table=bool(tables or spec.traces),
    )
    for pairing in plans.pairings[:1]:
        units, schema = use_link_as_id(units, schema, pairing)
    spent = plans.columns - {signals and signals.plan.speed}
    units = replace(units, facts=units.facts.drop(spent, strict=False))
    attached = Attached(plans, maps, image_set, signals)
    return attached.added_to(units, findings), schema, attached


def read_data(spec: QualitySpec) -> QualityData:
    """Read the inputs, refuse what cannot be learned from and set aside what would mislead."""
    if spec.target is None:
        by_files = not (spec.table or spec.traces or spec.maps)
        raise InputError(
            "Give --target folder if the files lie in a folder per class, --target prefix if their "
            "names begin with it, or a table of outcomes."
            if by_files
            else "Name the column that holds the outcome with --target.",
            option="target",
        )
    builder = _Builder(spec)
    delay = _delay(spec, builder.units)
    built = builder.build()
    texts = tuple(name for name in builder.texts if name in built.inputs.selected.facts)
    data = QualityData(**vars(built), attached=builder.attached, texts=texts, history=None)
    for name in texts:
        data = _with_copies_together(data, name)
    return data if delay is None else _with_history(data, spec, delay)


def _with_copies_together(data: QualityData, name: str) -> QualityData:
    """Keep identical texts on one side of every split: a model could learn them by heart.

    Forward in time that is no flattery, nor where a phrase recurs across so many lots that it
    would tie them all together.
    """
    known, codes = data.dependence, copy_codes(data.units.facts[name])
    groups = connected_groups(len(codes), [known.groups, codes])
    largest, before = (np.bincount(each[data.labelled]).max() for each in (groups, known.groups))
    repeats = len(codes) - len(np.unique(codes))
    if (
        not repeats
        or known.time is not None
        or largest > max(before, _LARGEST_GROUP * len(data.labelled))
    ):
        return data
    message = f"{counted(repeats, 'unit')} {verb(repeats, 'repeat')} the '{name}' of another. "
    if given := data.given:
        crossing = np.isin(codes[given.test], codes[given.learning]).sum()
        message += f"{counted(crossing, 'test unit')} {verb(crossing, 'repeat')} a training unit's"
        message += ", which may flatter the model."
    else:
        message += "Identical texts stay on one side of every split."
    findings = (*data.findings, Finding("duplicate_texts", message, (name,)))
    return replace(data, dependence=replace(known, groups=groups), findings=findings)


def _with_history(data: QualityData, spec: QualitySpec, delay: float) -> QualityData:
    """Add the outcomes of earlier units to the inputs."""
    if data.target.target.is_undecided:
        raise InputError("--known-after needs to know which classes are bad. Give --positive.")
    units, outcome = data.units, np.full(len(data.y), np.nan)
    outcome[data.sound] = history_outcomes(data.target, data.y)[data.sound]
    history = OutcomeHistory.learn(units, outcome, is_rate=data.target.classes > 0, delay=delay)
    return replace(
        data,
        units=replace(units, facts=pl.DataFrame([*units.facts, *history.features(units, outcome)])),
        dependence=replace(data.dependence, delay=delay),
        history=history,
        findings=(*data.findings, _history_finding(history, spec)),
    )


def _target_spec(spec: QualitySpec, column: pl.Series) -> tuple[TargetSpec, list[Finding]]:
    has_limits = spec.bad_below is not None or spec.bad_above is not None
    kind = spec.target_kind or ("number" if has_limits else None)
    target = interpret_target(column, spec.positive, kind)
    if has_limits and target.classes:
        raise InputError(
            "--bad-below and --bad-above need a numeric target; for classes use --positive."
        )
    if spec.imbalance and not target.classes:
        raise InputError(
            f"--imbalance needs classes, and the target '{target.name}' is a number.",
            option="imbalance",
        )
    findings, name = target.assumptions(column, spec.positive, kind), target.name
    if not (target.bad or has_limits) and (spec.costs or spec.demands != PolicyConstraints()):
        why = f"'{name}' is a number, and neither --bad-below nor --bad-above says"
        why = "--positive does not say" if target.classes else why
        message = f"The options for a decision are not used: {why} which units are bad."
        return TargetSpec(target), [*findings, Finding("unused_option", message, (name,))]
    return TargetSpec(target, spec.bad_below, spec.bad_above, spec.costs, spec.demands), findings


def _extent(up_to: str | None, traces: Traces, rows: np.ndarray) -> float | None:
    if up_to is None or not up_to.endswith("%"):
        return None if up_to is None else float(up_to)
    return float(up_to[:-1]) / 100 * float(np.nanmedian(traces.durations[rows]))


def _history_finding(history: OutcomeHistory, spec: QualitySpec) -> Finding:
    shared = tuple(dict.fromkeys(name for key in history.keys for name in key))
    message = "Earlier outcomes are inputs, overall"
    message += f" and by {listed(shared)}" if shared else ""
    message += f", once they are {spec.known_after} old."
    return Finding("earlier_outcomes", f"{message} When scoring, include newly measured outcomes.")


def _trusted(spec: QualitySpec, units: Units, attached: Attached) -> set[str]:
    names = [*units.input_names, *units.roles.id, *[DURATION] * bool(units.traces)]
    names += [*attached.plans.kinds, str(units.roles.target)]
    return {find_column(name, names, where="The input", option="--trust") for name in spec.trust}


def _delay(spec: QualitySpec, units: Units) -> float | None:
    if spec.known_after is None or units.time is None:
        return None
    is_dated = units.time.dtype.is_temporal()
    return length_along(spec.known_after, is_dated, str(units.roles.time), "--known-after")
