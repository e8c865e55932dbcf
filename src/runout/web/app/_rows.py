"""What a form's selection and joins make of the files, found by the code that a run uses."""

from typing import Any

import polars as pl

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.roles import Roles
from runout.pipeline.selection import selected_values
from runout.pipeline.spec import Spec, as_list
from runout.read.raw import stack_alike
from runout.read.shaping import load_shaped
from runout.read.table import hints_from
from runout.schema.selection import Selector
from runout.schema.selection.inputs import InputChoice
from runout.schema.units import read_units
from runout.web.app._forms import options_from_form, spec_of
from runout.web.app._wording import Wording
from runout.web.app._workspace import INPUTS, StudyFolder

_MOST_VALUES = 300
_SHOWN = {
    *("selection", "outside_valid_range", "matched_rows", "unmatched_ids", "unmatched_rows"),
    *("joined_by_position", "history", "blend"),
}


def count_rows(study: StudyFolder, question: str, filled: dict[str, Any]) -> dict[str, Any]:
    """The rows of the main input that remain, with a line for each condition and each join."""
    words = _wording(study, question)
    try:
        rows, findings = _read(_unfinished_spec(study, question, filled), _roles(filled))
    except InputError as error:  # usual while a form is being filled
        return {"refusal": words(str(error))}
    notes = (words(finding.message) for finding in findings if finding.kind in _SHOWN)
    return {"rows": rows, "notes": [*dict.fromkeys(notes)]}


def _read(spec: Spec, roles: Roles) -> tuple[int, list[Finding]]:
    sources, options, findings = spec.sources_by_field, spec.read_options, list[Finding]()
    selector = Selector.for_training(spec.where, spec.derive, spec.valid, InputChoice())
    with selector.active():
        if spec.form_hints.main_is_of_units:
            tables, traces = sources[spec.positional], sources.get("traces", ())
            units, _ = read_units(tables, traces, roles, options)
            rows, findings = len(units), [*units.findings]
        else:
            main = load_shaped(sources.pop(spec.positional), options, hints_from([]))
            rows = max((raw.frame.height for raw in stack_alike(main)), default=0)
            for others in sources.values():
                load_shaped(others, options, hints_from([]))
    selector.check_applied()
    return rows, [*findings, *selector.noticed]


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
    targets = filled.get("target") or None
    target = targets[0] if isinstance(targets, list) else targets
    names = ("time", "along", "step", "layout")
    named: dict[str, Any] = {name: filled.get(name) or None for name in names}
    return Roles(as_list(filled.get("id")), target, **named)


def _wording(study: StudyFolder, question: str) -> Wording:
    return Wording(question, [(study.folder / INPUTS / name).as_posix() for name in study.inputs])
