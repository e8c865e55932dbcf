"""Learning from inputs that do not fit: from a random sample of whole machines or units."""

from contextlib import suppress
from typing import Any

from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.pipeline.large import memory
from runout.pipeline.large.partitions import learning_partition, main_sources
from runout.pipeline.question import Question
from runout.pipeline.registry import module_of
from runout.pipeline.spec import Spec
from runout.schema.partition import CannotPartition, Partitioner, parquet_size
from runout.store.spool import spool_in

# About the peak memory of learning, per cell of the input that is held.
_BYTES_WITH_TRACES, _BYTES_OTHERWISE = 24, 80
_SHARE_OF_MEMORY = 0.7


def prepare_within_memory(spec: Spec) -> tuple[Question, Any]:
    """The question and its data: a sample if the rows do not fit.

    The question's spec then records the size of the sample, so that the study can be repeated.
    """
    question_of = module_of(spec.question, "question").QUESTION
    rows, cells = parquet_size(main_sources(type(spec), spec.sources_by_field))
    most = spec.rows_at_once or _rows_that_fit(spec, rows, cells)
    if rows > most:
        limited = spec.model_copy(update={"rows_at_once": most})
        # What a selection learns of its columns must come from one table, and not from each group.
        if not (spec.where or spec.derive or spec.valid or spec.inputs):
            with suppress(CannotPartition):
                question = question_of(limited)
                return question, question.prepare_by_groups(cells // rows)
        if sources := _sampled_sources(spec, rows, cells, most):
            spec = limited.model_copy(update=sources)
    question = question_of(spec)
    return question, question.prepare()


def _sampled_sources(spec: Spec, rows: int, cells: int, most: int) -> dict[str, Any] | None:
    """The inputs of about ``most`` rows of whole machines or units; None if all must be held."""
    try:
        parts = Partitioner(
            learning_partition(spec), spec.sources_by_field, most * cells // rows, spec.seed
        )
    except CannotPartition as reason:
        memory.check_fits_whole(rows, cells, reason, spec.rows_at_once)
        return None
    if len(parts) == 1:
        return None
    with spool_in(None) as spool:
        sources = next(parts.groups(spool, 1)).sources
    first = next(part for own in sources.values() for part in own if part.chunks)
    first.findings = (sample_finding(parts, 1), *parts.findings)
    return sources


def sample_finding(partitioner: Partitioner, groups: int) -> Finding:
    sizes, partition = partitioner.sizes, partitioner.spec
    every = counted(sum(sizes), partition.noun) if partition.ids else f"{sum(sizes):,} runs of rows"
    message = (
        f"The {partitioner.rows:,} rows are too many to hold, so this learned from "
        f"{sum(sizes[:groups]):,} of {every}, drawn at random. 'runout score' takes all of them. "
        "--rows-at-once sets the size of the sample, and --seed draws another."
    )
    return Finding("sampled", message)


def _rows_that_fit(spec: Spec, rows: int, cells: int) -> int:
    each = _BYTES_WITH_TRACES if spec.sources_by_field.get("traces") else _BYTES_OTHERWISE
    declared = spec.large_inputs.bytes_per_cell if spec.large_inputs else None
    need, room = cells * (declared or each), _SHARE_OF_MEMORY * memory.total()
    return rows if need <= room else int(float(f"{rows * room / need:.2g}"))
