"""How the inputs of each question may be divided without changing a score."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from runout.pipeline.spec import Inputs, flag
from runout.schema.fleet import FleetSchema, with_training_options
from runout.schema.input_schema import InputSchema
from runout.schema.partition import FILE_TAG, CannotPartition, PartitionSpec, parquet_size

_LOGS = ("failures", "maintenance")
_DIVISIONS = {
    "failure": PartitionSpec("machine", (), ("readings",), (*_LOGS, "events", "attributes")),
    "life": PartitionSpec("machine", (), ("readings",), _LOGS),
    "anomaly": PartitionSpec("unit", (), ("normal", "traces")),
    "quality": PartitionSpec("unit", (), ("table", "traces")),
    "curves": PartitionSpec("unit", (), ("table", "traces")),
    "forecast": PartitionSpec("machine", (), ("series",), shared=("future",)),
    "wafers": PartitionSpec("wafer", (), ("maps",)),
}
_NOT_LEARNED_FROM = ("check", "periods", "target_curve", "band")


def main_sources(question: str, sources: Mapping[str, Any]) -> list[Any]:
    """The inputs that may be too large; none for a question that is always answered whole."""
    options = _DIVISIONS[question].main if question in _DIVISIONS else ()
    return [source for option in options for source in sources[option]]


def _division(question: str, sources: Mapping[str, Any]) -> PartitionSpec:
    if question not in _DIVISIONS:
        raise CannotPartition(f"{question} takes all of its data at once")
    division = _DIVISIONS[question]
    for option in sorted(sources.keys() - {*division.inputs, *_NOT_LEARNED_FROM}):
        if isinstance(sources[option], tuple) and sources[option]:
            raise CannotPartition(f"{flag(option)} is read whole")
    return division


def for_scoring(question: str, state: Any, inputs: Inputs) -> PartitionSpec:
    """By what a model remembers of its inputs."""
    division = _division(question, inputs)
    if question == "failure":
        if state.plan.step:
            raise CannotPartition("a model without sensors watches all machines up to one time")
        return _by_machine(division, state.plan.reading, inputs)
    if question == "wafers":
        return _by_wafer(division, state, inputs)
    if question == "life" and not hasattr(state.intake, "reading"):  # a table of lifetimes
        return replace(division, noun="unit", beside=(), options=inputs.options)
    if question in ("life", "forecast") or (
        question == "anomaly" and state.intake.step is not None
    ):
        return _by_machine(division, state.intake.reading, inputs)
    if question == "quality" and state.history:
        raise CannotPartition("the model uses the outcomes of earlier units")
    if question == "curves":
        division = replace(division, main=("traces",))
    reading = InputSchema.from_dict(
        state.intake.reading if question == "anomaly" else state.reading
    )
    forms = (*reading.tables, *(plan.form for plan in reading.traces))
    is_lone = len(forms) == 1 and not reading.traces
    if not is_lone and not reading.roles.id:
        raise CannotPartition("the model knows no id of the units")
    if any(plan.layout == "columns" or plan.tag == FILE_TAG for plan in reading.traces):
        raise CannotPartition("its traces have a column per unit, or a file per sensor")
    return replace(
        division,
        ids=() if is_lone else reading.roles.id,
        forms=forms,
        options=with_training_options(inputs.options, reading.options),
        id_from_files=any(plan.id_from_files for plan in reading.traces),
        other_names=tuple(plan.id_column for plan in reading.traces if plan.id_column),
    )


def _by_machine(division: PartitionSpec, saved: Mapping[str, Any], inputs: Inputs) -> PartitionSpec:
    reading = FleetSchema.from_dict(saved)
    roles, options = reading.roles, with_training_options(inputs.options, reading.options)
    if not roles.id:
        raise CannotPartition("the readings are of one machine")
    learned = replace(division, forms=(reading.form,), options=options)
    return replace(learned, noun="machine", ids=roles.id, time=roles.time)


def _by_wafer(division: PartitionSpec, state: Any, inputs: Inputs) -> PartitionSpec:
    if state.die_inputs or inputs.get("dies"):
        raise CannotPartition("single dies are scored")
    if len(inputs["maps"]) > 1 or not state.roles.id or not parquet_size(inputs["maps"])[0]:
        raise CannotPartition("the maps are not one table of dies in Parquet")
    options = with_training_options(inputs.options, state.options)
    return replace(division, ids=state.roles.id, options=options)


def for_learning(spec: Any) -> PartitionSpec:
    """By the options alone."""
    sources = spec.inputs
    if spec.question in ("forecast", "wafers"):
        raise CannotPartition(f"{spec.question} learns from all of its data at once")
    division = replace(_division(spec.question, sources), options=spec.read_options)
    if spec.question == "anomaly" and not spec.traces and (spec.time or spec.stream):
        division = replace(division, noun="machine")
    elif not sources.get("traces", True) and len(main_sources(spec.question, sources)) == 1:
        return division
    if not spec.id:
        raise CannotPartition(f"no --id says which rows are of one {division.noun}")
    return replace(division, ids=spec.id)
