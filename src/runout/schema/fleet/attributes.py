"""Tables without times: of machines, or of whatever a log names, such as operators."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.tags import saved
from runout.read import Table, find_column, id_text
from runout.schema.fleet.log_columns import is_remark, require_trained_columns
from runout.schema.hints import is_id_like
from runout.schema.join import look_up


@saved("failure.attribute_schema")
@dataclass(frozen=True)
class AttributeSchema:
    name: str
    form: dict[str, Any]
    key: tuple[str, ...]
    columns: tuple[str, ...]


def learn_attributes(
    name: str,
    table: Table,
    ids: Sequence[str],
    logged: Collection[str],
    trusted: Collection[str],
    findings: list[Finding],
) -> AttributeSchema:
    """``logged`` are the columns of the logs and the readings, which a table may describe."""
    frame = table.frame
    spelled = {column.casefold(): column for column in logged}
    shared = [c.name for c in frame if c.name.casefold() in spelled and c.n_unique() == len(c)]
    key = tuple(ids) if ids and set(ids) <= set(frame.columns) else tuple(shared[:1])
    if not key:
        raise InputError(
            f"{table.name} names neither machines nor anything in a log: its columns are "
            f"{listed(frame.columns)}. Add the machine's id, or a column such as the operator "
            "that a log in --events has too.",
            file=table.name,
        )
    rest = [column for column in frame if column.name not in key]
    unfit = [
        column.name
        for column in rest
        if column.name not in trusted
        and (is_remark(column) or (is_id_like(column) and _is_a_name(column)))
    ]
    if unfit:
        message = f"{table.name}: left out {listed(unfit)}, as ids or free text. --trust keeps one."
        findings.append(Finding("id_like_column", message, tuple(unfit)))
    columns = tuple(column.name for column in rest if column.name not in unfit and column.count())
    spelled_key = tuple(spelled.get(k.casefold(), k) if k not in ids else k for k in key)
    return AttributeSchema(name, table.form.to_dict(), spelled_key, columns)


def _is_a_name(column: pl.Series) -> bool:
    """A dozen machines may well differ in their age, which then only looks like a row counter."""
    return column.dtype == pl.String or not any(w in column.name.lower() for w in ("age", "year"))


def join_attributes(
    frame: pl.DataFrame,
    noun: str,
    table: Table,
    schema: AttributeSchema,
    findings: list[Finding],
    *,
    is_training: bool,
) -> pl.DataFrame:
    """``frame`` with the attributes of what each of its rows names."""
    require_trained_columns(table.name, table.frame, schema.columns)
    ours = frame.select(schema.key)
    on = [find_column(name, table.frame.columns, where=table.name) for name in schema.key]
    theirs = replace(table, frame=table.frame.select(*on, *schema.columns))
    is_training &= not ours.drop_nulls().is_empty()  # an empty log matches nothing
    found = look_up(ours, theirs, on, noun, findings, is_training=is_training)
    keys = [id_text(c) for c in ours]  # a code is no number
    return frame.drop(schema.columns, strict=False).with_columns(*keys, *found.drop(on))


def unmatched_machines(attributes: pl.DataFrame, schema: AttributeSchema) -> np.ndarray | None:
    """A mask of the machines of which a table says nothing; None if it is not about machines."""
    if not schema.columns or not set(schema.columns) <= set(attributes.columns):
        return None
    return np.all([attributes[name].is_null().to_numpy() for name in schema.columns], axis=0)
