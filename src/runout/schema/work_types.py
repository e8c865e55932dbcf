"""Telling corrective from preventive work in a log."""

import re
from dataclasses import dataclass

import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Assumption, Finding
from runout.data.formatting import counted
from runout.data.tags import saved
from runout.read import find_column, id_text
from runout.schema.meaning import flag_value, is_negated, tokens

# Of SAP's order types only PM01 and PM02 mean much the same at most plants.
_CORRECTIVE = re.compile(
    r"\b(correct|corret|korrekt|curati|break ?down|emergenc|reactive|un(planned|sched|geplant)|"
    r"repair|repara|instandsetz|storung|panne|averia|故障|авари|(failure|cm|em|bd|pm 01)$)"
)
_PREVENTIVE = re.compile(
    r"\b(prevent|pravent|vorbeug|predict|proactive|planned|scheduled|geplant|routine|periodic|"
    r"inspe[ck]|calibrat|wartung|[预予]防|профилакт|(pm|ppm|pdm|pm 02)$)"
)
_TYPE = re.compile(
    r"(?i)(work|order|wo|job|maint\w*|pm|activity)[ _.-]?(type|class|categ)|^type$|auftragsart"
)
_MOST_TYPES = 40
_STATUS = re.compile(r"(?i)stat(us|ut|o|e)|estado|[eé]tat|状[态態]|статус")
# CAN is Maximo's code. DLFL, LÖVM and NCMP are SAP's, for "deleted" and "not carried out".
_OPEN = (  # with the codes of Maximo and SAP
    r"(?i)^(open|new\b|in.?progress|on.?hold|pending|wait|approved|released|scheduled|offen"
    r"|ouvert|en cours|abiert|(w?appr|inprg|wmatl|wsch|crtd|rel|er[oö]f|frei)\b)"
)
_CANCELLED = r"(?i)^can$|\b((void|dlfl|lövm|ncmp)\b|cancel|deleted|ann?ul|storn|取消|отмен)"


@saved("schema.work_types")
@dataclass(frozen=True)
class WorkTypes:
    """The column that says what kind of work an order is."""

    column: str
    corrective: tuple[str, ...] = ()  # as the user named them; if none, the words decide

    def preventive(self, table: pl.DataFrame) -> pl.Series:
        """Per row, whether it is no breakdown. A blank may be one."""
        labels = id_text(table[self.column])
        named = {label.casefold() for label in self.corrective}
        others = [
            label
            for label in labels.drop_nulls().unique()
            if (label.casefold() not in named if named else _meaning(self.column, label) is False)
        ]
        return labels.is_in(others).fill_null(False)


def find_work_types(
    table: pl.DataFrame, option: str | None, where: str, findings: list[Finding]
) -> WorkTypes | None:
    """From ``--corrective COL=A,B``, or else from the labels. With ``all``, there are none."""
    if option:
        return None if option.casefold() == "all" else _named(table, option, where, findings)
    found = []
    for column in table:
        if column.dtype == pl.Datetime or column.head(10_000).n_unique() > _MOST_TYPES:
            continue
        counts = dict(
            id_text(column).drop_nulls().alias("label").value_counts().sort("label").rows()
        )
        by_meaning: dict[bool | None, list[str]] = {True: [], False: [], None: []}
        for label in counts:
            by_meaning[_meaning(column.name, label)].append(label)
        unclear = sum(counts[label] for label in by_meaning[None])
        # "Planned" is also a status, "PM" a shift and "inspection" the way a fault was found.
        is_plain = by_meaning[True] and unclear < column.count() / 2
        if by_meaning[False] and (is_plain or _TYPE.search(column.name)):
            found.append((unclear, column.name, by_meaning))
        elif _TYPE.search(column.name) and len(counts) > 1 and unclear and not by_meaning[False]:
            message = (
                f"{where}: every order counts as a breakdown, as it is not known what "
                f"{listed(by_meaning[None])} in '{column.name}' mean. If some are planned work, "
                f"name the others: --corrective {column.name}=A,B."
            )
            kind = Finding if column.name.casefold() == "type" else Assumption
            findings.append(kind("work_types", message, (column.name,)))
    if not found:
        return None
    _, name, by_meaning = min(found, key=lambda one: one[0])
    types = WorkTypes(name)
    orders = counted(int(types.preventive(table).sum()), "order")
    message = (
        f"{where}: took {listed(by_meaning[False])} in '{name}' for preventive work ({orders})"
    )
    message += ", which is no breakdown. "
    if by_meaning[None]:
        message += f"{listed(by_meaning[None])} may be either, and count as breakdowns. "
    message += f"To change that, give --corrective {name}=A,B."
    findings.append(Assumption("work_types", message, (name,)))
    return types


def without_cancelled(table: pl.DataFrame, where: str, findings: list[Finding]) -> pl.DataFrame:
    """Only the orders whose status does not say that they were called off."""
    for name in filter(_STATUS.search, table.select(pl.col(pl.String)).columns):
        if (void := table[name].str.contains(_CANCELLED).fill_null(False)).any():
            orders = counted(int(void.sum()), "order")
            message = f"{where}: left out {orders} that '{name}' marks as cancelled."
            findings.append(Finding("cancelled_orders", message, (name,)))
            table = table.filter(~void)
    return table


def is_open(table: pl.DataFrame) -> pl.Expr:
    """Whether an order's status says that it is not finished."""
    names = filter(_STATUS.search, table.select(pl.col(pl.String)).columns)
    return pl.any_horizontal(False, *(table[name].str.contains(_OPEN) for name in names))


def is_inspection(labels: pl.Series) -> pl.Series:
    """Whether a type of preventive work replaces nothing."""
    return id_text(labels).str.contains("(?i)inspe[ck]|calibrat|lubric|clean").fill_null(False)


def _named(table: pl.DataFrame, option: str, where: str, findings: list[Finding]) -> WorkTypes:
    name, _, values = option.partition("=")
    if not (labels := tuple(filter(None, map(str.strip, values.split(","))))):
        raise InputError(f"--corrective takes COL=A,B or the word all, not '{option}'.")
    name = find_column(name.strip(), table.columns, where=where, option="--corrective")
    held = id_text(table[name]).drop_nulls().unique(maintain_order=True)
    if absent := [one for one in labels if one.lower() not in held.str.to_lowercase()]:
        raise InputError(
            f"--corrective: '{name}' of {where} never holds {listed(absent)}, but {listed(held)}.",
            option="corrective",
        )
    types = WorkTypes(name, labels)
    orders = counted(int(types.preventive(table).sum()), "order")
    findings.append(
        Finding("work_types", f"{where}: {orders} of other types: no breakdown.", (name,))
    )
    return types


def _meaning(name: str, label: str) -> bool | None:
    """True for corrective work and False for preventive. For yes and no, the name decides."""
    if (flag := flag_value(label)) is None:
        return _says_corrective(tokens(label))
    words = [
        word for word in tokens(name) if word not in ("is", "was", "flag", "indicator", "work")
    ]
    says = _says_corrective(words) if len(words) == 1 else None
    return None if says is None else says == flag


def _says_corrective(words: list[str]) -> bool | None:
    text = " ".join(words)
    if len(words) > 4:
        return None
    if _CORRECTIVE.search(text):  # a planned repair mends a fault too; a preventive one does not
        return not is_negated(words) and "prevent" not in text
    return is_negated(words) if _PREVENTIVE.search(text) else None
