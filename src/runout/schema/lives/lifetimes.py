"""A table of lifetimes, checked and turned into arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.fleet import whole_times_as_int
from runout.data.formatting import counted
from runout.data.roles import ReadOptions
from runout.data.tags import saved
from runout.read import Source, Table, TableSchema, find_column, names_an_id, read_table
from runout.schema.error_codes import Codes, blanked_cells, codes_in_table, table_without_codes
from runout.schema.input_schema import with_training_options
from runout.schema.lives.covariates import Covariate, numbers_in
from runout.schema.lives.status import check_status, failed_flags, unreadable_statuses
from runout.schema.roles import inferred_role
from runout.schema.selection import current_selector

_COUNT_NAMES = ("count", "counts", "n", "quantity", "qty", "frequency", "freq", "units")
_ENTRY_NAMES = ("entry", "entry_age", "left_truncation")


def _read_rows(
    sources: Sequence[Source],
    options: ReadOptions,
    ids: Sequence[str],
    form: TableSchema | None = None,
) -> Table:
    """One table of all the sources' rows."""
    if not sources:
        raise InputError("There is nothing to read. Give a table of units and their ages.")
    read = partial(read_table, options=options, text_columns=ids, blank_rows=bool(form) and not ids)
    first = read(sources[0], learned=form)
    rest = [read(s, learned=form or first.form) for s in sources[1:]]
    for other in rest:
        ours, theirs = set(first.frame.columns), set(other.frame.columns)
        if not (ours <= theirs or theirs <= ours):
            raise InputError(
                f"{other.name} has other columns than {first.name}, so it holds no more "
                "lifetimes. Lifetimes must be one table: join the two beforehand."
            )
    frame = pl.concat([first.frame, *(table.frame for table in rest)], how="diagonal_relaxed")
    if frame.is_empty():
        raise InputError(f"{first.name} has a header but no rows. Export it again.")
    return replace(first, frame=frame, findings=sum((t.findings for t in rest), first.findings))


