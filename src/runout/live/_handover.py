"""A watch goes over to a refit of its model, or back, and each machine keeps its place.

The filters' state belongs to one model. The new one builds its own from the kept readings.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.fleet import Fleet
from runout.live._machine import MachineState, RecentReadings
from runout.live._readings import ReadingBatch
from runout.live._scorer import StreamScorer
from runout.pipeline.model import Model, load
from runout.read import Source
from runout.store.changing import ChangingFile

Columns = list[list[str]]  # the names of a batch's numbers, after the time, and of its texts


class ModelFile:
    """The file of the model that is being watched."""

    def __init__(self, path: Path, scorer_of: Callable[[Model], StreamScorer]) -> None:
        self.path, self._scorer_of = path, scorer_of
        self._file = ChangingFile(path)

    def newer(self, present: Model) -> StreamScorer | None:
        """A scorer for the file's model if that has changed. Each change is tried once."""
        model = self._file.read_if_changed(load)
        return self._scorer_of(model) if model and model.identity != present.identity else None


def lineage(model: Model) -> set[str]:
    """The fingerprints of a model and of those that it is a refit of."""
    return {model.identity, *(model.record.ancestors if model.record else ())}


def columns_of(like: Fleet) -> Columns:
    texts = [column.name for column in like.columns if column.dtype == pl.String]
    return [[*like.traces.sensors, *(n for n in like.columns.columns if n not in texts)], texts]


def replay_tails(scorer: StreamScorer, like: Fleet, before: Columns) -> None:
    """Run the readings that another model kept, with those columns, through this one."""
    (numbers, texts), wanted = before, columns_of(like)

    def moved(values: np.ndarray, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        by_name = dict(zip(numbers, values.T[1:], strict=True))
        blank = np.full(len(values), np.nan)
        places = [texts.index(name) if name in texts else -1 for name in wanted[1]]
        return (
            np.column_stack([values[:, 0], *(by_name.get(name, blank) for name in wanted[0])]),
            np.column_stack([words, np.full(len(words), None)])[:, places],
        )

    tails = {name: machine.tail for name, machine in scorer.machines.items() if machine.tail}
    for machine in scorer.machines.values():
        machine.tail = None
        if machine.held:
            row = moved(np.array(machine.held[:1], float), np.array(machine.held[1:], object))
            machine.held = [[None if np.isnan(v) else v for v in row[0][0]], row[1][0].tolist()]
    if tails:
        parts = (moved(tail.numbers, tail.texts) for tail in tails.values())
        values, words = map(np.concatenate, zip(*parts, strict=True))
        ids = np.array([scorer.machines[name].ids for name in tails], object)
        ids = ids.repeat([len(tail.numbers) for tail in tails.values()], axis=0)
        scorer.warm_up(ReadingBatch(like, ids, values, words, np.arange(len(values))))


def tails_from_files(
    scorer: StreamScorer, machines: dict[str, MachineState], sources: Sequence[Source]
) -> dict[str, RecentReadings | None]:
    """For a model that needs each machine's whole past, which no state keeps."""
    readings = scorer.read(sources) if sources else None
    rows_of, wanted = readings.rows_by_machine() if readings else {}, []
    for name, machine in machines.items():
        rows = rows_of.get(name, np.zeros(0, int))
        times = readings.numbers[rows, 0] if readings else np.zeros(0)
        if readings and readings.like.time is None:
            times = np.arange(len(rows)) * 1.0
        first, latest = machine.first or 0.0, machine.latest
        ends = np.flatnonzero(times == (machine.count - 1 if latest is None else latest))
        if not len(ends) or times.min() > first:
            raise InputError(
                f"The new model needs the earlier readings of {listed([name])}, which are in no "
                "file. Start the watch with them as --history, or with --new-model."
            )
        wanted.append(rows[: ends[-1] + 1])
    if readings and wanted:
        scorer.take(readings.only(np.concatenate(wanted)), is_behind=True)
    return {name: scorer.machines[name].tail for name in machines}
