"""A table of lifetimes, checked and turned into arrays."""

from dataclasses import asdict, dataclass, replace

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.questions.life._lifetime_model import (
    Covariate,
    LifetimeSchema,
    numbers_in,
    read_lifetimes,
)
from runout.questions.life.spec import LifeSpec
from runout.read import Table, find_column, names_an_id
from runout.schema.lives.status import failed_flags
from runout.schema.roles import inferred_role
from runout.survival import Lifetimes

_COUNT_NAMES = ("count", "counts", "n", "quantity", "qty", "frequency", "freq", "units")
_ENTRY_NAMES = ("entry", "entry_age", "left_truncation")


@dataclass(frozen=True)
class LifetimeData:
    schema: LifetimeSchema
    frame: pl.DataFrame
    lifetimes: Lifetimes  # of the rows that are used
    used: np.ndarray  # per row of the frame
    failed: np.ndarray  # per row of the frame
    findings: list[Finding]


def lifetime_data(spec: LifeSpec) -> LifetimeData:
    table = read_lifetimes(spec.readings, spec.read_options, spec.id)
    frame, findings = table.frame, list(table.findings)

    def find(name: str, option: str) -> str:
        return find_column(name, frame.columns, where=table.name, option=option)

    roles = {
        r: find(name, f"--{r}")
        for r in ("age", "failed", "count", "entry")
        if (name := getattr(spec, r))
    }
    ids, named, ignored = (
        [find(name, f"--{role}") for name in getattr(spec, role)]
        for role in ("id", "covariates", "ignore")
    )
    taken = [*roles.values(), *ids, *named]
    if twice := {name for name in taken if taken.count(name) > 1}:
        raise InputError(f"Column {listed(sorted(twice))} is given two roles. Drop one.")
    free = [name for name in frame.columns if name not in (*taken, *ignored)]
    if not ids and (ids := [n for n in free if names_an_id(n) and frame[n].is_unique().all()][:1]):
        findings.append(inferred_role(table.name, "--id", ids, "which names each row"))
    for role, name in _by_name(table, free, roles).items():
        roles[role] = name
        reason = "by its name (see --ignore)"
        findings.append(inferred_role(table.name, f"--{role}", [name], reason))
    if rest := [name for name in free if name not in (*ids, *roles.values())]:
        message = f"{table.name}: not used, unless named in --covariates: {listed(rest)}."
        findings.append(Finding("unused_columns", message, tuple(rest)))

    form, options = table.form.to_dict(), asdict(spec.read_options)
    schema = LifetimeSchema(form, options, tuple(ids), roles["age"], roles.get("failed"), ())
    age, ones = schema.ages(frame), np.ones(frame.height)
    flags = failed_flags(frame[roles["failed"]]) if "failed" in roles else ones
    count = numbers_in(frame[roles["count"]], "--count") if "count" in roles else ones
    entry = np.zeros(frame.height)
    if "entry" in roles:
        entry = np.nan_to_num(numbers_in(frame[roles["entry"]], "--entry"))
    for role, wrong, fault in (
        ("count", count < 0, "below zero"),
        ("entry", (entry < 0) | (entry > age), "below zero or above the age"),
    ):
        if wrong.any():
            row = int(wrong.argmax()) + 1
            raise InputError(
                f"--{role} column '{roles[role]}' is {fault} in data row {row:,}. Correct it."
            )
    is_blank = np.isnan(age + flags + count)
    used = ~is_blank & (age > entry) & (count > 0)
    for kind, rows, why in (
        ("missing_values", is_blank, "lack an age, a status or a count"),
        ("no_exposure", ~is_blank & ~used, "have a count of zero, or were watched for no time"),
    ):
        if rows.any():
            failures = counted(int((flags[rows] == 1).sum()), "failure")
            message = (
                f"The fit leaves out {counted(int(rows.sum()), 'row')} that {why} ({failures})."
            )
            findings.append(Finding(kind, message))
    failed = flags == 1
    if not failed[used].any():
        raise InputError(
            f"{table.name} has no failure at an age above zero, so nothing shows how long a life "
            "is. Check --failed, or follow a wear indicator with --indicator and --fails-at."
        )
    covariates = tuple(
        Covariate.of(frame[n].filter(used), count[used], failed[used]) for n in named
    )
    schema = replace(schema, covariates=covariates)
    data = Lifetimes(age, failed, count, entry, schema.matrix(frame)).only(used)
    return LifetimeData(schema, frame, data, used, failed, findings + schema.cautions(frame))


def _by_name(table: Table, free: list[str], given: dict[str, str]) -> dict[str, str]:
    """The count and the entry, where one column is named so. Without them a fit is far off."""
    found: dict[str, str] = {}
    for role, usual in (("count", _COUNT_NAMES), ("entry", _ENTRY_NAMES)):
        names = [n for n in free if n.lower() in usual and table.frame[n].dtype.is_numeric()]
        if role == "count":
            names = [name for name in names if (table.frame[name] % 1 == 0).all()]
        if role not in given and len(names) > 1:
            raise InputError(
                f"{table.name}: any of {listed(names)} may be the {role} of each row. Give "
                f"--{role}, or leave them out with --ignore."
            )
        found |= {role: names[0]} if role not in given and names else {}
    return found
