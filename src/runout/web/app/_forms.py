"""A question's form from its spec, and a spec from a filled form."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import PurePath
from typing import Any

from runout.data.errors import InputError
from runout.pipeline.calls import as_word
from runout.pipeline.registry import QUESTIONS, module_of
from runout.pipeline.spec import Option, Spec, as_texts, flag
from runout.web.app._numbers import with_plain_numbers
from runout.web.app._workspace import INPUTS, StudyFolder

# An option whose value is a folder or another computer would reach beyond the workbench.
_OUTSIDE = {"ADDRESS", "DIR", "NAME|DIR", "URL"}
_FROM_THE_STUDY = "{} must be chosen from this study's files."
_FOR_SCRIPTS = {"rows_at_once"}
_ITEM = re.compile(r"""(?:'[^']*'|"[^"]*"|[^;])+""")  # in a field, a semicolon parts expressions
_CONTROLS = {"FILE": "files", "MODEL": "files", "COL": "column"}
_CONTROLS |= dict.fromkeys(("COL,...", "PATTERN,..."), "columns")
# Roles mean the same in every question, so one list says which a newcomer sees first.
_FIRST = {
    *("target", "id", "time", "along", "group", "failed", "all_failed", "age", "truth", "score"),
    *("x", "y", "bin", "horizon", "limit", "evidence", "indicator", "fails_at", "sample_rate"),
    *("cost_miss", "cost_false_alarm", "cost_inspect", "censored"),
    *("factors", "goal", "suggest"),
    *("between", "change_at", "adjust", "margin"),
    *("bounds", "settings", "normal_first", "unlabelled", "cost", "downtime"),
    *("where", "derive", "link", "by"),
}
_LABELS = {
    "cost_miss": "Cost of a miss",
    "cost_false_alarm": "Cost of a false alarm",
    "cost_inspect": "Cost of an inspection",
    "where": "Only rows where",
    "derive": "New columns",
    "link": "Join tables by",
    "by": "Answer for each",
    "file": "Data",
    "normal": "Normal data",
    "check": "Data to check",
    "periods": "Abnormal periods",
}
# What is built from lists needs no word on how to spell it.
_HELP = {
    "where": "A row must meet every condition.",
    "derive": "Computed from the other columns of a row, also in new data.",
    "link": "Needed only where the two columns have different names.",
    "inputs": "Use only these columns. Under “Another name…”, * and ? are wildcards.",
    "deadband": "No deviation of a sensor within this size, in its own units, is an alarm.",
    "goal": "What each outcome should be.",
    "bounds": "What a factor may be set to (default: what has been tried).",
}


def spec_of(question: object) -> type[Spec]:
    if question not in list(QUESTIONS):
        raise InputError("Choose a question.")
    return module_of(str(question), "spec").SPEC


@cache
def fields_of(question: str) -> dict[str, dict[str, Any]]:
    """What the page needs to draw each field."""
    return {
        name: _field(name, option)
        for name, option in spec_of(question).options().items()
        if option.placeholder not in _OUTSIDE and name not in _FOR_SCRIPTS
    }


def scoring_fields(question: str) -> dict[str, dict[str, Any]]:
    """The options of scoring: the question's switches, and how to read the new files."""
    switches = {
        name: _field(name, Option(text, "scoring", "", (), is_switch=True, is_list=False))
        for name, text in spec_of(question).scoring_switches.items()
    }
    fields = fields_of(question).items()
    return switches | {name: field for name, field in fields if field["group"] == "reading"}


def label_of(name: str) -> str:
    return _LABELS.get(name, name.replace("_", " ").capitalize())


def _field(name: str, option: Option) -> dict[str, Any]:
    control = "choice" if option.choices else _CONTROLS.get(option.placeholder, "text")
    return {
        "name": name,
        "label": label_of(name),
        "help": _HELP.get(name, option.description),
        "group": "selecting" if name == "link" else option.group,
        "control": "switch" if option.is_switch else control,
        "choices": option.choices,
        "pattern": option.placeholder if re.search("=|SQL", option.placeholder) else None,
        "is_repeated": option.is_repeated,
        "first": name in _FIRST,
        # A field that concerns one kind of input comes first only where the study has that.
        "concerns": "traces" if name == "along" else option.group,
    }


