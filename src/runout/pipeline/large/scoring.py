"""Scoring group by group. Each is scored like a small input, here or on a cluster."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.parallel import cluster_imap
from runout.pipeline.model import Model
from runout.pipeline.status import with_lacks
from runout.schema.drift.reference import BatchSummary
from runout.schema.partition import KEY, ROW, Partition, Partitioner, PartitionSpec, keys_of
from runout.store.spool import Spool

_ROWS_PER_BLOCK = 500_000
# A group cannot judge these: it knows neither the other machines nor the latest reading of all.
_ABOUT_THE_FLEET = ("unmatched_ids", "stale_readings")


@dataclass(frozen=True)
class ScoreBlocks:
    """Scores in the order of the input. The blocks can be iterated once; there is at least one."""

    schema: pl.Schema
    blocks: Iterator[pl.DataFrame]
    findings: list[Finding]


def score_groups(
    model: Model,
    given: dict[str, Any],
    partition: PartitionSpec,
    partitioner: Partitioner,
    spool: Spool,
) -> ScoreBlocks:
    """``given`` holds the inputs and switches of ``Model.score``."""
    by_row = model.state.scores_each_reading(model.inputs(None, given))
    # Each group brings its own inputs, and `table` stands for the main one.
    rest = {k: v for k, v in given.items() if k not in (*partition.inputs, "table")}
    task = partial(run_on_group, partial(_score, model, rest, partition, by_row))
    shape, noticed, summaries, digests = pl.DataFrame(), [], [], []
    outcomes = cluster_imap(task, partitioner.groups(spool), "Scoring", len(partitioner))
    for name, scores, findings, digest in outcomes:
        digests += [digest] if digest else []
        # One group's times may all be whole numbers, and another's not.
        shape = pl.concat([shape, scores.clear()], how="diagonal_relaxed")
        noticed.append((name, [f for f in findings if f.kind not in _ABOUT_THE_FLEET]))
        if not by_row and (summary := model.state.group_summary(scores, partition)) is not None:
            summaries.append(summary)
        blocks = scores.with_columns((pl.col(ROW) // _ROWS_PER_BLOCK).alias(KEY))
        for (block,), rows in blocks.partition_by(KEY, as_dict=True, include_key=False).items():
            spool.add(block, rows)

    fleet = pl.concat(summaries, how="vertical_relaxed") if summaries else None

    def in_order() -> Iterator[pl.DataFrame]:
        yield shape.drop(ROW)
        for block in range(partitioner.rows // _ROWS_PER_BLOCK + 1):
            if frames := spool.take(block):
                rows = pl.concat([shape, *frames], how="diagonal_relaxed")
                rows = rows.sort(ROW, maintain_order=True).drop(ROW)
                lacks = {} if fleet is None else model.state.lacks_among_groups(rows, fleet)
                yield with_lacks(rows, model.state.status_rule, lacks)

    findings = [*partitioner.findings, *merge_findings(noticed)]
    if model.drift_reference and digests:
        findings += model.drift_reference.findings_of_parts(digests)
    if fleet is not None:
        findings += model.state.check_groups(fleet)
    return ScoreBlocks(shape.drop(ROW).schema, in_order(), findings)


def run_on_group(task: Callable[[Partition], Any], group: Partition) -> Any:
    """Run a task. A refusal names the group, because its row numbers count from there."""
    try:
        return task(group)
    except InputError as error:
        raise InputError(f"In the group that starts with {group.name}: {error}") from None


def _score(
    model: Model, rest: dict[str, Any], partition: PartitionSpec, by_row: bool, group: Partition
) -> tuple[str, pl.DataFrame, list[Finding], BatchSummary | None]:
    scores, findings, sample = model.score_with_sample(**rest, **group.sources)
    places = _input_rows(scores, group.rows, partition, by_row)
    digest = model.drift_reference.summarize(sample) if model.drift_reference and sample else None
    return group.name, scores.with_columns(places.alias(ROW)), findings, digest


def _input_rows(
    scores: pl.DataFrame, rows: pl.DataFrame, partition: PartitionSpec, by_row: bool
) -> pl.Series:
    """For each row of scores, the number of the matching row of the input."""
    ids = list(partition.ids)
    if by_row and scores.height < rows.height:
        rows = rows.drop_nulls()  # as the reader did
    if (by_row or not ids) and scores.height == rows.height:
        return rows[ROW]
    if not ids:
        return pl.repeat(rows[ROW][0], scores.height, dtype=pl.Int64, eager=True)
    # A machine's n-th score stands at its n-th row, or all of them at its first.
    nth = (pl.int_range(pl.len()).over(KEY) * int(by_row)).alias("nth")
    ours = keys_of(scores[:, : len(ids)]).to_frame().with_columns(nth)
    theirs = rows.select(ROW, keys_of(rows[ids])).with_columns(nth)
    firsts = theirs.group_by(KEY, "nth").agg(pl.col(ROW).min())
    places = ours.join(firsts, [KEY, "nth"], "left", maintain_order="left")[ROW]
    places = places.fill_null(strategy="forward").fill_null(rows[ROW].min())
    return places if by_row else places.cum_max()


def merge_findings(noticed: Sequence[tuple[str, Sequence[Finding]]]) -> list[Finding]:
    """Keep each kind of finding from the first group that has it, and name that group."""
    alike: dict[tuple[str, tuple[str, ...]], dict[str, list[str]]] = {}
    for name, found in noticed:
        for finding in found:
            groups = alike.setdefault((finding.kind, finding.columns), {})
            groups.setdefault(name, []).append(finding.message)
    findings = []
    for (kind, columns), groups in alike.items():
        name, messages = next(iter(groups.items()))
        more = f"; the like in {len(groups) - 1:,} more" if len(groups) > 1 else ""
        where = f" (In the group from {name}, one of {len(noticed):,}{more}.)"
        for message in messages:
            in_all = sum(message in own for own in groups.values()) == len(noticed)
            is_general = len(noticed) == 1 or (in_all and not re.search(r"\b\d", message))
            findings.append(Finding(kind, message if is_general else message + where, columns))
    return findings
