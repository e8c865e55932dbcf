"""Which column of a maintenance log has which role."""

import re
from dataclasses import asdict, dataclass, replace

import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.read.cells.labels import id_text
from runout.read.names import find_column, names_a_machine, names_an_id
from runout.read.raw import RawTable
from runout.read.table import Table
from runout.schema.axes import cell_numbers
from runout.schema.fleet.log_columns import is_remark
from runout.schema.fleet.roles import dated_column, holds_times
from runout.schema.meaning import is_not_known, tokens
from runout.schema.roles import inferred_role

# Each is searched in the words of a name. Of several patterns, the first that fits decides.
_MACHINE = (
    r"^(machine|maschine|asset|equip\w*|anlage|unit|vehicle)( (id|no|nr|number|tag|code|name))?$",
    r"\b(machine|asset|equip|func\w* loc)(?!.*\b(type|class|model|age|hours))",
)
_NUMBER = r"^(work ?order|order|wo|job|ticket|auftrag\w*)( (id|no|nr|num|number))?$|^wonum$"
_END = r"\b(end|ende|until|to$|finish|complet|restor|resum|fixed|repaired|back|closed)"
_START = (r"\b(malfunction|fail|breakdown|down)", r"start|begin|\bfrom$", r"report|open|creat|rais")
_PLANNED = r"\b(plan|est|budget|soll|sched|targ|basic|eck|due\b)"
_AGE = (
    r"^(time|age|t)$",
    r"\b(age|days?|hours|cycles?|km|miles|mileage|odometer|weeks?|months?)\b",
)
_NUMBERS = {
    "cost": (r"total.*cost|cost.*total", r"\b(cost[eo]?s?|\w*kosten|cout|spend)\b(?! cent)"),
    "downtime": (r"down ?time|stillstand|ausfall(zeit|dauer)|outage|\bdown\b", r"duration|dauer"),
    "quantity": (r"\b(qty|quantity|menge)\b",),
}
_COST_PART = (
    r"^(?!.*\b(unit|per|rate|cent\w*|code|incl\w*)\b)(?=.*(cost|kosten))"
    r".*(lab|mat(?!e)|materi|part|spare|tool|serv|contract|extern|intern|other|lohn|personal|fremd)"
)
_LABELS = {
    "system": (r"system(?! ?stat)|\b(component|comp|assembly|baugruppe|komponente)\b",),
    "mode": (r"(failure|fault) ?mode|^fm$", r"\b(failure|fault|problem|damage|cause|fehler)"),
    "part": (r"\b(parts?|spares?|material|ersatzteil)\b",),
}
_TEXT = (r"short ?text|kurztext", r"descr|beschreib|text|summary", r"remark|comment|note|problem")
_LONGEST_BLANK = len("not applicable")


@dataclass(frozen=True)
class OrderColumns:
    """Column names by role. Those that are not given are inferred, where the log has them."""

    id: tuple[str, ...] = ()
    time: str | None = None
    end: str | None = None  # when the machine ran again
    status: str | None = None  # 0 ends a machine's observation
    cost: str | None = None
    downtime: str | None = None
    system: str | None = None
    mode: str | None = None  # the kind of failure
    text: str | None = None
    part: str | None = None
    quantity: str | None = None  # of that part
    number: str | None = None  # of the order
    other_costs: tuple[str, ...] = ()  # added to the cost, in a log without a total

    @property
    def roles(self) -> dict[str, str]:
        """The roles that have one column."""
        return {role: name for role, name in asdict(self).items() if name and isinstance(name, str)}

    @property
    def names(self) -> list[str]:
        return [*self.id, *self.roles.values(), *self.other_costs]