def options_from_form(study: StudyFolder, question: str, filled: dict[str, Any]) -> dict[str, Any]:
    """The options of a form, finished or not. Its inputs can only be files of the study."""
    fields, options = fields_of(question), {}
    present = set(study.inputs)
    for name, value in filled.items():
        if name not in fields:
            raise InputError(f"{flag(name)} is not offered in the workbench.")
        if value in (None, "", []):
            continue
        if fields[name]["control"] == "files":
            if not isinstance(value, list) or not present.issuperset(map(str, value)):
                raise InputError(_FROM_THE_STUDY.format(flag(name)), option=name)
            value = [f"{INPUTS}/{entry}" for entry in value]
            value = study.folder / value[0] if name == "model" and len(value) == 1 else value
        elif spec_of(question).options()[name].is_repeated and not isinstance(value, list):
            value = [item.strip() for item in _ITEM.findall(str(value)) if item.strip()]
        elif isinstance(value, str):
            value = with_plain_numbers(name, value, spec_of(question).options()[name].placeholder)
        options[name] = value
    return options


def spec_from_form(study: StudyFolder, question: str, filled: dict[str, Any]) -> Spec:
    options = options_from_form(study, question, filled)
    try:
        spec = spec_of(question).checked(options)
    except InputError as refusal:
        refusal.option = refusal.option or _mending_field(question, options)
        raise
    for name, sources in spec.sources_by_field.items():
        if sources and name not in options:  # a path that was typed into another field
            raise InputError(_FROM_THE_STUDY.format(flag(name)), option=name)
    return spec


def _mending_field(question: str, options: dict[str, Any]) -> str | None:
    """Of options that do not go together, one that is enough to fill or clear, found by trial."""
    fields = fields_of(question)
    for name in sorted(fields, key=lambda n: (fields[n]["control"] == "files", n in options)):
        others = {other: value for other, value in options.items() if other != name}
        with suppress(InputError):
            spec_of(question).checked(others if name in options else options | {name: "1"})
            return name
    return None


def without(
    question: str, filled: dict[str, Any], inputs: set[str], columns: set[str]
) -> dict[str, Any]:
    """A filled form without the roles of inputs and columns that are gone."""
    by_control, kept = {"files": inputs, "column": columns, "columns": columns}, dict[str, Any]()
    for name, value in filled.items():
        gone = by_control.get(fields_of(question).get(name, {}).get("control", ""), set())
        items = value if isinstance(value, list) else [value]
        if gone.isdisjoint(items):
            kept[name] = value
        elif rest := [item for item in items if item not in gone]:
            kept[name] = rest
    return kept


def form_from_spec(spec: Spec) -> dict[str, Any]:
    """The form that gives this spec, whose inputs lie in a study's folder."""
    fields, filled = fields_of(spec.question), {}
    for name, value in spec.given().items():
        if fields[name]["control"] == "files":
            value = list(dict.fromkeys(map(_entry, value)))
        elif spec.options()[name].is_repeated:
            value = "; ".join(value)
        elif isinstance(value, tuple) and fields[name]["control"] != "columns":
            value = ", ".join(map(as_word, value))
        elif isinstance(value, float):
            value = as_word(value)
        filled[name] = value
    return filled


def _entry(source: str) -> str:
    parts = PurePath(source).parts[::-1]
    return parts[parts.index(INPUTS) - 1]


def place_of(
    refusal: InputError, question: str, filled: dict[str, Any], inputs: Iterable[str]
) -> dict[str, str | None]:
    """The field and the file that a refusal is about, where it says so."""
    fields = fields_of(question)
    given = {n: v if isinstance(v, list) else [v] for n, v in filled.items() if v and n in fields}
    roles = [name for name in given if refusal.column in given[name] and name != "inputs"]
    rules = [
        name
        for name, items in given.items()
        if "=" in (fields[name]["pattern"] or "")
        and refusal.column in [pair.split("=")[0] for item in items for pair in as_texts(item)]
    ]
    users = {*roles, *rules}
    # Where a column has two roles, either may be the wrong one.
    field = None if len(roles) > 1 else refusal.option or (users.pop() if len(users) == 1 else None)
    if field not in fields:
        is_own = INPUTS in PurePath(refusal.file or "").parts
        return {"field": None, "file": _entry(str(refusal.file)) if is_own else None}
    # Files have no field of their own: one of them is marked, or one that could take the part.
    used = [file for name in spec_of(question).source_fields() for file in given.get(name, ())]
    files = given.get(field) or [name for name in inputs if name not in used]
    is_files = fields[field]["control"] == "files"
    return {"field": field, "file": files[0] if is_files and files else None}
