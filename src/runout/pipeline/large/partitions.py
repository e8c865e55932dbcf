"""Dividing a question's inputs into groups without changing a score."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from runout.pipeline.spec import Inputs, Spec, flag
from runout.schema.fleet import FleetSchema
from runout.schema.input_schema import InputSchema, with_training_options
from runout.schema.partition import FILE_TAG, CannotPartition, PartitionSpec


def main_sources(spec: type[Spec], sources: Mapping[str, Any]) -> list[Any]:
    """The inputs that may be too large; none for a question that is always answered whole."""
    options = spec.large_inputs.main if spec.large_inputs else ()
    return [source for option in options for source in sources[option]]


def declared_partition(spec: type[Spec], sources: Mapping[str, Any]) -> PartitionSpec:
    """The partition that a spec declares, still without ids."""
    if (large := spec.large_inputs) is None:
        raise CannotPartition(f"{spec.question} takes all of its data at once")
    partition = PartitionSpec(large.noun, (), large.main, large.beside, large.shared)
    for option in sorted(sources.keys() - {*partition.inputs, *large.not_learned_from}):
        if isinstance(sources[option], tuple) and sources[option]:
            raise CannotPartition(f"{flag(option)} is read whole")
    return partition


def by_unit(partition: PartitionSpec, saved: Mapping[str, Any], inputs: Inputs) -> PartitionSpec:
    """Groups of whole units, for a model that saved an ``InputSchema``."""
    reading = InputSchema.from_dict(saved)
    if reading.links:
        raise CannotPartition("its tables are joined on other keys than the id")
    forms = (*reading.tables, *(plan.form for plan in reading.traces))
    is_lone = len(forms) == 1 and not reading.traces
    if not is_lone and not reading.roles.id:
        raise CannotPartition("the model knows no id of the units")
    if any(plan.layout == "columns" or plan.tag == FILE_TAG for plan in reading.traces):
        raise CannotPartition("its traces have a column per unit, or a file per sensor")
    return replace(
        partition,
        ids=() if is_lone else reading.roles.id,
        forms=forms,
        options=with_training_options(inputs.options, reading.options),
        id_from_files=any(plan.id_from_files for plan in reading.traces),
        other_names=tuple(plan.id_column for plan in reading.traces if plan.id_column),
    )


def by_machine(partition: PartitionSpec, saved: Mapping[str, Any], inputs: Inputs) -> PartitionSpec:
    """Groups of whole machines, for a model that saved a ``FleetSchema``."""
    reading = FleetSchema.from_dict(saved)
    roles, options = reading.roles, with_training_options(inputs.options, reading.options)
    if not roles.id:
        raise CannotPartition("the readings are of one machine")
    learned = replace(partition, forms=(reading.form,), options=options)
    return replace(learned, noun="machine", ids=roles.id, time=roles.time)


def learning_partition(spec: Spec) -> PartitionSpec:
    """The partition to draw a sample from, which the options alone decide."""
    kind, sources = type(spec), spec.sources_by_field
    if spec.large_inputs and not spec.large_inputs.can_sample:
        raise CannotPartition(f"{spec.question} learns from all of its data at once")
    partition = replace(declared_partition(kind, sources), options=spec.read_options)
    if spec.reads_machines:
        partition = replace(partition, noun="machine")
    elif not sources.get("traces") and len(main_sources(kind, sources)) == 1:
        return partition  # one table, whose rows are independent
    if not (ids := getattr(spec, "id", ())):
        raise CannotPartition(f"no --id says which rows are of one {partition.noun}")
    return replace(partition, ids=ids)
