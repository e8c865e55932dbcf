"""Fills a question's form from the previews, for the user to confirm."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from runout.pipeline.traits import TargetRule
from runout.read.sources.sheets import split_sheet
from runout.schema.hints import words_of
from runout.survey.grades import ColumnGrade
from runout.web.app._forms import fields_of, spec_of
from runout.web.app._preview import Preview

# Prefixes of words that suggest the role of a file or column, the most reliable first.
_FILE_WORDS = {
    "failures": ("failure", "breakdown"),
    "maintenance": ("maint", "repair", "replace"),
    "judgements": ("judg", "alerts"),
    "events": ("error", "event", "alarm", "warning", "shift"),
    "check": ("check", "new", "later", "test"),
    "periods": ("period", "fault"),
    "target_curve": ("target", "golden"),
    "band": ("band",),
    "future": ("future", "plan"),
    "traces": ("trace", "curve"),
    "maps": ("map", "die"),
}
_OUTCOME_WORDS = ("target", "label", "outcome", "result", "pattern", "class", "fail", "defect")
_TARGET_WORDS = (*_OUTCOME_WORDS, "fault", "cause", "scrap", "pass", "yield", "quality")
_ANOMALY_WORDS = ("anomal", "abnormal", "label", "fail", "fault")
_COLUMN_WORDS = {
    "truth": ("truth", "true", "actual", *_OUTCOME_WORDS),
    "score": ("probab", "score", "predict", "risk"),
    "failed": ("failed", "status", "event"),
    "censored": ("censored",),
}
_LIFETIME_WORDS = {
    "count": ("count", "quantity", "qty", "freq"),
    "entry": ("entry",),
    "age": ("age", "life", "hours", "cycles", "days", "miles", "km", "time"),
}
_LOGS = ("failures", "maintenance", "events")


def suggest(question: str, previews: Mapping[str, Preview]) -> dict[str, Any]:
    """Suggested options: the role of each input and of columns. Doubtful ones are left blank."""
    fields, filled = fields_of(question), dict[str, Any]()
    for name, own in previews.items():
        if split_sheet(name)[1] and (own.problem or len(own.grades) == 1):
            continue  # a sheet of notes or charts
        if part := next(_parts(question, name, previews), None):
            filled.setdefault(part, []).append(name)
    parts = {part: {name: previews[name] for name in names} for part, names in filled.items()}
    for role, columns in _roles(question, parts).items():
        if columns and role in fields:
            several = fields[role]["control"] == "columns"
            filled[role] = [columns] if several and isinstance(columns, str) else columns
    return filled


def _roles(question: str, parts: Mapping[str, Mapping[str, Preview]]) -> dict[str, Any]:
    main, hints = spec_of(question).positional, spec_of(question).form_hints
    largest = {part: max(own.values(), key=lambda one: one.rows) for part, own in parts.items()}
    traces, table = largest.get("traces"), largest.get("table" if main == "traces" else main)
    if hints.reads_work_orders and table and (log := table.order_columns):
        return {"id": log.id, "component": log.system, **log.roles}
    roles: dict[str, Any] = {"id": traces.id, "along": traces.time} if traces else {}
    if table:
        # What repeats in a table of units, such as the name of a month's file, names no unit.
        is_misleading = hints.main_is_of_units and table.has_histories
        roles["id"] = roles.get("id") or (() if is_misleading else table.id)
        # In a table of units, a running number is no reason to validate forward in time.
        roles["time"] = table.time if table.is_dated or table.has_histories else None
        roles["group"] = table.lot if hints.splits_by_lot else None
    files = {**parts.get(main, {}), **parts.get("table", {}), **parts.get("traces", {})}

    def free(among: Iterable[Preview]) -> list[ColumnGrade]:
        taken = {*roles.get("id", ()), *map(str, roles.values())}
        grades = (grade for one in among for grade in one.grades)
        return [grade for grade in grades if grade.name not in taken and grade.distinct > 1]

    def target_by(rule: TargetRule) -> str | None:
        if rule == "outcome_name":
            # In a log beside a fleet's readings, "failure" names a kind of event.
            is_fleet = table and table.is_dated and table.has_histories
            own = (one for one in files.values() if one is table or not (is_fleet and one.is_dated))
            return _named_by(_TARGET_WORDS, (grade.name for grade in free(own)))
        if rule == "anomaly_label":
            labels = (grade.name for grade in free(files.values()) if grade.distinct == 2)
            return _named_by(_ANOMALY_WORDS, labels)
        if rule == "only_measurement" and table:
            known = {grade.name for grade in largest.get("future", Preview()).grades}
            return _only(g for g in table.grades if g.is_measurement and g.name not in known)
        if rule == "outcome_file" and (name := _named_by(_OUTCOME_WORDS, files)):
            return _only(g for g in free([files[name]]) if g.holds in ("number", "text"))
        return None

    for rule in hints.target_rules:
        roles["target"] = roles.get("target") or target_by(rule)
    for role, words in _COLUMN_WORDS.items():
        if role in fields_of(question):
            roles[role] = _named_by(words, (grade.name for grade in free(files.values())))
    if roles.get("failed"):
        roles["censored"] = None
    if hints.takes_lifetimes and table and not roles["time"]:
        for role, words in _LIFETIME_WORDS.items():
            numbers = (grade.name for grade in free([table]) if grade.low is not None)
            roles[role] = _named_by(words, numbers)
    return roles


def _only(grades: Iterable[ColumnGrade]) -> str | None:
    names = [grade.name for grade in grades]
    return names[0] if len(names) == 1 else None


def _parts(question: str, name: str, previews: Mapping[str, Preview]) -> Iterator[str]:
    """The fields that could take an input, the likeliest first."""
    fields, main, own = fields_of(question), spec_of(question).positional, previews[name]
    hints, title = spec_of(question).form_hints, split_sheet(name)[1] or name
    tables = [one for one in previews.values() if one.kind == "table"]
    largest = max(tables, key=lambda one: one.rows, default=own)
    is_largest = own.rows == largest.rows
    likely = [own.kind] if own.kind != "table" else []
    if not (is_largest and own.kind == "table" and hints.main_is_largest):
        named = [part for part, words in _FILE_WORDS.items() if _named_by(words, [title])]
        likely += named if len(previews) > 1 else []
    if hints.main_is_of_units and own.has_histories and (len(tables) > 1 or not own.is_dated):
        likely += ["traces"] if is_largest else []
    if hints.unit_tables and not is_largest and not own.has_histories:
        likely.append(hints.unit_tables)
    if hints.timeless_tables and not is_largest and not own.time:
        likely.append(hints.timeless_tables)
    yield from (part for part in likely if fields.get(part, {}).get("control") == "files")
    # Beside readings, a table of machines or other times, or a log of no use, is left out.
    is_beside = own.grades and largest.time and hints.skips_side_tables
    is_unlike = len(own.grades) != len(largest.grades)
    if not (is_beside and is_unlike and (own.time != largest.time or {*likely} & {*_LOGS})):
        yield main


def _named_by(beginnings: tuple[str, ...], names: Iterable[str]) -> str | None:
    spelled = {name: words_of(name) for name in names}
    for beginning in beginnings:
        for name, words in spelled.items():
            if any(word.startswith(beginning) for word in words):
                return name
    return None
