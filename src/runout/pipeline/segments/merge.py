"""The tables and findings of several segments as one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import polars as pl

from runout.data.errors import listed
from runout.data.findings import Finding
from runout.pipeline.status import STATUS
from runout.schema.selection import OUTSIDE

_PLACE = "\nplace"


def stacked(column: str, labels: Sequence[str], tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """One table below the other, with the segment in a last column unless they have it."""
    whole = pl.concat(tables, how="diagonal_relaxed")
    if column.casefold() in (name.casefold() for name in whole.columns):
        return whole
    heights = pl.Series([table.height for table in tables])
    owners = pl.select(pl.Series(column, labels).repeat_by(heights).explode().drop_nulls())
    return whole.hstack(owners)


def merged_scores(
    column: str, labels: Sequence[str], tables: Sequence[pl.DataFrame]
) -> pl.DataFrame:
    """The scores that each model gave inside its segment, and once each row that none scored."""
    is_outside = pl.col(STATUS) == OUTSIDE
    outside = [table.filter(is_outside) for table in tables]
    ids = [
        own.name
        for own in max(outside, key=len).drop(STATUS)
        if own.dtype == pl.String and own.count()
    ]
    first = tables[0]
    # With several scores per id, as the steps of a forecast are, the rows do not line up.
    if all(len(own) == len(first) and own[ids].equals(first[ids]) for own in tables):
        tables, ids = [table.with_row_index(_PLACE) for table in tables], [_PLACE]
        outside = [table.filter(is_outside) for table in tables]
    unscored = reduce(
        lambda left, right: left.join(right, ids, "semi", maintain_order="left") if ids else left,
        outside,
    )
    scored = stacked(column, labels, [table.filter(~is_outside) for table in tables])
    whole = pl.concat([scored, unscored], how="diagonal_relaxed")
    return whole.sort(_PLACE, maintain_order=True).drop(_PLACE) if ids == [_PLACE] else whole


def merged_findings(
    column: str, labels: Sequence[str], found: Sequence[Sequence[Finding]]
) -> list[Finding]:
    """Each finding once, led by its segments unless all have it."""
    owners: dict[Finding, list[str]] = {}
    for label, findings in zip(labels, found, strict=True):
        for finding in dict.fromkeys(findings):
            if finding.columns != (column,):  # it is constant, and selects the rows
                owners.setdefault(finding, []).append(label)
    return [
        replace(finding, message=led_by(column, own, labels, finding.message))
        for finding, own in owners.items()
    ]


def led_by(column: str, own: Sequence[str], labels: Sequence[str], sentence: str) -> str:
    """A sentence that holds for the ``own`` segments, which it names unless they are all."""
    return sentence if len(own) == len(labels) else f"{column} {listed(own)}: {sentence}"