def find_keys(raw: RawTable, given: OrderColumns) -> OrderColumns:
    """Spell the given roles as the log does, and infer those that decide a column's type."""
    frame = raw.frame

    def find(name: str, role: str) -> str:
        option = "--component" if role == "system" else f"--{role}"
        return find_column(name, frame.columns, where=raw.name, option=option)

    ids, others = (find(n, "id") for n in given.id), (find(n, "cost") for n in given.other_costs)
    named = {role: find(name, role) for role, name in given.roles.items()}
    found = OrderColumns(tuple(ids), **named, other_costs=tuple(others))
    if twice := {name for name in found.names if found.names.count(name) > 1}:
        raise InputError(f"Column {listed(sorted(twice))} is given two roles. Drop one.")
    free = [name for name in frame.columns if name not in found.names]
    found = replace(found, number=found.number or _first((_NUMBER,), free))
    free = [name for name in free if name != found.number]
    dated = [name for name in free if holds_times(frame[name])]
    if not found.time:
        starts = [name for name in dated if not _first((_END,), [name])]
        counts = [n for n in free if cell_numbers(frame[n].head(100)).count()]
        counts = [n for n in counts if not _first(_NUMBERS["downtime"], [n])]
        time = (
            _first(_START, _actual(starts))
            or _first(_START, starts)
            or dated_column(raw, starts or free)
            or _first((*_AGE, *_START[1:], "date"), counts)
        )
        if not time:
            raise InputError(
                f"{raw.name} has no column of dates or ages among {listed(frame.columns)}. "
                "Give --time.",
                option="time",
            )
        found = replace(found, time=time)
        raw.findings.append(inferred_role(raw.name, "--time", [time], "for when the work arose"))
    free = [name for name in free if name != found.time and name not in dated]
    if not found.id:
        repeating = [n for n in free if frame[n].n_unique() < frame.height and names_an_id(n)]
        repeating = [n for n in repeating if not _first(_LABELS["part"], [n])]
        name = next(filter(names_a_machine, free), None) or _first(_MACHINE, free)
        if not (name := name or next(iter(repeating), None)):
            raise InputError(
                f"{raw.name}: it is not clear which of {listed(frame.columns)} names the machine. "
                "Give --id. For a single machine, add a column with its name.",
                option="id",
            )
        found = replace(found, id=(name,))
        raw.findings.append(inferred_role(raw.name, "--id", [name], "for the machine"))
    return found


def find_details(
    table: Table, keys: OrderColumns, taken: list[str], findings: list[Finding]
) -> OrderColumns:
    """Infer the other roles from the names and types of the columns that are not ``taken``."""
    frame, found = table.frame, keys.roles

    def take(role: str, patterns: tuple[str, ...], names: list[str]) -> None:
        free = [name for name in names if name not in (*keys.id, *taken, *found.values())]
        if role not in found and (name := _first(patterns, free)):
            found[role] = name

    filled = [column for column in frame if column.count()]
    numbers = [c.name for c in filled if c.dtype.is_numeric()]
    texts = [c for c in filled if c.dtype == pl.String]
    prose = [c.name for c in texts if is_remark(c.head(10_000))]
    if frame[found["time"]].dtype == pl.Datetime:
        take("end", (_END,), _actual([c.name for c in filled if c.dtype == pl.Datetime]))
    take("status", (r"^(status|event)$",), [n for n in numbers if _ends_each(frame, keys, n)])
    parts = [n for n in _actual(numbers) if _first((_COST_PART,), [n])]
    take("cost", _NUMBERS["cost"], [n for n in _actual(numbers) if n not in parts])
    others = keys.other_costs
    if parts and "cost" not in found:
        found["cost"], others = parts[0], tuple(parts[1:])
    for role, patterns in _NUMBERS.items():
        take(role, patterns, _actual(numbers))
        take(role, patterns, numbers)
    take("text", _TEXT[:1], [c.name for c in texts])
    for role, patterns in _LABELS.items():
        take(role, patterns, [c.name for c in texts if c.name not in prose or role != "mode"])
    take("text", (*_TEXT, "failure|fault"), prose)
    if inferred := {role: name for role, name in found.items() if role not in keys.roles}:
        said = ", ".join(f"'{name}' for the {role}" for role, name in inferred.items())
        said += f", and added {listed(others)} to the cost" * bool(others)
        findings.append(
            Finding("inferred_role", f"{table.name}: took {said}.", (*inferred.values(),))
        )
    return OrderColumns(keys.id, **found, other_costs=others)


def names_a_component(name: str) -> bool:
    return bool(_first((*_LABELS["system"], r"^(failed )?part( name)?$"), [name]))


def known_labels(column: pl.Series) -> pl.Series:
    """As text, with "n/a" and the like as blanks."""
    labels = id_text(column)
    short = labels.filter(labels.str.len_chars() <= _LONGEST_BLANK).unique()
    return labels.set(labels.is_in([*filter(is_not_known, short)]).fill_null(False), None)


def _ends_each(frame: pl.DataFrame, keys: OrderColumns, name: str) -> bool:
    """Whether a column of 0 and 1 is 0 once for most machines, at their last time."""
    flag, time = pl.col(name), pl.col(str(keys.time))
    closes = ((flag == 0).sum() == 1) & (time.filter(flag == 0).max() == time.max())
    each = frame.drop_nulls(keys.id).group_by(keys.id).agg(closes)
    return bool(frame[name].is_in([0.0, 1.0]).all() and 2 * each[name].sum() > each.height)


def _actual(names: list[str]) -> list[str]:
    """Without the columns of what was planned or estimated."""
    return [name for name in names if not _first((_PLANNED,), [name])]


def _first(patterns: tuple[str, ...], names: list[str]) -> str | None:
    fits = (n for pattern in patterns for n in names if re.search(pattern, " ".join(tokens(n))))
    return next(fits, None)
