"""``runout score``: a saved model on inputs of any size, to a frame, a file or a database."""

import os
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from runout.data.address import Address, is_address
from runout.data.arguments import ArrayDataLike, Location
from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.parallel import limit_threads, report_progress, use_cluster
from runout.data.shell import quoted
from runout.pipeline.large import memory
from runout.pipeline.large.partitions import declared_partition, main_sources
from runout.pipeline.large.scoring import ScoreBlocks, score_groups
from runout.pipeline.model import FindingWarning, Model, load, model_file
from runout.pipeline.spec import Spec
from runout.schema.partition import CELLS_PER_GROUP, CannotPartition, Partitioner, parquet_size
from runout.store import database
from runout.store.files import (
    check_closed,
    check_spares_inputs,
    check_writable,
    staged,
    write_blocks,
)
from runout.store.spool import spool_in

_GROUPS_FROM = 2 * CELLS_PER_GROUP
# On a cluster, a modest input is cut finer, so that every worker has some.
_GROUPS_ON_A_CLUSTER, _FEWEST_CELLS = 32, 100_000


@dataclass(frozen=True)
class WriteSummary:
    """The number of rows written, the count of each action, and the findings."""

    rows: int
    actions: Counter[str]
    findings: list[Finding]


def score(
    model: Model | Location,
    source: ArrayDataLike = None,
    /,
    *,
    out: Location | None = None,
    threads: int | None = None,
    rows_at_once: int | None = None,
    cluster: str | None = None,
    **inputs: Any,
) -> pl.DataFrame | None:
    """Score inputs of any size, into a frame, a file or a database.

    Whatever is noticed in them is raised as a ``FindingWarning``.

    Parameters
    ----------
    model : Model or path
        A model, its ``model.runout`` file, or the folder that holds that file.
    source : path, frame or list of those
        The main input, laid out as it was for training.
    out : path or database address
        A CSV or Parquet file to write, or a table to add to.
    threads : int
        The most threads to use (default: every core).
    rows_at_once : int
        The size of the groups of machines or units in which large Parquet is scored.
    cluster : str
        The address of a Dask scheduler, whose workers score the groups.
    **inputs
        The other inputs, switches and reading options, as for ``Model.score``.

    Returns
    -------
    polars.DataFrame or None
        The scores; None if they were written to ``out``.

    Examples
    --------
    >>> import runout
    >>> from runout.simulate.fab import simulate_fab
    >>> fab = simulate_fab(lots=20, bad_rate=0.2).drop("yield")
    >>> result = runout.quality(fab, target="result", group="lot", models="lasso")
    >>> len(runout.score(result.model, fab))
    500
    >>> runout.score(result.model, fab, out="scores.parquet")
    """
    running = {"threads": threads, "rows_at_once": rows_at_once, "cluster": cluster}
    options: dict[str, Any] = {"main": source, **running, **inputs}
    if out is None:
        with _scoring(_opened(model), None, **options) as scores:
            frame, findings = pl.concat(scores.blocks), scores.findings
    else:
        frame, findings = None, score_to(out, model, **options).findings
    for finding in findings:
        warnings.warn(finding.message, FindingWarning, stacklevel=2)
    return frame


def score_to(out: Location, model: Model | Location, **options: Any) -> WriteSummary:
    """Write all the scores, or none."""
    destination = Address(os.fspath(out)) if is_address(out) else Path(out)
    _check(destination, model, list(options.values()))
    rows, actions = 0, Counter[str]()

    def counted(blocks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        nonlocal rows
        for block in blocks:
            rows += block.height
            if "action" in block.columns:
                actions.update(dict(block["action"].drop_nulls().value_counts().iter_rows()))
            yield block

    # The scores will need as much room as their spool, and /tmp may be memory.
    beside = None if isinstance(destination, Address) else _existing(destination.absolute())
    with _scoring(_opened(model), beside, **options) as scores:
        report_progress("Writing")
        if isinstance(destination, Address):
            database.append(counted(scores.blocks), destination)
        else:
            with staged(destination.parent) as staging:
                write_blocks(counted(scores.blocks), scores.schema, staging / destination.name)
    return WriteSummary(rows, actions, scores.findings)


def _opened(model: Model | Location) -> Model:
    return model if isinstance(model, Model) else load(model)


def _existing(path: Path) -> Path:
    return next(folder for folder in path.parents if folder.exists())


def _check(out: Address | Path, model: Model | Location, given: list[Any]) -> None:
    each = (item for one in given for item in (one if isinstance(one, list | tuple) else [one]))
    names = [os.fspath(item) for item in each if isinstance(item, str | os.PathLike)]
    addresses = [Address(name) for name in names if is_address(name)]
    if isinstance(out, Address):
        database.check_destination(out, addresses)
        return
    if out.is_dir():
        raise InputError(f"--out '{out}' is a folder. Name a file, such as '{out / 'scores.csv'}'.")
    if out.suffix.lower() in (".db", ".sqlite", ".sqlite3"):
        address = quoted(f"sqlite:///{out}?table=NAME")
        raise InputError(f"To write to a database, give --out {address}.")
    if out.suffix.lower() in (".xlsx", ".xls"):
        file = quoted(str(out.with_suffix(".csv")))
        raise InputError(f"Scores are CSV or Parquet. Give --out {file}.")
    check_writable(out.parent)
    models = [] if isinstance(model, Model) else [model_file(model)]
    check_spares_inputs([out], [*models, *names, *(address.place for address in addresses)])
    check_closed([out])


@contextmanager
def _scoring(
    model: Model,
    scratch: Path | None,
    *,
    main: Any = None,
    cluster: str | None = None,
    threads: int | None = None,
    rows_at_once: int | None = None,
    **given: Any,
) -> Iterator[ScoreBlocks]:
    limits = Spec.checked({"threads": threads, "rows_at_once": rows_at_once})
    inputs = model.inputs(main, given)
    report_progress("Reading")
    with limit_threads(limits.threads), use_cluster(cluster):
        noticed, size = [], parquet_size(main_sources(model.spec_class, inputs))
        try:
            if cells := _cells_per_group(*size, limits.rows_at_once, cluster):
                partition = model.state.partition(
                    declared_partition(model.spec_class, inputs), inputs
                )
                partitioner = Partitioner(partition, inputs, cells)
        except CannotPartition as reason:
            memory.check_fits_whole(*size, reason)
            cells, message = 0, f"Scored in one piece, on this computer, because {reason}."
            noticed.append(Finding("not_divided", message))
        if cells:
            with spool_in(scratch) as spool:
                yield score_groups(model, given, partition, partitioner, spool)
        else:
            frame, findings = model.score_with_findings(main, **given)
            yield ScoreBlocks(frame.schema, iter([frame]), [*findings, *noticed])


def _cells_per_group(rows: int, cells: int, most: int | None, cluster: str | None) -> int:
    """Zero for inputs that are scored whole."""
    if most and rows:
        return most * cells // rows
    if cluster:
        return min(max(cells // _GROUPS_ON_A_CLUSTER, _FEWEST_CELLS), CELLS_PER_GROUP)
    return CELLS_PER_GROUP * (cells > _GROUPS_FROM)
