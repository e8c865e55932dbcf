"""What a question supplies so that its models can be refitted: ``REFIT`` in its ``refit.py``."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import polars as pl

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.formatting import counted, verb
from runout.pipeline.model import Model
from runout.pipeline.refit.losses import PairedLosses, class_losses, number_losses
from runout.pipeline.refit.record import LearnedRows, RowKeys, StudyRecord, digests
from runout.pipeline.registry import module_of
from runout.pipeline.selection import repeating
from runout.pipeline.spec import Inputs, Spec
from runout.schema.drift.sample import InputSample
from runout.schema.target import Target
from runout.store.files import plain
from runout.validation.splitter import Splitter

FEWEST_ROWS = 20
_FORMAT_1 = " This model is taken to have learned the files in its study.toml as they are now."


class NothingToCompare(InputError):
    """The inputs have too few rows that neither model learned from."""


@dataclass
class Refit:
    """A finished study, which can set its held-out predictions beside those of an older model."""

    # Options that concern one run's data, and are not repeated.
    not_repeated: ClassVar[tuple[str, ...]] = ("split",)

    spec: Any
    data: Any
    splitter: Splitter
    evaluation: Any
    findings: list[Finding] = field(default_factory=list)

    @classmethod
    def suits(cls, spec: Any) -> bool:
        """Whether this kind of study makes predictions that can be held against outcomes."""
        return True

    def learned(self) -> RowKeys:
        """Of the rows that the study's model learned from."""
        raise NotImplementedError

    def compare(self, old: Model) -> PairedLosses:
        """Both models' losses, on rows that this study held out and that ``fresh`` allows."""
        raise NotImplementedError

    def fresh(self, old: Model, keys: RowKeys, among: np.ndarray, noun: str) -> np.ndarray:
        """The rows under a mask that the old model did not learn from, nor from their lots."""
        assert old.record and old.record.learned
        learned, count = old.record.learned, int(among.sum())
        among = among & ~learned.cover(keys, len(among))
        shared = among & (keys.lots is not None and np.isin(keys.lots, learned.lots))
        if 2 * shared.sum() > among.sum():  # they recur, as tools or operators do
            message = (
                f"The old model knows the lots or lives of {counted(int(shared.sum()), noun)} "
                "in the comparison. This favours it."
            )
            self.findings.append(Finding("shared_lots", message))
        else:
            among &= ~shared
        if (left := int(among.sum())) < FEWEST_ROWS:
            raise NothingToCompare(
                f"Only {left:,} of {counted(count, f'held-out {noun}')} {verb(left, 'are')} new to "
                f"the old model, and a comparison takes {FEWEST_ROWS}. Give more data that is "
                "later than its own, or that has other ids." + _FORMAT_1 * bool(old.fingerprint)
            )
        if left < count:
            message = (
                f"Left out of the comparison: {counted(count - left, noun)} that the old model "
                "learned from, that share a lot with those, or that are no later."
            )
            self.findings.append(Finding("known_to_old_model", message))
        return np.flatnonzero(among)

    def inputs_of(self, old: Model, **switches: bool) -> Inputs:
        """This study's files, as the old model takes them."""
        taken = {self.spec.positional, *(need.option for need in old.needs)}
        files = {name: own for name, own in self.spec.sources_by_field.items() if name in taken}
        return self.spec.scoring_inputs(files | vars(self.spec.read_options) | switches)

    def selecting(self, old: Model) -> AbstractContextManager[Any]:
        """The old model then reads this study's rows, also where outcomes select them."""
        return repeating(replace(old.selection, where=self.spec.where))

    def scored_by(self, old: Model, **switches: bool) -> tuple[pl.DataFrame, InputSample | None]:
        """The old model's scores, none of them withheld, and the inputs that it read."""
        inputs = self.inputs_of(old, **switches)
        with self.selecting(old):
            return old.state.score(inputs)[0], inputs.seen


