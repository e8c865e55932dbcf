"""The base class of every question's saved state, with the hooks that shared code calls."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.pipeline.expected import ExpectedMetrics
from runout.pipeline.status import StatusRule
from runout.schema.partition import CannotPartition

if TYPE_CHECKING:
    from collections.abc import Mapping

    import numpy as np
    import polars as pl

    from runout.pipeline.needs import InputTable
    from runout.pipeline.spec import Inputs, Spec
    from runout.pipeline.stream import Follower
    from runout.schema.drift.reference import DriftReference
    from runout.schema.partition import PartitionSpec


class FittedModel(ABC):
    """A tree of dataclasses and arrays that scores new inputs.

    Only ``needs`` and ``score`` are required. By default a model is scored in one piece, gives no
    explanations and cannot be watched.
    """

    status_rule: ClassVar[StatusRule] = StatusRule()
    gives_status: ClassVar[bool] = False  # its scores are those of whole models, and final

    @property
    @abstractmethod
    def needs(self) -> list[InputTable]:
        """The tables and columns that ``score`` must be given."""

    @abstractmethod
    def score(self, inputs: Inputs) -> tuple[pl.DataFrame, list[Finding]]:
        """The scores, and what was noticed in the inputs.

        Leave what each score rests on in ``inputs.evidence``. That is not needed where
        ``inputs.seen`` has a row per score. With neither, every status is ``ok``.
        """

    def explain(self, inputs: Inputs) -> pl.DataFrame:
        """A column per source. With ``base`` they add up to ``output``."""
        raise InputError("This model gives no explanations. Use score for its scores.")

    def complete_example(self, example: dict[str, Any]) -> dict[str, Any]:
        """A request of rows that were made up from ``needs``, with whatever else it must meet."""
        return example

    def expected_metrics(
        self,
        spec: Spec,
        metrics: dict[str, Any],
        decision: Mapping[str, Any],
        summary: Mapping[str, Any],
    ) -> ExpectedMetrics:
        """What ``runout evaluate --model`` compares with, from these parts of the result."""
        return ExpectedMetrics(metrics, {"score": ["prediction"]})

    def input_shares(self, reference: DriftReference) -> Mapping[str, float] | None:
        """How much each input matters, for a model that was saved without that. None: all alike."""
        return None

    def partition(self, partition: PartitionSpec, inputs: Inputs) -> PartitionSpec:
        """Add the ids and forms of training to ``partition``, or raise ``CannotPartition``.

        Scoring group by group must give the same scores as scoring in one piece.
        """
        raise CannotPartition("the model scores all of its inputs at once")

    def scores_each_reading(self, inputs: Inputs) -> bool:
        """Whether a machine gets a row of scores for each of its readings."""
        return bool(inputs.get("all_rows"))

    def group_summary(self, scores: pl.DataFrame, partition: PartitionSpec) -> pl.DataFrame | None:
        """What ``check_groups`` needs of one group's scores. Not asked of scores per reading."""
        return None

    def check_groups(self, summaries: pl.DataFrame) -> list[Finding]:
        """The findings that no single group can make, from the summaries of all groups."""
        return []

    def lacks_among_groups(
        self, scores: pl.DataFrame, summaries: pl.DataFrame
    ) -> dict[str, np.ndarray]:
        """Likewise, the statuses that no single group can give, each with a mask of the scores."""
        return {}

    def follower_class(self) -> type[Follower] | None:
        """What follows a live stream for this model. Import it here, so that scoring does not."""
        return None


def verdict_findings(verdict: str | None) -> list[Finding]:
    """What every scoring says of a model whose validation showed no signal."""
    message = "This model showed no signal in validation. Do not act on its scores."
    return [Finding("no_signal", message)] if verdict == "no signal" else []
