"""What a form's selection and joins make of the files, found by the code that a run uses."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.data.maps import MapRoles
from runout.data.roles import Roles, TruthRoles
from runout.data.units import Units
from runout.pipeline.selection import selected_values
from runout.pipeline.spec import Spec, as_list
from runout.read.raw import stack_alike
from runout.read.shaping import load_shaped
from runout.read.table import hints_from
from runout.schema.fleet import read_fleet
from runout.schema.fleet.attributes import learn_attributes
from runout.schema.fleet.files import read_fleet_files
from runout.schema.fleet.plant import with_attributes
from runout.schema.maps import read_wafers
from runout.schema.selection import Selector
from runout.schema.selection.inputs import InputChoice
from runout.schema.units import read_units
from runout.survey.inputs import read_inputs
from runout.survey.links import link_files
from runout.web.app._forms import options_from_form, spec_of
from runout.web.app._wording import Wording
from runout.web.app._workspace import INPUTS, StudyFolder

_MOST_VALUES = 300
_SHOWN = {
    *("selection", "outside_valid_range", "matched_rows", "unmatched_ids", "unmatched_rows"),
    *("joined_by_position", "history", "blend", "blank_role"),
}


def count_rows(study: StudyFolder, question: str, filled: dict[str, Any]) -> dict[str, Any]:
    """The rows of the main input that remain, with a line for each condition and each join."""
    words = _wording(study, question)
    try:
        spec = _unfinished_spec(study, question, filled)
        selector = Selector.for_training(spec.where, spec.derive, spec.valid, InputChoice())
        with selector.active():
            rows, noun, findings = _read(spec, filled)
        selector.check_applied()
    except InputError as error:  # usual while a form is being filled
        return {"refusal": words(str(error))}
    notes = (words(one.message) for one in (*findings, *selector.noticed) if one.kind in _SHOWN)
    return {"rows": rows, "noun": noun, "notes": [*dict.fromkeys(notes)]}


def _read(spec: Spec, filled: dict[str, Any]) -> tuple[int, str, Sequence[Finding]]:
    """A count, what it counts, and the findings of the joins."""
    sources, options, hints = spec.sources_by_field, spec.read_options, spec.form_hints
    main, traces, roles = sources[spec.positional], sources.get("traces", ()), _roles(filled)
    joins = hints.joins if len(main) > 1 else None
    if hints.joins == "maps":
        named: dict[str, Any] = {n: filled.get(n) or None for n in ("x", "y", "bin", "target")}
        dies = MapRoles(roles.id, value=as_list(filled.get("value")), **named)
        wafers = read_wafers(main, dies, options)
        return len(wafers), "wafer", wafers.findings
    if joins == "survey":
        found = read_inputs(main, roles, options, {})
        others = enumerate(found.tables[1:], 1)
        links = (link_files(one, found.tables, found.plan.related.get(k)) for k, one in others)
        notes = [_matched(one.file, one.shared, one.main_ids, "id", one.on) for one in links]
        return len(found.tables[0]), "row", notes
    if main and not traces and (sources.get("failures") or (joins == "fleet" and roles.time)):
        return _read_fleet(spec, Roles(roles.id, time=roles.time))
    if traces or joins or hints.main_is_of_units or filled.get("truth"):
        units, _ = read_units(sources[hints.unit_tables or spec.positional], traces, roles, options)
        return len(units), "unit" if traces else "row", [*_blanks(units, filled), *units.findings]
    given = filter(None, [sources.pop(spec.positional), *sources.values()])
    tables = [stack_alike(load_shaped(own, options, hints_from([]))) for own in given]
    return max((raw.frame.height for own in tables[:1] for raw in own), default=0), "row", ()


def _blanks(units: Units, filled: dict[str, Any]) -> list[Finding]:
    """Such rows are counted, but a study learns nothing from them."""
    roles = ("target", "truth", "score", "between", "factors")
    named = {name for role in roles for name in as_list(filled.get(role))}
    return [
        Finding("blank_role", f"'{column.name}' is blank in {column.null_count():,} of them.")
        for column in (units.target, *units.facts)
        if column is not None and column.name in named and column.null_count()
    ]


def _read_fleet(spec: Spec, roles: Roles) -> tuple[int, str, Sequence[Finding]]:
    sources, options = spec.sources_by_field, spec.read_options
    fleet, schema = read_fleet(sources[spec.positional], roles, options, needs_sensors=False)
    if not sources.get("failures"):
        return len(fleet.rows), "row", fleet.findings
    files = read_fleet_files(fleet, schema, sources, options)
    logged = [*fleet.columns.columns, *(n for own in files.events for n in own.columns.columns)]
    keyed = [learn_attributes("", own, fleet.roles.id, logged, (), []) for own in files.attributes]
    fleet = with_attributes(files, keyed)[0].fleet
    notes = [
        _matched(log.name, (log.machines >= 0).sum(), len(log), "row", log.ids.columns)
        for log in files.logs
        if log.ids.width
    ]
    return len(fleet.rows), "row", [*notes, *fleet.findings]


def _matched(name: str, matched: int, of: int, noun: str, key: Sequence[str]) -> Finding:
    words = (
        f"matched {matched:,} of {counted(of, noun)} by {listed(key)}" if key else "no shared id"
    )
    return Finding("matched_rows", f"{name}: {words}.")


def column_values(
    study: StudyFolder, question: str, filled: dict[str, Any], column: str
) -> dict[str, Any]:
    """A column as a condition sees it: its kind, its range, and its values if they are few."""
    try:
        spec = _unfinished_spec(study, question, filled | {"where": None})
        values = selected_values(spec, column, "")[1].drop_nulls().unique().sort()
    except InputError:  # as for a column that only a join makes; the count will name any fault
        values = pl.Series(dtype=pl.Float64)
    kind = {pl.Float64: "number", pl.String: "text"}.get(type(values.dtype), "time")
    values = values.dt.to_string("%F") if kind == "time" else values
    is_listed = len(values) <= _MOST_VALUES and kind != "time"
    listed = values.to_list() if is_listed else []
    return {"kind": kind, "low": values.first(), "high": values.last(), "values": listed}


def _unfinished_spec(study: StudyFolder, question: str, filled: dict[str, Any]) -> Spec:
    """The files, and the options that all questions share. The others may still be missing."""
    own = spec_of(question)
    names = {*Spec.model_fields, *own.source_fields()}
    options = options_from_form(study, question, {n: filled[n] for n in names & filled.keys()})
    sources: dict[str, Any] = {
        name: tuple((study.folder / source).as_posix() for source in options.pop(name, ()))
        for name in own.source_fields()
    }
    return own.model_construct(**dict(Spec.checked(options)), **sources)


def _roles(filled: dict[str, Any]) -> Roles:
    """Those that decide which table holds the units, and how the others join it."""
    targets = filled.get("target") or filled.get("truth") or None
    target = targets[0] if isinstance(targets, list) else targets
    names = ("time", "along", "step", "layout")
    named: dict[str, Any] = {name: filled.get(name) or None for name in names}
    kind = TruthRoles if filled.get("truth") else Roles
    return kind(as_list(filled.get("id")), target, **named)


def _wording(study: StudyFolder, question: str) -> Wording:
    return Wording(question, [(study.folder / INPUTS / name).as_posix() for name in study.inputs])