class UnitRefit(Refit):
    """For a study whose ``predictions`` and whose model's scores have a row for each unit."""

    noun = "unit"

    def keys(self, rows: np.ndarray) -> RowKeys:
        units = self.data.units
        ids = [] if units.time is not None else [units.keys[name] for name in units.roles.id]
        lots = [] if units.group is None else [units.group[rows]]
        time = None if units.time is None else units.time[rows]
        return RowKeys(time, digests(column[rows] for column in ids), digests(lots))

    def target_of(self, state: Any) -> Target:
        return state.target.target

    def labels(self, target: Target, y: np.ndarray) -> tuple[Sequence[str], np.ndarray]:
        """What the scores have probabilities of, and which of those each unit has."""
        return target.classes, np.eye(len(target.classes))[y]

    @property
    def y(self) -> np.ndarray:
        return self.data.y

    def learned(self) -> RowKeys:
        given = self.splitter.kind == "given"
        rows = self.splitter.folds[0].train if given else np.flatnonzero(~np.isnan(self.y))
        return replace(self.keys(rows), sample=self.evaluation.training_inputs)

    def compare(self, old: Model) -> PairedLosses:
        (scores, seen), every = self.scored_by(old), np.arange(len(self.y))
        before, now = self.target_of(old.state), self.target_of(self.evaluation.model)
        if scores.height != len(every) or bool(before.classes) != bool(now.classes):
            raise InputError(
                f"The inputs hold other units, or another kind of '{now.name}', than those of the "
                f"old model. Check them, or start afresh with runout {self.spec.question}."
            )
        is_held_out = np.isin(every, self.splitter.test_rows) & ~np.isnan(self.y)
        rows = self.fresh(old, replace(self.keys(every), sample=seen), is_held_out, self.noun)
        y, both = self.y[rows], (scores[rows], self.evaluation.tables["predictions"][rows])
        if not now.classes:
            was, new = (table["prediction"].to_numpy() for table in both)
            clusters = self.splitter.clusters(rows, np.nan_to_num(y - new)[:, None])
            return number_losses(y, was, new, clusters, self.noun)
        labels, truth = self.labels(now, y.astype(int))
        was, new = (_by_label(*pair, labels) for pair in zip(both, (before, now), strict=True))
        clusters = self.splitter.clusters(rows, np.nan_to_num(truth - new))
        losses = class_losses(truth, was, new, clusters, self.noun)
        shared = {*before.classes} & {*now.classes}
        if len(shared) < 2 or shared & {*before.bad} != shared & {*now.bad}:
            return replace(losses, doubt="the classes, or which of them are bad, have changed")
        return losses


def matched(keys: pl.DataFrame, scores: pl.DataFrame, column: str) -> np.ndarray:
    """A column of scores at these machines and times; NaN where there is none."""
    scores = (
        scores.select(*keys.columns, column).cast(keys.schema).unique(keys.columns, keep="last")
    )
    return keys.join(scores, keys.columns, "left", maintain_order="left")[column].to_numpy()


def _by_label(scores: pl.DataFrame, target: Target, labels: Sequence[str]) -> np.ndarray:
    """Rows x ``labels``. Those that the model does not know share what is left."""
    known = {
        c.name.removeprefix("probability_"): c.to_numpy() for c in scores.select("^probability_.*$")
    }
    if not known:
        risk = scores["probability"].to_numpy()
        known = dict(zip(target.classes, (1 - risk, risk), strict=True))
    rest = np.clip(1 - sum(known.values()), 0, 1) / max(len({*labels} - known.keys()), 1)
    return np.column_stack([known.get(label, rest) for label in labels])


def refit_class(question: str) -> type[Refit] | None:
    """None for a question without a ``refit.py``."""
    try:
        return getattr(module_of(question, "refit"), "REFIT", None)
    except ModuleNotFoundError as error:
        if not str(error.name).endswith(".refit"):
            raise
        return None


def record_of(
    spec: Spec, learned: RowKeys | None = None, found: Mapping[str, Any] | None = None
) -> StudyRecord:
    """``found`` has the ``drivers`` and the ``decision``, as ``result.json`` has them."""
    options = spec.given()
    files = tuple(name for name in spec.source_fields() if options.pop(name, None))
    options = {k: v for k, v in options.items() if k not in ("threads", "rows_at_once")}
    drivers = (found or {}).get("drivers") or ()
    return StudyRecord(
        plain(options),
        files,
        LearnedRows.of(learned) if learned else None,
        tuple(driver["source"] for driver in drivers),
        tuple(driver.get("share") for driver in drivers),
        ((found or {}).get("decision") or {}).get("threshold"),
    )
