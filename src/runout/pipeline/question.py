"""What a question supplies to the pipeline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

import polars as pl

from runout.data.content import Page, Verdict
from runout.data.findings import Finding
from runout.pipeline.fitted import FittedModel
from runout.pipeline.refit.hook import Refit
from runout.pipeline.spec import Spec
from runout.report.sections.first_screen import too_few_words
from runout.schema.drift.sample import InputSample
from runout.schema.partition import CannotPartition
from runout.schema.selection import Selection
from runout.schema.status import InputChecks
from runout.validation.cross_validation import Learner, OutOfFold
from runout.validation.splitter import Splitter
from runout.validation.verdict import Judgement, SampleSize

SpecT = TypeVar("SpecT", bound=Spec)
DataT = TypeVar("DataT")


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """What a study found. A question subclasses it to carry more to its report.

    The values may hold arrays and dataclasses; the driver turns them into plain data.
    """

    # The entries of `decision` that say what to do. They are emptied where there is no signal.
    advice: ClassVar[tuple[str, ...]] = ("actions", "bands", "skip_test")

    judgement: Judgement | None = None
    sample_size: SampleSize | None = None  # behind the judgement
    metrics: Mapping[str, Any] = field(default_factory=dict)
    baselines: Mapping[str, Any] = field(default_factory=dict)
    decision: Mapping[str, Any] | None = None
    drivers: Sequence[Mapping[str, Any]] = ()
    findings: Sequence[Finding] = ()
    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    model: FittedModel | None = None
    training_inputs: InputSample | None = None  # later inputs are compared with these for drift
    input_checks: InputChecks | None = None  # by default learned from those, and all inputs matter
    selection: Selection = field(default_factory=Selection)  # the driver adds it
    refit: Refit | None = None  # likewise, if the model can be refitted

    @property
    def verdict(self) -> Verdict | None:
        return self.judgement.verdict if self.judgement else None

    @property
    def has_signal(self) -> bool:
        """False only where validation showed that there is none."""
        return self.verdict != "no signal"

    @property
    def too_few(self) -> str:
        """Where no signal may only mean too little data, the sentence that says so."""
        return too_few_words(self.judgement, self.sample_size) if self.judgement else ""


class Question(Generic[SpecT, DataT]):
    """The steps of one question, in the order in which the driver calls them."""

    def __init__(self, spec: SpecT) -> None:
        self.spec = spec

    def prepare(self) -> DataT:
        """Read the inputs, and refuse what cannot be learned from."""
        raise NotImplementedError

    def prepare_by_groups(self, width: int) -> DataT:
        """The same, of Parquet with ``width`` columns and more rows than can be held."""
        raise CannotPartition("this question learns from a sample")

    def plan(self, data: DataT) -> Splitter:
        """The folds and the refit; by default none, for a question that learns nothing."""
        return Splitter()

    def learner(self, data: DataT, splitter: Splitter) -> Learner:
        """How to fit and predict, if the plan has any folds or refits."""
        return Learner()

    def evaluate(self, data: DataT, held_out: OutOfFold) -> Evaluation:
        """Judge the held-out outputs, decide, and assemble the model to save."""
        raise NotImplementedError

    def summary(self, evaluation: Any) -> Mapping[str, Any]:
        """The ``summary`` of ``result.json``, from what ``evaluate`` returned."""
        return {"verdict": evaluation.judgement}

    def report(self, evaluation: Any) -> Page:
        """The page. The driver adds the verdict and the command, and drops empty sections."""
        raise NotImplementedError