@saved("life.lifetime_schema")
@dataclass(frozen=True)
class LifetimeSchema:
    form: dict[str, Any]
    options: dict[str, Any]
    ids: tuple[str, ...]
    age: str
    status: str | None
    covariates: tuple[Covariate, ...]
    status_is_censoring: bool  # its 1 means not failed
    error_codes: Codes = field(default_factory=dict)

    @property
    def columns(self) -> list[str]:
        """Those that scoring needs."""
        return [*self.ids, self.age, *(covariate.name for covariate in self.covariates)]

    def reread(
        self, sources: Sequence[Source], options: ReadOptions
    ) -> tuple[Table, dict[str, np.ndarray]]:
        """The table without error codes, and by column a mask of where they were."""
        options = with_training_options(options, ReadOptions(**self.options))
        form = TableSchema.from_dict(self.form)
        table = _read_rows(sources, options, self.ids, form)
        for name in self.columns:
            find_column(name, table.frame.columns, where=table.name)
        findings = list(table.findings)
        frame = table_without_codes(table.frame, self.error_codes, findings)
        coded = blanked_cells(table.frame, frame)
        return replace(table, frame=frame, findings=tuple(findings)), coded

    def ages(self, frame: pl.DataFrame) -> np.ndarray:
        ages = numbers_in(frame[self.age], "--age")
        if len(wrong := np.flatnonzero(ages < 0)):
            raise InputError(
                f"--age column '{self.age}' is below zero in data row {wrong[0] + 1:,}. "
                "Correct it.",
                option="age",
            )
        return ages

    def matrices(self, frame: pl.DataFrame) -> list[np.ndarray]:
        return [covariate.matrix(frame[covariate.name]) for covariate in self.covariates]

    def matrix(self, frame: pl.DataFrame) -> np.ndarray:
        return np.hstack([np.zeros((frame.height, 0)), *self.matrices(frame)])

    def keys(self, frame: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame(
            [*(frame[name] for name in self.ids), whole_times_as_int(frame[self.age])]
        )

    def cautions(self, frame: pl.DataFrame) -> list[Finding]:
        return [finding for one in self.covariates for finding in one.cautions(frame[one.name])]


@dataclass(frozen=True)
class LifetimeTable:
    schema: LifetimeSchema
    frame: pl.DataFrame
    age: np.ndarray
    failed: np.ndarray
    count: np.ndarray
    entry: np.ndarray
    used: np.ndarray  # a mask of the rows that can be learned from
    findings: list[Finding]
    coded: dict[str, np.ndarray]  # by column, a mask of the cells that held an error code


def read_lifetimes(
    sources: Sequence[Source],
    options: ReadOptions,
    columns: Mapping[str, str | None],
    *,
    ids: Sequence[str] = (),
    covariates: Sequence[str] = (),
    ignore: Sequence[str] = (),
) -> LifetimeTable:
    """Read for training. ``columns`` names the age, and any other roles."""
    table = _read_rows(sources, options, ids)
    frame, findings = table.frame, list(table.findings)

    def find(name: str, option: str) -> str:
        return find_column(name, frame.columns, where=table.name, option=option)

    roles = {role: find(name, f"--{role}") for role, name in columns.items() if name}
    ids = [find(name, "--id") for name in ids]
    named = [find(name, "--covariates") for name in covariates]
    selector = current_selector()
    ignored = selector.ignored(ignore, frame.columns, table.name)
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
    rest = [name for name in free if name not in (*ids, *roles.values())]
    unused = selector.unused([*named, *rest], roles.get("failed", roles.get("censored")))
    unused += selector.unused([*named, *rest], roles["age"])
    chosen = rest if selector.inputs and selector.inputs.patterns else ()
    named = [name for name in (*named, *chosen) if name not in unused]
    if rest := [name for name in rest if name not in named]:
        message = f"{table.name}: not used, unless named in --covariates: {listed(rest)}."
        findings.append(Finding("unused_columns", message, tuple(rest)))

    as_read = (table.form.to_dict(), asdict(options))
    status, censoring = roles.get("failed", roles.get("censored")), "censored" in roles
    ones = np.ones(frame.height)
    if status:
        check_status(frame[status], censoring)
        findings += unreadable_statuses(frame[status])
    flags = failed_flags(frame[status], censoring) if status else ones
    codes = codes_in_table(frame.select(named))
    # Survivors may well share a far-off age, and a new unit has the age of zero.
    of_age = codes_in_table(frame.select(roles["age"]).filter(flags == 1), outcome=roles["age"])
    cleaned = table_without_codes(frame, codes | of_age, findings)
    frame, coded = cleaned, blanked_cells(frame, cleaned)
    schema = LifetimeSchema(*as_read, tuple(ids), roles["age"], status, (), censoring, codes)
    age = schema.ages(frame)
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
                f"--{role} column '{roles[role]}' is {fault} in data row {row:,}. Correct it.",
                option=role,
            )
    is_blank = np.isnan(age + flags + count)
    used = ~is_blank & (age > entry) & (count > 0)
    for kind, rows, why in (
        ("missing_values", is_blank, "with no age, status or count"),
        ("no_exposure", ~is_blank & ~used, "with a count of zero, or watched for no time"),
    ):
        if rows.any():
            failures = counted(int((flags[rows] == 1).sum()), "failure")
            message = f"The fit leaves out {counted(int(rows.sum()), 'row')} {why} ({failures})."
            findings.append(Finding(kind, message))
    failed = flags == 1
    if not failed[used].any():
        raise InputError(
            f"{table.name} has no failure at an age above zero, so nothing shows how long a life "
            f"is. Check --{'censored' if censoring else 'failed'}, or follow a wear indicator "
            "with --indicator and --fails-at."
        )
    encoded = (Covariate.of(frame[n].filter(used), count[used], failed[used]) for n in named)
    schema = replace(schema, covariates=tuple(encoded))
    findings += schema.cautions(frame)
    return LifetimeTable(schema, frame, age, failed, count, entry, used, findings, coded)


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
